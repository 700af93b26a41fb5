/* SPDX-License-Identifier: Apache-2.0 */
/* The Secrets that a plan needs to render as the coordinator would. */
#include "common/config/blank.h"
#include "common/kube/manifest.h"
#include "common/util/text.h"
#include "ctl/cluster/applied.h"
#include "ctl/forecast/forecast.h"

static Json *list_names(const Fleet *fleet)
{
    Json *names = json_list();
    FLEET_FOREACH (const Object, object, fleet, KIND_HOST_CONFIG) {
        g_autoptr(Json) json = object_json(object);
        JSON_FOREACH (file, json_at(json, "spec", "files"))
            if (text_is_object_name(json_string_at(file, "secret", "name")))
                json_add_once(names, json_string_at(file, "secret", "name"));
    }
    return names;
}

/* One that does not exist is no failure here. The render says what needs it. */
static bool read_secret(Cluster *cluster, Kind kind, const char *name, GError **error)
{
    const char *namespace = cluster->fleet->namespace;
    g_autoptr(GError) problem = NULL;
    g_autoptr(Json) secret = kube_call(
        cluster->kube, (KubeRequest){.resource = &RESOURCE_SECRET, .namespace = namespace, .name = name}, &problem);
    g_autofree char *key = resource_key(namespace, name);
    if (secret)
        fleet_update(cluster->fleet, kind, key, secret);
    return secret || error_code(problem) == ERROR_NOT_FOUND || fail_with(error, &problem);
}

static void assume_unchanged(const Forecast *forecast)
{
    Fleet *fleet = forecast->fleet;
    json_take(&fleet->assumed_versions, json_map());
    FLEET_FOREACH (const Pool, pool, fleet, KIND_POOL) {
        Json *target = json_at(forecast->live, RESOURCE_MACHINE_CONFIG.kind, pool->group.target ?: "");
        g_autoptr(GPtrArray) blanks = blanks_find(json_at(target, "spec"), NULL);
        ARRAY_FOREACH (const Blank, blank, blanks) {
            g_autofree char *place = blank->version ? resource_key(blank->secret, blank->key) : NULL;
            if (place)
                json_set(fleet->assumed_versions, place, json_text(blank->version));
        }
    }
}

static void overlay_secret(Fleet *fleet, Json *manifest)
{
    g_autoptr(Json) secret = json_copy(manifest);
    g_autofree char *key = resource_key(fleet->namespace, resource_name(secret));
    json_set(secret, "data", applied_secret_data(manifest));
    fleet_update(fleet, KIND_PAYLOAD, key, secret);
}

static bool read_payloads(Cluster *cluster, GError **error)
{
    FLEET_FOREACH (const Pool, pool, cluster->fleet, KIND_POOL) {
        const char *name = resource_annotation(pool->group.json, ANNOTATION_PAYLOAD_SECRET);
        if (text_is_object_name(name) && !read_secret(cluster, KIND_PAYLOAD, name, error))
            return fail_prefix(error, "cannot read the payload of pool %s: ", pool->group.object.name);
    }
    return true;
}

bool forecast_read_secrets(Forecast *forecast, const GPtrArray *manifests, GError **error)
{
    Cluster *cluster = forecast->cluster;
    Fleet *fleet = cluster->fleet;
    g_autoptr(Json) names = list_names(fleet);
    g_autoptr(GError) problem = NULL;
    bool readable = !json_length(names) || read_secret(cluster, KIND_SIGNING_KEYS, SIGNING_SECRET_NAME, &problem);
    JSON_FOREACH (name, names)
        readable = readable && read_secret(cluster, KIND_PAYLOAD, json_as_string(name), &problem);
    if (!readable && error_code(problem) != ERROR_API_REFUSED)
        return fail_with(error, &problem);
    if (!readable) {
        preview_warn(forecast->preview, "The Secrets in %s cannot be read, and are taken to be there and unchanged.",
                     fleet->namespace);
        assume_unchanged(forecast);
    }
    ARRAY_FOREACH (const Manifest, manifest, manifests) {
        const char *name = resource_name(manifest->object) ?: "";
        if (!manifest_is(manifest, &RESOURCE_SECRET) || !json_has_string(names, name))
            continue;
        if (json_at(manifest->object, "sops"))
            preview_warn(forecast->preview, "Secret %s is encrypted, and is taken to be as the cluster has it.", name);
        else if (str_equal(resource_namespace(manifest->object) ?: fleet->namespace, fleet->namespace))
            overlay_secret(fleet, manifest->object);
        else
            preview_warn(forecast->preview, "Secret %s is not in the namespace %s, so no HostConfig reads it.", name,
                         fleet->namespace);
    }
    return read_payloads(cluster, error);
}
