/* SPDX-License-Identifier: Apache-2.0 */
#include "coordinator/model/fleet_node.h"

#include "common/util/text.h"

#define ROLE "node-role.kubernetes.io/"
/* A node with only one of the last two can still be part of etcd's quorum. */
#define CONTROL_PLANE_ROLES STRV(ROLE "control-plane", ROLE "master", ROLE "controlplane", ROLE "etcd", ROLE "arbiter")

/* Shared by the idle nodes, of which there are thousands. */
static const Progress NO_PROGRESS;

void intern_into(char **slot, const char *text)
{
    char *fresh = text ? g_ref_string_new_intern(text) : NULL;
    if (*slot)
        g_ref_string_release(*slot);
    *slot = fresh;
}

static void forget_object(FleetNode *node)
{
    node_free(node->object);
    g_clear_pointer(&node->annotations, labels_free);
    g_clear_pointer(&node->inventory, compact_text_free);
    g_clear_pointer(&node->cards, g_array_unref);
    if (node->progress != &NO_PROGRESS)
        record_free((Progress *)node->progress);
    record_free(node->loan);
    wait_free(node->blocker);
    wait_free(node->failure);
    foreign_hold_done(&node->hold);
}

void fleet_node_free(FleetNode *node)
{
    forget_object(node);
    foreign_hold_done(&node->lease);
    foreign_hold_done(&node->request_hold);
    intern_into(&node->reboot.boot_id, NULL);
    intern_into(&node->wanted_config, NULL);
    intern_into(&node->wanted_values, NULL);
    intern_into(&node->missing_value, NULL);
    intern_into(&node->wanted_dpus, NULL);
    g_free(node);
}

bool node_bmc_has_begun(const Node *object)
{
    g_autoptr(Json) installed = node_json(object, ANNOTATION_INSTALLED_DPUS);
    JSON_FOREACH_MEMBER (serial, report, installed)
        if (str_equal(json_string_at(report, "request"), object->annotations[ANNOTATION_DESIRED_DRAIN]))
            return true;
    return false;
}

static bool drain_has_been_used(const Node *object)
{
    return node_wants_drain(object) && (!node_drain_is_pending(object) || node_bmc_has_begun(object));
}

static UpdateState derive_state(const FleetNode *node, const Progress *progress)
{
    const Node *object = node->object;
    char *const *annotations = object->annotations;
    if (progress->phase == PROGRESS_OBSERVING)
        return UPDATE_OBSERVING;
    if (!annotations[ANNOTATION_CURRENT_CONFIG] || !annotations[ANNOTATION_DESIRED_CONFIG])
        return UPDATE_NO_AGENT;

    bool has_config = annotations[ANNOTATION_CURRENT_CONFIG] == annotations[ANNOTATION_DESIRED_CONFIG];
    bool says_done =
        node->reports ? progress->phase == PROGRESS_DONE : str_equal(annotations[ANNOTATION_STATE], STATE_DONE);
    /* A node that fails after it has reached its target has only drifted. */
    bool reached = node->reports ? says_done || progress->failure == REASON_DRIFT : has_config;
    if (node->knows_target && node_is_failing(object) && !reached)
        return UPDATE_FAILED;

    bool is_changing = progress->phase != PROGRESS_PREPARING && progress->phase != PROGRESS_DRAINING &&
                       progress->phase != PROGRESS_DONE && progress->phase != PROGRESS_FAILED;
    if (drain_has_been_used(object) || (node->reports && is_changing))
        return UPDATE_STARTED;
    if (!node->knows_target)
        return UPDATE_UNSEEN;
    if (node_wants_drain(object))
        return UPDATE_AWAITING_DRAIN;
    if (says_done && has_config)
        return node->reboot.ordered ? UPDATE_UNSEEN : UPDATE_DONE;
    return says_done && !node->reports ? UPDATE_UNSEEN : UPDATE_PREPARING;
}

int64_t fleet_node_kubelet_boot(const FleetNode *node)
{
    return node->object->boot_id ? (int64_t)g_str_hash(node->object->boot_id) + 1 : 0;
}

/* Kubernetes takes most of a minute to doubt a kubelet, and a host can reboot faster than that. */
static bool status_is_from_earlier_boot(const FleetNode *node, const Progress *progress)
{
    if (!node->object->boot_id)
        return false;
    return str_empty(progress->boot_id) ? node->slot.rebooted && node->slot.boot == fleet_node_kubelet_boot(node)
                                        : !str_equal(node->object->boot_id, progress->boot_id);
}

static void read_reboot(FleetNode *node, const Progress *progress)
{
    const Node *object = node->object;
    RebootState *state = &node->reboot;
    intern_into(&state->boot_id, str_empty(progress->boot_id) ? object->boot_id : progress->boot_id);
    state->booted_at = progress->booted_at;

    g_autoptr(RebootRequest) request = reboot_read_request(object);
    g_autoptr(RebootRequest) order = reboot_read_order(object);
    const RebootFile *file = progress->reboot_file;
    const char *boot = state->boot_id ?: "";
    bool has_file = file && str_equal(file->path, object->annotations[ANNOTATION_REBOOT_FILE]);
    state->file_stays = has_file && file->stays;
    state->for_file = has_file && !file->stays && str_equal(file->boot, boot);
    state->due = state->for_file || (request && str_equal(request->boot, boot));
    state->ordered = order && str_equal(order->boot, boot);
}

static void read_progress(FleetNode *node)
{
    g_autoptr(Progress) progress = progress_read(node->object);
    g_autofree char *target = node_target_name(node->object);
    node->reports = progress->target != NULL;
    node->knows_target = !node->reports || str_equal(progress->target, target);
    read_reboot(node, progress);
    node->state = derive_state(node, progress);
    node->slot.returned |= progress->returned;
    node->protocol = MAX(progress->protocol, PROTOCOL_FIRST);
    node->awaits_kubelet = status_is_from_earlier_boot(node, progress);
    node->ready = node->object->ready && !node->awaits_kubelet;
    bool says_nothing =
        !progress->phase || (node->state == UPDATE_DONE && !progress->failure && !progress->new_reading);
    node->progress = says_nothing ? &NO_PROGRESS : g_steal_pointer(&progress);
}

void fleet_node_set(FleetNode *node, Node *object)
{
    forget_object(node);
    node->object = object;
    node->name = object->name;
    node->slot = slot_read(object);
    node->loan = loan_read(object);
    read_progress(node);

    g_autoptr(Json) taints = json_parse(object->taints, NULL);
    node->blocker = wait_parse(object->annotations[ANNOTATION_BLOCKED_BY]);
    node->failure = wait_parse(object->annotations[ANNOTATION_REASON]);
    node->hook_failed = object->annotations[ANNOTATION_HOOKS] && wait_reason(node->blocker) == REASON_HOOK_FAILED;
    node->unconfigured = false;
    STRV_FOREACH (key, UNCONFIGURED_TAINTS)
        node->unconfigured |= json_find(taints, "key", key) != NULL;
    node->waiting_since = text_parse_time(object->annotations[ANNOTATION_WAITING_SINCE]);
    node->unhealthy =
        node->slot.held && node->state == UPDATE_DONE && !node->ready && wait_reason(node->blocker) == REASON_UNHEALTHY;
    node->hold = neighbours_find_hold(object);
    node->control_plane = false;
    STRV_FOREACH (role, CONTROL_PLANE_ROLES)
        node->control_plane |= labels_get(object->labels, role) != NULL;
}
