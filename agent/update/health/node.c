/* SPDX-License-Identifier: Apache-2.0 */
/* The way to the API server, and what the kubelet says there: Ready, the boot id and the extended resources. */
#include "agent/update/health/check.h"

#include "agent/update/health/health.h"
#include "agent/update/host/api.h"
#include "common/kube/version.h"
#include "common/util/text.h"

/* A kubelet looks at its node every ten seconds, and at its runtime every five. */
#define KUBELET_SYNC (15 * SECOND)

ApiAccess *health_find_api(const Host *host, const HealthBaseline *baseline)
{
    /* An agent that has been given another kubeconfig since knows better than the record. */
    g_autoptr(ApiAccess) api =
        record_from_json(&API_ACCESS_RECORD, json_at(host->settings, "api"), ERROR_INTERNAL, NULL);
    return api && api->node ? g_steal_pointer(&api) : record_copy(&API_ACCESS_RECORD, baseline ? baseline->api : NULL);
}

static KubeRequest node_request(const ApiAccess *api)
{
    return (KubeRequest){.resource = &RESOURCE_NODE, .name = api->node};
}

/* 0 if the node has no Lease, or it cannot be read. */
static int64_t fetch_lease_renewal(const Host *host, const ApiAccess *api, GError **error)
{
    KubeRequest request = {.resource = &RESOURCE_LEASE, .namespace = "kube-node-lease", .name = api->node};
    g_autoptr(Json) lease = api_ask(host, api->kubeconfig, request, error);
    return text_parse_time(json_string_at(lease, "spec", "renewTime") ?: "");
}

static Json *ready_condition(Json *node)
{
    return json_find(json_at(node, "status", "conditions"), "type", "Ready");
}

static bool is_ready(Json *node)
{
    return str_equal(json_string_at(ready_condition(node), "status"), "True");
}

static int64_t heartbeat_of(Json *node)
{
    return text_parse_time(json_string_at(ready_condition(node), "lastHeartbeatTime") ?: "");
}

static bool has_boot_id(const Host *host, Json *node)
{
    g_autofree char *boot_id = root_boot_id(host->root);
    return *boot_id && str_equal(json_string_at(node, "status", "nodeInfo", "bootID"), boot_id);
}

static const char *kubelet_version_of(Json *node)
{
    return json_string_at(node, "status", "nodeInfo", "kubeletVersion");
}

static bool starts_kubelet(const Actions *actions)
{
    ARRAY_FOREACH (const Action, action, actions->list)
        if (action->type == ACTION_RESTART && str_equal(action->unit, "kubelet.service"))
            return true;
    return actions->reboot;
}

/* The names of those that are above zero. */
static GPtrArray *extended_resources(Json *node)
{
    GPtrArray *names = array_new(g_free);
    JSON_FOREACH_MEMBER (name, quantity, json_at(node, "status", "allocatable"))
        if (strchr(name, '/') && !strstr(name, "kubernetes.io/") &&
            g_ascii_strtod(json_as_string(quantity) ?: "", NULL) > 0)
            g_ptr_array_add(names, g_strdup(name));
    return names;
}

static bool note(const Plan *plan, const HealthBaseline *earlier, HealthBaseline *baseline, GError **error)
{
    baseline->api = health_is_at_stake(plan) ? health_find_api(plan->host, NULL) : NULL;
    if (!baseline->api)
        return true;

    /* An update that begins without the API server could cut it off for good, unnoticed. So none begins. */
    g_autoptr(Json) node = api_ask_patiently(plan->host, baseline->api->kubeconfig, node_request(baseline->api), error);
    if (!node)
        return false;
    if (!str_empty(kubelet_version_of(node)) && starts_kubelet(&plan->actions))
        baseline->kubelet_version = g_strdup(plan->kubelet_version);
    baseline->node_ready = is_ready(node) || (earlier && earlier->node_ready);
    baseline->node_has_boot_id = has_boot_id(plan->host, node) || (earlier && earlier->node_has_boot_id);
    baseline->node_has_heartbeat = heartbeat_of(node);
    g_autoptr(GError) problem = NULL;
    baseline->node_has_lease = baseline->node_has_heartbeat && fetch_lease_renewal(plan->host, baseline->api, &problem);
    /* Only the server can say that there is no Lease to go by. */
    if (problem && error_code(problem) == ERROR_API_UNREACHABLE)
        return fail_with(error, &problem);
    g_autoptr(GPtrArray) resources = extended_resources(node);
    array_add_copies(resources, earlier ? earlier->resources : NULL);
    ARRAY_FOREACH (const char, name, resources)
        if (!array_has_string(baseline->resources, name))
            g_ptr_array_add(baseline->resources, g_strdup(name));
    ARRAY_FOREACH (const char, name, baseline->resources)
        if (policy_ignores_health(plan->policy, name))
            g_ptr_array_add(baseline->ignored_resources, g_strdup(name));
    return true;
}

/* A GPU that is split up shows as nvidia.com/mig-* instead of nvidia.com/gpu. */
static bool is_offered(const char *name, const GPtrArray *now, GPtrArray *before)
{
    ARRAY_FOREACH (const char, other, now)
        if (str_equal(other, name) ||
            (strncmp(other, name, strcspn(name, "/") + 1) == 0 && !array_has_string(before, other)))
            return true;
    return false;
}

/*
 * A kubelet posts a status only if it has changed, or every five minutes. So an older one also holds, once the kubelet
 * has had the time to change it, and has shown through its Lease that it could. All these times are from this host.
 */
static bool check_is_current(const HealthRound *round, const ApiAccess *api, Json *node, GError **error)
{
    const HealthBaseline *baseline = round->baseline;
    int64_t started = 0;
    if (!baseline->node_ready || !baseline->node_has_heartbeat)
        return true;
    if (!health_find_kubelet_start(baseline, &started, error))
        return false;
    if (!started || heartbeat_of(node) >= started)
        return true;
    int64_t synced = started + MIN(KUBELET_SYNC, baseline->timeout / 4);
    return (g_get_real_time() >= synced &&
            (!baseline->node_has_lease || fetch_lease_renewal(round->host, api, NULL) >= synced)) ||
           fail(error, ERROR_UNHEALTHY, "the kubelet has not reported since it, or its runtime, was restarted");
}

static bool check(HealthRound *round, GError **error)
{
    const HealthBaseline *baseline = round->baseline;
    /* A rollback has to end with no network too. */
    if (!baseline->api || round->occasion == HEALTH_AFTER_ROLLBACK)
        return true;
    g_autoptr(ApiAccess) api = health_find_api(round->host, baseline);
    g_autoptr(Json) node = api_ask(round->host, api->kubeconfig, node_request(api), error);
    if (!node) {
        error_recode(error, ERROR_API_LOST);
        return fail_prefix(error, "the API server answered before the update, and now: ");
    }

    /* A Node that was created again since, as by a restore, has no status until a kubelet reports. */
    if (!json_length(json_at(node, "status", "conditions")))
        return !(baseline->node_ready && baseline->node_has_heartbeat) ||
               fail(error, ERROR_UNHEALTHY, "the kubelet has not reported since its Node was created again");
    /* Until the kubelet has reported, the status is that from before the reboot. */
    if (baseline->node_ready && baseline->node_has_boot_id && !has_boot_id(round->host, node))
        return fail(error, ERROR_UNHEALTHY, "the kubelet has not reported since the reboot");
    if (!check_is_current(round, api, node, error))
        return false;
    g_autofree char *running = kubernetes_version_find(kubelet_version_of(node));
    if (baseline->node_ready && baseline->kubelet_version && !str_equal(running, baseline->kubelet_version))
        return fail(error, ERROR_NOT_IN_EFFECT,
                    "kubelet %s is installed, but the Node reports %s; does kubelet.service start another one?",
                    baseline->kubelet_version, running ?: "none");
    if (baseline->node_ready && !is_ready(node))
        return fail(error, ERROR_UNHEALTHY, "the Node is not Ready");
    g_autoptr(GPtrArray) resources = extended_resources(node);
    ARRAY_FOREACH (const char, name, baseline->resources)
        if (!array_has_string(baseline->ignored_resources, name) && !is_offered(name, resources, baseline->resources))
            return fail(error, ERROR_UNHEALTHY, "the Node no longer offers %s", name);
    return true;
}

const HealthCheck HEALTH_NODE = {note, check};
