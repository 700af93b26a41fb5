/* SPDX-License-Identifier: Apache-2.0 */
/* Carries out what next_action() says, one worker at a time. It holds the journal, and remembers how each try ended. */
#pragma once

#include "agent/link.h"
#include "agent/situation.h"
#include "agent/update/host/host.h"

typedef struct Updater Updater;

typedef struct {
    LoopCallback changed;       /* updater_describe() may say something else */
    LoopCallback journal_read;  /* and has another journal */
    LoopCallback cards_touched; /* so the inventory may be out of date */
} UpdaterHandlers;

/* VOLUME is the open --desired-configmap, or -1. */
Updater *updater_new(sd_event *loop, Host *host, Link *link, int volume, UpdaterHandlers handlers, void *userdata);
void updater_free(Updater *updater);

/* The first reading of the journal. Later ones happen by themselves. */
void updater_read_journal(Updater *updater);
/* NULL while the journal is damaged. */
const Journal *updater_journal(const Updater *updater);
/* Sets the members of SITUATION that are about the Node, the journal, the clock, and this updater's own work. */
void updater_describe(const Updater *updater, Situation *situation);
bool updater_is_running(const Updater *updater);
/* Whether the Node has a retry token that has had no effect yet. */
bool updater_has_new_retry(Updater *updater);

/* Remembers on the host that Refit's coordinator has admitted it, once the Node shows that. */
void updater_remember_slot(Updater *updater);
/* Must not be called while a worker runs. HAS_DRIFT is for NEXT_REPAIR. */
void updater_start(Updater *updater, NextAction action, bool has_drift);
