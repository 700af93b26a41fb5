/* SPDX-License-Identifier: Apache-2.0 */
#include "coordinator/model/fleet_policy.h"

#include "common/kube/resource.h"
#include "common/protocol/hook.h"
#include "common/protocol/node.h"

static void *read_status(FleetPolicy *policy, const char *key, const RecordType *type)
{
    g_autoptr(GError) error = NULL;
    Json *json = json_at(policy->json, "status", key);
    void *record = json ? record_from_json(type, json, ERROR_INVALID_POLICY, &error) : NULL;
    if (error)
        str_take(&policy->status_problem,
                 g_strdup_printf("status.%s is malformed (%s); fix or remove it", key, error->message));
    return record ?: record_new(type);
}

static void forget_status(FleetPolicy *policy)
{
    g_clear_pointer(&policy->rollout, record_free);
    g_clear_pointer(&policy->deletions, record_free);
    g_clear_pointer(&policy->status_problem, g_free);
}

void fleet_policy_read(FleetPolicy *policy)
{
    /* Nodes point to the spec, so it must outlast the many changes of the status. */
    g_autoptr(Json) before = json_ref(json_at(policy->json, "spec"));
    json_take(&policy->json, object_json(&policy->object));
    if (!json_object_equal(json_at(policy->json, "spec"), before) || !policy->spec) {
        policy_free(policy->spec);
        policy->spec = policy_new(policy->json);
        if (policy->spec->has_no_effect && !policy->spec->problem)
            policy->spec->problem = g_steal_pointer(&policy->spec->caveat);
    }
    policy->retry = resource_annotation(policy->json, annotation_key(ANNOTATION_RETRY));
    forget_status(policy);
    policy->rollout = read_status(policy, "rollout", &ROLLOUT_RECORD);
    policy->deletions = read_status(policy, "pools", &POOL_DELETIONS_RECORD);
}

void fleet_policy_free(FleetPolicy *policy)
{
    object_done(&policy->object);
    json_free(policy->json);
    policy_free(policy->spec);
    forget_status(policy);
    g_free(policy);
}

const char *fleet_policy_problem(const FleetPolicy *policy)
{
    return policy->spec->problem ?: policy->status_problem;
}

bool fleet_policy_is_staged(const FleetPolicy *policy)
{
    return policy &&
           (policy->spec->surge || json_at(policy->spec->hooks, HOOK_BEFORE_ROLLOUT) ||
            json_at(policy->spec->hooks, HOOK_AFTER_ROLLOUT) || rollout_stage(policy->rollout) != STAGE_COMPLETE);
}
