/* SPDX-License-Identifier: Apache-2.0 */
#include "agent/past.h"
#include "agent/update/store/failure_log.h"
#include "common/protocol/packed.h"
#include "common/protocol/sealed.h"
#include "common/util/text.h"
#include "ctl/cluster/node_object.h"
#include "ctl/output/output.h"

static void print_log(const FailureLog *log)
{
    g_autofree char *time = text_format_time(log->time, false);
    g_autofree char *failure = error_text(log->error);
    print_line("%s: the update to %s failed.", time, log->target ?: "its target");
    print_line("  %s", failure);
    ARRAY_FOREACH (const LogExcerpt, excerpt, log->excerpts) {
        print_line("%s", "");
        print_line("== %s", excerpt->source);
        g_autoptr(GBytes) text = text_to_bytes(excerpt->text);
        g_autoptr(GPtrArray) lines = text_lines(text);
        ARRAY_FOREACH (const char, line, lines)
            print_line("%s", line);
    }
}

/* REASON is why the node fails now, or NULL. */
static bool show(const Ctl *ctl, const char *name, const char *reason, const FailureLog *log)
{
    if (ctl->json)
        return print_json(
            json_of("reason", json_text(reason), "lastFailure", log ? record_to_json(&FAILURE_LOG_RECORD, log) : NULL));
    g_autoptr(Wait) logged = log ? wait_from_error(log->error) : NULL;
    g_autofree char *logged_text = wait_to_text(logged);
    if (reason && !str_equal(reason, logged_text))
        print_line("%s fails now: %s", name, reason);
    if (log)
        print_log(log);
    else
        print_line("%s has %s.", name, reason ? "published no log of that" : "no log of a recent failure");
    return true;
}

static bool show_node(const Ctl *ctl, GError **error)
{
    g_autoptr(sd_event) loop = loop_new();
    g_autoptr(Kube) kube = kube_new_in_context(loop, ctl->kubeconfig, ctl->context, error);
    g_autoptr(Json) object = kube ? node_object_read(ctl, kube, error) : NULL;
    if (!object)
        return false;
    KubeRequest request = {.resource = &RESOURCE_SECRET, .namespace = ctl->namespace, .name = LOG_KEY_NAME};
    g_autoptr(Json) secret = kube_call(kube, request, error);
    if (!secret)
        return fail_prefix(error, "logs need the coordinator's key, which the Role refit-log-reader may read: ");

    g_autoptr(Node) node = node_new(object);
    const char *sealed = resource_annotation(object, PAST_LOG);
    g_autoptr(GBytes) packed = sealed && strlen(sealed) <= ANNOTATION_LIMIT
                                   ? sealed_open(sealed, json_string_at(secret, "data", LOG_KEY_FIELD), node->name)
                                   : NULL;
    g_autoptr(Json) json = packed_expand(packed);
    g_autoptr(FailureLog) log = json ? record_from_json(&FAILURE_LOG_RECORD, json, ERROR_UNKNOWN_ANSWER, NULL) : NULL;
    if (sealed && !log)
        return fail(
            error, ERROR_UNKNOWN_ANSWER,
            "the log on %s is not one of its own for the present key; after a new key its agent writes it again",
            node->name);
    return show(ctl, node->name, node_is_failing(node) ? node->annotations[ANNOTATION_REASON] : NULL, log);
}

static bool command_logs(const Ctl *ctl, GError **error)
{
    if (ctl->arguments[0])
        return show_node(ctl, error);
    /* Without the right to read the store, there would seem to be no log. */
    g_autoptr(Journal) journal = journal_load(ctl->host->root, error);
    g_autoptr(FailureLog) log = failure_log_load(ctl->host->root);
    return journal && show(ctl, "This host", NULL, log);
}

const CtlCommand COMMAND_LOGS = {
    .name = "logs",
    .arguments = "[NODE]",
    .most = 1,
    .summary = "Show the last failure of a node, or of this host, with the lines that led to it",
    .details = "Those lines can hold secrets, so for a node this takes the Role refit-log-reader.",
    .examples = STRV("refitctl logs node-7"),
    .survives_invalid_settings = true,
    .run = command_logs,
};
