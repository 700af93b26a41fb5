/* SPDX-License-Identifier: Apache-2.0 */
#include "coordinator/model/grant.h"

#include "common/kube/resource.h"

#define RBAC_GROUP "rbac.authorization.k8s.io"
#define NODE_USER "system:node:"

void grants_init(Grants *grants)
{
    *grants = (Grants){g_hash_table_new(g_str_hash, g_str_equal), .unchecked = table_new(NULL),
                       .waiting = table_new(NULL), .leaving = table_new(g_ptr_array_unref)};
    for (int shard = 0; shard < GRANT_SHARDS; shard++)
        grants->bindings[shard] = g_ptr_array_new();
}

void grants_done(Grants *grants)
{
    g_hash_table_unref(grants->roles);
    for (int shard = 0; shard < GRANT_SHARDS; shard++)
        g_ptr_array_unref(grants->bindings[shard]);
    g_hash_table_unref(grants->unchecked);
    g_hash_table_unref(grants->waiting);
    g_hash_table_unref(grants->leaving);
    g_free(grants->problem);
}

static const char *name_in(const char *key)
{
    return strchr(key, '/') ? strchr(key, '/') + 1 : key;
}

static Json *new_object(const Resource *in_namespace, const Resource *in_cluster, const char *key)
{
    g_autofree char *namespace = strchr(key, '/') ? g_strndup(key, strcspn(key, "/")) : NULL;
    Json *object = resource_new_object(namespace ? in_namespace : in_cluster, namespace, name_in(key));
    json_set(json_at(object, "metadata"), "labels", json_of(LABEL_GRANT, json_text("true")));
    return object;
}

Json *grant_role_object(const char *key, const GPtrArray *names)
{
    Json *role = new_object(&RESOURCE_ROLE, &RESOURCE_CLUSTER_ROLE, key);
    const Resource *read = resource_namespace(role) ? &RESOURCE_SECRET : &RESOURCE_MACHINE_CONFIG;
    const char *slash = strchr(read->api_version, '/');
    /* A rule without names would be for every object. */
    if (names->len)
        json_set(role, "rules",
                 json_list_of(json_of("apiGroups",
                                      json_list_of(json_text_take(g_strndup(
                                          read->api_version, slash ? (size_t)(slash - read->api_version) : 0))),
                                      "resources", json_list_of(json_text(read->plural)), "resourceNames",
                                      json_from_strings(names), "verbs", json_list_of(json_text("get")))));
    return role;
}

Json *grant_binding_object(const char *role, int shard, const GPtrArray *names)
{
    g_autofree char *key = g_strdup_printf("%s:%d", role, shard);
    Json *binding = new_object(&RESOURCE_ROLE_BINDING, &RESOURCE_CLUSTER_ROLE_BINDING, key);
    json_set(binding, "roleRef",
             json_of("apiGroup", json_text(RBAC_GROUP), "kind",
                     json_text(resource_namespace(binding) ? RESOURCE_ROLE.kind : RESOURCE_CLUSTER_ROLE.kind), "name",
                     json_text(name_in(role))));
    ARRAY_FOREACH (const char, name, names)
        json_append(json_ensure(binding, "subjects", json_list),
                    json_of("apiGroup", json_text(RBAC_GROUP), "kind", json_text("User"), "name",
                            json_text_take(g_strconcat(NODE_USER, name, NULL))));
    return binding;
}

static void read_role(ReadGrant *role, Json *json)
{
    JSON_FOREACH (rule, json_at(json, "rules"))
        g_ptr_array_extend_and_steal(role->names, json_to_strings(json_at(rule, "resourceNames")));
    g_ptr_array_sort(role->names, compare_strings);
    g_autoptr(Json) ours = grant_role_object(role->object.key, role->names);
    role->altered =
        json_length(json_at(json, "rules")) && !json_object_equal(json_at(json, "rules"), json_at(ours, "rules"));
}

static void read_binding(ReadGrant *binding, Json *json)
{
    binding->role = resource_key(binding->object.namespace, json_string_at(json, "roleRef", "name") ?: "");
    const char *key = binding->object.key;
    size_t length = strlen(binding->role);
    int64_t shard = NO_SHARD;
    if (g_str_has_prefix(key, binding->role) && key[length] == ':' &&
        g_ascii_string_to_signed(key + length + 1, 10, 0, GRANT_SHARDS - 1, &shard, NULL))
        binding->shard = (int)shard;

    JSON_FOREACH (subject, json_at(json, "subjects")) {
        const char *user = json_string_at(subject, "name") ?: "";
        if (str_equal(json_string_at(subject, "kind"), "User") && g_str_has_prefix(user, NODE_USER))
            g_ptr_array_add(binding->names, g_strdup(user + strlen(NODE_USER)));
        else
            binding->altered = true;
    }
    g_ptr_array_sort(binding->names, compare_strings);
}

ReadGrant *grant_new(const char *key, Json *json, bool is_binding)
{
    ReadGrant *grant = g_new(ReadGrant, 1);
    *grant = (ReadGrant){.names = array_new(g_free), .shard = NO_SHARD};
    object_set(&grant->object, key, json, false);
    (is_binding ? read_binding : read_role)(grant, json);
    return grant;
}

void grant_free(ReadGrant *grant)
{
    object_done(&grant->object);
    g_ptr_array_unref(grant->names);
    g_free(grant->role);
    g_free(grant);
}

void grants_index(Grants *grants, ReadGrant *grant, bool present)
{
    grants->sweep_due = true;
    if (!grant->role) {
        grants->roles_due = true;
        if (present)
            g_hash_table_replace(grants->roles, grant->object.key, grant);
        else
            g_hash_table_remove(grants->roles, grant->object.key);
    } else if (grant->shard != NO_SHARD) {
        grants->shards_due |= 1U << grant->shard;
        if (present)
            g_ptr_array_add(grants->bindings[grant->shard], grant);
        else
            g_ptr_array_remove_fast(grants->bindings[grant->shard], grant);
    }
}

char *grant_group_role(const char *namespace, const Group *group)
{
    g_autofree char *name = group->object.namespace
                                ? g_strjoin(":", "refit:dpuset", group->object.namespace, group->object.name, NULL)
                                : g_strconcat("refit:pool:", group->object.name, NULL);
    return resource_key(namespace, name);
}

int grant_shard_of(const char *node)
{
    return (int)(g_str_hash(node) % GRANT_SHARDS);
}

static bool grant_has_name(const ReadGrant *grant, const char *name)
{
    return grant->names->len && bsearch(&name, grant->names->pdata, grant->names->len, sizeof(char *), compare_strings);
}

bool grants_role_covers(const Grants *grants, const char *role, const char *target)
{
    const ReadGrant *found = table_get(grants->roles, role);
    size_t place = (size_t)(name_in(target) - target);
    return found && place == (size_t)(name_in(role) - role) && strncmp(role, target, place) == 0 &&
           grant_has_name(found, target + place);
}

GPtrArray *grants_roles_of(const Grants *grants, const char *node)
{
    GPtrArray *roles = g_ptr_array_new();
    const GPtrArray *bindings = grants->bindings[grant_shard_of(node)];
    ARRAY_FOREACH (const ReadGrant, binding, bindings)
        if (grant_has_name(binding, node))
            g_ptr_array_add(roles, binding->role);
    return roles;
}

bool grants_allow(const Grants *grants, const char *node, const char *target)
{
    g_autoptr(GPtrArray) roles = grants_roles_of(grants, node);
    ARRAY_FOREACH (const char, role, roles)
        if (grants_role_covers(grants, role, target))
            return true;
    return false;
}
