/* SPDX-License-Identifier: Apache-2.0 */
/* The cluster as the coordinator sees it, for the commands that ask about it. */
#pragma once

#include "coordinator/admission/report.h"
#include "coordinator/admission/workloads.h"
#include "ctl/cli/ctl.h"

typedef struct Cluster Cluster;

typedef struct {
    Cluster *cluster;
    Kind kind;
    Watch *watch;
} ClusterFeed;

struct Cluster {
    sd_event *loop;
    Kube *kube;
    Fleet *fleet;
    Workloads *workloads;
    ClusterFeed feeds[KIND_COUNT];
    bool changed; /* since it was last cleared; the watches run whenever the loop does */
};

typedef enum {
    READ_NOTHING,
    READ_SUBJECT, /* only enough for cluster_find() of the command's argument */
    READ_STATE,   /* the Nodes and their cards are read once */
    FOLLOW_STATE, /* they are watched too, which takes a large fleet far longer to start */
} ClusterDepth;

G_GNUC_WARN_UNUSED_RESULT Cluster *cluster_open(const Ctl *ctl, ClusterDepth depth, GError **error);
void cluster_free(Cluster *cluster);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Cluster, cluster_free)

/* Reads the Nodes once: all, or those with the labels in SELECTOR. */
G_GNUC_WARN_UNUSED_RESULT bool cluster_read_nodes(Cluster *cluster, const char *selector, GError **error);

/* Brings the nodes up to date, and returns the use of the budgets as of NOW. */
G_GNUC_WARN_UNUSED_RESULT Usage *cluster_usage(Cluster *cluster, int64_t now, GError **error);

/* By its name, or if that is ambiguous, as node/NAME, pool/NAME, policy/NAME or dpuset/[NAMESPACE/]NAME. */
typedef struct {
    Kind kind;
    FleetNode *node;
    const Group *group; /* of a pool or a DPUSet */
    const FleetPolicy *policy;
} Subject;

G_GNUC_WARN_UNUSED_RESULT bool cluster_find(const Cluster *cluster, const char *name, Subject *ret_subject,
                                            GError **error);
const char *cluster_bare_name(const char *name);

/* The subject's nodes, by name. */
GPtrArray *cluster_nodes_of(const Cluster *cluster, Subject subject);

/* Whether POLICY is the subject, or runs hooks for the subject's deletion. */
bool cluster_policy_is_about(const FleetPolicy *policy, Subject subject);

/* The policies whose rollouts or hooks bear on the subject, which has NODES. */
GPtrArray *cluster_policies_of(const Cluster *cluster, Subject subject, const GPtrArray *nodes);

/* Ends the watches, so that the fleet stays as it is while the loop runs. */
void cluster_freeze(Cluster *cluster);

/* Freezes the cluster first. PATCH is taken. */
G_GNUC_WARN_UNUSED_RESULT bool cluster_patch(Cluster *cluster, Kind kind, const char *namespace, const char *name,
                                             Json *patch, GError **error);
