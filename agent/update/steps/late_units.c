/* SPDX-License-Identifier: Apache-2.0 */
#include "agent/update/steps/late_units.h"

#include "agent/update/files/unit_generators.h"
#include "agent/update/files/unit_links.h"
#include "agent/update/files/units.h"
#include "agent/update/host/systemd.h"
#include "agent/update/steps/steps.h"
#include "agent/update/steps/tree.h"
#include "agent/update/store/notices.h"
#include "agent/update/store/upstream_records.h"
#include "common/util/text.h"

#define LINKS_FILE "late-links.json" /* in the generation: each link's path, to its claim */

typedef struct {
    GPtrArray *units;
} Work;

static const RecordField work_fields[] = {
    RECORD_FIELD(Work, units, RECORD_BARE, STRINGS),
    {0},
};
static const RecordType WORK_RECORD = {sizeof(Work), work_fields};

static bool has_file(Tree *tree, const char *name)
{
    g_autofree char *real = units_real_name(tree, name);
    g_autofree char *path = g_build_filename(UNIT_DIRECTORY, real, NULL);
    g_autofree char *text = units_read(tree, real, NULL);
    return text || units_is_mask(tree, path);
}

static bool upstream_passed_over(const Root *root, Json *unit)
{
    g_autoptr(Json) accepted = upstream_records_ignitions(root);
    return upstream_records_list(accepted, "systemd", "units", unit);
}

bool late_units_include(Tree *tree, Json *unit)
{
    const char *name = json_string_at(unit, "name");
    if (!json_bool_at(unit, "enabled") || has_file(tree, name))
        return false;
    g_autofree char *cause = g_strconcat(CAUSE_UNIT, name, NULL);
    return scope_entry_changed(tree->scope, cause) || unit_generators_bring(tree, name) ||
           upstream_passed_over(tree->root, unit);
}

static Actions *start_unless_booted(const Plan *plan, const char *name)
{
    Actions *actions = plan->actions.reboot ? NULL : actions_of(ACTION_DAEMON_RELOAD);
    if (actions && !unit_name_is_template(name))
        actions_add(actions, ACTION_START, name, false);
    return actions;
}

static bool plan_late_units(Plan *plan, GError **error)
{
    bool brings_packages = plan_find_work(plan, &STEP_PACKAGES) || plan_find_work(plan, &STEP_OS_IMAGE);
    JSON_FOREACH (unit, plan->config->units) {
        const char *name = json_string_at(unit, "name");
        /* A generator also decides what starts its unit. */
        if (!late_units_include(plan->tree, unit) || unit_generators_bring(plan->tree, name))
            continue;
        if (upstream_passed_over(plan->host->root, unit)) {
            notices_add(plan->notices,
                        "%s is to be enabled, but the host has no such unit. OpenShift's daemon passed "
                        "over it, and so does Refit.",
                        name);
        } else if (brings_packages) {
            g_ptr_array_add(((Work *)plan_work(plan, &STEP_LATE_UNITS))->units, g_strdup(name));
            plan_add(plan, name, "enable", NULL, start_unless_booted(plan, name))->detail =
                g_strdup("once its package has brought it");
        } else {
            return fail(error, ERROR_UNKNOWN_UNIT, "%s is to be enabled, but the host has no such unit", name);
        }
    }
    return true;
}

/* The host as it is now, with no config laid over it. */
typedef struct {
    Config *config;
    Scope *scope;
    Tree *tree;
} Present;

static Present present_new(StepContext context)
{
    Config *config = config_new(NULL, NULL);
    Scope *scope = scope_new(context.host->root, config, NULL);
    return (Present){config, scope, tree_new(context.host, scope, NULL, context.notices)};
}

static void present_done(Present *present)
{
    tree_free(present->tree);
    scope_free(present->scope);
    config_free(present->config);
}
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Present, present_done)

static bool read_links(const Root *root, const char *generation, Json **ret_links, GError **error)
{
    g_autofree char *directory = store_generation_path(generation);
    g_autoptr(Json) file = NULL;
    bool readable = store_read(root, directory, LINKS_FILE, &file, error);
    *ret_links = json_ref(json_at(file, "links")) ?: json_map();
    return readable;
}

/* It is on record before it is made, so that an undo finds it. */
static bool make_link(StepContext context, const Wanted *link, Json *links, GError **error)
{
    const Root *root = context.host->root;
    g_autofree char *directory = store_generation_path(context.generation);
    g_autofree char *parent_path = g_path_get_dirname(link->path);
    g_autofree char *target = text_from_bytes(link->entry.content);
    json_set(links, link->path, record_to_json(&CLAIM_RECORD, link->claim));
    g_autoptr(Json) file = json_of("links", json_ref(links));
    auto_fd parent = store_write(root, directory, LINKS_FILE, file, NULL, error)
                         ? root_make_directory(root, parent_path, 0755, error)
                         : -1;
    return parent >= 0 && ((symlinkat(target, parent, strrchr(link->path, '/') + 1) == 0 && fsync(parent) == 0) ||
                           fail_errno(error, "cannot make %s", link->path));
}

/* Enables those that are there by now. On an image-based host that is only after the reboot. */
static bool enable(StepContext context, GError **error)
{
    g_auto(Present) present = present_new(context);
    g_auto(UnitLinks) wanted = unit_links_new(present.tree);
    ARRAY_FOREACH (const char, name, ((const Work *)context.work)->units) {
        g_autofree char *cause = g_strconcat(CAUSE_UNIT, name, NULL);
        wanted.cause = cause;
        if (has_file(present.tree, name) && !unit_links_enable(&wanted, name, error))
            return false;
    }
    g_autoptr(Json) links = NULL;
    if (!tree_check_reads(present.tree, error) || !read_links(context.host->root, context.generation, &links, error))
        return false;
    TABLE_FOREACH (Wanted, link, present.tree->wanted) {
        if (link->entry.kind != ENTRY_SYMLINK)
            continue;
        wanted_complete_claim(link);
        if (!tree_read_live(present.tree, link->path, &link->live, error) ||
            (link->live.kind == ENTRY_ABSENT && !make_link(context, link, links, error)))
            return false;
    }
    return true;
}

/* systemd has planned this boot without them. This does not wait, since the boot may be waiting for Refit. */
static bool start(StepContext context, GError **error)
{
    if (!systemd_manages(context.host->root))
        return true;
    if (!host_run(context.host, STRV("systemctl", "daemon-reload"), 5 * MINUTE, NULL, error))
        return false;
    g_auto(Present) present = present_new(context);
    ARRAY_FOREACH (const char, name, ((const Work *)context.work)->units)
        if (has_file(present.tree, name) && !unit_name_is_template(name) &&
            !host_run(context.host, STRV("systemctl", "start", "--no-block", "--", name), MINUTE, NULL, error))
            return false;
    return true;
}

static bool booted(StepContext context, GError **error)
{
    g_autoptr(Json) before = NULL;
    g_autoptr(Json) after = NULL;
    return read_links(context.host->root, context.generation, &before, error) && enable(context, error) &&
           read_links(context.host->root, context.generation, &after, error) &&
           (json_object_equal(before, after) || start(context, error));
}

static bool verify(StepContext context, GError **error)
{
    g_auto(Present) present = present_new(context);
    ARRAY_FOREACH (const char, name, ((const Work *)context.work)->units)
        if (!has_file(present.tree, name) && !unit_generators_bring(present.tree, name))
            return fail(error, ERROR_UNKNOWN_UNIT, "%s is to be enabled, but no package of the update has brought it",
                        name);
    return true;
}

static bool undo(StepContext context, GError **error)
{
    g_autoptr(Json) links = NULL;
    if (!read_links(context.host->root, context.generation, &links, error))
        return false;
    JSON_FOREACH_MEMBER (path, claim, links) {
        g_autofree char *parent_path = g_path_get_dirname(path);
        auto_fd parent = root_open_directory_exactly(context.host->root, parent_path, O_RDONLY);
        if (parent >= 0 && (unlinkat(parent, strrchr(path, '/') + 1, 0) == 0 ? fsync(parent) < 0 : errno != ENOENT))
            return fail_errno(error, "cannot remove %s", path);
    }
    return true;
}

bool late_units_claim_links(Plan *plan, GError **error)
{
    g_autoptr(Json) links = NULL;
    if (plan->journal->current.id && !read_links(plan->host->root, plan->journal->current.id, &links, error))
        return false;
    GHashTable *claims = ((TreeState *)plan_previous(plan, &STEP_TREE))->claims;
    JSON_FOREACH_MEMBER (path, json, links) {
        Claim *claim = record_from_json(&CLAIM_RECORD, json, ERROR_JOURNAL_DAMAGED, error);
        if (!claim)
            return fail_prefix(error, "the record of the link %s is damaged: ", path);
        g_hash_table_insert(claims, g_strdup(path), claim);
    }
    return true;
}

const Step STEP_LATE_UNITS = {.name = "lateUnits",
                              .work_type = &WORK_RECORD,
                              .plan = plan_late_units,
                              .apply = enable,
                              .booted = booted,
                              .activate = start,
                              .verify = verify,
                              .undo = undo};
