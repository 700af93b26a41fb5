/* SPDX-License-Identifier: Apache-2.0 */
#include "coordinator/maintenance/drain.h"

#include "common/kube/watch.h"
#include "common/protocol/pod.h"
#include "common/util/log.h"
#include "common/util/text.h"
#include "coordinator/model/effect.h"

#define SLOW_AFTER (3 * SECOND)
/* A kubelet that is not Ready but still reports may yet stop its pods. */
#define NOT_READY_PATIENCE (30 * SECOND)

typedef struct {
    Drain *drain;
    char *key;
    char *namespace;
    char *name;
    char *uid;
    char *late_from; /* the UID of its controller, if it came after the drain began */
    PodFate fate;
    bool leaving; /* its eviction was accepted, or someone else is deleting it */
    KubeCall *eviction;
    bool ask_again; /* a budget opened while the eviction was under way */
    Timer retry;
    unsigned refusals;
    char *refusal;
    char *finalizer; /* the first of its own, or NULL */
} Pod;

struct Drain {
    Kube *kube;
    const Lease *lease;
    Policy *policy;
    LoopCallback changed;
    void *userdata;
    PodRules *rules; /* a NodeMaintenance's, or NULL */
    const char *spared_namespace;
    bool stays_open; /* the node is not cordoned */
    size_t first_count;
    Watch *pod_watch;
    Watch *budget_watch; /* only once a budget has refused */
    GHashTable *pods;
    GHashTable *spared;    /* the UIDs of pods that came back, and stay */
    GHashTable *repeaters; /* the UIDs of controllers that have had a late pod evicted */
    bool spares_intolerant;
    bool kubelet_was_down;
    int64_t cordoned_at;
    Volumes *volumes;
    Timer slow;
    Timer patience;
    Timer volume_limit;
    bool awaits_volumes;
    bool gave_up_on_volumes;
    Wait *trouble;
};

static void pod_free(Pod *pod)
{
    kube_cancel(&pod->eviction);
    timer_done(&pod->retry);
    g_free(pod->key);
    g_free(pod->namespace);
    g_free(pod->name);
    g_free(pod->uid);
    g_free(pod->late_from);
    g_free(pod->refusal);
    g_free(pod->finalizer);
    g_free(pod);
}

static void on_budget(const char *key, Json *budget, void *userdata)
{
    Drain *drain = userdata;
    if (budget && json_int_at(budget, "status", "disruptionsAllowed") < 1)
        return;
    size_t length = strcspn(key, "/") + 1;
    TABLE_FOREACH (Pod, pod, drain->pods) {
        if (pod->leaving || pod->fate != POD_EVICTED || strncmp(pod->key, key, length) != 0)
            continue;
        pod->ask_again = pod->eviction != NULL;
        if (!pod->eviction)
            timer_start(&pod->retry, 0);
    }
}

static void on_budget_removed(const char *key, void *userdata)
{
    on_budget(key, NULL, userdata);
}

static void on_evicted(const KubeReply *reply, void *userdata)
{
    Pod *pod = userdata;
    Drain *drain = pod->drain;
    /* Gone, or replaced by a pod of the same name: either way the watch will say so. */
    pod->leaving = !reply->error || reply->status == HTTP_NOT_FOUND;
    g_clear_pointer(&pod->refusal, g_free);
    if (pod->leaving) {
        drain->changed(drain->userdata);
        return;
    }

    const char *cause =
        json_string_at(json_find(json_at(reply->body, "details", "causes"), "reason", "DisruptionBudget"), "message");
    if (cause && !drain->budget_watch)
        drain->budget_watch = watch_new(drain->kube, (WatchScope){.resource = &RESOURCE_DISRUPTION_BUDGET},
                                        (WatchHandlers){.changed = on_budget, .removed = on_budget_removed}, drain);
    if (reply->status != HTTP_CONFLICT)
        pod->refusal = g_strdup(cause ?: reply->error->message);
    /* The timer covers what no budget's status shows, such as a pod that has turned unhealthy. */
    timer_start(&pod->retry, pod->ask_again
                                 ? 0
                                 : (cause ? 0 : reply->retry_after) +
                                       backoff_delay(++pod->refusals, cause ? 2 * SECOND : 100 * MSEC, 30 * SECOND));
    drain->changed(drain->userdata);
}

static void evict(void *userdata)
{
    Pod *pod = userdata;
    if (pod->leaving || pod->fate != POD_EVICTED || pod->eviction || !lease_is_held(pod->drain->lease))
        return;
    g_autoptr(Json) eviction =
        resource_new_object(&(Resource){"policy/v1", "Eviction", NULL}, pod->namespace, pod->name);
    json_set(eviction, "deleteOptions", json_of("preconditions", json_of("uid", json_text(pod->uid))));
    KubeRequest request = {.method = "POST",
                           .resource = &RESOURCE_POD,
                           .namespace = pod->namespace,
                           .name = pod->name,
                           .subresource = "eviction",
                           .body = eviction,
                           .report_throttling = true};
    pod->ask_again = false;
    if (pod->late_from)
        g_hash_table_add(pod->drain->repeaters, g_strdup(pod->late_from));
    kube_send(pod->drain->kube, request, &pod->eviction, on_evicted, pod);
}

/* With a pod that can never be evicted, evicting the others would only disrupt them for nothing. */
static void evict_all(void *userdata)
{
    Drain *drain = userdata;
    bool hopeless = false;
    TABLE_FOREACH (const Pod, pod, drain->pods)
        hopeless |= pod->fate != POD_EVICTED;
    if (!hopeless && watch_is_synced(drain->pod_watch))
        TABLE_FOREACH (Pod, pod, drain->pods)
            if (!timer_is_running(&pod->retry))
                evict(pod);
    drain->changed(drain->userdata);
}

static void on_pod_removed(const char *key, void *userdata)
{
    Drain *drain = userdata;
    if (g_hash_table_remove(drain->pods, key))
        evict_all(drain);
}

/* Evicting a pod that the cordon does not keep away would only bring the next one, without end. */
static bool has_come_back(const Drain *drain, Json *pod)
{
    bool late = watch_is_synced(drain->pod_watch);
    if (drain->stays_open)
        return late;
    if (pod_tolerates_cordon(pod))
        return late || text_parse_time(json_string_at(pod, "metadata", "creationTimestamp")) > drain->cordoned_at;
    /* A template with a nodeName goes past the scheduler. Pods that the scheduler was too late to stop are evicted. */
    const char *controller = json_string_at(pod_controller(pod), "uid");
    return late && controller && g_hash_table_contains(drain->repeaters, controller) &&
           !json_find(json_at(pod, "status", "conditions"), "type", "PodScheduled");
}

static PodFate fate_of(Drain *drain, const Pod *known, Json *json)
{
    PodFate fate = drain->rules ? pod_rules_fate(drain->rules, json, drain->policy) : pod_fate(json, drain->policy);
    if (drain->spared_namespace && str_equal(resource_namespace(json), drain->spared_namespace))
        return POD_STAYS;
    const char *uid = json_string_at(json, "metadata", "uid") ?: "";
    if (fate == POD_PROTECTED && drain->kubelet_was_down && json_at(json, "metadata", "deletionTimestamp"))
        return POD_EVICTED;
    /* An evicted pod ends before its volumes are released, and a StatefulSet replaces it only once it is gone. */
    if (known && str_equal(known->uid, uid))
        return fate == POD_STAYS && json_at(json, "metadata", "deletionTimestamp") ? POD_EVICTED : fate;
    if (fate != POD_EVICTED || (!g_hash_table_contains(drain->spared, uid) && !has_come_back(drain, json)))
        return fate;
    g_hash_table_add(drain->spared, g_strdup(uid));
    drain->spares_intolerant |= !pod_tolerates_cordon(json);
    return POD_STAYS;
}

static void on_pod(const char *key, Json *json, void *userdata)
{
    Drain *drain = userdata;
    const char *uid = json_string_at(json, "metadata", "uid");
    Pod *pod = g_hash_table_lookup(drain->pods, key);
    PodFate fate = fate_of(drain, pod, json);
    drain->first_count += !watch_is_synced(drain->pod_watch);
    if (fate == POD_STAYS) {
        if (!pod_has_finished(json))
            volumes_keep_those_of(drain->volumes, json);
        on_pod_removed(key, drain);
        return;
    }
    if (!pod || !str_equal(pod->uid, uid)) {
        pod = g_new(Pod, 1);
        *pod =
            (Pod){drain,
                  g_strdup(key),
                  g_strdup(resource_namespace(json)),
                  g_strdup(resource_name(json)),
                  .uid = g_strdup(uid),
                  .late_from = watch_is_synced(drain->pod_watch) ? json_strdup_at(pod_controller(json), "uid") : NULL};
        timer_init(&pod->retry, kube_loop(drain->kube), evict, pod);
        g_hash_table_insert(drain->pods, g_strdup(key), pod);
    }
    pod->fate = fate;
    g_autoptr(GPtrArray) finalizers = json_to_strings(json_at(json, "metadata", "finalizers"));
    str_take(&pod->finalizer, g_strdup(array_element(finalizers, 0)));
    pod->leaving |= json_at(json, "metadata", "deletionTimestamp") != NULL;
    evict_all(drain);
}

static void on_trouble(const GError *error, void *userdata)
{
    Drain *drain = userdata;
    wait_replace(&drain->trouble, wait_from_error(error));
    drain->changed(drain->userdata);
}

Drain *drain_new(Kube *kube, const Lease *lease, Attachments *attachments, const FleetNode *node, LoopCallback changed,
                 void *userdata)
{
    Drain *drain = g_new(Drain, 1);
    *drain = (Drain){kube,
                     lease,
                     policy_new(node->policy->object),
                     changed,
                     userdata,
                     .pods = table_new(pod_free),
                     .spared = table_new(NULL),
                     .repeaters = table_new(NULL),
                     .kubelet_was_down = node->object->kubelet != KUBELET_READY,
                     .cordoned_at = effect_since(node),
                     .stays_open = node->loan && !node->object->unschedulable,
                     .volumes = volumes_new(attachments)};
    timer_init(&drain->volume_limit, kube_loop(kube), changed, userdata);
    timer_init(&drain->patience, kube_loop(kube), changed, userdata);
    timer_start(&drain->patience, NOT_READY_PATIENCE);
    timer_init(&drain->slow, kube_loop(kube), changed, userdata);
    timer_start(&drain->slow, SLOW_AFTER);
    WatchScope scope = {.resource = &RESOURCE_POD, .field = "spec.nodeName", .value = node->name};
    drain->pod_watch =
        watch_new(kube, scope, (WatchHandlers){on_pod, on_pod_removed, evict_all, on_trouble, evict_all}, drain);
    return drain;
}

void drain_free(Drain *drain)
{
    if (!drain)
        return;
    watch_free(drain->pod_watch);
    watch_free(drain->budget_watch);
    g_hash_table_unref(drain->pods);
    g_hash_table_unref(drain->spared);
    g_hash_table_unref(drain->repeaters);
    volumes_free(drain->volumes);
    timer_done(&drain->slow);
    timer_done(&drain->patience);
    timer_done(&drain->volume_limit);
    policy_free(drain->policy);
    pod_rules_unref(drain->rules);
    wait_free(drain->trouble);
    g_free(drain);
}

void drain_use_rules(Drain *drain, PodRules *rules, const char *spared_namespace)
{
    drain->rules = pod_rules_ref(rules);
    drain->spared_namespace = spared_namespace;
}

GPtrArray *drain_list_pods(const Drain *drain, size_t *ret_total)
{
    *ret_total = drain->first_count;
    return watch_is_synced(drain->pod_watch) ? table_sorted_keys(drain->pods) : NULL;
}

bool drain_follows(const Drain *drain, const Policy *policy)
{
    return drain->policy->drain_force == policy->drain_force &&
           json_object_equal(drain->policy->wait_for_pods, policy->wait_for_pods);
}

static int gravity(const Pod *pod)
{
    return pod->fate != POD_EVICTED ? 3 : pod->refusal ? 2 : !pod->leaving;
}

static Wait *await_pods(const Drain *drain, const FleetNode *node)
{
    const Pod *worst = NULL;
    TABLE_FOREACH (const Pod, pod, drain->pods)
        if (!worst || gravity(pod) > gravity(worst) ||
            (gravity(pod) == gravity(worst) && strcmp(pod->key, worst->key) < 0))
            worst = pod;
    if (!worst)
        return NULL;
    if (worst->fate == POD_PROTECTED)
        return wait_new(REASON_WAITING_FOR_PODS, "pod %s runs here", worst->key);
    if (worst->fate == POD_UNMANAGED)
        return wait_new(REASON_DRAIN_BLOCKED, "pod %s has no controller; delete it, or set %s", worst->key,
                        drain->rules ? "drainSpec.force, as refitctl maintenance start --force does"
                                     : "drain.force in the RolloutPolicy");
    if (worst->fate == POD_HAS_LOCAL_DATA)
        return wait_new(REASON_DRAIN_BLOCKED, "pod %s has an emptyDir; delete it, or set drainSpec.deleteEmptyDir",
                        worst->key);
    if (worst->refusal)
        return wait_new(REASON_DRAIN_BLOCKED, "pod %s: %s", worst->key, worst->refusal);
    /* Pods that are evicted from a dead kubelet stay until it is back, and the update may be what brings it back. */
    if (worst->leaving && fleet_node_stays_down(node) &&
        (node->object->kubelet == KUBELET_SILENT || !timer_is_running(&drain->patience)))
        return NULL;
    if (worst->finalizer && !timer_is_running(&drain->slow))
        return wait_new(REASON_PODS_STOPPING,
                        "pod %s has not gone yet; if it has stopped, see to the controller of its finalizer %s",
                        worst->key, worst->finalizer);
    return timer_is_running(&drain->slow) ? wait_briefly()
                                          : wait_new(REASON_PODS_STOPPING, "pod %s has not stopped yet", worst->key);
}

static Wait *await_volumes(Drain *drain, const FleetNode *node)
{
    /* Only the kubelet can unmount them. */
    if (drain->gave_up_on_volumes || fleet_node_stays_down(node) ||
        (drain->rules && (!drain->rules->evicts || drain->rules->only_stragglers)))
        return NULL;
    g_autoptr(Wait) wait = volumes_await(drain->volumes, node->object);
    if (wait && !drain->awaits_volumes)
        timer_start(&drain->volume_limit, node->policy->volume_timeout);
    drain->awaits_volumes |= wait != NULL;
    if (!wait || timer_is_running(&drain->volume_limit))
        return g_steal_pointer(&wait);
    drain->gave_up_on_volumes = true;
    log_write(LOG_WARNING, (LogFields){.node = node->name}, "%s: going on after drain.volumeTimeout; %s.", node->name,
              wait->message ?: "its volumes are not known");
    return NULL;
}

Wait *drain_await(Drain *drain, const FleetNode *node)
{
    if (drain->trouble || !watch_is_current(drain->pod_watch))
        return wait_copy(drain->trouble) ?: wait_briefly();
    return await_pods(drain, node) ?: await_volumes(drain, node);
}

bool drain_spares_pods(const Drain *drain)
{
    return drain->spares_intolerant || g_hash_table_size(drain->pods);
}
