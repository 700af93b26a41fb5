/* SPDX-License-Identifier: Apache-2.0 */
/*
 * A text that is stored as its difference from a sample. The objects of thousands of cards differ in little but their
 * names and times, so each then takes a tenth of the memory.
 */
#pragma once

#include "common/util/base.h"

typedef struct CompactText CompactText;

/* *SAMPLE is shared by texts that are alike. It starts as NULL, is kept up here, and is a GRefString that the caller
 * releases. With no SAMPLE, TEXT is stored as it is. */
CompactText *compact_text_new(const char *text, char **sample);
void compact_text_free(CompactText *compact);

/* NULL for NULL. */
char *compact_text_expand(const CompactText *compact);
