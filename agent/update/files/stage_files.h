/* SPDX-License-Identifier: Apache-2.0 */
/* The new files of a stage that inherit nothing. They are listed first, so that several cores can write them. */
#pragma once

#include "agent/update/files/tree.h"

GPtrArray *stage_files_new(void);
/* For WANTED's file, as NAME in the directory STAGE, which has to stay open. LABEL may be NULL. */
void stage_files_add(GPtrArray *files, int stage, const char *name, const Wanted *wanted, const char *label);
G_GNUC_WARN_UNUSED_RESULT bool stage_files_write(GPtrArray *files, GError **error);
