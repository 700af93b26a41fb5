/* SPDX-License-Identifier: Apache-2.0 */
/* Work that is spread over threads. None of them is left when a call returns. */
#pragma once

#include "common/util/base.h"

typedef bool (*ParallelWork)(size_t index, void *userdata, GError **error);

/* Calls WORK once for each index below COUNT, on up to THREADS threads, the caller's among them. No call begins after
 * one has failed. */
G_GNUC_WARN_UNUSED_RESULT bool parallel_run(size_t count, size_t threads, ParallelWork work, void *userdata,
                                            GError **error);
/* How many threads are worth starting to hash or read COUNT files. */
size_t parallel_threads_for(size_t count);
