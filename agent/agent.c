/* SPDX-License-Identifier: Apache-2.0 */
#include "agent/agent.h"

#include <signal.h>
#include <systemd/sd-daemon.h>

#include "agent/announce.h"
#include "agent/drift.h"
#include "agent/metrics.h"
#include "agent/past.h"
#include "agent/reboot_file.h"
#include "agent/rival.h"
#include "agent/scanner.h"
#include "agent/update/kernel/early.h"
#include "agent/update/store/busy.h"
#include "agent/update/takeover.h"
#include "agent/updater.h"
#include "agent/volume.h"
#include "common/util/log.h"

/* An offline root "reboots" by getting another boot id, with no event and no restart of the agent. */
#define OFFLINE_BOOT_PERIOD (250 * MSEC)

typedef struct {
    const Root *root;
    bool observe_only;
    int volume;
    sd_event *loop;
    Timer wake;

    Link *link;
    Updater *updater;
    Drift *drift;
    Scanner *scanner;
    RebootFileWatch *reboot_file;
    sd_event_source *volume_watch;
    Rival rival;

    Past past;
    char *announced; /* see announce_notices() */
    char *metrics;   /* as they were last written */
} Agent;

static void agent_done(Agent *agent)
{
    updater_free(agent->updater);
    scanner_free(agent->scanner);
    drift_free(agent->drift);
    reboot_file_watch_free(agent->reboot_file);
    link_free(agent->link);
    sd_event_source_disable_unref(agent->volume_watch);
    rival_done(&agent->rival);
    timer_done(&agent->wake);
    past_done(&agent->past);
    g_free(agent->announced);
    g_free(agent->metrics);
    sd_event_unref(agent->loop);
}
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Agent, agent_done)

static void wake(void *userdata)
{
    Agent *agent = userdata;
    timer_start(&agent->wake, 0);
}

static int on_volume_changed(sd_event_source *source, const struct inotify_event *event, void *userdata)
{
    wake(userdata);
    return 0;
}

static void on_journal_read(void *userdata)
{
    Agent *agent = userdata;
    if (updater_journal(agent->updater))
        past_read(&agent->past, agent->root, updater_journal(agent->updater));
    wake(agent);
}

static void on_cards_touched(void *userdata)
{
    Agent *agent = userdata;
    scanner_rescan_inventory(agent->scanner);
}

static bool is_in_transaction(const Situation *situation)
{
    return situation->journal && situation->journal->transaction.phase > PHASE_PREPARED;
}

/* Returns false if what it has started has failed at once, so that another pass is due. */
static bool take_next_action(Agent *agent, Situation *situation)
{
    if (agent->observe_only || updater_is_running(agent->updater))
        return true;
    NextAction action = next_action(situation);
    updater_start(agent->updater, action, situation->drift != NULL);
    if (action.wake_at)
        timer_start_within(&agent->wake,
                           MIN(action.wake_at - situation->now,
                               is_in_transaction(situation) && agent->root->offline ? OFFLINE_BOOT_PERIOD : INT64_MAX));
    updater_describe(agent->updater, situation);
    return !action.kind || updater_is_running(agent->updater);
}

static void patch_node(Agent *agent, const Situation *situation)
{
    /* The first patch carries the inventory, so that the coordinator never plans a host without its cards. */
    if (!situation->node || !scanner_is_ready(agent->scanner))
        return;
    g_autoptr(Json) patch = resource_new_patch(NULL);
    scanner_patch(agent->scanner, situation->node, situation->drift, agent->rival.runs ? RIVAL_RUNS : NULL, patch);
    if (!agent->observe_only)
        status_patch(situation, patch);
    if (!agent->observe_only && situation->journal)
        past_patch(&agent->past, agent->link, patch);
    link_patch(agent->link, patch);
}

/* Runs after each event: looks at how things stand, starts what is next, and reports. */
static void reconcile(void *userdata)
{
    Agent *agent = userdata;
    const Node *node = link_node(agent->link);
    if (!agent->observe_only)
        updater_remember_slot(agent->updater);
    announce_notices(agent->link, updater_journal(agent->updater), &agent->announced);

    g_autofree char *boot_id = root_boot_id(agent->root);
    g_autofree char *offered = agent->volume >= 0 ? volume_hash(agent->volume) : NULL;
    const char *new_reading = drift_new_reading(agent->drift);
    Situation situation = {
        .drift = drift_problem(agent->drift),
        .new_reading = new_reading,
        .drifted_cards = drift_cards(agent->drift),
        .boot_id = boot_id,
        .booted_at = root_boot_time(agent->root),
        .reboot_file = reboot_file_look(agent->reboot_file, node ? node->annotations[ANNOTATION_REBOOT_FILE] : NULL),
        .forced =
            (updater_has_new_retry(agent->updater) && new_reading) || root_exists(agent->root, TAKEOVER_FORCE_FILE),
        .offered = offered,
    };
    updater_describe(agent->updater, &situation);
    if (!take_next_action(agent, &situation))
        return;

    bool busy = situation.changing || situation.preparing || is_in_transaction(&situation);
    g_autofree char *obstacle = busy ? busy_read(agent->root) : NULL;
    situation.obstacle = obstacle;
    /* In HyperShift one Degraded node stops its whole pool, so drift is not looked for. */
    bool checks_drift = situation.journal && !busy && !situation.hypershift;
    drift_follow(agent->drift, checks_drift ? situation.journal->current.id : NULL);
    scanner_run(agent->scanner, link_kube(agent->link), node, busy);

    patch_node(agent, &situation);
    announce_to_systemd(agent->link, situation.journal, agent->observe_only);
    agent_metrics_write(&situation, node && !link_trouble(agent->link), &agent->metrics);
}

bool agent_run(Host *host, AgentOptions options, int volume)
{
    int stopping = 0;
    g_auto(Agent) agent = {.root = host->root, .volume = volume, .loop = loop_new_for_daemon(&stopping)};
    timer_init(&agent.wake, agent.loop, reconcile, &agent);
    rival_init(&agent.rival, agent.loop, host->root);
    agent.observe_only = options.observe_only || agent.rival.runs;
    if (volume >= 0)
        loop_watch_directory(agent.loop, &agent.volume_watch, volume, IN_MOVED_TO | IN_CLOSE_WRITE, on_volume_changed,
                             &agent);
    agent.link = link_new(agent.loop, host->root, options.kubeconfig, options.node_name, wake, &agent);
    agent.drift = drift_new(agent.loop, host, wake, &agent);
    agent.reboot_file = reboot_file_watch_new(agent.loop, host->root, wake, &agent);
    agent.scanner = scanner_new(agent.loop, host, agent.observe_only, wake, &agent);
    agent.updater = updater_new(agent.loop, host, agent.link, volume,
                                (UpdaterHandlers){wake, on_journal_read, on_cards_touched}, &agent);
    updater_read_journal(agent.updater);
    const Journal *journal = updater_journal(agent.updater);
    agent.announced = announce_find_old_update(journal);

    /* A worker from before a restart may be about to apply. This one waits for its lock, and no drain is withdrawn
     * meanwhile. */
    if (!agent.observe_only && journal && (journal->transaction.phase == PHASE_PREPARED || early_exists(host->root)))
        updater_start(agent.updater, (NextAction){.kind = NEXT_RESUME}, false);

    if (agent.observe_only)
        log_info("%s.", agent.rival.runs ? RIVAL_RUNS : "Observing only: nothing on this host will be changed");
    sd_notify(false, "READY=1");
    while (!stopping)
        loop_run_once(agent.loop);
    return stopping == SIGHUP;
}
