/* SPDX-License-Identifier: Apache-2.0 */
/*
 * The host's files as a plan sees them. It compares three things at each path: what Refit last wrote (a Claim), what is
 * there now, and what is wanted. The baseline is the live tree with Refit's own work taken out, as far as that is still
 * as Refit left it. Steps say what they want on top of the baseline, and the difference to the live tree is the work.
 */
#pragma once

#include "agent/update/files/claim.h"
#include "agent/update/files/scope.h"
#include "agent/update/host/host.h"

typedef struct {
    char *path;   /* final: no link is left in it */
    Entry entry;  /* a file without content keeps the bytes that it has */
    char *cause;  /* the entry that it belongs to; NULL for a parent directory, and for what a new home starts with */
    Claim *claim; /* what is stored once it is written; NULL if Refit is to own nothing there */
    char *hard_link;  /* the final path of the file that it is to be another name for */
    bool overwrite;   /* it may take the place of something else in the baseline */
    bool shared;      /* others write it too, and Refit edits lines in it */
    bool edits_parts; /* ENTRY is the live file, with only attributes and fragments changed */
    bool new_reading; /* the first release did not want it for the same entry */
    bool displaces;   /* it overwrites someone else's bytes, of which a copy is kept */

    /* Set by tree_diff(): */
    Entry live;
    char *live_digest; /* if it is replaced: what the plan saw, so that the switch can tell a later change */
    bool differs;
    bool held;              /* a difference is left alone, and ENTRY is not what the path will hold */
    bool leaving;           /* its entry has left the config, and ENTRY is the baseline */
    bool restores;          /* ENTRY is the saved original */
    bool uses_original;     /* ENTRY has the saved original's bytes */
    bool save_original;     /* the baseline is to be saved under the name that CLAIM gives */
    char *foreign_original; /* a file of another daemon or of a package, which stands for the saved original */
} Wanted;

typedef struct {
    const Host *host;
    const Root *root;
    Scope *scope;
    GPtrArray *notices;
    GPtrArray *foreign_changes; /* see notices.h */
    GError *read_error;         /* see tree_check_reads() */
    bool image_based;
    GHashTable *claims; /* from the last commit, by final path */
    bool trusts_claims; /* for replay.c: claims without `written` count as intact */
    GHashTable *wanted;
    GHashTable *resolved;  /* directory to its final path */
    GHashTable *children;  /* directory to the names wanted in it */
    GHashTable *edited;    /* each file that was read to be edited, to the digest that it had then */
    GHashTable *consulted; /* if set, gets the cause of each path that tree_read_planned() reads */
    GPtrArray *sorted;     /* all Wanted by path, after tree_diff() */
    GHashTable *abandoned; /* then also: a path to the name of an original that will not be restored */
    GHashTable *packaged;  /* for packages_ship() */
    char *parent_path;     /* neighbours are looked up in a row, so one open directory saves most of the walks */
    int parent;
} Tree;

/* CLAIMS may be NULL. Those whose files someone has moved, leaving a link, follow them. */
Tree *tree_new(const Host *host, Scope *scope, GHashTable *claims, GPtrArray *notices);
void tree_free(Tree *tree);

/* The readers that take no GError treat what they cannot read as absent, and remember why. This fails with the first
 * such error, since a plan that was made without those files cannot be trusted. */
G_GNUC_WARN_UNUSED_RESULT bool tree_check_reads(const Tree *tree, GError **error);
/* For those readers. Takes *PROBLEM, which may be NULL, and keeps it if it is an I/O error. */
void tree_note_unreadable(Tree *tree, GError **problem);
/* These two follow links. The names are sorted. */
GPtrArray *tree_list_live(Tree *tree, const char *path);
bool tree_exists_live(Tree *tree, const char *path);
/* As root_read_setting(). */
char *tree_read_setting(Tree *tree, const char *path, const char *key);

/* tree.c: what is at a final path. */

/* *RET_HANDLE is -1 for an absent one. */
G_GNUC_WARN_UNUSED_RESULT bool tree_open_live(Tree *tree, const char *path, int *ret_handle, GError **error);
G_GNUC_WARN_UNUSED_RESULT bool tree_read_live(Tree *tree, const char *path, Entry *ret_entry, GError **error);
G_GNUC_WARN_UNUSED_RESULT bool tree_read_parent(Tree *tree, const char *path, Entry *ret_entry, GError **error);

typedef enum {
    BASELINE_LIVE,
    BASELINE_EDITED,  /* the live one, with attributes put back and fragments cut out */
    BASELINE_ORIGINAL /* or its absence */
} BaselineSource;

typedef struct {
    BaselineSource source;
    Entry entry; /* has a file's content if it is not that of HANDLE, and after baseline_load() */
    int handle;
    bool intact; /* all that the path's claim owns is as Refit wrote it */
} Baseline;

#define BASELINE_NONE                                                                                                  \
    {                                                                                                                  \
        .handle = -1                                                                                                   \
    }
void baseline_done(Baseline *baseline);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Baseline, baseline_done)

G_GNUC_WARN_UNUSED_RESULT bool tree_open_baseline(Tree *tree, const char *path, Baseline *baseline, GError **error);
G_GNUC_WARN_UNUSED_RESULT bool baseline_load(Baseline *baseline, const char *path, GError **error);
/* Only the entry, with a file's bytes if WITH_CONTENT. */
G_GNUC_WARN_UNUSED_RESULT bool tree_read_baseline(Tree *tree, const char *path, bool with_content, Entry *ret_entry,
                                                  GError **error);

/* Call this before reading a file to edit it. The plan then fails if someone changes the file meanwhile. */
G_GNUC_WARN_UNUSED_RESULT bool tree_begin_edit(Tree *tree, const char *path, GError **error);

/* For a CLAIM other than OWNS_PARTS: whether LIVE, read from HANDLE, has the bytes that Refit wrote. */
G_GNUC_WARN_UNUSED_RESULT bool tree_has_written_content(Tree *tree, const Claim *claim, int handle, const Entry *live,
                                                        bool *ret_same, const char *path, GError **error);
G_GNUC_WARN_UNUSED_RESULT bool tree_open_original(const Root *root, const char *name, const char *path, int *ret_handle,
                                                  GError **error);

/* tree_resolve.c: paths with links in them. */

/* The final path of PATH in the baseline. Its last part is followed only with FOLLOW. */
G_GNUC_WARN_UNUSED_RESULT char *tree_resolve(Tree *tree, const char *path, bool follow, GError **error);
/* Also follows the links that USER controls, if they end in a directory that is USER's own. */
G_GNUC_WARN_UNUSED_RESULT char *tree_resolve_for_user(Tree *tree, const char *path, uid_t user, GError **error);
/* Whether only root decides what is at the final PATH. */
G_GNUC_WARN_UNUSED_RESULT bool tree_is_trusted(Tree *tree, const char *path, bool *ret_trusted, GError **error);

/* What the final PATH will hold: what is wanted there so far, else the baseline. */
G_GNUC_WARN_UNUSED_RESULT bool tree_read_planned_entry(Tree *tree, const char *path, bool with_content,
                                                       Entry *ret_entry, GError **error);
/* The text that PATH will have, links followed. NULL if none. */
char *tree_read_planned(Tree *tree, const char *path);
GBytes *tree_read_planned_bytes(Tree *tree, const char *path);

/* The names that the directory PATH may hold afterwards: those in it now, and those wanted there so far. */
GPtrArray *tree_list_planned(Tree *tree, const char *path);

/* tree_want.c: what the steps ask for. */

/* Whether a config may have something at the final PATH. */
G_GNUC_WARN_UNUSED_RESULT bool tree_check_place(Tree *tree, const char *path, GError **error);

/* Wants all of ENTRY at PATH, and the directories above it. The caller may then set the flags of the result. */
G_GNUC_WARN_UNUSED_RESULT Wanted *tree_want(Tree *tree, const char *path, Entry entry, const char *cause,
                                            GError **error);
/* For a directory at a final PATH that is made only if something is to be put in it. */
G_GNUC_WARN_UNUSED_RESULT bool tree_want_parent(Tree *tree, const char *path, Entry entry, GError **error);
/* For what becomes the host's own at once, and stays whatever the config does. */
G_GNUC_WARN_UNUSED_RESULT bool tree_give(Tree *tree, const char *path, Entry entry, GError **error);
/* The directories that are made for a PATH of the host's own are the host's too. */
void tree_disown_parents(Tree *tree, const char *path);
/* For a file in which only some lines are Refit's. */
G_GNUC_WARN_UNUSED_RESULT Wanted *tree_want_shared(Tree *tree, const char *path, Entry entry, GError **error);

/* For an entry with `overwrite: false`. */
G_GNUC_WARN_UNUSED_RESULT bool tree_make_seed(Tree *tree, Wanted *wanted, GError **error);

typedef struct {
    EntryKind kind; /* a file or a directory */
    int mode;       /* these three are -1 unless the entry names them */
    int64_t uid;
    int64_t gid;
    const GPtrArray *fragments; /* GBytes, none of them empty */
    bool overwrite;
} Parts;

/* Wants only PARTS of what is at PATH. An absent file is made empty. */
G_GNUC_WARN_UNUSED_RESULT bool tree_want_parts(Tree *tree, const char *path, Parts parts, GError **error);

/* Adds a want at a final PATH, with no checks and no claim. */
Wanted *tree_add(Tree *tree, const char *path, Entry entry, const char *cause);
void wanted_free(Wanted *wanted);

/* An entry of KIND that belongs to whoever runs Refit: root, except in a directory that a user works on. */
Entry tree_default_entry(EntryKind kind, GBytes *content);

/* tree_release.c: wants the baseline at each claimed path that no step has wanted. */
G_GNUC_WARN_UNUSED_RESULT bool tree_release(Tree *tree, GError **error);

/* tree_diff.c: releases, compares all with the live tree, and adds to CLAIMS those that hold after the update. */
G_GNUC_WARN_UNUSED_RESULT bool tree_diff(Tree *tree, GHashTable *claims, GError **error);
/* Such as "mode 0644 -> 0600"; NULL if neither its kind nor its attributes change. */
char *wanted_describe_attributes(const Wanted *wanted);
/* Whether only the owner and mode of what is there change. */
bool wanted_changes_in_place(const Wanted *wanted);
/* Fills in what WANTED's claim is to say that Refit wrote, and returns that claim. */
Claim *wanted_complete_claim(Wanted *wanted);
