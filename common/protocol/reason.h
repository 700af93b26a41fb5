/* SPDX-License-Identifier: Apache-2.0 */
/*
 * Why something has failed, or what it waits for. Every error code is a reason of the same name, so a new failure is
 * one line in common/util/error.h and a new wait is one line here. Users see the names, so never rename one.
 */
#pragma once

#include "common/util/record.h"

typedef enum {
    WAIT_MOVING,  /* it ends by itself, and the node counts as being updated meanwhile */
    WAIT_STALLED, /* it ends once something else has changed */
    WAIT_RETRY,   /* a step has failed, and refitctl retry runs it again */
} WaitClass;

/* The advice is for where the message does not name the way out. */
#define WAIT_REASONS(X)                                                                                                \
    X(UNKNOWN, "Unknown", STALLED, NULL)                                                                               \
    X(BRIEF, "Brief", MOVING, NULL) /* too short to be told, such as a write that is under way */                      \
    X(RENDERING, "Rendering", MOVING, NULL)                                                                            \
    X(ADMITTING, "Admitting", MOVING, NULL)                                                                            \
    X(BUDGET_FULL, "BudgetFull", STALLED, "bring that node back, or raise maxUnavailable")                             \
    X(DOMAIN_BUSY, "DomainBusy", STALLED,                                                                              \
      "bring back the nodes that are out in the other domain, or raise topology.maxDomains")                           \
    X(CANARY_RUNNING, "CanaryRunning", MOVING, NULL)                                                                   \
    X(CANARY_SOAKING, "CanarySoaking", STALLED, "wait, or shorten canary.soak")                                        \
    X(NO_CANARY, "NoCanary", STALLED, "label a healthy node to match canary.nodeSelector, or change that selector")    \
    X(TOO_MANY_FAILURES, "TooManyFailures", STALLED, NULL)                                                             \
    X(OUTSIDE_WINDOW, "OutsideWindow", STALLED, "wait, or change the RolloutPolicy's windows")                         \
    X(WAITING_FOR_PODS, "WaitingForPods", STALLED, NULL)                                                               \
    X(PAUSED, "Paused", STALLED, NULL)                                                                                 \
    X(HELD, "Held", STALLED, NULL)                                                                                     \
    X(HELD_BY_OTHER, "HeldByOther", STALLED, "let them finish")                                                        \
    X(AGENT_TOO_OLD, "AgentTooOld", STALLED, "upgrade refit-agent on the node, or take that field out again")          \
    X(MISSING_VALUE, "MissingValue", STALLED, "give the node that label or address, or change the template")           \
    X(IMAGE_CHANGED, "ImageChanged", STALLED, NULL)                                                                    \
    X(INVALID_POOL, "InvalidPool", STALLED, NULL)                                                                      \
    X(INVALID_DPU_SET, "InvalidDPUSet", STALLED, NULL)                                                                 \
    X(POOL_CONFLICT, "PoolConflict", STALLED, "change the node's labels, or one pool's nodeSelector")                  \
    X(NO_POOL, "NoPool", STALLED, NULL)                                                                                \
    X(DUPLICATE_SERIAL, "DuplicateSerial", STALLED, NULL)                                                              \
    X(HOST_NOT_NAMED, "HostNotNamed", STALLED, NULL)                                                                   \
    X(INSTALL_NOT_REQUESTED, "InstallNotRequested", STALLED, NULL)                                                     \
    X(NO_AGENT, "NoAgent", STALLED, NULL)                                                                              \
    X(OBSERVING, "Observing", STALLED, NULL)                                                                           \
    X(AGENT_SILENT, "AgentSilent", STALLED, NULL)                                                                      \
    X(HOST_DOWN, "HostDown", STALLED, NULL)                                                                            \
    X(NOT_READY, "NotReady", STALLED, NULL)                                                                            \
    X(PODS_STOPPING, "PodsStopping", MOVING, NULL)                                                                     \
    X(VOLUMES_DETACHING, "VolumesDetaching", MOVING, NULL)                                                             \
    X(PODS_ARRIVED, "PodsArrived", MOVING, NULL)                                                                       \
    X(DRAIN_BLOCKED, "DrainBlocked", STALLED, "move or delete the pod, or lift what keeps it from being evicted")      \
    X(DRAIN_TIMEOUT, "DrainTimeout", STALLED,                                                                          \
      "clear what held the drain, or raise drain.timeout; refitctl retry ends the wait")                               \
    X(EFFECT_HELD, "EffectHeld", STALLED, NULL)                                                                        \
    X(WAITING_FOR_REQUESTORS, "WaitingForRequestors", STALLED, NULL)                                                   \
    X(CUSTOM_ACTION_RUNNING, "CustomActionRunning", MOVING, NULL)                                                      \
    X(CUSTOM_ACTION_FAILED, "CustomActionFailed", RETRY, NULL)                                                         \
    X(HOOK_RUNNING, "HookRunning", MOVING, NULL)                                                                       \
    X(ROLLOUT_STAGE, "RolloutStage", MOVING, NULL)                                                                     \
    X(SURGING, "Surging", MOVING, NULL)                                                                                \
    X(RETIRING, "Retiring", MOVING, NULL)                                                                              \
    X(SURGE_BLOCKED, "SurgeBlocked", STALLED, NULL)                                                                    \
    X(SURGE_FAILED, "SurgeFailed", RETRY,                                                                              \
      "see why Cluster API brought no machine; then run refitctl retry, or take surge out of the policy")              \
    X(BMC_PREPARING, "BmcPreparing", MOVING, NULL)                                                                     \
    X(BMC_INSTALLING, "BmcInstalling", MOVING, NULL)                                                                   \
    X(BMC_READING_BACK, "BmcReadingBack", MOVING, NULL)                                                                \
    X(IN_MAINTENANCE, "InMaintenance", STALLED,                                                                        \
      "refitctl maintenance end, or deleting that object, gives the node back")                                        \
    X(INVALID_REQUEST, "InvalidRequest", STALLED, "correct the NodeMaintenance, or delete it")                         \
    X(UPDATE_UNDER_WAY, "UpdateUnderWay", MOVING, NULL)                                                                \
    X(REBOOT_FILE_STAYS, "RebootFileStays", STALLED,                                                                   \
      "remove the file, and watch one that a boot clears, as under /run")                                              \
    X(REBOOT_INHIBITED, "RebootInhibited", STALLED, "end what holds the lock; systemd-inhibit --list shows it")        \
    X(WAITING_FOR_API, "WaitingForApi", STALLED, "bring the card's network up, or run refitctl rollback on the host")  \
    X(REBOOT_REQUIRED, "RebootRequired", STALLED, NULL)                                                                \
    X(POWER_CYCLE_REQUIRED, "PowerCycleRequired", STALLED, NULL)

// clang-format off
typedef enum {
    REASON_NONE,
#define X(id, ...) REASON_##id,
    ERROR_CODES(X)
    WAIT_REASONS(X)
#undef X
    REASON_COUNT
} Reason;
// clang-format on

enum {
    MAX_REASON_LENGTH = 2000
};

/* NULL for REASON_NONE. */
const char *reason_name(Reason reason);
/* REASON_NONE for NULL, and REASON_UNKNOWN for a name that this release does not have. */
Reason reason_from_name(const char *name);
Reason reason_of_code(ErrorCode code);
#define reason_of_error(error) reason_of_code(error_code(error))
bool reason_is_error(Reason reason);
bool reason_is_moving(Reason reason);
bool reason_retry_helps(Reason reason);
/* NULL if there is none. */
const char *reason_advice(Reason reason);

/* A reason with its details. A function that returns one gives NULL when there is nothing to wait for. */
typedef struct Wait {
    Reason reason;
    char *message;
    char *unknown_name; /* what the writer called a REASON_UNKNOWN, if anything */
    struct Wait *cause; /* of a DrainTimeout: what the drain waited for last */
    const char *advice; /* static; in place of the reason's, where that would not help. It is not stored. */
    bool about_card;    /* the BMC of one card cannot be used */
    bool queued;        /* the node only waits its turn */
    int64_t until;      /* when time alone ends it, or 0 */
} Wait;

/* Takes MESSAGE, which may be NULL. */
Wait *wait_take(Reason reason, char *message);
#define wait_new(reason, ...) wait_take(reason, g_strdup_printf(__VA_ARGS__))
#define wait_briefly() wait_take(REASON_BRIEF, NULL)
Wait *wait_from_error(const GError *error);
Wait *wait_from_card_error(const char *serial, const GError *error);
Wait *wait_after_drain_timeout(const Wait *cause);
Wait *wait_copy(const Wait *wait);
void wait_free(Wait *wait);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Wait, wait_free)

/* Replaces the owned wait in SLOT with WAIT, which it takes. */
void wait_replace(Wait **slot, Wait *wait);

static inline Reason wait_reason(const Wait *wait)
{
    return wait ? wait->reason : REASON_NONE;
}

const char *wait_name(const Wait *wait);

/* The stored form, "Name: message": one printable line of bounded length. NULL for no wait, and for a brief one. */
char *wait_to_text(const Wait *wait);
/* The only code that takes such a text apart. Any text gives a wait; NULL gives none. */
Wait *wait_parse(const char *text);

/* For a RECORD_CUSTOM field that holds a Wait. */
extern const RecordCodec WAIT_CODEC;
