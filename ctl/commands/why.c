/* SPDX-License-Identifier: Apache-2.0 */
#include "common/util/log.h"
#include "common/util/text.h"
#include "coordinator/model/restored.h"
#include "coordinator/render/taken_back.h"
#include "ctl/cluster/view.h"
#include "ctl/host/local.h"
#include "ctl/output/output.h"

static void print_node(const ViewNode *node, int64_t now)
{
    const OverviewRow *row = node->row;
    g_autofree char *age = format_duration(now - node->since);
    print_line("%s: %s%s%s", node->name, standing_name(row->standing), node->since ? " for " : "",
               node->since ? age : "");
    if (row->code)
        print_line("  %s%s%s", row->code, row->message ? ": " : "", row->message ?: "");
    if (row->fix)
        print_line("  Fix: %s.", row->fix);
}

static void explain_group(const Ctl *ctl, Subject subject, const OverviewGroup *entry, Json *json)
{
    const Group *group = subject.group;
    bool pool = subject.kind == KIND_POOL;
    json_set(json, "target", json_text(group->target));
    json_set(json, "conditions", json_ref(json_at(group->json, "status", "conditions")));
    if (ctl->json)
        return;

    print_line("%s %s: %jd of %jd %s run %s%s.", pool ? "Pool" : "DPUSet", group->object.key, (intmax_t)entry->updated,
               (intmax_t)entry->total, pool ? "nodes" : "cards", entry->target ?: "no target yet",
               group->paused ? "; it is paused" : "");
    if (entry->note && resource_annotation(group->json, ANNOTATION_AFTER_RESTORE))
        print_line("  %s.", entry->note);
    if (group->rollback)
        print_line("  It is rolled back to %s, so later edits wait; refitctl rollback --lift %s ends that.",
                   json_string_at(group->rollback, "to"), group->object.name);
    g_autofree char *parts = taken_back_list_parts(json_at(group->rollback, "changes"));
    if (*parts)
        print_line("  So does an edit of what was taken back: %s.", parts);
    if (!json_at(group->json, "status", "conditions"))
        print_line("  No coordinator has looked at it; is refit-coordinator running?");
    JSON_FOREACH (condition, json_at(group->json, "status", "conditions")) {
        const char *type = json_string_at(condition, "type") ?: "";
        bool holds = str_equal(json_string_at(condition, "status"), "True");
        if (holds ? g_strv_contains(STRV("RenderDegraded", "FieldsIgnored", "SecretsExposed"), type)
                  : str_equal(type, "Ready") &&
                        g_strv_contains(STRV("NoMatch", "Overlap", "Outdated", "UnknownNode", "CardMissing"),
                                        json_string_at(condition, "reason") ?: ""))
            print_line("  %s since %s: %s", holds ? type : json_string_at(condition, "reason"),
                       json_string_at(condition, "lastTransitionTime"), json_string_at(condition, "message"));
    }
}

static void explain_policy(const Ctl *ctl, const FleetPolicy *policy, bool asked, Json *json)
{
    Json *status = json_at(policy->json, "status");
    json_set(json_ensure(json, "policies", json_map), policy->object.name, json_ref(status));
    const char *stage = rollout_stage_name(policy->rollout);
    g_autofree char *since = text_format_time(policy->rollout->since, false);
    g_autofree char *waiting = wait_to_text(policy->rollout->waiting);
    if (ctl->json)
        return;
    if (rollout_stage(policy->rollout) != STAGE_COMPLETE)
        print_line("RolloutPolicy %s: in the stage %s since %s.", policy->object.name, stage, since);
    else if (asked)
        print_line("RolloutPolicy %s governs %d nodes.", policy->object.name, (int)json_int_at(status, "nodes"));
    if (waiting)
        print_line("  %s", waiting);
    if (policy->spec->caveat)
        print_line("RolloutPolicy %s: %s.", policy->object.name, policy->spec->caveat);
    MAP_FOREACH (const PoolDeletion, name, deletion, policy->deletions->by_pool) {
        str_take(&waiting, wait_to_text(deletion->waiting));
        if (waiting)
            print_line("RolloutPolicy %s, for the deletion of pool %s: %s", policy->object.name, name, waiting);
    }
}

/* Those whose rollouts or hooks bear on the subject, which has NODES. */
static void explain_policies(const Ctl *ctl, const Fleet *fleet, Subject subject, const GPtrArray *nodes, Json *json)
{
    MAP_FOREACH (const FleetPolicy, name, policy, fleet->objects[KIND_POLICY]) {
        bool bears = cluster_policy_is_about(policy, subject);
        ARRAY_FOREACH (const ViewNode, node, nodes)
            bears |= str_equal(node->row->policy, name);
        if (bears)
            explain_policy(ctl, policy, policy == subject.policy, json);
    }
}

/* Of the nodes that wait for the same reason, only the first is printed. */
static void explain_nodes(const Ctl *ctl, const GPtrArray *nodes, bool all, int64_t now, Json *list)
{
    g_autoptr(GHashTable) told = table_new(NULL);
    size_t alike = 0;
    ARRAY_FOREACH (const ViewNode, node, nodes) {
        const OverviewRow *row = node->row;
        if (!all && row->standing == STANDING_UPDATED)
            continue;
        bool news = row->has_slot || row->standing == STANDING_FAILED ||
                    g_hash_table_add(told, g_strconcat(row->code ?: "", row->message, NULL));
        alike += !news;
        if (ctl->json)
            json_append(list, view_node_to_json(node));
        else if (news)
            print_node(node, now);
    }
    if (alike && !ctl->json)
        print_line("%zu more node%s for the same reasons.", alike, alike == 1 ? " waits" : "s wait");
}

static bool has_subject(const Overview *overview, Subject subject, const char *id)
{
    ARRAY_FOREACH (const OverviewRow, row, id ? NULL : overview->rows)
        if (table_get(row->nodes, subject.node->name))
            return true;
    return id && overview_find(overview, id);
}

static bool explain(const Ctl *ctl, const Fleet *fleet, Subject subject, GError **error)
{
    g_autofree char *id = view_subject_id(subject);
    g_autoptr(View) view = view_open(ctl, error);
    g_autoptr(Overview) overview = view ? view_overview(view, ctl, error) : NULL;
    /* The subject may have been created after the overview was published. */
    if (overview && !view->is_live && !has_subject(overview, subject, id)) {
        record_free(overview);
        overview = view_read_nodes(view, ctl, error) ? view_overview(view, ctl, error) : NULL;
    }
    if (!overview)
        return false;
    if (!has_subject(overview, subject, id))
        return fail(error, ERROR_NOT_FOUND, "%s has just been deleted", ctl->arguments[0]);

    g_autoptr(GHashTable) one = subject.node ? table_new(NULL) : NULL;
    if (one)
        g_hash_table_add(one, g_strdup(subject.node->name));
    g_autoptr(GPtrArray) nodes = view_list_nodes(overview, id, one);
    g_autoptr(Json) json = json_of("coordinator", view_age_to_json(view, true), "nodes", json_list());
    if (subject.group)
        explain_group(ctl, subject, overview_find(overview, id), json);
    explain_policies(ctl, fleet, subject, nodes, json);
    explain_nodes(ctl, nodes, subject.node != NULL, kube_server_time(view->cluster->kube), json_at(json, "nodes"));
    if (ctl->json)
        return print_json(json_ref(json));
    g_autofree char *age = view_describe_age(view, true);
    print_line("%s", age);
    return true;
}

static bool command_why(const Ctl *ctl, GError **error)
{
    const char *name = ctl->arguments[0];
    g_autoptr(GError) unreachable = NULL;
    g_autoptr(Cluster) cluster = name ? cluster_open(ctl, READ_SUBJECT, &unreachable) : NULL;
    if (!cluster && name && !root_exists(ctl->host->root, STORE "/" STORE_JOURNAL))
        return fail_with(error, &unreachable);
    if (unreachable)
        log_warning("%s%s This is the journal of the host that refitctl runs on.", unreachable->message,
                    text_full_stop(unreachable->message));
    if (!cluster)
        return local_explain(ctl, error);

    Subject subject = {0};
    return cluster_find(cluster, name, &subject, error) && explain(ctl, cluster->fleet, subject, error);
}

const CtlCommand COMMAND_WHY = {
    .name = "why",
    .arguments = "[NAME]",
    .most = 1,
    .summary = "Explain what a node, pool, DPUSet or policy, or else this host, waits for",
    .examples = STRV("refitctl why node-7", "refitctl why pool/worker"),
    .options = OPTIONS(&OPTION_LIVE),
    .run = command_why,
};
