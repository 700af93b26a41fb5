/* SPDX-License-Identifier: Apache-2.0 */
/* The write-ahead journal: one small file that says what the host runs and how far a transaction has come. */
#pragma once

#include "agent/update/store/card_state.h"
#include "agent/update/store/health_baseline.h"
#include "agent/update/store/store.h"
#include "agent/update/store/target.h"
#include "common/protocol/needs.h"
#include "common/protocol/reason.h"

enum {
    /* Format 1 reads the same. The number keeps off the first release, which would delete files that it shares. */
    JOURNAL_FORMAT = 2,
    JOURNAL_HISTORY = 20,
    JOURNAL_REFUSALS = 5,
    JOURNAL_KEPT_TARGETS = 5
};

typedef enum {
    PHASE_NONE,
    PHASE_PREPARED, /* all is fetched and checked; the host is untouched */
    PHASE_APPLYING, /* files are being switched; an interruption here is undone */
    PHASE_FLASHING, /* from here on an interruption is resumed */
    PHASE_ACTIVATING,
    PHASE_REBOOTING, /* waits for another boot id; with an error set, this is the rollback's reboot */
    PHASE_VERIFYING,
    PHASE_ROLLING_BACK,
    PHASE_COUNT
} Phase;

typedef struct {
    int64_t of[PHASE_COUNT];
} Durations;

typedef struct {
    char *id;     /* its directory under generations/; NULL for none */
    char *target; /* see target_name() */
    char *config;
    char *dpus; /* desiredDPUs as it was given */
    char *digest;
    char *retry;        /* the operator's retry token at the time */
    char *values;       /* desiredValues as it was given */
    char *requested_by; /* who has asked for its reboot, or NULL */
    char *versions;     /* from its last upgrade.revision or osImageURL tag; see common/protocol/versions.h */
} Generation;

typedef struct {
    Generation generation;
    Phase phase;
    int64_t since;
    Durations durations; /* of the phases that it has left */
    Needs needs;
    bool drained;
    bool may_reboot;
    char *boot_id; /* the boot in which it was last seen */
    int64_t unplanned_boots;
    bool activated; /* services or a new boot have seen the new files */
    bool rebooted;
    bool commands_ran;     /* its actions' commands have seen the new files */
    bool boot_followed_up; /* the actions that its reboot did not perform have run */
    Reset reset;           /* what the cards need of the host's next reboot */
    int64_t reboot_requested;
    Wait *waiting;              /* why it cannot go on by itself */
    GHashTable *cards;          /* serial to CardJob */
    GPtrArray *hooks;           /* those that have ended, as POINT/NAME */
    GError *error;              /* why it is being undone */
    bool broken;                /* the rollback did not bring the host back to health */
    GPtrArray *notices;         /* for its history entry; see notices.h */
    GPtrArray *foreign_changes; /* those of the notices that are about someone else's change */
    GPtrArray *changed;         /* a line for each of its first changes */
    GPtrArray *bmc_flashed;     /* the cards that the coordinator has installed since the first plan for this target */
} Transaction;

typedef struct {
    char *target; /* NULL for none */
    char *retry;
    GError *error;
    int64_t attempts;
    int64_t time;
    bool broken;              /* the host must stay cordoned */
    HealthBaseline *baseline; /* what was well before the first try; or NULL */
} Failure;

typedef struct {
    Generation generation;
    char *time;
    int64_t changes;
    char *action;
    Disruption disruption;
    Durations durations;
    GError *error; /* NULL if it was committed */
    GPtrArray *notices;
    GPtrArray *foreign_changes;
    GPtrArray *changed;
    bool refused;  /* ERROR came before anything was changed, so there is no generation but for its names */
    char *follows; /* then, the id of the newest update at that time */
} HistoryEntry;

typedef struct {
    Generation current;
    Transaction transaction;
    Failure failure;
    char *reboots_for; /* the target and retry token that REBOOTS counts for */
    int64_t reboots;
    GHashTable *cards;   /* serial to CardRecord */
    GPtrArray *history;  /* HistoryEntry, the oldest first */
    GPtrArray *refusals; /* likewise; apart, so that they never push out an update that a rollback needs */
} Journal;

extern const RecordType HISTORY_ENTRY_RECORD;

void generation_done(Generation *generation);

const char *phase_name(Phase phase);

Journal *journal_new(void);
/* An empty journal if the host has none. A damaged one is an error, never a guess. */
G_GNUC_WARN_UNUSED_RESULT Journal *journal_load(const Root *root, GError **error);
G_GNUC_WARN_UNUSED_RESULT Journal *journal_from_json(Json *json, GError **error);
G_GNUC_WARN_UNUSED_RESULT bool journal_save(const Root *root, const Journal *journal, GError **error);
void journal_free(Journal *journal);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Journal, journal_free)

/* Adds the time since the present phase began to its duration, and starts the clock again. */
void transaction_clock_phase(Transaction *transaction);

/* When to look again at a wait whose end sends no event: soon at first, then less often. 0 for any other. */
int64_t transaction_poll_delay(const Transaction *transaction);

/* Makes the transaction's generation the current one. If it ROLLS_BACK, the one that it replaces counts as failed, or
 * else the agent would apply that again at once. */
void journal_commit(Journal *journal, bool rolls_back);
/* Ends the transaction, which has been undone, as a failure of its target. */
void journal_fail(Journal *journal);
void journal_drop_transaction(Journal *journal);
/* Notes that TARGET was refused with ERROR. Returns false if the newest entry says that already. */
bool journal_add_refusal(Journal *journal, const Target *target, const GError *error);
/* The newest update that has ended, or NULL. */
const HistoryEntry *journal_last_update(const Journal *journal);
/* The updates and the refusals in their order. The entries stay JOURNAL's. */
GPtrArray *journal_list_history(const Journal *journal);

/* The newest applied generation with another config than the current one's, or NULL. */
const HistoryEntry *journal_previous(const Journal *journal);

/* Whether the install records know of everything in the Node's installedDPUs. */
bool journal_knows_installs(const Journal *journal, Json *installed);
