/* SPDX-License-Identifier: Apache-2.0 */
#include "common/util/text.h"
#include "coordinator/model/zero_trust.h"
#include "ctl/cluster/cluster.h"
#include "ctl/output/output.h"

#define SAY(lines, ...) g_ptr_array_add(lines, g_strdup_printf(__VA_ARGS__))

static Json *new_token_patch(void)
{
    g_autofree char *token = text_random_token();
    Json *patch = resource_new_patch(NULL);
    resource_annotate(patch, annotation_key(ANNOTATION_RETRY), token);
    return patch;
}

static bool retry_policy(Cluster *cluster, const char *name, GPtrArray *said, GError **error)
{
    if (!cluster_patch(cluster, KIND_POLICY, NULL, name, new_token_patch(), error))
        return false;
    SAY(said, "RolloutPolicy %s tries again.", name);
    return true;
}

/* A node can write its own retry token, so zero-trust cards and read-backs through a BMC use the DPUDevice's token. */
static bool renew_device_tokens(Cluster *cluster, const FleetNode *node, GError **error)
{
    CARD_FOREACH (card, node) {
        const Object *device = card->proof || card->reading
                                   ? fleet_device(cluster->fleet, card->serial, card->set->group.object.namespace)
                                   : NULL;
        if (device && !cluster_patch(cluster, KIND_DEVICE, device->namespace, device->name, new_token_patch(), error))
            return false;
    }
    return true;
}

static bool maintenance_has_failed(const FleetNode *node)
{
    return node->loan && wait_reason(node->loan->waiting) == REASON_HOOK_FAILED;
}

static bool has_failed(const FleetNode *node)
{
    CARD_FOREACH (card, node)
        if (zero_trust_has_failed(card) || card->reading == READING_DIFFERS)
            return true;
    Reason blocker = wait_reason(node->blocker);
    return node_is_failing(node->object) || node->progress->new_reading || reason_is_error(blocker) ||
           reason_retry_helps(blocker) || blocker == REASON_DRAIN_TIMEOUT || maintenance_has_failed(node);
}

static bool retry_node(Cluster *cluster, const Usage *usage, const FleetNode *node, GPtrArray *said, GError **error)
{
    if (!renew_device_tokens(cluster, node, error))
        return false;
    Json *patch = new_token_patch();
    Slot last = node->slot;
    if (!last.held && last.not_before > usage->now) {
        last.not_before = 0;
        node_patch_record(node->object, patch, ANNOTATION_LAST_SLOT, &SLOT_RECORD, &last);
        json_set(json_at(patch, "metadata"), "resourceVersion", json_text(node->object->version));
    }
    if (!cluster_patch(cluster, KIND_NODE, NULL, node->name, patch, error))
        return false;

    g_autoptr(Wait) obstacle = gate_check_disruption(usage, node, true);
    if (!has_failed(node))
        SAY(said, "%s has not failed; refitctl why %s says where it stands.", node->name, node->name);
    else if (maintenance_has_failed(node))
        SAY(said, "%s runs the hook of its maintenance again.", node->name);
    else if (obstacle)
        SAY(said, "%s tries again once it may; %s: %s.", node->name, wait_name(obstacle), obstacle->message);
    else
        SAY(said, "%s tries again%s.", node->name,
            node->pool && node->pool->group.paused ? "; its pool is paused, and holds any work on its config" : "");
    return true;
}

static bool retry_all(const Ctl *ctl, GPtrArray *said, GError **error)
{
    Subject subject = {0};
    g_autoptr(Cluster) cluster = cluster_open(ctl, READ_STATE, error);
    g_autoptr(Usage) usage = cluster ? cluster_usage(cluster, g_get_real_time(), error) : NULL;
    if (!usage || !cluster_find(cluster, ctl->arguments[0], &subject, error))
        return false;

    g_autoptr(GPtrArray) nodes = cluster_nodes_of(cluster, subject);
    g_autoptr(GPtrArray) policies = cluster_policies_of(cluster, subject, nodes);
    size_t retried = 0;
    ARRAY_FOREACH (const FleetNode, node, nodes)
        if ((subject.node || has_failed(node) || node->blocker) && ++retried &&
            !retry_node(cluster, usage, node, said, error))
            return false;
    ARRAY_FOREACH (const FleetPolicy, policy, policies)
        if (str_equal(json_string_at(object_condition(policy->json, "Degraded"), "status"), "True") && ++retried &&
            !retry_policy(cluster, policy->object.name, said, error))
            return false;
    if (!retried)
        SAY(said, "No node of %s has failed.", ctl->arguments[0]);
    return true;
}

static bool command_retry(const Ctl *ctl, GError **error)
{
    g_autoptr(GPtrArray) said = array_new(g_free);
    bool succeeded = retry_all(ctl, said, error);
    if (ctl->json)
        print_json(json_of("messages", json_from_strings(said)));
    else
        ARRAY_FOREACH (const char, line, said)
            print_line("%s", line);
    return succeeded;
}

const CtlCommand COMMAND_RETRY = {
    .name = "retry",
    .arguments = "NAME",
    .least = 1,
    .most = 1,
    .summary = "Try again what has failed on a node, or in a pool, DPUSet or policy",
    .examples = STRV("refitctl retry node-7", "refitctl retry pool/worker"),
    .run = command_retry,
};
