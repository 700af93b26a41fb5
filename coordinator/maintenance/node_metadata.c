/* SPDX-License-Identifier: Apache-2.0 */
#include "coordinator/maintenance/node_metadata.h"

#include "common/util/text.h"
#include "coordinator/model/signature.h"

/* Setting such a label could move the node to another policy, which would take it away again, for ever. */
static bool selects_a_policy(const Fleet *fleet, const char *label)
{
    FLEET_FOREACH (const FleetPolicy, policy, fleet, KIND_POLICY)
        if (json_at(policy->spec->node_selector, "matchLabels", label) ||
            json_find(json_at(policy->spec->node_selector, "matchExpressions"), "key", label))
            return true;
    return false;
}

char *node_metadata_describe_refused(const Fleet *fleet, const Policy *policy)
{
    g_autoptr(GPtrArray) refused = g_ptr_array_new();
    JSON_FOREACH_MEMBER (key, value, json_at(policy->node_metadata, "labels"))
        if (selects_a_policy(fleet, key))
            g_ptr_array_add(refused, (char *)key);
    g_autofree char *list = text_join(refused, ", ");
    return refused->len ? g_strconcat("nodeMetadata does not set a label that a policy selects by: ", list, NULL)
                        : NULL;
}

/* A taint is known by its key and its effect together. */
static char *taint_id(Json *taint)
{
    return g_strjoin(":", json_string_at(taint, "key") ?: "", json_string_at(taint, "effect"), NULL);
}

static Json *taints_as_map(Json *taints)
{
    Json *map = json_map();
    JSON_FOREACH (taint, taints) {
        g_autofree char *id = taint_id(taint);
        json_set(map, id, json_text(json_string_at(taint, "value") ?: ""));
    }
    return map;
}

/* Returns the merge patch that gives PRESENT what is WANTED and no longer what was, and stores that in RECORD. */
static Json *reconcile(Json *present, Json *wanted, Json *record, const char *section)
{
    Json *changes = json_map();
    Json *ours = json_ensure(record, section, json_map);
    JSON_FOREACH_MEMBER (key, before, ours) {
        if (json_at(wanted, key))
            continue;
        json_object_object_add(changes, key, json_text(json_as_string(before)));
        json_set(ours, key, NULL);
    }
    JSON_FOREACH_MEMBER (key, value, wanted) {
        if (json_object_equal(value, json_at(present, key)))
            continue;
        json_set(changes, key, json_ref(value));
        if (!json_at(ours, key))
            json_set(ours, key, json_ref(json_at(present, key)) ?: json_flag(false));
    }
    if (!json_length(ours))
        json_set(record, section, NULL);
    return changes;
}

static void patch_map(const Labels *have, Json *wanted, const char *section, Json *record, Json *patch)
{
    g_autoptr(Json) present = labels_to_json(have);
    g_autoptr(Json) changes = reconcile(present, wanted, record, section);
    if (json_length(changes))
        json_set(json_at(patch, "metadata"), section, json_ref(changes));
}

static void patch_taints(const FleetNode *node, Json *record, Json *patch)
{
    g_autoptr(Json) taints = json_parse(node->object->taints, NULL);
    g_autoptr(Json) present = taints_as_map(taints);
    g_autoptr(Json) wanted = taints_as_map(json_at(node->policy->node_metadata, "taints"));
    g_autoptr(Json) changes = reconcile(present, wanted, record, "taints");
    if (!json_length(changes))
        return;

    Json *list = json_list();
    JSON_FOREACH (taint, taints) {
        g_autofree char *id = taint_id(taint);
        if (!json_object_object_get_ex(changes, id, NULL))
            json_append(list, json_ref(taint));
    }
    JSON_FOREACH_MEMBER (id, value, changes) {
        g_auto(GStrv) parts = g_strsplit(id, ":", 2);
        if (value)
            json_append(list,
                        json_of("key", json_text(parts[0]), "value", json_ref(value), "effect", json_text(parts[1])));
    }
    json_set(patch, "spec", json_of("taints", list));
}

static Json *patch_for(const FleetNode *node)
{
    Json *metadata = node->policy->node_metadata;
    Json *patch = resource_new_patch(node->object->version);
    g_autoptr(Json) record = signature_read(node, ANNOTATION_METADATA);

    g_autoptr(Json) labels = json_map();
    JSON_FOREACH_MEMBER (key, value, json_at(metadata, "labels"))
        json_set(labels, key, selects_a_policy(node->fleet, key) ? NULL : json_ref(value));
    patch_map(node->object->labels, labels, "labels", record, patch);

    /* A borrowed node is idle at first, which is just what the autoscaler looks for. */
    g_autoptr(Json) annotations = json_copy(json_at(metadata, "annotations")) ?: json_map();
    if (node->borrowed)
        json_set(annotations, annotation_key(ANNOTATION_NO_SCALE_DOWN), json_text("true"));
    patch_map(node->annotations, annotations, "annotations", record, patch);

    patch_taints(node, record, patch);
    signature_write(node, ANNOTATION_METADATA, record, patch);
    return patch;
}

static bool sync_metadata(Fleet *fleet, Writer *writer, FleetNode *node)
{
    /* A node effect may set the same keys, and wins while it lasts. An event follows when any of these ends. */
    if (node->policy->problem || node_is_held(node->object) || node->object->annotations[ANNOTATION_EFFECT] ||
        node->annotation_keys != json_length(fleet->annotation_keys))
        return true;
    g_autoptr(Json) patch = patch_for(node);
    if (node_patch_is_empty(patch))
        return true;
    writer_patch(writer, KIND_NODE, NULL, node->name, g_steal_pointer(&patch));
    return false;
}

void node_metadata_write(Fleet *fleet, Writer *writer)
{
    writer_sync_queue(writer, fleet, fleet->metadata_sync_queue, sync_metadata);
}
