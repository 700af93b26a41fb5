/* SPDX-License-Identifier: Apache-2.0 */
/* The agent's decisions, as pure functions of its Node and its journal. */
#pragma once

#include "agent/update/store/journal.h"
#include "common/protocol/node.h"
#include "common/protocol/reboot.h"

enum {
    MAX_AUTOMATIC_ATTEMPTS = 3
};

/* A target that failed before the host was touched. Only the daemon remembers it: trying again is harmless. */
typedef struct {
    char *target;
    char *retry;
    GError *error;
    int64_t retry_at; /* 0 if a retry cannot help */
    unsigned attempts;
} Refusal;

/* The file of reboot.whenFileExists. */
typedef struct {
    const char *identity; /* NULL if it is not there */
    int64_t modified;
} FileSighting;

typedef struct {
    const Node *node; /* NULL until the API server has answered */
    const Journal *journal;
    const GError *stuck; /* the journal is damaged, or its transaction cannot be moved on */
    const Refusal *refusal;
    const GError *drift;      /* these two are as in DriftReport */
    GPtrArray *drifted_cards; /* serials; may be NULL */
    const char *new_reading;
    const char *boot_id;
    int64_t booted_at; /* on the wall clock */
    FileSighting reboot_file;
    bool changing;         /* a worker may be changing the host right now */
    const char *preparing; /* the target that a worker prepares, and may go on to apply; or NULL */
    const char *obstacle;  /* the other program that the update waits for, or NULL */
    bool forced;           /* upstream's force file is there, or a retry asks for NEW_READING to be applied */
    bool had_slot;         /* the host remembers one, which a restored or newly registered Node may not */
    bool repairing;        /* the last worker was started to repair drift */
    bool hypershift;
    const char *offered; /* there, the config that the mounted directory holds */
    int64_t now;         /* monotonic, as are all times here but the next */
    int64_t wall_clock;  /* which the journal's times are on */
    int64_t resume_at;   /* earliest times for another worker of each kind */
    int64_t repair_at;
} Situation;

typedef enum {
    NEXT_WAIT,
    NEXT_RESUME,
    NEXT_PREPARE,
    NEXT_APPLY,
    NEXT_REPAIR
} NextKind;

typedef struct {
    NextKind kind;
    bool drained;       /* for NEXT_APPLY */
    int64_t wake_at;    /* for NEXT_WAIT; 0 if only an event can change it */
    bool prepares_soon; /* for NEXT_WAIT: only the agent's own patch of the Node stands before NEXT_PREPARE */
} NextAction;

/* What to do when no worker is running. */
NextAction next_action(const Situation *situation);

/* The failure of the Node's target, or NULL. *RET_RETRY_AT is 0 unless it is tried again by itself. */
GError *situation_failure(const Situation *situation, int64_t *ret_retry_at);

/* The order to reboot, or NULL if there is none that the host has yet to carry out. */
RebootRequest *situation_reboot_order(const Situation *situation);

/* Whether the journal holds a prepared transaction that is still wanted. */
bool situation_is_prepared(const Situation *situation);
/* Whether that transaction has to wait for an answer to a drain request. */
bool situation_needs_effect(const Situation *situation);
/* Whether the Node shows that this answer has been taken up, after which Refit's coordinator cannot take it back. */
bool situation_has_claimed_answer(const Situation *situation);
/* Whether there is an answer that has to be taken up in that way. */
bool situation_may_claim_answer(const Situation *situation);
/* Whether a change that needs no drain may follow its plan at once. If not, it is prepared and asked for. */
bool situation_is_admitted(const Situation *situation);
/* Whether the host runs the Node's target, with nothing left to look into. */
bool situation_is_settled(const Situation *situation);

/* Adds to PATCH what the Node's annotations should say and do not. */
void status_patch(const Situation *situation, Json *patch);
