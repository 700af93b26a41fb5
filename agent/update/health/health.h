/* SPDX-License-Identifier: Apache-2.0 */
/* Health is judged against the time before the update: what was broken then is not held against it. */
#pragma once

#include "agent/update/health/check.h"

/* Before the drain: whether the host has the programs of the policy's commands, or may get them with PLAN. */
G_GNUC_WARN_UNUSED_RESULT bool health_check_programs(const Plan *plan, GError **error);

/*
 * Just before Apply: what is well now, and what was before an earlier try that failed. It is an error if that cannot
 * be found out.
 */
G_GNUC_WARN_UNUSED_RESULT HealthBaseline *health_baseline(const Plan *plan, GError **error);

/* Waits until all is well again, or fails with the first thing that is not within the timeout. BASELINE may be NULL. */
G_GNUC_WARN_UNUSED_RESULT bool health_await(const Host *host, const HealthBaseline *baseline, HealthOccasion occasion,
                                            GError **error);

/* How to reach the Node: as the running agent does, else as in BASELINE, which may be NULL. NULL with neither. */
ApiAccess *health_find_api(const Host *host, const HealthBaseline *baseline);
/* For a rollback: adds a restart of each service that ran before the update, and is down now. */
G_GNUC_WARN_UNUSED_RESULT bool health_plan_restarts(const HealthBaseline *baseline, Actions *actions, GError **error);
