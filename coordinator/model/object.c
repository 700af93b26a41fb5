/* SPDX-License-Identifier: Apache-2.0 */
#include "coordinator/model/object.h"

#include "common/kube/resource.h"
#include "common/util/text.h"

void object_done(Object *object)
{
    g_free(object->key);
    g_clear_pointer(&object->namespace, g_ref_string_release);
    g_free(object->uid);
    g_free(object->version);
    labels_free(object->labels);
    compact_text_free(object->text);
    g_free(object->inputs);
}

static Json *keep_parts(Json *json, bool with_body)
{
    Json *metadata = json_at(json, "metadata");
    Json *annotations = json_copy(json_at(metadata, "annotations"));
    if (annotations)
        json_set(annotations, "kubectl.kubernetes.io/last-applied-configuration", NULL);
    Json *kept =
        json_of("metadata", json_of("annotations", annotations, "finalizers", json_ref(json_at(metadata, "finalizers")),
                                    "generation", json_ref(json_at(metadata, "generation"))));
    if (with_body)
        STRV_FOREACH (part, STRV("spec", "status", "data"))
            json_set(kept, part, json_ref(json_at(json, part)));
    return kept;
}

/* Takes LABELS and TEXT. */
static void fill(Object *object, const char *key, Json *json, Labels *labels, CompactText *text)
{
    Json *metadata = json_at(json, "metadata");
    Object fresh = {
        .key = g_steal_pointer(&object->key) ?: g_strdup(key),
        .namespace = resource_namespace(json) ? g_ref_string_new_intern(resource_namespace(json)) : NULL,
        .uid = json_strdup_at(metadata, "uid"),
        .version = json_strdup_at(metadata, "resourceVersion"),
        .labels = labels,
        .created = text_parse_time(resource_annotation(json, ANNOTATION_CREATED)
                                       ?: json_string_at(metadata, "creationTimestamp")),
        .deleting = json_at(metadata, "deletionTimestamp") != NULL,
        .deleted = text_parse_time(json_string_at(metadata, "deletionTimestamp")),
        .text = text,
    };
    fresh.name = strchr(fresh.key, '/') ? strchr(fresh.key, '/') + 1 : fresh.key;
    object_done(object);
    *object = fresh;
}

void object_set(Object *object, const char *key, Json *json, bool with_body)
{
    g_autoptr(Json) kept = keep_parts(json, with_body);
    fill(object, key, json, labels_new(json_at(json, "metadata", "labels")), compact_text_new(json_format(kept), NULL));
}

void object_set_compact(Object *object, const char *key, Json *json, const char *const *key_labels, char **sample)
{
    Json *labels = json_at(json, "metadata", "labels");
    g_autoptr(Json) kept = keep_parts(json, true);
    json_set(json_at(kept, "metadata"), "labels", json_is_object(labels) ? json_ref(labels) : NULL);
    g_autoptr(Json) at_hand = json_map();
    STRV_FOREACH (label, key_labels)
        json_set(at_hand, label, json_ref(json_at(labels, label)));
    fill(object, key, json, labels_new(at_hand), compact_text_new(json_format(kept), sample));
}

Json *object_json(const Object *object)
{
    g_autofree char *text = object ? compact_text_expand(object->text) : NULL;
    Json *json = text ? json_parse(text, NULL) : NULL;
    if (json)
        json_set(json_at(json, "metadata"), "name", json_text(object->name));
    if (json && !json_at(json, "metadata", "labels"))
        json_set(json_at(json, "metadata"), "labels", labels_to_json(object->labels));
    return json;
}

Labels *object_labels(const Object *object)
{
    g_autoptr(Json) json = object_json(object);
    return labels_new(json_at(json, "metadata", "labels"));
}

bool object_mentions(const Object *object, const char *word)
{
    g_autofree char *text = compact_text_expand(object->text);
    return strstr(text, word) != NULL;
}

bool object_is_rendered(const char *name, Json *json)
{
    return g_str_has_prefix(name ?: "", "rendered-") &&
           (resource_annotation(json, ANNOTATION_RENDERED_FOR) ||
            resource_annotation(json, "machineconfiguration.openshift.io/generated-by-controller-version"));
}

bool object_has_finalizer(const Object *object, const char *finalizer)
{
    g_autoptr(Json) json = object_json(object);
    return json_has_string(json_at(json, "metadata", "finalizers"), finalizer);
}
