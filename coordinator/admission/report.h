/* SPDX-License-Identifier: Apache-2.0 */
/* How a node, a pool and a DPUSet are doing, and why. Pure; the objects' status and refitctl both come from here. */
#pragma once

#include "coordinator/admission/gate.h"

typedef enum {
    STANDING_UPDATED,
    STANDING_UPDATING,
    STANDING_QUEUED,  /* it waits its turn behind nodes that are moving */
    STANDING_BLOCKED, /* no progress, though nothing has failed */
    STANDING_FAILED,
    STANDING_UNMANAGED,
} Standing;

typedef struct {
    Standing standing;
    Reason reason;
    char *code; /* the reason's name, or the phase of a node that is updating */
    char *message;
    int64_t since; /* or 0 */
    bool retryable;
    const char *advice; /* as in Wait */
} Verdict;

extern const char *const STANDING_NAMES[];
const char *standing_name(Standing standing);

Verdict report_node(const Usage *usage, const FleetNode *node, bool explain);
void verdict_done(Verdict *verdict);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Verdict, verdict_done)

/* Whether a rollout has work left on it, if only work that is paused. */
bool report_is_unfinished(const FleetNode *node);

/* Whether the failure that has stalled it is one that is tried again by itself. */
bool report_is_transient(const Usage *usage, const FleetNode *node);

/* A pool's or a policy's nodes, or a DPUSet's cards. */
typedef struct {
    size_t total;
    size_t updated;
    size_t ready;
    size_t unavailable;
    size_t degraded;
    size_t updating;
    size_t outdated;      /* cards that OnDelete leaves at an earlier target */
    size_t missing;       /* cards that have a DPU, and are not on their hosts */
    size_t strays;        /* see fleet_stray_devices() */
    size_t forcing_drain; /* see card_may_force_drain() */
    size_t overlapping;
    const FleetNode *failed; /* the first by name of each */
    const FleetNode *blocked;
    const FleetNode *moving;
    const FleetNode *stalled; /* what it is to run has failed, there or elsewhere, or is invalid */
    const FleetNode *unfinished;
    const Object *stray;
    const DpuSet *rival;
    int stalled_weight;
} Summary;

/* With the cards that are not where they should be. */
static inline size_t report_expected(const Summary *summary)
{
    return summary->total + summary->missing + summary->strays;
}

Summary report_pool(const Fleet *fleet, const Usage *usage, const Pool *pool);
Summary report_set(const Fleet *fleet, const Usage *usage, const DpuSet *set);
Summary report_policy(const Fleet *fleet, const Usage *usage, const FleetPolicy *policy);

/* Upstream's name for the phase of a card's DPU, and for "Error", the cause. */
const char *report_card_phase(const FleetNode *node, const Card *card, Wait **ret_problem);
