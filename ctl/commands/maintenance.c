/* SPDX-License-Identifier: Apache-2.0 */
/* Takes a node out and gives it back, through a NodeMaintenance. */
#include <stdio.h>

#include "common/util/digest.h"
#include "ctl/cluster/cluster.h"
#include "ctl/cluster/node_object.h"
#include "ctl/cluster/requestor.h"
#include "ctl/output/output.h"

#define REQUESTOR_ID "refitctl.refit.dev"
/* NVIDIA's maintenance-operator would otherwise end it after an hour. */
#define KEEP_ANNOTATION REQUEST_PREFIX "garbage-collector.ignore"
#define REDRAW_DELAY (100 * MSEC)
#define COORDINATOR_PATIENCE (10 * SECOND)

static const Option OPTION_NOW = {"now", "Also outside the policy's windows; never over a budget"};
static const Option OPTION_FORCE = {"force", "Also evict pods that have no controller"};
static const Option OPTION_NO_WAIT = {"no-wait", "Return as soon as the API server has the change"};

typedef struct {
    const Ctl *ctl;
    Cluster *cluster;
    const char *node;
    char *key; /* of the request */
    char *uid;
    char *shown; /* the last line of progress */
} Session;

static void session_done(Session *session)
{
    cluster_free(session->cluster);
    g_free(session->key);
    g_free(session->uid);
    g_free(session->shown);
}
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Session, session_done)

static const Request *find_own(const Session *session)
{
    const GPtrArray *requests = table_get(session->cluster->fleet->requests.by_node, session->node);
    ARRAY_FOREACH (const Request, request, requests)
        if (str_equal(request->requestor, REQUESTOR_ID))
            return request;
    return NULL;
}

static const Request *followed(const Session *session)
{
    const Request *request = fleet_get(session->cluster->fleet, KIND_REQUEST, NULL, session->key);
    return request && str_equal(request->object.uid, session->uid) ? request : NULL;
}

static bool open_session(Session *session, const Ctl *ctl, GError **error)
{
    *session = (Session){ctl, cluster_open(ctl, FOLLOW_STATE, error), node_object_name(ctl->arguments[0])};
    Watch *watch = session->cluster ? session->cluster->feeds[KIND_REQUEST].watch : NULL;
    if (!watch || !watch_await(watch, error))
        return false;
    if (watch_is_undefined(watch))
        return fail(error, ERROR_NOT_FOUND, "the cluster has no CRD for NodeMaintenance; run deploy/apply-crds");
    const Request *own = find_own(session);
    session->key = own ? g_strdup(own->object.key) : NULL;
    session->uid = own ? g_strdup(own->object.uid) : NULL;
    return own || fleet_node(session->cluster->fleet, session->node) ||
           fail(error, ERROR_NOT_FOUND, "there is no node %s; nothing was changed", session->node);
}

/* Takes TEXT. */
static bool show(Session *session, const char *state, char *text)
{
    g_autofree char *line = g_strconcat(state, text ? ": " : NULL, text, NULL);
    g_autoptr(Json) json = json_of("node", json_text(session->node), "request", json_text(session->key), "state",
                                   json_text(state), "message", json_text_take(text));
    if (str_equal(line, session->shown))
        return true;
    if (session->ctl->json)
        printf("%s\n", json_format(json));
    else
        print_line("%s: %s", session->node, line);
    (void)fflush(stdout);
    str_take(&session->shown, g_steal_pointer(&line));
    return true;
}

static void on_timer(void *due)
{
    *(bool *)due = true;
}

static void await_change(Cluster *cluster)
{
    bool due = false;
    Timer timer;
    timer_init(&timer, cluster->loop, on_timer, &due);
    timer_start(&timer, COORDINATOR_PATIENCE);
    for (; !due; loop_run_once(cluster->loop))
        if (cluster->changed)
            timer_start_within(&timer, REDRAW_DELAY);
    timer_done(&timer);
    cluster->changed = false;
}

/* Takes BODY. The answer and all later changes arrive through the watch. */
static bool send_request(Session *session, const char *method, const Object *object, Json *body, GError **error)
{
    g_autoptr(Json) owned = body;
    g_autofree char *namespace = g_strdup(object ? object->namespace : resource_namespace(body));
    g_autofree char *name = object ? g_strdup(object->name) : NULL;
    g_autoptr(Json) answer =
        kube_call(session->cluster->kube,
                  (KubeRequest){method, &RESOURCE_NODE_MAINTENANCE, namespace, name, .body = body}, error);
    if (!answer || object)
        return answer != NULL;
    session->key = resource_key_of(answer);
    session->uid = json_strdup_at(answer, "metadata", "uid");
    watch_offer(session->cluster->feeds[KIND_REQUEST].watch, answer);
    return true;
}

static bool create(Session *session, GError **error)
{
    const Ctl *ctl = session->ctl;
    g_autofree char *digest = digest_of_text(session->node, 12);
    g_autofree char *name = g_strconcat("refitctl-", strlen(session->node) > 200 ? digest : session->node, NULL);
    g_autofree char *by = requestor_name(session->cluster->kube);
    Json *object = resource_new_object(&RESOURCE_NODE_MAINTENANCE, session->cluster->fleet->namespace, name);
    resource_annotate(object, REQUEST_BY, by);
    resource_annotate(object, KEEP_ANNOTATION, "true");
    if (ctl_flag(ctl, &OPTION_NOW))
        resource_annotate(object, REQUEST_NOW, "true");

    /* The node is drained by the same rules as for an update. */
    fleet_assign(session->cluster->fleet);
    const FleetNode *node = fleet_node(session->cluster->fleet, session->node);
    Json *drain = json_of("force", json_flag(ctl_flag(ctl, &OPTION_FORCE) || (node && node->policy->drain_force)),
                          "deleteEmptyDir", json_flag(true), "timeoutSeconds", json_number(0));
    json_set(object, "spec",
             json_of("requestorID", json_text(REQUESTOR_ID), "nodeName", json_text(session->node), "drainSpec", drain));
    return send_request(session, "POST", NULL, object, error) &&
           show(session, "Requested",
                g_strdup_printf("NodeMaintenance %s; it stays until refitctl maintenance end %s", session->key,
                                session->node));
}

/* Asking again changes the existing request only by adding --now or --force. */
static bool repeat(Session *session, const Request *request, GError **error)
{
    if (request->object.deleting)
        return fail(error, ERROR_BUSY, "the last maintenance of %s is still ending; refitctl why %s says why",
                    session->node, session->node);
    bool adds_now = ctl_flag(session->ctl, &OPTION_NOW) && !request->now && !request_has_begun(request);
    bool adds_force = ctl_flag(session->ctl, &OPTION_FORCE) && request->drain && !request->drain->force &&
                      request->stage < REQUEST_READY;
    show(session, "AlreadyRequested",
         g_strdup_printf("by %s; %s", request->by,
                         adds_now || adds_force ? "the options are added" : "nothing was changed"));
    if (!adds_now && !adds_force)
        return true;
    Json *patch = resource_new_patch(NULL);
    if (adds_now)
        resource_annotate(patch, REQUEST_NOW, "true");
    if (adds_force)
        json_set(patch, "spec", json_of("drainSpec", json_of("force", json_flag(true))));
    return send_request(session, "PATCH", &request->object, patch, error);
}

static char *describe_progress(const Usage *usage, const Request *request)
{
    const FleetNode *node = fleet_node(usage->fleet, request->node);
    g_autoptr(Json) json = object_json(&request->object);
    const char *message = json_string_at(object_condition(json, "Ready"), "message");
    if (request->stage == REQUEST_NEW && usage->fleet->requests.left_to_operator)
        return g_strdup("it is left to NVIDIA's maintenance-operator; if that has been uninstalled, delete the CRD "
                        "maintenanceoperatorconfigs.maintenance.nvidia.com");
    if (request->stage == REQUEST_NEW && usage->now - request->object.created >= COORDINATOR_PATIENCE)
        return g_strdup("nobody has looked at it; is refit-coordinator running?");
    bool is_next = request->stage == REQUEST_PENDING && node && node->request == request && requests_want_slot(node);
    g_autoptr(Wait) wait = is_next && !node->loan ? gate_check_request(usage, node, true) : NULL;
    if (wait_reason(wait) == REASON_OUTSIDE_WINDOW)
        str_take(&wait->message, g_strconcat(wait->message, "; --now passes over that", NULL));
    if (is_next)
        return wait_to_text(wait);

    Json *drain = json_at(json, "status", "drain");
    int64_t total = json_int_at(drain, "evictionPods");
    if (request->stage != REQUEST_DRAINING || !drain)
        return str_empty(message) ? NULL : g_strdup(message);
    return g_strdup_printf("%d%% of %d pod%s gone%s%s", (int)json_int_at(drain, "drainProgress"), (int)total,
                           total == 1 ? "" : "s", str_empty(message) ? "" : "; ", message ?: "");
}

/* A request stays Ready while its node is drained again. */
static bool is_open_again(const FleetNode *node)
{
    return node && (!node->object->unschedulable || (node->loan && node->loan->reopened));
}

static bool command_start(const Ctl *ctl, GError **error)
{
    g_auto(Session) session = {0};
    if (!open_session(&session, ctl, error) ||
        !(followed(&session) ? repeat(&session, followed(&session), error) : create(&session, error)))
        return false;
    for (; !ctl_flag(ctl, &OPTION_NO_WAIT); await_change(session.cluster)) {
        g_autoptr(Usage) usage = cluster_usage(session.cluster, g_get_real_time(), error);
        const Request *request = followed(&session);
        if (!usage)
            return false;
        if (!request || request->object.deleting)
            return fail(error, ERROR_INTERRUPTED, "NodeMaintenance %s was deleted before %s was empty", session.key,
                        session.node);
        if (request->stage < REQUEST_READY)
            show(&session, request_stage_name(request->stage), describe_progress(usage, request));
        else if (request->cordons && is_open_again(fleet_node(usage->fleet, session.node)))
            show(&session, "Reopened",
                 describe_progress(usage, request) ?: g_strdup("someone has uncordoned the node"));
        else
            return show(&session, "Ready", g_strdup("the node is cordoned and empty"));
    }
    return true;
}

static bool explain_none(Session *session, GError **error)
{
    const Request *other = array_element(table_get(session->cluster->fleet->requests.by_node, session->node), 0);
    if (!other)
        return show(session, "NotRequested", g_strdup("it is in no maintenance; nothing was changed"));
    return fail(error, ERROR_BUSY,
                "the maintenance of %s was requested by %s, who has to end it; or else run kubectl delete "
                "nodemaintenance -n %s %s",
                session->node, other->by, other->object.namespace, other->object.name);
}

static bool command_end(const Ctl *ctl, GError **error)
{
    g_auto(Session) session = {0};
    if (!open_session(&session, ctl, error))
        return false;
    if (!followed(&session))
        return explain_none(&session, error);
    Json *options = json_of("preconditions", json_of("uid", json_text(session.uid)));
    if (!send_request(&session, "DELETE", &followed(&session)->object, options, error))
        return false;

    for (;; await_change(session.cluster)) {
        g_autoptr(Usage) usage = cluster_usage(session.cluster, g_get_real_time(), error);
        if (!usage)
            return false;
        const FleetNode *node = fleet_node(usage->fleet, session.node);
        bool is_lent = node && node->loan && str_equal(node->loan->uid, session.uid);
        g_auto(Verdict) verdict = node ? report_node(usage, node, true) : (Verdict){0};
        g_autofree char *standing =
            verdict.code ? g_strconcat(verdict.code, verdict.message ? ": " : NULL, verdict.message, NULL) : NULL;
        if (!followed(&session) && !is_lent)
            return show(&session, "Ended",
                        node && node->object->unschedulable
                            ? g_strconcat("the node is still cordoned", standing ? "; " : NULL, standing, NULL)
                            : NULL);
        show(&session, "Ending", verdict.reason == REASON_IN_MAINTENANCE || !is_lent ? NULL : g_strdup(standing));
        if (ctl_flag(ctl, &OPTION_NO_WAIT))
            return true;
    }
}

const CtlCommand COMMAND_MAINTENANCE_START = {
    .name = "maintenance",
    .verb = "start",
    .arguments = "NODE",
    .least = 1,
    .most = 1,
    .summary = "Take a node out within the budgets, and return once it is empty",
    .details = "It makes a NodeMaintenance. That stays if this command is interrupted, and no timer ends it. "
               "Evicted pods lose their emptyDir data.",
    .examples = STRV("refitctl maintenance start node-7", "refitctl maintenance start --now node-7"),
    .options = OPTIONS(&OPTION_NOW, &OPTION_FORCE, &OPTION_NO_WAIT),
    .run = command_start,
};

const CtlCommand COMMAND_MAINTENANCE_END = {
    .name = "maintenance",
    .verb = "end",
    .arguments = "NODE",
    .least = 1,
    .most = 1,
    .summary = "Give such a node back",
    .details = "An update or a reboot that is due uses the drain first, if the gate allows.",
    .examples = STRV("refitctl maintenance end node-7"),
    .options = OPTIONS(&OPTION_NO_WAIT),
    .run = command_end,
};
