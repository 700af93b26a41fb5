/* SPDX-License-Identifier: Apache-2.0 */
/* Takes changes back with dpkg itself, since apt refuses to work on packages that are half installed. */
#include "agent/update/packages/dpkg.h"
#include "agent/update/store/store.h"
#include "common/util/log.h"
#include "common/util/text.h"

/* The old versions are known to work together, so conflicts on the way back to them can be ignored. */
#define DPKG_FORCED                                                                                                    \
    "dpkg", "--force-depends,breaks,conflicts,overwrite,downgrade,hold,remove-reinstreq,remove-essential,confold",     \
        "--abort-after=1000000"

/* The lock that apt holds across its runs of dpkg. Returns -1 on error. */
static int lock_frontend(const Packager *packager, GError **error)
{
    while (packager_await(packager, error)) {
        auto_fd fd = root_open(packager->host->root, DPKG_FRONTEND_LOCK, O_RDWR | O_CREAT, 0640);
        if (fd >= 0 && fcntl(fd, F_OFD_SETLK, &(struct flock){.l_type = F_WRLCK}) == 0)
            return fd_steal(&fd);
        if (errno != EAGAIN) {
            error_set_errno(error, "cannot lock " DPKG_FRONTEND_LOCK);
            break;
        }
    }
    return -1;
}

static bool run_locked(const Packager *packager, const char *action, const GPtrArray *more, GError **error)
{
    Command command = {.argv = STRV(DPKG_FORCED, action), .environment = STRV("DPKG_FRONTEND_LOCKED=1")};
    return !more->len || packager_run_command(packager, command, more, NULL, error);
}

void dpkg_finish_interrupted(const Packager *packager)
{
    if (dpkg_has_journal(packager))
        IGNORE_RESULT(
            packager_run(packager, STRV("dpkg", "--force-confold", "--configure", "--pending"), NULL, NULL, NULL));
}

static bool restore_digests(const Root *root, const GPtrArray *corrections, GError **error)
{
    g_autoptr(GBytes) before = NULL;
    if (!root_read(root, DPKG_STATUS, &before, error))
        return false;
    if (!before)
        return fail(error, ERROR_NOT_FOUND, DPKG_STATUS " is gone");
    g_autoptr(GString) status = g_string_new_len(g_bytes_get_data(before, NULL), (gssize)g_bytes_get_size(before));
    ARRAY_FOREACH (const char, line, corrections) {
        const char *shipped = strrchr(line, ' ');
        g_autofree char *wrong = g_strdup_printf("\n%.*s", (int)(shipped - line), line);
        g_autofree char *right = g_strdup_printf("%.*s%s", (int)(strrchr(wrong, ' ') - wrong), wrong, shipped);
        text_replace(status, wrong, right);
    }
    g_autoptr(GBytes) after = g_bytes_new(status->str, status->len);
    auto_fd directory = root_open(root, DPKG_DIRECTORY, O_RDONLY | O_DIRECTORY, 0);
    return g_bytes_equal(before, after) || store_replace_file(directory, "status", after, 0644, error);
}

bool dpkg_restore_digests(const Packager *packager, const GPtrArray *changes, bool old, GError **error)
{
    g_autoptr(GPtrArray) corrections = array_new(g_free);
    ARRAY_FOREACH (const PackageChange, change, changes) {
        const char *copy = old ? change->old_file : change->new_file;
        g_autofree char *path = copy ? g_strconcat(copy, DEB_DIGESTS_SUFFIX, NULL) : NULL;
        g_autoptr(GBytes) content = NULL;
        if (path && !root_read(packager->host->root, path, &content, error))
            return false;
        g_ptr_array_extend_and_steal(corrections, text_lines(content));
    }
    auto_fd lock = corrections->len ? lock_frontend(packager, error) : -1;
    return !corrections->len || (lock >= 0 && restore_digests(packager->host->root, corrections, error));
}

/* dpkg knows nothing of the files that it was unpacking when it was killed. */
static void remove_temporary_files(const Packager *packager, const char *copy)
{
    g_autoptr(GPtrArray) files = copy ? dpkg_list_files(packager, copy, NULL, NULL) : NULL;
    ARRAY_FOREACH (const PackageFile, file, files) {
        g_autofree char *parent = g_path_get_dirname(file->path);
        auto_fd directory = root_open(packager->host->root, parent, O_PATH | O_DIRECTORY, 0);
        STRV_FOREACH (suffix, directory >= 0 ? STRV(".dpkg-new", ".dpkg-tmp") : NULL) {
            g_autofree char *stray = g_strconcat(strrchr(file->path, '/') + 1, suffix, NULL);
            unlinkat(directory, stray, 0);
        }
    }
}

/* A package whose own scripts refuse to let it go would otherwise keep the host from ever coming back. */
static void drop_removal_scripts(const Packager *packager, const GPtrArray *names)
{
    g_autoptr(GHashTable) stanzas = dpkg_list_stanzas(packager, NULL);
    auto_fd info = root_open(packager->host->root, DPKG_DIRECTORY "/info", O_PATH | O_DIRECTORY, 0);
    ARRAY_FOREACH (const char, name, names) {
        STRV_FOREACH (script, table_get(stanzas, name) ? STRV("prerm", "postrm") : NULL) {
            g_autofree char *path = dpkg_info_path(table_get(stanzas, name), script);
            if (unlinkat(info, strrchr(path, '/') + 1, 0) == 0)
                log_warning("The package %s would not go, so it is removed without its %s script.", name, script);
        }
    }
}

static bool remove_packages(const Packager *packager, const char *action, const GPtrArray *names, GError **error)
{
    if (run_locked(packager, action, names, NULL))
        return true;
    drop_removal_scripts(packager, names);
    return run_locked(packager, action, names, error);
}

typedef struct {
    GPtrArray *files;  /* of the old versions */
    GPtrArray *names;  /* the same packages, if they worked */
    GPtrArray *purged; /* these two list packages that the update added */
    GPtrArray *removed;
    bool replaced; /* one of those may have taken over files of the old versions */
} Undoing;

static void undoing_done(Undoing *undoing)
{
    g_ptr_array_unref(undoing->files);
    g_ptr_array_unref(undoing->names);
    g_ptr_array_unref(undoing->purged);
    g_ptr_array_unref(undoing->removed);
}
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Undoing, undoing_done)

static bool list_work(const Packager *packager, const GPtrArray *changes, Undoing *undoing, GError **error)
{
    g_autoptr(GHashTable) installed = dpkg_list_installed(packager, error);
    g_autoptr(GHashTable) stanzas = installed ? dpkg_list_stanzas(packager, error) : NULL;
    /* A package that took another's place may share its data, which a purge would delete. */
    bool took_over = false;
    ARRAY_FOREACH (const PackageChange, change, changes)
        took_over |= !change->to;

    for (guint i = stanzas ? changes->len : 0; i-- > 0;) {
        const PackageChange *change = changes->pdata[i];
        const InstalledPackage *package = table_get(installed, change->name);
        if (package && package->versions->len && !package->usable)
            remove_temporary_files(packager, change->new_file);
        g_autofree char *replaces =
            package && !change->from ? deb_field(table_get(stanzas, change->name), "Replaces") : NULL;
        undoing->replaced |= replaces != NULL;
        if (!change->from && package)
            g_ptr_array_add(took_over || change->had_remains ? undoing->removed : undoing->purged, change->name);
    }
    /* An unchanged package needs nothing, unless a new one may have taken over some of its files. */
    for (guint i = stanzas ? changes->len : 0; i-- > 0;) {
        const PackageChange *change = changes->pdata[i];
        if (!change->from || (!undoing->replaced && installed_is_before(installed, change)))
            continue;
        g_ptr_array_add(undoing->files, packager_path(packager, change->old_file));
        if (!change->was_broken)
            g_ptr_array_add(undoing->names, change->name);
    }
    return stanzas != NULL;
}

static bool revert(const Packager *packager, const GPtrArray *changes, GError **error)
{
    auto_fd lock = lock_frontend(packager, error);
    g_auto(Undoing) undoing = {array_new(g_free), g_ptr_array_new(), g_ptr_array_new(), g_ptr_array_new()};
    if (lock < 0 || !list_work(packager, changes, &undoing, error))
        return false;
    /* The old versions first, since the new ones may not even run without what came with them. */
    bool unpacked = run_locked(packager, "--unpack", undoing.files, NULL);
    if (!remove_packages(packager, "--purge", undoing.purged, error) ||
        !remove_packages(packager, "--remove", undoing.removed, error) ||
        ((undoing.replaced || !unpacked) && !run_locked(packager, "--unpack", undoing.files, error)) ||
        !run_locked(packager, "--configure", undoing.names, error))
        return false;
    /* Triggers, and what apt had put aside. A package that someone else left broken is not this update's concern. */
    g_autoptr(GPtrArray) pending = g_ptr_array_new();
    g_ptr_array_add(pending, (char *)"--pending");
    IGNORE_RESULT(run_locked(packager, "--configure", pending, NULL));
    return true;
}

bool dpkg_revert(const Packager *packager, const GPtrArray *changes, GError **error)
{
    return revert(packager, changes, error) && dpkg_restore_digests(packager, changes, true, error);
}
