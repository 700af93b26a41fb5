/* SPDX-License-Identifier: Apache-2.0 */
/* Text for a terminal. Whatever a node or a file says is printed with its control characters escaped. */
#pragma once

#include "common/util/json.h"

void print_line(const char *format, ...) G_GNUC_PRINTF(1, 2);
/* JSON is taken. Always returns true. */
bool print_json(Json *json);

/* Rows of equally many cells, in aligned columns. A NULL cell shows as "-". */
typedef GPtrArray Table;
#define table_row(table, ...)                                                                                          \
    table_add_row(table, (const char *[]){__VA_ARGS__}, G_N_ELEMENTS(((const char *[]){__VA_ARGS__})))
Table *table_start(void);
void table_add_row(Table *table, const char *const *cells, size_t count);
void table_append(const Table *table, GString *text);
void table_print(const Table *table);

/* Such as "45s", "12m" or "3h20m". */
char *format_duration(int64_t duration);
char *format_bar(size_t done, size_t total);
