/* SPDX-License-Identifier: Apache-2.0 */
/* Single questions to the API server, from an update. */
#pragma once

#include "agent/update/host/host.h"
#include "common/kube/client.h"

/* For several questions on one connection. Each waits for a few seconds at most. */
G_GNUC_WARN_UNUSED_RESULT Kube *api_connect(const Host *host, const char *kubeconfig, GError **error);
G_GNUC_WARN_UNUSED_RESULT Json *api_call(Kube *kube, KubeRequest request, GError **error);
/* Sends REQUEST on a new connection, which shows whether the way there works now. */
G_GNUC_WARN_UNUSED_RESULT Json *api_ask(const Host *host, const char *kubeconfig, KubeRequest request, GError **error);

/* The same, with a few more tries over some seconds. */
G_GNUC_WARN_UNUSED_RESULT Json *api_ask_patiently(const Host *host, const char *kubeconfig, KubeRequest request,
                                                  GError **error);
