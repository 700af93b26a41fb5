/* SPDX-License-Identifier: Apache-2.0 */
/* What a drain makes of a pod. */
#pragma once

#include "common/protocol/policy.h"

typedef enum {
    POD_STAYS, /* a DaemonSet's, a mirror pod, or one that has finished */
    POD_EVICTED,
    POD_UNMANAGED,      /* nothing would bring it back, so it blocks the drain */
    POD_PROTECTED,      /* by waitForPods */
    POD_HAS_LOCAL_DATA, /* in an emptyDir, which a NodeMaintenance may not delete */
} PodFate;

PodFate pod_fate(Json *pod, const Policy *policy);
bool pod_has_finished(Json *pod);
/* Whether it is a DaemonSet's or a static pod, which runs for as long as its node does. */
bool pod_belongs_to_node(Json *pod);
/* Whether the scheduler may put it on a cordoned node. */
bool pod_tolerates_cordon(Json *pod);
/* Whether the scheduler chose its node, rather than its author. */
bool pod_was_scheduled(Json *pod);
/* The owner reference of its controller, or NULL. */
Json *pod_controller(Json *pod);
