#include "agent/update/barrier.h"

/* Syncs that wait side by side share one journal commit and one cache flush. */
enum {
    MAX_THREADS = 16,
    PATHS_PER_THREAD = 4
};

struct Barrier {
    const Root *root;
    GHashTable *paths;
};

typedef struct {
    const Root *root;
    const char **paths;
    int count;
    int next;
} Queue;

Barrier *barrier_new(const Root *root)
{
    Barrier *barrier = g_new(Barrier, 1);
    *barrier = (Barrier){root, table_new(NULL)};
    return barrier;
}

void barrier_free(Barrier *barrier)
{
    if (!barrier)
        return;
    g_hash_table_unref(barrier->paths);
    g_free(barrier);
}

void barrier_add(Barrier *barrier, const char *directory, const char *name)
{
    g_hash_table_add(barrier->paths, g_build_filename(directory, name, NULL));
}

static void *sync_queue(void *userdata)
{
    Queue *queue = userdata;
    GError *error = NULL;
    for (int i; !error && (i = g_atomic_int_add(&queue->next, 1)) < queue->count;) {
        auto_fd fd = root_open(queue->root, queue->paths[i], O_RDONLY | O_NOFOLLOW | O_NONBLOCK, 0);
        bool gone = fd < 0 && (errno == ENOENT || errno == ENOTDIR || errno == ELOOP);
        if (!gone && (fd < 0 || fsync(fd) < 0))
            error_set_errno(&error, "cannot sync %s", queue->paths[i]);
    }
    return error;
}

bool barrier_pass(Barrier *barrier, GError **error)
{
    unsigned count = 0;
    g_autofree const char **paths = (const char **)g_hash_table_get_keys_as_array(barrier->paths, &count);
    Queue queue = {barrier->root, paths, (int)count, 0};

    g_autoptr(GPtrArray) threads = g_ptr_array_new();
    for (unsigned i = 1; i < MIN(count / PATHS_PER_THREAD, MAX_THREADS); i++) {
        GThread *thread = g_thread_try_new("sync", sync_queue, &queue, NULL);
        if (thread)
            g_ptr_array_add(threads, thread);
    }

    g_autoptr(GError) first = sync_queue(&queue);
    ARRAY_FOREACH (GThread, thread, threads) {
        g_autoptr(GError) other = g_thread_join(thread);
        first = first ?: g_steal_pointer(&other);
    }
    g_hash_table_remove_all(barrier->paths);
    return !first || fail_with(error, &first);
}
