/* SPDX-License-Identifier: Apache-2.0 */
#include "agent/past.h"
#include "common/config/config.h"
#include "common/protocol/packed.h"
#include "common/util/log.h"
#include "common/util/text.h"
#include "coordinator/model/loan.h"
#include "ctl/cluster/node_object.h"
#include "ctl/output/output.h"

enum {
    SHOWN_CHANGES = 10
};

static const Option OPTION_ALL = {"all", "Every recorded change of each update, and not only the first ten", NULL, 'A'};

static void print_details(const HistoryEntry *entry, bool all)
{
    size_t shown = MIN(entry->changed->len, all ? SIZE_MAX : SHOWN_CHANGES);
    if (!shown && !entry->notices->len)
        return;
    print_line("%s", "");
    print_line("%s  %s", entry->time, entry->generation.target);
    for (size_t i = 0; i < shown; i++)
        print_line("  %s", (const char *)entry->changed->pdata[i]);
    if (shown && (int64_t)shown < entry->changes)
        print_line("  and %jd more%s", (intmax_t)entry->changes - (intmax_t)shown,
                   shown < entry->changed->len ? "; --all lists what is on record" : "");
    ARRAY_FOREACH (const char, notice, entry->notices)
        print_line("  %s", notice);
}

/* CURRENT is the id of the entry that the host runs. */
static bool print_history(const Ctl *ctl, const GPtrArray *history, const char *current)
{
    ARRAY_FOREACH (HistoryEntry, entry, history) {
        if (config_digest_is_private(entry->generation.digest))
            record_set_text(&entry->generation.digest, NULL);
        /* The first release did not say so. */
        if (str_equal(entry->action, "none") && entry->durations.of[PHASE_FLASHING])
            record_set_text(&entry->action, "update cards");
    }
    if (ctl->json) {
        Json *list = json_list();
        ARRAY_FOREACH (const HistoryEntry, entry, history)
            json_append(list, record_to_json(&HISTORY_ENTRY_RECORD, entry));
        return print_json(list);
    }

    g_autoptr(GPtrArray) table = table_start();
    table_row(table, "TIME", "TARGET", "CHANGES", "ACTION", "OUTCOME");
    ARRAY_FOREACH (const HistoryEntry, entry, history) {
        g_autofree char *changes = g_strdup_printf("%d", (int)entry->changes);
        g_autofree char *failure = entry->error ? error_text(entry->error) : NULL;
        g_autofree char *action =
            g_strconcat(entry->action ?: "-", entry->generation.requested_by ? ", requested by " : NULL,
                        entry->generation.requested_by, NULL);
        g_autofree char *outcome = failure ? g_strconcat(entry->refused ? "refused; " : "rolled back; ", failure, NULL)
                                   : !entry->generation.id
                                       ? g_strdup("ended")
                                       : g_strdup(str_equal(entry->generation.id, current) ? "current" : "applied");
        table_row(table, entry->time, entry->generation.target, changes, action, outcome);
    }
    table_print(table);
    ARRAY_FOREACH (const HistoryEntry, entry, history)
        print_details(entry, ctl_flag(ctl, &OPTION_ALL));
    return true;
}

/* The host knows nothing of these. Each goes in as an entry with no generation, at the time of its end. */
static void add_maintenances(GPtrArray *history, Json *json)
{
    g_autoptr(Node) node = node_new(json);
    g_autoptr(GPtrArray) loans = loan_history(node);
    ARRAY_FOREACH (const Loan, loan, loans) {
        g_autofree char *since = text_format_time(loan->since, false);
        HistoryEntry *entry = record_new(&HISTORY_ENTRY_RECORD);
        entry->generation.target = g_strconcat("NodeMaintenance ", loan->request, NULL);
        entry->generation.requested_by = g_strdup(loan->by);
        entry->time = text_format_time(loan->until, false);
        entry->action = g_strconcat("maintenance from ", since, NULL);
        size_t place = 0;
        ARRAY_FOREACH (const HistoryEntry, other, history)
            place = text_parse_time(other->time) < loan->until + !other->generation.id ? other_index + 1 : place;
        g_ptr_array_insert(history, (int)place, entry);
    }
}

static bool show_node(const Ctl *ctl, GError **error)
{
    g_autoptr(sd_event) loop = loop_new();
    g_autoptr(Kube) kube = kube_new_in_context(loop, ctl->kubeconfig, ctl->context, error);
    g_autoptr(Json) node = kube ? node_object_read(ctl, kube, error) : NULL;
    if (!node)
        return false;
    const char *packed = resource_annotation(node, PAST_HISTORY);
    g_autoptr(Json) json = packed && strlen(packed) <= ANNOTATION_LIMIT ? packed_to_json(packed) : NULL;
    if (packed && !json_is_array(json_at(json, "history")))
        return fail(error, ERROR_UNKNOWN_ANSWER,
                    "the annotation " PAST_HISTORY
                    " of %s is malformed, or past the limit of 32 KiB and 100,000 objects",
                    resource_name(node));
    if (!packed)
        log_warning("%s has published no history: it has had no update, or its agent is of an earlier release.",
                    resource_name(node));

    g_autoptr(GPtrArray) history = array_new(record_free);
    JSON_FOREACH (item, json_at(json, "history")) {
        HistoryEntry *entry = record_from_json(&HISTORY_ENTRY_RECORD, item, ERROR_UNKNOWN_ANSWER, error);
        if (!entry)
            return fail_prefix(error, "the history of %s: ", resource_name(node));
        g_ptr_array_add(history, entry);
    }
    add_maintenances(history, node);
    return print_history(ctl, history, json_string_at(json, "current"));
}

static bool command_history(const Ctl *ctl, GError **error)
{
    if (ctl->arguments[0])
        return show_node(ctl, error);
    g_autoptr(Journal) journal = journal_load(ctl->host->root, error);
    g_autoptr(GPtrArray) history = journal ? journal_list_history(journal) : NULL;
    return journal && print_history(ctl, history, journal->current.id);
}

const CtlCommand COMMAND_HISTORY = {
    .name = "history",
    .arguments = "[NODE]",
    .most = 1,
    .summary = "List the updates of a node, or of this host, with what each changed",
    .options = OPTIONS(&OPTION_ALL),
    .examples = STRV("refitctl history", "refitctl history node-7 --all"),
    .survives_invalid_settings = true,
    .run = command_history,
};
