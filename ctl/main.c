/* SPDX-License-Identifier: Apache-2.0 */
#include <stdio.h>

#include "common/util/program.h"
#include "coordinator/model/fleet.h"
#include "ctl/cli/ctl.h"
#include "ctl/cli/help.h"
#include "ctl/commands/completion.h"

/* The agent's own options, as an array of Option that NULL ends. */
static GPtrArray *describe_entries(const GOptionEntry *entries)
{
    GPtrArray *options = array_new(g_free);
    for (const GOptionEntry *entry = entries; entry->long_name; entry++) {
        Option option = {entry->long_name, entry->description, entry->arg_description};
        g_ptr_array_add(options, g_memdup(&option, sizeof option));
    }
    g_ptr_array_add(options, NULL);
    return options;
}

/* Sets the process up, and has ENTRIES store their values. */
static void start(const Ctl *ctl, const Option *const *host_options, const GOptionEntry *entries)
{
    g_autoptr(GPtrArray) words = array_new(g_free);
    g_ptr_array_add(words, g_strdup("refitctl"));
    OPTION_FOREACH (option, host_options)
        STRV_FOREACH (value, ctl_list(ctl, option))
            g_ptr_array_add(words, g_strconcat("--", option->name, option->value ? "=" : NULL, value, NULL));
    if (ctl_flag(ctl, &OPTION_VERSION))
        g_ptr_array_add(words, g_strdup("--version"));
    int count = (int)words->len;
    g_ptr_array_add(words, NULL);
    g_autofree char **vector = g_memdup(words->pdata, words->len * sizeof(char *));
    program_start("refitctl", NULL, NULL, (const GOptionEntry *const[]){entries, NULL}, &count, &vector);
}

static int run(const CtlCommand *command, Ctl *ctl, HostOptions *host_options)
{
    g_autoptr(GError) error = NULL;
    if (command->survives_invalid_settings)
        settings_load_if_valid(host_options, &ctl->agent);
    else if (!settings_load(host_options, &ctl->agent, &error))
        return program_failure(error);
    g_autoptr(Json) settings = host_options_to_json(host_options, &error);
    if (!settings)
        return program_usage_error("%s", error->message);
    g_autoptr(Host) host = host_new(settings, &error);
    ctl->host = host;
    bool succeeded = host && command->run(ctl, &error);
    if (fflush(stdout) != 0 && succeeded && errno != EPIPE)
        succeeded = fail_errno(&error, "cannot write the output");
    return error ? program_failure(error) : succeeded ? EXIT_SUCCESS : EXIT_FAILURE;
}

/* For a word such as `dpu`, which starts the names of commands. Returns whether it does. */
static bool print_help_of_verbs(const CommandLine *line)
{
    CommandLine each = *line;
    COMMAND_FOREACH (command) {
        if (!str_equal(command->name, line->words->pdata[0]))
            continue;
        if (each.command)
            putchar('\n');
        each.command = command;
        help_print(&each);
    }
    return each.command != NULL;
}

int main(int argc, char **argv)
{
    g_auto(HostOptions) host_options = {0};
    g_autofree GOptionEntry *entries = host_options_entries(&host_options);
    g_autoptr(GPtrArray) described = describe_entries(entries);
    const Option *const *options = (const Option *const *)described->pdata;
    const char *const *words = (const char *const *)argv + (argc > 0);
    if (str_equal(words[0], COMPLETION_REQUEST)) {
        completion_answer(words + 1, options);
        return EXIT_SUCCESS;
    }

    bool asks_for_help = str_equal(words[0], "help");
    g_autoptr(CommandLine) line = command_line_parse(words + asks_for_help, options);
    Ctl ctl = {.arguments = (const char *const *)line->words->pdata, .options = line->options};
    start(&ctl, options, entries);
    if ((asks_for_help || ctl_flag(&ctl, &OPTION_HELP)) && (line->command || !line->words->len)) {
        help_print(line);
        return EXIT_SUCCESS;
    }
    if ((asks_for_help || ctl_flag(&ctl, &OPTION_HELP)) && line->words->len == 1 && print_help_of_verbs(line))
        return EXIT_SUCCESS;
    g_autofree char *mistake = command_line_check(line);
    if (mistake)
        return program_usage_error("%s", mistake);

    ctl.kubeconfig = ctl_text(&ctl, &OPTION_KUBECONFIG);
    ctl.context = ctl_text(&ctl, &OPTION_CONTEXT);
    ctl.namespace = ctl_text(&ctl, &OPTION_NAMESPACE) ?: DEFAULT_NAMESPACE;
    ctl.target_namespace = ctl_text(&ctl, &OPTION_TARGET_NAMESPACE) ?: DEFAULT_TARGET_NAMESPACE;
    ctl.format = ctl_flag(&ctl, &OPTION_JSON) ? "json" : ctl_text(&ctl, &OPTION_OUTPUT);
    ctl.json = str_equal(ctl.format, "json");
    int status = run(line->command, &ctl, &host_options);
    agent_options_done(&ctl.agent);
    return status;
}
