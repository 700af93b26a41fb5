/* SPDX-License-Identifier: Apache-2.0 */
#include "coordinator/model/fleet.h"

#include "common/util/digest.h"

static void object_free(Object *object)
{
    object_done(object);
    g_free(object);
}

static const struct {
    const Resource *resource;
    GDestroyNotify free; /* NULL for a plain Object */
} kinds[KIND_COUNT] = {
    [KIND_NODE] = {&RESOURCE_NODE, (GDestroyNotify)fleet_node_free},
    [KIND_LEDGER] = {&RESOURCE_CONFIG_MAP},
    [KIND_MACHINE_CONFIG] = {&RESOURCE_MACHINE_CONFIG},
    [KIND_HOST_CONFIG] = {&RESOURCE_HOST_CONFIG},
    [KIND_POOL] = {&RESOURCE_POOL, (GDestroyNotify)pool_free},
    [KIND_POLICY] = {&RESOURCE_POLICY, (GDestroyNotify)fleet_policy_free},
    [KIND_SET] = {&RESOURCE_DPU_SET, (GDestroyNotify)dpu_set_free},
    [KIND_BFB] = {&RESOURCE_BFB},
    [KIND_FLAVOR] = {&RESOURCE_DPU_FLAVOR},
    [KIND_DPU] = {&RESOURCE_DPU},
    [KIND_DEVICE] = {&RESOURCE_DPU_DEVICE},
    [KIND_MAINTENANCE] = {&RESOURCE_DPU_MAINTENANCE},
    [KIND_TARGET] = {&RESOURCE_SECRET},
    [KIND_PAYLOAD] = {&RESOURCE_SECRET},
    [KIND_SIGNING_KEYS] = {&RESOURCE_SECRET},
    [KIND_JOB] = {&RESOURCE_JOB},
    [KIND_REMEDIATION] = {&RESOURCE_LEASE},
    [KIND_REQUEST] = {&RESOURCE_NODE_MAINTENANCE, (GDestroyNotify)request_free},
    [KIND_OPERATOR_CONFIG] = {&RESOURCE_OPERATOR_CONFIG},
    [KIND_CLUSTER_ROLE_BINDING] = {&RESOURCE_CLUSTER_ROLE_BINDING, (GDestroyNotify)grant_free},
    [KIND_ROLE_BINDING] = {&RESOURCE_ROLE_BINDING, (GDestroyNotify)grant_free},
    [KIND_CLUSTER_ROLE] = {&RESOURCE_CLUSTER_ROLE, (GDestroyNotify)grant_free},
    [KIND_ROLE] = {&RESOURCE_ROLE, (GDestroyNotify)grant_free},
};

static bool is_grant(Kind kind)
{
    return kind >= KIND_CLUSTER_ROLE_BINDING && kind <= KIND_ROLE;
}

const Resource *kind_resource(Kind kind)
{
    return kinds[kind].resource;
}

WatchScope fleet_scope(const Fleet *fleet, Kind kind)
{
    const char *name = kind == KIND_LEDGER ? LEDGER_NAME : kind == KIND_SIGNING_KEYS ? SIGNING_SECRET_NAME : NULL;
    bool is_own = name || kind == KIND_PAYLOAD || kind == KIND_JOB;
    bool is_about_targets = kind == KIND_TARGET || kind == KIND_ROLE || kind == KIND_ROLE_BINDING;
    return (WatchScope){.resource = kind_resource(kind),
                        .namespace = is_about_targets           ? fleet->target_namespace
                                     : kind == KIND_REMEDIATION ? REMEDIATION_NAMESPACE
                                     : is_own                   ? fleet->namespace
                                                                : NULL,
                        .field = name ? "metadata.name" : NULL,
                        .value = name,
                        .labels = kind == KIND_JOB ? LABEL_HOOK
                                  : is_grant(kind) ? LABEL_GRANT
                                                   : NULL,
                        .metadata_only = kind == KIND_TARGET,
                        .may_be_undefined =
                            kind == KIND_HOST_CONFIG || kind == KIND_REQUEST || kind == KIND_OPERATOR_CONFIG};
}

Fleet *fleet_new(const char *namespace, const char *target_namespace)
{
    Fleet *fleet = g_new(Fleet, 1);
    *fleet = (Fleet){namespace,
                     target_namespace,
                     .slot_grace = 5 * MINUTE,
                     .claims = index_new(),
                     .devices = index_new(),
                     .devices_by_discoverer = index_new(),
                     .devices_by_secret = index_new(),
                     .jobs_by_subject = index_new(),
                     .nodes_by_subject = index_new(),
                     .devices_by_host = index_new(),
                     .devices_with_host = index_new(),
                     .unknown_hosts = table_new(NULL),
                     .read_back_queue = table_new(NULL),
                     .protected = table_new(protected_free),
                     .image_problems = table_new(g_free),
                     .default_policy = policy_new(NULL),
                     .slots = json_map(),
                     .cohorts.by_key = g_hash_table_new(g_bytes_hash, g_bytes_equal),
                     .unassigned = table_new(NULL),
                     .dpu_sync_queue = table_new(NULL),
                     .metadata_sync_queue = table_new(NULL),
                     .annotation_keys = json_of(annotation_key(ANNOTATION_NO_SCALE_DOWN), json_flag(true),
                                                ANNOTATION_EXPORTED_TARGETS, json_flag(true))};
    /* An Object lends the table its key. */
    for (Kind kind = 0; kind < KIND_COUNT; kind++)
        fleet->objects[kind] = g_hash_table_new_full(g_str_hash, g_str_equal, kind == KIND_NODE ? g_free : NULL,
                                                     kinds[kind].free ?: (GDestroyNotify)object_free);
    grants_init(&fleet->grants);
    requests_init(&fleet->requests);
    return fleet;
}

void fleet_free(Fleet *fleet)
{
    if (!fleet)
        return;
    FLEET_FOREACH (FleetNode, node, fleet, KIND_NODE)
        cohort_leave(&fleet->cohorts, node);
    for (Kind kind = 0; kind < KIND_COUNT; kind++) {
        g_hash_table_unref(fleet->objects[kind]);
        g_clear_pointer(&fleet->samples[kind], g_ref_string_release);
    }
    grants_done(&fleet->grants);
    requests_done(&fleet->requests);
    json_free(fleet->slots);
    g_hash_table_unref(fleet->cohorts.by_key);
    g_hash_table_unref(fleet->unassigned);
    g_hash_table_unref(fleet->dpu_sync_queue);
    g_hash_table_unref(fleet->metadata_sync_queue);
    g_hash_table_unref(fleet->claims);
    g_hash_table_unref(fleet->devices);
    g_hash_table_unref(fleet->devices_by_discoverer);
    g_hash_table_unref(fleet->devices_by_secret);
    g_hash_table_unref(fleet->jobs_by_subject);
    g_hash_table_unref(fleet->nodes_by_subject);
    g_hash_table_unref(fleet->devices_by_host);
    g_hash_table_unref(fleet->devices_with_host);
    g_hash_table_unref(fleet->unknown_hosts);
    g_hash_table_unref(fleet->read_back_queue);
    g_hash_table_unref(fleet->protected);
    g_hash_table_unref(fleet->image_problems);
    policy_free(fleet->default_policy);
    json_free(fleet->signing_keys);
    json_free(fleet->assumed_versions);
    json_free(fleet->annotation_keys);
    g_free(fleet);
}

void *fleet_get(const Fleet *fleet, Kind kind, const char *namespace, const char *name)
{
    g_autofree char *key = name && namespace ? resource_key(namespace, name) : NULL;
    return name ? g_hash_table_lookup(fleet->objects[kind], key ?: name) : NULL;
}

bool fleet_is_bridged(const Fleet *fleet)
{
    return fleet_get(fleet, KIND_ROLE_BINDING, fleet->target_namespace, BRIDGE_NAME) != NULL;
}

GPtrArray *fleet_list(const Fleet *fleet, Kind kind)
{
    GPtrArray *list = g_ptr_array_new();
    FLEET_FOREACH (void, item, fleet, kind)
        g_ptr_array_add(list, item);
    g_ptr_array_sort(list, compare_by_first_string);
    return list;
}

void fleet_unassign(Fleet *fleet, FleetNode *node)
{
    if (!node)
        return;
    cohort_leave(&fleet->cohorts, node);
    g_hash_table_add(fleet->unassigned, g_strdup(node->name));
}

char *hook_subject(const char *node)
{
    return node ? digest_of_text(node, 16) : NULL;
}

Json *ledger_slots(Json *ledger)
{
    g_autoptr(Json) slots = json_parse(json_string_at(ledger, "data", "slots"), NULL);
    return json_is_object(slots) ? g_steal_pointer(&slots) : json_map();
}

Protected *fleet_protected(Fleet *fleet, const char *policy)
{
    if (!table_get(fleet->protected, policy))
        g_hash_table_insert(fleet->protected, g_strdup(policy), protected_new());
    return table_get(fleet->protected, policy);
}
