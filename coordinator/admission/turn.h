/* SPDX-License-Identifier: Apache-2.0 */
/* When the stages of its policy's rollout let a node be admitted. Who goes then is still admit()'s choice. */
#pragma once

#include "coordinator/model/node_cards.h"
#include "coordinator/model/node_update.h"

/* Adds the targets of pools and DPUSets that NODE is yet to reach to AHEAD, and those that it runs to REACHED. */
void turn_list_targets(const FleetNode *node, Json *ahead, Json *reached);

typedef enum {
    TURN_NOW,
    TURN_IN_NEW_ROLLOUT, /* it has a target that the rollout does not serve */
    TURN_AFTER_SURGE,    /* it asks for a drain, and nothing has been borrowed */
    TURN_LATER,
} RolloutTurn;

RolloutTurn turn_of(const FleetNode *node);

/* Whether it has an update, or a reboot, that needs a slot. */
bool turn_is_wanted(const FleetNode *node);
