/* SPDX-License-Identifier: Apache-2.0 */
#include "agent/update/packages/installed.h"

static void installed_free(InstalledPackage *package)
{
    g_free(package->name);
    g_ptr_array_unref(package->versions);
    g_free(package);
}

GHashTable *installed_new(void)
{
    return g_hash_table_new_full(g_str_hash, g_str_equal, NULL, (GDestroyNotify)installed_free);
}

InstalledPackage *installed_ensure(GHashTable *installed, const char *name)
{
    InstalledPackage *package = table_get(installed, name);
    if (!package) {
        package = g_new(InstalledPackage, 1);
        *package = (InstalledPackage){g_strdup(name), array_new(g_free), .usable = true};
        g_hash_table_insert(installed, package->name, package);
    }
    return package;
}

InstalledPackage *installed_get(GHashTable *installed, const char *name)
{
    InstalledPackage *package = table_get(installed, name);
    return package && package->versions->len ? package : NULL;
}

bool installed_has(GHashTable *installed, const char *name, const char *version)
{
    const InstalledPackage *package = installed_get(installed, name);
    return package && version && array_has_string(package->versions, version);
}

static bool is_at(GHashTable *installed, const char *name, const char *version, const char *other)
{
    if (!str_equal(version, other) && installed_has(installed, name, other))
        return false;
    return !version || (installed_has(installed, name, version) && installed_get(installed, name)->usable);
}

bool installed_is_after(GHashTable *installed, const PackageChange *change)
{
    return is_at(installed, change->name, change->to, change->from);
}

bool installed_is_before(GHashTable *installed, const PackageChange *change)
{
    return change->was_broken || str_equal(change->from, change->to)
               ? installed_has(installed, change->name, change->from)
               : is_at(installed, change->name, change->from, change->to);
}
