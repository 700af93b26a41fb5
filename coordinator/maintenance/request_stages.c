/* SPDX-License-Identifier: Apache-2.0 */
#include "coordinator/maintenance/request_stages.h"

#include "coordinator/admission/slot.h"
#include "coordinator/maintenance/node_hooks.h"
#include "coordinator/maintenance/request_objects.h"
#include "coordinator/model/effect.h"

enum {
    LISTED_PODS = 250
};

typedef struct {
    const RequestCall *call;
    const FleetNode *node;
    const Request *request;
    Json *patch;
    Loan loan;  /* as it is to be; its strings are borrowed */
    Json *pods; /* for the request's status, or NULL */
    Json *drain;
} Visit;

void request_work_done(RequestWork *work)
{
    drain_free(work->drain);
    g_free(work->drain_for);
    *work = (RequestWork){0};
}

/* Each of the steps below returns what it waits for: NULL once it is through. */

static Wait *keep_cordon(Visit *visit)
{
    const Request *request = visit->request;
    const FleetNode *node = visit->node;
    if (!request->cordons && !node->object->annotations[ANNOTATION_EFFECT])
        return NULL;
    bool empties = request->stage >= REQUEST_DRAINING && pod_rules_empty_node(request->drain);
    Effect effect = {.drain = request->cordons, .closing = !empties, .lent = true};
    effect_apply(node, &effect, NULL, visit->call->hooks.now, visit->patch);
    if (node_patch_is_empty(visit->patch))
        return machine_marks_await(visit->call->machine_marks, node);
    /* Pods are listed only after the cordon, so that none scheduled before it is missed. */
    request_work_done(visit->call->work);
    visit->loan.reopened |= request->stage >= REQUEST_READY && request->cordons && !node->object->unschedulable;
    return wait_briefly();
}

static Drain *drain_by(const Visit *visit, PodRules *rules)
{
    const RequestCall *call = visit->call;
    RequestWork *work = call->work;
    g_autofree char *purpose = g_strdup_printf("%s %" G_GINT64_FORMAT " %d %d", visit->request->object.uid,
                                               visit->request->generation, rules->evicts, rules->only_stragglers);
    if (str_equal(purpose, work->drain_for) && drain_follows(work->drain, visit->node->policy))
        return work->drain;
    request_work_done(work);
    *work =
        (RequestWork){drain_new(call->kube, call->lease, call->attachments, visit->node, call->wake, call->userdata),
                      g_steal_pointer(&purpose), call->hooks.now};
    /* In a cluster of one node, a coordinator that is evicted could never give the node back. */
    const Fleet *fleet = call->hooks.fleet;
    drain_use_rules(work->drain, rules, table_size(fleet->objects[KIND_NODE]) == 1 ? fleet->namespace : NULL);
    return work->drain;
}

static Json *list_pods(const GPtrArray *pods)
{
    Json *list = json_list();
    for (unsigned i = 0; i < MIN(pods->len, LISTED_PODS); i++)
        json_append(list, json_text(pods->pdata[i]));
    return list;
}

static Wait *await_completion(Visit *visit)
{
    const HookCall *call = &visit->call->hooks;
    const Request *request = visit->request;
    if (!request->waits)
        return NULL;
    if (!request->wait_start) {
        request_objects_start_wait(call->writer, request, call->now);
        return wait_briefly();
    }
    int64_t deadline = request->waits->timeout ? request->wait_start + request->waits->timeout : 0;
    if (deadline && call->now >= deadline)
        return NULL;
    keep_earliest(call->wake_at, deadline);

    Drain *drain = drain_by(visit, request->waits);
    size_t total = 0;
    g_autoptr(GPtrArray) pods = drain_list_pods(drain, &total);
    visit->pods = pods ? list_pods(pods) : NULL;
    return drain_await(drain, visit->node);
}

/* The counts are those of the drain's start, so they outlast a coordinator in the status. */
static Json *describe_drain(const Request *request, const GPtrArray *pods, size_t total)
{
    g_autoptr(Json) json = object_json(&request->object);
    Json *before = json_at(json, "status", "drain");
    int64_t to_evict = MAX(CLAMP(json_int_at(before, "evictionPods"), 0, INT32_MAX), (int64_t)pods->len);
    return json_of("totalPods", json_ref(json_at(before, "totalPods")) ?: json_number(total), "evictionPods",
                   json_number(to_evict), "drainProgress",
                   json_number(to_evict ? (to_evict - pods->len) * 100 / to_evict : 100), "waitForEviction",
                   pods->len ? list_pods(pods) : NULL);
}

static Wait *evict(Visit *visit)
{
    const HookCall *call = &visit->call->hooks;
    const Request *request = visit->request;
    if (!request->drain)
        return NULL;
    /* The record of a hook that has failed an update has to stay as it is. */
    Wait *wait = pod_rules_empty_node(request->drain) && !visit->node->hook_failed
                     ? node_hooks_before_drain(*call, visit->node, visit->patch)
                     : NULL;
    if (wait || !node_patch_is_empty(visit->patch))
        return wait ?: wait_briefly();

    Drain *drain = drain_by(visit, request->drain);
    size_t total = 0;
    g_autoptr(GPtrArray) pods = drain_list_pods(drain, &total);
    visit->drain = pods ? describe_drain(request, pods, total) : NULL;
    wait = drain_await(drain, visit->node);
    int64_t deadline = request->drain->timeout ? visit->call->work->drain_since + request->drain->timeout : 0;
    if (wait && wait->message && deadline && call->now >= deadline)
        str_take(&wait->message,
                 g_strconcat(wait->message, "; the drain is past its timeoutSeconds, and goes on", NULL));
    keep_earliest(call->wake_at, deadline > call->now ? deadline : 0);
    return wait;
}

/* The scheduler's view of the cordon can lag, so it may bind a pod here after the drain has ended. */
static Wait *evict_stragglers(const Visit *visit)
{
    if (!visit->request->stragglers) {
        request_work_done(visit->call->work);
        return NULL;
    }
    g_autoptr(Wait) wait = drain_await(drain_by(visit, visit->request->stragglers), visit->node);
    return wait_reason(wait) == REASON_BRIEF ? NULL : g_steal_pointer(&wait);
}

static Wait *work_on_stage(Visit *visit)
{
    const Request *request = visit->request;
    Wait *wait = request->stage >= REQUEST_CORDON ? keep_cordon(visit) : NULL;
    if (wait)
        return wait;
    if (request->problem && request->stage < REQUEST_READY)
        return wait_new(REASON_INVALID_REQUEST, "%s", request->problem);
    if (request->stage == REQUEST_WAITING_FOR_PODS)
        return await_completion(visit);
    if (request->stage == REQUEST_DRAINING || visit->loan.reopened) {
        wait = evict(visit);
        visit->loan.reopened &= wait != NULL;
        return wait;
    }
    return request->stage >= REQUEST_READY ? evict_stragglers(visit) : NULL;
}

static RequestStage stage_after(const Request *request)
{
    if (request->stage < REQUEST_READY)
        return MAX(request->stage + 1, REQUEST_SCHEDULED);
    return request->requestor_failed ? REQUEST_FAILED : REQUEST_READY;
}

static void advance(const RequestCall *call, const FleetNode *node, Json *patch)
{
    const Request *request = node->request;
    if (call->hooks.fleet->requests.left_to_operator || !request_objects_bind(call->hooks.writer, request, node))
        return;
    Visit visit = {call, node, request, patch, *node->loan};
    g_autoptr(Wait) wait = work_on_stage(&visit);
    g_autoptr(Json) pods = visit.pods;
    g_autoptr(Json) drain = visit.drain;
    g_autofree char *text = wait_to_text(wait);
    visit.loan.waiting = text ? wait : NULL;
    loan_write(node->object, &visit.loan, patch);

    if (!wait && request->object.deleting)
        text = g_strdup_printf("it is deleted, and ends once %s has left additionalRequestors", request->sharers);
    RequestStage stage = wait ? MAX(request->stage, REQUEST_SCHEDULED) : stage_after(request);
    if (!wait || text || pods || drain)
        request_objects_set_status(call->hooks.writer, request, (RequestStatus){stage, text, pods, drain});
}

static void give_back(const RequestCall *call, const FleetNode *node, Json *patch)
{
    bool superseded = false;
    request_work_done(call->work);
    g_autoptr(Wait) wait = node_hooks_before_release(call->hooks, node, patch, &superseded);
    if (wait || superseded) {
        Loan loan = *node->loan;
        loan.waiting = wait_reason(wait) == REASON_BRIEF ? NULL : wait;
        loan_write(node->object, &loan, patch);
        return;
    }
    loan_close(node->object, call->hooks.now, patch);
    slot_yield(node, NULL, call->hooks.now, patch);
}

void request_stages_serve(const RequestCall *call, const FleetNode *node, Json *patch)
{
    if (requests_loan_is_live(node))
        advance(call, node, patch);
    else
        give_back(call, node, patch);
}
