/* SPDX-License-Identifier: Apache-2.0 */
#include "agent/announce.h"

#include <systemd/sd-daemon.h>

#include "common/util/text.h"

char *announce_find_old_update(const Journal *journal)
{
    const HistoryEntry *last = journal ? journal_last_update(journal) : NULL;
    int64_t booted_at = g_get_real_time() - g_get_monotonic_time();
    return last && text_parse_time(last->time) < booted_at ? g_strdup(last->generation.id) : NULL;
}

static void send_event(Link *link, const char *reason, const GPtrArray *sentences)
{
    g_autofree char *message = text_join(sentences, " ");
    if (sentences->len)
        link_warn(link, reason, message);
}

void announce_notices(Link *link, const Journal *journal, char **announced)
{
    const HistoryEntry *last = journal ? journal_last_update(journal) : NULL;
    if (!last || !link_node(link) || str_equal(last->generation.id, *announced))
        return;
    record_set_text(announced, last->generation.id);

    g_autoptr(GPtrArray) others = g_ptr_array_new();
    ARRAY_FOREACH (char, notice, last->notices)
        if (!array_has_string(last->foreign_changes, notice))
            g_ptr_array_add(others, notice);
    send_event(link, "ForeignChange", last->foreign_changes);
    send_event(link, "UpdateNotice", others);
}

static char *status_line(const Link *link, const Journal *journal, bool observe_only)
{
    if (journal && journal->transaction.phase) {
        const Transaction *transaction = &journal->transaction;
        g_autofree char *waiting = wait_to_text(transaction->waiting);
        return g_strdup_printf("%s %s", waiting ?: phase_name(transaction->phase), transaction->generation.target);
    }
    const Node *node = link_node(link);
    if (link_trouble(link) || !node)
        return g_strdup(link_trouble(link) ?: "Connecting");
    g_autofree char *target = node_target_name(node);
    const char *state = node->annotations[ANNOTATION_STATE] ?: "Adopting";
    return g_strdup_printf("%s %s %s", observe_only ? "Observing" : state, target,
                           node->annotations[ANNOTATION_REASON] ?: "");
}

void announce_to_systemd(const Link *link, const Journal *journal, bool observe_only)
{
    g_autofree char *status = status_line(link, journal, observe_only);
    sd_notifyf(false, "STATUS=%s", g_strdelimit(g_strchomp(status), "\n", ' '));
}
