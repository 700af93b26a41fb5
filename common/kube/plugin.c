/* SPDX-License-Identifier: Apache-2.0 */
#include "common/kube/plugin.h"

#include <sys/eventfd.h>

#include "common/util/runner.h"

#define PLUGIN_TIMEOUT (20 * SECOND)

/* Reference-counted, since either the thread or its starter can be the last to need it. */
struct PluginRun {
    Json *plugin;
    Json *status;
    GError *error;
    int ended; /* an eventfd */
    GThread *thread;
    sd_event_source *source;
    PluginCallback callback;
    void *userdata;
};

Json *plugin_run(Json *plugin, GError **error)
{
    Json *exec = json_at(plugin, "exec");
    const char *directory = json_string_at(plugin, "directory");
    const char *command = json_string_at(exec, "command") ?: "";
    g_autoptr(GPtrArray) arguments = array_new(g_free);
    g_autofree char *program = strchr(command, '/') ? g_canonicalize_filename(command, directory) : g_strdup(command);
    JSON_FOREACH (argument, json_at(exec, "args"))
        g_ptr_array_add(arguments, g_strdup(json_as_string(argument) ?: json_format(argument)));

    g_autoptr(Json) request =
        json_of("apiVersion", json_ref(json_at(exec, "apiVersion")), "kind", json_text("ExecCredential"), "spec",
                json_of("interactive", json_flag(false), "cluster",
                        json_bool_at(exec, "provideClusterInfo") ? json_ref(json_at(plugin, "cluster")) : NULL));
    g_auto(GStrv) environment = g_environ_setenv(NULL, "KUBERNETES_EXEC_INFO", json_format(request), true);
    JSON_FOREACH (variable, json_at(exec, "env"))
        if (!str_empty(json_string_at(variable, "name")) && !strchr(json_string_at(variable, "name"), '='))
            environment = g_environ_setenv(environment, json_string_at(variable, "name"),
                                           json_string_at(variable, "value") ?: "", true);

    g_auto(GStrv) argv = strv_concat(STRV(program), arguments);
    g_autoptr(Root) root = root_new("/", error);
    g_autofree char *output = NULL;
    Command run = {.argv = (const char *const *)argv,
                   .environment = (const char *const *)environment,
                   .timeout = PLUGIN_TIMEOUT,
                   .secret_output = true};
    if (!root || !runner_run(&(Runner){root, NULL}, run, &output, error))
        return NULL;

    g_autoptr(Json) answer = json_parse(output, NULL);
    Json *status = json_at(answer, "status");
    if (!json_string_at(status, "token") && !json_string_at(status, "clientCertificateData"))
        return fail_null(error, ERROR_BAD_CREDENTIALS, "%s gave no token and no certificate", command);
    return json_ref(status);
}

static void run_done(void *shared)
{
    PluginRun *run = shared;
    json_free(run->plugin);
    json_free(run->status);
    g_clear_error(&run->error);
    fd_close(&run->ended);
}

static void *run_on_thread(void *shared)
{
    PluginRun *run = shared;
    run->status = plugin_run(run->plugin, &run->error);
    eventfd_write(run->ended, 1);
    g_atomic_rc_box_release_full(run, run_done);
    return NULL;
}

static int on_ended(sd_event_source *source, int fd, uint32_t events, void *userdata)
{
    PluginRun *run = userdata;
    sd_event_source_set_enabled(source, SD_EVENT_OFF);
    /* A worker forks, and must have no thread left by then. */
    g_thread_join(g_steal_pointer(&run->thread));
    run->callback(run->status, run->error, run->userdata);
    return 0;
}

PluginRun *plugin_start(sd_event *loop, Json *plugin, PluginCallback callback, void *userdata)
{
    PluginRun *run = g_atomic_rc_box_new(PluginRun);
    /* A copy, because json-c does not count references safely across threads. */
    *run = (PluginRun){json_copy(plugin), .ended = eventfd(0, EFD_CLOEXEC), .callback = callback, .userdata = userdata};
    int result = sd_event_add_io(loop, &run->source, run->ended, EPOLLIN, on_ended, run);
    if (result < 0)
        g_error("sd-event: %s", g_strerror(-result));
    run->thread = g_thread_new("plugin", run_on_thread, g_atomic_rc_box_acquire(run));
    return run;
}

void plugin_run_free(PluginRun *run)
{
    if (!run)
        return;
    sd_event_source_disable_unref(run->source);
    g_clear_pointer(&run->thread, g_thread_unref);
    g_atomic_rc_box_release_full(run, run_done);
}
