/* SPDX-License-Identifier: Apache-2.0 */
#include "common/kube/selector_text.h"
#include "coordinator/status/status.h"
#include "ctl/cluster/card_objects.h"
#include "ctl/cluster/view.h"
#include "ctl/output/output.h"

static Json *describe(const FleetNode *node, const Card *card)
{
    g_autoptr(Json) facts = status_card_facts(node, card);
    g_autoptr(Wait) problem = NULL;
    const DpuSet *set = card->set ?: card->missing_from;
    const char *phase = card->missing_from ? "Missing"
                        : card->set        ? report_card_phase(node, card, &problem)
                                           : "Unmanaged";
    Json *json = json_of("node", json_text(node->name), "serial", json_text(card->serial), "dpuSet",
                         set ? json_text(set->group.object.key) : NULL, "phase", json_text(phase));
    STRV_FOREACH (fact, STRV("model", "partNumber", "pciAddress", "firmware", "version", "mode", "problem"))
        json_set(json, fact, json_text(json_string_at(facts, fact)));
    if (problem)
        json_set(json, "problem", json_text_take(wait_to_text(problem)));
    return json;
}

static Json *list_cards(const Cluster *cluster, const Subject *subject, Selector *selector)
{
    fleet_assign(cluster->fleet);
    g_autoptr(GPtrArray) nodes = subject ? cluster_nodes_of(cluster, *subject) : fleet_list(cluster->fleet, KIND_NODE);
    const Group *set = subject && subject->kind == KIND_SET ? subject->group : NULL;
    Json *cards = json_list();
    ARRAY_FOREACH (const FleetNode, node, nodes)
        CARD_FOREACH (card, node)
            if ((card->listed || card->present || card->missing_from) &&
                (!set || (const Group *)(card->set ?: card->missing_from) == set) &&
                selector_matches(selector, node->object->labels))
                json_append(cards, describe(node, card));
    return cards;
}

static bool is_any_card(const Card *card)
{
    return true;
}

/* A Node does not show that another reports the same serial, nor which cards its DPUDevices put in it. */
static bool needs_other_nodes(const Fleet *fleet, const FleetNode *node)
{
    FLEET_FOREACH (const Object, dpu, fleet, KIND_DPU) {
        g_autoptr(Json) json = object_json(dpu);
        if (!str_equal(json_string_at(json, "status", "phase"), "Ready"))
            return true;
    }
    return table_size(fleet->objects[KIND_DPU]) < MAX(node->cards->len, 1);
}

/* For a node whose cards are all Ready, this reads only its own objects. */
static Cluster *open_for_subject(const Ctl *ctl, Subject *ret_subject, GError **error)
{
    g_autoptr(Cluster) cluster = cluster_open(ctl, READ_SUBJECT, error);
    if (!cluster || !cluster_find(cluster, ctl->arguments[0], ret_subject, error))
        return NULL;
    cluster_freeze(cluster);
    if (ret_subject->node && !card_objects_read_some(cluster->kube, cluster->fleet, is_any_card, error))
        return NULL;
    if (ret_subject->node && !needs_other_nodes(cluster->fleet, ret_subject->node))
        return g_steal_pointer(&cluster);
    return cluster_read_nodes(cluster, NULL, error) && card_objects_read_all(cluster->kube, cluster->fleet, error)
               ? g_steal_pointer(&cluster)
               : NULL;
}

static bool command_cards(const Ctl *ctl, GError **error)
{
    Subject subject = {0};
    g_autoptr(Json) selector = selector_parse(ctl_text(ctl, &OPTION_SELECTOR), "--selector", error);
    if (!selector)
        return false;
    g_autoptr(Cluster) cluster =
        ctl->arguments[0] ? open_for_subject(ctl, &subject, error) : cluster_open(ctl, READ_STATE, error);
    if (!cluster)
        return false;
    g_autoptr(Json) cards = list_cards(cluster, ctl->arguments[0] ? &subject : NULL, selector);
    if (ctl->json)
        return print_json(json_ref(cards));
    if (!json_length(cards)) {
        print_line("No cards.");
        return true;
    }

    g_autoptr(GPtrArray) table = table_start();
    table_row(table, "NODE", "SERIAL", "MODEL", "FIRMWARE", "VERSION", "MODE", "DPUSET", "PHASE", "PROBLEM");
    JSON_FOREACH (card, cards)
        table_row(table, json_string_at(card, "node"), json_string_at(card, "serial"), json_string_at(card, "model"),
                  json_string_at(card, "firmware"), json_string_at(card, "version"), json_string_at(card, "mode"),
                  json_string_at(card, "dpuSet"), json_string_at(card, "phase"), json_string_at(card, "problem"));
    table_print(table);
    return true;
}

const CtlCommand COMMAND_CARDS = {
    .name = "cards",
    .arguments = "[NAME]",
    .most = 1,
    .summary = "List the fleet's cards, or those of a node, pool, DPUSet or policy",
    .examples = STRV("refitctl cards", "refitctl cards dpuset/workers -o json"),
    .options = OPTIONS(&OPTION_SELECTOR),
    .run = command_cards,
};
