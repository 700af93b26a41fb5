/* SPDX-License-Identifier: Apache-2.0 */
/* The cluster's objects as they would be after kubectl apply, and perhaps a prune. */
#include "common/kube/manifest.h"
#include "common/util/text.h"
#include "ctl/cluster/applied.h"
#include "ctl/forecast/forecast.h"

enum {
    NAMED_LEFTOVERS = 5
};

/* What others have added to the mapping LIVE stays. What was applied LAST, and is no longer WRITTEN, goes. */
static Json *merge(Json *live, Json *last, Json *written)
{
    if (!json_is_object(live) || (written && !json_is_object(written)))
        return json_copy(written);
    Json *merged = json_map();
    JSON_FOREACH_MEMBER (key, value, live)
        if (!json_at(last, key))
            json_set(merged, key, json_copy(value));
    JSON_FOREACH_MEMBER (key, value, written)
        json_set(merged, key, value ? merge(json_at(live, key), json_at(last, key), value) : NULL);
    return merged;
}

/* Whether WHOLE has all that PART says. The API server adds defaults, and drops what is null. */
static bool includes(Json *whole, Json *part)
{
    if (!part)
        return true;
    if (json_is_array(part) && json_is_array(whole) && json_length(part) == json_length(whole)) {
        JSON_FOREACH (item, part)
            if (!includes(json_object_array_get_idx(whole, item_cursor.visited - 1), item))
                return false;
        return true;
    }
    JSON_FOREACH_MEMBER (key, value, part)
        if (!includes(json_at(whole, key), value))
            return false;
    return json_is_object(part) || json_object_equal(whole, part);
}

/* An object that kubectl's client has not applied, such as one of Flux, gets the spec and the labels as written. */
static Json *after_apply(Kind kind, Json *live, Json *last, Json *written)
{
    Json *object = json_copy(written);
    Json *metadata = json_at(object, "metadata");
    json_set(object, "status", json_ref(json_at(live, "status")));
    json_set(object, "spec",
             merge(last ? json_at(live, "spec") : NULL, json_at(last, "spec"), json_at(written, "spec")));
    json_set(metadata, "labels",
             merge(last ? json_at(live, "metadata", "labels") : NULL, json_at(last, "metadata", "labels"),
                   json_at(written, "metadata", "labels")));
    json_set(metadata, "annotations",
             merge(json_at(live, "metadata", "annotations"), json_at(last, "metadata", "annotations"),
                   json_at(written, "metadata", "annotations")));
    if (kind == KIND_POOL && !last && json_is_object(json_at(object, "spec")))
        STRV_FOREACH (field, STRV("configuration", "paused"))
            json_set(json_at(object, "spec"), field,
                     json_ref(json_at(object, "spec", field) ?: json_at(live, "spec", field)));
    json_set(metadata, "creationTimestamp",
             json_ref(json_at(live, "metadata", "creationTimestamp"))
                 ?: json_text_take(text_format_time(g_get_real_time(), false)));
    json_set(metadata, "generation", json_ref(json_at(live, "metadata", "generation")));
    json_set(metadata, "namespace", kind < KIND_SET ? NULL : json_text(resource_namespace(written) ?: "default"));
    return object;
}

static bool says_the_same(Json *a, Json *b)
{
    return includes(json_at(a, "spec"), json_at(b, "spec")) &&
           includes(json_at(a, "metadata", "labels"), json_at(b, "metadata", "labels")) &&
           includes(json_at(a, "metadata", "annotations"), json_at(b, "metadata", "annotations"));
}

static ObjectChange *add_change(Forecast *forecast, const char *verb, Kind kind, const char *key)
{
    ObjectChange *change = record_new(&OBJECT_CHANGE_RECORD);
    *change = (ObjectChange){g_strdup(verb), g_strdup(kind_resource(kind)->kind), g_strdup(key)};
    g_ptr_array_add(forecast->preview->objects, change);
    return change;
}

static void apply_object(Forecast *forecast, Kind kind, const char *key, Json *written)
{
    Json *live = json_at(forecast->live, kind_resource(kind)->kind, key);
    g_autoptr(Json) last = json_parse(resource_annotation(live, ANNOTATION_LAST_APPLIED), NULL);
    g_autoptr(Json) tracked = applied_with_tracking(written, live);
    g_autoptr(Json) object = after_apply(kind, live, last, tracked);
    const char *watched = kind == KIND_POLICY ? json_string_at(object, "spec", "reboot", "whenFileExists") : NULL;
    if (watched && !str_equal(watched, json_string_at(live, "spec", "reboot", "whenFileExists")))
        preview_warn(forecast->preview, "RolloutPolicy %s will reboot each host that has %s. Those are not counted.",
                     key, watched);
    /* Only DPF's kinds get defaults from the API server, so only they may have fields that the file lacks. */
    bool same = says_the_same(live, object) && ((kind >= KIND_SET && !last) || says_the_same(object, live));
    if (!live || !same)
        add_change(forecast, live ? "update" : "create", kind, key)->undoes_edit = !says_the_same(live, last);
    fleet_update(forecast->fleet, kind, key, object);
}

static bool apply_kind(Forecast *forecast, Kind kind, const GPtrArray *manifests, GPtrArray *leftovers, GError **error)
{
    const Resource *resource = kind_resource(kind);
    g_autoptr(GPtrArray) selected = manifest_select(manifests, resource, error);
    g_autoptr(GHashTable) written = table_new(NULL);
    ARRAY_FOREACH (const Manifest, manifest, selected) {
        g_autofree char *key = manifest_key(manifest);
        /* kubectl then prunes the object, if it has the labels in the cluster. */
        if (!applied_selects(forecast->scope->selector, manifest->object)) {
            preview_warn(forecast->preview, "%s %s is passed over, since --selector does not select it.",
                         resource->kind, key);
            forecast->preview->has_unused_object = true;
            continue;
        }
        apply_object(forecast, kind, key, manifest->object);
        g_hash_table_add(written, g_steal_pointer(&key));
    }
    JSON_FOREACH_MEMBER (key, live, json_at(forecast->live, resource->kind)) {
        if (table_get(written, key) || !applied_may_prune(forecast->scope->selector, live))
            continue;
        if (forecast->scope->prunes) {
            add_change(forecast, "delete", kind, key)->deletes = true;
            if (kind == KIND_POOL || kind == KIND_POLICY || kind == KIND_SET)
                preview_warn(forecast->preview, "%s %s is deleted, so %s.", resource->kind, key,
                             kind == KIND_POLICY ? "its canaries, windows and rules no longer hold"
                                                 : "what it selects gets no more updates unless another selects that");
            fleet_update(forecast->fleet, kind, key, NULL);
        } else {
            g_ptr_array_add(leftovers, g_strjoin(" ", resource->kind, key, NULL));
        }
    }
    return selected != NULL;
}

/* Of a Node's manifest only the labels count, which pools select by and templates use. */
static void apply_labels(Forecast *forecast, Json *written)
{
    FleetNode *node = fleet_node(forecast->fleet, resource_name(written));
    if (!node) {
        preview_warn(forecast->preview, "The cluster has no Node %s, so that manifest is passed over.",
                     resource_name(written) ?: "without a name");
        return;
    }
    g_autoptr(Json) labels = labels_to_json(node->object->labels);
    JSON_FOREACH_MEMBER (key, value, json_at(written, "metadata", "labels"))
        json_set(labels, key, json_ref(value));
    fleet_unassign(forecast->fleet, node);
    labels_free(node->object->labels);
    node->object->labels = labels_new(labels);
}

static bool selects_a_node(const Fleet *fleet, Selector *selector)
{
    FLEET_FOREACH (const FleetNode, node, fleet, KIND_NODE)
        if (selector_matches(selector, node->object->labels))
            return true;
    return selector_is_empty(selector);
}

/* Whether each pool, DPUSet and policy selects a node, by its kind and name. */
static Json *check_selectors(const Fleet *fleet)
{
    Json *results = json_map();
    GROUP_KIND_FOREACH (kind) {
        FLEET_FOREACH (const Group, group, fleet, kind) {
            g_autofree char *name = g_strjoin(" ", kind_resource(kind)->kind, group->object.key, NULL);
            json_set(results, name, json_flag(selects_a_node(fleet, group->node_selector)));
        }
    }
    FLEET_FOREACH (const FleetPolicy, policy, fleet, KIND_POLICY) {
        g_autofree char *name = g_strjoin(" ", kind_resource(KIND_POLICY)->kind, policy->object.key, NULL);
        json_set(results, name, json_flag(selects_a_node(fleet, policy->spec->node_selector)));
    }
    return results;
}

/* One that loses all its nodes most likely has a mistyped label. A new one may just come before its nodes. */
static void warn_of_empty_selections(Forecast *forecast, Json *before)
{
    g_autoptr(Json) after = check_selectors(forecast->fleet);
    JSON_FOREACH_MEMBER (name, selects, after) {
        Json *selected = json_at(before, name);
        if (json_as_bool(selects) || (selected && !json_as_bool(selected)))
            continue;
        preview_warn(forecast->preview, "%s %s; check its selector.", name,
                     selected ? "would lose all its nodes" : "selects no node");
        forecast->preview->has_unused_object |= selected != NULL;
    }
}

bool forecast_apply(Forecast *forecast, const GPtrArray *manifests, GError **error)
{
    g_autoptr(Json) selected = check_selectors(forecast->fleet);
    g_autoptr(GPtrArray) leftovers = array_new(g_free);
    for (Kind kind = KIND_MACHINE_CONFIG; kind <= KIND_FLAVOR; kind++)
        if (!apply_kind(forecast, kind, manifests, leftovers, error))
            return false;
    ARRAY_FOREACH (const Manifest, manifest, manifests)
        if (manifest_is(manifest, &RESOURCE_NODE))
            apply_labels(forecast, manifest->object);
    warn_of_empty_selections(forecast, selected);

    unsigned unnamed = leftovers->len - MIN(leftovers->len, NAMED_LEFTOVERS);
    g_ptr_array_set_size(leftovers, (int)(leftovers->len - unnamed));
    if (unnamed)
        g_ptr_array_add(leftovers, g_strdup_printf("and %u more", unnamed));
    g_autofree char *names = text_join(leftovers, ", ");
    if (leftovers->len)
        preview_warn(forecast->preview,
                     "The cluster has what the files lack: %s. With --prune, that counts as deleted.", names);
    return true;
}
