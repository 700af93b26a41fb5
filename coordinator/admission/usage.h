/* SPDX-License-Identifier: Apache-2.0 */
/* How much of each budget is in use, and how each target has fared so far. The gate judges by it. */
#pragma once

#include "coordinator/model/fleet.h"

/* Anything that has a budget: a pool, a set, a policy, a policy's domain, the control plane. */
typedef struct {
    size_t size;
    size_t out;
    const FleetNode *examples[2]; /* two of those that are out, so that one is not the node that asks */
    bool begun;                   /* of a domain: a node already has what it should */
    size_t domains_out;           /* of a policy */
    GHashTable *domains;          /* of a policy: interned label value to Headcount */
    GHashTable *canaries;         /* of a policy: interned target to Canary */
} Headcount;

typedef struct {
    size_t started;
    size_t healthy;
    size_t soaked;
    int64_t next_soaked;     /* when one more will be */
    const FleetNode *unwell; /* one that has the target, and is no longer Ready */
    /* The counts above are only of the nodes that canary.nodeSelector selects. */
    size_t selected;
    size_t absent; /* of those, the ones that cannot go now, such as EXAMPLE */
    const FleetNode *example;
    size_t healthy_others;
} Canary;

typedef struct {
    const Fleet *fleet;
    Json *slots;
    int64_t now;
    GHashTable *headcounts; /* by the address of their Pool, DpuSet or Policy */
    GHashTable *failures;   /* interned target to the array of nodes that failed at it */
    GHashTable *admitted;
    GHashTable *openings; /* Policy to when its next window opens */
    size_t unseen_nodes;  /* slots of nodes that we do not see, which count in every budget */
    size_t unseen_cards;
    size_t down_nodes; /* slots that went to nodes that were not Ready */
    Headcount control_plane;
    Headcount without_pool;
} Usage;

/* One of the targets that a node should have. */
typedef struct {
    const char *name;
    bool pending; /* the host does not have it yet */
    bool given;   /* its annotations name it */
} Part;

/* What a requested reboot counts as among the failures. */
extern const char REBOOT_PART[];

/* SLOTS is the ledger. A NOW of 0 is for forecasts: it ignores all that time or a pod's end removes. */
Usage *usage_new(const Fleet *fleet, Json *slots, int64_t now);
void usage_free(Usage *usage);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Usage, usage_free)

/* Counts a node that the same pass has admitted. */
void usage_record_admission(Usage *usage, const FleetNode *node);
/* For forecasts: a node that was admitted has finished, and soaked. */
void usage_record_completion(Usage *usage, const FleetNode *node);

/* Whether a rollout has already begun in the node's topology domain. */
bool usage_domain_is_begun(const Usage *usage, const FleetNode *node);

/* SCOPE is a Pool, a DpuSet or a Policy. */
Headcount *usage_of(const Usage *usage, const void *scope);
/* Nodes without the label make up one domain. NULL without a topology. */
Headcount *usage_domain(const Usage *usage, const FleetNode *node);
Canary *usage_canary(const Usage *usage, const FleetNode *node, const char *target);
bool usage_may_be_canary(const FleetNode *node);
bool usage_is_out(const Usage *usage, const FleetNode *node);
/* The same for a node in no pool. One with no agent may not be Refit's, and counts only with a slot or hold. */
bool usage_is_out_without_pool(const Usage *usage, const FleetNode *node);
/* The distinct targets that a node should have: its config's, then its cards'. Returns their number. */
size_t usage_parts(const FleetNode *node, Part parts[NODE_MAX_CARDS + 1]);
int64_t usage_next_opening(const Usage *usage, const Policy *policy);
