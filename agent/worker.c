/* SPDX-License-Identifier: Apache-2.0 */
/* Starts a worker and listens to it. */
#include "agent/worker.h"

#include <signal.h>
#include <spawn.h>
#include <sys/stat.h>
#include <sys/syscall.h>

#include "agent/update/host/systemd.h"
#include "agent/update/store/store.h"
#include "common/util/channel.h"
#include "common/util/io.h"
#include "common/util/text.h"

struct Worker {
    Channel channel;
    sd_event_source *source;
    Timer failed_start;
    int pidfd; /* only of a worker that may be ended */
    Json *result;
    WorkerCallback callback;
    void *userdata;
};

void worker_free(Worker *worker)
{
    if (!worker)
        return;
    if (worker->pidfd >= 0 && !worker->channel.concluded)
        syscall(SYS_pidfd_send_signal, worker->pidfd, SIGKILL, NULL, 0);
    fd_close(&worker->pidfd);
    sd_event_source_disable_unref(worker->source);
    timer_done(&worker->failed_start);
    channel_done(&worker->channel);
    json_free(worker->result);
    g_free(worker);
}

static void conclude(void *userdata)
{
    Worker *worker = userdata;
    g_autoptr(Json) result = g_steal_pointer(&worker->result);
    g_autoptr(GError) error = g_steal_pointer(&worker->channel.error);
    worker->source = sd_event_source_disable_unref(worker->source);
    worker->callback(result, error, worker->userdata);
}

static void on_message(Json *message, void *userdata)
{
    Worker *worker = userdata;
    json_take(&worker->result, json_ref(message));
}

static int on_readable(sd_event_source *source, int fd, uint32_t events, void *userdata)
{
    Worker *worker = userdata;
    if (!channel_receive(&worker->channel, on_message, worker))
        conclude(worker);
    return 0;
}

char *worker_program(GError **error)
{
    /* After a package upgrade the link names the file that was replaced. */
    char *path = g_file_read_link("/proc/self/exe", error);
    if (path && g_str_has_suffix(path, " (deleted)"))
        path[strlen(path) - strlen(" (deleted)")] = '\0';
    return path;
}

static bool start_in_unit(char **argv, int input, int output, GError **error)
{
    g_autofree char *token = text_random_token();
    g_autofree char *unit = g_strdup_printf("refit-worker-%s.service", token);
    g_autoptr(Systemd) systemd = systemd_connect(error);
    if (systemd && systemd_start_transient(systemd, unit, argv, input, output, error))
        return true;
    error_recode(error, ERROR_INTERRUPTED);
    return false;
}

/*
 * SELinux does not let systemd take a pod's descriptors, so a shell in the unit opens a file and a FIFO in /run. It
 * opens the FIFO for reading first, so as not to wait for an agent that has ended.
 */
static bool start_from_pod(Worker *worker, const char *program, GBytes *request, GError **error)
{
    char path[] = "/run/refit-worker.XXXXXX";
    auto_fd directory = mkdtemp(path) ? open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC) : -1;
    if (directory >= 0 && mkfifoat(directory, "reply", 0600) == 0)
        worker->channel.fd = openat(directory, "reply", O_RDONLY | O_NONBLOCK | O_CLOEXEC);
    g_autofree char *quoted = g_shell_quote(program);
    g_autofree char *script =
        g_strdup_printf("cd %s && exec 3<>reply >reply 3>&- <request && cd / && rm -r %s && exec %s " WORKER_OPTION,
                        path, path, quoted);
    char shell[] = "/bin/sh", option[] = "-c";
    bool started = (worker->channel.fd >= 0 || fail_errno(error, "cannot make a FIFO in /run")) &&
                   store_replace_file(directory, "request", request, 0600, error) &&
                   start_in_unit((char *[]){shell, option, script, NULL}, -1, -1, error);
    if (!started && directory >= 0)
        IGNORE_RESULT(io_remove_tree(AT_FDCWD, path, NULL));
    return started;
}

/* Not among its unit's properties, which every user can read: a proxy's URL may hold a password. */
static Json *environment_to_pass(void)
{
    Json *environment = json_map();
    g_auto(GStrv) names = g_listenv();
    STRV_FOREACH (name, names)
        if (!g_strv_contains(STRV("NOTIFY_SOCKET", "WATCHDOG_PID", "WATCHDOG_USEC", "JOURNAL_STREAM", "INVOCATION_ID",
                                  "RUNTIME_DIRECTORY", "SYSTEMD_EXEC_PID"),
                             name))
            json_set(environment, name, json_text(g_getenv(name)));
    return environment;
}

static bool start_as_child(Worker *worker, char **argv, int input, int output, bool changes_host, GError **error)
{
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_adddup2(&actions, input, STDIN_FILENO);
    posix_spawn_file_actions_adddup2(&actions, output, STDOUT_FILENO);

    sigset_t none;
    sigemptyset(&none);
    posix_spawnattr_t attributes;
    posix_spawnattr_init(&attributes);
    posix_spawnattr_setsigmask(&attributes, &none);
    /* In a session of its own, a Ctrl-C that is meant for the agent does not cut a flash. */
    posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSIGMASK | (changes_host ? POSIX_SPAWN_SETSID : 0));

    pid_t pid = 0;
    errno = posix_spawn(&pid, argv[0], &actions, &attributes, argv, environ);
    bool started = !errno || fail_errno(error, "cannot start %s", argv[0]);
    posix_spawn_file_actions_destroy(&actions);
    posix_spawnattr_destroy(&attributes);
    if (started && !changes_host)
        worker->pidfd = (int)syscall(SYS_pidfd_open, pid, 0);
    return started;
}

static bool start_with_pipe(Worker *worker, char *program, GBytes *request, bool in_unit, bool changes_host,
                            GError **error)
{
    int ends[2];
    if (pipe2(ends, O_CLOEXEC) < 0)
        return fail_errno(error, "cannot make a pipe");
    worker->channel.fd = ends[0];
    auto_fd output = ends[1];
    auto_fd input = io_memory_file(request, error);
    char option[] = WORKER_OPTION;
    char *argv[] = {program, option, NULL};
    return input >= 0 && (in_unit ? start_in_unit(argv, input, output, error)
                                  : start_as_child(worker, argv, input, output, changes_host, error));
}

static bool start(Worker *worker, sd_event *loop, const Host *host, Json *request, bool changes_host, GError **error)
{
    /* Not on the command line: a request holds secrets. */
    const char *text = json_format(request);
    g_autoptr(GBytes) content = g_bytes_new_static(text, strlen(text));
    g_autofree char *program = worker_program(error);
    /* The drift check only reads, and runs often, so it stays within the daemon's confinement. */
    bool in_unit = !str_equal(json_string_at(request, "job"), JOB_CHECK) && systemd_manages(host->root);
    if (!program || !(in_unit && json_bool_at(host->settings, HOST_IN_POD)
                          ? start_from_pod(worker, program, content, error)
                          : start_with_pipe(worker, program, content, in_unit, changes_host, error)))
        return false;
    return sd_event_add_io(loop, &worker->source, worker->channel.fd, EPOLLIN, on_readable, worker) >= 0 ||
           fail(error, ERROR_IO, "cannot listen to the worker");
}

Worker *worker_start(sd_event *loop, const Host *host, Json *request, bool changes_host, WorkerCallback callback,
                     void *userdata)
{
    g_autoptr(Json) owned = request;
    json_set(owned, "host", json_ref(host->settings));
    json_set(owned, "environment", environment_to_pass());
    Worker *worker = g_new(Worker, 1);
    *worker = (Worker){.channel = channel_new(-1), .pidfd = -1, .callback = callback, .userdata = userdata};
    timer_init(&worker->failed_start, loop, conclude, worker);
    if (!start(worker, loop, host, owned, changes_host, &worker->channel.error))
        timer_start(&worker->failed_start, 0);
    return worker;
}
