/* SPDX-License-Identifier: Apache-2.0 */
#include "ctl/cli/ctl.h"

#include "common/util/program.h"

void ctl_usage_error(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    char *mistake = g_strdup_vprintf(format, arguments);
    va_end(arguments);
    int status = program_usage_error("%s", mistake);
    g_free(mistake);
    exit(status);
}
