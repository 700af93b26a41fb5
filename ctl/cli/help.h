/* SPDX-License-Identifier: Apache-2.0 */
#pragma once

#include "ctl/cli/command_line.h"

/* The help of LINE's command, or with none, of the program. */
void help_print(const CommandLine *line);
