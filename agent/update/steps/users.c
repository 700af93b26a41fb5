/* SPDX-License-Identifier: Apache-2.0 */
/* Users, groups, passwords and SSH keys. */
#include "agent/update/files/account_ids.h"
#include "agent/update/files/home.h"
#include "agent/update/files/name_service.h"
#include "agent/update/files/ssh_keys.h"
#include "agent/update/plan/plan.h"
#include "agent/update/steps/steps.h"

/* "*" matches no password. Unlike "!", sshd does not take it for a locked account. */
#define NO_PASSWORD "*:::::::"

typedef struct {
    GHashTable *accounts; /* see AccountClaim */
    GHashTable *keys;     /* a final path to its KeyFile */
    GHashTable *retired;  /* see AccountIds */
    Json *first_claims;   /* the first release's form of ACCOUNTS: each key to a field's original, or to true */
} Users;

typedef struct {
    Users *users;
} State;

static const RecordField users_fields[] = {
    RECORD_FIELD(Users, accounts, "accounts", MAP, &ACCOUNT_CLAIM_RECORD),
    RECORD_FIELD(Users, keys, "keys", MAP, &KEY_FILE_RECORD),
    RECORD_FIELD(Users, retired, "retired", STRING_MAP),
    RECORD_FIELD(Users, first_claims, "claims", JSON),
    {0},
};
static const RecordType USERS_RECORD = {sizeof(Users), users_fields};
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Users, record_free)

static const RecordField state_fields[] = {
    RECORD_FIELD(State, users, "users", OPTIONAL, &USERS_RECORD),
    {0},
};
static const RecordType STATE_RECORD = {sizeof(State), state_fields};

typedef struct {
    Plan *plan;
    Accounts *accounts;
    AccountIds *ids;
    SshKeys *keys;
    GHashTable *with_keys;           /* a set: the users for which the config lists a key */
    bool subordinate_files_are_free; /* no entry writes one of them whole */
} Planning;

static const char *text_of(Json *account, const char *field)
{
    return str_empty(json_string_at(account, field)) ? NULL : json_string_at(account, field);
}

/* The id that the account has or is to get. Files would be left behind by a change of it, so that is refused. */
static bool settle_id(const Planning *planning, AccountTable table, Json *account, int64_t *ret_id, GError **error)
{
    const Accounts *accounts = planning->accounts;
    const char *name = json_string_at(account, "name");
    const char *field = table == TABLE_PASSWD ? "uid" : "gid";
    int64_t present = accounts_get_number(accounts, table, name, COLUMN_ID);
    int64_t asked = json_as_int(json_at(account, field), present < 0 && str_equal(name, "root") ? 0 : present);
    if (present >= 0 && asked != present)
        return fail(error, ERROR_UNSUPPORTED, "%s has the %s %jd on this host, which cannot be changed in place", name,
                    field, (intmax_t)present);
    if (present < 0 && asked >= 0 && accounts_find_id(accounts, table, asked))
        return fail(error, ERROR_UNSUPPORTED, "the %s %jd, wanted for %s, belongs to %s", field, (intmax_t)asked, name,
                    accounts_find_id(accounts, table, asked));
    *ret_id =
        asked >= 0 ? asked : account_ids_choose(planning->ids, table, name, json_bool_at(account, "system"), error);
    return *ret_id >= 0;
}

static bool is_unwanted(Json *account)
{
    return json_at(account, "shouldExist") && !json_bool_at(account, "shouldExist");
}

static bool check_removable(const Accounts *accounts, AccountTable table, Json *account, GError **error)
{
    return accounts_owns(accounts, table, json_string_at(account, "name")) ||
           fail(error, ERROR_UNSUPPORTED, "shouldExist: false for %s: Refit removes only accounts that it made",
                json_string_at(account, "name"));
}

/* Whether someone has deleted the account of an unchanged entry, and it is to stay deleted. */
static bool stays_missing(Accounts *accounts, AccountTable table, const char *name)
{
    g_autofree char *how = g_strconcat("the line of ", name, NULL);
    if (accounts_get(accounts, table, name, COLUMN_NAME) ||
        scope_may_change(accounts->tree->scope, DIFFERENCE_DRIFT, accounts->cause, accounts->files[table].path, how))
        return false;
    accounts_keep(accounts, name);
    return true;
}

static void add_group(Accounts *accounts, const char *name, int64_t gid)
{
    g_autofree char *rest = g_strdup_printf("x:%jd:", (intmax_t)gid);
    if (accounts_owns(accounts, TABLE_GROUP, name))
        accounts_add(accounts, TABLE_GSHADOW, name, "!::");
    accounts_add(accounts, TABLE_GROUP, name, rest);
}

static bool plan_group(const Planning *planning, Json *group, GError **error)
{
    Accounts *accounts = planning->accounts;
    const char *name = json_string_at(group, "name");
    int64_t gid = 0;
    if (is_unwanted(group))
        return check_removable(accounts, TABLE_GROUP, group, error);
    if (stays_missing(accounts, TABLE_GROUP, name))
        return true;
    if (!settle_id(planning, TABLE_GROUP, group, &gid, error))
        return false;
    add_group(accounts, name, gid);
    if (text_of(group, "passwordHash") && !accounts_get(accounts, TABLE_GSHADOW, name, COLUMN_PASSWORD))
        return fail(error, ERROR_UNSUPPORTED, "a password for the group %s needs its line in /etc/gshadow", name);
    if (text_of(group, "passwordHash"))
        accounts_set(accounts, TABLE_GSHADOW, name, COLUMN_PASSWORD, text_of(group, "passwordHash"));
    return true;
}

/* A group that Refit made stays while a user of the config is in it. */
static bool require_group(Accounts *accounts, const char *name, GError **error)
{
    if (!accounts_get(accounts, TABLE_GROUP, name, COLUMN_ID))
        return fail(error, ERROR_UNKNOWN_OWNER,
                    "the host's /etc/group has no \"%s\"; add it under passwd.groups in a MachineConfig", name);
    add_group(accounts, name, accounts_get_number(accounts, TABLE_GROUP, name, COLUMN_ID));
    return true;
}

static int64_t own_group(const Planning *planning, Json *user, int64_t uid, GError **error)
{
    Accounts *accounts = planning->accounts;
    const char *name = json_string_at(user, "name");
    int64_t gid = accounts_get_number(accounts, TABLE_GROUP, name, COLUMN_ID);
    if (gid < 0)
        gid = accounts_find_id(accounts, TABLE_GROUP, uid)
                  ? account_ids_choose(planning->ids, TABLE_GROUP, name, json_bool_at(user, "system"), error)
                  : uid;
    if (gid >= 0)
        add_group(accounts, name, gid);
    return gid;
}

static bool config_writes_whole(const Config *config, const char *path)
{
    ARRAY_FOREACH (const ConfigEntry, entry, config->entries)
        if (str_equal(entry->path, path) && !entry->keeps_content)
            return true;
    return false;
}

/* As useradd gives them: to a user that is not a system user, on a host that has the files. */
static void add_subordinate_ids(const Planning *planning, const char *name, bool is_new)
{
    Accounts *accounts = planning->accounts;
    Scope *scope = planning->plan->scope;
    for (AccountTable table = TABLE_SUBUID; table <= TABLE_SUBGID; table++) {
        const AccountFile *file = &accounts->files[table];
        if (!file->file.content || !planning->subordinate_files_are_free)
            continue;
        g_autofree char *how = g_strconcat("no line for ", name, NULL);
        bool wanted =
            is_new || accounts_made_earlier(accounts, table, name) ||
            (!accounts_get(accounts, table, name, COLUMN_NAME) && scope_was_read_earlier(scope, accounts->cause) &&
             scope_may_change(scope, DIFFERENCE_NEW_READING, accounts->cause, file->path, how));
        bool has_row = accounts_get(accounts, table, name, COLUMN_NAME);
        g_autofree char *range = wanted && !has_row ? account_ids_choose_range(planning->ids, table, name) : NULL;
        if (range || (wanted && has_row))
            accounts_add(accounts, table, name, range);
    }
}

/* useradd refuses both: the first would hide an account, and the second would give a user a group's rights. */
static bool check_name_is_free(const Planning *planning, Json *user, GError **error)
{
    const Accounts *accounts = planning->accounts;
    const char *name = json_string_at(user, "name");
    bool known = false;
    if (!name_service_has(planning->plan->host, "passwd", name, &known, error))
        return false;
    if (known)
        return fail(error, ERROR_UNSUPPORTED,
                    "the user %s comes from a directory service, and Refit manages only local accounts", name);

    g_autofree char *key = g_strconcat("passwd:", name, NULL);
    return text_of(user, "primaryGroup") || json_bool_at(user, "noUserGroup") ||
           accounts_owns(accounts, TABLE_GROUP, name) || json_find(planning->plan->config->groups, "name", name) ||
           table_get(planning->ids->retired, key) || accounts_made_earlier(accounts, TABLE_PASSWD, name) ||
           str_equal(name, "root") ||
           fail(error, ERROR_UNSUPPORTED,
                "the host has a group called %s; to put the new user %s in it, set primaryGroup", name, name);
}

static bool create_user(const Planning *planning, Json *user, int64_t uid, GError **error)
{
    Accounts *accounts = planning->accounts;
    const char *name = json_string_at(user, "name");
    bool is_new = !accounts_get(accounts, TABLE_PASSWD, name, COLUMN_NAME);
    if (is_new && !check_name_is_free(planning, user, error))
        return false;
    int64_t gid = text_of(user, "primaryGroup") || json_bool_at(user, "noUserGroup")
                      ? MAX(accounts_get_number(accounts, TABLE_GROUP, "users", COLUMN_ID), 100)
                      : own_group(planning, user, uid, error);
    if (gid < 0)
        return false;
    g_autofree char *shell = tree_read_setting(accounts->tree, "/etc/default/useradd", "SHELL");
    g_autofree char *rest = g_strdup_printf("x:%jd:%jd::%s%s:%s", (intmax_t)uid, (intmax_t)gid, uid ? "/home/" : "/",
                                            name, shell ?: "/bin/sh");
    accounts_add(accounts, TABLE_PASSWD, name, rest);
    accounts_add(accounts, TABLE_SHADOW, name, NO_PASSWORD);
    if (uid && !json_bool_at(user, "system"))
        add_subordinate_ids(planning, name, is_new);
    return true;
}

static bool set_fields(Accounts *accounts, Json *user, GError **error)
{
    static const struct {
        const char *field;
        size_t column;
    } plain[] = {{"gecos", COLUMN_GECOS}, {"homeDir", COLUMN_HOME}, {"shell", COLUMN_SHELL}};
    const char *name = json_string_at(user, "name");
    for (size_t i = 0; i < G_N_ELEMENTS(plain); i++)
        if (text_of(user, plain[i].field))
            accounts_set(accounts, TABLE_PASSWD, name, plain[i].column, text_of(user, plain[i].field));

    if (text_of(user, "passwordHash")) {
        accounts_add(accounts, TABLE_SHADOW, name, NO_PASSWORD);
        accounts_set(accounts, TABLE_PASSWD, name, COLUMN_PASSWORD, "x");
        accounts_set_password(accounts, name, text_of(user, "passwordHash"));
    }

    const char *primary = text_of(user, "primaryGroup");
    bool numeric = primary && !primary[strspn(primary, G_CSET_DIGITS)];
    if (primary && !numeric && !require_group(accounts, primary, error))
        return false;
    if (primary)
        accounts_set(accounts, TABLE_PASSWD, name, COLUMN_GID,
                     numeric ? primary : accounts_get(accounts, TABLE_GROUP, primary, COLUMN_ID));

    JSON_FOREACH (group, json_at(user, "groups")) {
        if (!require_group(accounts, json_as_string(group), error))
            return false;
        accounts_join(accounts, json_as_string(group), name);
    }
    return true;
}

static Entry owner_of(const Accounts *accounts, const char *name)
{
    return (Entry){.mode = 0600,
                   .uid = (uid_t)accounts_get_number(accounts, TABLE_PASSWD, name, COLUMN_ID),
                   .gid = (gid_t)accounts_get_number(accounts, TABLE_PASSWD, name, COLUMN_GID)};
}

static char *find_home(const Accounts *accounts, const char *name, GError **error)
{
    const char *home = accounts_get(accounts, TABLE_PASSWD, name, COLUMN_HOME) ?: "";
    return g_path_is_absolute(home) ? tree_resolve(accounts->tree, home, true, error)
                                    : fail_null(error, ERROR_UNSUPPORTED, "the user %s has no home directory", name);
}

static bool plan_user(const Planning *planning, Json *user, GError **error)
{
    Accounts *accounts = planning->accounts;
    const char *name = json_string_at(user, "name");
    int64_t uid = 0;
    if (is_unwanted(user))
        return check_removable(accounts, TABLE_PASSWD, user, error);
    if (stays_missing(accounts, TABLE_PASSWD, name))
        return true;

    bool ours = accounts_owns(accounts, TABLE_PASSWD, name);
    g_autofree char *home_before = g_strdup(accounts_get(accounts, TABLE_PASSWD, name, COLUMN_HOME));
    if (!settle_id(planning, TABLE_PASSWD, user, &uid, error) || (ours && !create_user(planning, user, uid, error)) ||
        !set_fields(accounts, user, error))
        return false;
    if (!ours || json_bool_at(user, "noCreateHome") ||
        str_equal(home_before, accounts_get(accounts, TABLE_PASSWD, name, COLUMN_HOME)))
        return true;
    g_autofree char *home = find_home(accounts, name, error);
    return home && home_make(accounts->tree, home, owner_of(accounts, name), error);
}

static bool plan_keys(const Planning *planning, Json *user, GError **error)
{
    const Accounts *accounts = planning->accounts;
    const char *name = json_string_at(user, "name");
    g_autoptr(GPtrArray) keys = ssh_keys_listed(user);
    if (!keys->len || is_unwanted(user))
        return true;
    g_hash_table_add(planning->with_keys, g_strdup(name));
    g_autofree char *usual_home = g_build_filename("/home", name, NULL);
    if (!accounts_get(accounts, TABLE_PASSWD, name, COLUMN_NAME)) {
        ssh_keys_keep(planning->keys, usual_home);
        return true;
    }

    g_autofree char *home = find_home(accounts, name, error);
    if (home && ssh_keys_plan(planning->keys, name, keys, home, owner_of(accounts, name), error))
        return true;
    ssh_keys_keep(planning->keys, home ?: usual_home);
    return false;
}

/* For the users that have no key listed any more, wherever their homes are now. */
static bool release_keys(const Planning *planning, GError **error)
{
    const SshKeys *keys = planning->keys;
    MAP_FOREACH (const char, name, path, keys->by_user) {
        if (table_get(keys->done, path) || table_get(keys->files, path) || table_get(planning->with_keys, name))
            continue;
        g_autofree char *home = find_home(planning->accounts, name, NULL);
        g_autoptr(GPtrArray) none = g_ptr_array_new();
        if (home && !ssh_keys_plan(keys, name, none, home, owner_of(planning->accounts, name), error))
            return false;
    }
    return ssh_keys_release(keys, error);
}

static bool plan_each(const Planning *planning, Json *list, const char *kind,
                      bool (*plan_one)(const Planning *planning, Json *account, GError **error), GError **error)
{
    Accounts *accounts = planning->accounts;
    JSON_FOREACH (account, list) {
        const char *name = json_string_at(account, "name");
        g_autoptr(GError) problem = NULL;
        str_take(&accounts->cause, g_strconcat(kind, name, NULL));
        if (plan_one(planning, account, &problem))
            continue;
        if (!scope_tolerate(planning->plan->scope, accounts->cause, &problem, error))
            return false;
        if (plan_one != plan_keys)
            accounts_keep(accounts, name);
    }
    return true;
}

static void convert_first_claims(Users *users)
{
    JSON_FOREACH_MEMBER (key, original, users->first_claims) {
        AccountClaim *claim = record_map_ensure(users->accounts, &ACCOUNT_CLAIM_RECORD, key);
        record_set_text(&claim->original, json_as_string(original));
    }
    json_take(&users->first_claims, NULL);
}

static bool plan_users(Plan *plan, GError **error)
{
    State *previous = plan_previous(plan, &STEP_USERS);
    if (!plan->config->users && !plan->config->groups && !previous->users)
        return true;
    g_autoptr(Users) earlier = previous->users ? record_ref(previous->users) : record_new(&USERS_RECORD);
    g_autoptr(Users) users = record_new(&USERS_RECORD);
    convert_first_claims(earlier);
    MAP_FOREACH (const char, key, id, earlier->retired)
        g_hash_table_insert(users->retired, g_strdup(key), g_strdup(id));

    g_autoptr(Accounts) accounts = accounts_load(plan->tree, earlier->accounts, users->accounts, error);
    if (!accounts)
        return false;
    g_auto(AccountIds) ids = account_ids_new(accounts, plan->config, users->retired);
    g_autoptr(GHashTable) with_keys = table_new(NULL);
    g_auto(SshKeys) keys = ssh_keys_new(plan->tree, earlier->keys, users->keys);
    Planning planning = {
        plan,
        accounts,
        &ids,
        &keys,
        with_keys,
        !config_writes_whole(plan->config, "/etc/subuid") && !config_writes_whole(plan->config, "/etc/subgid")};
    if (!plan_each(&planning, plan->config->groups, CAUSE_GROUP, plan_group, error) ||
        !plan_each(&planning, plan->config->users, CAUSE_USER, plan_user, error) ||
        !plan_each(&planning, plan->config->users, CAUSE_KEYS, plan_keys, error) || !release_keys(&planning, error) ||
        !accounts_finish(accounts, users->retired, error))
        return false;

    if (table_size(users->accounts) || table_size(users->keys) || table_size(users->retired))
        ((State *)plan_state(plan, &STEP_USERS))->users = g_steal_pointer(&users);
    /* Names were looked up before these accounts were in the tree. */
    g_hash_table_remove_all(plan->owners);
    return true;
}

static void migrate(Plan *plan, Plan *replay)
{
    const Users *earlier = ((State *)plan_previous(plan, &STEP_USERS))->users;
    const Users *replayed = ((State *)plan_state(replay, &STEP_USERS))->users;
    MAP_FOREACH (AccountClaim, key, claim, earlier && replayed ? earlier->accounts : NULL) {
        const AccountClaim *same = table_get(replayed->accounts, key);
        if (same && !claim->written)
            claim->written = g_strdup(same->written);
    }
}

const Step STEP_USERS = {.name = "users", .state_type = &STATE_RECORD, .plan = plan_users, .migrate = migrate};
