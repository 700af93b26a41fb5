/* SPDX-License-Identifier: Apache-2.0 */
#include "agent/update/packages/lockstep.h"

#include "agent/update/packages/needs.h"

/* Each version to the set of the installed packages that have it. */
static GHashTable *group_by_version(GHashTable *installed)
{
    GHashTable *groups = g_hash_table_new_full(g_str_hash, g_str_equal, NULL, (GDestroyNotify)g_hash_table_unref);
    TABLE_FOREACH (const InstalledPackage, package, installed) {
        char *version = package->versions->len == 1 ? package->versions->pdata[0] : NULL;
        if (version && !table_get(groups, version))
            g_hash_table_insert(groups, version, g_hash_table_new(g_str_hash, g_str_equal));
        if (version)
            g_hash_table_add(table_get(groups, version), package->name);
    }
    return groups;
}

/* The packages that share the present version of the one that WISH moves; NULL if all of them are DECIDED. */
static GHashTable *find_peers(GHashTable *groups, GHashTable *installed, const PackageWish *wish, GHashTable *decided)
{
    const InstalledPackage *package = wish->version ? installed_get(installed, wish->name) : NULL;
    GHashTable *peers = package ? table_get(groups, package->versions->pdata[0]) : NULL;
    if (peers)
        TABLE_FOREACH (const char, name, peers)
            if (!table_get(decided, name))
                return peers;
    return NULL;
}

static GHashTable *list_relations(const Packager *packager, const PackageRequest *request, GHashTable *groups,
                                  GHashTable *installed, GHashTable *decided)
{
    g_autoptr(GHashTable) seen = g_hash_table_new(NULL, NULL);
    g_autoptr(GPtrArray) names = g_ptr_array_new();
    ARRAY_FOREACH (const PackageWish, wish, request->wishes) {
        GHashTable *peers = find_peers(groups, installed, wish, decided);
        if (peers && g_hash_table_add(seen, peers))
            g_ptr_array_extend_and_steal(names, table_sorted_keys(peers));
    }
    return names->len ? packager->manager->list_relations(packager, names, NULL) : NULL;
}

static void add_follower(const Packager *packager, PackageRequest *request, const char *name, const char *version)
{
    PackageWish *follower = package_wishes_add(request->wishes, name, version, NULL);
    ARRAY_FOREACH (const PackageWish, copy, request->copies)
        if (str_equal(copy->name, name) && packager_version_matches(packager, version, copy->version))
            follower->file = g_strdup(copy->file);
}

bool lockstep_add_wishes(const Packager *packager, PackageRequest *request, GHashTable *installed)
{
    g_autoptr(GHashTable) decided = table_new(NULL);
    ARRAY_FOREACH (const PackageWish, wish, request->wishes)
        g_hash_table_add(decided, g_strdup(wish->name));
    ARRAY_FOREACH (const InstalledPackage, package, request->frozen)
        g_hash_table_add(decided, g_strdup(package->name));
    g_autoptr(GHashTable) groups = group_by_version(installed);
    g_autoptr(GHashTable) relations = list_relations(packager, request, groups, installed, decided);
    if (!relations)
        return false;

    g_autoptr(NeedsGraph) graph = needs_graph_new(relations);
    guint asked = request->wishes->len;
    for (guint i = 0; i < asked; i++) {
        const PackageWish *wish = request->wishes->pdata[i];
        GHashTable *peers = find_peers(groups, installed, wish, decided);
        g_autoptr(GPtrArray) related = peers ? needs_graph_find_related(graph, wish->name, peers) : NULL;
        ARRAY_FOREACH (const char, name, related)
            if (g_hash_table_add(decided, g_strdup(name)))
                add_follower(packager, request, name, wish->version);
    }
    return request->wishes->len > asked;
}
