/* SPDX-License-Identifier: Apache-2.0 */
/* Reads sets of objects once, several sets at a time. It needs only the right to list. */
#pragma once

#include "common/kube/watch.h"

typedef struct Listings Listings;
typedef void (*ListingCallback)(const Resource *resource, Json *object, void *userdata);

Listings *listings_new(Kube *kube, ListingCallback callback, void *userdata);
void listings_free(Listings *listings);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Listings, listings_free)

/* Nodes come without their images and managedFields, which are most of their bytes. */
void listings_add(Listings *listings, WatchScope scope);

/* Runs the loop until all are read, or one has failed. */
G_GNUC_WARN_UNUSED_RESULT bool listings_await(Listings *listings, GError **error);
