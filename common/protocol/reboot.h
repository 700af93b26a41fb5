/* SPDX-License-Identifier: Apache-2.0 */
/* The records by which a reboot is asked for. Each names the boot that the host is to leave, so any reboot meets it. */
#pragma once

#include "common/protocol/node.h"

enum {
    REQUESTOR_LIMIT = 200
};

/* `rebootRequest`: what was made of the operator's `reboot` annotation. As `desiredReboot`, it orders the reboot. */
typedef struct {
    char *asked; /* a digest of that annotation */
    char *by;
    int64_t since;
    char *boot; /* NULL while that is not known, as during a reboot that began earlier */
} RebootRequest;

extern const RecordType REBOOT_REQUEST_RECORD;
G_DEFINE_AUTOPTR_CLEANUP_FUNC(RebootRequest, record_free)

/* The operator's annotation, or NULL if it asks for nothing. */
const char *reboot_asked(const Node *node);
/* The record for that annotation; NULL if there is none yet. */
RebootRequest *reboot_read_request(const Node *node);
/* A record for the annotation ASKED. MANAGER, which may be NULL, stands in for a name that ASKED does not give. */
RebootRequest *reboot_new_request(const char *asked, const char *manager, int64_t since);
RebootRequest *reboot_read_order(const Node *node);

/* In `progress`: the file of reboot.whenFileExists is there. */
typedef struct {
    char *path;
    char *boot;     /* in which it was last judged */
    char *identity; /* differs for another file of the same name */
    bool stays;     /* it has outlasted a reboot, so another would not help */
} RebootFile;

extern const RecordType REBOOT_FILE_RECORD;
