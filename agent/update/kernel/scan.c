/* SPDX-License-Identifier: Apache-2.0 */
#include "agent/update/kernel/scan.h"

#include "agent/update/boot/kernels.h"
#include "agent/update/kernel/dkms.h"
#include "common/config/config.h"

enum {
    /* linux-generic needs linux-image-generic, which needs a kernel. */
    MAX_META_PACKAGES = 16
};

void kernel_scan_free(KernelScan *scan)
{
    if (!scan)
        return;
    g_hash_table_unref(scan->incoming);
    g_hash_table_unref(scan->outgoing);
    g_free(scan->running);
    g_ptr_array_unref(scan->arriving);
    g_ptr_array_unref(scan->replaced);
    g_ptr_array_unref(scan->after);
    g_free(scan);
}

static bool uses_dkms(const Host *host, const PackageSet *set)
{
    const PackageChange *tool = package_set_find(set, "dkms");
    if (tool ? !tool->to || (host->root->offline && !runner_can_run(&host->runner, "dkms"))
             : !runner_can_run(&host->runner, "dkms"))
        return false;
    ARRAY_FOREACH (const PackageChange, change, set ? set->changes : NULL)
        if (change->to && change != tool && strstr(change->name, "dkms"))
            return true;
    g_autoptr(GPtrArray) modules = dkms_list(host->root);
    return modules->len > 0;
}

void kernel_scan_wish_headers(const Packager *packager, const PackageSet *set, GPtrArray *wishes)
{
    ARRAY_FOREACH (const PackageChange, change, uses_dkms(packager->host, set) ? set->changes : NULL) {
        g_autofree char *release = change->to && !change->from ? contents_guess_release(packager, change) : NULL;
        if (release && !dkms_has_headers(packager->host->root, release))
            contents_wish_headers(packager, set, change, wishes);
    }
}

static bool may_be_of_kernel(const char *name)
{
    return g_str_has_prefix(name, "linux-") || strstr(name, "kernel");
}

static void add_release(KernelScan *scan, const PackageChange *change, const char *release)
{
    GPtrArray *list = change->from ? scan->replaced : scan->arriving;
    if (!array_has_string(list, release))
        g_ptr_array_add(list, g_strdup(release));
    if (!array_has_string(scan->after, release))
        g_ptr_array_add(scan->after, g_strdup(release));
}

static bool add_change(KernelScan *scan, PackageChange *change, bool may_store, GError **error)
{
    bool may_have_module = scan->uses_dkms && !change->not_of_kernel;
    if (!may_have_module && !may_be_of_kernel(change->name) && !str_equal(change->cause, CAUSE_KERNEL))
        return true;
    Contents *new = change->to ? contents_of_change(&scan->packager, change, may_store, error) : NULL;
    if (change->to && !new)
        return false;
    if (new)
        g_hash_table_insert(scan->incoming, change, new);
    ARRAY_FOREACH (const char, release, new ? new->images : NULL)
        add_release(scan, change, release);

    if (!change->from || (new && !new->sources->len))
        return true;
    Contents *old = contents_of_installed(&scan->packager, change->name, change->from, error);
    if (old)
        g_hash_table_insert(scan->outgoing, change, old);
    return old != NULL;
}

KernelScan *kernel_scan_new(const Packager *packager, PackageSet *set, bool may_store, GError **error)
{
    const Host *host = packager->host;
    g_autoptr(KernelScan) scan = g_new(KernelScan, 1);
    *scan = (KernelScan){.packager = *packager,
                         .set = set,
                         .incoming = g_hash_table_new_full(NULL, NULL, NULL, record_free),
                         .outgoing = g_hash_table_new_full(NULL, NULL, NULL, record_free),
                         .uses_dkms = uses_dkms(host, set),
                         .running = kernels_running(host->root),
                         .arriving = array_new(g_free),
                         .replaced = array_new(g_free),
                         .after = kernels_list(host->root, NULL)};
    ARRAY_FOREACH (PackageChange, change, set ? set->changes : NULL)
        if (!add_change(scan, change, may_store, error))
            return NULL;
    for (guint i = scan->after->len; i-- > 0;)
        if (kernel_scan_find_removal(scan, scan->after->pdata[i]))
            g_ptr_array_remove_index(scan->after, i);
    return g_steal_pointer(&scan);
}

static bool holds_kernel(const char *name, const Contents *contents, const char *release)
{
    /* A vendor's module can be among the kernel's own. Its package is not named as these are. */
    bool of_kernel = g_regex_match_simple("^(linux|kernel.*)-modules(-core|-extra)?(-\\d|$)", name, 0, 0);
    return contents && release &&
           (array_has_string(contents->images, release) || (of_kernel && array_has_string(contents->modules, release)));
}

bool kernel_scan_holds_kernel(const Packager *packager, const char *name, const char *release)
{
    g_autoptr(Contents) contents =
        release && may_be_of_kernel(name) ? contents_of_installed(packager, name, NULL, NULL) : NULL;
    return holds_kernel(name, contents, release);
}

const PackageChange *kernel_scan_find_removal(const KernelScan *scan, const char *release)
{
    ARRAY_FOREACH (const PackageChange, change, scan->set ? scan->set->changes : NULL)
        if (!change->to && !change->late &&
            holds_kernel(change->name, g_hash_table_lookup(scan->outgoing, change), release))
            return change;
    return NULL;
}

bool kernel_scan_names_release(const char *package, const char *release)
{
    g_autofree char *number = g_strndup(release, strcspn(release, "-+"));
    return strstr(package, number) != NULL;
}

/* linux-image-6.1.0-9-amd64 has its whole release. kernel-rt-5.14.0-7.el9 has the start of 5.14.0-7.el9.x86_64+rt. */
static char *release_by_name(const KernelScan *scan, const char *package)
{
    const char *version = package;
    while ((version = strchr(version, '-')) && !g_ascii_isdigit(*++version))
        continue;
    ARRAY_FOREACH (const char, release,
                   version && !strstr(package, "headers") && !strstr(package, "devel") ? scan->after : NULL) {
        g_autofree char *name = g_strndup(package, (size_t)(version - package));
        if (str_equal(release, version) || (g_str_has_prefix(release, version) && release[strlen(version)] == '.' &&
                                            !g_ascii_isdigit(release[strlen(version) + 1]) &&
                                            str_equal(kernels_type_of(release), kernels_type_of(name))))
            return g_strdup(release);
    }
    return NULL;
}

/* Looks at one package. If it is no kernel, those that it needs and that could be one are added to QUEUE. */
static bool look_at(const KernelScan *scan, const char *package, GPtrArray *queue, char **ret_release, GError **error)
{
    const PackageChange *change = package_set_find(scan->set, package);
    change = change && change->to ? change : NULL;
    /* One of several alternatives need not be installed. */
    g_autoptr(Contents) installed = change ? NULL : contents_of_installed(&scan->packager, package, NULL, NULL);
    const Contents *contents = change ? g_hash_table_lookup(scan->incoming, change) : installed;
    if (!contents)
        return true;
    *ret_release = g_strdup(kernels_newest_like(contents->images, NULL));
    if (*ret_release)
        return true;
    if (change && !change->new_file) {
        *ret_release = g_strdup(kernels_newest_like(scan->arriving, NULL));
        return true;
    }

    g_autoptr(GPtrArray) needs = contents_list_needs(&scan->packager, package, change ? change->new_file : NULL, error);
    ARRAY_FOREACH (const char, name, needs)
        if (may_be_of_kernel(name) && !strstr(name, "headers") && !array_has_string(queue, name))
            g_ptr_array_add(queue, g_strdup(name));
    return needs != NULL;
}

bool kernel_scan_find_release(const KernelScan *scan, const char *package, char **ret_release, GError **error)
{
    g_autoptr(GPtrArray) queue = array_new(g_free);
    g_ptr_array_add(queue, g_strdup(package));
    ARRAY_FOREACH (const char, name, queue) {
        if (*ret_release || name_index > MAX_META_PACKAGES || (*ret_release = release_by_name(scan, name)))
            break;
        if (!look_at(scan, name, queue, ret_release, error))
            return false;
    }
    return true;
}
