/* SPDX-License-Identifier: Apache-2.0 */
/* Sets the sysctls whose value in the files changes, and no others: a value that someone has set since boot stays. */
#include "agent/update/host/sysctl.h"

#include "agent/update/plan/sysctl_config.h"
#include "agent/update/steps/steps.h"
#include "common/util/log.h"

typedef struct {
    char *key;
    char *value;  /* NULL if it is only saved, because setting another key changes it */
    char *before; /* the live value; NULL if there was none */
    bool optional;
    bool from_glob;
} Key;

typedef struct {
    GPtrArray *keys; /* in the order in which they are set */
} Work;

static const RecordField key_fields[] = {
    RECORD_FIELD(Key, key, "key", STRING, .required = true),
    RECORD_FIELD(Key, value, "value", STRING),
    RECORD_FIELD(Key, before, "before", STRING),
    RECORD_FIELD(Key, optional, "optional", BOOL),
    RECORD_FIELD(Key, from_glob, "fromGlob", BOOL),
    {0},
};
static const RecordType KEY_RECORD = {sizeof(Key), key_fields};

static const RecordField work_fields[] = {
    RECORD_FIELD(Work, keys, "keys", LIST, &KEY_RECORD),
    {0},
};
static const RecordType WORK_RECORD = {sizeof(Work), work_fields};

/* A policy's rule can say that these files need no action. */
static bool is_asked_for(const Plan *plan)
{
    ARRAY_FOREACH (const Change, change, plan->changes)
        if (change->file && change->actions && actions_disturb(change->actions) &&
            sysctl_config_includes(plan->host->root, change->subject))
            return true;
    return false;
}

static Key *add_key(const Root *root, Work *work, const char *name)
{
    Key *key = record_new(&KEY_RECORD);
    *key = (Key){.key = g_strdup(name), .before = sysctl_read(root, name)};
    g_ptr_array_add(work->keys, key);
    return key;
}

static bool plan_sysctls(Plan *plan, GError **error)
{
    const Root *root = plan->host->root;
    /* A /proc that is mounted below --root is this machine's. */
    if (root->offline || !is_asked_for(plan))
        return true;

    g_auto(SysctlConfig) config = sysctl_config_plan(plan);
    g_autoptr(GHashTable) side_effects = table_new(NULL);
    ARRAY_FOREACH (const SysctlSetting, setting, config.settings) {
        /* As at boot, a later line puts right what an earlier one has changed in passing. */
        if (!g_hash_table_remove(side_effects, setting->key) && !setting->changes)
            continue;
        Key *key = add_key(root, plan_work(plan, &STEP_SYSCTL), setting->key);
        key->value = g_strdup(setting->changes ? setting->value : key->before);
        key->optional = setting->optional || !setting->changes;
        key->from_glob = setting->from_glob;
        g_autoptr(GPtrArray) others = setting->changes ? sysctl_side_effects(root, setting->key) : NULL;
        ARRAY_FOREACH (const char, other, others)
            if (!str_equal(other, setting->key))
                g_hash_table_add(side_effects, g_strdup(other));
    }
    g_autoptr(GPtrArray) saved = table_sorted_keys(side_effects);
    ARRAY_FOREACH (const char, name, saved)
        add_key(root, plan_work(plan, &STEP_SYSCTL), name);
    if (plan_find_work(plan, &STEP_SYSCTL))
        g_ptr_array_add(plan->units, g_strdup("systemd-sysctl.service"));
    return true;
}

static bool check_exists(const Root *root, const Key *key, GError **error)
{
    g_autofree char *name = sysctl_name(key->key);
    return !key->value || key->optional || key->from_glob || sysctl_exists(root, key->key) ||
           fail(error, ERROR_NOT_IN_EFFECT,
                "the kernel has no sysctl %s; correct the name, load its module, or start its line with a dash", name);
}

static bool stage(Plan *plan, const char *generation, Barrier *barrier, GError **error)
{
    const Work *work = plan_find_work(plan, &STEP_SYSCTL);
    bool may_load_modules = plan->actions.reboot || plan->actions.list->len;
    ARRAY_FOREACH (const Key, key, work && !may_load_modules ? work->keys : NULL)
        if (!check_exists(plan->host->root, key, error))
            return false;
    return true;
}

/* The kernel gets the whole rest of the line. */
static bool explain_comment(const char *value, GError **error)
{
    return strpbrk(value, "#;") ? fail_prefix(error, "a comment after a value is not allowed: ") : false;
}

static bool set(const Root *root, const char *key, const char *value, GError **error)
{
    g_autofree char *live = sysctl_read(root, key);
    return !value || sysctl_shows(live, value) || !sysctl_exists(root, key) || sysctl_write(root, key, value, error) ||
           explain_comment(value, error);
}

static bool activate(StepContext context, GError **error)
{
    ARRAY_FOREACH (const Key, key, ((const Work *)context.work)->keys) {
        g_autoptr(GError) cause = NULL;
        if (set(context.host->root, key->key, key->value, &cause))
            continue;
        if (!key->optional)
            return fail_with(error, &cause);
        log_warning("Ignored: %s.", cause->message);
    }
    return true;
}

static bool read_back(const Host *host, const char *key, const char *value, GError **error)
{
    const Root *root = host->root;
    g_autofree char *live = sysctl_read(root, key);
    g_autofree char *name = sysctl_name(key);
    if (!value || sysctl_shows(live, value) || !sysctl_exists(root, key) || sysctl_is_write_only(root, key))
        return true;
    /* Some sysctls are keys, and their file may come from a Secret. */
    if (runner_is_private(&host->runner))
        error_set(error, ERROR_NOT_IN_EFFECT, "the sysctl %s does not have the value that was set", name);
    else
        error_set(error, ERROR_NOT_IN_EFFECT, "the sysctl %s is %s, not %s", name, live ?: "unreadable", value);
    return explain_comment(value, error);
}

static bool verify(StepContext context, GError **error)
{
    const Root *root = context.host->root;
    ARRAY_FOREACH (const Key, key, ((const Work *)context.work)->keys) {
        /* A key that has appeared since, with a module that the update loads, is set only now. */
        if (!key->optional &&
            !(check_exists(root, key, error) &&
              (key->before || sysctl_is_write_only(root, key->key) || set(root, key->key, key->value, error)) &&
              read_back(context.host, key->key, key->value, error)))
            return false;
    }
    return true;
}

/* Only the result counts: the kernel refuses vm.dirty_bytes=0, for one, and gets there through vm.dirty_ratio. */
static bool deactivate(StepContext context, GError **error)
{
    const Root *root = context.host->root;
    const GPtrArray *keys = ((const Work *)context.work)->keys;
    ARRAY_FOREACH (const Key, key, keys) {
        g_autoptr(GError) cause = NULL;
        if (!set(root, key->key, key->before, &cause))
            log_warning("While rolling back: %s.", cause->message);
    }
    ARRAY_FOREACH (const Key, key, keys)
        if (!read_back(context.host, key->key, key->before, error))
            return false;
    return true;
}

const Step STEP_SYSCTL = {.name = "sysctl",
                          .work_type = &WORK_RECORD,
                          .plan = plan_sysctls,
                          .stage = stage,
                          .activate = activate,
                          .deactivate = deactivate,
                          .verify = verify};
