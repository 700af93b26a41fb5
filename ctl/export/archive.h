/* SPDX-License-Identifier: Apache-2.0 */
/*
 * The file that export writes and restore reads: one JSON object a line. The first says what it is, and the last how
 * many there were between them, so that a file that was cut short is refused.
 */
#pragma once

#include "common/kube/resource.h"

enum {
    ARCHIVE_FORMAT = 1
};
/* On a Node, a policy, a pool or a DPUSet: the id of the export, so that restoring it again changes nothing. */
#define ANNOTATION_RESTORED "refit.dev/restored"

/* Every kind in it, in the order of restoring, then NULL. The pools and DPUSets that set all in motion come last. */
extern const Resource *const ARCHIVE_KINDS[];

typedef struct {
    char *namespace; /* the coordinator's */
    char *id;
    GPtrArray *objects; /* as text, since trees would take ten times the memory */
    GPtrArray *kinds;   /* the Resource of each */
} Archive;

Archive *archive_new(const char *namespace);
void archive_free(Archive *archive);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Archive, archive_free)
void archive_add(Archive *archive, const Resource *kind, Json *object);

/* "-" is standard output or input. A file is replaced atomically, and only its owner may read it. */
G_GNUC_WARN_UNUSED_RESULT bool archive_save(const Archive *archive, const char *path, GError **error);
G_GNUC_WARN_UNUSED_RESULT Archive *archive_load(const char *path, GError **error);
