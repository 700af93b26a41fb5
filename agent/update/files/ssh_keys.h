/* SPDX-License-Identifier: Apache-2.0 */
/* Finds the files from which sshd takes a user's keys, and has each of them edited. */
#pragma once

#include "agent/update/files/key_file.h"

typedef struct {
    Tree *tree;
    GHashTable *earlier; /* a final path to its KeyFile, at the last commit */
    GHashTable *files;   /* and after this plan */
    GHashTable *by_user; /* a user to the path in EARLIER to which Refit added its keys */
    GHashTable *done;    /* a set: the paths in EARLIER that this plan has handled */
} SshKeys;

SshKeys ssh_keys_new(Tree *tree, GHashTable *earlier, GHashTable *files);
void ssh_keys_done(SshKeys *keys);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(SshKeys, ssh_keys_done)

/* The lines of a user's sshAuthorizedKeys. USER may be NULL. */
GPtrArray *ssh_keys_listed(Json *user);

/*
 * Adds the keys that are LISTED for the user NAME, and revokes those that the previous config listed instead. If none
 * is listed, it takes out those that Refit added. HOME is a final path.
 */
G_GNUC_WARN_UNUSED_RESULT bool ssh_keys_plan(const SshKeys *keys, const char *name, const GPtrArray *listed,
                                             const char *home, Entry owner, GError **error);
/* Keeps the records of the files under HOME, for an entry that is left as it is. */
void ssh_keys_keep(const SshKeys *keys, const char *home);
/* Takes Refit's lines out of the files that are left, such as those in an earlier home. */
G_GNUC_WARN_UNUSED_RESULT bool ssh_keys_release(const SshKeys *keys, GError **error);
