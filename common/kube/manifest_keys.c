/* SPDX-License-Identifier: Apache-2.0 */
#include "common/kube/manifest_keys.h"

#include "common/util/schema.h"

static const Field METADATA[] = {
    OPAQUE_FIELD("name"),
    STRING_FIELD("namespace"),
    OPAQUE_FIELD("labels"),
    OPAQUE_FIELD("annotations"),
    OPAQUE_FIELD("generateName"),
    OPAQUE_FIELD("uid"),
    OPAQUE_FIELD("resourceVersion"),
    OPAQUE_FIELD("generation"),
    OPAQUE_FIELD("creationTimestamp"),
    OPAQUE_FIELD("deletionTimestamp"),
    OPAQUE_FIELD("deletionGracePeriodSeconds"),
    OPAQUE_FIELD("ownerReferences"),
    OPAQUE_FIELD("finalizers"),
    OPAQUE_FIELD("managedFields"),
    OPAQUE_FIELD("selfLink"),
    {0},
};

static const Field POOL[] = {
    OPAQUE_FIELD("machineConfigSelector"), OPAQUE_FIELD("nodeSelector"),
    OPAQUE_FIELD("maxUnavailable"),        BOOLEAN_FIELD("paused"),
    OPAQUE_FIELD("configuration"),         OPAQUE_FIELD("pinnedImageSets"),
    OPAQUE_FIELD("osImageStream"),         {0},
};

static const Field ROLLING_UPDATE[] = {OPAQUE_FIELD("maxUnavailable"), {0}};
static const Field STRATEGY[] = {STRING_FIELD("type"), OBJECT_FIELD("rollingUpdate", ROLLING_UPDATE), {0}};
static const Field REFERENCE[] = {STRING_FIELD("name"), {0}};
static const Field TAINT[] = {STRING_FIELD("key"), STRING_FIELD("value"), STRING_FIELD("effect"), {0}};
static const Field NODE_EFFECT[] = {
    BOOLEAN_FIELD("noEffect"),
    OPAQUE_FIELD("drain"),
    OBJECT_FIELD("taint", TAINT),
    OPAQUE_FIELD("customLabel"),
    STRING_FIELD("customAction"),
    BOOLEAN_FIELD("hold"),
    BOOLEAN_FIELD("force"),
    BOOLEAN_FIELD("applyOnLabelChange"),
    STRINGS_FIELD("nodeMaintenanceAdditionalRequestors"),
    {0},
};
static const Field TEMPLATE[] = {OPAQUE_FIELD("annotations"), OPAQUE_FIELD("spec"), {0}};
static const Field DPU_SET[] = {
    OPAQUE_FIELD("dpuNodeSelector"),
    OPAQUE_FIELD("nodeSelector"),
    OPAQUE_FIELD("dpuDeviceSelector"),
    OPAQUE_FIELD("dpuSelector"),
    OBJECT_FIELD("strategy", STRATEGY),
    OBJECT_FIELD("dpuTemplate", TEMPLATE),
    {0},
};

static const Field BFB[] = {STRING_FIELD("url"), STRING_FIELD("fileName"), OPAQUE_FIELD("versions"), {0}};

static const struct {
    const Resource *resource; /* NULL for every kind */
    const char *path;
    const Field *fields;
} PARTS[] = {
    {NULL, "metadata", METADATA},
    {&RESOURCE_POOL, "spec", POOL},
    {&RESOURCE_DPU_SET, "spec", DPU_SET},
    {&RESOURCE_DPU_SET, "spec.dpuTemplate.spec.bfb", REFERENCE},
    {&RESOURCE_DPU_SET, "spec.dpuTemplate.spec.nodeEffect", NODE_EFFECT},
    {&RESOURCE_BFB, "spec", BFB},
};

static bool check_part(Json *object, const char *path, const Field *fields, GError **error)
{
    g_auto(GStrv) keys = g_strsplit(path, ".", -1);
    Json *part = json_walk(object, (const char *const *)keys);
    g_autoptr(GPtrArray) unknown = array_new(g_free);
    g_autoptr(Json) checked = part ? schema_check(fields, part, path, unknown, error) : json_map();
    return checked && (!unknown->len || fail(error, ERROR_INVALID_MANIFEST,
                                             "%.200s is not a known field; check its "
                                             "spelling and its indentation",
                                             (const char *)unknown->pdata[0]));
}

/* YAML reads a bare yes or 1.30 as no string. */
static bool check_strings(Json *object, const char *part, GError **error)
{
    Json *map = json_at(object, "metadata", part);
    if (map && !json_is_object(map))
        return fail(error, ERROR_INVALID_MANIFEST, "metadata.%s must be a mapping", part);
    JSON_FOREACH_MEMBER (key, value, map)
        if (value && !json_as_string(value))
            return fail(error, ERROR_INVALID_MANIFEST,
                        "metadata.%s: the value of %.200s must be a string; put it in quotes", part, key);
    return true;
}

bool manifest_keys_check(const Resource *resource, Json *object, GError **error)
{
    for (size_t i = 0; i < G_N_ELEMENTS(PARTS); i++)
        if ((PARTS[i].resource ?: resource) == resource && !check_part(object, PARTS[i].path, PARTS[i].fields, error))
            return false;
    return check_strings(object, "labels", error) && check_strings(object, "annotations", error);
}
