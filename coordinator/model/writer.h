/* SPDX-License-Identifier: Apache-2.0 */
/*
 * The coordinator's writes. Reconciling is level-triggered and asks for the same write until the cache shows it, so
 * each object has at most one write under way, a failed one backs off, and an answer goes into the cache at once.
 */
#pragma once

#include "common/kube/lease.h"
#include "common/kube/watch.h"
#include "coordinator/model/fleet.h"

typedef struct Writer Writer;

/* WATCHES has one for each Kind. WAKE is called when a write has ended or may be tried again. */
Writer *writer_new(Kube *kube, const Lease *lease, Watch *const *watches, LoopCallback wake, void *userdata);
void writer_free(Writer *writer);

/* Each takes BODY, and does nothing unless the lease is held and the object is free to be written. */
void writer_create(Writer *writer, Kind kind, Json *body);
void writer_replace(Writer *writer, Kind kind, Json *body);
void writer_patch(Writer *writer, Kind kind, const char *namespace, const char *name, Json *body);
void writer_delete(Writer *writer, Kind kind, const Object *object);
/* Returns whether there was nothing to write. An object that is being deleted can gain no finalizer. */
bool writer_keep_finalizer(Writer *writer, Kind kind, const Object *object, const char *finalizer, bool wanted);

/* The merge patch that turns PRESENT into WANTED. */
Json *writer_merge_patch(Json *present, Json *wanted);

/* Makes the object's status STATUS, unless it is that already or the object has changed. Returns whether it was. */
bool writer_set_status(Writer *writer, Kind kind, const Object *object, Json *present, Json *status);

/* Why the last write of an object failed, or NULL. */
const char *writer_problem(const Writer *writer, Kind kind, const char *namespace, const char *name);

/* Counts the writes that have been asked for, also those that could not be sent. */
uint64_t writer_count(const Writer *writer);

/* Whether bulk work should wait for writes that are under way. */
bool writer_is_saturated(const Writer *writer);
/* Bulk work: calls SYNC for the nodes named in DUE while there is room, and removes those that are in sync. */
void writer_sync_queue(Writer *writer, Fleet *fleet, GHashTable *due, bool (*sync)(Fleet *, Writer *, FleetNode *));

/* Appends a condition to CONDITIONS. Its time of transition comes from the one of the same type in PRESENT. */
void condition_add(Json *conditions, Json *present, const char *type, bool holds, const char *reason,
                   const char *message);
