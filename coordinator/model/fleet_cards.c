/* SPDX-License-Identifier: Apache-2.0 */
#include "coordinator/model/fleet_cards.h"

static void index_unknown_host(Fleet *fleet, const char *name)
{
    if (str_empty(name))
        return;
    if (table_get(fleet->devices_by_host, name) && !fleet_node(fleet, name))
        g_hash_table_add(fleet->unknown_hosts, g_strdup(name));
    else
        g_hash_table_remove(fleet->unknown_hosts, name);
}

static void unassign_claimants(Fleet *fleet, const char *serial)
{
    g_autofree char *name = serial ? card_device_name(serial) : NULL;
    INDEX_FOREACH (FleetNode, node, fleet->claims, name)
        fleet_unassign(fleet, node);
}

static void index_claims(Fleet *fleet, FleetNode *node, bool listed)
{
    CARD_FOREACH (card, node) {
        g_autofree char *name = card_device_name(card->serial);
        index_set(fleet->claims, card->present ? name : NULL, node, listed);
        unassign_claimants(fleet, card->serial);
    }
}

void fleet_cards_add_node(Fleet *fleet, FleetNode *node)
{
    g_autoptr(GPtrArray) serials = array_new(g_free);
    INDEX_FOREACH (const Object, device, fleet->devices_by_host, node->name) {
        g_autoptr(Json) json = object_json(device);
        g_ptr_array_add(serials, g_strdup(json_string_at(json, "spec", "serialNumber") ?: ""));
    }
    fleet_node_read_cards(node, serials, fleet->devices_with_host);
    index_claims(fleet, node, true);
}

void fleet_cards_remove_node(Fleet *fleet, FleetNode *node)
{
    index_claims(fleet, node, false);
}

void fleet_cards_follow_name(Fleet *fleet, const char *name)
{
    index_unknown_host(fleet, name);
    /* It may be a card's own Node, HOST-SERIAL, whose labels come from its host's DPUSet. */
    const char *dash = strrchr(name, '-');
    unassign_claimants(fleet, dash ? dash + 1 : NULL);
}

void fleet_cards_relist(Fleet *fleet)
{
    if (!fleet->hosts_changed)
        return;
    fleet->hosts_changed = false;
    fleet->reassign = true;
    FLEET_FOREACH (FleetNode, node, fleet, KIND_NODE) {
        fleet_cards_remove_node(fleet, node);
        fleet_cards_add_node(fleet, node);
    }
}

static void index_device(Fleet *fleet, Object *device, Json *json, bool listed)
{
    const char *serial = json_string_at(json, "spec", "serialNumber");
    g_autofree char *name = serial ? card_device_name(serial) : NULL;
    const char *host = resource_annotation(json, ANNOTATION_HOST);
    index_set(fleet->devices, name, device, listed);
    index_set(fleet->devices_by_discoverer, resource_annotation(json, ANNOTATION_DISCOVERED), device, listed);
    index_set(fleet->devices_by_secret, device_own_secret(json), device, listed);
    index_set(fleet->devices_by_host, host, device, listed);
    index_set(fleet->devices_with_host, str_empty(host) ? NULL : name, device, listed);
    index_unknown_host(fleet, host);
}

static void follow_version(Fleet *fleet, Kind kind, Object *object, Json *json, bool listed)
{
    if (!json)
        return;
    if (kind == KIND_DEVICE)
        index_device(fleet, object, json, listed);
    const char *serial = json_string_at(json, "spec", "serialNumber");
    FleetNode *host = fleet_node(fleet, json_string_at(json, "spec", "dpuNodeName"));
    const Card *card = host ? fleet_node_card(host, serial) : NULL;
    fleet->may_have_orphans |= !card || !card->present || object->deleting || (kind == KIND_DPU && !card->desired);
    unassign_claimants(fleet, serial);
    fleet_unassign(fleet, host);
}

void fleet_cards_follow_object(Fleet *fleet, Kind kind, Object *object, Json *before, Json *after)
{
    follow_version(fleet, kind, object, before, false);
    follow_version(fleet, kind, object, after, true);
    const char *host = resource_annotation(after, ANNOTATION_HOST);
    bool same_card =
        str_equal(json_string_at(before, "spec", "serialNumber"), json_string_at(after, "spec", "serialNumber"));
    fleet->hosts_changed |=
        kind == KIND_DEVICE && (!str_equal(host, resource_annotation(before, ANNOTATION_HOST)) || (host && !same_card));
}

const Object *fleet_device(const Fleet *fleet, const char *serial, const char *namespace)
{
    g_autofree char *name = card_device_name(serial);
    const Object *best = NULL;
    INDEX_FOREACH (const Object, device, fleet->devices, name) {
        if (str_equal(device->namespace, namespace))
            return device;
        best = best && strcmp(best->key, device->key) < 0 ? best : device;
    }
    return best;
}
