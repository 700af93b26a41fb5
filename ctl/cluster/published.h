/* SPDX-License-Identifier: Apache-2.0 */
/* Follows the coordinator's overview, and its Lease, which tells whether it runs and how old the overview is. */
#pragma once

#include "coordinator/status/overview.h"

typedef enum {
    COORDINATOR_RUNS,
    COORDINATOR_ABSENT,
    COORDINATOR_UNKNOWN, /* the user may not read the Lease */
} CoordinatorState;

typedef struct {
    Kube *kube;
    Overview *overview; /* NULL if there is none that this release can read */
    GError *refusal;    /* why the user may not read it or the Lease, or NULL */
    bool changed;       /* since it was last cleared */
    bool confirmed;     /* the coordinator has written or confirmed the overview since published_open() */

    Watch *overview_watch;
    Watch *lease_watch;
    char *digest;
    int64_t true_at;
    Json *lease;
    int64_t renewal_seen; /* monotonic; 0 until one has been */
    bool opened;
} Published;

G_GNUC_WARN_UNUSED_RESULT Published *published_open(Kube *kube, const char *namespace, GError **error);
void published_free(Published *published);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Published, published_free)

CoordinatorState published_coordinator(const Published *published);
/* Runs the loop until CHANGED is set, for at most TIMEOUT. */
void published_await_change(Published *published, int64_t timeout);
/* Whether the API server sends its changes now. */
bool published_is_followed(const Published *published);
/* How long ago the overview was last known to be true. */
int64_t published_age(const Published *published);
/* Whether that is longer than a coordinator at work would let it be. */
bool published_is_stale(const Published *published);
