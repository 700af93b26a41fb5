/* SPDX-License-Identifier: Apache-2.0 */
#include "coordinator/render/grants.h"

#include "coordinator/model/zero_trust.h"

#define TARGET_ROLE "refit:target:"

static char *target_role(const char *target)
{
    const char *name = strchr(target, '/') ? strchr(target, '/') + 1 : target;
    return g_strdup_printf("%.*s" TARGET_ROLE "%s", (int)(name - target), target, name);
}

/* The target's name, if ROLE is for one alone; else NULL. */
static const char *target_of_role(const char *role)
{
    const char *name = strchr(role, '/') ? strchr(role, '/') + 1 : role;
    return g_str_has_prefix(name, TARGET_ROLE) ? name + strlen(TARGET_ROLE) : NULL;
}

/* Takes TEXT, which may be NULL. */
static void add_once(GPtrArray *array, char *text)
{
    if (text && !array_has_string(array, text))
        g_ptr_array_add(array, text);
    else
        g_free(text);
}

static bool is_as_wanted(const ReadGrant *grant, const GPtrArray *names)
{
    return grant && !grant->altered && array_strings_equal(grant->names, names);
}

/* Takes BODY. RBAC's objects can be made by a replacement, which also takes back one whose label has been removed. */
static void replace(Fleet *fleet, Writer *writer, Kind kind, const ReadGrant *present, Json *body)
{
    const char *problem = writer_problem(writer, kind, resource_namespace(body), resource_name(body));
    if (problem)
        str_take(&fleet->grants.problem,
                 g_strdup_printf("cannot write %s %s: %s", kind_resource(kind)->kind, resource_name(body), problem));
    json_set(json_at(body, "metadata"), "resourceVersion", present ? json_text(present->object.version) : NULL);
    writer_replace(writer, kind, body);
}

/* Returns whether the role is as it should be. */
static bool write_role(Fleet *fleet, Writer *writer, const char *key, GPtrArray *names)
{
    const ReadGrant *present = table_get(fleet->grants.roles, key);
    g_ptr_array_sort(names, compare_strings);
    if (is_as_wanted(present, names))
        return true;
    replace(fleet, writer, strchr(key, '/') ? KIND_ROLE : KIND_CLUSTER_ROLE, present, grant_role_object(key, names));
    return false;
}

/* What has been rendered for GROUP, as far as objects of KIND are concerned. */
static GPtrArray *list_targets(const Fleet *fleet, const Group *group, Kind kind)
{
    GPtrArray *names = array_new(g_free);
    add_once(names, g_strdup(group->rendered));
    FLEET_FOREACH (const Object, object, fleet, kind) {
        g_autoptr(Json) json = object->inputs ? NULL : object_json(object);
        if (str_equal(resource_annotation(json, ANNOTATION_RENDERED_FOR), group->object.key))
            add_once(names, g_strdup(object->name));
    }
    return names;
}

/* The targets that GROUP's object names. A copy of another's manifest names that one's, so they prove nothing alone. */
static Json *list_claimed_targets(const Group *group)
{
    g_autoptr(Json) history = json_parse(resource_annotation(group->json, ANNOTATION_HISTORY), NULL);
    Json *names = json_list();
    JSON_FOREACH (name, history)
        json_add_once(names, json_as_string(name));
    json_add_once(names, group->target);
    return names;
}

/* A pool that has been taken over goes on with what upstream's controller rendered for it. */
static void add_upstreams_targets(const Fleet *fleet, const Pool *pool, GPtrArray *names)
{
    g_autoptr(Json) claimed = list_claimed_targets(&pool->group);
    g_autofree char *prefix = g_strconcat("rendered-", pool->group.object.name, "-", NULL);
    JSON_FOREACH (item, claimed) {
        const char *name = json_as_string(item);
        g_autoptr(Json) json = g_str_has_prefix(name, prefix) && !strchr(name + strlen(prefix), '-')
                                   ? object_json(fleet_get(fleet, KIND_MACHINE_CONFIG, NULL, name))
                                   : NULL;
        if (json && !resource_annotation(json, ANNOTATION_RENDERED_FOR))
            add_once(names, g_strdup(name));
    }
}

/* Sets with equal targets share the Secret, which says only which of them was first. A card may still run it. */
static void add_shared_targets(const Fleet *fleet, const DpuSet *set, const ReadGrant *role, GPtrArray *names)
{
    ARRAY_FOREACH (const char, name, role && !role->altered ? role->names : NULL)
        if (g_str_has_prefix(name, "dpu-") && fleet_get(fleet, KIND_TARGET, fleet->target_namespace, name))
            add_once(names, g_strdup(name));

    /* The first release kept no such record, and has let every node read these. */
    g_autoptr(Json) claimed = !role && fleet_is_bridged(fleet) ? list_claimed_targets(&set->group) : NULL;
    g_autofree char *neighbours = g_strconcat(set->group.object.namespace, "/", NULL);
    JSON_FOREACH (name, claimed) {
        g_autoptr(Json) json =
            object_json(fleet_get(fleet, KIND_TARGET, fleet->target_namespace, json_as_string(name)));
        if (g_str_has_prefix(resource_annotation(json, ANNOTATION_RENDERED_FOR) ?: "", neighbours))
            add_once(names, g_strdup(json_as_string(name)));
    }
}

static bool write_pool_roles(Fleet *fleet, Writer *writer, const Pool *pool)
{
    g_autoptr(GPtrArray) configs = list_targets(fleet, &pool->group, KIND_MACHINE_CONFIG);
    add_upstreams_targets(fleet, pool, configs);
    g_autoptr(GPtrArray) secrets = g_ptr_array_new();
    ARRAY_FOREACH (char, name, configs)
        if (fleet_get(fleet, KIND_TARGET, fleet->target_namespace, name))
            g_ptr_array_add(secrets, name);
    g_autofree char *for_configs = grant_group_role(NULL, &pool->group);
    g_autofree char *for_secrets = grant_group_role(fleet->target_namespace, &pool->group);
    bool needs_secrets = secrets->len || table_get(fleet->grants.roles, for_secrets);
    bool written = write_role(fleet, writer, for_configs, configs);
    return (!needs_secrets || write_role(fleet, writer, for_secrets, secrets)) && written;
}

static bool write_set_role(Fleet *fleet, Writer *writer, const DpuSet *set)
{
    g_autofree char *key = grant_group_role(fleet->target_namespace, &set->group);
    g_autoptr(GPtrArray) names = list_targets(fleet, &set->group, KIND_TARGET);
    add_shared_targets(fleet, set, table_get(fleet->grants.roles, key), names);
    for (size_t i = 0, count = names->len; i < count; i++)
        if (!g_str_has_suffix(names->pdata[i], ADOPT_SUFFIX))
            add_once(names, g_strconcat(names->pdata[i], ADOPT_SUFFIX, NULL));
    return write_role(fleet, writer, key, names);
}

static bool write_target_role(Fleet *fleet, Writer *writer, const char *key)
{
    g_autoptr(GPtrArray) names = g_ptr_array_new();
    g_ptr_array_add(names, (char *)target_of_role(key));
    return write_role(fleet, writer, key, names);
}

static bool write_roles(Fleet *fleet, Writer *writer)
{
    bool written = true;
    FLEET_FOREACH (const Pool, pool, fleet, KIND_POOL)
        written = write_pool_roles(fleet, writer, pool) && written;
    FLEET_FOREACH (const DpuSet, set, fleet, KIND_SET)
        written = write_set_role(fleet, writer, set) && written;
    TABLE_FOREACH (const ReadGrant, role, fleet->grants.roles)
        if (target_of_role(role->object.key))
            written = write_target_role(fleet, writer, role->object.key) && written;
    return written;
}

/* Under zero trust a node's word that it has a card counts for nothing. */
static bool follows_set(const Card *card)
{
    const Group *set = card->set ? &card->set->group : NULL;
    return set && !card->contested &&
           (card->host_is_named || !(zero_trust_is_target(set->target) || zero_trust_is_target(set->rendered)));
}

static GPtrArray *list_own_roles(const Fleet *fleet, const FleetNode *node)
{
    GPtrArray *roles = array_new(g_free);
    if (node->pool && !node->conflicting_pool) {
        g_autofree char *for_secrets = grant_group_role(fleet->target_namespace, &node->pool->group);
        add_once(roles, grant_group_role(NULL, &node->pool->group));
        if (table_get(fleet->grants.roles, for_secrets) && !node->pool->withholds_secrets)
            add_once(roles, g_steal_pointer(&for_secrets));
    }
    CARD_FOREACH (card, node)
        add_once(roles, follows_set(card) ? grant_group_role(fleet->target_namespace, &card->set->group) : NULL);
    return roles;
}

/* What the node says that it runs or is to run. */
static GPtrArray *list_named_targets(const Fleet *fleet, const FleetNode *node)
{
    GPtrArray *targets = array_new(g_free);
    char *const *annotations = node->object->annotations;
    const char *const configs[] = {annotations[ANNOTATION_CURRENT_CONFIG], annotations[ANNOTATION_DESIRED_CONFIG]};
    for (size_t i = 0; i < G_N_ELEMENTS(configs); i++) {
        add_once(targets, g_strdup(configs[i]));
        add_once(targets, configs[i] ? resource_key(fleet->target_namespace, configs[i]) : NULL);
    }
    CARD_FOREACH (card, node) {
        add_once(targets, card_target_secret(card->current));
        add_once(targets, card_target_secret(card->desired));
    }
    return targets;
}

static const char *find_covering(const Grants *grants, const GPtrArray *roles, const char *target)
{
    ARRAY_FOREACH (const char, role, roles)
        if (grants_role_covers(grants, role, target))
            return role;
    return NULL;
}

/* Of what NODE names, all that it may keep. While it leaves a group, that is fixed: it could otherwise stay in that
 * group's role for ever, by naming one of its targets after the other. */
static GPtrArray *list_kept_targets(Fleet *fleet, const FleetNode *node, const GPtrArray *bound, GPtrArray *own)
{
    GPtrArray *named = list_named_targets(fleet, node);
    bool leaves = false;
    ARRAY_FOREACH (const char, role, bound)
        leaves |= !target_of_role(role) && !array_has_string(own, role);
    GPtrArray *on_leaving = table_get(fleet->grants.leaving, node->name);
    if (!leaves)
        g_hash_table_remove(fleet->grants.leaving, node->name);
    else if (!on_leaving)
        g_hash_table_insert(fleet->grants.leaving, g_strdup(node->name), g_ptr_array_ref(named));
    for (unsigned i = named->len; leaves && on_leaving && i > 0; i--)
        if (!array_has_string(on_leaving, named->pdata[i - 1]))
            g_ptr_array_remove_index(named, i - 1);
    return named;
}

/* The roles that NODE should be bound to. BOUND are those that it is. */
static GPtrArray *list_due_roles(Fleet *fleet, const FleetNode *node, GPtrArray *bound)
{
    g_autoptr(GPtrArray) own = list_own_roles(fleet, node);
    g_autoptr(GPtrArray) kept = list_kept_targets(fleet, node, bound, own);
    GPtrArray *due = array_new(g_free);
    array_add_copies(due, own);
    ARRAY_FOREACH (const char, target, kept) {
        const char *old = find_covering(&fleet->grants, bound, target);
        if (!old)
            continue;
        char *new = g_strdup(find_covering(&fleet->grants, own, target)) ?: target_role(target);
        /* The old right ends only once the new one is in place. */
        add_once(due, array_has_string(bound, new) ? NULL : g_strdup(old));
        add_once(due, new);
    }
    return due;
}

static bool is_bound_as_due(Fleet *fleet, const FleetNode *node)
{
    g_autoptr(GPtrArray) bound = grants_roles_of(&fleet->grants, node->name);
    g_autoptr(GPtrArray) due = list_due_roles(fleet, node, bound);
    g_ptr_array_sort(bound, compare_strings);
    g_ptr_array_sort(due, compare_strings);
    return array_strings_equal(bound, due);
}

static Kind binding_kind(const char *role)
{
    return strchr(role, '/') ? KIND_ROLE_BINDING : KIND_CLUSTER_ROLE_BINDING;
}

static bool write_binding(Fleet *fleet, Writer *writer, const char *role, int shard, const GPtrArray *nodes)
{
    g_autofree char *key = g_strdup_printf("%s:%d", role, shard);
    const ReadGrant *present = fleet_get(fleet, binding_kind(role), NULL, key);
    /* The server takes no binding to a role that does not exist. */
    if (!table_get(fleet->grants.roles, role))
        return target_of_role(role) && write_target_role(fleet, writer, role);
    if (is_as_wanted(present, nodes))
        return true;
    replace(fleet, writer, binding_kind(role), present, grant_binding_object(role, shard, nodes));
    return false;
}

/* NODES are the shard's. Returns whether its bindings are as they should be. */
static bool write_shard(Fleet *fleet, Writer *writer, int shard, GPtrArray *nodes)
{
    g_autoptr(GHashTable) wanted = table_new(g_ptr_array_unref);
    g_ptr_array_sort(nodes, compare_by_first_string);
    ARRAY_FOREACH (const FleetNode, node, nodes) {
        g_autoptr(GPtrArray) bound = grants_roles_of(&fleet->grants, node->name);
        g_autoptr(GPtrArray) due = list_due_roles(fleet, node, bound);
        ARRAY_FOREACH (const char, role, due) {
            if (!table_get(wanted, role))
                g_hash_table_insert(wanted, g_strdup(role), g_ptr_array_new());
            g_ptr_array_add(table_get(wanted, role), node->name);
        }
    }
    bool written = true;
    MAP_FOREACH (const GPtrArray, role, names, wanted)
        written = write_binding(fleet, writer, role, shard, names) && written;
    ARRAY_FOREACH (const ReadGrant, binding, fleet->grants.bindings[shard]) {
        if (table_get(wanted, binding->role))
            continue;
        writer_delete(writer, binding_kind(binding->role), &binding->object);
        written = false;
    }
    return written;
}

static void write_bindings(Fleet *fleet, Writer *writer)
{
    Grants *grants = &fleet->grants;
    g_autoptr(GPtrArray) shards = array_new(g_ptr_array_unref);
    for (int shard = 0; shard < GRANT_SHARDS; shard++)
        g_ptr_array_add(shards, g_ptr_array_new());
    FLEET_FOREACH (FleetNode, node, fleet, KIND_NODE) {
        int shard = grant_shard_of(node->name);
        if (grants->shards_due & 1U << shard)
            g_ptr_array_add(shards->pdata[shard], node);
    }
    for (int shard = 0; shard < GRANT_SHARDS; shard++)
        if (grants->shards_due & 1U << shard && write_shard(fleet, writer, shard, shards->pdata[shard]))
            grants->shards_due &= ~(1U << shard);
}

/* Deletes unused roles, and the wide read access that has bridged an upgrade. Returns whether there were none. */
static bool sweep(Fleet *fleet, Writer *writer)
{
    bool clean = true;
    g_autoptr(GHashTable) needed = table_new(NULL);
    GROUP_KIND_FOREACH (kind) {
        FLEET_FOREACH (const Group, group, fleet, kind) {
            g_hash_table_add(needed, grant_group_role(NULL, group));
            g_hash_table_add(needed, grant_group_role(fleet->target_namespace, group));
        }
    }
    /* The bindings come first. */
    for (Kind kind = KIND_CLUSTER_ROLE_BINDING; kind <= KIND_ROLE; kind++) {
        FLEET_FOREACH (const ReadGrant, grant, fleet, kind) {
            if (grant->role)
                g_hash_table_add(needed, g_strdup(grant->role));
            if (grant->role ? grant->shard != NO_SHARD : g_hash_table_contains(needed, grant->object.key))
                continue;
            writer_delete(writer, kind, &grant->object);
            clean = false;
        }
    }
    return clean;
}

void grants_write(Fleet *fleet, Writer *writer)
{
    Grants *grants = &fleet->grants;
    g_clear_pointer(&grants->problem, g_free);
    if (grants->roles_due)
        grants->roles_due = !write_roles(fleet, writer);
    TABLE_FOREACH (const char, name, grants->unchecked) {
        const FleetNode *node = fleet_node(fleet, name);
        uint32_t bit = 1U << grant_shard_of(name);
        if (!node)
            g_hash_table_remove(grants->leaving, name);
        if (!node || (!(grants->shards_due & bit) && !is_bound_as_due(fleet, node)))
            grants->shards_due |= bit;
    }
    g_hash_table_remove_all(grants->unchecked);
    if (grants->shards_due)
        write_bindings(fleet, writer);
    if (grants->sweep_due && !grants->roles_due && !grants->shards_due)
        grants->sweep_due = !sweep(fleet, writer);
}
