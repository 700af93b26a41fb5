/* SPDX-License-Identifier: Apache-2.0 */
#include "agent/update/plan/path_rules.h"

#include <sys/stat.h>

#include "agent/update/boot/loaders.h"
#include "agent/update/files/units.h"
#include "agent/update/plan/node_units.h"
#include "agent/update/plan/sysctl_config.h"
#include "common/util/path.h"

typedef struct {
    const char *path; /* a file, or with a final slash all that is below a directory */
    const char *run;  /* a command that builds something from these files. No boot runs it. */
    const char *reload;
    const char *restart[2]; /* the second name is another distribution's for the same unit */
    const char *note;       /* what the plan adds, where the effect is less than one might expect */
    bool takes_file;        /* the command gets the file's path, and does not run for a file that goes */
    bool starts;            /* the unit also runs if it does not now */
    bool restarts_runtimes;
    bool drain;
    bool reboot;
    /* Whether the rule really puts this change in effect on this host. The command or the unit must exist too. */
    bool (*holds)(Plan *plan, const Wanted *wanted);
    /* Why the file's reader will pass it over, or NULL. */
    const char *(*flaw)(const Wanted *wanted);
} BuiltIn;

static bool has_line(const char *text, const char *pattern)
{
    return text && g_regex_match_simple(pattern, text, G_REGEX_MULTILINE | G_REGEX_RAW, 0);
}

/* containerd reads a registry's hosts at each pull, but only if its own config points there. */
static bool containerd_reads_hosts(Plan *plan, const Wanted *wanted)
{
    g_autofree char *config = tree_read_planned(plan->tree, "/etc/containerd/config.toml");
    return has_line(config, "^\\s*config_path\\s*=.*/etc/containerd/certs\\.d");
}

/* After `-e 2` only a reboot changes the kernel's rules. Without a `-D`, loading does not replace them. */
static bool audit_is_mutable(Plan *plan, const Wanted *wanted)
{
    const char *locks = "^\\s*-e\\s*2\\b";
    const Host *host = plan->host;
    g_autofree char *loaded = root_read_text(host->root, "/etc/audit/audit.rules");
    g_autoptr(GPtrArray) files = tree_list_planned(plan->tree, "/etc/audit/rules.d");
    bool replaces = false;
    ARRAY_FOREACH (const char, file, files) {
        g_autofree char *path = g_build_filename("/etc/audit/rules.d", file, NULL);
        g_autofree char *text = g_str_has_suffix(file, ".rules") ? tree_read_planned(plan->tree, path) : NULL;
        if (has_line(text, locks))
            return false;
        replaces |= has_line(text, "^\\s*-D\\s*$");
    }
    if (!replaces)
        return false;
    if (host->root->offline && !runner_is_named(&host->runner, "auditctl"))
        return !has_line(loaded, locks);
    g_autofree char *status = NULL;
    return host_run(host, STRV("auditctl", "-s"), MINUTE, &status, NULL) && has_line(status, "^enabled [01]$");
}

/* The lines of a tmpfiles.d file that only a boot carries out, and those that write to the kernel. */
static GPtrArray *tmpfiles_boot_lines(const char *text)
{
    GPtrArray *found = array_new(g_free);
    g_auto(GStrv) lines = g_strsplit(text ?: "", "\n", -1);
    for (char **line = lines; *line; line++)
        if (has_line(g_strstrip(*line), "^([rR]|[^#\\s]+!|[wfF]\\S*\\s+[\"']?/(sys|proc)/)"))
            g_ptr_array_add(found, g_strdup(*line));
    return found;
}

/* What is written to the kernel can take devices from pods, and only a boot takes it back. */
static bool tmpfiles_need_no_boot(Plan *plan, const Wanted *wanted)
{
    g_autofree char *old_text = root_read_text(plan->host->root, wanted->path);
    g_autofree char *new_text = tree_read_planned(plan->tree, wanted->path);
    g_autoptr(GPtrArray) old_lines = tmpfiles_boot_lines(old_text);
    g_autoptr(GPtrArray) new_lines = tmpfiles_boot_lines(new_text);
    return array_strings_equal(old_lines, new_lines);
}

static bool has_debian_grub(Plan *plan, const Wanted *wanted)
{
    return loaders_find(plan->host->root) == &BOOT_LOADER_GRUB;
}

static const char *name_flaw(const Wanted *wanted)
{
    const char *name = strrchr(wanted->path, '/');
    return strchr(name, '.') || g_str_has_suffix(name, "~") ? "its name has a dot or ends in ~" : NULL;
}

static const char *owner_flaw(const Wanted *wanted)
{
    return wanted->entry.uid != geteuid() || (wanted->entry.mode & (S_IWGRP | S_IWOTH))
               ? "a user other than root can write it"
               : NULL;
}

/* Debian's cron minds the name, and cronie the mode. */
static const char *cron_table_flaw(const Wanted *wanted)
{
    return owner_flaw(wanted) ?: wanted->entry.mode & 0111 ? "it is executable" : name_flaw(wanted);
}

static const char *cron_script_flaw(const Wanted *wanted)
{
    return wanted->entry.mode & 0111 ? name_flaw(wanted) : "it is not executable";
}

#define CHRONY                                                                                                         \
    {                                                                                                                  \
        "chrony.service", "chronyd.service"                                                                            \
    }

#define MODULES .restart = {"systemd-modules-load.service"}, .starts = true, .note = "no module is unloaded"
#define GRUB .run = "update-grub", .reboot = true, .note = "this gets no trial boot", .holds = has_debian_grub
#define AT_LOGIN "new logins see it, and services do not"

static const BuiltIn built_ins[] = {
    {.path = "/var/lib/kubelet/config.json"},
    {.path = "/etc/kubernetes/kubelet-ca.crt"},
    {.path = "/etc/nmstate/openshift/"},
    {.path = "/etc/containerd/certs.d/", .holds = containerd_reads_hosts},
    {.path = "/etc/containers/policy.json", .reload = "crio.service"},
    {.path = "/etc/containers/registries.d/", .reload = "crio.service"},
    {.path = "/etc/containers/registries.conf", .reload = "crio.service", .drain = true},
    {.path = "/etc/crio/policies/", .reload = "crio.service"},
    {.path = "/etc/machine-config-daemon/no-reboot/containers-gpg.pub", .reload = "crio.service"},
    {.path = "/etc/kubernetes/credential-providers/", .restart = {"kubelet.service"}},
    {.path = "/etc/systemd/system/kubelet.service.d/40-kubelet-crio-image-credential-provider.conf",
     .restart = {"kubelet.service"}},
    {.path = "/etc/systemd/system/zincati.service.d/50-refit.conf", .restart = {"zincati.service"}},
    {.path = "/etc/systemd/system/bootc-fetch-apply-updates.service.d/50-refit.conf",
     .restart = {"bootc-fetch-apply-updates.service"}},
    {.path = "/etc/systemd/system/rpm-ostreed-automatic.service.d/50-refit.conf",
     .restart = {"rpm-ostreed-automatic.service"}},
    {.path = "/etc/iri-registry/", .restart = {"iri-registry.service"}},
    {.path = "/usr/local/bin/load-registry-image.sh", .restart = {"iri-registry.service"}},
    {.path = "/etc/pki/ca-trust/source/", .run = "update-ca-trust", .restarts_runtimes = true},
    {.path = "/usr/share/pki/ca-trust-source/", .run = "update-ca-trust", .restarts_runtimes = true},
    {.path = "/usr/local/share/ca-certificates/", .run = "update-ca-certificates", .restarts_runtimes = true},
    {.path = "/usr/share/ca-certificates/", .run = "update-ca-certificates", .restarts_runtimes = true},
    {.path = "/etc/ca-certificates.conf", .run = "update-ca-certificates", .restarts_runtimes = true},
    {.path = "/etc/pki/trust/", .run = "update-ca-certificates", .restarts_runtimes = true},
    /* systemd has units for these, but they run only after /usr has changed. */
    {.path = "/etc/ld.so.conf", .run = "ldconfig", .reboot = true},
    {.path = "/etc/ld.so.conf.d/", .run = "ldconfig", .reboot = true},
    {.path = "/etc/udev/hwdb.d/", .run = "systemd-hwdb update", .reboot = true},
    {.path = "/etc/default/grub", GRUB},
    {.path = "/etc/default/grub.d/", GRUB},
    {.path = "/etc/grub.d/", GRUB},
    {.path = "/etc/sysusers.d/", .run = "systemd-sysusers", .takes_file = true},
    {.path = "/etc/tmpfiles.d/",
     .run = "systemd-tmpfiles --create",
     .takes_file = true,
     .holds = tmpfiles_need_no_boot},
    {.path = "/etc/udev/rules.d/",
     .run = "udevadm control --reload",
     .note = "a device that is present changes at its next event"},
    {.path = "/etc/audit/rules.d/", .run = "augenrules --load", .holds = audit_is_mutable},
    {.path = "/etc/modules-load.d/", MODULES},
    {.path = "/etc/modules", MODULES},
    {.path = "/etc/sudoers"},
    {.path = "/etc/sudoers.d/", .flaw = name_flaw},
    {.path = "/etc/security/limits.conf", .note = AT_LOGIN},
    {.path = "/etc/security/limits.d/", .note = AT_LOGIN},
    {.path = "/etc/profile.d/", .note = AT_LOGIN},
    {.path = "/etc/logrotate.conf", .flaw = owner_flaw},
    {.path = "/etc/logrotate.d/", .flaw = owner_flaw},
    {.path = "/etc/crontab", .flaw = owner_flaw},
    {.path = "/etc/cron.d/", .flaw = cron_table_flaw},
    {.path = "/etc/cron.hourly/", .flaw = cron_script_flaw},
    {.path = "/etc/cron.daily/", .flaw = cron_script_flaw},
    {.path = "/etc/cron.weekly/", .flaw = cron_script_flaw},
    {.path = "/etc/cron.monthly/", .flaw = cron_script_flaw},
    {.path = "/etc/apt/"},
    {.path = "/usr/share/keyrings/"},
    {.path = "/etc/yum.repos.d/"},
    {.path = "/etc/dnf/"},
    {.path = "/etc/pki/rpm-gpg/"},
    {.path = "/etc/chrony.conf", .restart = {"chronyd.service"}},
    {.path = "/etc/chrony/", .restart = CHRONY},
    {.path = "/etc/systemd/journald.conf", .restart = {"systemd-journald.service"}},
    {.path = "/etc/systemd/journald.conf.d/", .restart = {"systemd-journald.service"}},
};

bool path_rule_covers(const char *rule, const Wanted *wanted)
{
    return path_is_within(wanted->cause, rule) || path_is_within(wanted->path, rule);
}

static bool host_has_command(const Root *root, const char *command)
{
    g_autofree char *program = g_strndup(command, strcspn(command, " "));
    STRV_FOREACH (directory, STRV("/usr/sbin", "/usr/bin", "/sbin", "/bin")) {
        g_autofree char *path = g_build_filename(directory, program, NULL);
        if (root_exists(root, path))
            return true;
    }
    return false;
}

static bool host_has_unit(Plan *plan, const char *unit)
{
    g_autofree char *text = plan ? units_read(plan->tree, unit, NULL) : NULL;
    return !plan || text;
}

/* Each reads the trust store once, at its start. k3s and RKE2 run containerd inside their own service. */
static void restart_runtimes(Plan *plan, Actions *actions)
{
    STRV_FOREACH (unit, STRV("containerd.service", "crio.service"))
        if (host_has_unit(plan, unit))
            actions_add(actions, ACTION_RESTART, unit, true);
    STRV_FOREACH (base, plan ? STRV("/etc", "/usr/local/lib", "/usr/lib", "/lib") : NULL) {
        g_autofree char *directory = g_build_filename(base, "systemd/system", NULL);
        g_autoptr(GPtrArray) units = tree_list_planned(plan->tree, directory);
        ARRAY_FOREACH (const char, unit, units)
            if (unit_embeds_kubelet(unit) && host_has_unit(plan, unit))
                actions_add(actions, ACTION_RESTART, unit, true);
    }
}

static void run_on_file(Plan *plan, const char *command, const Wanted *wanted, Actions *actions)
{
    g_autofree char *text = plan ? tree_read_planned(plan->tree, wanted->path) : NULL;
    if (!g_str_has_suffix(wanted->path, ".conf") || (plan && !text))
        return;
    g_autoptr(GPtrArray) words = g_ptr_array_new();
    g_ptr_array_add(words, wanted->path);
    g_autofree char *argument = actions_join_command(words);
    g_autofree char *whole = g_strconcat(command, " ", argument, NULL);
    actions_add_copy(actions, &(Action){.type = ACTION_RUN, .command = whole, .input = wanted->path});
}

static char *describe_rule(const BuiltIn *rule, const Wanted *wanted)
{
    const char *flaw = rule->flaw && wanted->entry.kind == ENTRY_FILE ? rule->flaw(wanted) : NULL;
    return g_strconcat("built in, ", rule->path,
                       flaw         ? ": this file may be ignored, since "
                       : rule->note ? ": "
                                    : NULL,
                       flaw ?: rule->note, NULL);
}

static Actions *from_built_in(Plan *plan, const BuiltIn *rule, const Wanted *wanted)
{
    if (!path_rule_covers(rule->path, wanted) ||
        (plan && ((rule->holds && !rule->holds(plan, wanted)) ||
                  (rule->run && !host_has_command(plan->host->root, rule->run)))))
        return NULL;

    g_autoptr(Actions) actions = actions_of(rule->reboot ? ACTION_REBOOT : rule->drain ? ACTION_DRAIN : ACTION_NONE);
    if (rule->takes_file)
        run_on_file(plan, rule->run, wanted, actions);
    else if (rule->run)
        actions_add(actions, ACTION_RUN, rule->run, false);
    if (rule->restarts_runtimes)
        restart_runtimes(plan, actions);
    STRV_FOREACH (unit, STRV(rule->reload ?: rule->restart[0], rule->restart[1])) {
        if (!host_has_unit(plan, unit))
            continue;
        actions_add(actions, rule->reload ? ACTION_RELOAD : ACTION_RESTART, unit, !rule->starts);
        break;
    }
    return (rule->reload || rule->restart[0]) && !actions->list->len ? NULL : g_steal_pointer(&actions);
}

static Actions *for_sysctls(Plan *plan, const Wanted *wanted, char **ret_rule)
{
    if (!(plan ? sysctl_config_includes(plan->host->root, wanted->path)
               : path_is_within(wanted->path, "/etc/sysctl.d")) ||
        !host_has_unit(plan, "systemd-sysctl.service"))
        return NULL;
    g_auto(SysctlConfig) config = plan ? sysctl_config_plan(plan) : (SysctlConfig){.changes = true};
    *ret_rule = g_strdup(config.drops     ? "built in: only a reboot gives a sysctl its default back"
                         : config.changes ? "built in: the sysctls that change are set"
                                          : "built in: no sysctl changes its value");
    return actions_of(config.drops ? ACTION_REBOOT : config.changes ? ACTION_SYSCTL : ACTION_NONE);
}

Actions *path_rules_choose(Plan *plan, const Wanted *wanted, char **ret_rule)
{
    if (str_equal(wanted->cause, CAUSE_ACCOUNTS) || g_str_has_suffix(wanted->path, "/.ssh/authorized_keys")) {
        *ret_rule = g_strdup("built in: accounts and keys are read at each login");
        return actions_of(ACTION_NONE);
    }
    for (const BuiltIn *rule = built_ins; rule < built_ins + G_N_ELEMENTS(built_ins); rule++) {
        Actions *actions = from_built_in(plan, rule, wanted);
        if (actions) {
            *ret_rule = describe_rule(rule, wanted);
            return actions;
        }
    }
    return for_sysctls(plan, wanted, ret_rule);
}
