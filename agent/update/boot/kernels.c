/* SPDX-License-Identifier: Apache-2.0 */
#include "agent/update/boot/kernels.h"

#include <sys/stat.h>
#include <sys/statvfs.h>

#define IMAGE_PREFIX "vmlinuz-"

static bool matches(const char *pattern, const char *release)
{
    return g_regex_match_simple(pattern, release, G_REGEX_RAW, 0);
}

const char *kernels_type_of(const char *release)
{
    return matches(KERNELS_REALTIME, release)    ? "realtime"
           : matches(KERNELS_64K_PAGES, release) ? "64k-pages"
                                                 : KERNELS_DEFAULT_TYPE;
}

char *kernels_running(const Root *root)
{
    return root_read_text(root, "/proc/sys/kernel/osrelease");
}

bool kernels_type_runs(const Root *root, const char *type)
{
    g_autofree char *release = kernels_running(root);
    return str_equal(kernels_type_of(release ?: ""), type);
}

GPtrArray *kernels_list(const Root *root, const char *type)
{
    GPtrArray *releases = array_new(g_free);
    g_autoptr(GPtrArray) names = root_list(root, "/boot");
    ARRAY_FOREACH (const char, name, names) {
        const char *release = g_str_has_prefix(name, IMAGE_PREFIX) ? name + strlen(IMAGE_PREFIX) : "";
        if (*release && !matches(KERNELS_IGNORED, release) && (!type || str_equal(kernels_type_of(release), type)))
            g_ptr_array_add(releases, g_strdup(release));
    }
    return releases;
}

bool kernels_are_all_default(const Root *root)
{
    g_autoptr(GPtrArray) all = kernels_list(root, NULL);
    g_autoptr(GPtrArray) ordinary = kernels_list(root, KERNELS_DEFAULT_TYPE);
    return all->len == ordinary->len;
}

/* Compares their numbers in turn. As in rpm, a number is newer than a word, so 427.13.1.el9_4 follows 427.el9. */
bool kernels_is_newer(const char *a, const char *b)
{
    for (;;) {
        a += strspn(a, ".-_+");
        b += strspn(b, ".-_+");
        if (!g_ascii_isdigit(*a) || !g_ascii_isdigit(*b))
            return g_ascii_isdigit(*a) || (!g_ascii_isdigit(*b) && strverscmp(a, b) > 0);
        uint64_t first = g_ascii_strtoull(a, NULL, 10);
        uint64_t second = g_ascii_strtoull(b, NULL, 10);
        if (first != second)
            return first > second;
        a += strspn(a, G_CSET_DIGITS);
        b += strspn(b, G_CSET_DIGITS);
    }
}

/* The words of a Debian release, such as cloud-amd64. An rpm's has none. */
static char *flavour_of(const char *release)
{
    GString *flavour = g_string_new(kernels_type_of(release));
    g_auto(GStrv) parts = g_strsplit(release, "-", -1);
    STRV_FOREACH (part, parts)
        if (!g_ascii_isdigit(*part))
            g_string_append_printf(flavour, "-%s", part);
    return g_string_free(flavour, false);
}

bool kernels_are_alike(const char *a, const char *b)
{
    g_autofree char *first = flavour_of(a);
    g_autofree char *second = flavour_of(b);
    return str_equal(first, second) && matches(KERNELS_IGNORED, a) == matches(KERNELS_IGNORED, b);
}

const char *kernels_newest_like(const GPtrArray *releases, const char *like)
{
    const char *newest = NULL;
    ARRAY_FOREACH (const char, release, releases)
        if ((!like || kernels_are_alike(release, like)) && (!newest || kernels_is_newer(release, newest)))
            newest = release;
    return newest;
}

static size_t size_of(const Root *root, const char *path)
{
    auto_fd fd = root_open(root, path, O_PATH, 0);
    struct stat status;
    return fd >= 0 && fstat(fd, &status) == 0 ? (size_t)status.st_size : 0;
}

size_t kernels_image_size(const Root *root, const char *release)
{
    g_autofree char *path = g_strconcat("/boot/" IMAGE_PREFIX, release, NULL);
    return size_of(root, path);
}

char *kernels_initramfs_path(const Root *root, const char *release)
{
    g_autofree char *debian = g_strconcat("/boot/initrd.img-", release, NULL);
    return root_exists(root, debian) ? g_steal_pointer(&debian)
                                     : g_strconcat("/boot/initramfs-", release ?: "", ".img", NULL);
}

size_t kernels_initramfs_size(const Root *root, const char *release)
{
    g_autofree char *path = kernels_initramfs_path(root, release);
    return size_of(root, path);
}

bool kernels_check_room(const Root *root, size_t size, const char *purpose, GError **error)
{
    size_t needed = size + size / 4;
    struct statvfs boot;
    auto_fd fd = root_open(root, "/boot", O_PATH, 0);
    if (fd < 0 || fstatvfs(fd, &boot) < 0)
        return fail_errno(error, "cannot tell the free space in /boot");
    return (size_t)boot.f_bfree * boot.f_frsize >= needed ||
           fail(error, ERROR_DISK_FULL, "/boot needs %zu MiB free for %s", needed / MIB + 1, purpose);
}
