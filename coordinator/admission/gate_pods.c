/* SPDX-License-Identifier: Apache-2.0 */
/* Whether the pods of waitForPods let a node go. */
#include "coordinator/admission/gate_checks.h"

static Wait *check_pods(const Usage *usage, const FleetNode *node, bool explain)
{
    const Protected *protected = g_hash_table_lookup(usage->fleet->protected, node->policy->name);
    if (!protected || !protected->known)
        return WAIT(REASON_WAITING_FOR_PODS, "the pods that RolloutPolicy %s waits for have not been listed yet",
                    node->policy->name);
    const char *pod = protected_first_pod(protected, node->object);
    if (node->has_permanent_pod)
        return WAIT(REASON_WAITING_FOR_PODS,
                    "RolloutPolicy %s waits for pod %s, a DaemonSet's or static pod that does not end by itself; "
                    "change waitForPods, or the pod's labels",
                    node->policy->name, pod);
    if (pod && node->object->kubelet != KUBELET_READY)
        return WAIT(REASON_WAITING_FOR_PODS,
                    "RolloutPolicy %s waits for pod %s, whose end a kubelet that is not Ready may never report; delete "
                    "the pod to go on",
                    node->policy->name, pod);
    return pod ? WAIT(REASON_WAITING_FOR_PODS, "pod %s runs here, and RolloutPolicy %s waits for it to end", pod,
                      node->policy->name)
               : NULL;
}

Wait *gate_check_pods(const Usage *usage, const FleetNode *node, bool explain)
{
    int64_t closes_at = node->slot.held || !node->has_protected_pods ? 0 : fleet_node_closes_at(node);
    Wait *wait = closes_at && usage->now >= closes_at ? NULL : check_pods(usage, node, explain);
    if (wait && wait->message && (closes_at || (node->slot.closed && node->has_protected_pods)))
        str_take(&wait->message,
                 g_strconcat(wait->message, "; the node is ", closes_at ? "open" : "closed", " to new pods", NULL));
    return wait && closes_at ? lasting_until(wait, closes_at) : wait;
}
