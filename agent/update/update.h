/* SPDX-License-Identifier: Apache-2.0 */
/* The transaction: straight-line, blocking code that the agent's worker and refitctl both run. */
#pragma once

#include "agent/update/devices/cards.h"
#include "agent/update/store/generation.h"

/* How far the caller lets an update go. One that needs more stops as Prepared, with the host untouched. */
typedef enum {
    GRANT_PREPARE_ONLY,    /* nothing at all */
    GRANT_IF_UNDISRUPTIVE, /* only what needs no node effect, and only if nothing had to be fetched first */
    GRANT_CONFIRMED,       /* the target is still wanted, and the cards' node effect holds */
    GRANT_DRAINED,
} Grant;

typedef struct {
    const Host *host;
    Journal *journal;
    int lock;
    CardProgress progress;
    bool early;     /* early in boot: only undo files, and leave the rest for later */
    Target *target; /* of the transaction under way, or of the last one that this process worked on */
    GenerationRecord *record;
    GHashTable *work; /* the record's work, read: a step's name to its own record */
} Update;

/* Takes the lock and loads the journal. */
G_GNUC_WARN_UNUSED_RESULT Update *update_open(const Host *host, bool wait, GError **error);
void update_free(Update *update);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Update, update_free)

/* Plans TARGET. No transaction may be past Prepared. */
G_GNUC_WARN_UNUSED_RESULT Plan *update_plan(Update *update, const Target *target, PlanPurpose purpose, GError **error);

/*
 * Stages PLAN and, as far as GRANT allows, applies it. What became of a transaction that began is in the journal:
 * committed, failed and undone, or waiting for a reboot. An error means that none began, or that it is stuck.
 */
G_GNUC_WARN_UNUSED_RESULT bool update_start(Update *update, Plan *plan, Grant grant, bool may_reboot, GError **error);

/* Adds to the history that TARGET was refused before anything changed. The two functions above do so themselves. */
void update_note_refusal(Update *update, const Target *target, const GError *cause);
/* For update_start(): switches the host over, for the first and only time, and goes on as update_resume(). */
G_GNUC_WARN_UNUSED_RESULT bool update_apply(Update *update, GError **error);

/* Takes the journal's transaction as far as it goes. An error means that it is stuck, and should be resumed later. */
G_GNUC_WARN_UNUSED_RESULT bool update_resume(Update *update, GError **error);

/* Undoes a transaction that refitctl left to wait for a reboot, if that has not happened. */
G_GNUC_WARN_UNUSED_RESULT bool update_withdraw(Update *update, GError **error);

/* Undoes a transaction that waits for the API server or for an inhibitor, because an operator asks for that. */
G_GNUC_WARN_UNUSED_RESULT bool update_give_up(Update *update, GError **error);

/* Removes from the store what nothing refers to. */
void update_tidy(Update *update);

enum {
    UPDATE_MAX_REBOOTS = 4
};
/* After this long, a reboot that has not come is asked for again. */
#define UPDATE_REBOOT_PATIENCE (10 * MINUTE)
