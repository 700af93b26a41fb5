/* SPDX-License-Identifier: Apache-2.0 */
#include "agent/drift.h"

#include "agent/worker.h"
#include "common/util/log.h"

/* A check waits for a burst of writes to pass, which also bounds how often a busy file can cause one. */
#define QUIET_TIME (500 * MSEC)
#define SLOW_PERIOD (10 * MINUTE)
#define EVENTS (IN_MODIFY | IN_ATTRIB | IN_CREATE | IN_DELETE | IN_MOVE | IN_DELETE_SELF | IN_MOVE_SELF | IN_ONLYDIR)

enum {
    FAILURES_TO_REPORT = 3
};

typedef struct {
    Drift *drift;
    sd_event_source *source;
    GHashTable *names;
    bool stale; /* the directory that was watched is no longer at its path */
} Directory;

struct Drift {
    sd_event *loop;
    const Host *host;
    LoopCallback changed;
    void *userdata;
    char *generation;
    DriftReport *report;
    GHashTable *directories;
    Timer timer;
    Worker *worker;
    unsigned failures;
};

static void directory_free(Directory *directory)
{
    sd_event_source_disable_unref(directory->source);
    g_hash_table_unref(directory->names);
    g_free(directory);
}

static int on_inotify(sd_event_source *source, const struct inotify_event *event, void *userdata)
{
    Directory *directory = userdata;
    directory->stale |= (event->mask & (IN_DELETE_SELF | IN_MOVE_SELF | IN_IGNORED)) != 0;
    if (directory->drift->generation && (!event->len || g_hash_table_contains(directory->names, event->name)))
        timer_start_within(&directory->drift->timer, QUIET_TIME);
    return 0;
}

static Directory *watch_directory(Drift *drift, const char *path)
{
    Directory *directory = g_new(Directory, 1);
    *directory = (Directory){.drift = drift, .names = table_new(NULL)};
    auto_fd fd = root_open(drift->host->root, path, O_PATH | O_DIRECTORY, 0);
    directory->stale =
        fd < 0 || !loop_watch_directory(drift->loop, &directory->source, fd, EVENTS, on_inotify, directory);
    return directory;
}

/* Returns whether any path is watched that was not before. */
static bool watch_paths(Drift *drift, const GPtrArray *paths)
{
    g_autoptr(GHashTable) before = g_steal_pointer(&drift->directories);
    drift->directories = table_new(directory_free);
    bool news = false;
    ARRAY_FOREACH (const char, path, paths) {
        g_autofree char *parent = g_path_get_dirname(path);
        char *name = g_path_get_basename(path);
        Directory *directory = g_hash_table_lookup(drift->directories, parent);
        const Directory *old = g_hash_table_lookup(before, parent);
        if (!directory) {
            directory = watch_directory(drift, parent);
            g_hash_table_insert(drift->directories, g_steal_pointer(&parent), directory);
        }
        news |= !directory->stale && (!old || old->stale || !g_hash_table_contains(old->names, name));
        g_hash_table_add(directory->names, name);
    }
    return news;
}

static const char *message_of(const GError *error)
{
    return error ? error->message : NULL;
}

static void on_checked(Json *result, const GError *error, void *userdata)
{
    Drift *drift = userdata;
    g_clear_pointer(&drift->worker, worker_free);
    g_autoptr(GError) failure = error ? g_error_copy(error) : NULL;
    g_autoptr(DriftReport) report =
        error ? NULL : record_from_json(&DRIFT_REPORT_RECORD, result, ERROR_INTERNAL, &failure);
    drift->failures = failure ? drift->failures + 1 : 0;
    timer_start_within(&drift->timer,
                       backoff_delay(MAX(1, drift->failures), failure ? SECOND : SLOW_PERIOD, SLOW_PERIOD));
    if (!report) {
        log_warning("Cannot check for drift: %s", message_of(failure));
        /* A shutdown can kill one worker. But a check that never runs must not count as passed. */
        if (drift->failures < FAILURES_TO_REPORT)
            return;
        report = record_new(&DRIFT_REPORT_RECORD);
        report->generation = g_strdup(drift->generation);
        g_propagate_prefixed_error(&report->problem, g_steal_pointer(&failure), "cannot check for drift: ");
    }
    if (!drift->generation || !str_equal(report->generation, drift->generation))
        return;

    /* A write between the check and a new watch would go unseen. Without a plan, the old watches stay. */
    if (report->planned && watch_paths(drift, report->paths))
        timer_start_within(&drift->timer, QUIET_TIME);
    if (report->problem && error_code_class(error_code(report->problem)) == ERROR_CLASS_TRANSIENT)
        timer_start_within(&drift->timer, MINUTE);
    g_ptr_array_set_size(report->paths, 0);
    bool same = str_equal(message_of(drift_problem(drift)), message_of(report->problem)) &&
                str_equal(drift_new_reading(drift), report->new_reading);
    record_free(drift->report);
    drift->report = g_steal_pointer(&report);
    if (!same)
        drift->changed(drift->userdata);
}

static void check(void *userdata)
{
    Drift *drift = userdata;
    if (drift->worker)
        timer_start(&drift->timer, QUIET_TIME);
    else if (drift->generation)
        drift->worker =
            worker_start(drift->loop, drift->host, json_of("job", json_text(JOB_CHECK)), false, on_checked, drift);
}

Drift *drift_new(sd_event *loop, const Host *host, LoopCallback changed, void *userdata)
{
    Drift *drift = g_new(Drift, 1);
    *drift = (Drift){loop,
                     host,
                     changed,
                     userdata,
                     .report = record_new(&DRIFT_REPORT_RECORD),
                     .directories = table_new(directory_free)};
    timer_init(&drift->timer, loop, check, drift);
    return drift;
}

void drift_free(Drift *drift)
{
    if (!drift)
        return;
    worker_free(drift->worker);
    timer_done(&drift->timer);
    g_hash_table_unref(drift->directories);
    g_free(drift->generation);
    record_free(drift->report);
    g_free(drift);
}

void drift_follow(Drift *drift, const char *generation)
{
    if (str_equal(generation, drift->generation))
        return;
    str_take(&drift->generation, g_strdup(generation));
    g_clear_pointer(&drift->worker, worker_free);
    timer_start(&drift->timer, QUIET_TIME);
}

const GError *drift_problem(const Drift *drift)
{
    return drift->generation && str_equal(drift->generation, drift->report->generation) ? drift->report->problem : NULL;
}

const char *drift_new_reading(const Drift *drift)
{
    return drift->report->new_reading;
}

GPtrArray *drift_cards(const Drift *drift)
{
    return drift_problem(drift) ? drift->report->cards : NULL;
}
