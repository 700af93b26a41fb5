/* SPDX-License-Identifier: Apache-2.0 */
/* What becomes of each card. */
#include "ctl/cluster/published.h"
#include "ctl/forecast/forecast.h"
#include "hw/target_reader.h"

enum {
    MOST_READ_SINGLY = 100
};

bool forecast_read_install_mode(Forecast *forecast, GError **error)
{
    g_autoptr(Json) some =
        kube_call(forecast->cluster->kube, (KubeRequest){.resource = &RESOURCE_DPU, .query = "limit=16"}, error);
    JSON_FOREACH (dpu, json_at(some, "items")) {
        forecast->fleet->through_bmc |= str_equal(json_string_at(dpu, "status", "dpuInstallInterface"), "redfish");
        forecast->fleet->zero_trust |= str_equal(json_string_at(dpu, "status", "deploymentMode"), "zero-trust");
    }
    if (!some || json_length(json_at(some, "items")))
        return some || fail_prefix(error, "cannot read %s: ", RESOURCE_DPU.plural);

    /* Before the first DPUSet there is none. */
    g_autoptr(Published) published = published_open(forecast->cluster->kube, forecast->fleet->namespace, error);
    if (published && published->overview) {
        forecast->fleet->through_bmc = published->overview->through_bmc;
        forecast->fleet->zero_trust = published->overview->zero_trust;
    }
    return published != NULL;
}

void forecast_note_installs(Forecast *forecast)
{
    FLEET_FOREACH (const DpuSet, set, forecast->fleet, KIND_SET) {
        JSON_FOREACH_MEMBER (name, text, set->group.content) {
            g_autoptr(Json) secret = json_parse(json_as_string(text), NULL);
            g_autoptr(Json) json = json_parse(json_string_at(secret, "stringData", DPU_TARGET_KEY), NULL);
            g_autoptr(DpuTarget) target = dpu_target_from_json(json, NULL);
            if (target)
                g_hash_table_insert(forecast->installs, resource_key_of(secret), dpu_target_install_digest(target));
        }
    }
}

/* Whether SET gives its target to every card of its nodes, and no card's objects have asked for anything else. */
static bool is_plain(const Forecast *forecast, const DpuSet *set)
{
    Json *live = json_at(forecast->live, RESOURCE_DPU_SET.kind, set->group.object.key);
    return set->rolling && selector_is_empty(set->device_selector) &&
           str_equal(json_string_at(object_condition(live, "Ready"), "status"), "True");
}

static bool needs_its_objects(const Card *card)
{
    return card->present && (!card->recorded || (card->desired && card_target_reinstall(card->desired)));
}

static void add_by_name(Listings *listings, const Fleet *fleet, const FleetNode *node, const Card *card)
{
    g_autofree char *dpu = card_dpu_name(node, card->serial);
    g_autofree char *device = card_device_name(card->serial);
    g_autoptr(GHashTable) namespaces = g_hash_table_new(g_str_hash, g_str_equal);
    g_hash_table_add(namespaces, (char *)fleet->namespace);
    FLEET_FOREACH (const DpuSet, set, fleet, KIND_SET)
        g_hash_table_add(namespaces, set->group.object.namespace);
    TABLE_FOREACH (const char, namespace, namespaces) {
        listings_add(listings, (WatchScope){&RESOURCE_DPU, namespace, "metadata.name", dpu});
        listings_add(listings, (WatchScope){&RESOURCE_DPU_DEVICE, namespace, "metadata.name", device});
    }
}

/* Listing them all takes the server longer than all else, and a Node says what most cards need. */
bool forecast_read_cards(Forecast *forecast, GError **error)
{
    const Fleet *fleet = forecast->fleet;
    if (!table_size(fleet->objects[KIND_SET]))
        return true;
    bool all = fleet->through_bmc;
    size_t singles = 0;
    FLEET_FOREACH (const DpuSet, set, fleet, KIND_SET)
        all |= !is_plain(forecast, set);
    FLEET_FOREACH (const FleetNode, node, fleet, KIND_NODE)
        CARD_FOREACH (card, node)
            singles += needs_its_objects(card);

    g_autoptr(Listings) listings = listings_new(forecast->cluster->kube, forecast_take_object, forecast);
    if (all || singles > MOST_READ_SINGLY) {
        listings_add(listings, fleet_scope(fleet, KIND_DPU));
        listings_add(listings, fleet_scope(fleet, KIND_DEVICE));
        return listings_await(listings, error);
    }
    FLEET_FOREACH (const FleetNode, node, fleet, KIND_NODE)
        CARD_FOREACH (card, node)
            if (needs_its_objects(card))
                add_by_name(listings, fleet, node, card);
    return listings_await(listings, error);
}

static bool needs_install(const Forecast *forecast, const Card *card, const char *current, const char *wanted)
{
    if (!current || card->broken || card_target_reinstall(card->wanted) > card_target_reinstall(card->current))
        return true;
    const char *installed = table_get(forecast->installs, current);
    return !str_equal(current, wanted) && !(installed && str_equal(installed, table_get(forecast->installs, wanted)));
}

void forecast_cards(const Forecast *forecast, const FleetNode *node, bool repairs, NodeChange *change)
{
    CARD_FOREACH (card, node) {
        bool is_repaired = repairs && card->drifted && card->wanted;
        g_autofree char *wanted = card_changes(card) || is_repaired ? card_target_secret(card->wanted) : NULL;
        g_autofree char *current = wanted ? card_target_secret(card->current) : NULL;
        if (!wanted || (g_str_has_suffix(wanted, ADOPT_SUFFIX) && !is_repaired))
            continue;
        bool flashes = needs_install(forecast, card, current, wanted);
        g_ptr_array_add(change->cards, g_strdup(card->serial));
        if (flashes)
            g_ptr_array_add(change->flashes, g_strdup(card->serial));
        /* A new mark alone asks only for the node effect. */
        change->reboot |= (flashes || is_repaired || !str_equal(current, wanted)) && card_may_reboot_host(card);
        change->drain |= !card->set || dpu_set_has_effect(card->set, "drain") || change->reboot;
    }
}
