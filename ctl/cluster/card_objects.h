/* SPDX-License-Identifier: Apache-2.0 */
/*
 * Reads DPUs and DPUDevices into a fleet that has its Nodes. Listing them in full takes the API server many times as
 * long as the Nodes, so only their metadata is listed, and few are read in full.
 */
#pragma once

#include "coordinator/model/fleet.h"

/* Those of all cards. They come from the API server's cache, which can be a moment behind. */
G_GNUC_WARN_UNUSED_RESULT bool card_objects_read_all(Kube *kube, Fleet *fleet, GError **error);

/* Only those of the cards that IS_WANTED picks, unless there are so many that it is faster to read all. */
G_GNUC_WARN_UNUSED_RESULT bool card_objects_read_some(Kube *kube, Fleet *fleet, bool (*is_wanted)(const Card *card),
                                                      GError **error);
