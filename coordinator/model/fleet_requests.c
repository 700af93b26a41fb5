/* SPDX-License-Identifier: Apache-2.0 */
/* What requests.h declares. */
#include "coordinator/model/fleet.h"
#include "coordinator/model/reboot.h"

typedef enum {
    ABSENCE_NOTICED = 1,
    ABSENCE_CHECKED,
    ABSENCE_CERTAIN
} Absence;

void requests_init(Requests *requests)
{
    *requests = (Requests){.by_node = table_new(g_ptr_array_unref),
                           .due = table_new(NULL),
                           .reboots = table_new(NULL),
                           .reboots_due = table_new(NULL),
                           .absent = table_new(g_free)};
}

void requests_done(Requests *requests)
{
    g_hash_table_unref(requests->by_node);
    g_hash_table_unref(requests->due);
    g_hash_table_unref(requests->reboots);
    g_hash_table_unref(requests->reboots_due);
    g_hash_table_unref(requests->absent);
    requests_announce(requests, false);
}

static void notice_free(RequestNotice *notice)
{
    g_free(notice->name);
    g_free(notice->namespace);
    g_free(notice->uid);
    g_free(notice->message);
    g_free(notice);
}

void requests_announce(Requests *requests, bool wanted)
{
    if (!wanted)
        g_clear_pointer(&requests->notices, g_ptr_array_unref);
    else if (!requests->notices)
        requests->notices = array_new(notice_free);
}

static void add_notice(Fleet *fleet, RequestNotice notice)
{
    g_ptr_array_add(fleet->requests.notices, g_memdup(&notice, sizeof notice));
}

#define NOTE_NODE(fleet, node, warning, reason, ...)                                                                   \
    add_notice(fleet, (RequestNotice){g_strdup((node)->name), NULL, g_strdup((node)->uid), reason,                     \
                                      g_strdup_printf(__VA_ARGS__), warning})

static void note_stage(Fleet *fleet, const Request *before, const Request *after)
{
    const Object *object = &after->object;
    const FleetNode *node = fleet_node(fleet, after->node);
    if (!before && node)
        NOTE_NODE(fleet, node->object, false, "MaintenanceRequested", "Maintenance requested by %s, in %s", after->by,
                  object->key);
    if (before && before->stage != after->stage && request_has_begun(after))
        add_notice(fleet, (RequestNotice){g_strdup(object->name), g_strdup(object->namespace), g_strdup(object->uid),
                                          "ConditionChanged", g_strdup(request_stage_name(after->stage)),
                                          after->stage == REQUEST_FAILED});
}

static void note_loan(Fleet *fleet, const Loan *before, const Node *object)
{
    g_autoptr(Loan) after = loan_read(object);
    if (before && after && str_equal(before->uid, after->uid))
        return;
    if (before)
        NOTE_NODE(fleet, object, false, "MaintenanceEnded", "The maintenance requested by %s has ended", before->by);
    if (after)
        NOTE_NODE(fleet, object, false, "MaintenanceBegun", "Taken out for the maintenance requested by %s", after->by);
}

static bool is_too_late(const FleetNode *node)
{
    return node->reboot.ordered && reboot_is_past_recall(node);
}

static void note_reboot(Fleet *fleet, const FleetNode *node, const Node *object)
{
    g_autoptr(RebootRequest) before = reboot_read_request(node->object);
    g_autoptr(RebootRequest) after = reboot_read_request(object);
    if (after && !before)
        NOTE_NODE(fleet, object, false, "RebootRequested", "Reboot requested by %s", after->by);
    if (before && !reboot_asked(object) && before->boot && !str_equal(before->boot, node->reboot.boot_id))
        NOTE_NODE(fleet, object, false, "RebootDone", "Rebooted, as requested by %s", before->by);
    else if (before && !reboot_asked(object) && !is_too_late(node))
        NOTE_NODE(fleet, object, false, "RebootCancelled", "The request by %s was withdrawn", before->by);

    g_autoptr(RebootRequest) order = reboot_read_order(object);
    if (order && object->annotations[ANNOTATION_DESIRED_REBOOT] != node->object->annotations[ANNOTATION_DESIRED_REBOOT])
        NOTE_NODE(fleet, object, false, "RebootAdmitted", "Has a slot for the reboot requested by %s", order->by);
}

static void note_file(Fleet *fleet, const FleetNode *node, const Node *object)
{
    const char *path = object->annotations[ANNOTATION_REBOOT_FILE];
    if (!path)
        return;
    g_autoptr(Progress) progress = progress_read(object);
    const RebootFile *file = progress->reboot_file;
    file = file && str_equal(file->path, path) ? file : NULL;
    bool asks = file && !file->stays && str_equal(file->boot, progress->boot_id);
    if (asks && !node->reboot.for_file)
        NOTE_NODE(fleet, object, false, "RebootRequested", "Reboot requested by the file %s", path);
    if (node->reboot.for_file && progress->boot_id && !str_equal(progress->boot_id, node->reboot.boot_id))
        NOTE_NODE(fleet, object, false, "RebootDone", "Rebooted, as requested by the file %s", path);
    else if (node->reboot.for_file && !file && !is_too_late(node))
        NOTE_NODE(fleet, object, false, "RebootCancelled", "The file %s has gone", path);
    if (file && file->stays && !node->reboot.file_stays)
        NOTE_NODE(fleet, object, true, "RebootFileStays", "%s is still there after a reboot, and causes no other",
                  path);
}

static void queue_requests_of(Fleet *fleet, const char *node)
{
    const GPtrArray *requests = table_get(fleet->requests.by_node, node);
    ARRAY_FOREACH (const Request, request, requests)
        g_hash_table_add(fleet->requests.due, g_strdup(request->object.key));
}

void requests_follow_node(Fleet *fleet, const char *name, const FleetNode *node, const Node *object)
{
    if (!object) {
        queue_requests_of(fleet, name);
        g_hash_table_remove(fleet->requests.reboots, name);
    }
    if (!node || !object || !fleet->requests.notices)
        return;
    note_loan(fleet, node->loan, object);
    note_reboot(fleet, node, object);
    note_file(fleet, node, object);
}

static void index_request(Fleet *fleet, Request *request, bool present)
{
    GHashTable *by_node = fleet->requests.by_node;
    GPtrArray *requests = table_get(by_node, request->node);
    FleetNode *node = fleet_node(fleet, request->node);
    fleet_unassign(fleet, node);
    if (node)
        node->request = NULL;
    if (!requests)
        g_hash_table_insert(by_node, g_strdup(request->node), requests = g_ptr_array_new());
    if (present)
        g_ptr_array_add(requests, request);
    else
        g_ptr_array_remove_fast(requests, request);
    if (!requests->len)
        g_hash_table_remove(by_node, request->node);
}

void requests_update(Fleet *fleet, const char *key, Json *json)
{
    GHashTable *objects = fleet->objects[KIND_REQUEST];
    Request *before = table_get(objects, key);
    Request *after = json ? request_new(key, json) : NULL;
    if (after && fleet->requests.notices && !fleet->requests.left_to_operator)
        note_stage(fleet, before, after);
    if (before)
        index_request(fleet, before, false);
    g_hash_table_remove(objects, key);
    if (!after)
        return;
    g_hash_table_insert(objects, after->object.key, after);
    index_request(fleet, after, true);
    g_hash_table_add(fleet->requests.due, g_strdup(key));
}

void requests_leave_to_operator(Fleet *fleet, bool installed)
{
    fleet->reassign |= installed != fleet->requests.left_to_operator;
    fleet->requests.left_to_operator = installed;
}

static bool is_in_doubt(Requests *requests, const char *uid)
{
    Absence *absence = table_get(requests->absent, uid);
    if (!absence) {
        g_hash_table_insert(requests->absent, g_strdup(uid), absence = g_new(Absence, 1));
        *absence = ABSENCE_NOTICED;
        requests->wants_list = true;
    }
    return *absence != ABSENCE_CERTAIN;
}

bool requests_begin_list(Fleet *fleet)
{
    if (!fleet->requests.wants_list)
        return false;
    fleet->requests.wants_list = false;
    TABLE_FOREACH (Absence, absence, fleet->requests.absent)
        *absence = MAX(*absence, ABSENCE_CHECKED);
    return true;
}

/* Keeps an Absence only for a request that a Node is still lent to. */
void requests_end_list(Fleet *fleet)
{
    g_autoptr(GHashTable) before = fleet->requests.absent;
    fleet->requests.absent = table_new(g_free);
    FLEET_FOREACH (FleetNode, node, fleet, KIND_NODE) {
        const Absence *absence = node->loan ? table_get(before, node->loan->uid) : NULL;
        if (!absence)
            continue;
        Absence after = *absence == ABSENCE_NOTICED ? ABSENCE_NOTICED : ABSENCE_CERTAIN;
        g_hash_table_insert(fleet->requests.absent, g_strdup(node->loan->uid), g_memdup(&after, sizeof after));
        fleet_unassign(fleet, node);
    }
}

static void describe_hold(const Fleet *fleet, FleetNode *node)
{
    foreign_hold_done(&node->request_hold);
    if (!request_has_begun(node->request) || requests_loan_is_live(node))
        return;
    g_autofree char *by =
        g_strdup_printf("in maintenance for %s%s", node->request->by,
                        fleet->requests.left_to_operator ? ", under NVIDIA's maintenance-operator" : "");
    node->request_hold = (ForeignHold){g_ref_string_new_intern(by)};
}

void requests_assign(Fleet *fleet, FleetNode *node)
{
    const GPtrArray *requests = table_get(fleet->requests.by_node, node->name);
    const Request *borrower = NULL;
    const Request *next = NULL;
    ARRAY_FOREACH (const Request, request, requests) {
        if (node->loan && str_equal(node->loan->uid, request->object.uid))
            borrower = request;
        /* The operator uncordons only after the deletion, so it holds the node until the object has gone. */
        bool stands = fleet->requests.left_to_operator && request_has_begun(request) ? request != borrower
                                                                                     : !request_has_ended(request);
        if (stands && (!request->problem || request_has_begun(request)) &&
            (!next || request_goes_before(request, next)))
            next = request;
    }
    node->request = borrower && !request_has_ended(borrower) ? borrower : next;
    node->loan_in_doubt =
        node->loan && !borrower && !node->loan->ending && is_in_doubt(&fleet->requests, node->loan->uid);
    describe_hold(fleet, node);
    queue_requests_of(fleet, node->name);

    reboot_assign(node);
    if (reboot_may_need_records(node))
        g_hash_table_add(fleet->requests.reboots_due, g_strdup(node->name));
    if (reboot_asked(node->object) || node->reboot.for_file || node->reboot.file_stays ||
        node->object->annotations[ANNOTATION_DESIRED_REBOOT])
        g_hash_table_add(fleet->requests.reboots, g_strdup(node->name));
    else
        g_hash_table_remove(fleet->requests.reboots, node->name);
}

bool requests_loan_is_live(const FleetNode *node)
{
    return node->loan && node->request && str_equal(node->loan->uid, node->request->object.uid);
}

bool requests_want_slot(const FleetNode *node)
{
    return node->request && !node->fleet->requests.left_to_operator && !node->object->deleting;
}
