/* SPDX-License-Identifier: Apache-2.0 */
/* Where the API server is and who we are to it: from a kubeconfig, or from a pod's service account. */
#pragma once

#include "common/util/http.h"
#include "common/util/json.h"

/* PEM or a token, given inline or by a file. A file is read when it is needed, so it may rotate. */
typedef struct {
    GBytes *data;
    char *path;
} Credential;

typedef struct {
    char *server;
    struct curl_slist *routes; /* with tls-server-name, SERVER has that name, and this leads to the real address */
    char *proxy;
    Credential authority;
    Credential certificate;
    Credential key;
    Credential token;
    Json *plugin;          /* {"exec", "cluster", "directory"}, or NULL */
    int64_t plugin_due;    /* when to run it again */
    int64_t plugin_expiry; /* until when what it gave is good */
    char *plugin_problem;
} Credentials;

/* Without KUBECONFIG: $KUBECONFIG, then ~/.kube/config, then the pod's service account. CONTEXT may be NULL. */
G_GNUC_WARN_UNUSED_RESULT Credentials *credentials_load(const char *kubeconfig, const char *context, GError **error);
/* From a kubeconfig that someone else has written. It may name no file and no program of ours. */
G_GNUC_WARN_UNUSED_RESULT Credentials *credentials_parse(GBytes *kubeconfig, GError **error);
void credentials_free(Credentials *credentials);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Credentials, credentials_free)

/* Changes with all that a connection is set up with, the content of files included. */
char *credentials_fingerprint(const Credentials *credentials);

void credentials_note_refusal(Credentials *credentials);

/* Takes the STATUS that the plugin gave. After an ERROR, what it gave before stays in use, and may still be good. */
void credentials_take_from_plugin(Credentials *credentials, Json *status, const GError *error);

void credentials_apply(Credentials *credentials, HttpCall *call);
