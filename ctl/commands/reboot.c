/* SPDX-License-Identifier: Apache-2.0 */
#include "coordinator/model/reboot.h"
#include "common/kube/selector_text.h"
#include "common/util/text.h"
#include "coordinator/model/fleet.h"
#include "ctl/cli/ctl.h"
#include "ctl/cluster/requestor.h"
#include "ctl/output/output.h"

enum {
    MAX_CONFLICTS = 10
};

static const Option OPTION_SELECTOR = {"selector", "The nodes with these labels", "SELECTOR", 'l'};
static const Option OPTION_CANCEL = {"cancel", "Withdraw the requests that have not begun"};

typedef struct {
    Kube *kube;
    Fleet *fleet; /* only the nodes that are meant */
    const char *by;
    Json *results; /* NULL unless JSON is printed */
    bool refused;
} Session;

static void on_node(const char *key, Json *json, void *fleet)
{
    fleet_update(fleet, KIND_NODE, key, json);
}

static bool read_node(const Session *session, const char *name, GError **error)
{
    g_autoptr(GError) cause = NULL;
    g_autoptr(Json) json =
        text_is_object_name(name)
            ? kube_call(session->kube, (KubeRequest){.resource = &RESOURCE_NODE, .name = name}, &cause)
            : NULL;
    if (json)
        on_node(resource_name(json) ?: "", json, session->fleet);
    else if (cause && error_code(cause) != ERROR_NOT_FOUND)
        return fail_with(error, &cause);
    return fleet_node(session->fleet, name) ||
           fail(error, ERROR_NOT_FOUND, "there is no node %s; nothing was changed", name);
}

static bool read_selected(const Session *session, const char *text, GError **error)
{
    g_autoptr(Json) selector = selector_parse(text, "--selector", error);
    if (!selector)
        return false;
    /* As from a shell variable that was not set. */
    if (selector_is_empty(selector))
        return fail(error, ERROR_INVALID_CONFIG,
                    "the selector is empty; for every node, say -l kubernetes.io/hostname");
    g_autoptr(Watch) watch = watch_new(session->kube, (WatchScope){.resource = &RESOURCE_NODE, .labels = text},
                                       (WatchHandlers){.changed = on_node}, session->fleet);
    return watch_await(watch, error) && (table_size(session->fleet->objects[KIND_NODE]) ||
                                         fail(error, ERROR_NOT_FOUND, "no node matches %s; nothing was changed", text));
}

/* Takes MESSAGE. */
static bool tell(const Session *session, const FleetNode *node, const char *outcome, char *message)
{
    g_autofree char *text = message;
    if (session->results)
        json_append(session->results,
                    json_of("name", json_text(node->name), "outcome", json_text(outcome), "message", json_text(text)));
    else
        print_line("%s: %s.", node->name, text);
    return true;
}

static bool send_patch(const Session *session, const FleetNode *node, Json *patch, GError **error)
{
    g_autoptr(Json) result = kube_call(
        session->kube, (KubeRequest){.method = "PATCH", .resource = &RESOURCE_NODE, .name = node->name, .body = patch},
        error);
    return result != NULL;
}

static const char *caveat(const FleetNode *node)
{
    if (!fleet_node_is_adopted(node))
        return "; it waits until refit-agent manages the node";
    if (node->protocol < PROTOCOL_PATCH_DAY)
        return "; it waits as AgentTooOld, until refit-agent is upgraded there";
    return node->state == UPDATE_FAILED ? "; it waits until what has failed there is mended or retried" : "";
}

static bool request(Session *session, const FleetNode *node, GError **error)
{
    g_autoptr(RebootRequest) earlier = reboot_asked(node->object) ? reboot_current(node) : NULL;
    if (earlier)
        return tell(session, node, "AlreadyRequested",
                    g_strdup_printf("%s has asked for a reboot already%s; nothing was changed", earlier->by,
                                    reboot_is_past_recall(node) ? ", and the host is being updated" : ""));
    g_autoptr(Json) patch = resource_new_patch(node->object->version);
    reboot_patch_request(node, session->by, g_get_real_time(), patch);
    return send_patch(session, node, patch, error) &&
           tell(session, node, "Requested", g_strconcat("reboot requested", caveat(node), NULL));
}

static bool cancel(Session *session, const FleetNode *node, GError **error)
{
    const Node *object = node->object;
    bool has_begun = object->annotations[ANNOTATION_DESIRED_REBOOT] && reboot_is_past_recall(node);
    g_autofree char *file = node->reboot.for_file ? g_strdup_printf("the file %s asks for one until it is removed",
                                                                    object->annotations[ANNOTATION_REBOOT_FILE])
                                                  : NULL;
    if (has_begun) {
        session->refused = true;
        return tell(session, node, "Begun", g_strdup("the reboot has begun, and goes on"));
    }
    if (!reboot_asked(object)) {
        session->refused |= file != NULL;
        return tell(session, node, file ? "File" : "NotRequested", g_strdup(file ?: "no reboot is requested"));
    }

    /* With the order, so that either this or the agent's start takes effect, never both. */
    g_autoptr(Json) patch = resource_new_patch(object->version);
    node_patch_annotation(object, patch, ANNOTATION_REBOOT, NULL);
    node_patch_annotation(object, patch, ANNOTATION_REBOOT_REQUEST, NULL);
    if (!file)
        node_patch_annotation(object, patch, ANNOTATION_DESIRED_REBOOT, NULL);
    const char *rest = file ?: node->state == UPDATE_FAILED ? "refitctl retry clears its failure" : NULL;
    return send_patch(session, node, patch, error) &&
           tell(session, node, "Cancelled", g_strconcat("request withdrawn", rest ? "; " : NULL, rest, NULL));
}

static bool change(Session *session, const char *name, bool cancels, GError **error)
{
    for (int conflicts = 0;; conflicts++) {
        g_autoptr(GError) cause = NULL;
        if ((cancels ? cancel : request)(session, fleet_node(session->fleet, name), &cause))
            return true;
        g_autofree char *version = g_strdup(fleet_node(session->fleet, name)->object->version);
        if (!read_node(session, name, error))
            return false;
        if (str_equal(version, fleet_node(session->fleet, name)->object->version) || conflicts == MAX_CONFLICTS)
            return fail_with(error, &cause) || fail_prefix(error, "%s: ", name);
    }
}

static bool command_reboot(const Ctl *ctl, GError **error)
{
    const char *selector = ctl_text(ctl, &OPTION_SELECTOR);
    if (!selector == !ctl->arguments[0])
        ctl_usage_error("Name nodes, or give -l SELECTOR%s", selector ? ", but not both" : "");
    g_autoptr(sd_event) loop = loop_new();
    g_autoptr(Kube) kube = kube_new_in_context(loop, ctl->kubeconfig, ctl->context, error);
    g_autoptr(Fleet) fleet = fleet_new(DEFAULT_NAMESPACE, DEFAULT_TARGET_NAMESPACE);
    g_autoptr(Json) results = ctl->json ? json_list() : NULL;
    Session session = {kube, fleet, .results = results};
    if (!kube || (selector && !read_selected(&session, selector, error)))
        return false;
    STRV_FOREACH (name, ctl->arguments)
        if (!read_node(&session, g_str_has_prefix(name, "node/") ? name + strlen("node/") : name, error))
            return false;

    g_autofree char *by = requestor_name(kube);
    session.by = by;
    g_autoptr(GPtrArray) names = table_sorted_keys(fleet->objects[KIND_NODE]);
    ARRAY_FOREACH (const char, name, names)
        if (!change(&session, name, ctl_flag(ctl, &OPTION_CANCEL), error))
            return false;
    return (!results || print_json(json_ref(results))) && !session.refused;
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
