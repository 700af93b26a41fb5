/* SPDX-License-Identifier: Apache-2.0 */
#include "agent/update/store/notices.h"

#include "agent/update/store/store.h"

/* Takes TEXT. */
static void add(GPtrArray *notices, char *text)
{
    g_autofree char *owned = text;
    if (notices->len > NOTICES_LIMIT || array_has_string(notices, text))
        return;
    g_ptr_array_add(notices, notices->len < NOTICES_LIMIT
                                 ? g_steal_pointer(&owned)
                                 : g_strdup("More paths are not listed here; all copies are in " STORE_DISPLACED "."));
}

void notices_add(GPtrArray *notices, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    add(notices, g_strdup_vprintf(format, arguments));
    va_end(arguments);
}

void notices_add_foreign(GPtrArray *notices, GPtrArray *foreign_changes, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    char *text = g_strdup_vprintf(format, arguments);
    va_end(arguments);
    add(foreign_changes, g_strdup(text));
    add(notices, text);
}
