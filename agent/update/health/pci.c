/* SPDX-License-Identifier: Apache-2.0 */
/* The number of physical PCI functions of each vendor and device id. Addresses can change at a boot; counts do not. */
#include "agent/update/health/check.h"

#include "hw/scan.h"

enum {
    CLASS_PCI_BRIDGE = 0x0604
};

/* A flash can add or hide a card's ports, and the bridges of its own PCIe switch. */
static bool belongs_to(const PciFunction *function, const Dpu *card, const GPtrArray *functions)
{
    ARRAY_FOREACH (const PciFunction, own, functions)
        if (array_has_string(card->functions, own->address) &&
            (pci_same_slot(own->address, function->address) ||
             (function->class == CLASS_PCI_BRIDGE && function->vendor == own->vendor)))
            return true;
    return false;
}

static bool reads_no_vpd(const PciFunction *function)
{
    return false;
}

/* Gives a table from id to PciBaseline. */
static GHashTable *count_functions(const Root *root, GHashTable *changing_cards)
{
    g_autoptr(GPtrArray) functions = pci_scan(root, reads_no_vpd);
    g_autoptr(GPtrArray) cards = table_size(changing_cards) ? dpu_scan(root) : NULL;
    GHashTable *counts = table_new(record_free);
    ARRAY_FOREACH (const PciFunction, function, functions) {
        bool changing = false;
        MAP_FOREACH (const char, serial, address, changing_cards) {
            const Dpu *card = dpu_find(cards, serial, address);
            changing |= card && belongs_to(function, card, functions);
        }
        g_autofree char *id = g_strdup_printf("%04x:%04x", function->vendor, function->device);
        if (!changing)
            ((PciBaseline *)record_map_ensure(counts, &PCI_BASELINE_RECORD, id))->count++;
    }
    return counts;
}

static void require(const Plan *plan, HealthBaseline *baseline, GHashTable *counts)
{
    MAP_FOREACH (const PciBaseline, id, found, counts) {
        PciBaseline *noted =
            policy_ignores_health(plan->policy, id) ? NULL : record_map_ensure(baseline->pci, &PCI_BASELINE_RECORD, id);
        if (noted)
            noted->count = MAX(noted->count, found->count);
    }
}

static bool leaves_out_same_cards(const HealthBaseline *earlier, const HealthBaseline *baseline)
{
    MAP_FOREACH (const char, serial, address, baseline->cards)
        if (!table_get(earlier->cards, serial))
            return false;
    return true;
}

static bool note(const Plan *plan, const HealthBaseline *earlier, HealthBaseline *baseline, GError **error)
{
    if (!health_is_at_stake(plan))
        return true;
    MAP_FOREACH (const char, serial, need, plan->cards) {
        const CardRecord *record = table_get(plan->journal->cards, serial);
        g_hash_table_insert(baseline->cards, g_strdup(serial),
                            g_strdup(record && record->address ? record->address : ""));
    }
    g_autoptr(GHashTable) counts = count_functions(plan->host->root, baseline->cards);
    g_autoptr(GPtrArray) listed = tree_list_live(plan->tree, PCI_DEVICES);
    if (!tree_check_reads(plan->tree, error))
        return false;
    if (listed->len && !table_size(counts) && !table_size(baseline->cards))
        return fail(error, ERROR_IO, "the devices in " PCI_DEVICES " cannot be read");
    require(plan, baseline, counts);
    if (earlier && leaves_out_same_cards(earlier, baseline))
        require(plan, baseline, earlier->pci);
    return true;
}

static bool check(HealthRound *round, GError **error)
{
    const HealthBaseline *baseline = round->baseline;
    g_autoptr(GHashTable) counts =
        table_size(baseline->pci) ? count_functions(round->host->root, baseline->cards) : NULL;
    MAP_FOREACH (const PciBaseline, id, was, baseline->pci) {
        const PciBaseline *now = table_get(counts, id);
        if (!now || now->count < was->count)
            return fail(error, ERROR_UNHEALTHY, "PCI functions with the id %s: the host had %jd, and has %jd", id,
                        (intmax_t)was->count, (intmax_t)(now ? now->count : 0));
    }
    return true;
}

const HealthCheck HEALTH_PCI = {note, check};
