/* SPDX-License-Identifier: Apache-2.0 */
#include "coordinator/model/pod_rules.h"

#include "common/kube/selector_text.h"

enum {
    MAX_FILTERS = 32,
    PATTERN_LIMIT = 256
};

/* Patterns are written for an engine that does not backtrack. This bounds what one costs here. */
#define MATCH_LIMIT "(*LIMIT_MATCH=10000)"

static void pod_rules_done(void *data)
{
    PodRules *rules = data;
    json_free(rules->selector);
    g_ptr_array_unref(rules->resources);
}

PodRules *pod_rules_ref(PodRules *rules)
{
    return g_rc_box_acquire(rules);
}

void pod_rules_unref(PodRules *rules)
{
    if (rules)
        g_rc_box_release_full(rules, pod_rules_done);
}
G_DEFINE_AUTOPTR_CLEANUP_FUNC(PodRules, pod_rules_unref)

static bool add_filter(PodRules *rules, const char *pattern, GError **error)
{
    if (rules->resources->len == MAX_FILTERS || strlen(pattern) > PATTERN_LIMIT)
        return fail(error, ERROR_INVALID_CONFIG, "drainSpec.podEvictionFilters may have %d patterns of %d bytes each",
                    MAX_FILTERS, PATTERN_LIMIT);
    g_autofree char *bounded = g_strconcat(MATCH_LIMIT, pattern, NULL);
    GRegex *regex = g_regex_new(bounded, G_REGEX_RAW, 0, NULL);
    if (regex)
        g_ptr_array_add(rules->resources, regex);
    return regex || fail(error, ERROR_INVALID_CONFIG,
                         "drainSpec.podEvictionFilters: \"%s\" is not a regular expression", pattern);
}

PodRules *pod_rules_new(Json *spec, bool evicts, GError **error)
{
    g_autoptr(PodRules) rules = g_rc_box_new0(PodRules);
    *rules = (PodRules){selector_parse(json_string_at(spec, "podSelector"),
                                       evicts ? "drainSpec.podSelector" : "waitForPodCompletion.podSelector", error),
                        array_new(g_regex_unref),
                        evicts,
                        json_bool_at(spec, "force"),
                        json_bool_at(spec, "deleteEmptyDir"),
                        .timeout = CLAMP(json_int_at(spec, "timeoutSeconds"), 0, INT32_MAX) * SECOND};
    if (!rules->selector)
        return NULL;
    JSON_FOREACH (filter, json_at(spec, "podEvictionFilters"))
        if (!add_filter(rules, json_string_at(filter, "byResourceNameRegex") ?: "", error))
            return NULL;
    return g_steal_pointer(&rules);
}

PodRules *pod_rules_for_stragglers(PodRules *rules)
{
    PodRules *copy = g_rc_box_dup(sizeof *rules, rules);
    copy->selector = json_ref(rules->selector);
    copy->resources = g_ptr_array_ref(rules->resources);
    copy->only_stragglers = true;
    return copy;
}

bool pod_rules_empty_node(const PodRules *rules)
{
    return rules && rules->evicts && selector_is_empty(rules->selector) && !rules->resources->len;
}

static bool matches_resource(const PodRules *rules, const char *name)
{
    ARRAY_FOREACH (const GRegex, regex, rules->resources) {
        /* A pod that cannot be judged may be using the device. */
        g_autoptr(GError) too_costly = NULL;
        if (g_regex_match_full(regex, name, -1, 0, 0, NULL, &too_costly) || too_costly)
            return true;
    }
    return false;
}

static bool requests_resource(const PodRules *rules, Json *pod)
{
    STRV_FOREACH (list, STRV("containers", "initContainers"))
        JSON_FOREACH (container, json_at(pod, "spec", list))
            JSON_FOREACH_MEMBER (name, amount, json_at(container, "resources", "requests"))
                if (matches_resource(rules, name))
                    return true;
    return false;
}

static bool has_empty_dir(Json *pod)
{
    JSON_FOREACH (volume, json_at(pod, "spec", "volumes"))
        if (json_at(volume, "emptyDir"))
            return true;
    return false;
}

PodFate pod_rules_fate(const PodRules *rules, Json *pod, const Policy *policy)
{
    g_autoptr(Labels) labels = labels_new(json_at(pod, "metadata", "labels"));
    if (pod_has_finished(pod) || !selector_matches(rules->selector, labels) ||
        (rules->resources->len && !requests_resource(rules, pod)))
        return POD_STAYS;
    /* Any other was put there on purpose, and may be the requestor's, at work. */
    if (rules->only_stragglers && (pod_tolerates_cordon(pod) || !pod_was_scheduled(pod)))
        return POD_STAYS;
    if (!rules->evicts)
        return pod_belongs_to_node(pod) && selector_is_empty(rules->selector) ? POD_STAYS : POD_PROTECTED;

    PodFate fate = pod_fate(pod, &(Policy){.wait_for_pods = policy->wait_for_pods, .drain_force = rules->force});
    bool loses_data =
        !rules->deletes_empty_dirs && has_empty_dir(pod) && !json_at(pod, "metadata", "deletionTimestamp");
    return fate == POD_EVICTED && loses_data ? POD_HAS_LOCAL_DATA : fate;
}
