/* SPDX-License-Identifier: Apache-2.0 */
#include "coordinator/maintenance/request_objects.h"

#include "common/util/log.h"
#include "common/util/text.h"
#include "coordinator/model/reboot.h"

static void send_patch(Writer *writer, const Request *request, Json *patch)
{
    writer_patch(writer, KIND_REQUEST, request->object.namespace, request->object.name, patch);
}

bool request_objects_set_status(Writer *writer, const Request *request, RequestStatus wanted)
{
    g_autoptr(Json) json = object_json(&request->object);
    Json *present = json_at(json, "status");
    g_autoptr(Json) own = json_list();
    condition_add(own, present, "Ready", wanted.stage == REQUEST_READY, request_stage_name(wanted.stage),
                  wanted.message);
    Json *ready = json_find(own, "type", "Ready");
    json_set(ready, "observedGeneration", request->generation ? json_number(request->generation) : NULL);

    /* Only Ready is ours. The other conditions belong to the requestor. */
    Json *conditions = json_list();
    JSON_FOREACH (condition, json_at(present, "conditions"))
        json_append(conditions, json_ref(str_equal(json_string_at(condition, "type"), "Ready") ? ready : condition));
    if (!json_find(conditions, "type", "Ready"))
        json_append(conditions, json_ref(ready));
    Json *status =
        json_of("conditions", conditions, "drain", json_ref(wanted.drain ?: json_at(present, "drain")),
                "waitForCompletion", json_length(wanted.waiting_pods) ? json_ref(wanted.waiting_pods) : NULL);
    return writer_set_status(writer, KIND_REQUEST, &request->object, present, status);
}

/* So that Kubernetes deletes it with its Node. */
static bool keep_owner(Writer *writer, const Request *request, const Node *node)
{
    g_autoptr(Json) owners = json_parse(request->owners, NULL) ?: json_list();
    JSON_FOREACH (owner, owners)
        if (str_equal(json_string_at(owner, "kind"), RESOURCE_NODE.kind) &&
            str_equal(json_string_at(owner, "name"), node->name))
            return true;
    json_append(owners,
                json_of("apiVersion", json_text(RESOURCE_NODE.api_version), "kind", json_text(RESOURCE_NODE.kind),
                        "name", json_text(node->name), "uid", json_text(node->uid)));
    Json *patch = resource_new_patch(request->object.version);
    json_set(json_at(patch, "metadata"), "ownerReferences", json_ref(owners));
    send_patch(writer, request, patch);
    return false;
}

bool request_objects_bind(Writer *writer, const Request *request, const FleetNode *node)
{
    if (!request->has_finalizer &&
        !writer_keep_finalizer(writer, KIND_REQUEST, &request->object, REQUEST_FINALIZER, true))
        return false;
    g_autofree char *slot = g_strdup_printf("%s/%" G_GINT64_FORMAT, node->object->uid, node->slot.serial);
    if (str_equal(slot, request->slot))
        return keep_owner(writer, request, node->object);
    Json *patch = resource_new_patch(request->object.version);
    resource_annotate(patch, REQUEST_SLOT, slot);
    send_patch(writer, request, patch);
    return false;
}

void request_objects_start_wait(Writer *writer, const Request *request, int64_t now)
{
    Json *patch = resource_new_patch(request->object.version);
    g_autofree char *time = text_format_time(now, true);
    resource_annotate(patch, REQUEST_WAIT_START, time);
    send_patch(writer, request, patch);
}

/* It does not name the gate's reason, or each node that goes would cost a write for every request that waits. */
static char *explain_pending(const Request *request, const FleetNode *node)
{
    if (request->problem)
        return g_strdup(request->problem);
    if (!node)
        return g_strdup_printf("there is no Node %s", request->node);
    if (node->request && node->request != request)
        return g_strdup_printf("NodeMaintenance %s comes first on this node", node->request->object.key);
    return g_strdup_printf("it waits for its turn; refitctl why %s says more", node->name);
}

static bool sync_request(const Fleet *fleet, Writer *writer, const Request *request)
{
    const FleetNode *node = fleet_node(fleet, request->node);
    if (node && node->loan && str_equal(node->loan->uid, request->object.uid))
        return true;
    if (request_has_ended(request) || (!node && request->object.deleting))
        return writer_keep_finalizer(writer, KIND_REQUEST, &request->object, REQUEST_FINALIZER, false);
    g_autofree char *message = explain_pending(request, node);
    return request_has_begun(request) ||
           (request_objects_set_status(writer, request, (RequestStatus){REQUEST_PENDING, message}) &&
            (!node || keep_owner(writer, request, node->object)));
}

static bool sync_reboot(Writer *writer, const FleetNode *node, int64_t now)
{
    g_autoptr(Json) patch = resource_new_patch(node->object->version);
    reboot_patch_records(node, now, patch);
    if (node_patch_is_empty(patch))
        return true;
    writer_patch(writer, KIND_NODE, NULL, node->name, g_steal_pointer(&patch));
    return false;
}

void request_objects_sync(Fleet *fleet, Writer *writer, int64_t now)
{
    Requests *requests = &fleet->requests;
    for (TableCursor due = table_cursor(requests->reboots_due); !writer_is_saturated(writer);) {
        const char *name = table_cursor_next(&due);
        if (!name)
            break;
        if (!fleet_node(fleet, name) || sync_reboot(writer, fleet_node(fleet, name), now))
            g_hash_table_iter_remove(&due.iter);
    }
    for (TableCursor due = table_cursor(requests->due); !writer_is_saturated(writer);) {
        const char *key = table_cursor_next(&due);
        if (!key)
            break;
        const Request *request = requests->left_to_operator ? NULL : fleet_get(fleet, KIND_REQUEST, NULL, key);
        if (!request || sync_request(fleet, writer, request))
            g_hash_table_iter_remove(&due.iter);
    }
}

void request_objects_announce(Fleet *fleet, Events *events)
{
    requests_announce(&fleet->requests, true);
    ARRAY_FOREACH (const RequestNotice, notice, fleet->requests.notices) {
        if (!notice->namespace)
            log_write(notice->warning ? LOG_WARNING : LOG_INFO, (LogFields){.node = notice->name}, "%s: %s.",
                      notice->name, notice->message);
        EventSubject subject = {notice->namespace ? &RESOURCE_NODE_MAINTENANCE : &RESOURCE_NODE, notice->namespace,
                                notice->name, notice->uid};
        events_send(events, subject, notice->warning, notice->reason, notice->message);
    }
    g_ptr_array_set_size(fleet->requests.notices, 0);
}
