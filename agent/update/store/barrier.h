/* SPDX-License-Identifier: Apache-2.0 */
/* Makes many files durable at once, without waiting for what other programs have yet to write. */
#pragma once

#include "common/util/root.h"

typedef struct Barrier Barrier;

Barrier *barrier_new(const Root *root);
void barrier_free(Barrier *barrier);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Barrier, barrier_free)

/* Adds the file or directory NAME in the host's DIRECTORY, or with a NULL NAME, the directory itself. */
void barrier_add(Barrier *barrier, const char *directory, const char *name);

typedef struct {
    G_GNUC_WARN_UNUSED_RESULT bool (*run)(void *data, GError **error);
    void *data;
    GDestroyNotify free; /* called in the barrier's own thread */
} BarrierJob;

/* Runs JOB, which writes a file that was added, in another thread. The barrier waits for it, and fails if it does. */
void barrier_start(Barrier *barrier, BarrierJob job);
/* Starts to sync what was added so far, if that is much, while the caller goes on. That must not change any more. */
void barrier_sync_ahead(Barrier *barrier);
/* Returns when all that was added, and still exists, is on disk. */
G_GNUC_WARN_UNUSED_RESULT bool barrier_pass(Barrier *barrier, GError **error);
