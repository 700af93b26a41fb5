/* SPDX-License-Identifier: Apache-2.0 */
#include "ctl/cli/command_line.h"

#include "common/util/text.h"
#include "ctl/cli/spelling.h"

const Option OPTION_OUTPUT = {"output", "Print in this format", "FORMAT", 'o'};
const Option OPTION_JSON = {"json", "The same as -o json"};
const Option OPTION_KUBECONFIG = {"kubeconfig", "Credentials for the API server ($KUBECONFIG, or ~/.kube/config)",
                                  "FILE"};
const Option OPTION_CONTEXT = {"context", "The kubeconfig's context (its current one)", "NAME"};
const Option OPTION_NAMESPACE = {"namespace", "The coordinator's --namespace (refit-system)", "NAME", 'n'};
const Option OPTION_TARGET_NAMESPACE = {"target-namespace", "The coordinator's --target-namespace (refit-targets)",
                                        "NAME"};
const Option OPTION_HELP = {"help", "Show this text, or a command's own", NULL, 'h'};
const Option OPTION_VERSION = {"version", "Print the version"};

const Option *const COMMON_OPTIONS[] = {&OPTION_OUTPUT,  &OPTION_JSON,      &OPTION_KUBECONFIG,
                                        &OPTION_CONTEXT, &OPTION_NAMESPACE, &OPTION_TARGET_NAMESPACE,
                                        &OPTION_HELP,    &OPTION_VERSION,   NULL};

char *command_usage(const CtlCommand *command)
{
    return g_strjoin(" ", command->name, command->verb ?: command->arguments, command->verb ? command->arguments : NULL,
                     NULL);
}

GPtrArray *command_line_options(const CommandLine *line)
{
    GPtrArray *options = g_ptr_array_new();
    const Option *const *lists[] = {line->command ? line->command->options : NULL, COMMON_OPTIONS, line->host_options};
    for (size_t i = 0; i < G_N_ELEMENTS(lists); i++)
        OPTION_FOREACH (option, lists[i])
            g_ptr_array_add(options, (Option *)option);
    return options;
}

GStrv command_line_choices(const CommandLine *line, const Option *option)
{
    if (option != &OPTION_OUTPUT)
        return g_strdupv((GStrv)option->choices);
    g_autoptr(GPtrArray) more = array_new(g_free);
    array_add_strv(more, line->command ? line->command->formats : NULL);
    return strv_concat(STRV("json"), more);
}

/* Whether WORD gives OPTION. *RET_VALUE is the value that is joined to it, if any. */
static bool names_option(const char *word, const Option *option, const char **ret_value)
{
    bool is_long = word[1] == '-';
    if (is_long ? !g_str_has_prefix(word + 2, option->name) : word[1] != option->letter)
        return false;
    const char *rest = word + 2 + (is_long ? strlen(option->name) : 0);
    if (is_long && *rest && *rest != '=')
        return false;
    *ret_value = *rest ? rest + (*rest == '=') : NULL;
    return true;
}

/* Another command's option is found too, so that its value is not taken for an argument. */
static const Option *find_option(const GPtrArray *allowed, const char *word, const char **ret_value)
{
    ARRAY_FOREACH (const Option, option, allowed)
        if (names_option(word, option, ret_value))
            return option;
    COMMAND_FOREACH (command)
        OPTION_FOREACH (option, command->options)
            if (names_option(word, option, ret_value))
                return option;
    return NULL;
}

static char *unknown(const char *what, const char *word, const GPtrArray *known)
{
    g_autofree char *shown = text_printable(word, 80);
    const char *meant = spelling_closest(word, known);
    return meant ? g_strdup_printf("Unknown %s %s. Did you mean %s?", what, shown, meant)
                 : g_strdup_printf("Unknown %s %s", what, shown);
}

static char *unknown_option(const GPtrArray *allowed, const char *word)
{
    g_autoptr(GPtrArray) names = array_new(g_free);
    ARRAY_FOREACH (const Option, option, allowed)
        g_ptr_array_add(names, g_strconcat("--", option->name, NULL));
    /* What follows the name may be a password. */
    g_autofree char *name = g_strndup(word, strcspn(word, "="));
    return unknown("option", name, names);
}

static char *check_choice(const char *subject, const char *const *choices, const char *value)
{
    g_autofree char *all = choices ? g_strjoinv(", ", (GStrv)choices) : NULL;
    g_autofree char *shown = text_printable(value, 80);
    return !choices || g_strv_contains(choices, value)
               ? NULL
               : g_strdup_printf("%s takes %s%s, not \"%s\"", subject, choices[1] ? "one of " : "", all, shown);
}

static char *check_option(const CommandLine *line, GPtrArray *allowed, const Option *option, const char *value)
{
    g_autofree char *name = g_strconcat("--", option->name, NULL);
    g_auto(GStrv) choices = command_line_choices(line, option);
    /* `apply --cluster` must not be taken for an apply to this machine. */
    if (line->command && !g_ptr_array_find(allowed, option, NULL))
        return g_strdup_printf("%s does not go with %s", name, line->command->name);
    if (!option->value != !value)
        return g_strdup_printf(value ? "%s takes no value" : "%s needs a value", name);
    return value ? check_choice(name, (const char *const *)choices, value) : NULL;
}

/* ARRAY can be read as a vector of strings at any time. */
static void append_terminated(GPtrArray *array, const char *text)
{
    g_ptr_array_add(array, (char *)text);
    g_ptr_array_add(array, NULL);
    g_ptr_array_set_size(array, (int)array->len - 1);
}

static CommandLine *scan(const char *const *words, const Option *const *host_options, const CtlCommand *command)
{
    CommandLine *line = g_new(CommandLine, 1);
    *line = (CommandLine){host_options, command, g_ptr_array_new(), table_new(g_ptr_array_unref)};
    g_autoptr(GPtrArray) allowed = command_line_options(line);
    for (bool options_ended = false; *words; words++) {
        const char *word = *words;
        const char *value = NULL;
        if (options_ended || word[0] != '-' || !word[1]) {
            append_terminated(line->words, word);
            continue;
        }
        options_ended = str_equal(word, "--");
        const Option *option = options_ended ? NULL : find_option(allowed, word, &value);
        if (option && option->value && !value && words[1])
            value = *++words;
        if (!line->mistake && !options_ended)
            line->mistake = option ? check_option(line, allowed, option, value) : unknown_option(allowed, word);
        if (!option)
            continue;
        line->unfinished = option->value && !value ? option : NULL;
        if (!table_get(line->options, option->name))
            g_hash_table_insert(line->options, g_strdup(option->name), g_ptr_array_new());
        append_terminated(table_get(line->options, option->name), value ?: "");
    }
    return line;
}

CommandLine *command_line_parse(const char *const *words, const Option *const *host_options)
{
    g_autoptr(CommandLine) bare = scan(words, host_options, NULL);
    COMMAND_FOREACH (command) {
        if (!str_equal(command->name, array_element(bare->words, 0)) ||
            (command->verb && !str_equal(command->verb, array_element(bare->words, 1))))
            continue;
        CommandLine *line = scan(words, host_options, command);
        g_ptr_array_remove_range(line->words, 0, MIN(line->words->len, command->verb ? 2U : 1U));
        append_terminated(line->words, NULL);
        g_ptr_array_set_size(line->words, (int)line->words->len - 1);
        return line;
    }
    return g_steal_pointer(&bare);
}

void command_line_free(CommandLine *line)
{
    if (!line)
        return;
    g_ptr_array_unref(line->words);
    g_hash_table_unref(line->options);
    g_free(line->mistake);
    g_free(line);
}

static char *unknown_command(const char *first, const char *second)
{
    g_autoptr(GPtrArray) names = array_new(g_free);
    g_autoptr(GPtrArray) verbs = array_new(g_free);
    COMMAND_FOREACH (command) {
        g_ptr_array_add(names, g_strdup(command->name));
        if (str_equal(command->name, first))
            g_ptr_array_add(verbs, g_strjoin(" ", first, command->verb, NULL));
    }
    g_autofree char *both = g_strjoin(" ", first, second, NULL);
    g_autofree char *offered = text_join(verbs, " or ");
    return verbs->len ? g_strdup_printf("Unknown command %s. Did you mean %s?", both, offered)
                      : unknown("command", first, names);
}

char *command_line_check(const CommandLine *line)
{
    const CtlCommand *command = line->command;
    if (!command && line->words->len)
        return unknown_command(line->words->pdata[0], array_element(line->words, 1));
    if (line->mistake || !command)
        return g_strdup(line->mistake ?: "Name a command");
    g_autofree char *usage = command_usage(command);
    if (line->words->len < command->least || line->words->len > command->most)
        return g_strconcat("Usage: refitctl ", usage, NULL);
    return line->words->len ? check_choice(command->name, command->choices, line->words->pdata[0]) : NULL;
}
