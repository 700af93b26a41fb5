/* SPDX-License-Identifier: Apache-2.0 */
/* The parts of a RolloutPolicy that say how many nodes go, and when. */
#include "common/protocol/policy.h"
#include "common/protocol/policy_parts.h"
#include "common/protocol/window.h"
#include "common/util/text.h"

bool policy_read_duration(Json *spec, const char *section, const char *field, int64_t *duration, GError **error)
{
    const char *text = json_string_at(spec, section, field);
    return !text || text_parse_duration(text, duration) ||
           fail(error, ERROR_INVALID_CONFIG, "%s.%s is \"%s\", not a duration such as 90s, 10m or 1h30m", section,
                field, text);
}

static bool read_count(Json *json, const char *path, int64_t *count, GError **error)
{
    *count = json_as_int(json, *count);
    return !json || *count >= 1 || fail(error, ERROR_INVALID_CONFIG, "%s must be at least 1", path);
}

/* A pool takes 0 for 1, as upstream does. Here someone who writes it may mean that nothing should go. */
bool policy_read_budget(Json *json, const char *path, Budget *budget, GError **error)
{
    return budget_parse(json, path, budget, error) &&
           (!json || budget->value ||
            fail(error, ERROR_INVALID_CONFIG, "%s must be more than 0; to stop, pause", path));
}

bool policy_read_pace(Policy *policy, Json *spec, GError **error)
{
    policy->topology_key = json_string_at(spec, "topology", "key");
    if (json_at(spec, "topology") && !label_key_is_valid(policy->topology_key))
        return fail(error, ERROR_INVALID_CONFIG, "topology.key must be a label key");
    JSON_FOREACH (item, json_at(spec, "windows")) {
        Window *parsed = window_new(item, error);
        if (!parsed)
            return false;
        g_ptr_array_add(policy->windows, parsed);
    }

    policy->canary_nodes = json_at(spec, "canary") != NULL;
    Json *canaries = json_at(spec, "canary", "nodeSelector");
    if (!selector_check(canaries, "canary.nodeSelector", error))
        return false;
    policy->canary_selector = selector_is_empty(canaries) ? NULL : canaries;
    policy->updates_cordoned = json_bool_at(spec, "updateCordoned");
    policy->drain_force = json_bool_at(spec, "drain", "force");
    if (!selector_check(json_at(spec, "waitForPods"), "waitForPods", error))
        return false;
    policy->wait_for_pods = selector_is_empty(json_at(spec, "waitForPods")) ? NULL : json_at(spec, "waitForPods");

    return policy_read_budget(json_at(spec, "maxUnavailable"), "maxUnavailable", &policy->max_unavailable, error) &&
           policy_read_budget(json_at(spec, "topology", "maxUnavailablePerDomain"), "topology.maxUnavailablePerDomain",
                              &policy->max_unavailable_per_domain, error) &&
           read_count(json_at(spec, "maxFailed"), "maxFailed", &policy->max_failed, error) &&
           read_count(json_at(spec, "topology", "maxDomains"), "topology.maxDomains", &policy->max_domains, error) &&
           read_count(json_at(spec, "canary", "nodes"), "canary.nodes", &policy->canary_nodes, error) &&
           policy_read_duration(spec, "canary", "soak", &policy->canary_soak, error) &&
           policy_read_duration(spec, "drain", "closeAfter", &policy->close_after, error) &&
           policy_read_duration(spec, "drain", "volumeTimeout", &policy->volume_timeout, error) &&
           policy_read_duration(spec, "drain", "timeout", &policy->drain_timeout, error);
}

/* Templates leave such fields in policies that work, so only the coordinator refuses them, and only if that is all. */
void policy_find_caveats(Policy *policy, Json *written, Json *spec)
{
    g_autoptr(GPtrArray) caveats = g_ptr_array_new();
    bool no_pods = json_at(written, "waitForPods") && !policy->wait_for_pods;
    bool always_open = json_at(written, "windows") && !policy->windows->len;
    bool no_days = false;
    ARRAY_FOREACH (const Window, parsed, policy->windows)
        always_open |= window_never_closes(parsed);
    JSON_FOREACH (item, json_at(written, "windows"))
        no_days |= json_at(item, "days") && !json_length(json_at(item, "days"));
    if (no_pods)
        g_ptr_array_add(caveats,
                        (char *)"waitForPods is empty and protects no pod: name their labels, or leave it out");
    if (always_open)
        g_ptr_array_add(caveats, (char *)"windows is empty, or has one that ends when it starts, so updates may start "
                                         "at any time: to stop them, pause the pool");
    if (no_days)
        g_ptr_array_add(caveats,
                        (char *)"a window's days are empty, so it opens on every day: name them, or leave days out");
    policy->caveat = caveats->len ? text_join(caveats, "; ") : NULL;
    policy->has_no_effect = no_pods || always_open;
    JSON_FOREACH_MEMBER (key, value, spec)
        policy->has_no_effect &= str_equal(key, "nodeSelector") || (no_pods && str_equal(key, "waitForPods")) ||
                                 (always_open && str_equal(key, "windows"));
}
