/* SPDX-License-Identifier: Apache-2.0 */
/*
 * A host in a temporary directory, whose files and commands the input describes. The first line of each part says what
 * the rest of it is:
 *
 *   /PATH             a file's content
 *   /PATH -> TARGET   nothing; it makes a link
 *   = /PATH           YAML, which is stored as Refit stores its state
 *   $ WORDS           the output of each command that has all these words; the latest such part counts
 *   ! WORDS           the same, and the command fails
 *   @ WORDS           nothing; the parts that follow take effect once such a command has run
 *   ? TOOL            nothing; the host lacks that tool
 *
 * Any other part is for the target. A command that no part describes succeeds and prints nothing.
 */
#pragma once

#include "agent/update/host/host.h"

typedef Host ScriptedHost;

/* There is one at a time. */
ScriptedHost *scripted_host_new(void);
void scripted_host_free(ScriptedHost *host);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(ScriptedHost, scripted_host_free)

/* Puts all parts in effect up to the next one that is for the target, and returns that; NULL at the end. */
char *scripted_host_advance(void);
void scripted_host_write(const char *path, const char *content, size_t size);

/* For the stand-ins of the runner. They give false and NULL while there is no such host. */
bool scripted_host_lacks(const char *tool);
char *scripted_host_answer(const char *const *argv, bool *ret_failed);
