/* SPDX-License-Identifier: Apache-2.0 */
/* What an update needs of the coordinator. It is part of the journal and of the Node's `progress` annotation. */
#pragma once

#include "common/util/record.h"

#define CARD_NEEDS_INSTALL "Install"
#define CARD_NEEDS_CONFIGURE "Configure"

/* What an update costs its node, from the least to the most. */
typedef enum {
    DISRUPTION_NONE,
    DISRUPTION_DRAIN,
    DISRUPTION_REBOOT,
    DISRUPTION_FLASH,
    DISRUPTION_COUNT
} Disruption;

extern const char *const DISRUPTION_NAMES[];

typedef struct {
    char *action; /* for people to read, such as "drain, reboot" */
    bool drain;
    GHashTable *cards; /* serial to one of the two words above */
    int64_t changes;
    bool only_cards; /* each of the changes is to a card; the first release never says so */
    bool reboot;     /* the update reboots the host; the first release never says so */
} Needs;

extern const RecordType NEEDS_RECORD;
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Needs, record_free)

Disruption needs_disruption(const Needs *needs);

/* Whether a request for ASKED also stands for all the work in NEEDS. */
bool needs_cover(const Needs *asked, const Needs *needs);
