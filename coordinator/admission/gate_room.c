/* SPDX-License-Identifier: Apache-2.0 */
/* Whether the budgets and the topology have room for a node. */
#include "coordinator/admission/gate.h"
#include "coordinator/admission/gate_checks.h"

/* OUT is whether the headcount counts the node already: a node never counts against itself. CARDS is 0 if the budget
 * counts nodes. */
static Wait *check_room(const Usage *usage, const FleetNode *node, const Headcount *headcount, bool out, size_t cards,
                        size_t limit, const char *kind, const char *name, bool explain)
{
    size_t adds = cards ?: 1;
    size_t others =
        headcount->out - MIN(out ? adds : 0, headcount->out) + (cards ? usage->unseen_cards : usage->unseen_nodes);
    if (!others || others + adds <= limit)
        return NULL;

    const FleetNode *example = headcount->examples[headcount->examples[0] == node];
    bool updating =
        example && (example->slot.held || fleet_node_is_disrupted(example) || json_at(usage->slots, example->name) ||
                    g_hash_table_contains(usage->admitted, example));
    if (example && example->loan)
        return with_advice("end that maintenance, or raise maxUnavailable",
                           WAIT(REASON_BUDGET_FULL, "%s%s has %zu out and allows %zu: %s is in maintenance for %s",
                                kind, name, others, limit, example->name, example->loan->by));
    g_autoptr(Wait) paused = updating ? gate_check_hold(example, false) : NULL;
    if (paused)
        return with_advice("resume that node",
                           WAIT(REASON_BUDGET_FULL,
                                "%s%s has %zu out and allows %zu: %s is paused in its slot, until refitctl resume %s",
                                kind, name, others, limit, example->name, example->name));
    const ForeignHold *hold = example ? fleet_node_foreign_hold(example, usage->now) : NULL;
    return queued_if(updating, WAIT(REASON_BUDGET_FULL, "%s%s has %zu out and allows %zu: %s is %s", kind, name, others,
                                    limit, example ? example->name : "a deleted node",
                                    !example || updating ? "being updated"
                                    : hold               ? hold->by
                                    : example->ready     ? "cordoned"
                                                         : "not Ready"));
}

/* A maintenance has to fit every budget, whatever work on cards is due. */
static bool goes_for_request(const Usage *usage, const FleetNode *node)
{
    return usage->now && requests_want_slot(node) && !node->slot.held;
}

static Wait *check_sets(const Usage *usage, const FleetNode *node, bool out, bool *ret_has_work, bool explain)
{
    CARD_FOREACH (card, node) {
        if (!card->set || !(fleet_node_works_on_card(node, card) || goes_for_request(usage, node)))
            continue;
        size_t cards = 0;
        CARD_FOREACH (other, node)
            cards += other->set == card->set;
        const Headcount *set = usage_of(usage, card->set);
        Wait *wait = check_room(usage, node, set, out, cards, budget_of(card->set->group.budget, set->size, true, 1),
                                "DPUSet ", card->set->group.object.key, explain);
        *ret_has_work = true;
        if (wait)
            return wait;
    }
    return NULL;
}

static Wait *check_topology(const Usage *usage, const FleetNode *node, bool out, bool explain)
{
    const Policy *policy = node->policy;
    const Headcount *domain = usage_domain(usage, node);
    if (!domain)
        return NULL;
    size_t other_domains = usage_of(usage, policy)->domains_out - (domain->out > 0) + usage->unseen_nodes;
    if (policy->max_domains && other_domains >= (size_t)policy->max_domains) {
        return queued_if(json_length(usage->slots) || g_hash_table_size(usage->admitted),
                         WAIT(REASON_DOMAIN_BUSY,
                              "RolloutPolicy %s allows nodes to be out in %d of %s, and others have that", policy->name,
                              (int)policy->max_domains, policy->topology_key));
    }
    return check_room(usage, node, domain, out, 0,
                      budget_of(policy->max_unavailable_per_domain, domain->size, false, SIZE_MAX), "its domain of ",
                      policy->topology_key, explain);
}

static Wait *check_budgets(const Usage *usage, const FleetNode *node, bool explain)
{
    bool out = usage_is_out(usage, node);
    bool has_set = false;
    const Headcount *policy = usage_of(usage, node->policy);
    Wait *wait = check_sets(usage, node, out, &has_set, explain);
    if (!wait && node->pool) {
        const Headcount *pool = usage_of(usage, node->pool);
        wait = check_room(usage, node, pool, out, 0, budget_of(node->pool->group.budget, pool->size, false, 1), "pool ",
                          node->pool->group.object.name, explain);
    } else if (!wait && (!has_set || goes_for_request(usage, node))) {
        wait = with_advice("bring that node back, or put these nodes in a pool with a larger maxUnavailable",
                           check_room(usage, node, &usage->without_pool, usage_is_out_without_pool(usage, node), 0, 1,
                                      "the rule for nodes in no pool", "", explain));
    }
    if (!wait)
        wait = check_room(usage, node, policy, out, 0,
                          budget_of(node->policy->max_unavailable, policy->size, false, SIZE_MAX), "RolloutPolicy ",
                          node->policy->name, explain);
    const SurgeState *surge = node->fleet_policy && !node->borrowed ? node->fleet_policy->rollout->surge : NULL;
    if (!wait && surge && surge->may_be_out)
        wait = check_room(usage, node, policy, out, 0, (size_t)surge->may_be_out, "the surge of RolloutPolicy ",
                          node->policy->name, explain);
    if (!wait && node->control_plane)
        wait = with_advice("bring that node back; no setting lets two nodes of the control plane be out",
                           check_room(usage, node, &usage->control_plane, out, 0, 1, "the control plane", "", explain));
    return wait ?: check_topology(usage, node, out, explain);
}

static bool is_down_worker(const FleetNode *node)
{
    return node->object->kubelet != KUBELET_READY && !node->control_plane;
}

Wait *gate_check_room(const Usage *usage, const FleetNode *node, bool explain)
{
    /* A worker that is down costs no capacity, and the update may be what fixes it. */
    bool exempt = is_down_worker(node) && (node->slot.held ? node->slot.was_down : !usage->down_nodes);
    return exempt || fleet_node_is_new(node) ? NULL : check_budgets(usage, node, explain);
}
