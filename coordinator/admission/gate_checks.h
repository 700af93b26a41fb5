/* SPDX-License-Identifier: Apache-2.0 */
/* What the gate's files share among themselves. */
#pragma once

#include "common/util/text.h"
#include "coordinator/admission/usage.h"

/* For functions that have the parameter `explain`. */
#define WAIT(reason, ...) wait_take(reason, explain ? g_strdup_printf(__VA_ARGS__) : NULL)

static inline Wait *lasting_until(Wait *wait, int64_t until)
{
    g_autofree char *time = wait->message && until < INT64_MAX ? text_format_time(until, false) : NULL;
    if (time)
        str_take(&wait->message, g_strconcat(wait->message, " until ", time, NULL));
    wait->until = until < INT64_MAX ? until : 0;
    return wait;
}

static inline Wait *queued_if(bool queued, Wait *wait)
{
    wait->queued = queued;
    return wait;
}

static inline Wait *with_advice(const char *advice, Wait *wait)
{
    if (wait)
        wait->advice = advice;
    return wait;
}

Wait *gate_check_pause(const FleetNode *node, bool explain);
Wait *gate_check_policy(const FleetNode *node, bool explain);
Wait *gate_check_image(const Usage *usage, const FleetNode *node, bool explain);
Wait *gate_check_canary(const Usage *usage, const FleetNode *node, bool explain);
/* The pods of waitForPods. A node that has waited long enough for them may take a slot, in which it is closed. */
Wait *gate_check_pods(const Usage *usage, const FleetNode *node, bool explain);
