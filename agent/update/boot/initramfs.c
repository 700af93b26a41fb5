/* SPDX-License-Identifier: Apache-2.0 */
#include "agent/update/boot/initramfs.h"

#include <stdio.h>
#include <sys/stat.h>

#include "agent/update/boot/kernels.h"
#include "agent/update/store/store.h"
#include "common/util/io.h"
#include "common/util/log.h"
#include "common/util/text.h"

#define UNFINISHED TRIAL_INITRAMFS ".part"
#define BACKUP "initramfs"

/* These decide what goes into an initramfs, so even a new file among them makes one out of date. */
static const char *const settings[] = {"/etc/initramfs-tools",    "/usr/share/initramfs-tools",
                                       "/etc/dracut.conf",        "/etc/dracut.conf.d",
                                       "/usr/lib/dracut",         "/etc/modprobe.d",
                                       "/usr/lib/modprobe.d",     "/lib/modprobe.d",
                                       "/etc/crypttab",           "/etc/mdadm/mdadm.conf",
                                       "/etc/mdadm.conf",         "/etc/lvm/lvm.conf",
                                       "/etc/multipath.conf",     "/lib/firmware/intel-ucode",
                                       "/lib/firmware/amd-ucode", NULL};

/* An initramfs has files of these names too, but not the host's. */
#define NOT_FROM_HOST                                                                                                  \
    "^/etc/(ld[.]so[.]cache|passwd|group|shadow|gshadow|fstab|mtab|motd|nsswitch[.]conf|resolv[.]conf)$|"              \
    "/lib/modules/[^/]+/modules[.]"

static bool uses_dracut(const Host *host)
{
    return !runner_can_run(&host->runner, "mkinitramfs");
}

bool initramfs_can_rebuild(const Host *host, const char *release)
{
    return kernels_initramfs_size(host->root, release) &&
           (!uses_dracut(host) || runner_can_run(&host->runner, "dracut"));
}

bool initramfs_is_setting(const char *path)
{
    STRV_FOREACH (setting, settings)
        if (g_str_has_prefix(path, setting) && (!path[strlen(setting)] || path[strlen(setting)] == '/'))
            return true;
    return false;
}

static bool stat_in(const Root *root, const char *path, int flags, struct stat *ret_status)
{
    auto_fd fd = root_open(root, path, O_PATH | flags, 0);
    return fd >= 0 && fstat(fd, ret_status) == 0;
}

static int64_t microseconds(struct timespec time)
{
    return time.tv_sec * SECOND + time.tv_nsec / 1000;
}

static int64_t time_written(const Root *root, const char *path)
{
    struct stat status;
    return stat_in(root, path, 0, &status) ? microseconds(status.st_mtim) : 0;
}

/* One path for each line. lsinitrd prints as `ls -l` does, between headings. */
static GBytes *list_image(const Host *host, const char *image, GError **error)
{
    g_autofree char *output = NULL;
    bool dracut = uses_dracut(host);
    if (!host_run(host, STRV(dracut ? "lsinitrd" : "lsinitramfs", image), 10 * MINUTE, &output, error))
        return NULL;
    g_autoptr(GRegex) regex = g_regex_new(dracut ? "^[-l]\\S{9,10}(?: +\\S+){7} (\\S+)" : "^(\\S+)$",
                                          G_REGEX_RAW | G_REGEX_MULTILINE, 0, NULL);
    g_autoptr(GMatchInfo) match = NULL;
    GString *paths = g_string_new(NULL);
    for (g_regex_match(regex, output, 0, &match); g_match_info_matches(match); g_match_info_next(match, NULL)) {
        g_autofree char *name = g_match_info_fetch(match, 1);
        g_string_append_printf(paths, "/%s\n", name);
    }
    return g_string_free_to_bytes(paths);
}

/* A list from before a package's trigger rebuilt the image is good enough, and saves listing it during the drain. */
static GPtrArray *read_contents(const Host *host, const char *release)
{
    g_autofree char *name = g_strconcat("initramfs-", release, NULL);
    g_autofree char *stored = g_build_filename(STORE_KERNEL, name, NULL);
    g_autoptr(GBytes) list = NULL;
    if (root_read(host->root, stored, &list, NULL) && list)
        return text_lines(list);

    g_autofree char *image = kernels_initramfs_path(host->root, release);
    g_autoptr(GError) error = NULL;
    list = list_image(host, image, &error);
    auto_fd directory = list ? store_open(host->root, STORE_KERNEL, &error) : -1;
    if (directory < 0 || !store_replace_file(directory, name, list, 0600, &error))
        log_warning("Cannot list %s: %s", image, error->message);
    return list ? text_lines(list) : NULL;
}

void initramfs_remember_contents(const Host *host, const char *release)
{
    GPtrArray *paths = kernels_initramfs_size(host->root, release) ? read_contents(host, release) : NULL;
    g_clear_pointer(&paths, g_ptr_array_unref);
}

/* By the change time, since packages bring their files' modification times along. */
static char *find_changed_setting(const Root *root, int64_t since)
{
    g_autoptr(GPtrArray) paths = array_new(g_free);
    array_add_strv(paths, settings);
    ARRAY_FOREACH (const char, path, paths) {
        struct stat status;
        if (!stat_in(root, path, O_NOFOLLOW, &status))
            continue;
        if (microseconds(status.st_ctim) > since)
            return g_strdup(path);
        g_autoptr(GPtrArray) names = S_ISDIR(status.st_mode) ? root_list(root, path) : NULL;
        ARRAY_FOREACH (const char, name, names)
            g_ptr_array_add(paths, g_build_filename(path, name, NULL));
    }
    return NULL;
}

static bool is_changed_file(const Root *root, const char *path, int64_t since)
{
    struct stat status;
    return stat_in(root, path, 0, &status) && S_ISREG(status.st_mode) && microseconds(status.st_ctim) > since &&
           !g_regex_match_simple(NOT_FROM_HOST, path, G_REGEX_RAW, 0);
}

/* Adds the modules among PATHS, which are LIKE's, as RELEASE would have them, however it compresses them. */
static void add_modules(GPtrArray *into, const GPtrArray *paths, const char *like, const char *release)
{
    ARRAY_FOREACH (const char, path, paths) {
        const char *suffix = g_strrstr(path, ".ko");
        if (!suffix || !strstr(path, like))
            continue;
        g_autoptr(GString) stem = g_string_new_len(path, suffix - path);
        text_replace(stem, like, release);
        STRV_FOREACH (ending, STRV(".ko", ".ko.xz", ".ko.zst", ".ko.gz"))
            g_ptr_array_add(into, g_strconcat(stem->str, ending, NULL));
    }
}

char *initramfs_find_change(const Host *host, const char *release, const char *like, int64_t since)
{
    const Root *root = host->root;
    g_autofree char *image = kernels_initramfs_path(root, release);
    int64_t made = time_written(root, "/boot/" TRIAL_INITRAMFS) ?: time_written(root, image);
    char *setting = find_changed_setting(root, MAX(since, made));
    if (setting)
        return setting;

    g_autoptr(GPtrArray) paths = read_contents(host, release);
    if (!paths)
        return initramfs_has_trial(root) ? NULL : g_strdup("whatever goes into it");
    g_autoptr(GPtrArray) theirs =
        !str_equal(like, release) && kernels_initramfs_size(root, like) ? read_contents(host, like) : NULL;
    add_modules(paths, theirs, like, release);
    ARRAY_FOREACH (const char, path, paths)
        if (is_changed_file(root, path, MAX(since, made)))
            return g_strdup(path);
    return NULL;
}

static int open_boot(const Root *root)
{
    return root_open(root, "/boot", O_RDONLY | O_DIRECTORY, 0);
}

static bool rename_in_boot(const Root *root, const char *from, const char *to, GError **error)
{
    auto_fd boot = open_boot(root);
    auto_fd file = openat(boot, from, O_RDONLY | O_CLOEXEC);
    return (file >= 0 && fsync(file) == 0 && renameat(boot, from, boot, to) == 0 && fsync(boot) == 0) ||
           fail_errno(error, "cannot write /boot/%s", to);
}

bool initramfs_build_trial(const Host *host, const char *release, GError **error)
{
    const char *image = "/boot/" UNFINISHED;
    const char *const *argv =
        uses_dracut(host) ? STRV("dracut", "--force", image, release) : STRV("mkinitramfs", "-o", image, release);
    return (host_run(host, argv, 30 * MINUTE, NULL, error) ||
            fail_prefix(error, "cannot rebuild the initramfs of %s: ", release)) &&
           rename_in_boot(host->root, UNFINISHED, TRIAL_INITRAMFS, error);
}

bool initramfs_has_trial(const Root *root)
{
    return root_exists(root, "/boot/" TRIAL_INITRAMFS);
}

void initramfs_drop_trial(const Root *root)
{
    auto_fd boot = open_boot(root);
    unlinkat(boot, UNFINISHED, 0);
    unlinkat(boot, TRIAL_INITRAMFS, 0);
}

static bool copy_file(const Root *root, const char *source, int directory, const char *name, GError **error)
{
    struct stat status;
    auto_fd fd = root_open(root, source, O_RDONLY, 0);
    if (fd < 0 || fstat(fd, &status) < 0)
        return fail_errno(error, "cannot read %s", source);
    g_autoptr(GBytes) content = io_map(fd, source, error);
    return content && store_replace_file(directory, name, content, status.st_mode & 0777, error);
}

bool initramfs_back_up(const Root *root, const char *release, const char *backup, GError **error)
{
    g_autofree char *image = kernels_initramfs_path(root, release);
    auto_fd directory = store_open(root, backup, error);
    return directory >= 0 && copy_file(root, image, directory, BACKUP, error);
}

void initramfs_drop_backup(const Root *root, const char *backup)
{
    auto_fd directory = root_open(root, backup, O_PATH | O_DIRECTORY, 0);
    unlinkat(directory, BACKUP, 0);
}

static GBytes *map_file(const Root *root, const char *path)
{
    auto_fd fd = root_open(root, path, O_RDONLY, 0);
    return fd < 0 ? NULL : io_map(fd, path, NULL);
}

static bool differs_from_backup(const Root *root, const char *image, const char *copy)
{
    g_autoptr(GBytes) before = map_file(root, copy);
    g_autoptr(GBytes) now = before ? map_file(root, image) : NULL;
    return before && !(now && g_bytes_equal(before, now));
}

bool initramfs_put_rebuilt_on_trial(const Root *root, const char *release, const char *backup, GError **error)
{
    g_autofree char *copy = g_build_filename(backup, BACKUP, NULL);
    g_autofree char *image = kernels_initramfs_path(root, release);
    auto_fd boot = open_boot(root);
    if (!differs_from_backup(root, image, copy))
        return true;
    return (initramfs_has_trial(root) || linkat(boot, strrchr(image, '/') + 1, boot, TRIAL_INITRAMFS, 0) == 0 ||
            copy_file(root, image, boot, TRIAL_INITRAMFS, error)) &&
           initramfs_restore(root, release, backup, error);
}

bool initramfs_promote_trial(const Root *root, const char *release, GError **error)
{
    g_autofree char *image = kernels_initramfs_path(root, release);
    if (initramfs_has_trial(root) && !rename_in_boot(root, TRIAL_INITRAMFS, strrchr(image, '/') + 1, error))
        return false;
    /* A rename does nothing to two names of one file. */
    initramfs_drop_trial(root);
    return true;
}

bool initramfs_restore(const Root *root, const char *release, const char *backup, GError **error)
{
    g_autofree char *copy = g_build_filename(backup, BACKUP, NULL);
    g_autofree char *image = kernels_initramfs_path(root, release);
    auto_fd boot = open_boot(root);
    return !differs_from_backup(root, image, copy) || copy_file(root, copy, boot, strrchr(image, '/') + 1, error);
}
