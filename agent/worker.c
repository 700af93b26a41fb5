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
    sd_event *loop;
    const Host *host;
    /* Only of one that was started idle: the pipe to it, and the part of its request that is not in there yet. */
    int input;
    sd_event_source *input_source;
    GBytes *unsent;
    Channel channel;
    sd_event_source *source;
    Timer failed_start;
    int pidfd; /* only of a worker that may be ended */
    Json *result;
    WorkerCallback callback;
    void *userdata;
};

static void close_input(Worker *worker)
{
    worker->input_source = sd_event_source_disable_unref(worker->input_source);
    fd_close(&worker->input);
    g_clear_pointer(&worker->unsent, g_bytes_unref);
}

void worker_free(Worker *worker)
{
    if (!worker)
        return;
    if (worker->pidfd >= 0 && !worker->channel.concluded)
        syscall(SYS_pidfd_send_signal, worker->pidfd, SIGKILL, NULL, 0);
    fd_close(&worker->pidfd);
    close_input(worker);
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
static bool start_from_pod(Worker *worker, GBytes *request, GError **error)
{
    g_autofree char *program = worker_program(error);
    if (!program)
        return false;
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

static bool start_with_input(Worker *worker, int input, bool in_unit, bool changes_host, GError **error)
{
    g_autofree char *program = worker_program(error);
    int ends[2];
    if (!program)
        return false;
    if (pipe2(ends, O_CLOEXEC) < 0)
        return fail_errno(error, "cannot make a pipe");
    worker->channel.fd = ends[0];
    auto_fd output = ends[1];
    char option[] = WORKER_OPTION;
    char *argv[] = {program, option, NULL};
    return in_unit ? start_in_unit(argv, input, output, error)
                   : start_as_child(worker, argv, input, output, changes_host, error);
}

static bool is_in_pod(const Host *host)
{
    return systemd_manages(host->root) && json_bool_at(host->settings, HOST_IN_POD);
}

static bool start(Worker *worker, GBytes *request, bool is_drift_check, bool changes_host, GError **error)
{
    /* The drift check only reads, and runs often, so it stays within the daemon's confinement. */
    bool in_unit = !is_drift_check && systemd_manages(worker->host->root);
    if (in_unit && is_in_pod(worker->host))
        return start_from_pod(worker, request, error);
    auto_fd input = io_memory_file(request, error);
    return input >= 0 && start_with_input(worker, input, in_unit, changes_host, error);
}

static Worker *worker_new(sd_event *loop, const Host *host)
{
    Worker *worker = g_new(Worker, 1);
    *worker = (Worker){loop, host, .input = -1, .channel = channel_new(-1), .pidfd = -1};
    timer_init(&worker->failed_start, loop, conclude, worker);
    return worker;
}

/* Takes REQUEST. Its text goes to standard input and never on a command line, since it holds secrets. */
static GBytes *complete_request(const Host *host, Json *request)
{
    json_set(request, "host", json_ref(host->settings));
    json_set(request, "environment", environment_to_pass());
    const char *text = json_format(request);
    return g_bytes_new_with_free_func(text, strlen(text), (GDestroyNotify)json_free, request);
}

static void listen_to(Worker *worker, WorkerCallback callback, void *userdata)
{
    worker->callback = callback;
    worker->userdata = userdata;
    if (!worker->channel.error &&
        sd_event_add_io(worker->loop, &worker->source, worker->channel.fd, EPOLLIN, on_readable, worker) < 0)
        error_set(&worker->channel.error, ERROR_IO, "cannot listen to the worker");
    if (worker->channel.error)
        timer_start(&worker->failed_start, 0);
}

Worker *worker_start(sd_event *loop, const Host *host, Json *request, bool changes_host, WorkerCallback callback,
                     void *userdata)
{
    bool is_drift_check = str_equal(json_string_at(request, "job"), JOB_CHECK);
    g_autoptr(GBytes) text = complete_request(host, request);
    Worker *worker = worker_new(loop, host);
    start(worker, text, is_drift_check, changes_host, &worker->channel.error);
    listen_to(worker, callback, userdata);
    return worker;
}

Worker *worker_start_idle(sd_event *loop, const Host *host)
{
    int ends[2];
    if (is_in_pod(host) || pipe2(ends, O_CLOEXEC) < 0)
        return NULL;
    auto_fd input = ends[0];
    Worker *worker = worker_new(loop, host);
    worker->input = ends[1];
    /* With room for a whole request, the usual one takes a single write. */
    fcntl(worker->input, F_SETPIPE_SZ, (int)MIB);
    if (fcntl(worker->input, F_SETFL, O_NONBLOCK) < 0 ||
        !start_with_input(worker, input, systemd_manages(host->root), true, NULL))
        g_clear_pointer(&worker, worker_free);
    return worker;
}

/* After an error the worker has ended, or gets only a part of its request. Its channel tells of either. */
static int on_writable(sd_event_source *source, int fd, uint32_t events, void *userdata)
{
    Worker *worker = userdata;
    g_autoptr(GBytes) unsent = g_bytes_ref(worker->unsent);
    size_t size = g_bytes_get_size(unsent);
    ssize_t count = write(fd, g_bytes_get_data(unsent, NULL), size);
    if (count < 0 ? errno != EAGAIN && errno != EINTR : (size_t)count == size) {
        close_input(worker);
    } else if (count > 0) {
        g_bytes_unref(worker->unsent);
        worker->unsent = g_bytes_new_from_bytes(unsent, (size_t)count, size - (size_t)count);
    }
    return 0;
}

void worker_assign(Worker *worker, Json *request, WorkerCallback callback, void *userdata)
{
    worker->unsent = complete_request(worker->host, request);
    if (sd_event_add_io(worker->loop, &worker->input_source, worker->input, EPOLLOUT, on_writable, worker) < 0)
        error_set(&worker->channel.error, ERROR_IO, "cannot write to the worker");
    listen_to(worker, callback, userdata);
}
