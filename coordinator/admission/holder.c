/* SPDX-License-Identifier: Apache-2.0 */
#include "coordinator/admission/holder.h"

#include "common/util/loop.h"
#include "coordinator/admission/slot.h"
#include "coordinator/model/effect.h"
#include "coordinator/model/reboot.h"

/* A host that is down may be powered off, and must not keep other hosts that are down waiting. */
#define DOWN_PATIENCE (30 * SECOND)

bool holder_has_finished(const FleetNode *node)
{
    const Node *object = node->object;
    /* An agent that writes only upstream's annotations retries for ever, so its failure is no end. */
    bool ended = node->state == UPDATE_DONE ? node->ready || fleet_node_stays_down(node)
                                            : node->state == UPDATE_FAILED && node->reports;
    return !node_wants_drain(object) && !node_drain_is_pending(object) && !fleet_node_needs_release(node) &&
           (ended || node->state == UPDATE_OBSERVING);
}

static bool needs_mending(const FleetNode *node)
{
    return node->state == UPDATE_FAILED || node->hook_failed || node->unhealthy;
}

/* The slot was granted for the old target. New cards or a canary need a fresh ledger entry to be counted. */
static Wait *check_new_target(const FleetNode *node)
{
    bool adds_cards = false;
    CARD_FOREACH (card, node)
        adds_cards |= card_changes(card) && card->wanted != card->desired;
    if (!fleet_node_needs_retarget(node) || fleet_node_only_goes_back(node) ||
        (!adds_cards && !node->policy->canary_nodes && !node->slot.late))
        return NULL;
    return wait_new(REASON_ADMITTING, "its new target needs an admission of its own");
}

static void retarget(const FleetNode *node, Json *patch)
{
    slot_set_target(node, patch);
    if (!node->slot.done_at)
        return;
    Slot slot = node->slot;
    slot.done_at = 0;
    slot.was_down = node->object->kubelet != KUBELET_READY;
    slot_write(node, slot, patch);
    node_patch_blocker(node->object, patch, NULL);
}

/* A target that leaves its Node not Ready has failed, whatever the host says. */
static void await_readiness(const FleetNode *node, int64_t now, Json *patch, int64_t *wake_at)
{
    Slot slot = node->slot;
    slot.done_at = slot.done_at ?: now;
    slot_write(node, slot, patch);
    int64_t deadline = slot.done_at + node->policy->health_timeout;
    if (now < deadline) {
        keep_earliest(wake_at, deadline);
        return;
    }
    g_autoptr(Wait) wait =
        wait_new(REASON_UNHEALTHY, "its Node has not become Ready within health.timeout of the update");
    node_patch_blocker(node->object, patch, wait);
}

/* Whether the slot can be taken back: a gated agent announces its target before it starts, and this one has not. */
static bool can_be_recalled(const FleetNode *node)
{
    const Node *object = node->object;
    /* It may have been given that target straight after a reboot for the last one. */
    if (node->awaits_kubelet && !node->slot.was_down)
        return false;
    return node->protocol >= PROTOCOL_GATED && node->state == UPDATE_UNSEEN && !node_wants_drain(object) &&
           !node_drain_is_pending(object) && !object->annotations[ANNOTATION_EFFECT] &&
           !object->annotations[ANNOTATION_HOOKS] &&
           (node->progress->phase == PROGRESS_DONE || node->progress->phase == PROGRESS_FAILED);
}

static void await_agent(const Usage *usage, const FleetNode *node, Json *patch, int64_t *wake_at)
{
    g_autoptr(Wait) obstacle = gate_check_disruption(usage, node, false);
    int64_t deadline = node->slot.was_down ? node->slot.time + DOWN_PATIENCE : 0;
    if (obstacle || (deadline && usage->now >= deadline))
        slot_release(node, node->slot.serial, usage->now, patch);
    else
        keep_earliest(wake_at, deadline);
}

/* A broken host keeps its drain from one try to the next, and must not get pods back while it waits. */
static bool has_kept_its_drain(const Node *object)
{
    return object->unschedulable && object->annotations[ANNOTATION_CORDONED] &&
           g_str_has_prefix(object->annotations[ANNOTATION_LAST_APPLIED_DRAIN] ?: "", DRAIN_PREFIX);
}

static HolderOutcome decide_request(const Usage *usage, const FleetNode *node, const Wait *obstacle, Json *patch)
{
    /* A node gets a late slot only by its own report, which must not also get it an install through a BMC. */
    if (node->state == UPDATE_STARTED)
        return node->slot.late && obstacle ? HOLDER_WAITS : HOLDER_IS_SERVED;
    bool kept = has_kept_its_drain(node->object);
    if (obstacle && kept)
        node_patch_blocker(node->object, patch, obstacle);
    else if (obstacle)
        slot_yield(node, obstacle, usage->now, patch);
    /* Another change is about to come, and can share the drain. */
    if (obstacle || (!effect_since(node) && (usage->fleet->unsettled || node->waits_for_render || node->lacks_grant)))
        return HOLDER_WAITS;
    g_autoptr(Wait) lack = kept ? NULL : gate_check_room(usage, node, false);
    return lack ? HOLDER_LACKS_ROOM : HOLDER_IS_SERVED;
}

/* A closed node stays so outside its windows too. Otherwise pods that outlast a window would keep it from its turn. */
static HolderOutcome decide_closed(const Usage *usage, const FleetNode *node, Json *patch, int64_t *wake_at)
{
    g_autoptr(Wait) obstacle = gate_check_target(usage, node, true);
    bool has_work = node->reboot.wanted || (fleet_node_needs_retarget(node) ? !fleet_node_only_goes_back(node)
                                                                            : node->state == UPDATE_AWAITING_DRAIN);
    if (obstacle || !has_work || node->has_permanent_pod) {
        slot_yield(node, obstacle, usage->now, patch);
        return HOLDER_WAITS;
    }
    obstacle = gate_check_room(usage, node, false);
    if (obstacle)
        return HOLDER_LACKS_ROOM;

    obstacle = gate_check_drain(usage, node, true);
    if (obstacle || !fleet_may_retarget(usage->fleet, node)) {
        keep_earliest(wake_at, obstacle ? obstacle->until : 0);
        effect_apply(node, &(Effect){.drain = true, .closing = true}, NULL, usage->now, patch);
        node_patch_blocker(node->object, patch, obstacle);
        return HOLDER_WAITS;
    }
    Slot slot = node->slot;
    slot.closed = false;
    slot.time = usage->now;
    slot_write(node, slot, patch);
    slot_set_target(node, patch);
    reboot_patch_order(node, usage->now, patch);
    node_patch_blocker(node->object, patch, NULL);
    return HOLDER_WAITS;
}

/* The request is then open again, and is decided like any other. A broken host would lose its cordon by that. */
static void review_answer(const Usage *usage, const FleetNode *node, Json *patch)
{
    g_autoptr(Wait) obstacle = gate_check_drain(usage, node, false) ?: gate_check_room(usage, node, false);
    if (obstacle || (fleet_node_needs_retarget(node) && fleet_may_retarget(usage->fleet, node)))
        node_patch_annotation(node->object, patch, ANNOTATION_LAST_APPLIED_DRAIN, NULL);
}

/* An agent that publishes no boot id says only that it reboots. The kubelet's boot id has to change after that. */
static bool note_reboot(const FleetNode *node, Json *patch)
{
    Slot slot = node->slot;
    if (!slot.boot || slot.rebooted ||
        !str_equal(node->object->annotations[ANNOTATION_POST_CONFIG_ACTION], "Rebooting"))
        return false;
    slot.rebooted = true;
    slot_write(node, slot, patch);
    return true;
}

/* A reboot that is requested before the host has begun goes with its update. The gate is asked again for both. */
static bool add_reboot(const FleetNode *node, int64_t now, Json *patch)
{
    if (!reboot_needs_order(node) || reboot_is_past_recall(node) || node->state == UPDATE_DONE || node->slot.late)
        return false;
    reboot_patch_order(node, now, patch);
    return true;
}

HolderOutcome holder_decide(const Usage *usage, const FleetNode *node, Json *patch, int64_t *wake_at)
{
    const Node *object = node->object;
    if (node->slot.closed)
        return node_is_held(object) ? HOLDER_WAITS : decide_closed(usage, node, patch, wake_at);
    if (holder_has_finished(node)) {
        node_patch_annotation(object, patch, ANNOTATION_WAITING_SINCE, NULL);
        /* Even with another target waiting: that one has its own canary and windows to pass. */
        slot_release(node, node->slot.serial, usage->now, patch);
        return HOLDER_WAITS;
    }
    effect_give_way(node, patch);
    if (!node_patch_is_empty(patch) || note_reboot(node, patch) || node_is_held(object) ||
        add_reboot(node, usage->now, patch))
        return HOLDER_WAITS;
    if (fleet_node_has_unused_answer(node) && !node->progress->broken) {
        review_answer(usage, node, patch);
        return HOLDER_WAITS;
    }
    if (fleet_node_needs_second_drain(node))
        return HOLDER_IS_SERVED;

    bool asks = node_wants_drain(object) && node_drain_is_pending(object);
    bool changes = fleet_node_needs_retarget(node);
    g_autoptr(Wait) obstacle = asks || changes ? gate_check_drain(usage, node, true) : NULL;
    if (!obstacle && !has_kept_its_drain(object))
        obstacle = check_new_target(node);
    keep_earliest(wake_at, obstacle ? obstacle->until : 0);

    if (changes && fleet_may_retarget(usage->fleet, node) && (node->state != UPDATE_STARTED || node->hook_failed) &&
        (!obstacle || fleet_node_only_goes_back(node) || needs_mending(node)))
        retarget(node, patch);
    else if (asks && fleet_node_is_adopted(node) && node->knows_target)
        return decide_request(usage, node, obstacle, patch);
    else if (node->state == UPDATE_DONE && !node_drain_is_pending(object) && !fleet_node_needs_release(node))
        await_readiness(node, usage->now, patch, wake_at);
    else if (can_be_recalled(node))
        await_agent(usage, node, patch, wake_at);
    return HOLDER_WAITS;
}

bool holder_yields_first(const FleetNode *a, const FleetNode *b)
{
    /* The node whose drain began last yields, since it has the least to lose. */
    int64_t first = effect_since(a) ?: INT64_MAX;
    int64_t second = effect_since(b) ?: INT64_MAX;
    return first != second ? first > second : strcmp(a->name, b->name) > 0;
}
