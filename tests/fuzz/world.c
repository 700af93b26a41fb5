/* SPDX-License-Identifier: Apache-2.0 */
/* The world outside a target: no command runs, no request is sent, and nothing waits for a clock or a disk. */
#include "common/kube/lease.h"
#include "common/util/http.h"
#include "common/util/log.h"
#include "common/util/runner.h"
#include "common/util/text.h"
#include "common/util/yaml.h"
#include "tests/fuzz/fuzz.h"
#include "tests/fuzz/scripted_host.h"
#include "tests/unit/replace.h"

const FuzzTarget *const ALL_TARGETS[] = {
    FORMAT_TARGETS, HOST_CONFIG_TARGETS, LINE_TARGETS, HOST_TARGETS,      PACKAGE_TARGETS,
    CARD_TARGETS,   CLUSTER_TARGETS,     LIST_TARGETS, PUBLISHED_TARGETS, NULL};

static const char *unread;
static GQueue requests;
static int64_t slept;

bool fuzz_run(const FuzzTarget *target, GBytes *input)
{
    /* Held for good, since setting libcurl up takes longer than most inputs. */
    static bool started;
    started = started || curl_global_init(CURL_GLOBAL_DEFAULT) == CURLE_OK;
    g_log_set_always_fatal(G_LOG_LEVEL_CRITICAL | G_LOG_LEVEL_WARNING);
    g_autofree char *text = text_from_bytes(input);
    unread = text;
    bool sound = target->run(input);
    unread = NULL;
    g_assert(g_queue_is_empty(&requests));
    return sound;
}

char *fuzz_take(void)
{
    const char *part = unread;
    if (!part)
        return NULL;
    size_t length = strcspn(part, "\f");
    unread = part[length] ? part + length + 1 + (part[length + 1] == '\n') : NULL;
    return g_strndup(part, length);
}

const char *fuzz_peek(void)
{
    return unread ?: "";
}

Json *fuzz_document(char *text)
{
    g_autoptr(GBytes) bytes = g_bytes_new_take(text, strlen(text ?: ""));
    g_autoptr(Json) documents = yaml_parse(bytes, NULL);
    return json_length(documents) ? json_ref(json_object_array_get_idx(documents, 0)) : NULL;
}

bool fuzz_check(bool succeeded, GError **error)
{
    g_assert(succeeded == !*error);
    g_clear_error(error);
    return succeeded;
}

bool fuzz_record(const RecordType *type, Json *json)
{
    GError *error = NULL;
    void *record = record_from_json(type, json, ERROR_INTERNAL, &error);
    if (!fuzz_check(record, &error))
        return false;
    g_autoptr(Json) written = record_to_json(type, record);
    void *again = record_from_json(type, written, ERROR_INTERNAL, NULL);
    g_assert(again);
    g_autoptr(Json) rewritten = record_to_json(type, again);
    g_assert(json_object_equal(written, rewritten));
    record_free(again);
    record_free(record);
    return true;
}

bool fuzz_answer(void)
{
    HttpCall *call = g_queue_pop_head(&requests);
    if (!call)
        return false;
    g_autofree char *answer = fuzz_take() ?: g_strdup("401");
    char *body = NULL;
    /* The status is kept where nothing else looks. */
    call->header_size = g_ascii_strtoull(answer, &body, 10) % 1000;
    call->result = call->header_size ? CURLE_OK : CURLE_RECV_ERROR;
    call->finished = true;
    g_string_assign(call->body, body);
    call->callback(call, call->userdata);
    return true;
}

REPLACE(void, http_call_start, HttpCall *call)
{
    call->finished = false;
    g_queue_push_tail(&requests, call);
}

REPLACE(int, http_call_status, const HttpCall *call)
{
    return (int)call->header_size;
}

void real_http_call_free(HttpCall *call) __asm__("__real_http_call_free");

REPLACE(void, http_call_free, HttpCall *call)
{
    g_queue_remove(&requests, call);
    real_http_call_free(call);
}

REPLACE(void, loop_run_once, sd_event *loop)
{
    if (!fuzz_answer())
        sd_event_run(loop, 0);
}

REPLACE(int64_t, backoff_delay, unsigned failures, int64_t first, int64_t cap)
{
    return 0;
}

REPLACE(void, g_usleep, gulong microseconds)
{
    slept += (int64_t)microseconds;
}

int64_t real_monotonic_time(void) __asm__("__real_g_get_monotonic_time");

REPLACE(int64_t, g_get_monotonic_time, void)
{
    return real_monotonic_time() + slept;
}

REPLACE(int, fsync, int fd)
{
    return 0;
}

REPLACE(int, syncfs, int fd)
{
    return 0;
}

REPLACE(bool, runner_can_run, const Runner *runner, const char *tool)
{
    return !scripted_host_lacks(tool);
}

REPLACE(bool, runner_run, const Runner *runner, Command command, char **ret_output, GError **error)
{
    bool failed = false;
    g_autofree char *output = scripted_host_answer(command.argv, &failed) ?: fuzz_take();
    if (!output || (failed && !command.ret_failed))
        return fail(error, ERROR_COMMAND_FAILED, "%s failed", command.argv[0]);
    if (command.ret_failed)
        *command.ret_failed = failed;
    if (ret_output)
        *ret_output = g_strstrip(g_steal_pointer(&output));
    return true;
}

REPLACE(bool, lease_is_held, const Lease *lease)
{
    return true;
}

REPLACE(void, log_write, int priority, LogFields fields, const char *format, ...)
{
}
