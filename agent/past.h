/* SPDX-License-Identifier: Apache-2.0 */
/*
 * The host's history and its last failure's log, in annotations of its Node. They go with a patch that is due anyway.
 * The coordinator has no use for them, so they are not part of a Node.
 */
#pragma once

#include "agent/link.h"
#include "agent/update/store/journal.h"

/* Packed: {"current": ID, "history": [HistoryEntry]}. */
#define PAST_HISTORY REFIT_PREFIX "updates"
/* A FailureLog, compressed and sealed. */
#define PAST_LOG REFIT_PREFIX "failureLog"

typedef struct {
    char *history;
    Json *newest; /* its last entry, which shows whether it is up to date */
    GBytes *log;  /* or NULL */
    char *sealed_log;
    char *sealed_for; /* the public key */
} Past;

void past_done(Past *past);

/* Takes up what a journal that has just been loaded says. */
void past_read(Past *past, const Root *root, const Journal *journal);

/* Adds to PATCH what the link's Node should have and does not. */
void past_patch(Past *past, const Link *link, Json *patch);
