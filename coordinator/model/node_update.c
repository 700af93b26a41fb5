/* SPDX-License-Identifier: Apache-2.0 */
#include "coordinator/model/node_update.h"

#include "coordinator/model/node_cards.h"

bool fleet_node_is_adopted(const FleetNode *node)
{
    return node->state != UPDATE_NO_AGENT && node->state != UPDATE_OBSERVING;
}

bool fleet_node_needs_retarget(const FleetNode *node)
{
    return node->wanted_config != node->object->annotations[ANNOTATION_DESIRED_CONFIG] ||
           node->wanted_values != node->object->annotations[ANNOTATION_DESIRED_VALUES] ||
           node->wanted_dpus != node->object->annotations[ANNOTATION_DESIRED_DPUS];
}

static bool changes_values(const FleetNode *node)
{
    return node->wanted_values && node->wanted_values != node->object->annotations[ANNOTATION_CURRENT_VALUES];
}

bool fleet_node_changes_config(const FleetNode *node)
{
    return node->wanted_config != node->object->annotations[ANNOTATION_CURRENT_CONFIG] || changes_values(node);
}

bool fleet_node_only_goes_back(const FleetNode *node)
{
    CARD_FOREACH (card, node)
        if (card_changes(card))
            return false;
    return !fleet_node_changes_config(node);
}

bool fleet_node_has_unused_answer(const FleetNode *node)
{
    const Node *object = node->object;
    return node->protocol >= PROTOCOL_GATED && node->progress->phase == PROGRESS_DRAINING && node->knows_target &&
           node_wants_drain(object) && !node_drain_is_pending(object) && !node_bmc_has_begun(object);
}

static bool has_open_request(const FleetNode *node)
{
    return node->state == UPDATE_AWAITING_DRAIN || fleet_node_has_unused_answer(node);
}

static const Needs *requested_needs(const FleetNode *node)
{
    return has_open_request(node) ? node->progress->needs : NULL;
}

bool fleet_node_works_on_config(const FleetNode *node)
{
    const Needs *needs = requested_needs(node);
    bool only_cards =
        needs && !needs->drain && table_size(needs->cards) && (needs->only_cards || node->protocol < PROTOCOL_GATED);
    return fleet_node_changes_config(node) || (has_open_request(node) && !only_cards);
}

bool fleet_node_works_on_card(const FleetNode *node, const Card *card)
{
    return card_changes(card) || (requested_needs(node) && table_get(requested_needs(node)->cards, card->serial));
}

const ForeignHold *fleet_node_foreign_hold(const FleetNode *node, int64_t now)
{
    if (node->request_hold.by)
        return &node->request_hold;
    if (node->lease.by && now && now < node->lease.until)
        return &node->lease;
    return node->hold.by ? &node->hold : NULL;
}

bool fleet_node_is_taken_by_other(const FleetNode *node, int64_t now)
{
    const ForeignHold *hold = fleet_node_foreign_hold(node, now);
    return hold && !(hold->may_only_ask && node->request);
}

bool fleet_node_stays_down(const FleetNode *node)
{
    return node->slot.was_down && node->object->kubelet != KUBELET_READY;
}

bool fleet_node_is_done_with(const FleetNode *node, const char *config)
{
    char *const *annotations = node->object->annotations;
    return config && str_equal(annotations[ANNOTATION_CURRENT_CONFIG], config) &&
           str_equal(annotations[ANNOTATION_DESIRED_CONFIG], config) && !changes_values(node) &&
           str_equal(annotations[ANNOTATION_STATE], STATE_DONE);
}

bool fleet_node_is_updated(const FleetNode *node)
{
    return node->state == UPDATE_DONE && !fleet_node_needs_retarget(node);
}

bool fleet_node_failed_target(const FleetNode *node)
{
    return (node->state == UPDATE_FAILED || node->hook_failed || node->unhealthy) && !fleet_node_needs_retarget(node);
}

bool fleet_node_tries_again(const FleetNode *node)
{
    return node->progress->failed_before && node->knows_target && !fleet_node_needs_retarget(node);
}

bool fleet_node_is_new(const FleetNode *node)
{
    return node->unconfigured && !node->slot.returned;
}

bool fleet_node_is_ungated(const FleetNode *node)
{
    return node->pool && node->protocol >= PROTOCOL_GATED && !node_has_had_slot(node->object) && !node->slot.returned &&
           (node->state == UPDATE_DONE || node->state == UPDATE_FAILED) &&
           !str_equal(node->object->annotations[ANNOTATION_DESIRED_CONFIG], CONFIG_ADOPTED);
}

bool fleet_node_needs_second_drain(const FleetNode *node)
{
    const Node *object = node->object;
    const Progress *progress = node->progress;
    /* Before it begins, the agent notices an uncordon itself and asks anew. A new cordon would hide that from it. */
    if (node->state != UPDATE_STARTED || !progress->needs || progress->phase == PROGRESS_DRAINING ||
        node_drain_is_pending(object))
        return false;
    bool drains = progress->needs->drain;
    CARD_FOREACH (card, node)
        drains |=
            table_get(progress->needs->cards, card->serial) && (!card->set || dpu_set_has_effect(card->set, "drain"));
    return drains && (!object->unschedulable || node->blocker || wait_reason(progress->waiting) == REASON_PODS_ARRIVED);
}

bool fleet_node_is_disrupted(const FleetNode *node)
{
    const Needs *needs = node->progress->needs;
    Reason waiting = wait_reason(node->progress->waiting);
    /* A host that is left to reboot in someone's own time still serves. */
    bool under_way = needs && (needs->drain || table_size(needs->cards)) && waiting != REASON_REBOOT_REQUIRED &&
                     waiting != REASON_POWER_CYCLE_REQUIRED;
    return node->state == UPDATE_STARTED && (under_way || node_wants_drain(node->object));
}

bool fleet_node_has_lost_its_slot(const FleetNode *node)
{
    /* Another target can also be that of a refitctl on the host, which has asked for no drain. */
    return !(node->slot.held && node->in_ledger) && fleet_node_needs_second_drain(node) &&
           (node->knows_target || wait_reason(node->progress->waiting) == REASON_PODS_ARRIVED);
}

int64_t fleet_node_closes_at(const FleetNode *node)
{
    /* A node that is not Ready gets no new pods anyway, and would keep the next such node waiting. */
    bool may_close = node->policy->close_after && node->object->kubelet == KUBELET_READY && !node->has_permanent_pod;
    return node->waiting_since && may_close ? node->waiting_since + node->policy->close_after : 0;
}

bool fleet_node_is_due_to_retire(const FleetNode *node)
{
    return node->retiring && !node->slot.held;
}

bool fleet_node_needs_release(const FleetNode *node)
{
    const Node *object = node->object;
    if (fleet_node_is_due_to_retire(node) || object->annotations[ANNOTATION_RETIRING])
        return !node->retiring;
    if (node->slot.closed || node->loan)
        return false;
    /* A drain that was given up has lost its effect already, and its request stays. */
    if (node_wants_drain(object))
        return object->annotations[ANNOTATION_HOOKS] && !object->annotations[ANNOTATION_EFFECT] && !node->slot.held &&
               node->state != UPDATE_STARTED;
    return (object->annotations[ANNOTATION_HOOKS] || object->annotations[ANNOTATION_EFFECT]) &&
           (node->state == UPDATE_DONE || node->state == UPDATE_FAILED);
}
