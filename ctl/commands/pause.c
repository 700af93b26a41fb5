/* SPDX-License-Identifier: Apache-2.0 */
#include "ctl/cluster/cluster.h"
#include "ctl/output/output.h"

static bool set_paused(const Ctl *ctl, bool paused, GError **error)
{
    Subject subject = {0};
    g_autoptr(Cluster) cluster = cluster_open(ctl, READ_SUBJECT, error);
    if (!cluster || !cluster_find(cluster, ctl->arguments[0], &subject, error))
        return false;

    if (subject.kind == KIND_POLICY)
        return fail(error, ERROR_INVALID_TARGET, "a policy cannot be paused; name a pool, a DPUSet or a node");
    Json *patch = resource_new_patch(NULL);
    if (subject.kind == KIND_POOL)
        json_set(patch, "spec", json_of("paused", json_flag(paused)));
    else
        resource_annotate(patch, subject.node ? annotation_key(ANNOTATION_HOLD) : ANNOTATION_PAUSED,
                          paused ? "true" : NULL);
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
    .run = command_resume,
};
