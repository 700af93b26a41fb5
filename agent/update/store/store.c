/* SPDX-License-Identifier: Apache-2.0 */
#include "agent/update/store/store.h"

#include <stdio.h>
#include <sys/stat.h>
#include <zlib.h>

#include "common/util/io.h"
#include "common/util/json_pieces.h"

/* A file starts with the CRC-32 of all that follows that member, so that no damage passes for another meaning. */
#define CHECKSUM_FORMAT "{\"crc32\":\"%08lx\","
#define CHECKSUM_SIZE (sizeof "{\"crc32\":\"12345678\"," - 1)
#define FILE_LIMIT GIB
#define WRITE_SIZE (256 * KIB)
/* From this size on, a file is written while the caller goes on. */
#define LARGE_FILE MIB

/* A file that is open, and is still to be written. */
typedef struct {
    int fd;
    char *path;
    GPtrArray *pieces; /* of a JSON object that has at least one member */
} Writing;

int store_open(const Root *root, const char *directory, GError **error)
{
    return root_make_directory(root, directory, 0700, error);
}

int store_lock(const Root *root, bool wait, GError **error)
{
    auto_fd store = store_open(root, STORE, error);
    if (store < 0)
        return -1;

    struct stat status;
    auto_fd lock = openat(store, "lock", O_RDWR | O_CREAT | O_NOFOLLOW | O_CLOEXEC, 0600);
    if (lock < 0 || fstat(store, &status) < 0 || (status.st_mode & 077 && fchmod(store, 0700) < 0)) {
        error_set_errno(error, "cannot use " STORE);
        return -1;
    }
    if (TEMP_FAILURE_RETRY(lockf(lock, wait ? F_LOCK : F_TLOCK, 0)) < 0) {
        error_set(error, ERROR_BUSY, "another update is running on this host; `refitctl why` shows it");
        return -1;
    }
    return fd_steal(&lock);
}

char *store_generation_path(const char *id)
{
    return g_build_filename(STORE_GENERATIONS, id, NULL);
}

Json *store_decode(GBytes *content, GError **error)
{
    size_t size = 0;
    const char *text = g_bytes_get_data(content, &size);
    g_autofree char *expected =
        size > CHECKSUM_SIZE ? g_strdup_printf(CHECKSUM_FORMAT, crc32_z(0, (const unsigned char *)text + CHECKSUM_SIZE,
                                                                        size - CHECKSUM_SIZE))
                             : NULL;
    Json *json = expected && memcmp(text, expected, CHECKSUM_SIZE) == 0 ? json_parse_bytes(content, NULL) : NULL;
    if (!json)
        return fail_null(error, ERROR_JOURNAL_DAMAGED, "it does not have the checksum that it was written with");
    json_set(json, "crc32", NULL);
    return json;
}

static void writing_free(Writing *writing)
{
    fd_close(&writing->fd);
    g_free(writing->path);
    g_ptr_array_unref(writing->pieces);
    g_free(writing);
}
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Writing, writing_free)

/* The checksum's member takes the place of the brace that opens the first piece. */
static const char *piece_data(const GPtrArray *pieces, size_t index, size_t *ret_size)
{
    const char *data = g_bytes_get_data(pieces->pdata[index], ret_size);
    *ret_size -= index == 0;
    return data + (index == 0);
}

static bool write_with_checksum(const Writing *writing, GError **error)
{
    size_t size = 0;
    unsigned long checksum = 0;
    for (size_t i = 0; i < writing->pieces->len; i++) {
        const char *data = piece_data(writing->pieces, i, &size);
        checksum = crc32_z(checksum, (const unsigned char *)data, size);
    }
    g_autoptr(GString) buffer = g_string_new(NULL);
    g_string_printf(buffer, CHECKSUM_FORMAT, checksum);
    for (size_t i = 0; i < writing->pieces->len; i++) {
        const char *data = piece_data(writing->pieces, i, &size);
        g_string_append_len(buffer, data, (gssize)size);
        if (buffer->len < WRITE_SIZE && i + 1 < writing->pieces->len)
            continue;
        if (!io_write(writing->fd, buffer->str, buffer->len, writing->path, error))
            return false;
        g_string_truncate(buffer, 0);
    }
    return true;
}

static bool write_durably(void *userdata, GError **error)
{
    const Writing *writing = userdata;
    return write_with_checksum(writing, error) &&
           (fsync(writing->fd) == 0 || fail_errno(error, "cannot sync %s", writing->path));
}

static bool is_large(const GPtrArray *pieces)
{
    size_t size = 0;
    ARRAY_FOREACH (GBytes, piece, pieces)
        size += g_bytes_get_size(piece);
    return size >= LARGE_FILE;
}

bool store_read(const Root *root, const char *directory, const char *name, Json **ret_json, GError **error)
{
    g_autofree char *path = g_build_filename(directory, name, NULL);
    auto_fd fd = root_open(root, path, O_RDONLY | O_NONBLOCK, 0);
    if (fd < 0)
        return errno == ENOENT || fail_errno(error, "cannot open %s", path);
    g_autoptr(GBytes) content = io_read(fd, FILE_LIMIT, path, error);
    if (!content)
        return false;
    *ret_json = store_decode(content, error);
    return *ret_json || fail_prefix(error, "%s is damaged: ", path);
}

void *store_read_record(const Root *root, const char *id, const char *name, const RecordType *type, GError **error)
{
    g_autofree char *directory = store_generation_path(id);
    g_autoptr(Json) json = NULL;
    if (!store_read(root, directory, name, &json, error))
        return NULL;
    if (!json)
        return fail_null(error, ERROR_JOURNAL_DAMAGED, "%s/%s is missing", directory, name);
    return record_from_json(type, json, ERROR_JOURNAL_DAMAGED, error)
               ?: fail_prefix_null(error, "%s/%s is damaged: ", directory, name);
}

bool store_write_record(const Root *root, const char *id, const char *name, const RecordType *type, const void *record,
                        Barrier *barrier, GError **error)
{
    g_autofree char *directory = store_generation_path(id);
    g_autoptr(Json) json = record_to_json(type, record);
    return store_write(root, directory, name, json, barrier, error);
}

static int create_file(int directory, const char *name, mode_t mode, const char *path, GError **error)
{
    int fd = openat(directory, name, O_WRONLY | O_CREAT | O_TRUNC | O_NOFOLLOW | O_CLOEXEC, mode);
    if (fd < 0)
        error_set_errno(error, "cannot create %s", path);
    return fd;
}

static char *temporary_name(const char *name)
{
    return g_strconcat(".", name, ".refit", NULL);
}

/* Gives TEMPORARY the NAME if it has been WRITTEN, and else removes it. */
static bool finish_replacing(int directory, const char *temporary, const char *name, bool written, GError **error)
{
    if (!written) {
        unlinkat(directory, temporary, 0);
        return false;
    }
    return (renameat(directory, temporary, directory, name) == 0 && fsync(directory) == 0) ||
           fail_errno(error, "cannot replace %s", name);
}

bool store_replace_file(int directory, const char *name, GBytes *content, mode_t mode, GError **error)
{
    g_autofree char *temporary = temporary_name(name);
    auto_fd fd = create_file(directory, temporary, mode, name, error);
    bool written = fd >= 0 && io_write_bytes(fd, content, name, error) &&
                   (fsync(fd) == 0 || fail_errno(error, "cannot sync %s", name));
    return finish_replacing(directory, temporary, name, written, error);
}

bool store_write(const Root *root, const char *directory, const char *name, Json *json, Barrier *barrier,
                 GError **error)
{
    auto_fd parent = store_open(root, directory, error);
    if (parent < 0)
        return false;
    g_autofree char *temporary = barrier ? g_strdup(name) : temporary_name(name);
    g_autoptr(Writing) writing = g_new(Writing, 1);
    *writing = (Writing){-1, g_build_filename(directory, name, NULL), json_format_in_pieces(json)};
    writing->fd = create_file(parent, temporary, 0600, writing->path, error);
    if (writing->fd < 0)
        return false;
    if (!barrier)
        return finish_replacing(parent, temporary, name, write_durably(writing, error), error);

    barrier_add(barrier, directory, name);
    barrier_add(barrier, directory, NULL);
    if (!is_large(writing->pieces))
        return write_with_checksum(writing, error);
    barrier_start(barrier, (BarrierJob){write_durably, g_steal_pointer(&writing), (GDestroyNotify)writing_free});
    return true;
}

void store_prune(const Root *root, const char *directory, GHashTable *keep)
{
    auto_fd fd = root_open(root, directory, O_RDONLY | O_DIRECTORY, 0);
    g_autoptr(GPtrArray) names = fd < 0 ? NULL : io_list(fd, directory, NULL);
    ARRAY_FOREACH (const char, name, names)
        if (!g_hash_table_contains(keep, name))
            IGNORE_RESULT(io_remove_tree(fd, name, NULL));
}
