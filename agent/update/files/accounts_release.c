/* SPDX-License-Identifier: Apache-2.0 */
/* Gives back the claims on the account files that a plan has not renewed. Access always goes; other changes stay. */
#include "agent/update/files/accounts.h"

#include "agent/update/files/lines.h"
#include "agent/update/store/notices.h"
#include "common/util/text.h"

typedef struct {
    Accounts *accounts;
    GHashTable *retired;
    GHashTable *going; /* the keys of the rows that are to go */
} Release;

static bool is_going(const Release *release, AccountTable table, const char *name)
{
    g_autofree char *key = g_strconcat(accounts_table_name(table), ":", name, NULL);
    return g_hash_table_contains(release->going, key);
}

static void release_field(const Release *release, AccountTable table, const GPtrArray *key, const AccountClaim *claim)
{
    Accounts *accounts = release->accounts;
    const char *name = key->pdata[1];
    size_t column = g_ascii_strtoull(key->pdata[2], NULL, 10);
    const char *live = accounts_get(accounts, table, name, column);
    if (!live || is_going(release, table, name))
        return;
    if (!claim->written || str_equal(live, claim->written))
        accounts_put(accounts, table, name, column, claim->original ?: "!");
    else if (!str_equal(live, claim->original))
        notices_add_foreign(accounts->tree->notices, accounts->tree->foreign_changes,
                            "%s: a field of %s has left the config. Someone else has changed it, and that stays.",
                            accounts->files[table].path, name);
}

/* As with groupdel, a group stays while it is someone's primary group. Here it stays for any member. */
static bool is_group_in_use(const Accounts *accounts, const char *name)
{
    const char *gid = accounts_get(accounts, TABLE_GROUP, name, COLUMN_ID);
    ARRAY_FOREACH (const GPtrArray, user,
                   accounts_owns(accounts, TABLE_GROUP, name) ? accounts->files[TABLE_PASSWD].rows : NULL)
        if (gid && str_equal(array_element(user, COLUMN_GID), gid))
            return true;
    const GPtrArray *image = table_get(accounts->files[TABLE_GROUP].image_by_name, name);
    return !str_equal(accounts_get(accounts, TABLE_GROUP, name, COLUMN_MEMBERS) ?: "",
                      array_element(image, COLUMN_MEMBERS) ?: "");
}

static void leave_list(Accounts *accounts, AccountTable table, size_t column, const char *user)
{
    ARRAY_FOREACH (const GPtrArray, row, accounts->files[table].rows)
        if (strstr(array_element(row, column) ?: "", user))
            accounts->files[table].displaces |=
                accounts_set_member(accounts, table, row->pdata[0], column, user, false);
}

/* A later user of the same name must not find rights waiting. */
static void leave_every_group(Accounts *accounts, const char *user)
{
    leave_list(accounts, TABLE_GROUP, COLUMN_MEMBERS, user);
    leave_list(accounts, TABLE_GSHADOW, COLUMN_MEMBERS, user);
    leave_list(accounts, TABLE_GSHADOW, COLUMN_ADMINISTRATORS, user);
}

static void remove_row(AccountFile *file, const char *name)
{
    GPtrArray *row = table_get(file->by_name, name);
    if (!row)
        return;
    file->displaces |= !g_hash_table_contains(file->unchanged, name);
    file->edited = true;
    g_hash_table_remove(file->by_name, name);
    g_ptr_array_remove(file->rows, row);
}

/* A user with the id and the home of one that Refit made is that account, under a name that someone has given it. */
static void release_renamed_user(const Release *release, const char *key)
{
    Accounts *accounts = release->accounts;
    const AccountClaim *claim = table_get(accounts->earlier, key);
    g_autoptr(GPtrArray) written = lines_split(claim->written ?: "", ":");
    const char *id = array_element(written, COLUMN_ID);
    g_autofree char *name = g_strdup(table_get(accounts->files[TABLE_PASSWD].by_id, id));
    if (id)
        g_hash_table_insert(release->retired, g_strdup(key), g_strdup(id));
    if (!name || json_find(accounts->tree->scope->config->users, "name", name) ||
        !str_equal(accounts_get(accounts, TABLE_PASSWD, name, COLUMN_HOME), array_element(written, COLUMN_HOME)))
        return;
    leave_every_group(accounts, name);
    remove_row(&accounts->files[TABLE_PASSWD], name);
    remove_row(&accounts->files[TABLE_SHADOW], name);
}

static void release_row(const Release *release, AccountTable table, const char *name, const char *key)
{
    Accounts *accounts = release->accounts;
    AccountFile *file = &accounts->files[table];
    GPtrArray *row = table_get(file->by_name, name);
    if (!row && table == TABLE_PASSWD)
        release_renamed_user(release, key);
    if (!row)
        return;
    if ((table == TABLE_GROUP && is_group_in_use(accounts, name)) ||
        (table == TABLE_GSHADOW && table_get(accounts->files[TABLE_GROUP].by_name, name))) {
        notices_add_foreign(accounts->tree->notices, accounts->tree->foreign_changes,
                            "The group %s has left the config, but stays, since others are in it.", name);
        return;
    }

    if (table != TABLE_SHADOW && table != TABLE_GSHADOW && accounts_owns(accounts, table, name)) {
        const char *id = array_element(row, table >= TABLE_SUBUID ? 1 : COLUMN_ID);
        g_hash_table_insert(release->retired, g_strdup(key), g_strdup(id ?: "0"));
        if (table == TABLE_PASSWD)
            leave_every_group(accounts, name);
    }
    remove_row(file, name);
}

/* Each key of one length: members, then fields, then rows. */
static void release_claims(const Release *release, size_t length)
{
    Accounts *accounts = release->accounts;
    for (AccountTable table = 0; table < TABLE_COUNT; table++) {
        MAP_FOREACH (const AccountClaim, key, claim, accounts->earlier) {
            g_autoptr(GPtrArray) parts = table_get(accounts->claims, key) ? NULL : lines_split(key, ":");
            if (!parts || parts->len != length || !str_equal(parts->pdata[0], accounts_table_name(table)))
                continue;
            if (length == 4)
                accounts_set_member(accounts, table, parts->pdata[1], COLUMN_MEMBERS, parts->pdata[3], false);
            else if (length == 3)
                release_field(release, table, parts, claim);
            else
                release_row(release, table, parts->pdata[1], key);
        }
    }
}

static bool want_table(Accounts *accounts, AccountTable table, GError **error)
{
    const AccountFile *file = &accounts->files[table];
    const char *name = accounts_table_name(table);
    bool ours = file->file.kind == ENTRY_ABSENT || table_get(accounts->earlier, name);
    if (ours && file->rows->len)
        record_map_ensure(accounts->claims, &ACCOUNT_CLAIM_RECORD, name);

    g_autoptr(GPtrArray) lines = array_new(g_free);
    ARRAY_FOREACH (const GPtrArray, row, file->rows) {
        char *line = text_join(row, ":");
        g_ptr_array_add(lines, line);
        g_autofree char *key = g_strconcat(name, ":", array_element(row, COLUMN_NAME), NULL);
        AccountClaim *claim = table_get(accounts->claims, key);
        if (claim && table_get(file->unchanged, array_element(row, COLUMN_NAME)))
            record_set_text(&claim->written, line);
    }
    if (!file->edited)
        return true;

    g_auto(Entry) entry = tree_default_entry(ENTRY_FILE, text_from_lines(lines));
    entry.mode = table == TABLE_SHADOW ? 0600 : entry.mode;
    if (file->file.kind == ENTRY_FILE)
        entry = (Entry){ENTRY_FILE, file->file.mode, file->file.uid, file->file.gid, .content = entry.content};
    Wanted *wanted = tree_want_shared(accounts->tree, file->path, ours && !lines->len ? (Entry){0} : entry, error);
    if (wanted)
        wanted->displaces = file->displaces || !lines_hold_all_of(file->file.content);
    return wanted != NULL;
}

bool accounts_finish(Accounts *accounts, GHashTable *retired, GError **error)
{
    g_autoptr(GHashTable) going = table_new(NULL);
    MAP_FOREACH (AccountClaim, key, claim, accounts->earlier) {
        if (table_get(accounts->claims, key))
            continue;
        /* Only a change to the config takes anything away. */
        if (scope_entry_changed(accounts->tree->scope, CAUSE_ACCOUNTS))
            g_hash_table_add(going, g_strdup(key));
        else
            g_hash_table_insert(accounts->claims, g_strdup(key), record_copy(&ACCOUNT_CLAIM_RECORD, claim));
    }
    for (size_t length = 4; length >= 2 && table_size(going); length--)
        release_claims(&(Release){accounts, retired, going}, length);

    for (AccountTable table = 0; table < TABLE_COUNT; table++)
        if (!want_table(accounts, table, error))
            return false;
    return true;
}
