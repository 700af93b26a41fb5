/* SPDX-License-Identifier: Apache-2.0 */
/* The things that health looks at. A new one is a HealthCheck, and a line in health.c. */
#pragma once

#include "agent/update/plan/plan.h"

typedef enum {
    HEALTH_AFTER_UPDATE,
    /* The network may run through the card. Without the API server, this fails at once: ERROR_API_UNREACHABLE. */
    HEALTH_AFTER_FLASH,
    HEALTH_AFTER_ROLLBACK, /* only the host itself is checked */
} HealthOccasion;

typedef struct {
    const Host *host;
    const HealthBaseline *baseline;
    HealthOccasion occasion;
    bool hopeless; /* set by a check whose failure no waiting will end */
} HealthRound;

typedef struct {
    /* Adds to BASELINE what is well now, and what was well in EARLIER, which may be NULL. */
    G_GNUC_WARN_UNUSED_RESULT bool (*note)(const Plan *plan, const HealthBaseline *earlier, HealthBaseline *baseline,
                                           GError **error);
    G_GNUC_WARN_UNUSED_RESULT bool (*check)(HealthRound *round, GError **error);
} HealthCheck;

extern const HealthCheck HEALTH_UNITS, HEALTH_PCI, HEALTH_COMMANDS, HEALTH_NODE;

/* When the kubelet or its runtime last started, by the wall clock; 0 if BASELINE has none of them that runs. */
G_GNUC_WARN_UNUSED_RESULT bool health_find_kubelet_start(const HealthBaseline *baseline, int64_t *ret_time,
                                                         GError **error);

/* Whether PLAN restarts, reboots or resets anything. If not, only the policy's own checks are made. */
static inline bool health_is_at_stake(const Plan *plan)
{
    return actions_disturb(&plan->actions) || plan->disturbs_packages || table_size(plan->cards);
}
