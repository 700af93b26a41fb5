/* SPDX-License-Identifier: Apache-2.0 */
/* Preloaded, appends each program's command line to the file ARGUMENTS_LOG. A look at /proc would miss short ones. */
#include <stdio.h>
#include <stdlib.h>

__attribute__((constructor)) static void log_arguments(int argc, char **argv)
{
    FILE *log = fopen(getenv("ARGUMENTS_LOG") ?: "", "a");
    if (!log)
        return;
    for (int i = 0; i < argc; i++)
        (void)fprintf(log, "%s%c", argv[i], i + 1 < argc ? ' ' : '\n');
    (void)fclose(log);
}
