/* SPDX-License-Identifier: Apache-2.0 */
#include "ctl/commands/completion.h"

#include <stdio.h>

#include "ctl/cli/command_line.h"
#include "ctl/cli/ctl.h"

/* Bash makes three words of --name=value, and replaces only the last. */
static GStrv without_equals_signs(const char *const *words)
{
    g_autoptr(GPtrArray) kept = g_ptr_array_new();
    STRV_FOREACH (word, words)
        if (!str_equal(word, "=") || !word_at[1])
            g_ptr_array_add(kept, (char *)(str_equal(word, "=") ? "" : word));
    return strv_concat(NULL, kept);
}

static void add_commands(GPtrArray *candidates, const GPtrArray *words)
{
    COMMAND_FOREACH (command) {
        bool is_named = words->len == 1 && str_equal(command->name, words->pdata[0]);
        const char *next = !words->len ? command->name : is_named ? command->verb : NULL;
        if (next && !array_has_string(candidates, next))
            g_ptr_array_add(candidates, g_strdup(next));
    }
}

static void add_options(GPtrArray *candidates, const CommandLine *line, const char *current)
{
    g_autoptr(GPtrArray) options = command_line_options(line);
    ARRAY_FOREACH (const Option, option, options) {
        g_auto(GStrv) choices = strchr(current, '=') ? command_line_choices(line, option) : NULL;
        g_ptr_array_add(candidates, g_strconcat("--", option->name, NULL));
        STRV_FOREACH (choice, choices)
            g_ptr_array_add(candidates, g_strconcat("--", option->name, "=", choice, NULL));
    }
}

void completion_answer(const char *const *words, const Option *const *host_options)
{
    g_auto(GStrv) before = without_equals_signs(*words ? words : STRV(""));
    g_autofree char *current = g_steal_pointer(&before[g_strv_length(before) - 1]);
    g_autoptr(CommandLine) line = command_line_parse((const char *const *)before, host_options);
    g_autoptr(GPtrArray) candidates = array_new(g_free);
    g_auto(GStrv) choices = line->unfinished ? command_line_choices(line, line->unfinished) : NULL;
    if (line->unfinished)
        array_add_strv(candidates, (const char *const *)choices);
    else if (current[0] == '-')
        add_options(candidates, line, current);
    else if (line->command)
        array_add_strv(candidates, line->words->len ? NULL : line->command->choices);
    else
        add_commands(candidates, line->words);
    ARRAY_FOREACH (const char, candidate, candidates)
        if (g_str_has_prefix(candidate, current))
            puts(candidate);
}

static const char BASH[] =
    "_refitctl() {\n"
    "    mapfile -t COMPREPLY < <(\"$1\" " COMPLETION_REQUEST " \"${COMP_WORDS[@]:1:COMP_CWORD}\" 2>/dev/null)\n"
    "}\n"
    "complete -o default -F _refitctl refitctl";

static const char ZSH[] =
    "_refitctl() {\n"
    "    local -a found=(${(f)\"$(\"$words[1]\" " COMPLETION_REQUEST " \"${(@)words[2,CURRENT]}\" 2>/dev/null)\"})\n"
    "    if (($#found)); then compadd -a found; else _files; fi\n"
    "}\n"
    "compdef _refitctl refitctl";

static const char FISH[] =
    "function __refitctl_complete\n"
    "    set -l current (commandline -ct)\n"
    "    refitctl " COMPLETION_REQUEST " (commandline -opc)[2..] \"$current\"\n"
    "end\n"
    "complete -c refitctl -f -n '__refitctl_complete | string length -q' -a '(__refitctl_complete)'";

static bool print_script(const Ctl *ctl, G_GNUC_UNUSED GError **error)
{
    puts(str_equal(ctl->arguments[0], "bash") ? BASH : str_equal(ctl->arguments[0], "zsh") ? ZSH : FISH);
    return true;
}

const CtlCommand COMMAND_COMPLETION = {
    .name = "completion",
    .arguments = "SHELL",
    .least = 1,
    .most = 1,
    .choices = STRV("bash", "zsh", "fish"),
    .summary = "Print the script with which bash, zsh or fish completes commands and options",
    .details = "The script asks refitctl each time, so it stays right after an upgrade.",
    .examples = STRV("source <(refitctl completion bash)", "refitctl completion fish | source"),
    .survives_invalid_settings = true,
    .run = print_script,
};
