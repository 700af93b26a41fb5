/* SPDX-License-Identifier: Apache-2.0 */
/* For refitctl wait: whether the files have been applied, and whether the coordinator has rendered just those. */
#pragma once

#include "coordinator/status/overview.h"

/* An object of the files. */
typedef struct {
    char *name; /* its input_name() */
    Kind kind;
    char *key;
    Json *written;
    bool is_passed_over; /* by the apply's selector */
    char *version;       /* its input_version() when it was last found applied, or NULL */
} WaitInput;

/* How the files are applied. */
typedef struct {
    bool prunes;
    Selector *selector; /* NULL for every object */
} WaitScope;

/* WaitInput. NAMESPACE is the coordinator's. */
G_GNUC_WARN_UNUSED_RESULT GPtrArray *wait_inputs_load(const char *const *paths, const char *namespace, WaitScope scope,
                                                      GError **error);

/* Reads those whose version is not the one in VERSIONS, which may be NULL. *RET_PENDING says which is not applied yet.
 * It is an error if one that was applied has been changed since, or if the apply passes over one that is not. */
G_GNUC_WARN_UNUSED_RESULT bool wait_inputs_check_applied(GPtrArray *inputs, Kube *kube, GHashTable *versions,
                                                         char **ret_pending, GError **error);

/* *RET_PENDING names an object that is not in the cluster as it is in VERSIONS. That covers those that an apply has
 * pruned, of which the files say nothing. If SCOPE prunes, it also names one that has yet to be pruned. */
G_GNUC_WARN_UNUSED_RESULT bool wait_inputs_check_seen(const GPtrArray *inputs, WaitScope scope, Kube *kube,
                                                      GHashTable *versions, char **ret_pending, GError **error);
