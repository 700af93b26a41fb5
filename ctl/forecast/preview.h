/* SPDX-License-Identifier: Apache-2.0 */
/* What plan --cluster has found. Its JSON output is this record. */
#pragma once

#include "common/protocol/needs.h"

typedef struct {
    char *verb; /* create, update or delete */
    char *kind;
    char *name;
    bool undoes_edit; /* someone has edited it in the cluster since it was applied */
    bool deletes;
} ObjectChange;

typedef struct {
    char *verb; /* add, change, remove or refill */
    char *subject;
    char *action;
    GPtrArray *diff;
} FacetChange;

/* The change from one config to another, for all nodes that share both configs and their policy. */
typedef struct {
    char *from;
    char *to;
    char *policy;
    int64_t nodes;
    GPtrArray *changes; /* FacetChange */
    char *action;
    bool drain;
    bool reboot;
    bool at_most; /* what the hosts have now is not known, so each entry counts as new */
} Transition;

typedef struct {
    char *name;
    char *config; /* these two are NULL if its config stays */
    char *action;
    GPtrArray *cards;   /* the serials of those that change */
    GPtrArray *flashes; /* and of those among them that get an install */
    bool drain;
    bool reboot;
    bool at_most;
    char *remark;
    int64_t wave; /* from 1; 0 if it does not start in one */
    GPtrArray *blockers;
} NodeChange;

typedef struct {
    int64_t nodes;
    int64_t drains;
    int64_t reboots;
    int64_t flashes;
} Totals;

typedef struct {
    int64_t seconds;
    int64_t soak_seconds; /* of those */
    int64_t samples;      /* the earlier updates that it rests on */
} Estimate;

typedef struct {
    GPtrArray *objects;     /* ObjectChange */
    GPtrArray *transitions; /* Transition */
    GPtrArray *nodes;       /* NodeChange */
    GHashTable *drift;      /* a node whose drift is only reported, to what its agent says */
    Totals totals;
    int64_t waves;
    Estimate *estimate; /* NULL if there is nothing to go by */
    GPtrArray *warnings;
    bool has_unused_object; /* one in the files is not applied, or reaches no node */
} Preview;

extern const RecordType OBJECT_CHANGE_RECORD, FACET_CHANGE_RECORD, TRANSITION_RECORD, NODE_CHANGE_RECORD,
    ESTIMATE_RECORD, PREVIEW_RECORD;
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Preview, record_free)
G_DEFINE_AUTOPTR_CLEANUP_FUNC(NodeChange, record_free)

/* Logs it too, unless it has been said. */
void preview_warn(Preview *preview, const char *format, ...) G_GNUC_PRINTF(2, 3);

Disruption node_change_disruption(const NodeChange *change);
