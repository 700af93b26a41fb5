/* SPDX-License-Identifier: Apache-2.0 */
#include "coordinator/status/inputs.h"

#include "common/util/digest.h"

bool input_is_kind(Kind kind)
{
    return (kind >= KIND_MACHINE_CONFIG && kind <= KIND_FLAVOR) || kind == KIND_PAYLOAD;
}

char *input_name(Kind kind, const char *key)
{
    return g_strconcat(kind_resource(kind)->kind, "/", key, NULL);
}

char *input_version(Kind kind, const Object *object)
{
    /* These have no status, and can be too large to parse. */
    if (kind < KIND_POOL || kind == KIND_PAYLOAD)
        return g_strdup(object->version);
    g_autoptr(Json) json = object_json(object);
    g_autoptr(Json) state = json_of("uid", json_text(object->uid), "metadata", json_ref(json_at(json, "metadata")));
    return digest_of_json(state, 16);
}

static void add(GHashTable *inputs, Kind kind, const Object *object)
{
    if (object)
        g_hash_table_insert(inputs, input_name(kind, object->key), (void *)object);
}

static void add_secrets(GHashTable *inputs, const Fleet *fleet, const Object *host_config)
{
    /* A config can be large, and few name a Secret. */
    g_autoptr(Json) json = object_mentions(host_config, "\"secret\"") ? object_json(host_config) : NULL;
    JSON_FOREACH (file, json_at(json, "spec", "files"))
        add(inputs, KIND_PAYLOAD,
            fleet_get(fleet, KIND_PAYLOAD, fleet->namespace, json_string_at(file, "secret", "name")));
}

static void add_configs(GHashTable *inputs, const Fleet *fleet, const Group *pool)
{
    Json *selector = json_at(pool->json, "spec", "machineConfigSelector");
    const char *payload = resource_annotation(pool->json, ANNOTATION_PAYLOAD_SECRET);
    add(inputs, KIND_PAYLOAD, fleet_get(fleet, KIND_PAYLOAD, fleet->namespace, payload));
    if (payload || selector_is_empty(selector) || !selector_check(selector, "machineConfigSelector", NULL))
        return;
    for (Kind kind = KIND_MACHINE_CONFIG; kind <= KIND_HOST_CONFIG; kind++) {
        FLEET_FOREACH (const Object, config, fleet, kind) {
            if (!config->inputs || config->deleting || !selector_matches(selector, config->labels))
                continue;
            add(inputs, kind, config);
            if (kind == KIND_HOST_CONFIG)
                add_secrets(inputs, fleet, config);
        }
    }
}

GHashTable *inputs_of(const Fleet *fleet, Kind kind, const Group *group)
{
    GHashTable *inputs = table_new(NULL);
    add(inputs, kind, &group->object);
    if (kind == KIND_POOL) {
        add_configs(inputs, fleet, group);
        return inputs;
    }
    Json *template = ((const DpuSet *)group)->template;
    const char *namespace = group->object.namespace;
    add(inputs, KIND_BFB, fleet_get(fleet, KIND_BFB, namespace, json_string_at(template, "bfb", "name")));
    add(inputs, KIND_FLAVOR, fleet_get(fleet, KIND_FLAVOR, namespace, json_string_at(template, "dpuFlavor")));
    return inputs;
}

static char *digest_inputs_of(const Fleet *fleet, Kind kind, const Group *group)
{
    g_autoptr(GHashTable) inputs = inputs_of(fleet, kind, group);
    g_autoptr(Digest) digest = digest_new(EVP_sha256());
    MAP_FOREACH (const Object, name, object, inputs) {
        digest_add_text(digest, name);
        digest_add_text(digest, object->inputs ?: "");
    }
    return digest_finish(digest);
}

void inputs_mark_rendered(Fleet *fleet)
{
    GROUP_KIND_FOREACH (kind)
        FLEET_FOREACH (Group, group, fleet, kind)
            str_take(&group->rendered_from, digest_inputs_of(fleet, kind, group));
}

bool inputs_have_changed(const Fleet *fleet, Kind kind, const Group *group)
{
    g_autofree char *digest = fleet->unsettled ? digest_inputs_of(fleet, kind, group) : NULL;
    return digest && !str_equal(digest, group->rendered_from);
}
