/* SPDX-License-Identifier: Apache-2.0 */
#include "agent/metrics.h"

#include "common/util/log.h"
#include "common/util/metrics.h"
#include "common/util/text.h"

static void add_gauge(GString *text, const char *name, const char *help, double value)
{
    metrics_declare(text, name, "gauge", help);
    metrics_add(text, name, NULL, value);
}

static void add_journal(GString *text, const Journal *journal)
{
    metrics_declare(text, "refit_agent_phase", "gauge", "1 for the phase of the open update.");
    for (Phase phase = PHASE_PREPARED; phase <= PHASE_ROLLING_BACK; phase++)
        metrics_add(text, "refit_agent_phase", STRV("phase", phase_name(phase)), journal->transaction.phase == phase);

    const HistoryEntry *last = journal_last_update(journal);
    if (!last)
        return;
    add_gauge(text, "refit_agent_last_update_timestamp_seconds", "When the last update ended.",
              (double)text_parse_time(last->time) / SECOND);
    add_gauge(text, "refit_agent_last_update_success", "0 if the last update was rolled back.", !last->error);
    metrics_declare(text, "refit_agent_last_update_phase_seconds", "gauge",
                    "How long each phase of the last update took. Prepared is the wait for the drain.");
    for (Phase phase = PHASE_PREPARED; phase <= PHASE_ROLLING_BACK; phase++)
        metrics_add(text, "refit_agent_last_update_phase_seconds", STRV("phase", phase_name(phase)),
                    (double)last->durations.of[phase] / SECOND);
}

void agent_metrics_write(const Situation *situation, bool connected, char **written)
{
    const char *directory = g_getenv("RUNTIME_DIRECTORY");
    if (!directory)
        return;
    g_autoptr(GString) text = g_string_new(NULL);
    add_gauge(text, "refit_agent_connected", "1 if the agent can read and write its Node.", connected);
    add_gauge(text, "refit_agent_drift", "1 if a managed path differs from the config.",
              situation->drift && error_code(situation->drift) == ERROR_DRIFT);
    add_gauge(text, "refit_agent_stuck", "1 if the journal is damaged, or its update cannot be moved on.",
              situation->stuck != NULL);
    if (situation->journal)
        add_journal(text, situation->journal);
    if (str_equal(text->str, *written))
        return;

    g_autofree char *path = g_build_filename(directory, "refit.prom", NULL);
    g_autoptr(GError) error = NULL;
    if (!g_file_set_contents_full(path, text->str, -1, G_FILE_SET_CONTENTS_CONSISTENT, 0644, &error))
        log_error(error);
    str_take(written, g_strdup(text->str));
}
