/* SPDX-License-Identifier: Apache-2.0 */
#include "agent/update/plan/own_units.h"

#include "agent/update/files/units.h"
#include "agent/update/host/unit_state.h"
#include "agent/update/plan/node_units.h"

#define LINK_DIRECTORIES STRV(".wants", ".requires", ".upholds")

/* Where else systemd finds a unit: from vendors, generators and programs. */
#define OTHER_DIRECTORIES                                                                                              \
    STRV("/usr/local/lib/systemd/system", "/usr/lib/systemd/system", "/lib/systemd/system", "/run/systemd/system",     \
         "/run/systemd/transient", "/run/systemd/generator.early", "/run/systemd/generator",                           \
         "/run/systemd/generator.late")

#define YES STRV("yes", "true", "on", "1", "y", "t")
#define NO STRV("no", "false", "off", "0", "n", "f")

static bool says(GHashTable *settings, const char *key, const char *const *values)
{
    ARRAY_FOREACH (const char, word, (GPtrArray *)table_get(settings, key))
        STRV_FOREACH (value, values)
            if (g_ascii_strcasecmp(word, value) == 0)
                return true;
    return false;
}

static char *sibling_of(const char *unit, const char *suffix)
{
    return g_strdup_printf("%.*s%s", (int)(strrchr(unit, '.') - unit), unit, suffix);
}

static GHashTable *planned_settings(Tree *tree, const char *unit)
{
    g_autoptr(GPtrArray) texts = units_read_with_dropins(tree, unit);
    return unit_file_settings(texts);
}

static bool is_supplied_by_others(Tree *tree, const char *unit)
{
    g_autofree char *template = unit_name_template(unit);
    STRV_FOREACH (file, STRV(unit, template)) {
        STRV_FOREACH (directory, OTHER_DIRECTORIES) {
            g_autofree char *path = g_build_filename(directory, file, NULL);
            g_autofree char *planned = tree_read_planned(tree, path);
            if (planned || root_exists(tree->root, path))
                return true;
        }
    }
    g_autofree char *script = g_strdup_printf("/etc/init.d/%.*s", (int)(strrchr(unit, '.') - unit), unit);
    return g_str_has_suffix(unit, ".service") && root_exists(tree->root, script);
}

static bool is_only_in_config(Tree *tree, const char *unit)
{
    g_autofree char *template = unit_name_template(unit);
    bool brought = false;
    STRV_FOREACH (file, STRV(unit, template)) {
        g_autofree char *path = g_build_filename(UNIT_DIRECTORY, file, NULL);
        g_autofree char *final = tree_resolve(tree, path, false, NULL);
        g_auto(Entry) before = {0};
        if (!final || !tree_read_baseline(tree, final, false, &before, NULL))
            return false;
        const Wanted *wanted = table_get(tree->wanted, final);
        bool has_text = wanted && !wanted->edits_parts && wanted->entry.kind == ENTRY_FILE && !wanted->leaving;
        /* An administrator's unit becomes the config's once the config has had its text, until it is given back. */
        if (before.kind != ENTRY_ABSENT && !(has_text && table_get(tree->claims, final)))
            return false;
        brought |= has_text || (wanted && !wanted->edits_parts && (wanted->leaving || wanted->live.kind == ENTRY_FILE));
    }
    return brought && !is_supplied_by_others(tree, unit);
}

/* Why its own SETTINGS say that UNIT takes effect only through a boot, or NULL. */
static const char *reason_for_boot(const char *unit, GHashTable *settings)
{
    if (unit_is_vital(unit))
        return "runs the node";
    if (!g_strv_contains(STRV(".service", ".socket", ".timer", ".path", ".target"), strrchr(unit, '.')))
        return "can change what lies under running programs";
    if (says(settings, "DefaultDependencies", NO))
        return "is part of the early boot or of the shutdown";
    if (says(settings, "RefuseManualStart", YES) || says(settings, "RefuseManualStop", YES))
        return "refuses to be started or stopped by hand";
    STRV_FOREACH (key, STRV("Before", "Conflicts", "RequiredBy", "PropagatesStopTo"))
        ARRAY_FOREACH (const char, other, (GPtrArray *)table_get(settings, key))
            if (unit_name_is_valid(other) && unit_is_vital(other))
                return "is tied to the kubelet or the container runtime";
    return says(settings, "Before", STRV("network-pre.target", "network.target", "network-online.target"))
               ? "sets the network up"
               : NULL;
}

static void add_dependency(Tree *tree, const char *unit, GHashTable *dependencies)
{
    if (!unit_name_is_valid(unit) || !g_hash_table_add(dependencies, g_strdup(unit)))
        return;
    g_autoptr(GHashTable) settings = planned_settings(tree, unit);
    STRV_FOREACH (key, STRV("Requires", "Requisite", "BindsTo", "PartOf", "StopPropagatedFrom"))
        ARRAY_FOREACH (const char, other, (GPtrArray *)table_get(settings, key))
            add_dependency(tree, other, dependencies);
    g_autofree char *directory = g_strconcat(UNIT_DIRECTORY "/", unit, ".requires", NULL);
    g_autoptr(GPtrArray) linked = tree_list_planned(tree, directory);
    ARRAY_FOREACH (const char, other, linked)
        add_dependency(tree, other, dependencies);
}

/* The units that a vital one starts after, and those whose restart systemd would pass on to it. */
static GHashTable *vital_dependencies_of(Plan *plan)
{
    if (plan->vital_dependencies)
        return plan->vital_dependencies;
    plan->vital_dependencies = table_new(NULL);
    add_dependency(plan->tree, "sysinit.target", plan->vital_dependencies);
    STRV_FOREACH (directory, STRV(UNIT_DIRECTORY, "/usr/local/lib/systemd/system", "/usr/lib/systemd/system",
                                  "/lib/systemd/system")) {
        g_autoptr(GPtrArray) units = tree_list_planned(plan->tree, directory);
        ARRAY_FOREACH (const char, unit, units) {
            if (!unit_name_is_valid(unit) || !unit_is_vital(unit))
                continue;
            add_dependency(plan->tree, unit, plan->vital_dependencies);
            g_autoptr(GHashTable) settings = planned_settings(plan->tree, unit);
            ARRAY_FOREACH (const char, earlier, (GPtrArray *)table_get(settings, "After"))
                add_dependency(plan->tree, earlier, plan->vital_dependencies);
        }
    }
    return plan->vital_dependencies;
}

/* The old text counts too: it is what runs now. */
static const char *reason_for_boot_on_host(Plan *plan, const char *unit, const Wanted *wanted)
{
    g_autoptr(GPtrArray) texts = units_read_with_dropins(plan->tree, unit);
    g_autofree char *template = unit_name_template(unit);
    g_autofree char *file = g_build_filename(UNIT_DIRECTORY, template ?: unit, NULL);
    STRV_FOREACH (path, STRV(file, wanted->path))
        g_ptr_array_add(texts, root_read_text(plan->host->root, path) ?: g_strdup(""));
    g_autoptr(GHashTable) settings = unit_file_settings(texts);
    const char *reason = reason_for_boot(unit, settings);
    if (reason || table_get(vital_dependencies_of(plan), unit))
        return reason ?: "is needed by the kubelet or the container runtime";

    /* A socket restarts only with its service. */
    if (!g_str_has_suffix(unit, ".socket") || says(settings, "Accept", YES))
        return NULL;
    g_autoptr(GPtrArray) services = array_new(g_free);
    array_add_copies(services, table_get(settings, "Service"));
    if (!services->len)
        g_ptr_array_add(services, sibling_of(unit, ".service"));
    ARRAY_FOREACH (const char, service, services)
        if (!unit_name_is_valid(service) || !g_str_has_suffix(service, ".service") ||
            !is_only_in_config(plan->tree, service) || reason_for_boot_on_host(plan, service, wanted))
            return "serves a unit that needs a reboot";
    return NULL;
}

/* SYSTEMD is NULL where there is none to ask. */
static bool is_up(Systemd *systemd, const char *unit)
{
    g_auto(UnitState) state = {0};
    if (systemd && unit_state_read(systemd, unit, &state, NULL))
        return state.activity == UNIT_ACTIVE || state.has_job;
    return !g_strv_contains(STRV("shutdown.target", "reboot.target", "halt.target", "poweroff.target", "kexec.target",
                                 "final.target", "sleep.target", "suspend.target"),
                            unit);
}

/* Whether a boot would have started UNIT by now: it is linked to a unit that is up. */
static bool is_pulled_in(Plan *plan, Systemd *systemd, const char *unit, GHashTable *settings)
{
    STRV_FOREACH (key, STRV("WantedBy", "RequiredBy", "UpheldBy")) {
        ARRAY_FOREACH (const char, other, (GPtrArray *)table_get(settings, key)) {
            STRV_FOREACH (suffix, LINK_DIRECTORIES) {
                g_autofree char *link = g_strconcat(UNIT_DIRECTORY "/", other, suffix, "/", unit, NULL);
                g_autofree char *text = unit_name_is_valid(other) ? tree_read_planned(plan->tree, link) : NULL;
                if (text && is_up(systemd, other))
                    return true;
            }
        }
    }
    return false;
}

/* A restart would cut its run short, or run it out of turn. */
static bool is_job(Tree *tree, const char *unit, GHashTable *settings)
{
    g_autofree char *timer = sibling_of(unit, ".timer");
    g_autofree char *scheduled = g_str_has_suffix(unit, ".service") ? units_read(tree, timer, NULL) : NULL;
    return scheduled || (says(settings, "Type", STRV("oneshot")) && !says(settings, "RemainAfterExit", YES));
}

static bool is_link(const Wanted *wanted)
{
    g_autofree char *directory = g_path_get_dirname(wanted->path);
    return g_strv_contains(LINK_DIRECTORIES, strrchr(directory, '.') ?: "");
}

/* A unit that is new to the host does not run yet. */
static bool may_run(Plan *plan, Systemd *systemd, const char *unit)
{
    g_autofree char *path = g_build_filename(UNIT_DIRECTORY, unit, NULL);
    return strchr(unit, '@') || root_exists(plan->host->root, path) || (systemd && is_up(systemd, unit));
}

static void add_action(Plan *plan, Systemd *systemd, const char *unit, const Wanted *wanted, Actions *actions)
{
    g_autofree char *text = units_read(plan->tree, unit, NULL);
    g_autoptr(GHashTable) settings = planned_settings(plan->tree, unit);
    if (text && is_pulled_in(plan, systemd, unit, settings))
        actions_add(actions, is_link(wanted) ? ACTION_START : ACTION_RESTART, unit, false);
    else if (!text || (is_link(wanted) && wanted->entry.kind == ENTRY_ABSENT))
        actions_add(actions, ACTION_STOP, unit, false);
    else if (!is_link(wanted) && !is_job(plan->tree, unit, settings) && may_run(plan, systemd, unit))
        actions_add(actions, ACTION_RESTART, unit, true);
}

/* UNIT, or of a template the instances that run or that the config enables. NULL if systemd does not say. */
static GPtrArray *affected_units(Plan *plan, Systemd *systemd, const char *unit)
{
    if (!unit_name_is_template(unit)) {
        GPtrArray *units = array_new(g_free);
        g_ptr_array_add(units, g_strdup(unit));
        return units;
    }
    g_autofree char *pattern = unit_name_instantiate(unit, "*");
    GPtrArray *units = systemd
                           ? unit_state_list(systemd, STRV("active", "activating", "reloading"), STRV(pattern), NULL)
                           : array_new(g_free);
    JSON_FOREACH (entry, units ? plan->config->units : NULL) {
        g_autofree char *template = unit_name_template(json_string_at(entry, "name"));
        if (str_equal(template, unit) && json_bool_at(entry, "enabled"))
            g_ptr_array_add(units, json_strdup_at(entry, "name"));
    }
    return units;
}

/* A link has the name of the unit that it enables, which Also= can make another one. A unit's text and its drop-ins
 * can also be plain files of the config. */
static char *unit_of(const Wanted *wanted)
{
    const char *name = strrchr(wanted->path, '/') + 1;
    if (g_str_has_prefix(wanted->cause, CAUSE_UNIT))
        return g_strdup(is_link(wanted) ? name : wanted->cause + strlen(CAUSE_UNIT));
    return wanted->entry.kind == ENTRY_SYMLINK ? NULL : unit_name_from_path(wanted->path);
}

Actions *own_units_choose(Plan *plan, const Wanted *wanted, char **ret_rule)
{
    g_autofree char *name = unit_of(wanted);
    if (!unit_name_is_valid(name) || !is_only_in_config(plan->tree, name))
        return NULL;
    /* An alias may take another unit's place. */
    const char *file = strrchr(wanted->path, '/') + 1;
    bool is_alias = unit_name_is_valid(file) && !str_equal(file, name);
    if (is_alias && (unit_is_vital(file) || is_supplied_by_others(plan->tree, file)))
        return NULL;

    g_autoptr(Systemd) systemd = systemd_manages(plan->host->root) ? systemd_connect(NULL) : NULL;
    /* Which instances run is then not known, and only a reboot is sure to reach them all. */
    if (!systemd && systemd_manages(plan->host->root) && unit_name_is_template(name))
        return NULL;
    g_autoptr(GPtrArray) units = affected_units(plan, systemd, name);
    g_autoptr(Actions) actions = actions_of(ACTION_DAEMON_RELOAD);
    const char *reason = reason_for_boot_on_host(plan, name, wanted);
    ARRAY_FOREACH (const char, unit, is_alias ? NULL : units) {
        if (!reason && !str_equal(unit, name))
            reason = reason_for_boot_on_host(plan, unit, wanted);
        add_action(plan, systemd, unit, wanted, actions);
    }
    if (!units)
        return NULL;
    g_autoptr(GHashTable) settings = planned_settings(plan->tree, name);
    bool cannot_be_enabled = json_bool_at(plan->config->units_by_name, name, "enabled") &&
                             !table_get(settings, "WantedBy") && !table_get(settings, "RequiredBy") &&
                             !table_get(settings, "UpheldBy");
    *ret_rule = g_strdup_printf("built in: %s %s", name,
                                reason
                                    ?: cannot_be_enabled
                                       ? "has no WantedBy= in an [Install] section, so enabling it starts nothing"
                                       : "is the config's own");
    return reason ? actions_of(ACTION_REBOOT) : g_steal_pointer(&actions);
}

Actions *own_units_estimate(Json *unit, bool leaving)
{
    const char *name = json_string_at(unit, "name");
    if (str_empty(json_string_at(unit, "contents")))
        return NULL;
    g_autoptr(GPtrArray) texts = array_new(g_free);
    g_ptr_array_add(texts, json_strdup_at(unit, "contents"));
    JSON_FOREACH (dropin, json_at(unit, "dropins"))
        g_ptr_array_add(texts, g_strdup(json_string_at(dropin, "contents") ?: ""));
    g_autoptr(GHashTable) settings = unit_file_settings(texts);
    if (reason_for_boot(name, settings))
        return NULL;
    Actions *actions = actions_of(ACTION_DAEMON_RELOAD);
    if (json_bool_at(unit, "enabled") && !unit_name_is_template(name))
        actions_add(actions, leaving ? ACTION_STOP : ACTION_RESTART, name, false);
    return actions;
}
