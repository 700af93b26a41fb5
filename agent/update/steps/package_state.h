/* SPDX-License-Identifier: Apache-2.0 */
/* What Refit remembers of a host's packages from one commit to the next. */
#pragma once

#include "agent/update/packages/manager.h"

typedef struct {
    GPtrArray *packages; /* the package itself; the first release also listed all that came with it */
} InstalledByRefit;

typedef struct {
    char *version;
    char *file;
} KeptCopy;

typedef struct {
    GHashTable *installed;   /* each package that Refit installed for an entry, to its InstalledByRefit */
    GPtrArray *dependencies; /* those that it installed for other packages */
    GHashTable *copies;      /* a package with an entry, to the KeptCopy of the version that it last had */
    GPtrArray *revisions;    /* of `upgrade`, that have been applied */
    char *outcome;           /* the versions that the last of them, or an osImageURL, gave; see versions.h */
    char *kernel_type;       /* set if Refit chose it */
} PackagesState;

extern const RecordType PACKAGES_STATE_RECORD;
G_DEFINE_AUTOPTR_CLEANUP_FUNC(PackagesState, record_free)

/* Whether SOFTWARE, which may be NULL, has an upgrade.revision that the host has not had. */
bool package_state_is_upgrade_due(const PackagesState *state, const Software *software);

/* What an update does, as far as the state depends on it. All but PREVIOUS may be NULL. */
typedef struct {
    const PackagesState *previous;
    const Software *software;
    const GPtrArray *wanted; /* a PackageWish for each package that an entry names */
    GHashTable *installed;   /* before the update */
    const PackageSet *set;
} PackageUpdate;

/* Fills in STATE, which is empty, as it is after UPDATE. */
void package_state_fill(PackagesState *state, const PackageUpdate *update);
