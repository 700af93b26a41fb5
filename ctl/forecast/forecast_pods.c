/* SPDX-License-Identifier: Apache-2.0 */
/* The pods that would hold a node up, as things stand now. */
#include "common/protocol/pod.h"
#include "ctl/forecast/forecast.h"

/* No selector finds a pod without a controller, and a large fleet's pods take long to list. */
enum {
    NODES_LOOKED_AT = 100
};

typedef struct {
    Forecast *forecast;
    Json *budgets; /* by namespace and key, the selectors of those that allow nothing */
} Search;

static void add_pod(NodeChange *change, const char *key, const char *why)
{
    g_autofree char *text = g_strdup_printf("pod %s (%s)", key, why);
    if (!array_has_string(change->blockers, text))
        g_ptr_array_add(change->blockers, g_steal_pointer(&text));
}

static void on_budget(const Resource *resource, Json *budget, void *userdata)
{
    Search *search = userdata;
    g_autofree char *key = resource_key_of(budget);
    if (json_int_at(budget, "status", "disruptionsAllowed") < 1 && json_at(budget, "spec", "selector"))
        json_set(json_ensure(search->budgets, resource_namespace(budget), json_map), key,
                 json_ref(json_at(budget, "spec", "selector")));
}

static void on_pod(const Resource *resource, Json *pod, void *userdata)
{
    const Search *search = userdata;
    const FleetNode *node = fleet_node(search->forecast->fleet, json_string_at(pod, "spec", "nodeName"));
    NodeChange *change = node ? table_get(search->forecast->changes, node->name) : NULL;
    PodFate fate = change && change->drain ? pod_fate(pod, node->policy) : POD_STAYS;
    if (fate == POD_STAYS || fate == POD_PROTECTED)
        return;

    g_autofree char *key = resource_key_of(pod);
    g_autofree char *why = g_strdup(fate == POD_UNMANAGED ? "no controller" : NULL);
    g_autoptr(Labels) labels = labels_new(json_at(pod, "metadata", "labels"));
    JSON_FOREACH_MEMBER (budget, selector, json_at(search->budgets, resource_namespace(pod)))
        if (!why && selector_matches(selector, labels))
            why = g_strconcat("PodDisruptionBudget ", budget, NULL);
    if (why)
        add_pod(change, key, why);
}

static void add_protected_pods(const Forecast *forecast, NodeChange *change)
{
    const Policy *policy = fleet_node(forecast->fleet, change->name)->policy;
    const Protected *protected = policy->wait_for_pods ? table_get(forecast->fleet->protected, policy->name) : NULL;
    const GPtrArray *pods = protected ? table_get(protected->pods_by_node, change->name) : NULL;
    ARRAY_FOREACH (const char, key, pods)
        add_pod(change, key, "waitForPods");
}

static int compare_turns(const void *a, const void *b)
{
    int64_t first = (*(const NodeChange *const *)a)->wave ?: INT64_MAX;
    int64_t second = (*(const NodeChange *const *)b)->wave ?: INT64_MAX;
    return (first > second) - (first < second);
}

bool forecast_find_blocking_pods(Forecast *forecast, GError **error)
{
    g_autoptr(GPtrArray) drained = g_ptr_array_new();
    ARRAY_FOREACH (NodeChange, change, forecast->preview->nodes) {
        add_protected_pods(forecast, change);
        if (change->drain)
            g_ptr_array_add(drained, change);
    }
    if (!drained->len)
        return true;

    g_autoptr(Json) budgets = json_map();
    Search search = {forecast, budgets};
    g_autoptr(Listings) all_budgets = listings_new(forecast->cluster->kube, on_budget, &search);
    listings_add(all_budgets, (WatchScope){&RESOURCE_DISRUPTION_BUDGET});
    if (!listings_await(all_budgets, error))
        return false;

    /* The server's cache has an index of the pods by node. */
    g_autoptr(Listings) pods = listings_new(forecast->cluster->kube, on_pod, &search);
    g_ptr_array_sort(drained, compare_turns);
    ARRAY_FOREACH (const NodeChange, change, drained)
        if (change_index < NODES_LOOKED_AT)
            listings_add_as(pods, (WatchScope){&RESOURCE_POD, .field = "spec.nodeName", .value = change->name},
                            LISTING_FROM_CACHE);
    if (drained->len <= NODES_LOOKED_AT)
        return listings_await(pods, error);

    preview_warn(forecast->preview, "Pods without a controller were looked for only on the first %d nodes.",
                 NODES_LOOKED_AT);
    JSON_FOREACH_MEMBER (namespace, selectors, budgets) {
        JSON_FOREACH_MEMBER (key, selector, selectors) {
            g_autofree char *labels = selector_to_text(selector);
            listings_add_as(pods, (WatchScope){&RESOURCE_POD, namespace, .labels = labels}, LISTING_FROM_CACHE);
        }
    }
    return listings_await(pods, error);
}
