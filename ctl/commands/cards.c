/* SPDX-License-Identifier: Apache-2.0 */
#include "coordinator/status/status.h"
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

static Json *list_cards(const View *view, const Subject *subject)
{
    const Cluster *cluster = view->cluster;
    g_autoptr(GPtrArray) nodes = subject ? cluster_nodes_of(cluster, *subject) : fleet_list(cluster->fleet, KIND_NODE);
    const Group *set = subject && subject->kind == KIND_SET ? subject->group : NULL;
    Json *cards = json_list();
    ARRAY_FOREACH (const FleetNode, node, nodes)
        CARD_FOREACH (card, node)
            if ((card->listed || card->present || card->missing_from) &&
                (!set || (const Group *)(card->set ?: card->missing_from) == set) &&
                (!view->selected || table_get(view->selected, node->name)))
                json_append(cards, describe(node, card));
    return cards;
}

static bool command_cards(const Ctl *ctl, GError **error)
{
    Subject subject = {0};
    g_autoptr(View) view = g_new0(View, 1);
    g_autoptr(Overview) assigned = view_read_nodes(view, ctl, error) ? view_overview(view, ctl, error) : NULL;
    if (!assigned || (ctl->arguments[0] && !cluster_find(view->cluster, ctl->arguments[0], &subject, error)))
        return false;
    g_autoptr(Json) cards = list_cards(view, ctl->arguments[0] ? &subject : NULL);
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
