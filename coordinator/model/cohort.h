/* SPDX-License-Identifier: Apache-2.0 */
/*
 * A cohort is a set of nodes that no decision can tell apart. However large a fleet is, it has few kinds of idle node,
 * so a pass looks at one of each kind and multiplies. A node with anything under way is a cohort of its own.
 */
#pragma once

#include "coordinator/model/node_cards.h"
#include "coordinator/model/node_update.h"

struct Cohort {
    GBytes *key;
    GSequence *nodes; /* in the order in which they should go */
    GList link;
};

typedef struct {
    GQueue list;
    GHashTable *by_key;
} Cohorts;

/* The fleet must be assigned. */
#define COHORT_FOREACH(cohort, fleet)                                                                                  \
    for (const GList *cohort##_link = (fleet)->cohorts.list.head; cohort##_link; cohort##_link = cohort##_link->next)  \
        for (const Cohort *cohort = cohort##_link->data; cohort; cohort = NULL)

FleetNode *cohort_first(const Cohort *cohort);
size_t cohort_size(const Cohort *cohort);
/* The node after NODE in its cohort, or NULL. */
FleetNode *cohort_next(const FleetNode *node);

/* A node has to leave before anything in it changes, and to join again afterwards. */
void cohort_leave(Cohorts *cohorts, FleetNode *node);
void cohort_join(Cohorts *cohorts, FleetNode *node);

/* Negative if A should go before B, other things being equal. */
int cohort_compare_nodes(const FleetNode *a, const FleetNode *b);
