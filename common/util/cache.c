/* SPDX-License-Identifier: Apache-2.0 */
#include "common/util/cache.h"

#include <fcntl.h>
#include <stdio.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <sys/statvfs.h>

#include "common/util/digest.h"
#include "common/util/io.h"

#define PARTIAL ".part"
/* An image must not take the last of the disk from the journal and the host's own programs. */
#define SPARE_SPACE (64 * MIB)

typedef struct {
    Digest *digest;
    int fd;
    size_t size;
} Transfer;

bool cache_stream(int fd, const char *name, DownloadSink sink, void *userdata, GError **error)
{
    const size_t size = 64 * KIB;
    g_autofree char *piece = g_malloc(size);
    for (;;) {
        ssize_t count = TEMP_FAILURE_RETRY(read(fd, piece, size));
        if (count <= 0)
            return count == 0 || fail_errno(error, "cannot read %s", name);
        if (!sink(piece, (size_t)count, userdata, error))
            return false;
    }
}

static bool examine(const void *data, size_t size, void *userdata, GError **error)
{
    Transfer *transfer = userdata;
    digest_add(transfer->digest, data, size);
    transfer->size += size;
    return true;
}

static bool store(const void *data, size_t size, void *userdata, GError **error)
{
    Transfer *transfer = userdata;
    return io_write(transfer->fd, data, size, "the download", error) && examine(data, size, transfer, error);
}

static bool check_space(int fd, size_t needed, GError **error)
{
    struct statvfs disk;
    if (fstatvfs(fd, &disk) < 0 || (size_t)disk.f_bavail * disk.f_frsize >= needed + SPARE_SPACE)
        return true;
    return fail(error, ERROR_DISK_FULL, "the download needs %zu MiB, and only %zu MiB are free",
                (needed + SPARE_SPACE) / MIB, (size_t)disk.f_bavail * disk.f_frsize / MIB);
}

/* Brings the file FD to its full length, and says whether it then has the right digest. */
static bool complete(int fd, const CacheRequest *request, bool may_download, bool *ret_intact, GError **error)
{
    g_autoptr(Digest) digest = digest_new(EVP_sha256());
    Transfer transfer = {.digest = digest, .fd = fd};
    if (!cache_stream(fd, "the cached file", examine, &transfer, error))
        return false;

    for (size_t before = SIZE_MAX; may_download && transfer.size < request->size && transfer.size != before;) {
        before = transfer.size;
        DownloadRequest download = {.url = request->url,
                                    .limit = request->size,
                                    .offset = transfer.size,
                                    .authorities = request->authorities,
                                    .sink = store,
                                    .userdata = &transfer};
        g_autoptr(GError) broken = NULL;
        if (check_space(fd, request->size - transfer.size, &broken) && download_run(download, &broken))
            break;
        if (error_code(broken) == ERROR_LIMIT_EXCEEDED)
            return true;
        if (error_code(broken) != ERROR_DOWNLOAD_FAILED || transfer.size == before)
            return fail_with(error, &broken);
    }
    g_autofree char *actual = digest_finish(digest);
    *ret_intact = str_equal(actual, request->sha256);
    return true;
}

static bool keep_file(int directory, int fd, const char *partial, const char *name, GError **error)
{
    return (fsync(fd) == 0 && renameat(directory, partial, directory, name) == 0 && fsync(directory) == 0) ||
           fail_errno(error, "cannot store the image");
}

bool cache_fetch(int directory, CacheRequest request, GError **error)
{
    g_autofree char *partial = g_strconcat(request.sha256, PARTIAL, NULL);
    bool intact = false;
    auto_fd whole = openat(directory, request.sha256, O_RDONLY | O_CLOEXEC);
    if (whole >= 0 && complete(whole, &request, false, &intact, NULL) && intact)
        return true;
    unlinkat(directory, request.sha256, 0);

    auto_fd fd = openat(directory, partial, O_RDWR | O_CREAT | O_CLOEXEC, 0600);
    if (fd < 0 || flock(fd, LOCK_EX) < 0)
        return fail_errno(error, "cannot create a file in the image cache");
    /* Whoever held the lock may have finished the job. */
    if (faccessat(directory, request.sha256, F_OK, 0) == 0)
        return true;

    bool resumed = lseek(fd, 0, SEEK_END) > 0;
    if (lseek(fd, 0, SEEK_SET) < 0)
        return fail_errno(error, "cannot read the partial download");
    if (!complete(fd, &request, true, &intact, error))
        return false;
    if (!intact) {
        g_autofree char *url = download_public_url(request.url);
        if (unlinkat(directory, partial, 0) == 0 && resumed)
            return cache_fetch(directory, request, error);
        return fail(error, ERROR_DIGEST_MISMATCH, "%s does not have the SHA-256 %s", url, request.sha256);
    }
    return keep_file(directory, fd, partial, request.sha256, error);
}

static bool copy_piece(const void *data, size_t size, void *fd, GError **error)
{
    return io_write(*(int *)fd, data, size, "the image cache", error);
}

bool cache_import(int directory, int fd, const char *sha256, GError **error)
{
    g_autofree char *partial = g_strconcat(sha256, PARTIAL, NULL);
    auto_fd copy = openat(directory, partial, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0600);
    off_t size = lseek(fd, 0, SEEK_END);
    if (copy < 0 || lseek(fd, 0, SEEK_SET) < 0)
        return fail_errno(error, "cannot copy the image into the cache");
    return check_space(copy, (size_t)size, error) && cache_stream(fd, "the image", copy_piece, &copy, error) &&
           keep_file(directory, copy, partial, sha256, error);
}

void cache_prune(int directory, GPtrArray *keep)
{
    g_autoptr(GPtrArray) names = io_list(directory, "the cache", NULL);
    ARRAY_FOREACH (const char, name, names) {
        g_autofree char *stem = g_strndup(name, strcspn(name, "."));
        if (!array_has_string(keep, stem))
            unlinkat(directory, name, 0);
    }
}
