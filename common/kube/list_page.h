/* SPDX-License-Identifier: Apache-2.0 */
/* One answer to a list request. Its objects are parsed one at a time, since a tree takes ten times the memory. */
#pragma once

#include "common/kube/resource.h"

typedef void (*ListPageCallback)(Json *object, void *userdata);

/* The list's own metadata, with its resourceVersion and perhaps `continue`. NULL if TEXT is not a list. */
Json *list_page_read_metadata(const GString *text);

/* Calls CALLBACK for each object that has a name. Returns how many objects there are, or -1 if one is malformed. */
int64_t list_page_read_objects(const GString *text, ListPageCallback callback, void *userdata);
