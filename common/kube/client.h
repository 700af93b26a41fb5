/* SPDX-License-Identifier: Apache-2.0 */
/* Requests to the API server, all on one HTTP/2 connection. */
#pragma once

#include "common/kube/credentials.h"
#include "common/kube/resource.h"

typedef struct Kube Kube;
typedef struct KubeCall KubeCall;

enum {
    HTTP_FORBIDDEN = 403,
    HTTP_NOT_FOUND = 404,
    HTTP_CONFLICT = 409,
    HTTP_GONE = 410,
    HTTP_TOO_MANY_REQUESTS = 429
};

typedef struct {
    const char *method;       /* GET if NULL; PATCH sends a merge patch */
    const Resource *resource; /* NULL asks for the server's version */
    const char *namespace;
    const char *name;
    const char *subresource;
    const char *query;
    Json *body;
    bool metadata_only;     /* the answer's objects lack all but their metadata */
    bool report_throttling; /* hand over a 429 instead of waiting as it asks and trying again */
    bool unparsed;          /* a successful answer comes as text, not as a tree */
    bool protobuf;          /* with UNPARSED: that text may be protobuf; see protobuf.h */
    int64_t timeout;        /* 0 for the default */
} KubeRequest;

typedef struct {
    int status; /* 0 if the server gave no answer */
    Json *body;
    GString *text;
    GError *error; /* NULL for a 2xx */
    int64_t retry_after;
} KubeReply;

typedef void (*KubeCallback)(const KubeReply *reply, void *userdata);

G_GNUC_WARN_UNUSED_RESULT Kube *kube_new_in_context(sd_event *loop, const char *kubeconfig, const char *context,
                                                    GError **error);
#define kube_new(loop, kubeconfig, error) kube_new_in_context(loop, kubeconfig, NULL, error)
/* Takes CREDENTIALS, which are never read again. */
Kube *kube_new_with(sd_event *loop, Credentials *credentials);
/* Cancels what still runs. Watches must have been freed. */
void kube_free(Kube *kube);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Kube, kube_free)

sd_event *kube_loop(const Kube *kube);
/* The time by the server's clock, as its last answer showed that. */
int64_t kube_server_time(const Kube *kube);

/* Starts REQUEST. *SLOT, if given, holds the call while it runs and is NULL again when CALLBACK, if any, is called. */
void kube_send(Kube *kube, KubeRequest request, KubeCall **slot, KubeCallback callback, void *userdata);
/* The callback is not called. The server may have carried the request out. */
void kube_cancel(KubeCall **slot);

/* The blocking form, for programs that do not run the loop themselves. */
G_GNUC_WARN_UNUSED_RESULT Json *kube_call(Kube *kube, KubeRequest request, GError **error);

/* For watches: an unstarted call whose body the caller reads as it comes, and the reply that its end amounts to. */
HttpCall *kube_open(Kube *kube, KubeRequest request, HttpCallback callback, void *userdata);
KubeReply kube_read_reply(Kube *kube, HttpCall *call, bool unparsed);
void kube_reply_done(KubeReply *reply);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(KubeReply, kube_reply_done)
