/* SPDX-License-Identifier: Apache-2.0 */
#include "agent/situation.h"

#include "common/protocol/annotations.h"
#include "common/protocol/progress.h"

/* After this, the gate may have closed since it gave the slot. */
#define SLOT_FRESH_FOR (30 * SECOND)

static bool is_wanted(const Situation *situation, const char *target)
{
    g_autofree char *wanted = node_target_name(situation->node);
    return str_equal(wanted, target);
}

static bool is_same_try(const Situation *situation, const char *target, const char *retry)
{
    return is_wanted(situation, target) && str_equal(retry, situation->node->annotations[ANNOTATION_RETRY]);
}

static bool was_refused(const Situation *situation)
{
    return situation->refusal->error && is_same_try(situation, situation->refusal->target, situation->refusal->retry);
}

RebootRequest *situation_reboot_order(const Situation *situation)
{
    const Failure *failure = &situation->journal->failure;
    g_autoptr(RebootRequest) order = reboot_read_order(situation->node);
    /* Otherwise the retry of a reboot that has left the host unwell would find nothing to do, and so check nothing. */
    bool again = failure->broken && is_wanted(situation, failure->target);
    return order && (again || str_equal(order->boot, situation->boot_id)) ? g_steal_pointer(&order) : NULL;
}

static bool has_to_reboot(const Situation *situation)
{
    g_autoptr(RebootRequest) order = situation_reboot_order(situation);
    return order != NULL;
}

bool situation_is_prepared(const Situation *situation)
{
    const Transaction *transaction = &situation->journal->transaction;
    if (transaction->phase != PHASE_PREPARED || !is_wanted(situation, transaction->generation.target) ||
        was_refused(situation))
        return false;
    /* An order that comes later needs no new request, since Apply plans again. */
    if (transaction->generation.requested_by && !has_to_reboot(situation))
        return false;
    /* A withdrawn token is never used again: an old answer could be taken for a new one. */
    g_autofree char *withdrawal = g_strconcat(UNCORDON_PREFIX, transaction->generation.id, NULL);
    return !str_equal(situation->node->annotations[ANNOTATION_DESIRED_DRAIN], withdrawal);
}

/* Other controllers admit a node by naming its target. Refit's also decides when it may retry, repair or go back. */
static bool is_gated(const Situation *situation)
{
    return !situation->hypershift && (situation->had_slot || node_has_had_slot(situation->node));
}

bool situation_is_admitted(const Situation *situation)
{
    Slot slot = slot_read(situation->node);
    const Journal *journal = situation->journal;
    /* A slot is for the first try. One that the Node still shows afterwards may be gone already. */
    bool tried = is_wanted(situation, journal->current.target) || is_wanted(situation, journal->failure.target) ||
                 is_wanted(situation, situation->refusal->target);
    return !is_gated(situation) ||
           (slot.held && !slot.late && !tried && !situation->node->annotations[ANNOTATION_MAINTENANCE] &&
            ABS(situation->wall_clock - slot.time) < SLOT_FRESH_FOR);
}

/* Upstream's controller says so of a cluster of one node, which it does not drain. */
static bool is_alone(const Situation *situation)
{
    const Node *node = situation->node;
    return !situation->hypershift && !is_gated(situation) &&
           str_equal(node->annotations[ANNOTATION_TOPOLOGY], "SingleReplica");
}

bool situation_needs_effect(const Situation *situation)
{
    const Needs *needs = &situation->journal->transaction.needs;
    return !is_alone(situation) && (needs->drain || table_size(needs->cards) || is_gated(situation));
}

GError *situation_failure(const Situation *situation, int64_t *ret_retry_at)
{
    const Failure *failure = &situation->journal->failure;
    *ret_retry_at = 0;
    if (was_refused(situation)) {
        *ret_retry_at = situation->refusal->retry_at;
        return g_error_copy(situation->refusal->error);
    }
    if (!is_same_try(situation, failure->target, failure->retry) || situation_is_prepared(situation) ||
        situation->journal->transaction.phase > PHASE_PREPARED)
        return NULL;

    GError *error = g_error_copy(failure->error);
    /* A failure in the future shows that the clock was set back. */
    int64_t since = ABS(situation->wall_clock - failure->time);
    int64_t pause = error_code(error) == ERROR_INTERRUPTED ? SECOND : 30 * SECOND;
    if (error_code_class(error_code(error)) == ERROR_CLASS_TRANSIENT && failure->attempts < MAX_AUTOMATIC_ATTEMPTS)
        *ret_retry_at = MAX(1, situation->now + pause * failure->attempts * failure->attempts - since);
    return error;
}

bool situation_is_settled(const Situation *situation)
{
    const Journal *journal = situation->journal;
    g_autoptr(Json) installed = node_json(situation->node, ANNOTATION_INSTALLED_DPUS);
    return !journal->transaction.phase && !journal->failure.target && !situation->refusal->error &&
           is_wanted(situation, journal->current.target ?: CONFIG_ADOPTED) &&
           journal_knows_installs(journal, installed) && !has_to_reboot(situation);
}

/* Start only once `progress` names the target. Before that, a revert sees Done and frees the slot in mid-update. */
static bool has_announced_target(const Situation *situation)
{
    g_autoptr(Progress) progress = progress_read(situation->node);
    return is_wanted(situation, progress->target);
}

static NextAction at(const Situation *situation, int64_t time, NextKind kind)
{
    return time <= situation->now ? (NextAction){.kind = kind} : (NextAction){.wake_at = time};
}

static bool is_answered(const Situation *situation)
{
    g_autofree char *request = g_strconcat(DRAIN_PREFIX, situation->journal->transaction.generation.id, NULL);
    return str_equal(situation->node->annotations[ANNOTATION_DESIRED_DRAIN], request) &&
           !node_drain_is_pending(situation->node);
}

static bool answer_is_for_drain(const Situation *situation)
{
    return situation->journal->transaction.needs.drain || effect_includes_drain(situation->node);
}

/* Someone has uncordoned the node since the answer, so pods may be back. */
static bool answer_is_void(const Situation *situation)
{
    return answer_is_for_drain(situation) && !situation->node->unschedulable;
}

bool situation_has_claimed_answer(const Situation *situation)
{
    g_autoptr(Progress) progress = progress_read(situation->node);
    return is_answered(situation) && progress->phase == PROGRESS_APPLYING;
}

bool situation_may_claim_answer(const Situation *situation)
{
    return is_gated(situation) && is_answered(situation) && !answer_is_void(situation) &&
           !node_is_held(situation->node) && !situation->node->deleting && !situation_has_claimed_answer(situation);
}

static NextAction after_prepare(const Situation *situation)
{
    if (!situation_needs_effect(situation))
        return (NextAction){.kind = NEXT_APPLY, .drained = is_alone(situation)};

    /* A repair can wait for days. Meanwhile someone may undo the drift, or the policy cease to repair it. */
    if (situation->repairing && is_gated(situation) && !is_answered(situation) && !slot_read(situation->node).held)
        return at(situation, situation->drift ? situation->repair_at : 0, NEXT_REPAIR);
    if (!is_answered(situation) || situation_may_claim_answer(situation))
        return (NextAction){0};
    /* Preparing again asks anew. */
    return answer_is_void(situation) ? (NextAction){.kind = NEXT_PREPARE}
                                     : (NextAction){.kind = NEXT_APPLY, .drained = answer_is_for_drain(situation)};
}

NextAction next_action(const Situation *situation)
{
    const Node *node = situation->node;
    const Journal *journal = situation->journal;
    /* This needs no API server: a rollback must work without one. */
    if (journal && journal->transaction.phase > PHASE_PREPARED) {
        bool rebooted = journal->transaction.phase == PHASE_REBOOTING &&
                        !str_equal(journal->transaction.boot_id, situation->boot_id);
        return at(situation, rebooted && !situation->stuck ? 0 : situation->resume_at, NEXT_RESUME);
    }
    if (!journal || !node || !node->annotations[ANNOTATION_CURRENT_CONFIG] ||
        !node->annotations[ANNOTATION_DESIRED_CONFIG] || node->deleting || node_is_held(node))
        return (NextAction){0};
    if (situation_is_prepared(situation))
        return after_prepare(situation);

    /* One request is finished before the next begins. A broken host stays drained until it is repaired. */
    if (node_wants_drain(node) ? !journal->failure.broken : node_drain_is_pending(node))
        return (NextAction){0};

    int64_t retry_at = 0;
    g_autoptr(GError) failure = situation_failure(situation, &retry_at);
    /* A mounted ConfigMap lags behind the Node, and that is no failure. */
    if (situation->hypershift && !str_equal(situation->offered, node->annotations[ANNOTATION_DESIRED_CONFIG]))
        return (NextAction){0};
    if (failure)
        return retry_at ? at(situation, retry_at, NEXT_PREPARE) : (NextAction){0};
    if (!situation_is_settled(situation) || situation->forced)
        return has_announced_target(situation) ? (NextAction){.kind = NEXT_PREPARE}
                                               : (NextAction){.prepares_soon = true};
    return situation->drift ? at(situation, situation->repair_at, NEXT_REPAIR) : (NextAction){0};
}
