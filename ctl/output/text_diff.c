/* SPDX-License-Identifier: Apache-2.0 */
#include "ctl/output/text_diff.h"

#include "common/util/text.h"

static GHashTable *count_lines(const GPtrArray *lines)
{
    GHashTable *counts = g_hash_table_new(g_str_hash, g_str_equal);
    ARRAY_FOREACH (char, line, lines)
        g_hash_table_insert(counts, line, GINT_TO_POINTER(GPOINTER_TO_INT(g_hash_table_lookup(counts, line)) + 1));
    return counts;
}

static char *pass_line(const GPtrArray *lines, size_t *index, GHashTable *ahead)
{
    char *line = lines->pdata[(*index)++];
    g_hash_table_insert(ahead, line, GINT_TO_POINTER(GPOINTER_TO_INT(g_hash_table_lookup(ahead, line)) - 1));
    return line;
}

/* One pass, with no search for the shortest diff: a line is new if the rest of the old text does not have it. */
static void merge_lines(GPtrArray *diff, GBytes *before, GBytes *after)
{
    g_autoptr(GPtrArray) old = text_lines(before);
    g_autoptr(GPtrArray) new = text_lines(after);
    g_autoptr(GHashTable) old_ahead = count_lines(old);
    g_autoptr(GHashTable) new_ahead = count_lines(new);
    for (size_t i = 0, j = 0; i < old->len || j < new->len;) {
        const char *was = array_element(old, i);
        const char *is = array_element(new, j);
        if (str_equal(was, is)) {
            g_ptr_array_add(diff, g_strconcat(" ", pass_line(old, &i, old_ahead), NULL));
            pass_line(new, &j, new_ahead);
        } else if (!is || (was && (!g_hash_table_lookup(new_ahead, was) || g_hash_table_lookup(old_ahead, is)))) {
            g_ptr_array_add(diff, g_strconcat("-", pass_line(old, &i, old_ahead), NULL));
        } else {
            g_ptr_array_add(diff, g_strconcat("+", pass_line(new, &j, new_ahead), NULL));
        }
    }
}

static bool is_text(GBytes *content)
{
    return !content || !g_bytes_get_size(content) ||
           (g_bytes_get_size(content) <= TEXT_DIFF_LIMIT &&
            g_utf8_validate_len(g_bytes_get_data(content, NULL), g_bytes_get_size(content), NULL));
}

static bool is_near_change(const GPtrArray *merged, size_t index, size_t context)
{
    for (size_t i = index - MIN(index, context); i <= index + context && i < merged->len; i++)
        if (*(const char *)merged->pdata[i] != ' ')
            return true;
    return false;
}

void text_diff(GPtrArray *lines, GBytes *before, GBytes *after, size_t context)
{
    if (!is_text(before) || !is_text(after)) {
        g_ptr_array_add(lines, g_strdup("(content not shown: binary or large)"));
        return;
    }
    g_autoptr(GPtrArray) merged = array_new(g_free);
    merge_lines(merged, before, after);
    size_t next = 0;
    ARRAY_FOREACH (const char, line, merged) {
        if (!is_near_change(merged, line_index, context))
            continue;
        if (context && line_index != next)
            g_ptr_array_add(lines, g_strdup("@@"));
        g_ptr_array_add(lines, g_strdup(line));
        next = line_index + 1;
    }
    if (!next && before && after && !g_bytes_equal(before, after))
        g_ptr_array_add(lines, g_strdup("(only the line feed at its end differs)"));
}
