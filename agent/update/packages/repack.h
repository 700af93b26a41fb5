/* SPDX-License-Identifier: Apache-2.0 */
/* Writes a rebuilt package into the store, one piece after the other. After a failure, further pieces do nothing. */
#pragma once

#include <sys/stat.h>

#include "agent/update/packages/manager.h"

typedef struct {
    const Root *root;
    char *path;
    int fd;
    uint64_t size;
    GError *error;
} Repack;

/* An installed file, as it is now. */
typedef struct {
    int handle; /* -1 if it is gone */
    struct stat status;
    char *target; /* of a link */
} RepackSource;

/* Begins the `old_file` of CHANGE, and sets that. */
Repack repack_begin(const Packager *packager, PackageChange *change);
/* Must follow every repack_begin(), also after a failure. */
G_GNUC_WARN_UNUSED_RESULT bool repack_finish(Repack *archive, GError **error);

void repack_add(Repack *archive, const void *data, size_t size);
/* Zeros, until the bytes since START are a multiple of BLOCK. */
void repack_pad(Repack *archive, uint64_t start, size_t block);
/* Exactly the bytes that SOURCE's status has. */
void repack_add_content(Repack *archive, const RepackSource *source);

RepackSource repack_source_open(const Root *root, const char *path);
void repack_source_done(RepackSource *source);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(RepackSource, repack_source_done)
