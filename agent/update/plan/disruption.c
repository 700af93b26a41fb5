/* SPDX-License-Identifier: Apache-2.0 */
#include "agent/update/plan/disruption.h"

#include "agent/update/plan/own_units.h"
#include "agent/update/plan/path_rules.h"
#include "common/config/unit_file.h"
#include "common/util/path.h"

/* A command runs after the restarts or the reboot, unless its rule lists it before one. */
static Actions *read_actions(Json *list)
{
    Json *last_restart = NULL;
    JSON_FOREACH (action, list)
        if (g_strv_contains(STRV("Reload", "Restart", "Reboot"), json_string_at(action, "type")))
            last_restart = action;

    Actions *actions = actions_of(ACTION_NONE);
    JSON_FOREACH (action, list) {
        ActionType type = action_type_from_name(json_string_at(action, "type"));
        g_autofree char *section = g_ascii_strdown(json_string_at(action, "type"), -1);
        g_autoptr(GPtrArray) words = json_to_strings(json_at(action, "run", "command"));
        g_autofree char *command = actions_join_command(words);
        last_restart = action == last_restart ? NULL : last_restart;
        if (type == ACTION_RUN)
            actions_add(actions, last_restart ? ACTION_RUN : ACTION_RUN_LAST, command, false);
        else
            actions_add(actions, type, json_string_at(action, section, "serviceName"), false);
    }
    return actions;
}

static Actions *from_policy(const Policy *policy, const Wanted *wanted, char **ret_rule)
{
    Json *rules = policy->disruption;
    Json *found = NULL;
    if (str_equal(wanted->cause, CAUSE_ACCOUNTS)) {
        found = json_at(rules, "sshkey");
    } else if (g_str_has_prefix(wanted->cause, CAUSE_UNIT)) {
        found = json_find(json_at(rules, "units"), "name", wanted->cause + strlen(CAUSE_UNIT));
    } else {
        size_t longest = 0;
        JSON_FOREACH (rule, json_at(rules, "files")) {
            const char *path = json_string_at(rule, "path");
            size_t length = strlen(path) + !g_str_has_suffix(path, "/");
            if (length > longest && path_rule_covers(path, wanted)) {
                found = rule;
                longest = length;
            }
        }
        g_autofree char *unit = found ? NULL : unit_name_from_path(wanted->path);
        found = unit ? json_find(json_at(rules, "units"), "name", unit) : found;
    }
    if (!found)
        return NULL;

    *ret_rule = g_strdup_printf("RolloutPolicy %s, %s", policy->name ?: "", json_string_at(found, "path") ?: json_string_at(found, "name") ?: "sshkey");
    return read_actions(json_at(found, "actions"));
}

/* Without a PLAN there is no host to look at. UNIT is then the config's entry, if WANTED is a unit. */
static Actions *choose(const Policy *policy, Plan *plan, const Wanted *wanted, Json *unit, char **ret_rule)
{
    Actions *actions = from_policy(policy, wanted, ret_rule);
    if (actions && !actions_disturb(actions))
        return actions;
    if (!actions) {
        actions = path_rules_choose(plan, wanted, ret_rule)
                      ?: plan ? own_units_choose(plan, wanted, ret_rule)
                              : own_units_estimate(unit, wanted->leaving);
        *ret_rule = *ret_rule ?: g_strdup("no rule matches");
        return actions ?: actions_of(ACTION_REBOOT);
    }

    /* A policy's restart or reboot is of no use while the trust store, say, is still the old one. */
    g_autofree char *rule = NULL;
    g_autoptr(Actions) built_in = path_rules_choose(plan, wanted, &rule);
    ARRAY_FOREACH (const Action, action, built_in ? built_in->list : NULL)
        if (action->command)
            actions_add_copy(actions, action);
    actions->sysctl = built_in && built_in->sysctl;
    return actions;
}

Actions *disruption_for(Plan *plan, const Wanted *wanted, char **ret_rule)
{
    Actions *actions = choose(plan->policy, plan, wanted, NULL, ret_rule);
    /* Otherwise the service would restart with its old unit. */
    ARRAY_FOREACH (const Action, action, actions->list)
        if (action->unit && path_is_within(wanted->path, UNIT_DIRECTORY))
            actions_add(actions, ACTION_DAEMON_RELOAD, NULL, false);
    return actions;
}

Actions *disruption_for_package(const Policy *policy, const char *name, char **ret_rule)
{
    Json *rules = json_at(policy->disruption, "packages");
    Json *found = json_find(rules, "name", name);
    JSON_FOREACH (rule, rules)
        found = found ?: g_pattern_match_simple(json_string_at(rule, "name"), name) ? rule : NULL;
    if (!found)
        return NULL;
    *ret_rule = g_strdup_printf("RolloutPolicy %s, %s", policy->name ?: "", json_string_at(found, "name"));
    Actions *actions = read_actions(json_at(found, "actions"));
    /* The package may have brought another unit file. */
    ARRAY_FOREACH (const Action, action, actions->list)
        if (action->unit)
            actions_add(actions, ACTION_DAEMON_RELOAD, NULL, false);
    return actions;
}

Actions *disruption_estimate(const Policy *policy, const char *cause, const Config *config, bool leaving)
{
    g_autofree char *rule = NULL;
    g_autofree char *name = g_strdup(cause);
    Json *unit =
        g_str_has_prefix(cause, CAUSE_UNIT) ? json_at(config->units_by_name, cause + strlen(CAUSE_UNIT)) : NULL;
    bool owns_nothing = str_equal(cause, CAUSE_KERNEL) || str_equal(cause, CAUSE_UPGRADE);
    if (owns_nothing)
        return actions_of(leaving ? ACTION_NONE : ACTION_REBOOT);
    if (g_str_has_prefix(cause, CAUSE_PACKAGE))
        return disruption_for_package(policy, cause + strlen(CAUSE_PACKAGE), &rule) ?: actions_of(ACTION_REBOOT);
    return str_equal(cause, CAUSE_BOOT)
               ? actions_of(ACTION_REBOOT)
               : choose(policy, NULL, &(Wanted){.path = name, .cause = name, .leaving = leaving}, unit, &rule);
}

static bool is_removed(const Plan *plan, const char *program)
{
    g_autofree char *found = plan->host->root->offline ? NULL : g_find_program_in_path(program);
    g_autofree char *final = found ? tree_resolve(plan->tree, found, false, NULL) : NULL;
    const Wanted *wanted = table_get(plan->tree->wanted, final);
    return wanted && wanted->differs && wanted->entry.kind == ENTRY_ABSENT;
}

/* A command goes with its program. */
static void drop_removed_commands(const Plan *plan, GPtrArray *list)
{
    for (guint i = list->len; i-- > 0;) {
        const Action *action = list->pdata[i];
        g_autofree char *program = action->command ? action_program(action) : NULL;
        if (program && is_removed(plan, program))
            g_ptr_array_remove_index(list, i);
    }
}

bool disruption_check_commands(Plan *plan, GError **error)
{
    drop_removed_commands(plan, plan->actions.list);
    ARRAY_FOREACH (const Change, change, plan->changes)
        if (change->actions)
            drop_removed_commands(plan, change->actions->list);

    const Host *host = plan->host;
    ARRAY_FOREACH (const Action, action,
                   host->root->offline || plan->purpose == PLAN_LOOK ? NULL : plan->actions.list) {
        g_autofree char *program = action->command ? action_program(action) : NULL;
        if (program && !runner_can_run(&host->runner, program) && !plan_may_bring(plan, program))
            return fail(error, ERROR_INVALID_POLICY, "disruption: the host has no program %s to run", program);
    }
    return true;
}
