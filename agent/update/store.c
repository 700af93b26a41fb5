#include "agent/update/store.h"

#include <stdio.h>
#include <sys/stat.h>

#include "common/io.h"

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
    return g_steal_fd(&lock);
}

char *store_generation_path(const char *id)
{
    return g_build_filename(STORE_GENERATIONS, id, NULL);
}

bool store_read(const Root *root, const char *directory, const char *name, Json **ret_json, GError **error)
{
    g_autofree char *path = g_build_filename(directory, name, NULL);
    g_autoptr(GBytes) content = NULL;
    if (!root_read(root, path, &content, error))
        return false;
    *ret_json = content ? json_parse_bytes(content, error) : NULL;
    if (!content || *ret_json)
        return true;
    error_recode(error, ERROR_JOURNAL_DAMAGED);
    return fail_prefix(error, "%s is damaged: ", path);
}

Json *store_read_generation(const Root *root, const char *id, const char *name, GError **error)
{
    g_autofree char *directory = store_generation_path(id);
    Json *json = NULL;
    if (store_read(root, directory, name, &json, error) && !json)
        error_set(error, ERROR_JOURNAL_DAMAGED, "%s/%s is missing", directory, name);
    return json;
}

static bool create_file(int directory, const char *name, GBytes *content, mode_t mode, bool sync, GError **error)
{
    auto_fd fd = openat(directory, name, O_WRONLY | O_CREAT | O_TRUNC | O_NOFOLLOW | O_CLOEXEC, mode);
    if (fd < 0)
        return fail_errno(error, "cannot create %s", name);
    return io_write_bytes(fd, content, name, error) &&
           (!sync || fsync(fd) == 0 || fail_errno(error, "cannot sync %s", name));
}

bool store_replace_file(int directory, const char *name, GBytes *content, mode_t mode, GError **error)
{
    g_autofree char *temporary = g_strconcat(".", name, ".refit", NULL);
    if (!create_file(directory, temporary, content, mode, true, error)) {
        unlinkat(directory, temporary, 0);
        return false;
    }
    return (renameat(directory, temporary, directory, name) == 0 && fsync(directory) == 0) ||
           fail_errno(error, "cannot replace %s", name);
}

bool store_write(const Root *root, const char *directory, const char *name, Json *json, Barrier *barrier,
                 GError **error)
{
    auto_fd fd = store_open(root, directory, error);
    const char *text = json_format(json);
    g_autoptr(GBytes) content = g_bytes_new_static(text, strlen(text));
    if (fd < 0)
        return false;
    if (barrier) {
        barrier_add(barrier, directory, name);
        barrier_add(barrier, directory, NULL);
    }
    bool written = barrier ? create_file(fd, name, content, 0600, false, error)
                           : store_replace_file(fd, name, content, 0600, error);
    return written || fail_prefix(error, "%s: ", directory);
}

void store_prune(const Root *root, const char *directory, GHashTable *keep)
{
    auto_fd fd = root_open(root, directory, O_RDONLY | O_DIRECTORY, 0);
    g_autoptr(GPtrArray) names = fd < 0 ? NULL : io_list(fd, directory, NULL);
    ARRAY_FOREACH (const char, name, names)
        if (!g_hash_table_contains(keep, name))
            io_remove_tree(fd, name, NULL);
}
