/* SPDX-License-Identifier: Apache-2.0 */
#include "agent/update/packages/lockstep.h"

#include "agent/update/packages/needs.h"

/* The packages that have one version. */
typedef struct {
    GHashTable *names;  /* a set */
    GHashTable *needed; /* each of them to those of them that it needs, itself too; made at its first use */
} Peers;

static void peers_free(Peers *peers)
{
    g_hash_table_unref(peers->names);
    g_clear_pointer(&peers->needed, g_hash_table_unref);
    g_free(peers);
}

/* Each version to its Peers. A package with several versions has none. */
static GHashTable *group_by_version(GHashTable *installed)
{
    GHashTable *groups = table_new(peers_free);
    TABLE_FOREACH (const InstalledPackage, package, installed) {
        if (package->versions->len != 1)
            continue;
        Peers *peers = table_get(groups, package->versions->pdata[0]);
        if (!peers) {
            peers = g_new(Peers, 1);
            *peers = (Peers){g_hash_table_new(g_str_hash, g_str_equal)};
            g_hash_table_insert(groups, g_strdup(package->versions->pdata[0]), peers);
        }
        g_hash_table_add(peers->names, package->name);
    }
    return groups;
}

/* NULL unless WISH moves an installed package that has peers. */
static Peers *peers_of(GHashTable *groups, GHashTable *installed, const PackageWish *wish)
{
    const InstalledPackage *own = wish->version ? installed_get(installed, wish->name) : NULL;
    Peers *peers = own ? table_get(groups, own->versions->pdata[0]) : NULL;
    return peers && table_size(peers->names) > 1 ? peers : NULL;
}

/* One run of the manager for all wishes. NULL if none has peers. */
static GHashTable *list_relations(const Packager *packager, const PackageRequest *request, GHashTable *groups,
                                  GHashTable *installed)
{
    g_autoptr(GHashTable) listed = g_hash_table_new(NULL, NULL);
    g_autoptr(GPtrArray) names = g_ptr_array_new();
    ARRAY_FOREACH (const PackageWish, wish, request->wishes) {
        Peers *peers = peers_of(groups, installed, wish);
        if (peers && g_hash_table_add(listed, peers))
            g_ptr_array_extend_and_steal(names, table_sorted_keys(peers->names));
    }
    return names->len ? packager->manager->list_relations(packager, names, NULL) : NULL;
}

/* Those of PEERS that NAME needs, and those that need any of these. */
static GPtrArray *find_related(GHashTable *relations, const char *name, Peers *peers)
{
    peers->needed = peers->needed ?: needs_follow_each(relations, peers->names);
    g_autoptr(GHashTable) core = array_to_set(table_get(peers->needed, name));
    GPtrArray *related = g_ptr_array_new();
    TABLE_FOREACH (char, peer, peers->names) {
        bool is_related = false;
        ARRAY_FOREACH (const char, other, table_get(peers->needed, peer))
            is_related = is_related || table_get(core, other);
        if (is_related)
            g_ptr_array_add(related, peer);
    }
    g_ptr_array_sort(related, compare_strings);
    return related;
}

static bool are_decided(const Peers *peers, GHashTable *decided)
{
    TABLE_FOREACH (const char, name, peers->names)
        if (!table_get(decided, name))
            return false;
    return true;
}

bool lockstep_add_wishes(const Packager *packager, PackageRequest *request, GHashTable *installed)
{
    g_autoptr(GHashTable) decided = g_hash_table_new(g_str_hash, g_str_equal);
    ARRAY_FOREACH (const PackageWish, wish, request->wishes)
        g_hash_table_add(decided, wish->name);
    ARRAY_FOREACH (const InstalledPackage, package, request->frozen)
        g_hash_table_add(decided, package->name);

    g_autoptr(GHashTable) groups = group_by_version(installed);
    g_autoptr(GHashTable) relations = list_relations(packager, request, groups, installed);
    guint asked = request->wishes->len;
    for (guint i = 0; relations && i < asked; i++) {
        const PackageWish *wish = request->wishes->pdata[i];
        Peers *peers = peers_of(groups, installed, wish);
        g_autoptr(GPtrArray) related =
            peers && !are_decided(peers, decided) ? find_related(relations, wish->name, peers) : NULL;
        ARRAY_FOREACH (char, name, related) {
            if (!g_hash_table_add(decided, name))
                continue;
            PackageWish *follower = package_wishes_add(request->wishes, name, wish->version, NULL);
            ARRAY_FOREACH (const PackageWish, copy, request->copies)
                if (str_equal(copy->name, name) && packager_version_matches(packager, wish->version, copy->version))
                    follower->file = g_strdup(copy->file);
        }
    }
    return request->wishes->len > asked;
}
