/* SPDX-License-Identifier: Apache-2.0 */
#pragma once

#include "ctl/cli/command.h"

/* The shells' scripts run `refitctl __complete WORD...`, with the word at the cursor last. */
#define COMPLETION_REQUEST "__complete"

/* Prints what the last of WORDS could become, one on each line. With none, the shell offers files. */
void completion_answer(const char *const *words, const Option *const *host_options);
