/* SPDX-License-Identifier: Apache-2.0 */
/*
 * What is done to a Node for its update: a cordon, taints, labels. The `effect` annotation records what Refit
 * added, so that only that is taken away. Every patch is conditional on the Node's version.
 */
#pragma once

#include "coordinator/model/node_cards.h"
#include "coordinator/model/node_update.h"

typedef struct {
    bool drain;
    GPtrArray *sets;   /* those with work on the node */
    GHashTable *cards; /* borrowed, or NULL: serial to what it needs */
    bool closing;      /* a cordon under which pods go on running */
    bool lent;         /* for a NodeMaintenance */
} Effect;

/* The `machineMark` annotation: whether the node's Machine has, or may have, Refit's mark. */
#define MACHINE_MARK_WANTED "Wanted"
#define MACHINE_MARK_SET "Set"

/* The strongest effect that any part of the pending request needs. */
Effect effect_wanted(const FleetNode *node);
void effect_done(Effect *effect);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Effect, effect_done)

/* Adds to PATCH what is still missing. MAINTENANCE is the key of its DPUNodeMaintenance, or NULL. */
void effect_apply(const FleetNode *node, const Effect *effect, const char *maintenance, int64_t now, Json *patch);

/* Records that the drain has left pods on purpose. PATCH must not change the effect already. */
void effect_record_spared(const FleetNode *node, Json *patch);

void effect_undo(const FleetNode *node, Json *patch);
/* Undoes only Refit's own cordon. It does nothing while another party holds the node, and is due afterwards. */
void effect_lift_cordon(const FleetNode *node, Json *patch);
/* Takes back the marks that would keep the host from becoming well after its reboot. */
void effect_give_way(const FleetNode *node, Json *patch);

/* Adds the answer to the pending request, whether for a drain or for its end. */
void effect_answer(const FleetNode *node, Json *patch);

/* When the effect was applied, or 0. */
int64_t effect_since(const FleetNode *node);

/* Makes PATCH remove the taints with KEY. */
void effect_remove_taint(const FleetNode *node, const char *key, Json *patch);
