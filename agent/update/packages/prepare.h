/* SPDX-License-Identifier: Apache-2.0 */
/* Resolves and fetches once, before the drain, and keeps the result for the plan that is made after it. */
#pragma once

#include "agent/update/packages/manager.h"

typedef struct {
    char *input_digest; /* of all that it was resolved from */
    char *goal_digest;  /* of the same without the installed packages */
    PackageSet *set;
    GPtrArray *notices;
} Prepared;

G_DEFINE_AUTOPTR_CLEANUP_FUNC(Prepared, record_free)

/* What is stored, or an empty one. Its `early` changes that are in effect are taken out of INSTALLED. */
Prepared *prepared_load(const Root *root, GHashTable *installed);
/* Stores the set again, once some of its changes have been marked `early`. */
G_GNUC_WARN_UNUSED_RESULT bool prepared_replace_set(const Root *root, PackageSet *set, GError **error);

/* All that an update asks of a host's packages. */
typedef struct {
    PackageRequest request; /* its workspace is set here */
    GPtrArray *leaving;     /* these two are as for packages_resolve() */
    const Software *software;
    /* Adds to WISHES what SET turns out to need, though no package depends on it. */
    void (*add_wishes)(const Packager *packager, const PackageSet *set, GPtrArray *wishes);
} PackageGoal;

/* Leaves PREPARED as it is if it is for the same GOAL and the same INSTALLED packages. *RET_FETCHED says if not. */
G_GNUC_WARN_UNUSED_RESULT bool prepared_renew(Prepared *prepared, const Packager *packager, PackageGoal *goal,
                                              GHashTable *installed, bool *ret_fetched, GError **error);

/* Resolves in a directory that is removed again. It downloads only if MUST_PEEK says so. */
G_GNUC_WARN_UNUSED_RESULT PackageSet *packages_preview(const Packager *packager, PackageGoal *goal,
                                                       GHashTable *installed,
                                                       bool (*must_peek)(const PackageSet *set, const void *userdata),
                                                       const void *userdata, GPtrArray *notices, GError **error);

/* For when no update is open: removes all but the copies at the host paths in KEPT. */
void packages_prune(const Root *root, const GPtrArray *kept);
