/* SPDX-License-Identifier: Apache-2.0 */
#include "coordinator/model/index.h"

void index_set(Index *index, const char *key, void *item, bool listed)
{
    void *own_key = NULL, *items = NULL;
    if (!key || listed == (g_slist_find(table_get(index, key), item) != NULL))
        return;
    g_hash_table_steal_extended(index, key, &own_key, &items);
    items = listed ? g_slist_prepend(items, item) : g_slist_remove(items, item);
    if (items)
        g_hash_table_insert(index, own_key ?: g_strdup(key), items);
    else
        g_free(own_key);
}
