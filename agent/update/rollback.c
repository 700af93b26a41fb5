/* SPDX-License-Identifier: Apache-2.0 */
#include "agent/update/rollback.h"

#include "agent/update/health/health.h"
#include "agent/update/steps/kernel_arguments.h"
#include "agent/update/steps/packages.h"
#include "agent/update/steps/services.h"
#include "agent/update/steps/steps.h"

static bool has_only_disk_work(const Update *update)
{
    for (const Step *const *step = STEPS; *step; step++)
        if ((*step)->undo && !(*step)->on_disk_only && table_get(update->work, (*step)->name))
            return false;
    return true;
}

/* A failed trial boot has brought the old arguments back by itself. If they were all, the host is as it was. */
static bool fell_back_by_itself(const Update *update)
{
    g_autoptr(GError) finding = NULL;
    return table_size(update->work) == 1 &&
           kernel_arguments_are_on_trial(table_get(update->work, STEP_KERNEL_ARGUMENTS.name)) &&
           !phase_run_step(update, &STEP_KERNEL_ARGUMENTS, STEP_KERNEL_ARGUMENTS.verify, &finding) &&
           error_code(finding) == ERROR_NOT_IN_EFFECT;
}

/* Another reboot would undo nothing. */
static bool has_only_rebooted(const Transaction *transaction)
{
    return transaction->generation.requested_by && transaction->needs.changes == 1;
}

/* A rollback goes on past what fails. Each failure is logged, and the first is kept in *FIRST. */
static void note_undo_error(const Update *update, GError **first, GError **cause)
{
    log_failure(phase_log_fields(update), *cause);
    *first = *first ?: g_steal_pointer(cause);
    g_clear_error(cause);
}

static size_t count_steps(void)
{
    size_t count = 0;
    while (STEPS[count])
        count++;
    return count;
}

static void deactivate_steps(const Update *update, GError **undo_error)
{
    g_autoptr(GError) cause = NULL;
    for (size_t i = count_steps(); i-- > 0;)
        if (!phase_run_step(update, STEPS[i], STEPS[i]->deactivate, &cause))
            note_undo_error(update, undo_error, &cause);
}

static bool undo_steps(const Update *update, GError **error)
{
    for (size_t i = count_steps(); i-- > 0;)
        if ((!update->early || STEPS[i]->on_disk_only) && !phase_run_step(update, STEPS[i], STEPS[i]->undo, error))
            return fail_prefix(error, "cannot roll back: ");
    return true;
}

/* Puts the old files in effect, by what the host does now and did before the update. */
static void undo_actions(const Update *update, GError **undo_error)
{
    const Transaction *transaction = transaction_of(update);
    const Host *host = update->host;
    g_autoptr(GError) cause = NULL;
    if (!transaction->activated && transaction->commands_ran &&
        !actions_run_despite_failures(host, update->record->actions, ACTIONS_BEFORE_BOOT, &cause))
        note_undo_error(update, undo_error, &cause);
    if (!transaction->activated && !transaction->rebooted)
        return;

    bool booted_old_files = !transaction->activated || update->record->reboot;
    g_autoptr(Actions) actions =
        services_plan_undo(host, table_get(update->work, STEP_SERVICES.name), update->record->actions, &cause);
    if (!actions || (!booted_old_files && !health_plan_restarts(update->record->health, actions, &cause)))
        note_undo_error(update, undo_error, &cause);
    if (!actions_run_despite_failures(host, actions ? actions->list : update->record->actions,
                                      booted_old_files ? ACTIONS_AFTER_BOOT : ACTIONS_ALL, &cause))
        note_undo_error(update, undo_error, &cause);
}

static Outcome end_as_failed(const Update *update, const GError *undo_error, GError **error)
{
    Transaction *transaction = transaction_of(update);
    if (undo_error) {
        transaction->broken = true;
        str_take(&transaction->error->message,
                 g_strconcat(transaction->error->message, "; and after the rollback, ", undo_error->message, NULL));
    }
    log_write(LOG_NOTICE, phase_log_fields(update), "Rolled %s back.", phase_log_fields(update).target);
    journal_fail(update->journal);
    update->journal->failure.baseline = record_copy(&HEALTH_BASELINE_RECORD, update->record->health);
    return phase_save(update, error);
}

Outcome rollback_run(const Update *update, GError **error)
{
    Transaction *transaction = transaction_of(update);
    const HostHooks *hooks = update->record->hooks;
    g_autoptr(GError) undo_error = NULL;
    g_autoptr(GError) cause = NULL;
    /* With no reboot to come, the packages' scripts have been restarting services. */
    if (!transaction->activated && !update->record->reboot &&
        packages_are_changed(update->host->root, table_get(update->work, STEP_PACKAGES.name))) {
        transaction->activated = true;
        IGNORE_RESULT(phase_save(update, NULL));
    }
    if (!update->early && transaction->activated && !update->record->reboot)
        deactivate_steps(update, &undo_error);
    if (!undo_steps(update, error))
        return STUCK;
    bool disturbed = transaction->activated || transaction->rebooted || transaction->commands_ran;
    if (update->early)
        return disturbed || table_size(transaction->cards) || !has_only_disk_work(update) ||
                       (hooks && hooks->at[HOOK_POINT_AFTER_ROLLBACK]->len)
                   ? WAITING
                   : end_as_failed(update, NULL, error);

    Cards cards = {update->host, update->journal, update->target, update->progress};
    if (!cards_restore(&cards, &cause))
        note_undo_error(update, &undo_error, &cause);

    /* Undoing runs again after that reboot, because an image-based host comes back with another copy of /etc. */
    if (transaction->activated && update->record->reboot && !has_only_rebooted(transaction) &&
        !fell_back_by_itself(update)) {
        if (transaction->commands_ran &&
            !actions_run_despite_failures(update->host, update->record->actions, ACTIONS_BEFORE_BOOT, &cause))
            note_undo_error(update, &undo_error, &cause);
        phase_set(update, PHASE_REBOOTING);
        return phase_save(update, error);
    }

    disturbed |= transaction->hooks->len || error_code(transaction->error) == ERROR_UNHEALTHY;
    undo_actions(update, &undo_error);
    if (!phase_run_hooks(update, HOOK_POINT_AFTER_ROLLBACK, &cause) ||
        (disturbed && !undo_error &&
         !health_await(update->host, update->record->health, HEALTH_AFTER_ROLLBACK, &cause)))
        note_undo_error(update, &undo_error, &cause);
    return end_as_failed(update, undo_error, error);
}
