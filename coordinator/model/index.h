/* SPDX-License-Identifier: Apache-2.0 */
/* Maps a string to the few things that have it, such as a serial to the nodes that report it. It borrows the things. */
#pragma once

#include "common/util/base.h"

typedef GHashTable Index;

#define index_new() table_new(g_slist_free)

/* Lists ITEM under KEY, or takes it off that list. A NULL KEY does nothing. */
void index_set(Index *index, const char *key, void *item, bool listed);

#define index_count(index, key) g_slist_length(table_get(index, key))

#define INDEX_FOREACH(Type, item, index, key)                                                                          \
    for (const GSList *item##_link = table_get(index, key); item##_link; item##_link = item##_link->next)              \
        for (Type *item = item##_link->data; item; item = NULL)
