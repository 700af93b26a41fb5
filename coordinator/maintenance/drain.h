/* SPDX-License-Identifier: Apache-2.0 */
/* Empties one cordoned node through the Eviction API, all pods at once, driven by watches. No budget is ever
 * overridden. */
#pragma once

#include "common/kube/lease.h"
#include "coordinator/maintenance/volumes.h"
#include "coordinator/model/node_update.h"

typedef struct Drain Drain;

/* NODE has been cordoned. CHANGED is called when drain_await() may say something else. */
Drain *drain_new(Kube *kube, const Lease *lease, Attachments *attachments, const FleetNode *node, LoopCallback changed,
                 void *userdata);
void drain_free(Drain *drain);

/* Call at once, for a NodeMaintenance. Pods in SPARED_NAMESPACE, which may be NULL, stay. */
void drain_use_rules(Drain *drain, PodRules *rules, const char *spared_namespace);

/* The keys of the pods that have yet to go, sorted and borrowed; NULL until they are known. *RET_TOTAL is how many pods
 * the node had at first. */
GPtrArray *drain_list_pods(const Drain *drain, size_t *ret_total);

/* Whether it still treats pods as POLICY asks. */
bool drain_follows(const Drain *drain, const Policy *policy);

/* What it waits for; NULL once the pods and their volumes are gone. */
Wait *drain_await(Drain *drain, const FleetNode *node);

/* Whether it leaves a pod that does not tolerate the cordon. */
bool drain_spares_pods(const Drain *drain);
