/* SPDX-License-Identifier: Apache-2.0 */
#include "agent/rival.h"

#include <signal.h>

#include "agent/update/takeover.h"

/* A process that comes or goes sends no event. */
#define PERIOD (5 * SECOND)

static void check(void *userdata)
{
    Rival *rival = userdata;
    if (takeover_daemon_runs(rival->root) != rival->runs)
        kill(getpid(), SIGHUP);
    timer_start(&rival->check, PERIOD);
}

void rival_init(Rival *rival, sd_event *loop, const Root *root)
{
    *rival = (Rival){root, takeover_daemon_runs(root)};
    timer_init(&rival->check, loop, check, rival);
    if (takeover_applies(root))
        timer_start(&rival->check, PERIOD);
}

void rival_done(Rival *rival)
{
    timer_done(&rival->check);
}
