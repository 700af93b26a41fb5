/* SPDX-License-Identifier: Apache-2.0 */
#include "agent/update/host/pods.h"

#include "agent/update/host/api.h"
#include "common/protocol/annotations.h"
#include "common/protocol/pod.h"
#include "common/util/log.h"

/* The key of a pod that the drain would evict and the cordon would keep away, or NULL. */
static char *find_pod(Kube *kube, const char *node, GError **error)
{
    g_autofree char *query = g_strconcat("fieldSelector=spec.nodeName%3D", node, NULL);
    g_autoptr(Json) pods = api_call(kube, (KubeRequest){.resource = &RESOURCE_POD, .query = query}, error);
    g_autoptr(Policy) defaults = policy_new(NULL);
    JSON_FOREACH (pod, json_at(pods, "items"))
        if (pod_fate(pod, defaults) != POD_STAYS && !pod_tolerates_cordon(pod))
            return resource_key_of(pod);
    return NULL;
}

/* Whoever drains may leave pods on purpose: in a cluster of one node, or under a kubelet that is dead. */
static bool pods_are_spared(const Node *node)
{
    if (!node_has_had_slot(node))
        return node->unschedulable || str_equal(node->annotations[ANNOTATION_TOPOLOGY], "SingleReplica");
    g_autoptr(AppliedEffect) effect = node_record(node, ANNOTATION_EFFECT, &APPLIED_EFFECT_RECORD);
    return node->unschedulable && effect && effect->spared && !node->annotations[ANNOTATION_BLOCKED_BY];
}

Wait *pods_check_gone(const Host *host, const char *kubeconfig, const char *node_name)
{
    g_autoptr(GError) error = NULL;
    g_autoptr(Kube) kube = api_connect(host, kubeconfig, &error);
    g_autofree char *pod = kube ? find_pod(kube, node_name, &error) : NULL;
    /* The way to the API server may come back only with the reboot. */
    if (error)
        log_warning("The reboot goes ahead with no look for pods that came after the drain: %s", error->message);
    if (!pod)
        return NULL;
    g_autoptr(Json) object = api_call(kube, (KubeRequest){.resource = &RESOURCE_NODE, .name = node_name}, NULL);
    g_autoptr(Node) node = object ? node_new(object) : NULL;
    return node && pods_are_spared(node)
               ? NULL
               : wait_new(REASON_PODS_ARRIVED, "pod %s has come since the drain; the reboot waits until it is gone",
                          pod);
}
