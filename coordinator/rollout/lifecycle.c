/* SPDX-License-Identifier: Apache-2.0 */
#include "coordinator/rollout/lifecycle.h"

#include "common/util/digest.h"
#include "common/util/text.h"
#include "coordinator/admission/admit.h"
#include "coordinator/admission/report.h"
#include "coordinator/admission/turn.h"
#include "coordinator/rollout/hook_jobs.h"
#include "coordinator/rollout/surge.h"

struct Lifecycles {
    Kube *kube;
    const Lease *lease;
    Writer *writer;
    LoopCallback changed;
    void *userdata;
    GHashTable *machines; /* by policy name */
};

/* What a policy's nodes need. */
typedef struct {
    Json *ahead;
    Json *reached;
    bool has_new_target;
    bool may_begin; /* a node with a new target could go now */
    bool needs_surge;
    bool unfinished; /* borrowed nodes aside */
} Demand;

typedef struct {
    Lifecycles *all;
    Surge surge;
    Demand demand;
} Step;

static void demand_done(Demand *demand)
{
    json_free(demand->ahead);
    json_free(demand->reached);
}
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Demand, demand_done)

Lifecycles *lifecycles_new(Kube *kube, const Lease *lease, Writer *writer, LoopCallback changed, void *userdata)
{
    Lifecycles all = {kube, lease, writer, changed, userdata, table_new(machines_free)};
    return g_memdup(&all, sizeof all);
}

void lifecycles_free(Lifecycles *all)
{
    if (all)
        g_hash_table_unref(all->machines);
    g_free(all);
}

static Demand find_demand(const Fleet *fleet, const Usage *usage, const FleetPolicy *policy)
{
    Demand demand = {json_list(), json_list()};
    COHORT_FOREACH (cohort, fleet) {
        const FleetNode *node = cohort_first(cohort);
        if (node->fleet_policy != policy || !fleet_node_is_adopted(node))
            continue;
        turn_list_targets(node, demand.ahead, demand.reached);
        demand.unfinished |= !node->borrowed && report_is_unfinished(node);
        RolloutTurn turn = admit_wants_slot(node) ? turn_of(node) : TURN_NOW;
        demand.has_new_target |= turn == TURN_IN_NEW_ROLLOUT;
        bool *need = turn == TURN_IN_NEW_ROLLOUT ? &demand.may_begin
                     : turn == TURN_AFTER_SURGE  ? &demand.needs_surge
                                                 : NULL;
        if (!need || *need || node->waits_for_render)
            continue;
        g_autoptr(Wait) obstacle = gate_check_disruption(usage, node, false);
        *need = !obstacle;
    }
    return demand;
}

static void set_targets(Rollout *rollout, Json *some, Json *more)
{
    g_autoptr(GPtrArray) names = json_to_strings(some);
    JSON_FOREACH (name, more)
        if (!json_has_string(some, json_as_string(name)))
            g_ptr_array_add(names, g_strdup(json_as_string(name)));
    g_ptr_array_sort(names, compare_strings);
    g_autoptr(Json) list = json_from_strings(names);
    str_take(&rollout->digest, digest_of_json(list, 16));
    g_ptr_array_unref(rollout->targets);
    rollout->targets = g_steal_pointer(&names);
}

static Wait *enter(const Step *step, Stage stage)
{
    rollout_enter(step->surge.rollout, stage, step->surge.usage->now);
    return NULL;
}

/* What is borrowed stays so, and serves the new targets. */
static Wait *begin(const Step *step)
{
    Rollout *rollout = step->surge.rollout;
    set_targets(rollout, step->demand.ahead, step->demand.reached);
    g_hash_table_remove_all(rollout->hooks);
    if (rollout->surge && rollout->surge->borrowed) {
        g_clear_pointer(&rollout->surge->outdated, record_free);
        rollout->surge->done = false;
        rollout->surge->may_be_out = 0;
    } else {
        rollout_set_surge(rollout, NULL);
    }
    return enter(step, STAGE_BEFORE);
}

static Wait *run_hooks(const Step *step, const char *point)
{
    const Surge *surge = &step->surge;
    g_autofree char *target = text_join(surge->rollout->targets, " ");
    HookCall call = {surge->fleet,
                     step->all->writer,
                     surge->policy->spec,
                     .target = target,
                     .retry = surge->policy->retry,
                     .now = surge->usage->now,
                     .wake_at = surge->wake_at};
    return surge->policy->object.deleting ? NULL : hook_jobs_advance(&call, point, surge->rollout->hooks);
}

/* A surge as the policy asks for it, with nothing done yet; NULL if it asks for none. */
static SurgeState *new_surge(const Policy *policy)
{
    SurgeState *state =
        policy->surge ? record_from_json(&SURGE_STATE_RECORD, policy->surge, ERROR_INVALID_POLICY, NULL) : NULL;
    if (state && !state->mode)
        state->mode = g_strdup("InPlace");
    return state;
}

static Wait *roll(const Step *step)
{
    const Surge *surge = &step->surge;
    if (surge->machines && surge->rollout->surge->borrowed)
        return surge->called_off ? surge_give_back(surge) : NULL;
    if (!step->demand.unfinished || surge->policy->object.deleting) {
        rollout_set_surge(surge->rollout, NULL);
        return enter(step, STAGE_AFTER);
    }
    if (!step->demand.needs_surge)
        return NULL;
    rollout_set_surge(surge->rollout, new_surge(surge->policy->spec));
    return enter(step, STAGE_SCALING_UP);
}

static Wait *await_retry(const Step *step)
{
    const Surge *surge = &step->surge;
    SurgeState *state = surge->rollout->surge = surge->rollout->surge ?: record_new(&SURGE_STATE_RECORD);
    g_autoptr(Json) inputs =
        json_of("surge", json_ref(surge->policy->spec->surge), "retry", json_text(surge->policy->retry));
    g_autofree char *attempt = digest_of_json(inputs, 8);
    if (step->demand.unfinished && !surge->policy->object.deleting && str_equal(state->attempt ?: attempt, attempt)) {
        record_set_text(&state->attempt, attempt);
        return wait_new(REASON_SURGE_FAILED, "%s. Nothing is borrowed any more", state->failure ?: "");
    }
    rollout_set_surge(surge->rollout, NULL);
    return enter(step, STAGE_ROLLING);
}

static Wait *rest(const Step *step)
{
    /* So that a node that joins later just takes the target, with no rollout around it. */
    if (!step->demand.has_new_target)
        set_targets(step->surge.rollout, step->demand.reached, NULL);
    return step->surge.rollout->stage ? NULL : enter(step, STAGE_COMPLETE);
}

static Wait *take_step(const Step *step)
{
    const Surge *surge = &step->surge;
    Stage stage = rollout_stage(surge->rollout);
    /* Machines that are being removed, and the hooks that end a rollout, finish first. */
    bool may_restart = stage != STAGE_DRAINING && stage != STAGE_SCALING_DOWN &&
                       (stage != STAGE_AFTER || wait_reason(surge->rollout->waiting) == REASON_HOOK_FAILED);
    if (step->demand.may_begin && may_restart && !surge->policy->object.deleting)
        return begin(step);

    if (stage >= STAGE_SCALING_UP && stage <= STAGE_SCALING_DOWN && !surge->machines)
        return enter(step, STAGE_ROLLING);
    switch (stage) {
    case STAGE_BEFORE:
        /* A revert ends a rollout that a hook has refused. */
        return (step->demand.unfinished ? run_hooks(step, HOOK_BEFORE_ROLLOUT) : NULL)
                   ?: enter(step, surge->machines ? STAGE_SCALING_UP : STAGE_ROLLING);
    case STAGE_ROLLING:
        return roll(step);
    case STAGE_SCALING_UP:
        return surge->called_off || object_has_finalizer(&surge->policy->object, FINALIZER_SURGE)
                   ? surge_scale_up(surge)
                   : NULL;
    case STAGE_DRAINING:
        return surge_drain(surge);
    case STAGE_SCALING_DOWN:
        return surge_scale_down(surge);
    case STAGE_SURGE_FAILED:
        return await_retry(step);
    case STAGE_AFTER:
        return run_hooks(step, HOOK_AFTER_ROLLOUT) ?: enter(step, STAGE_COMPLETE);
    default:
        return rest(step);
    }
}

static Machines *machines_for(Lifecycles *all, const Fleet *fleet, const FleetPolicy *policy)
{
    const SurgeState *place = policy->rollout->surge;
    Machines *machines = g_hash_table_lookup(all->machines, policy->object.name);
    if (!rollout_has_machines(policy->rollout))
        return NULL;
    if (!machines || !machines_follow(machines, place)) {
        machines = machines_new(all->kube, all->lease, fleet->namespace, place, all->changed, all->userdata);
        g_hash_table_insert(all->machines, g_strdup(policy->object.name), machines);
    }
    return machines;
}

Rollout *lifecycles_advance(Lifecycles *all, const Fleet *fleet, const Usage *usage, const FleetPolicy *policy,
                            int64_t *wake_at)
{
    if (fleet_policy_problem(policy) && !policy->object.deleting)
        return policy->rollout->stage ? record_copy(&ROLLOUT_RECORD, policy->rollout) : NULL;
    if (!fleet_policy_is_staged(policy))
        return NULL;

    Rollout *rollout = record_copy(&ROLLOUT_RECORD, policy->rollout);
    g_autoptr(SurgeState) asked = new_surge(policy->spec);
    g_auto(Demand) demand = find_demand(fleet, usage, policy);
    bool same_surge = surge_state_same_place(rollout->surge, asked) && str_equal(rollout->surge->mode, asked->mode);
    Step step = {all,
                 {fleet, usage, policy, machines_for(all, fleet, policy), rollout,
                  !demand.unfinished || !same_surge || policy->object.deleting, wake_at},
                 demand};
    wait_replace(&rollout->waiting, take_step(&step));
    return rollout;
}

static gboolean is_unused(void *name, void *machines, void *fleet)
{
    const FleetPolicy *policy = fleet_get(fleet, KIND_POLICY, NULL, name);
    return !policy || !rollout_has_machines(policy->rollout);
}

void lifecycles_prune(Lifecycles *all, const Fleet *fleet)
{
    g_hash_table_foreach_remove(all->machines, is_unused, (Fleet *)fleet);
}
