/* SPDX-License-Identifier: Apache-2.0 */
/* What pools and DPUSets share: a selector, a budget, and a target rendered from their inputs. */
#pragma once

#include "common/protocol/budget.h"
#include "common/protocol/reason.h"
#include "coordinator/model/object.h"

#define ANNOTATION_HISTORY "refit.dev/history" /* earlier targets, the newest last */
/* Set until the hosts have been checked. It pauses by itself, because a tool that syncs from Git undoes spec.paused. */
#define ANNOTATION_AFTER_RESTORE "refit.dev/afterRestore"

typedef struct {
    Object object;
    Json *json;
    char *problem; /* why its spec is invalid. It then keeps its nodes and starts no work on them. */

    /* Trees and strings are borrowed from JSON. */
    Selector *node_selector;
    Budget budget;
    bool paused;
    const char *target; /* in force, or NULL */
    Json *rollback;     /* owned; {"from", "to", "changes"}: while it holds, the target is TO */

    /* From the last render; these outlast an update of the object. */
    char *rendered;      /* the target that the inputs give */
    char *rendered_from; /* a digest of those inputs */
    Json *content;       /* the objects that hold it, by name, as text */
    Wait *render_problem;
    char *remarks; /* warnings, and fields that are not honoured */
    bool awaits_image;
    Json *ended_rollback; /* one whose changes have all been edited since, or NULL */
} Group;

void group_done(Group *group);

/* Parses the object again after a change, and returns its spec. */
Json *group_reread(Group *group);

/* The target that it is to have: the rendered one, or the one that it was rolled back to from there. */
const char *group_next_target(const Group *group);

/* Whether its target is about to change, so that its nodes should wait and take both changes at once. */
bool group_is_rendering(const Group *group);

/* What a node waits for while GROUP is paused. It has a message only with EXPLAIN. */
Wait *group_wait_for_resume(const Group *group, bool explain);
