/* SPDX-License-Identifier: Apache-2.0 */
/* A RolloutPolicy, checked and with its defaults filled in. Strings and trees are borrowed from `object`. */
#pragma once

#include "common/kube/selector.h"
#include "common/protocol/budget.h"
#include "common/util/schema.h"

typedef struct Policy {
    Json *object;            /* name, generation and the checked spec */
    const char *name;        /* NULL for the defaults */
    char *problem;           /* why it is invalid. An invalid policy still governs its nodes, and holds them. */
    Selector *node_selector; /* NULL, and so every node, if it is itself invalid */
    int64_t priority;

    char *caveat;       /* about a field that looks like a limit and is none, or NULL */
    bool has_no_effect; /* it has such a field, and nothing that takes effect */

    int64_t protocol;   /* the level that an agent needs for it */
    char *newest_field; /* the one that needs that level, or NULL */

    bool updates_cordoned;
    Budget max_unavailable;
    int64_t max_failed;
    const char *topology_key;
    int64_t max_domains; /* 0 for no limit */
    Budget max_unavailable_per_domain;
    int64_t canary_nodes;
    int64_t canary_soak;
    Selector *canary_selector; /* NULL if any node may be one */
    GPtrArray *windows;
    Selector *wait_for_pods; /* NULL for none */
    int64_t drain_timeout;
    int64_t close_after; /* 0 for never */
    int64_t volume_timeout;
    bool drain_force;

    Json *disruption;
    int64_t health_timeout;
    Json *health_units;
    Json *health_commands;
    Json *health_ignore;
    struct {
        const char *when_file_exists; /* or NULL */
        bool by_kexec;
    } reboot;
    bool repairs_drift;
    Json *hooks;
    Json *node_metadata;
    Json *surge;
    Budget max_surge;
    int64_t surge_timeout;
} Policy;

/* The keys of its spec. */
extern const Field POLICY_FIELDS[];

/* Never fails: see `problem`. A NULL OBJECT gives the defaults. */
Policy *policy_new(Json *object);
void policy_free(Policy *policy);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Policy, policy_free)

/* Whether CANDIDATE governs a node with LABELS rather than BEST, which may be NULL. */
bool policy_outranks(const Policy *candidate, const Policy *best, const Labels *labels);

/* Of an array of RolloutPolicy OBJECTS, the one that governs a node with LABELS, or NULL. */
Json *policy_choose(Json *objects, const Labels *labels);

/* Whether one of the globs in `health.ignore` matches NAME. */
bool policy_ignores_health(const Policy *policy, const char *name);

/* OBJECT, which may be NULL, without what only the coordinator reads. An agent need not understand that. */
Json *policy_host_part(Json *object);

/* Fails with ERROR_INVALID_POLICY if there is a problem. */
G_GNUC_WARN_UNUSED_RESULT bool policy_check(const Policy *policy, GError **error);
