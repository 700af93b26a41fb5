/* SPDX-License-Identifier: Apache-2.0 */
#include "coordinator/model/dpu_set.h"

#include "common/kube/resource.h"
#include "common/util/schema.h"

#define EFFECT_KINDS STRV("noEffect", "drain", "taint", "customLabel", "customAction", "hold")

void dpu_set_free(DpuSet *set)
{
    group_done(&set->group);
    json_free(set->device_selector);
    g_free(set);
}

bool dpu_set_has_effect(const DpuSet *set, const char *kind)
{
    Json *value = json_at(set->effect, kind);
    if (json_object_is_type(value, json_type_boolean) ? json_as_bool(value)
                                                      : value && !str_equal(json_as_string(value), ""))
        return true;
    if (!str_equal(kind, "drain"))
        return false;
    /* With no other effect it is a drain, even if it says `drain: false`. */
    STRV_FOREACH (other, EFFECT_KINDS)
        if (!str_equal(other, "drain") && dpu_set_has_effect(set, other))
            return false;
    return true;
}

static bool check_labels(Json *labels, const char *path, GError **error)
{
    g_autoptr(Json) as_selector = json_of("matchLabels", json_ref(labels));
    return selector_check(as_selector, path, error);
}

static bool check_effect(const DpuSet *set, GError **error)
{
    static const Field taint[] = {STRING_FIELD("key"), STRING_FIELD("value"), STRING_FIELD("effect"), {0}};
    static const Field fields[] = {OBJECT_FIELD("taint", taint),
                                   STRING_FIELD("customAction"),
                                   BOOLEAN_FIELD("hold"),
                                   BOOLEAN_FIELD("noEffect"),
                                   STRINGS_FIELD("nodeMaintenanceAdditionalRequestors"),
                                   BOOLEAN_FIELD("applyOnLabelChange"),
                                   {0}};
    g_autoptr(Json) checked = set->effect ? schema_check(fields, set->effect, "nodeEffect", NULL, error) : json_map();
    if (!checked)
        return false;

    int kinds = 0;
    STRV_FOREACH (kind, EFFECT_KINDS)
        kinds += dpu_set_has_effect(set, kind);
    if (kinds > 1)
        return fail(error, ERROR_INVALID_CONFIG,
                    "nodeEffect takes only one of noEffect, drain, taint, customLabel, customAction and hold");

    Json *wanted = json_at(set->effect, "taint");
    if (wanted &&
        (!label_key_is_valid(json_string_at(wanted, "key")) ||
         !label_value_is_valid(json_string_at(wanted, "value") ?: "") ||
         !g_strv_contains(STRV("NoSchedule", "PreferNoSchedule", "NoExecute"), json_string_at(wanted, "effect") ?: "")))
        return fail(error, ERROR_INVALID_CONFIG,
                    "nodeEffect.taint needs a key and a value that a label could have, and an effect of NoSchedule, "
                    "PreferNoSchedule or NoExecute");
    return check_labels(json_at(set->effect, "customLabel"), "nodeEffect.customLabel", error);
}

static bool check_set(DpuSet *set, Json *spec, GError **error)
{
    Json *nodes = json_at(spec, "dpuNodeSelector") ?: json_at(spec, "nodeSelector");
    Json *devices = json_at(spec, "dpuDeviceSelector");
    g_autoptr(Json) device_selector =
        json_ref(devices) ?: json_of("matchLabels", json_ref(json_at(spec, "dpuSelector")));
    if (!selector_check(nodes, "dpuNodeSelector", error) ||
        !selector_check(device_selector, "dpuDeviceSelector", error))
        return false;
    if ((devices && json_length(json_at(spec, "dpuSelector"))) ||
        (json_at(spec, "dpuNodeSelector") && json_at(spec, "nodeSelector")))
        return fail(error, ERROR_INVALID_CONFIG, "a selector is given in both its old and its new spelling");
    set->group.node_selector = nodes;
    set->device_selector = g_steal_pointer(&device_selector);

    /* As Go's ParseBool. */
    const char *power_cycle = json_string_at(spec, "dpuTemplate", "annotations", ANNOTATION_POWER_CYCLE) ?: "false";
    set->power_cycles = g_strv_contains(STRV("1", "t", "T", "TRUE", "true", "True"), power_cycle);
    if (!set->power_cycles && !g_strv_contains(STRV("0", "f", "F", "FALSE", "false", "False"), power_cycle))
        return fail(error, ERROR_INVALID_CONFIG, ANNOTATION_POWER_CYCLE " is \"%.32s\", not true or false",
                    power_cycle);

    const char *strategy = json_string_at(spec, "strategy", "type") ?: "OnDelete";
    set->rolling = !str_equal(strategy, "OnDelete");
    if (!g_strv_contains(STRV("OnDelete", "RollingUpdate", "Recreate"), strategy))
        return fail(error, ERROR_INVALID_CONFIG, "strategy.type is \"%s\", not OnDelete or RollingUpdate", strategy);
    if (str_empty(json_string_at(set->template, "bfb", "name")))
        return fail(error, ERROR_INVALID_CONFIG, "dpuTemplate.spec.bfb.name is missing");
    /* Without one of these, the cards would get something else than the set asks for. */
    JSON_FOREACH_MEMBER (field, value, set->template)
        if (!g_strv_contains(STRV("bfb", "dpuFlavor", "nodeEffect", "cluster", "secureBoot", "automaticNodeReboot"),
                             field) &&
            !json_is_unset(value))
            return fail(error, ERROR_UNSUPPORTED, "dpuTemplate.spec.%.64s is not honoured, so the set installs nothing",
                        field);
    return budget_parse(json_at(spec, "strategy", "rollingUpdate", "maxUnavailable"), "maxUnavailable",
                        &set->group.budget, error) &&
           check_labels(json_at(set->template, "cluster", "nodeLabels"), "cluster.nodeLabels", error) &&
           check_effect(set, error);
}

void dpu_set_read(DpuSet *set)
{
    Json *spec = group_reread(&set->group);
    json_take(&set->device_selector, NULL);
    set->group.paused = str_equal(resource_annotation(set->group.json, ANNOTATION_PAUSED), "true") ||
                        resource_annotation(set->group.json, ANNOTATION_AFTER_RESTORE);
    set->group.target = resource_annotation(set->group.json, ANNOTATION_TARGET);
    set->template = json_at(spec, "dpuTemplate", "spec");
    set->effect = json_at(set->template, "nodeEffect");

    g_autoptr(GError) error = NULL;
    if (!check_set(set, spec, &error))
        set->group.problem = g_strdup(error->message);
}

char *dpu_set_label(const DpuSet *set)
{
    return label_value_is_valid(set->group.object.name) ? g_strdup(set->group.object.name)
                                                        : g_strdup(set->group.object.uid);
}

bool dpu_set_owns(const DpuSet *set, const Object *dpu)
{
    g_autofree char *label = dpu_set_label(set);
    return str_equal(labels_get(dpu->labels, LABEL_SET_NAME), label);
}
