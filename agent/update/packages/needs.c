/* SPDX-License-Identifier: Apache-2.0 */
#include "agent/update/packages/needs.h"

/* A table from a name to an array of names. It borrows them all. */
static GHashTable *lists_new(void)
{
    return g_hash_table_new_full(g_str_hash, g_str_equal, NULL, (GDestroyNotify)g_ptr_array_unref);
}

static void lists_add(GHashTable *lists, const char *key, const char *name)
{
    if (!table_get(lists, key))
        g_hash_table_insert(lists, (char *)key, g_ptr_array_new());
    g_ptr_array_add(table_get(lists, key), (char *)name);
}

/* Each name that can be needed, to the packages that provide it. */
static GHashTable *index_providers(GHashTable *relations)
{
    GHashTable *providers = lists_new();
    MAP_FOREACH (const PackageRelations, name, package, relations)
        ARRAY_FOREACH (const char, provided, package->provides)
            lists_add(providers, provided, name);
    return providers;
}

static GPtrArray *find_providers(GHashTable *providers, const char *need)
{
    GPtrArray *found = g_ptr_array_new();
    g_auto(GStrv) alternatives = g_strsplit(need, " ", -1);
    STRV_FOREACH (alternative, alternatives)
        ARRAY_FOREACH (char, name, table_get(providers, alternative))
            g_ptr_array_add(found, name);
    return found;
}

static const GPtrArray *needs_of(GHashTable *relations, const char *name)
{
    const PackageRelations *package = table_get(relations, name);
    return package ? package->needs : NULL;
}

/* Each table maps a package to an array of others. */
struct NeedsGraph {
    GHashTable *needs;
    GHashTable *needed_by;
};

NeedsGraph *needs_graph_new(GHashTable *relations)
{
    g_autoptr(GHashTable) providers = index_providers(relations);
    NeedsGraph *graph = g_new(NeedsGraph, 1);
    *graph = (NeedsGraph){lists_new(), lists_new()};
    MAP_FOREACH (const PackageRelations, name, package, relations) {
        ARRAY_FOREACH (const char, need, package->needs) {
            g_autoptr(GPtrArray) found = find_providers(providers, need);
            ARRAY_FOREACH (const char, provider, found) {
                lists_add(graph->needs, name, provider);
                lists_add(graph->needed_by, provider, name);
            }
        }
    }
    return graph;
}

void needs_graph_free(NeedsGraph *graph)
{
    if (!graph)
        return;
    g_hash_table_unref(graph->needs);
    g_hash_table_unref(graph->needed_by);
    g_free(graph);
}

/* Adds to REACHED those of the set AMONG to which EDGES lead from it, directly or through one another. */
static void walk(GHashTable *edges, GPtrArray *reached, GHashTable *among)
{
    g_autoptr(GHashTable) seen = array_to_set(reached);
    ARRAY_FOREACH (const char, name, reached)
        ARRAY_FOREACH (char, other, table_get(edges, name))
            if (table_get(among, other) && g_hash_table_add(seen, other))
                g_ptr_array_add(reached, g_strdup(other));
}

GPtrArray *needs_graph_find_related(const NeedsGraph *graph, const char *name, GHashTable *among)
{
    GPtrArray *related = array_new(g_free);
    g_ptr_array_add(related, g_strdup(name));
    walk(graph->needs, related, among);
    walk(graph->needed_by, related, among);
    return related;
}

GPtrArray *needs_follow(GHashTable *relations, const GPtrArray *names, GHashTable *optional)
{
    g_autoptr(NeedsGraph) graph = needs_graph_new(relations);
    GPtrArray *reached = array_new(g_free);
    array_add_copies(reached, names);
    walk(graph->needs, reached, optional);
    return reached;
}

GHashTable *needs_find_staying(GHashTable *relations, const GPtrArray *leaving, GHashTable *ignored)
{
    g_autoptr(GHashTable) providers = index_providers(relations);
    g_autoptr(GHashTable) going = array_to_set(leaving);
    g_autoptr(GPtrArray) remaining = g_ptr_array_new();
    MAP_FOREACH (const PackageRelations, name, package, relations)
        if (!table_get(going, name) && !table_get(ignored, name))
            g_ptr_array_add(remaining, (char *)name);

    GHashTable *staying = g_hash_table_new(g_str_hash, g_str_equal);
    ARRAY_FOREACH (char, name, remaining) {
        ARRAY_FOREACH (const char, need, needs_of(relations, name)) {
            g_autoptr(GPtrArray) found = find_providers(providers, need);
            bool met = !found->len;
            ARRAY_FOREACH (const char, provider, found)
                met |= !table_get(going, provider);
            if (met)
                continue;
            g_hash_table_remove(going, found->pdata[0]);
            g_hash_table_insert(staying, found->pdata[0], name);
            g_ptr_array_add(remaining, found->pdata[0]);
        }
    }
    return staying;
}
