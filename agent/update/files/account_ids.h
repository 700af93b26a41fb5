/* SPDX-License-Identifier: Apache-2.0 */
/* Chooses the ids of new accounts as useradd does, and never one that a removed account's files may still have. */
#pragma once

#include "agent/update/files/accounts.h"

typedef struct {
    int64_t next; /* past every range that is in use, or was: a rootless container's files stay with a home */
    int64_t end;
    int64_t count;
} SubordinateIds;

typedef struct {
    const Accounts *accounts;
    GHashTable *retired; /* "TABLE:NAME" to the id that Refit took away with that account */
    GHashTable *taken;   /* a set of numbers; one for users and groups, so that the two of one name can share an id */
    int64_t last[TABLE_COUNT]; /* the highest id that a user, or a group, has or has had; none past UID_MAX */
    int64_t lowest;            /* these four are from login.defs */
    int64_t limit;
    int64_t lowest_system;
    int64_t highest_system;
    SubordinateIds subordinate[2];
    bool knows_homes;
} AccountIds;

AccountIds account_ids_new(const Accounts *accounts, const Config *config, GHashTable *retired);
void account_ids_done(AccountIds *ids);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(AccountIds, account_ids_done)

/* The id that NAME had before, if that is still free, or else a new one. -1 on error. */
G_GNUC_WARN_UNUSED_RESULT int64_t account_ids_choose(AccountIds *ids, AccountTable table, const char *name, bool system,
                                                     GError **error);

/* "START:COUNT" for NAME's line in the subuid or subgid TABLE, or NULL if login.defs leaves no room. */
char *account_ids_choose_range(AccountIds *ids, AccountTable table, const char *name);
