/* SPDX-License-Identifier: Apache-2.0 */
/* Which installed packages need which, by names alone. RELATIONS is as list_relations() gives it. */
#pragma once

#include "agent/update/packages/manager.h"

/* NAMES, and those in the set OPTIONAL that they need, directly or through one another. The array owns its strings. */
GPtrArray *needs_follow(GHashTable *relations, const GPtrArray *names, GHashTable *optional);

/*
 * Those of LEAVING that have to stay, each to a package that needs it. The needs of packages in the set IGNORED, which
 * may be NULL, do not count. The table borrows its strings from RELATIONS and LEAVING.
 */
GHashTable *needs_find_staying(GHashTable *relations, const GPtrArray *leaving, GHashTable *ignored);

/* For many questions about the same RELATIONS, which it borrows. */
typedef struct NeedsGraph NeedsGraph;

NeedsGraph *needs_graph_new(GHashTable *relations);
void needs_graph_free(NeedsGraph *graph);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(NeedsGraph, needs_graph_free)

/* NAME, those in the set AMONG that it needs, and those in AMONG that need any of these. The array owns its strings. */
GPtrArray *needs_graph_find_related(const NeedsGraph *graph, const char *name, GHashTable *among);
