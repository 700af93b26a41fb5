/* SPDX-License-Identifier: Apache-2.0 */
#include "agent/update/os/extensions.h"

GPtrArray *extensions_look_up(const char *const *table, const char *name)
{
    GPtrArray *packages = array_new(g_free);
    STRV_FOREACH (row, table) {
        g_auto(GStrv) words = g_strsplit(row, " ", -1);
        if (str_equal(words[0], name))
            STRV_FOREACH (package, words + 1)
                g_ptr_array_add(packages, g_strdup(package));
    }
    if (!packages->len)
        g_ptr_array_add(packages, g_strdup(name));
    return packages;
}
