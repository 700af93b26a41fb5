/* SPDX-License-Identifier: Apache-2.0 */
/* Whether a NodeMaintenance may have its node. */
#include "coordinator/admission/gate.h"
#include "coordinator/admission/gate_checks.h"
#include "coordinator/model/marks.h"

/* NVIDIA's network driver waits for a maintenance in each boot, and the update for that driver. */
static bool update_awaits_others(const FleetNode *node)
{
    Reason waiting = wait_reason(node->progress->waiting);
    return waiting == REASON_REBOOT_REQUIRED || waiting == REASON_POWER_CYCLE_REQUIRED ||
           (node->progress->phase == PROGRESS_VERIFYING && marks_are_in_the_way(node->object));
}

/* Whether its host may be changed, or rebooted, with no further word from the coordinator. */
static Wait *check_host_is_idle(const Usage *usage, const FleetNode *node, bool explain)
{
    if (node->state == UPDATE_STARTED && node->progress->phase != PROGRESS_RELEASING && !update_awaits_others(node))
        return queued_if(true,
                         WAIT(REASON_UPDATE_UNDER_WAY, "its host is being updated, and the maintenance comes next"));

    if (!node->slot.held || node->loan || (node->state != UPDATE_UNSEEN && node->state != UPDATE_PREPARING))
        return NULL;
    /* An agent that has not answered for so long asks before it changes anything. */
    int64_t stale_at = node->slot.time + MINUTE;
    bool may_go =
        node->state == UPDATE_UNSEEN && (node->protocol >= PROTOCOL_GATED || node->object->kubelet != KUBELET_READY);
    return may_go && usage->now >= stale_at
               ? NULL
               : queued_if(true, lasting_until(WAIT(REASON_UPDATE_UNDER_WAY, "its agent may begin an update"),
                                               may_go ? stale_at : INT64_MAX));
}

Wait *gate_check_request(const Usage *usage, const FleetNode *node, bool explain)
{
    const Request *request = node->request;
    if (node_is_held(node->object))
        return gate_check_pause(node, explain);
    if (fleet_node_is_due_to_retire(node))
        return WAIT(REASON_RETIRING, "a surge takes its machine away");
    bool is_new = !request_has_begun(request);
    bool awaits_pods =
        is_new && !node->slot.held && node->policy->wait_for_pods && pod_rules_empty_node(request->drain);
    bool is_out = node->slot.held && node->in_ledger && node->object->unschedulable;
    Wait *wait = check_host_is_idle(usage, node, explain) ?: gate_check_policy(node, explain);
    /* An update that has begun is finished after its window too, and so is what it waits for. */
    if (!wait && is_new && !request->now && !(is_out && update_awaits_others(node)))
        wait = gate_check_window(usage, node, explain);
    if (!wait && awaits_pods)
        wait = gate_check_pods(usage, node, explain);
    return wait || is_out ? wait : gate_check_room(usage, node, explain);
}
