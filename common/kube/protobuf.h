/* SPDX-License-Identifier: Apache-2.0 */
/*
 * Reads the API server's protobuf answers into the JSON that it would have sent. The server writes them at a tenth of
 * the cost, and what is not wanted, such as a Node's images, is skipped unread. Only these fields are read:
 *
 * - of any object, the metadata but for ownerReferences and managedFields;
 * - of a Node, also what node_new() reads.
 */
#pragma once

#include "common/kube/list_page.h"

#define PROTOBUF_TYPE "application/vnd.kubernetes.protobuf"

bool protobuf_is_answer(const GString *text);

/* The Status of a refusal, with only its message. */
Json *protobuf_read_status(const GString *text);

/* As in list_page.h, for a list of Nodes or of any objects' metadata. */
Json *protobuf_read_metadata(const GString *text);
int64_t protobuf_read_objects(const GString *text, ListPageCallback callback, void *userdata);
