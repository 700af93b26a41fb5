/* SPDX-License-Identifier: Apache-2.0 */
/* Reads sets of objects once, several sets at a time. It needs only the right to list. */
#pragma once

#include "common/kube/watch.h"

typedef struct Listings Listings;
typedef void (*ListingCallback)(const Resource *resource, Json *object, void *userdata);

Listings *listings_new(Kube *kube, ListingCallback callback, void *userdata);
void listings_free(Listings *listings);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Listings, listings_free)

typedef enum {
    LISTING_CURRENT,    /* Nodes come with only the fields that protobuf.h names */
    LISTING_FROM_CACHE, /* likewise, in one answer from the server's cache, which can be a moment behind */
    LISTING_WHOLE,      /* current, and with every field */
} ListingMode;

void listings_add_as(Listings *listings, WatchScope scope, ListingMode mode);
/* As LISTING_CURRENT. */
void listings_add(Listings *listings, WatchScope scope);

/* Runs the loop until all are read, or one has failed. */
G_GNUC_WARN_UNUSED_RESULT bool listings_await(Listings *listings, GError **error);
