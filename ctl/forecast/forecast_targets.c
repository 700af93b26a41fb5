/* SPDX-License-Identifier: Apache-2.0 */
/* The targets that the coordinator would render and publish. */
#include "common/util/digest.h"
#include "common/util/text.h"
#include "coordinator/render/render.h"
#include "coordinator/render/strays.h"
#include "ctl/forecast/forecast.h"

/* Rewrites an object of the fleet with one more annotation, or for a pool, with another target. */
static void amend(Fleet *fleet, Kind kind, const Object *object, const char *annotation, const char *value)
{
    g_autoptr(Json) json = object_json(object);
    g_autofree char *key = g_strdup(object->key);
    json_set(json_at(json, "metadata"), "namespace", json_text(object->namespace));
    json_set(json_at(json, "metadata"), "creationTimestamp", json_text_take(text_format_time(object->created, false)));
    json_set(json_at(json, "metadata"), "deletionTimestamp",
             object->deleting ? json_text_take(text_format_time(object->deleted, false)) : NULL);
    if (annotation)
        resource_annotate(json, annotation, value);
    else
        json_set(json_at(json, "spec"), "configuration", json_of("name", json_text(value)));
    fleet_update(fleet, kind, key, json);
}

/* An image that the coordinator has not read yet is taken to be sound, and to be a new one. Returns the BFBs' keys. */
static GHashTable *assume_images(Fleet *fleet)
{
    GHashTable *assumed = table_new(NULL);
    for (Kind kind = KIND_BFB; kind <= KIND_FLAVOR; kind++) {
        g_autoptr(GPtrArray) objects = fleet_list(fleet, kind);
        ARRAY_FOREACH (const Object, object, objects) {
            g_autoptr(Json) json = object_json(object);
            g_autoptr(Json) facts = render_pinned_facts(kind, json);
            if (facts || !render_image_url(kind, json))
                continue;
            g_autoptr(Json) pinned =
                json_of("for", json_text_take(render_image_key(kind, json)), "facts",
                        json_of("sha256", json_text_take(digest_of_text(render_image_url(kind, json), SHA256_DIGITS))));
            amend(fleet, kind, object, ANNOTATION_PINNED, json_format(pinned));
            if (kind == KIND_BFB)
                g_hash_table_add(assumed, g_strdup(object->key));
        }
    }
    return assumed;
}

/* The fleet learns from the rendered MachineConfig what the target asks of each node. */
static void assume_published(Forecast *forecast, const Pool *pool, const char *target)
{
    g_autoptr(Json) rendered = json_parse(json_string_at(pool->group.content, target), NULL);
    g_autoptr(Demands) demands = demands_read(rendered, target);
    g_autofree char *weakness = demands && demands->secrets ? pool_describe_weak_selector(pool) : NULL;
    const char *name = pool->group.object.name;
    if (demands)
        fleet_update(forecast->fleet, KIND_MACHINE_CONFIG, target, rendered);
    if (weakness)
        preview_warn(forecast->preview, "%s %s: %s", RESOURCE_POOL.kind, name, weakness);
    if (!str_equal(target, pool->group.rendered))
        preview_warn(
            forecast->preview,
            "Pool %s stays rolled back to %s, so its nodes do not get what the files say. Edit the change that "
            "was taken back, or run: refitctl rollback --lift %s",
            name, target, name);
    else if (pool->group.rollback)
        preview_warn(forecast->preview, "This ends the rollback of pool %s.", name);
}

static bool publish(Forecast *forecast, Kind kind, Group *group, GError **error)
{
    const char *kind_name = kind_resource(kind)->kind;
    g_autofree char *problem = wait_to_text(group->render_problem);
    if (problem)
        return fail(error, ERROR_INVALID_CONFIG, "%s %s: %s", kind_name, group->object.key, problem);
    if (group->remarks)
        preview_warn(forecast->preview, "%s %s: %s", kind_name, group->object.key, group->remarks);
    JSON_FOREACH_MEMBER (name, text, group->content)
        json_set(forecast->rendered, name, json_ref(text));
    g_autofree char *target = g_strdup(group_next_target(group));
    if (target && kind == KIND_POOL)
        assume_published(forecast, (const Pool *)group, target);
    if (target)
        amend(forecast->fleet, kind, &group->object, kind == KIND_SET ? ANNOTATION_TARGET : NULL, target);
    /* A pause only delays the work, so the forecast treats the group as resumed. */
    if (group->paused)
        g_hash_table_add(forecast->paused, group);
    group->paused = false;
    return true;
}

bool forecast_render(Forecast *forecast, GError **error)
{
    Fleet *fleet = forecast->fleet;
    g_autoptr(GHashTable) assumed = assume_images(fleet);
    render_all(fleet);
    g_autoptr(GPtrArray) strays = strays_find(fleet);
    ARRAY_FOREACH (const Stray, stray, strays) {
        preview_warn(forecast->preview, "%s", stray->message);
        ARRAY_FOREACH (const ObjectChange, change, forecast->preview->objects)
            forecast->preview->has_unused_object |= str_equal(change->kind, kind_resource(stray->kind)->kind) &&
                                                    str_equal(change->name, stray->object->key);
    }
    FLEET_FOREACH (const FleetPolicy, policy, fleet, KIND_POLICY)
        if (policy->spec->problem)
            return fail(error, ERROR_INVALID_CONFIG, "RolloutPolicy %s: %s", policy->object.key, policy->spec->problem);
    GROUP_KIND_FOREACH (kind) {
        g_autoptr(GPtrArray) groups = fleet_list(fleet, kind);
        ARRAY_FOREACH (Group, group, groups)
            if (!publish(forecast, kind, group, error))
                return false;
    }
    /* Most images bring NIC firmware. */
    FLEET_FOREACH (DpuSet, set, fleet, KIND_SET) {
        g_autofree char *image =
            resource_key(set->group.object.namespace, json_string_at(set->template, "bfb", "name"));
        set->resets_cards |= g_hash_table_contains(assumed, image);
    }
    return true;
}
