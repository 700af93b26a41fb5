/* SPDX-License-Identifier: Apache-2.0 */
/* Compares kernel arguments as the kernel reads them, to which foo="a b" and "foo=a b" are the same. */
#pragma once

#include "agent/update/boot/loader.h"

/* The arguments in LINE, without their quotes. */
GPtrArray *command_line_split(const char *line);
char *command_line_join(const GPtrArray *words);

/* The first of WANTED that LINE lacks, given that order and repeats count; NULL if it has them all. */
char *command_line_find_missing(const char *line, const GPtrArray *wanted);
bool command_line_has_all(const char *line, const GPtrArray *wanted);

/* Adds to GONE the old words that CHANGE takes off LINE. A word that the host also has by itself is not among them. */
void command_line_find_lost(const char *line, ArgumentChange change, GPtrArray *gone);
