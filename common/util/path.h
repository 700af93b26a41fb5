/* SPDX-License-Identifier: Apache-2.0 */
/* Absolute paths, compared as text. */
#pragma once

#include "common/util/base.h"

/* Whether PATH is TOP, or lies below it. TOP may end in a slash. */
static inline bool path_is_within(const char *path, const char *top)
{
    size_t length = strlen(top);
    while (length && top[length - 1] == '/')
        length--;
    return strncmp(path, top, length) == 0 && (!path[length] || path[length] == '/');
}
