/* SPDX-License-Identifier: Apache-2.0 */
/* A node in the fleet: what its annotations say, parsed once, and what it should run. */
#pragma once

#include "common/protocol/annotations.h"
#include "common/protocol/progress.h"
#include "coordinator/model/dpu_set.h"
#include "coordinator/model/fleet_policy.h"
#include "coordinator/model/loan.h"
#include "coordinator/model/neighbours.h"
#include "coordinator/model/pool.h"
#include "coordinator/model/request.h"
#include "hw/install.h"

typedef struct Fleet Fleet;
typedef struct Cohort Cohort;

/* The `retiring` annotation. */
#define RETIRING_BEGUN "Draining"
#define RETIRING_DRAINED "Drained"

/* How far a card is proved to run a zero-trust target. */
typedef enum {
    PROOF_NOT_NEEDED, /* its target trusts the host */
    PROOF_HOST_NOT_NAMED,
    PROOF_INSTALL_DUE,
    PROOF_INSTALL_FAILED,
    PROOF_READ_BACK_DUE,
    PROOF_REFUTED,
    PROOF_GIVEN,
} CardProof;

/* What the BMC has shown of a card whose host is trusted, since the install through it. */
typedef enum {
    READING_NOT_NEEDED,
    READING_DUE,
    READING_DIFFERS,
    READING_AGREES,
} CardReading;

/* All strings in this file's structs are interned, so equal ones are the same pointer. */
typedef struct {
    char *serial;
    char *address;
    bool present;       /* in the inventory, as a card that Refit can update; or its host is named */
    bool host_is_named; /* its DPUDevice says that it is in this node */
    bool listed;        /* in the inventory */
    bool recorded;      /* the agent has an install record for it */
    bool broken;
    CardJobPhase job_phase; /* in the update under way; Pending if there is none */
    char *current;
    char *desired;
    /* From fleet_assign(): */
    DpuSet *set;
    DpuSet *conflicting_set; /* a younger set that selects it too */
    char *wanted;
    const char *phase; /* of its DPU, once that object has been synced */
    bool contested;    /* another node claims the same serial */
    bool drifted;      /* someone has changed its settings or firmware */
    bool resets_host;  /* it loads firmware and settings only through a reset of its host */
    CardMode mode;     /* as its node says */
    CardProof proof;
    CardReading reading;
    DpuSet *missing_from; /* it is not there, and this set still has its DPU */
} Card;

/* Where a node is in the update to the target that its annotations name. */
typedef enum {
    UPDATE_NO_AGENT,
    UPDATE_OBSERVING,
    UPDATE_UNSEEN, /* its agent has not taken the target up */
    UPDATE_PREPARING,
    UPDATE_AWAITING_DRAIN,
    UPDATE_STARTED, /* the agent can no longer withdraw, even if the target has changed since */
    UPDATE_FAILED,
    UPDATE_DONE,
} UpdateState;

/* See reboot.h. */
typedef struct {
    char *boot_id; /* as its agent says, or else its kubelet; or NULL */
    int64_t booted_at;
    bool due;        /* a request waits for it to leave this boot */
    bool for_file;   /* the file of reboot.whenFileExists asks for that */
    bool file_stays; /* that file has outlasted a reboot */
    bool ordered;    /* its agent has been told to leave this boot */
    bool wanted;     /* from fleet_assign(): it is due, and can go */
} RebootState;

typedef struct {
    char *name; /* as the Node's; first, so that nodes sort by it */
    Node *object;
    const Fleet *fleet;
    Labels *annotations;    /* those of the fleet's annotation_keys */
    size_t annotation_keys; /* how many of those there were at the time */
    CompactText *inventory; /* that annotation, which `object` therefore lacks; or NULL */
    GArray *cards;
    Slot slot;
    UpdateState state;
    const Progress *progress; /* empty while the node is done and well */
    Wait *blocker;            /* `blockedBy` */
    Wait *failure;            /* `reason` */
    ForeignHold hold;         /* by the Node's own marks */
    RebootState reboot;
    Loan *loan;            /* or NULL */
    int64_t protocol;      /* its agent's level */
    int64_t waiting_since; /* for the pods of waitForPods, or 0 */
    bool ready;            /* the Node is, and its kubelet has said so since the host last booted */
    bool awaits_kubelet;   /* the Node's status is from before the host last booted */
    bool unhealthy;        /* it is updated, and has not become Ready in time */
    bool reports;          /* the agent writes Refit's annotations, not only upstream's */
    bool knows_target;     /* its progress is about the target that the annotations name */
    bool hook_failed;
    bool control_plane;
    bool unconfigured;

    /* From fleet_assign(): */
    Cohort *cohort; /* NULL until it is assigned */
    GSequenceIter *place;
    uint64_t assignment; /* new each time, and so whenever anything about the node has changed */
    Pool *pool;
    const Pool *conflicting_pool; /* a second custom pool, which leaves the node in none */
    const Policy *policy;
    const FleetPolicy *fleet_policy; /* the policy's object, or NULL */
    bool borrowed;                   /* a surge has brought it */
    bool retiring;                   /* a surge is to take it away */

    char *wanted_config;
    char *wanted_values;
    char *missing_value; /* a variable that the wanted config's templates use, and the node has no value for */
    char *wanted_dpus;
    ForeignHold lease;
    const Request *request;   /* the NodeMaintenance that has its slot, or else is the next to; or NULL */
    ForeignHold request_hold; /* that one has begun, and has no slot */
    bool loan_in_doubt;       /* its slot is lent to one that has not been seen */
    bool lacks_protocol;      /* its agent cannot read the wanted config */
    bool secrets_withheld;    /* the wanted config has Secrets that its pool may not give it */
    bool lacks_grant;         /* it may be admitted, in its turn, but cannot read its target yet */
    bool cut_off;             /* its agent would fail to read a part of its target that has no grant */
    bool bmc_refuses;         /* a BMC of its cards could not be used, and nothing has changed since */
    bool waits_for_render;
    bool in_ledger;
    bool has_protected_pods;
    bool has_permanent_pod; /* one of them never ends, so cordoning the node would not help */

    int load; /* pods that a drain would evict, when last counted */
    int64_t load_counted;
} FleetNode;

#define CARD_FOREACH(card, node)                                                                                       \
    for (Card *card = (Card *)(void *)(node)->cards->data;                                                             \
         card && card < (Card *)(void *)(node)->cards->data + (node)->cards->len; card++)

/* Takes OBJECT, and forgets the node's cards, inventory and annotations. */
void fleet_node_set(FleetNode *node, Node *object);
void fleet_node_free(FleetNode *node);

/* A hash of the boot id that its kubelet reports; 0 if there is none. */
int64_t fleet_node_kubelet_boot(const FleetNode *node);
/* Whether an install through a BMC has begun for its drain request. That happens before the request is answered. */
bool node_bmc_has_begun(const Node *object);

/* Replaces an interned string. */
void intern_into(char **slot, const char *text);
