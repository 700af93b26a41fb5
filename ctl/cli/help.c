/* SPDX-License-Identifier: Apache-2.0 */
#include "ctl/cli/help.h"

#include <stdio.h>

static void print_options(const CommandLine *line, const char *title, const Option *const *options)
{
    if (options)
        printf("\n%s:\n", title);
    OPTION_FOREACH (option, options) {
        g_auto(GStrv) choices = command_line_choices(line, option);
        g_autofree char *value = choices ? g_strjoinv("|", choices) : g_strdup(option->value);
        g_autofree char *form = g_strjoin("=", option->name, value, NULL);
        if (option->letter)
            printf("  -%c, --%-28s %s\n", option->letter, form, option->help);
        else
            printf("  --%-32s %s\n", form, option->help);
    }
}

static void print_overview(const CommandLine *line)
{
    puts("Usage: refitctl COMMAND [ARGUMENT...] [OPTION...]\n\nCommands:");
    COMMAND_FOREACH (command) {
        g_autofree char *usage = command_usage(command);
        printf("  %-24s %s\n", usage, command->summary);
    }
    print_options(line, "Options of every command", COMMON_OPTIONS);
    print_options(line, "Options for work on a host", line->host_options);
    puts("\n'refitctl COMMAND --help' shows a command's own options, and examples.");
}

void help_print(const CommandLine *line)
{
    const CtlCommand *command = line->command;
    if (!command) {
        print_overview(line);
        return;
    }
    g_autofree char *usage = command_usage(command);
    printf("Usage: refitctl %s [OPTION...]\n\n%s.\n", usage, command->summary);
    if (command->details)
        printf("\n%s\n", command->details);
    puts("\nExamples:");
    STRV_FOREACH (example, command->examples)
        printf("  %s\n", example);
    print_options(line, "Options", command->options);
    print_options(line, "Options of every command", COMMON_OPTIONS);
    puts("\n'refitctl --help' shows the options for work on a host, such as --root.");
}
