/* Where the API server is and who we are to it: from a kubeconfig, or from a pod's service account. */
#pragma once

#include "common/http.h"

/* PEM or a token, given inline or by a file. A file is read when it is needed, so it may rotate. */
typedef struct {
    GBytes *data;
    char *path;
} Credential;

typedef struct {
    char *server;
    Credential authority;
    Credential certificate;
    Credential key;
    Credential token;
} Credentials;

/* With no KUBECONFIG argument: $KUBECONFIG, then the pod's service account, then ~/.kube/config. */
Credentials *credentials_load(const char *kubeconfig, GError **error);
void credentials_free(Credentials *credentials);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Credentials, credentials_free)

/* Changes with all that a connection is set up with, the content of files included. */
char *credentials_fingerprint(const Credentials *credentials);

void credentials_apply(const Credentials *credentials, HttpCall *call);
