/* SPDX-License-Identifier: Apache-2.0 */
/* What applying manifests does to the objects in a cluster, and whether it has been done. */
#pragma once

#include "common/kube/resource.h"
#include "common/kube/selector.h"

#define ANNOTATION_LAST_APPLIED "kubectl.kubernetes.io/last-applied-configuration"

/* Whether an apply with SELECTOR, which may be NULL, counts OBJECT. */
bool applied_selects(Selector *selector, Json *object);

/* Whether a prune with SELECTOR deletes LIVE unless it is applied too. Its metadata is enough. */
bool applied_may_prune(Selector *selector, Json *live);

/* A copy of WRITTEN with the labels and annotations that a tool such as Flux has put on LIVE to know it again. */
Json *applied_with_tracking(Json *written, Json *live);

/* The `data` that the API server stores for SECRET, with its `stringData` folded in. */
Json *applied_secret_data(Json *secret);

/* Names the Flux Kustomization or the Argo CD Application that has applied LIVE, or is NULL. A label that WRITTEN has
 * itself says nothing of that. WRITTEN may be NULL. */
char *applied_find_tool(Json *written, Json *live);

/*
 * The path of a field in which LIVE differs from WRITTEN, or NULL. A field that only LIVE has is a difference if an
 * apply would take it away, and not if the server, the coordinator or a `kubectl patch` has added it.
 */
char *applied_find_difference(const Resource *resource, Json *written, Json *live);
