/* SPDX-License-Identifier: Apache-2.0 */
/* The volumes that are attached to a node whose pods have been evicted. */
#pragma once

#include "common/kube/client.h"
#include "common/protocol/node.h"

/* The cluster's VolumeAttachments. They cannot be selected by node, so the first drain starts one watch for all. */
typedef struct Attachments Attachments;

Attachments *attachments_new(Kube *kube, LoopCallback changed, void *userdata);
void attachments_free(Attachments *attachments);

typedef struct Volumes Volumes;

Volumes *volumes_new(Attachments *attachments);
void volumes_free(Volumes *volumes);

/* The volumes of POD, which stays on the node, are not waited for. */
void volumes_keep_those_of(Volumes *volumes, Json *pod);

/* NULL once no other volume is attached to NODE. */
Wait *volumes_await(Volumes *volumes, const Node *node);
