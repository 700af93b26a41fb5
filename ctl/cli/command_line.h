/* SPDX-License-Identifier: Apache-2.0 */
/* refitctl's command line, in kubectl's manner: options go anywhere, as --name VALUE, --name=VALUE, -n VALUE or
 * -nVALUE. */
#pragma once

#include "ctl/cli/command.h"

/* Every command takes these. */
extern const Option OPTION_OUTPUT, OPTION_JSON, OPTION_KUBECONFIG, OPTION_CONTEXT, OPTION_NAMESPACE,
    OPTION_TARGET_NAMESPACE, OPTION_HELP, OPTION_VERSION;
extern const Option *const COMMON_OPTIONS[];

typedef struct {
    const Option *const *host_options; /* every command takes these too */
    const CtlCommand *command;         /* or NULL */
    GPtrArray *words;                  /* that are no option, less those that name the command; NULL follows them */
    GHashTable *options;               /* as in Ctl */
    const Option *unfinished;          /* the last word, if its value is missing */
    char *mistake;                     /* the first one in the options, or NULL */
} CommandLine;

/* The result borrows from WORDS. */
CommandLine *command_line_parse(const char *const *words, const Option *const *host_options);
void command_line_free(CommandLine *line);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(CommandLine, command_line_free)

/* Why the command cannot run, or NULL. */
char *command_line_check(const CommandLine *line);

/* The options that LINE may have, its command's first. */
GPtrArray *command_line_options(const CommandLine *line);

/* The values that OPTION takes in LINE, or NULL for any. */
GStrv command_line_choices(const CommandLine *line, const Option *option);

/* Such as "dpu install FILE". */
char *command_usage(const CtlCommand *command);
