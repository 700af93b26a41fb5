/* SPDX-License-Identifier: Apache-2.0 */
#include "common/protocol/pod.h"

#include "common/kube/resource.h"

bool pod_has_finished(Json *pod)
{
    return g_strv_contains(STRV("Succeeded", "Failed"), json_string_at(pod, "status", "phase") ?: "");
}

bool pod_tolerates_cordon(Json *pod)
{
    JSON_FOREACH (toleration, json_at(pod, "spec", "tolerations")) {
        const char *key = json_string_at(toleration, "key");
        const char *effect = json_string_at(toleration, "effect");
        bool any_value = str_equal(json_string_at(toleration, "operator"), "Exists");
        if ((str_empty(effect) || str_equal(effect, "NoSchedule")) &&
            (str_empty(key) ? any_value
                            : str_equal(key, "node.kubernetes.io/unschedulable") &&
                                  (any_value || str_empty(json_string_at(toleration, "value")))))
            return true;
    }
    return false;
}

bool pod_was_scheduled(Json *pod)
{
    /* The kubelet gives the condition to any pod, but a binding makes nobody the manager of nodeName. */
    JSON_FOREACH (entry, json_at(pod, "metadata", "managedFields"))
        if (json_at(entry, "fieldsV1", "f:spec", "f:nodeName"))
            return false;
    return json_find(json_at(pod, "status", "conditions"), "type", "PodScheduled") != NULL;
}

Json *pod_controller(Json *pod)
{
    JSON_FOREACH (owner, json_at(pod, "metadata", "ownerReferences"))
        if (json_bool_at(owner, "controller"))
            return owner;
    return NULL;
}

/* Such a pod stands for a static pod in a PodDisruptionBudget. It names no owner, but its operator makes it again. */
static bool is_openshift_guard(Json *pod)
{
    return str_equal(json_string_at(pod, "metadata", "labels", "app"), "guard") &&
           g_str_has_prefix(resource_namespace(pod) ?: "", "openshift-") && strstr(resource_name(pod) ?: "", "-guard-");
}

bool pod_belongs_to_node(Json *pod)
{
    return str_equal(json_string_at(pod_controller(pod), "kind"), "DaemonSet") ||
           resource_annotation(pod, "kubernetes.io/config.mirror");
}

PodFate pod_fate(Json *pod, const Policy *policy)
{
    const char *controller = json_string_at(pod_controller(pod), "kind");
    g_autoptr(Labels) labels = policy->wait_for_pods ? labels_new(json_at(pod, "metadata", "labels")) : NULL;

    if (pod_has_finished(pod))
        return POD_STAYS;
    if (labels && selector_matches(policy->wait_for_pods, labels))
        return POD_PROTECTED;
    if (pod_belongs_to_node(pod))
        return POD_STAYS;
    return controller || is_openshift_guard(pod) || policy->drain_force || json_at(pod, "metadata", "deletionTimestamp")
               ? POD_EVICTED
               : POD_UNMANAGED;
}
