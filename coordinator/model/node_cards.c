/* SPDX-License-Identifier: Apache-2.0 */
#include "coordinator/model/node_cards.h"

#include "common/util/text.h"
#include "hw/vpd.h"

static void card_done(void *element)
{
    Card *card = element;
    char **strings[] = {&card->serial, &card->address, &card->current, &card->desired, &card->wanted};
    for (size_t i = 0; i < G_N_ELEMENTS(strings); i++)
        intern_into(strings[i], NULL);
}

Card *fleet_node_card(const FleetNode *node, const char *serial)
{
    CARD_FOREACH (card, node)
        if (str_equal(card->serial, serial))
            return card;
    return NULL;
}

static Card *add_card(FleetNode *node, const char *serial)
{
    Card *card = fleet_node_card(node, serial);
    if (card || !serial_is_valid(serial) || node->cards->len >= NODE_MAX_CARDS)
        return card;
    g_array_set_size(node->cards, node->cards->len + 1);
    card = &g_array_index(node->cards, Card, node->cards->len - 1);
    intern_into(&card->serial, serial);
    return card;
}

static const char *valid_target(const char *target)
{
    return text_is_word(target, "-./#", 400) ? target : NULL;
}

static void read_card_job(Card *card, const Progress *progress)
{
    const char *name = table_get(progress->cards, card->serial);
    /* A phase of a newer agent's most likely follows the install. */
    card->job_phase = name ? CARD_JOB_ACTIVATING : CARD_JOB_PENDING;
    for (CardJobPhase phase = 0; name && CARD_JOB_PHASE_NAMES[phase]; phase++)
        if (str_equal(name, CARD_JOB_PHASE_NAMES[phase]))
            card->job_phase = phase;
}

static void read_reported_state(const FleetNode *node, Card *card, Json *current)
{
    card->proof = PROOF_NOT_NEEDED;
    card->recorded = json_at(current, card->serial) != NULL;
    card->drifted = json_bool_at(current, card->serial, "drifted");
    card->broken = json_bool_at(current, card->serial, "broken");
    intern_into(&card->current, valid_target(json_string_at(current, card->serial, "target")));
    read_card_job(card, node->progress);
}

void fleet_node_reread_card(const FleetNode *node, Card *card)
{
    g_autoptr(Json) current = node_json(node->object, ANNOTATION_CURRENT_DPUS);
    read_reported_state(node, card, current);
}

/* These go first, so that a node can neither hide them nor crowd them out. */
static void add_named_cards(FleetNode *node, const GPtrArray *serials, Json *listed)
{
    ARRAY_FOREACH (const char, named, serials) {
        const char *serial = named;
        /* The agent finds a card by its own spelling. */
        JSON_FOREACH (facts, listed)
            if (g_ascii_strcasecmp(json_string_at(facts, "serial") ?: "", serial) == 0)
                serial = json_string_at(facts, "serial") ?: serial;
        Card *card = add_card(node, serial);
        if (card)
            card->present = card->host_is_named = true;
    }
}

static void add_listed_card(FleetNode *node, GHashTable *with_host, Json *facts)
{
    const char *serial = json_string_at(facts, "serial");
    if (!serial || !json_bool_at(facts, "updatable"))
        return;
    g_autofree char *name = card_device_name(serial);
    Card *card = g_hash_table_contains(with_host, name) ? fleet_node_card(node, serial) : add_card(node, serial);
    if (!card)
        return;
    card->present = card->listed = true;
    for (CardMode mode = CARD_MODE_DPU; mode <= CARD_MODE_NIC; mode++)
        card->mode = str_equal(json_string_at(facts, "mode"), card_mode_name(mode)) ? mode : card->mode;
    card->resets_host = json_bool_at(facts, "resetsHost");
    intern_into(&card->address, text_is_word(json_string_at(facts, "pciAddress"), ":.", 16)
                                    ? json_string_at(facts, "pciAddress")
                                    : NULL);
}

static Json *read_inventory(const FleetNode *node)
{
    g_autofree char *text = compact_text_expand(node->inventory);
    return text ? json_parse(text, NULL) : NULL;
}

void fleet_node_read_cards(FleetNode *node, const GPtrArray *named, GHashTable *with_host)
{
    g_autoptr(Json) inventory = read_inventory(node);
    g_autoptr(Json) desired = node_json(node->object, ANNOTATION_DESIRED_DPUS);
    g_autoptr(Json) current = node_json(node->object, ANNOTATION_CURRENT_DPUS);
    g_clear_pointer(&node->cards, g_array_unref);
    node->cards = g_array_new(false, true, sizeof(Card));
    g_array_set_clear_func(node->cards, card_done);
    add_named_cards(node, named, json_at(inventory, "dpus"));
    JSON_FOREACH (facts, json_at(inventory, "dpus"))
        add_listed_card(node, with_host, facts);
    JSON_FOREACH_MEMBER (serial, target, desired) {
        Card *card = add_card(node, serial);
        if (card)
            intern_into(&card->desired, valid_target(json_as_string(target)));
    }
    g_array_sort(node->cards, compare_strings);
    CARD_FOREACH (card, node)
        read_reported_state(node, card, current);
}

bool card_changes(const Card *card)
{
    return card->wanted && card->wanted != card->current;
}

bool card_is_in_doubt(const Card *card)
{
    return card->drifted || card->reading == READING_DUE || card->reading == READING_DIFFERS;
}

bool card_is_due_without_asking(const Card *card)
{
    return card->proof == PROOF_INSTALL_DUE && card->wanted && !card->set->group.paused && !card->set->group.problem;
}

bool card_may_reboot_host(const Card *card)
{
    const DpuSet *set = card->set;
    return set && (set->power_cycles || card->proof || (set->may_power_cycle && card_changes(card)) ||
                   (set->mode && card->mode && set->mode != card->mode) || (set->resets_cards && card->resets_host));
}

bool card_may_force_drain(const Card *card)
{
    return card_may_reboot_host(card) && !dpu_set_has_effect(card->set, "drain");
}

char *card_device_name(const char *serial)
{
    return g_ascii_strdown(serial, -1);
}

char *card_dpu_name(const FleetNode *node, const char *serial)
{
    g_autofree char *device = card_device_name(serial);
    return g_strdup_printf("%.200s-%s", node->name, device);
}

Json *card_facts(const FleetNode *node, const char *serial)
{
    const Card *card = fleet_node_card(node, serial);
    if (card && card->proof && card->host_is_named)
        return NULL;
    g_autoptr(Json) inventory = read_inventory(node);
    return json_ref(json_find(json_at(inventory, "dpus"), "serial", serial));
}

static Json *label(const char *value)
{
    return label_value_is_valid(value) ? json_text(value) : NULL;
}

Json *card_device_labels(const FleetNode *node, const char *serial)
{
    /* Otherwise the node could choose the card's DPUSet. */
    const Card *card = fleet_node_card(node, serial);
    if (card && card->host_is_named)
        return json_of(LABEL_NODE, label(node->name));
    g_autoptr(Json) facts = card_facts(node, serial);
    g_autoptr(GPtrArray) interfaces = json_to_strings(json_at(facts, "interfaces"));
    g_autofree char *slot = g_strdup(json_string_at(facts, "pciAddress") ?: "");
    g_autofree char *ports = g_strdup_printf("%d", (int)json_int_at(facts, "ports"));
    slot[strcspn(slot, ".")] = '\0';
    return json_of(LABEL_NODE, label(node->name), LABEL_PCI_ADDRESS, label(g_strdelimit(slot, ":", '-')),
                   DPF_PREFIX "dpudevice-num-of-pfs", label(ports), DPF_PREFIX "dpudevice-pf0-name",
                   label(array_element(interfaces, 0)), DPF_PREFIX "dpudevice-psid",
                   label(json_string_at(facts, "psid")), DPF_PREFIX "dpudevice-opn",
                   label(json_string_at(facts, "partNumber")), REFIT_PREFIX "model",
                   label(json_string_at(facts, "model")));
}

const char *device_own_secret(Json *device)
{
    const char *name = json_string_at(device, "spec", "bmcCredentialSecretName");
    return str_empty(name) ? NULL : name;
}
