/* SPDX-License-Identifier: Apache-2.0 */
/* All that the coordinator knows of the cluster. It is plain data, which watches, refitctl and tests fill alike. */
#pragma once

#include "common/kube/watch.h"
#include "coordinator/model/cohort.h"
#include "coordinator/model/grant.h"
#include "coordinator/model/index.h"
#include "coordinator/model/node_cards.h"
#include "coordinator/model/node_update.h"
#include "coordinator/model/protected.h"
#include "coordinator/model/requests.h"

#define DEFAULT_NAMESPACE "refit-system"
#define DEFAULT_TARGET_NAMESPACE "refit-targets"
#define LEDGER_NAME "refit-ledger"
#define SIGNING_SECRET_NAME "refit-seal"
#define COORDINATOR_LEASE "refit-coordinator"
#define LABEL_HOOK "refit.dev/hook"
#define LABEL_SUBJECT "refit.dev/subject" /* on the Job of a hook for one node: a digest of its name */

typedef enum {
    KIND_NODE,
    KIND_LEDGER,
    KIND_MACHINE_CONFIG,
    KIND_HOST_CONFIG,
    KIND_POOL,
    KIND_POLICY,
    KIND_SET,
    KIND_BFB,
    KIND_FLAVOR,
    KIND_DPU,
    KIND_DEVICE,
    KIND_MAINTENANCE,
    KIND_TARGET,
    KIND_PAYLOAD, /* the Secrets of the coordinator's namespace; only those with a payload or for hosts are kept */
    KIND_SIGNING_KEYS,
    KIND_JOB,                  /* the hooks' */
    KIND_REMEDIATION,          /* the Leases by which medik8s holds nodes */
    KIND_REQUEST,              /* NodeMaintenance */
    KIND_OPERATOR_CONFIG,      /* the kind is defined where NVIDIA's maintenance-operator is installed */
    KIND_CLUSTER_ROLE_BINDING, /* these four are the grants */
    KIND_ROLE_BINDING,
    KIND_CLUSTER_ROLE,
    KIND_ROLE,
    KIND_COUNT
} Kind;

struct Fleet {
    const char *namespace;
    const char *target_namespace;
    bool through_bmc;
    bool zero_trust;    /* for every DPUSet, whatever its flavor says */
    int64_t slot_grace; /* how long a deleted Node keeps its slot */

    GHashTable *objects[KIND_COUNT]; /* by key: a FleetNode, Pool, DpuSet, FleetPolicy, Request, ReadGrant or Object */
    char *samples[KIND_COUNT];       /* see compact_text_new() */
    Index *claims;                   /* the nodes that have a card, by its device name */
    Index *devices;                  /* DPUDevices, by their card's device name */
    Index *devices_with_host;        /* the same, of those that name a host */
    Index *devices_by_host;          /* by the name of that host */
    Index *devices_by_discoverer;    /* by the node for which Refit made them */
    Index *devices_by_secret;        /* by their bmcCredentialSecretName */
    Index *jobs_by_subject;          /* the hooks' Jobs, by their LABEL_SUBJECT */
    Index *nodes_by_subject;         /* by the same, the nodes whose hooks are under way */
    GHashTable *unknown_hosts;       /* the set of names that DPUDevices give as their host, and no Node has */
    GHashTable *protected;           /* policy name to Protected */
    GHashTable *image_problems;      /* see render_image_key(); why that image could not be pinned */
    Policy *default_policy;
    Json *signing_keys;         /* "key" signs; any other is one that a restore has replaced */
    Json *assumed_versions;     /* for a preview that may not read Secrets: "NAME/KEY" to its version; else NULL */
    bool lacks_host_config_crd; /* Helm installs no CRD on an upgrade */
    Json *annotation_keys;      /* those that any nodeMetadata has named; of a Node's other annotations none is kept */

    bool unsettled;        /* an input has changed since the last render */
    bool reassign;         /* every node needs fleet_assign() */
    bool hosts_changed;    /* a DPUDevice names another host, so every node's cards are listed anew */
    bool may_have_orphans; /* a DPU or a DPUDevice may have lost its card */

    /* So that the work after a change does not grow with the fleet: */
    uint64_t assignments; /* see FleetNode.assignment */
    Json *slots;          /* the ledger's */
    Cohorts cohorts;
    Grants grants;
    Requests requests;
    GHashTable *unassigned;          /* these four are sets of node names */
    GHashTable *dpu_sync_queue;      /* nodes whose DPU objects need updating */
    GHashTable *read_back_queue;     /* nodes with a card that is due to be read back through its BMC */
    GHashTable *metadata_sync_queue; /* nodes whose nodeMetadata needs updating */
};

const Resource *kind_resource(Kind kind);

/* The objects of KIND that belong in the fleet. */
WatchScope fleet_scope(const Fleet *fleet, Kind kind);

Fleet *fleet_new(const char *namespace, const char *target_namespace);
void fleet_free(Fleet *fleet);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Fleet, fleet_free)

typedef enum {
    CHANGE_NONE,
    CHANGE_STATE,
    CHANGE_INPUT
} FleetChange;

/* A NULL JSON removes the object. */
FleetChange fleet_update(Fleet *fleet, Kind kind, const char *key, Json *json);

void *fleet_get(const Fleet *fleet, Kind kind, const char *namespace, const char *name);
#define fleet_node(fleet, name) ((FleetNode *)fleet_get(fleet, KIND_NODE, NULL, name))
#define FLEET_FOREACH(Type, item, fleet, kind) TABLE_FOREACH (Type, item, (fleet)->objects[kind])

/* The kinds whose objects start with a Group. */
#define GROUP_KIND_FOREACH(kind) for (Kind kind = KIND_POOL; kind <= KIND_SET; kind += KIND_SET - KIND_POOL)

/* Whether every node can still read every Secret among the targets, as during an upgrade from the first release. */
bool fleet_is_bridged(const Fleet *fleet);

/* Sorted by key. */
GPtrArray *fleet_list(const Fleet *fleet, Kind kind);

/* A card's DPUDevice: the one in NAMESPACE if there is one, else any. */
const Object *fleet_device(const Fleet *fleet, const char *serial, const char *namespace);

/* Records a pod that POLICY waits for, or with a NULL JSON, that it is gone. */
void fleet_update_protected(Fleet *fleet, const char *policy, const char *key, Json *json);
Protected *fleet_protected(Fleet *fleet, const char *policy);

/* The value of LABEL_SUBJECT for NODE, which may be NULL. */
char *hook_subject(const char *node);

/* The slots in the ledger's ConfigMap; empty if there is none. */
Json *ledger_slots(Json *ledger);

/* Takes NODE, which may be NULL, out of its cohort until the next fleet_assign(). */
void fleet_unassign(Fleet *fleet, FleetNode *node);
/* Brings each node's pool, policy, sets and wanted target up to date. */
void fleet_assign(Fleet *fleet);
/* Whether NODE's wanted target is final, and may be written to it. */
bool fleet_may_retarget(const Fleet *fleet, const FleetNode *node);

/* The DPUDevices that SET may select, and whose host's name no Node has. Sorted by key. */
GPtrArray *fleet_stray_devices(const Fleet *fleet, const DpuSet *set);

/* When a reinstall of CARD, which has a set, was last asked for; 0 if never. */
int64_t fleet_reinstall_time(const Fleet *fleet, const FleetNode *node, const Card *card);
