/* SPDX-License-Identifier: Apache-2.0 */
#include "agent/update/store/failure_log.h"

#include "common/util/log.h"

#define FILE_NAME "failure-log.json"
#define SYNC_TIMEOUT (5 * SECOND)
#define READ_TIMEOUT (10 * SECOND)
/* All of it has to fit in an annotation. */
enum {
    MAX_EXCERPTS = 5,
    EXCERPT_LIMIT = 4000
};

static const RecordField excerpt_fields[] = {
    RECORD_FIELD(LogExcerpt, source, "source", STRING, .required = true),
    RECORD_FIELD(LogExcerpt, text, "text", STRING, .required = true),
    {0},
};
static const RecordType EXCERPT_RECORD = {sizeof(LogExcerpt), excerpt_fields};

static const RecordField log_fields[] = {
    RECORD_FIELD(FailureLog, generation, "generation", STRING),
    RECORD_FIELD(FailureLog, target, "target", STRING),
    RECORD_FIELD(FailureLog, time, "time", TIME),
    RECORD_FIELD(FailureLog, error, "error", ERROR, .required = true),
    RECORD_FIELD(FailureLog, excerpts, "excerpts", LIST, &EXCERPT_RECORD, .always = true),
    {0},
};
const RecordType FAILURE_LOG_RECORD = {sizeof(FailureLog), log_fields};

FailureLog *failure_log_load(const Root *root)
{
    g_autoptr(Json) json = NULL;
    return store_read(root, STORE, FILE_NAME, &json, NULL) && json
               ? record_from_json(&FAILURE_LOG_RECORD, json, ERROR_JOURNAL_DAMAGED, NULL)
               : NULL;
}

/* Keeps the first excerpt from each source, since that is the closest to the cause. */
static void add_excerpt(FailureLog *log, const char *source, const char *text)
{
    ARRAY_FOREACH (const LogExcerpt, excerpt, log->excerpts)
        if (str_equal(excerpt->source, source))
            return;
    if (str_empty(text) || log->excerpts->len >= MAX_EXCERPTS)
        return;
    const char *end = text + MAX(strlen(text), EXCERPT_LIMIT) - EXCERPT_LIMIT;
    const char *line = end == text ? NULL : strchr(end, '\n');
    LogExcerpt *excerpt = record_new(&EXCERPT_RECORD);
    *excerpt = (LogExcerpt){g_strdup(source), g_utf8_make_valid(line && line[1] ? line + 1 : end, -1)};
    g_ptr_array_add(log->excerpts, excerpt);
}

static void add_unit(FailureLog *log, const Host *host, const char *unit)
{
    g_autofree char *which = g_strconcat("--unit=", unit, NULL);
    g_autofree char *lines = NULL;
    g_autoptr(GError) error = NULL;
    /* systemd's journal may not have the unit's last lines yet. */
    IGNORE_RESULT(host_run(host, STRV("journalctl", "--sync"), SYNC_TIMEOUT, NULL, NULL));
    if (!host_run(host,
                  STRV("journalctl", which, "--lines=40", "--all", "--quiet", "--no-hostname", "--output=short-iso"),
                  READ_TIMEOUT, &lines, &error))
        lines = g_strconcat("Its journal cannot be read: ", error->message, NULL);
    add_excerpt(log, unit, lines);
}

/* Takes what HOST has kept since the last call. */
static void add_kept(FailureLog *log, const Host *host)
{
    g_autoptr(Json) outputs = json_copy(host->runner.failures);
    if (host->failing_unit->len)
        add_unit(log, host, host->failing_unit->str);
    JSON_FOREACH (output, outputs)
        add_excerpt(log, json_string_at(output, "tool"), json_string_at(output, "text"));
    json_object_array_del_idx(host->runner.failures, 0, json_length(host->runner.failures));
    g_string_truncate(host->failing_unit, 0);
}

static void add_card(FailureLog *log, const Host *host, const char *serial)
{
    g_autofree char *path = g_strconcat(STORE_LOGS "/", serial, ".log", NULL);
    g_autofree char *source = g_strconcat("card ", serial, NULL);
    g_autofree char *text = root_read_text(host->root, path);
    add_excerpt(log, source, text);
}

static FailureLog *log_new(const char *generation, const char *target, const GError *error)
{
    FailureLog *log = record_new(&FAILURE_LOG_RECORD);
    log->generation = g_strdup(generation);
    log->target = g_strdup(target);
    log->time = g_get_real_time();
    record_set_error(&log->error, error);
    return log;
}

static bool says_the_same(const FailureLog *earlier, Json *json)
{
    g_autoptr(Json) before = earlier ? record_to_json(&FAILURE_LOG_RECORD, earlier) : NULL;
    if (before)
        json_set(before, "time", json_ref(json_at(json, "time")));
    return json_object_equal(before, json);
}

/* A refusal that is tried again and again must not rewrite the Node each time. */
static void save(const Root *root, const FailureLog *log)
{
    g_autoptr(FailureLog) earlier = failure_log_load(root);
    g_autoptr(Json) json = record_to_json(&FAILURE_LOG_RECORD, log);
    g_autoptr(GError) error = NULL;
    if (!says_the_same(earlier, json) && !store_write(root, STORE, FILE_NAME, json, NULL, &error))
        log_warning("The failure's log cannot be kept: %s", error->message);
}

void failure_log_save(const Host *host, const Transaction *transaction)
{
    const Generation *generation = &transaction->generation;
    g_autoptr(FailureLog) log = failure_log_load(host->root);
    if (!log || !str_equal(log->generation, generation->id)) {
        record_free(log);
        log = log_new(generation->id, generation->target, transaction->error);
    }
    record_set_error(&log->error, transaction->error);
    MAP_FOREACH (const CardJob, serial, job, transaction->cards)
        if (job->error && job->attempts)
            add_card(log, host, serial);
    add_kept(log, host);
    save(host->root, log);
}

void failure_log_save_refusal(const Host *host, const char *target, const GError *error)
{
    g_autoptr(FailureLog) log = log_new(NULL, target, error);
    add_kept(log, host);
    if (log->excerpts->len)
        save(host->root, log);
}
