/* SPDX-License-Identifier: Apache-2.0 */
#include "agent/update/store/barrier.h"
#include "common/util/parallel.h"
#include <sys/stat.h>

#define DIRTY_PER_PATH (32 * KIB)
enum {
    MANY_PATHS = 200,
    MAX_THREADS = 16,
    PATHS_PER_THREAD = 4
};

struct Barrier {
    const Root *root;
    GHashTable *paths;
    GHashTable *directories;  /* that hold them */
    GHashTable *file_systems; /* device to descriptor, opened early: syncfs() tells only of errors since then */
    bool incomplete;
    GPtrArray *jobs; /* Job */
};

typedef struct {
    BarrierJob job;
    GThread *thread;
} Job;

typedef struct {
    const Root *root;
    const char **paths;
} Paths;

static void descriptor_free(int *fd)
{
    fd_close(fd);
    g_free(fd);
}

Barrier *barrier_new(const Root *root)
{
    Barrier *barrier = g_new(Barrier, 1);
    *barrier = (Barrier){root, table_new(NULL), table_new(NULL), table_new(descriptor_free), .jobs = array_new(g_free)};
    return barrier;
}

static void *run_job(void *userdata)
{
    const BarrierJob *job = userdata;
    GError *error = NULL;
    IGNORE_RESULT(job->run(job->data, &error));
    return error;
}

void barrier_start(Barrier *barrier, BarrierJob job)
{
    Job *started = g_memdup(&(Job){job}, sizeof(Job));
    started->thread = g_thread_try_new("barrier", run_job, &started->job, NULL);
    g_ptr_array_add(barrier->jobs, started);
}

/* One that got no thread runs now. */
static bool finish_jobs(Barrier *barrier, GError **error)
{
    g_autoptr(GError) first = NULL;
    ARRAY_FOREACH (Job, started, barrier->jobs) {
        g_autoptr(GError) failure = started->thread ? g_thread_join(started->thread) : run_job(&started->job);
        first = first ?: g_steal_pointer(&failure);
        started->job.free(started->job.data);
    }
    g_ptr_array_set_size(barrier->jobs, 0);
    return !first || fail_with(error, &first);
}

void barrier_free(Barrier *barrier)
{
    if (!barrier)
        return;
    finish_jobs(barrier, NULL);
    g_ptr_array_unref(barrier->jobs);
    g_hash_table_unref(barrier->paths);
    g_hash_table_unref(barrier->directories);
    g_hash_table_unref(barrier->file_systems);
    g_free(barrier);
}

void barrier_add(Barrier *barrier, const char *directory, const char *name)
{
    g_hash_table_add(barrier->paths, g_build_filename(directory, name, NULL));
    if (!g_hash_table_add(barrier->directories, g_strdup(directory)))
        return;
    struct stat status;
    auto_fd fd = root_open(barrier->root, directory, O_RDONLY | O_DIRECTORY, 0);
    g_autofree char *device =
        fd < 0 || fstat(fd, &status) < 0 ? NULL : g_strdup_printf("%ju", (uintmax_t)status.st_dev);
    barrier->incomplete |= !device;
    if (device && !g_hash_table_contains(barrier->file_systems, device))
        g_hash_table_insert(barrier->file_systems, g_steal_pointer(&device),
                            g_memdup(&(int){fd_steal(&fd)}, sizeof fd));
}

static bool sync_path(size_t index, void *userdata, GError **error)
{
    const Paths *all = userdata;
    auto_fd fd = root_open(all->root, all->paths[index], O_RDONLY | O_NOFOLLOW | O_NONBLOCK, 0);
    bool gone = fd < 0 && (errno == ENOENT || errno == ENOTDIR || errno == ELOOP);
    return gone || (fd >= 0 && fsync(fd) == 0) || fail_errno(error, "cannot sync %s", all->paths[index]);
}

/* Of the whole machine, whatever the root. */
static size_t unwritten_bytes(void)
{
    g_autofree char *text = NULL;
    const char *dirty = g_file_get_contents("/proc/meminfo", &text, NULL, NULL) ? strstr(text, "\nDirty:") : NULL;
    const char *writeback = dirty ? strstr(dirty, "\nWriteback:") : NULL;
    return writeback ? KIB * (g_ascii_strtoull(strchr(dirty, ':') + 1, NULL, 10) +
                              g_ascii_strtoull(strchr(writeback, ':') + 1, NULL, 10))
                     : SIZE_MAX;
}

/* One syncfs() is several times faster than many fsync() calls, unless others have much unwritten data. */
static bool try_file_systems(const Barrier *barrier)
{
    size_t count = g_hash_table_size(barrier->paths);
    if (count < MANY_PATHS || barrier->incomplete || unwritten_bytes() > count * DIRTY_PER_PATH)
        return false;
    TABLE_FOREACH (const int, fd, barrier->file_systems)
        if (syncfs(*fd) < 0)
            return false;
    return true;
}

/* Syncs that wait side by side share one journal commit and one cache flush. */
static bool sync_each(const Barrier *barrier, GError **error)
{
    unsigned count = 0;
    g_autofree const char **paths = (const char **)g_hash_table_get_keys_as_array(barrier->paths, &count);
    return parallel_run(count, MIN(count / PATHS_PER_THREAD, MAX_THREADS), sync_path, &(Paths){barrier->root, paths},
                        error);
}

bool barrier_pass(Barrier *barrier, GError **error)
{
    /* A file system's error may be another program's, and each file's own sync tells. */
    bool durable = finish_jobs(barrier, error) && (try_file_systems(barrier) || sync_each(barrier, error));
    g_hash_table_remove_all(barrier->paths);
    return durable;
}

static bool pass_ahead(void *barrier, GError **error)
{
    return barrier_pass(barrier, error);
}

void barrier_sync_ahead(Barrier *barrier)
{
    if (g_hash_table_size(barrier->paths) < MANY_PATHS)
        return;

    /* The paths go to a second barrier, and the jobs stay with this one. */
    Barrier *ahead = barrier_new(barrier->root);
    Barrier empty = *ahead;
    *ahead = *barrier;
    *barrier = empty;
    barrier->jobs = ahead->jobs;
    ahead->jobs = empty.jobs;
    barrier_start(barrier, (BarrierJob){pass_ahead, ahead, (GDestroyNotify)barrier_free});
}
