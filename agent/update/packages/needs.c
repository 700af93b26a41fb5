/* SPDX-License-Identifier: Apache-2.0 */
#include "agent/update/packages/needs.h"

/* Each name that can be needed, to the packages that provide it. */
static GHashTable *index_providers(GHashTable *relations)
{
    GHashTable *providers = g_hash_table_new_full(g_str_hash, g_str_equal, NULL, (GDestroyNotify)g_ptr_array_unref);
    MAP_FOREACH (const PackageRelations, name, package, relations) {
        ARRAY_FOREACH (char, provided, package->provides) {
            if (!table_get(providers, provided))
                g_hash_table_insert(providers, provided, g_ptr_array_new());
            g_ptr_array_add(table_get(providers, provided), (char *)name);
        }
    }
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

static GPtrArray *follow(GHashTable *relations, GHashTable *providers, const GPtrArray *names, GHashTable *optional)
{
    g_autoptr(GHashTable) seen = array_to_set(names);
    GPtrArray *reached = array_new(g_free);
    array_add_copies(reached, names);
    ARRAY_FOREACH (const char, name, reached) {
        ARRAY_FOREACH (const char, need, needs_of(relations, name)) {
            g_autoptr(GPtrArray) found = find_providers(providers, need);
            ARRAY_FOREACH (char, provider, found)
                if (table_get(optional, provider) && g_hash_table_add(seen, provider))
                    g_ptr_array_add(reached, g_strdup(provider));
        }
    }
    return reached;
}

GPtrArray *needs_follow(GHashTable *relations, const GPtrArray *names, GHashTable *optional)
{
    g_autoptr(GHashTable) providers = index_providers(relations);
    return follow(relations, providers, names, optional);
}

GHashTable *needs_follow_each(GHashTable *relations, GHashTable *names)
{
    g_autoptr(GHashTable) providers = index_providers(relations);
    GHashTable *needed = table_new(g_ptr_array_unref);
    TABLE_FOREACH (char, name, names) {
        g_autoptr(GPtrArray) start = g_ptr_array_new();
        g_ptr_array_add(start, name);
        g_hash_table_insert(needed, g_strdup(name), follow(relations, providers, start, names));
    }
    return needed;
}

GHashTable *needs_find_staying(GHashTable *relations, const GPtrArray *leaving, GHashTable *unheard)
{
    g_autoptr(GHashTable) providers = index_providers(relations);
    g_autoptr(GHashTable) going = array_to_set(leaving);
    g_autoptr(GPtrArray) remaining = g_ptr_array_new();
    MAP_FOREACH (const PackageRelations, name, package, relations)
        if (!table_get(going, name) && !table_get(unheard, name))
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
