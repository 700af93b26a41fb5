/* SPDX-License-Identifier: Apache-2.0 */
#include "agent/update/kernel/early.h"

#include "agent/update/boot/kernels.h"
#include "agent/update/boot/loaders.h"
#include "agent/update/packages/apply.h"
#include "agent/update/store/store.h"
#include "common/util/io.h"
#include "common/util/log.h"

#define JOURNAL "early.json"
/* The journal as it was first written, which is all that undoing needs. It is read only if the journal is damaged. */
#define SPARE_JOURNAL "early-spare.json"
#define REBOOT_REQUIRED "reboot-required"

/* Only builds and kernels' scripts use these, so they may be upgraded under running jobs. */
#define BUILD_TOOLS "^(linux-(kbuild|compiler)-.*|linux-base)$"

static const RecordField early_fields[] = {
    RECORD_FIELD(Early, packages, "packages", OPTIONAL, &PACKAGE_SET_RECORD, .required = true),
    RECORD_FIELD(Early, kernel, "kernel", STRUCT, &KERNEL_CHANGE_RECORD),
    RECORD_FIELD(Early, complete, "complete", BOOL),
    {0},
};
static const RecordType EARLY_RECORD = {sizeof(Early), early_fields};

bool early_exists(const Root *root)
{
    return root_exists(root, STORE_KERNEL "/" JOURNAL);
}

static Early *load(const Root *root, const char *name)
{
    g_autoptr(Json) json = NULL;
    return store_read(root, STORE_KERNEL, name, &json, NULL) && json
               ? record_from_json(&EARLY_RECORD, json, ERROR_JOURNAL_DAMAGED, NULL)
               : NULL;
}

Early *early_load(const Root *root)
{
    return early_exists(root) ? load(root, JOURNAL) ?: load(root, SPARE_JOURNAL) : NULL;
}

void early_leave_out(const Root *root, GPtrArray *releases)
{
    g_autoptr(Early) early = releases ? early_load(root) : NULL;
    for (guint i = early ? releases->len : 0; i-- > 0;)
        if (array_has_string(early->kernel.arriving, releases->pdata[i]))
            g_ptr_array_remove_index(releases, i);
}

static bool save(const Root *root, const char *name, const Early *early, GError **error)
{
    g_autoptr(Json) json = record_to_json(&EARLY_RECORD, early);
    return store_write(root, STORE_KERNEL, name, json, NULL, error);
}

bool early_forget(const Root *root, GError **error)
{
    auto_fd directory = root_open(root, STORE_KERNEL, O_RDONLY | O_DIRECTORY, 0);
    return !early_exists(root) || (unlinkat(directory, JOURNAL, 0) == 0 && fsync(directory) == 0) ||
           fail_errno(error, "cannot remove " STORE_KERNEL "/" JOURNAL);
}

static PackageChange *find_same(const PackageSet *set, const PackageChange *wanted)
{
    ARRAY_FOREACH (PackageChange, change, set ? set->changes : NULL)
        if (str_equal(change->name, wanted->name) && str_equal(change->to, wanted->to))
            return change;
    return NULL;
}

bool early_adopt(const Root *root, const Early *early, PackageSet *set)
{
    if (!early || !early->complete)
        return false;
    ARRAY_FOREACH (const char, release, early->kernel.arriving)
        if (!kernels_image_size(root, release))
            return false;
    ARRAY_FOREACH (const PackageChange, change, early->packages->changes)
        if (!find_same(set, change))
            return false;
    ARRAY_FOREACH (PackageChange, change, set->changes)
        change->early = find_same(early->packages, change) != NULL;
    return true;
}

static bool has_any(const GPtrArray *releases, GPtrArray *others)
{
    ARRAY_FOREACH (const char, release, releases)
        if (array_has_string(others, release))
            return true;
    return false;
}

static bool is_wanted_early(const KernelScan *scan, const PackageChange *change, bool with_all_modules)
{
    const Contents *contents = change->from ? NULL : g_hash_table_lookup(scan->incoming, change);
    return contents && (contents->images->len || (with_all_modules && has_any(contents->modules, scan->arriving)) ||
                        (scan->uses_dkms && (contents->headers->len || str_equal(change->name, "dkms"))));
}

/* Marks the packages that are wanted early, and whatever they need that is new or is a build tool. */
static bool mark(const KernelScan *scan, bool with_all_modules, GError **error)
{
    g_autoptr(GPtrArray) queue = g_ptr_array_new();
    ARRAY_FOREACH (PackageChange, change, scan->set->changes)
        if ((change->early = is_wanted_early(scan, change, with_all_modules)))
            g_ptr_array_add(queue, change);
    ARRAY_FOREACH (const PackageChange, marked, queue) {
        g_autoptr(GPtrArray) needs = contents_list_needs(&scan->packager, marked->name, marked->new_file, error);
        if (!needs)
            return false;
        ARRAY_FOREACH (PackageChange, change, scan->set->changes) {
            if (!change->early && change->to && array_has_string(needs, change->name) &&
                (!change->from || g_regex_match_simple(BUILD_TOOLS, change->name, 0, 0))) {
                change->early = true;
                g_ptr_array_add(queue, change);
            }
        }
    }
    return true;
}

static bool try_marking(const KernelScan *scan, bool with_all_modules, bool *ret_possible, GError **error)
{
    if (!mark(scan, with_all_modules, error))
        return false;
    g_autoptr(PackageSet) chosen = early_select(scan->set);
    *ret_possible = !chosen || package_set_can_apply(scan->packager.host, chosen);
    return true;
}

bool early_choose(const KernelScan *scan, bool *ret_possible, GError **error)
{
    /* A vendor's ready-made module can need the new version of its driver. The kernel can then still go without it. */
    return try_marking(scan, true, ret_possible, error) &&
           (*ret_possible || try_marking(scan, false, ret_possible, error));
}

static bool is_early(const PackageChange *change)
{
    return change->early;
}

PackageSet *early_select(const PackageSet *set)
{
    g_autoptr(PackageSet) chosen = set ? package_set_select(set, "early", is_early) : NULL;
    return chosen && chosen->changes->len ? g_steal_pointer(&chosen) : NULL;
}

static bool install(const Host *host, const Early *early, const ModuleWork *modules, GPtrArray *notices, GError **error)
{
    g_autoptr(GError) cause = NULL;
    if (!kernel_change_hold(host, &early->kernel, error) || !modules_hide_leaving(host, modules, error))
        return false;
    bool was_due = root_exists(host->root, "/run/" REBOOT_REQUIRED);
    bool installed = package_set_apply(host, early->packages, &cause);
    /* A kernel's hooks ask for a reboot, which other programs would then carry out, into the old kernel. */
    auto_fd run = was_due ? -1 : root_open(host->root, "/run", O_PATH | O_DIRECTORY, 0);
    STRV_FOREACH (name, run >= 0 ? STRV(REBOOT_REQUIRED, REBOOT_REQUIRED ".pkgs") : NULL)
        unlinkat(run, name, 0);
    /* A kernel's scripts can undo the hold. If they have failed, a module is the likeliest cause, and says more. */
    return kernel_change_hold(host, &early->kernel, error) && modules_install_staying(host, modules, notices, error) &&
           (installed || fail_with(error, &cause));
}

bool early_install(const Host *host, PackageSet *packages, const KernelChange *kernel, const ModuleWork *modules,
                   GPtrArray *notices, GError **error)
{
    if (early_exists(host->root))
        return true;
    Early early = {packages, *kernel, false};
    log_info("Installing %u package%s for the kernel ahead of the drain.", packages->changes->len,
             packages->changes->len == 1 ? "" : "s");
    if (!save(host->root, SPARE_JOURNAL, &early, error) || !save(host->root, JOURNAL, &early, error) ||
        !install(host, &early, modules, notices, error))
        return false;
    /* Neither the modules nor the initramfs are synced by what writes them. */
    STRV_FOREACH (path, STRV("/boot", "/lib/modules", "/var/lib")) {
        auto_fd directory = root_open(host->root, path, O_RDONLY | O_DIRECTORY, 0);
        if (directory >= 0 && syncfs(directory) < 0)
            return fail_errno(error, "cannot sync %s", path);
    }
    early.complete = true;
    return save(host->root, JOURNAL, &early, error);
}

bool early_is_running(const Root *root, const KernelChange *kernel)
{
    g_autofree char *running = kernels_running(root);
    return running && array_has_string(kernel->arriving, running);
}

/* With no journal, Refit's packages are unknown. So they stay, and no untried kernel becomes the default. */
static bool abandon(const Host *host, GError **error)
{
    log_warning(STORE_KERNEL "/" JOURNAL
                             " and its spare are damaged, so a kernel that was installed ahead of the drain "
                             "stays installed. The default kernel does not change.");
    const BootLoader *loader = loaders_find(host->root);
    g_auto(KernelChoice) held = {0};
    if (!dkms_end_overrides(host->root, error) || (loader && !loader->read_choice(host->root, &held, error)))
        return false;
    if (held.release) {
        g_autofree char *name = g_strdup(loader->name);
        g_autofree char *type = g_strdup(kernels_type_of(held.release));
        if (!kernel_change_withdraw(host, &(KernelChange){.loader = name, .before = {held.release, type}}, error))
            return false;
    }
    return early_forget(host->root, error);
}

bool early_withdraw(const Host *host, GError **error)
{
    g_autoptr(Early) early = early_load(host->root);
    if (!early)
        return !early_exists(host->root) || abandon(host, error);
    log_info("Removing what was installed ahead of an update that is not to happen.");
    /* If the undoing is cut short, no later plan may take the work for complete. */
    early->complete = false;
    IGNORE_RESULT(save(host->root, JOURNAL, early, NULL));
    g_autoptr(GPtrArray) notices = array_new(g_free);
    bool undone =
        dkms_end_overrides(host->root, error) &&
        (early_is_running(host->root, &early->kernel) || package_set_undo(host, early->packages, notices, error)) &&
        kernel_change_withdraw(host, &early->kernel, error) && early_forget(host->root, error);
    ARRAY_FOREACH (const char, notice, notices)
        log_warning("%s", notice);
    return undone || fail_prefix(error, "cannot remove the kernel that was installed ahead of the drain: ");
}

bool early_withdraw_unfinished(const Host *host, GError **error)
{
    g_autoptr(Early) early = early_load(host->root);
    return (early && early->complete) || early_withdraw(host, error);
}

void early_tidy(const Root *root)
{
    auto_fd store =
        early_exists(root) || !root_exists(root, STORE_KERNEL) ? -1 : root_open(root, STORE, O_RDONLY | O_DIRECTORY, 0);
    IGNORE_RESULT(store < 0 || io_remove_tree(store, strrchr(STORE_KERNEL, '/') + 1, NULL));
}
