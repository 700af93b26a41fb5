/* SPDX-License-Identifier: Apache-2.0 */
/*
 * GRUB as Debian and Ubuntu set it up. grub.cfg is edited in place of running update-grub, which is slow, probes every
 * disk and cannot run offline. A file in /etc/default/grub.d makes later runs of it give the same arguments.
 */
#include "agent/update/boot/kernels.h"
#include "agent/update/boot/trial_boot.h"
#include "common/util/text.h"

#define CONFIG "/boot/grub/grub.cfg"
#define TRIAL_CONFIG "/boot/grub/refit-trial.cfg"
#define TRIAL_FLAG "/boot/grub/" TRIAL_BOOT_FLAG
#define ENVIRONMENT "/boot/grub/grubenv"
#define DEFAULTS_DIRECTORY "/etc/default/grub.d"
#define DEFAULTS DEFAULTS_DIRECTORY "/zz-refit.cfg"
#define CHOICE DEFAULTS_DIRECTORY "/zz-refit-kernel.cfg"

/* Sourced by update-grub, and by package scripts, which lack its functions. The ids are those of 10_linux. */
#define CHOICE_SCRIPT                                                                                                  \
    "# Written by Refit to choose the kernel.\n"                                                                       \
    "refit_type=%s\n"                                                                                                  \
    "refit_kernel=%s\n"                                                                                                \
    "if [ -e \"/boot/vmlinuz-$refit_kernel\" ] && command -v grub_get_device_id >/dev/null; then\n"                    \
    "    refit_id=$(grub_get_device_id \"$GRUB_DEVICE\")\n"                                                            \
    "    GRUB_DEFAULT=gnulinux-$refit_kernel-advanced-$refit_id\n"                                                     \
    "    case ${GRUB_DISABLE_SUBMENU:-} in\n"                                                                          \
    "    y | true) ;;\n"                                                                                               \
    "    *) GRUB_DEFAULT=\"gnulinux-advanced-$refit_id>$GRUB_DEFAULT\" ;;\n"                                           \
    "    esac\n"                                                                                                       \
    "fi\n"

static bool is_present(const Root *root)
{
    return root_exists(root, CONFIG);
}

/* GRUB puts double quotes back around a word that has a space. */
static char *spell(const char *word)
{
    g_autoptr(GString) bare = g_string_new(word);
    text_replace(bare, "\"", "");
    return text_is_word(bare->str, "-_.,:/=+@%^!", SIZE_MAX) ? g_strdup(bare->str)
                                                             : g_strconcat("'", bare->str, "'", NULL);
}

static GStrv read_lines(const Root *root, GError **error)
{
    g_autofree char *text = boot_read(root, CONFIG, error);
    g_autofree char *plain = text ? trial_boot_strip(text) : NULL;
    return plain ? g_strsplit(plain, "\n", -1) : NULL;
}

/* Pointers to the lines that boot this system normally: not its recovery entries, and not other systems on the disk. */
static GPtrArray *find_kernel_lines(GStrv lines, GError **error)
{
    g_autoptr(GPtrArray) found = g_ptr_array_new();
    bool ours = true;
    for (char **line = lines; line && *line; line++) {
        if (g_str_has_prefix(*line, "### BEGIN "))
            ours = strstr(*line, "/10_linux") != NULL;
        else if (ours && g_regex_match_simple("^\\s*linux(efi|16)?\\s", *line, G_REGEX_RAW, 0) &&
                 !g_regex_match_simple("\\s(single|recovery)(\\s|$)", *line, G_REGEX_RAW, 0))
            g_ptr_array_add(found, line);
    }
    if (lines && !found->len)
        error_set(error, ERROR_UNSUPPORTED, "kernelArguments: " CONFIG " has no linux line that Refit can edit");
    return found->len ? g_steal_pointer(&found) : NULL;
}

static char *read_arguments(const Root *root, GError **error)
{
    g_auto(GStrv) lines = read_lines(root, error);
    g_autoptr(GPtrArray) kernel_lines = find_kernel_lines(lines, error);
    return kernel_lines ? g_strdelimit(g_strdup(*(char **)kernel_lines->pdata[0]), "'", '"') : NULL;
}

static char *edited_config(const Root *root, ArgumentChange change, GError **error)
{
    g_auto(GStrv) lines = read_lines(root, error);
    g_autoptr(GPtrArray) kernel_lines = find_kernel_lines(lines, error);
    ARRAY_FOREACH (char *, line, kernel_lines)
        str_take(line, boot_edit_arguments(*line, change, spell));
    return kernel_lines ? g_strjoinv("\n", lines) : NULL;
}

/* The quoted id in CONFIG that starts with START, or NULL. */
static char *find_id(const char *config, const char *start)
{
    g_autofree char *opening = g_strconcat("'", start, NULL);
    const char *found = strstr(config, opening);
    return found ? g_strndup(found + 1, strcspn(found + 1, "'\n")) : NULL;
}

/* The value of `default` that makes CONFIG boot RELEASE. */
static char *name_entry(const char *config, const char *release, GError **error)
{
    g_autofree char *start = g_strconcat("gnulinux-", release, "-advanced-", NULL);
    g_autofree char *entry = find_id(config, start);
    g_autofree char *submenu = find_id(config, "gnulinux-advanced-");
    return entry ? g_strdup_printf("%s%s%s", submenu ?: "", submenu ? ">" : "", entry)
                 : fail_null(error, ERROR_NOT_IN_EFFECT, CONFIG " has no entry for the kernel %s", release);
}

static bool start_trial(const Root *root, Trial trial, Json *files, GError **error)
{
    g_auto(GStrv) lines = read_lines(root, error);
    g_autofree char *edited = lines ? edited_config(root, trial.arguments, error) : NULL;
    g_autofree char *entry = edited && trial.kernel ? name_entry(edited, trial.kernel, error) : NULL;
    if (!edited || (trial.kernel && !entry))
        return false;
    g_autofree char *selection = entry ? g_strdup_printf("\nset default='%s'\n", entry) : NULL;
    str_take(&edited, boot_edit_initramfs(edited, trial));
    g_autofree char *plain = g_strjoinv("\n", lines);
    g_autofree char *script = trial_boot_script(trial, "configfile \"${prefix}/refit-trial.cfg\"");
    json_set(files, TRIAL_CONFIG, json_text_take(g_strconcat(edited, selection, NULL)));
    if (!trial.efi_partition)
        json_set(files, TRIAL_FLAG, trial_boot_flag());
    json_set(files, CONFIG, json_text_take(g_strconcat(script, plain, NULL)));
    return true;
}

static bool end_trial(const Root *root, Json *files, GError **error)
{
    g_auto(GStrv) lines = read_lines(root, error);
    if (!lines)
        return false;
    json_set(files, CONFIG, json_text_take(g_strjoinv("\n", lines)));
    json_set(files, TRIAL_FLAG, json_flag(false));
    json_set(files, TRIAL_CONFIG, json_flag(false));
    return true;
}

static bool make_default(const Root *root, ArgumentChange change, Json *files, GError **error)
{
    Json *config = json_text_take(edited_config(root, change, error));
    if (!config)
        return false;
    g_autofree char *words = boot_edit_arguments("", (ArgumentChange){.new = change.new}, spell);
    g_autofree char *quoted = g_shell_quote(words);
    json_set(files, DEFAULTS,
             !*words ? json_flag(false)
                     : json_text_take(g_strdup_printf("# Written by Refit from spec.kernelArguments.\n"
                                                      "GRUB_CMDLINE_LINUX_DEFAULT=\"$GRUB_CMDLINE_LINUX_DEFAULT \"%s\n",
                                                      quoted)));
    json_set(files, CONFIG, config);
    return true;
}

static char *first_match(const char *pattern, const char *text)
{
    g_autoptr(GRegex) regex = g_regex_new(pattern, G_REGEX_RAW, 0, NULL);
    g_autoptr(GMatchInfo) match = NULL;
    return g_regex_match(regex, text, 0, &match) ? g_match_info_fetch(match, 1) : NULL;
}

static char *kernel_of_line(const char *line)
{
    return first_match("/vmlinuz-(\\S+)", line);
}

static char *first_kernel(GStrv lines)
{
    g_autoptr(GPtrArray) kernel_lines = find_kernel_lines(lines, NULL);
    return kernel_lines ? kernel_of_line(*(char **)kernel_lines->pdata[0]) : NULL;
}

/* The last one, since the header's first is for next_entry. */
static char **find_default_line(GStrv lines)
{
    char **found = NULL;
    for (char **line = lines; line && *line; line++)
        if (g_str_has_prefix(*line + strspn(*line, " \t"), "set default="))
            found = line;
    return found;
}

/* NULL if the default is an entry that Refit does not know. */
static char *default_kernel(const Root *root, GStrv lines)
{
    char **line = find_default_line(lines);
    g_autofree char *value = line ? g_shell_unquote(strchr(*line, '=') + 1, NULL) : NULL;
    if (str_equal(value, "${saved_entry}"))
        str_take(&value, root_read_setting(root, ENVIRONMENT, "saved_entry"));
    if (str_empty(value) || str_equal(value, "0") || g_str_has_prefix(value, "gnulinux-simple-"))
        return first_kernel(lines);
    return first_match("gnulinux-([^>]+)-advanced-[^>]*$", value) ?: first_match("with Linux (\\S+)$", value);
}

static bool read_choice(const Root *root, KernelChoice *ret_choice, GError **error)
{
    g_auto(GStrv) lines = read_lines(root, error);
    g_autofree char *type = root_read_setting(root, CHOICE, "refit_type");
    bool follows = !str_empty(type);
    *ret_choice = (KernelChoice){default_kernel(root, lines), follows ? g_steal_pointer(&type) : NULL,
                                 !follows && root_exists(root, CHOICE)};
    return lines != NULL;
}

/* Shell code that names the newest kernel of CHOICE's type. It skips newer ones that are installed now, but untried. */
static char *newest_kernel_script(const Root *root, KernelChoice choice)
{
    const char *filter = str_equal(choice.type, "realtime")    ? "'" KERNELS_REALTIME "'"
                         : str_equal(choice.type, "64k-pages") ? "'" KERNELS_64K_PAGES "'"
                                                               : "-v '" KERNELS_REALTIME "|" KERNELS_64K_PAGES "'";
    GString *script = g_string_new(NULL);
    g_string_printf(script, "$(ls -v /boot | sed -n 's/^vmlinuz-//p' | grep -E -v '" KERNELS_IGNORED "' | grep -E %s",
                    filter);
    g_autoptr(GPtrArray) releases = kernels_list(root, choice.type);
    ARRAY_FOREACH (const char, release, choice.release ? releases : NULL) {
        g_autofree char *quoted = g_shell_quote(release);
        if (kernels_is_newer(release, choice.release))
            g_string_append_printf(script, " | grep -F -x -v -e %s", quoted);
    }
    return g_string_free(g_string_append(script, " | tail -n 1)"), false);
}

static bool host_boots_first_entry(const Root *root)
{
    g_autofree char *setting = root_read_setting(root, "/etc/default/grub", "GRUB_DEFAULT");
    g_autoptr(GPtrArray) names = root_list(root, DEFAULTS_DIRECTORY);
    ARRAY_FOREACH (const char, name, names) {
        g_autofree char *path = g_build_filename(DEFAULTS_DIRECTORY, name, NULL);
        if (g_str_has_suffix(name, ".cfg") && !str_equal(path, CHOICE))
            str_take(&setting, root_read_setting(root, path, "GRUB_DEFAULT") ?: g_strdup(setting));
    }
    return str_empty(setting) || str_equal(setting, "0");
}

/* Whether the host's own settings come to the same as CHOICE, now and after later upgrades. */
static bool needs_no_script(const Root *root, KernelChoice choice, GStrv lines)
{
    g_autofree char *first = first_kernel(lines);
    return !choice.pinned &&
           (!choice.type || (str_equal(choice.type, KERNELS_DEFAULT_TYPE) && kernels_are_all_default(root))) &&
           str_equal(first, choice.release) && host_boots_first_entry(root);
}

static bool choose_kernel(const Root *root, KernelChoice choice, Json *files, GError **error)
{
    g_autofree char *config = boot_read(root, CONFIG, error);
    if (!config)
        return false;
    g_auto(GStrv) lines = g_strsplit(config, "\n", -1);
    g_autofree char *entry = NULL;
    if (needs_no_script(root, choice, lines)) {
        json_set(files, CHOICE, json_flag(false));
        entry = g_strdup("0");
    } else if (choice.pinned || choice.type) {
        g_autofree char *type = g_shell_quote(choice.pinned ? "" : choice.type);
        g_autofree char *kernel = choice.pinned ? g_shell_quote(choice.release) : newest_kernel_script(root, choice);
        json_set(files, CHOICE, json_text_take(g_strdup_printf(CHOICE_SCRIPT, type, kernel)));
        entry = choice.release ? name_entry(config, choice.release, NULL) : NULL;
    } else {
        json_set(files, CHOICE, json_flag(false));
    }

    char **line = entry ? find_default_line(lines) : NULL;
    if (line) {
        str_take(line, g_strdup_printf("%.*sset default=\"%s\"", (int)strspn(*line, " \t"), *line, entry));
        json_set(files, CONFIG, json_text_take(g_strjoinv("\n", lines)));
    }
    return true;
}

/* The words of a command after its name, as the kernel will see them. */
static char *words_after_command(const char *line, GError **error)
{
    g_auto(GStrv) words = NULL;
    if (!g_shell_parse_argv(line, NULL, &words, NULL))
        return fail_null(error, ERROR_UNSUPPORTED, CONFIG " has a line that Refit cannot read");
    for (char **word = words; *word; word++)
        if (strchr(*word, ' '))
            str_take(word, g_strconcat("\"", *word, "\"", NULL));
    return g_strjoinv(" ", words + 1);
}

static bool read_next_entry(const Root *root, BootEntry *ret_entry, GError **error)
{
    g_autofree char *config = boot_read(root, root_exists(root, TRIAL_CONFIG) ? TRIAL_CONFIG : CONFIG, error);
    g_auto(GStrv) lines = config ? g_strsplit(config, "\n", -1) : NULL;
    g_autoptr(GPtrArray) kernel_lines = find_kernel_lines(lines, error);
    if (!kernel_lines)
        return false;
    g_autofree char *release = default_kernel(root, lines);
    ARRAY_FOREACH (char *, line, release ? kernel_lines : NULL) {
        g_autofree char *kernel = kernel_of_line(*line);
        if (!str_equal(kernel, release))
            continue;
        g_autofree char *words = words_after_command(*line, error);
        if (!words)
            return false;
        size_t length = strcspn(words, " ");
        *ret_entry = (BootEntry){g_strndup(words, length), NULL, g_strdup(words + length), ENVIRONMENT};
        for (char **later = line; *later && !ret_entry->initramfs && (*later)[strspn(*later, " \t")] != '}'; later++)
            ret_entry->initramfs = first_match("^\\s*initrd(?:efi|16)?\\s+(.*)", *later);
        return true;
    }
    return fail(error, ERROR_UNSUPPORTED, "the default of " CONFIG " is an entry that Refit does not know");
}

const BootLoader BOOT_LOADER_GRUB = {.name = "grub",
                                     .config = CONFIG,
                                     .flag_place = "/boot/grub",
                                     .probe_tool = "grub-probe",
                                     .update_tool = "update-grub",
                                     .is_present = is_present,
                                     .read_arguments = read_arguments,
                                     .start_trial = start_trial,
                                     .end_trial = end_trial,
                                     .make_default = make_default,
                                     .read_choice = read_choice,
                                     .choose_kernel = choose_kernel,
                                     .read_next_entry = read_next_entry};
