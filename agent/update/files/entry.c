/* SPDX-License-Identifier: Apache-2.0 */
#include "agent/update/files/entry.h"

#include <fcntl.h>
#include <linux/limits.h>
#include <stdio.h>
#include <sys/sendfile.h>
#include <sys/stat.h>
#include <sys/xattr.h>

#include "common/util/cache.h"
#include "common/util/digest.h"
#include "common/util/io.h"

#define ACCESS_ACL "system.posix_acl_access"
#define DEFAULT_ACL "system.posix_acl_default"
#define CAPABILITIES "security.capability"

/* Calls that take no O_PATH descriptor reach the very same inode through /proc. */
typedef struct {
    char text[32];
} HandlePath;

static HandlePath path_of(int handle)
{
    HandlePath path;
    g_snprintf(path.text, sizeof path.text, "/proc/self/fd/%d", handle);
    return path;
}

void entry_done(Entry *entry)
{
    g_clear_pointer(&entry->content, g_bytes_unref);
}

Entry entry_ref(const Entry *entry)
{
    Entry copy = *entry;
    copy.content = entry->content ? g_bytes_ref(entry->content) : NULL;
    return copy;
}

bool entry_leaves_a_user(const Entry *from, const Entry *to)
{
    return from->uid != 0 && from->uid != geteuid() && (from->uid != to->uid || from->gid != to->gid);
}

mode_t entry_safe_mode(const Entry *from, const Entry *to)
{
    return to->kind == ENTRY_FILE && entry_leaves_a_user(from, to) ? to->mode & ~(mode_t)(S_ISUID | S_ISGID) : to->mode;
}

const char *entry_kind_name(EntryKind kind)
{
    static const char *const names[] = {"nothing", "regular file", "symbolic link", "directory", "special file"};
    return names[kind];
}

int entry_open(int directory, const char *name)
{
    return openat(directory, name, O_PATH | O_NOFOLLOW | O_CLOEXEC);
}

bool entry_read(int handle, Entry *ret_entry, const char *path, GError **error)
{
    *ret_entry = (Entry){0};
    struct statx status;
    if (handle < 0)
        return true;
    if (statx(handle, "", AT_EMPTY_PATH | AT_SYMLINK_NOFOLLOW, STATX_BASIC_STATS | STATX_MNT_ID, &status) < 0)
        return fail_errno(error, "cannot inspect %s", path);

    *ret_entry = (Entry){
        .kind = S_ISREG(status.stx_mode)   ? ENTRY_FILE
                : S_ISLNK(status.stx_mode) ? ENTRY_SYMLINK
                : S_ISDIR(status.stx_mode) ? ENTRY_DIRECTORY
                                           : ENTRY_SPECIAL,
        .mode = status.stx_mode & 07777,
        .uid = status.stx_uid,
        .gid = status.stx_gid,
        .size = status.stx_size,
        .inode = status.stx_ino,
        .mount = status.stx_mnt_id,
        .links = status.stx_nlink,
        .immutable = status.stx_attributes & (STATX_ATTR_IMMUTABLE | STATX_ATTR_APPEND),
        .mount_point = status.stx_attributes & STATX_ATTR_MOUNT_ROOT,
    };
    if (ret_entry->kind != ENTRY_SYMLINK)
        return true;
    char target[PATH_MAX];
    ssize_t length = readlinkat(handle, "", target, sizeof target);
    ret_entry->content = length < 0 ? NULL : g_bytes_new(target, (size_t)length);
    return length >= 0 || fail_errno(error, "cannot read the link %s", path);
}

static int open_content(int handle, const char *path, GError **error)
{
    int fd = open(path_of(handle).text, O_RDONLY | O_CLOEXEC);
    if (fd < 0)
        error_set_errno(error, "cannot read %s", path);
    return fd;
}

GBytes *entry_read_content(int handle, size_t limit, const char *path, GError **error)
{
    auto_fd fd = open_content(handle, path, error);
    return fd < 0 ? NULL : io_read(fd, limit, path, error);
}

static bool add_to_digest(const void *data, size_t size, void *digest, GError **error)
{
    digest_add(digest, data, size);
    return true;
}

char *entry_digest(int handle, const Entry *entry, const char *path, GError **error)
{
    if (entry->content)
        return digest_of_bytes(EVP_sha256(), entry->content);
    g_autoptr(Digest) digest = digest_new(EVP_sha256());
    auto_fd fd = open_content(handle, path, error);
    return fd >= 0 && cache_stream(fd, path, add_to_digest, digest, error) ? digest_finish(digest) : NULL;
}

typedef struct {
    const char *expected;
    size_t left;
    bool same;
} Comparison;

static bool compare_piece(const void *data, size_t size, void *userdata, GError **error)
{
    Comparison *comparison = userdata;
    comparison->same = comparison->same && size <= comparison->left && memcmp(data, comparison->expected, size) == 0;
    if (comparison->same) {
        comparison->expected += size;
        comparison->left -= size;
    }
    return true;
}

bool entry_has_content(int handle, const Entry *entry, GBytes *content, bool *ret_same, const char *path,
                       GError **error)
{
    *ret_same = entry->content ? g_bytes_equal(entry->content, content) : entry->size == g_bytes_get_size(content);
    if (entry->content || !*ret_same)
        return true;

    Comparison comparison = {g_bytes_get_data(content, NULL), g_bytes_get_size(content), true};
    auto_fd fd = open_content(handle, path, error);
    if (fd < 0 || !cache_stream(fd, path, compare_piece, &comparison, error))
        return false;
    *ret_same = comparison.same && !comparison.left;
    return true;
}

static bool copy_attribute(int from, const char *from_name, int to, const char *to_name, const char *path,
                           GError **error)
{
    ssize_t size = getxattr(path_of(from).text, from_name, NULL, 0);
    g_autofree char *value = g_malloc((size_t)MAX(size, 0) + 1);
    size = size < 0 ? size : getxattr(path_of(from).text, from_name, value, (size_t)size);
    if (size < 0)
        return errno == ENODATA || errno == ENOTSUP || fail_errno(error, "cannot read %s of %s", from_name, path);
    return setxattr(path_of(to).text, to_name, value, (size_t)size, 0) == 0 ||
           fail_errno(error, "cannot set %s for %s", to_name, path);
}

static bool copy_attributes(int from, int to, bool same_content, const char *path, GError **error)
{
    g_autofree char *names = g_malloc(XATTR_LIST_MAX);
    ssize_t size = listxattr(path_of(from).text, names, XATTR_LIST_MAX);
    if (size < 0)
        return errno == ENOTSUP || fail_errno(error, "cannot list the attributes of %s", path);

    for (const char *name = names; name < names + size; name += strlen(name) + 1) {
        /* These vouch for the bytes, or grant them power. EVM's is bound to the inode as well. */
        bool about_content = g_strv_contains(STRV(CAPABILITIES, "security.ima"), name);
        if (!str_equal(name, "security.evm") && (same_content || !about_content) &&
            !copy_attribute(from, name, to, name, path, error))
            return false;
    }
    return true;
}

bool entry_may_have_default_acl(int handle)
{
    return getxattr(path_of(handle).text, DEFAULT_ACL, NULL, 0) >= 0 || (errno != ENODATA && errno != ENOTSUP);
}

static bool inherit(Heritage heritage, int handle, EntryKind kind, const char *path, GError **error)
{
    if (heritage.replaced >= 0)
        return copy_attributes(heritage.replaced, handle, false, path, error);
    if (heritage.label &&
        setxattr(path_of(handle).text, "security.selinux", heritage.label, strlen(heritage.label) + 1, 0) < 0 &&
        errno != ENOTSUP)
        return fail_errno(error, "cannot label %s", path);
    if (heritage.parent < 0 || kind == ENTRY_SYMLINK)
        return true;
    return copy_attribute(heritage.parent, DEFAULT_ACL, handle, ACCESS_ACL, path, error) &&
           (kind != ENTRY_DIRECTORY || copy_attribute(heritage.parent, DEFAULT_ACL, handle, DEFAULT_ACL, path, error));
}

/* Returns a descriptor. That of a file is open for writing, and the file starts with MODE. */
static int make(int directory, const char *name, const Entry *entry, mode_t mode, const char *path, GError **error)
{
    int fd = -1;
    if (entry->kind == ENTRY_FILE) {
        fd = openat(directory, name, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, mode);
    } else if (entry->kind == ENTRY_DIRECTORY) {
        fd = mkdirat(directory, name, 0700) < 0 ? -1 : entry_open(directory, name);
    } else {
        g_autofree char *target = g_strndup(g_bytes_get_data(entry->content, NULL), g_bytes_get_size(entry->content));
        fd = symlinkat(target, directory, name) < 0 ? -1 : entry_open(directory, name);
    }
    if (fd < 0)
        error_set_errno(error, "cannot stage %s", path);
    return fd;
}

static bool set_owner(int handle, const Entry *entry, const char *path, GError **error)
{
    return fchownat(handle, "", entry->uid, entry->gid, AT_EMPTY_PATH) == 0 ||
           fail_errno(error, "cannot give %s to %u:%u", path, entry->uid, entry->gid);
}

/* Last, since a new owner clears the set-id bits and an ACL rewrites the others. */
static bool set_mode(int fd, int directory, const char *name, const Entry *entry, const char *path, GError **error)
{
    return entry->kind == ENTRY_SYMLINK ||
           (entry->kind == ENTRY_FILE ? fchmod(fd, entry->mode) : fchmodat(directory, name, entry->mode, 0)) == 0 ||
           fail_errno(error, "cannot set the mode of %s", path);
}

static bool has_owner_and_mode(int fd, const Entry *entry)
{
    struct stat status;
    return fstat(fd, &status) == 0 && status.st_uid == entry->uid && status.st_gid == entry->gid &&
           (status.st_mode & 07777) == entry->mode;
}

bool entry_create(int directory, const char *name, const Entry *entry, Heritage heritage, const char *path,
                  GError **error)
{
    /* A file that inherits nothing usually has its owner and mode from the start. */
    bool plain = entry->kind == ENTRY_FILE && heritage.replaced < 0 && heritage.parent < 0 && !heritage.label;
    auto_fd fd = make(directory, name, entry, plain ? entry->mode & 0777 : 0600, path, error);
    if (fd < 0 || (entry->kind == ENTRY_FILE && !io_write_bytes(fd, entry->content, path, error)))
        return false;
    return (plain && has_owner_and_mode(fd, entry)) ||
           (set_owner(fd, entry, path, error) && inherit(heritage, fd, entry->kind, path, error) &&
            set_mode(fd, directory, name, entry, path, error));
}

/* Holes stay holes, or a sparse file could fill the disk that Refit keeps its copies on. */
static bool copy_content(int handle, int to, const char *path, GError **error)
{
    auto_fd from = open_content(handle, path, error);
    if (from < 0)
        return false;
    for (off_t at = 0; (at = lseek(from, at, SEEK_DATA)) >= 0;) {
        off_t end = lseek(from, at, SEEK_HOLE);
        if (end < 0 || lseek(to, at, SEEK_SET) < 0 ||
            TEMP_FAILURE_RETRY(sendfile(to, from, &at, MIN((size_t)(end - at), GIB))) < 0)
            return fail_errno(error, "cannot copy %s", path);
    }
    return (errno == ENXIO && ftruncate(to, lseek(from, 0, SEEK_END)) == 0) ||
           fail_errno(error, "cannot copy %s", path);
}

bool entry_copy(int handle, int directory, const char *name, const char *path, GError **error)
{
    g_auto(Entry) entry = {0};
    struct stat status;
    if (fstat(handle, &status) < 0)
        return fail_errno(error, "cannot inspect %s", path);
    if (!entry_read(handle, &entry, path, error))
        return false;
    if (entry.kind == ENTRY_SPECIAL)
        return fail(error, ERROR_PATH_CONFLICT, "%s is a special file", path);

    auto_fd fd = make(directory, name, &entry, 0600, path, error);
    if (fd < 0 || (entry.kind == ENTRY_FILE && !copy_content(handle, fd, path, error)) ||
        !set_owner(fd, &entry, path, error) || !copy_attributes(handle, fd, true, path, error) ||
        !set_mode(fd, directory, name, &entry, path, error))
        return false;
    const struct timespec times[] = {status.st_atim, status.st_mtim};
    return utimensat(directory, name, times, AT_SYMLINK_NOFOLLOW) == 0 ||
           fail_errno(error, "cannot set the times of %s", path);
}

bool entry_link(int handle, int directory, const char *name)
{
    return linkat(AT_FDCWD, path_of(handle).text, directory, name, AT_SYMLINK_FOLLOW) == 0;
}

bool entry_set_attributes(int handle, const Entry *from, const Entry *to, const char *path, GError **error)
{
    /* A new owner clears a file's capabilities, which are not the config's to take. */
    char capabilities[64];
    ssize_t size = getxattr(path_of(handle).text, CAPABILITIES, capabilities, sizeof capabilities);
    if ((from->uid != to->uid || from->gid != to->gid) && !set_owner(handle, to, path, error))
        return false;
    return (chmod(path_of(handle).text, to->mode) == 0 &&
            (size <= 0 || setxattr(path_of(handle).text, CAPABILITIES, capabilities, (size_t)size, 0) == 0)) ||
           fail_errno(error, "cannot set the mode of %s", path);
}
