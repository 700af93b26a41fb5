/* SPDX-License-Identifier: Apache-2.0 */
/* Whether a target's canaries let a node go. */
#include "coordinator/admission/gate_checks.h"

/* For a node that canary.nodeSelector leaves out. NULL if the canaries can go. */
static Wait *check_selected(const Canary *canary, size_t needed, const Policy *policy, const char *target, bool explain)
{
    if (!canary->selected)
        return WAIT(REASON_NO_CANARY, "canary.nodeSelector of RolloutPolicy %s selects no node that is to get %s",
                    policy->name, target);
    return canary->selected - canary->absent >= needed || canary->unwell
               ? NULL
               : WAIT(REASON_NO_CANARY, "%s has to try %s first, and is %s", canary->example->name, target,
                      !canary->example->ready                 ? "not Ready"
                      : node_is_held(canary->example->object) ? "paused"
                                                              : "without an agent");
}

Wait *gate_check_canary(const Usage *usage, const FleetNode *node, bool explain)
{
    size_t most = (size_t)node->policy->canary_nodes;
    bool may_be_one = usage_may_be_canary(node);
    Part parts[NODE_MAX_CARDS + 1];
    for (size_t i = 0, total = most ? usage_parts(node, parts) : 0; i < total; i++) {
        const Canary *canary = usage_canary(usage, node, parts[i].name);
        size_t needed = node->policy->canary_selector ? CLAMP(canary->selected, 1, most) : most;
        /* More healthy nodes than canaries show that the target passed earlier, as when it is a revert. */
        if (!parts[i].pending || (may_be_one && canary->started < needed) || canary->soaked >= needed ||
            canary->healthy > needed || canary->healthy_others > most)
            continue;
        Wait *lacking = may_be_one ? NULL : check_selected(canary, needed, node->policy, parts[i].name, explain);
        if (lacking)
            return lacking;
        if (canary->healthy == needed)
            return lasting_until(WAIT(REASON_CANARY_SOAKING, "the canaries of %s soak", parts[i].name),
                                 canary->next_soaked);
        if (canary->unwell)
            return WAIT(REASON_CANARY_RUNNING, "%s, a canary of %s, is not Ready; fix it, or revert the change",
                        canary->unwell->name, parts[i].name);
        return queued_if(true, WAIT(REASON_CANARY_RUNNING, "%zu of the %zu canaries of %s are done and healthy",
                                    canary->healthy, needed, parts[i].name));
    }
    return NULL;
}
