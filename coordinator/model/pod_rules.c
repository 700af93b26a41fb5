/* SPDX-License-Identifier: Apache-2.0 */
#include "coordinator/model/pod_rules.h"

#include "common/kube/selector_text.h"

enum {
    MAX_FILTERS = 32,
    PATTERN_LIMIT = 256
};

/* Patterns are written for an engine that does not backtrack. This bounds what one costs here. */
#define MATCH_LIMIT "(*LIMIT_MATCH=10000)"

struct PodMatcher {
    Selector *selector;
    GPtrArray *resources; /* GRegex */
};

static void matcher_done(PodMatcher *matcher)
{
    json_free(matcher->selector);
    g_clear_pointer(&matcher->resources, g_ptr_array_unref);
}
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(PodMatcher, matcher_done)

static void pod_rules_done(void *data)
{
    PodRules *rules = data;
    g_free(rules->selector);
    g_ptr_array_unref(rules->patterns);
    matcher_done(rules->matcher);
    g_free(rules->matcher);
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

static bool add_filter(PodMatcher *matcher, const char *pattern, GError **error)
{
    if (matcher->resources->len == MAX_FILTERS || strlen(pattern) > PATTERN_LIMIT)
        return fail(error, ERROR_INVALID_CONFIG, "drainSpec.podEvictionFilters may have %d patterns of %d bytes each",
                    MAX_FILTERS, PATTERN_LIMIT);
    g_autofree char *bounded = g_strconcat(MATCH_LIMIT, pattern, NULL);
    GRegex *regex = g_regex_new(bounded, G_REGEX_RAW, 0, NULL);
    if (regex)
        g_ptr_array_add(matcher->resources, regex);
    return regex || fail(error, ERROR_INVALID_CONFIG,
                         "drainSpec.podEvictionFilters: \"%s\" is not a regular expression", pattern);
}

static bool compile(const PodRules *rules, PodMatcher *matcher, GError **error)
{
    const char *field = rules->evicts ? "drainSpec.podSelector" : "waitForPodCompletion.podSelector";
    *matcher = (PodMatcher){selector_parse(rules->selector, field, error), array_new(g_regex_unref)};
    ARRAY_FOREACH (const char, pattern, matcher->selector ? rules->patterns : NULL)
        if (!add_filter(matcher, pattern, error))
            return false;
    return matcher->selector != NULL;
}

PodRules *pod_rules_new(Json *spec, bool evicts, GError **error)
{
    g_autoptr(PodRules) rules = g_rc_box_new0(PodRules);
    *rules = (PodRules){.selector = json_strdup_at(spec, "podSelector"),
                        .patterns = array_new(g_free),
                        .matcher = g_new0(PodMatcher, 1),
                        .evicts = evicts,
                        .force = json_bool_at(spec, "force"),
                        .deletes_empty_dirs = json_bool_at(spec, "deleteEmptyDir"),
                        .timeout = CLAMP(json_int_at(spec, "timeoutSeconds"), 0, INT32_MAX) * SECOND};
    JSON_FOREACH (filter, json_at(spec, "podEvictionFilters"))
        g_ptr_array_add(rules->patterns, g_strdup(json_string_at(filter, "byResourceNameRegex") ?: ""));

    g_auto(PodMatcher) trial = {0};
    if (!compile(rules, &trial, error))
        return NULL;
    rules->selects_all = selector_is_empty(trial.selector);
    return g_steal_pointer(&rules);
}

PodRules *pod_rules_for_stragglers(PodRules *rules)
{
    PodRules *copy = g_rc_box_dup(sizeof *rules, rules);
    copy->selector = g_strdup(rules->selector);
    copy->patterns = g_ptr_array_ref(rules->patterns);
    copy->matcher = g_new0(PodMatcher, 1);
    copy->only_stragglers = true;
    return copy;
}

bool pod_rules_empty_node(const PodRules *rules)
{
    return rules && rules->evicts && rules->selects_all && !rules->patterns->len;
}

static bool matches_resource(const PodRules *rules, const char *name)
{
    ARRAY_FOREACH (const GRegex, regex, rules->matcher->resources) {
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
    /* It has compiled once already. */
    if (!rules->matcher->selector)
        compile(rules, rules->matcher, NULL);

    g_autoptr(Labels) labels = labels_new(json_at(pod, "metadata", "labels"));
    if (pod_has_finished(pod) || !selector_matches(rules->matcher->selector, labels) ||
        (rules->patterns->len && !requests_resource(rules, pod)))
        return POD_STAYS;
    /* Any other was put there on purpose, and may be the requestor's, at work. */
    if (rules->only_stragglers && (pod_tolerates_cordon(pod) || !pod_was_scheduled(pod)))
        return POD_STAYS;
    if (!rules->evicts)
        return pod_belongs_to_node(pod) && rules->selects_all ? POD_STAYS : POD_PROTECTED;

    PodFate fate = pod_fate(pod, &(Policy){.wait_for_pods = policy->wait_for_pods, .drain_force = rules->force});
    bool loses_data =
        !rules->deletes_empty_dirs && has_empty_dir(pod) && !json_at(pod, "metadata", "deletionTimestamp");
    return fate == POD_EVICTED && loses_data ? POD_HAS_LOCAL_DATA : fate;
}
