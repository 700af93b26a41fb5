/* SPDX-License-Identifier: Apache-2.0 */
/* A MachineConfigPool. */
#pragma once

#include "coordinator/model/demands.h"
#include "coordinator/model/group.h"

#define ANNOTATION_ROLLBACK "refit.dev/rollback"
#define ANNOTATION_PAYLOAD_SECRET "refit.dev/payloadSecret" /* its source, in place of MachineConfigs */
#define ANNOTATION_TRUST_LABELS "refit.dev/trustNodeLabels" /* its Secrets go even to nodes that can choose to join */
#define FINALIZER_HOOKS "refit.dev/hooks"                   /* until the hooks before its deletion have run */

typedef struct {
    Group group;
    bool gone; /* it is being deleted, and its hooks have let it go */
    bool trusts_labels;

    /* From fleet_assign(): */
    Demands *demands;        /* of its target, or NULL */
    char *withholds_secrets; /* why no further node may read its Secrets, or NULL */

    /* From the last render: */
    Json *sources;
    char *release; /* that its payload belongs to */
} Pool;

/* Reads the pool from its object. */
void pool_read(Pool *pool);
void pool_free(Pool *pool);

/* A warning if a kubelet could give its Node a label that the pool selects by, and so read its Secrets; else NULL. */
char *pool_describe_weak_selector(const Pool *pool);
/* The same, also where the label comes from the nodeMetadata of one of POLICIES, the fleet's. */
char *pool_find_weakness(const Pool *pool, GHashTable *policies);
