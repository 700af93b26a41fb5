/* SPDX-License-Identifier: Apache-2.0 */
#include "agent/update/takeover.h"

#include "agent/update/steps/kernel_arguments.h"
#include "agent/update/steps/os_image.h"
#include "agent/update/steps/steps.h"
#include "agent/update/steps/tree.h"
#include "agent/update/store/notices.h"
#include "agent/update/store/upstream_records.h"
#include "common/config/ignition.h"
#include "common/util/text.h"

bool takeover_applies(const Root *root)
{
    return upstream_records_exist(root);
}

bool takeover_daemon_runs(const Root *root)
{
    /* Only a host that the daemon has configured is worth a walk through /proc. */
    g_autoptr(GPtrArray) names = takeover_applies(root) ? root_list(root, "/proc") : NULL;
    ARRAY_FOREACH (const char, name, names) {
        g_autofree char *path = g_strconcat("/proc/", name, "/cmdline", NULL);
        g_autofree char *program = g_ascii_isdigit(name[0]) ? root_read_text(root, path) : NULL;
        if (program && g_str_has_suffix(program, "machine-config-daemon"))
            return true;
    }
    return false;
}

/* The host path of what the OS had at PATH, or NULL. */
static char *find_original(const Root *root, const char *path)
{
    g_autofree char *backup = g_strconcat("/etc/machine-config-daemon/orig", path, ".mcdorig", NULL);
    g_autofree char *marker = g_strconcat("/etc/machine-config-daemon/noorig", path, ".mcdnoorig", NULL);
    g_autofree char *twin = g_strconcat("/usr", path, NULL);
    if (root_exists(root, marker))
        return NULL;
    if (root_exists(root, backup))
        return g_steal_pointer(&backup);
    return g_str_has_prefix(path, "/etc/") && root_exists(root, twin) ? g_steal_pointer(&twin) : NULL;
}

/* A link that enables one of the OS's own units may have been there before, so it stays the host's. */
static bool was_written(const Tree *tree, const Wanted *wanted)
{
    if (wanted->new_reading)
        return false;
    if (!wanted->cause || wanted->shared || wanted->entry.kind != ENTRY_SYMLINK)
        return wanted->cause && !wanted->shared && wanted->entry.kind == ENTRY_FILE;
    g_autofree char *target = text_from_bytes(wanted->entry.content);
    return str_equal(target, "/dev/null") || g_hash_table_contains(tree->wanted, target);
}

static Claim *add_claim(GHashTable *claims, const char *path, const char *cause)
{
    Claim *claim = record_map_ensure(claims, &CLAIM_RECORD, path);
    record_set_text(&claim->cause, cause);
    return claim;
}

/* What was written at each path is left for a replay to find. */
static void add_claims(const Plan *theirs, GHashTable *claims)
{
    const Root *root = theirs->host->root;
    TABLE_FOREACH (const Wanted, wanted, theirs->tree->wanted)
        if (was_written(theirs->tree, wanted))
            add_claim(claims, wanted->path, wanted->cause)->original =
                find_original(root, cause_is_path(wanted->cause) ? wanted->cause : wanted->path);

    /* Refit writes authorized_keys, and takes the daemon's own file of keys away. */
    g_autofree char *keys = tree_resolve(theirs->tree, "/home/core/.ssh/authorized_keys.d/ignition", false, NULL);
    g_auto(Entry) live = {0};
    if (!keys || !tree_read_live(theirs->tree, keys, &live, NULL) || live.kind != ENTRY_FILE)
        return;
    Claim *claim = add_claim(claims, keys, CAUSE_ACCOUNTS);
    claim->owns = OWNS_WHOLE;
    claim->written = summary_of(&live, NULL);
}

static Json *ignition_of(const char *section, const char *list, Json *entries)
{
    return json_of("ignition", json_of("version", json_text("3.5.0")), section, json_of(list, entries));
}

static bool can_read(const char *section, const char *list, Json *entry, GError **error)
{
    g_autoptr(Json) spec = json_of("config", ignition_of(section, list, json_list_of(json_ref(entry))));
    g_autoptr(Config) config = config_new(spec, error);
    return config && config_check_supported(config, error);
}

static void drop_accepted_faults(Json *ignition, const char *section, const char *list, Json *accepted,
                                 GPtrArray *notices)
{
    Json *kept = json_list();
    JSON_FOREACH (entry, json_at(ignition, section, list)) {
        g_autoptr(GError) fault = NULL;
        if (can_read(section, list, entry, &fault) || !upstream_records_list(accepted, section, list, entry))
            json_append(kept, json_ref(entry));
        else
            notices_add(notices, "This entry stays as OpenShift's daemon left it, and is not managed: %s",
                        fault->message);
    }
    json_set(json_ensure(ignition, section, json_map), list, kept);
}

static Config *read_strictly(Json *spec, GError **error)
{
    g_autoptr(Config) config = config_new(spec, error);
    return config && config_check_supported(config, error) ? g_steal_pointer(&config) : NULL;
}

Config *takeover_read_config(const Root *root, Json **spec, GPtrArray *notices, GError **error)
{
    g_autoptr(GError) fault = NULL;
    Config *config = read_strictly(*spec, &fault);
    g_autoptr(Json) accepted = config ? NULL : upstream_records_ignitions(root);
    g_autoptr(GPtrArray) unknown = array_new(g_free);
    g_autoptr(Json) checked = json_length(accepted) ? ignition_check(json_at(*spec, "config"), unknown, NULL) : NULL;
    g_autoptr(Json) ignition = json_copy(checked);
    /* An unknown key passes only in the very config that the daemon applied. */
    bool is_theirs = false;
    JSON_FOREACH (other, accepted)
        is_theirs |= json_object_equal(ignition, other);
    if (!ignition || (unknown->len && !is_theirs)) {
        if (fault)
            g_propagate_error(error, g_steal_pointer(&fault));
        return config;
    }

    STRV_FOREACH (list, STRV("files", "directories", "links"))
        drop_accepted_faults(ignition, "storage", list, accepted, notices);
    drop_accepted_faults(ignition, "systemd", "units", accepted, notices);
    json_take(spec, json_copy(*spec));
    json_set(*spec, "config", g_steal_pointer(&ignition));
    return read_strictly(*spec, error);
}

/* The daemon writes files and units, and no other entries. */
static bool claim_their_work(Plan *plan, const Config *config, GError **error)
{
    Json *ignition = json_at(config->spec, "config");
    Json *on_disk = ignition_of("storage", "files", json_ref(json_at(ignition, "storage", "files")));
    json_set(on_disk, "systemd", json_ref(json_at(ignition, "systemd")));
    g_autoptr(Json) spec = json_of("config", on_disk);
    g_autoptr(Plan) theirs = plan_new(plan->host, plan->journal, plan->target, PLAN_LOOK);
    theirs->config = config_new(spec, error);
    theirs->scope = scope_new(plan->host->root, theirs->config, NULL);
    theirs->scope->same_config = true;
    theirs->tree = tree_new(plan->host, theirs->scope, NULL, theirs->notices);
    if (!theirs->config || !STEP_FILES.plan(theirs, error) || !STEP_UNITS.plan(theirs, error))
        return false;

    add_claims(theirs, ((TreeState *)plan_previous(plan, &STEP_TREE))->claims);
    kernel_arguments_take_over(plan, config->kernel_arguments);
    os_image_take_over(plan, config);
    return true;
}

bool takeover_load(Plan *plan, Config **ret_previous, GError **error)
{
    const Root *root = plan->host->root;
    const char *path = upstream_records_current(root);
    g_autoptr(GBytes) text = NULL;
    if (!path || !root_read(root, path, &text, error))
        return !path;
    g_autoptr(Json) record = json_parse_bytes(text, error);
    g_autoptr(Json) spec = json_ref(json_at(record, "spec"));
    g_autoptr(Config) config = record ? takeover_read_config(root, &spec, plan->notices, error) : NULL;
    if (!config || !claim_their_work(plan, config, error))
        return fail_prefix(error, "%s: ", path);
    plan->target->spec = plan->target->spec ?: json_ref(spec);

    /* Accounts count as new, since Refit keeps their keys in another file. */
    g_autoptr(Json) previous = json_copy(config->spec);
    if (json_at(previous, "config"))
        json_set(json_at(previous, "config"), "passwd", NULL);
    *ret_previous = config_new(previous, error);
    return *ret_previous != NULL;
}
