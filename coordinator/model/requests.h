/* SPDX-License-Identifier: Apache-2.0 */
/* The fleet's NodeMaintenances and requested reboots: which node has which, and what is due to be written or told. */
#pragma once

#include "coordinator/model/node_update.h"

/* For an Event. */
typedef struct {
    char *name; /* of a Node, or with a namespace, of a NodeMaintenance */
    char *namespace;
    char *uid;
    const char *reason;
    char *message;
    bool warning;
} RequestNotice;

typedef struct {
    bool left_to_operator;   /* NVIDIA's maintenance-operator is installed */
    GHashTable *by_node;     /* a node's name to an array of its Requests, borrowed */
    GHashTable *due;         /* keys of those whose objects need updating, unless they are being served */
    GHashTable *reboots;     /* names of the nodes that have a request for one, or the file */
    GHashTable *reboots_due; /* and of those whose records need updating */
    GHashTable *absent;      /* the UID of a request that a Node is lent to, and that is not seen, to an Absence */
    bool wants_list;
    GPtrArray *notices; /* RequestNotice; NULL unless somebody sends them */
} Requests;

void requests_init(Requests *requests);
void requests_done(Requests *requests);

/* A NULL JSON removes the NodeMaintenance. */
void requests_update(Fleet *fleet, const char *key, Json *json);
/* Call before NODE, which may be NULL, becomes OBJECT, which may be NULL too. */
void requests_follow_node(Fleet *fleet, const char *name, const FleetNode *node, const Node *object);
/* Sets NODE's request, and what follows from it. */
void requests_assign(Fleet *fleet, FleetNode *node);
void requests_leave_to_operator(Fleet *fleet, bool installed);

/*
 * A Node can be lent to a request that this cache has not seen yet. So a request counts as gone only if a list that
 * began later lacks it. The first returns whether such a list has to begin now, and the second tells of its end.
 */
bool requests_begin_list(Fleet *fleet);
void requests_end_list(Fleet *fleet);

/* Starts or stops collecting notices. */
void requests_announce(Requests *requests, bool wanted);

/* Whether its slot is lent to a request that has not ended. */
bool requests_loan_is_live(const FleetNode *node);
/* Whether it has a request that Refit is to give a slot. */
bool requests_want_slot(const FleetNode *node);
