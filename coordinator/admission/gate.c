/* SPDX-License-Identifier: Apache-2.0 */
#include "coordinator/admission/gate.h"

#include "coordinator/admission/gate_checks.h"
#include "coordinator/admission/slot.h"
#include "coordinator/admission/turn.h"
#include "coordinator/model/reboot.h"

Wait *gate_check_pause(const FleetNode *node, bool explain)
{
    if (!node_is_held(node->object))
        return NULL;
    return WAIT(REASON_HELD, "the node has the annotation %s; refitctl resume %s goes on",
                annotation_key(ANNOTATION_HOLD), node->name);
}

Wait *gate_check_hold(const FleetNode *node, bool explain)
{
    bool goes_on = node->state == UPDATE_STARTED && node->progress->phase != PROGRESS_RELEASING;
    return goes_on ? NULL : gate_check_pause(node, explain);
}

Wait *gate_check_policy(const FleetNode *node, bool explain)
{
    const char *problem = node->fleet_policy ? fleet_policy_problem(node->fleet_policy) : NULL;
    return problem ? WAIT(REASON_INVALID_POLICY, "RolloutPolicy %s: %s", node->policy->name, problem) : NULL;
}

static Wait *check_objects(const FleetNode *node, bool explain)
{
    const Pool *pool = node->pool;
    Wait *wait = gate_check_pause(node, explain) ?: gate_check_policy(node, explain);
    if (wait)
        return wait;
    if (pool && pool->group.problem)
        return WAIT(REASON_INVALID_POOL, "pool %s: %s", pool->group.object.name, pool->group.problem);
    if (pool && node->secrets_withheld)
        return WAIT(REASON_INVALID_POOL, "pool %s: %s", pool->group.object.name, pool->withholds_secrets);
    if (pool && node->conflicting_pool)
        return WAIT(REASON_POOL_CONFLICT, "the pools %s and %s both select it", pool->group.object.name,
                    node->conflicting_pool->group.object.name);
    if (pool && pool->group.paused && fleet_node_works_on_config(node))
        return group_wait_for_resume(&pool->group, explain);
    CARD_FOREACH (card, node) {
        if (card->set && card->set->group.paused && fleet_node_works_on_card(node, card))
            return group_wait_for_resume(&card->set->group, explain);
        if (card->set && card->set->group.problem && fleet_node_works_on_card(node, card))
            return WAIT(REASON_INVALID_DPU_SET, "DPUSet %s: %s", card->set->group.object.key, card->set->group.problem);
    }
    return NULL;
}

Wait *gate_check_others(const Usage *usage, const FleetNode *node, bool explain)
{
    const ForeignHold *hold = fleet_node_foreign_hold(node, usage->now);
    if (!hold || (hold->only_cordon && node->policy->updates_cordoned))
        return NULL;
    return with_advice(hold->advice,
                       lasting_until(WAIT(REASON_HELD_BY_OTHER, "the node is %s", hold->by), hold->until ?: INT64_MAX));
}

static Wait *check_agent(const FleetNode *node, bool explain)
{
    if (node->lacks_protocol)
        return WAIT(REASON_AGENT_TOO_OLD, "its agent does not know the field %s of the HostConfigs of pool %s",
                    node->pool->demands->field, node->pool->group.object.name);
    if (node->cut_off)
        return WAIT(REASON_AGENT_TOO_OLD,
                    "its agent would have to read an earlier target that no pool or DPUSet gives it");
    if (node->missing_value)
        return WAIT(REASON_MISSING_VALUE, "a template of pool %s uses ${%s}, which the node does not have",
                    node->pool->group.object.name, node->missing_value);
    if (node->reports && node->protocol < node->policy->protocol)
        return WAIT(REASON_AGENT_TOO_OLD, "its agent does not know the field %s of RolloutPolicy %s",
                    node->policy->newest_field, node->policy->name);
    CARD_FOREACH (card, node)
        if (card->set && card->set->new_field && card_changes(card) && node->reports && node->protocol < PROTOCOL_GATED)
            return WAIT(REASON_AGENT_TOO_OLD, "its agent does not know the field %s of DPUSet %s", card->set->new_field,
                        card->set->group.object.key);
    return NULL;
}

static Wait *check_failures(const Usage *usage, const FleetNode *node, bool explain)
{
    Part parts[NODE_MAX_CARDS + 1];
    size_t total = g_hash_table_size(usage->failures) ? usage_parts(node, parts) : 0;
    if (total && reboot_is_only_work(node))
        parts[0] = (Part){REBOOT_PART, true, node->reboot.ordered};
    for (size_t i = 0; i < total; i++) {
        const GPtrArray *failed = parts[i].pending ? g_hash_table_lookup(usage->failures, parts[i].name) : NULL;
        const FleetNode *example = NULL;
        int64_t others = 0;
        /* Nodes that are all told to try again must not wait for each other. */
        ARRAY_FOREACH (const FleetNode, other, failed) {
            if (other == node || (fleet_node_tries_again(node) && fleet_node_tries_again(other)))
                continue;
            example = example ?: other;
            others++;
        }
        if (!example || others < node->policy->max_failed)
            continue;
        if (fleet_node_tries_again(example))
            return queued_if(example->slot.held,
                             WAIT(REASON_TOO_MANY_FAILURES, "%s failed on %s, whose retry has to succeed first",
                                  parts[i].name, example->name));
        return WAIT(
            REASON_TOO_MANY_FAILURES, "%s failed on %s (%s); fix or revert it, or run refitctl retry %s", parts[i].name,
            example->name,
            example->object->annotations[example->state == UPDATE_FAILED ? ANNOTATION_REASON : ANNOTATION_BLOCKED_BY]
                ?: "no reason given",
            example->name);
    }
    return NULL;
}

Wait *gate_check_target(const Usage *usage, const FleetNode *node, bool explain)
{
    return check_objects(node, explain) ?: gate_check_others(usage, node, explain) ?: check_agent(node, explain) ?: check_failures(usage, node, explain);
}

Wait *gate_check_window(const Usage *usage, const FleetNode *node, bool explain)
{
    int64_t opening = usage_next_opening(usage, node->policy);
    if (opening <= usage->now || fleet_node_is_new(node))
        return NULL;
    return lasting_until(WAIT(REASON_OUTSIDE_WINDOW, "no window of RolloutPolicy %s is open", node->policy->name),
                         opening);
}

Wait *gate_check_disruption(const Usage *usage, const FleetNode *node, bool explain)
{
    Wait *wait = gate_check_target(usage, node, explain);
    if (wait || !usage->now)
        return wait;
    wait = gate_check_window(usage, node, explain);
    return wait || !node->policy->wait_for_pods ? wait : gate_check_pods(usage, node, explain);
}

static Wait *check_stage(const FleetNode *node, bool explain)
{
    if (turn_of(node) == TURN_NOW)
        return NULL;
    const Rollout *rollout = node->fleet_policy ? node->fleet_policy->rollout : &(Rollout){0};
    Reason reason = wait_reason(rollout->waiting);
    if (reason == REASON_HOOK_FAILED || reason == REASON_SURGE_FAILED || reason == REASON_SURGE_BLOCKED)
        return WAIT(reason, "RolloutPolicy %s: %s", node->policy->name, rollout->waiting->message);
    g_autofree char *waiting = explain ? wait_to_text(rollout->waiting) : NULL;
    return queued_if(true,
                     WAIT(REASON_ROLLOUT_STAGE, "RolloutPolicy %s is in the stage %s%s%s", node->policy->name ?: "",
                          rollout_stage_name(rollout), waiting ? "; " : "", waiting ?: ""));
}

Wait *gate_check_drain(const Usage *usage, const FleetNode *node, bool explain)
{
    Wait *wait = gate_check_disruption(usage, node, explain);
    return wait || !usage->now ? wait : gate_check_image(usage, node, explain) ?: check_stage(node, explain);
}

Wait *gate_check_retirement(const Usage *usage, const FleetNode *node, bool explain)
{
    Wait *wait = gate_check_disruption(usage, node, explain);
    return wait || node->borrowed ? wait : gate_check_canary(usage, node, explain);
}

/* The blocker is what the node gave its last slot back for. */
static Wait *check_bmcs(const Usage *usage, const FleetNode *node)
{
    const Slot *last = &node->slot;
    bool backs_off = last->not_before > usage->now && last->not_before <= usage->now + MAX_DRAIN_BACKOFF;
    if (!usage->now || !last->bmc_failures || !node->blocker || !(node->bmc_refuses || backs_off))
        return NULL;
    Wait *wait = wait_copy(node->blocker);
    wait->until = backs_off ? last->not_before : 0;
    return wait;
}

Wait *gate_check_admission(const Usage *usage, const FleetNode *node, bool explain)
{
    if (usage->now && requests_want_slot(node) && !fleet_node_has_lost_its_slot(node))
        return gate_check_request(usage, node, explain);
    if (node->waits_for_render || usage->fleet->unsettled) {
        return queued_if(true, WAIT(REASON_RENDERING, "a new target is being rendered, or its image checked"));
    }
    /* It is out already, and an update that has begun is always finished. */
    if (fleet_node_has_lost_its_slot(node) && !node_is_held(node->object))
        return NULL;
    if (usage->now && fleet_node_needs_release(node))
        return WAIT(REASON_HOOK_RUNNING, "the hooks that end its last drain have to finish first");
    Wait *wait = gate_check_drain(usage, node, explain) ?: check_bmcs(usage, node);
    if (wait || fleet_node_is_new(node))
        return wait;
    /* A node writes this itself, so it is believed only up to the longest backoff. */
    if (usage->now && node->slot.not_before > usage->now && node->slot.not_before <= usage->now + MAX_DRAIN_BACKOFF)
        return lasting_until(WAIT(REASON_DRAIN_TIMEOUT, "its drain ran out of time, and waits"), node->slot.not_before);
    return gate_check_canary(usage, node, explain) ?: gate_check_room(usage, node, explain);
}
