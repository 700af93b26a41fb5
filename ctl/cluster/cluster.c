/* SPDX-License-Identifier: Apache-2.0 */
#include "ctl/cluster/cluster.h"

#include "common/util/log.h"
#include "common/util/text.h"
#include "ctl/cluster/card_objects.h"
#include "ctl/cluster/listing.h"

void cluster_freeze(Cluster *cluster)
{
    for (Kind kind = 0; kind < KIND_COUNT; kind++)
        g_clear_pointer(&cluster->feeds[kind].watch, watch_free);
}

void cluster_free(Cluster *cluster)
{
    if (!cluster)
        return;
    workloads_free(cluster->workloads);
    cluster_freeze(cluster);
    kube_free(cluster->kube);
    fleet_free(cluster->fleet);
    sd_event_unref(cluster->loop);
    g_free(cluster);
}

static void on_change(void *userdata)
{
    ((Cluster *)userdata)->changed = true;
}

static void on_object(const char *key, Json *json, void *userdata)
{
    const ClusterFeed *feed = userdata;
    feed->cluster->changed |= fleet_update(feed->cluster->fleet, feed->kind, key, json) != CHANGE_NONE;
}

static void on_removed(const char *key, void *userdata)
{
    on_object(key, NULL, userdata);
}

static void follow(Cluster *cluster, Kind kind, const char *name)
{
    ClusterFeed *feed = &cluster->feeds[kind];
    *feed = (ClusterFeed){cluster, kind, NULL};
    WatchScope scope = fleet_scope(cluster->fleet, kind);
    scope.field = name ? "metadata.name" : scope.field;
    scope.value = name ?: scope.value;
    feed->watch = watch_new(cluster->kube, scope, (WatchHandlers){.changed = on_object, .removed = on_removed}, feed);
}

static void start_watches(Cluster *cluster, ClusterDepth depth, const char *subject)
{
    if (depth == READ_SUBJECT)
        follow(cluster, KIND_NODE, text_is_object_name(cluster_bare_name(subject)) ? cluster_bare_name(subject) : "-");
    if (depth >= READ_SUBJECT) {
        follow(cluster, KIND_POOL, NULL);
        follow(cluster, KIND_POLICY, NULL);
        follow(cluster, KIND_SET, NULL);
    }
    if (depth >= READ_STATE) {
        follow(cluster, KIND_LEDGER, NULL);
        follow(cluster, KIND_REMEDIATION, NULL);
        follow(cluster, KIND_REQUEST, NULL);
        follow(cluster, KIND_OPERATOR_CONFIG, NULL);
    }
    if (depth == FOLLOW_STATE) {
        follow(cluster, KIND_NODE, NULL);
        follow(cluster, KIND_DPU, NULL);
        follow(cluster, KIND_DEVICE, NULL);
    }
}

static bool await_watches(Cluster *cluster, GError **error)
{
    for (Kind kind = 0; kind < KIND_COUNT; kind++) {
        g_autoptr(GError) problem = NULL;
        if (!cluster->feeds[kind].watch || watch_await(cluster->feeds[kind].watch, &problem))
            continue;
        /* Not every user may read Leases or NodeMaintenances. */
        if (kind == KIND_REMEDIATION || kind == KIND_REQUEST)
            log_warning("%s. So a node that %s holds does not show as held.", problem->message,
                        kind == KIND_REMEDIATION ? "medik8s" : "another controller's NodeMaintenance");
        else if (kind != KIND_OPERATOR_CONFIG)
            return fail_with(error, &problem);
    }
    const Watch *theirs = cluster->feeds[KIND_OPERATOR_CONFIG].watch;
    requests_leave_to_operator(cluster->fleet, theirs && watch_is_synced(theirs) && !watch_is_undefined(theirs));
    return true;
}

static void on_listed_node(const Resource *resource, Json *node, void *fleet)
{
    fleet_update(fleet, KIND_NODE, resource_name(node), node);
}

bool cluster_read_nodes(Cluster *cluster, const char *selector, GError **error)
{
    g_autoptr(Listings) listings = listings_new(cluster->kube, on_listed_node, cluster->fleet);
    listings_add(listings, (WatchScope){&RESOURCE_NODE, .labels = selector});
    return listings_await(listings, error);
}

Cluster *cluster_open(const Ctl *ctl, ClusterDepth depth, GError **error)
{
    g_autoptr(Cluster) cluster = g_new0(Cluster, 1);
    cluster->loop = loop_new();
    cluster->fleet = fleet_new(ctl->namespace, ctl->target_namespace);
    cluster->kube = kube_new_in_context(cluster->loop, ctl->kubeconfig, ctl->context, error);
    if (!cluster->kube)
        return NULL;
    cluster->workloads = workloads_new(cluster->kube, cluster->fleet, on_change, cluster);

    start_watches(cluster, depth, ctl->arguments[0]);
    if (await_watches(cluster, error) &&
        (depth != READ_STATE ||
         (cluster_read_nodes(cluster, NULL, error) && card_objects_read_all(cluster->kube, cluster->fleet, error))))
        return g_steal_pointer(&cluster);
    if (error && error_code(*error) == ERROR_API_REFUSED)
        str_take(&(*error)->message,
                 g_strconcat((*error)->message, "; the two roles refit-viewer have the rights to read", NULL));
    return NULL;
}

/* A pool or a DPUSet names a target only once its object exists. Assuming so, users need not list Secrets. */
static void assume_exists(Fleet *fleet, Kind kind, const char *name, const char *suffix)
{
    g_autofree char *full_name = g_strconcat(name, suffix, NULL);
    const char *namespace = kind == KIND_TARGET ? fleet->target_namespace : NULL;
    if (!name || fleet_get(fleet, kind, namespace, full_name))
        return;
    g_autoptr(Json) stand_in = resource_new_object(kind_resource(kind), namespace, full_name);
    g_autofree char *key = resource_key_of(stand_in);
    resource_annotate(stand_in, ANNOTATION_RENDERED_FOR, "");
    fleet_update(fleet, kind, key, stand_in);
}

Usage *cluster_usage(Cluster *cluster, int64_t now, GError **error)
{
    Fleet *fleet = cluster->fleet;
    workloads_follow_policies(cluster->workloads);
    if (!workloads_await(cluster->workloads, error))
        return NULL;
    FLEET_FOREACH (const Pool, pool, fleet, KIND_POOL) {
        assume_exists(fleet, KIND_MACHINE_CONFIG, pool->group.target, "");
        assume_exists(fleet, KIND_TARGET, pool->group.target, "");
    }
    FLEET_FOREACH (const DpuSet, set, fleet, KIND_SET)
        STRV_FOREACH (suffix, STRV("", ADOPT_SUFFIX))
            assume_exists(fleet, KIND_TARGET, set->group.target, suffix);
    fleet->unsettled = false;
    fleet_assign(fleet);
    /* A forecast has no NOW. It starts from the time when the updates under way have ended, so no slot is held. */
    g_autoptr(Json) slots = now ? json_ref(fleet->slots) : json_map();
    return usage_new(fleet, slots, now);
}

static const struct {
    const char *prefix;
    Kind kind;
} prefixes[] = {{"node/", KIND_NODE},
                {"pool/", KIND_POOL},
                {"mcp/", KIND_POOL},
                {"machineconfigpool/", KIND_POOL},
                {"dpuset/", KIND_SET},
                {"policy/", KIND_POLICY},
                {"rolloutpolicy/", KIND_POLICY}};

static Kind kind_by_prefix(const char *name)
{
    for (size_t i = 0; i < G_N_ELEMENTS(prefixes); i++)
        if (g_str_has_prefix(name, prefixes[i].prefix))
            return prefixes[i].kind;
    return KIND_COUNT;
}

const char *cluster_bare_name(const char *name)
{
    return kind_by_prefix(name) == KIND_COUNT ? name : strchr(name, '/') + 1;
}

bool cluster_find(const Cluster *cluster, const char *name, Subject *ret_subject, GError **error)
{
    Kind only = kind_by_prefix(name);
    const char *bare = cluster_bare_name(name);
    size_t matches = 0;
    FleetNode *node = only == KIND_NODE || only == KIND_COUNT ? fleet_node(cluster->fleet, bare) : NULL;
    if (node && ++matches)
        *ret_subject = (Subject){KIND_NODE, .node = node};
    GROUP_KIND_FOREACH (kind)
        FLEET_FOREACH (Group, group, cluster->fleet, kind)
            if ((only == kind || only == KIND_COUNT) &&
                (str_equal(group->object.name, bare) || str_equal(group->object.key, bare)) && ++matches)
                *ret_subject = (Subject){kind, .group = group};
    /* A policy is often named like its pool. */
    FleetPolicy *policy = only == KIND_POLICY || (only == KIND_COUNT && !matches)
                              ? fleet_get(cluster->fleet, KIND_POLICY, NULL, bare)
                              : NULL;
    if (policy && ++matches)
        *ret_subject = (Subject){KIND_POLICY, .policy = policy};
    if (matches > 1)
        return fail(error, ERROR_INVALID_TARGET,
                    "several things are called %s; say node/%s, pool/%s or dpuset/NAMESPACE/%s", bare, bare, bare,
                    bare);
    return matches || fail(error, ERROR_NOT_FOUND, "there is no node, pool, DPUSet or policy %s", name);
}

static bool belongs_to(const FleetNode *node, Subject subject)
{
    if (!subject.group)
        return subject.node ? node == subject.node : node->fleet_policy == subject.policy;
    CARD_FOREACH (card, node)
        if (card->set && &card->set->group == subject.group)
            return true;
    return (node->pool && &node->pool->group == subject.group) ||
           (node->conflicting_pool && &node->conflicting_pool->group == subject.group);
}

GPtrArray *cluster_nodes_of(const Cluster *cluster, Subject subject)
{
    g_autoptr(GPtrArray) all = fleet_list(cluster->fleet, KIND_NODE);
    GPtrArray *nodes = g_ptr_array_new();
    ARRAY_FOREACH (FleetNode, node, all)
        if (belongs_to(node, subject))
            g_ptr_array_add(nodes, node);
    return nodes;
}

bool cluster_policy_is_about(const FleetPolicy *policy, Subject subject)
{
    return policy == subject.policy || (subject.group && subject.kind == KIND_POOL &&
                                        table_get(policy->deletions->by_pool, subject.group->object.name));
}

GPtrArray *cluster_policies_of(const Cluster *cluster, Subject subject, const GPtrArray *nodes)
{
    g_autoptr(GPtrArray) all = fleet_list(cluster->fleet, KIND_POLICY);
    GPtrArray *policies = g_ptr_array_new();
    ARRAY_FOREACH (FleetPolicy, policy, all) {
        bool bears = cluster_policy_is_about(policy, subject);
        ARRAY_FOREACH (const FleetNode, node, nodes)
            bears |= node->fleet_policy == policy;
        if (bears)
            g_ptr_array_add(policies, policy);
    }
    return policies;
}

bool cluster_patch(Cluster *cluster, Kind kind, const char *namespace, const char *name, Json *patch, GError **error)
{
    g_autoptr(Json) body = patch;
    cluster_freeze(cluster);
    g_autoptr(Json) result = kube_call(
        cluster->kube,
        (KubeRequest){
            .method = "PATCH", .resource = kind_resource(kind), .namespace = namespace, .name = name, .body = body},
        error);
    return result != NULL;
}
