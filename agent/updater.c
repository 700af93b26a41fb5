/* SPDX-License-Identifier: Apache-2.0 */
#include "agent/updater.h"

#include <malloc.h>

#include "agent/fetch.h"
#include "agent/journal_watch.h"
#include "agent/update/update.h"
#include "agent/volume.h"
#include "agent/worker.h"
#include "common/util/log.h"

/* A policy that was read longer ago than this is read again. */
#define FETCH_FRESH_FOR SECOND
enum {
    STUCK_AFTER = 3 /* workers in a row that could not move a transaction on */
};

struct Updater {
    sd_event *loop;
    Host *host;
    Link *link;
    int volume;
    UpdaterHandlers handlers;
    void *userdata;

    JournalWatch watch;
    Journal *journal;
    GError *stuck;
    bool had_slot; /* STORE_HAD_SLOT exists */

    NextKind running; /* NEXT_WAIT while no worker runs */
    char *target;     /* what it works on, and the retry token at its start */
    char *retry;
    Fetch *fetch;

    Worker *worker;

    /* A fetch that began before its NEXT_PREPARE, and the worker that waits for its answers. */
    char *early_target;
    int64_t early_since;
    Json *early_answers;
    Worker *idle_worker;

    Refusal refusal;
    unsigned resume_failures;
    int64_t resume_at;
    bool repairing; /* as in Situation */
    unsigned repairs;
    int64_t repair_at;
    char *retry_served; /* the last retry token that has had its effect; NULL until the Node is seen */
};

static void refusal_done(Refusal *refusal)
{
    g_free(refusal->target);
    g_free(refusal->retry);
    g_clear_error(&refusal->error);
    *refusal = (Refusal){0};
}

static void on_journal_changed(void *updater)
{
    updater_read_journal(updater);
}

Updater *updater_new(sd_event *loop, Host *host, Link *link, int volume, UpdaterHandlers handlers, void *userdata)
{
    Updater *updater = g_new(Updater, 1);
    *updater =
        (Updater){loop, host, link, volume, handlers, userdata, .had_slot = root_exists(host->root, STORE_HAD_SLOT)};
    journal_watch_init(&updater->watch, loop, host->root, on_journal_changed, updater);
    return updater;
}

void updater_free(Updater *updater)
{
    if (!updater)
        return;
    fetch_free(updater->fetch);
    worker_free(updater->idle_worker);
    worker_free(updater->worker);
    journal_watch_done(&updater->watch);
    journal_free(updater->journal);
    g_clear_error(&updater->stuck);
    g_free(updater->target);
    g_free(updater->retry);
    g_free(updater->early_target);
    json_free(updater->early_answers);
    refusal_done(&updater->refusal);
    g_free(updater->retry_served);
    g_free(updater);
}

void updater_read_journal(Updater *updater)
{
    journal_watch_renew(&updater->watch);
    g_autoptr(GError) damage = NULL;
    journal_free(updater->journal);
    updater->journal = journal_load(updater->host->root, &damage);
    if (damage)
        log_error(damage);
    if (damage || updater->journal->transaction.phase <= PHASE_PREPARED) {
        g_clear_error(&updater->stuck);
        updater->stuck = g_steal_pointer(&damage);
        updater->resume_failures = 0;
        updater->resume_at = 0;
    }
    if (updater->worker)
        journal_watch_expect_change(&updater->watch);
    if (updater->journal && table_size(updater->journal->transaction.cards))
        updater->handlers.cards_touched(updater->userdata);
    updater->handlers.journal_read(updater->userdata);
}

const Journal *updater_journal(const Updater *updater)
{
    return updater->journal;
}

void updater_describe(const Updater *updater, Situation *situation)
{
    situation->node = link_node(updater->link);
    situation->journal = updater->journal;
    situation->stuck = updater->stuck;
    situation->refusal = &updater->refusal;
    situation->changing = updater->running == NEXT_APPLY || updater->running == NEXT_RESUME;
    situation->preparing = updater->running == NEXT_PREPARE ? updater->target : NULL;
    situation->had_slot = updater->had_slot;
    situation->repairing = updater->repairing;
    situation->hypershift = updater->volume >= 0;
    situation->now = g_get_monotonic_time();
    situation->wall_clock = g_get_real_time();
    situation->resume_at = updater->resume_at;
    situation->repair_at = updater->repair_at;
}

bool updater_is_running(const Updater *updater)
{
    return updater->running != NEXT_WAIT;
}

/* A token from before this process started asks for nothing: upgrading Refit must change no host. */
bool updater_has_new_retry(Updater *updater)
{
    const Node *node = link_node(updater->link);
    if (node && !updater->retry_served)
        updater->retry_served = g_strdup(node->annotations[ANNOTATION_RETRY] ?: "");
    return node && node->annotations[ANNOTATION_RETRY] &&
           !str_equal(node->annotations[ANNOTATION_RETRY], updater->retry_served);
}

void updater_remember_slot(Updater *updater)
{
    const Node *node = link_node(updater->link);
    if (updater->had_slot || !node || !node_has_had_slot(node))
        return;
    /* This fails until the first update has made the store, and is then tried again. */
    auto_fd mark = root_open(updater->host->root, STORE_HAD_SLOT, O_WRONLY | O_CREAT, 0600);
    updater->had_slot = mark >= 0;
}

static void refuse(Updater *updater, const GError *error)
{
    Refusal *refusal = &updater->refusal;
    unsigned attempts = str_equal(refusal->target, updater->target) ? refusal->attempts + 1 : 1;
    log_failure((LogFields){.target = updater->target}, error);
    refusal_done(refusal);
    *refusal =
        (Refusal){g_strdup(updater->target), g_strdup(updater->retry), g_error_copy(error), .attempts = attempts};
    if (error_code_class(error_code(error)) == ERROR_CLASS_TRANSIENT)
        refusal->retry_at = g_get_monotonic_time() + backoff_delay(attempts, SECOND, 5 * MINUTE);
}

/* The worker has left a transaction open: it waits for a reboot, or was killed, or is stuck. */
static void await_resumption(Updater *updater, const GError *error)
{
    const Transaction *transaction = &updater->journal->transaction;
    updater->resume_failures = error ? updater->resume_failures + 1 : 0;
    updater->resume_at = g_get_monotonic_time() + (error ? backoff_delay(updater->resume_failures, 500 * MSEC, MINUTE)
                                                 : transaction_poll_delay(transaction) ?: UPDATE_REBOOT_PATIENCE);
    g_clear_error(&updater->stuck);
    /* A shutdown ends workers, and lets none start. */
    if (!error || (transaction->phase == PHASE_REBOOTING && error_code(error) == ERROR_INTERRUPTED))
        return;
    log_failure((LogFields){.target = transaction->generation.target, .phase = phase_name(transaction->phase)}, error);
    if (updater->resume_failures >= STUCK_AFTER)
        updater->stuck = g_error_copy(error);
}

static void on_worked(Json *result, const GError *error, void *userdata)
{
    Updater *updater = userdata;
    NextKind kind = updater->running;
    updater->running = NEXT_WAIT;
    g_clear_pointer(&updater->worker, worker_free);
    if (kind == NEXT_APPLY && updater->journal && table_size(updater->journal->transaction.needs.cards))
        updater->handlers.cards_touched(updater->userdata);
    updater_read_journal(updater);

    bool open = updater->journal && updater->journal->transaction.phase > PHASE_PREPARED;
    if (!error && updater->journal && !updater->journal->transaction.phase && updater->retry)
        record_set_text(&updater->retry_served, updater->retry);
    if (open)
        await_resumption(updater, error);
    if (error && !open && (kind == NEXT_PREPARE || kind == NEXT_APPLY))
        refuse(updater, error);
    else if (error && !open)
        log_error(error);
    else if (kind != NEXT_RESUME)
        refusal_done(&updater->refusal);
    malloc_trim(0);
}

static Json *reboot_order(const Updater *updater)
{
    g_autofree char *boot_id = root_boot_id(updater->host->root);
    Situation situation = {.boot_id = boot_id};
    updater_describe(updater, &situation);
    g_autoptr(RebootRequest) order = situation.node && situation.journal ? situation_reboot_order(&situation) : NULL;
    return order ? json_of("by", json_text(order->by), "boot", json_text(boot_id)) : NULL;
}

static void start_worker(Updater *updater, Json *request)
{
    const Node *node = link_node(updater->link);
    json_set(request, "reboot", reboot_order(updater));
    json_set(request, "installed", node ? node_json(node, ANNOTATION_INSTALLED_DPUS) : NULL);
    /* An open update goes on before the link knows its Node. The worker then uses what the update has recorded. */
    if (link_kube(updater->link))
        json_set(updater->host->settings, "api",
                 json_of("kubeconfig", json_text(link_kubeconfig(updater->link)), "node",
                         json_text(link_node_name(updater->link))));
    updater->worker = g_steal_pointer(&updater->idle_worker);
    if (updater->worker)
        worker_assign(updater->worker, request, on_worked, updater);
    else
        updater->worker = worker_start(updater->loop, updater->host, request, true, on_worked, updater);
    journal_watch_expect_change(&updater->watch);
}

static void prepare(Updater *updater, Json *answers)
{
    Situation situation = {0};
    updater_describe(updater, &situation);
    const Node *node = situation.node;
    g_autofree char *wanted = node ? node_target_name(node) : NULL;
    if (!node || !str_equal(wanted, updater->target) || node_is_held(node) || !updater->journal) {
        updater->running = NEXT_WAIT;
        updater->handlers.changed(updater->userdata);
        return;
    }
    start_worker(updater,
                 json_of("job", json_text(JOB_PREPARE), "prepareOnly", json_flag(!situation_is_admitted(&situation)),
                         "answers", json_ref(answers), "labels", labels_to_json(node->labels), "retry",
                         json_text(updater->retry), "repair", json_flag(updater->running == NEXT_REPAIR), "catchUp",
                         json_flag(updater_has_new_retry(updater))));
}

static void on_fetched(Json *answers, const GError *error, void *userdata)
{
    Updater *updater = userdata;
    g_clear_pointer(&updater->fetch, fetch_free);
    if (!updater->running)
        json_take(&updater->early_answers, json_ref(answers));
    else if (error)
        on_worked(NULL, error, updater);
    else
        prepare(updater, answers);
}

static void drop_fetch(Updater *updater)
{
    g_clear_pointer(&updater->fetch, fetch_free);
    g_clear_pointer(&updater->idle_worker, worker_free);
    g_clear_pointer(&updater->early_target, g_free);
    json_take(&updater->early_answers, NULL);
}

static void fetch(Updater *updater)
{
    const Node *node = link_node(updater->link);
    const char *config = node->annotations[ANNOTATION_DESIRED_CONFIG];
    drop_fetch(updater);
    if (updater->volume < 0) {
        updater->fetch = fetch_start(link_kube(updater->link), config, node->annotations[ANNOTATION_DESIRED_VALUES],
                                     node->annotations[ANNOTATION_DESIRED_DPUS], updater->journal, on_fetched, updater);
        return;
    }
    g_autoptr(GError) error = NULL;
    g_autoptr(Json) answers = volume_answers(updater->volume, config, &error);
    on_fetched(answers, error, updater);
}

/* Reading changes nothing, so it need not wait until the Node shows that the agent has taken the target up. */
static void fetch_early(Updater *updater)
{
    g_autofree char *target = node_target_name(link_node(updater->link));
    if (str_equal(target, updater->early_target))
        return;
    fetch(updater);
    updater->early_target = g_steal_pointer(&target);
    updater->early_since = g_get_monotonic_time();
    updater->idle_worker = worker_start_idle(updater->loop, updater->host);
}

static void fetch_and_prepare(Updater *updater)
{
    bool is_fresh = str_equal(updater->early_target, updater->target) &&
                    g_get_monotonic_time() - updater->early_since < FETCH_FRESH_FOR;
    g_autoptr(Json) answers = g_steal_pointer(&updater->early_answers);
    g_clear_pointer(&updater->early_target, g_free);
    if (is_fresh && answers)
        prepare(updater, answers);
    else if (!is_fresh || !updater->fetch)
        fetch(updater);
}

/* A program that keeps rewriting a file must not keep the host in repair. */
static void delay_next_repair(Updater *updater)
{
    updater->repairs = g_get_monotonic_time() - updater->repair_at > HOUR ? 1 : updater->repairs + 1;
    updater->repair_at = g_get_monotonic_time() + backoff_delay(updater->repairs, SECOND, 10 * MINUTE);
}

void updater_start(Updater *updater, NextAction action, bool has_drift)
{
    if (action.kind == NEXT_WAIT) {
        (action.prepares_soon ? fetch_early : drop_fetch)(updater);
        return;
    }
    updater->running = action.kind;
    updater->repairing = action.kind == NEXT_REPAIR && has_drift;
    if (action.kind != NEXT_PREPARE)
        drop_fetch(updater);
    if (action.kind == NEXT_RESUME) {
        start_worker(updater, json_of("job", json_text(JOB_RESUME)));
        return;
    }

    const Node *node = link_node(updater->link);
    str_take(&updater->target, node_target_name(node));
    record_set_text(&updater->retry, node->annotations[ANNOTATION_RETRY]);
    if (action.kind == NEXT_REPAIR)
        delay_next_repair(updater);
    if (action.kind == NEXT_APPLY)
        start_worker(updater, json_of("job", json_text(JOB_APPLY), "generation",
                                      json_text(updater->journal->transaction.generation.id), "drained",
                                      json_flag(action.drained)));
    else
        fetch_and_prepare(updater);
}
