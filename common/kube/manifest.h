/* SPDX-License-Identifier: Apache-2.0 */
/* Kubernetes objects from the files and directories that a user names. */
#pragma once

#include "common/kube/resource.h"

typedef struct {
    char *file;
    Json *object;
} Manifest;

/* The kinds that a user writes for Refit, ended by NULL. */
extern const Resource *const MANIFEST_INPUTS[];

/* An array of Manifest, with the objects of those kinds and the Nodes and Secrets. Lists are flattened, and directories
 * are read whole: see manifest_files.h. It fails where kustomize would give other objects than the files have. */
G_GNUC_WARN_UNUSED_RESULT GPtrArray *manifest_load_all(const char *const *paths, GError **error);

/* The same, but it only says so, in *RET_CAVEAT. */
G_GNUC_WARN_UNUSED_RESULT GPtrArray *manifest_load_as_written(const char *const *paths, char **ret_caveat,
                                                              GError **error);

bool manifest_is(const Manifest *manifest, const Resource *resource);

/* Checks what the API server would: the version, the name, and the keys that no other reader checks. */
G_GNUC_WARN_UNUSED_RESULT bool manifest_check(const Manifest *manifest, const Resource *resource, GError **error);

/* "NAMESPACE/NAME" for a kind that has namespaces, else the name. */
char *manifest_key(const Manifest *manifest);

/* Borrows the MANIFESTS of one kind, checked and each once. Two that differ under one name are an error. */
G_GNUC_WARN_UNUSED_RESULT GPtrArray *manifest_select(const GPtrArray *manifests, const Resource *resource,
                                                     GError **error);
