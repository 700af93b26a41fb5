/* SPDX-License-Identifier: Apache-2.0 */
/* The overview that status and why show: the coordinator's, or one that is made from the Nodes themselves. */
#pragma once

#include "ctl/cluster/cluster.h"
#include "ctl/cluster/published.h"

extern const Option OPTION_LIVE, OPTION_SELECTOR, OPTION_WATCH;

typedef struct {
    Cluster *cluster;
    Published *published;
    bool is_live;         /* the cluster has the Nodes, and the coordinator's overview is not used */
    GHashTable *selected; /* with --selector, the set of the Nodes' names; else NULL */
    int64_t selected_at;  /* monotonic */
} View;

/* It reads the Nodes with --live, and where the coordinator's overview cannot be had. */
G_GNUC_WARN_UNUSED_RESULT View *view_open(const Ctl *ctl, GError **error);
G_GNUC_WARN_UNUSED_RESULT bool view_read_nodes(View *view, const Ctl *ctl, GError **error);
void view_free(View *view);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(View, view_free)

/* The current overview. */
G_GNUC_WARN_UNUSED_RESULT Overview *view_overview(View *view, const Ctl *ctl, GError **error);

/* Returns once the overview or its age may have changed. */
void view_await_change(View *view);

/* Says how old the overview is, and warns if no coordinator runs. Without WITH_TIME it leaves the age out. */
char *view_describe_age(const View *view, bool with_time);
Json *view_age_to_json(const View *view, bool with_time);

/* One of the overview's nodes. */
typedef struct {
    const char *name;
    const OverviewRow *row;
    int64_t since; /* or 0 */
} ViewNode;

/* By name, those that belong to the pool, DPUSet or policy with the id GROUP and are in the set NAMES. Either may be
 * NULL for any. */
GPtrArray *view_list_nodes(const Overview *overview, const char *group, GHashTable *names);
Json *view_node_to_json(const ViewNode *node);

/* The id of a pool, a DPUSet or a policy; NULL for a node. */
char *view_subject_id(Subject subject);

/* Such as "pool/worker" or "dpuset/default/cards". */
char *view_label(const OverviewGroup *group);
