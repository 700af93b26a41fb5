/* SPDX-License-Identifier: Apache-2.0 */
#include "coordinator/maintenance/maintenance.h"

#include "common/kube/events.h"
#include "common/util/cache.h"
#include "common/util/log.h"

#include "coordinator/admission/slot.h"
#include "coordinator/maintenance/bmc_installs.h"
#include "coordinator/maintenance/custom_action.h"
#include "coordinator/maintenance/drain.h"
#include "coordinator/maintenance/machine_marks.h"
#include "coordinator/maintenance/node_hooks.h"
#include "coordinator/maintenance/request_stages.h"
#include "coordinator/maintenance/requestors.h"
#include "coordinator/model/in_use.h"

struct Maintenances {
    Kube *kube;
    const Lease *lease;
    Writer *writer;
    const BmcSettings *bmc;
    LoopCallback wake;
    void *userdata;
    Events events;
    GHashTable *by_node;
    Attachments *attachments;
    MachineMarks *machine_marks;
};

/* What a visit that wrote nothing has seen. Until that changes, another would write nothing either. */
typedef struct {
    uint64_t assignment; /* the node's; 0 if it is due a visit */
    bool alone;
    int64_t wake_at;
} Rest;

/* The work for one request. All that outlasts a failover is on the Node, so this can be dropped and made again. */
typedef struct {
    Maintenances *all;
    char *request;
    bool served;
    Rest rest;
    Drain *drain;
    GHashTable *actions; /* by DPUSet */
    BmcInstalls installs;
    RequestWork lent;
} Maintenance;

/* One pass over one node. */
typedef struct {
    Maintenances *all;
    Maintenance *work;
    const Fleet *fleet;
    const FleetNode *node;
    Json *patch;
    int64_t now;
    int64_t *wake_at;
} Visit;

static void action_drop(CustomAction *action)
{
    custom_action_free(action, false);
}

static void maintenance_free(Maintenance *work)
{
    drain_free(work->drain);
    request_work_done(&work->lent);
    g_hash_table_unref(work->actions);
    bmc_installs_done(&work->installs);
    g_free(work->request);
    g_free(work);
}

static void on_work_changed(void *userdata)
{
    Maintenance *work = userdata;
    work->rest = (Rest){0};
    work->all->wake(work->all->userdata);
}

static void on_shared_changed(void *userdata)
{
    Maintenances *all = userdata;
    TABLE_FOREACH (Maintenance, work, all->by_node)
        work->rest = (Rest){0};
    all->wake(all->userdata);
}

Maintenances *maintenances_new(Kube *kube, const Lease *lease, Writer *writer, const BmcSettings *bmc,
                               LoopCallback wake, void *userdata)
{
    Maintenances *all = g_new(Maintenances, 1);
    *all = (Maintenances){kube,
                          lease,
                          writer,
                          bmc,
                          wake,
                          userdata,
                          {.kube = kube, .component = "refit-coordinator"},
                          table_new(maintenance_free),
                          attachments_new(kube, on_shared_changed, all),
                          machine_marks_new(kube, writer, on_shared_changed, all)};
    return all;
}

void maintenances_free(Maintenances *all)
{
    if (!all)
        return;
    g_hash_table_unref(all->by_node);
    attachments_free(all->attachments);
    machine_marks_free(all->machine_marks);
    g_free(all);
}

static void announce(const Visit *visit, bool warning, const char *reason, const char *message)
{
    const Node *object = visit->node->object;
    log_write(warning ? LOG_WARNING : LOG_INFO, (LogFields){.node = object->name}, "%s: %s.", object->name, message);
    events_send(&visit->all->events, (EventSubject){&RESOURCE_NODE, NULL, object->name, object->uid}, warning, reason,
                message);
}

/* In a cluster of one node the pods, ours among them, have nowhere to go. */
static bool is_alone(const Fleet *fleet)
{
    return table_size(fleet->objects[KIND_NODE]) <= 1;
}

/* Each of the steps below returns what it waits for: NULL once it is through. */

static Wait *apply_effect(const Visit *visit, const Effect *effect)
{
    g_autofree char *key = requestors_key(visit->node, effect);
    effect_apply(visit->node, effect, key, visit->now, visit->patch);
    if (node_patch_is_empty(visit->patch))
        return machine_marks_await(visit->all->machine_marks, visit->node);
    /* Pods are listed only after the cordon, so that none scheduled before it is missed. */
    g_clear_pointer(&visit->work->drain, drain_free);
    return wait_briefly();
}

static Wait *evict_pods(const Visit *visit, const Effect *effect)
{
    Maintenance *work = visit->work;
    bool evicts = effect->drain && !is_alone(visit->fleet);
    if (work->drain && (!evicts || !drain_follows(work->drain, visit->node->policy)))
        g_clear_pointer(&work->drain, drain_free);
    if (evicts && !work->drain) {
        announce(visit, false, "Drain",
                 visit->node->retiring         ? "Draining, to give its machine back"
                 : visit->node->reboot.ordered ? "Draining for a requested reboot"
                                               : "Draining for an update");
        work->drain = drain_new(visit->all->kube, visit->all->lease, visit->all->attachments, visit->node,
                                on_work_changed, visit->work);
    }
    Wait *wait = evicts ? drain_await(work->drain, visit->node) : NULL;
    if (!wait && effect->drain && (!evicts || drain_spares_pods(work->drain)))
        effect_record_spared(visit->node, visit->patch);
    return wait;
}

static Wait *run_custom_actions(const Visit *visit, const Effect *effect)
{
    ARRAY_FOREACH (const DpuSet, set, effect->sets) {
        if (!dpu_set_has_effect(set, "customAction"))
            continue;
        const char *name = json_string_at(set->effect, "customAction");
        g_autofree char *token =
            g_strconcat(visit->work->request, visit->node->object->annotations[ANNOTATION_RETRY], NULL);
        g_autofree char *key = g_strjoin("\n", set->group.object.namespace, name, token, NULL);
        if (!g_hash_table_contains(visit->work->actions, key))
            g_hash_table_insert(visit->work->actions, g_strdup(key),
                                custom_action_new(visit->all->kube, set->group.object.namespace, name,
                                                  visit->node->name, token, on_work_changed, visit->work));
        const Wait *blocker = custom_action_blocker(g_hash_table_lookup(visit->work->actions, key));
        if (blocker)
            return wait_copy(blocker);
    }
    return NULL;
}

static void publish_wait(const Visit *visit, const Wait *wait)
{
    node_patch_blocker(visit->node->object, visit->patch, wait);
}

static HookCall hook_call(const Visit *visit)
{
    return (HookCall){
        .fleet = visit->fleet, .writer = visit->all->writer, .now = visit->now, .wake_at = visit->wake_at};
}

/* Returns whether the node waits for them. They have deadlines of their own. */
static bool await_hooks(const Visit *visit, const Effect *effect)
{
    g_autoptr(Wait) waiting =
        effect->drain ? node_hooks_before_drain(hook_call(visit), visit->node, visit->patch) : NULL;
    if (waiting)
        publish_wait(visit, waiting);
    return waiting != NULL;
}

static bool is_untouched(const FleetNode *node)
{
    char *const *annotations = node->object->annotations;
    return node->state == UPDATE_AWAITING_DRAIN && !node->progress->broken && !annotations[ANNOTATION_EFFECT] &&
           !annotations[ANNOTATION_CORDONED] && !annotations[ANNOTATION_HOOKS];
}

static void serve_drain(const Visit *visit)
{
    const FleetNode *node = visit->node;
    g_auto(Effect) effect = effect_wanted(node);
    g_autoptr(Wait) blocker = bmc_installs_prepare(&visit->work->installs, node, visit->work->request, effect.cards);
    if (blocker && blocker->about_card && is_untouched(node)) {
        slot_yield_to_bmc(node, blocker, visit->now, visit->patch);
        return;
    }
    if (!blocker && await_hooks(visit, &effect))
        return;
    blocker = blocker ?: apply_effect(visit, &effect) ?: evict_pods(visit, &effect) ?: run_custom_actions(visit, &effect);

    /* A hold is someone's decision, and an install has its own deadline. */
    int64_t deadline = blocker && node->policy->drain_timeout && node->state != UPDATE_STARTED
                           ? MAX(effect_since(node), node->slot.time) + node->policy->drain_timeout
                           : 0;
    if (deadline && blocker->reason != REASON_BRIEF && visit->now >= deadline) {
        slot_abandon_drain(node, blocker, visit->now, visit->patch);
        return;
    }
    blocker = blocker ?: requestors_before_update(visit->fleet, visit->all->writer, node, &effect);
    g_autoptr(Wait) installing =
        bmc_installs_run(&visit->work->installs, visit->all->writer, node, !blocker, visit->patch);
    if (blocker || installing)
        publish_wait(visit, installing ?: blocker);
    else
        effect_answer(node, visit->patch);
    keep_earliest(visit->wake_at, deadline > visit->now ? deadline : 0);
}

/* The update goes on meanwhile, up to its reboot. The blocker shows that this has not ended. */
static void serve_second_drain(const Visit *visit)
{
    g_auto(Effect) effect = effect_wanted(visit->node);
    g_autoptr(Wait) blocker = apply_effect(visit, &effect) ?: evict_pods(visit, &effect);
    if (wait_reason(blocker) == REASON_BRIEF)
        wait_replace(&blocker, wait_new(REASON_PODS_ARRIVED,
                                        "the node was open to pods in the middle of its update, and is drained again"));
    publish_wait(visit, blocker);
}

/* Another machine has taken its load, so a drain that is blocked just waits. */
static void serve_retirement(const Visit *visit)
{
    g_auto(Effect) effect = {true, g_ptr_array_new(), NULL};
    const Node *object = visit->node->object;
    node_patch_annotation(object, visit->patch, ANNOTATION_RETIRING,
                          object->annotations[ANNOTATION_RETIRING] ?: RETIRING_BEGUN);
    if (await_hooks(visit, &effect))
        return;
    g_autoptr(Wait) blocker = apply_effect(visit, &effect) ?: evict_pods(visit, &effect);
    node_patch_annotation(object, visit->patch, ANNOTATION_RETIRING, blocker ? RETIRING_BEGUN : RETIRING_DRAINED);
    publish_wait(visit, blocker);
}

static Wait *await_cards(const Visit *visit)
{
    const FleetNode *node = visit->node;
    /* An install that has begun is never cut. */
    return bmc_installs_run(&visit->work->installs, visit->all->writer, node, false, visit->patch) ?: zero_trust_before_release(node) ?: requestors_after_update(visit->fleet, visit->all->writer, node);
}

/* Whether its agent has withdrawn a request only to plan anew, and still has work. That then uses the same drain. */
static bool asks_again(const FleetNode *node)
{
    return node->slot.held && (node->reboot.ordered || !fleet_node_only_goes_back(node)) &&
           (node->state == UPDATE_UNSEEN || node->state == UPDATE_PREPARING);
}

static void serve_release(const Visit *visit)
{
    const FleetNode *node = visit->node;
    bool superseded = false;
    g_clear_pointer(&visit->work->drain, drain_free);
    bool keeps_effect = node->loan || asks_again(node);
    g_autoptr(Wait) blocker = await_cards(visit);
    if (!blocker && !keeps_effect)
        blocker = node_hooks_before_release(hook_call(visit), node, visit->patch, &superseded);
    publish_wait(visit, blocker);
    if (blocker)
        return;
    if (!superseded && !keeps_effect)
        effect_undo(node, visit->patch);
    node_patch_annotation(node->object, visit->patch, ANNOTATION_RETIRING, NULL);
    if (!node_wants_drain(node->object))
        effect_answer(node, visit->patch);
}

/* An update whose slot is lent ends first, and leaves its cordon and its last hooks to the end of the maintenance. */
static void serve_loan(const Visit *visit)
{
    const Maintenances *all = visit->all;
    const FleetNode *node = visit->node;
    g_clear_pointer(&visit->work->drain, drain_free);
    if (node_drain_is_pending(node->object) && !node_wants_drain(node->object) && !node->hook_failed) {
        serve_release(visit);
        return;
    }
    RequestCall call = {hook_call(visit),   all->kube,       all->lease,  all->attachments,
                        all->machine_marks, on_work_changed, visit->work, &visit->work->lent};
    request_stages_serve(&call, node, visit->patch);
}

static Maintenance *work_for(Maintenances *all, const FleetNode *node)
{
    const char *request = node->object->annotations[ANNOTATION_DESIRED_DRAIN];
    Maintenance *work = g_hash_table_lookup(all->by_node, node->name);
    if (work && (str_equal(work->request, request) || bmc_installs_have(&work->installs, BMC_INSTALLING) ||
                 (!node_wants_drain(node->object) && bmc_installs_have(&work->installs, BMC_ENDED))))
        return work;
    work = g_new(Maintenance, 1);
    *work = (Maintenance){all, g_strdup(request), .actions = table_new(action_drop),
                          .installs = bmc_installs_new(all->bmc, all->wake, all->userdata)};
    g_hash_table_insert(all->by_node, g_strdup(node->name), work);
    return work;
}

static gboolean tidy_action(void *key, void *action, void *answered)
{
    custom_action_free(action, *(bool *)answered);
    g_free(key);
    return true;
}

static gboolean is_over(void *name, void *value, void *userdata)
{
    const Visit *visit = userdata;
    Maintenance *work = value;
    const FleetNode *node = fleet_node(visit->fleet, name);
    bool leading = lease_is_held(visit->all->lease);
    bool unreported = node && node_drain_is_pending(node->object) && bmc_installs_have(&work->installs, BMC_ENDED);
    bool over = !leading || (!work->served && !bmc_installs_have(&work->installs, BMC_INSTALLING) && !unreported);
    bool answered =
        leading && node && str_equal(node->object->annotations[ANNOTATION_LAST_APPLIED_DRAIN], work->request);
    if (!work->served) {
        work->rest = (Rest){0};
        g_clear_pointer(&work->drain, drain_free);
        request_work_done(&work->lent);
    }
    if (over)
        g_hash_table_foreach_steal(work->actions, tidy_action, &answered);
    work->served = false;
    return over;
}

static void prune_images(const Maintenances *all, const Fleet *fleet)
{
    g_autoptr(GPtrArray) needed = g_ptr_array_new();
    bool all_known = true;
    TABLE_FOREACH (const Maintenance, work, all->by_node) {
        TABLE_FOREACH (const BmcJob, job, work->installs.jobs) {
            all_known = all_known && bmc_job_image(job);
            g_ptr_array_add(needed, (char *)bmc_job_image(job) ?: (char *)"");
        }
    }
    /* Between two nodes nothing is needed, and the image is about to be again. */
    if (!needed->len || !all_known)
        return;
    g_autoptr(Json) in_use = in_use_list(fleet, NULL);
    JSON_FOREACH (image, in_use)
        g_ptr_array_add(needed, (char *)(json_string_at(image, "sha256") ?: ""));
    cache_prune(all->bmc->cache, needed);
}

static void serve(const Visit *visit)
{
    const FleetNode *node = visit->node;
    if (!node->loan)
        request_work_done(&visit->work->lent);
    if (node->loan)
        serve_loan(visit);
    else if (fleet_node_is_due_to_retire(node))
        serve_retirement(visit);
    else if (fleet_node_needs_second_drain(node))
        serve_second_drain(visit);
    else if (!node_wants_drain(node->object) || fleet_node_needs_release(node))
        serve_release(visit);
    else if (str_equal(visit->work->request, node->object->annotations[ANNOTATION_DESIRED_DRAIN]))
        serve_drain(visit);
}

/* Hundreds of nodes can be waiting for a pod or a hook, and a pass is for a change on one of them. */
static void visit_unless_resting(Maintenance *work, const Fleet *fleet, const FleetNode *node, int64_t now)
{
    Rest *rest = &work->rest;
    if (rest->assignment == node->assignment && rest->alone == is_alone(fleet) &&
        (!rest->wake_at || now < rest->wake_at))
        return;
    Writer *writer = work->all->writer;
    uint64_t writes = writer_count(writer);
    *rest = (Rest){node->assignment, is_alone(fleet)};
    g_autoptr(Json) patch = resource_new_patch(node->object->version);
    serve(&(Visit){work->all, work, fleet, node, patch, now, &rest->wake_at});
    if (!node_patch_is_empty(patch))
        writer_patch(writer, KIND_NODE, NULL, node->name, g_steal_pointer(&patch));
    if (writer_count(writer) != writes || table_size(work->installs.jobs))
        rest->assignment = 0;
}

int64_t maintenances_serve(Maintenances *all, const Fleet *fleet, const GPtrArray *serving, int64_t now)
{
    int64_t wake_at = 0;
    if (serving)
        machine_marks_sync(all->machine_marks, fleet);
    ARRAY_FOREACH (const FleetNode, node, serving) {
        Maintenance *work = work_for(all, node);
        work->served = true;
        visit_unless_resting(work, fleet, node, now);
        keep_earliest(&wake_at, work->rest.wake_at);
    }
    g_hash_table_foreach_remove(all->by_node, is_over, &(Visit){.all = all, .fleet = fleet});
    if (all->bmc)
        prune_images(all, fleet);
    return wake_at;
}
