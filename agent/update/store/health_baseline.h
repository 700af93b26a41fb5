/* SPDX-License-Identifier: Apache-2.0 */
/* What was well before an update, and so has to be well after it. */
#pragma once

#include "common/util/record.h"

typedef struct {
    bool must_run; /* otherwise it may stop, but must not fail */
} UnitBaseline;

typedef struct {
    int64_t count;
} PciBaseline;

typedef struct {
    GPtrArray *argv;
} HealthCommand;

/* How the agent reaches its Node. */
typedef struct {
    char *kubeconfig;
    char *node;
} ApiAccess;

typedef struct {
    GHashTable *units;       /* a unit's name to UnitBaseline */
    GPtrArray *services;     /* and mounts, of the boot: each must be up again, or have a good reason not to */
    GPtrArray *to_start;     /* touched units that the reboot has to start, if it pulls them in */
    GPtrArray *unsteady;     /* services that systemd had just restarted after a crash */
    GHashTable *pci;         /* an id such as 10de:2330 to PciBaseline */
    GHashTable *cards;       /* those being changed, whose functions are not counted: a serial to its address */
    GPtrArray *commands;     /* HealthCommand */
    GPtrArray *new_commands; /* those whose program the update brings, so that a rollback takes it away */
    ApiAccess *api;          /* NULL if the API server is not checked, and then neither is the Node */
    bool node_ready;
    bool node_has_boot_id;
    bool node_has_heartbeat;
    bool node_has_lease;
    char *kubelet_version;        /* what the Node has to report, if the update starts another kubelet */
    GPtrArray *resources;         /* the Node's extended resources that were above zero */
    GPtrArray *ignored_resources; /* those of them that need not come back */
    int64_t timeout;
} HealthBaseline;

extern const RecordType UNIT_BASELINE_RECORD, PCI_BASELINE_RECORD, HEALTH_COMMAND_RECORD, API_ACCESS_RECORD,
    HEALTH_BASELINE_RECORD;
G_DEFINE_AUTOPTR_CLEANUP_FUNC(HealthCommand, record_free)
G_DEFINE_AUTOPTR_CLEANUP_FUNC(ApiAccess, record_free)
G_DEFINE_AUTOPTR_CLEANUP_FUNC(HealthBaseline, record_free)
