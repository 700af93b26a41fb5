/* SPDX-License-Identifier: Apache-2.0 */
/* What the coordinator has done to a card through its BMC. */
#pragma once

#include "hw/install.h"

/* A card's entry in the Node's installedDPUs. It is written before each try, and once more at the end. */
typedef struct {
    char *id;
    char *request; /* the drain request that it belongs to */
    char *retry;   /* the Node's retry token at the time */
    bool touched;
    int64_t tries;       /* that have begun */
    BmcVersions *before; /* what the card ran before the last of them */
    BmcVersions *after;  /* what the install has left */
    char *install;       /* the digest of what the card now runs */
    char *version;
    bool firmware_only;
    bool needs_power_cycle;
    bool installer_unaccounted;
    GError *error;

    /* Only under zero trust, where the report that counts is the one on the DPUDevice. */
    char *asked;     /* the target that the install is for */
    char *last_good; /* the Secret of what the card ran before */
} BmcReport;

extern const RecordType BMC_REPORT_RECORD;
G_DEFINE_AUTOPTR_CLEANUP_FUNC(BmcReport, record_free)

/* Whether it announces a try whose end nobody has seen. */
static inline bool bmc_report_is_open(const BmcReport *report)
{
    return report && report->touched && !report->install && !report->error;
}

/* The last answer of a card's BMC to whether an install is in effect. */
typedef struct {
    char *report; /* the id of that install's */
    GError *error;
    char *retry; /* the DPUDevice's token at the time */
} ReadBack;

extern const RecordType READ_BACK_RECORD;
