/* SPDX-License-Identifier: Apache-2.0 */
#include "agent/update/files/account_ids.h"
#include "agent/update/files/name_service.h"

static int64_t login_setting(const Accounts *accounts, const char *key, int64_t fallback)
{
    g_autofree char *text = tree_read_setting(accounts->tree, "/etc/login.defs", key);
    return text && g_ascii_isdigit(*text) ? MIN(g_ascii_strtoll(text, NULL, 10), UINT32_MAX - 1) : fallback;
}

static int64_t number_at(const GPtrArray *row, size_t column)
{
    return CLAMP(g_ascii_strtoll(array_element(row, column) ?: "0", NULL, 10), 0, UINT32_MAX);
}

static void reserve(AccountIds *ids, int64_t id)
{
    g_hash_table_add(ids->taken, GUINT_TO_POINTER(id));
}

static void take(AccountIds *ids, AccountTable table, int64_t id)
{
    reserve(ids, id);
    if (id <= ids->limit)
        ids->last[table] = MAX(ids->last[table], id);
}

static bool is_taken(const AccountIds *ids, int64_t id)
{
    return g_hash_table_contains(ids->taken, GUINT_TO_POINTER(id));
}

static void take_table(AccountIds *ids, AccountTable table)
{
    ARRAY_FOREACH (const GPtrArray, row, ids->accounts->files[table].rows)
        take(ids, table, number_at(row, COLUMN_ID));
    ARRAY_FOREACH (const GPtrArray, row, ids->accounts->files[table].image)
        take(ids, table, number_at(row, COLUMN_ID));
    MAP_FOREACH (const char, key, id, ids->retired)
        if (g_str_has_prefix(key, accounts_table_name(table)))
            take(ids, table, g_ascii_strtoll(id, NULL, 10));
}

static SubordinateIds read_ranges(const AccountIds *ids, AccountTable table)
{
    const Accounts *accounts = ids->accounts;
    bool users = table == TABLE_SUBUID;
    SubordinateIds ranges = {login_setting(accounts, users ? "SUB_UID_MIN" : "SUB_GID_MIN", 100000),
                             login_setting(accounts, users ? "SUB_UID_MAX" : "SUB_GID_MAX", 600100000),
                             login_setting(accounts, users ? "SUB_UID_COUNT" : "SUB_GID_COUNT", 65536)};
    ARRAY_FOREACH (const GPtrArray, row, accounts->files[table].rows)
        if (number_at(row, 1) <= ranges.end)
            ranges.next = MAX(ranges.next, number_at(row, 1) + number_at(row, 2));
    MAP_FOREACH (const char, key, start, ids->retired)
        if (g_str_has_prefix(key, accounts_table_name(table)))
            ranges.next = MAX(ranges.next, CLAMP(g_ascii_strtoll(start, NULL, 10), 0, ranges.end) + ranges.count);
    return ranges;
}

AccountIds account_ids_new(const Accounts *accounts, const Config *config, GHashTable *retired)
{
    AccountIds ids = {accounts, retired, g_hash_table_new(NULL, NULL),
                      .limit = login_setting(accounts, "UID_MAX", 60000)};
    ids.lowest = login_setting(accounts, "UID_MIN", 1000);
    ids.lowest_system = login_setting(accounts, "SYS_UID_MIN", 101);
    ids.highest_system = login_setting(accounts, "SYS_UID_MAX", ids.lowest - 1);
    ids.subordinate[0] = read_ranges(&ids, TABLE_SUBUID);
    ids.subordinate[1] = read_ranges(&ids, TABLE_SUBGID);
    take_table(&ids, TABLE_PASSWD);
    take_table(&ids, TABLE_GROUP);
    JSON_FOREACH (user, config->users)
        reserve(&ids, json_int_at(user, "uid"));
    JSON_FOREACH (group, config->groups)
        reserve(&ids, json_int_at(group, "gid"));
    return ids;
}

void account_ids_done(AccountIds *ids)
{
    g_clear_pointer(&ids->taken, g_hash_table_unref);
}

/* A home outlasts its account, whoever removed that. */
static bool take_owners_of_homes(AccountIds *ids, GError **error)
{
    Tree *tree = ids->accounts->tree;
    g_autoptr(GPtrArray) names = tree_list_live(tree, "/home");
    ARRAY_FOREACH (const char, name, names) {
        g_autofree char *path = g_build_filename("/home", name, NULL);
        auto_fd handle = root_open(tree->root, path, O_PATH | O_NOFOLLOW, 0);
        g_auto(Entry) home = {0};
        if (handle < 0 && errno != ENOENT)
            return fail_errno(error, "cannot open %s", path);
        if (!entry_read(handle, &home, path, error))
            return false;
        take(ids, TABLE_PASSWD, home.uid);
    }
    ids->knows_homes = true;
    return true;
}

/* The first free id from FROM on, in steps of STEP, or -1. One that a directory service has is not free: its user would
 * share files with the new one, on NFS for example. */
static bool first_free(const AccountIds *ids, int64_t from, int64_t step, int64_t *ret_id, GError **error)
{
    const Host *host = ids->accounts->tree->host;
    for (*ret_id = from; *ret_id > 0 && *ret_id <= ids->limit; *ret_id += step) {
        g_autofree char *number = g_strdup_printf("%jd", (intmax_t)*ret_id);
        bool taken = is_taken(ids, *ret_id);
        STRV_FOREACH (table, STRV("passwd", "group"))
            if (!taken && !name_service_has(host, table, number, &taken, error))
                return false;
        if (!taken)
            return true;
    }
    *ret_id = -1;
    return true;
}

static bool find_free(const AccountIds *ids, AccountTable table, bool system, int64_t *ret_id, GError **error)
{
    if (system) {
        bool asked = first_free(ids, ids->highest_system, -1, ret_id, error);
        *ret_id = *ret_id < ids->lowest_system ? -1 : *ret_id;
        return asked;
    }
    /* Gaps are filled only once the top of the range is taken. */
    return first_free(ids, MAX(ids->lowest, ids->last[table] + 1), 1, ret_id, error) &&
           (*ret_id >= 0 || first_free(ids, ids->lowest, 1, ret_id, error));
}

int64_t account_ids_choose(AccountIds *ids, AccountTable table, const char *name, bool system, GError **error)
{
    g_autofree char *key = g_strconcat(accounts_table_name(table), ":", name, NULL);
    const AccountClaim *claim = table_get(ids->accounts->earlier, key);
    g_auto(GStrv) written = g_strsplit(claim && claim->written ? claim->written : "", ":", -1);
    const char *earlier = g_strv_length(written) > COLUMN_ID ? written[COLUMN_ID] : table_get(ids->retired, key);
    int64_t id = earlier ? g_ascii_strtoll(earlier, NULL, 10) : -1;
    bool returns = id > 0 && !accounts_find_id(ids->accounts, table, id);
    if (!returns &&
        !((ids->knows_homes || take_owners_of_homes(ids, error)) && find_free(ids, table, system, &id, error)))
        return -1;
    if (id < 0)
        error_set(error, ERROR_UNSUPPORTED, "no %s is free for %s", table == TABLE_PASSWD ? "uid" : "gid", name);
    else
        take(ids, table, id);
    return id;
}

char *account_ids_choose_range(AccountIds *ids, AccountTable table, const char *name)
{
    SubordinateIds *ranges = &ids->subordinate[table - TABLE_SUBUID];
    g_autofree char *key = g_strconcat(accounts_table_name(table), ":", name, NULL);
    int64_t start = CLAMP(g_ascii_strtoll(table_get(ids->retired, key) ?: "0", NULL, 10), 0, ranges->end);
    ARRAY_FOREACH (const GPtrArray, row, start ? ids->accounts->files[table].rows : NULL)
        if (start < number_at(row, 1) + number_at(row, 2) && number_at(row, 1) < start + ranges->count)
            start = 0;
    if (!start) {
        start = ranges->next;
        ranges->next += ranges->count;
    }
    return ranges->count && start + ranges->count - 1 <= ranges->end
               ? g_strdup_printf("%jd:%jd", (intmax_t)start, (intmax_t)ranges->count)
               : NULL;
}
