/* SPDX-License-Identifier: Apache-2.0 */
#include "coordinator/admission/report.h"

#include "coordinator/admission/admit.h"
#include "coordinator/admission/report_requests.h"
#include "coordinator/model/effect.h"
#include "coordinator/model/read_back.h"

/* After these, a node whose agent says nothing is reported as stalled. It keeps its slot all the same. */
#define SILENCE_PATIENCE (2 * MINUTE)
#define OUTAGE_PATIENCE (45 * MINUTE)

const char *const STANDING_NAMES[] = {"Updated", "Updating", "Queued", "Blocked", "Failed", "Unmanaged", NULL};

const char *standing_name(Standing standing)
{
    return STANDING_NAMES[standing];
}

void verdict_done(Verdict *verdict)
{
    g_free(verdict->code);
    g_free(verdict->message);
}

/* Whether a card runs its set's present target. */
static bool card_is_current(const Card *card)
{
    const char *name = card->current ? strchr(card->current, '/') : NULL;
    return name && card->set && card->set->group.target && g_str_has_prefix(name + 1, card->set->group.target) &&
           !card_changes(card);
}

static Verdict verdict_of(Standing standing, Reason reason, const char *message, int64_t since)
{
    return (Verdict){standing, reason, g_strdup(reason_name(reason)), g_strdup(message), since, false};
}

static Verdict verdict_from_wait(Standing standing, const Wait *wait, int64_t since)
{
    return (Verdict){standing, wait->reason, g_strdup(wait_name(wait)), g_strdup(wait->message), since,
                     false,    wait->advice};
}

static Verdict verdict_from_gate(const Wait *wait, int64_t since)
{
    return verdict_from_wait(wait->queued ? STANDING_QUEUED : STANDING_BLOCKED, wait, since);
}

static Verdict verdict_from_blocker(const Wait *wait, int64_t since)
{
    return verdict_from_wait(reason_is_moving(wait->reason) ? STANDING_UPDATING : STANDING_BLOCKED, wait, since);
}

static Verdict report_busy(const FleetNode *node, int64_t now)
{
    const Node *object = node->object;
    const Progress *progress = node->progress;
    const Wait *blocker = node->blocker ?: progress->waiting;
    int64_t since = progress->since ?: node->slot.time;
    g_autoptr(Wait) hold = gate_check_hold(node, true);
    if (hold)
        return verdict_from_gate(hold, since);
    if (blocker)
        return verdict_from_blocker(blocker, effect_since(node) ?: since);
    if (node->state == UPDATE_DONE && !node->ready)
        return verdict_of(STANDING_BLOCKED, REASON_NOT_READY,
                          "the host is updated, and keeps its slot until its Node is Ready", since);
    if (node->state == UPDATE_UNSEEN && object->kubelet != KUBELET_READY)
        return verdict_of(STANDING_BLOCKED, REASON_AGENT_SILENT,
                          "its Node is not Ready, and its agent has not taken up the target; the host may be off",
                          node->slot.time);
    if (node->state == UPDATE_UNSEEN && node->ready && now - node->slot.time < SILENCE_PATIENCE)
        return (Verdict){STANDING_UPDATING, .code = g_strdup("Starting"), .since = node->slot.time};
    if (node->state == UPDATE_UNSEEN)
        return verdict_of(STANDING_BLOCKED, REASON_AGENT_SILENT,
                          "its agent has not taken up the target yet; see journalctl -u refit-agent there",
                          node->slot.time);
    if (!node->ready && now - since >= OUTAGE_PATIENCE)
        return verdict_of(STANDING_BLOCKED, REASON_HOST_DOWN,
                          "its Node is not Ready and its update has not moved on; see the host's console", since);
    const char *phase = progress->phase_name ?: node->state == UPDATE_DONE ? STATE_DONE : STATE_WORKING;
    return (Verdict){STANDING_UPDATING, .code = g_strdup(phase),
                     .message = progress->needs ? g_strdup(progress->needs->action) : NULL, .since = since};
}

static Verdict report_retiring(const Usage *usage, const FleetNode *node, bool explain)
{
    char *const *annotations = node->object->annotations;
    g_autoptr(Wait) obstacle = annotations[ANNOTATION_RETIRING] && !node_is_held(node->object)
                                   ? NULL
                                   : gate_check_retirement(usage, node, explain);
    if (obstacle)
        return verdict_from_gate(obstacle, 0);
    return node->blocker && annotations[ANNOTATION_RETIRING]
               ? verdict_from_blocker(node->blocker, effect_since(node))
               : verdict_of(STANDING_UPDATING, REASON_RETIRING, "a surge takes its machine away", effect_since(node));
}

/* The agent does not know that a DPUDevice is what keeps a card that is gone in its target. */
static Wait *explain_failure(const FleetNode *node)
{
    CARD_FOREACH (card, node) {
        if (wait_reason(node->failure) != REASON_CARD_MISSING || !card->host_is_named || card->listed || !card->desired)
            continue;
        g_autofree char *device = card_device_name(card->serial);
        return wait_new(REASON_CARD_MISSING,
                        "card %s: its DPUDevice puts it in %s, which does not have it; if the card was replaced or "
                        "removed, delete the DPUDevice %s, and otherwise correct its " ANNOTATION_HOST,
                        card->serial, node->name, device);
    }
    return wait_copy(node->failure);
}

static Verdict report_failure(const FleetNode *node)
{
    g_autoptr(Wait) failure = explain_failure(node) ?: wait_new(REASON_UNKNOWN, "no reason given");
    Verdict verdict = verdict_from_wait(STANDING_FAILED, failure, node->state == UPDATE_FAILED ? node->slot.time : 0);
    verdict.retryable = node->progress->retryable;
    return verdict;
}

static Verdict report_waiting(const Usage *usage, const FleetNode *node, bool explain)
{
    g_autoptr(Wait) obstacle = gate_check_admission(usage, node, explain);
    if (!obstacle)
        return verdict_of(STANDING_QUEUED, REASON_ADMITTING, NULL, 0);
    if (obstacle->reason != REASON_DRAIN_TIMEOUT || !node->blocker)
        return verdict_from_gate(obstacle, 0);
    g_autofree char *cause = explain ? wait_to_text(node->blocker->cause ?: node->blocker) : NULL;
    if (cause)
        str_take(&obstacle->message, g_strconcat(obstacle->message, "; ", cause, NULL));
    return verdict_from_gate(obstacle, node->slot.time);
}

static Verdict report_pause(const Group *group)
{
    g_autoptr(Wait) wait = group_wait_for_resume(group, true);
    return verdict_from_gate(wait, 0);
}

/* A node that is updated and out still keeps others waiting. */
static Verdict report_updated(const Usage *usage, const FleetNode *node, bool explain)
{
    g_autoptr(Wait) out = gate_check_others(usage, node, explain);
    if (!out && !node->ready)
        out = wait_new(REASON_NOT_READY, "the host runs its target, but its Node is not Ready and counts as out");
    return out ? verdict_from_wait(STANDING_UPDATED, out, node->slot.time)
               : verdict_of(STANDING_UPDATED, REASON_NONE, NULL, node->slot.time);
}

static Verdict report_lent(const FleetNode *node)
{
    g_autoptr(Wait) wait = gate_check_hold(node, true) ?: report_loan(node);
    return fleet_node_is_updated(node) && !node->reboot.due && wait->reason == REASON_IN_MAINTENANCE
               ? verdict_from_wait(STANDING_UPDATED, wait, node->loan->since)
               : verdict_from_blocker(wait, node->loan->since);
}

static Verdict judge(const Usage *usage, const FleetNode *node, bool explain)
{
    const Node *object = node->object;
    if (node->loan && !node_is_failing(object))
        return report_lent(node);
    if (!node->slot.held && requests_want_slot(node) && !node_is_failing(object))
        return report_waiting(usage, node, explain);
    if (fleet_node_is_due_to_retire(node))
        return report_retiring(usage, node, explain);
    if (node->blocker && fleet_node_needs_release(node) && (node->hook_failed || node->state != UPDATE_FAILED))
        return verdict_from_blocker(node->blocker, 0);
    if (node->state == UPDATE_OBSERVING)
        return verdict_of(STANDING_UNMANAGED, REASON_OBSERVING, "its agent runs with --observe-only", 0);
    if (!fleet_node_is_adopted(node))
        return verdict_of(STANDING_UNMANAGED, REASON_NO_AGENT, "no agent has adopted it; start refit-agent there",
                          object->created);

    if (node->unhealthy && node->blocker && !fleet_node_needs_retarget(node))
        return verdict_from_wait(STANDING_FAILED, node->blocker, node->slot.done_at);
    if (node_is_failing(object) && node->knows_target && !fleet_node_needs_retarget(node))
        return report_failure(node);
    if (!node->slot.held && (admit_wants_slot(node) || node->conflicting_pool ||
                             (fleet_node_needs_retarget(node) && (node_is_held(object) || object->deleting))))
        return report_waiting(usage, node, explain);
    if (node->slot.held || node->state != UPDATE_DONE)
        return report_busy(node, usage->now);

    const Pool *pool = node->pool;
    g_autoptr(Wait) reboot = report_idle_reboot(node);
    if (reboot && reboot->reason != REASON_REBOOT_FILE_STAYS)
        return verdict_from_blocker(reboot, 0);
    if (pool && !pool->group.target)
        return verdict_of(STANDING_QUEUED, REASON_RENDERING, "its pool has no target yet", 0);
    if (pool && pool->group.paused && pool->group.target &&
        !str_equal(pool->group.target, object->annotations[ANNOTATION_CURRENT_CONFIG]))
        return report_pause(&pool->group);
    CARD_FOREACH (card, node) {
        if (card->set && card->contested)
            return verdict_of(STANDING_BLOCKED, REASON_DUPLICATE_SERIAL,
                              "another node reports a card with the same serial, so neither is flashed", 0);
        if (card->set && card->set->group.paused && !card_is_current(card))
            return report_pause(&card->set->group);
        if (card->missing_from)
            return verdict_of(STANDING_BLOCKED, REASON_CARD_MISSING,
                              "one of its cards is not on the PCI bus; put it back, or delete its DPU", 0);
        g_autoptr(Wait) doubt = zero_trust_explain(node, card) ?: read_back_explain(node, card);
        if (doubt)
            return verdict_from_blocker(doubt, 0);
    }
    if (node->unconfigured && !pool && !node->wanted_dpus)
        return verdict_of(STANDING_BLOCKED, REASON_NO_POOL,
                          "it keeps the taint " TAINT_UNCONFIGURED " until a pool or a DPUSet selects it",
                          object->created);
    if (reboot)
        return verdict_from_wait(STANDING_UPDATED, reboot, node->slot.time);
    if (!pool && !node->wanted_dpus)
        return verdict_of(STANDING_UNMANAGED, REASON_NO_POOL, "no pool or DPUSet selects it", node->slot.time);
    return report_updated(usage, node, explain);
}

Verdict report_node(const Usage *usage, const FleetNode *node, bool explain)
{
    Verdict verdict = judge(usage, node, explain);
    const Progress *progress = node->progress;
    if (explain && progress->drift && progress->needs && !fleet_node_needs_retarget(node))
        str_take(&verdict.message,
                 g_strdup_printf("%s%sa repair waits (action: %s), since %s", verdict.message ?: "",
                                 verdict.message ? "; " : "", progress->needs->action ?: "none", progress->drift));
    int64_t asked_at = 0;
    g_autofree char *asks = explain ? report_describe_asks(node, &asked_at) : NULL;
    verdict.since = verdict.since ?: asked_at;
    if (asks)
        str_take(&verdict.message, g_strconcat(verdict.message ?: "", verdict.message ? "; " : "", asks, NULL));
    return verdict;
}

/* A maintenance does not hold up a rollout that has finished with the node. */
static bool holds_slot_for_update(const FleetNode *node)
{
    return node->slot.held && !node->loan;
}

bool report_is_unfinished(const FleetNode *node)
{
    if (!fleet_node_is_adopted(node) || node->object->deleting)
        return false;
    const Pool *pool = node->pool;
    bool paused = pool && pool->group.paused && pool->group.target &&
                  !str_equal(pool->group.target, node->object->annotations[ANNOTATION_CURRENT_CONFIG]);
    CARD_FOREACH (card, node)
        paused |= (card->proof && card_changes(card)) ||
                  (card->set && card->set->group.paused && card->set->rolling && !card_is_current(card));
    return paused || holds_slot_for_update(node) || node->waits_for_render || !fleet_node_is_updated(node);
}

static void keep_first(const FleetNode **first, const FleetNode *node)
{
    /* A node that holds a slot is the cause; the others wait because of it. */
    if (!*first || node->slot.held > (*first)->slot.held ||
        (node->slot.held == (*first)->slot.held && strcmp(node->name, (*first)->name) < 0))
        *first = node;
}

static bool is_stalled(const FleetNode *node, const Verdict *verdict)
{
    if (node->waits_for_render)
        return false;
    if (verdict->standing == STANDING_FAILED)
        return !node->progress->drift && !(verdict->reason == REASON_DRIFT && node->policy->repairs_drift);
    Reason reason = verdict->reason;
    return verdict->standing == STANDING_BLOCKED &&
           (reason_is_error(reason) || reason_retry_helps(reason) || reason == REASON_TOO_MANY_FAILURES ||
            reason == REASON_INVALID_POOL || reason == REASON_INVALID_DPU_SET || reason == REASON_POOL_CONFLICT ||
            reason == REASON_DUPLICATE_SERIAL);
}

bool report_is_transient(const Usage *usage, const FleetNode *node)
{
    g_auto(Verdict) verdict = report_node(usage, node, false);
    return verdict.retryable || verdict.reason == REASON_BMC_UNREACHABLE;
}

/* A node that has failed says more than those that wait because of it, and a lasting failure more than another. */
static void keep_stalled(Summary *summary, const FleetNode *node, const Verdict *verdict)
{
    int weight = verdict->standing != STANDING_FAILED ? 1 : verdict->retryable ? 2 : 3;
    if (weight > summary->stalled_weight)
        summary->stalled = NULL;
    summary->stalled_weight = MAX(summary->stalled_weight, weight);
    if (weight == summary->stalled_weight)
        keep_first(&summary->stalled, node);
}

/* NODE stands for its cohort. */
static void add(Summary *summary, const Usage *usage, const FleetNode *node, bool updated, bool concerned)
{
    const Node *object = node->object;
    bool available = node->ready && !object->unschedulable;
    size_t size = cohort_size(node->cohort);
    summary->total += size;
    summary->updated += updated ? size : 0;
    summary->ready += updated && available && !holds_slot_for_update(node) ? size : 0;
    summary->unavailable += !available || node->slot.held ? size : 0;
    if (!concerned || (updated && !node_is_failing(object) && !holds_slot_for_update(node)))
        return;

    g_auto(Verdict) verdict = report_node(usage, node, false);
    bool failing = node_is_failing(object) || node->unhealthy;
    summary->degraded += failing ? size : 0;
    summary->updating += verdict.standing == STANDING_UPDATING ? size : 0;
    keep_first(&summary->unfinished, node);
    if (verdict.standing == STANDING_UPDATING)
        keep_first(&summary->moving, node);
    if (is_stalled(node, &verdict))
        keep_stalled(summary, node, &verdict);
    if (failing)
        keep_first(&summary->failed, node);
    else if (verdict.standing == STANDING_BLOCKED || verdict.standing == STANDING_UNMANAGED)
        keep_first(&summary->blocked, node);
}

Summary report_pool(const Fleet *fleet, const Usage *usage, const Pool *pool)
{
    Summary summary = {0};
    COHORT_FOREACH (cohort, fleet) {
        const FleetNode *node = cohort_first(cohort);
        bool updated = fleet_node_is_done_with(node, pool->group.target) && !node->conflicting_pool;
        if (node->pool == pool || node->conflicting_pool == pool)
            add(&summary, usage, node, updated, true);
    }
    return summary;
}

Summary report_policy(const Fleet *fleet, const Usage *usage, const FleetPolicy *policy)
{
    Summary summary = {0};
    COHORT_FOREACH (cohort, fleet) {
        const FleetNode *node = cohort_first(cohort);
        bool unfinished = report_is_unfinished(node) && node->state != UPDATE_OBSERVING;
        if (node->fleet_policy == policy)
            add(&summary, usage, node, !unfinished, unfinished);
    }
    return summary;
}

Summary report_set(const Fleet *fleet, const Usage *usage, const DpuSet *set)
{
    g_autoptr(GPtrArray) strays = fleet_stray_devices(fleet, set);
    Summary summary = {.strays = strays->len, .stray = array_element(strays, 0)};
    COHORT_FOREACH (cohort, fleet) {
        const FleetNode *node = cohort_first(cohort);
        CARD_FOREACH (card, node) {
            if (card->conflicting_set == set) {
                summary.overlapping += cohort_size(cohort);
                summary.rival = card->set;
            }
            summary.missing += card->missing_from == set && !node->slot.held ? cohort_size(cohort) : 0;
            if (card->set != set)
                continue;
            summary.forcing_drain += card_may_force_drain(card) ? cohort_size(cohort) : 0;
            bool pending = card_changes(card) || card_is_in_doubt(card) || card->contested || set->group.paused ||
                           zero_trust_has_failed(card);
            bool current = card_is_current(card) && !card_is_in_doubt(card);
            bool updating = holds_slot_for_update(node);
            add(&summary, usage, node, current && !updating, pending || (current && updating));
            summary.outdated += !current && !pending && set->group.target ? cohort_size(cohort) : 0;
        }
    }
    return summary;
}

const char *report_card_phase(const FleetNode *node, const Card *card, Wait **ret_problem)
{
    const Node *object = node->object;
    const Wait *blocker = node->blocker;
    if (zero_trust_has_failed(card) || card->reading == READING_DIFFERS) {
        *ret_problem = zero_trust_explain(node, card) ?: read_back_explain(node, card);
        return "Error";
    }
    if (card->proof == PROOF_READ_BACK_DUE)
        return "Rebooting";

    bool given = card->desired && card->desired == card->wanted && card_changes(card);
    bool effect_failed =
        blocker && given && (blocker->reason == REASON_CUSTOM_ACTION_FAILED || (blocker->cause ?: blocker)->about_card);

    bool other_is_to_blame = false;
    CARD_FOREACH (other, node)
        other_is_to_blame |= other->broken && !card->broken;
    if (card->contested || effect_failed || (card->drifted && node->failure) ||
        (node->state == UPDATE_FAILED && !other_is_to_blame && (given || card->broken))) {
        *ret_problem = card->contested ? wait_new(REASON_DUPLICATE_SERIAL, "another node reports the same serial")
                       : effect_failed ? wait_copy(blocker)
                                       : explain_failure(node);
        return "Error";
    }
    if ((card->job_phase > CARD_JOB_PENDING && card->job_phase < CARD_JOB_INSTALLED) ||
        (given && wait_reason(blocker) == REASON_BMC_INSTALLING))
        return "OS Installing";
    if (card->job_phase != CARD_JOB_PENDING)
        return node->progress->phase == PROGRESS_REBOOTING ? "Rebooting"
               : card->job_phase == CARD_JOB_READY         ? "Node Effect Removal"
                                                           : "Config FW Parameters";
    if (given && node->slot.held)
        return node_wants_drain(object) ? "Node Effect" : "Prepare BFB";
    if (card->current && !card_changes(card))
        return card->reading == READING_DUE ||
                       (node->slot.held && node_drain_is_pending(object) && !node_wants_drain(object))
                   ? "Node Effect Removal"
                   : "Ready";
    return card->set && !card->set->group.target ? "Initializing" : "Pending";
}
