/* SPDX-License-Identifier: Apache-2.0 */
#include "coordinator/maintenance/machine_marks.h"

#include "common/util/text.h"
#include "coordinator/model/effect.h"
#include "coordinator/model/marks.h"
#include "coordinator/rollout/machines.h"

/* What Cluster API serves before 1.11. */
static const Resource OLDER_MACHINE = {"cluster.x-k8s.io/v1beta1", "Machine", "machines"};

struct MachineMarks {
    Kube *kube;
    Writer *writer;
    LoopCallback changed;
    void *userdata;
    GHashTable *changes; /* by node name */
};

typedef struct {
    MachineMarks *marks;
    char *node;
    char *namespace;
    char *machine;
    const char *secret_namespace;
    char *secret; /* with the management cluster's kubeconfig; NULL for this cluster */
    Kube *remote;
    const Resource *resource;
    bool wanted;
    bool done;
    KubeCall *call;
    Timer retry;
    unsigned failures;
    Wait *problem;
} Change;

static void change_free(Change *change)
{
    kube_cancel(&change->call);
    timer_done(&change->retry);
    kube_free(change->remote);
    g_free(change->secret);
    g_free(change->node);
    g_free(change->namespace);
    g_free(change->machine);
    wait_free(change->problem);
    g_free(change);
}

MachineMarks *machine_marks_new(Kube *kube, Writer *writer, LoopCallback changed, void *userdata)
{
    MachineMarks marks = {kube, writer, changed, userdata, table_new(change_free)};
    return g_memdup(&marks, sizeof marks);
}

void machine_marks_free(MachineMarks *marks)
{
    g_hash_table_unref(marks->changes);
    g_free(marks);
}

static void end_try(Change *change, const GError *error, bool is_conflict)
{
    change->done = !error;
    if (!change->done)
        timer_start(&change->retry, backoff_delay(++change->failures, 100 * MSEC, 30 * SECOND));
    if (!change->done && !is_conflict)
        wait_replace(&change->problem, wait_new(reason_of_error(error), "cannot annotate Machine %s/%s: %s",
                                                change->namespace, change->machine, error->message));
    change->marks->changed(change->marks->userdata);
}

static void on_outcome(const KubeReply *reply, void *userdata)
{
    /* A Machine in a cluster that no policy names is out of reach. */
    end_try(userdata, reply->status == HTTP_NOT_FOUND ? NULL : reply->error, reply->status == HTTP_CONFLICT);
}

static void send_request(Change *change, Json *patch, KubeCallback callback)
{
    /* The role for surges may list Machines, but not get one. */
    g_autofree char *query =
        change->remote && !patch ? g_strconcat("fieldSelector=metadata.name%3D", change->machine, NULL) : NULL;
    KubeRequest request = {patch ? "PATCH" : NULL,         change->resource, change->namespace,
                           query ? NULL : change->machine, .query = query,   .body = patch};
    kube_send(change->remote ?: change->marks->kube, request, &change->call, callback, change);
}

static void on_machine(const KubeReply *reply, void *userdata)
{
    Change *change = userdata;
    if (reply->status == HTTP_NOT_FOUND && change->resource != &OLDER_MACHINE) {
        change->resource = &OLDER_MACHINE;
        send_request(change, NULL, on_machine);
        return;
    }
    Json *machine = change->remote ? NULL : reply->body;
    JSON_FOREACH (item, json_at(reply->body, "items"))
        machine = item;
    /* A node can name any Machine, so the Machine has to name the node too. */
    bool matches = str_equal(json_string_at(machine, "status", "nodeRef", "name"), change->node);
    const Mark *mark = marks_for_machine();
    const char *present = resource_annotation(machine, mark->machine_annotation);
    if (!matches || (change->wanted ? present != NULL : !str_equal(present, mark->value))) {
        on_outcome(reply, change);
        return;
    }
    g_autoptr(Json) patch = resource_new_patch(resource_version(machine));
    resource_annotate(patch, mark->machine_annotation, change->wanted ? mark->value : NULL);
    send_request(change, patch, on_outcome);
}

static void on_secret(const KubeReply *reply, void *userdata)
{
    Change *change = userdata;
    g_autoptr(GError) error = NULL;
    change->remote = machines_connect(change->marks->kube, reply, change->secret_namespace, change->secret, &error);
    if (change->remote)
        send_request(change, NULL, on_machine);
    else /* With the Secret gone there is no way to take the mark back, and the next drain must not wait for one. */
        end_try(change, reply->status == HTTP_NOT_FOUND && !change->wanted ? NULL : error, false);
}

/* Each try reads the Secret anew, since someone may have fixed it. */
static void read_machine(void *userdata)
{
    Change *change = userdata;
    g_clear_pointer(&change->remote, kube_free);
    if (change->secret)
        kube_send(change->marks->kube, (KubeRequest){NULL, &RESOURCE_SECRET, change->secret_namespace, change->secret},
                  &change->call, on_secret, change);
    else
        send_request(change, NULL, on_machine);
}

static Change *start_change(MachineMarks *marks, const FleetNode *node, const char *secret, bool wanted)
{
    Change *change = g_new(Change, 1);
    *change = (Change){marks,
                       g_strdup(node->name),
                       g_strdup(node->object->annotations[ANNOTATION_MACHINE_NAMESPACE]),
                       g_strdup(node->object->annotations[ANNOTATION_MACHINE]),
                       node->fleet->namespace,
                       g_strdup(secret),
                       .resource = &RESOURCE_MACHINE,
                       .wanted = wanted};
    timer_init(&change->retry, kube_loop(marks->kube), read_machine, change);
    g_hash_table_insert(marks->changes, g_strdup(node->name), change);
    change->done = !text_is_object_name(change->namespace) || !text_is_object_name(change->machine);
    if (!change->done)
        read_machine(change);
    return change;
}

/* A cluster's Machines share one namespace, so any policy's surge there will do. The node's own policy goes first. */
static const char *find_secret(const FleetNode *node)
{
    const char *found = NULL;
    FLEET_FOREACH (const FleetPolicy, policy, node->fleet, KIND_POLICY) {
        const char *secret = json_string_at(policy->spec->surge, "kubeconfigSecret");
        if (!secret || policy->spec->problem ||
            !str_equal(json_string_at(policy->spec->surge, "machineDeployment", "namespace"),
                       node->object->annotations[ANNOTATION_MACHINE_NAMESPACE]))
            continue;
        if (policy == node->fleet_policy)
            return secret;
        found = found && strcmp(found, secret) < 0 ? found : secret;
    }
    return found;
}

static bool is_set(const Node *node)
{
    return g_str_has_prefix(node->annotations[ANNOTATION_MACHINE_MARK] ?: "", MACHINE_MARK_SET);
}

/* "Set/NAME" keeps the Secret's name, so that the mark is taken back even if its policy has gone by then. */
static const char *recorded_secret(const Node *node)
{
    const char *slash = strchr(node->annotations[ANNOTATION_MACHINE_MARK], '/');
    return slash && text_is_object_name(slash + 1) ? slash + 1 : NULL;
}

static void sync_node(MachineMarks *marks, const FleetNode *node)
{
    const Node *object = node->object;
    bool wanted = object->annotations[ANNOTATION_EFFECT] != NULL;
    bool settled = wanted && is_set(object);
    const char *secret = find_secret(node) ?: recorded_secret(object);
    const Change *change = table_get(marks->changes, node->name);
    if (change ? change->wanted != wanted || (!change->done && !str_equal(change->secret, secret)) : !settled)
        change = start_change(marks, node, secret, wanted);
    if (!change || !change->done || settled)
        return;
    g_autofree char *state = wanted ? g_strjoin("/", MACHINE_MARK_SET, change->secret, NULL) : NULL;
    Json *patch = resource_new_patch(object->version);
    node_patch_annotation(object, patch, ANNOTATION_MACHINE_MARK, state);
    writer_patch(marks->writer, KIND_NODE, NULL, node->name, patch);
}

static gboolean is_over(void *name, void *change, void *fleet)
{
    const FleetNode *node = fleet_node(fleet, name);
    return !node || !node->object->annotations[ANNOTATION_MACHINE_MARK];
}

void machine_marks_sync(MachineMarks *marks, const Fleet *fleet)
{
    g_hash_table_foreach_remove(marks->changes, is_over, (Fleet *)fleet);
    COHORT_FOREACH (cohort, fleet)
        if (cohort_first(cohort)->object->annotations[ANNOTATION_MACHINE_MARK])
            sync_node(marks, cohort_first(cohort));
}

Wait *machine_marks_await(const MachineMarks *marks, const FleetNode *node)
{
    const Change *change = table_get(marks->changes, node->name);
    const char *state = node->object->annotations[ANNOTATION_MACHINE_MARK];
    if (change && !change->done)
        return wait_copy(change->problem) ?: wait_briefly();
    return !state || is_set(node->object) ? NULL : wait_briefly();
}
