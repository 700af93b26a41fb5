/* SPDX-License-Identifier: Apache-2.0 */
/* What a command of refitctl is given. */
#pragma once

#include "agent/update/host/settings.h"
#include "ctl/cli/command.h"

struct Ctl {
    const char *const *arguments; /* after the command's name */
    GHashTable *options;          /* by name, an array of the values given, with NULL after its end */
    const Host *host;
    AgentOptions agent; /* from the agent's file */
    const char *kubeconfig;
    const char *context;
    const char *namespace;
    const char *target_namespace;
    const char *format; /* of -o, or NULL */
    bool json;
};

/* Every value that OPTION was given, or NULL. */
static inline const char *const *ctl_list(const Ctl *ctl, const Option *option)
{
    const GPtrArray *values = table_get(ctl->options, option->name);
    return values ? (const char *const *)values->pdata : NULL;
}

/* The last one, or NULL. */
static inline const char *ctl_text(const Ctl *ctl, const Option *option)
{
    const char *last = NULL;
    STRV_FOREACH (value, ctl_list(ctl, option))
        last = value;
    return last;
}

static inline bool ctl_flag(const Ctl *ctl, const Option *option)
{
    return ctl_list(ctl, option) != NULL;
}

/* Says what is wrong with the command line, and ends the program with EXIT_USAGE. */
G_GNUC_NORETURN void ctl_usage_error(const char *format, ...) G_GNUC_PRINTF(1, 2);
