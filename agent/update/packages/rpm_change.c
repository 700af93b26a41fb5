/* SPDX-License-Identifier: Apache-2.0 */
/* Changes packages with rpm itself, since dnf would hide a failed script. dnf has already checked the signatures. */
#include "agent/update/packages/rpm.h"
#include "common/util/log.h"

/* rpm's arguments for doing some changes, or for undoing them. */
typedef struct {
    GPtrArray *upgraded; /* files */
    GPtrArray *beside;   /* files of kernels, whose other versions stay */
    GPtrArray *erased;   /* labels */
    bool rebuilt;        /* one of the files has no digests */
} Batch;

static Batch batch_new(void)
{
    return (Batch){array_new(g_free), array_new(g_free), array_new(g_free)};
}

static void batch_done(Batch *batch)
{
    g_ptr_array_unref(batch->upgraded);
    g_ptr_array_unref(batch->beside);
    g_ptr_array_unref(batch->erased);
}
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Batch, batch_done)

static void batch_add(Batch *batch, const Packager *packager, const char *file, bool beside)
{
    g_ptr_array_add(beside ? batch->beside : batch->upgraded, packager_path(packager, file));
    batch->rebuilt |= packager_copy_is_rebuilt(file);
}

/* rpm succeeds although a script after the unpacking has failed. With STRICT, this does not. */
static bool run(const Packager *packager, const char *const *argv, const GPtrArray *more, bool strict, GError **error)
{
    if (!more->len)
        return true;
    bool failed = false;
    g_autofree char *output =
        packager_await(packager, error) ? packager_try(packager, argv, more, &failed, error) : NULL;
    if (!output)
        return false;
    bool script_failed = g_regex_match_simple("^(warning|error): .*(scriptlet failed|lua script failed)", output,
                                              G_REGEX_RAW | G_REGEX_MULTILINE, 0);
    if (!failed && !script_failed)
        return true;
    g_autofree char *said = packager_quote(packager, output);
    if (failed || strict)
        return fail(error, ERROR_COMMAND_FAILED, "rpm %s: %s", argv[1], said);
    log_warning("A package's script failed in the rollback: %s", said);
    return true;
}

static bool install(const Packager *packager, const Batch *batch, const char *const *options, bool strict,
                    GError **error)
{
    g_autoptr(GPtrArray) more = array_new(g_free);
    array_add_strv(more, options);
    array_add_strv(more, batch->rebuilt ? STRV("--nodigest", "--nofiledigest") : NULL);
    /* These are two runs of rpm, and a package in either may need one in the other. */
    array_add_strv(more, batch->upgraded->len && batch->beside->len ? STRV("--nodeps") : NULL);
    g_auto(GStrv) upgrade = strv_concat(STRV("rpm", "--upgrade", "--oldpackage", "--nosignature"), more);
    g_auto(GStrv) add = strv_concat(STRV("rpm", "--install", "--oldpackage", "--nosignature"), more);
    return run(packager, (const char *const *)upgrade, batch->upgraded, strict, error) &&
           run(packager, (const char *const *)add, batch->beside, strict, error);
}

static bool go_forward(const Packager *packager, const GPtrArray *changes, const char *test, GError **error)
{
    g_autoptr(GHashTable) installed = rpm_list_installed(packager, error);
    g_auto(Batch) batch = batch_new();
    bool removes = false;
    ARRAY_FOREACH (const PackageChange, change, installed ? changes : NULL) {
        if (change->to)
            batch_add(&batch, packager, change->new_file, !change->from && installed_get(installed, change->name));
        removes |= !change->to;
    }
    /* Removals come last, so that the host always has a package or its successor. */
    if (!installed ||
        !install(packager, &batch, removes ? STRV("--nodeps", "--replacefiles", test) : STRV(test), true, error))
        return false;
    if (!removes || test)
        return true;

    g_autoptr(GHashTable) left = rpm_list_installed(packager, error);
    ARRAY_FOREACH (const PackageChange, change, left ? changes : NULL)
        if (!change->to && installed_has(left, change->name, change->from))
            g_ptr_array_add(batch.erased, rpm_label(change, change->from));
    return left && run(packager, STRV("rpm", "--erase"), batch.erased, true, error);
}

bool rpm_rehearse(const Packager *packager, const GPtrArray *changes, GError **error)
{
    return go_forward(packager, changes, "--test", error);
}

bool rpm_apply(const Packager *packager, const GPtrArray *changes, GError **error)
{
    return go_forward(packager, changes, NULL, error);
}

/* Adds the files in COPY, which may be NULL, to the set PATHS, and their directories to the set PARENTS. */
static void collect_paths(const Packager *packager, const char *copy, GHashTable *paths, GHashTable *parents)
{
    g_autoptr(GPtrArray) files = copy ? rpm_list_files(packager, copy, NULL, NULL) : NULL;
    ARRAY_FOREACH (const PackageFile, file, files) {
        g_hash_table_add(paths, g_strdup(file->path));
        g_hash_table_add(parents, g_path_get_dirname(file->path));
    }
}

/* rpm unpacks each file as "NAME;ID" first, and leaves those behind if it is killed. */
static void remove_temporary_files(const Packager *packager, const GPtrArray *changes)
{
    const Root *root = packager->host->root;
    g_autoptr(GHashTable) paths = table_new(NULL);
    g_autoptr(GHashTable) parents = table_new(NULL);
    ARRAY_FOREACH (const PackageChange, change, changes) {
        collect_paths(packager, change->new_file, paths, parents);
        collect_paths(packager, change->old_file, paths, parents);
    }
    TABLE_FOREACH (const char, parent, parents) {
        g_autoptr(GPtrArray) names = root_list(root, parent);
        auto_fd directory = root_open(root, parent, O_PATH | O_DIRECTORY, 0);
        ARRAY_FOREACH (const char, name, names) {
            const char *id = strrchr(name, ';');
            g_autofree char *path = id && strlen(id) == 9 ? g_build_filename(parent, name, NULL) : NULL;
            if (path)
                *strrchr(path, ';') = '\0';
            if (table_get(paths, path))
                unlinkat(directory, name, 0);
        }
    }
}

/*
 * rpm records a package only once all its files are in place, so after a kill the database cannot be believed. Each
 * new version that it lacks is entered and erased, which takes along whichever files of it have arrived.
 */
static bool clear_unrecorded(const Packager *packager, const GPtrArray *changes, GError **error)
{
    g_autoptr(GHashTable) installed = rpm_list_installed(packager, error);
    g_auto(Batch) batch = batch_new();
    ARRAY_FOREACH (const PackageChange, change, installed ? changes : NULL) {
        if (!change->new_file || installed_has(installed, change->name, change->to))
            continue;
        batch_add(&batch, packager, change->new_file, true);
        g_ptr_array_add(batch.erased, rpm_label(change, change->to));
    }
    return installed &&
           install(packager, &batch,
                   STRV("--justdb", "--nodeps", "--replacefiles", "--noscripts", "--notriggers", "--ignoresize"), false,
                   error) &&
           run(packager, STRV("rpm", "--erase", "--nodeps", "--noscripts", "--notriggers"), batch.erased, false, error);
}

static bool erase_added(const Packager *packager, const GPtrArray *changes, const char *option, GError **error)
{
    g_autoptr(GHashTable) installed = rpm_list_installed(packager, error);
    g_auto(Batch) batch = batch_new();
    ARRAY_FOREACH (const PackageChange, change, installed ? changes : NULL)
        if (!change->from && installed_has(installed, change->name, change->to))
            g_ptr_array_add(batch.erased, rpm_label(change, change->to));
    return installed && run(packager, STRV("rpm", "--erase", "--nodeps", option), batch.erased, false, error);
}

bool rpm_revert(const Packager *packager, const GPtrArray *changes, GError **error)
{
    g_auto(Batch) batch = batch_new();
    ARRAY_FOREACH (const PackageChange, change, changes)
        if (change->from)
            batch_add(&batch, packager, change->old_file, !change->to);
    remove_temporary_files(packager, changes);
    /* A package whose own script refuses to let it go would otherwise keep the host from ever coming back. */
    return clear_unrecorded(packager, changes, error) &&
           install(packager, &batch, STRV("--nodeps", "--replacepkgs", "--replacefiles", "--nopreun"), false, error) &&
           (erase_added(packager, changes, NULL, NULL) || erase_added(packager, changes, "--noscripts", error));
}
