/* SPDX-License-Identifier: Apache-2.0 */
#include "coordinator/model/restored.h"
#include "ctl/cluster/cluster.h"
#include "ctl/output/output.h"

static const Option OPTION_FORCE = {"force", "After a restore, also if that takes hosts back to the export"};

static bool check_no_host_goes_back(const Ctl *ctl, GError **error)
{
    Subject subject = {0};
    g_autoptr(Cluster) cluster = cluster_open(ctl, READ_STATE, error);
    g_autoptr(Usage) usage = cluster ? cluster_usage(cluster, g_get_real_time(), error) : NULL;
    if (!usage || !cluster_find(cluster, ctl->arguments[0], &subject, error))
        return false;
    g_autofree char *doubt = subject.group ? restored_find_doubt(cluster->fleet, subject.group) : NULL;
    return !doubt || fail(error, ERROR_BUSY, "%s is %s", ctl->arguments[0], doubt);
}

static bool set_paused(const Ctl *ctl, bool paused, GError **error)
{
    Subject subject = {0};
    g_autoptr(Cluster) cluster = cluster_open(ctl, READ_SUBJECT, error);
    if (!cluster || !cluster_find(cluster, ctl->arguments[0], &subject, error))
        return false;

    if (!subject.node && !subject.group)
        return fail(error, ERROR_INVALID_TARGET, "a policy cannot be paused; name a pool, a DPUSet or a node");
    cluster_freeze(cluster);
    bool is_unchecked = subject.group && resource_annotation(subject.group->json, ANNOTATION_AFTER_RESTORE);
    if (is_unchecked && !paused && !ctl_flag(ctl, &OPTION_FORCE) && !check_no_host_goes_back(ctl, error))
        return false;

    Json *patch = resource_new_patch(NULL);
    if (subject.node)
        resource_annotate(patch, annotation_key(ANNOTATION_HOLD), paused ? "true" : NULL);
    else
        restored_patch_pause(patch, subject.kind == KIND_POOL, paused);
    if (is_unchecked)
        resource_annotate(patch, ANNOTATION_AFTER_RESTORE, paused ? AFTER_RESTORE_STAY_PAUSED : NULL);
    const char *name = subject.node ? subject.node->name : subject.group->object.name;
    if (!cluster_patch(cluster, subject.kind, subject.group ? subject.group->object.namespace : NULL, name, patch,
                       error))
        return false;
    if (ctl->json)
        return print_json(json_of("kind", json_text(kind_resource(subject.kind)->kind), "name", json_text(name),
                                  "paused", json_flag(paused)));
    print_line("%s %s is %s.", kind_resource(subject.kind)->kind, name,
               !paused        ? "resumed"
               : subject.node ? "paused; an update that is being applied goes on to its end, and the node keeps any "
                                "cordon and slot until refitctl resume"
                              : "paused; an update that is being applied goes on to its end");
    return true;
}

static bool command_pause(const Ctl *ctl, GError **error)
{
    return set_paused(ctl, true, error);
}

static bool command_resume(const Ctl *ctl, GError **error)
{
    return set_paused(ctl, false, error);
}

const CtlCommand COMMAND_PAUSE = {
    .name = "pause",
    .arguments = "NAME",
    .least = 1,
    .most = 1,
    .summary = "Start no more nodes of a pool or DPUSet, or hold a node",
    .examples = STRV("refitctl pause worker", "refitctl pause node/node-7"),
    .run = command_pause,
};

const CtlCommand COMMAND_RESUME = {
    .name = "resume",
    .arguments = "NAME",
    .least = 1,
    .most = 1,
    .summary = "Undo pause",
    .examples = STRV("refitctl resume worker"),
    .options = OPTIONS(&OPTION_FORCE),
    .run = command_resume,
};
