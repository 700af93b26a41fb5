/* SPDX-License-Identifier: Apache-2.0 */
#include "common/kube/watch.h"
#include "common/kube/list_page.h"
#include "common/util/log.h"

/* A page's text is held whole, so each asks for as many objects as should fit. */
#define PAGE_BYTES (512 * KIB)
enum {
    FIRST_PAGE = 16,
    LARGEST_PAGE = 500,
    WATCH_MIN_S = 300,
    WATCH_MAX_S = 600,
    WATCH_GRACE_S = 15
};

struct Watch {
    Kube *kube;
    WatchScope scope;
    char *namespace;
    char *selectors; /* as query parameters */
    WatchHandlers handlers;
    void *userdata;

    GHashTable *known;   /* an object's key to the number of the last list that had it */
    GHashTable *offered; /* and to a version that we delivered ahead of the watch */
    unsigned listing;    /* counts the lists, from 1 */
    char *version;       /* NULL until a list is complete */
    KubeCall *page;
    HttpCall *stream;
    size_t scanned; /* so much of the stream's body has no line feed */
    int64_t stream_started;
    Timer retry;
    unsigned failures;
    GError *trouble;
    bool synced;
    bool undefined;
    bool resuming; /* the server has yet to accept the stream, and no list came just before it */
};

static void remember(Watch *watch, const char *key)
{
    g_hash_table_insert(watch->known, g_strdup(key), GUINT_TO_POINTER(watch->listing));
}

void watch_log_trouble(const GError *error, void *unused)
{
    if (error)
        log_error(error);
}

static void set_trouble(Watch *watch, const GError *error)
{
    bool news = error ? !watch->trouble || watch->trouble->code != error->code : watch->trouble != NULL;
    g_clear_error(&watch->trouble);
    watch->trouble = error ? g_error_copy(error) : NULL;
    g_prefix_error(&watch->trouble, "cannot read %s: ", watch->scope.resource->plural);
    if (news && watch->handlers.trouble)
        watch->handlers.trouble(watch->trouble, watch->userdata);
}

static void retry_later(Watch *watch, int64_t at_least)
{
    timer_start(&watch->retry, at_least + backoff_delay(++watch->failures, 200 * MSEC, 30 * SECOND));
}

static KubeRequest request_for(const Watch *watch, GString *query)
{
    g_string_append(query, watch->selectors);
    return (KubeRequest){
        .resource = watch->scope.resource,
        .namespace = watch->namespace,
        .query = query->str,
        .metadata_only = watch->scope.metadata_only,
    };
}

/* Returns false if the stream is no longer usable. */
static bool handle_event(Watch *watch, Json *event)
{
    const char *type = json_string_at(event, "type");
    Json *object = json_at(event, "object");
    const char *version = resource_version(object);
    if (str_equal(type, "ERROR") || !version || (!resource_name(object) && !str_equal(type, "BOOKMARK"))) {
        /* Expired, too new for a restored server, or garbled: a list is right in every case. */
        g_clear_pointer(&watch->version, g_free);
        return false;
    }

    str_take(&watch->version, g_strdup(version));
    watch->failures = 0;
    if (str_equal(type, "BOOKMARK"))
        return true;

    g_autofree char *key = resource_key_of(object);
    const char *offered = table_get(watch->offered, key);
    int order = offered ? resource_version_compare(version, offered) : 1;
    if (order >= 0)
        g_hash_table_remove(watch->offered, key);
    if (order <= 0)
        return true;

    if (!str_equal(type, "DELETED")) {
        remember(watch, key);
        watch->handlers.changed(key, object, watch->userdata);
        return true;
    }
    g_hash_table_remove(watch->known, key);
    if (watch->handlers.removed)
        watch->handlers.removed(key, watch->userdata);
    return true;
}

static bool handle_lines(Watch *watch, GString *body)
{
    size_t start = 0;
    for (const char *end; (end = memchr(body->str + watch->scanned, '\n', body->len - watch->scanned));) {
        watch->scanned = (size_t)(end - body->str) + 1;
        g_autoptr(Json) event = json_parse_any_depth(body->str + start, watch->scanned - start);
        start = watch->scanned;
        if (!handle_event(watch, event))
            return false;
    }
    g_string_erase(body, 0, (gssize)start);
    watch->scanned = body->len;
    return true;
}

static void on_stream(HttpCall *call, void *userdata)
{
    Watch *watch = userdata;
    bool usable = true;
    if (http_call_status(call) == 200) {
        set_trouble(watch, NULL);
        usable = handle_lines(watch, call->body);
        bool resumed = watch->resuming && usable;
        watch->resuming = false;
        if (resumed && watch->handlers.resumed)
            watch->handlers.resumed(watch->userdata);
    }
    if (usable && !call->finished)
        return;

    g_auto(KubeReply) reply = kube_read_reply(watch->kube, call, true);
    g_clear_pointer(&watch->stream, http_call_free);
    if (g_get_monotonic_time() - watch->stream_started > MINUTE)
        watch->failures = 0;

    /* After an outage a list shows at once that the server is back, which a quiet watch would not. */
    if (reply.error && reply.status != HTTP_TOO_MANY_REQUESTS)
        g_clear_pointer(&watch->version, g_free);
    /* A server that goes away cuts all its clients off in the same instant. */
    bool cut_off = reply.error && !reply.status && watch->scope.reconnect_spread;
    retry_later(watch, cut_off ? g_random_int_range(0, (int)watch->scope.reconnect_spread) : reply.retry_after);
}

static void start_stream(Watch *watch, bool resuming)
{
    int seconds = g_random_int_range(WATCH_MIN_S, WATCH_MAX_S);
    g_autoptr(GString) query = g_string_new(NULL);
    g_string_printf(query, "watch=1&allowWatchBookmarks=true&timeoutSeconds=%d&resourceVersion=", seconds);
    g_string_append_uri_escaped(query, watch->version, NULL, false);

    KubeRequest request = request_for(watch, query);
    request.timeout = (seconds + WATCH_GRACE_S) * SECOND;
    watch->scanned = 0;
    watch->stream_started = g_get_monotonic_time();
    watch->stream = kube_open(watch->kube, request, on_stream, watch);
    watch->stream->announces_headers = watch->resuming = resuming;
    http_call_start(watch->stream);
}

static gboolean forget_if_unlisted(void *key, void *value, void *userdata)
{
    Watch *watch = userdata;
    if (GPOINTER_TO_UINT(value) == watch->listing)
        return false;
    g_hash_table_remove(watch->offered, key);
    if (watch->handlers.removed)
        watch->handlers.removed(key, watch->userdata);
    return true;
}

static void request_page(Watch *watch, size_t limit, const char *token);

/* A 404 means that the kind has no CRD, but only if no object is known: a CRD is deleted only after its objects. */
static bool accept_undefined_kind(Watch *watch, const KubeReply *reply)
{
    bool known_before = watch->undefined;
    watch->undefined = watch->scope.may_be_undefined && reply->status == HTTP_NOT_FOUND && !table_size(watch->known);
    if (!watch->undefined)
        return false;
    watch->synced = true;
    set_trouble(watch, NULL);
    retry_later(watch, 0);
    if (!known_before && watch->handlers.synced)
        watch->handlers.synced(watch->userdata);
    return true;
}

static void on_listed(Json *object, void *userdata)
{
    Watch *watch = userdata;
    g_autofree char *key = resource_key_of(object);
    remember(watch, key);
    g_hash_table_remove(watch->offered, key);
    watch->handlers.changed(key, object, watch->userdata);
}

static void on_page(const KubeReply *reply, void *userdata)
{
    Watch *watch = userdata;
    if (accept_undefined_kind(watch, reply))
        return;
    g_autoptr(Json) metadata = reply->error ? NULL : list_page_read_metadata(reply->text);
    int64_t count = metadata ? list_page_read_objects(reply->text, on_listed, watch) : -1;
    /* Taken for an empty list, a proxy's stray answer would remove every object. */
    g_autoptr(GError) odd = reply->error || count >= 0
                                ? NULL
                                : g_error_new_literal(REFIT_ERROR, ERROR_API_REFUSED, "the answer is not a list");
    if (reply->error || odd) {
        if (reply->status != HTTP_GONE)
            set_trouble(watch, reply->error ?: odd);
        retry_later(watch, reply->retry_after);
        return;
    }

    const char *token = json_string_at(metadata, "continue");
    if (!str_empty(token)) {
        request_page(watch, CLAMP((size_t)count * PAGE_BYTES / reply->text->len, 1, LARGEST_PAGE), token);
        return;
    }

    g_hash_table_foreach_remove(watch->known, forget_if_unlisted, watch);
    watch->version = json_strdup_at(metadata, "resourceVersion");
    watch->synced = true;
    set_trouble(watch, NULL);
    start_stream(watch, false);
    if (watch->handlers.synced)
        watch->handlers.synced(watch->userdata);
}

static void request_page(Watch *watch, size_t limit, const char *token)
{
    g_autoptr(GString) query = g_string_new(NULL);
    g_string_printf(query, "limit=%zu", limit);
    if (token)
        g_string_append_uri_escaped(g_string_append(query, "&continue="), token, NULL, false);
    KubeRequest request = request_for(watch, query);
    request.unparsed = true;
    kube_send(watch->kube, request, &watch->page, on_page, watch);
}

static void resume(void *userdata)
{
    Watch *watch = userdata;
    if (watch->version) {
        start_stream(watch, true);
        return;
    }
    watch->listing++;
    request_page(watch, FIRST_PAGE, NULL);
}

char *watch_scope_query(WatchScope scope)
{
    GString *query = g_string_new(NULL);
    if (scope.field) {
        g_string_append_printf(query, "&fieldSelector=%s%%3D", scope.field);
        g_string_append_uri_escaped(query, scope.value, NULL, false);
    }
    if (scope.labels)
        g_string_append_uri_escaped(g_string_append(query, "&labelSelector="), scope.labels, NULL, false);
    return g_string_free(query, false);
}

Watch *watch_new(Kube *kube, WatchScope scope, WatchHandlers handlers, void *userdata)
{
    Watch *watch = g_new(Watch, 1);
    *watch = (Watch){
        .kube = kube,
        .scope = scope,
        .namespace = g_strdup(scope.namespace),
        .selectors = watch_scope_query(scope),
        .handlers = handlers,
        .userdata = userdata,
        .known = table_new(NULL),
        .offered = table_new(g_free),
    };
    timer_init(&watch->retry, kube_loop(kube), resume, watch);
    resume(watch);
    return watch;
}

void watch_free(Watch *watch)
{
    if (!watch)
        return;
    kube_cancel(&watch->page);
    http_call_free(watch->stream);
    timer_done(&watch->retry);
    g_hash_table_unref(watch->known);
    g_hash_table_unref(watch->offered);
    g_clear_error(&watch->trouble);
    g_free(watch->namespace);
    g_free(watch->selectors);
    g_free(watch->version);
    g_free(watch);
}

void watch_list_again(Watch *watch)
{
    kube_cancel(&watch->page);
    g_clear_pointer(&watch->stream, http_call_free);
    g_clear_pointer(&watch->version, g_free);
    watch->undefined = false;
    timer_start(&watch->retry, 0);
}

bool watch_is_synced(const Watch *watch)
{
    return watch->synced;
}

bool watch_is_current(const Watch *watch)
{
    return (watch->stream && !watch->resuming) || watch->undefined;
}

bool watch_is_undefined(const Watch *watch)
{
    return watch->undefined;
}

void watch_retry_now(Watch *watch)
{
    if (watch->trouble && timer_is_running(&watch->retry))
        timer_start(&watch->retry, 0);
}

void watch_ask_soon(Watch *watch)
{
    if (watch->undefined && timer_is_running(&watch->retry))
        watch_list_again(watch);
}

void watch_offer(Watch *watch, Json *object)
{
    const char *version = resource_version(object);
    if (!watch->version || !resource_name(object) || resource_version_compare(version, watch->version) <= 0)
        return;

    g_autofree char *key = resource_key_of(object);
    remember(watch, key);
    if (resource_version_compare(version, table_get(watch->offered, key)) <= 0)
        return;
    g_hash_table_insert(watch->offered, g_strdup(key), g_strdup(version));
    watch->handlers.changed(key, object, watch->userdata);
}

bool watch_await(const Watch *watch, GError **error)
{
    while (!watch->synced && !watch->trouble)
        loop_run_once(kube_loop(watch->kube));
    if (!watch->synced)
        g_propagate_error(error, g_error_copy(watch->trouble));
    return watch->synced;
}
