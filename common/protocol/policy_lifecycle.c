/* SPDX-License-Identifier: Apache-2.0 */
/* A RolloutPolicy's nodeMetadata and surge. */
#include "common/protocol/node.h"
#include "common/protocol/policy.h"
#include "common/protocol/policy_parts.h"
#include "common/util/text.h"

#define METADATA_LIMIT (8 * KIB)

static bool check_own_key(const char *key, const char *section, GError **error)
{
    if (!label_key_is_valid(key))
        return fail(error, ERROR_INVALID_CONFIG, "nodeMetadata.%s: \"%s\" is not a valid key", section, key ?: "");
    return (!g_str_has_prefix(key, REFIT_PREFIX) && !g_str_has_prefix(key, UPSTREAM_PREFIX)) ||
           fail(error, ERROR_INVALID_CONFIG, "nodeMetadata.%s: %s belongs to the update protocol", section, key);
}

static bool read_node_metadata(Policy *policy, Json *spec, GError **error)
{
    policy->node_metadata = json_at(spec, "nodeMetadata");
    if (strlen(json_format(policy->node_metadata)) > METADATA_LIMIT)
        return fail(error, ERROR_LIMIT_EXCEEDED, "nodeMetadata may hold %zu KiB", METADATA_LIMIT / KIB);
    STRV_FOREACH (section, STRV("labels", "annotations")) {
        Json *map = json_at(policy->node_metadata, section);
        if (map && !json_is_object(map))
            return fail(error, ERROR_INVALID_CONFIG, "nodeMetadata.%s must be a mapping", section);
        JSON_FOREACH_MEMBER (key, value, map) {
            if (!check_own_key(key, section, error))
                return false;
            if (str_equal(section, "labels") ? !label_value_is_valid(json_as_string(value)) : !json_as_string(value))
                return fail(error, ERROR_INVALID_CONFIG,
                            "nodeMetadata.%s: %s cannot have the value %s (values are strings)", section, key,
                            json_format(value));
        }
    }
    JSON_FOREACH (item, json_at(policy->node_metadata, "taints")) {
        if (!check_own_key(json_string_at(item, "key"), "taints", error))
            return false;
        /* NoExecute would empty every node at once, past every budget. */
        if (!label_value_is_valid(json_string_at(item, "value") ?: "") ||
            !g_strv_contains(STRV("NoSchedule", "PreferNoSchedule"), json_string_at(item, "effect") ?: ""))
            return fail(error, ERROR_INVALID_CONFIG,
                        "nodeMetadata.taints: %s needs a valid value, and the effect NoSchedule or PreferNoSchedule",
                        json_string_at(item, "key"));
    }
    return true;
}

static bool read_surge(Policy *policy, Json *spec, GError **error)
{
    policy->surge = json_at(spec, "surge");
    if (!policy->surge)
        return true;
    if (!g_strv_contains(STRV("InPlace", "Replace"), json_string_at(policy->surge, "mode") ?: "InPlace"))
        return fail(error, ERROR_INVALID_CONFIG, "surge.mode must be InPlace or Replace");
    if (!text_is_object_name(json_string_at(policy->surge, "machineDeployment", "namespace")) ||
        !text_is_object_name(json_string_at(policy->surge, "machineDeployment", "name")) ||
        !label_value_is_valid(json_string_at(policy->surge, "machineDeployment", "name")))
        return fail(error, ERROR_INVALID_CONFIG, "surge.machineDeployment needs a namespace and a name");
    if (!text_is_object_name(json_string_at(policy->surge, "kubeconfigSecret") ?: "none"))
        return fail(error, ERROR_INVALID_CONFIG, "surge.kubeconfigSecret must be the name of a Secret");
    return policy_read_budget(json_at(policy->surge, "maxSurge"), "surge.maxSurge", &policy->max_surge, error) &&
           policy_read_duration(spec, "surge", "timeout", &policy->surge_timeout, error);
}

bool policy_read_lifecycle(Policy *policy, Json *spec, GError **error)
{
    return read_node_metadata(policy, spec, error) && read_surge(policy, spec, error);
}
