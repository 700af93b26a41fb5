/* SPDX-License-Identifier: Apache-2.0 */
#include "common/util/parallel.h"

enum {
    FILES_PER_THREAD = 250,
    MAX_CORES = 4 /* the others are for the host's pods */
};

typedef struct {
    ParallelWork work;
    void *userdata;
    int count;
    int next;
} Queue;

static void *work_through(void *userdata)
{
    Queue *queue = userdata;
    GError *error = NULL;
    for (int index; (index = g_atomic_int_add(&queue->next, 1)) < queue->count;)
        if (!queue->work((size_t)index, queue->userdata, &error))
            g_atomic_int_set(&queue->next, queue->count);
    return error;
}

bool parallel_run(size_t count, size_t threads, ParallelWork work, void *userdata, GError **error)
{
    Queue queue = {work, userdata, (int)count, 0};
    g_autoptr(GPtrArray) helpers = g_ptr_array_new();
    for (size_t i = 1; i < MIN(threads, count); i++) {
        GThread *thread = g_thread_try_new("parallel", work_through, &queue, NULL);
        if (thread)
            g_ptr_array_add(helpers, thread);
    }
    g_autoptr(GError) first = work_through(&queue);
    ARRAY_FOREACH (GThread, thread, helpers) {
        g_autoptr(GError) other = g_thread_join(thread);
        first = first ?: g_steal_pointer(&other);
    }
    return !first || fail_with(error, &first);
}

size_t parallel_threads_for(size_t count)
{
    return count < 2 * (size_t)FILES_PER_THREAD ? 1
                                                : MIN(count / FILES_PER_THREAD, MIN(g_get_num_processors(), MAX_CORES));
}
