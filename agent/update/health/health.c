/* SPDX-License-Identifier: Apache-2.0 */
#include "agent/update/health/health.h"

/* The Node comes last, since it is reached with the settings of the agent, which has to run first. */
static const HealthCheck *const checks[] = {&HEALTH_UNITS, &HEALTH_PCI, &HEALTH_COMMANDS, &HEALTH_NODE};

HealthBaseline *health_baseline(const Plan *plan, GError **error)
{
    g_autoptr(HealthBaseline) baseline = record_new(&HEALTH_BASELINE_RECORD);
    baseline->timeout = plan->policy->health_timeout;

    /* What an earlier try has left broken must not pass for the way that the host always was. */
    const Failure *failure = &plan->journal->failure;
    const HealthBaseline *earlier =
        failure->broken || str_equal(failure->target, plan->target->name) ? failure->baseline : NULL;
    for (size_t i = 0; plan->changes->len && i < G_N_ELEMENTS(checks); i++)
        if (!checks[i]->note(plan, earlier, baseline, error))
            return fail_prefix_null(error, "cannot tell how well the host is before the update: ");
    return g_steal_pointer(&baseline);
}

static bool check_all(HealthRound *round, GError **error)
{
    for (size_t i = 0; i < G_N_ELEMENTS(checks); i++)
        if (!checks[i]->check(round, error))
            return false;
    return true;
}

/* Given the PROBLEM of a round, which may be only the first of several. */
static GError *find_api_loss(HealthRound *round, const GError *problem)
{
    g_autoptr(GError) loss = error_code(problem) == ERROR_API_LOST ? g_error_copy(problem) : NULL;
    if (!loss && (HEALTH_NODE.check(round, &loss) || error_code(loss) != ERROR_API_LOST))
        return NULL;
    error_recode(&loss, ERROR_API_UNREACHABLE);
    return g_steal_pointer(&loss);
}

bool health_await(const Host *host, const HealthBaseline *baseline, HealthOccasion occasion, GError **error)
{
    int64_t started = g_get_monotonic_time();
    for (;;) {
        g_autoptr(GError) problem = NULL;
        HealthRound round = {host, baseline, occasion};
        if (!baseline || check_all(&round, &problem))
            return true;
        g_autoptr(GError) loss = occasion == HEALTH_AFTER_FLASH ? find_api_loss(&round, problem) : NULL;
        if (loss)
            return fail_with(error, &loss);
        int64_t elapsed = g_get_monotonic_time() - started;
        if (round.hopeless || elapsed >= baseline->timeout)
            return fail_with(error, &problem);
        g_usleep((gulong)CLAMP(elapsed / 30, 100 * MSEC, SECOND));
    }
}
