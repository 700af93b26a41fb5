/* SPDX-License-Identifier: Apache-2.0 */
#include "agent/update/kernel/dkms.h"

#include <stdio.h>

#include "agent/update/boot/kernels.h"
#include "agent/update/boot/loader.h"
#include "agent/update/store/notices.h"
#include "agent/update/store/store.h"
#include "common/util/io.h"
#include "common/util/text.h"

#define TREE "/var/lib/dkms"
#define HIDDEN ".refit-"
#define OVERRIDES "/etc/dkms"
#define MARK " # Written by Refit for the time of an update."

/* DKMS runs this in the build directory, which it then removes. It may have compressed the modules by then. */
#define KEEP_SCRIPT                                                                                                    \
    "#!/bin/sh -e\n"                                                                                                   \
    "cp -a . \"$1.part\"\n"                                                                                            \
    "find \"$1.part\" -name '*.ko.xz' -exec xz -d -f {} +\n"                                                           \
    "find \"$1.part\" -name '*.ko.gz' -exec gzip -d -f {} +\n"                                                         \
    "find \"$1.part\" -name '*.ko.zst' -exec zstd -d -f -q {} +\n"                                                     \
    "sync -f .\n"                                                                                                      \
    "mv \"$1.part\" \"$1\"\n"

enum {
    STATUS_RULED_OUT = 77, /* by BUILD_EXCLUSIVE_KERNEL and its like */
    QUOTE_LIMIT = 200
};

static const RecordField module_fields[] = {
    RECORD_FIELD(Module, name, "name", STRING, .required = true),
    RECORD_FIELD(Module, version, "version", STRING, .required = true),
    RECORD_FIELD(Module, release, "kernel", STRING),
    {0},
};
const RecordType MODULE_RECORD = {sizeof(Module), module_fields};

static Module *module_new(const char *name, const char *version, const char *release)
{
    Module *module = record_new(&MODULE_RECORD);
    *module = (Module){g_strdup(name), g_strdup(version), g_strdup(release)};
    return module;
}

/* DKMS has a link NAME/kernel-RELEASE-ARCH to VERSION/RELEASE/ARCH for each installed build. `dkms status` reads the
 * same, but takes seconds, and its format has changed. */
static void list_module(const Root *root, const char *name, GPtrArray *modules)
{
    g_autofree char *path = g_build_filename(TREE, name, NULL);
    g_autoptr(GPtrArray) entries = root_list(root, path);
    auto_fd directory = root_open(root, path, O_PATH | O_DIRECTORY, 0);
    ARRAY_FOREACH (const char, entry, entries) {
        char target[PATH_MAX] = "";
        bool is_link = readlinkat(directory, entry, target, sizeof target - 1) > 0;
        g_auto(GStrv) parts = g_strsplit(is_link ? target : entry, "/", -1);
        g_autoptr(Module) module = module_new(name, parts[0], parts[1]);
        if (dkms_has_source(root, module) && (!is_link || (parts[1] && faccessat(directory, entry, F_OK, 0) == 0)))
            g_ptr_array_add(modules, g_steal_pointer(&module));
    }
}

GPtrArray *dkms_list(const Root *root)
{
    GPtrArray *modules = array_new(record_free);
    g_autoptr(GPtrArray) names = root_list(root, TREE);
    ARRAY_FOREACH (const char, name, names)
        if (*name != '.')
            list_module(root, name, modules);
    return modules;
}

static char *config_of(const Module *module)
{
    return g_build_filename(TREE, module->name, module->version, "source/dkms.conf", NULL);
}

bool dkms_has_source(const Root *root, const Module *module)
{
    g_autofree char *config = config_of(module);
    return root_exists(root, config);
}

bool dkms_installs_by_itself(const Root *root, const Module *module)
{
    g_autofree char *config = config_of(module);
    g_autofree char *value = root_read_setting(root, config, "AUTOINSTALL");
    return value && g_ascii_tolower(*value) == 'y';
}

bool dkms_has_headers(const Root *root, const char *release)
{
    g_autofree char *path = g_build_filename("/lib/modules", release, "build/include", NULL);
    return root_exists(root, path);
}

Module *dkms_read_source(const Root *root, const char *source)
{
    g_autofree char *config = g_build_filename(source, "dkms.conf", NULL);
    g_autofree char *name = root_read_setting(root, config, "PACKAGE_NAME");
    const char *both = strrchr(source, '/') + 1;
    size_t length = name && g_str_has_prefix(both, name) ? strlen(name) : 0;
    /* dkms.conf is a script, and may work its name out. */
    for (size_t i = 1; both[length] != '-' && both[i]; i++)
        if (both[i] == '-' && g_ascii_isdigit(both[i + 1]))
            length = i;
    if (!root_exists(root, config) || both[length] != '-')
        return NULL;
    str_take(&name, g_strndup(both, length));
    return module_new(name, both + length + 1, NULL);
}

static bool is_installed(const Root *root, const Module *module, const char *release)
{
    g_autoptr(GPtrArray) modules = array_new(record_free);
    list_module(root, module->name, modules);
    ARRAY_FOREACH (const Module, other, modules)
        if (str_equal(other->version, module->version) && str_equal(other->release, release))
            return true;
    return false;
}

/* Fails with the first error in DKMS's log, or else with CAUSE. The log is copied, since undoing may remove it. */
static bool fail_to_build(const Root *root, const char *tree, const Module *module, const char *release,
                          const GError *cause, GError **error)
{
    g_autofree char *path = g_build_filename(tree, module->name, module->version, "build/make.log", NULL);
    g_autofree char *copy = g_strconcat("dkms-", module->name, ".log", NULL);
    g_autoptr(GBytes) log = NULL;
    auto_fd logs = root_read(root, path, &log, NULL) && log ? store_open(root, STORE_LOGS, NULL) : -1;
    if (logs < 0 || !store_replace_file(logs, copy, log, 0600, NULL))
        return fail(error, ERROR_MODULE_BUILD_FAILED, "the module %s/%s cannot be built for the kernel %s: %s",
                    module->name, module->version, release, cause->message);

    g_autoptr(GPtrArray) lines = text_lines(log);
    const char *telling = NULL;
    ARRAY_FOREACH (const char, line, lines)
        if (!telling || !strstr(telling, "error"))
            telling = line;
    g_autofree char *quote = text_printable(telling ?: "", QUOTE_LIMIT);
    return fail(error, ERROR_MODULE_BUILD_FAILED,
                "the module %s/%s does not build for the kernel %s: %s (the whole log is " STORE_LOGS "/%s)",
                module->name, module->version, release, quote, copy);
}

static bool run_dkms(const Host *host, const char *tree, const Module *module, const char *release,
                     const char *const *options, GError **error)
{
    g_autoptr(GPtrArray) rest = array_new(g_free);
    array_add_strv(rest, options);
    g_auto(GStrv) argv = strv_concat(STRV("dkms", "-m", module->name, "-v", module->version, "-k", release), rest);
    g_autoptr(GError) cause = NULL;
    Command command = {.argv = (const char *const *)argv, .timeout = 2 * HOUR, .other_success = STATUS_RULED_OUT};
    return runner_run(&host->runner, command, NULL, &cause) ||
           fail_to_build(host->root, tree, module, release, cause, error);
}

/* The name of a loaded part of MODULE that the kernel RELEASE does not bring itself; or NULL. */
static char *find_loaded(const Root *root, const Module *module, const char *release)
{
    g_autofree char *running = kernels_running(root);
    g_autofree char *directory = g_build_filename(TREE, module->name, NULL);
    g_autofree char *prefix = g_strconcat("kernel-", running ?: "", "-", NULL);
    g_autofree char *order = g_build_filename("/lib/modules", release, "modules.order", NULL);
    g_autofree char *own = root_read_text(root, order);
    g_autoptr(GPtrArray) links = str_equal(running, release) ? NULL : root_list(root, directory);
    ARRAY_FOREACH (const char, link, links) {
        g_autofree char *built = g_build_filename(directory, link, "module", NULL);
        g_autoptr(GPtrArray) files = g_str_has_prefix(link, prefix) ? root_list(root, built) : NULL;
        ARRAY_FOREACH (const char, file, files) {
            g_autofree char *name = g_strndup(file, strcspn(file, "."));
            g_autofree char *among_own = g_strconcat("/", name, ".ko", NULL);
            g_autofree char *loaded = g_strdelimit(g_strconcat("/sys/module/", name, NULL), "-", '_');
            if (root_exists(root, loaded) && !strstr(own ?: "", among_own))
                return g_steal_pointer(&name);
        }
    }
    return NULL;
}

static bool check_dispensable(const Root *root, const Module *module, const char *release, GError **error)
{
    g_autofree char *loaded = find_loaded(root, module, release);
    return !loaded || fail(error, ERROR_MODULE_BUILD_FAILED,
                           "the dkms.conf of %s/%s rules the kernel %s out, and this host has %s loaded", module->name,
                           module->version, release, loaded);
}

bool dkms_install(const Host *host, const Module *module, const char *release, GPtrArray *notices, GError **error)
{
    if (is_installed(host->root, module, release))
        return true;
    if (!run_dkms(host, TREE, module, release, STRV("install"), error))
        return false;
    if (is_installed(host->root, module, release))
        return true;
    notices_add(notices, "The kernel %s does not get the module %s/%s, whose dkms.conf rules that kernel out.", release,
                module->name, module->version);
    return check_dispensable(host->root, module, release, error);
}

static char *kept_build(const Module *module, const char *release, const char *scratch)
{
    return g_strdup_printf("%s/%s-%s-%s", scratch, module->name, module->version, release);
}

bool dkms_build_aside(const Host *host, const Module *module, const char *release, const char *scratch, GError **error)
{
    g_autofree char *kept = kept_build(module, release, scratch);
    if (root_exists(host->root, kept))
        return true;

    /* A build that was cut short leaves these behind. */
    g_autofree char *tree = g_build_filename(scratch, "dkms", NULL);
    g_autofree char *unfinished = g_strconcat(strrchr(kept, '/') + 1, ".part", NULL);
    auto_fd top = store_open(host->root, scratch, error);
    if (top < 0 || !io_remove_tree(top, "dkms", error) || !io_remove_tree(top, unfinished, error))
        return false;
    g_autoptr(GBytes) script = text_to_bytes(KEEP_SCRIPT);
    auto_fd directory = store_open(host->root, tree, error);
    if (directory < 0 || !store_replace_file(directory, "keep", script, 0700, error))
        return false;

    /* The module's own POST_ADD and POST_BUILD may write to the host. They run when its package is installed. */
    g_autofree char *sources = g_build_filename(scratch, "usr/src", NULL);
    g_autofree char *keep = g_strconcat("POST_BUILD=../../../keep ", kept, NULL);
    g_autofree char *result = g_build_filename(tree, module->name, module->version, release, NULL);
    return run_dkms(host, tree, module, release,
                    STRV("build", "--dkmstree", tree, "--sourcetree", sources, "--directive",
                         "POST_ADD=", "--directive", keep),
                    error) &&
           (root_exists(host->root, result) || check_dispensable(host->root, module, release, error));
}

/* DKMS reads these files after a module's dkms.conf. The host may have one of its own. */
static bool add_override(const Root *root, const Module *module, const char *release, const char *line, GError **error)
{
    g_autofree char *path = g_strdup_printf(OVERRIDES "/%s-%s-%s.conf", module->name, module->version, release);
    g_autofree char *present = boot_read(root, path, NULL);
    g_autoptr(Json) files = json_of(path, json_text_take(boot_edit_marked_line(present ?: "", MARK, line)));
    return boot_write(root, files, error);
}

/* `dkms autoinstall` reads no override, and takes a module that rules the kernel out for a failure. */
bool dkms_hide(const Root *root, const Module *module, GError **error)
{
    g_autofree char *hidden = g_strconcat(HIDDEN, module->name, NULL);
    auto_fd tree = root_open(root, TREE, O_RDONLY | O_DIRECTORY, 0);
    return renameat(tree, module->name, tree, hidden) == 0 || errno == ENOENT ||
           fail_errno(error, "cannot set " TREE "/%s aside", module->name);
}

/* If someone has added the module anew meanwhile, theirs stays. */
static bool unhide_all(const Root *root, GError **error)
{
    g_autoptr(GPtrArray) names = root_list(root, TREE);
    auto_fd tree = root_open(root, TREE, O_RDONLY | O_DIRECTORY, 0);
    ARRAY_FOREACH (const char, name, names)
        if (g_str_has_prefix(name, HIDDEN) &&
            (renameat(tree, name, tree, name + strlen(HIDDEN)) < 0 ? errno != ENOTEMPTY : fsync(tree) < 0))
            return fail_errno(error, "cannot put " TREE "/%s back", name);
    return true;
}

bool dkms_rule_out(const Root *root, const Module *module, const char *release, GError **error)
{
    return add_override(root, module, release, "BUILD_EXCLUSIVE_KERNEL=^none", error);
}

bool dkms_offer_build(const Root *root, const Module *module, const char *release, const char *scratch, GError **error)
{
    g_autofree char *kept = kept_build(module, release, scratch);
    g_autofree char *line =
        g_strdup_printf("for i in 0 \"${!MAKE[@]}\"; do MAKE[i]='cp -a %s/. .'; done; CLEAN=true; PRE_BUILD=", kept);
    return !root_exists(root, kept) || add_override(root, module, release, line, error);
}

bool dkms_end_overrides(const Root *root, GError **error)
{
    g_autoptr(Json) files = json_map();
    g_autoptr(GPtrArray) names = root_list(root, OVERRIDES);
    ARRAY_FOREACH (const char, name, names) {
        g_autofree char *path = g_build_filename(OVERRIDES, name, NULL);
        g_autofree char *text = g_str_has_suffix(name, ".conf") ? boot_read(root, path, NULL) : NULL;
        g_autofree char *rest = text && strstr(text, MARK) ? boot_edit_marked_line(text, MARK, NULL) : NULL;
        if (rest)
            json_set(files, path, *rest ? json_text(rest) : json_flag(false));
    }
    return unhide_all(root, error) && boot_write(root, files, error);
}
