/* SPDX-License-Identifier: Apache-2.0 */
#include "agent/update/host/api.h"

#include "agent/update/host/proxy.h"

#define API_TIMEOUT (5 * SECOND)
#define PAUSE (500 * MSEC)

enum {
    TRIES = 5
};

Kube *api_connect(const Host *host, const char *kubeconfig, GError **error)
{
    g_autoptr(sd_event) loop = loop_new();
    return proxy_follow_agent(host->root, error) ? kube_new(loop, kubeconfig, error) : NULL;
}

Json *api_call(Kube *kube, KubeRequest request, GError **error)
{
    request.timeout = API_TIMEOUT;
    return kube_call(kube, request, error);
}

Json *api_ask(const Host *host, const char *kubeconfig, KubeRequest request, GError **error)
{
    g_autoptr(Kube) kube = api_connect(host, kubeconfig, error);
    return kube ? api_call(kube, request, error) : NULL;
}

Json *api_ask_patiently(const Host *host, const char *kubeconfig, KubeRequest request, GError **error)
{
    for (int try = 1; try < TRIES; try++) {
        Json *answer = api_ask(host, kubeconfig, request, NULL);
        if (answer)
            return answer;
        g_usleep((gulong)(try * PAUSE));
    }
    return api_ask(host, kubeconfig, request, error);
}
