/* SPDX-License-Identifier: Apache-2.0 */
#include "coordinator/render/secrets.h"

#include "common/config/blank.h"
#include "common/config/host_config.h"
#include "coordinator/model/signature.h"

/* What the API server takes in one Secret. */
#define VALUES_LIMIT MIB

/* Each Secret is parsed once, and each of its keys read once, however many files name it. */
typedef struct {
    const Fleet *fleet;
    Json *secrets; /* by name */
    Json *pinned;  /* "NAME/KEY" to its "version" and "size" */
    Json *data;    /* version to value */
    size_t size;
} Values;

static GBytes *read_value(Values *values, const Blank *blank, GError **error)
{
    const Fleet *fleet = values->fleet;
    const Object *object = fleet_get(fleet, KIND_PAYLOAD, fleet->namespace, blank->secret);
    if (!object || !str_equal(labels_get(object->labels, LABEL_HOST_SECRET), "true"))
        return fail_null(error, ERROR_NOT_FOUND,
                         "Secret %s/%s does not exist, or lacks the label " LABEL_HOST_SECRET ": \"true\"",
                         fleet->namespace, blank->secret);
    if (!json_at(values->secrets, blank->secret))
        json_set(values->secrets, blank->secret, object_json(object));
    return secret_value(json_at(values->secrets, blank->secret), blank->key, error);
}

static bool add_value(Values *values, const Blank *blank, const char *place, GError **error)
{
    g_autoptr(GBytes) value = read_value(values, blank, error);
    if (!value)
        return false;

    size_t size = g_bytes_get_size(value);
    g_autofree char *version = signature_of_value(values->fleet, place, value);
    json_set(values->pinned, place, json_of("version", json_text(version), "size", json_number(size)));
    json_set(values->data, version, json_text_take(g_base64_encode(g_bytes_get_data(value, NULL), size)));
    values->size += size;
    return values->size <= VALUES_LIMIT ||
           fail(error, ERROR_LIMIT_EXCEEDED, "the pool's Secret values hold more than %zu MiB", VALUES_LIMIT / MIB);
}

static bool pin(Values *values, Blank *blank, GError **error)
{
    const Fleet *fleet = values->fleet;
    g_autofree char *place = resource_key(blank->secret, blank->key);
    if (fleet->assumed_versions && !fleet_get(fleet, KIND_PAYLOAD, fleet->namespace, blank->secret)) {
        blank_set_version(blank, json_string_at(fleet->assumed_versions, place) ?: "new");
        return true;
    }
    if ((!json_at(values->pinned, place) && !add_value(values, blank, place, error)) ||
        !blank_count(blank, (size_t)json_int_at(values->pinned, place, "size"), error))
        return false;
    blank_set_version(blank, json_string_at(values->pinned, place, "version"));
    return true;
}

Json *secrets_pin(const Fleet *fleet, const GPtrArray *blanks, GError **error)
{
    g_autoptr(Json) secrets = json_map();
    g_autoptr(Json) pinned = json_map();
    g_autoptr(Json) data = json_map();
    Values values = {fleet, secrets, pinned, data};
    ARRAY_FOREACH (Blank, blank, blanks)
        if (blank->secret && !pin(&values, blank, error))
            return fail_prefix_null(error, "%s: ", blank->path);
    return g_steal_pointer(&data);
}
