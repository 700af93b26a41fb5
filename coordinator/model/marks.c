/* SPDX-License-Identifier: Apache-2.0 */
#include "coordinator/model/marks.h"

#include "common/kube/resource.h"

static const Mark marks[] = {
    {.annotation = ANNOTATION_NO_SCALE_DOWN, .value = "true", .from = MARK_FROM_SLOT},
    {.annotation = ANNOTATION_DO_NOT_DISRUPT, .value = "true", .from = MARK_FROM_EFFECT},
    {.machine_annotation = "cluster.x-k8s.io/skip-remediation", .value = "refit", .from = MARK_FROM_EFFECT},
    {"remediation.medik8s.io/exclude-from-remediation", .value = "true", .from = MARK_FROM_EFFECT},
    /* These would take a cordon as permission to upgrade the driver at once. */
    {"nvidia.com/gpu-driver-upgrade.skip", .value = "true", .only_with = "nvidia.com/gpu-driver-upgrade-state",
     .from = MARK_FROM_EFFECT},
    {"nvidia.com/ofed-driver-upgrade.skip", .value = "true", .only_with = "nvidia.com/ofed-driver-upgrade-state",
     .blocks_safe_load = true, .from = MARK_FROM_EFFECT},
    {"node.kubernetes.io/exclude-from-external-load-balancers", .value = "refit", .any_value = true,
     .from = MARK_FROM_EVICTION},
};

#define NODE_MARK_FOREACH(mark)                                                                                        \
    for (const Mark *mark = marks; mark < marks + G_N_ELEMENTS(marks); mark++)                                         \
        if (!mark->machine_annotation)

const Mark *marks_for_machine(void)
{
    const Mark *mark = marks;
    while (!mark->machine_annotation)
        mark++;
    return mark;
}

static const char *key_of(const Mark *mark)
{
    return mark->label ?: annotation_key(mark->annotation);
}

static const char *value_on(const Node *node, const Mark *mark)
{
    return mark->label ? labels_get(node->labels, mark->label) : node->annotations[mark->annotation];
}

static void patch_mark(const Mark *mark, const char *value, Json *patch)
{
    Json *section = json_ensure(json_at(patch, "metadata"), mark->label ? "labels" : "annotations", json_map);
    json_object_object_add(section, key_of(mark), json_text(value));
}

static bool is_in_effect(const Mark *mark, const char *value)
{
    /* What Go's strconv.ParseBool() takes for false. */
    return mark->any_value ? value && !g_strv_contains(STRV("0", "f", "F", "false", "False", "FALSE"), value)
                           : str_equal(value, mark->value);
}

bool marks_apply_for_slot(const Node *node, Json *patch)
{
    bool applied = false;
    NODE_MARK_FOREACH (mark) {
        if (mark->from != MARK_FROM_SLOT || value_on(node, mark))
            continue;
        patch_mark(mark, mark->value, patch);
        applied = true;
    }
    return applied;
}

void marks_undo_for_slot(const Node *node, Json *patch)
{
    NODE_MARK_FOREACH (mark) {
        bool restored = resource_annotation(patch, key_of(mark)) != NULL;
        if (mark->from == MARK_FROM_SLOT && !restored && str_equal(value_on(node, mark), mark->value))
            patch_mark(mark, NULL, patch);
    }
}

void marks_apply(const Node *node, MarkStage stage, bool lent, AppliedEffect *record, Json *patch)
{
    NODE_MARK_FOREACH (mark) {
        const char *present = value_on(node, mark);
        if (mark->from > stage || is_in_effect(mark, present) ||
            (mark->blocks_safe_load && marks_are_in_the_way(node)) ||
            (mark->only_with && (lent || !labels_get(node->labels, mark->only_with))))
            continue;
        patch_mark(mark, mark->value, patch);
        record->marks = record->marks ?: json_map();
        json_set(record->marks, key_of(mark), json_text(present) ?: json_flag(false));
    }
}

static void undo_mark(const Node *node, const Mark *mark, const AppliedEffect *record, Json *patch)
{
    if (json_at(record->marks, key_of(mark)) && str_equal(value_on(node, mark), mark->value))
        patch_mark(mark, json_string_at(record->marks, key_of(mark)), patch);
}

void marks_undo(const Node *node, const AppliedEffect *record, Json *patch)
{
    NODE_MARK_FOREACH (mark)
        undo_mark(node, mark, record, patch);
}

bool marks_are_in_the_way(const Node *node)
{
    return node->annotations[ANNOTATION_SAFE_LOAD] != NULL;
}

void marks_give_way(const Node *node, const AppliedEffect *record, Json *patch)
{
    NODE_MARK_FOREACH (mark) {
        if (mark->blocks_safe_load)
            undo_mark(node, mark, record, patch);
    }
}

void marks_admit_operators(const Node *node, const AppliedEffect *record, Json *patch)
{
    NODE_MARK_FOREACH (mark) {
        if (mark->only_with)
            undo_mark(node, mark, record, patch);
    }
}
