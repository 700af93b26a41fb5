/* SPDX-License-Identifier: Apache-2.0 */
#pragma once

#include "common/util/base.h"

/* The one of the KNOWN strings that WORD is a slip for, or the start of; NULL if none is near. */
const char *spelling_closest(const char *word, const GPtrArray *known);
