/* SPDX-License-Identifier: Apache-2.0 */
#include <stdio.h>

#include "agent/update/planner.h"
#include "common/util/log.h"
#include "ctl/forecast/forecast.h"
#include "ctl/forecast/object_lists.h"
#include "ctl/forecast/preview_text.h"
#include "ctl/host/local.h"
#include "ctl/host/local_plan.h"
#include "ctl/host/local_values.h"
#include "ctl/output/output.h"

static const Option OPTION_CLUSTER = {"cluster", "Plan for the whole cluster; the next six need this"};
static const Option OPTION_DIFF = {"diff", "Show how each file changes, with secret content hidden"};
static const Option OPTION_FAIL_ON = {"fail-on", "Exit with 1 at this disruption, or a worse one", "DISRUPTION",
                                      .choices = DISRUPTION_NAMES + DISRUPTION_DRAIN};
static const Option OPTION_STRICT = {
    "strict", "Exit with 1 if --selector leaves an object out, or a changed object reaches no node"};
#define CLUSTER_OPTIONS APPLY_OPTIONS, &OPTION_DIFF, &OPTION_FAIL_ON, &OPTION_STRICT

static bool check_limit(const Preview *preview, const char *limit)
{
    Disruption least = DISRUPTION_DRAIN;
    while (least < DISRUPTION_COUNT && !str_equal(DISRUPTION_NAMES[least], limit))
        least++;
    ARRAY_FOREACH (const NodeChange, change, preview->nodes) {
        if (node_change_disruption(change) < least)
            continue;
        (void)fflush(stdout);
        log_write(LOG_ERR, (LogFields){0}, "--fail-on=%s: the plan has a %s, as on %s.", limit,
                  DISRUPTION_NAMES[node_change_disruption(change)], change->name);
        return false;
    }
    return true;
}

static bool plan_cluster(const Ctl *ctl, GError **error)
{
    g_autoptr(ApplyScope) scope = apply_scope_load(ctl, error);
    g_autoptr(Preview) preview = scope ? forecast_run(ctl, scope, ctl_flag(ctl, &OPTION_DIFF), error) : NULL;
    if (!preview)
        return false;
    g_autofree char *text = !ctl->format                         ? preview_to_text(preview)
                            : str_equal(ctl->format, "markdown") ? preview_to_markdown(preview)
                                                                 : NULL;
    if (text)
        (void)fputs(text, stdout);
    else if (ctl->json)
        print_json(record_to_json(&PREVIEW_RECORD, preview));
    else
        object_lists_print_deleted(preview);
    if (preview->has_unused_object && ctl_flag(ctl, &OPTION_STRICT))
        return fail(error, ERROR_INVALID_MANIFEST, "--strict: an object that a warning names would reach no node");
    return check_limit(preview, ctl_text(ctl, &OPTION_FAIL_ON));
}

static bool command_plan(const Ctl *ctl, GError **error)
{
    bool for_cluster = ctl_flag(ctl, &OPTION_CLUSTER);
    OPTION_FOREACH (option, for_cluster ? OPTIONS(VALUE_OPTIONS) : OPTIONS(CLUSTER_OPTIONS))
        if (ctl_flag(ctl, option))
            ctl_usage_error("--%s %s --cluster", option->name, for_cluster ? "does not go with" : "needs");
    if (for_cluster)
        return plan_cluster(ctl, error);
    if (ctl->format && !ctl->json)
        ctl_usage_error("-o %s needs --cluster", ctl->format);

    g_autoptr(Target) target = local_target(ctl, error);
    g_autoptr(Journal) journal = target ? journal_load(ctl->host->root, error) : NULL;
    if (journal && journal->transaction.phase > PHASE_PREPARED)
        return fail(error, ERROR_BUSY, "the update to %s is still in the phase %s; `refitctl why` shows it",
                    journal->transaction.generation.target, phase_name(journal->transaction.phase));
    g_autoptr(Plan) plan = journal ? planner_plan(ctl->host, journal, target, PLAN_LOOK, error) : NULL;
    if (plan && ctl->json)
        print_json(local_plan_to_json(plan));
    else if (plan)
        local_print_plan(plan, true);
    return plan != NULL;
}

const CtlCommand COMMAND_PLAN = {
    .name = "plan",
    .arguments = "FILE...",
    .least = 1,
    .most = ANY_NUMBER,
    .summary = "Show what manifests would change here, or with --cluster, on every node",
    .details = "It changes nothing. A directory is read with all its subdirectories.",
    .examples = STRV("refitctl plan motd.yaml", "refitctl plan --cluster --prune --diff fleet/",
                     "refitctl plan --cluster --prune --fail-on=reboot -o markdown fleet/"),
    .options = OPTIONS(&OPTION_CLUSTER, CLUSTER_OPTIONS, VALUE_OPTIONS),
    .formats = STRV("markdown", "deletions"),
    .run = command_plan,
};
