/* SPDX-License-Identifier: Apache-2.0 */
#include "common/kube/client.h"
#include "common/kube/protobuf.h"

#include "common/kube/plugin.h"

#define DEFAULT_TIMEOUT (30 * SECOND)
#define RETRY_AFTER_CAP (60 * SECOND)
#define NUDGE_DELAY (100 * MSEC)

/* The API server allows 100 streams on a connection, and the watches need some. */
enum {
    MAX_RUNNING = 48,
    MAX_THROTTLED_ATTEMPTS = 5
};

struct Kube {
    sd_event *loop;
    Http *http;
    char *kubeconfig;
    char *context;
    GPtrArray *retired; /* earlier credentials' routes, which queued calls still point to */
    Credentials *credentials;
    PluginRun *plugin; /* while that runs */
    char *fingerprint; /* of the credentials, when the connection was last dropped for them; NULL if fixed */
    GHashTable *calls;
    GQueue waiting;
    unsigned running;
    KubeCall *nudge;
    int64_t clock_lead;
};

struct KubeCall {
    Kube *kube;
    HttpCall *http;
    KubeCall **slot;
    KubeCallback callback;
    void *userdata;
    Timer retry;
    Timer silence;
    unsigned attempts_left;
    bool unparsed;
    bool running;
};

static void on_plugin_ended(Json *status, const GError *error, void *userdata)
{
    Kube *kube = userdata;
    credentials_take_from_plugin(kube->credentials, status, error);
    g_clear_pointer(&kube->plugin, plugin_run_free);
    http_release(kube->http);
}

/* A call waits for the plugin only if what that last gave has expired or been refused. */
static bool add_credentials(HttpCall *call, void *userdata)
{
    Kube *kube = userdata;
    Credentials *credentials = kube->credentials;
    int64_t now = g_get_real_time();
    if (credentials->plugin && !kube->plugin && now >= credentials->plugin_due)
        kube->plugin = plugin_start(kube->loop, credentials->plugin, on_plugin_ended, kube);
    if (kube->plugin && now >= credentials->plugin_expiry)
        return false;
    credentials_apply(credentials, call);
    return true;
}

Kube *kube_new_with(sd_event *loop, Credentials *credentials)
{
    Kube *kube = g_new0(Kube, 1);
    kube->loop = sd_event_ref(loop);
    kube->http = http_new(loop);
    http_set_preparer(kube->http, add_credentials, kube);
    kube->retired = array_new(curl_slist_free_all);
    kube->credentials = credentials;
    kube->calls = g_hash_table_new(NULL, NULL);
    return kube;
}

Kube *kube_new_in_context(sd_event *loop, const char *kubeconfig, const char *context, GError **error)
{
    Credentials *credentials = credentials_load(kubeconfig, context, error);
    if (!credentials)
        return NULL;

    Kube *kube = kube_new_with(loop, credentials);
    kube->kubeconfig = g_strdup(kubeconfig);
    kube->context = g_strdup(context);
    kube->fingerprint = credentials_fingerprint(credentials);
    return kube;
}

static void start_call(KubeCall *call)
{
    call->running = true;
    call->kube->running++;
    http_call_start(call->http);
}

static void start_waiting_calls(Kube *kube)
{
    while (kube->running < MAX_RUNNING && kube->waiting.length)
        start_call(g_queue_pop_head(&kube->waiting));
}

static void call_detach(KubeCall *call)
{
    Kube *kube = call->kube;
    if (call->slot)
        *call->slot = NULL;
    if (call->running)
        kube->running--;
    else
        g_queue_remove(&kube->waiting, call);
    g_hash_table_remove(kube->calls, call);
    start_waiting_calls(kube);
}

static void call_free(KubeCall *call)
{
    timer_done(&call->silence);
    timer_done(&call->retry);
    http_call_free(call->http);
    g_free(call);
}
G_DEFINE_AUTOPTR_CLEANUP_FUNC(KubeCall, call_free)

void kube_cancel(KubeCall **slot)
{
    g_autoptr(KubeCall) call = *slot;
    if (call)
        call_detach(call);
}

void kube_free(Kube *kube)
{
    if (!kube)
        return;
    g_queue_clear(&kube->waiting);
    TABLE_FOREACH (KubeCall, call, kube->calls)
        call_free(call);
    g_hash_table_unref(kube->calls);
    http_free(kube->http);
    plugin_run_free(kube->plugin);
    credentials_free(kube->credentials);
    g_free(kube->fingerprint);
    g_free(kube->kubeconfig);
    g_free(kube->context);
    g_ptr_array_unref(kube->retired);
    sd_event_unref(kube->loop);
    g_free(kube);
}

sd_event *kube_loop(const Kube *kube)
{
    return kube->loop;
}

static char *list_accepted_types(KubeRequest request)
{
    bool is_list = !request.name && !request.method && !(request.query && strstr(request.query, "watch=1"));
    const char *form = !request.metadata_only ? ""
                       : is_list              ? ";as=PartialObjectMetadataList;g=meta.k8s.io;v=v1"
                                              : ";as=PartialObjectMetadata;g=meta.k8s.io;v=v1";
    return request.protobuf ? g_strconcat(PROTOBUF_TYPE, form, ",application/json", form, NULL)
                            : g_strconcat("application/json", form, NULL);
}

HttpCall *kube_open(Kube *kube, KubeRequest request, HttpCallback callback, void *userdata)
{
    g_autofree char *path = request.resource
                                ? resource_path(request.resource, request.namespace, request.name, request.subresource)
                                : g_strdup("/version");
    g_autofree char *url =
        g_strconcat(kube->credentials->server, path, request.query ? "?" : NULL, request.query, NULL);
    HttpCall *call = http_call_new(kube->http, url, callback, userdata);
    curl_easy_setopt(call->easy, CURLOPT_PIPEWAIT, 1L);
    curl_easy_setopt(call->easy, CURLOPT_TIMEOUT_MS, (long)((request.timeout ?: DEFAULT_TIMEOUT) / MSEC));
    curl_easy_setopt(call->easy, CURLOPT_CUSTOMREQUEST, request.method);

    g_autofree char *types = list_accepted_types(request);
    http_call_add_header(call, "Accept", types);
    if (request.body) {
        http_call_add_header(call, "Content-Type",
                             str_equal(request.method, "PATCH") ? "application/merge-patch+json" : "application/json");
        curl_easy_setopt(call->easy, CURLOPT_COPYPOSTFIELDS, json_format(request.body));
    }
    return call;
}

/* A connection keeps the certificate that it began with, and the server refuses each request once that has expired. */
static void take_up_new_credentials(Kube *kube)
{
    g_autoptr(Credentials) fresh = kube->fingerprint ? credentials_load(kube->kubeconfig, kube->context, NULL) : NULL;
    g_autofree char *fingerprint = fresh ? credentials_fingerprint(fresh) : NULL;
    if (!fresh || str_equal(fingerprint, kube->fingerprint))
        return;
    if (kube->credentials->routes)
        g_ptr_array_add(kube->retired, g_steal_pointer(&kube->credentials->routes));
    g_clear_pointer(&kube->plugin, plugin_run_free);
    credentials_free(kube->credentials);
    kube->credentials = g_steal_pointer(&fresh);
    str_take(&kube->fingerprint, g_steal_pointer(&fingerprint));
    http_drop_connections(kube->http, "the credentials have changed");
}

int64_t kube_server_time(const Kube *kube)
{
    return g_get_real_time() + kube->clock_lead;
}

KubeReply kube_read_reply(Kube *kube, HttpCall *call, bool unparsed)
{
    KubeReply reply = {.text = call->body};
    if (http_call_problem(call)) {
        error_set(&reply.error, ERROR_API_UNREACHABLE, "the API server at %s: %s", kube->credentials->server,
                  http_call_problem(call));
        /* The kernel cannot see a peer that acknowledges packets but has stopped serving them. */
        if (call->result == CURLE_OPERATION_TIMEDOUT)
            http_drop_connections(kube->http, "the connection stopped answering");
        take_up_new_credentials(kube);
        return reply;
    }

    /* A Date has whole seconds, and takes time to arrive. */
    kube->clock_lead = ABS(call->clock_lead) > 3 * SECOND ? call->clock_lead : 0;
    reply.status = http_call_status(call);
    bool success = reply.status / 100 == 2;
    if (!success && protobuf_is_answer(call->body))
        reply.body = protobuf_read_status(call->body);
    else if (!success || !unparsed)
        reply.body = json_parse_any_depth(call->body->str, call->body->len);
    if (success && (reply.body || unparsed))
        return reply;

    curl_off_t seconds = 0;
    curl_easy_getinfo(call->easy, CURLINFO_RETRY_AFTER, &seconds);
    reply.retry_after = CLAMP(seconds, 0, RETRY_AFTER_CAP / SECOND) * SECOND;
    ErrorCode code = reply.status == HTTP_NOT_FOUND ? ERROR_NOT_FOUND
                     : reply.status == 401          ? ERROR_BAD_CREDENTIALS
                                                    : ERROR_API_REFUSED;
    error_set(&reply.error, code, "%s (HTTP %d from the API server)",
              json_string_at(reply.body, "message")
                  ?: reply.status == HTTP_NOT_FOUND ? "no such resource"
                                                    : "an unreadable answer",
              reply.status);
    if (kube->credentials->plugin_problem && (reply.status == 401 || reply.status == HTTP_FORBIDDEN)) {
        g_prefix_error(&reply.error, "the credential plugin failed (%s): ", kube->credentials->plugin_problem);
        error_recode(&reply.error, ERROR_BAD_CREDENTIALS);
    }
    if (code == ERROR_BAD_CREDENTIALS) {
        credentials_note_refusal(kube->credentials);
        take_up_new_credentials(kube);
    }
    return reply;
}

void kube_reply_done(KubeReply *reply)
{
    json_free(reply->body);
    g_clear_error(&reply->error);
}

static void on_retry(void *userdata)
{
    KubeCall *call = userdata;
    http_call_start(call->http);
}

/* Before 8.1, libcurl misses the end of an HTTP/2 answer that has just filled its buffer, until another frame comes. */
static void nudge(void *userdata)
{
    Kube *kube = userdata;
    if (!kube->nudge)
        kube_send(kube, (KubeRequest){.report_throttling = true}, &kube->nudge, NULL, NULL);
}

static void on_progress(HttpCall *http, void *userdata)
{
    KubeCall *call = userdata;
    if (!http->finished) {
        timer_start(&call->silence, NUDGE_DELAY);
        return;
    }
    timer_stop(&call->silence);

    g_auto(KubeReply) reply = kube_read_reply(call->kube, http, call->unparsed);
    if (reply.status == HTTP_TOO_MANY_REQUESTS && --call->attempts_left) {
        timer_start(&call->retry, reply.retry_after +
                                      backoff_delay(MAX_THROTTLED_ATTEMPTS - call->attempts_left, 100 * MSEC, SECOND));
        return;
    }

    call_detach(call);
    if (call->callback)
        call->callback(&reply, call->userdata);
    call_free(call);
}

void kube_send(Kube *kube, KubeRequest request, KubeCall **slot, KubeCallback callback, void *userdata)
{
    KubeCall *call = g_new(KubeCall, 1);
    *call = (KubeCall){
        .kube = kube,
        .http = kube_open(kube, request, on_progress, call),
        .slot = slot,
        .callback = callback,
        .userdata = userdata,
        .attempts_left = request.report_throttling ? 1 : MAX_THROTTLED_ATTEMPTS,
        .unparsed = request.unparsed,
    };
    timer_init(&call->retry, kube->loop, on_retry, call);
    timer_init(&call->silence, kube->loop, nudge, kube);
    if (slot) {
        kube_cancel(slot);
        *slot = call;
    }
    g_hash_table_add(kube->calls, call);
    /* A lease that waited behind bulk work would expire. */
    if (request.resource == &RESOURCE_LEASE || !request.resource)
        start_call(call);
    else
        g_queue_push_tail(&kube->waiting, call);
    start_waiting_calls(kube);
}

static void keep_reply(const KubeReply *reply, void *userdata)
{
    KubeReply *kept = userdata;
    kept->body = json_ref(reply->body);
    kept->error = reply->error ? g_error_copy(reply->error) : NULL;
}

Json *kube_call(Kube *kube, KubeRequest request, GError **error)
{
    g_auto(KubeReply) reply = {0};
    KubeCall *call = NULL;
    kube_send(kube, request, &call, keep_reply, &reply);
    while (call)
        loop_run_once(kube->loop);
    if (!reply.error)
        return g_steal_pointer(&reply.body);
    g_propagate_error(error, g_steal_pointer(&reply.error));
    return NULL;
}
