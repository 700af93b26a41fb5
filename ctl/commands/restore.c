/* SPDX-License-Identifier: Apache-2.0 */
#include "common/kube/lease.h"
#include "common/util/log.h"
#include "common/util/text.h"
#include "coordinator/model/restored.h"
#include "coordinator/model/signature.h"
#include "ctl/cli/ctl.h"
#include "ctl/export/archive.h"
#include "ctl/export/restore_node.h"
#include "ctl/output/output.h"

enum {
    OBJECTS_AT_ONCE = 16,
    MAX_CONFLICTS = 8,
    LEASE_S = 3600
};

typedef struct {
    Kube *kube;
    const Archive *archive;
    GHashTable *namespaces;
    unsigned running;
    size_t created;
    size_t present;
    GError *error;
} Restore;

/* One object on its way: created or found, then amended, given its status, and if it was being deleted, deleted. */
typedef struct {
    Restore *restore;
    const Resource *kind;
    Json *object;
    unsigned conflicts;
} Item;

static void finish(Item *item, const GError *error)
{
    Restore *restore = item->restore;
    if (error && !restore->error)
        error_set(&restore->error, error_code(error), "%s %s: %s", item->kind->kind, resource_name(item->object),
                  error->message);
    restore->running--;
    json_free(item->object);
    g_free(item);
}

/* BODY is taken. */
static void send_request(Item *item, const char *method, const char *subresource, Json *body, KubeCallback callback)
{
    g_autoptr(Json) owned = body;
    KubeRequest request = {method,
                           item->kind,
                           resource_namespace(item->object),
                           str_equal(method, "POST") ? NULL : resource_name(item->object),
                           subresource,
                           .body = owned};
    kube_send(item->restore->kube, request, NULL, callback, item);
}

static void on_last(const KubeReply *reply, void *userdata)
{
    finish(userdata, reply->error);
}

static void on_marked(const KubeReply *reply, void *userdata)
{
    Item *item = userdata;
    if (!reply->error && json_at(item->object, "metadata", "deletionTimestamp") && item->kind != &RESOURCE_NODE)
        send_request(item, "DELETE", NULL, NULL, on_last);
    else
        finish(item, reply->error);
}

static void on_status_set(const KubeReply *reply, void *userdata)
{
    Item *item = userdata;
    if (reply->error || item->kind != &RESOURCE_POLICY) {
        on_marked(reply, item);
        return;
    }
    Json *patch = resource_new_patch(NULL);
    resource_annotate(patch, ANNOTATION_RESTORED, item->restore->archive->id);
    send_request(item, "PATCH", NULL, patch, on_marked);
}

static void on_stored(const KubeReply *reply, void *userdata)
{
    Item *item = userdata;
    /* A coordinator may have given a policy a status already, but that knows nothing of what was under way. */
    bool lacks_status =
        item->kind == &RESOURCE_POLICY
            ? !str_equal(resource_annotation(reply->body, ANNOTATION_RESTORED), item->restore->archive->id)
            : !json_at(reply->body, "status") || json_int_at(reply->body, "status", "observedGeneration") < 0;
    if (!reply->error && lacks_status && json_at(item->object, "status"))
        send_request(item, "PATCH", "status", json_of("status", json_ref(json_at(item->object, "status"))),
                     on_status_set);
    else
        on_marked(reply, item);
}

static Json *merged_ledger(Json *exported, Json *present)
{
    g_autoptr(Json) slots = ledger_slots(exported);
    g_autoptr(Json) newer = ledger_slots(present);
    JSON_FOREACH_MEMBER (name, entry, newer)
        json_set(slots, name, json_ref(entry));
    return json_of("slots", json_text(json_format(slots)));
}

static bool is_paused(Json *group)
{
    return json_bool_at(group, "spec", "paused") || str_equal(resource_annotation(group, ANNOTATION_PAUSED), "true");
}

/* Pauses a pool or a DPUSet in CHANGE, which is the new object or a patch for PRESENT. See restored.h. */
static void pause_until_checked(const Item *item, Json *present, Json *change)
{
    const char *id = item->restore->archive->id;
    if ((item->kind != &RESOURCE_POOL && item->kind != &RESOURCE_DPU_SET) ||
        str_equal(resource_annotation(present, ANNOTATION_RESTORED), id))
        return;
    const char *afterwards = is_paused(present) || is_paused(change) ? AFTER_RESTORE_STAY_PAUSED : AFTER_RESTORE_RESUME;
    resource_annotate(change, ANNOTATION_AFTER_RESTORE,
                      resource_annotation(present, ANNOTATION_AFTER_RESTORE) ?: afterwards);
    resource_annotate(change, ANNOTATION_RESTORED, id);
    restored_patch_pause(change, item->kind == &RESOURCE_POOL, true);
}

/* An object that exists keeps its content. Only the ledger and the signing keys are merged with the export's, since a
 * new coordinator has made its own. */
static Json *patch_for_existing(const Item *item, Json *present)
{
    const char *name = resource_name(present);
    if (item->kind == &RESOURCE_NODE)
        return restore_node_patch(item->object, present, item->restore->archive->id);

    Json *patch = resource_new_patch(resource_version(present));
    JSON_FOREACH_MEMBER (key, value, json_at(item->object, "metadata", "annotations"))
        if (g_str_has_prefix(key, REFIT_PREFIX) && !resource_annotation(present, key))
            resource_annotate(patch, key, json_as_string(value));
    pause_until_checked(item, present, patch);
    if (item->kind == &RESOURCE_CONFIG_MAP && str_equal(name, LEDGER_NAME)) {
        json_set(patch, "data", merged_ledger(item->object, present));
    } else if (item->kind == &RESOURCE_SECRET && str_equal(name, SIGNING_SECRET_NAME)) {
        json_set(patch, "data", signature_merge_keys(item->object, present));
    } else {
        STRV_FOREACH (part, STRV("spec", "data"))
            if (!json_object_equal(json_at(present, part), json_at(item->object, part)))
                log_warning("%s %s is there already with another %s, and keeps that.", item->kind->kind, name, part);
    }
    return patch;
}

static void on_found(const KubeReply *reply, void *userdata);

static void on_amended(const KubeReply *reply, void *userdata)
{
    Item *item = userdata;
    if (reply->status == HTTP_CONFLICT && ++item->conflicts < MAX_CONFLICTS)
        send_request(item, NULL, NULL, NULL, on_found);
    else
        on_stored(reply, item);
}

static void on_found(const KubeReply *reply, void *userdata)
{
    Item *item = userdata;
    Json *patch = reply->error ? NULL : patch_for_existing(item, reply->body);
    if (patch)
        send_request(item, "PATCH", NULL, patch, on_amended);
    else
        finish(item, reply->error);
}

static void on_created(const KubeReply *reply, void *userdata)
{
    Item *item = userdata;
    item->restore->created += !reply->error;
    item->restore->present += reply->status == HTTP_CONFLICT;
    if (reply->status == HTTP_CONFLICT)
        send_request(item, NULL, NULL, NULL, on_found);
    else
        on_stored(reply, item);
}

static Json *object_to_create(const Item *item)
{
    if (item->kind == &RESOURCE_NODE)
        return restore_node_object(item->object, item->restore->archive->id);
    const char *created = json_string_at(item->object, "metadata", "creationTimestamp");
    if (item->kind == &RESOURCE_DPU_SET && created && !resource_annotation(item->object, ANNOTATION_CREATED))
        resource_annotate(item->object, ANNOTATION_CREATED, created);
    Json *object = json_copy(item->object);
    json_set(object, "status", NULL);
    STRV_FOREACH (key, STRV("creationTimestamp", "deletionTimestamp"))
        json_set(json_at(object, "metadata"), key, NULL);
    pause_until_checked(item, NULL, object);
    return object;
}

static void ensure_namespace(Restore *restore, const char *name)
{
    g_autoptr(Json) namespace = name && g_hash_table_add(restore->namespaces, g_strdup(name))
                                    ? resource_new_object(&RESOURCE_NAMESPACE, NULL, name)
                                    : NULL;
    /* If this is needed and fails, the object that needs it says so. */
    if (namespace)
        json_free(kube_call(restore->kube, (KubeRequest){"POST", &RESOURCE_NAMESPACE, .body = namespace}, NULL));
}

static void await_at_most(Restore *restore, unsigned most)
{
    while (restore->running > most)
        loop_run_once(kube_loop(restore->kube));
}

static void restore_kind(Restore *restore, const Resource *kind)
{
    ARRAY_FOREACH (const char, text, restore->archive->objects) {
        if (restore->error || restore->archive->kinds->pdata[text_index] != kind)
            continue;
        Item *item = g_new(Item, 1);
        *item = (Item){restore, kind, json_parse(text, NULL)};
        ensure_namespace(restore, resource_namespace(item->object));
        restore->running++;
        send_request(item, "POST", NULL, object_to_create(item), on_created);
        await_at_most(restore, OBJECTS_AT_ONCE);
    }
    await_at_most(restore, 0);
}

/* A coordinator that saw half of the objects would render them and roll that out. Without the lease it does nothing. */
static bool set_lease_holder(const Restore *restore, const char *holder, GError **error)
{
    const char *namespace = restore->archive->namespace;
    g_autoptr(Json) lease = resource_new_object(&RESOURCE_LEASE, namespace, COORDINATOR_LEASE);
    json_set(lease, "spec",
             json_of("holderIdentity", json_text(holder), "leaseDurationSeconds", json_number(LEASE_S), "renewTime",
                     json_text_take(text_format_time(g_get_real_time(), true))));
    g_autoptr(Json) result =
        kube_call(restore->kube, (KubeRequest){"POST", &RESOURCE_LEASE, namespace, .body = lease}, NULL)
            ?: kube_call(restore->kube,
                         (KubeRequest){"PATCH", &RESOURCE_LEASE, namespace, COORDINATOR_LEASE, .body = lease}, error);
    return result != NULL;
}

static bool check_kinds(Kube *kube, GError **error)
{
    for (const Resource *const *kind = ARCHIVE_KINDS; *kind; kind++) {
        g_autoptr(Json) list =
            strchr((*kind)->api_version, '/')
                ? kube_call(kube, (KubeRequest){.resource = *kind, .query = "limit=1", .metadata_only = true}, error)
                : json_map();
        if (!list)
            return fail_prefix(error, "cannot read %s; is Refit installed in this cluster? ", (*kind)->plural);
    }
    return true;
}

static bool command_restore(const Ctl *ctl, GError **error)
{
    g_autoptr(Archive) archive = archive_load(ctl->arguments[0], error);
    g_autoptr(sd_event) loop = loop_new();
    g_autoptr(Kube) kube = archive ? kube_new_in_context(loop, ctl->kubeconfig, ctl->context, error) : NULL;
    g_autoptr(GHashTable) namespaces = table_new(NULL);
    Restore restore = {kube, archive, namespaces};
    if (!kube || !check_kinds(kube, error) || !set_lease_holder(&restore, "refitctl-restore", error))
        return false;
    /* A leader whose watch is down does not see that it has lost the lease. */
    log_info("Waiting %d s, until no coordinator acts any more.", (int)(LEASE_ACTING_TERM / SECOND));
    g_usleep(LEASE_ACTING_TERM);

    for (const Resource *const *kind = ARCHIVE_KINDS; *kind; kind++)
        restore_kind(&restore, *kind);
    if (restore.error) {
        g_autoptr(GError) cause = restore.error;
        return fail(error, error_code(cause),
                    "%s%s The coordinator is kept from acting for an hour; restore again to finish", cause->message,
                    text_full_stop(cause->message));
    }
    if (!set_lease_holder(&restore, "", error))
        return false;
    if (ctl->json)
        return print_json(json_of("created", json_number(restore.created), "present", json_number(restore.present)));
    print_line("Restored %zu objects; %zu more were there already.", restore.created, restore.present);
    print_line(
        "Each pool and DPUSet is paused until its hosts have reported, and stays paused if it would take one back. "
        "refitctl status shows which.");
    return true;
}

const CtlCommand COMMAND_RESTORE = {
    .name = "restore",
    .arguments = "FILE",
    .least = 1,
    .most = 1,
    .summary = "Put an export into a new control plane, and disturb no host",
    .details =
        "A pool or DPUSet whose hosts have moved on since the export stays paused until the later edits are applied.",
    .examples = STRV("refitctl restore refit.export --context new"),
    .run = command_restore,
};
