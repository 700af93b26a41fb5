/* SPDX-License-Identifier: Apache-2.0 */
#include "agent/boot_report.h"

#include "common/protocol/file_request.h"
#include "common/util/text.h"

enum {
    FILE_REBOOTS_PER_DAY = 4
};

/* A timer can make the file anew some time into every boot, for a cause that no reboot removes. */
static bool file_keeps_coming_back(const Situation *situation)
{
    g_autoptr(RebootRequest) request = file_request_new(situation->node);
    int reboots = 0;
    ARRAY_FOREACH (const HistoryEntry, entry, situation->journal->history)
        reboots += str_equal(entry->generation.requested_by, request->by) && !entry->error &&
                   ABS(situation->wall_clock - text_parse_time(entry->time)) < 24 * HOUR;
    return reboots >= FILE_REBOOTS_PER_DAY;
}

/* A file that is there in the first look after a boot has outlasted it, or comes with every boot. */
static RebootFile *judge_reboot_file(const Situation *situation, const RebootFile *before)
{
    const char *path = situation->node->annotations[ANNOTATION_REBOOT_FILE];
    const FileSighting *seen = &situation->reboot_file;
    before = before && str_equal(before->path, path) ? before : NULL;
    /* That look is taken once the update has ended, when the boot's services have started. */
    if (situation->changing || situation->journal->transaction.phase > PHASE_PREPARED)
        return before ? record_copy(&REBOOT_FILE_RECORD, before) : NULL;
    if (!path || !seen->identity)
        return NULL;
    RebootFile *file = record_new(&REBOOT_FILE_RECORD);
    *file = (RebootFile){g_strdup(path), g_strdup(situation->boot_id), g_strdup(seen->identity)};
    file->stays = !before ? seen->modified < situation->booted_at
                          : !str_equal(before->boot, file->boot) ||
                                (before->stays && str_equal(before->identity, file->identity));
    file->stays |= file_keeps_coming_back(situation);
    return file;
}

void boot_report_fill(const Situation *situation, Progress *progress)
{
    g_autoptr(Progress) before = progress_read(situation->node);
    progress->boot_id = g_strdup(situation->boot_id);
    /* Each reading of the clock differs a little, and is not worth a request. */
    bool holds =
        str_equal(before->boot_id, situation->boot_id) && ABS(before->booted_at - situation->booted_at) < 10 * SECOND;
    progress->booted_at = holds ? before->booted_at : situation->booted_at;
    progress->reboot_file = judge_reboot_file(situation, before->reboot_file);
}
