/* SPDX-License-Identifier: Apache-2.0 */
/*
 * Staging and switching files. A stage is a private directory on the same mount as the paths that it serves. For each
 * change N it holds "N.new", ready to be renamed into place, and "N.old", a hard link to what is there now. So both
 * directions are renames that need no space, and what is left in the stage shows how far either has come.
 * What is new inside a new directory is staged inside that directory's "N.new", so that one rename brings it all.
 */
#pragma once

#include "agent/update/files/site.h"
#include "agent/update/files/tree.h"

/* Stages every difference and saves new originals; the live tree stays as it is. Adds each StagedChange to CHANGES. */
G_GNUC_WARN_UNUSED_RESULT bool stage_tree(Tree *tree, const char *generation, Barrier *barrier, GPtrArray *changes,
                                          GError **error);

/* Removes a generation's stages, wherever they are. */
void stage_discard(const Root *root, const char *generation);

/* stage_apply.c. Each is durable when it returns. */

/* Fails with ERROR_BUSY at a path that someone has changed since the plan, so that the next plan sees their change. */
G_GNUC_WARN_UNUSED_RESULT bool stage_apply(Switch work, GError **error);
/* Reads every changed path back. */
G_GNUC_WARN_UNUSED_RESULT bool stage_verify(Switch work, GError **error);
/* Displaces the bytes of others that would go with the stage, or with an original that is no longer needed. */
G_GNUC_WARN_UNUSED_RESULT bool stage_commit(Switch work, GError **error);

/* stage_undo.c: goes by what is at each path now. It can be interrupted and repeated at any point. */
G_GNUC_WARN_UNUSED_RESULT bool stage_undo(Switch work, GError **error);
