/* SPDX-License-Identifier: Apache-2.0 */
/* Estimates what a host has to do to get from one config to another, without looking at the host. */
#include "agent/update/plan/disruption.h"
#include "agent/update/plan/sysctl_config.h"
#include "common/config/install_only.h"
#include "common/config/template.h"
#include "common/util/text.h"
#include "ctl/forecast/facet_diff.h"
#include "ctl/forecast/forecast.h"

typedef struct {
    Forecast *forecast;
    const Policy *policy;
    const Facets *from;
    const Facets *to;
    bool drops_sysctl;
    Actions *actions;
    Transition *transition;
} Comparison;

/* NULL for a config that the cluster does not have, or that this release cannot read. */
static const Facets *facets_of(Forecast *forecast, const char *name)
{
    if (name && !g_hash_table_contains(forecast->facets, name)) {
        g_autoptr(Json) object = json_parse(json_string_at(forecast->rendered, name), NULL)
                                     ?: json_ref(json_at(forecast->live, RESOURCE_MACHINE_CONFIG.kind, name));
        g_hash_table_insert(forecast->facets, g_strdup(name),
                            object ? facets_new(json_at(object, "spec"), NULL) : NULL);
    }
    return table_get(forecast->facets, name);
}

static char *all_sysctls(const Facets *facets)
{
    GString *all = g_string_new(NULL);
    ARRAY_FOREACH (const ConfigEntry, entry, facets->config->entries) {
        bool counts = g_str_has_prefix(entry->path, "/etc/sysctl.d/") && g_str_has_suffix(entry->path, ".conf");
        g_autoptr(GBytes) content = counts ? facet_content(table_get(facets->by_name, entry->path)) : NULL;
        g_autofree char *text = content ? text_from_bytes(content) : NULL;
        g_string_append_printf(all, "%s\n", text ?: "");
    }
    return g_string_free(all, false);
}

static Actions *estimate(const Comparison *comparison, const Policy *policy, const char *cause)
{
    bool stays = json_at(comparison->to->parts, cause) != NULL;
    Actions *actions = disruption_estimate(policy, cause, (stays ? comparison->to : comparison->from)->config, !stays);
    /* A unit's old text counts too: it is what runs now. */
    g_autoptr(Actions) for_old = stays && json_at(comparison->from->parts, cause)
                                     ? disruption_estimate(policy, cause, comparison->from->config, false)
                                     : NULL;
    actions_merge(actions, for_old);
    if (actions->sysctl && !actions->list->len && comparison->drops_sysctl)
        actions_add(actions, ACTION_REBOOT, NULL, false);
    return actions;
}

static FacetChange *add_change(Comparison *comparison, const char *verb, const char *subject, const char *cause)
{
    Forecast *forecast = comparison->forecast;
    g_autoptr(Actions) actions = estimate(comparison, comparison->policy, cause);
    FacetChange *change = record_new(&FACET_CHANGE_RECORD);
    change->verb = g_strdup(verb);
    change->subject = g_strdup(subject);
    change->action = actions_describe(actions);
    g_ptr_array_add(comparison->transition->changes, change);
    actions_merge(comparison->actions, actions);

    if (!actions->reboot && g_str_has_prefix(cause, CAUSE_PACKAGE))
        preview_warn(forecast->preview, "A package's dependencies are not known here. A host reboots if one that has "
                                        "no rule is upgraded, or touches what runs.");
    g_autoptr(Actions) built_in = !actions->reboot && actions_disturb(actions)
                                      ? estimate(comparison, forecast->fleet->default_policy, cause)
                                      : NULL;
    g_autofree char *described = actions_describe(built_in);
    if (built_in && str_equal(described, change->action))
        preview_warn(forecast->preview, "Some actions come from built-in rules. A host on which such a rule does not "
                                        "hold, as when it lacks the service, reboots instead.");
    return change;
}

static const char *verb_for(const Facet *before, const Facet *after)
{
    return !after || after->is_absent ? "remove" : before ? "change" : "add";
}

static void compare(Comparison *comparison)
{
    const Facets *from = comparison->from;
    const Facets *to = comparison->to;
    g_autoptr(GPtrArray) names = facets_compare(from, to);
    bool boot_is_listed = false;
    ARRAY_FOREACH (const char, name, names) {
        const Facet *before = table_get(from->by_name, name);
        const Facet *after = table_get(to->by_name, name);
        const Facet *either = after ?: before;
        if (!either || (either->is_secret_value && !(before && after)))
            continue;
        FacetChange *change = add_change(comparison, verb_for(before, after), name, either->cause);
        if (comparison->forecast->with_diffs)
            facet_diff(change->diff, name, from, to);
        boot_is_listed |= str_equal(either->cause, CAUSE_BOOT);
    }
    if (!boot_is_listed && !json_object_equal(json_at(from->parts, CAUSE_BOOT), json_at(to->parts, CAUSE_BOOT)))
        add_change(comparison, "change", "the order of kernel arguments or extensions", CAUSE_BOOT);
}

static Json *list_changed_variables(const FleetNode *node)
{
    Json *changed = json_list();
    g_autoptr(Json) wanted = json_parse(node->wanted_values, NULL);
    g_autoptr(Json) current = wanted ? node_json(node->object, ANNOTATION_CURRENT_VALUES) : NULL;
    JSON_FOREACH_MEMBER (variable, value, current)
        if (!json_object_equal(value, json_at(wanted, variable)))
            json_append(changed, json_text(variable));
    return changed;
}

static void add_refilled(Comparison *comparison, Json *changed)
{
    ARRAY_FOREACH (const Blank, blank, comparison->to->blanks) {
        g_autoptr(Json) variables = json_list();
        bool refills = false;
        if (blank->template)
            IGNORE_RESULT(template_list_variables(blank->template, variables, NULL));
        JSON_FOREACH (variable, variables)
            refills |= json_has_string(changed, json_as_string(variable));
        if (refills)
            add_change(comparison, "refill", blank->path, blank->path);
    }
}

static char *describe_refusal(const Facets *from, const Facets *to)
{
    g_autoptr(GError) new_disks = NULL;
    g_autoptr(Json) installed = json_list_of(json_ref(json_at(from->config->spec, "config")));
    const char *refusal = install_only_check(to->config->install_only, installed, &new_disks)
                              ? array_element(to->config->refusals, 0)
                              : new_disks->message;
    return refusal ? g_strconcat("Unreconcilable: ", refusal, NULL) : NULL;
}

static void describe_transition(Forecast *forecast, const Policy *policy, Json *changed, Transition *transition)
{
    g_autoptr(Facets) empty = facets_new(NULL, NULL);
    g_autoptr(Actions) actions = actions_of(ACTION_NONE);
    const Facets *from = facets_of(forecast, transition->from);
    const Facets *to = facets_of(forecast, transition->to);
    Comparison comparison = {
        forecast, policy, from ?: empty, to ?: empty, .actions = actions, .transition = transition};
    g_autofree char *old_sysctls = all_sysctls(comparison.from);
    g_autofree char *new_sysctls = all_sysctls(comparison.to);
    comparison.drops_sysctl = sysctl_config_drops(old_sysctls, new_sysctls);
    compare(&comparison);
    add_refilled(&comparison, changed);

    /* Nobody knows what a config that is gone has put on the host, and so what has to be taken away. */
    bool is_gone = (!from && transition->from && !str_equal(transition->from, CONFIG_ADOPTED)) ||
                   (!to && !str_equal(transition->to, CONFIG_ADOPTED));
    if (is_gone)
        actions_add(actions, ACTION_REBOOT, NULL, false);
    transition->at_most = !from || is_gone;
    g_autofree char *refusal = describe_refusal(comparison.from, comparison.to);
    transition->drain = actions->drain && !refusal;
    transition->reboot = actions->reboot && !refusal;
    transition->action = g_steal_pointer(&refusal) ?: actions_describe(actions);
}

Transition *forecast_transition(Forecast *forecast, const FleetNode *node, const char *from)
{
    g_autoptr(Json) changed = list_changed_variables(node);
    g_autofree char *key =
        g_strjoin(" ", from ?: "", node->wanted_config, json_format(changed), node->policy->name, NULL);
    Transition *transition = table_get(forecast->transitions, key);
    if (!transition) {
        transition = record_new(&TRANSITION_RECORD);
        transition->from = g_strdup(from);
        transition->to = g_strdup(node->wanted_config);
        transition->policy = g_strdup(node->policy->name);
        describe_transition(forecast, node->policy, changed, transition);
        g_ptr_array_add(forecast->preview->transitions, transition);
        g_hash_table_insert(forecast->transitions, g_steal_pointer(&key), transition);
    }
    transition->nodes++;
    return transition;
}
