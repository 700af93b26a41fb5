/* SPDX-License-Identifier: Apache-2.0 */
#include "coordinator/rollout/surge.h"

#include "coordinator/admission/report.h"

/* Their names are kept in the policy's status, which every agent reads. */
enum {
    MAX_MACHINES = 2000
};

static SurgeState *state_of(const Surge *surge)
{
    return surge->rollout->surge;
}

static bool replaces(const Surge *surge)
{
    return str_equal(state_of(surge)->mode, "Replace");
}

static Wait *enter(const Surge *surge, Stage stage)
{
    rollout_enter(surge->rollout, stage, surge->usage->now);
    return NULL;
}

static void forget_scale(SurgeState *state)
{
    g_clear_pointer(&state->scale, record_free);
}

static void forget_wave(SurgeState *state)
{
    forget_scale(state);
    state->replicas = state->borrowed = 0;
    GPtrArray *lists[] = {state->known, state->new_nodes, state->leaving, state->leaving_nodes};
    for (size_t i = 0; i < G_N_ELEMENTS(lists); i++)
        g_ptr_array_set_size(lists[i], 0);
}

static Wait *await_machines(const Surge *surge)
{
    const char *trouble = machines_trouble(surge->machines);
    return trouble ? wait_new(REASON_SURGE_BLOCKED, "%s", trouble) : wait_copy(surge->rollout->waiting);
}

static const FleetNode *node_of(const Surge *surge, const Machine *machine)
{
    return fleet_node(surge->fleet, machine->node);
}

/* By name, and without those that are being deleted: the machines that LIST names, or with OTHERS, all the rest. */
static GPtrArray *select_machines(const Deployment *deployment, const GPtrArray *list, bool others)
{
    g_autoptr(GHashTable) named = array_to_set(list);
    GPtrArray *selected = g_ptr_array_new();
    TABLE_FOREACH (Machine, machine, deployment->machines)
        if (!machine->deleting && (bool)g_hash_table_contains(named, machine->name) != others)
            g_ptr_array_add(selected, machine);
    g_ptr_array_sort(selected, compare_by_first_string);
    return selected;
}

static void store_names(GPtrArray *names, const GPtrArray *machines, bool of_nodes)
{
    g_ptr_array_set_size(names, 0);
    ARRAY_FOREACH (const Machine, machine, machines)
        if (!of_nodes || machine->node)
            g_ptr_array_add(names, g_strdup(of_nodes ? machine->node : machine->name));
}

/* With two MachineSets, Cluster API may shrink the one that has no marked machine. */
static Wait *check_one_set(const GPtrArray *live)
{
    ARRAY_FOREACH (const Machine, machine, live)
        if (!str_equal(machine->set, ((const Machine *)live->pdata[0])->set))
            return wait_new(REASON_SURGE_BLOCKED, "Cluster API is rolling the MachineDeployment out itself");
    return NULL;
}

static void plan_scale(const Surge *surge, int64_t from, int64_t to)
{
    SurgeState *state = state_of(surge);
    state->scale = state->scale ?: record_new(&SCALING_RECORD);
    *state->scale = (Scaling){from, to};
}

typedef enum {
    SCALE_UNDER_WAY,
    SCALE_DONE,
    SCALE_OVERTAKEN
} ScaleOutcome;

static ScaleOutcome scale(const Surge *surge, const Deployment *deployment)
{
    int64_t from = state_of(surge)->scale->from;
    int64_t to = state_of(surge)->scale->to;
    if (to >= from ? deployment->replicas >= to : deployment->replicas <= to)
        return SCALE_DONE;
    if (deployment->replicas != from)
        return SCALE_OVERTAKEN;
    machines_scale(surge->machines, to);
    return SCALE_UNDER_WAY;
}

/* Whoever has scaled it down in the meantime has given that many back already. */
static int64_t still_borrowed(const Surge *surge, const Deployment *deployment)
{
    int64_t surplus = deployment->replicas - MAX(state_of(surge)->replicas, deployment->least);
    return CLAMP(surplus, 0, state_of(surge)->borrowed);
}

static Wait *end_wave(const Surge *surge)
{
    SurgeState *state = state_of(surge);
    if (state->failure) {
        SurgeState *failed = record_new(&SURGE_STATE_RECORD);
        failed->failure = g_steal_pointer(&state->failure);
        rollout_set_surge(surge->rollout, failed);
        return enter(surge, STAGE_SURGE_FAILED);
    }
    if (state->outdated && !surge->called_off) {
        forget_wave(state);
        return enter(surge, STAGE_SCALING_UP);
    }
    rollout_set_surge(surge->rollout, NULL);
    return enter(surge, STAGE_ROLLING);
}

static Wait *start_leaving(const Surge *surge, GPtrArray *machines, int64_t count)
{
    g_ptr_array_set_size(machines, (int)MIN(machines->len, count));
    store_names(state_of(surge)->leaving, machines, false);
    store_names(state_of(surge)->leaving_nodes, machines, true);
    forget_scale(state_of(surge));
    state_of(surge)->may_be_out = 0;
    state_of(surge)->done = false;
    return enter(surge, STAGE_DRAINING);
}

static bool has_joined(const FleetNode *node)
{
    return node && (fleet_node_is_adopted(node) || !node->pool) && (node->ready || node->slot.serial);
}

static bool is_in_service(const FleetNode *node)
{
    return has_joined(node) && node->ready && !node->object->unschedulable && !node->unconfigured && !node->slot.held &&
           !node->waits_for_render && (!fleet_node_is_adopted(node) || fleet_node_is_updated(node));
}

/* The lower, the sooner a machine should go. */
static int removal_rank(const Surge *surge, const Machine *machine)
{
    const FleetNode *node = node_of(surge, machine);
    if (!node)
        return 0;
    g_autoptr(Wait) obstacle = gate_check_retirement(surge->usage, node, false);
    return obstacle ? 3 : node->ready && !node->object->unschedulable ? 2 : 1;
}

static int compare_removal_rank(const void *a, const void *b, void *surge)
{
    return removal_rank(surge, *(Machine *const *)a) - removal_rank(surge, *(Machine *const *)b);
}

Wait *surge_give_back(const Surge *surge)
{
    g_clear_pointer(&state_of(surge)->outdated, record_free);
    if (!state_of(surge)->borrowed)
        return end_wave(surge);
    const Deployment *deployment = machines_deployment(surge->machines);
    if (!deployment)
        return await_machines(surge);
    g_autoptr(GPtrArray) fresh = select_machines(deployment, state_of(surge)->known, true);
    g_ptr_array_sort_with_data(fresh, compare_removal_rank, (void *)surge);
    return start_leaving(surge, fresh, still_borrowed(surge, deployment));
}

static Wait *give_up(const Surge *surge, char *why)
{
    str_take(&state_of(surge)->failure, why);
    return surge_give_back(surge);
}

/* Of the machines that were outdated, or at first of all, those that still are, in the order in which they go. */
static GPtrArray *find_outdated(const Surge *surge, const Deployment *deployment)
{
    SurgeState *state = state_of(surge);
    const GPtrArray *scope = state->outdated ? state->outdated->names : state->borrowed ? state->known : NULL;
    g_autoptr(GPtrArray) candidates = select_machines(deployment, scope, !scope);
    GPtrArray *outdated = g_ptr_array_new();
    ARRAY_FOREACH (Machine, machine, candidates) {
        const FleetNode *node = node_of(surge, machine);
        if (node && node->fleet_policy == surge->policy && report_is_unfinished(node))
            g_ptr_array_add(outdated, machine);
    }
    state->outdated = state->outdated ?: record_new(&NAME_LIST_RECORD);
    store_names(state->outdated->names, outdated, false);
    g_ptr_array_sort_with_data(outdated, compare_removal_rank, (void *)surge);
    return outdated;
}

static Wait *plan_wave(const Surge *surge, const Deployment *deployment)
{
    g_autoptr(GPtrArray) live = select_machines(deployment, NULL, true);
    if (!deployment->exists)
        return wait_new(REASON_SURGE_BLOCKED, "the MachineDeployment does not exist");
    if (deployment->set_by_topology)
        return wait_new(REASON_SURGE_BLOCKED,
                        "the Cluster's topology sets the MachineDeployment's replicas, and would undo a surge; "
                        "take replicas out of spec.topology.workers, or surge out of the policy");
    if (live->len > MAX_MACHINES)
        return give_up(surge, g_strdup_printf("the MachineDeployment has more than %d machines", MAX_MACHINES));
    if (live->len != deployment->replicas)
        return wait_new(REASON_SURGING, "the MachineDeployment is being scaled by someone else");
    Wait *busy = check_one_set(live);
    if (busy)
        return busy;

    int64_t count = (int64_t)budget_of(surge->policy->spec->max_surge, live->len, true, 1);
    g_autoptr(GPtrArray) outdated = replaces(surge) ? find_outdated(surge, deployment) : NULL;
    if (outdated && !outdated->len) {
        rollout_set_surge(surge->rollout, record_new(&SURGE_STATE_RECORD));
        state_of(surge)->done = true;
        return enter(surge, STAGE_ROLLING);
    }
    if (outdated) {
        const FleetNode *next = node_of(surge, outdated->pdata[0]);
        g_autoptr(Wait) obstacle = gate_check_retirement(surge->usage, next, true);
        if (obstacle) {
            keep_earliest(surge->wake_at, obstacle->until);
            return wait_new(obstacle->queued ? REASON_SURGING : REASON_SURGE_BLOCKED, "%s: %s: %s", next->name,
                            wait_name(obstacle), obstacle->message);
        }
        count = MIN(count, outdated->len);
    }
    count = MIN(count, deployment->most - deployment->replicas);
    if (count < 1)
        return give_up(surge, g_strdup_printf("the autoscaler's max-size of %d leaves no room", (int)deployment->most));

    state_of(surge)->replicas = deployment->replicas;
    state_of(surge)->borrowed = count;
    store_names(state_of(surge)->known, live, false);
    plan_scale(surge, deployment->replicas, deployment->replicas + count);
    return enter(surge, STAGE_SCALING_UP);
}

/* NULL while NODE only takes time. BEFORE and AFTER go around its name. */
static Wait *describe_block(const Surge *surge, const FleetNode *node, const char *before, const char *after)
{
    g_auto(Verdict) verdict = report_node(surge->usage, node, true);
    if (verdict.standing != STANDING_FAILED && verdict.standing != STANDING_BLOCKED)
        return NULL;
    return wait_new(REASON_SURGE_BLOCKED, "%s%s%s: %s: %s", before, node->name, after, verdict.code,
                    verdict.message ?: "");
}

static Wait *await_newcomers(const Surge *surge, const GPtrArray *fresh, int64_t needed)
{
    const Machine *absent = NULL;
    const FleetNode *busy = NULL;
    int64_t joined = 0, serving = 0;
    ARRAY_FOREACH (const Machine, machine, fresh) {
        const FleetNode *node = node_of(surge, machine);
        joined += has_joined(node);
        serving += is_in_service(node);
        absent = absent ?: has_joined(node) ? NULL : machine;
        busy = busy ?: has_joined(node) && !is_in_service(node) ? node : NULL;
    }
    if (serving >= needed)
        return NULL;
    if (joined >= needed && busy)
        return describe_block(surge, busy, "the new node ", "")
                   ?: wait_new(REASON_SURGING, "the new node %s is being configured", busy->name);

    const FleetNode *node = absent ? node_of(surge, absent) : NULL;
    return !absent ? wait_new(REASON_SURGING, "Cluster API has not made the new Machines")
           : !node ? wait_new(REASON_SURGING, "Machine %s has no Node", absent->name)
                   : wait_new(REASON_SURGING, "the new node %s %s", node->name,
                              node->ready ? "has no agent" : "is not Ready");
}

static bool is_overdue(const Surge *surge, const GPtrArray *fresh, int64_t needed)
{
    ARRAY_FOREACH (const Machine, machine, fresh)
        needed -= has_joined(node_of(surge, machine));
    int64_t timeout = surge->policy->spec->surge_timeout;
    int64_t deadline = surge->rollout->since + timeout;
    if (needed <= 0 || !timeout)
        return false;
    keep_earliest(surge->wake_at, deadline);
    return surge->usage->now >= deadline;
}

static Wait *use_newcomers(const Surge *surge, const Deployment *deployment, int64_t count)
{
    if (!replaces(surge)) {
        /* Those that are out now were no part of the capacity that is to be kept. */
        state_of(surge)->may_be_out = count + (int64_t)usage_of(surge->usage, surge->policy->spec)->out;
        state_of(surge)->done = true;
        return enter(surge, STAGE_ROLLING);
    }
    g_autoptr(GPtrArray) outdated = find_outdated(surge, deployment);
    /* If fewer are outdated than have come, the new ones make up the number. */
    g_ptr_array_extend_and_steal(outdated, select_machines(deployment, state_of(surge)->known, true));
    return start_leaving(surge, outdated, count);
}

Wait *surge_scale_up(const Surge *surge)
{
    if (surge->called_off)
        return surge_give_back(surge);
    const Deployment *deployment = machines_deployment(surge->machines);
    if (!deployment)
        return await_machines(surge);
    if (!state_of(surge)->borrowed)
        return plan_wave(surge, deployment);
    if (state_of(surge)->scale) {
        ScaleOutcome outcome = scale(surge, deployment);
        if (outcome != SCALE_UNDER_WAY)
            forget_scale(state_of(surge));
        if (outcome == SCALE_OVERTAKEN)
            forget_wave(state_of(surge));
        return await_machines(surge);
    }

    int64_t needed = MIN(deployment->replicas - state_of(surge)->replicas, state_of(surge)->borrowed);
    if (needed < 1)
        return give_up(surge, g_strdup("something else has scaled the MachineDeployment back, or deleted it"));
    g_autoptr(GPtrArray) fresh = select_machines(deployment, state_of(surge)->known, true);
    store_names(state_of(surge)->new_nodes, fresh, true);
    g_autoptr(Wait) waiting = await_newcomers(surge, fresh, needed);
    if (waiting && is_overdue(surge, fresh, needed))
        return give_up(surge, g_strconcat("surge.timeout has passed, and ", waiting->message, NULL));
    return waiting ? g_steal_pointer(&waiting) : use_newcomers(surge, deployment, needed);
}

/* The pods of a node that is not Ready never stop, and Cluster API has its own way with those. */
static bool may_be_deleted(const FleetNode *node)
{
    if (!node || node_is_held(node->object))
        return !node;
    return node->slot.held
               ? node->state == UPDATE_FAILED && !node->ready
               : !node->ready || str_equal(node->object->annotations[ANNOTATION_RETIRING], RETIRING_DRAINED);
}

Wait *surge_drain(const Surge *surge)
{
    if (surge->called_off && state_of(surge)->outdated)
        return surge_give_back(surge);
    ARRAY_FOREACH (const char, name, state_of(surge)->leaving_nodes) {
        const FleetNode *node = fleet_node(surge->fleet, name);
        if (!may_be_deleted(node))
            return describe_block(surge, node, "", " is to leave")
                       ?: wait_new(REASON_SURGING, "%s is being drained", node->name);
    }
    return enter(surge, STAGE_SCALING_DOWN);
}

/* Returns whether all are as they should be. */
static bool mark(const Surge *surge, const GPtrArray *machines, bool marked)
{
    ARRAY_FOREACH (const Machine, machine, machines) {
        if (machine->marked == marked)
            continue;
        machines_mark(surge->machines, machine, marked);
        return false;
    }
    return true;
}

Wait *surge_scale_down(const Surge *surge)
{
    const Deployment *deployment = machines_deployment(surge->machines);
    if (!deployment)
        return await_machines(surge);
    SurgeState *state = state_of(surge);
    g_autoptr(GPtrArray) live = select_machines(deployment, NULL, true);
    g_autoptr(GPtrArray) leaving = select_machines(deployment, state->leaving, false);

    /* Only a marked machine, or one that was never made, is scaled away: Cluster API would pick any other undrained. */
    int64_t removable = leaving->len + MAX(0, deployment->replicas - live->len);
    if (state->borrowed) {
        Wait *busy = check_one_set(live);
        if (busy || !mark(surge, leaving, true))
            return busy ?: await_machines(surge);
        int64_t to = deployment->replicas - MIN(still_borrowed(surge, deployment), removable);
        bool planned = state->scale && (state->scale->from != deployment->replicas || state->scale->to == to);
        ScaleOutcome outcome = planned ? scale(surge, deployment) : SCALE_OVERTAKEN;
        if (outcome == SCALE_OVERTAKEN)
            plan_scale(surge, deployment->replicas, to);
        if (outcome == SCALE_DONE) {
            forget_scale(state);
            state->borrowed = 0;
        }
        return await_machines(surge);
    }

    /* Those that Cluster API has no reason to delete any more stay. */
    if (live->len <= deployment->replicas && !mark(surge, leaving, false))
        return await_machines(surge);
    ARRAY_FOREACH (const char, name, state->leaving) {
        const Machine *machine = g_hash_table_lookup(deployment->machines, name);
        if (machine && (machine->deleting || machine->marked))
            return wait_new(REASON_SURGING, "Machine %s is being deleted", machine->name);
    }
    return end_wave(surge);
}
