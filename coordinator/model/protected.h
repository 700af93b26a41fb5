/* SPDX-License-Identifier: Apache-2.0 */
/* The pods that one policy's waitForPods protects. */
#pragma once

#include "common/protocol/node.h"

typedef struct {
    bool known;
    GHashTable *nodes_by_pod;
    GHashTable *pods_by_node; /* to an array of pods */
    GHashTable *deleted;      /* a set of those that are being deleted */
    GHashTable *permanent;    /* and one of those that belong to their node, and so do not end by themselves */
} Protected;

Protected *protected_new(void);
void protected_free(Protected *protected);

/* Records the pod KEY, or with a NULL JSON, that it is gone. */
void protected_update(Protected *protected, const char *key, Json *json);

/* Of the pods that NODE has to wait for, the first by name; or NULL. */
const char *protected_first_pod(const Protected *protected, const Node *node);
