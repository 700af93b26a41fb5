/* SPDX-License-Identifier: Apache-2.0 */
#pragma once

#include "common/util/base.h"

#define TEXT_DIFF_LIMIT MIB

/* Adds lines that start with "-" or "+" to LINES, and around each change CONTEXT lines that start with a space. For
 * what is binary or large it adds a remark instead. NULL is the empty text. */
void text_diff(GPtrArray *lines, GBytes *before, GBytes *after, size_t context);
