/* SPDX-License-Identifier: Apache-2.0 */
/* Keeps the fleet's indexes of cards: which nodes report a serial, and which DPUDevices stand for it. */
#pragma once

#include "coordinator/model/fleet.h"

/* Lists NODE's cards from its annotations and the DPUDevices, and enters its claims to them. */
void fleet_cards_add_node(Fleet *fleet, FleetNode *node);
void fleet_cards_remove_node(Fleet *fleet, FleetNode *node);

/* Call when a Node of that NAME has come, changed or gone. */
void fleet_cards_follow_name(Fleet *fleet, const char *name);

/* OBJECT, a DPU or a DPUDevice, changes from BEFORE to AFTER. Either may be NULL. */
void fleet_cards_follow_object(Fleet *fleet, Kind kind, Object *object, Json *before, Json *after);

/* Lists each node's cards anew, if a DPUDevice has named another host. */
void fleet_cards_relist(Fleet *fleet);
