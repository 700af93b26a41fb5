/* SPDX-License-Identifier: Apache-2.0 */
/* Serves the agents' requests: applies the node effect, answers once that is complete, and later removes it. */
#pragma once

#include "coordinator/maintenance/bmc_job.h"
#include "coordinator/model/writer.h"

typedef struct Maintenances Maintenances;

/* BMC is NULL unless cards are installed through Redfish. WAKE is called when there is something to serve again. */
Maintenances *maintenances_new(Kube *kube, const Lease *lease, Writer *writer, const BmcSettings *bmc,
                               LoopCallback wake, void *userdata);
void maintenances_free(Maintenances *all);

/* Moves the requests of the nodes in SERVING on, and drops the work for all others. SERVING is NULL on a
 * coordinator that does not lead. Returns when to call again, or 0. */
int64_t maintenances_serve(Maintenances *all, const Fleet *fleet, const GPtrArray *serving, int64_t now);
