/* SPDX-License-Identifier: Apache-2.0 */
/* A config's units: their files, drop-ins and masks, and whether they are enabled. */
#include "agent/update/files/units.h"
#include "agent/update/files/unit_links.h"
#include "agent/update/plan/plan.h"
#include "agent/update/steps/late_units.h"
#include "agent/update/steps/steps.h"
#include "common/util/text.h"

typedef struct {
    UnitLinks links;
    GHashTable *brought; /* the names of the units that only the config has */
    GHashTable *states;  /* a real name to the entry that says whether it is enabled */
} Planning;

static void planning_done(Planning *planning)
{
    unit_links_done(&planning->links);
    g_hash_table_unref(planning->brought);
    g_hash_table_unref(planning->states);
}
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Planning, planning_done)

static Wanted *want(Planning *planning, const char *path, EntryKind kind, const char *content, GError **error)
{
    g_auto(Entry) entry = tree_default_entry(kind, content ? text_to_bytes(content) : NULL);
    return tree_want(planning->links.tree, path, entry, planning->links.cause, error);
}

static bool want_files(Planning *planning, Json *unit, GError **error)
{
    Tree *tree = planning->links.tree;
    g_autofree char *path = g_build_filename(UNIT_DIRECTORY, json_string_at(unit, "name"), NULL);
    JSON_FOREACH (dropin, json_at(unit, "dropins")) {
        /* An empty one hides the vendor's drop-in of the same name. */
        const char *text = json_string_at(dropin, "contents");
        g_autofree char *dropin_path = g_strconcat(path, ".d/", json_string_at(dropin, "name"), NULL);
        Wanted *wanted = text ? want(planning, dropin_path, ENTRY_FILE, text, error) : NULL;
        if (text && !wanted)
            return false;
        if (wanted)
            wanted->new_reading = !*text;
    }

    const char *contents = json_string_at(unit, "contents");
    if (json_bool_at(unit, "mask"))
        return want(planning, path, ENTRY_SYMLINK, "/dev/null", error) != NULL;
    if (!str_empty(contents))
        return want(planning, path, ENTRY_FILE, contents, error) != NULL;
    bool empty = json_at(unit, "mask") && units_is_empty_file(tree, path);
    if (!empty && !(json_at(unit, "mask") && units_is_mask(tree, path)))
        return true;
    Wanted *wanted = want(planning, path, ENTRY_ABSENT, NULL, error);
    if (wanted)
        wanted->new_reading = empty;
    return wanted != NULL;
}

static bool note_state(Planning *planning, Json *unit, GError **error)
{
    if (!json_at(unit, "enabled"))
        return true;
    g_autofree char *real = units_real_name(planning->links.tree, json_string_at(unit, "name"));
    Json *other = table_get(planning->states, real);
    if (other && json_bool_at(other, "enabled") != json_bool_at(unit, "enabled"))
        return fail(error, ERROR_PATH_CONFLICT,
                    "%s and %s are one unit on this host, so it cannot be both enabled and disabled",
                    json_string_at(other, "name"), json_string_at(unit, "name"));
    g_hash_table_insert(planning->states, g_strdup(real), unit);
    g_hash_table_add(planning->links.decided, g_steal_pointer(&real));
    return true;
}

/* What would report success and leave the unit running. */
static bool check_takes_effect(Planning *planning, Json *unit, GError **error)
{
    Tree *tree = planning->links.tree;
    const char *name = json_string_at(unit, "name");
    g_autofree char *real = units_real_name(tree, name);
    g_autofree char *path = g_build_filename(UNIT_DIRECTORY, name, NULL);
    g_auto(Entry) live = {0};
    Json *state = table_get(planning->states, real);
    if (json_bool_at(unit, "mask") && !str_equal(real, name) && (!state || json_bool_at(state, "enabled")) &&
        !json_bool_at(tree->scope->config->units_by_name, real, "mask") && tree_read_live(tree, path, &live, NULL) &&
        live.kind == ENTRY_SYMLINK && !table_get(tree->claims, path))
        return fail(error, ERROR_PATH_CONFLICT, "%s is only an alias on this host; mask or disable %s", name, real);

    g_autofree char *script = g_strdup_printf("/etc/init.d/%.*s", (int)(strrchr(name, '.') - name), name);
    bool disables = json_at(unit, "enabled") && !json_bool_at(unit, "enabled") && !json_bool_at(unit, "mask");
    g_autofree char *text = disables ? units_read(tree, real, NULL) : NULL;
    return !disables || text || !g_str_has_suffix(name, ".service") || units_is_mask(tree, path) ||
           !root_exists(tree->root, script) ||
           fail(error, ERROR_UNSUPPORTED, "%s is the SysV script %s, which Refit cannot disable; set mask: true", name,
                script);
}

/* A preset decides only for a unit that the config brings. One that the host has keeps its state. */
static bool is_enabled_by_preset(Planning *planning, Json *unit)
{
    const char *name = json_string_at(unit, "name");
    return !json_at(unit, "enabled") && !json_bool_at(unit, "mask") && !str_empty(json_string_at(unit, "contents")) &&
           !unit_name_is_template(name) && g_hash_table_contains(planning->brought, name) &&
           units_preset_enables(planning->links.tree, name);
}

static bool enable(Planning *planning, Json *unit, GError **error)
{
    if (late_units_include(planning->links.tree, unit))
        return true;
    return !(json_bool_at(unit, "enabled") || is_enabled_by_preset(planning, unit)) ||
           unit_links_enable(&planning->links, json_string_at(unit, "name"), error);
}

static bool remove_links(Planning *planning, Json *unit, GError **error)
{
    return !json_at(unit, "enabled") || (json_bool_at(unit, "enabled") ? unit_links_prune : unit_links_disable)(
                                            &planning->links, json_string_at(unit, "name"), error);
}

/* A unit's links follow from files that other entries can write, so a change to one of those is a change to it. */
static bool plan_each(Plan *plan, Planning *planning, bool (*plan_one)(Planning *planning, Json *unit, GError **error),
                      GError **error)
{
    JSON_FOREACH (unit, plan->config->units) {
        g_autofree char *cause = g_strconcat(CAUSE_UNIT, json_string_at(unit, "name"), NULL);
        g_autoptr(GHashTable) consulted = table_new(NULL);
        g_autoptr(GError) problem = NULL;
        planning->links.cause = cause;
        planning->links.new_reading = false;
        plan->tree->consulted = plan_one == want_files ? NULL : consulted;
        bool planned = plan_one(planning, unit, &problem);
        plan->tree->consulted = NULL;
        planning->links.cause = NULL;

        TABLE_FOREACH (const char, other, consulted)
            if (!str_equal(other, cause))
                scope_add_dependency(plan->scope, cause, other);
        if (!planned && !scope_tolerate(plan->scope, cause, &problem, error))
            return false;
    }
    return true;
}

static bool plan_units(Plan *plan, GError **error)
{
    g_auto(Planning) planning = {unit_links_new(plan->tree), table_new(NULL), table_new(NULL)};
    JSON_FOREACH (unit, plan->config->units)
        if (!units_host_has(plan->tree, json_string_at(unit, "name")))
            g_hash_table_add(planning.brought, json_strdup_at(unit, "name"));
    return plan_each(plan, &planning, want_files, error) && plan_each(plan, &planning, note_state, error) &&
           plan_each(plan, &planning, check_takes_effect, error) && plan_each(plan, &planning, enable, error) &&
           plan_each(plan, &planning, remove_links, error);
}

const Step STEP_UNITS = {.name = "units", .plan = plan_units};
