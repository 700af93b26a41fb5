/* SPDX-License-Identifier: Apache-2.0 */
/* Boot Loader Specification entries under GRUB, as RHEL and Fedora set them up and as grubby would edit them. */
#include "agent/update/boot/command_line.h"
#include "agent/update/boot/kernels.h"
#include "agent/update/boot/trial_boot.h"

#define ENTRIES "/boot/loader/entries"
#define ENVIRONMENT "/boot/grub2/grubenv"
#define CONFIG "/boot/grub2/grub.cfg"
#define TRIAL "refit-trial"
#define KERNEL_CMDLINE "/etc/kernel/cmdline"
#define GRUB_DEFAULTS "/etc/default/grub"
#define MARK " # Written by Refit from spec.kernelArguments."
#define KERNEL_SETTINGS "/etc/sysconfig/kernel"
#define KERNEL_MARK " # Written by Refit to choose the kernel."
#define PIN "UPDATEDEFAULT=no"

static bool is_present(const Root *root)
{
    return root_exists(root, ENTRIES) && root_exists(root, ENVIRONMENT);
}

static char *entry_path(const char *id)
{
    return g_strdup_printf(ENTRIES "/%s.conf", id ?: "");
}

static bool has_line(const char *text, const char *pattern)
{
    return g_regex_match_simple(pattern, text, G_REGEX_RAW | G_REGEX_MULTILINE, 0);
}

static bool check_config(const Root *root, GError **error)
{
    g_autofree char *text = boot_read(root, CONFIG, NULL);
    g_autofree char *config = trial_boot_strip(text ?: "");
    if (!strstr(config, "blscfg") && has_line(config, "^[ \t]*linux(efi|16)?[ \t]"))
        return fail(error, ERROR_UNSUPPORTED,
                    CONFIG " does not read the boot entries; set GRUB_ENABLE_BLSCFG=true and run grub2-mkconfig");
    if (strstr(config, "set default=") && !has_line(config, "set default=\"?[$][{]?saved_entry"))
        return fail(error, ERROR_UNSUPPORTED,
                    CONFIG " does not boot saved_entry; set GRUB_DEFAULT=saved and run grub2-mkconfig");
    return true;
}

/* Without a saved default GRUB takes the first entry, which could be the trial, for good. */
static char *read_default_entry(const Root *root, GError **error)
{
    if (!check_config(root, error))
        return NULL;
    g_autofree char *saved = root_read_setting(root, ENVIRONMENT, "saved_entry");
    g_autofree char *path = entry_path(saved);
    return boot_read(root, path, NULL)
               ?: fail_null(error, ERROR_UNSUPPORTED,
                            "saved_entry in " ENVIRONMENT " names no entry; set one with grubby --set-default");
}

static char *read_arguments(const Root *root, GError **error)
{
    g_autofree char *entry = read_default_entry(root, error);
    g_auto(GStrv) lines = g_strsplit(entry ?: "", "\n", -1);
    STRV_FOREACH (line, lines)
        if (g_str_has_prefix(line, "options"))
            return g_strdup(line);
    return entry ? fail_null(error, ERROR_UNSUPPORTED, "kernelArguments: the default boot entry has no options line")
                 : NULL;
}

static Json *edited_entry(const char *entry, ArgumentChange change, bool as_trial)
{
    g_auto(GStrv) lines = g_strsplit(entry, "\n", -1);
    for (char **line = lines; *line; line++) {
        if (g_str_has_prefix(*line, "options"))
            str_take(line, boot_edit_arguments(*line, change, NULL));
        else if (as_trial && g_str_has_prefix(*line, "title "))
            str_take(line, g_strconcat(*line, " (Refit trial)", NULL));
        else if (as_trial && g_str_has_prefix(*line, "id "))
            str_take(line, g_strdup("id " TRIAL));
    }
    return json_text_take(g_strjoinv("\n", lines));
}

static char *kernel_of_entry(const Root *root, const char *id)
{
    g_autofree char *path = entry_path(id);
    g_autofree char *image = root_read_setting(root, path, "linux");
    const char *name = image ? g_strrstr(image, "vmlinuz-") : NULL;
    return name ? g_strdup(name + strlen("vmlinuz-")) : NULL;
}

/* The id of an entry that boots RELEASE; the default entry, if that does. */
static char *find_entry(const Root *root, const char *release, GError **error)
{
    g_autoptr(GPtrArray) ids = array_new(g_free);
    g_ptr_array_add(ids, root_read_setting(root, ENVIRONMENT, "saved_entry") ?: g_strdup(""));
    g_autoptr(GPtrArray) names = root_list(root, ENTRIES);
    ARRAY_FOREACH (const char, name, names)
        if (g_str_has_suffix(name, ".conf") && !str_equal(name, TRIAL ".conf"))
            g_ptr_array_add(ids, g_strndup(name, strlen(name) - strlen(".conf")));
    ARRAY_FOREACH (const char, id, ids) {
        g_autofree char *kernel = kernel_of_entry(root, id);
        if (str_equal(kernel, release))
            return g_strdup(id);
    }
    return fail_null(error, ERROR_NOT_IN_EFFECT, ENTRIES " has no entry for the kernel %s", release);
}

static bool set_variable(const Root *root, const char *name, const char *value, Json *files, GError **error)
{
    g_autofree char *environment = boot_read(root, ENVIRONMENT, error);
    if (environment)
        json_set(files, ENVIRONMENT, json_text_take(boot_edit_environment(environment, name, value)));
    return environment != NULL;
}

static char *read_entry_of(const Root *root, const char *release, GError **error)
{
    g_autofree char *id = find_entry(root, release, error);
    g_autofree char *path = entry_path(id);
    return id ? boot_read(root, path, error) : NULL;
}

static bool start_trial(const Root *root, Trial trial, Json *files, GError **error)
{
    g_autofree char *entry = trial.kernel ? read_entry_of(root, trial.kernel, error) : read_default_entry(root, error);
    if (!entry)
        return false;
    str_take(&entry, boot_edit_initramfs(entry, trial));
    json_set(files, ENTRIES "/" TRIAL ".conf", edited_entry(entry, trial.arguments, true));
    /* The stock script boots next_entry even if it cannot clear it. */
    if (!trial.efi_partition)
        return set_variable(root, "next_entry", TRIAL, files, error);

    g_autofree char *config = boot_read(root, CONFIG, error);
    if (!config)
        return false;
    g_autofree char *plain = trial_boot_strip(config);
    g_autofree char *script = trial_boot_script(trial, "set default=" TRIAL);
    json_set(files, CONFIG,
             json_text_take(g_strconcat(plain, g_str_has_suffix(plain, "\n") ? "" : "\n", script, NULL)));
    return true;
}

static bool end_trial(const Root *root, Json *files, GError **error)
{
    g_autofree char *environment = boot_read(root, ENVIRONMENT, error);
    if (environment && strstr(environment, "\nnext_entry=" TRIAL "\n"))
        json_set(files, ENVIRONMENT, json_text_take(boot_edit_environment(environment, "next_entry", NULL)));
    g_autofree char *config = boot_read(root, CONFIG, NULL);
    if (config)
        json_set(files, CONFIG, json_text_take(trial_boot_strip(config)));
    json_set(files, ENTRIES "/" TRIAL ".conf", json_flag(false));
    return environment != NULL;
}

/* Makes OURS, which may be NULL, the only line with MARK in the shell script at PATH, if the host has that. */
static void set_marked_line(const Root *root, const char *path, const char *mark, const char *ours, Json *files)
{
    g_autofree char *present = boot_read(root, path, NULL);
    if (present && (ours || strstr(present, mark)))
        json_set(files, path, json_text_take(boot_edit_marked_line(present, mark, ours)));
}

/* New kernels take their arguments from these two files. */
static void edit_templates(const Root *root, ArgumentChange change, Json *files)
{
    g_autofree char *cmdline = boot_read(root, KERNEL_CMDLINE, NULL);
    g_autofree char *edited = cmdline ? boot_edit_arguments(cmdline, change, NULL) : NULL;
    if (edited)
        json_set(files, KERNEL_CMDLINE, json_text_take(g_strconcat(edited, "\n", NULL)));

    g_autofree char *words = command_line_join(change.new);
    g_autofree char *quoted = g_shell_quote(words);
    g_autofree char *line = *words ? g_strconcat("GRUB_CMDLINE_LINUX=\"$GRUB_CMDLINE_LINUX \"", quoted, NULL) : NULL;
    set_marked_line(root, GRUB_DEFAULTS, MARK, line, files);
}

static bool make_default(const Root *root, ArgumentChange change, Json *files, GError **error)
{
    g_autoptr(GPtrArray) names = root_list(root, ENTRIES);
    ARRAY_FOREACH (const char, name, names) {
        if (!g_str_has_suffix(name, ".conf") || strstr(name, "-rescue") || str_equal(name, TRIAL ".conf"))
            continue;
        g_autofree char *path = g_build_filename(ENTRIES, name, NULL);
        g_autofree char *entry = boot_read(root, path, error);
        if (!entry)
            return false;
        json_set(files, path, edited_entry(entry, change, false));
    }
    edit_templates(root, change, files);
    return true;
}

static bool read_choice(const Root *root, KernelChoice *ret_choice, GError **error)
{
    g_autofree char *entry = read_default_entry(root, error);
    if (!entry)
        return false;
    g_autofree char *saved = root_read_setting(root, ENVIRONMENT, "saved_entry");
    g_autofree char *settings = boot_read(root, KERNEL_SETTINGS, NULL);
    bool pinned = settings && strstr(settings, PIN KERNEL_MARK);
    const char *ours =
        settings && !pinned && strstr(settings, KERNEL_MARK) ? g_strrstr(settings, "DEFAULTKERNEL=") : NULL;
    *ret_choice = (KernelChoice){kernel_of_entry(root, saved), ours ? g_strdup(kernels_type_of(ours)) : NULL, pinned};
    return true;
}

/* DEFAULTKERNEL names the package whose updates become the default. */
static bool choose_kernel(const Root *root, KernelChoice choice, Json *files, GError **error)
{
    const char *line = choice.pinned                         ? PIN
                       : str_equal(choice.type, "realtime")  ? "DEFAULTKERNEL=kernel-rt-core"
                       : str_equal(choice.type, "64k-pages") ? "DEFAULTKERNEL=kernel-64k-core"
                                                             : NULL;
    set_marked_line(root, KERNEL_SETTINGS, KERNEL_MARK, line, files);
    g_autofree char *id = choice.release ? find_entry(root, choice.release, error) : NULL;
    return !choice.release || (id && set_variable(root, "saved_entry", id, files, error));
}

/* The values of every line of ENTRY that has KEY, joined. */
static char *entry_value(const char *entry, const char *key)
{
    GString *value = g_string_new(NULL);
    g_auto(GStrv) lines = g_strsplit(entry, "\n", -1);
    STRV_FOREACH (line, lines)
        if (g_str_has_prefix(line, key) && g_ascii_isspace(line[strlen(key)]))
            g_string_append(value, line + strlen(key));
    return g_strstrip(g_string_free(value, false));
}

static bool read_next_entry(const Root *root, BootEntry *ret_entry, GError **error)
{
    g_autofree char *entry = boot_read(root, ENTRIES "/" TRIAL ".conf", NULL) ?: read_default_entry(root, error);
    if (entry)
        *ret_entry = (BootEntry){entry_value(entry, "linux"), entry_value(entry, "initrd"),
                                 entry_value(entry, "options"), ENVIRONMENT};
    return entry != NULL;
}

const BootLoader BOOT_LOADER_BLS = {.name = "bls",
                                    .config = CONFIG,
                                    .flag_place = ENVIRONMENT,
                                    .probe_tool = "grub2-probe",
                                    .boots_uncleared_flag = true,
                                    .templates = STRV(KERNEL_CMDLINE, GRUB_DEFAULTS),
                                    .kernel_settings = KERNEL_SETTINGS,
                                    .is_present = is_present,
                                    .read_arguments = read_arguments,
                                    .start_trial = start_trial,
                                    .end_trial = end_trial,
                                    .make_default = make_default,
                                    .read_choice = read_choice,
                                    .choose_kernel = choose_kernel,
                                    .read_next_entry = read_next_entry};
