/* SPDX-License-Identifier: Apache-2.0 */
/* What an operator can change about access to a card's BMC. A change gives an unusable BMC another try. */
#pragma once

#include "coordinator/model/fleet.h"

/* CARD's DPUDevice, or NULL. */
Json *bmc_inputs_device(const FleetNode *node, const Card *card);

char *bmc_inputs_of_card(const FleetNode *node, const Card *card);
char *bmc_inputs_of_node(const FleetNode *node);
/* A hash of the node's BMC inputs and of the target that it should have. Never 0. */
int64_t bmc_inputs_hash(const FleetNode *node);
