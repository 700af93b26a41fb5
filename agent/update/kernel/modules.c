/* SPDX-License-Identifier: Apache-2.0 */
#include "agent/update/kernel/modules.h"

#include "agent/update/boot/kernels.h"
#include "agent/update/packages/managers.h"
#include "agent/update/store/notices.h"
#include "agent/update/store/store.h"
#include "common/util/io.h"

#define UNPACKED "unpacked"

static const RecordField work_fields[] = {
    RECORD_FIELD(ModuleWork, kernels, "kernels", STRINGS),
    RECORD_FIELD(ModuleWork, headers, "headers", STRINGS),
    RECORD_FIELD(ModuleWork, running, "running", STRING),
    RECORD_FIELD(ModuleWork, manager, "manager", STRING),
    RECORD_FIELD(ModuleWork, files, "files", STRINGS),
    RECORD_FIELD(ModuleWork, directories, "directories", STRINGS),
    RECORD_FIELD(ModuleWork, outgoing, "outgoing", STRINGS),
    RECORD_FIELD(ModuleWork, scratch, "scratch", STRING),
    RECORD_FIELD(ModuleWork, arriving, "arriving", LIST, &MODULE_RECORD),
    RECORD_FIELD(ModuleWork, leaving, "leaving", LIST, &MODULE_RECORD),
    RECORD_FIELD(ModuleWork, staying, "staying", LIST, &MODULE_RECORD),
    {0},
};
const RecordType MODULE_WORK_RECORD = {sizeof(ModuleWork), work_fields};

static void add_once(GPtrArray *array, const char *text)
{
    if (text && !array_has_string(array, text))
        g_ptr_array_add(array, g_strdup(text));
}

/* A module's source and its dkms.conf can be in different packages. */
static bool is_module_source(const KernelScan *scan, const char *directory)
{
    TABLE_FOREACH (const Contents, contents, scan->incoming)
        if (array_has_string(contents->dkms, directory))
            return true;
    g_autofree char *config = g_build_filename("/usr/src", directory, "dkms.conf", NULL);
    return root_exists(scan->packager.host->root, config);
}

ModuleWork *modules_plan(const KernelScan *scan, const char *wanted)
{
    if (!scan->uses_dkms)
        return NULL;
    ModuleWork *work = record_new(&MODULE_WORK_RECORD);
    work->running = g_strdup(scan->running);
    work->manager = g_strdup(scan->packager.manager->name);
    array_add_copies(work->kernels, scan->arriving);
    add_once(work->kernels, wanted);

    g_autoptr(GString) identity = g_string_new(NULL);
    ARRAY_FOREACH (const PackageChange, change, scan->set ? scan->set->changes : NULL) {
        const Contents *new = g_hash_table_lookup(scan->incoming, change);
        const Contents *old = g_hash_table_lookup(scan->outgoing, change);
        array_add_copies(work->headers, new ? new->headers : NULL);
        ARRAY_FOREACH (const char, directory, old ? old->sources : NULL)
            add_once(work->outgoing, directory);
        ARRAY_FOREACH (const char, directory, new ? new->sources : NULL) {
            if (!is_module_source(scan, directory))
                continue;
            add_once(work->directories, directory);
            add_once(work->files, change->new_file);
            g_string_append_printf(identity, "%s %s\n", change->name, change->to);
        }
    }
    g_autofree char *digest = g_compute_checksum_for_string(G_CHECKSUM_SHA256, identity->str, -1);
    work->scratch = g_strdup_printf(STORE_KERNEL "/modules-%.16s", digest);
    if (work->kernels->len || work->directories->len || work->outgoing->len)
        return work;
    record_free(work);
    return NULL;
}

/* The packages go over a copy of what the host has, which may hold the files of a package that stays. */
static bool unpack_sources(const Host *host, const ModuleWork *work, GError **error)
{
    g_autofree char *sources = g_build_filename(work->scratch, "usr/src", NULL);
    auto_fd scratch = store_open(host->root, work->scratch, error);
    if (scratch < 0 || faccessat(scratch, UNPACKED, F_OK, 0) == 0)
        return scratch >= 0;
    auto_fd made = io_remove_tree(scratch, "usr", error) ? store_open(host->root, sources, error) : -1;
    if (made < 0)
        return false;

    g_autofree char *into = root_outer_path(host->root, sources);
    ARRAY_FOREACH (const char, directory, work->directories) {
        g_autofree char *path = g_build_filename("/usr/src", directory, NULL);
        g_autofree char *present = root_outer_path(host->root, path);
        if (present &&
            !runner_run(&host->runner,
                        (Command){.argv = STRV("cp", "-a", present, into), .timeout = HOUR, .harmless = true}, NULL,
                        error))
            return false;
    }
    Packager packager;
    if (!packager_open(&packager, host, work->manager))
        return fail(error, ERROR_INTERNAL, "there is no package manager %s", work->manager);
    ARRAY_FOREACH (const char, file, work->files)
        if (!contents_extract(&packager, file, work->scratch, error))
            return false;
    g_autoptr(GBytes) empty = g_bytes_new(NULL, 0);
    return (syncfs(scratch) == 0 || fail_errno(error, "cannot sync %s", work->scratch)) &&
           store_replace_file(scratch, UNPACKED, empty, 0600, error);
}

static bool has_name(const GPtrArray *modules, const char *name)
{
    ARRAY_FOREACH (const Module, module, modules)
        if (str_equal(module->name, name))
            return true;
    return false;
}

static void add_staying(ModuleWork *work, Module *module)
{
    if (!has_name(work->leaving, module->name) && !has_name(work->staying, module->name))
        g_ptr_array_add(work->staying, record_ref(module));
}

/* Those of the running kernel first. Then those that a kernel's hooks would build, which may hide their failures. */
static void find_staying(const Root *root, ModuleWork *work, const GPtrArray *present)
{
    ARRAY_FOREACH (Module, module, present)
        if (module->release && str_equal(module->release, work->running))
            add_staying(work, module);
    ARRAY_FOREACH (Module, module, present)
        if (module->release && dkms_installs_by_itself(root, module))
            add_staying(work, module);
}

bool modules_unpack(const Host *host, ModuleWork *work, GError **error)
{
    if (!work)
        return true;
    if (work->files->len && !unpack_sources(host, work, error))
        return false;
    ARRAY_FOREACH (const char, directory, work->directories) {
        g_autofree char *source = g_build_filename(work->scratch, "usr/src", directory, NULL);
        Module *module = dkms_read_source(host->root, source);
        if (module)
            g_ptr_array_add(work->arriving, module);
    }

    g_autoptr(GPtrArray) present = dkms_list(host->root);
    ARRAY_FOREACH (Module, module, present) {
        g_autofree char *directory = g_strconcat(module->name, "-", module->version, NULL);
        if (has_name(work->arriving, module->name) || array_has_string(work->outgoing, directory))
            g_ptr_array_add(work->leaving, record_ref(module));
    }
    find_staying(host->root, work, present);
    return true;
}

bool modules_hide_leaving(const Host *host, const ModuleWork *work, GError **error)
{
    ARRAY_FOREACH (const Module, module, work ? work->leaving : NULL)
        if (!dkms_hide(host->root, module, error))
            return false;
    return true;
}

static bool install_each(const Host *host, const GPtrArray *modules, const char *release, GPtrArray *notices,
                         GError **error)
{
    ARRAY_FOREACH (const Module, module, modules)
        if (dkms_has_source(host->root, module) && !dkms_install(host, module, release, notices, error))
            return false;
    return true;
}

/* Whether to build for RELEASE now. A kernel that will never get headers counts, so that it fails before the drain. */
static bool is_time_to_build(const Root *root, const ModuleWork *work, const char *release)
{
    return dkms_has_headers(root, release) ||
           (array_has_string(work->kernels, release) && kernels_image_size(root, release) &&
            !array_has_string(work->headers, release));
}

bool modules_install_staying(const Host *host, const ModuleWork *work, GPtrArray *notices, GError **error)
{
    if (work && !dkms_end_overrides(host->root, error))
        return false;
    ARRAY_FOREACH (const char, release, work ? work->kernels : NULL)
        if (is_time_to_build(host->root, work, release) && !install_each(host, work->staying, release, notices, error))
            return false;
    return true;
}

/* A module's package builds it for the running kernel too. */
static GPtrArray *kernels_to_build_for(const ModuleWork *work)
{
    GPtrArray *releases = array_new(g_free);
    array_add_copies(releases, work->kernels);
    add_once(releases, work->running);
    return releases;
}

static bool needs_other_modules(const Root *root, const ModuleWork *work, const Module *module)
{
    g_autofree char *config =
        g_strdup_printf("%s/usr/src/%s-%s/dkms.conf", work->scratch, module->name, module->version);
    g_autofree char *text = root_read_text(root, config);
    return g_regex_match_simple("^\\s*BUILD_DEPENDS", text ?: "", G_REGEX_RAW | G_REGEX_MULTILINE, 0);
}

bool modules_build_arriving(const Host *host, const ModuleWork *work, GPtrArray *notices, GError **error)
{
    g_autoptr(GPtrArray) releases = work && runner_can_run(&host->runner, "dkms") ? kernels_to_build_for(work) : NULL;
    ARRAY_FOREACH (const Module, module, releases ? work->arriving : NULL) {
        if (needs_other_modules(host->root, work, module)) {
            notices_add(notices, "The module %s is built after the drain, since it needs other modules installed.",
                        module->name);
            continue;
        }
        ARRAY_FOREACH (const char, release, releases)
            if (is_time_to_build(host->root, work, release) &&
                !dkms_build_aside(host, module, release, work->scratch, error))
                return false;
    }
    return true;
}

bool modules_offer_builds(const Host *host, const ModuleWork *work, GError **error)
{
    g_autoptr(GPtrArray) releases = work ? kernels_to_build_for(work) : NULL;
    ARRAY_FOREACH (const char, release, releases)
        ARRAY_FOREACH (const Module, module, work->arriving)
            if (!dkms_offer_build(host->root, module, release, work->scratch, error))
                return false;
    return true;
}

/* A package builds only for the running kernel and the newest, and an rpm's script can fail unnoticed. */
bool modules_finish(const Host *host, const ModuleWork *work, GPtrArray *notices, GError **error)
{
    g_autoptr(GPtrArray) releases = work ? kernels_to_build_for(work) : NULL;
    ARRAY_FOREACH (const char, release, releases) {
        bool is_new = array_has_string(work->kernels, release);
        if ((is_new && !install_each(host, work->staying, release, notices, error)) ||
            ((is_new || (!work->kernels->len && dkms_has_headers(host->root, release))) &&
             !install_each(host, work->arriving, release, notices, error)))
            return false;
    }
    return !work || dkms_end_overrides(host->root, error);
}

static bool was_installed(const ModuleWork *work, const Module *source, const char *release)
{
    ARRAY_FOREACH (const Module, module, work->leaving)
        if (str_equal(module->name, source->name) && str_equal(module->release, release))
            return true;
    return false;
}

/* The old package's script would fail on a kernel that its source does not know. */
bool modules_start_undo(const Host *host, const ModuleWork *work, GError **error)
{
    if (work && !dkms_end_overrides(host->root, error))
        return false;
    ARRAY_FOREACH (const Module, module, work ? work->leaving : NULL)
        ARRAY_FOREACH (const char, release, work->kernels)
            if (!was_installed(work, module, release) && !dkms_rule_out(host->root, module, release, error))
                return false;
    return true;
}

/* The old package's script ran under the new kernel, and so has not built for the old one. */
bool modules_finish_undo(const Host *host, const ModuleWork *work, GPtrArray *notices, GError **error)
{
    ARRAY_FOREACH (const Module, module, work ? work->leaving : NULL) {
        g_autoptr(GError) problem = NULL;
        if (module->release && kernels_image_size(host->root, module->release) &&
            !dkms_install(host, module, module->release, notices, &problem))
            notices_add(notices, "The rollback could not bring a module back: %s", problem->message);
    }
    return !work || dkms_end_overrides(host->root, error);
}
