/* SPDX-License-Identifier: Apache-2.0 */
/* OpenShift's machine-config-daemon. While it runs on this host, the agent only observes. */
#pragma once

#include "common/util/loop.h"
#include "common/util/root.h"

#define RIVAL_RUNS "machine-config-daemon runs on this host, so Refit only observes"

typedef struct {
    const Root *root;
    bool runs;
    Timer check;
} Rival;

/* Sends this process SIGHUP once that daemon has started or ended, which makes the agent start again. */
void rival_init(Rival *rival, sd_event *loop, const Root *root);
void rival_done(Rival *rival);
