/* SPDX-License-Identifier: Apache-2.0 */
/* The files that may hold manifests, among the paths that a user names. */
#pragma once

#include "common/util/json.h"

typedef struct {
    char *path;
    bool is_named;    /* by the user, and not found in a directory */
    bool is_unlisted; /* it lies below a kustomization whose resources do not lead to it */
    /* What a kustomization uses it for, if not as a list of objects: */
    bool is_patch;
    bool is_data;
} ManifestFile;

typedef struct {
    char *path;
    Json *document;
} Kustomization;

typedef struct {
    GPtrArray *files; /* each once, however many names it has */
    GPtrArray *kustomizations;
    GPtrArray *hidden; /* the paths of the files and directories that were passed over for their dot */
} ManifestFiles;

/* A directory stands for all *.yaml, *.yml and *.json files below it, but for names that start with a dot. Links are
 * followed, and so are the local resources of a kustomization. */
G_GNUC_WARN_UNUSED_RESULT ManifestFiles *manifest_files_find(const char *const *paths, GError **error);
void manifest_files_free(ManifestFiles *found);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(ManifestFiles, manifest_files_free)
