/* SPDX-License-Identifier: Apache-2.0 */
/* It watches only the coordinator's overview and Lease, and reads the inputs when the overview names new ones. */
#include <stdio.h>

#include "common/util/digest.h"
#include "common/util/text.h"
#include "ctl/cluster/view.h"
#include "ctl/cluster/wait_inputs.h"
#include "ctl/output/output.h"

/* For a failure that is tried again by itself, such as a download's. */
#define RETRY_PATIENCE (30 * SECOND)
#define LOOK_PERIOD SECOND
#define RECHECK_PERIOD (10 * SECOND)

static const Option OPTION_TIMEOUT = {"timeout", "Fail after this long, such as 90m (never)", "DURATION"};
static const Option OPTION_NO_PRUNE = {"no-prune", "Do not wait for Flux or Argo CD to delete what the files lack"};

typedef struct {
    Published *published;
    WaitInputs *inputs;
    char *checked;             /* a digest of the versions that the inputs were last compared with */
    int64_t recheck_at;        /* monotonic, or 0 */
    char *unmet;               /* why the overview does not reflect the files yet, or NULL */
    GHashTable *failing_since; /* by the id of a group with a transient failure */
} Waiter;

static void waiter_done(Waiter *waiter)
{
    published_free(waiter->published);
    wait_inputs_free(waiter->inputs);
    g_free(waiter->checked);
    g_free(waiter->unmet);
    g_hash_table_unref(waiter->failing_since);
}
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Waiter, waiter_done)

static char *digest_versions(GHashTable *versions)
{
    g_autoptr(Digest) digest = digest_new(EVP_sha256());
    MAP_FOREACH (const char, name, version, versions) {
        digest_add_text(digest, name);
        digest_add_text(digest, version);
    }
    return digest_finish(digest);
}

/* OVERVIEW is NULL unless it is settled. */
static bool check_inputs(Waiter *waiter, const Overview *overview, GError **error)
{
    GHashTable *versions = overview ? overview->versions : NULL;
    g_autofree char *digest = digest_versions(versions);
    bool is_due = waiter->recheck_at && g_get_monotonic_time() >= waiter->recheck_at;
    if (waiter->checked && !is_due && (!overview || str_equal(digest, waiter->checked)))
        return true;

    Kube *kube = waiter->published->kube;
    g_autoptr(GError) problem = NULL;
    g_clear_pointer(&waiter->unmet, g_free);
    bool answered = wait_inputs_check_applied(waiter->inputs, kube, versions, &waiter->unmet, &problem);
    bool applied = answered && !waiter->unmet;
    if (applied && overview)
        answered = wait_inputs_check_seen(waiter->inputs, kube, versions, &waiter->unmet, &problem);
    if (!answered && error_code(problem) != ERROR_API_UNREACHABLE)
        return fail_with(error, &problem);
    if (!answered)
        str_take(&waiter->unmet, g_strdup(problem->message));
    /* An apply causes a new overview, and so a new check. The end of an outage does not, nor does an object that was
     * created and deleted unseen, so those need a timer. */
    waiter->recheck_at = !answered || (applied && waiter->unmet) ? g_get_monotonic_time() + RECHECK_PERIOD : 0;
    str_take(&waiter->checked, g_steal_pointer(&digest));
    return true;
}

/* Adds to CONCERNED those of GROUPS that INPUT bears on. Returns whether one of them has it now. */
static bool add_concerned(GPtrArray *concerned, const GPtrArray *groups, const WaitInput *input)
{
    bool used = false;
    ARRAY_FOREACH (OverviewGroup, group, groups) {
        bool uses = array_has_string(group->inputs, input->name);
        used |= uses;
        if ((uses || array_has_string(group->earlier_inputs, input->name)) && !g_ptr_array_find(concerned, group, NULL))
            g_ptr_array_add(concerned, group);
    }
    return used;
}

static bool has_lost_a_config(const Overview *overview, const OverviewGroup *pool)
{
    ARRAY_FOREACH (const char, name, pool->earlier_inputs)
        if (!table_get(overview->versions, name))
            return true;
    return false;
}

static GPtrArray *list_concerned(const Waiter *waiter, const Overview *overview, GError **error)
{
    g_autoptr(GPtrArray) concerned = g_ptr_array_new();
    /* Once a config is deleted, the files may have nothing left that leads to its pool. */
    ARRAY_FOREACH (OverviewGroup, pool, wait_inputs_are_pruned(waiter->inputs) ? overview->pools : NULL)
        if (has_lost_a_config(overview, pool))
            g_ptr_array_add(concerned, pool);
    ARRAY_FOREACH (const WaitInput, input, waiter->inputs->all) {
        if (!add_concerned(concerned, overview->pools, input) && input->kind < KIND_POOL)
            return fail_null(error, ERROR_NOT_IN_EFFECT, "no pool selects %s, so no node will run it; check its labels",
                             input->name);
        add_concerned(concerned, overview->sets, input);
        add_concerned(concerned, overview->policies, input);
    }
    g_ptr_array_sort(concerned, compare_by_first_string);
    return g_steal_pointer(&concerned);
}

static bool gives_up_on(Waiter *waiter, const OverviewGroup *group)
{
    const Outlook *outlook = group->outlook;
    if (outlook->kind != OUTLOOK_FAILED || !outlook->transient)
        return outlook->hopeless || outlook->kind == OUTLOOK_FAILED;
    /* A group does not show as failed between two tries. So its time keeps counting until one more node is updated. */
    g_autofree char *key = g_strdup_printf("%s %jd", group->id, (intmax_t)group->updated);
    int64_t now = g_get_monotonic_time();
    if (!table_get(waiter->failing_since, key))
        g_hash_table_insert(waiter->failing_since, g_strdup(key), g_memdup(&now, sizeof now));
    return now - *(int64_t *)table_get(waiter->failing_since, key) >= RETRY_PATIENCE;
}

static char *describe(const OverviewGroup *group)
{
    g_autofree char *label = view_label(group);
    const Outlook *outlook = group->outlook;
    g_autofree char *count = group->total && outlook->kind != OUTLOOK_DONE
                                 ? g_strdup_printf(" %jd/%jd", (intmax_t)group->updated, (intmax_t)group->total)
                                 : NULL;
    return g_strconcat(label, count ?: "", ": ", outlook->message ?: "in effect", NULL);
}

static const char *find_obstacle(const Waiter *waiter, const Overview *overview)
{
    const Published *published = waiter->published;
    CoordinatorState state = published_coordinator(published);
    if (state == COORDINATOR_UNKNOWN || !published_is_followed(published))
        return "the API server does not answer";
    if (state == COORDINATOR_ABSENT)
        return published->lease ? "no coordinator runs" : "no coordinator runs, nor has run in this namespace; see -n";
    if (!published->overview || published_is_stale(published))
        return "the coordinator publishes no status that this release can read; see its log";
    if (!overview)
        return "the coordinator renders new inputs";
    /* What it said before this command started may be from before a retry, or before a node joined. */
    return waiter->unmet ?: published->confirmed ? NULL : "waiting for the coordinator to confirm its status";
}

/* Adds to LINES what is waited for, or once nothing is, what has been reached. */
static bool check_progress(Waiter *waiter, GPtrArray *lines, bool *ret_done, GError **error)
{
    /* Requests run the loop, which can replace the overview. */
    Overview *latest = waiter->published->overview;
    g_autoptr(Overview) overview = latest && latest->settled ? record_ref(latest) : NULL;
    if (!check_inputs(waiter, overview, error))
        return false;
    const char *obstacle = find_obstacle(waiter, latest == waiter->published->overview ? overview : NULL);
    if (obstacle) {
        g_ptr_array_add(lines, g_strdup(obstacle));
        return true;
    }

    g_autoptr(GPtrArray) concerned = list_concerned(waiter, overview, error);
    ARRAY_FOREACH (const OverviewGroup, group, concerned) {
        if (!group->outlook)
            return fail(error, ERROR_UNKNOWN_ANSWER, "the coordinator's overview does not say how %s stands",
                        group->id);
        g_autofree char *line = describe(group);
        g_autofree char *label = view_label(group);
        if (gives_up_on(waiter, group))
            return fail(error, ERROR_NOT_IN_EFFECT, "%s%s See refitctl why %s", line, text_full_stop(line), label);
        if (group->outlook->kind != OUTLOOK_DONE)
            g_ptr_array_add(lines, g_steal_pointer(&line));
    }
    *ret_done = !lines->len;
    ARRAY_FOREACH (const OverviewGroup, group, *ret_done ? concerned : NULL)
        g_ptr_array_add(lines, describe(group));
    return concerned != NULL;
}

static void print_new_lines(GPtrArray *told, const GPtrArray *lines)
{
    ARRAY_FOREACH (const char, line, lines)
        if (!array_has_string(told, line))
            print_line("%s%s", line, text_full_stop(line));
    (void)fflush(stdout);
    g_ptr_array_set_size(told, 0);
    array_add_copies(told, lines);
}

static bool await_files(const Ctl *ctl, Waiter *waiter, int64_t deadline, GError **error)
{
    g_autoptr(GPtrArray) told = array_new(g_free);
    for (;;) {
        g_autoptr(GPtrArray) lines = array_new(g_free);
        bool done = false;
        if (!check_progress(waiter, lines, &done, error))
            return false;
        if (!ctl->json)
            print_new_lines(told, lines);
        if (done)
            return !ctl->json || print_json(json_of("reached", json_from_strings(lines)));
        int64_t left = deadline - g_get_monotonic_time();
        g_autofree char *waiting = text_join(lines, "; ");
        if (left <= 0)
            return fail(error, ERROR_NOT_IN_EFFECT, "the --timeout has passed: %s", waiting);
        published_await_change(waiter->published, MIN(left, LOOK_PERIOD));
    }
}

static bool command_wait(const Ctl *ctl, GError **error)
{
    int64_t timeout = 0;
    const char *given = ctl_text(ctl, &OPTION_TIMEOUT);
    if (given && (!text_parse_duration(given, &timeout) || timeout <= 0))
        ctl_usage_error("--timeout takes a duration such as 90m, not \"%s\"", given);
    int64_t deadline = timeout ? g_get_monotonic_time() + timeout : INT64_MAX;

    bool follows_tools = !ctl_flag(ctl, &OPTION_NO_PRUNE);
    if (!follows_tools && ctl_flag(ctl, &OPTION_PRUNE))
        ctl_usage_error("--prune does not go with --no-prune");
    g_autoptr(ApplyScope) scope = apply_scope_load(ctl, error);
    if (!scope)
        return false;

    const char *namespace = ctl->namespace;
    g_autoptr(sd_event) loop = loop_new();
    g_autoptr(Kube) kube = NULL;
    g_auto(Waiter) waiter = {.inputs = wait_inputs_new(scope, follows_tools, namespace, error),
                             .failing_since = table_new(g_free)};
    kube = waiter.inputs ? kube_new_in_context(loop, ctl->kubeconfig, ctl->context, error) : NULL;
    waiter.published = kube ? published_open(kube, namespace, error) : NULL;
    if (!waiter.published)
        return false;
    if (waiter.published->refusal)
        return fail(error, ERROR_API_REFUSED, "%s; the Role refit-viewer has that right",
                    waiter.published->refusal->message);
    return await_files(ctl, &waiter, deadline, error);
}

const CtlCommand COMMAND_WAIT = {
    .name = "wait",
    .arguments = "FILE...",
    .least = 1,
    .most = ANY_NUMBER,
    .summary = "Wait until every node runs what the files say",
    .details = "It waits for the files to be applied, and through pauses, windows and soaks. It fails at once after a\n"
               "failure, an invalid input or a rollback, and if no pool selects a config.",
    .examples = STRV("kubectl apply -R -f cluster/ && refitctl wait --timeout=2h cluster/",
                     "refitctl wait --prune -l app.kubernetes.io/part-of=fleet cluster/"),
    .options = OPTIONS(&OPTION_TIMEOUT, APPLY_OPTIONS, &OPTION_NO_PRUNE),
    .run = command_wait,
};
