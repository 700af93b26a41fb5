/* SPDX-License-Identifier: Apache-2.0 */
/* What a worker does. */

#include "agent/answers.h"
#include "agent/drift_check.h"
#include "agent/update/devices/cards.h"
#include "agent/update/host/proxy.h"
#include "agent/update/planner.h"
#include "agent/update/update.h"
#include "agent/worker.h"
#include "common/util/cache.h"
#include "common/util/channel.h"
#include "common/util/io.h"
#include "common/util/log.h"
#include "hw/inventory.h"

typedef struct {
    const Host *host;
    Json *request;
    Update *update; /* for the jobs that change the host */
    Json *result;
} Job;

static void take_reboot_order(const Job *job, Target *target)
{
    record_set_text(&target->reboot_by, json_string_at(job->request, "reboot", "by"));
    record_set_text(&target->reboot_from, json_string_at(job->request, "reboot", "boot"));
}

static Target *assemble(const Job *job, GError **error)
{
    Target *target = answers_read_target(json_at(job->request, "answers"), json_at(job->request, "labels"), error);
    if (target) {
        target->retry = json_strdup_at(job->request, "retry");
        take_reboot_order(job, target);
        target->catches_up = json_bool_at(job->request, "catchUp");
        target_set_installed(target, json_at(job->request, "installed"));
    }
    return target;
}

static bool call_off_repair(Job *job, GError **error)
{
    Journal *journal = job->update->journal;
    if (journal->transaction.phase != PHASE_PREPARED)
        return true;
    journal_drop_transaction(journal);
    return journal_save(job->host->root, journal, error);
}

static bool prepare(Job *job, GError **error)
{
    g_autoptr(Target) target = assemble(job, error);
    if (!target) {
        g_autoptr(Target) named = answers_name_target(json_at(job->request, "answers"));
        update_note_refusal(job->update, named, *error);
        return false;
    }
    g_autoptr(Policy) policy = policy_new(target->policy);
    if (json_bool_at(job->request, "repair") && !policy->repairs_drift)
        return call_off_repair(job, error);

    g_autoptr(Plan) plan = update_plan(job->update, target, PLAN_PREPARE, error);
    if (!plan)
        return false;
    ARRAY_FOREACH (const char, warning, plan->config->warnings)
        log_warning("%s", warning);
    bool prepare_only = json_bool_at(job->request, "prepareOnly") && plan->changes->len;
    return update_start(job->update, plan, prepare_only ? GRANT_PREPARE_ONLY : GRANT_IF_UNDISRUPTIVE, true, error);
}

static bool apply(Job *job, GError **error)
{
    const Transaction *transaction = &job->update->journal->transaction;
    if (transaction->phase != PHASE_PREPARED ||
        !str_equal(transaction->generation.id, json_string_at(job->request, "generation")))
        return true;
    g_autoptr(Target) target = target_load(job->host->root, transaction->generation.id, error);
    if (!target)
        return false;
    target_set_installed(target, json_at(job->request, "installed"));
    take_reboot_order(job, target);
    g_autoptr(Plan) plan = update_plan(job->update, target, PLAN_APPLY, error);
    if (!plan)
        return false;
    /* A card or a file may have drifted while the request waited. Its DPUSet or pool has had no say in that. */
    g_autoptr(Needs) needs = record_new(&NEEDS_RECORD);
    plan_needs(plan, needs);
    Grant grant = !needs_cover(&transaction->needs, needs) ? GRANT_PREPARE_ONLY
                  : json_bool_at(job->request, "drained")  ? GRANT_DRAINED
                                                           : GRANT_CONFIRMED;
    return update_start(job->update, plan, grant, true, error);
}

static bool resume(Job *job, GError **error)
{
    return update_resume(job->update, error);
}

static bool take_inventory(Job *job, GError **error)
{
    job->result = inventory_collect(&job->host->runner);
    return true;
}

static bool check(Job *job, GError **error)
{
    g_autoptr(DriftReport) report = drift_check(job->host, error);
    job->result = report ? record_to_json(&DRIFT_REPORT_RECORD, report) : NULL;
    return report != NULL;
}

static bool observe(Job *job, GError **error)
{
    g_autoptr(Journal) journal = journal_load(job->host->root, error);
    g_autoptr(Target) target = journal ? assemble(job, error) : NULL;
    g_autoptr(Plan) plan = target ? planner_plan(job->host, journal, target, PLAN_LOOK, error) : NULL;
    if (!plan)
        return false;
    ARRAY_FOREACH (const Change, change, plan->changes)
        log_info("Would %s %s.", change->verb, change->subject);
    g_autoptr(Needs) needs = record_new(&NEEDS_RECORD);
    plan_needs(plan, needs);
    job->result = record_to_json(&NEEDS_RECORD, needs);
    return true;
}

static bool prefetch(Job *job, GError **error)
{
    const Root *root = job->host->root;
    g_autoptr(Target) target = assemble(job, error);
    g_autoptr(Update) update = target ? update_open(job->host, false, error) : NULL;
    auto_fd images = update ? store_open(root, STORE_IMAGES, error) : -1;
    if (images < 0 || update->journal->transaction.phase)
        return images >= 0;

    g_autoptr(GPtrArray) digests = array_new(g_free);
    cards_list_images(update->journal, target, digests);
    cache_prune(images, digests);
    /* A download must not keep a real update waiting. */
    fd_close(&update->lock);

    MAP_FOREACH (const AssignedCard, serial, card, target->cards) {
        g_autoptr(DpuTarget) wanted = dpu_target_from_json(card->target, error);
        if (!wanted)
            return false;
        g_autofree char *digest = dpu_target_install_digest(wanted);
        const char *installed = cards_record(update->journal, serial)->install;
        if ((installed ? !str_equal(installed, digest) : !wanted->adopt) && !cards_fetch(job->host, wanted, error))
            return false;
    }
    return true;
}

static const struct {
    const char *name;
    bool (*run)(Job *job, GError **error);
    bool locks;
} jobs[] = {
    {JOB_PREPARE, prepare, true},           {JOB_APPLY, apply, true},  {JOB_RESUME, resume, true},
    {JOB_INVENTORY, take_inventory, false}, {JOB_CHECK, check, false}, {JOB_OBSERVE, observe, false},
    {JOB_PREFETCH, prefetch, false},
};

static bool run_job(Job *job, GError **error)
{
    const char *name = json_string_at(job->request, "job");
    for (size_t i = 0; i < G_N_ELEMENTS(jobs); i++)
        if (str_equal(jobs[i].name, name))
            return (!jobs[i].locks || (job->update = update_open(job->host, true, error))) && jobs[i].run(job, error);
    /* After an upgrade or a downgrade, the agent that runs and the program on disk can differ. */
    return fail(error, ERROR_INTERNAL, "this worker knows no job \"%s\"; restart the agent", name ?: "");
}

int worker_main(void)
{
    g_autoptr(GError) error = NULL;
    g_autoptr(GBytes) text = io_read(STDIN_FILENO, GIB, "the request", &error);
    g_autoptr(Json) request = text ? json_parse_bytes(text, &error) : NULL;
    JSON_FOREACH_MEMBER (name, value, json_at(request, "environment"))
        g_setenv(name, json_as_string(value) ?: "", true);
    g_autoptr(Host) host = request ? host_new(json_at(request, "host"), &error) : NULL;
    Job job = {.host = host, .request = request};
    if (!(host && run_job(&job, &error)) && !error)
        error_set(&error, ERROR_INTERNAL, "the worker failed and gave no cause");
    g_autoptr(Update) update = job.update;

    if (job.result)
        channel_send(STDOUT_FILENO, job.result);
    channel_send_outcome(STDOUT_FILENO, error);

    /* After the outcome, which the rollout is waiting for. */
    if (update)
        update_tidy(update);
    return EXIT_SUCCESS;
}

/* The units that run at boot have no options of their own, and go by those that the transaction began with. */
static Host *host_as_recorded(const Host *host, GError **error)
{
    g_autoptr(Journal) journal = journal_load(host->root, NULL);
    bool open = journal && journal->transaction.phase > PHASE_PREPARED && !host->root->offline;
    g_autoptr(GenerationRecord) record =
        open ? generation_record_load(host->root, journal->transaction.generation.id, NULL) : NULL;
    g_autoptr(Json) settings = json_copy(record && json_is_object(record->host) ? record->host : host->settings);
    if (record && table_size(record->proxy))
        proxy_use(record->proxy);
    json_set(settings, "root", json_text(host->root->path));
    return host_new(settings, error);
}

/* *RET_DELAY is 0 unless the transaction waits for something that sends no event. */
static bool resume_once(const Host *host, bool early, int64_t *ret_delay, GError **error)
{
    /* systemd may start the early unit long after the boot, with the agent. A live worker needs no recovery. */
    g_autoptr(GError) problem = NULL;
    g_autoptr(Update) update = update_open(host, !early, &problem);
    *ret_delay = 0;
    if (!update)
        return (early && error_code(problem) == ERROR_BUSY) || fail_with(error, &problem);
    update->early = early;
    bool resumed = update_resume(update, error);
    update_tidy(update);
    if (!early)
        *ret_delay = transaction_poll_delay(&update->journal->transaction);
    return resumed;
}

bool worker_resume(const Host *plain_host, bool early, GError **error)
{
    if (!root_exists(plain_host->root, STORE "/" STORE_JOURNAL))
        return true;
    g_autoptr(Host) host = host_as_recorded(plain_host, error);
    /* There may be no agent to go on. The lock is free between rounds, so that refitctl can step in. */
    for (int64_t delay = 0; host && resume_once(host, early, &delay, error); g_usleep((gulong)delay))
        if (!delay)
            return true;
    return false;
}
