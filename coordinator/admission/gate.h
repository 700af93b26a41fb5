/* SPDX-License-Identifier: Apache-2.0 */
/*
 * Whether a node may go now. Each check returns what the node waits for, or NULL. Thousands of nodes can be checked in
 * a pass, so a wait has a message only with EXPLAIN.
 */
#pragma once

#include "coordinator/admission/usage.h"

/* Whether refitctl pause keeps the node where it is. An update that is being applied goes on until its release. */
Wait *gate_check_hold(const FleetNode *node, bool explain);
/* Whether another party holds it. */
Wait *gate_check_others(const Usage *usage, const FleetNode *node, bool explain);
/* What stops a node's update, however long it waits: a hold, a pause, another party's work, failures. */
Wait *gate_check_target(const Usage *usage, const FleetNode *node, bool explain);
/* Checks only the maintenance windows. */
Wait *gate_check_window(const Usage *usage, const FleetNode *node, bool explain);
/* gate_check_target(), gate_check_window() and waitForPods. */
Wait *gate_check_disruption(const Usage *usage, const FleetNode *node, bool explain);
/* A disruption's checks and the canary, for a node that a surge removes. It is replaced, so it needs no room. */
Wait *gate_check_retirement(const Usage *usage, const FleetNode *node, bool explain);
/* What keeps even a slot holder from its drain: the checks for a disruption, and its rollout's stage. */
Wait *gate_check_drain(const Usage *usage, const FleetNode *node, bool explain);
/* The budgets and the topology. */
Wait *gate_check_room(const Usage *usage, const FleetNode *node, bool explain);
/* What keeps the node's NodeMaintenance from a new slot, or from the one that the node has. */
Wait *gate_check_request(const Usage *usage, const FleetNode *node, bool explain);
/* All that a new slot needs: the checks for a drain, the backoff, the canary and the room. */
Wait *gate_check_admission(const Usage *usage, const FleetNode *node, bool explain);
