/* SPDX-License-Identifier: Apache-2.0 */
#include "agent/update/phase.h"

#include "agent/update/hooks.h"
#include "agent/update/steps/steps.h"
#include "agent/update/store/failure_log.h"

LogFields phase_log_fields(const Update *update)
{
    return (LogFields){.target = transaction_of(update)->generation.target,
                       .phase = phase_name(transaction_of(update)->phase)};
}

bool phase_run_step(const Update *update, const Step *step, StepFunction function, GError **error)
{
    const void *work = table_get(update->work, step->name);
    return !function || !work ||
           function((StepContext){update->host, transaction_of(update)->generation.id, work,
                                  transaction_of(update)->notices, transaction_of(update)->foreign_changes},
                    error);
}

bool phase_run_steps(const Update *update, size_t member, GError **error)
{
    for (const Step *const *step = STEPS; *step; step++)
        if (!phase_run_step(update, *step, *(const StepFunction *)(const void *)((const char *)*step + member), error))
            return false;
    return true;
}

bool phase_run_hooks(const Update *update, HookPoint point, GError **error)
{
    return hooks_run(update->host, update->journal, update->record->hooks, point, error);
}

Outcome phase_save(const Update *update, GError **error)
{
    bool saved = journal_save(update->host->root, update->journal, error);
    /* Now, since the rollback restarts the unit that has failed, or the host. */
    if (transaction_of(update)->error)
        failure_log_save(update->host, transaction_of(update));
    return saved ? GOING_ON : STUCK;
}

void phase_set(const Update *update, Phase phase)
{
    Transaction *transaction = transaction_of(update);
    transaction_clock_phase(transaction);
    transaction->phase = phase;
    transaction->reboot_requested = 0;
    wait_replace(&transaction->waiting, NULL);
}
