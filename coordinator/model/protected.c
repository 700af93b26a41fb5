/* SPDX-License-Identifier: Apache-2.0 */
#include "coordinator/model/protected.h"

#include "common/protocol/pod.h"

Protected *protected_new(void)
{
    Protected *protected = g_new(Protected, 1);
    *protected = (Protected){false, table_new(g_free), table_new(g_ptr_array_unref), table_new(NULL), table_new(NULL)};
    return protected;
}

void protected_free(Protected *protected)
{
    g_hash_table_unref(protected->nodes_by_pod);
    g_hash_table_unref(protected->pods_by_node);
    g_hash_table_unref(protected->deleted);
    g_hash_table_unref(protected->permanent);
    g_free(protected);
}

static void forget(Protected *protected, const char *key)
{
    const char *node = table_get(protected->nodes_by_pod, key);
    GPtrArray *pods = table_get(protected->pods_by_node, node);
    unsigned place = 0;
    if (pods && g_ptr_array_find_with_equal_func(pods, key, g_str_equal, &place))
        g_ptr_array_remove_index_fast(pods, place);
    if (pods && !pods->len)
        g_hash_table_remove(protected->pods_by_node, node);
    g_hash_table_remove(protected->nodes_by_pod, key);
    g_hash_table_remove(protected->deleted, key);
    g_hash_table_remove(protected->permanent, key);
}

void protected_update(Protected *protected, const char *key, Json *json)
{
    forget(protected, key);
    const char *node = json_string_at(json, "spec", "nodeName");
    if (!node || pod_has_finished(json))
        return;
    g_hash_table_insert(protected->nodes_by_pod, g_strdup(key), g_strdup(node));
    if (json_at(json, "metadata", "deletionTimestamp"))
        g_hash_table_add(protected->deleted, g_strdup(key));
    if (pod_belongs_to_node(json))
        g_hash_table_add(protected->permanent, g_strdup(key));
    if (!table_get(protected->pods_by_node, node))
        g_hash_table_insert(protected->pods_by_node, g_strdup(node), array_new(g_free));
    g_ptr_array_add(table_get(protected->pods_by_node, node), g_strdup(key));
}

static bool comes_first(const Protected *protected, const char *pod, const char *other)
{
    int permanent =
        g_hash_table_contains(protected->permanent, pod) - g_hash_table_contains(protected->permanent, other);
    return permanent ? permanent > 0 : strcmp(pod, other) < 0;
}

const char *protected_first_pod(const Protected *protected, const Node *node)
{
    const char *first = NULL;
    const GPtrArray *pods = table_get(protected->pods_by_node, node->name);
    ARRAY_FOREACH (const char, pod, pods) {
        /* Kubernetes deletes the pods of a node that stays down, and only its kubelet can finish that. */
        bool never_ends = node->kubelet != KUBELET_READY && g_hash_table_contains(protected->deleted, pod);
        first = never_ends || (first && comes_first(protected, first, pod)) ? first : pod;
    }
    return first;
}
