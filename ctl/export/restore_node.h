/* SPDX-License-Identifier: Apache-2.0 */
/* What a restore puts on a Node. The host may have moved on since the export, and its journal is what counts. */
#pragma once

#include "common/protocol/node.h"

/* The Node to create. */
Json *restore_node_object(Json *exported, const char *id);
/* The patch for a Node that has registered already; NULL if the export ID has been restored to it. */
Json *restore_node_patch(Json *exported, Json *present, const char *id);
