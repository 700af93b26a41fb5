/* SPDX-License-Identifier: Apache-2.0 */
#pragma once

#include "common/util/base.h"

/* The string in KNOWN that WORD misspells or abbreviates; NULL if none is close. */
const char *spelling_closest(const char *word, const GPtrArray *known);
