/* SPDX-License-Identifier: Apache-2.0 */
/* One card's install through its BMC, with its tries; or one read-back. */
#pragma once

#include "coordinator/maintenance/bmc_thread.h"
#include "coordinator/model/zero_trust.h"

typedef enum {
    BMC_PREPARING,
    BMC_UNPREPARED,
    BMC_PREPARED,
    BMC_INSTALLING,
    BMC_ENDED
} BmcPhase;

typedef struct BmcJob BmcJob;

/*
 * Fetches the image and checks the BMC, which changes nothing. The address comes from the DPUDevice, never from the
 * node. EARLIER is the card's present report; if that is of an unfinished try for REQUEST, the job goes on with it.
 */
BmcJob *bmc_job_new(const BmcSettings *settings, const FleetNode *node, const Card *card, const char *request,
                    const BmcReport *earlier, LoopCallback changed, void *userdata);
/* Reads back a card that has its target. It ends once all is in effect; until then it has an error. */
BmcJob *bmc_job_new_read_back(const BmcSettings *settings, const FleetNode *node, const Card *card,
                              const BmcReport *installed, LoopCallback changed, void *userdata);
/* Stops following an install, which the BMC then finishes by itself. */
void bmc_job_free(BmcJob *job);

BmcPhase bmc_job_phase(const BmcJob *job);
bool bmc_job_is_zero_trust(const BmcJob *job);

/* The report that the Node must carry. Once it does, bmc_job_go_on() starts the announced try, if one is due. */
Json *bmc_job_report(const BmcJob *job);
void bmc_job_go_on(BmcJob *job);

/* Why it is unprepared. */
const GError *bmc_job_error(const BmcJob *job);

/* The image that it needs in the cache, or NULL. */
const char *bmc_job_image(const BmcJob *job);
