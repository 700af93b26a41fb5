/* SPDX-License-Identifier: Apache-2.0 */
/* A node's cards: what it and their DPUDevices say of them, and their names and labels. */
#pragma once

#include "coordinator/model/fleet_node.h"

/* Lists the cards with the serials NAMED, and those that it reports, unless WITH_HOST has their device's name. */
void fleet_node_read_cards(FleetNode *node, const GPtrArray *named, GHashTable *with_host);
/* Sets CARD back to what the node reports, which zero trust may have overruled. */
void fleet_node_reread_card(const FleetNode *node, Card *card);
Card *fleet_node_card(const FleetNode *node, const char *serial);
bool card_changes(const Card *card);
/* Whether it may not run what its record says. */
bool card_is_in_doubt(const Card *card);
/* Whether it is installed in its node's next maintenance, whatever the node says that it needs. */
bool card_is_due_without_asking(const Card *card);
/* Whether changing it may reboot its host. */
bool card_may_reboot_host(const Card *card);
/* Whether its host is drained for that, though its set's node effect is not a drain. */
bool card_may_force_drain(const Card *card);
/* The names of a card's DPUDevice and DPU. */
char *card_device_name(const char *serial);
char *card_dpu_name(const FleetNode *node, const char *serial);
/* The labels that a card's DPUDevice gets. */
Json *card_device_labels(const FleetNode *node, const char *serial);
/* A card's entry in the node's inventory; NULL if there is none, or the node is not believed. */
Json *card_facts(const FleetNode *node, const char *serial);
/* The Secret that the DPUDevice DEVICE names for its BMC alone, or NULL. */
const char *device_own_secret(Json *device);
