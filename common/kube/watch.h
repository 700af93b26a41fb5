/* SPDX-License-Identifier: Apache-2.0 */
/* Follows a set of objects: a paged list, then a watch that resumes or lists again as needed. */
#pragma once

#include "common/kube/client.h"

typedef struct Watch Watch;

typedef struct {
    const Resource *resource;
    const char *namespace; /* NULL for all */
    const char *field;     /* with VALUE, a field selector */
    const char *value;
    const char *labels; /* a label selector, as text */
    bool metadata_only;
    bool may_be_undefined;    /* while the kind has no CRD, it counts as having no objects */
    int64_t reconnect_spread; /* for a watch that every host has: a lost connection is fixed within this time */
} WatchScope;

/* The scope's selectors, as parameters to append to a query. */
char *watch_scope_query(WatchScope scope);

/* Handlers must not free the watch. All but `changed` may be NULL. */
typedef struct {

    void (*changed)(const char *key, Json *object, void *userdata);
    void (*removed)(const char *key, void *userdata);
    /* A list is complete. */
    void (*synced)(void *userdata);
    /* The server stopped answering (the watch keeps trying), or with NULL, answers again. */
    void (*trouble)(const GError *error, void *userdata);
    /* The watch is current again, with no new list. */
    void (*resumed)(void *userdata);
} WatchHandlers;

void watch_log_trouble(const GError *error, void *unused);

Watch *watch_new(Kube *kube, WatchScope scope, WatchHandlers handlers, void *userdata);
void watch_free(Watch *watch);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Watch, watch_free)

/* Whether a list has ever been complete. */
bool watch_is_synced(const Watch *watch);
/* Whether changes arrive now. What a watch has delivered can be stale while this is false. */
bool watch_is_current(const Watch *watch);
/* Whether the server has said that it does not know the kind. */
bool watch_is_undefined(const Watch *watch);
/* Cuts the backoff of a watch whose list has failed, for when the server is known to be back. */
void watch_retry_now(Watch *watch);
/* The same for one whose kind is undefined. */
void watch_ask_soon(Watch *watch);
/* Delivers every object once more. */
void watch_list_again(Watch *watch);

/* Delivers the answer to our own write now, unless the watch is already past it. Events that are older are then
 * dropped. */
void watch_offer(Watch *watch, Json *object);

/* Runs the loop until the first list is complete, or has failed. */
G_GNUC_WARN_UNUSED_RESULT bool watch_await(const Watch *watch, GError **error);
