/* SPDX-License-Identifier: Apache-2.0 */
#include "common/protocol/policy.h"

#include "common/kube/resource.h"
#include "common/protocol/hook.h"
#include "common/protocol/policy_parts.h"
#include "common/protocol/window.h"

static bool read_spec(Policy *policy, Json *written, GError **error)
{
    /* These two come first, since they decide which nodes an invalid policy holds. */
    policy->priority = json_int_at(written, "priority");
    if (!selector_check(json_at(written, "nodeSelector"), "nodeSelector", error)) {
        policy->priority = INT64_MAX;
        return false;
    }
    policy->node_selector = json_at(written, "nodeSelector");

    policy_read_protocol(policy, written);

    /* A misspelt limit must not pass for no limit. */
    g_autoptr(GPtrArray) unknown = array_new(g_free);
    Json *spec = schema_check(POLICY_FIELDS, written, "spec", unknown, error);
    if (!spec)
        return false;
    json_set(policy->object, "spec", spec);
    if (unknown->len)
        return fail(error, ERROR_INVALID_CONFIG, "%s is not a known key", (const char *)unknown->pdata[0]);
    policy->hooks = json_at(spec, "hooks");
    if (!policy_read_pace(policy, spec, error))
        return false;
    policy_find_caveats(policy, written, spec);
    return policy_read_host_part(policy, spec, error) && hooks_check(policy->hooks, error) &&
           policy_read_lifecycle(policy, spec, error);
}

Policy *policy_new(Json *object)
{
    Policy *policy = g_new(Policy, 1);
    *policy = (Policy){
        .object = json_of("metadata", json_of("name", json_text(resource_name(object))), "spec",
                          json_ref(json_at(object, "spec"))),
        .max_failed = 1,
        .windows = array_new(window_free),
        .drain_timeout = HOUR,
        .close_after = 6 * HOUR,
        .volume_timeout = 5 * MINUTE,
        .health_timeout = 10 * MINUTE,
        .surge_timeout = HOUR,
    };
    policy->name = resource_name(policy->object);

    g_autoptr(GError) error = NULL;
    if (json_at(object, "spec") && !read_spec(policy, json_at(object, "spec"), &error))
        policy->problem = g_strdup(error->message);
    /* The checked spec shares the selector, unless it was empty and so was left out. */
    if (policy->node_selector)
        policy->node_selector = json_at(policy->object, "spec", "nodeSelector");
    return policy;
}

void policy_free(Policy *policy)
{
    if (!policy)
        return;
    json_free(policy->object);
    g_ptr_array_unref(policy->windows);
    g_free(policy->problem);
    g_free(policy->caveat);
    g_free(policy->newest_field);
    g_free(policy);
}

bool policy_outranks(const Policy *candidate, const Policy *best, const Labels *labels)
{
    if (!selector_matches(candidate->node_selector, labels))
        return false;
    if (!best || !best->name)
        return true;
    return candidate->priority != best->priority ? candidate->priority > best->priority
                                                 : g_strcmp0(candidate->name, best->name) < 0;
}

Json *policy_choose(Json *objects, const Labels *labels)
{
    g_autoptr(Policy) best = NULL;
    Json *chosen = NULL;
    JSON_FOREACH (object, objects) {
        g_autoptr(Policy) policy = policy_new(object);
        if (!policy_outranks(policy, best, labels))
            continue;
        policy_free(best);
        best = g_steal_pointer(&policy);
        chosen = object;
    }
    return chosen;
}

bool policy_check(const Policy *policy, GError **error)
{
    return !policy->problem || fail(error, ERROR_INVALID_POLICY, "RolloutPolicy %s: %s", policy->name, policy->problem);
}
