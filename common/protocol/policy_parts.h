/* SPDX-License-Identifier: Apache-2.0 */
/* The readers of a RolloutPolicy's sections. Each checks its part of SPEC, and fills in that part of POLICY. */
#pragma once

#include "common/protocol/budget.h"

typedef struct Policy Policy;

/* The protocol level that an agent needs. */
void policy_read_protocol(Policy *policy, Json *spec);
/* Budgets, topology, canary, windows and drains. */
G_GNUC_WARN_UNUSED_RESULT bool policy_read_pace(Policy *policy, Json *spec, GError **error);
/* WRITTEN is the spec as the user gave it, with the empty fields that SPEC lacks. */
void policy_find_caveats(Policy *policy, Json *written, Json *spec);
/* What agents act on: disruption, health, drift and reboot. */
G_GNUC_WARN_UNUSED_RESULT bool policy_read_host_part(Policy *policy, Json *spec, GError **error);
/* nodeMetadata and surge. */
G_GNUC_WARN_UNUSED_RESULT bool policy_read_lifecycle(Policy *policy, Json *spec, GError **error);

/* These leave their result as it is if the field is absent. */
G_GNUC_WARN_UNUSED_RESULT bool policy_read_duration(Json *spec, const char *section, const char *field,
                                                    int64_t *duration, GError **error);
G_GNUC_WARN_UNUSED_RESULT bool policy_read_budget(Json *json, const char *path, Budget *budget, GError **error);
