/* SPDX-License-Identifier: Apache-2.0 */
/* The blocking parts of an install through a BMC. They run on a thread, so the coordinator goes on meanwhile. */
#pragma once

#include "common/kube/client.h"
#include "coordinator/render/server.h"
#include "hw/install.h"

typedef struct {
    Kube *kube;
    Server *server;
    const char *image_address; /* the server as BMCs and cards reach it */
    int cache;
    GBytes *authorities;
    int64_t timeout;
    int *threads; /* counts, atomically, those that are at work */
} BmcSettings;

/* Reference-counted, so that a job can be dropped during a download. Only its thread may change it while that runs. */
typedef struct {
    BmcSettings settings;
    char *serial;
    const CardModel *model; /* NULL until the BMC has said, if the node's word is not taken */
    Json *device;
    Json *credentials; /* the Secret's data, decoded */
    DpuTarget *target;
    BmcVersions *before;
    char *try_name;  /* NULL to fetch the image and check the BMC, and change nothing; else unique to one try */
    bool reads_back; /* and does nothing else; `before` is then what the install has left */
    bool resume;
    bool cannot_report;
    bool may_reset;

    int cancelled; /* set atomically */
    int ended;     /* an eventfd */
    BmcOutcome outcome;
    GError *error;
} BmcWork;

/* SETTINGS and SERIAL are copied, and DEVICE is taken. */
BmcWork *bmc_work_new(const BmcSettings *settings, const char *serial, const CardModel *model, Json *device);
void bmc_work_unref(BmcWork *work);
void bmc_work_start(BmcWork *work);

/* Waits a little for the cancelled threads. If some remain, the libraries must not be shut down under them. */
bool bmc_threads_await(const BmcSettings *settings);
