/* SPDX-License-Identifier: Apache-2.0 */
/* The start of a transaction: plan, stage, and the journal entry after which the host may change. */
#include "agent/update/update.h"

#include "agent/update/files/stage.h"
#include "agent/update/health/health.h"
#include "agent/update/hooks.h"
#include "agent/update/host/proxy.h"
#include "agent/update/kernel/early.h"
#include "agent/update/plan/summary.h"
#include "agent/update/planner.h"
#include "agent/update/steps/initramfs.h"
#include "agent/update/steps/kernel.h"
#include "agent/update/steps/package_wishes.h"
#include "agent/update/steps/steps.h"
#include "agent/update/store/failure_log.h"
#include "agent/update/takeover.h"
#include "common/util/log.h"
#include "common/util/text.h"

Update *update_open(const Host *host, bool wait, GError **error)
{
    g_autoptr(Update) update = g_new(Update, 1);
    *update = (Update){.host = host, .lock = store_lock(host->root, wait, error)};
    update->journal = update->lock < 0 ? NULL : journal_load(host->root, error);
    if (!update->journal ||
        (!root_exists(host->root, STORE "/" STORE_JOURNAL) && !journal_save(host->root, update->journal, error)))
        return NULL;
    return g_steal_pointer(&update);
}

void update_free(Update *update)
{
    if (!update)
        return;
    journal_free(update->journal);
    record_free(update->target);
    record_free(update->record);
    g_clear_pointer(&update->work, g_hash_table_unref);
    fd_close(&update->lock);
    g_free(update);
}

void update_note_refusal(Update *update, const Target *target, const GError *cause)
{
    /* Not the journal in memory, which holds the results of a plan that has come to nothing. */
    const Root *root = update->host->root;
    g_autoptr(Journal) stored = error_code(cause) == ERROR_JOURNAL_DAMAGED ? NULL : journal_load(root, NULL);
    if (!stored || stored->transaction.phase > PHASE_PREPARED)
        return;
    failure_log_save_refusal(update->host, target->name, cause);
    g_autoptr(GError) error = NULL;
    if (journal_add_refusal(stored, target, cause) && !journal_save(root, stored, &error))
        log_warning("The refusal cannot be added to the history: %s", error->message);
}

static bool refuse(Update *update, const Target *target, GError **cause, GError **error)
{
    update_note_refusal(update, target, *cause);
    return fail_with(error, cause);
}

/* A kernel that was installed for another target has to go before this one is planned for good. */
static Plan *plan_for_change(Update *update, const Target *target, PlanPurpose purpose, GError **error)
{
    const Host *host = update->host;
    g_autoptr(Plan) plan =
        early_withdraw_unfinished(host, error) ? planner_plan(host, update->journal, target, purpose, error) : NULL;
    if (!plan || !early_exists(host->root) || kernel_keeps_early_work(plan))
        return g_steal_pointer(&plan);
    return early_withdraw(host, error) ? planner_plan(host, update->journal, target, purpose, error) : NULL;
}

Plan *update_plan(Update *update, const Target *target, PlanPurpose purpose, GError **error)
{
    const Transaction *transaction = &update->journal->transaction;
    if (transaction->phase > PHASE_PREPARED)
        return fail_null(error, ERROR_BUSY, "the update to %s is still in the phase %s", transaction->generation.target,
                         phase_name(transaction->phase));
    if (takeover_daemon_runs(update->host->root))
        return fail_null(error, ERROR_BUSY, "machine-config-daemon runs on this host, so Refit changes nothing");
    record_free(update->target);
    update->target = record_copy(&TARGET_RECORD, target);
    if (purpose == PLAN_LOOK)
        return planner_plan(update->host, update->journal, target, purpose, error);

    g_autoptr(GError) cause = NULL;
    Plan *plan = plan_for_change(update, target, purpose, &cause);
    if (!plan)
        refuse(update, target, &cause, error);
    return plan;
}

static Generation generation_of(const Plan *plan)
{
    const PackagesState *packages = table_get(plan->states, STEP_PACKAGES.name);
    return (Generation){
        .versions = packages ? g_strdup(packages->outcome) : NULL,
        .id = text_random_token(),
        .target = g_strdup(plan->target->name),
        .config = g_strdup(plan->target->config),
        .values = g_strdup(plan->target->values),
        .dpus = g_strdup(plan->target->dpus),
        .digest = g_strdup(plan->target->digest) ?: config_digest(plan->config),
        .retry = g_strdup(plan->target->retry),
        .requested_by = g_strdup(plan->target->reboot_by),
    };
}

/* Whether the journal already says all that a commit would. */
static bool is_on_record(const Plan *plan, const Generation *generation)
{
    const Journal *journal = plan->journal;
    return !journal->transaction.phase && !journal->failure.target && !table_size(plan->target->cards) &&
           !table_size(plan->target->installed) && str_equal(journal->current.target, generation->target) &&
           str_equal(journal->current.digest, generation->digest) && !planner_changes_state(plan);
}

static bool check_reboot_limit(const Plan *plan, const Generation *generation, GError **error)
{
    Journal *journal = plan->journal;
    g_autofree char *key =
        g_strconcat(generation->target, " ", generation->retry ?: "", plan->target->reboot_from, NULL);
    if (!str_equal(journal->reboots_for, key)) {
        str_take(&journal->reboots_for, g_steal_pointer(&key));
        journal->reboots = 0;
    }
    return !plan->actions.reboot || journal->reboots < UPDATE_MAX_REBOOTS ||
           fail(error, ERROR_REBOOT_LIMIT, "the host has rebooted %d times for %s", UPDATE_MAX_REBOOTS,
                generation->target);
}

/*
 * The log is there before any command can quote a Secret. It is emptied once the last Secret has gone, but it stays,
 * since a Secret's file that someone has changed outlasts its entry.
 */
static bool settle_private_log(const Plan *plan, GError **error)
{
    const Root *root = plan->host->root;
    bool has_secrets = plan->config->secret || config_digest_is_private(plan->journal->current.digest);
    if (has_secrets == runner_is_private(&plan->host->runner))
        return true;
    auto_fd store = store_open(root, STORE, error);
    g_autoptr(GBytes) empty = g_bytes_new(NULL, 0);
    return store >= 0 && store_replace_file(store, strrchr(HOST_PRIVATE_LOG, '/') + 1, empty, 0600, error);
}

static bool stage_steps(Plan *plan, const char *id, Barrier *barrier, GError **error)
{
    if (!target_save(plan->host->root, id, plan->target, barrier, error) || !settle_private_log(plan, error))
        return false;
    for (const Step *const *step = STEPS; *step; step++)
        if ((*step)->stage && !(*step)->stage(plan, id, barrier, error))
            return false;
    return tree_check_reads(plan->tree, error);
}

static bool prepare_boot(Plan *plan, GError **error)
{
    if (kernel_prepare(plan, error) && initramfs_prepare(plan, error))
        return true;
    g_autoptr(GError) undo_error = NULL;
    if (!early_withdraw(plan->host, &undo_error))
        log_error(undo_error);
    return false;
}

static bool write_record(Update *update, const Plan *plan, const char *id, Barrier *barrier, GError **error)
{
    barrier_sync_ahead(barrier);
    g_autofree char *directory = store_generation_path(id);
    HealthBaseline *baseline = health_baseline(plan, error);
    if (!baseline)
        return false;
    record_free(update->record);
    update->record = record_new(&GENERATION_RECORD);
    record_clear(&GENERATION_RECORD, update->record);
    *update->record = (GenerationRecord){
        .state = planner_state_to_json(plan),
        .work = planner_work_to_json(plan),
        .actions = g_ptr_array_ref(plan->actions.list),
        .reboot = plan->actions.reboot,
        .kexec = plan->policy->reboot.by_kexec,
        .health = baseline,
        .proxy = table_new(g_free),
        .hooks = hooks_of(plan),
        .host = json_ref(plan->host->settings),
    };
    proxy_save(update->record->proxy);
    g_clear_pointer(&update->work, g_hash_table_unref);
    update->work = g_hash_table_ref(plan->work);
    g_autoptr(Json) mark = json_of("id", json_text(id));
    return generation_record_save(plan->host->root, id, update->record, barrier, error) &&
           store_write(plan->host->root, directory, GENERATION_FORWARD, mark, barrier, error);
}

static Grant grant_needed(const Plan *plan)
{
    return plan->actions.drain                        ? GRANT_DRAINED
           : plan->fetched || table_size(plan->cards) ? GRANT_CONFIRMED
                                                      : GRANT_IF_UNDISRUPTIVE;
}

G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Generation, generation_done)

static bool begin(Update *update, Plan *plan, Generation *generation, Grant grant, bool may_reboot, GError **error)
{
    const Root *root = update->host->root;
    g_autoptr(Barrier) barrier = barrier_new(root);
    if (!check_reboot_limit(plan, generation, error) || !hooks_check_programs(plan, error) ||
        !health_check_programs(plan, error) || !stage_steps(plan, generation->id, barrier, error) ||
        !prepare_boot(plan, error))
        return false;

    /* Staging that stops before Apply only shows that it can work. Apply plans again, since a drain can take hours. */
    bool granted = grant >= grant_needed(plan);
    if (!granted)
        stage_discard(root, generation->id);
    else if (!initramfs_keep_present(plan, generation->id, error))
        return false;
    if ((granted && !write_record(update, plan, generation->id, barrier, error)) || !barrier_pass(barrier, error))
        return false;

    auto_fd run = granted ? root_open(root, "/run", O_PATH | O_DIRECTORY, 0) : -1;
    if (run >= 0)
        unlinkat(run, strrchr(TAKEOVER_FORCE_FILE, '/') + 1, 0);

    Transaction *transaction = &update->journal->transaction;
    if (transaction->phase && str_equal(transaction->generation.target, generation->target))
        transaction_clock_phase(transaction);
    Durations durations = transaction->durations;
    journal_drop_transaction(update->journal);
    transaction->generation = *generation;
    transaction->phase = granted ? PHASE_APPLYING : PHASE_PREPARED;
    transaction->since = g_get_real_time();
    transaction->durations = durations;
    transaction->drained = grant == GRANT_DRAINED;
    transaction->may_reboot = may_reboot;
    transaction->boot_id = root_boot_id(root);
    plan_needs(plan, &transaction->needs);
    summary_write(plan, transaction);
    array_add_copies(transaction->notices, plan->notices);
    array_add_copies(transaction->foreign_changes, plan->tree->foreign_changes);
    const CardsWork *cards = granted ? plan_find_work(plan, &STEP_CARDS) : NULL;
    MAP_FOREACH (const CardJob, serial, job, cards ? cards->jobs : NULL)
        g_hash_table_insert(transaction->cards, g_strdup(serial), record_copy(&CARD_JOB_RECORD, job));
    *generation = (Generation){0};
    return journal_save(root, update->journal, error);
}

bool update_start(Update *update, Plan *plan, Grant grant, bool may_reboot, GError **error)
{
    g_auto(Generation) generation = generation_of(plan);
    if (!plan->changes->len && is_on_record(plan, &generation))
        return true;
    g_autoptr(GError) cause = NULL;
    if (!begin(update, plan, &generation, grant, may_reboot, &cause))
        return refuse(update, plan->target, &cause, error);

    const Transaction *transaction = &update->journal->transaction;
    LogFields fields = {.target = transaction->generation.target, .phase = phase_name(transaction->phase)};
    log_write(LOG_INFO, fields, "%s %s: %u change%s; action: %s.", fields.phase, fields.target, plan->changes->len,
              plan->changes->len == 1 ? "" : "s", transaction->needs.action);
    return transaction->phase == PHASE_PREPARED || update_apply(update, error);
}
