/* SPDX-License-Identifier: Apache-2.0 */
/* Notices when the journal changes. Workers write it, and so do refitctl and the units that run at boot. */
#pragma once

#include "common/util/loop.h"
#include "common/util/root.h"

typedef struct {
    sd_event *loop;
    const Root *root;
    sd_event_source *source; /* NULL until the store exists */
    Timer changed;
} JournalWatch;

void journal_watch_init(JournalWatch *watch, sd_event *loop, const Root *root, LoopCallback changed, void *userdata);
void journal_watch_done(JournalWatch *watch);
/* Call this just before each reading of the journal. CHANGED is then called only for a later change. */
void journal_watch_renew(JournalWatch *watch);
/* Call this while a worker runs. A host's first one makes the store, which cannot be watched before that. */
void journal_watch_expect_change(JournalWatch *watch);
