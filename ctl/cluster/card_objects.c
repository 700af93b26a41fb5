/* SPDX-License-Identifier: Apache-2.0 */
#include "ctl/cluster/card_objects.h"

#include "ctl/cluster/listing.h"

enum {
    MOST_READ_SINGLY = 100
};

typedef struct {
    Fleet *fleet;
    GHashTable *recorded;  /* the set of the DPUs' names whose cards have an install record */
    GHashTable *serials;   /* a DPUDevice's name to its card's serial, unless the device is needed in full */
    Json *incomplete_dpus; /* by key, the objects whose metadata does not say enough */
    Json *incomplete_devices;
} Reading;

static void take_whole(const Resource *resource, Json *object, void *fleet)
{
    g_autofree char *key = resource_key_of(object);
    fleet_update(fleet, resource == &RESOURCE_DPU ? KIND_DPU : KIND_DEVICE, key, object);
}

/* Only adoption from DPF reads a DPU's spec and status. Refit has put nothing on such a DPU yet. */
static bool may_be_adopted(const Reading *reading, Json *dpu)
{
    return !table_get(reading->recorded, resource_name(dpu)) && !resource_annotation(dpu, ANNOTATION_INSTALLED) &&
           !json_has_string(json_at(dpu, "metadata", "finalizers"), FINALIZER_REINSTALL);
}

static void take_metadata(const Resource *resource, Json *object, void *userdata)
{
    const Reading *reading = userdata;
    bool is_dpu = resource == &RESOURCE_DPU;
    const char *serial = is_dpu ? NULL : table_get(reading->serials, resource_name(object));
    if (is_dpu ? may_be_adopted(reading, object) : !serial) {
        g_autofree char *key = resource_key_of(object);
        json_set(is_dpu ? reading->incomplete_dpus : reading->incomplete_devices, key,
                 resource_new_object(resource, resource_namespace(object), resource_name(object)));
        return;
    }
    if (serial)
        json_set(object, "spec", json_of("serialNumber", json_text(serial)));
    take_whole(resource, object, reading->fleet);
}

static void add_by_name(Listings *listings, const Resource *resource, const char *namespace, const char *name)
{
    listings_add(listings, (WatchScope){resource, namespace, "metadata.name", name});
}

static void add_incomplete(Listings *listings, const Resource *resource, Json *objects)
{
    if (json_length(objects) > MOST_READ_SINGLY) {
        listings_add_as(listings, (WatchScope){resource}, LISTING_FROM_CACHE);
        return;
    }
    JSON_FOREACH_MEMBER (key, object, objects)
        add_by_name(listings, resource, resource_namespace(object), resource_name(object));
}

bool card_objects_read_all(Kube *kube, Fleet *fleet, GError **error)
{
    g_autoptr(GHashTable) recorded = table_new(NULL), serials = table_new(g_free);
    FLEET_FOREACH (const FleetNode, node, fleet, KIND_NODE) {
        CARD_FOREACH (card, node) {
            if (card->recorded)
                g_hash_table_add(recorded, card_dpu_name(node, card->serial));
            /* A node that a BMC has refused waits for a change of its devices' specs. */
            if (!node->slot.bmc_inputs)
                g_hash_table_insert(serials, card_device_name(card->serial), g_strdup(card->serial));
        }
    }

    g_autoptr(Json) dpus = json_map(), devices = json_map();
    Reading reading = {fleet, recorded, serials, dpus, devices};
    g_autoptr(Listings) metadata = listings_new(kube, take_metadata, &reading);
    listings_add_as(metadata, (WatchScope){&RESOURCE_DPU, .metadata_only = true}, LISTING_FROM_CACHE);
    listings_add_as(metadata, (WatchScope){&RESOURCE_DPU_DEVICE, .metadata_only = true}, LISTING_FROM_CACHE);
    if (!listings_await(metadata, error))
        return false;

    g_autoptr(Listings) whole = listings_new(kube, take_whole, fleet);
    add_incomplete(whole, &RESOURCE_DPU, dpus);
    add_incomplete(whole, &RESOURCE_DPU_DEVICE, devices);
    return listings_await(whole, error);
}

static void add_card(Listings *listings, const Fleet *fleet, const FleetNode *node, const Card *card)
{
    g_autofree char *dpu = card_dpu_name(node, card->serial);
    g_autofree char *device = card_device_name(card->serial);
    g_autoptr(GHashTable) namespaces = g_hash_table_new(g_str_hash, g_str_equal);
    g_hash_table_add(namespaces, (char *)fleet->namespace);
    FLEET_FOREACH (const DpuSet, set, fleet, KIND_SET)
        g_hash_table_add(namespaces, set->group.object.namespace);
    TABLE_FOREACH (const char, namespace, namespaces) {
        add_by_name(listings, &RESOURCE_DPU, namespace, dpu);
        add_by_name(listings, &RESOURCE_DPU_DEVICE, namespace, device);
    }
}

bool card_objects_read_some(Kube *kube, Fleet *fleet, bool (*is_wanted)(const Card *card), GError **error)
{
    size_t count = 0;
    FLEET_FOREACH (const FleetNode, node, fleet, KIND_NODE)
        CARD_FOREACH (card, node)
            count += is_wanted(card);
    if (count > MOST_READ_SINGLY)
        return card_objects_read_all(kube, fleet, error);

    g_autoptr(Listings) listings = listings_new(kube, take_whole, fleet);
    FLEET_FOREACH (const FleetNode, node, fleet, KIND_NODE)
        CARD_FOREACH (card, node)
            if (is_wanted(card))
                add_card(listings, fleet, node, card);
    return listings_await(listings, error);
}
