/* SPDX-License-Identifier: Apache-2.0 */
/* Questions about a node's update: what it has left to do, how far it is, and who else works on it. */
#pragma once

#include "coordinator/model/fleet_node.h"

bool fleet_node_is_adopted(const FleetNode *node);
/* Whether the target that it should have is not the one in its annotations. */
bool fleet_node_needs_retarget(const FleetNode *node);
bool fleet_node_changes_config(const FleetNode *node);
/* Whether what it should run is what it runs, so that naming it again disrupts nothing. */
bool fleet_node_only_goes_back(const FleetNode *node);
/* Whether the host has work on its config, or on CARD: for a new target, or to repair or go back to the present one. */
bool fleet_node_works_on_config(const FleetNode *node);
bool fleet_node_works_on_card(const FleetNode *node, const Card *card);
/* Who else works on it at NOW, or NULL. With a NOW of 0, holds that end by themselves have. */
const ForeignHold *fleet_node_foreign_hold(const FleetNode *node, int64_t now);
/* Whether that keeps it from serving. An operator that marks a node and waits for its NodeMaintenance does not. */
bool fleet_node_is_taken_by_other(const FleetNode *node, int64_t now);
/* Whether its kubelet was not Ready before this update, and still is not. */
bool fleet_node_stays_down(const FleetNode *node);
/* Whether it counts as updated to CONFIG, by upstream's rule: one that has drifted does not. */
bool fleet_node_is_done_with(const FleetNode *node, const char *config);
/* Whether it runs all that it should. */
bool fleet_node_is_updated(const FleetNode *node);
/* Whether its present target has failed on it, on the host, in a hook, or by leaving it not Ready. */
bool fleet_node_failed_target(const FleetNode *node);
/* Whether that target has failed on its host, and a retry has not ended yet. */
bool fleet_node_tries_again(const FleetNode *node);
/* Whether it has the taint for new nodes, and has never served. */
bool fleet_node_is_new(const FleetNode *node);
/* Whether its host has a config from another controller, and its agent does not know yet that it has to ask. */
bool fleet_node_is_ungated(const FleetNode *node);
/* Whether hooks or a node effect are left over that no request of its agent will end. */
bool fleet_node_needs_release(const FleetNode *node);
/* Whether it was uncordoned, or has registered again, after its update began on a drained host. */
bool fleet_node_needs_second_drain(const FleetNode *node);
/* Whether an update has begun on it that keeps it from serving, with a slot or without. */
bool fleet_node_is_disrupted(const FleetNode *node);
/* Whether it needs that second drain and has no slot: etcd was restored, or its Node was gone for too long. */
bool fleet_node_has_lost_its_slot(const FleetNode *node);
/* Whether its drain request has been answered, and its agent cannot start before it has said so on the Node. */
bool fleet_node_has_unused_answer(const FleetNode *node);
/* When it has waited drain.closeAfter for the pods of waitForPods; 0 if it does not wait for them. */
int64_t fleet_node_closes_at(const FleetNode *node);
/* Whether a surge is to take it away, and no update of its own has to end first. */
bool fleet_node_is_due_to_retire(const FleetNode *node);
