/* SPDX-License-Identifier: Apache-2.0 */
#include "agent/update/validate/validators.h"

#include "agent/update/host/settings.h"
#include "agent/update/plan/sysctl_config.h"
#include "agent/update/validate/fstab.h"
#include "common/util/text.h"

#define UNIT_TYPES "(service|socket|timer|path|mount|automount|swap|target|slice)"

static char *first_group(const char *pattern, const char *text)
{
    g_autoptr(GRegex) regex = g_regex_new(pattern, G_REGEX_RAW, 0, NULL);
    g_autoptr(GMatchInfo) match = NULL;
    return g_regex_match(regex, text, 0, &match) ? g_match_info_fetch(match, 1) : NULL;
}

static bool host_key_is_coming(const Plan *plan, const char *text, const char *complaint)
{
    g_autofree char *key = first_group("^Unable to load host key:? \"?([^\"\\s]+)", complaint);
    return key && plan_may_bring(plan, key);
}

/* A unit can also fetch its own program, be skipped without it, or name it after its instance. */
static bool program_is_coming(const Plan *plan, const char *text, const char *complaint)
{
    g_autofree char *program = first_group("Command (.+) is not executable", complaint);
    return program &&
           (plan_may_bring(plan, program) ||
            g_regex_match_simple("^\\s*(Condition|ExecCondition|ExecStartPre|RequiresMountsFor|Exec\\w+=\\S*%)", text,
                                 G_REGEX_MULTILINE | G_REGEX_RAW, 0));
}

static bool unit_lacks_what_is_coming(const Plan *plan, const char *text, const char *complaint)
{
    g_autofree char *service = first_group("service (\\S+) not loaded, socket cannot be started", complaint);
    return service ? plan_may_bring(plan, service) : program_is_coming(plan, text, complaint);
}

static char *check_sysctls(Plan *plan, GBytes *content)
{
    g_autofree char *text = text_from_bytes(content);
    return sysctl_config_find_faults(text);
}

static char *check_agent_settings(Plan *plan, GBytes *content)
{
    g_autoptr(GError) error = NULL;
    g_autoptr(GPtrArray) files = array_new(g_free);
    if (!settings_check(content, files, &error))
        return g_strdup(error->message);
    ARRAY_FOREACH (const char, path, files) {
        g_autofree char *text = g_path_is_absolute(path) ? tree_read_planned(plan->tree, path) : NULL;
        if (!text && !plan->host->root->offline)
            return g_strdup_printf("the host has no file %s", path);
    }
    return NULL;
}

const Validator VALIDATORS[] = {
    {
        .paths = "^/etc/ssh/sshd_config(\\.d/[^/.][^/]*\\.conf)?$",
        .argv = {"sshd", "-t", "-f", VALIDATOR_FILE},
        .main = "/etc/ssh/sshd_config",
        .directory = "/etc/ssh/sshd_config.d",
        .include_base = "/etc/ssh",
        .follows_references = true,
        /* That directory exists only while sshd runs. A host key that cannot be loaded has a line of its own. */
        .harmless = "^Missing privilege separation directory|^sshd: no hostkeys available|"
                    "^\\S+ line \\d+: (Deprecated|Unsupported) option",
        .excuses = host_key_is_coming,
    },
    {
        /* sudo skips a name with a dot or a final tilde. Without -s, an alias from another file is a warning. */
        .paths = "^/etc/sudoers(\\.d/[^/.]*[^/.~])?$",
        .argv = {"visudo", "-c", "-f", VALIDATOR_FILE},
        .main = "/etc/sudoers",
        .directory = "/etc/sudoers.d",
        .follows_references = true,
        .needs_root_owner = true,
        .harmless = "parsed OK$|referenced but not defined|unused \\w+_Alias",
    },
    {
        .paths = "^/(etc|usr/lib|usr/local/lib|lib)/systemd/system/"
                 "([^/]+\\." UNIT_TYPES "|([^/]+\\.)?" UNIT_TYPES "\\.d/[^/]+\\.conf)$",
        .argv = {"systemd-analyze", "verify", "--man=no", "--recursive-errors=no", VALIDATOR_FILE},
        .checks_units = true,
        /* systemd honours these settings, and only advises against them. Only its own words count: a name is before
         * the first colon, and a value is quoted or follows the second. */
        .harmless = "^\\S+: (?!Unknown |Failed |Invalid |Command )[^:]*"
                    "( is (deprecated|obsolete)\\b|below legacy directory|this is not safe|[Pp]lease (use|update) )|"
                    "^Configuration file \\S+ is marked .*Proceeding anyway",
        .excuses = unit_lacks_what_is_coming,
    },
    {
        .paths = "^/etc/containerd/config\\.toml$",
        .argv = {"containerd", "--config", VALIDATOR_FILE, "config", "dump"},
        .follows_references = true,
    },
    {
        .paths = "^/etc/(chrony\\.conf|chrony/chrony\\.conf|chrony/conf\\.d/[^/]+\\.conf|chrony/sources\\.d/[^/"
                 "]+\\.sources)$",
        .argv = {"chronyd", "-p", "-f", VALIDATOR_FILE},
        .follows_references = true,
    },
    {
        .paths = "^/etc/netplan/[^/]+\\.yaml$",
        .argv = {"netplan", "generate", "--root-dir", VALIDATOR_ROOT},
        .directory = "/etc/netplan",
        .only_together = true,
        .harmless = "^WARNING:|^(\\*\\* )?\\(\\S+\\): \\S*WARNING \\*\\*",
    },
    {
        .paths = "^/etc/nftables(\\.conf|(\\.d)?/[^/]+)$",
        .argv = {"nft", "-c", "-f", VALIDATOR_FILE},
        .main = "/etc/nftables.conf",
        .directory = "/etc/nftables.d",
        .follows_references = true,
        .only_together = true,
    },
    {
        .paths = "^/etc/(sysconfig/nftables\\.conf|nftables/[^/]+)$",
        .argv = {"nft", "-c", "-f", VALIDATOR_FILE},
        .main = "/etc/sysconfig/nftables.conf",
        .directory = "/etc/nftables",
        .follows_references = true,
        .only_together = true,
    },
    {.paths = "^/etc/udev/rules\\.d/[^/]+\\.rules$", .argv = {"udevadm", "verify", "--no-style", VALIDATOR_FILE}},
    {
        .paths = "^/etc/fstab$",
        .argv = {"findmnt", "--verify", "--tab-file", VALIDATOR_FILE},
        .lists_findings = true,
        .excuses = fstab_excuses,
    },
    {
        .paths = "^/etc/sysctl\\.conf$|^/(etc|usr/lib|usr/local/lib|lib)/sysctl\\.d/[^/.][^/]*\\.conf$",
        .argv = {"refit-agent"},
        .check = check_sysctls,
    },
    {.paths = "^" SETTINGS_FILE "$", .argv = {"refit-agent"}, .check = check_agent_settings},
    {0},
};
