/* SPDX-License-Identifier: Apache-2.0 */
/* Sentences for the plan and the history: what an update leaves in place, moves aside, or cannot do. */
#pragma once

#include "common/util/base.h"

enum {
    NOTICES_LIMIT = 100
};

/* Adds a sentence that NOTICES does not have yet. Past the limit, one last sentence stands for all the rest. */
void notices_add(GPtrArray *notices, const char *format, ...) G_GNUC_PRINTF(2, 3);
/* The same for a sentence about someone else's change to the host. It also goes into FOREIGN_CHANGES. */
void notices_add_foreign(GPtrArray *notices, GPtrArray *foreign_changes, const char *format, ...) G_GNUC_PRINTF(3, 4);
