/* SPDX-License-Identifier: Apache-2.0 */
/*
 * Two snapshots protect files from the package manager. The one named for the set has the packages' config files from
 * before the first run; while it exists, there is something to undo. The one named GUARD has the files that Refit
 * manages, and lasts for one run of the manager.
 */
#include "agent/update/packages/apply.h"

#include <sys/stat.h>

#include "agent/update/packages/managers.h"
#include "agent/update/packages/needs.h"
#include "agent/update/packages/snapshot.h"
#include "agent/update/store/notices.h"
#include "common/util/log.h"

#define GUARD "guard"

static bool save_configs(const Packager *packager, const PackageSet *set, GError **error)
{
    const Root *root = packager->host->root;
    g_autoptr(GHashTable) managed = array_to_set(set->managed);
    g_autoptr(GPtrArray) paths = array_new(g_free);
    ARRAY_FOREACH (const char, path, set->configs) {
        if (!table_get(managed, path))
            g_ptr_array_add(paths, g_strdup(path));
        STRV_FOREACH (suffix, packager->manager->config_suffixes)
            g_ptr_array_add(paths, g_strconcat(path, suffix, NULL));
    }
    ARRAY_FOREACH (const char, path, set->managed)
        g_ptr_array_add(paths, g_strconcat(path, packager->manager->config_suffixes[0], NULL));
    return snapshot_exists(root, set->id) || snapshot_take(root, set->id, paths, error);
}

/* A run that was cut short has left its snapshot. That is out of date for the switched files, which may be undone. */
static bool save_managed_files(const Host *host, const PackageSet *set, GError **error)
{
    return snapshot_restore(host, GUARD, (Restoring){set->switched}, error) &&
           snapshot_take(host->root, GUARD, set->managed, error);
}

static bool restore_managed_files(const Host *host, const char *suffix, GError **error)
{
    return snapshot_restore(host, GUARD, (Restoring){.suffix = suffix}, error) &&
           snapshot_discard(host->root, GUARD, error);
}

/* rpm, and any package's script, leave their files to the page cache. The journal must not get ahead of them. */
static bool flush(const Root *root, GError **error)
{
    STRV_FOREACH (path, STRV("/", "/usr", "/etc", "/var", "/boot", "/opt")) {
        auto_fd fd = root_open(root, path, O_RDONLY | O_DIRECTORY, 0);
        struct stat status, top;
        bool is_flushed =
            fd < 0 || (path[1] && fstat(fd, &status) == 0 && fstat(root->fd, &top) == 0 && status.st_dev == top.st_dev);
        if (!is_flushed && syncfs(fd) < 0)
            return fail_errno(error, "cannot write the packages' files in %s to the disk", path);
    }
    return true;
}

static bool set_marks(const Packager *packager, const GPtrArray *changes, bool old, GError **error)
{
    const PackageManager *manager = packager->manager;
    g_autoptr(GHashTable) automatic = manager->list_automatic(packager, error);
    g_autoptr(GPtrArray) to_automatic = g_ptr_array_new();
    g_autoptr(GPtrArray) to_manual = g_ptr_array_new();
    g_autoptr(GPtrArray) held = g_ptr_array_new();
    ARRAY_FOREACH (const PackageChange, change, changes) {
        bool wanted = old ? change->was_automatic : change->automatic;
        if ((old ? change->from : change->to) && wanted != (table_get(automatic, change->name) != NULL))
            g_ptr_array_add(wanted ? to_automatic : to_manual, change->name);
        if (change->held && (old ? change->from : change->to))
            g_ptr_array_add(held, change->name);
    }
    return automatic && (!to_automatic->len || manager->mark(packager, to_automatic, true, error)) &&
           (!to_manual->len || manager->mark(packager, to_manual, false, error)) &&
           (!held->len || !manager->hold || manager->hold(packager, held, error));
}

static bool read_back(const Packager *packager, const GPtrArray *changes, bool old, GError **error)
{
    g_autoptr(GHashTable) installed = packager->manager->list_installed(packager, error);
    ARRAY_FOREACH (const PackageChange, change, installed ? changes : NULL) {
        if (old ? installed_is_before(installed, change) : installed_is_after(installed, change))
            continue;
        const InstalledPackage *package = installed_get(installed, change->name);
        return fail(error, ERROR_NOT_IN_EFFECT, "the package %s is %s%s, and not %s", change->name,
                    package && !package->usable ? "half installed in version " : "",
                    package ? (const char *)package->versions->pdata[0] : "absent",
                    (old ? change->from : change->to) ?: "absent");
    }
    return installed != NULL;
}

static GPtrArray *list_due(const Packager *packager, const PackageSet *set, bool late, GError **error)
{
    g_autoptr(GHashTable) installed =
        packager_await(packager, error) ? packager->manager->list_installed(packager, error) : NULL;
    g_autoptr(GPtrArray) due = installed ? g_ptr_array_new() : NULL;
    ARRAY_FOREACH (PackageChange, change, installed ? set->changes : NULL) {
        if (change->late != late || ((late || change->early) && installed_is_after(installed, change)))
            continue;
        const InstalledPackage *package = table_get(installed, change->name);
        bool newly_held = package && package->held && !change->held;
        if (newly_held && late)
            continue;
        if (newly_held)
            return fail_null(error, ERROR_BUSY, "someone else has just put a hold on the package %s", change->name);
        /* A rollback would otherwise take someone else's work back. */
        if (!late && !change->early && !installed_is_before(installed, change))
            return fail_null(error, ERROR_BUSY, "someone else has just changed the package %s", change->name);
        g_ptr_array_add(due, change);
    }
    return g_steal_pointer(&due);
}

static bool apply(const Host *host, const PackageSet *set, bool late, GError **error)
{
    Packager packager;
    g_autoptr(GPtrArray) due =
        packager_open_for(&packager, host, set, error) ? list_due(&packager, set, late, error) : NULL;
    if (!due || !due->len)
        return due != NULL;
    if (!save_configs(&packager, set, error) || !save_managed_files(host, set, error))
        return false;
    bool applied = packager.manager->apply(&packager, due, error);
    return restore_managed_files(host, packager.manager->config_suffixes[0], applied ? error : NULL) && applied &&
           read_back(&packager, due, false, error) && (late || set_marks(&packager, due, false, error)) &&
           flush(host->root, error);
}

bool package_set_apply(const Host *host, const PackageSet *set, GError **error)
{
    return apply(host, set, false, error);
}

bool package_set_apply_late(const Host *host, const PackageSet *set, GError **error)
{
    ARRAY_FOREACH (const PackageChange, change, set->changes)
        if (change->late)
            return apply(host, set, true, error);
    return true;
}

bool package_set_can_apply(const Host *host, const PackageSet *set)
{
    Packager packager;
    g_autoptr(GPtrArray) due =
        packager_open_for(&packager, host, set, NULL) ? list_due(&packager, set, false, NULL) : NULL;
    return due && (!due->len || packager.manager->rehearse(&packager, due, NULL));
}

bool package_set_verify(const Host *host, const PackageSet *set, GError **error)
{
    Packager packager;
    g_autoptr(GPtrArray) due = g_ptr_array_new();
    /* An update that runs at each boot may move a package on; only what an entry owns has to stay. */
    ARRAY_FOREACH (PackageChange, change, set->changes)
        if (!change->late && change->cause && !str_equal(change->cause, CAUSE_UPGRADE))
            g_ptr_array_add(due, change);
    return !due->len || (packager_open_for(&packager, host, set, error) && packager_await(&packager, error) &&
                         read_back(&packager, due, false, error));
}

/* The changes to take back. A new package stays if it is needed by one that someone has installed since the plan. */
static GPtrArray *list_undone(const Packager *packager, const PackageSet *set, GPtrArray *notices, GError **error)
{
    g_autoptr(GHashTable) installed = packager->manager->list_installed(packager, error);
    g_autoptr(GHashTable) known = array_to_set(set->others);
    g_autoptr(GPtrArray) added = g_ptr_array_new();
    bool only_early = true;
    ARRAY_FOREACH (const PackageChange, change, set->changes) {
        g_hash_table_add(known, change->name);
        only_early &= change->early;
        if (!change->from && installed_get(installed, change->name))
            g_ptr_array_add(added, change->name);
    }
    bool has_newcomer = false;
    MAP_FOREACH (const InstalledPackage, name, package, added->len ? installed : NULL)
        has_newcomer |= package->versions->len && !table_get(known, name);
    g_autoptr(GHashTable) relations =
        has_newcomer ? packager->manager->list_relations(packager, added, error) : relations_new();
    if (!installed || !relations)
        return NULL;

    g_autoptr(GHashTable) staying = needs_find_staying(relations, added, known);
    GPtrArray *undone = g_ptr_array_new();
    ARRAY_FOREACH (PackageChange, change, set->changes) {
        const char *user = table_get(staying, change->name);
        if (user && notices)
            notices_add(notices, "The package %s stays, since %s needs it.", change->name, user);
        if (!user && (only_early || !change->early))
            g_ptr_array_add(undone, change);
    }
    return undone;
}

/* The config's files are still the new ones, and an old service may not start with them. It is started later. */
static bool revert_packages(Packager *packager, const GPtrArray *changes, GError **error)
{
    g_autoptr(GError) cause = NULL;
    if (packager->manager->revert(packager, changes, &cause))
        return true;
    if (packager->before_reboot)
        return fail_with(error, &cause);
    log_warning("Rolling the packages back once more, without starting their services: %s", cause->message);
    packager->before_reboot = true;
    return packager->manager->revert(packager, changes, error);
}

bool package_set_revert(const Host *host, const PackageSet *set, GPtrArray *notices, GError **error)
{
    Packager packager;
    g_autoptr(GPtrArray) changes = packager_open_for(&packager, host, set, error) && packager_await(&packager, error)
                                       ? list_undone(&packager, set, notices, error)
                                       : NULL;
    /* The config files first too, so that the old scripts find them, and dpkg forgets those that were new. */
    return changes && save_managed_files(host, set, error) &&
           snapshot_restore(host, set->id, (Restoring){.notices = notices}, error) &&
           revert_packages(&packager, changes, error) && snapshot_restore(host, set->id, (Restoring){0}, error) &&
           restore_managed_files(host, NULL, error) && read_back(&packager, changes, true, error) &&
           set_marks(&packager, changes, true, error) && flush(host->root, error) &&
           snapshot_discard(host->root, set->id, error);
}

bool package_set_undo(const Host *host, const PackageSet *set, GPtrArray *notices, GError **error)
{
    return !snapshot_exists(host->root, set->id) || package_set_revert(host, set, notices, error);
}
