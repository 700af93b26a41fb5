/* SPDX-License-Identifier: Apache-2.0 */
/* Which installed packages need which, by names alone. RELATIONS is as list_relations() gives it. */
#pragma once

#include "agent/update/packages/manager.h"

/* NAMES, and those in the set OPTIONAL that they need, directly or through one another. The array owns its strings. */
GPtrArray *needs_follow(GHashTable *relations, const GPtrArray *names, GHashTable *optional);
/* Each of the set NAMES, to the same for it alone, with all of NAMES optional. */
GHashTable *needs_follow_each(GHashTable *relations, GHashTable *names);

/*
 * Those of LEAVING that have to stay, each to a package that needs it. The needs of packages in the set UNHEARD, which
 * may be NULL, do not count. The table borrows its strings from RELATIONS and LEAVING.
 */
GHashTable *needs_find_staying(GHashTable *relations, const GPtrArray *leaving, GHashTable *unheard);
