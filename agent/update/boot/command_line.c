/* SPDX-License-Identifier: Apache-2.0 */
#include "agent/update/boot/command_line.h"

#include "common/config/config.h"

GPtrArray *command_line_split(const char *line)
{
    GPtrArray *words = kernel_arguments_split(line);
    ARRAY_FOREACH (char, word, words) {
        char *end = word;
        for (const char *at = word; *at; at++)
            if (*at != '"')
                *end++ = *at;
        *end = '\0';
    }
    return words;
}

char *command_line_join(const GPtrArray *words)
{
    return boot_edit_arguments("", (ArgumentChange){.new = words}, NULL);
}

static GPtrArray *unquote_all(const GPtrArray *list)
{
    g_autofree char *line = command_line_join(list);
    return command_line_split(line);
}

char *command_line_find_missing(const char *line, const GPtrArray *wanted)
{
    g_autoptr(GPtrArray) present = command_line_split(line);
    g_autoptr(GPtrArray) needed = unquote_all(wanted);
    size_t found = 0;
    ARRAY_FOREACH (const char, word, present)
        found += str_equal(word, array_element(needed, found));
    return g_strdup(array_element(needed, found));
}

bool command_line_has_all(const char *line, const GPtrArray *wanted)
{
    g_autofree char *missing = command_line_find_missing(line, wanted);
    return !missing;
}

void command_line_find_lost(const char *line, ArgumentChange change, GPtrArray *gone)
{
    g_autoptr(GPtrArray) remaining = command_line_split(line);
    g_autoptr(GPtrArray) old = unquote_all(change.old);
    g_autoptr(GPtrArray) new = unquote_all(change.new);
    unsigned index = 0;
    ARRAY_FOREACH (const char, word, old)
        if (g_ptr_array_find_with_equal_func(remaining, word, g_str_equal, &index))
            g_ptr_array_remove_index(remaining, index);

    ARRAY_FOREACH (const char, word, old)
        if (!array_has_string(remaining, word) && !array_has_string(new, word))
            g_ptr_array_add(gone, g_strdup(word));
}
