/* SPDX-License-Identifier: Apache-2.0 */
#include "coordinator/model/writer.h"

#include "common/util/log.h"
#include "common/util/text.h"

enum {
    SATURATION = 32,
    MESSAGE_LIMIT = 4000
};

struct Writer {
    Kube *kube;
    const Lease *lease;
    Watch *const *watches;
    LoopCallback wake;
    void *userdata;
    GHashTable *writes; /* by URL path */
    unsigned running;
    uint64_t asked;
};

typedef struct {
    Writer *writer;
    char *path;
    Kind kind;
    bool deletes;
    KubeCall *call;
    Timer pause;
    bool expired;
    unsigned failures;
    char *problem;
} Write;

static void write_free(Write *write)
{
    kube_cancel(&write->call);
    timer_done(&write->pause);
    g_free(write->path);
    g_free(write->problem);
    g_free(write);
}

Writer *writer_new(Kube *kube, const Lease *lease, Watch *const *watches, LoopCallback wake, void *userdata)
{
    Writer writer = {kube, lease,    watches,
                     wake, userdata, g_hash_table_new_full(g_str_hash, g_str_equal, NULL, (GDestroyNotify)write_free),
                     0};
    return g_memdup(&writer, sizeof writer);
}

void writer_free(Writer *writer)
{
    if (writer)
        g_hash_table_unref(writer->writes);
    g_free(writer);
}

/* After its pause a failed write is remembered for a while, for its backoff and its message. */
static void on_pause_over(void *userdata)
{
    Write *write = userdata;
    Writer *writer = write->writer;
    if (write->expired) {
        g_hash_table_remove(writer->writes, write->path);
        return;
    }
    write->expired = true;
    timer_start(&write->pause, MINUTE);
    writer->wake(writer->userdata);
}

static void on_written(const KubeReply *reply, void *userdata)
{
    Write *write = userdata;
    Writer *writer = write->writer;
    writer->running--;
    if (!reply->error && !write->deletes) {
        watch_offer(writer->watches[write->kind], reply->body);
        g_hash_table_remove(writer->writes, write->path);
        writer->wake(writer->userdata);
        return;
    }

    /* A conflict, or a deletion, means that the cache is behind, and the watch is about to fix that. */
    bool behind = !reply->error || reply->status == HTTP_CONFLICT ||
                  (reply->status == HTTP_NOT_FOUND && json_at(reply->body, "details", "name") &&
                   !str_equal(json_string_at(reply->body, "details", "kind"), "namespaces"));
    if (!behind && !str_equal(write->problem, reply->error->message))
        log_warning("Cannot write %s: %s", write->path, reply->error->message);
    str_take(&write->problem, behind ? NULL : g_strdup(reply->error->message));
    timer_start(&write->pause,
                reply->retry_after + backoff_delay(++write->failures, behind ? 4 * MSEC : 200 * MSEC, 15 * SECOND));
}

static void submit(Writer *writer, Kind kind, KubeRequest request, const char *name)
{
    g_autoptr(Json) body = request.body;
    writer->asked++;
    request.resource = kind_resource(kind);
    g_autofree char *path = resource_path(request.resource, request.namespace, name, NULL);
    Write *write = g_hash_table_lookup(writer->writes, path);
    if (!lease_is_held(writer->lease) || (write && !write->expired))
        return;

    if (!write) {
        write = g_new(Write, 1);
        *write = (Write){writer, g_steal_pointer(&path), .kind = kind};
        timer_init(&write->pause, kube_loop(writer->kube), on_pause_over, write);
        g_hash_table_insert(writer->writes, write->path, write);
    }
    timer_stop(&write->pause);
    write->expired = false;
    write->deletes = str_equal(request.method, "DELETE");
    writer->running++;
    kube_send(writer->kube, request, &write->call, on_written, write);
}

void writer_create(Writer *writer, Kind kind, Json *body)
{
    submit(writer, kind, (KubeRequest){.method = "POST", .namespace = resource_namespace(body), .body = body},
           resource_name(body));
}

void writer_replace(Writer *writer, Kind kind, Json *body)
{
    submit(writer, kind,
           (KubeRequest){
               .method = "PUT", .namespace = resource_namespace(body), .name = resource_name(body), .body = body},
           resource_name(body));
}

void writer_patch(Writer *writer, Kind kind, const char *namespace, const char *name, Json *body)
{
    submit(writer, kind, (KubeRequest){.method = "PATCH", .namespace = namespace, .name = name, .body = body}, name);
}

void writer_delete(Writer *writer, Kind kind, const Object *object)
{
    Json *options = json_of("preconditions", json_of("uid", json_text(object->uid)));
    submit(writer, kind,
           (KubeRequest){.method = "DELETE", .namespace = object->namespace, .name = object->name, .body = options},
           object->name);
}

/* A merge patch removes a key only by naming it with a null. Lists are replaced whole. */
static void name_removals(Json *present, Json *wanted)
{
    JSON_FOREACH_MEMBER (key, value, present) {
        if (!json_at(wanted, key))
            json_object_object_add(wanted, key, NULL);
        else if (json_is_object(json_at(wanted, key)))
            name_removals(value, json_at(wanted, key));
    }
}

Json *writer_merge_patch(Json *present, Json *wanted)
{
    Json *patch = json_copy(wanted);
    if (json_is_object(patch))
        name_removals(present, patch);
    return patch;
}

bool writer_keep_finalizer(Writer *writer, Kind kind, const Object *object, const char *finalizer, bool wanted)
{
    if (object_has_finalizer(object, finalizer) == wanted || (wanted && object->deleting))
        return true;
    g_autoptr(Json) json = object_json(object);
    Json *finalizers = wanted ? json_list_of(json_text(finalizer)) : json_list();
    JSON_FOREACH (name, json_at(json, "metadata", "finalizers"))
        if (!str_equal(json_as_string(name), finalizer))
            json_append(finalizers, json_ref(name));
    Json *patch = resource_new_patch(object->version);
    json_set(json_at(patch, "metadata"), "finalizers", finalizers);
    writer_patch(writer, kind, object->namespace, object->name, patch);
    return false;
}

bool writer_set_status(Writer *writer, Kind kind, const Object *object, Json *present, Json *status)
{
    g_autoptr(Json) owned = status;
    if (json_object_equal(present, owned))
        return true;
    Json *patch = resource_new_patch(object->version);
    json_set(patch, "status", writer_merge_patch(present, owned));
    submit(writer, kind,
           (KubeRequest){.method = "PATCH",
                         .namespace = object->namespace,
                         .name = object->name,
                         .subresource = "status",
                         .body = patch},
           object->name);
    return false;
}

const char *writer_problem(const Writer *writer, Kind kind, const char *namespace, const char *name)
{
    g_autofree char *path = resource_path(kind_resource(kind), namespace, name, NULL);
    const Write *write = g_hash_table_lookup(writer->writes, path);
    return write ? write->problem : NULL;
}

uint64_t writer_count(const Writer *writer)
{
    return writer->asked;
}

bool writer_is_saturated(const Writer *writer)
{
    return writer->running >= SATURATION;
}

void writer_sync_queue(Writer *writer, Fleet *fleet, GHashTable *due, bool (*sync)(Fleet *, Writer *, FleetNode *))
{
    g_autoptr(GPtrArray) done = g_ptr_array_new();
    TABLE_FOREACH (char, name, due) {
        if (writer_is_saturated(writer))
            break;
        if (!fleet_node(fleet, name) || sync(fleet, writer, fleet_node(fleet, name)))
            g_ptr_array_add(done, name);
    }
    ARRAY_FOREACH (const char, name, done)
        g_hash_table_remove(due, name);
}

void condition_add(Json *conditions, Json *present, const char *type, bool holds, const char *reason,
                   const char *message)
{
    const char *status = holds ? "True" : "False";
    Json *before = json_find(json_at(present, "conditions"), "type", type);
    Json *since =
        str_equal(json_string_at(before, "status"), status) ? json_ref(json_at(before, "lastTransitionTime")) : NULL;
    json_append(conditions, json_of("type", json_text(type), "status", json_text(status), "reason",
                                    json_text(reason ?: "AsExpected"), "message",
                                    json_text_take(text_printable(message ?: "", MESSAGE_LIMIT)), "lastTransitionTime",
                                    since ?: json_text_take(text_format_time(g_get_real_time(), false))));
}
