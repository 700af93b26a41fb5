/* SPDX-License-Identifier: Apache-2.0 */
#include "common/util/runner.h"

#include <poll.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include "common/util/io.h"
#include "common/util/log.h"
#include "common/util/text.h"

enum {
    QUOTED_OUTPUT = 600,
    FAILURE_OUTPUT = 8000,
    KEPT_FAILURES = 3
};
#define KEPT_OUTPUT ((off_t)(16 * MIB))
/* For output that a caller reads. The files of a few thousand rpms take tens of MiB. */
#define ANSWER_LIMIT ((off_t)(128 * MIB))
#define PRIVATE_LOG_LIMIT ((off_t)MIB)
#define TRIM_PERIOD (20 * MSEC)

bool runner_is_named(const Runner *runner, const char *tool)
{
    return json_string_at(runner->tools, tool) != NULL;
}

bool runner_can_run(const Runner *runner, const char *tool)
{
    g_autofree char *installed = runner->root->offline ? NULL : g_find_program_in_path(tool);
    return installed || runner_is_named(runner, tool);
}

static GStrv command_line(const Runner *runner, const char *const *argv)
{
    g_autoptr(GPtrArray) words = array_new(g_free);
    array_add_strv(words, argv);
    const char *named = json_string_at(runner->tools, argv[0]);
    g_autofree char *script = named ? g_strconcat(named, argv[1] ? " \"$@\"" : "", NULL) : NULL;
    return strv_concat(script ? STRV("/bin/sh", "-c", script) : NULL, words);
}

static GStrv environment_for(const Runner *runner, const char *const *additions)
{
    GStrv environment = g_environ_setenv(g_get_environ(), "LC_ALL", "C", true);
    environment = g_environ_setenv(environment, "REFIT_ROOT", runner->root->path, true);
    environment = g_environ_unsetenv(environment, "NOTIFY_SOCKET");
    STRV_FOREACH (addition, additions) {
        g_auto(GStrv) pair = g_strsplit(addition, "=", 2);
        environment = g_environ_setenv(environment, pair[0], pair[1], true);
    }
    return environment;
}

static void prepare_child(void *unused)
{
    /* A group of its own lets a timeout end the children too. */
    setpgid(0, 0);
    (void)signal(SIGPIPE, SIG_DFL);
    /* The child must not inherit the signals that a daemon blocks for its event loop. */
    sigset_t none;
    sigemptyset(&none);
    sigprocmask(SIG_SETMASK, &none, NULL);
}

/* Output goes to memory, not to a pipe, so that a package manager outlives our crash. Only its end is kept. */
static void trim(int fd, off_t kept)
{
    struct stat status;
    if (fstat(fd, &status) == 0 && status.st_size > kept)
        fallocate(fd, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, 0, status.st_size - kept);
}

/* Returns false if the child had to be killed. */
static bool wait_for(pid_t pid, int64_t timeout, int output, int errors, off_t kept, int *ret_status)
{
    auto_fd pidfd = (int)syscall(SYS_pidfd_open, pid, 0);
    struct pollfd exited = {.fd = pidfd, .events = POLLIN};
    bool in_time = pidfd < 0;
    for (int64_t deadline = g_get_monotonic_time() + timeout; !in_time && g_get_monotonic_time() < deadline;) {
        in_time = poll(&exited, 1, TRIM_PERIOD / MSEC) > 0;
        trim(output, kept);
        trim(errors, kept);
    }
    if (!in_time)
        kill(-pid, SIGKILL);
    if (TEMP_FAILURE_RETRY(waitpid(pid, ret_status, 0)) < 0)
        *ret_status = W_EXITCODE(UINT8_MAX, 0);
    return in_time;
}

static char *read_back(int fd, off_t limit)
{
    /* pread(), because a child that is still running shares the file's offset. */
    struct stat status = {0};
    fstat(fd, &status);
    char *text = g_malloc0((size_t)MIN(status.st_size, limit) + 1);
    if (pread(fd, text, (size_t)MIN(status.st_size, limit), MAX(0, status.st_size - limit)) < 0)
        *text = '\0';
    return g_strstrip(text);
}

bool runner_is_private(const Runner *runner)
{
    if (!runner->private_log)
        return false;
    /* In doubt it is, so that no output leaks. */
    auto_fd log = root_open(runner->root, runner->private_log, O_PATH, 0);
    return log >= 0 || (errno != ENOENT && errno != ENOTDIR);
}

bool runner_log_privately(const Runner *runner, const char *tool, const char *said)
{
    if (!runner_is_private(runner))
        return false;
    g_autofree char *time = text_format_time(g_get_real_time(), false);
    g_autofree char *line = g_strdup_printf("%s %s: %s\n", time, tool, said);
    auto_fd log = root_open(runner->root, runner->private_log, O_WRONLY | O_APPEND, 0);
    if (log >= 0 && (lseek(log, 0, SEEK_END) < PRIVATE_LOG_LIMIT || ftruncate(log, 0) == 0))
        IGNORE_RESULT(io_write(log, line, strlen(line), runner->private_log, NULL));
    return true;
}

void runner_keep_failure(const Runner *runner, const char *tool, const char *text)
{
    if (!runner->failures || !*text)
        return;
    g_autoptr(Json) earlier = json_copy(runner->failures);
    json_object_array_del_idx(runner->failures, 0, json_length(earlier));
    json_append(runner->failures,
                json_of("tool", json_text(tool), "text", json_text_take(g_utf8_make_valid(text, -1))));
    JSON_FOREACH (failure, earlier)
        if (json_length(runner->failures) < KEPT_FAILURES && !str_equal(json_string_at(failure, "tool"), tool))
            json_append(runner->failures, json_ref(failure));
}

static void keep_output(const Runner *runner, Command command, int output, int errors)
{
    g_autofree char *printed =
        command.secret_output || command.ret_failed ? g_strdup("") : read_back(output, FAILURE_OUTPUT);
    g_autofree char *complained = read_back(errors, FAILURE_OUTPUT);
    g_autofree char *text = g_strconcat(printed, *printed && *complained ? "\n" : "", complained, NULL);
    runner_keep_failure(runner, command.argv[0], text);
}

bool runner_run(const Runner *runner, Command command, char **ret_output, GError **error)
{
    const char *tool = command.argv[0];
    if (runner->root->offline && !command.harmless && !runner_is_named(runner, tool))
        return fail(error, ERROR_UNSUPPORTED, "%s does not run under --root; name it with --tool %s=COMMAND", tool,
                    tool);

    auto_fd output = memfd_create("stdout", MFD_CLOEXEC);
    auto_fd errors = command.ret_failed ? fcntl(output, F_DUPFD_CLOEXEC, 0) : memfd_create("stderr", MFD_CLOEXEC);
    if (output < 0 || errors < 0)
        return fail_errno(error, "cannot capture the output of %s", tool);

    auto_fd input = command.input ? io_memory_file(command.input, error) : -1;
    if (command.input && input < 0)
        return false;

    g_auto(GStrv) argv = command_line(runner, command.argv);
    g_auto(GStrv) environment = environment_for(runner, command.environment);
    GPid pid = 0;
    /* GLib waits for the end of a pipe of its own, which a worker that another thread starts must not inherit. */
    GSpawnFlags flags = G_SPAWN_SEARCH_PATH | G_SPAWN_DO_NOT_REAP_CHILD | G_SPAWN_CLOEXEC_PIPES;
    if (!g_spawn_async_with_fds(NULL, argv, environment, flags, prepare_child, NULL, &pid, input, output, errors,
                                error)) {
        error_recode(error, ERROR_COMMAND_FAILED);
        return false;
    }

    int status = 0;
    bool in_time = wait_for(pid, command.timeout, output, errors, ret_output ? ANSWER_LIMIT : KEPT_OUTPUT, &status);
    if (status != 0 && !(command.ret_failed && WIFEXITED(status)))
        keep_output(runner, command, output, errors);
    if (!in_time)
        return fail(error, ERROR_COMMAND_FAILED, "%s did not finish within %d s", tool,
                    (int)(command.timeout / SECOND));
    if (WIFEXITED(status) && WEXITSTATUS(status) == command.other_success)
        status = 0;
    if (command.ret_failed && WIFEXITED(status))
        *command.ret_failed = status != 0;
    else if (status != 0) {
        g_autofree char *said =
            read_back(command.secret_output || lseek(errors, 0, SEEK_END) > 0 ? errors : output, QUOTED_OUTPUT);
        if ((command.quotes_files || command.private_output) && *said && runner_log_privately(runner, tool, said)) {
            str_take(&said, g_strconcat("its output is in ", runner->private_log, NULL));
        } else if (command.private_output && *said) {
            log_warning("%s: %s", tool, said);
            str_take(&said, g_strdup("see the host's journal"));
        }
        return fail(error, ERROR_COMMAND_FAILED, "%s %s %d%s%s", tool,
                    WIFEXITED(status) ? "exited with status" : "was killed by signal",
                    WIFEXITED(status) ? WEXITSTATUS(status) : WTERMSIG(status), *said ? ": " : "",
                    g_strdelimit(said, "\n", ' '));
    }
    /* Whoever reads the output would take its end for the whole. */
    if (ret_output && lseek(output, 0, SEEK_END) > ANSWER_LIMIT)
        return fail(error, ERROR_LIMIT_EXCEEDED, "%s printed more than %zu MiB", tool, (size_t)ANSWER_LIMIT / MIB);
    if (ret_output)
        *ret_output = read_back(output, ANSWER_LIMIT);
    return true;
}
