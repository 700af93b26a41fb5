/* SPDX-License-Identifier: Apache-2.0 */
/* The state directory. All of it is root-only, since targets hold secrets. */
#pragma once

#include "agent/update/store/barrier.h"
#include "common/util/record.h"

#define STORE "/var/lib/refit"
#define STORE_JOURNAL "journal.json"
#define STORE_HAD_SLOT STORE "/had-slot"       /* exists once Refit's coordinator has admitted this host */
#define STORE_GENERATIONS STORE "/generations" /* one directory for each transaction: its target, record and stage */
#define STORE_ORIGINALS STORE "/originals"     /* what managed paths held before Refit */
#define STORE_DISPLACED STORE "/displaced"     /* copies of the changes by others that Refit has overwritten */
#define STORE_DOWNLOADS STORE "/downloads"     /* files' remote sources */
#define STORE_IMAGES STORE "/images"           /* the cards' images */
#define STORE_LOGS STORE "/logs"               /* the cards' install logs, and those of modules' failed builds */
#define STORE_KERNEL STORE "/kernel"           /* an early kernel install's journal and scratch space */

/* Its update may go on only while this exists. Removing it needs no space, where writing the journal does. */
#define GENERATION_FORWARD "forward"

/* Takes the lock that every change to the host needs. Returns its descriptor or -1. A fork does not inherit it. */
G_GNUC_WARN_UNUSED_RESULT int store_lock(const Root *root, bool wait, GError **error);

/* Opens one of the store's directories, making it if need be. */
G_GNUC_WARN_UNUSED_RESULT int store_open(const Root *root, const char *directory, GError **error);

char *store_generation_path(const char *id);

/* A file holds one JSON object, with a checksum. */
G_GNUC_WARN_UNUSED_RESULT Json *store_decode(GBytes *content, GError **error);

/* *RET_JSON stays NULL if the file is absent. One that is unreadable is ERROR_JOURNAL_DAMAGED. */
G_GNUC_WARN_UNUSED_RESULT bool store_read(const Root *root, const char *directory, const char *name, Json **ret_json,
                                          GError **error);

/* A generation's file that the journal relies on, so that its absence is damage too. */
G_GNUC_WARN_UNUSED_RESULT void *store_read_record(const Root *root, const char *id, const char *name,
                                                  const RecordType *type, GError **error);
G_GNUC_WARN_UNUSED_RESULT bool store_write_record(const Root *root, const char *id, const char *name,
                                                  const RecordType *type, const void *record, Barrier *barrier,
                                                  GError **error);

/* With a BARRIER, the file is new, and is whole and durable once that has passed. Without one, it is replaced
 * atomically and durably. */
G_GNUC_WARN_UNUSED_RESULT bool store_write(const Root *root, const char *directory, const char *name, Json *json,
                                           Barrier *barrier, GError **error);

/* Replaces NAME in DIRECTORY atomically and durably. */
G_GNUC_WARN_UNUSED_RESULT bool store_replace_file(int directory, const char *name, GBytes *content, mode_t mode,
                                                  GError **error);

/* Removes whatever DIRECTORY holds besides the names in KEEP, a set. */
void store_prune(const Root *root, const char *directory, GHashTable *keep);
