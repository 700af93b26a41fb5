/* SPDX-License-Identifier: Apache-2.0 */
/* Two coordinators that both believe they lead, each with caches that lag by kind. Only their I/O is replaced. */
#include "common/kube/events.h"
#include "common/util/log.h"
#include "coordinator/admission/admit.h"
#include "coordinator/maintenance/drain.h"
#include "coordinator/maintenance/request_objects.h"
#include "tests/unit/replace.h"
#include "tests/unit/simulation/world.h"

struct Drain {
    SimulatedHost *host;
    LoopCallback changed;
    void *userdata;
    bool finished;
};

REPLACE(void, writer_patch, Writer *writer, Kind kind, const char *namespace, const char *name, Json *body)
{
    g_autofree char *key = resource_key(namespace, name);
    World *world = (World *)(void *)writer;
    g_ptr_array_add(world->in_flight, write_new(kind, key, body));
    world->writes++;
}

REPLACE(uint64_t, writer_count, const Writer *writer)
{
    return ((const World *)(const void *)writer)->writes;
}

REPLACE(bool, writer_set_status, Writer *writer, Kind kind, const Object *object, Json *present, Json *status)
{
    g_autoptr(Json) owned = status;
    if (json_object_equal(present, owned))
        return true;
    Json *patch = resource_new_patch(object->version);
    json_set(patch, "status", writer_merge_patch(present, owned));
    simulated_writer_patch(writer, kind, object->namespace, object->name, patch);
    return false;
}

REPLACE(bool, writer_keep_finalizer, Writer *writer, Kind kind, const Object *object, const char *finalizer,
        bool wanted)
{
    if (object_has_finalizer(object, finalizer) == wanted || (wanted && object->deleting))
        return true;
    Json *patch = resource_new_patch(object->version);
    json_set(json_at(patch, "metadata"), "finalizers", wanted ? json_list_of(json_text(finalizer)) : json_list());
    simulated_writer_patch(writer, kind, object->namespace, object->name, patch);
    return false;
}

REPLACE(bool, writer_is_saturated, const Writer *writer)
{
    return false;
}

REPLACE(void, drain_use_rules, Drain *drain, PodRules *rules, const char *spared_namespace)
{
}

REPLACE(GPtrArray *, drain_list_pods, const Drain *drain, size_t *ret_total)
{
    return NULL;
}

REPLACE(Drain *, drain_new, Kube *kube, const Lease *lease, Attachments *attachments, const FleetNode *node,
        LoopCallback changed, void *userdata)
{
    World *world = (World *)(void *)kube;
    return g_memdup(&(Drain){&world->hosts[node->name[1] - '0'], changed, userdata}, sizeof(Drain));
}

REPLACE(void, drain_free, Drain *drain)
{
    g_free(drain);
}

REPLACE(bool, drain_follows, const Drain *drain, const Policy *policy)
{
    return true;
}

REPLACE(Wait *, drain_await, Drain *drain, const FleetNode *node)
{
    SimulatedHost *host = drain->host;
    /* Its watch on the pods lags too, so what it once saw empty it may go on seeing empty. */
    if (!drain->finished && !host->has_job && !faults_one_in(host->world, 2)) {
        host->pods = 0;
        host->uncordoned_by_operator &= !json_bool_at(host_node(host), "spec", "unschedulable");
        drain->finished = true;
    }
    /* A live drain also evicts what comes later. */
    host->pods &= !drain->finished || !fleet_node_needs_second_drain(node);
    /* Its pods change by chance, so it has news for each step. */
    if (!drain->finished || fleet_node_needs_second_drain(node))
        drain->changed(drain->userdata);
    return drain->finished ? NULL : wait_new(REASON_DRAIN_BLOCKED, "a pod stays");
}

REPLACE(bool, drain_spares_pods, const Drain *drain)
{
    return false;
}

REPLACE(bool, lease_is_held, const Lease *lease)
{
    return true;
}

REPLACE(void, events_send, Events *events, EventSubject subject, bool warning, const char *reason, const char *message)
{
}

REPLACE(void, log_write, int priority, LogFields fields, const char *format, ...)
{
}

void coordinator_stop(SimulatedCoordinator *coordinator)
{
    maintenances_free(coordinator->maintenances);
    fleet_free(coordinator->fleet);
}

/* Brings one kind up to VERSION. Only each object's last state is told, as after a list. */
static void see(SimulatedCoordinator *coordinator, Kind kind, guint version)
{
    const GPtrArray *log = coordinator->world->store->log;
    g_autoptr(GPtrArray) told = g_ptr_array_new();
    for (guint at = version; at > coordinator->seen[kind]; at--) {
        const Write *event = log->pdata[at - 1];
        if (event->kind != kind || array_has_string(told, event->key))
            continue;
        g_ptr_array_add(told, event->key);
        fleet_update(coordinator->fleet, kind, event->key, event->json);
    }
    coordinator->seen[kind] = version;
}

/* The scenario decides when a coordinator takes its next step. */
static void ignore_wake(void *unused)
{
}

void coordinator_restart(SimulatedCoordinator *coordinator)
{
    World *world = coordinator->world;
    coordinator_stop(coordinator);
    *coordinator =
        (SimulatedCoordinator){.world = world,
                               .fleet = fleet_new(DEFAULT_NAMESPACE, DEFAULT_TARGET_NAMESPACE),
                               .maintenances = maintenances_new((Kube *)(void *)world, NULL, (Writer *)(void *)world,
                                                                NULL, ignore_wake, NULL)};
    coordinator->fleet->slot_grace = HOUR;
    coordinator->fleet->signing_keys = json_of("key", json_text("key"));
    for (Kind kind = 0; kind < KIND_COUNT; kind++)
        see(coordinator, kind, world->store->log->len);
}

static void see_jobs(SimulatedCoordinator *coordinator)
{
    World *world = coordinator->world;
    fleet_protected(coordinator->fleet, "policy")->known = true;
    HOST_FOREACH (host, world) {
        g_autoptr(Json) pod = host->has_job ? json_of("spec", json_of("nodeName", json_text(host->name))) : NULL;
        fleet_update_protected(coordinator->fleet, "policy", host->name, pod);
    }
}

static Json *describe(const Decisions *decisions)
{
    Json *json = json_of("ledger", json_ref(decisions->ledger), "writes", json_map(), "serving", json_map());
    ARRAY_FOREACH (const NodeWrite, write, decisions->writes)
        json_set(json_at(json, "writes"), write->node->name, json_ref(write->patch));
    ARRAY_FOREACH (const FleetNode, node, decisions->serving)
        json_set(json_at(json, "serving"), node->name, json_flag(true));
    return json;
}

/* With BY_KEY comparing addresses, no two keys are equal, and each node is a cohort of its own. */
static void regroup(Fleet *fleet, GHashTable *by_key)
{
    FLEET_FOREACH (FleetNode, node, fleet, KIND_NODE)
        cohort_leave(&fleet->cohorts, node);
    fleet->cohorts.by_key = by_key;
    FLEET_FOREACH (FleetNode, node, fleet, KIND_NODE)
        cohort_join(&fleet->cohorts, node);
}

static Json *decide_node_by_node(Fleet *fleet, int64_t now)
{
    GHashTable *by_traits = fleet->cohorts.by_key;
    g_autoptr(GHashTable) by_address = g_hash_table_new(NULL, NULL);
    regroup(fleet, by_address);
    g_auto(Decisions) decisions = admit(fleet, now);
    regroup(fleet, by_traits);
    return describe(&decisions);
}

void coordinator_step(SimulatedCoordinator *coordinator)
{
    World *world = coordinator->world;
    Fleet *fleet = coordinator->fleet;
    for (Kind kind = 0; kind < KIND_COUNT; kind++) {
        int behind = (int)(world->store->log->len - coordinator->seen[kind]);
        see(coordinator, kind, world->store->log->len - (guint)(faults_one_in(world, 3) ? pick(world, behind + 1) : 0));
    }
    if (world->has_jobs && !faults_one_in(world, 3))
        see_jobs(coordinator);
    /* The operator publishes targets directly, so there is nothing to render. */
    fleet->unsettled = false;
    if (requests_begin_list(fleet)) {
        see(coordinator, KIND_REQUEST, world->store->log->len);
        requests_end_list(fleet);
    }
    fleet_assign(fleet);
    request_objects_sync(fleet, (Writer *)(void *)world, world->now);

    g_auto(Decisions) decisions = admit(fleet, world->now);
    if (fleet->cohorts.list.length < table_size(fleet->objects[KIND_NODE])) {
        g_autoptr(Json) by_cohort = describe(&decisions);
        g_autoptr(Json) by_node = decide_node_by_node(fleet, world->now);
        if (!json_object_equal(by_cohort, by_node))
            violate(world, "cohorts decide %s, and single nodes %s", json_format(by_cohort), json_format(by_node));
    }
    if (decisions.ledger)
        g_ptr_array_add(world->in_flight, write_new(KIND_LEDGER, DEFAULT_NAMESPACE "/" LEDGER_NAME,
                                                    admit_ledger_object(fleet, decisions.ledger)));
    ARRAY_FOREACH (const NodeWrite, write, decisions.writes)
        g_ptr_array_add(world->in_flight, write_new(KIND_NODE, write->node->name, json_ref(write->patch)));
    maintenances_serve(coordinator->maintenances, fleet, decisions.serving, world->now);
}
