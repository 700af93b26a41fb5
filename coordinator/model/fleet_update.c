/* SPDX-License-Identifier: Apache-2.0 */
/* Takes each changed object into the fleet, and notes what has to be worked out again. */
#include "common/config/host_config.h"
#include "common/util/digest.h"
#include "coordinator/model/fleet_cards.h"

static Labels *pick_annotations(const Fleet *fleet, Json *node)
{
    g_autoptr(Json) picked = json_map();
    JSON_FOREACH_MEMBER (key, unused, fleet->annotation_keys)
        json_set(picked, key, json_ref(json_at(node, "metadata", "annotations", key)));
    return labels_new(picked);
}

static char *describe_cards(const FleetNode *node)
{
    GString *text = g_string_new(node->inventory ? "known" : "");
    CARD_FOREACH (card, node)
        g_string_append_printf(text, " %s %s %d", card->serial, card->address ?: "", card->present);
    return g_string_free(text, false);
}

/* Whether OBJECT and the parts that were taken out of it say nothing new of NODE, as after a heartbeat. */
static bool is_unchanged(const FleetNode *node, const Node *object, const Labels *annotations, const char *inventory)
{
    g_autofree char *known = compact_text_expand(node->inventory);
    return node_equal(node->object, object) && labels_equal(node->annotations, annotations) &&
           node->annotation_keys == json_length(node->fleet->annotation_keys) && str_equal(known, inventory);
}

static void index_hooks(Fleet *fleet, FleetNode *node, bool listed)
{
    g_autofree char *subject = node->object->annotations[ANNOTATION_HOOKS] ? hook_subject(node->name) : NULL;
    index_set(fleet->nodes_by_subject, subject, node, listed);
}

static void leave_indexes(Fleet *fleet, FleetNode *node)
{
    fleet_unassign(fleet, node);
    fleet_cards_remove_node(fleet, node);
    index_hooks(fleet, node, false);
}

static void remove_node(Fleet *fleet, const char *name)
{
    FleetNode *node = fleet_node(fleet, name);
    requests_follow_node(fleet, name, node, NULL);
    fleet->may_have_orphans = true;
    if (node)
        leave_indexes(fleet, node);
    g_hash_table_remove(fleet->objects[KIND_NODE], name);
}

static FleetChange update_node(Fleet *fleet, const char *name, Json *json)
{
    FleetNode *node = fleet_node(fleet, name);
    g_autoptr(Node) object = node_new(json);
    g_autoptr(Labels) annotations = pick_annotations(fleet, json);
    g_autoptr(GRefString) inventory = g_steal_pointer(&object->annotations[ANNOTATION_INVENTORY]);
    if (node && is_unchanged(node, object, annotations, inventory)) {
        str_take(&node->object->version, g_steal_pointer(&object->version));
        return CHANGE_NONE;
    }

    requests_follow_node(fleet, name, node, object);
    g_autofree char *cards_before = node ? describe_cards(node) : NULL;
    fleet->may_have_orphans |= !node || !labels_equal(node->object->labels, object->labels);
    if (node)
        leave_indexes(fleet, node);
    else
        g_hash_table_insert(fleet->objects[KIND_NODE], g_strdup(name), node = g_new0(FleetNode, 1));

    fleet_node_set(node, g_steal_pointer(&object));
    node->fleet = fleet;
    node->inventory = inventory ? compact_text_new(inventory, &fleet->samples[KIND_NODE]) : NULL;
    node->annotations = g_steal_pointer(&annotations);
    node->annotation_keys = json_length(fleet->annotation_keys);
    fleet_cards_add_node(fleet, node);
    index_hooks(fleet, node, true);
    fleet_unassign(fleet, node);
    g_autofree char *cards = describe_cards(node);
    fleet->may_have_orphans |= !str_equal(cards, cards_before);
    return CHANGE_STATE;
}

static Object *ensure_object(Fleet *fleet, Kind kind, const char *key)
{
    Object *object = table_get(fleet->objects[kind], key);
    if (!object) {
        object = g_malloc0(kind == KIND_POOL     ? sizeof(Pool)
                           : kind == KIND_POLICY ? sizeof(FleetPolicy)
                           : kind == KIND_SET    ? sizeof(DpuSet)
                                                 : sizeof(Object));
        object->key = g_strdup(key);
        g_hash_table_insert(fleet->objects[kind], object->key, object);
    }
    return object;
}

static void update_card_object(Fleet *fleet, Kind kind, const char *key, Json *json)
{
    Object *object = json ? ensure_object(fleet, kind, key) : table_get(fleet->objects[kind], key);
    g_autoptr(Json) before = object_json(object);
    if (json)
        object_set_compact(object, key, json, STRV(LABEL_NODE, LABEL_PCI_ADDRESS, LABEL_SET_NAME),
                           &fleet->samples[kind]);
    fleet_cards_follow_object(fleet, kind, object, before, json);
    if (!json)
        g_hash_table_remove(fleet->objects[kind], key);
}

static void index_job(Fleet *fleet, Object *job, bool listed)
{
    const char *subject = labels_get(job->labels, LABEL_SUBJECT);
    index_set(fleet->jobs_by_subject, subject, job, listed);
    INDEX_FOREACH (FleetNode, node, fleet->nodes_by_subject, subject)
        fleet_unassign(fleet, node);
}

/* Of a Job, only how it has ended matters. */
static void update_job(Fleet *fleet, const char *key, Json *json)
{
    Object *job = table_get(fleet->objects[KIND_JOB], key);
    if (job)
        index_job(fleet, job, false);
    if (!json) {
        g_hash_table_remove(fleet->objects[KIND_JOB], key);
        return;
    }
    g_autoptr(Json) trimmed = json_of("metadata", json_ref(json_at(json, "metadata")), "status",
                                      json_of("conditions", json_ref(json_at(json, "status", "conditions"))));
    job = ensure_object(fleet, KIND_JOB, key);
    object_set_compact(job, key, trimmed, STRV(LABEL_SUBJECT), &fleet->samples[KIND_JOB]);
    index_job(fleet, job, true);
}

static void update_slots(Fleet *fleet, Json *ledger)
{
    g_autoptr(Json) before = fleet->slots;
    fleet->slots = ledger_slots(ledger);
    JSON_FOREACH_MEMBER (name, entry, before)
        if (!json_at(fleet->slots, name))
            fleet_unassign(fleet, fleet_node(fleet, name));
    JSON_FOREACH_MEMBER (name, entry, fleet->slots)
        if (!json_at(before, name))
            fleet_unassign(fleet, fleet_node(fleet, name));
}

static void update_grant(Fleet *fleet, Kind kind, const char *key, Json *json)
{
    Grants *grants = &fleet->grants;
    bool is_binding = kind <= KIND_ROLE_BINDING;
    ReadGrant *before = g_hash_table_lookup(fleet->objects[kind], key);
    if (!is_binding && !(before && json))
        grants->shards_due = UINT32_MAX;
    if (before)
        grants_index(grants, before, false);
    g_hash_table_remove(fleet->objects[kind], key);
    if (json) {
        ReadGrant *grant = grant_new(key, json, is_binding);
        g_hash_table_insert(fleet->objects[kind], grant->object.key, grant);
        grants_index(grants, grant, true);
    }
    TABLE_FOREACH (const char, name, grants->waiting)
        fleet_unassign(fleet, fleet_node(fleet, name));
    g_hash_table_remove_all(grants->waiting);
}

static FleetChange update_signing_keys(Fleet *fleet, Json *secret)
{
    /* The versions of Secrets' values are made with the key. */
    bool is_input = table_size(fleet->objects[KIND_HOST_CONFIG]) &&
                    !json_object_equal(json_at(fleet->signing_keys, "key"), json_at(secret, "data", "key"));
    json_take(&fleet->signing_keys, json_ref(json_at(secret, "data")));
    fleet->reassign = true;
    fleet->unsettled |= is_input;
    return is_input ? CHANGE_INPUT : CHANGE_STATE;
}

/* What a user writes and a render reads. Our own writes to an object must not count, or each would restart --settle. */
static char *digest_inputs(Kind kind, Json *json)
{
    if (kind == KIND_PAYLOAD) {
        g_autoptr(Json) read = json_of("data", json_ref(json_at(json, "data")), "label",
                                       json_ref(json_at(json, "metadata", "labels", LABEL_HOST_SECRET)));
        return digest_of_json(read, 32);
    }
    if (kind < KIND_MACHINE_CONFIG || kind > KIND_FLAVOR ||
        (kind != KIND_HOST_CONFIG && object_is_rendered(resource_name(json), json)))
        return NULL;
    g_autoptr(Json) inputs = json_of(
        "spec", json_ref(kind == KIND_POOL ? json_at(json, "spec", "machineConfigSelector") : json_at(json, "spec")));
    /* These decide whether a pool may have Secrets. */
    if (kind == KIND_POOL) {
        json_set(inputs, "nodeSelector", json_ref(json_at(json, "spec", "nodeSelector")));
        json_set(inputs, "trusts", json_text(resource_annotation(json, ANNOTATION_TRUST_LABELS)));
    }
    if (kind == KIND_MACHINE_CONFIG || kind == KIND_HOST_CONFIG)
        json_set(inputs, "labels", json_ref(json_at(json, "metadata", "labels")));
    STRV_FOREACH (annotation, STRV(ANNOTATION_SHA256, ANNOTATION_NIC_FIRMWARE, ANNOTATION_ADOPT, ANNOTATION_TAKE_RSHIM,
                                   ANNOTATION_PAYLOAD_SECRET))
        json_set(inputs, annotation, json_text(resource_annotation(json, annotation)));
    return digest_of_json(inputs, 32);
}

/* A digest of all in a pool, a policy or a DPUSet that bears on its nodes, which most of its status does not. */
static char *digest_for_nodes(Kind kind, const Object *object)
{
    if (!object || (kind != KIND_POOL && kind != KIND_POLICY && kind != KIND_SET))
        return NULL;
    Json *json = kind == KIND_POLICY ? ((const FleetPolicy *)object)->json : ((const Group *)object)->json;
    Json *surge = json_at(json, "status", "rollout", "surge");
    g_autoptr(Json) parts =
        json_of("spec", json_ref(json_at(json, "spec")), "metadata", json_ref(json_at(json, "metadata")), "deleting",
                json_flag(object->deleting), "new", json_ref(json_at(surge, "newNodes")), "leaving",
                json_ref(json_at(surge, "leavingNodes")));
    return digest_of_json(parts, 32);
}

/* Pools, policies and DPUSets are few, so they stay parsed. Each of their structs starts with its Object. */
static void parse(Kind kind, Object *object)
{
    if (kind == KIND_POOL)
        pool_read((Pool *)object);
    else if (kind == KIND_POLICY)
        fleet_policy_read((FleetPolicy *)object);
    else if (kind == KIND_SET)
        dpu_set_read((DpuSet *)object);
}

static FleetChange update_object(Fleet *fleet, Kind kind, const char *key, Json *json)
{
    Object *object = table_get(fleet->objects[kind], key);
    g_autofree char *inputs = json ? digest_inputs(kind, json) : NULL;
    bool is_input = !str_equal(inputs, object ? object->inputs : NULL);
    bool target_came_or_went = (kind == KIND_TARGET || kind == KIND_MACHINE_CONFIG) && !object != !json;
    g_autofree char *digest_before = digest_for_nodes(kind, object);

    object = json ? ensure_object(fleet, kind, key) : NULL;
    if (object) {
        object_set(object, key, json, kind != KIND_TARGET && (kind != KIND_MACHINE_CONFIG || inputs));
        object->inputs = g_steal_pointer(&inputs);
        parse(kind, object);
    } else {
        g_hash_table_remove(fleet->objects[kind], key);
    }

    g_autofree char *digest = digest_for_nodes(kind, object);
    fleet->reassign |= target_came_or_went || !str_equal(digest, digest_before);
    fleet->unsettled |= is_input;
    return is_input ? CHANGE_INPUT : CHANGE_STATE;
}

static bool is_for_hosts(Json *secret)
{
    return json_at(secret, "data", "payload") || json_at(secret, "metadata", "labels", LABEL_HOST_SECRET);
}

static void unassign_maintained_node(Fleet *fleet, const char *key, Json *json)
{
    g_autoptr(Json) before = object_json(table_get(fleet->objects[KIND_MAINTENANCE], key));
    fleet_unassign(fleet, fleet_node(fleet, json_string_at(before, "spec", "dpuNodeName")));
    fleet_unassign(fleet, fleet_node(fleet, json_string_at(json, "spec", "dpuNodeName")));
}

static FleetChange follow_node(Fleet *fleet, const char *name, Json *json)
{
    if (!json)
        remove_node(fleet, name);
    else if (update_node(fleet, name, json) == CHANGE_NONE)
        return CHANGE_NONE;
    fleet_cards_follow_name(fleet, name);
    return CHANGE_STATE;
}

FleetChange fleet_update(Fleet *fleet, Kind kind, const char *key, Json *json)
{
    static const char node_lease[] = REMEDIATION_NAMESPACE "/" REMEDIATION_LEASE_PREFIX;
    switch (kind) {
    case KIND_NODE:
        return follow_node(fleet, key, json);
    case KIND_SIGNING_KEYS:
        return update_signing_keys(fleet, json);
    case KIND_PAYLOAD:
        return update_object(fleet, kind, key, is_for_hosts(json) ? json : NULL);
    case KIND_DPU:
    case KIND_DEVICE:
        update_card_object(fleet, kind, key, json);
        return CHANGE_STATE;
    case KIND_JOB:
        update_job(fleet, key, json);
        return CHANGE_STATE;
    case KIND_REQUEST:
        requests_update(fleet, key, json);
        return CHANGE_STATE;
    case KIND_CLUSTER_ROLE_BINDING ... KIND_ROLE:
        update_grant(fleet, kind, key, json);
        return CHANGE_STATE;
    case KIND_LEDGER:
        update_slots(fleet, json);
        break;
    case KIND_REMEDIATION:
        if (g_str_has_prefix(key, node_lease))
            fleet_unassign(fleet, fleet_node(fleet, key + strlen(node_lease)));
        break;
    case KIND_MAINTENANCE:
        unassign_maintained_node(fleet, key, json);
        break;
    case KIND_POLICY:
        JSON_FOREACH_MEMBER (name, value, json_at(json, "spec", "nodeMetadata", "annotations"))
            json_set(fleet->annotation_keys, name, json_flag(true));
        break;
    default:
        break;
    }
    return update_object(fleet, kind, key, json);
}

void fleet_update_protected(Fleet *fleet, const char *policy, const char *key, Json *json)
{
    Protected *protected = fleet_protected(fleet, policy);
    fleet_unassign(fleet, fleet_node(fleet, table_get(protected->nodes_by_pod, key)));
    protected_update(protected, key, json);
    fleet_unassign(fleet, fleet_node(fleet, table_get(protected->nodes_by_pod, key)));
}
