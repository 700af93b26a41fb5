/* SPDX-License-Identifier: Apache-2.0 */
#include "agent/past.h"

#include "agent/update/store/failure_log.h"
#include "common/protocol/packed.h"
#include "common/protocol/sealed.h"
#include "common/util/text.h"

/* Everything that watches Nodes is sent this with each change of one. */
#define HISTORY_LIMIT (4 * KIB)
/* The update that fixes a failure leaves its log, which may be read only afterwards. */
enum {
    LOG_OUTLASTS_UPDATES = 1
};

void past_done(Past *past)
{
    g_free(past->history);
    json_free(past->newest);
    g_bytes_unref(past->log);
    g_free(past->sealed_log);
    g_free(past->sealed_for);
}

/* The lists of the older entries go first, then those entries, then half of what the newest lists. */
static bool shorten(Json *entries)
{
    size_t count = json_length(entries);
    for (size_t i = 0; i < count; i++) {
        Json *entry = json_object_array_get_idx(entries, i);
        if (i + 1 == count && count > 1)
            return json_object_array_del_idx(entries, 0, 1) == 0;
        STRV_FOREACH (key, STRV("changed", "notices")) {
            size_t length = json_length(json_at(entry, key)), kept = i + 1 == count ? length / 2 : 0;
            if (length)
                return json_object_array_del_idx(json_at(entry, key), kept, length - kept) == 0;
        }
    }
    return false;
}

static char *pack_history(const Journal *journal, const GPtrArray *history)
{
    Json *entries = json_list();
    g_autoptr(Json) json = json_of("current", json_text(journal->current.id), "history", entries);
    ARRAY_FOREACH (const HistoryEntry, entry, history) {
        Json *item = record_to_json(&HISTORY_ENTRY_RECORD, entry);
        /* A digest could confirm a guess at a Secret. The others would only take room. */
        STRV_FOREACH (key, STRV("digest", "dpus", "foreignChanges", "follows"))
            json_set(item, key, NULL);
        if (entry->error)
            json_set(json_at(item, "error"), "message",
                     json_text_take(text_printable(entry->error->message, MAX_REASON_LENGTH)));
        json_append(entries, item);
    }
    char *packed = packed_from_json(json);
    while (strlen(packed) > HISTORY_LIMIT && shorten(entries))
        str_take(&packed, packed_from_json(json));
    return packed;
}

static GBytes *read_log(const Root *root, const Journal *journal)
{
    g_autoptr(FailureLog) log = failure_log_load(root);
    int updates = 0;
    bool later = false;
    ARRAY_FOREACH (const HistoryEntry, entry, log ? journal->history : NULL) {
        later |= str_equal(entry->generation.id, log->generation) || text_parse_time(entry->time) > log->time;
        updates += later && !entry->error;
    }
    g_autoptr(Json) json = log && updates <= LOG_OUTLASTS_UPDATES ? record_to_json(&FAILURE_LOG_RECORD, log) : NULL;
    return json ? packed_compress(json) : NULL;
}

void past_read(Past *past, const Root *root, const Journal *journal)
{
    g_autoptr(GPtrArray) history = journal_list_history(journal);
    const HistoryEntry *last = array_element(history, history->len - 1);
    g_autoptr(Json) newest = last ? record_to_json(&HISTORY_ENTRY_RECORD, last) : NULL;
    if (!json_object_equal(newest, past->newest)) {
        json_take(&past->newest, g_steal_pointer(&newest));
        str_take(&past->history, last ? pack_history(journal, history) : NULL);
    }

    g_autoptr(GBytes) earlier = past->log;
    past->log = read_log(root, journal);
    if (!earlier || !past->log || !g_bytes_equal(earlier, past->log)) {
        g_clear_pointer(&past->sealed_log, g_free);
        g_clear_pointer(&past->sealed_for, g_free);
    }
}

static void annotate(const Link *link, Json *patch, const char *key, const char *value)
{
    if (!str_equal(link_annotation(link, key), value))
        resource_annotate(patch, key, value);
}

void past_patch(Past *past, const Link *link, Json *patch)
{
    const Node *node = link_node(link);
    const char *key = node->annotations[ANNOTATION_LOG_KEY];
    if (past->log && !str_equal(key, past->sealed_for)) {
        record_set_text(&past->sealed_for, key);
        str_take(&past->sealed_log, key ? sealed_close(past->log, key, node->name) : NULL);
    }
    annotate(link, patch, PAST_HISTORY, past->history);
    annotate(link, patch, PAST_LOG, past->sealed_log);
}
