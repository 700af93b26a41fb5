/* SPDX-License-Identifier: Apache-2.0 */
/*
 * Which node may read which target. A role names targets, and its bindings name nodes. Only the coordinator writes
 * them, so they are also its record of what it has assigned.
 *
 * Roles and targets go by their keys. A key with a namespace is a Role or a Secret there; one without is a ClusterRole
 * or a MachineConfig.
 */
#pragma once

#include "coordinator/model/group.h"

#define LABEL_GRANT "refit.dev/grant"
/* The roles and bindings of deploy/chart/upgrade-bridge.yaml, by which every node can read every target. */
#define BRIDGE_NAME "refit:upgrade"

/* A role has a binding for each shard of the nodes, so that one node's coming or going rewrites only a small object. */
enum {
    GRANT_SHARDS = 32,
    NO_SHARD = -1
};

/* A role or a binding. */
typedef struct {
    Object object;
    GPtrArray *names; /* of a role's targets or a binding's nodes, sorted */
    bool altered;     /* it says something besides, or other than, that */
    char *role;       /* of a binding; NULL for a role */
    int shard;        /* NO_SHARD for a role, and for a binding that the coordinator has not made */
} ReadGrant;

typedef struct {
    GHashTable *roles;                 /* by key, borrowed */
    GPtrArray *bindings[GRANT_SHARDS]; /* borrowed */

    /* What render/grants.c has to look at: */
    bool kept; /* this fleet's grants are known and kept up; refitctl reads none */
    bool roles_due;
    uint32_t shards_due; /* a bit for each */
    bool sweep_due;
    GHashTable *unchecked; /* these two are sets of node names */
    GHashTable *waiting;   /* for a grant, before they are given their targets */
    GHashTable *leaving;   /* a node's name to the targets that it named when it left a pool or a DPUSet */
    char *problem;         /* why one cannot be written, or NULL */
} Grants;

void grants_init(Grants *grants);
void grants_done(Grants *grants);

ReadGrant *grant_new(const char *key, Json *json, bool is_binding);
void grant_free(ReadGrant *grant);
/* Enters GRANT in the indexes, or takes it out. */
void grants_index(Grants *grants, ReadGrant *grant, bool present);

/* The object for the role KEY, or for its binding of SHARD. NAMES is sorted. */
Json *grant_role_object(const char *key, const GPtrArray *names);
Json *grant_binding_object(const char *role, int shard, const GPtrArray *names);

/* The key of GROUP's role for the targets in NAMESPACE, or with NULL, for its MachineConfigs. */
char *grant_group_role(const char *namespace, const Group *group);

int grant_shard_of(const char *node);
/* Whether the role with that key exists and names TARGET. */
bool grants_role_covers(const Grants *grants, const char *role, const char *target);
/* The keys of the roles that NODE is bound to; the strings are borrowed. */
GPtrArray *grants_roles_of(const Grants *grants, const char *node);
bool grants_allow(const Grants *grants, const char *node, const char *target);
