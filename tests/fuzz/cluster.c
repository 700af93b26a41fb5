/* SPDX-License-Identifier: Apache-2.0 */
/* What comes from the API server: its streams, and the objects that nodes and users have written. */
#include "common/util/text.h"
#include "common/util/yaml.h"
#include "coordinator/admission/admit.h"
#include "coordinator/admission/report.h"
#include "coordinator/maintenance/maintenance.h"
#include "coordinator/maintenance/node_metadata.h"
#include "coordinator/maintenance/request_objects.h"
#include "coordinator/render/render.h"
#include "coordinator/status/metrics.h"
#include "coordinator/status/overview.h"
#include "coordinator/status/status.h"
#include "tests/fuzz/fuzz.h"

#define NOW (INT64_C(1800000000) * SECOND)

static const char surroundings[] =
    "{kind: MachineConfig, metadata: {name: new}}\n---\n"
    "{kind: MachineConfigPool, metadata: {name: worker}, spec: {nodeSelector: {matchLabels: {pool: a}}, configuration: "
    "{name: new}}}\n---\n"
    "{kind: Secret, metadata: {namespace: t, name: dpu-1}}\n---\n"
    "{kind: DPUSet, metadata: {namespace: n1, name: set, annotations: {refit.dev/target: dpu-1}}, spec: {strategy: "
    "{type: RollingUpdate},"
    " dpuTemplate: {spec: {bfb: {name: b}, nodeEffect: {taint: {key: k, effect: NoSchedule}, "
    "nodeMaintenanceAdditionalRequestors: [r]}}}}}\n---\n"
    "{kind: RolloutPolicy, metadata: {name: p}, spec: {canary: {nodes: 1}, topology: {key: pool}, nodeMetadata: "
    "{labels: {a: b}},"
    " hooks: {beforeRelease: [{name: h, job: {template: {spec: {containers: [{image: i}]}}}}]}}}\n---\n"
    "{kind: ConfigMap, metadata: {namespace: s, name: refit-ledger}, data: {slots: '{\"node\": {\"serial\": 1, "
    "\"uid\": \"u\"}}'}}\n";

static Kube *kube_to_nowhere(sd_event *loop)
{
    Credentials *credentials = g_new0(Credentials, 1);
    credentials->server = g_strdup("https://192.0.2.1");
    return kube_new_with(loop, credentials);
}

static void nothing(void *userdata)
{
}

static void on_changed(const char *key, Json *object, void *known)
{
    g_assert(resource_name(object));
    g_hash_table_add(known, g_strdup(key));
}

static void on_removed(const char *key, void *known)
{
    g_hash_table_remove(known, key);
}

static bool fuzz_watch(GBytes *input)
{
    g_autoptr(sd_event) loop = loop_new();
    g_autoptr(Kube) kube = kube_to_nowhere(loop);
    g_autoptr(GHashTable) known = table_new(NULL);
    g_autoptr(Watch) watch =
        watch_new(kube, (WatchScope){.resource = &RESOURCE_NODE}, (WatchHandlers){on_changed, on_removed}, known);
    for (int turn = 0; turn < 16; turn++)
        loop_run_once(loop);
    return true;
}

static void add_objects(Fleet *fleet, GBytes *text)
{
    g_autoptr(Json) objects = yaml_parse(text, NULL);
    JSON_FOREACH (object, objects) {
        /* So that a mutation of what an annotation holds need not keep its quoting right. */
        Json *annotations = json_at(object, "metadata", "annotations");
        JSON_FOREACH_MEMBER (key, value, annotations)
            if (!json_as_string(value))
                json_set(annotations, key, json_text(json_format(value)));

        Kind kind = 0;
        while (kind < KIND_COUNT && !str_equal(kind_resource(kind)->kind, json_string_at(object, "kind")))
            kind++;
        if (kind == KIND_TARGET && str_equal(resource_namespace(object), fleet->namespace))
            kind = str_equal(resource_name(object), SIGNING_SECRET_NAME) ? KIND_SIGNING_KEYS : KIND_PAYLOAD;
        /* The server sees to names, and to which kinds have a namespace. */
        bool namespaced = kind == KIND_LEDGER || kind >= KIND_SET;
        g_autofree char *key = resource_key_of(object);
        if (kind < KIND_COUNT && text_is_object_name(resource_name(object)) &&
            (namespaced ? text_is_object_name(resource_namespace(object)) : !resource_namespace(object)))
            fleet_update(fleet, kind, key, object);
    }
}

/* One pass of everything that the coordinator does, with writes that are never answered. */
static void coordinate(Fleet *fleet)
{
    g_autoptr(sd_event) loop = loop_new();
    g_autoptr(Kube) kube = kube_to_nowhere(loop);
    Writer *writer = writer_new(kube, NULL, NULL, nothing, NULL);
    Maintenances *maintenances = maintenances_new(kube, NULL, writer, NULL, nothing, NULL);
    Lifecycles *lifecycles = lifecycles_new(kube, NULL, writer, nothing, NULL);

    fleet->unsettled = false;
    publish_targets(fleet, writer);
    fleet_assign(fleet);
    request_objects_sync(fleet, writer, NOW);
    g_auto(Decisions) decisions = admit(fleet, NOW);
    maintenances_serve(maintenances, fleet, decisions.serving, NOW);
    status_write_cards(fleet, writer);
    node_metadata_write(fleet, writer);

    g_autoptr(Usage) usage = usage_new(fleet, fleet->slots, NOW);
    status_write_groups(fleet, writer, usage);
    status_write_policies(fleet, writer, usage, lifecycles);
    FLEET_FOREACH (const FleetNode, node, fleet, KIND_NODE) {
        g_auto(Verdict) verdict = report_node(usage, node, true);
        g_assert(verdict.code || verdict.standing == STANDING_UPDATED);
    }
    g_autoptr(Overview) overview = overview_new(usage, writer);
    g_autoptr(Json) published = record_to_json(&OVERVIEW_RECORD, overview);
    g_assert(fuzz_show_overview(published) == (table_size(fleet->objects[KIND_NODE]) > 0));
    status_collect_cards(fleet, writer);
    collect_targets(fleet, writer, NOW);
    g_free(coordinator_metrics(fleet, NOW));

    lifecycles_free(lifecycles);
    maintenances_free(maintenances);
    writer_free(writer);
}

static bool fuzz_annotations(GBytes *input)
{
    g_autoptr(Fleet) fleet = fleet_new("s", "t");
    g_autoptr(GBytes) rest = text_to_bytes(surroundings);
    add_objects(fleet, rest);
    add_objects(fleet, input);
    coordinate(fleet);
    return table_size(fleet->objects[KIND_NODE]);
}

/* Of any two requests exactly one goes first, and a node serves only one that names it. */
static bool check_requests(const Fleet *fleet, Json *pod)
{
    FLEET_FOREACH (const Request, request, fleet, KIND_REQUEST) {
        FLEET_FOREACH (const Request, other, fleet, KIND_REQUEST)
            g_assert(request_goes_before(request, other) + request_goes_before(other, request) == (request != other));
        /* Waiting evicts nothing. */
        g_assert(!request->waits || pod_rules_fate(request->waits, pod, fleet->default_policy) != POD_EVICTED);
        if (request->drain)
            pod_rules_fate(request->drain, pod, fleet->default_policy);
    }

    bool asked = false;
    FLEET_FOREACH (const FleetNode, node, fleet, KIND_NODE) {
        g_assert(!node->request || str_equal(node->request->node, node->name));
        asked |= node->request || node->reboot.wanted;
    }
    return asked;
}

/* The input is a pod, and then sets of objects. Each set is added or changed, and a pass follows. */
static bool fuzz_requests(GBytes *input)
{
    enum {
        MOST_PASSES = 3
    };
    g_autoptr(Json) pod = fuzz_document(fuzz_take());
    g_autoptr(Fleet) fleet = fleet_new("s", "t");
    g_autoptr(GBytes) rest = text_to_bytes(surroundings);
    add_objects(fleet, rest);
    requests_announce(&fleet->requests, true);

    bool asked = false;
    char *part = NULL;
    for (int pass = 0; pass < MOST_PASSES && (part = fuzz_take()); pass++) {
        g_autoptr(GBytes) objects = g_bytes_new_take(part, strlen(part));
        add_objects(fleet, objects);
        coordinate(fleet);
        asked |= check_requests(fleet, pod);
    }
    return asked;
}

static bool is_rendered(const Fleet *fleet)
{
    GROUP_KIND_FOREACH (kind)
        FLEET_FOREACH (const Group, group, fleet, kind)
            if (group->rendered)
                return true;
    return false;
}

static bool fuzz_manifests(GBytes *input)
{
    g_autoptr(Fleet) fleet = fleet_new("s", "t");
    add_objects(fleet, input);
    render_all(fleet);
    coordinate(fleet);
    return is_rendered(fleet);
}

const FuzzTarget CLUSTER_TARGETS[] = {{"watch", fuzz_watch},
                                      {"annotations", fuzz_annotations},
                                      {"requests", fuzz_requests},
                                      {"manifests", fuzz_manifests},
                                      {0}};
