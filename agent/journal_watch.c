/* SPDX-License-Identifier: Apache-2.0 */
#include "agent/journal_watch.h"

#include "agent/update/store/busy.h"
#include "agent/update/store/store.h"

/* Phases that pass faster than this are not worth a request. */
#define DELAY (150 * MSEC)

void journal_watch_init(JournalWatch *watch, sd_event *loop, const Root *root, LoopCallback changed, void *userdata)
{
    *watch = (JournalWatch){loop, root};
    timer_init(&watch->changed, loop, changed, userdata);
}

void journal_watch_done(JournalWatch *watch)
{
    timer_done(&watch->changed);
    watch->source = sd_event_source_disable_unref(watch->source);
}

static int on_inotify(sd_event_source *source, const struct inotify_event *event, void *userdata)
{
    JournalWatch *watch = userdata;
    if (!event->len || str_equal(event->name, STORE_JOURNAL) || str_equal(event->name, STORE_BUSY))
        timer_start_within(&watch->changed, DELAY);
    return 0;
}

void journal_watch_renew(JournalWatch *watch)
{
    auto_fd store = watch->source ? -1 : root_open(watch->root, STORE, O_PATH | O_DIRECTORY, 0);
    if (store >= 0)
        loop_watch_directory(watch->loop, &watch->source, store, IN_MOVED_TO | IN_CLOSE_WRITE, on_inotify, watch);
    timer_stop(&watch->changed);
}

void journal_watch_expect_change(JournalWatch *watch)
{
    if (!watch->source)
        timer_start_within(&watch->changed, SECOND);
}
