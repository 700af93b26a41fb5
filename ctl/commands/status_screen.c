/* SPDX-License-Identifier: Apache-2.0 */
#include "ctl/commands/status_screen.h"

#include "common/util/text.h"
#include "ctl/output/output.h"

enum {
    SHORT_NAME = 8,
    NAMED_NODES = 3,
    FRAME_LINES = 6 /* the totals, the age, two gaps, the last hint and the shell's prompt */
};

/* The nodes with one standing and one reason. */
typedef struct {
    Standing standing;
    const char *code;
    GPtrArray *nodes;
} Cause;

static const Standing BY_URGENCY[] = {STANDING_FAILED, STANDING_BLOCKED,   STANDING_UPDATING,
                                      STANDING_QUEUED, STANDING_UNMANAGED, STANDING_UPDATED};

static void cause_free(Cause *cause)
{
    g_ptr_array_unref(cause->nodes);
    g_free(cause);
}

static int urgency_of(Standing standing)
{
    int place = 0;
    while (BY_URGENCY[place] != standing)
        place++;
    return place;
}

static int compare_causes(const void *first, const void *second)
{
    const Cause *a = *(const Cause *const *)first, *b = *(const Cause *const *)second;
    return (urgency_of(a->standing) - urgency_of(b->standing)) ?: ((int)b->nodes->len - (int)a->nodes->len) ?: strcmp(a->code, b->code);
}

static GPtrArray *list_causes(const GPtrArray *nodes)
{
    GPtrArray *causes = array_new(cause_free);
    g_autoptr(GHashTable) by_key = table_new(NULL);
    ARRAY_FOREACH (ViewNode, node, nodes) {
        const OverviewRow *row = node->row;
        /* An unmanaged node holds up the pool that selects it, and an updated one that is out takes up its budget. */
        if (row->standing == STANDING_UNMANAGED ? !row->pool : row->standing == STANDING_UPDATED && !row->code)
            continue;
        g_autofree char *key = g_strconcat(standing_name(row->standing), row->code, NULL);
        Cause *cause = table_get(by_key, key);
        if (!cause) {
            g_ptr_array_add(causes, cause = g_new(Cause, 1));
            *cause = (Cause){row->standing, row->code ?: "", g_ptr_array_new()};
            g_hash_table_insert(by_key, g_steal_pointer(&key), cause);
        }
        g_ptr_array_add(cause->nodes, node);
    }
    g_ptr_array_sort(causes, compare_causes);
    return causes;
}

static char *describe_totals(const GPtrArray *nodes)
{
    GString *text = g_string_new(NULL);
    g_string_printf(text, "%u node%s", nodes->len, nodes->len == 1 ? "" : "s");
    const char *separator = ": ";
    for (Standing standing = 0; STANDING_NAMES[standing]; standing++) {
        size_t count = 0;
        ARRAY_FOREACH (const ViewNode, node, nodes)
            count += node->row->standing == standing;
        g_autofree char *word = g_ascii_strdown(standing_name(standing), -1);
        if (count)
            g_string_append_printf(text, "%s%zu %s", separator, count, word);
        separator = count ? ", " : separator;
    }
    return g_string_free(g_string_append_c(text, '.'), false);
}

/* The rows of TABLE, each followed by the one of NOTES at its place, unless that is empty. */
static void append_with_notes(GString *text, const Table *table, const GPtrArray *notes)
{
    g_autoptr(GString) aligned = g_string_new(NULL);
    table_append(table, aligned);
    g_auto(GStrv) lines = g_strsplit(aligned->str, "\n", -1);
    ARRAY_FOREACH (const char, note, notes) {
        g_autofree char *printable = text_printable(note, MAX_REASON_LENGTH);
        g_string_append_printf(text, *note ? "%s\n  %s\n" : "%s\n%s", lines[note_index], printable);
    }
}

static bool is_finished(const OverviewGroup *group)
{
    return !group->note && g_strv_contains(STRV("Updated", "Empty"), group->state ?: "");
}

/* Where not all fit in ROOM lines, those that need attention come first. Returns how many lines it took. */
static size_t append_groups(GString *text, const GPtrArray *groups, size_t room)
{
    size_t needed = 0;
    ARRAY_FOREACH (const OverviewGroup, group, groups)
        needed += 1 + (group->note != NULL);
    g_autoptr(GHashTable) shown = g_hash_table_new(NULL, NULL);
    size_t used = needed > room, busy_left_out = 0;
    for (int finished = 0; finished < 2; finished++) {
        ARRAY_FOREACH (OverviewGroup, group, groups) {
            size_t lines = 1 + (group->note != NULL);
            if (is_finished(group) == finished && used + lines <= room && g_hash_table_add(shown, group))
                used += lines;
            else
                busy_left_out += !finished && !is_finished(group);
        }
    }

    g_autoptr(GPtrArray) table = table_start();
    g_autoptr(GPtrArray) notes = g_ptr_array_new();
    ARRAY_FOREACH (const OverviewGroup, group, groups) {
        if (!g_hash_table_contains(shown, group))
            continue;
        g_autofree char *label = view_label(group);
        g_autofree char *bar = format_bar((size_t)group->updated, (size_t)group->total);
        g_autofree char *count = g_strdup_printf("%s %jd/%jd %s", bar, (intmax_t)group->updated, (intmax_t)group->total,
                                                 group->namespace ? "cards" : "nodes");
        g_autofree char *time = format_duration(group->time_left);
        g_autofree char *left = group->time_left ? g_strconcat("about ", time, " left", NULL) : NULL;
        table_row(table, label, group->state, count, left ?: group->images);
        g_ptr_array_add(notes, (char *)(group->note ?: ""));
    }
    append_with_notes(text, table, notes);
    if (needed > room)
        g_string_append_printf(text, "%zu more pools and DPUSets, of which %zu are not updated.\n",
                               groups->len - table_size(shown), busy_left_out);
    return used;
}

static char *describe_detail(const OverviewRow *row)
{
    GString *text = g_string_new(table_size(row->card_phases) ? NULL : row->message);
    MAP_FOREACH (const char, serial, phase, row->card_phases)
        g_string_append_printf(text, "%s%s=%s", text->len ? " " : "", serial, phase);
    return g_string_free(text, false);
}

/* The one that has waited longest, which is the likeliest to be stuck. */
static const ViewNode *example_of(const Cause *cause)
{
    const ViewNode *example = cause->nodes->pdata[0];
    ARRAY_FOREACH (const ViewNode, node, cause->nodes)
        if (node->since && (!example->since || node->since < example->since))
            example = node;
    return example;
}

static char *name_nodes(const Cause *cause, const ViewNode *example, int64_t now)
{
    GString *text = g_string_new(example->name);
    g_autofree char *age = format_duration(now - example->since);
    if (now && example->since && cause->standing != STANDING_UPDATED)
        g_string_append_printf(text, " (%s)", age);
    unsigned named = 1;
    ARRAY_FOREACH (const ViewNode, node, cause->nodes)
        if (node != example && named < NAMED_NODES && ++named)
            g_string_append_printf(text, ", %s", node->name);
    if (named < cause->nodes->len)
        g_string_append_printf(text, " and %u more", cause->nodes->len - named);
    return g_string_free(text, false);
}

static char *explain_cause(const Cause *cause, const ViewNode *example)
{
    g_autofree char *detail = describe_detail(example->row);
    bool differs = false;
    ARRAY_FOREACH (const ViewNode, node, cause->nodes)
        differs |= !str_equal(node->row->message, example->row->message) || table_size(node->row->card_phases);
    return *detail && differs && cause->nodes->len > 1 ? g_strconcat(example->name, ": ", detail, NULL)
                                                       : g_steal_pointer(&detail);
}

/* Each cause gets a line, and the most urgent a second one with their message, as far as ROOM goes. */
static void append_causes(GString *text, const GPtrArray *causes, size_t room, int64_t now)
{
    size_t shown = causes->len <= room ? causes->len : room - 1;
    size_t spare = room - MIN(causes->len, room);
    g_autoptr(GPtrArray) table = table_start();
    g_autoptr(GPtrArray) notes = array_new(g_free);
    for (size_t i = 0; i < shown; i++) {
        const Cause *cause = causes->pdata[i];
        const ViewNode *example = example_of(cause);
        g_autofree char *count = g_strdup_printf("%u", cause->nodes->len);
        g_autofree char *names = name_nodes(cause, example, now);
        char *note = spare ? explain_cause(cause, example) : g_strdup("");
        spare -= *note != '\0';
        table_row(table, standing_name(cause->standing), cause->code, count, names);
        g_ptr_array_add(notes, note);
    }
    append_with_notes(text, table, notes);
    if (shown < causes->len)
        g_string_append_printf(text, "%zu more causes.\n", causes->len - shown);
}

static char *cut_lines(const char *text, size_t width)
{
    g_auto(GStrv) lines = g_strsplit(text, "\n", -1);
    for (char **line = lines; *line; line++)
        if ((size_t)g_utf8_strlen(*line, -1) > width)
            memcpy(g_utf8_offset_to_pointer(*line, (long)(width - strlen("..."))), "...", sizeof "...");
    return g_strjoinv("\n", lines);
}

static GString *start(const Screen *screen)
{
    g_autofree char *totals = describe_totals(screen->nodes);
    GString *text = g_string_new(NULL);
    g_string_printf(text, "%s\n%s\n%s", totals, screen->age, screen->groups->len ? "\n" : "");
    return text;
}

char *screen_summarise(const Screen *screen)
{
    g_autoptr(GString) text = start(screen);
    g_autoptr(GPtrArray) causes = list_causes(screen->nodes);
    size_t room = screen->height - FRAME_LINES;
    room -= append_groups(text, screen->groups, room - MIN(2 * (size_t)causes->len, 2 * room / 3));
    if (causes->len) {
        append_causes(g_string_append_c(text, '\n'), causes, room, screen->now);
        g_string_append(text, "refitctl why NAME says more, and --all lists every node.\n");
    }
    return cut_lines(text->str, screen->width);
}

char *screen_list_all(const Screen *screen)
{
    GString *text = start(screen);
    append_groups(text, screen->groups, SIZE_MAX);
    g_autoptr(GPtrArray) table = table_start();
    table_row(table, "NODE", "POOL", "STATE", "CONFIG", "CARDS", "STANDING", "DETAIL");
    ARRAY_FOREACH (const ViewNode, node, screen->nodes) {
        const OverviewRow *row = node->row;
        /* A rendered name is told from the others by the start of its digest. */
        const char *config = row->current_config;
        g_autofree char *short_config = config && g_str_has_prefix(config, "rendered-")
                                            ? g_strndup(strrchr(config, '-') + 1, SHORT_NAME)
                                            : g_strdup(config);
        g_autofree char *detail = describe_detail(row);
        const char *separator = !row->code || !*detail ? "" : table_size(row->card_phases) ? " " : ": ";
        g_autofree char *verdict = g_strconcat(row->code ?: "", separator, detail, NULL);
        table_row(table, node->name, row->pool, row->state, short_config, row->cards, standing_name(row->standing),
                  verdict);
    }
    table_append(table, g_string_append_c(text, '\n'));
    return g_string_free(text, false);
}
