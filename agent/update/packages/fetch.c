/* SPDX-License-Identifier: Apache-2.0 */
#include "agent/update/packages/fetch.h"

#include "agent/update/packages/space.h"
#include "agent/update/store/store.h"
#include "common/config/unit_file.h"

/* A new file here takes effect by itself: the boot, the kernel, systemd or a running program reads it. */
#define SYSTEM_PATHS                                                                                                   \
    "^/boot/|^(/usr)?(/lib|/lib64|/etc)/(modules|firmware|systemd|udev|modprobe[.]d|modules-load[.]d|sysctl[.]d|"      \
    "binfmt[.]d|dracut|kernel|init[.]d|rc[.]d|grub[.]d|default/grub|initramfs-tools|pam[.]d|security|ld[.]so|"         \
    "NetworkManager|network|netplan|cni|containerd|crio)|^/usr/share/(initramfs-tools|pam-configs|selinux)/|"          \
    "^/opt/cni/|^/usr/src/.*/dkms[.]conf$"

/* Where kernels, their modules and headers, and the sources of modules are. */
#define KERNEL_PATHS "^/boot/|^(/usr)?/lib/modules/|^/usr/src/"

/* The changes that have a new version, or with OLD, those that still lack a copy of their old one. */
static GPtrArray *list_to_fetch(const PackageSet *set, bool old)
{
    GPtrArray *chosen = g_ptr_array_new();
    ARRAY_FOREACH (PackageChange, change, set->changes)
        if (old ? change->from && !change->old_file : change->to != NULL)
            g_ptr_array_add(chosen, change);
    return chosen;
}

static void clear_downloads(const Packager *packager, const PackageRequest *request)
{
    g_autofree char *downloads = g_build_filename(request->workspace, "downloads", NULL);
    g_autoptr(GHashTable) keep = table_new(NULL);
    g_hash_table_add(keep, g_strdup("partial"));
    store_prune(packager->host->root, downloads, keep);
}

static bool download_new(const Packager *packager, const PackageRequest *request, const GPtrArray *changes,
                         GError **error)
{
    bool lacks_one = false;
    ARRAY_FOREACH (const PackageChange, change, changes)
        lacks_one |= !change->new_file;
    if (lacks_one && !packager->manager->download(packager, request, changes, false, error))
        return false;
    ARRAY_FOREACH (const PackageChange, change, changes)
        if (!change->new_file)
            return fail(error, ERROR_DOWNLOAD_FAILED, "%s did not download %s %s", packager->manager->name,
                        change->name, change->to);
    return true;
}

/* Moves *FILE into the store, where no cleaning of caches finds it. One in a local repository is copied. */
static bool keep(const Packager *packager, const PackageRequest *request, const char *package, const char *version,
                 char **file, GError **error)
{
    const Root *root = packager->host->root;
    if (!*file || g_str_has_prefix(*file, STORE_PACKAGE_COPIES "/"))
        return true;
    g_autofree char *name = packager_copy_name(packager, package, version, false);
    auto_fd copies = store_open(root, STORE_PACKAGE_COPIES, error);
    if (copies < 0)
        return false;
    auto_fd handle = root_open(root, *file, O_PATH, 0);
    unlinkat(copies, name, 0);
    if (!(g_str_has_prefix(*file, request->workspace) && entry_link(handle, copies, name)) &&
        !entry_copy(handle, copies, name, *file, error))
        return false;
    str_take(file, g_build_filename(STORE_PACKAGE_COPIES, name, NULL));
    return true;
}

static bool keep_old_versions(const Packager *packager, const PackageRequest *request, const GPtrArray *changes,
                              GError **error)
{
    if (changes->len && !request->offline && !packager->manager->download(packager, request, changes, true, error))
        return false;
    g_autoptr(GPtrArray) gone = g_ptr_array_new();
    ARRAY_FOREACH (PackageChange, change, changes) {
        if (!keep(packager, request, change->name, change->from, &change->old_file, error))
            return false;
        if (!change->old_file)
            g_ptr_array_add(gone, change);
    }
    return !gone->len || packager->manager->rebuild(packager, gone, error);
}

/* The unit that FILE defines, or NULL. systemd makes one of an init script too. */
static char *unit_of(const PackageFile *file)
{
    const char *name = strrchr(file->path, '/') + 1;
    if (g_str_has_prefix(file->path, "/etc/init.d/"))
        return g_strconcat(name, ".service", NULL);
    return strstr(file->path, "/systemd/system/") && unit_name_is_valid(name) ? g_strdup(name) : NULL;
}

/* Sets of what the new versions have. */
typedef struct {
    GHashTable *units;
    GHashTable *overwritten; /* the paths that the host has already, and that the config says nothing of */
} Arrivals;

static void arrivals_done(Arrivals *arrivals)
{
    g_hash_table_unref(arrivals->units);
    g_hash_table_unref(arrivals->overwritten);
}
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Arrivals, arrivals_done)

/* A file with no size may be one that an rpm only owns and does not bring, such as a log. */
static bool overwrites(const Packager *packager, const PackageRequest *request, const PackageFile *file)
{
    return file->size && !file->is_config && !table_get(request->tree->wanted, file->path) &&
           root_exists(packager->host->root, file->path);
}

/* Reads what the new versions hold. SPACE may be NULL. */
static bool scan_new_versions(const Packager *packager, const PackageRequest *request, PackageSet *set,
                              const Arrivals *arrivals, Space *space, GError **error)
{
    g_autoptr(GRegex) system_paths = g_regex_new(SYSTEM_PATHS, G_REGEX_RAW | G_REGEX_OPTIMIZE, 0, NULL);
    g_autoptr(GRegex) kernel_paths = g_regex_new(KERNEL_PATHS, G_REGEX_RAW | G_REGEX_OPTIMIZE, 0, NULL);
    ARRAY_FOREACH (PackageChange, change, set->changes) {
        g_autoptr(GPtrArray) files =
            change->to ? packager->manager->list_files(packager, change->new_file, NULL, error) : package_files_new();
        if (!files)
            return fail_prefix(error, "cannot read the package %s %s: ", change->name, change->to);
        change->is_tool = !change->from;
        change->not_of_kernel = change->to != NULL;
        ARRAY_FOREACH (const PackageFile, file, files) {
            change->is_tool = change->is_tool && !g_regex_match(system_paths, file->path, 0, NULL);
            change->not_of_kernel = change->not_of_kernel && !g_regex_match(kernel_paths, file->path, 0, NULL);
            if (file->is_config)
                g_ptr_array_add(set->configs, g_strdup(file->path));
            if (overwrites(packager, request, file)) {
                g_hash_table_add(arrivals->overwritten, g_strdup(file->path));
                change->is_tool = false;
            }
            char *unit = unit_of(file);
            if (unit)
                g_hash_table_add(arrivals->units, unit);
        }
        if (space)
            space_add_package(space, files);
    }
    return true;
}

static bool scan_old_versions(const Packager *packager, PackageSet *set, const Arrivals *arrivals, GError **error)
{
    g_autoptr(GPtrArray) names = g_ptr_array_new();
    ARRAY_FOREACH (const PackageChange, change, set->changes)
        if (change->from || change->had_remains)
            g_ptr_array_add(names, change->name);
    g_autoptr(GPtrArray) files =
        names->len ? packager->manager->list_files(packager, NULL, names, error) : package_files_new();
    ARRAY_FOREACH (const PackageFile, file, files) {
        g_autofree char *unit = unit_of(file);
        if (unit && !table_get(arrivals->units, unit))
            g_ptr_array_add(set->retired_units, g_steal_pointer(&unit));
        if (file->is_config)
            g_ptr_array_add(set->configs, g_strdup(file->path));
        g_hash_table_remove(arrivals->overwritten, file->path);
    }
    /* No old version would bring these back, such as a program that was installed by hand. */
    TABLE_FOREACH (const char, path, arrivals->overwritten)
        g_ptr_array_add(set->configs, g_strdup(path));
    return files != NULL;
}

static bool make_durable(const Root *root, const PackageSet *set, GError **error)
{
    g_autoptr(Barrier) barrier = barrier_new(root);
    ARRAY_FOREACH (const PackageChange, change, set->changes) {
        if (change->new_file)
            barrier_add(barrier, STORE_PACKAGE_COPIES, strrchr(change->new_file, '/') + 1);
        if (change->old_file)
            barrier_add(barrier, STORE_PACKAGE_COPIES, strrchr(change->old_file, '/') + 1);
    }
    barrier_add(barrier, STORE_PACKAGE_COPIES, NULL);
    return barrier_pass(barrier, error);
}

static bool rehearse(const Packager *packager, const GPtrArray *changes, GError **error)
{
    const PackageManager *manager = packager->manager;
    return !changes->len || ((!manager->index || manager->index(packager, changes, error)) &&
                             manager->rehearse(packager, changes, error));
}

bool packages_fetch(const Packager *packager, const PackageRequest *request, PackageSet *set, GError **error)
{
    g_autoptr(GPtrArray) coming = list_to_fetch(set, false);
    g_autoptr(GPtrArray) going = list_to_fetch(set, true);
    bool fetched = download_new(packager, request, coming, error);
    ARRAY_FOREACH (PackageChange, change, coming)
        fetched = fetched && keep(packager, request, change->name, change->to, &change->new_file, error);
    fetched = fetched && keep_old_versions(packager, request, going, error);
    clear_downloads(packager, request);

    g_autoptr(Space) space = space_new(packager->host->root);
    g_auto(Arrivals) arrivals = {table_new(NULL), table_new(NULL)};
    return fetched && scan_new_versions(packager, request, set, &arrivals, space, error) &&
           scan_old_versions(packager, set, &arrivals, error) && make_durable(packager->host->root, set, error) &&
           space_check(space, error) && rehearse(packager, set->changes, error);
}

bool packages_peek(const Packager *packager, const PackageRequest *request, PackageSet *set, GError **error)
{
    g_autoptr(GPtrArray) coming = list_to_fetch(set, false);
    g_auto(Arrivals) arrivals = {table_new(NULL), table_new(NULL)};
    bool seen = download_new(packager, request, coming, error) &&
                scan_new_versions(packager, request, set, &arrivals, NULL, error);
    ARRAY_FOREACH (PackageChange, change, coming)
        g_clear_pointer(&change->new_file, g_free);
    return seen;
}
