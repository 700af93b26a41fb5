/* SPDX-License-Identifier: Apache-2.0 */
#include "agent/timings.h"

Timings timings_of(const Journal *journal)
{
    Timings took = {0};
    ARRAY_FOREACH (const HistoryEntry, entry, journal->history) {
        int64_t total = 0;
        for (Phase phase = 0; phase < PHASE_COUNT; phase++)
            total += entry->durations.of[phase];
        if (entry->error || !entry->changes)
            continue;
        /* The first release did not record the disruption. */
        took.latest =
            MAX(entry->disruption, entry->durations.of[PHASE_REBOOTING] ? DISRUPTION_REBOOT : DISRUPTION_NONE);
        took.milliseconds[took.latest] = total / MSEC + 1;
    }
    return took;
}
