/* SPDX-License-Identifier: Apache-2.0 */
/* The daemon: watches fill the fleet, and while it leads, each change causes one pass of decisions and writes. */
#pragma once

#include "coordinator/maintenance/bmc_job.h"

typedef struct {
    const char *kubeconfig;
    const char *listen;
    int64_t settle;
    BmcSettings bmc; /* used if the fleet goes through BMCs; its client and server are filled in here */
} CoordinatorOptions;

/* Runs until SIGTERM or SIGINT. */
G_GNUC_WARN_UNUSED_RESULT bool coordinator_run(Fleet *fleet, CoordinatorOptions options, GError **error);
