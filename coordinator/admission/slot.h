/* SPDX-License-Identifier: Apache-2.0 */
/* The patches that change a Node's slot. Each must be sent conditional on the version that was seen. */
#pragma once

#include "coordinator/model/node_update.h"

#define MAX_DRAIN_BACKOFF HOUR

void slot_write(const FleetNode *node, Slot slot, Json *patch);
/* Gives the node SLOT, and shields it from the autoscaler. */
void slot_grant(const FleetNode *node, Slot slot, Json *patch);
void slot_release(const FleetNode *node, int64_t serial, int64_t now, Json *patch);

/* Undoes the node effect and releases the slot, since the node has to WAIT and others can go meanwhile. */
void slot_yield(const FleetNode *node, const Wait *wait, int64_t now, Json *patch);
/* The same for a drain that ran out of time. The node may ask again after a backoff. */
void slot_abandon_drain(const FleetNode *node, const Wait *blocker, int64_t now, Json *patch);
/* The same for a BMC that cannot be used. The node asks again after a backoff, or if that cannot help, a change. */
void slot_yield_to_bmc(const FleetNode *node, const Wait *blocker, int64_t now, Json *patch);

/* Names the target that the node should have. */
void slot_set_target(const FleetNode *node, Json *patch);
