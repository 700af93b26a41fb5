/* SPDX-License-Identifier: Apache-2.0 */
/* The parts of a RolloutPolicy that agents act on. */
#include <fnmatch.h>

#include "common/config/unit_file.h"
#include "common/kube/resource.h"
#include "common/protocol/hook.h"
#include "common/protocol/policy.h"
#include "common/protocol/policy_parts.h"
#include "common/protocol/progress.h"
#include "common/util/text.h"

static bool check_actions(Policy *policy, Json *rule, const char *subject, GError **error)
{
    Json *actions = json_at(rule, "actions");
    if (!actions)
        return fail(error, ERROR_INVALID_CONFIG, "the rule for %s has no actions", subject);
    size_t commands = 0;
    JSON_FOREACH (item, actions) {
        const char *type = json_string_at(item, "type") ?: "";
        g_autofree char *section = g_ascii_strdown(type, -1);
        if (!g_strv_contains(STRV("None", "Drain", "Reboot", "DaemonReload", "Reload", "Restart", "Run"), type))
            return fail(error, ERROR_INVALID_CONFIG,
                        "the rule for %s: \"%s\" is not None, Drain, Reboot, DaemonReload, Reload, Restart or Run",
                        subject, type);
        if (str_equal(type, "Run") && !command_is_valid(json_at(item, "run", "command")))
            return fail(error, ERROR_INVALID_CONFIG,
                        "the rule for %s: run.command must be a list of strings, such as [appctl, reload]", subject);
        commands += str_equal(type, "Run");
        if (g_strv_contains(STRV("Reload", "Restart"), type) &&
            !unit_name_is_valid(json_string_at(item, section, "serviceName")))
            return fail(error, ERROR_INVALID_CONFIG,
                        "the rule for %s: %s.serviceName must be a unit name, such as example.service", subject,
                        section);
    }
    if (json_find(actions, "type", "None") && json_length(actions) > 1)
        return fail(error, ERROR_INVALID_CONFIG, "the rule for %s: None must be its only action", subject);
    if (json_find(actions, "type", "Reboot") && json_length(actions) > commands + 1)
        return fail(error, ERROR_INVALID_CONFIG, "the rule for %s: Reboot must be its only action, but for Run",
                    subject);
    if (commands && !policy->newest_field) {
        policy->newest_field = g_strdup("the action Run");
        policy->protocol = PROTOCOL_GATED;
    }
    return true;
}

static bool read_disruption(Policy *policy, Json *spec, GError **error)
{
    policy->disruption = json_at(spec, "disruption");
    JSON_FOREACH (rule, json_at(policy->disruption, "files")) {
        const char *path = json_string_at(rule, "path");
        if (!g_path_is_absolute(path))
            return fail(error, ERROR_INVALID_CONFIG, "the rule for %s needs an absolute path", path);
        if (!check_actions(policy, rule, path, error))
            return false;
    }
    JSON_FOREACH (rule, json_at(policy->disruption, "units"))
        if (!check_actions(policy, rule, json_string_at(rule, "name"), error))
            return false;
    JSON_FOREACH (rule, json_at(policy->disruption, "packages")) {
        const char *name = json_string_at(rule, "name");
        if (!text_is_word(name, "-_.+:*?", 128))
            return fail(error, ERROR_INVALID_CONFIG,
                        "disruption.packages: \"%.200s\" is not a package name, with or without * and ?", name);
        if (!check_actions(policy, rule, name, error))
            return false;
    }
    return !json_at(policy->disruption, "sshkey") ||
           check_actions(policy, json_at(policy->disruption, "sshkey"), "sshkey", error);
}

static bool read_health(Policy *policy, Json *spec, GError **error)
{
    policy->health_units = json_at(spec, "health", "units");
    policy->health_commands = json_at(spec, "health", "commands");
    policy->health_ignore = json_at(spec, "health", "ignore");
    JSON_FOREACH (unit, policy->health_units)
        if (!unit_name_is_valid(json_as_string(unit)))
            return fail(error, ERROR_INVALID_CONFIG, "health.units: \"%s\" is not a unit name, such as example.service",
                        json_as_string(unit));

    bool valid = !policy->health_commands || json_is_array(policy->health_commands);
    JSON_FOREACH (command, policy->health_commands)
        valid = valid && command_is_valid(command);
    if (!valid)
        return fail(error, ERROR_INVALID_CONFIG,
                    "health.commands must be a list of lists of strings, such as [[nvidia-smi, -L]]");

    const char *drift = json_string_at(spec, "drift") ?: "Report";
    policy->repairs_drift = str_equal(drift, "Repair");
    if (!policy->repairs_drift && !str_equal(drift, "Report"))
        return fail(error, ERROR_INVALID_CONFIG, "drift is \"%s\", not Report or Repair", drift);
    return policy_read_duration(spec, "health", "timeout", &policy->health_timeout, error);
}

static bool read_reboot(Policy *policy, Json *spec, GError **error)
{
    const char *method = json_string_at(spec, "reboot", "method") ?: "Reboot";
    policy->reboot.by_kexec = str_equal(method, "Kexec");
    if (!policy->reboot.by_kexec && !str_equal(method, "Reboot"))
        return fail(error, ERROR_INVALID_CONFIG, "reboot.method is \"%s\", not Reboot or Kexec", method);
    const char *path = policy->reboot.when_file_exists = json_string_at(spec, "reboot", "whenFileExists");
    return !path || (g_path_is_absolute(path) && !g_str_has_suffix(path, "/") && !strpbrk(path, "*?")) ||
           fail(error, ERROR_INVALID_CONFIG,
                "reboot.whenFileExists must be the absolute path of one file, such as /run/reboot-required");
}

bool policy_read_host_part(Policy *policy, Json *spec, GError **error)
{
    return read_disruption(policy, spec, error) && read_health(policy, spec, error) && read_reboot(policy, spec, error);
}

bool policy_ignores_health(const Policy *policy, const char *name)
{
    /* A backslash is part of many a unit's name. */
    JSON_FOREACH (glob, policy->health_ignore)
        if (fnmatch(json_as_string(glob) ?: "", name, FNM_NOESCAPE) == 0)
            return true;
    return false;
}

Json *policy_host_part(Json *object)
{
    if (!object)
        return NULL;
    Json *spec = json_map();
    STRV_FOREACH (key, STRV("nodeSelector", "disruption", "health", "reboot", "drift"))
        json_set(spec, key, json_ref(json_at(object, "spec", key)));
    STRV_FOREACH (point, HOOK_HOST_POINTS)
        if (json_at(object, "spec", "hooks", point))
            json_set(json_ensure(spec, "hooks", json_map), point, json_ref(json_at(object, "spec", "hooks", point)));
    return json_of("metadata", json_of("name", json_text(resource_name(object))), "spec", spec);
}
