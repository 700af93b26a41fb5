/* SPDX-License-Identifier: Apache-2.0 */
/* What the journal holds about cards. */
#pragma once

#include "hw/driver.h"

/* What Refit has done to a card. */
typedef struct {
    char *target;  /* the name of the target that the card has in full */
    char *install; /* the digest of what was installed */
    char *version;
    char *address;
    Json *good;            /* the last target whose install worked */
    char *report;          /* the id of the last InstallReport that is taken into account here */
    bool dirty;            /* an install has begun since */
    bool unread;           /* it was installed through its BMC, and the host has not read it back yet */
    bool reported_install; /* that install worked, and `settings` does not show it yet */
    char *settings;        /* those that came with the install; NULL in a record of a release that did not write them */
    char *firmware;        /* the NIC firmware that it ran when it was settled, if its target names one */
    int64_t reinstalled;   /* the last request for a reinstall that has been taken up */
    bool installed_in_nic_mode; /* where the card's system and its flavor are neither checked nor proved */
    bool replaces_another;      /* it has taken the place of an installed card, so it is not adopted */
    Reset reset_due;            /* the least that it still needs, for something that cannot be read back */

    /* What Refit has taken away and must bring back. Each is written here before it is done. */
    GHashTable *unbound; /* a port's address to the host's driver that it had */
    bool stopped;        /* its own system was shut down */

    /* These hold the card back until an operator's retry, that is, until the retry token differs from `retry`. */
    char *retry;
    bool installer_unaccounted; /* an install fell silent, and may still be writing */
    GPtrArray *links_up;        /* the numbers of the ports whose link was up before Refit touched it */
} CardRecord;

/* A card's part in a transaction. */
typedef struct {
    bool install; /* an install is still to be done */
    CardJobPhase phase;
    int64_t attempts;
    Reset reset;      /* the strongest that has been tried */
    int64_t rewrites; /* how often settings were written after a reset */
    char *nic_firmware;
    bool nic_needs_power_cycle;
    bool needs_power_cycle;
    bool pushed;               /* the present try has begun to write the last piece of its image */
    bool push_was_cut;         /* and was interrupted before it had written all */
    int64_t began;             /* when the present try began */
    bool switches_mode_first;  /* and its install through the BMC is left to the next update */
    int64_t power_cycle_asked; /* when a power cycle was last asked for */
    int64_t uptime_before;     /* the card's uptime at that time */
    char *target_before;
    GError *error;
} CardJob;

/* What the coordinator has installed, or begun to install, through a card's BMC. */
typedef struct {
    char *id;
    bool touched;
    char *install;
    char *version;
    bool firmware_only;
    bool needs_power_cycle;
    GError *error;
} InstallReport;

extern const RecordType CARD_RECORD, CARD_JOB_RECORD, INSTALL_REPORT_RECORD;

const char *card_job_phase_name(const CardJob *job);

/* The InstallReports of a Node's installedDPUs, by serial. A malformed one is left out. */
GHashTable *install_reports_from_json(Json *json);
