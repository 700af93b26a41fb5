/* SPDX-License-Identifier: Apache-2.0 */
/*
 * What applying manifests would do to a cluster. It is worked out with the coordinator's and the agent's own functions,
 * and changes nothing. forecast.c runs the parts in the order in which they are declared here.
 */
#pragma once

#include "ctl/cluster/apply_scope.h"
#include "ctl/cluster/cluster.h"
#include "ctl/cluster/listing.h"
#include "ctl/forecast/preview.h"

typedef struct {
    const ApplyScope *scope;
    bool with_diffs;
    Cluster *cluster;
    Fleet *fleet;
    Preview *preview;
    Json *live;         /* by kind and then by key, the cluster's configs, pools, policies, sets, images and flavors */
    Json *rendered;     /* by name, the new targets as text */
    GHashTable *paused; /* the Groups that are paused; the fleet has them resumed */
    GHashTable *installs;    /* a card's target Secret to its dpu_target_install_digest() */
    GHashTable *facets;      /* a config's name to its Facets */
    GHashTable *transitions; /* the preview's, by all that they depend on */
    GHashTable *changes;     /* the preview's NodeChanges, by name */
} Forecast;

G_GNUC_WARN_UNUSED_RESULT Preview *forecast_run(const Ctl *ctl, const ApplyScope *scope, bool with_diffs,
                                                GError **error);

/* forecast_objects.c: lays MANIFESTS over the fleet, as kubectl apply would. */
G_GNUC_WARN_UNUSED_RESULT bool forecast_apply(Forecast *forecast, const GPtrArray *manifests, GError **error);

/* forecast_secrets.c: reads the Secrets that a render needs, from MANIFESTS or else from the cluster. If the user may
 * not read those of HostConfigs, they are taken to be as the pools' targets have them. */
G_GNUC_WARN_UNUSED_RESULT bool forecast_read_secrets(Forecast *forecast, const GPtrArray *manifests, GError **error);

/* forecast_cards.c */
/* Learns from a DPU object, or else from the overview, how the coordinator installs. */
G_GNUC_WARN_UNUSED_RESULT bool forecast_read_install_mode(Forecast *forecast, GError **error);
/* Notes what the DPUSets' targets, as last rendered, put on a card. */
void forecast_note_installs(Forecast *forecast);
/* Reads the DPUs and DPUDevices that can bear on what a card gets. */
G_GNUC_WARN_UNUSED_RESULT bool forecast_read_cards(Forecast *forecast, GError **error);
void forecast_cards(const Forecast *forecast, const FleetNode *node, bool repairs, NodeChange *change);

/* forecast_targets.c: renders, and gives each pool and DPUSet its next target. */
G_GNUC_WARN_UNUSED_RESULT bool forecast_render(Forecast *forecast, GError **error);

/* forecast_config.c: NODE's way to its wanted config. A FROM of NULL stands for a host that may differ anywhere. */
Transition *forecast_transition(Forecast *forecast, const FleetNode *node, const char *from);

/* forecast_nodes.c: who changes, how, and in which wave. */
void forecast_nodes(Forecast *forecast, Usage *usage);

/* forecast_time.c */
void forecast_time(Forecast *forecast);

/* forecast_pods.c: adds the pods that would hold a node up. */
G_GNUC_WARN_UNUSED_RESULT bool forecast_find_blocking_pods(Forecast *forecast, GError **error);
