/* SPDX-License-Identifier: Apache-2.0 */
/*
 * A node's requested reboot. A request waits on an idle node, and is ordered in a slot, as a target is named there.
 * It is met once the host is in another boot than the one that the request was made in.
 */
#pragma once

#include "coordinator/model/node_update.h"

/* Sets `wanted`, once the node has its pool and its target. */
void reboot_assign(FleetNode *node);

/* Whether it is to reboot, and its agent has not been told. That takes a slot. */
bool reboot_needs_order(const FleetNode *node);
/* Whether the order has been withdrawn in time, or has served. */
bool reboot_order_is_obsolete(const FleetNode *node);
/* Whether it is past the point at which its agent looks at the order. */
bool reboot_is_past_recall(const FleetNode *node);
/* Whether nothing but a requested reboot has failed on it. */
bool reboot_has_failed(const FleetNode *node);
/* Whether a requested reboot is all the work that it has. */
bool reboot_is_only_work(const FleetNode *node);

/* The request that waits or is being carried out, or NULL. That of a file has a time only once it is ordered. */
RebootRequest *reboot_current(const FleetNode *node);

/* Adds the order, if one is needed. */
void reboot_patch_order(const FleetNode *node, int64_t now, Json *patch);
/* Adds a request BY someone, with its record. */
void reboot_patch_request(const FleetNode *node, const char *by, int64_t now, Json *patch);
/* Records a new request, removes one that is met, and tells the agent which file to watch. */
void reboot_patch_records(const FleetNode *node, int64_t now, Json *patch);
/* False if that would surely add nothing. */
bool reboot_may_need_records(const FleetNode *node);
