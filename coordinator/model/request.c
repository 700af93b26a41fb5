/* SPDX-License-Identifier: Apache-2.0 */
#include "coordinator/model/request.h"

#include "common/kube/resource.h"
#include "common/protocol/reboot.h"
#include "common/util/text.h"

static const char *const stage_names[] = {"Pending",  "Pending", "Scheduled",      "Cordon", "WaitForPodCompletion",
                                          "Draining", "Ready",   "RequestorFailed"};

const char *request_stage_name(RequestStage stage)
{
    return stage_names[stage];
}

static RequestStage read_stage(Json *json)
{
    const char *reason = json_string_at(object_condition(json, "Ready"), "reason");
    for (RequestStage stage = REQUEST_PENDING; stage <= REQUEST_FAILED; stage++)
        if (str_equal(reason, stage_names[stage]))
            return stage;
    /* A newer operator's stage may well hold the node. */
    return str_empty(reason) ? REQUEST_NEW : REQUEST_SCHEDULED;
}

static PodRules *read_rules(Request *request, Json *spec, bool evicts)
{
    g_autoptr(GError) problem = NULL;
    PodRules *rules = spec ? pod_rules_new(spec, evicts, &problem) : NULL;
    if (problem)
        str_take(&request->problem, text_printable(problem->message, KIB));
    return rules;
}

Request *request_new(const char *key, Json *json)
{
    Json *spec = json_at(json, "spec");
    Json *owners = json_at(json, "metadata", "ownerReferences");
    const char *person = resource_annotation(json, REQUEST_BY);
    const char *requestor = json_string_at(spec, "requestorID") ?: "";
    g_autofree char *by = str_empty(person) ? g_strdup(requestor) : g_strdup_printf("%s (%s)", person, requestor);
    g_autoptr(GPtrArray) sharers = json_to_strings(json_at(spec, "additionalRequestors"));
    g_autofree char *joined = text_join(sharers, ", ");

    Request *request = g_new(Request, 1);
    *request = (Request){
        .node = g_strdup(json_string_at(spec, "nodeName") ?: ""),
        .requestor = text_printable(requestor, REQUESTOR_LIMIT),
        .by = text_printable(by, REQUESTOR_LIMIT),
        .sharers = sharers->len ? text_printable(joined, REQUESTOR_LIMIT) : NULL,
        .slot = g_strdup(resource_annotation(json, REQUEST_SLOT)),
        .owners = json_length(owners) ? g_strdup(json_format(owners)) : NULL,
        .generation = json_int_at(json, "metadata", "generation"),
        .wait_start = text_parse_time(resource_annotation(json, REQUEST_WAIT_START)),
        .stage = read_stage(json),
        .cordons = !json_at(spec, "cordon") || json_bool_at(spec, "cordon"),
        .now = str_equal(resource_annotation(json, REQUEST_NOW), "true"),
        .has_finalizer = json_has_string(json_at(json, "metadata", "finalizers"), REQUEST_FINALIZER),
        .requestor_failed = str_equal(json_string_at(object_condition(json, "RequestorFailed"), "status"), "True"),
    };
    object_set(&request->object, key, json, true);
    request->waits = read_rules(request, json_at(spec, "waitForPodCompletion"), false);
    request->drain = read_rules(request, json_at(spec, "drainSpec"), true);
    request->stragglers = request->drain && request->cordons ? pod_rules_for_stragglers(request->drain) : NULL;
    return request;
}

void request_free(Request *request)
{
    if (!request)
        return;
    object_done(&request->object);
    g_free(request->node);
    g_free(request->requestor);
    g_free(request->by);
    g_free(request->sharers);
    g_free(request->problem);
    g_free(request->slot);
    g_free(request->owners);
    pod_rules_unref(request->waits);
    pod_rules_unref(request->drain);
    pod_rules_unref(request->stragglers);
    g_free(request);
}

bool request_has_ended(const Request *request)
{
    return request->object.deleting && !(request->sharers && request->stage >= REQUEST_READY);
}

bool request_goes_before(const Request *a, const Request *b)
{
    if (request_has_begun(a) != request_has_begun(b))
        return request_has_begun(a);
    if (a->now != b->now)
        return a->now;
    return a->object.created != b->object.created ? a->object.created < b->object.created
                                                  : strcmp(a->object.key, b->object.key) < 0;
}
