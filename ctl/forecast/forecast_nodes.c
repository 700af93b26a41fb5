/* SPDX-License-Identifier: Apache-2.0 */
/* Which nodes change, what that costs each, and when it is their turn. */
#include "coordinator/admission/admit.h"
#include "ctl/forecast/forecast.h"

static bool has_drift(const FleetNode *node)
{
    return node->progress->failure == REASON_DRIFT || node->progress->drift;
}

static void add_transition(NodeChange *change, const Transition *transition)
{
    record_set_text(&change->config, transition->to);
    record_set_text(&change->action, transition->action);
    change->drain |= transition->drain;
    change->reboot |= transition->reboot;
    change->at_most |= transition->at_most;
}

static void add_config(Forecast *forecast, const FleetNode *node, bool repairs, NodeChange *change)
{
    char *const *annotations = node->object->annotations;
    /* An update that has begun goes on to its end, whatever comes after it. */
    bool goes_elsewhere =
        node->state == UPDATE_STARTED && annotations[ANNOTATION_DESIRED_CONFIG] != node->wanted_config;
    const char *from =
        annotations[goes_elsewhere ? ANNOTATION_DESIRED_CONFIG : ANNOTATION_CURRENT_CONFIG] ?: CONFIG_ADOPTED;
    bool is_adopted = str_equal(from, CONFIG_ADOPTED);
    if (!node->wanted_config || (is_adopted && str_equal(node->wanted_config, CONFIG_ADOPTED)))
        return;
    if (goes_elsewhere || fleet_node_changes_config(node)) {
        add_transition(change, forecast_transition(forecast, node, from));
        change->remark = g_strdup(is_adopted ? "first update" : NULL);
    }
    /* Only the host knows which entries have drifted. */
    if (repairs && !change->reboot && !(node->progress->drift && !change->config))
        add_transition(change, forecast_transition(forecast, node, NULL));
}

/* Where the agent has planned this very target on its host, that replaces the guess. */
static void use_agents_plan(const FleetNode *node, NodeChange *change)
{
    const Needs *needs = node->progress->needs;
    g_autofree char *target = needs ? target_name(node->wanted_config, node->wanted_values, node->wanted_dpus) : NULL;
    if (!needs || !str_equal(node->progress->target, target) || change->cards->len || table_size(needs->cards))
        return;
    record_set_text(&change->config, node->wanted_config);
    record_set_text(&change->action, needs->action);
    /* An older agent does not say whether it reboots. */
    change->reboot = needs->drain && (needs->reboot || change->reboot);
    change->drain = needs->drain;
    change->at_most = false;
}

/* NULL if nothing is done to NODE. */
static NodeChange *describe(Forecast *forecast, const FleetNode *node)
{
    g_autoptr(NodeChange) change = record_new(&NODE_CHANGE_RECORD);
    bool repairs = has_drift(node) && node->policy->repairs_drift && node->state != UPDATE_OBSERVING;
    change->name = g_strdup(node->name);
    add_config(forecast, node, repairs, change);
    forecast_cards(forecast, node, repairs, change);
    if (change->config || repairs)
        use_agents_plan(node, change);
    if (repairs)
        record_set_text(&change->remark, "repairs drift");
    else if (has_drift(node))
        g_hash_table_insert(forecast->preview->drift, g_strdup(node->name),
                            g_strdup(node->progress->drift ?: (node->failure ?: node->progress->waiting ?: &(Wait){0})->message ?: "drift"));
    if (!fleet_node_needs_retarget(node) && !repairs && node->state != UPDATE_FAILED && !change->remark)
        change->remark = g_strdup("under way");
    return change->config || change->cards->len ? g_steal_pointer(&change) : NULL;
}

static void add_blocker(NodeChange *change, Wait *wait)
{
    g_autoptr(Wait) owned = wait;
    char *text = wait_to_text(owned);
    if (text)
        g_ptr_array_add(change->blockers, text);
}

static Wait *check_pause(const Forecast *forecast, const FleetNode *node, const NodeChange *change)
{
    if (node->pool && change->config && g_hash_table_contains(forecast->paused, node->pool))
        return wait_new(REASON_PAUSED, "pool %s is paused", node->pool->group.object.name);
    CARD_FOREACH (card, node)
        if (card->set && card_changes(card) && g_hash_table_contains(forecast->paused, card->set))
            return wait_new(REASON_PAUSED, "DPUSet %s is paused", card->set->group.object.key);
    return NULL;
}

static Wait *find_obstacle(const Usage *ahead, const Usage *present, const FleetNode *node, const NodeChange *change)
{
    if (node->state == UPDATE_OBSERVING)
        return wait_new(REASON_OBSERVING, "its agent only observes");
    if (fleet_node_failed_target(node))
        return wait_copy(node->failure ?: node->blocker);
    if (node->slot.held && !fleet_node_needs_retarget(node))
        return node->blocker && !reason_is_moving(node->blocker->reason) ? wait_copy(node->blocker) : NULL;
    /* The waves ignore maintenance windows, so those are checked against the present time. */
    return (change->wave ? NULL : gate_check_admission(ahead, node, true)) ?: gate_check_window(present, node, true);
}

static void add_waves(Forecast *forecast, Usage *usage)
{
    g_autoptr(GHashTable) last_gone = g_hash_table_new(NULL, NULL);
    Preview *preview = forecast->preview;
    /* What the nodes in their slots are doing ends first. */
    ARRAY_FOREACH (NodeChange, change, preview->nodes) {
        const FleetNode *node = fleet_node(forecast->fleet, change->name);
        if (!fleet_node_needs_retarget(node) && node->slot.held && node->state != UPDATE_FAILED)
            preview->waves = change->wave = 1;
    }
    for (;;) {
        g_autoptr(GPtrArray) going = admit_next_wave(usage, last_gone);
        int64_t wave = preview->waves + 1;
        if (!going->len)
            return;
        ARRAY_FOREACH (FleetNode, node, going) {
            NodeChange *change = table_get(forecast->changes, node->name);
            if (change)
                preview->waves = change->wave = wave;
            usage_record_completion(usage, node);
        }
    }
}

void forecast_nodes(Forecast *forecast, Usage *usage)
{
    Preview *preview = forecast->preview;
    Fleet *fleet = forecast->fleet;
    g_autoptr(GPtrArray) nodes = fleet_list(fleet, KIND_NODE);
    g_autoptr(GPtrArray) without_agent = g_ptr_array_new();
    ARRAY_FOREACH (const FleetNode, node, nodes) {
        NodeChange *change = node->state == UPDATE_NO_AGENT ? NULL : describe(forecast, node);
        if (node->state == UPDATE_NO_AGENT && node->pool)
            g_ptr_array_add(without_agent, node->name);
        if (!change)
            continue;
        g_ptr_array_add(preview->nodes, change);
        g_hash_table_insert(forecast->changes, g_strdup(node->name), change);
        preview->totals.nodes++;
        preview->totals.drains += change->drain;
        preview->totals.reboots += change->reboot;
        preview->totals.flashes += change->flashes->len;
        if (node->policy->surge)
            preview_warn(preview, "RolloutPolicy %s has a surge, whose machines and waves are not counted.",
                         node->policy->name);
    }
    if (without_agent->len)
        preview_warn(preview, "The pools have nodes without an agent, which are not counted: %u, such as %s.",
                     without_agent->len, (const char *)without_agent->pdata[0]);

    add_waves(forecast, usage);
    g_autoptr(Usage) present = usage_new(fleet, fleet->slots, g_get_real_time());
    ARRAY_FOREACH (NodeChange, change, preview->nodes) {
        const FleetNode *node = fleet_node(fleet, change->name);
        add_blocker(change, check_pause(forecast, node, change));
        add_blocker(change, find_obstacle(usage, present, node, change));
    }
}
