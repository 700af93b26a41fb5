/* SPDX-License-Identifier: Apache-2.0 */
#include "common/protocol/versions.h"
#include "coordinator/admission/report.h"
#include "coordinator/model/in_use.h"
#include "coordinator/rollout/pool_hooks.h"
#include "coordinator/status/inputs.h"
#include "coordinator/status/outlook.h"
#include "coordinator/status/status.h"

#define SET_FINALIZER DPF_PREFIX "dpuset-protection"

static void add_verdict(Json *conditions, Json *present, const char *type, const Usage *usage, const FleetNode *node)
{
    g_auto(Verdict) verdict = node ? report_node(usage, node, true) : (Verdict){0};
    bool is_explained = verdict.reason == REASON_CARD_MISSING;
    const char *reason =
        node && node_is_failing(node->object) && !is_explained ? node->object->annotations[ANNOTATION_REASON] : NULL;
    g_autofree char *message =
        !node    ? NULL
        : reason ? g_strdup_printf("%s: %s", node->name, reason)
                 : g_strdup_printf("%s: %s: %s", node->name, verdict.code ?: "", verdict.message ?: "");
    condition_add(conditions, present, type, node, verdict.code, message);
}

static void add_shared_conditions(Json *conditions, const Fleet *fleet, const Usage *usage, Kind kind,
                                  const Group *group, const Summary *summary, const Wait *problem)
{
    Json *present = json_at(group->json, "status");
    g_autofree char *message = wait_to_text(problem);
    condition_add(conditions, present, "RenderDegraded", problem, wait_name(problem), message);
    add_verdict(conditions, present, "NodeDegraded", usage, summary->failed);
    Json *cause = json_find(conditions, "type", problem ? "RenderDegraded" : "NodeDegraded");
    condition_add(conditions, present, "Degraded", problem || summary->failed, json_string_at(cause, "reason"),
                  json_string_at(cause, "message"));
    add_verdict(conditions, present, "Blocked", usage, summary->updating ? NULL : summary->blocked);
    g_autoptr(Outlook) outlook = outlook_of_group(usage, kind, group, summary, problem);
    outlook_add_conditions(outlook, conditions, present);
    condition_add(conditions, present, "FieldsIgnored", group->remarks, group->remarks ? "NotHonoured" : NULL,
                  group->remarks);
    g_autofree char *images = in_use_describe(fleet, &group->object);
    if (images)
        condition_add(conditions, present, "ImagesInUse", true, NULL, images);
}

static const char *versions_of(const FleetNode *node)
{
    return node->object->annotations[ANNOTATION_PACKAGE_VERSIONS];
}

/* Each node is compared with the first few that differ at all, so the cost grows only with the number of nodes. */
static char *describe_mixed_versions(const Fleet *fleet, const Pool *pool)
{
    const char *revision = pool->demands->revision;
    const FleetNode *samples[8];
    size_t count = 0;
    FLEET_FOREACH (const FleetNode, node, fleet, KIND_NODE) {
        bool is_new = node->pool == pool && versions_of(node);
        for (size_t i = 0; i < count; i++)
            is_new &= versions_of(samples[i]) != versions_of(node);
        if (!is_new || !versions_are_of(versions_of(node), revision))
            continue;
        for (size_t i = 0; i < count; i++) {
            const char *names[] = {samples[i]->name, node->name};
            bool swap = strcmp(names[0], names[1]) > 0;
            if (versions_differ(versions_of(samples[i]), versions_of(node)))
                return g_strdup_printf(
                    "%s and %s ended on different package versions under upgrade.revision %s. Compare "
                    "their refitctl history; a new revision from a snapshot repository aligns them",
                    names[swap], names[!swap], revision);
        }
        if (count < G_N_ELEMENTS(samples))
            samples[count++] = node;
    }
    return NULL;
}

static Json *pool_status(const Fleet *fleet, const Writer *writer, const Usage *usage, const Pool *pool)
{
    Json *present = json_at(pool->group.json, "status");
    Summary summary = report_pool(fleet, usage, pool);
    g_autoptr(Wait) problem = outlook_render_problem(fleet, writer, &pool->group);
    bool rendering = group_is_rendering(&pool->group) || inputs_have_changed(fleet, KIND_POOL, &pool->group);
    bool reached = pool->group.target && summary.ready == summary.total && !rendering;
    /* Whoever has applied such an edit must not take the pool for done with it. */
    bool withholds = pool->group.rollback && pool->group.rendered &&
                     !str_equal(pool->group.rendered, pool->group.target) &&
                     !str_equal(pool->group.rendered, json_string_at(pool->group.rollback, "from"));
    bool updated = reached && !problem && !withholds;
    g_autofree char *message =
        pool->group.target
            ? g_strdup_printf("%zu of %zu nodes run %s%s", summary.updated, summary.total, pool->group.target,
                              pool->group.rollback ? ", which the pool was rolled back to" : "")
            : NULL;
    Json *conditions = json_list();
    condition_add(conditions, present, "Updated", updated,
                  updated    ? NULL
                  : !reached ? "Pending"
                  : problem  ? "RenderFailed"
                             : "RolledBack",
                  message);
    condition_add(conditions, present, "Updating", pool->group.target && !reached && !pool->group.paused,
                  pool->group.paused ? "Paused" : NULL, message);
    add_shared_conditions(conditions, fleet, usage, KIND_POOL, &pool->group, &summary, problem);
    /* Its earlier targets can have Secrets too. */
    g_autofree char *role_key = grant_group_role(fleet->target_namespace, &pool->group);
    const ReadGrant *role = table_get(fleet->grants.roles, role_key);
    g_autofree char *weakness =
        role && role->names->len && pool->trusts_labels ? pool_find_weakness(pool, fleet->objects[KIND_POLICY]) : NULL;
    if (weakness)
        condition_add(conditions, present, "SecretsExposed", true, "WeakSelector", weakness);
    if (pool->demands && pool->demands->revision) {
        g_autofree char *mixed = describe_mixed_versions(fleet, pool);
        condition_add(conditions, present, "VersionsDiffer", mixed, mixed ? "RepositoryChanged" : NULL, mixed);
    }
    return json_of(
        "observedGeneration", json_ref(json_at(pool->group.json, "metadata", "generation")), "configuration",
        json_ref(reached ? json_at(pool->group.json, "spec", "configuration") : json_at(present, "configuration")),
        "machineCount", json_number(summary.total), "updatedMachineCount", json_number(summary.updated),
        "readyMachineCount", json_number(summary.ready), "unavailableMachineCount", json_number(summary.unavailable),
        "degradedMachineCount", json_number(summary.degraded), "conditions", conditions);
}

static void add_ready(Json *conditions, const Fleet *fleet, const DpuSet *set, const Summary *summary,
                      const Wait *problem)
{
    g_autofree char *failure = wait_to_text(problem);
    g_autofree char *count = g_strdup_printf("%zu of %zu DPUs run the target", summary->updated, summary->total);
    g_autoptr(Outlook) cards = outlook_of_cards(summary);
    bool rendering = group_is_rendering(&set->group) || inputs_have_changed(fleet, KIND_SET, &set->group);
    const struct {
        bool applies;
        const char *reason;
        const char *message;
    } causes[] = {
        {problem != NULL, "RenderFailed", failure},
        {cards && !(rendering && summary->outdated), cards ? cards->reason : NULL, cards ? cards->message : NULL},
        {rendering, "Pending", "its target is being rendered"},
        {summary->updated < summary->total, "Pending", count},
        {true, NULL, count},
    };
    size_t first = 0;
    while (!causes[first].applies)
        first++;
    condition_add(conditions, json_at(set->group.json, "status"), "Ready", !causes[first].reason, causes[first].reason,
                  causes[first].message);
}

static Json *set_status(const Fleet *fleet, const Writer *writer, const Usage *usage, const DpuSet *set)
{
    Summary summary = report_set(fleet, usage, set);
    Json *statistics = json_map();
    COHORT_FOREACH (cohort, fleet)
        CARD_FOREACH (card, cohort_first(cohort))
            if ((card->set == set || card->missing_from == set) && card->phase)
                json_set(statistics, card->phase,
                         json_number(json_int_at(statistics, card->phase) + (int64_t)cohort_size(cohort)));

    g_autoptr(Wait) problem = outlook_render_problem(fleet, writer, &set->group);
    Json *conditions = json_list();
    add_ready(conditions, fleet, set, &summary, problem);
    g_autofree char *drains = g_strdup_printf("%zu of its cards load firmware or settings only through a reset of the "
                                              "host, which is then drained whatever the nodeEffect",
                                              summary.forcing_drain);
    if (summary.forcing_drain)
        condition_add(conditions, json_at(set->group.json, "status"), "DrainNeeded", true, "HostReset", drains);
    add_shared_conditions(conditions, fleet, usage, KIND_SET, &set->group, &summary, problem);
    return json_of("observedGeneration", json_ref(json_at(set->group.json, "metadata", "generation")), "dpuStatistics",
                   statistics, "conditions", conditions);
}

static bool has_dpus(const Fleet *fleet, const DpuSet *set)
{
    FLEET_FOREACH (const Object, dpu, fleet, KIND_DPU)
        if (str_equal(dpu->namespace, set->group.object.namespace) && dpu_set_owns(set, dpu))
            return true;
    return false;
}

void status_write_groups(const Fleet *fleet, Writer *writer, const Usage *usage)
{
    FLEET_FOREACH (const Pool, pool, fleet, KIND_POOL)
        if (writer_keep_finalizer(writer, KIND_POOL, &pool->group.object, FINALIZER_HOOKS,
                                  pool_hooks_are_due(fleet, pool)))
            writer_set_status(writer, KIND_POOL, &pool->group.object, json_at(pool->group.json, "status"),
                              pool_status(fleet, writer, usage, pool));
    FLEET_FOREACH (const DpuSet, set, fleet, KIND_SET)
        if (writer_keep_finalizer(writer, KIND_SET, &set->group.object, SET_FINALIZER,
                                  !set->group.object.deleting || has_dpus(fleet, set)) &&
            !set->group.object.deleting)
            writer_set_status(writer, KIND_SET, &set->group.object, json_at(set->group.json, "status"),
                              set_status(fleet, writer, usage, set));
}

static bool is_stalled(Json *object)
{
    return str_equal(json_string_at(object_condition(object, "Stalled"), "status"), "True");
}

/* The rest of the status stays as it is. */
static void mark_reconciling(Writer *writer, Kind kind, const Object *object, Json *json)
{
    Json *present = json_at(json, "status");
    if (!json_at(present, "conditions") || object->deleting)
        return;
    g_autoptr(Outlook) outlook = outlook_of_new_inputs();
    g_autoptr(Json) fresh = json_list();
    outlook_add_conditions(outlook, fresh, present);
    Json *status = json_copy(present);
    json_set(status, "conditions", json_list());
    JSON_FOREACH (condition, json_at(present, "conditions"))
        json_append(json_at(status, "conditions"),
                    json_ref(json_find(fresh, "type", json_string_at(condition, "type")) ?: condition));
    writer_set_status(writer, kind, object, present, status);
}

static bool governs_any_of(const Fleet *fleet, const FleetPolicy *policy, GHashTable *groups)
{
    bool governs = false;
    COHORT_FOREACH (cohort, fleet) {
        const FleetNode *node = cohort_first(cohort);
        governs |= node->fleet_policy == policy && g_hash_table_contains(groups, node->pool);
        CARD_FOREACH (card, node)
            governs |= node->fleet_policy == policy && g_hash_table_contains(groups, card->set);
    }
    return governs;
}

void status_mark_unsettled(const Fleet *fleet, Writer *writer, const Usage *usage)
{
    g_autoptr(GHashTable) changed = g_hash_table_new(NULL, NULL);
    GROUP_KIND_FOREACH (kind) {
        FLEET_FOREACH (Group, group, fleet, kind) {
            if (!group->object.deleting && inputs_have_changed(fleet, kind, group)) {
                g_hash_table_add(changed, group);
                writer_set_status(writer, kind, &group->object, json_at(group->json, "status"),
                                  kind == KIND_POOL ? pool_status(fleet, writer, usage, (Pool *)group)
                                                    : set_status(fleet, writer, usage, (DpuSet *)group));
            } else if (is_stalled(group->json)) {
                mark_reconciling(writer, kind, &group->object, group->json);
            }
        }
    }
    FLEET_FOREACH (const FleetPolicy, policy, fleet, KIND_POLICY)
        if (is_stalled(policy->json) || governs_any_of(fleet, policy, changed))
            mark_reconciling(writer, KIND_POLICY, &policy->object, policy->json);
}
