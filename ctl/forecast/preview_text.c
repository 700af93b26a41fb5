/* SPDX-License-Identifier: Apache-2.0 */
#include "ctl/forecast/preview_text.h"

#include "common/util/text.h"
#include "ctl/output/output.h"

enum {
    LINE_LIMIT = 2000,
    MOST_ROWS = 20,
    MOST_CHANGES = 40,
    MOST_BLOCKERS = 3,
    COMMENT_LIMIT = 60000
};

#define PLURAL(count) (intmax_t)(count), (count) == 1 ? "" : "s"

G_GNUC_PRINTF(2, 3) static void add_line(GString *text, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    g_autofree char *raw = g_strdup_vprintf(format, arguments);
    va_end(arguments);
    g_autoptr(GString) spaced = g_string_new(raw);
    text_replace(spaced, "\t", "    ");
    g_autofree char *line = text_printable(spaced->str, LINE_LIMIT);
    g_string_append_printf(text, "%s\n", line);
}

static void start_section(GString *text)
{
    if (text->len)
        g_string_append_c(text, '\n');
}

static void add_objects(GString *text, const Preview *preview)
{
    if (preview->objects->len)
        start_section(text);
    ARRAY_FOREACH (const ObjectChange, change, preview->objects)
        add_line(text, "%-7s %s %s%s", change->verb, change->kind, change->name,
                 change->undoes_edit ? "  (it has been edited in the cluster since it was applied)" : "");
}

static void add_transitions(GString *text, const Preview *preview)
{
    ARRAY_FOREACH (const Transition, transition, preview->transitions) {
        size_t unlisted = 0;
        if (!transition->from)
            continue;
        start_section(text);
        add_line(text, "From %s to %s, on %jd node%s:", transition->from, transition->to, PLURAL(transition->nodes));
        if (transition->at_most)
            add_line(text, "(what these hosts have now is not known, so every entry counts as new)");
        ARRAY_FOREACH (const FacetChange, change, transition->changes) {
            if (change_index >= MOST_CHANGES && !change->diff->len && ++unlisted)
                continue;
            add_line(text, "%-7s %s  => %s", change->verb, change->subject, change->action);
            ARRAY_FOREACH (const char, line, change->diff)
                add_line(text, "%s", line);
        }
        if (unlisted)
            add_line(text, "and %zu more, which -o json lists", unlisted);
    }
}

static void add_drift(GString *text, const Preview *preview)
{
    size_t count = 0;
    if (table_size(preview->drift)) {
        start_section(text);
        add_line(text, "Drift on %jd node%s, which stays except in the entries that change:",
                 PLURAL(table_size(preview->drift)));
    }
    MAP_FOREACH (const char, node, message, preview->drift)
        if (count++ < MOST_ROWS)
            add_line(text, "%s: %s", node, message);
}

enum {
    CELL_CONFIG,
    CELL_CARDS,
    CELL_COST,
    CELL_BLOCKERS,
    CELL_COUNT
};

/* Nodes to which the same happens. */
typedef struct {
    GStrv cells;
    const NodeChange *first;
    size_t count;
    int64_t first_wave;
    int64_t last_wave;
} Row;

static void row_free(Row *row)
{
    g_strfreev(row->cells);
    g_free(row);
}

static char *describe_cards(const NodeChange *change)
{
    unsigned flashes = change->flashes->len;
    unsigned others = change->cards->len - flashes;
    return flashes && others   ? g_strdup_printf("flash %u, configure %u", flashes, others)
           : flashes || others ? g_strdup_printf("%s %u", flashes ? "flash" : "configure", flashes + others)
                               : g_strdup("");
}

static GStrv cells_of(const NodeChange *change)
{
    g_autoptr(GPtrArray) blockers = array_new(g_free);
    ARRAY_FOREACH (const char, blocker, change->blockers)
        if (blocker_index <= MOST_BLOCKERS)
            g_ptr_array_add(blockers, blocker_index < MOST_BLOCKERS
                                          ? g_strdup(blocker)
                                          : g_strdup_printf("and %u more", change->blockers->len - MOST_BLOCKERS));
    GStrv cells = g_new0(char *, CELL_COUNT + 1);
    cells[CELL_CONFIG] = g_strconcat(change->at_most && change->drain ? "at most " : "", change->action ?: "-",
                                     change->remark ? " (" : NULL, change->remark, ")", NULL);
    cells[CELL_CARDS] = describe_cards(change);
    cells[CELL_COST] = g_strdup(change->reboot ? "reboot" : change->drain ? "drain" : "none");
    cells[CELL_BLOCKERS] = text_join(blockers, ", ");
    return cells;
}

static int compare_rows(const void *a, const void *b)
{
    const Row *first = *(const Row *const *)a;
    const Row *second = *(const Row *const *)b;
    return (first->count < second->count) - (first->count > second->count);
}

static GPtrArray *make_rows(const Preview *preview)
{
    GPtrArray *rows = array_new(row_free);
    g_autoptr(GHashTable) by_cells = table_new(NULL);
    ARRAY_FOREACH (const NodeChange, change, preview->nodes) {
        g_auto(GStrv) cells = cells_of(change);
        char *key = g_strjoinv("\n", cells);
        Row *row = preview->nodes->len > MOST_ROWS ? table_get(by_cells, key) : NULL;
        if (!row) {
            row = g_memdup(&(Row){g_steal_pointer(&cells), change}, sizeof *row);
            g_ptr_array_add(rows, row);
        }
        g_hash_table_insert(by_cells, key, row);
        row->count++;
        row->first_wave = change->wave ? MIN(row->first_wave ?: INT64_MAX, change->wave) : row->first_wave;
        row->last_wave = MAX(row->last_wave, change->wave);
    }
    g_ptr_array_sort(rows, compare_rows);
    return rows;
}

static void add_nodes(GString *text, const Preview *preview)
{
    g_autoptr(GPtrArray) rows = make_rows(preview);
    g_autoptr(GPtrArray) table = table_start();
    size_t unlisted = 0;
    table_row(table, "NODE", "WAVE", "CONFIG", "CARDS", "DISRUPTION", "BLOCKED BY");
    ARRAY_FOREACH (const Row, row, rows) {
        g_autofree char *name = row->count > 1 ? g_strdup_printf("%s and %zu more", row->first->name, row->count - 1)
                                               : g_strdup(row->first->name);
        g_autofree char *waves = row->first_wave < row->last_wave
                                     ? g_strdup_printf("%jd-%jd", (intmax_t)row->first_wave, (intmax_t)row->last_wave)
                                 : row->last_wave ? g_strdup_printf("%jd", (intmax_t)row->last_wave)
                                                  : NULL;
        if (row_index < MOST_ROWS)
            table_row(table, name, waves, row->cells[CELL_CONFIG], row->cells[CELL_CARDS], row->cells[CELL_COST],
                      row->cells[CELL_BLOCKERS]);
        else
            unlisted += row->count;
    }
    if (!rows->len)
        return;
    start_section(text);
    table_append(table, text);
    if (unlisted)
        add_line(text, "and %jd more node%s, which -o json lists", PLURAL(unlisted));
}

static char *describe_totals(const Preview *preview)
{
    const Totals *totals = &preview->totals;
    size_t blocked = 0;
    ARRAY_FOREACH (const NodeChange, change, preview->nodes)
        blocked += change->blockers->len > 0;
    g_autofree char *remark = blocked ? g_strdup_printf(" %zu of them cannot go as things stand.", blocked) : NULL;
    return totals->nodes
               ? g_strdup_printf("%jd node%s would change, in %jd wave%s: %jd drain%s, %jd reboot%s, %jd flash%s.%s",
                                 PLURAL(totals->nodes), PLURAL(preview->waves), PLURAL(totals->drains),
                                 PLURAL(totals->reboots), (intmax_t)totals->flashes, totals->flashes == 1 ? "" : "es",
                                 remark ?: "")
               : g_strdup("No node would change.");
}

static void add_estimate(GString *text, const Preview *preview)
{
    const Estimate *estimate = preview->estimate;
    g_autofree char *time = estimate ? format_duration(estimate->seconds * SECOND) : NULL;
    g_autofree char *soak =
        estimate && estimate->soak_seconds ? format_duration(estimate->soak_seconds * SECOND) : NULL;
    if (estimate)
        add_line(text, "The waves take about %s%s%s, going by %jd earlier update%s.", time,
                 soak ? " with a soak of " : "", soak ?: "", PLURAL(estimate->samples));
    else if (preview->waves)
        add_line(text, "The time is not known: no node has a record of such an update.");
}

char *preview_to_text(const Preview *preview)
{
    GString *text = g_string_new(NULL);
    g_autofree char *totals = describe_totals(preview);
    add_objects(text, preview);
    add_transitions(text, preview);
    add_drift(text, preview);
    add_nodes(text, preview);
    start_section(text);
    add_line(text, "%s", totals);
    add_estimate(text, preview);
    return g_string_free(text, false);
}

char *preview_to_markdown(const Preview *preview)
{
    /* Each line of the block starts with a word or a diff's sign. Only a context line could pass for a fence. */
    g_autoptr(GString) block = g_string_new(NULL);
    add_nodes(block, preview);
    if (preview->warnings->len)
        start_section(block);
    ARRAY_FOREACH (const char, warning, preview->warnings)
        add_line(block, "! %s", warning);
    add_drift(block, preview);
    add_objects(block, preview);
    add_transitions(block, preview);
    bool is_cut = block->len > COMMENT_LIMIT;
    if (is_cut)
        g_string_truncate(block, (size_t)(g_strrstr_len(block->str, COMMENT_LIMIT, "\n") + 1 - block->str));
    size_t longest = 2;
    for (const char *at = block->str; (at = strchr(at, '`')); at += strspn(at, "`"))
        longest = MAX(longest, strspn(at, "`"));
    g_autofree char *fence = g_strnfill(longest + 1, '`');

    GString *text = g_string_new(NULL);
    g_autofree char *totals = describe_totals(preview);
    add_line(text, "**Refit: %s**", totals);
    add_estimate(text, preview);
    if (block->len)
        g_string_append_printf(text, "\n%sdiff\n%s%s\n", fence, block->str, fence);
    if (is_cut)
        add_line(text, "The rest is too long for a comment. `refitctl plan --cluster --diff` prints it all.");
    return g_string_free(text, false);
}
