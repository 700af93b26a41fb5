/* SPDX-License-Identifier: Apache-2.0 */
/* What an entry of the config owns at a path, and what Refit last wrote there. Each commit stores one for each path. */
#pragma once

#include "agent/update/files/entry.h"
#include "agent/update/files/fragments.h"

/* An Entry as it is stored: a digest stands for the bytes. */
typedef struct {
    int64_t kind; /* an EntryKind */
    int64_t mode;
    int64_t uid;
    int64_t gid;
    char *digest; /* NULL if the bytes do not count */
} EntrySummary;

extern const RecordType SUMMARY_RECORD;

/* Takes DIGEST. */
EntrySummary summary_of(const Entry *entry, char *digest);

/* Whether LIVE, which was read from HANDLE, is of that kind and has those bytes. */
G_GNUC_WARN_UNUSED_RESULT bool summary_has_content(const EntrySummary *summary, int handle, const Entry *live,
                                                   bool *ret_same, const char *path, GError **error);
bool summary_has_attributes(const EntrySummary *summary, const Entry *live);

typedef enum {
    OWNS_UNKNOWN, /* stored by the first release, or by OpenShift's daemon; see replay.h */
    OWNS_WHOLE,   /* bytes and attributes, or the path's absence */
    OWNS_PARTS,   /* the attributes that the entry names, and the fragments that it appends */
    OWNS_SEED,    /* nothing, once it is written */
    OWNS_NOTHING, /* a directory that was made only to hold other paths */
} Ownership;

extern const char *const OWNERSHIP_NAMES[];

typedef struct {
    char *cause; /* the entry; NULL for OWNS_NOTHING */
    Ownership owns;
    EntrySummary written;
    char *original;  /* the name under originals/ of what was there before, if Refit replaced it whole */
    char *hard_link; /* the path that it was made another name for */
    bool of_image;   /* the path was as an image-based host's image had it, so it goes back to the booted image's */
    bool given_up;   /* a seed that is the host's now; the claim only lets its entry come back */

    /* For OWNS_PARTS: */
    bool owns_mode;
    bool owns_uid;
    bool owns_gid;
    EntrySummary *before; /* NULL if Refit made it */
    GPtrArray *fragments;
} Claim;

extern const RecordType CLAIM_RECORD;

/* Whether CAUSE is a file, directory or link under `storage`. */
bool cause_is_path(const char *cause);
