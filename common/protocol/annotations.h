/* SPDX-License-Identifier: Apache-2.0 */
/* The records that the coordinator keeps in a Node's annotations. */
#pragma once

#include "common/protocol/node.h"

/* `slot`, and once that is released, `lastSlot`. */
typedef struct {
    int64_t serial;       /* counts this node's admissions */
    int64_t time;         /* of the grant or the release */
    int64_t since;        /* after the release, the time of the grant */
    bool shielded;        /* Refit has set the autoscaler's annotation */
    int64_t timeouts;     /* drains in a row that ran out of time */
    int64_t not_before;   /* the backoff after one */
    int64_t bmc_failures; /* slots in a row that it gave back, since a BMC could not be used */
    int64_t bmc_inputs;   /* after one that another try cannot fix, a hash of what has to change first */
    bool was_down;        /* the Node was not Ready before this update */
    int64_t done_at;      /* since when it has been updated and not Ready */
    bool closed;          /* the node is cordoned for the pods of waitForPods to end, and has no new target yet */
    bool late;            /* it was granted to an update that had begun, and admits no other */
    int64_t boot;         /* for an agent that publishes no boot id: a hash of the kubelet's at the grant, or 0 */
    bool rebooted;        /* and whether that agent has since said that it reboots */
    bool returned;        /* the host served under an earlier Node, so the taint for new nodes excuses nothing */
    bool held;            /* not stored: the record is in `slot` */
} Slot;

extern const RecordType SLOT_RECORD;
/* A malformed one has the serial 0, so that the coordinator grants it again. */
Slot slot_read(const Node *node);

/* `effect`: what was done to the Node for a drain request. It lists only what Refit added, and so may take away. */
typedef struct {
    char *request;
    int64_t since;
    bool drain;
    char *maintenance; /* the key of its DPUNodeMaintenance */
    Json *taints;      /* as in a Node's spec */
    Json *labels;      /* key to its earlier value, or to false */
    Json *marks;       /* the same for the labels and annotations that keep other controllers off */
    bool spared;       /* the drain has left pods that a cordon should have kept away */
} AppliedEffect;

extern const RecordType APPLIED_EFFECT_RECORD;
G_DEFINE_AUTOPTR_CLEANUP_FUNC(AppliedEffect, record_free)

/* Whether the answer to a drain request stands for a drain, and not only for a taint or a label. */
bool effect_includes_drain(const Node *node);

/* `next`: a target that the agent may download ahead of its turn. */
typedef struct {
    char *config;
    char *dpus;
    char *values;
} NextTarget;

extern const RecordType NEXT_TARGET_RECORD;
G_DEFINE_AUTOPTR_CLEANUP_FUNC(NextTarget, record_free)
