/* SPDX-License-Identifier: Apache-2.0 */
#include "ctl/output/output.h"

#include <stdio.h>

#include "common/util/text.h"

enum {
    LINE_LIMIT = 8192,
    CELL_LIMIT = 240,
    BAR_WIDTH = 24,
    MAX_COLUMNS = 12
};

void print_line(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    g_autofree char *raw = g_strdup_vprintf(format, arguments);
    va_end(arguments);
    g_autofree char *line = text_printable(raw, LINE_LIMIT);
    puts(line);
}

bool print_json(Json *json)
{
    g_autoptr(Json) owned = json;
    puts(json_format_pretty(owned));
    return true;
}

Table *table_start(void)
{
    return array_new(g_ptr_array_unref);
}

void table_add_row(Table *table, const char *const *cells, size_t count)
{
    GPtrArray *row = array_new(g_free);
    for (size_t i = 0; i < MIN(count, MAX_COLUMNS); i++)
        g_ptr_array_add(row, text_printable(str_empty(cells[i]) ? "-" : cells[i], CELL_LIMIT));
    g_ptr_array_add(table, row);
}

void table_append(const Table *table, GString *text)
{
    long widths[MAX_COLUMNS] = {0};
    ARRAY_FOREACH (const GPtrArray, row, table)
        ARRAY_FOREACH (const char, cell, row)
            widths[cell_index] = MAX(widths[cell_index], g_utf8_strlen(cell, -1));
    ARRAY_FOREACH (const GPtrArray, row, table) {
        ARRAY_FOREACH (const char, cell, row) {
            bool last = cell_index + 1 == row->len;
            g_string_append_printf(text, "%s%*s", cell,
                                   last ? 0 : (int)(widths[cell_index] - g_utf8_strlen(cell, -1) + 2), "");
        }
        g_string_append_c(text, '\n');
    }
}

void table_print(const Table *table)
{
    g_autoptr(GString) text = g_string_new(NULL);
    table_append(table, text);
    (void)fputs(text->str, stdout);
}

char *format_duration(int64_t duration)
{
    long seconds = MAX(0, duration / SECOND);
    return seconds < 120      ? g_strdup_printf("%lds", seconds)
           : seconds < 7200   ? g_strdup_printf("%ldm", seconds / 60)
           : seconds < 172800 ? g_strdup_printf("%ldh%ldm", seconds / 3600, seconds / 60 % 60)
                              : g_strdup_printf("%ldd", seconds / 86400);
}

char *format_bar(size_t done, size_t total)
{
    char *bar = g_strnfill(BAR_WIDTH + 2, '.');
    memset(bar + 1, '#', total ? MIN(done, total) * BAR_WIDTH / total : 0);
    bar[0] = '[';
    bar[BAR_WIDTH + 1] = ']';
    return bar;
}
