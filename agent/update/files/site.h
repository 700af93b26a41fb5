/* SPDX-License-Identifier: Apache-2.0 */
/* One staged change, as the transaction's record holds it, and the place on the host where it happens. */
#pragma once

#include "agent/update/files/claim.h"
#include "agent/update/files/lines.h"
#include "agent/update/host/host.h"
#include "agent/update/store/barrier.h"

typedef struct {
    GPtrArray *old; /* Fragment */
    GPtrArray *new;
} FragmentEdit;

extern const RecordType FRAGMENT_EDIT_RECORD;

typedef struct {
    char *path;
    char *stage;
    EntrySummary old;
    EntrySummary new;
    char *staged_as; /* where the stage has the new side, if that is inside a new directory */
    char *hard_link;
    bool in_memory;  /* the stage is on a tmpfs */
    bool in_place;   /* only the owner and mode change, so nothing is staged */
    int64_t links;   /* then, how many names the file had */
    LineEdit *lines; /* at most one of these two is set; without either, the path is replaced whole */
    FragmentEdit *fragments;
    bool unowned;    /* once it is written, others may change it freely */
    bool leaving;    /* its entry has left the config */
    bool first;      /* Refit had not claimed the path before */
    bool displaces;  /* the old bytes are someone else's */
    char *abandoned; /* then this is no change, but an original to be displaced at the commit */
} StagedChange;

extern const RecordType STAGED_CHANGE_RECORD;

bool staged_change_is_in_place(const StagedChange *change);

typedef enum {
    SIDE_OLD,
    SIDE_NEW
} Side;

/* Where the stage has one side of CHANGE, which is number INDEX. */
char *side_name(const StagedChange *change, size_t index, Side side);

typedef struct {
    const Host *host;
    Barrier *barrier;
    GPtrArray *notices;
    GPtrArray *foreign_changes;
    const GPtrArray *changes; /* all of the update */
    const StagedChange *change;
    size_t index;
    const char *name;
    const char *parent_path;
    int parent; /* -1 if it is gone, or no longer a directory */
    int stage;  /* -1 if it is gone */
    int handle;
    Entry live;
} Site;

typedef struct {
    const Host *host;
    const GPtrArray *changes;
    GPtrArray *notices;
    GPtrArray *foreign_changes;
} Switch;

typedef struct {
    G_GNUC_WARN_UNUSED_RESULT bool (*visit)(Site *site, GError **error);
    bool (*applies)(const StagedChange *change); /* NULL for all */
    bool leaves_first;
    bool only_reads; /* so it may visit several sites at once */
} Pass;

/* Visits the site of each change. */
G_GNUC_WARN_UNUSED_RESULT bool sites_visit(Switch work, Pass pass, Barrier *barrier, GError **error);

G_GNUC_WARN_UNUSED_RESULT bool site_require_stage(const Site *site, GError **error);
/* A handle, or -1 if that side is not in the stage. */
int site_open_staged(const Site *site, Side side);
bool site_is_staged(const Site *site, Side side);

/* Whether the path has the kind and the bytes of SIDE. One that cannot be read does not. */
bool site_has(const Site *site, const EntrySummary *side);

/* Renames NAME in the stage over the path. */
G_GNUC_WARN_UNUSED_RESULT bool site_move_in(const Site *site, const char *name, GError **error);
G_GNUC_WARN_UNUSED_RESULT bool site_set_attributes(const Site *site, const Entry *entry, GError **error);

/* Keeps a copy of HANDLE as a version of the path, and says so: "PATH: WHAT is kept in COPY." */
G_GNUC_WARN_UNUSED_RESULT bool site_displace(const Site *site, int handle, const char *what, GError **error);
