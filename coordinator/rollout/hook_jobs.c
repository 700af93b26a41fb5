/* SPDX-License-Identifier: Apache-2.0 */
#include "coordinator/rollout/hook_jobs.h"

#include "common/util/digest.h"
#include "common/util/text.h"

/* The Job controller enforces the timeout. This is for when it cannot. */
#define GRACE MINUTE
/* A Job's logs last this long, and its outcome is safe with a coordinator that is back by then. */
#define KEPT_FOR G_TIME_SPAN_DAY
/* A node can reset its own record of runs, and so ask for Jobs without end. */
enum {
    MESSAGE_LIMIT = 400,
    MAX_JOBS_PER_NODE = 256
};

static bool has_had_too_many(const HookCall *call)
{
    g_autofree char *subject = hook_subject(call->node);
    return index_count(call->fleet->jobs_by_subject, subject) >= MAX_JOBS_PER_NODE;
}

static void add_environment(const HookCall *call, const char *point, Json *container)
{
    const char *pairs[][2] = {{"REFIT_HOOK", point},
                              {"REFIT_POLICY", call->policy->name},
                              {"REFIT_NODE", call->node},
                              {"REFIT_POOL", call->pool},
                              {"REFIT_TARGET", call->target}};
    Json *environment = json_list();
    /* The kubelet expands $(NAME) in a value. */
    for (size_t i = 0; i < G_N_ELEMENTS(pairs); i++)
        if (pairs[i][1] && !strchr(pairs[i][1], '$'))
            json_append(environment, json_of("name", json_text(pairs[i][0]), "value", json_text(pairs[i][1])));
    JSON_FOREACH (variable, json_at(container, "env"))
        json_append(environment, json_ref(variable));
    json_set(container, "env", environment);
}

static Json *make_job(const HookCall *call, const char *point, Hook hook, const char *name)
{
    Json *spec = json_copy(hook.job);
    Json *pod = json_at(spec, "template", "spec");
    json_set(spec, "activeDeadlineSeconds", json_number((hook.timeout + SECOND - 1) / SECOND));
    json_set(spec, "ttlSecondsAfterFinished",
             json_number(MAX(json_int_at(spec, "ttlSecondsAfterFinished"), KEPT_FOR / SECOND)));
    json_set(spec, "backoffLimit", json_number(json_int_at(spec, "backoffLimit")));
    json_set(pod, "restartPolicy", json_text(json_string_at(pod, "restartPolicy") ?: "Never"));
    if (hook.on_node) {
        json_set(pod, "nodeName", json_text(call->node));
        json_set(pod, "tolerations", json_list_of(json_of("operator", json_text("Exists"))));
    }
    STRV_FOREACH (list, STRV("initContainers", "containers"))
        JSON_FOREACH (container, json_at(pod, list))
            if (json_is_object(container))
                add_environment(call, point, container);

    Json *job = resource_new_object(&RESOURCE_JOB, call->fleet->namespace, name);
    json_set(json_at(job, "metadata"), "labels",
             json_of(LABEL_HOOK, json_text(point), LABEL_SUBJECT, json_text_take(hook_subject(call->node))));
    json_set(job, "spec", spec);
    return job;
}

/* Returns whether the Job has ended, and in *RET_PROBLEM what has gone wrong so far. */
static bool follow_job(const HookCall *call, const char *point, Hook hook, const char *name, int64_t since,
                       char **ret_problem)
{
    const Object *job = fleet_get(call->fleet, KIND_JOB, call->fleet->namespace, name);
    g_autoptr(Json) json = object_json(job);
    JSON_FOREACH (condition, json_at(json, "status", "conditions")) {
        const char *type = json_string_at(condition, "type") ?: "";
        if (!str_equal(json_string_at(condition, "status"), "True") ||
            !g_strv_contains(STRV("Complete", "Failed"), type))
            continue;
        if (str_equal(type, "Failed"))
            *ret_problem = g_strdup_printf("Job %s failed (%s)", job->key, json_string_at(condition, "reason") ?: "");
        return true;
    }

    bool spent = !job && has_had_too_many(call);
    const char *refusal = job     ? NULL
                          : spent ? "the node has had too many; delete its old ones"
                                  : writer_problem(call->writer, KIND_JOB, call->fleet->namespace, name);
    int64_t deadline = job ? job->created + hook.timeout + GRACE : since + hook.timeout;
    bool late = (job || refusal) && call->now >= deadline;
    keep_earliest(call->wake_at, deadline > call->now ? deadline : 0);
    *ret_problem = refusal ? g_strconcat("its Job cannot be created: ", refusal, NULL)
                   : late  ? g_strdup_printf("Job %s has not ended in time", job->key)
                           : NULL;
    if (!job && !late && !spent)
        writer_create(call->writer, KIND_JOB, make_job(call, point, hook, name));
    return late;
}

static Wait *advance(const HookCall *call, const char *point, Json *json, GHashTable *runs)
{
    Hook hook = hook_from_json(json);
    g_autofree char *key = g_strconcat(point, "/", hook.name, NULL);
    g_autoptr(Json) inputs = json_of("hook", json_ref(json), "retry", json_text(call->retry));
    g_autofree char *attempt = digest_of_json(inputs, 8);
    HookRun *run = table_get(runs, key);
    if (!run || (run->state == HOOK_RUN_FAILED && !str_equal(run->attempt, attempt))) {
        g_hash_table_remove(runs, key);
        run = record_map_ensure(runs, &HOOK_RUN_RECORD, key);
        run->since = call->now;
        return wait_new(REASON_HOOK_RUNNING, "the %s hook %s starts", point, hook.name);
    }

    if (run->state == HOOK_RUN_RUNNING) {
        g_autofree char *since = text_format_time(run->since, true);
        g_autofree char *identity =
            g_strjoin("\n", call->policy->name, call->node ?: "", call->pool ?: "", key, since, NULL);
        g_autofree char *digest = digest_of_text(identity, 16);
        g_autofree char *name = g_strdup_printf("refit-%s-%s", hook.name, digest);
        g_autofree char *problem = NULL;
        if (!follow_job(call, point, hook, name, run->since, &problem))
            return problem ? wait_new(REASON_HOOK_RUNNING, "the %s hook %s: %s", point, hook.name, problem)
                           : wait_new(REASON_HOOK_RUNNING, "the %s hook %s runs as Job %s/%s", point, hook.name,
                                      call->fleet->namespace, name);
        run->state = !problem ? HOOK_RUN_SUCCEEDED : hook.may_fail ? HOOK_RUN_IGNORED : HOOK_RUN_FAILED;
        record_set_text(&run->attempt, problem ? attempt : NULL);
        str_take(&run->message, problem ? text_printable(problem, MESSAGE_LIMIT) : NULL);
    }
    return run->state == HOOK_RUN_FAILED
               ? wait_new(REASON_HOOK_FAILED, "the %s hook %s: %s", point, hook.name, run->message ?: "")
               : NULL;
}

Wait *hook_jobs_advance(const HookCall *call, const char *point, GHashTable *runs)
{
    /* An invalid policy may have lost its hooks, which is not the same as having none. */
    if (call->policy->problem)
        return wait_new(REASON_INVALID_POLICY, "RolloutPolicy %s: %s", call->policy->name, call->policy->problem);
    JSON_FOREACH (hook, json_at(call->policy->hooks, point)) {
        Wait *waiting = advance(call, point, hook, runs);
        if (waiting)
            return waiting;
    }
    return NULL;
}

void hook_jobs_forget(GHashTable *runs, const char *point)
{
    MAP_FOREACH (const HookRun, key, run, runs)
        if (g_str_has_prefix(key, point))
            g_hash_table_remove(runs, key);
}
