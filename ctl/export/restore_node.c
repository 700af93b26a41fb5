/* SPDX-License-Identifier: Apache-2.0 */
#include "ctl/export/restore_node.h"

#include "common/kube/resource.h"
#include "common/protocol/annotations.h"
#include "common/protocol/progress.h"
#include "coordinator/model/restored.h"
#include "ctl/export/archive.h"

static bool is_done_with(const Node *node, const Node *target)
{
    g_autoptr(Progress) progress = progress_read(node);
    g_autofree char *name = node_target_name(target);
    return progress->phase == PROGRESS_DONE && str_equal(progress->target, name);
}

static bool is_restored(const Node *exported, Annotation annotation)
{
    /* An agent that writes only upstream's annotations has no journal to restore them from. */
    if (!exported->annotations[ANNOTATION_PROGRESS])
        return true;
    switch (annotation) {
    case ANNOTATION_DESIRED_CONFIG:
    case ANNOTATION_DESIRED_VALUES:
    case ANNOTATION_DESIRED_DPUS:
        /* An idle host may have been updated since, and its old target would take it back. */
        return exported->annotations[ANNOTATION_SLOT] || !is_done_with(exported, exported);
    case ANNOTATION_CURRENT_CONFIG:
    case ANNOTATION_CURRENT_VALUES:
    case ANNOTATION_CURRENT_DPUS:
    case ANNOTATION_STATE:
    case ANNOTATION_REASON:
    case ANNOTATION_PROGRESS:
    case ANNOTATION_POST_CONFIG_ACTION:
    case ANNOTATION_NEXT:
    /* An old answer proves nothing about the new cluster's pods. An agent that still needs the drain asks again. */
    case ANNOTATION_DESIRED_DRAIN:
    case ANNOTATION_LAST_APPLIED_DRAIN:
        return false;
    default:
        return true;
    }
}

Json *restore_node_object(Json *exported, const char *id)
{
    g_autoptr(Node) node = node_new(exported);
    Json *object = resource_new_object(&RESOURCE_NODE, NULL, node->name);
    STRV_FOREACH (part, STRV("labels", "annotations"))
        json_set(json_at(object, "metadata"), part, json_copy(json_at(exported, "metadata", part)));
    json_set(object, "spec", json_ref(json_at(exported, "spec")));
    g_autoptr(Json) targets = restored_list_targets(node);
    resource_annotate(object, ANNOTATION_RESTORED, id);
    json_set(json_at(object, "metadata", "annotations"), ANNOTATION_EXPORTED_TARGETS,
             json_length(targets) ? json_text(json_format(targets)) : NULL);
    for (Annotation annotation = 0; annotation < ANNOTATION_COUNT; annotation++)
        if (!is_restored(node, annotation))
            json_set(json_at(object, "metadata", "annotations"), annotation_key(annotation), NULL);
    return object;
}

static Json *with_missing_taints(Json *present, Json *exported)
{
    Json *taints = json_copy(present) ?: json_list();
    /* Kubernetes' own taints describe the node at the time of the export, so they are left out. */
    JSON_FOREACH (taint, exported)
        if (!json_find(present, "key", json_string_at(taint, "key")) &&
            !g_regex_match_simple("^node\\.(cloudprovider\\.)?kubernetes\\.io/", json_string_at(taint, "key") ?: "",
                                  G_REGEX_RAW, 0))
            json_append(taints, json_ref(taint));
    return taints;
}

Json *restore_node_patch(Json *exported, Json *present, const char *id)
{
    if (str_equal(resource_annotation(present, ANNOTATION_RESTORED), id))
        return NULL;
    g_autoptr(Json) wanted = restore_node_object(exported, id);
    g_autoptr(Node) node = node_new(present);
    Json *patch = resource_new_patch(node->version);
    STRV_FOREACH (part, STRV("labels", "annotations"))
        JSON_FOREACH_MEMBER (key, value, json_at(wanted, "metadata", part))
            if (!json_at(present, "metadata", part, key) && !str_equal(key, annotation_key(ANNOTATION_DESIRED_VALUES)))
                json_set(json_ensure(json_at(patch, "metadata"), part, json_map), key, json_ref(value));
    resource_annotate(patch, ANNOTATION_RESTORED, id);
    resource_annotate(patch, ANNOTATION_EXPORTED_TARGETS, resource_annotation(wanted, ANNOTATION_EXPORTED_TARGETS));

    /* The agent has set its target to what the host runs, since it did not know of the exported slot. So the slot's
     * target is put back, unless the new coordinator has admitted the node already. */
    if (resource_annotation(wanted, annotation_key(ANNOTATION_DESIRED_CONFIG)) && !node->annotations[ANNOTATION_SLOT] &&
        !slot_read(node).serial)
        STRV_FOREACH (key, STRV(annotation_key(ANNOTATION_DESIRED_CONFIG), annotation_key(ANNOTATION_DESIRED_VALUES),
                                annotation_key(ANNOTATION_DESIRED_DPUS)))
            resource_annotate(patch, key, resource_annotation(wanted, key));
    json_set(patch, "spec",
             json_of("unschedulable", json_ref(json_at(wanted, "spec", "unschedulable")), "taints",
                     with_missing_taints(json_at(present, "spec", "taints"), json_at(wanted, "spec", "taints"))));
    return patch;
}
