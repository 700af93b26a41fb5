/* SPDX-License-Identifier: Apache-2.0 */
#include "coordinator/model/reboot.h"
#include "common/kube/selector_text.h"
#include "common/util/text.h"
#include "ctl/cluster/cluster.h"
#include "ctl/cluster/node_object.h"
#include "ctl/cluster/requestor.h"
#include "ctl/output/output.h"

enum {
    MAX_CONFLICTS = 10,
    NODES_AT_ONCE = 32
};

static const Option OPTION_SELECTOR = {"selector", "The nodes with these labels", "SELECTOR", 'l'};
static const Option OPTION_CANCEL = {"cancel", "Withdraw the requests that have not begun"};

typedef struct {
    Cluster *cluster; /* its fleet has only the nodes that are meant */
    const char *by;
    bool cancels;
    Json *results; /* NULL unless JSON is printed */
    bool refused;
} Session;

/* What is done for one node. */
typedef struct {
    const char *name;
    Json *patch; /* NULL if nothing changes */
    const char *outcome;
    char *message;
    bool is_refusal;
    KubeCall *call;
    GError *error;
} Change;

static void change_free(Change *change)
{
    kube_cancel(&change->call);
    json_free(change->patch);
    g_free(change->message);
    g_clear_error(&change->error);
    g_free(change);
}
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Change, change_free)

static bool read_node(Cluster *cluster, const char *name, GError **error)
{
    g_autoptr(GError) cause = NULL;
    g_autoptr(Json) json =
        text_is_object_name(name)
            ? kube_call(cluster->kube, (KubeRequest){.resource = &RESOURCE_NODE, .name = name}, &cause)
            : NULL;
    if (json)
        fleet_update(cluster->fleet, KIND_NODE, name, json);
    else if (cause && error_code(cause) != ERROR_NOT_FOUND)
        return fail_with(error, &cause);
    return fleet_node(cluster->fleet, name) ||
           fail(error, ERROR_NOT_FOUND, "there is no node %s; nothing was changed", name);
}

static bool read_selected(Cluster *cluster, const char *text, GError **error)
{
    g_autoptr(Json) selector = selector_parse(text, "--selector", error);
    if (!selector)
        return false;
    /* As from a shell variable that was not set. */
    if (selector_is_empty(selector))
        return fail(error, ERROR_INVALID_CONFIG,
                    "the selector is empty; for every node, say -l kubernetes.io/hostname");
    return cluster_read_nodes(cluster, text, error) &&
           (table_size(cluster->fleet->objects[KIND_NODE]) ||
            fail(error, ERROR_NOT_FOUND, "no node matches %s; nothing was changed", text));
}

static const char *caveat(const FleetNode *node)
{
    if (!fleet_node_is_adopted(node))
        return "; it waits until refit-agent manages the node";
    if (node->protocol < PROTOCOL_PATCH_DAY)
        return "; it waits as AgentTooOld, until refit-agent is upgraded there";
    return node->state == UPDATE_FAILED ? "; it waits until what has failed there is fixed or retried" : "";
}

static Change plan_request(const FleetNode *node, const char *by)
{
    g_autoptr(RebootRequest) earlier = reboot_asked(node->object) ? reboot_current(node) : NULL;
    if (earlier)
        return (Change){.outcome = "AlreadyRequested",
                        g_strdup_printf("%s has asked for a reboot already%s; nothing was changed", earlier->by,
                                        reboot_is_past_recall(node) ? ", and the host is being updated" : "")};
    Json *patch = resource_new_patch(node->object->version);
    reboot_patch_request(node, by, g_get_real_time(), patch);
    return (Change){.patch = patch, "Requested", g_strconcat("reboot requested", caveat(node), NULL)};
}

static Change plan_cancel(const FleetNode *node)
{
    const Node *object = node->object;
    g_autofree char *file = node->reboot.for_file ? g_strdup_printf("the file %s asks for one until it is removed",
                                                                    object->annotations[ANNOTATION_REBOOT_FILE])
                                                  : NULL;
    if (object->annotations[ANNOTATION_DESIRED_REBOOT] && reboot_is_past_recall(node))
        return (Change){.outcome = "Begun", g_strdup("the reboot has begun, and goes on"), .is_refusal = true};
    if (!reboot_asked(object) && file)
        return (Change){.outcome = "File", g_steal_pointer(&file), .is_refusal = true};
    if (!reboot_asked(object))
        return (Change){.outcome = "NotRequested", g_strdup("no reboot is requested")};

    /* The order goes in the same patch, so that either this or the agent's start takes effect, never both. */
    Json *patch = resource_new_patch(object->version);
    node_patch_annotation(object, patch, ANNOTATION_REBOOT, NULL);
    node_patch_annotation(object, patch, ANNOTATION_REBOOT_REQUEST, NULL);
    if (!file)
        node_patch_annotation(object, patch, ANNOTATION_DESIRED_REBOOT, NULL);
    const char *rest = file ?: node->state == UPDATE_FAILED ? "refitctl retry clears its failure" : NULL;
    return (Change){.patch = patch, "Cancelled", g_strconcat("request withdrawn", rest ? "; " : NULL, rest, NULL)};
}

static void on_patched(const KubeReply *reply, void *userdata)
{
    record_set_error(&((Change *)userdata)->error, reply->error);
}

static Change *start_change(const Session *session, const char *name)
{
    const FleetNode *node = fleet_node(session->cluster->fleet, name);
    Change *change = g_new(Change, 1);
    *change = session->cancels ? plan_cancel(node) : plan_request(node, session->by);
    change->name = name;
    KubeRequest request = {"PATCH",         &RESOURCE_NODE, .name = name, .body = change->patch, .metadata_only = true,
                           .unparsed = true};
    if (change->patch)
        kube_send(session->cluster->kube, request, &change->call, on_patched, change);
    return change;
}

/* Waits for the patch and reports it. If the Node has changed since it was read, the change is planned again. */
static bool finish_change(Session *session, Change *change, int conflicts, GError **error)
{
    Cluster *cluster = session->cluster;
    while (change->call)
        loop_run_once(cluster->loop);
    if (change->error) {
        if (!read_node(cluster, change->name, error))
            return false;
        if (str_equal(resource_version(change->patch), fleet_node(cluster->fleet, change->name)->object->version) ||
            conflicts == MAX_CONFLICTS)
            return fail_with(error, &change->error) || fail_prefix(error, "%s: ", change->name);
        g_autoptr(Change) again = start_change(session, change->name);
        return finish_change(session, again, conflicts + 1, error);
    }

    session->refused |= change->is_refusal;
    if (session->results)
        json_append(session->results, json_of("name", json_text(change->name), "outcome", json_text(change->outcome),
                                              "message", json_text(change->message)));
    else
        print_line("%s: %s.", change->name, change->message);
    return true;
}

/* After a failure no further patch is sent, and those that were sent are still reported. */
static bool change_all(Session *session, GError **error)
{
    g_autoptr(GPtrArray) names = table_sorted_keys(session->cluster->fleet->objects[KIND_NODE]);
    g_autoptr(GPtrArray) changes = array_new(change_free);
    bool succeeded = true;
    for (unsigned done = 0; done < (succeeded ? names->len : changes->len); done++) {
        while (succeeded && changes->len < MIN(names->len, done + NODES_AT_ONCE))
            g_ptr_array_add(changes, start_change(session, names->pdata[changes->len]));
        succeeded &= finish_change(session, changes->pdata[done], 0, succeeded ? error : NULL);
    }
    return succeeded;
}

static bool command_reboot(const Ctl *ctl, GError **error)
{
    const char *selector = ctl_text(ctl, &OPTION_SELECTOR);
    if (!selector == !ctl->arguments[0])
        ctl_usage_error("Name nodes, or give -l SELECTOR%s", selector ? ", but not both" : "");
    g_autoptr(Cluster) cluster = cluster_open(ctl, READ_NOTHING, error);
    if (!cluster || (selector && !read_selected(cluster, selector, error)))
        return false;
    STRV_FOREACH (name, ctl->arguments)
        if (!read_node(cluster, node_object_name(name), error))
            return false;

    g_autofree char *by = requestor_name(cluster->kube);
    g_autoptr(Json) results = ctl->json ? json_list() : NULL;
    Session session = {cluster, by, ctl_flag(ctl, &OPTION_CANCEL), results};
    return change_all(&session, error) && (!results || print_json(json_ref(results))) && !session.refused;
}

const CtlCommand COMMAND_REBOOT = {
    .name = "reboot",
    .arguments = "[NODE...]",
    .most = ANY_NUMBER,
    .summary = "Ask for one reboot of each node, within the budgets",
    .details = "Each is drained first and checked afterwards. Any reboot that begins after the request meets it.",
    .examples =
        STRV("refitctl reboot node-7 node-8", "refitctl reboot -l tier=gpu", "refitctl reboot --cancel -l tier=gpu"),
    .options = OPTIONS(&OPTION_SELECTOR, &OPTION_CANCEL),
    .run = command_reboot,
};
