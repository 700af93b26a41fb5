/* SPDX-License-Identifier: Apache-2.0 */
#include "coordinator/coordinator.h"

#include <malloc.h>
#include <systemd/sd-daemon.h>

#include "common/util/log.h"
#include "coordinator/admission/workloads.h"
#include "coordinator/maintenance/bmc_read_backs.h"
#include "coordinator/maintenance/maintenance.h"
#include "coordinator/maintenance/node_metadata.h"
#include "coordinator/maintenance/request_objects.h"
#include "coordinator/model/restored.h"
#include "coordinator/model/signature.h"
#include "coordinator/render/grants.h"
#include "coordinator/render/images.h"
#include "coordinator/render/render.h"
#include "coordinator/render/strays.h"
#include "coordinator/status/inputs.h"
#include "coordinator/status/log_key.h"
#include "coordinator/status/metrics.h"
#include "coordinator/status/publisher.h"
#include "coordinator/status/request_metrics.h"
#include "coordinator/status/status.h"

/* Status and clean-up run less often than the rollout, so that they never slow it. */
#define STATUS_DELAY (100 * MSEC)
#define COLLECT_DELAY SECOND
#define METRICS_DELAY SECOND
/* Inputs that keep changing are rendered after this many times --settle. */
enum {
    SETTLE_PATIENCE = 10
};

typedef struct Coordinator Coordinator;

typedef struct {
    Coordinator *coordinator;
    Kind kind;
} Feed;

struct Coordinator {
    Fleet *fleet;
    CoordinatorOptions options;
    sd_event *loop;
    Kube *kube;
    Server *server;
    Lease *lease;
    Feed feeds[KIND_COUNT];
    Watch *watches[KIND_COUNT];
    Writer *writer;
    Images *images;
    Workloads *workloads;
    Maintenances *maintenances;
    BmcReadBacks *read_backs;
    Lifecycles *lifecycles;
    Events request_events;
    Publisher *publisher;
    LogKey *log_key;

    Events events;
    Json *reported_strays;

    Timer pass;
    Timer settle;
    Timer status;
    Timer collect;
    Timer metrics;
    int64_t unsettled_since;
    int64_t may_ask_for_operator_at;
    bool images_changed;
    bool synced;
    int stopping;
};

static void coordinator_done(Coordinator *self)
{
    maintenances_free(self->maintenances);
    bmc_read_backs_free(self->read_backs);
    lifecycles_free(self->lifecycles);
    publisher_free(self->publisher);
    log_key_free(self->log_key);
    server_unref(self->server);
    workloads_free(self->workloads);
    images_free(self->images);
    writer_free(self->writer);
    for (Kind kind = 0; kind < KIND_COUNT; kind++)
        watch_free(self->watches[kind]);
    json_free(self->reported_strays);
    lease_free(self->lease);
    kube_free(self->kube);
    timer_done(&self->pass);
    timer_done(&self->settle);
    timer_done(&self->status);
    timer_done(&self->collect);
    timer_done(&self->metrics);
    sd_event_unref(self->loop);
}
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Coordinator, coordinator_done)

static void wake(void *userdata)
{
    Coordinator *self = userdata;
    timer_start(&self->pass, 0);
}

static void on_images_changed(void *userdata)
{
    Coordinator *self = userdata;
    self->images_changed = true;
    wake(self);
}

static bool is_leading(const Coordinator *self)
{
    return self->synced && !self->stopping && lease_is_held(self->lease);
}

/* After an outage the watches come back one by one. A pause or a cordon may be in one that has not. */
static bool sees_everything(const Coordinator *self)
{
    for (Kind kind = 0; kind < KIND_COUNT; kind++)
        if (!watch_is_current(self->watches[kind]))
            return false;
    return workloads_are_current(self->workloads);
}

static bool is_acting(const Coordinator *self)
{
    return is_leading(self) && signature_key(self->fleet) && sees_everything(self);
}

static void on_settled(void *userdata)
{
    Coordinator *self = userdata;
    self->unsettled_since = 0;
    if (!self->synced)
        return;
    self->fleet->lacks_host_config_crd = watch_is_undefined(self->watches[KIND_HOST_CONFIG]);
    render_all(self->fleet);
    inputs_mark_rendered(self->fleet);
    malloc_trim(0);
    wake(self);
}

static void on_object(const char *key, Json *json, void *userdata)
{
    const Feed *feed = userdata;
    Coordinator *self = feed->coordinator;
    size_t annotation_keys = json_length(self->fleet->annotation_keys);
    bool is_new_request = feed->kind == KIND_REQUEST && !fleet_get(self->fleet, KIND_REQUEST, NULL, key);
    FleetChange change = fleet_update(self->fleet, feed->kind, key, json);
    if (json_length(self->fleet->annotation_keys) != annotation_keys)
        watch_list_again(self->watches[KIND_NODE]);
    if (change == CHANGE_INPUT && self->synced) {
        int64_t now = g_get_monotonic_time();
        self->unsettled_since = self->unsettled_since ?: now;
        timer_start(&self->settle,
                    MIN(self->options.settle, self->unsettled_since + SETTLE_PATIENCE * self->options.settle - now));
    }
    /* A missing kind is polled only now and then. Ask now, since two controllers must not serve one request. */
    if (is_new_request && g_get_monotonic_time() >= self->may_ask_for_operator_at) {
        self->may_ask_for_operator_at = g_get_monotonic_time() + SECOND;
        watch_ask_soon(self->watches[KIND_OPERATOR_CONFIG]);
    }
    self->images_changed |= feed->kind == KIND_BFB || feed->kind == KIND_FLAVOR;
    if (change != CHANGE_NONE)
        wake(self);
}

static void on_removed(const char *key, void *userdata)
{
    on_object(key, NULL, userdata);
}

static void on_resumed(void *userdata)
{
    wake(((Feed *)userdata)->coordinator);
}

static void on_synced(void *userdata)
{
    Coordinator *self = ((Feed *)userdata)->coordinator;
    if (((Feed *)userdata)->kind == KIND_REQUEST)
        requests_end_list(self->fleet);
    malloc_trim(0);
    wake(self);
    for (Kind kind = 0; kind < KIND_COUNT; kind++)
        watch_retry_now(self->watches[kind]);
    workloads_retry_now(self->workloads);
    if (self->fleet->lacks_host_config_crd && !watch_is_undefined(self->watches[KIND_HOST_CONFIG]))
        timer_start(&self->settle, self->options.settle);
    for (Kind kind = 0; kind < KIND_COUNT; kind++)
        if (self->synced || !watch_is_synced(self->watches[kind]))
            return;

    log_info("Following %u nodes.", g_hash_table_size(self->fleet->objects[KIND_NODE]));
    self->synced = true;
    if (self->server)
        server_set_ready(self->server, true);
    /* Someone may be in the middle of applying a set of manifests. */
    self->fleet->unsettled = true;
    inputs_mark_rendered(self->fleet);
    timer_start(&self->settle, self->options.settle);
}

static void swap_ledger(Coordinator *self, const Decisions *decisions, int64_t now)
{
    if (!decisions->ledger || workloads_delay_choice(self->workloads, decisions, now))
        return;
    Json *ledger = admit_ledger_object(self->fleet, decisions->ledger);
    (resource_version(ledger) ? writer_replace : writer_create)(self->writer, KIND_LEDGER, ledger);
}

static void run_pass(void *userdata)
{
    Coordinator *self = userdata;
    Fleet *fleet = self->fleet;
    int64_t now = g_get_real_time();
    timer_start_within(&self->metrics, METRICS_DELAY + request_metrics_delay(fleet));
    if (is_leading(self) && !signature_key(fleet))
        writer_create(self->writer, KIND_SIGNING_KEYS, signature_new_secret(fleet));
    if (!is_leading(self) || !signature_key(fleet)) {
        maintenances_serve(self->maintenances, fleet, NULL, now);
        bmc_read_backs_stop(self->read_backs);
        requests_announce(&fleet->requests, false);
        return;
    }
    workloads_follow_policies(self->workloads);
    if (!sees_everything(self))
        return;

    images_reconcile(self->images, self->writer);
    if (self->images_changed && !fleet->unsettled)
        render_sets(fleet);
    self->images_changed = false;
    if (!fleet->unsettled)
        publish_targets(fleet, self->writer);
    requests_leave_to_operator(fleet, !watch_is_undefined(self->watches[KIND_OPERATOR_CONFIG]));
    fleet_assign(fleet);
    restored_resume_groups(fleet, self->writer);
    grants_write(fleet, self->writer);
    request_objects_sync(fleet, self->writer, now);
    request_objects_announce(fleet, &self->request_events);
    if (requests_begin_list(fleet))
        watch_list_again(self->watches[KIND_REQUEST]);

    g_auto(Decisions) decisions = admit(fleet, now);
    swap_ledger(self, &decisions, now);
    ARRAY_FOREACH (const NodeWrite, write, decisions.writes)
        writer_patch(self->writer, KIND_NODE, NULL, write->node->name, json_ref(write->patch));
    int64_t deadline = maintenances_serve(self->maintenances, fleet, decisions.serving, now);
    if (fleet->through_bmc)
        bmc_read_backs_sync(self->read_backs, fleet);

    /* The wall clock can be set, and a window can close on a drain, so no wait is left to one long timer. */
    if (deadline || decisions.wake_at)
        timer_start_within(&self->pass, MIN(MIN(deadline ?: INT64_MAX, decisions.wake_at ?: INT64_MAX) - now, MINUTE));
    /* Whoever has changed an input is about to look whether the pool is up to date. */
    timer_start_within(&self->status, fleet->unsettled ? 0 : STATUS_DELAY);
    timer_start_within(&self->collect, COLLECT_DELAY);
}

static void write_status(void *userdata)
{
    Coordinator *self = userdata;
    if (!is_acting(self))
        return;
    fleet_assign(self->fleet);
    log_key_write(self->log_key, self->fleet, self->writer);
    if (!self->fleet->unsettled) {
        status_write_cards(self->fleet, self->writer);
        node_metadata_write(self->fleet, self->writer);
    }
    int64_t now = g_get_real_time();
    g_autoptr(Usage) usage = usage_new(self->fleet, self->fleet->slots, now);
    /* Before its first render the coordinator does not know how things stand. */
    if (!self->fleet->unsettled || self->unsettled_since)
        publisher_publish(self->publisher, usage, self->writer);
    if (self->fleet->unsettled) {
        if (self->unsettled_since)
            status_mark_unsettled(self->fleet, self->writer, usage);
        return;
    }
    status_write_groups(self->fleet, self->writer, usage);
    int64_t deadline = status_write_policies(self->fleet, self->writer, usage, self->lifecycles);
    /* No event tells that a node's agent has stopped reporting. */
    if (deadline || json_length(self->fleet->slots))
        timer_start_within(&self->status, deadline ? MIN(deadline - now, MINUTE) : MINUTE);
}

static const char *vouch_for_overview(void *userdata)
{
    const Coordinator *self = userdata;
    return is_acting(self) ? publisher_current_digest(self->publisher) : NULL;
}

static void collect(void *userdata)
{
    Coordinator *self = userdata;
    if (!is_acting(self) || self->fleet->unsettled)
        return;
    fleet_assign(self->fleet);
    strays_report(self->fleet, &self->events, &self->reported_strays);
    status_collect_cards(self->fleet, self->writer);
    if (collect_targets(self->fleet, self->writer, g_get_real_time()))
        timer_start(&self->collect, COLLECT_DELAY);
    malloc_trim(0);
}

static void publish_metrics(void *userdata)
{
    Coordinator *self = userdata;
    if (!self->server)
        return;
    fleet_assign(self->fleet);
    server_set_metrics(self->server, coordinator_metrics(is_leading(self) ? self->fleet : NULL, g_get_real_time()));
}

bool coordinator_run(Fleet *fleet, CoordinatorOptions options, GError **error)
{
    g_auto(Coordinator) self = {.fleet = fleet, .options = options};
    self.loop = loop_new_for_daemon(&self.stopping);
    self.kube = kube_new(self.loop, options.kubeconfig, error);
    if (!self.kube || (options.listen && !(self.server = server_new(options.listen, error))))
        return false;
    fleet->grants.kept = true;
    self.request_events = (Events){.kube = self.kube, .component = "refit-coordinator"};
    self.events = (Events){self.kube, "refit-coordinator"};
    self.options.bmc.kube = self.kube;
    self.options.bmc.server = self.server;

    timer_init(&self.pass, self.loop, run_pass, &self);
    timer_init(&self.settle, self.loop, on_settled, &self);
    timer_init(&self.status, self.loop, write_status, &self);
    timer_init(&self.collect, self.loop, collect, &self);
    timer_init(&self.metrics, self.loop, publish_metrics, &self);
    timer_start(&self.metrics, 0);
    self.lease = lease_new(self.kube, fleet->namespace, COORDINATOR_LEASE, wake, &self);
    self.publisher = publisher_new(self.kube, fleet->namespace, write_status, &self);
    self.log_key = log_key_new(self.kube, fleet->namespace, wake, &self);
    lease_annotate(self.lease, ANNOTATION_OVERVIEW_DIGEST, vouch_for_overview);
    self.writer = writer_new(self.kube, self.lease, self.watches, wake, &self);
    self.images = images_new(self.loop, fleet, options.bmc.authorities, on_images_changed, &self);
    self.workloads = workloads_new(self.kube, fleet, wake, &self);
    self.maintenances = maintenances_new(self.kube, self.lease, self.writer,
                                         fleet->through_bmc ? &self.options.bmc : NULL, wake, &self);
    self.read_backs = bmc_read_backs_new(&self.options.bmc, self.writer, wake, &self);
    self.lifecycles = lifecycles_new(self.kube, self.lease, self.writer, wake, &self);
    for (Kind kind = 0; kind < KIND_COUNT; kind++) {
        self.feeds[kind] = (Feed){&self, kind};
        self.watches[kind] = watch_new(self.kube, fleet_scope(fleet, kind),
                                       (WatchHandlers){on_object, on_removed, on_synced, watch_log_trouble, on_resumed},
                                       &self.feeds[kind]);
    }

    sd_notify(false, "READY=1");
    while (!self.stopping)
        loop_run_once(self.loop);
    lease_release(self.lease);
    return true;
}
