/* SPDX-License-Identifier: Apache-2.0 */
#include "coordinator/admission/report_requests.h"

#include "common/util/loop.h"
#include "common/util/text.h"
#include "coordinator/model/reboot.h"

enum {
    NAMED_ASKS = 4
};

static void ask_free(Ask *ask)
{
    g_free(ask->by);
    g_free(ask);
}

const char *ask_kind_name(AskKind kind)
{
    return kind == ASK_REBOOT ? "reboot" : "maintenance";
}

static void add_reboot(GPtrArray *asks, const FleetNode *node)
{
    g_autoptr(RebootRequest) request = reboot_current(node);
    if (!request)
        return;
    bool waits = !node->reboot.ordered && (node->reboot.due || reboot_asked(node->object));
    Ask ask = {ASK_REBOOT, text_printable(request->by, REQUESTOR_LIMIT), NULL,
               .stage = waits || (node->reboot.ordered && !node->slot.held) ? "Pending"
                        : node->reboot.ordered                              ? "Admitted"
                                                                            : "Rebooted",
               .since = request->since};
    g_ptr_array_add(asks, g_memdup(&ask, sizeof ask));
}

static int compare_requests(const void *a, const void *b)
{
    return request_goes_before(*(const Request *const *)a, *(const Request *const *)b) ? -1 : 1;
}

GPtrArray *report_asks(const Fleet *fleet, const char *name)
{
    GPtrArray *asks = array_new(ask_free);
    GPtrArray *requests = table_get(fleet->requests.by_node, name);
    g_autoptr(GPtrArray) sorted = requests ? g_ptr_array_copy(requests, NULL, NULL) : g_ptr_array_new();
    g_ptr_array_sort(sorted, compare_requests);
    ARRAY_FOREACH (const Request, request, sorted) {
        Ask ask = {ASK_MAINTENANCE,
                   g_strdup(request->by),
                   request->requestor,
                   request->object.key,
                   request_stage_name(request->stage),
                   request->object.created};
        g_ptr_array_add(asks, g_memdup(&ask, sizeof ask));
    }
    if (fleet_node(fleet, name))
        add_reboot(asks, fleet_node(fleet, name));
    return asks;
}

GPtrArray *report_asked_nodes(const Fleet *fleet)
{
    GPtrArray *names = table_sorted_keys(fleet->requests.by_node);
    TABLE_FOREACH (char, name, fleet->requests.reboots)
        if (!table_get(fleet->requests.by_node, name))
            g_ptr_array_add(names, name);
    g_ptr_array_sort(names, compare_strings);
    return names;
}

char *report_describe_asks(const FleetNode *node, int64_t *ret_since)
{
    g_autoptr(GPtrArray) asks = report_asks(node->fleet, node->name);
    g_autoptr(GPtrArray) parts = array_new(g_free);
    ARRAY_FOREACH (const Ask, ask, asks) {
        keep_earliest(ret_since, ask->since);
        bool is_told = node->loan && !node_is_failing(node->object) && str_equal(ask->object, node->loan->request);
        const Request *request = ask->object ? fleet_get(node->fleet, KIND_REQUEST, NULL, ask->object) : NULL;
        g_autofree char *flaw = request && request->problem
                                    ? g_strdup_printf(", whose %s is invalid: %s", ask->object, request->problem)
                                    : NULL;
        if (parts->len < NAMED_ASKS && !is_told)
            g_ptr_array_add(parts, g_strconcat(ask_kind_name(ask->kind), " requested by ", ask->by, flaw, NULL));
    }
    return parts->len ? text_join(parts, "; ") : NULL;
}

Wait *report_loan(const FleetNode *node)
{
    const Loan *loan = node->loan;
    const Request *request = requests_loan_is_live(node) ? node->request : NULL;
    if (loan->waiting)
        return wait_new(loan->waiting->reason == REASON_UNKNOWN ? REASON_IN_MAINTENANCE : loan->waiting->reason,
                        "%s; for the maintenance requested by %s, in %s", loan->waiting->message ?: "", loan->by,
                        loan->request);
    if (request && request->object.deleting)
        return wait_new(REASON_WAITING_FOR_REQUESTORS, "%s must leave additionalRequestors of NodeMaintenance %s",
                        request->sharers, loan->request);
    g_autofree char *since = text_format_time(loan->since, false);
    return wait_new(REASON_IN_MAINTENANCE, "since %s, requested by %s%s%s; NodeMaintenance %s is %s", since, loan->by,
                    request && request->sharers ? " and " : "", request ? request->sharers ?: "" : "", loan->request,
                    request ? request_stage_name(request->stage) : "deleted");
}

Wait *report_idle_reboot(const FleetNode *node)
{
    bool asked = node->reboot.due || reboot_asked(node->object);
    if (asked && node->protocol < PROTOCOL_PATCH_DAY) {
        Wait *wait = wait_new(REASON_AGENT_TOO_OLD, "its agent cannot reboot on request");
        wait->advice = "upgrade refit-agent on the node, or run refitctl reboot --cancel";
        return wait;
    }
    if (asked && node->pool && node->pool->group.paused)
        return group_wait_for_resume(&node->pool->group, true);
    if (asked)
        return wait_take(REASON_ADMITTING, NULL);
    return node->reboot.file_stays ? wait_new(REASON_REBOOT_FILE_STAYS, "%s is still there after a reboot",
                                              node->object->annotations[ANNOTATION_REBOOT_FILE])
                                   : NULL;
}
