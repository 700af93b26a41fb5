/* SPDX-License-Identifier: Apache-2.0 */
/* What the agent says on its Node. */
#include "agent/situation.h"

#include "agent/boot_report.h"
#include "agent/timings.h"
#include "common/protocol/progress.h"
#include "common/util/text.h"

static Progress *describe_agent(const Situation *situation)
{
    Progress *progress = progress_new();
    progress->protocol = PROTOCOL_LEVEL;
    boot_report_fill(situation, progress);
    progress->returned = situation->had_slot && !node_has_had_slot(situation->node);
    return progress;
}

/* A Node that was deleted and has registered again gets its annotations back from the journal. */
static void adopt(const Situation *situation, Json *patch)
{
    const Node *node = situation->node;
    const Journal *journal = situation->journal;
    bool under_way = journal->transaction.phase > (situation->changing ? PHASE_NONE : PHASE_PREPARED);
    const Generation *desired = under_way ? &journal->transaction.generation : &journal->current;
    json_set(json_at(patch, "metadata"), "resourceVersion", json_text(node->version));
    node_patch_annotation(node, patch, ANNOTATION_CURRENT_CONFIG, node->annotations[ANNOTATION_CURRENT_CONFIG] ?: journal->current.config ?: CONFIG_ADOPTED);
    if (!node->annotations[ANNOTATION_CURRENT_CONFIG])
        node_patch_annotation(node, patch, ANNOTATION_CURRENT_VALUES, journal->current.values);
    bool has_work = under_way || (node->annotations[ANNOTATION_DESIRED_CONFIG] && !situation_is_settled(situation));
    node_patch_annotation(node, patch, ANNOTATION_STATE, has_work ? STATE_WORKING : STATE_DONE);
    if (node->annotations[ANNOTATION_DESIRED_CONFIG])
        return;
    /* In this patch already: the coordinator admits a new node at once, and would take its agent for the oldest. */
    g_autoptr(Progress) progress = describe_agent(situation);
    if (!journal->transaction.phase && !journal->failure.target) {
        progress->target = g_strdup(journal->current.target ?: CONFIG_ADOPTED);
        progress->phase = PROGRESS_DONE;
    }
    progress_write(progress, node, patch);
    node_patch_annotation(node, patch, ANNOTATION_DESIRED_CONFIG, desired->config ?: CONFIG_ADOPTED);
    node_patch_annotation(node, patch, ANNOTATION_DESIRED_VALUES, desired->values);
    node_patch_annotation(node, patch, ANNOTATION_DESIRED_DPUS, desired->dpus);
}

/* Returns whether a request is open afterwards. */
static bool patch_drain_request(const Situation *situation, Json *patch)
{
    const Node *node = situation->node;
    const Journal *journal = situation->journal;
    g_autofree char *request = NULL;
    /* HyperShift's drainer answers whatever request it finds at its end, so there none is ever replaced. */
    if (situation->changing || journal->transaction.phase > PHASE_PREPARED || node_is_held(node) ||
        (situation->hypershift && node_drain_is_pending(node)))
        request = NULL;
    else if (situation_is_prepared(situation) && situation_needs_effect(situation))
        request = g_strconcat(DRAIN_PREFIX, journal->transaction.generation.id, NULL);
    else if (node_wants_drain(node) && !journal->failure.broken)
        request =
            g_strconcat(UNCORDON_PREFIX, node->annotations[ANNOTATION_DESIRED_DRAIN] + strlen(DRAIN_PREFIX), NULL);

    /* A restored Node has its cordon but not the request behind it, and a broken host must keep both. */
    else if (journal->failure.broken && node->annotations[ANNOTATION_EFFECT] &&
             !node->annotations[ANNOTATION_DESIRED_DRAIN])
        request = g_strdup_printf(DRAIN_PREFIX "%016jx", (uintmax_t)journal->failure.time);
    if (request)
        node_patch_annotation(node, patch, ANNOTATION_DESIRED_DRAIN, request);
    return request || node_wants_drain(node) || node_drain_is_pending(node);
}

static Json *current_cards(const Journal *journal, GPtrArray *drifted)
{
    Json *cards = json_map();
    MAP_FOREACH (const CardRecord, serial, record, journal->cards)
        if (record->install || record->dirty)
            json_set(cards, serial,
                     json_of("target", json_text(record->target), "version", json_text(record->version), "broken",
                             record->dirty ? json_flag(true) : NULL, "drifted",
                             drifted && array_has_string(drifted, serial) ? json_flag(true) : NULL));
    return cards;
}

static GError *find_failure(const Situation *situation, bool *ret_retryable)
{
    int64_t retry_at = 0;
    const GError *known = situation->stuck ?: situation->journal->transaction.error;
    GError *failure = known ? g_error_copy(known) : situation_failure(situation, &retry_at);
    if (!failure && situation->drift && situation_is_settled(situation))
        failure = g_error_copy(situation->drift);
    *ret_retryable = failure && error_code_class(error_code(failure)) == ERROR_CLASS_TRANSIENT;
    return failure;
}

static void patch_failure(const Situation *situation, Json *patch, const GError *failure)
{
    const Node *node = situation->node;
    g_autofree char *text = error_text(failure);
    g_autofree char *reason = text_printable(text, MAX_REASON_LENGTH);
    bool unreconcilable = !situation->hypershift && !(situation->drift && situation_is_settled(situation)) &&
                          error_code_class(error_code(failure)) == ERROR_CLASS_UNRECONCILABLE;
    node_patch_annotation(node, patch, ANNOTATION_STATE, unreconcilable ? STATE_UNRECONCILABLE : STATE_DEGRADED);
    node_patch_annotation(node, patch, ANNOTATION_REASON, reason);
}

static void describe_transaction(const Situation *situation, Progress *progress)
{
    const Transaction *transaction = &situation->journal->transaction;
    static const ProgressPhase phases[PHASE_COUNT] = {
        [PHASE_PREPARED] = PROGRESS_PREPARED,         [PHASE_APPLYING] = PROGRESS_APPLYING,
        [PHASE_FLASHING] = PROGRESS_FLASHING,         [PHASE_ACTIVATING] = PROGRESS_ACTIVATING,
        [PHASE_REBOOTING] = PROGRESS_REBOOTING,       [PHASE_VERIFYING] = PROGRESS_VERIFYING,
        [PHASE_ROLLING_BACK] = PROGRESS_ROLLING_BACK,
    };
    bool draining = transaction->phase == PHASE_PREPARED && situation_needs_effect(situation);
    record_set_text(&progress->target, transaction->generation.target);
    progress->phase = draining ? PROGRESS_DRAINING : phases[transaction->phase];
    progress->needs = record_copy(&NEEDS_RECORD, &transaction->needs);
    progress->waiting = wait_copy(transaction->waiting);
    progress->since = transaction->since;
    if (draining && situation->drift && !situation->forced &&
        str_equal(transaction->generation.target, situation->journal->current.target))
        progress->drift = text_printable(situation->drift->message, MAX_REASON_LENGTH);
    MAP_FOREACH (const CardJob, serial, job, transaction->cards)
        g_hash_table_insert(progress->cards, g_strdup(serial), g_strdup(card_job_phase_name(job)));
}

void status_patch(const Situation *situation, Json *patch)
{
    const Node *node = situation->node;
    const Journal *journal = situation->journal;
    if (!journal) {
        patch_failure(situation, patch, situation->stuck);
        return;
    }
    g_autoptr(Json) cards = current_cards(journal, situation_is_settled(situation) ? situation->drifted_cards : NULL);
    node_patch_json(node, patch, ANNOTATION_CURRENT_DPUS, cards);
    if (!node->annotations[ANNOTATION_CURRENT_CONFIG] || !node->annotations[ANNOTATION_DESIRED_CONFIG]) {
        adopt(situation, patch);
        return;
    }

    g_autoptr(Progress) progress = describe_agent(situation);
    progress->target = node_target_name(node);
    g_autoptr(GError) failure = find_failure(situation, &progress->retryable);
    bool requesting = patch_drain_request(situation, patch);
    /* After a revert, Done would free the slot under a worker that still has the other target. */
    bool outdated_worker = situation->preparing && !str_equal(situation->preparing, progress->target);
    bool settled = situation_is_settled(situation) && !situation->changing && !outdated_worker;
    /* HyperShift expects Done together with the request to uncordon. */
    bool done = settled && (!requesting || situation->hypershift);

    if (journal->transaction.phase > PHASE_PREPARED || situation_is_prepared(situation))
        describe_transaction(situation, progress);
    else
        progress->phase = done                  ? PROGRESS_DONE
                          : failure && !settled ? PROGRESS_FAILED
                          : settled             ? PROGRESS_RELEASING
                          : situation->changing ? PROGRESS_APPLYING
                                                : PROGRESS_PREPARING;
    /* Conditional, so that either this or the coordinator's withdrawal of the answer takes effect, never both. */
    bool claims = progress->phase == PROGRESS_DRAINING && situation_may_claim_answer(situation);
    if (claims)
        json_set(json_at(patch, "metadata"), "resourceVersion", json_text(node->version));
    if (claims || (progress->phase == PROGRESS_DRAINING && situation_has_claimed_answer(situation)))
        progress->phase = PROGRESS_APPLYING;
    if (situation->obstacle)
        wait_replace(&progress->waiting, wait_new(REASON_BUSY, "%s", situation->obstacle));
    progress->failed_before = !failure && str_equal(journal->failure.target, progress->target);
    progress->took = timings_of(journal);
    progress->broken = journal->failure.broken;
    progress->failure = failure ? reason_of_error(failure) : REASON_NONE;
    progress->new_reading = situation->new_reading ? text_printable(situation->new_reading, MAX_REASON_LENGTH) : NULL;
    progress_write(progress, node, patch);

    node_patch_annotation(node, patch, ANNOTATION_POST_CONFIG_ACTION,
                          journal->transaction.phase == PHASE_REBOOTING ? "Rebooting" : "");
    bool says_current = done || (failure && journal->current.config);
    if (says_current) {
        node_patch_annotation(node, patch, ANNOTATION_CURRENT_CONFIG, journal->current.config ?: CONFIG_ADOPTED);
        node_patch_annotation(node, patch, ANNOTATION_CURRENT_VALUES, journal->current.values);
    }
    /* Those of an open update show before its drain, so that the coordinator can stop a host whose image's tag has
     * moved. */
    if (journal->transaction.phase || says_current)
        node_patch_annotation(node, patch, ANNOTATION_PACKAGE_VERSIONS,
                              journal->transaction.phase ? journal->transaction.generation.versions
                                                         : journal->current.versions);
    if (failure) {
        patch_failure(situation, patch, failure);
        return;
    }
    node_patch_annotation(node, patch, ANNOTATION_STATE, done ? STATE_DONE : STATE_WORKING);
    node_patch_annotation(node, patch, ANNOTATION_REASON, "");
}
