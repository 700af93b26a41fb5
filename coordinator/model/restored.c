/* SPDX-License-Identifier: Apache-2.0 */
#include "coordinator/model/restored.h"

#include "common/config/template.h"

static char *name_card_target(const char *serial, const char *target)
{
    g_autofree char *secret = card_target_secret(target);
    return secret ? g_strconcat(serial, "=", secret, NULL) : NULL;
}

static void add_name(Json *names, char *name)
{
    g_autofree char *owned = name;
    json_add_once(names, owned);
}

Json *restored_list_targets(const Node *exported)
{
    char *const *annotations = exported->annotations;
    Json *names = json_list();
    if (!annotations[ANNOTATION_CURRENT_CONFIG])
        return names;

    add_name(names, target_name(annotations[ANNOTATION_CURRENT_CONFIG], annotations[ANNOTATION_CURRENT_VALUES], NULL));
    add_name(names, target_name(annotations[ANNOTATION_DESIRED_CONFIG], annotations[ANNOTATION_DESIRED_VALUES], NULL));
    g_autoptr(Json) current = node_json(exported, ANNOTATION_CURRENT_DPUS);
    g_autoptr(Json) desired = node_json(exported, ANNOTATION_DESIRED_DPUS);
    JSON_FOREACH_MEMBER (serial, record, current)
        add_name(names, name_card_target(serial, json_string_at(record, "target")));
    JSON_FOREACH_MEMBER (serial, target, desired)
        add_name(names, name_card_target(serial, json_as_string(target)));
    return names;
}

/* Whether NODE's labels and address still give its templates these VALUES. */
static bool values_are_current(const FleetNode *node, const char *values)
{
    g_autoptr(Json) map = values ? json_parse(values, NULL) : NULL;
    NodeFacts facts = {node->name, node->object->ip, node->object->labels};
    JSON_FOREACH_MEMBER (variable, value, map)
        if (!str_equal(variable, VALUES_SECRET) && !str_equal(json_as_string(value), template_value(variable, facts)))
            return false;
    return true;
}

/* An update that has begun goes on to its end, so its target counts as what the host runs. */
static char *describe_later_config(const FleetNode *node, Json *exported)
{
    bool has_begun = node->state == UPDATE_STARTED;
    const char *config = node->object->annotations[has_begun ? ANNOTATION_DESIRED_CONFIG : ANNOTATION_CURRENT_CONFIG];
    const char *values = node->object->annotations[has_begun ? ANNOTATION_DESIRED_VALUES : ANNOTATION_CURRENT_VALUES];
    g_autofree char *name = target_name(config, values, NULL);
    bool is_wanted = str_equal(config, node->pool->group.target) && values_are_current(node, values);
    if (is_wanted || json_has_string(exported, name) || str_equal(config, CONFIG_ADOPTED))
        return NULL;
    return g_strdup_printf("%s has moved on to %.200s", node->name, name);
}

static char *describe_later_card(const FleetNode *node, const Card *card, Json *exported)
{
    /* Under zero trust CARD has only the export's record, and the node's word may still hold a flash back. */
    g_autoptr(Json) current = node_json(node->object, ANNOTATION_CURRENT_DPUS);
    const char *target =
        node->state == UPDATE_STARTED ? card->desired : json_string_at(current, card->serial, "target");
    g_autofree char *name = name_card_target(card->serial, target);
    bool is_wanted = name && card->set->group.target && strstr(target, card->set->group.target);
    if (!name || is_wanted || json_has_string(exported, name))
        return NULL;
    return g_strdup_printf("card %s of %s has moved on to %.200s", card->serial, node->name, target);
}

static bool is_member(const FleetNode *node, const Group *group)
{
    CARD_FOREACH (card, node)
        if ((const Group *)card->set == group)
            return true;
    return (const Group *)node->pool == group;
}

static const char *exported_targets(const FleetNode *node)
{
    return labels_get(node->annotations, ANNOTATION_EXPORTED_TARGETS);
}

/* A node that is busy with another target than its annotations name does not say which that is. */
static bool has_yet_to_report(const FleetNode *node)
{
    return (node->state == UPDATE_NO_AGENT && exported_targets(node)) ||
           (node->state == UPDATE_STARTED && !node->knows_target);
}

static char *describe_later_target(const FleetNode *node, const Group *group)
{
    g_autoptr(Json) exported = json_parse(exported_targets(node), NULL);
    char *later = (const Group *)node->pool == group ? describe_later_config(node, exported) : NULL;
    CARD_FOREACH (card, node)
        if (!later && (const Group *)card->set == group)
            later = describe_later_card(node, card, exported);
    return later;
}

char *restored_find_doubt(const Fleet *fleet, const Group *group)
{
    if (!resource_annotation(group->json, ANNOTATION_AFTER_RESTORE))
        return NULL;

    /* This loop parses nothing, and ends most checks while a large fleet comes back. */
    FLEET_FOREACH (const FleetNode, node, fleet, KIND_NODE)
        if (is_member(node, group) && has_yet_to_report(node))
            return g_strdup_printf("paused since a restore, until %s has reported what it runs; if that host is "
                                   "gone, delete its Node, or run refitctl resume --force %s",
                                   node->name, group->object.key);

    FLEET_FOREACH (const FleetNode, node, fleet, KIND_NODE) {
        g_autofree char *later =
            is_member(node, group) && fleet_node_is_adopted(node) ? describe_later_target(node, group) : NULL;
        if (later)
            return g_strdup_printf("paused since a restore: %s since the export; apply the later edits, or take it "
                                   "back with refitctl resume --force %s",
                                   later, group->object.key);
    }
    return NULL;
}

void restored_patch_pause(Json *patch, bool is_pool, bool paused)
{
    if (is_pool)
        json_set(json_ensure(patch, "spec", json_map), "paused", json_flag(paused));
    else
        resource_annotate(patch, ANNOTATION_PAUSED, paused ? "true" : NULL);
}

void restored_resume_groups(const Fleet *fleet, Writer *writer)
{
    GROUP_KIND_FOREACH (kind) {
        FLEET_FOREACH (const Group, group, fleet, kind) {
            const char *afterwards = resource_annotation(group->json, ANNOTATION_AFTER_RESTORE);
            /* The hosts are compared with its target, so that has to be final. */
            if (!afterwards || fleet->unsettled || group_is_rendering(group))
                continue;
            g_autofree char *doubt = restored_find_doubt(fleet, group);
            if (doubt)
                continue;

            Json *patch = resource_new_patch(group->object.version);
            resource_annotate(patch, ANNOTATION_AFTER_RESTORE, NULL);
            if (str_equal(afterwards, AFTER_RESTORE_RESUME))
                restored_patch_pause(patch, kind == KIND_POOL, false);
            writer_patch(writer, kind, group->object.namespace, group->object.name, patch);
        }
    }
}
