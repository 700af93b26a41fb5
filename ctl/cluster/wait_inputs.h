/* SPDX-License-Identifier: Apache-2.0 */
/* For refitctl wait: whether the files have been applied, and whether the coordinator has rendered just those. */
#pragma once

#include "coordinator/status/overview.h"
#include "ctl/cluster/apply_scope.h"

/* An object of the files. */
typedef struct {
    char *name; /* its input_name() */
    Kind kind;
    char *key;
    Json *written;
    bool is_passed_over; /* by the apply's selector */
    char *version;       /* its input_version() when it was last found applied, or NULL */
    char *tool;          /* from applied_find_tool() */
} WaitInput;

typedef struct {
    const ApplyScope *scope;
    bool follows_tools; /* Flux and Argo CD are taken to delete what they have applied and the files lack */
    GPtrArray *all;     /* WaitInput */
} WaitInputs;

/* It borrows SCOPE. NAMESPACE is the coordinator's. */
G_GNUC_WARN_UNUSED_RESULT WaitInputs *wait_inputs_new(const ApplyScope *scope, bool follows_tools,
                                                      const char *namespace, GError **error);
void wait_inputs_free(WaitInputs *inputs);

/* Whether the apply deletes objects that the files lack, as far as is known by now. */
bool wait_inputs_are_pruned(const WaitInputs *inputs);

/* Reads those whose version is not the one in VERSIONS, which may be NULL. *RET_PENDING says which is not applied yet.
 * It is an error if one that was applied has been changed since, or if the apply passes over one that is not. */
G_GNUC_WARN_UNUSED_RESULT bool wait_inputs_check_applied(WaitInputs *inputs, Kube *kube, GHashTable *versions,
                                                         char **ret_pending, GError **error);

/* *RET_PENDING names an object that is not in the cluster as it is in VERSIONS. That covers those that an apply has
 * pruned, of which the files say nothing. It also names one that has yet to be pruned. */
G_GNUC_WARN_UNUSED_RESULT bool wait_inputs_check_seen(const WaitInputs *inputs, Kube *kube, GHashTable *versions,
                                                      char **ret_pending, GError **error);
