/* SPDX-License-Identifier: Apache-2.0 */
#include "agent/update/planner.h"

#include "agent/update/devices/cards.h"
#include "agent/update/plan/disruption.h"
#include "agent/update/replay.h"
#include "agent/update/steps/late_units.h"
#include "agent/update/steps/steps.h"
#include "agent/update/steps/tree.h"
#include "agent/update/store/generation.h"
#include "agent/update/store/upstream_records.h"
#include "agent/update/takeover.h"
#include "common/config/install_only.h"

static bool load_current(Plan *plan, GError **error)
{
    const Root *root = plan->host->root;
    const char *id = plan->journal->current.id;
    if (!id)
        return true;

    g_autoptr(GenerationRecord) record = generation_record_load(root, id, error);
    if (!record)
        return false;
    for (const Step *const *step = STEPS; *step; step++) {
        if (!(*step)->state_type)
            continue;
        void *state = record_from_json((*step)->state_type, record->state, ERROR_JOURNAL_DAMAGED, error);
        if (!state)
            return fail_prefix(error, "the record of generation %s is damaged: ", id);
        g_hash_table_insert(plan->previous, g_strdup((*step)->name), state);
    }
    if (plan->target->spec)
        return true;

    g_autoptr(Target) current = target_load(root, id, error);
    plan->target->spec = current ? json_ref(current->spec) : NULL;
    return current != NULL;
}

static bool may_overwrite_drift(const Plan *plan)
{
    return plan->target->repairs || plan->policy->repairs_drift ||
           (plan->purpose != PLAN_LOOK && root_exists(plan->host->root, TAKEOVER_FORCE_FILE));
}

static bool check_install_only(Plan *plan, GError **error)
{
    if (!plan->config->install_only)
        return true;
    g_autoptr(Json) installed = upstream_records_ignitions(plan->host->root);
    json_append(installed, json_ref(json_at(scope_previous(plan->scope)->spec, "config")));
    return install_only_check(plan->config->install_only, installed, error);
}

static bool open_scope(Plan *plan, GError **error)
{
    const Generation *current = &plan->journal->current;
    bool keeps_config = !plan->target->spec;
    g_autoptr(Config) theirs = NULL;
    if (!load_current(plan, error) || (!current->id && !takeover_load(plan, &theirs, error)))
        return false;
    plan->config = takeover_read_config(plan->host->root, &plan->target->spec, plan->notices, error);
    if (!plan->config)
        return fail_prefix(error, "%s: ", plan->target->config);
    if (plan->config->blank)
        return fail(error, ERROR_INVALID_TARGET, "%s: %s has not been filled in for this node", plan->target->config,
                    plan->config->blank);

    const TreeState *previous = plan_previous(plan, &STEP_TREE);
    Scope *scope = plan->scope = scope_new(plan->host->root, plan->config, current->id);
    scope->same_config =
        current->id && (keeps_config || (current->digest && str_equal(plan->target->digest, current->digest)));
    scope->repairs = may_overwrite_drift(plan);
    scope->catches_up = plan->target->catches_up;
    scope->all_read_earlier = (current->id || theirs) && previous->reading < CONFIG_READING;
    scope->read_earlier = previous->read_earlier;
    scope->previous = g_steal_pointer(&theirs);
    return check_install_only(plan, error) || fail_prefix(error, "%s: ", plan->target->config);
}

/* A stored target can be planned again, long after its reboot. */
static void plan_requested_reboot(Plan *plan)
{
    Target *target = plan->target;
    g_autofree char *boot_id = target->reboot_by ? root_boot_id(plan->host->root) : NULL;
    if (boot_id && str_equal(boot_id, target->reboot_from)) {
        g_autofree char *rule = g_strconcat("requested by ", target->reboot_by, NULL);
        plan_add(plan, "the host", "reboot", rule, actions_of(ACTION_REBOOT));
    } else {
        record_set_text(&target->reboot_by, NULL);
        record_set_text(&target->reboot_from, NULL);
    }
}

Plan *planner_plan(const Host *host, Journal *journal, const Target *target, PlanPurpose purpose, GError **error)
{
    g_autoptr(Plan) plan = plan_new(host, journal, target, purpose);
    if (!policy_check(plan->policy, error) || !open_scope(plan, error) || !replay_migrate(plan, error) ||
        !late_units_claim_links(plan, error))
        return NULL;
    plan->tree = tree_new(host, plan->scope, ((TreeState *)plan_previous(plan, &STEP_TREE))->claims, plan->notices);
    for (const Step *const *step = STEPS; *step; step++)
        if (!(*step)->plan(plan, error))
            return NULL;
    if (plan->scope->error) {
        g_propagate_error(error, g_steal_pointer(&plan->scope->error));
        return NULL;
    }
    if (!replay_check_obstacles(plan, error) || !disruption_check_commands(plan, error) ||
        !tree_check_reads(plan->tree, error))
        return NULL;
    if (purpose != PLAN_LOOK && root_exists(host->root, TAKEOVER_FORCE_FILE))
        plan_add(plan, TAKEOVER_FORCE_FILE, "remove", "it asks for a drain and a reboot", actions_of(ACTION_REBOOT));
    plan_requested_reboot(plan);
    return g_steal_pointer(&plan);
}

Plan *planner_plan_current(const Host *host, Journal *journal, GError **error)
{
    g_autoptr(Target) target = target_new(NULL, journal->current.config);
    return cards_add_current(host->root, journal, target, error) ? planner_plan(host, journal, target, PLAN_LOOK, error)
                                                                 : NULL;
}

static Json *states_to_json(GHashTable *states)
{
    Json *json = json_map();
    for (const Step *const *step = STEPS; *step; step++) {
        const void *state = table_get(states, (*step)->name);
        g_autoptr(Json) part = state ? record_to_json((*step)->state_type, state) : NULL;
        JSON_FOREACH_MEMBER (key, value, part)
            json_set(json, key, json_ref(value));
    }
    return json;
}

Json *planner_state_to_json(const Plan *plan)
{
    return states_to_json(plan->states);
}

Json *planner_work_to_json(const Plan *plan)
{
    Json *json = json_map();
    for (const Step *const *step = STEPS; *step; step++)
        if (plan_find_work(plan, *step))
            json_set(json, (*step)->name, record_to_json((*step)->work_type, plan_find_work(plan, *step)));
    return json;
}

bool planner_changes_state(const Plan *plan)
{
    g_autoptr(Json) before = states_to_json(plan->previous);
    g_autoptr(Json) after = states_to_json(plan->states);
    return !json_object_equal(before, after);
}
