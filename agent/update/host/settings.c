/* SPDX-License-Identifier: Apache-2.0 */
#include "agent/update/host/settings.h"

#include <fcntl.h>

#include "common/util/io.h"
#include "common/util/log.h"
#include "common/util/text.h"

#define SECTION_AGENT "Agent"
#define SECTION_TOOLS "Tools"

void agent_options_done(AgentOptions *options)
{
    g_free(options->node_name);
    g_free(options->kubeconfig);
    g_free(options->desired_configmap);
}

static bool read_flag(const char *key, const char *value, gboolean *flag, GError **error)
{
    bool yes = g_strv_contains(STRV("true", "yes", "on", "1"), value);
    *flag = *flag || yes;
    return yes || g_strv_contains(STRV("false", "no", "off", "0"), value) ||
           fail(error, ERROR_INVALID_CONFIG, "%s is \"%s\", not yes or no", key, value);
}

static bool read_key(HostOptions *host, AgentOptions *agent, const char *key, const char *value, GError **error)
{
    const struct {
        const char *key;
        char **slot;
    } texts[] = {
        {"node-name", &agent->node_name},
        {"kubeconfig", &agent->kubeconfig},
        {"reboot-command", &host->reboot_command},
        {"power-cycle-command", &host->power_cycle_command},
        {"ca-file", &host->ca_file},
        {"dpu-timeout", &host->dpu_timeout},
    };
    for (size_t i = 0; i < G_N_ELEMENTS(texts); i++) {
        if (!str_equal(key, texts[i].key))
            continue;
        if (!*texts[i].slot && *value)
            *texts[i].slot = g_strdup(value);
        return true;
    }
    /* A misspelt observe-only must not leave the agent free to change the host. */
    return str_equal(key, "observe-only") ? read_flag(key, value, &agent->observe_only, error)
                                          : fail(error, ERROR_INVALID_CONFIG, "%s is not a known setting", key);
}

static bool read_sections(GKeyFile *file, HostOptions *host, AgentOptions *agent, GError **error)
{
    g_autoptr(GPtrArray) tools = array_new(g_free);
    g_auto(GStrv) sections = g_key_file_get_groups(file, NULL);
    STRV_FOREACH (section, sections) {
        if (!g_strv_contains(STRV(SECTION_AGENT, SECTION_TOOLS), section))
            return fail(error, ERROR_INVALID_CONFIG, "[%s] is not [" SECTION_AGENT "] or [" SECTION_TOOLS "]", section);
        g_auto(GStrv) keys = g_key_file_get_keys(file, section, NULL, NULL);
        STRV_FOREACH (key, keys) {
            g_autofree char *value = g_strstrip(g_key_file_get_value(file, section, key, NULL));
            g_autofree char *tool = g_strconcat(key, "=", value, NULL);
            if (str_equal(section, SECTION_TOOLS))
                g_ptr_array_add(tools, g_steal_pointer(&tool));
            else if (!read_key(host, agent, key, value, error))
                return false;
        }
    }
    /* Of two commands for one tool, the later wins. */
    array_add_strv(tools, (const char *const *)host->tools);
    g_strfreev(host->tools);
    host->tools = strv_concat(NULL, tools);
    return true;
}

static bool parse(GBytes *content, HostOptions *host, AgentOptions *agent, GError **error)
{
    g_autofree char *text = text_from_bytes(content);
    g_autoptr(GKeyFile) file = g_key_file_new();
    /* GLib's message quotes the line, and a power-cycle command may hold a password. */
    if (strlen(text) != g_bytes_get_size(content) ||
        !g_key_file_load_from_data(file, text_skip_mark(text), (gsize)-1, G_KEY_FILE_NONE, NULL))
        return fail(error, ERROR_INVALID_CONFIG,
                    "it must be UTF-8, and each line a # comment, a [Section], or below one, key=value");
    return read_sections(file, host, agent, error);
}

bool settings_check(GBytes *content, GPtrArray *ret_files, GError **error)
{
    g_auto(HostOptions) host = {0};
    g_auto(AgentOptions) agent = {0};
    if (!parse(content, &host, &agent, error))
        return false;
    if (agent.node_name && !text_is_object_name(agent.node_name))
        return fail(error, ERROR_INVALID_CONFIG, "\"%s\" is not the name of a Node", agent.node_name);
    if (ret_files && agent.kubeconfig)
        g_ptr_array_add(ret_files, g_steal_pointer(&agent.kubeconfig));
    if (ret_files && host.ca_file)
        g_ptr_array_add(ret_files, g_steal_pointer(&host.ca_file));
    g_autoptr(Json) checked = host_options_to_json(&host, error);
    return checked != NULL;
}

/* *RET_CONTENT stays NULL if there is no file to go by. */
static bool read_file(const HostOptions *host, GBytes **ret_content, GError **error)
{
    if (host->root && !host->config)
        return true;
    const char *path = host->config ?: SETTINGS_FILE;
    auto_fd fd = open(path, O_RDONLY | O_CLOEXEC);
    /* A user who is not root cannot change anything that this file configures. */
    if (fd < 0)
        return (!host->config && (errno == ENOENT || (errno == EACCES && geteuid() != 0))) ||
               fail_errno(error, "cannot read %s", path);
    *ret_content = io_read(fd, MIB, path, error);
    return *ret_content != NULL;
}

bool settings_load(HostOptions *host, AgentOptions *agent, GError **error)
{
    g_autoptr(GBytes) content = NULL;
    return read_file(host, &content, error) && (!content || parse(content, host, agent, error) ||
                                                fail_prefix(error, "%s: ", host->config ?: SETTINGS_FILE));
}

void settings_load_if_valid(HostOptions *host, AgentOptions *agent)
{
    g_autoptr(GBytes) content = NULL;
    g_autoptr(GError) error = NULL;
    if (!read_file(host, &content, &error) ||
        (content && !(settings_check(content, NULL, &error) && parse(content, host, agent, &error))))
        log_warning("Going on without %s: %s.", host->config ?: SETTINGS_FILE, error->message);
}
