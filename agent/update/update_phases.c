/* SPDX-License-Identifier: Apache-2.0 */
/* A transaction from Applying to its end. Each phase does its work and names the next; the journal is saved between. */
#include "agent/update/devices/cards.h"
#include "agent/update/health/health.h"
#include "agent/update/host/logind.h"
#include "agent/update/host/pods.h"
#include "agent/update/host/systemd.h"
#include "agent/update/kexec_reboot.h"
#include "agent/update/rollback.h"
#include "agent/update/steps/packages.h"
#include "agent/update/steps/steps.h"

enum {
    MAX_UNPLANNED_BOOTS = 2
};

/* Says, in the journal and so on the Node, why the transaction cannot go on. It takes WAIT. */
static Outcome set_waiting(const Update *update, Wait *wait)
{
    Transaction *transaction = transaction_of(update);
    g_autofree char *before = wait_to_text(transaction->waiting);
    g_autofree char *text = wait_to_text(wait);
    wait_replace(&transaction->waiting, wait);
    if (!str_equal(text, before)) {
        log_write(LOG_NOTICE, phase_log_fields(update), "%s.", text);
        IGNORE_RESULT(phase_save(update, NULL));
    }
    return WAITING;
}

static int open_generation(const Update *update)
{
    g_autofree char *path = store_generation_path(transaction_of(update)->generation.id);
    return root_open(update->host->root, path, O_RDONLY | O_DIRECTORY, 0);
}

/* Undoing goes ahead even if the journal cannot be written. */
static Outcome start_rollback(const Update *update, const GError *cause)
{
    log_failure(phase_log_fields(update), cause);
    record_set_error(&transaction_of(update)->error, cause);
    phase_set(update, PHASE_ROLLING_BACK);
    auto_fd generation = phase_save(update, NULL) == STUCK ? open_generation(update) : -1;
    if (generation >= 0 && unlinkat(generation, GENERATION_FORWARD, 0) == 0)
        fsync(generation);
    return GOING_ON;
}

static Outcome enter(const Update *update, Phase phase)
{
    g_autoptr(GError) error = NULL;
    phase_set(update, phase);
    return phase_save(update, &error) == GOING_ON ? GOING_ON : start_rollback(update, error);
}

static Outcome commit(const Update *update, GError **error)
{
    g_autoptr(GError) cause = NULL;
    if (!RUN_STEPS(update, commit, &cause))
        return start_rollback(update, cause);
    journal_commit(update->journal, update->target->rolls_back);
    if (phase_save(update, &cause) == GOING_ON)
        return GOING_ON;

    /* A commit counts only once it is on disk. */
    g_autoptr(Journal) stored = journal_load(update->host->root, error);
    if (!stored)
        return STUCK;
    Journal unsaved = *update->journal;
    *update->journal = *stored;
    *stored = unsaved;
    return transaction_of(update)->phase ? start_rollback(update, cause) : GOING_ON;
}

static bool follow_boot_up(const Update *update, GError **error)
{
    Transaction *transaction = transaction_of(update);
    const GPtrArray *actions = update->record->actions;
    if (!transaction->rebooted || transaction->boot_followed_up || !actions->len)
        return true;
    /* The first release rebooted without running the commands, so services have started with the old results. */
    bool commands_due = actions_include_commands(actions) && !transaction->commands_ran;
    transaction->commands_ran |= commands_due;
    transaction->boot_followed_up =
        actions_run(update->host, actions, commands_due ? ACTIONS_ALL : ACTIONS_AFTER_BOOT, error);
    return transaction->boot_followed_up && phase_save(update, error) == GOING_ON;
}

static Outcome verify(const Update *update, GError **error)
{
    g_autoptr(GError) cause = NULL;
    if (!follow_boot_up(update, &cause) || !phase_run_hooks(update, HOOK_POINT_AFTER_APPLY, &cause))
        return start_rollback(update, cause);

    /* Health first: it shows what went wrong at boot, and a service may overwrite a file when it starts. */
    HealthOccasion occasion = table_size(transaction_of(update)->cards) ? HEALTH_AFTER_FLASH : HEALTH_AFTER_UPDATE;
    if (health_await(update->host, update->record->health, occasion, &cause) && RUN_STEPS(update, verify, &cause))
        return commit(update, error);
    if (occasion != HEALTH_AFTER_FLASH || error_code(cause) != ERROR_API_UNREACHABLE)
        return start_rollback(update, cause);
    if (!transaction_of(update)->waiting)
        log_failure(phase_log_fields(update), cause);
    return set_waiting(
        update,
        wait_new(REASON_WAITING_FOR_API,
                 "the API server is out of reach since the cards were changed, and the network may run through them"));
}

static Cards cards_of(const Update *update)
{
    return (Cards){update->host, update->journal, update->target, update->progress};
}

static Outcome flash(const Update *update)
{
    Cards cards = cards_of(update);
    Reset reset = RESET_NONE;
    g_autoptr(GError) cause = NULL;
    if (!cards_advance(&cards, &reset, &cause))
        return start_rollback(update, cause);
    transaction_of(update)->reset = reset;
    return enter(update, PHASE_ACTIVATING);
}

/* An offline root is not booted by Refit, so there is no trial: an image build just gets the result. */
static Outcome commit_unbooted(const Update *update, GError **error)
{
    g_autoptr(GError) cause = NULL;
    if (!phase_run_hooks(update, HOOK_POINT_AFTER_APPLY, &cause))
        return start_rollback(update, cause);
    for (const Step *const *step = STEPS; *step; step++)
        if ((*step)->on_disk_only && !phase_run_step(update, *step, (*step)->verify, &cause))
            return start_rollback(update, cause);
    return commit(update, error);
}

static bool has_live_work(const Update *update)
{
    for (const Step *const *step = STEPS; *step; step++)
        if ((*step)->activate && table_get(update->work, (*step)->name))
            return true;
    return update->record->actions->len;
}

/* The journal says so first, so that a rollback runs the commands again whatever became of them. */
static bool run_actions(const Update *update, ActionScope scope, GError **error)
{
    Transaction *transaction = transaction_of(update);
    transaction->commands_ran |= actions_include_commands(update->record->actions);
    transaction->activated |= scope == ACTIONS_ALL;
    if (!transaction->commands_ran && scope != ACTIONS_ALL)
        return true;
    return phase_save(update, error) == GOING_ON && (scope != ACTIONS_ALL || RUN_STEPS(update, activate, error)) &&
           actions_run(update->host, update->record->actions, scope, error);
}

static Outcome activate(const Update *update, GError **error)
{
    Transaction *transaction = transaction_of(update);
    g_autoptr(GError) cause = NULL;
    if (transaction->reset || (update->record->reboot && !transaction->rebooted)) {
        if (!transaction->rebooted && !run_actions(update, ACTIONS_BEFORE_BOOT, &cause))
            return start_rollback(update, cause);
        if (update->host->root->offline && !transaction->may_reboot && !transaction->reset)
            return commit_unbooted(update, error);
        if (update->journal->reboots >= UPDATE_MAX_REBOOTS)
            error_set(&cause, ERROR_REBOOT_LIMIT, "the host has rebooted %d times for this target", UPDATE_MAX_REBOOTS);
        if (cause || !RUN_STEPS(update, arm, &cause))
            return start_rollback(update, cause);
        update->journal->reboots++;
        return enter(update, PHASE_REBOOTING);
    }

    if (!transaction->rebooted && has_live_work(update))
        return run_actions(update, ACTIONS_ALL, &cause) ? enter(update, PHASE_VERIFYING)
                                                        : start_rollback(update, cause);
    /* Not saved: a restart would only find again that there is nothing to activate. */
    phase_set(update, PHASE_VERIFYING);
    return GOING_ON;
}

static Wait *reason_to_wait(const Update *update, Reset reset)
{
    const Transaction *transaction = transaction_of(update);
    const Host *host = update->host;
    bool may_reset = transaction->may_reboot && transaction->drained;
    if (reset == RESET_POWER_CYCLE && !(may_reset && runner_is_named(&host->runner, TOOL_POWER_CYCLE)))
        return wait_new(REASON_POWER_CYCLE_REQUIRED, "a card loads its firmware only after a power cycle%s",
                        transaction->drained ? "; do one, or set --power-cycle-command"
                                             : ", and the host is not drained");
    if (reset && !may_reset)
        return wait_new(REASON_POWER_CYCLE_REQUIRED,
                        "a card needs a reset of the host, which Refit may not do here; power-cycle it");
    if (!transaction->may_reboot && !transaction->error)
        return wait_new(REASON_REBOOT_REQUIRED, "the update takes effect, and is verified, at the next boot");
    if (!reset && host->root->offline && !runner_is_named(&host->runner, TOOL_REBOOT))
        return wait_new(REASON_REBOOT_REQUIRED, "under --root only --reboot-command reboots");
    return NULL;
}

static bool request_reboot(const Update *update, Reset reset, GError **error)
{
    Cards cards = cards_of(update);
    if (systemd_manages(update->host->root) && !logind_check_inhibitors(error))
        return false;
    log_write(LOG_NOTICE, phase_log_fields(update), "%s%s.", reset ? RESET_NAMES[reset] : "Rebooting",
              transaction_of(update)->error ? " to roll back" : "");
    if (reset)
        return cards_reset_host(&cards, reset, error);
    bool by_kexec = false;
    if (!kexec_reboot(update, &by_kexec, error) || by_kexec)
        return by_kexec;
    if (runner_is_named(&update->host->runner, TOOL_REBOOT))
        return host_run(update->host, STRV(TOOL_REBOOT), 10 * MINUTE, NULL, error);
    return logind_reboot(error);
}

/* Only another boot id proves a reboot. Returns whether there was one. */
static bool notice_boot(const Update *update)
{
    Transaction *transaction = transaction_of(update);
    g_autofree char *boot_id = root_boot_id(update->host->root);
    if (str_empty(boot_id) || str_equal(boot_id, transaction->boot_id))
        return false;
    str_take(&transaction->boot_id, g_steal_pointer(&boot_id));

    if (transaction->phase == PHASE_REBOOTING) {
        transaction->activated = !transaction->error;
        transaction->rebooted = true;
        transaction->reset = RESET_NONE;
        phase_set(update, transaction->error               ? PHASE_ROLLING_BACK
                          : table_size(transaction->cards) ? PHASE_FLASHING
                                                           : PHASE_VERIFYING);
    } else if (transaction->phase != PHASE_ROLLING_BACK && transaction->phase != PHASE_APPLYING) {
        transaction->activated = true;
        if (transaction->phase != PHASE_FLASHING && ++transaction->unplanned_boots >= MAX_UNPLANNED_BOOTS) {
            g_autoptr(GError) cause =
                g_error_new(REFIT_ERROR, ERROR_UNHEALTHY, "the host restarted by itself %d times with the new config",
                            MAX_UNPLANNED_BOOTS);
            start_rollback(update, cause);
        }
    } else if (packages_are_changed(update->host->root, table_get(update->work, STEP_PACKAGES.name))) {
        /* Unlike files, packages cannot be put back before services start. */
        transaction->activated = true;
    }
    IGNORE_RESULT(phase_save(update, NULL));
    return true;
}

static Outcome reboot_host(const Update *update, GError **error)
{
    Transaction *transaction = transaction_of(update);
    Reset reset = transaction->error ? RESET_NONE : transaction->reset;
    Wait *waiting = reason_to_wait(update, reset);
    if (waiting)
        return set_waiting(update, waiting);
    if (ABS(g_get_real_time() - transaction->reboot_requested) < UPDATE_REBOOT_PATIENCE)
        return WAITING;
    g_autoptr(ApiAccess) api = health_find_api(update->host, update->record->health);
    waiting = api && transaction->drained && !transaction->error
                  ? pods_check_gone(update->host, api->kubeconfig, api->node)
                  : NULL;
    if (waiting)
        return set_waiting(update, waiting);

    g_autoptr(GError) cause = NULL;
    bool requested = request_reboot(update, reset, &cause);
    if (notice_boot(update))
        return GOING_ON;
    if (!requested && error_code(cause) == ERROR_BUSY)
        return set_waiting(update, wait_new(REASON_REBOOT_INHIBITED, "%s", cause->message));
    if (!requested && transaction->error) {
        g_propagate_error(error, g_steal_pointer(&cause));
        return STUCK;
    }
    if (!requested)
        return start_rollback(update, cause);
    transaction->reboot_requested = g_get_real_time();
    wait_replace(&transaction->waiting, NULL);
    IGNORE_RESULT(phase_save(update, NULL));
    return WAITING;
}

static Outcome run_phase(const Update *update, GError **error)
{
    Phase phase = transaction_of(update)->phase;
    g_autoptr(GError) cause = NULL;
    if (phase == PHASE_APPLYING) {
        error_set(&cause, ERROR_INTERRUPTED, "the update was cut short while it switched files");
        return start_rollback(update, cause);
    }
    if (phase == PHASE_ROLLING_BACK)
        return rollback_run(update, error);
    if (transaction_of(update)->rebooted && phase != PHASE_REBOOTING && !RUN_STEPS(update, booted, &cause))
        return start_rollback(update, cause);
    if (update->early)
        return WAITING;
    return phase == PHASE_FLASHING     ? flash(update)
           : phase == PHASE_ACTIVATING ? activate(update, error)
           : phase == PHASE_REBOOTING  ? reboot_host(update, error)
                                       : verify(update, error);
}

static bool run_phases(const Update *update, GError **error)
{
    Outcome outcome = GOING_ON;
    while (outcome == GOING_ON && transaction_of(update)->phase > PHASE_PREPARED)
        outcome = run_phase(update, error);
    return outcome != STUCK;
}

bool update_apply(Update *update, GError **error)
{
    Transaction *transaction = transaction_of(update);
    g_autoptr(GError) cause = NULL;
    if (!phase_run_hooks(update, HOOK_POINT_BEFORE_APPLY, &cause) || !RUN_STEPS(update, apply, &cause))
        start_rollback(update, cause);
    else if (table_size(transaction->cards) || update->record->reboot || has_live_work(update))
        enter(update, table_size(transaction->cards) ? PHASE_FLASHING : PHASE_ACTIVATING);
    else
        phase_set(update, PHASE_VERIFYING);
    return run_phases(update, error);
}

static bool load_work(Update *update, GError **error)
{
    g_clear_pointer(&update->work, g_hash_table_unref);
    update->work = table_new(record_free);
    for (const Step *const *step = STEPS; *step; step++) {
        Json *json = json_at(update->record->work, (*step)->name);
        if (!json || !(*step)->work_type)
            continue;
        void *work = record_from_json((*step)->work_type, json, ERROR_JOURNAL_DAMAGED, error);
        if (!work)
            return fail_prefix(error, "the open update's record of %s is damaged: ", (*step)->name);
        g_hash_table_insert(update->work, g_strdup((*step)->name), work);
    }
    /* It could be neither verified nor undone. */
    JSON_FOREACH_MEMBER (name, work, update->record->work)
        if (!table_get(update->work, name))
            return fail(error, ERROR_JOURNAL_DAMAGED,
                        "the open update has a step \"%s\" that this release does not know; let the release that began "
                        "it finish it",
                        name);
    return true;
}

static bool load_transaction(Update *update, GError **error)
{
    const Root *root = update->host->root;
    const char *id = transaction_of(update)->generation.id;
    record_free(update->record);
    record_free(update->target);
    update->record = generation_record_load(root, id, error);
    update->target = update->record ? target_load(root, id, error) : NULL;
    return update->target && load_work(update, error);
}

bool update_resume(Update *update, GError **error)
{
    if (transaction_of(update)->phase <= PHASE_PREPARED)
        return true;
    if (!load_transaction(update, error))
        return false;
    notice_boot(update);

    auto_fd generation = open_generation(update);
    if (!transaction_of(update)->error && faccessat(generation, GENERATION_FORWARD, F_OK, 0) < 0 && errno == ENOENT) {
        g_autoptr(GError) cause = g_error_new_literal(
            REFIT_ERROR, ERROR_INTERRUPTED, "the update was turned back while its journal could not be written");
        start_rollback(update, cause);
    }
    return run_phases(update, error);
}

bool update_withdraw(Update *update, GError **error)
{
    const Transaction *transaction = transaction_of(update);
    if (transaction->phase != PHASE_REBOOTING || transaction->may_reboot || transaction->activated ||
        table_size(transaction->cards))
        return true;
    if (!load_transaction(update, error))
        return false;
    g_autoptr(GError) cause =
        g_error_new_literal(REFIT_ERROR, ERROR_ROLLED_BACK, "withdrawn before the reboot that it waited for");
    start_rollback(update, cause);
    return run_phases(update, error);
}

bool update_give_up(Update *update, GError **error)
{
    const Transaction *transaction = transaction_of(update);
    if (!transaction_poll_delay(transaction) || transaction->error)
        return true;
    if (!load_transaction(update, error))
        return false;
    g_autoptr(GError) cause =
        g_error_new_literal(REFIT_ERROR, ERROR_ROLLED_BACK, "rolled back on the host with refitctl, while it waited");
    start_rollback(update, cause);
    return run_phases(update, error);
}
