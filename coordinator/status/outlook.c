/* SPDX-License-Identifier: Apache-2.0 */
#include "coordinator/status/outlook.h"

#include "coordinator/status/inputs.h"

static const char *const kind_names[] = {"Working", "Done", "Failed", NULL};

static const RecordField outlook_fields[] = {
    RECORD_FIELD(Outlook, kind, "kind", ENUM, kind_names), RECORD_FIELD(Outlook, reason, "reason", STRING),
    RECORD_FIELD(Outlook, message, "message", STRING),     RECORD_FIELD(Outlook, transient, "transient", BOOL),
    RECORD_FIELD(Outlook, hopeless, "hopeless", BOOL),     {0},
};
const RecordType OUTLOOK_RECORD = {sizeof(Outlook), outlook_fields};

/* Takes MESSAGE. */
static Outlook *outlook_take(OutlookKind kind, const char *reason, char *message)
{
    Outlook *outlook = record_new(&OUTLOOK_RECORD);
    *outlook = (Outlook){kind, g_strdup(reason), message};
    return outlook;
}
#define outlook_new(kind, reason, ...) outlook_take(kind, reason, g_strdup_printf(__VA_ARGS__))

static Outlook *hopeless(Outlook *outlook)
{
    outlook->hopeless = true;
    return outlook;
}

static Outlook *outlook_of_node(OutlookKind kind, const Usage *usage, const FleetNode *node)
{
    g_auto(Verdict) verdict = report_node(usage, node, true);
    const char *code = verdict.code ?: "Pending";
    Outlook *outlook = outlook_new(kind, verdict.standing == STANDING_UPDATING ? "Updating" : code, "%s: %s%s%s",
                                   node->name, code, verdict.message ? ": " : "", verdict.message ?: "");
    outlook->transient = kind == OUTLOOK_FAILED && report_is_transient(usage, node);
    return outlook;
}

/* NULL if no node has work left. */
static Outlook *outlook_of_nodes(const Usage *usage, const Summary *summary)
{
    if (summary->stalled)
        return outlook_of_node(OUTLOOK_FAILED, usage, summary->stalled);
    const FleetNode *node = summary->moving ?: summary->blocked ?: summary->unfinished;
    return node ? outlook_of_node(OUTLOOK_WORKING, usage, node) : NULL;
}

static const char *refusal_of(const Fleet *fleet, const Writer *writer, Kind kind, const char *namespace,
                              const char *name)
{
    return name && !fleet_get(fleet, kind, namespace, name) ? writer_problem(writer, kind, namespace, name) : NULL;
}

Wait *outlook_render_problem(const Fleet *fleet, const Writer *writer, const Group *group)
{
    const char *next = group_next_target(group);
    const char *refusal = refusal_of(fleet, writer, KIND_MACHINE_CONFIG, NULL, next)
                              ?: refusal_of(fleet, writer, KIND_TARGET, fleet->target_namespace, next);
    if (fleet->grants.problem && !refusal)
        return wait_new(REASON_API_REFUSED, "%s", fleet->grants.problem);
    return refusal               ? wait_new(REASON_API_REFUSED, "cannot create %s: %s", next, refusal)
           : group->awaits_image ? NULL
                                 : wait_copy(group->render_problem);
}

static char *describe_strays(const Summary *summary)
{
    g_autoptr(Json) device = object_json(summary->stray);
    g_autofree char *others = g_strdup_printf(" (%zu DPUDevices name such a Node)", summary->strays);
    return g_strdup_printf("the DPUDevice %s has " ANNOTATION_HOST
                           "=%.253s, and there is no such Node%s; correct the annotation, or delete the DPUDevice",
                           summary->stray->key, resource_annotation(device, ANNOTATION_HOST),
                           summary->strays > 1 ? others : "");
}

Outlook *outlook_of_cards(const Summary *summary)
{
    if (summary->rival)
        return outlook_new(OUTLOOK_FAILED, "Overlap", "%zu of the cards that it selects belong to the older DPUSet %s",
                           summary->overlapping, summary->rival->group.object.key);
    if (summary->stray)
        return outlook_take(OUTLOOK_FAILED, "UnknownNode", describe_strays(summary));
    if (summary->missing)
        return outlook_new(OUTLOOK_FAILED, "CardMissing",
                           "%zu of its cards are not on their hosts; delete their DPUs to forget them",
                           summary->missing);
    if (!summary->total)
        return hopeless(outlook_new(OUTLOOK_WORKING, "NoMatch", "no card that Refit can update matches its selectors"));
    if (summary->outdated && summary->updated + summary->outdated == summary->total)
        return outlook_new(OUTLOOK_WORKING, "Outdated",
                           "%zu DPUs keep an earlier target until they are deleted, as the strategy is OnDelete",
                           summary->outdated);
    return NULL;
}

Outlook *outlook_of_new_inputs(void)
{
    return outlook_new(OUTLOOK_WORKING, reason_name(REASON_RENDERING), "an input has changed");
}

Outlook *outlook_of_group(const Usage *usage, Kind kind, const Group *group, const Summary *summary,
                          const Wait *problem)
{
    if (inputs_have_changed(usage->fleet, kind, group))
        return outlook_of_new_inputs();
    if (problem) {
        Outlook *outlook = outlook_take(OUTLOOK_FAILED, wait_name(problem), wait_to_text(problem));
        outlook->transient = reason_retry_helps(problem->reason) && problem->reason != REASON_NOT_FOUND;
        return outlook;
    }
    if (!group->target || group_is_rendering(group))
        return outlook_new(OUTLOOK_WORKING, reason_name(REASON_RENDERING), "its target is being rendered");
    if (group->rendered && !str_equal(group->rendered, group->target))
        return hopeless(outlook_new(OUTLOOK_WORKING, "RolledBack", "it is rolled back to %s, and its configs give %s",
                                    group->target, group->rendered));

    g_autoptr(Outlook) of_cards = kind == KIND_SET ? outlook_of_cards(summary) : NULL;
    if (of_cards && of_cards->kind == OUTLOOK_FAILED)
        return g_steal_pointer(&of_cards);
    if (!summary->total && kind == KIND_POOL)
        return outlook_new(OUTLOOK_DONE, NULL, "it has no nodes, so none runs %s", group->target);
    bool done = summary->updated == summary->total;
    return outlook_of_nodes(usage, summary)
               ?: g_steal_pointer(&of_cards)
                      ?: outlook_new(done ? OUTLOOK_DONE : OUTLOOK_WORKING, done ? NULL : "Pending", "%zu of %zu %s run %s", summary->updated, summary->total, kind == KIND_POOL ? "nodes" : "cards", group->target);
}

const Wait *outlook_policy_failure(const Rollout *rollout, const PoolDeletions *deletions)
{
    const Wait *waiting = rollout ? rollout->waiting : NULL;
    MAP_FOREACH (const PoolDeletion, name, deletion, deletions->by_pool)
        if (wait_reason(deletion->waiting) == REASON_HOOK_FAILED)
            waiting = deletion->waiting;
    return wait_reason(waiting) == REASON_HOOK_FAILED || wait_reason(waiting) == REASON_SURGE_FAILED ? waiting : NULL;
}

static bool has_metadata_to_write(const Fleet *fleet, const FleetPolicy *policy)
{
    TABLE_FOREACH (const char, name, fleet->metadata_sync_queue)
        if (fleet_node(fleet, name) && fleet_node(fleet, name)->fleet_policy == policy)
            return true;
    return false;
}

Outlook *outlook_of_policy(const Usage *usage, const FleetPolicy *policy, const Rollout *rollout,
                           const PoolDeletions *deletions, const Summary *summary)
{
    const Wait *failure = outlook_policy_failure(rollout, deletions);
    if (fleet_policy_problem(policy))
        return outlook_new(OUTLOOK_FAILED, reason_name(REASON_INVALID_POLICY), "%s", fleet_policy_problem(policy));
    if (failure)
        return outlook_take(OUTLOOK_FAILED, wait_name(failure), wait_to_text(failure));

    g_autoptr(Outlook) of_nodes = summary ? outlook_of_nodes(usage, summary) : NULL;
    if (of_nodes && (of_nodes->kind == OUTLOOK_FAILED || !rollout || !rollout->waiting))
        return g_steal_pointer(&of_nodes);
    if (rollout && rollout_stage(rollout) != STAGE_COMPLETE) {
        g_autofree char *waiting = wait_to_text(rollout->waiting);
        return outlook_new(OUTLOOK_WORKING, waiting ? wait_name(rollout->waiting) : reason_name(REASON_ROLLOUT_STAGE),
                           "it is in the stage %s%s%s", rollout_stage_name(rollout), waiting ? "; " : "",
                           waiting ?: "");
    }
    if (of_nodes)
        return g_steal_pointer(&of_nodes);
    return has_metadata_to_write(usage->fleet, policy)
               ? outlook_new(OUTLOOK_WORKING, "Updating", "its nodeMetadata is being written")
               : outlook_take(OUTLOOK_DONE, NULL, NULL);
}

void outlook_add_conditions(const Outlook *outlook, Json *conditions, Json *present)
{
    bool works = outlook->kind == OUTLOOK_WORKING, failed = outlook->kind == OUTLOOK_FAILED;
    condition_add(conditions, present, "Reconciling", works, works || failed ? outlook->reason : NULL,
                  works ? outlook->message : NULL);
    condition_add(conditions, present, "Stalled", failed, failed ? outlook->reason : NULL,
                  failed ? outlook->message : NULL);
}
