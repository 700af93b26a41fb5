#include "agent/identity.h"

#define NODE_USER_PREFIX "system:node:"

char *identity_find_kubeconfig(const Root *root, GError **error)
{
    /* OpenShift's comes first: there, the file with kubeadm's name is the kubelet's own configuration. */
    STRV_FOREACH (path, STRV("/var/lib/kubelet/kubeconfig", "/etc/kubernetes/kubelet.conf",
                             "/var/lib/rancher/k3s/agent/kubelet.kubeconfig",
                             "/var/lib/rancher/rke2/agent/kubelet.kubeconfig"))
        if (root_exists(root, path))
            return root_outer_path(root, path);
    return fail_null(
        error, ERROR_BAD_CREDENTIALS,
        "waiting for the kubelet's kubeconfig; if it is in an unusual place, set kubeconfig in agent.conf");
}

KubeRequest identity_question(void)
{
    return (KubeRequest){.method = "POST",
                         .resource = &RESOURCE_SELF_REVIEW,
                         .body = resource_new_object(&RESOURCE_SELF_REVIEW, NULL, NULL)};
}

char *identity_node_name(Json *answer)
{
    const char *user = json_string_at(answer, "status", "userInfo", "username") ?: "";
    return g_str_has_prefix(user, NODE_USER_PREFIX) ? g_strdup(user + strlen(NODE_USER_PREFIX))
                                                    : g_ascii_strdown(g_get_host_name(), -1);
}
