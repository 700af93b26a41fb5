/* SPDX-License-Identifier: Apache-2.0 */
#include "coordinator/admission/admit.h"

#include "common/util/loop.h"
#include "common/util/text.h"
#include "coordinator/admission/holder.h"
#include "coordinator/admission/ledger.h"
#include "coordinator/admission/loans.h"
#include "coordinator/admission/slot.h"
#include "coordinator/admission/turn.h"
#include "coordinator/model/effect.h"
#include "coordinator/model/reboot.h"

typedef struct {
    const Fleet *fleet;
    int64_t now;
    Json *slots;
    Usage *usage;
    Decisions *decisions;
    GSequence *candidates;        /* of each cohort that wants slots, the next to go */
    const FleetNode *crowded_out; /* of the slot holders that lack room, the one to yield */
} Pass;

typedef struct {
    const FleetNode *node;
    bool in_begun_domain;
    bool refused;
} Candidate;

static void write_free(NodeWrite *write)
{
    json_free(write->patch);
    g_free(write);
}

void decisions_done(Decisions *decisions)
{
    json_free(decisions->ledger);
    g_ptr_array_unref(decisions->admitted);
    g_ptr_array_unref(decisions->waiting);
    g_ptr_array_unref(decisions->writes);
    g_ptr_array_unref(decisions->serving);
}

Json *admit_ledger_object(const Fleet *fleet, Json *slots)
{
    const Object *seen = fleet_get(fleet, KIND_LEDGER, fleet->namespace, LEDGER_NAME);
    Json *ledger = resource_new_object(&RESOURCE_CONFIG_MAP, fleet->namespace, LEDGER_NAME);
    json_set(json_at(ledger, "metadata"), "resourceVersion", seen ? json_text(seen->version) : NULL);
    json_set(ledger, "data", json_of("slots", json_text(json_format(slots))));
    return ledger;
}

/* A canary is one for its target alone, and the target can change between the ledger and the grant. */
static char *canary_target(const FleetNode *node)
{
    return node->policy->canary_nodes ? target_name(node->wanted_config, node->wanted_values, node->wanted_dpus) : NULL;
}

static Json *new_entry(const FleetNode *node)
{
    bool late = fleet_node_has_lost_its_slot(node);
    bool lent = !late && requests_want_slot(node);
    g_autofree char *target = late || lent ? NULL : canary_target(node);
    return ledger_entry_write((LedgerEntry){node->slot.serial + 1, node->object->uid, node->cards->len,
                                            node->object->kubelet != KUBELET_READY, target, .late = late,
                                            .lent = lent});
}

/* The entry as it should now be, or NULL to remove it. */
static Json *review_entry(Pass *pass, const char *name, Json *json)
{
    const FleetNode *node = fleet_node(pass->fleet, name);
    g_autoptr(LedgerEntry) entry = ledger_entry_read(json);
    if (!node) {
        int64_t expiry = (entry->missing_since ?: pass->now) + pass->fleet->slot_grace;
        keep_earliest(&pass->decisions->wake_at, expiry);
        LedgerEntry missing = {
            .cards = entry->cards, .down = entry->down, .missing_since = pass->now, .lent = entry->lent};
        return pass->now >= expiry ? NULL : entry->missing_since ? json_ref(json) : ledger_entry_write(missing);
    }
    /* A Node that has registered again is the same host, and may be in the middle of its update. */
    if (!str_equal(entry->uid, node->object->uid))
        return ledger_entry_write((LedgerEntry){node->slot.serial + 1, node->object->uid, entry->cards, entry->down,
                                                .returned = true, .lent = entry->lent});
    return node->slot.serial < entry->serial || (node->slot.serial == entry->serial && node->slot.held) ? json_ref(json)
                                                                                                        : NULL;
}

bool admit_wants_slot(const FleetNode *node)
{
    return requests_want_slot(node) || turn_is_wanted(node);
}

static int compare_candidates(const void *a, const void *b, void *unused)
{
    const Candidate *first = a;
    const Candidate *second = b;
    if (first->node->request || second->node->request)
        return cohort_compare_nodes(first->node, second->node);
    /* Nodes with protected pods go last: they are cordoned to wait only in a slot that no other node wants. */
    return (first->node->has_protected_pods - second->node->has_protected_pods) ?: (second->in_begun_domain - first->in_begun_domain) ?: cohort_compare_nodes(first->node, second->node);
}

static void add_candidate(Pass *pass, Candidate candidate)
{
    if (candidate.node)
        g_sequence_insert_sorted(pass->candidates, g_memdup(&candidate, sizeof candidate), compare_candidates, NULL);
}

/* The time has whole seconds, so that nodes that start to wait together stay in one cohort. */
static void patch_waiting_since(Pass *pass, const FleetNode *node, bool wants_slot, Json *patch)
{
    bool may_start = wants_slot && node->has_protected_pods && node->policy->close_after && !node->waiting_since;
    g_autoptr(Wait) obstacle =
        may_start && !requests_want_slot(node) ? gate_check_target(pass->usage, node, false) : NULL;
    g_autofree char *now = may_start && !obstacle ? text_format_time(pass->now, false) : NULL;
    if (now || !wants_slot)
        node_patch_annotation(node->object, patch, ANNOTATION_WAITING_SINCE, now);
}

static void decide_without_slot(Pass *pass, const FleetNode *node, Json *patch)
{
    const Node *object = node->object;
    bool wants_slot = admit_wants_slot(node);
    if (wants_slot && node == cohort_first(node->cohort))
        add_candidate(pass, (Candidate){node, usage_domain_is_begun(pass->usage, node)});
    if (!turn_is_wanted(node) && fleet_node_needs_retarget(node) && fleet_node_is_adopted(node) && !object->deleting &&
        fleet_may_retarget(pass->fleet, node))
        slot_set_target(node, patch);
    else if (!wants_slot && node->slot.held && holder_has_finished(node))
        slot_release(node, node->slot.serial, pass->now, patch);
    /* Its agent learns from this to ask before a repair or a retry. */
    if (fleet_node_is_ungated(node))
        slot_release(node, 0, pass->now, patch);

    patch_waiting_since(pass, node, wants_slot, patch);
    if (!node_wants_drain(object) && !object->annotations[ANNOTATION_HOOKS] &&
        !object->annotations[ANNOTATION_RETIRING])
        node_patch_annotation(object, patch, ANNOTATION_BLOCKED_BY, NULL);
    if (node->pool && node->pool->release && node->state == UPDATE_DONE &&
        str_equal(node->pool->group.rendered, object->annotations[ANNOTATION_CURRENT_CONFIG]))
        node_patch_annotation(object, patch, ANNOTATION_RELEASE, node->pool->release);
    bool has_target = (node->pool && node->pool->group.target) || node->wanted_dpus;
    if (node->unconfigured && has_target && fleet_node_is_updated(node) && fleet_may_retarget(pass->fleet, node) &&
        (!node->pool || str_equal(node->pool->group.target, node->wanted_config)))
        STRV_FOREACH (key, UNCONFIGURED_TAINTS)
            effect_remove_taint(node, key, patch);
}

static void decide_retiring(Pass *pass, const FleetNode *node)
{
    g_autoptr(Wait) obstacle = gate_check_retirement(pass->usage, node, false);
    keep_earliest(&pass->decisions->wake_at, obstacle ? obstacle->until : 0);
    if (!node_is_held(node->object) && (node->object->annotations[ANNOTATION_RETIRING] || !obstacle))
        g_ptr_array_add(pass->decisions->serving, (FleetNode *)node);
}

static void decide_loan(Pass *pass, const FleetNode *node, const LedgerEntry *entry, Json *patch)
{
    LoanOutcome outcome = loans_decide(pass->usage, node, entry, patch, &pass->decisions->wake_at);
    if (outcome == LOAN_IS_SERVED)
        g_ptr_array_add(pass->decisions->serving, (FleetNode *)node);
    else if (outcome == LOAN_WANTS_SLOT)
        add_candidate(pass, (Candidate){node, usage_domain_is_begun(pass->usage, node)});
}

static void decide_holder(Pass *pass, const FleetNode *node, const LedgerEntry *entry, Json *patch)
{
    if (loans_share(pass->usage, node, patch, &pass->decisions->wake_at))
        return;
    g_autofree char *target = node->slot.closed && !node_is_held(node->object) ? canary_target(node) : NULL;
    if (target && !str_equal(target, entry->target)) {
        slot_yield(node, NULL, pass->now, patch);
        return;
    }
    HolderOutcome outcome = holder_decide(pass->usage, node, patch, &pass->decisions->wake_at);
    if (outcome == HOLDER_IS_SERVED)
        g_ptr_array_add(pass->decisions->serving, (FleetNode *)node);
    else if (outcome == HOLDER_LACKS_ROOM && (!pass->crowded_out || holder_yields_first(node, pass->crowded_out)))
        pass->crowded_out = node;
}

/* For a node that is in the ledger, and has not been given that slot yet. */
static void decide_grant(Pass *pass, const FleetNode *node, const LedgerEntry *entry, Json *patch)
{
    int64_t serial = entry->serial;
    bool at_rest = node->state == UPDATE_DONE || node->state == UPDATE_FAILED;
    g_autofree char *target = canary_target(node);
    g_autoptr(Wait) obstacle = at_rest ? gate_check_disruption(pass->usage, node, false) : NULL;
    bool outdated = (at_rest || node->state == UPDATE_AWAITING_DRAIN) && !str_equal(target, entry->target);
    /* A stale view can show an update that has ended since. */
    outdated |= entry->late && node->state != UPDATE_STARTED;
    if (node->state == UPDATE_OBSERVING || obstacle || outdated) {
        slot_release(node, serial, pass->now, patch);
    } else if (fleet_node_is_adopted(node) && fleet_may_retarget(pass->fleet, node)) {
        int64_t closes_at = node->has_protected_pods && node->state != UPDATE_STARTED ? fleet_node_closes_at(node) : 0;
        Slot slot = {.serial = serial,
                     .time = pass->now,
                     .was_down = entry->down,
                     .closed = closes_at && pass->now >= closes_at,
                     .late = node->state == UPDATE_STARTED};
        slot.boot = node->protocol < PROTOCOL_GATED && !slot.late ? fleet_node_kubelet_boot(node) : 0;
        slot_grant(node, slot, patch);
        loan_close(node->object, pass->now, patch);
        if (slot.closed || slot.late)
            return;
        slot_set_target(node, patch);
        reboot_patch_order(node, pass->now, patch);
    }
}

static void decide(Pass *pass, const FleetNode *node, Json *seen_entry, Json *patch)
{
    const Node *object = node->object;
    Json *reviewed = json_at(pass->slots, node->name);
    g_autoptr(LedgerEntry) entry = reviewed ? ledger_entry_read(reviewed) : NULL;
    if (reboot_order_is_obsolete(node)) {
        node_patch_annotation(object, patch, ANNOTATION_DESIRED_REBOOT, NULL);
        return;
    }
    if (fleet_node_is_due_to_retire(node) && !entry && !node->loan) {
        decide_retiring(pass, node);
        return;
    }
    if (entry && reviewed != seen_entry)
        return; /* the ledger has to be swapped first */
    /* A Node that registers again in a maintenance gets its slot back for that, whatever it was admitted for. */
    bool is_in_maintenance = requests_want_slot(node) && request_has_begun(node->request);
    if (entry && node->slot.serial != entry->serial && (entry->lent || (is_in_maintenance && !entry->late)))
        loans_grant(pass->usage, node, entry, patch);
    else if (entry && node->slot.serial != entry->serial)
        decide_grant(pass, node, entry, patch);
    else if (node->loan)
        decide_loan(pass, node, entry, patch);
    else if (entry)
        decide_holder(pass, node, entry, patch);
    else
        decide_without_slot(pass, node, patch);

    if (!node_patch_is_empty(patch) || node_is_held(object) || node->loan)
        return;
    if ((node_drain_is_pending(object) && !node_wants_drain(object)) || fleet_node_needs_release(node))
        g_ptr_array_add(pass->decisions->serving, (FleetNode *)node);
    else if (object->annotations[ANNOTATION_CORDONED] && !object->unschedulable && !node_drain_is_pending(object) &&
             !fleet_node_needs_second_drain(node))
        node_patch_annotation(object, patch, ANNOTATION_CORDONED, NULL);
    else if (object->annotations[ANNOTATION_CORDONED] && !object->annotations[ANNOTATION_EFFECT] && !node->slot.held &&
             node->state != UPDATE_STARTED && !(node->state == UPDATE_FAILED && node_wants_drain(object)))
        effect_lift_cordon(node, patch);
}

/* Admitting only ever takes room away, so once one of a cohort is refused, the rest are. */
static void choose(Pass *pass)
{
    Decisions *decisions = pass->decisions;
    bool enough_waiting = false;
    while (!g_sequence_is_empty(pass->candidates)) {
        GSequenceIter *best = g_sequence_get_begin_iter(pass->candidates);
        Candidate candidate = *(Candidate *)g_sequence_get(best);
        g_sequence_remove(best);

        g_autoptr(Wait) obstacle = candidate.refused ? NULL : gate_check_admission(pass->usage, candidate.node, false);
        keep_earliest(&decisions->wake_at, obstacle ? obstacle->until : 0);
        candidate.refused |= obstacle != NULL;
        enough_waiting |=
            candidate.refused && decisions->waiting->len > json_length(pass->slots) + decisions->admitted->len;
        if (!candidate.refused)
            usage_record_admission(pass->usage, candidate.node);
        else if (enough_waiting)
            continue;
        g_ptr_array_add(candidate.refused ? decisions->waiting : decisions->admitted, (FleetNode *)candidate.node);
        candidate.node = cohort_next(candidate.node);
        add_candidate(pass, candidate);
    }
}

static void add_write(Decisions *decisions, const FleetNode *node, Json *patch)
{
    json_set(json_at(patch, "metadata"), "resourceVersion", json_text(node->object->version));
    NodeWrite write = {node, patch};
    g_ptr_array_add(decisions->writes, g_memdup(&write, sizeof write));
}

/* One in each pass, since the others may have room without it. */
static void yield_for_room(Pass *pass)
{
    const FleetNode *node = pass->crowded_out;
    if (!node)
        return;
    g_autoptr(Wait) wait = gate_check_room(pass->usage, node, true);
    Json *patch = resource_new_patch(NULL);
    slot_yield(node, wait, pass->now, patch);
    add_write(pass->decisions, node, patch);
}

static void patch_next(const FleetNode *node, bool wanted, Json *patch)
{
    NextTarget next = {node->wanted_config, node->wanted_dpus, node->wanted_values};
    node_patch_record(node->object, patch, ANNOTATION_NEXT, &NEXT_TARGET_RECORD, wanted ? &next : NULL);
}

/* Tells as many waiting nodes as there are slots to prefetch. Only cards have anything large to fetch. */
static void announce_next_wave(Pass *pass)
{
    size_t room = MAX(1, json_length(pass->slots));
    ARRAY_FOREACH (const FleetNode, node, pass->decisions->waiting) {
        if (!room || node->wanted_dpus == node->object->annotations[ANNOTATION_DESIRED_DPUS] || !node->wanted_dpus ||
            !fleet_may_retarget(pass->fleet, node))
            continue;
        room--;
        g_autoptr(Json) patch = resource_new_patch(NULL);
        patch_next(node, true, patch);
        if (!node_patch_is_empty(patch))
            add_write(pass->decisions, node, g_steal_pointer(&patch));
    }
}

/* Returns whether there was anything to do for NODE, besides a slot. */
static bool decide_and_write(Pass *pass, const FleetNode *node)
{
    g_autoptr(Json) patch = resource_new_patch(NULL);
    decide(pass, node, json_at(pass->fleet->slots, node->name), patch);
    keep_earliest(&pass->decisions->wake_at, node->lease.until > pass->now ? node->lease.until : 0);
    if (node->state == UPDATE_OBSERVING
            ? fleet_may_retarget(pass->fleet, node)
            : node->object->annotations[ANNOTATION_NEXT] && !fleet_node_needs_retarget(node))
        patch_next(node, node->state == UPDATE_OBSERVING && fleet_node_needs_retarget(node), patch);
    if (node_patch_is_empty(patch))
        return false;
    add_write(pass->decisions, node, g_steal_pointer(&patch));
    return true;
}

static Decisions decisions_new(void)
{
    return (Decisions){.admitted = g_ptr_array_new(),
                       .waiting = g_ptr_array_new(),
                       .writes = array_new(write_free),
                       .serving = g_ptr_array_new()};
}

GPtrArray *admit_next_wave(Usage *usage, GHashTable *last_gone)
{
    g_auto(Decisions) decisions = decisions_new();
    g_autoptr(GSequence) candidates = g_sequence_new(g_free);
    Pass pass = {usage->fleet, usage->now, usage->slots, usage, &decisions, candidates};
    COHORT_FOREACH (cohort, usage->fleet) {
        const FleetNode *last = g_hash_table_lookup(last_gone, cohort);
        const FleetNode *node = last ? cohort_next(last) : cohort_first(cohort);
        if (node && fleet_node_is_adopted(node) && fleet_node_needs_retarget(node))
            add_candidate(&pass, (Candidate){node, usage_domain_is_begun(usage, node)});
    }
    choose(&pass);
    ARRAY_FOREACH (FleetNode, node, decisions.admitted)
        g_hash_table_insert(last_gone, node->cohort, node);
    return g_ptr_array_ref(decisions.admitted);
}

Decisions admit(const Fleet *fleet, int64_t now)
{
    Decisions decisions = decisions_new();
    g_autoptr(Json) slots = json_map();
    g_autoptr(GSequence) candidates = g_sequence_new(g_free);
    Pass pass = {fleet, now, slots, NULL, &decisions, candidates};
    JSON_FOREACH_MEMBER (name, entry, fleet->slots)
        json_set(slots, name, review_entry(&pass, name, entry));
    g_autoptr(Usage) usage = pass.usage = usage_new(fleet, slots, now);

    COHORT_FOREACH (cohort, fleet)
        for (const FleetNode *node = cohort_first(cohort); node && decide_and_write(&pass, node);)
            node = cohort_next(node);

    yield_for_room(&pass);
    choose(&pass);
    ARRAY_FOREACH (const FleetNode, node, decisions.admitted)
        json_set(slots, node->name, new_entry(node));
    announce_next_wave(&pass);
    if (!json_object_equal(slots, fleet->slots))
        decisions.ledger = json_ref(slots);
    return decisions;
}
