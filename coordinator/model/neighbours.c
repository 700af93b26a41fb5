/* SPDX-License-Identifier: Apache-2.0 */
#include "coordinator/model/neighbours.h"

#include "common/util/text.h"

static const struct {
    const char *key;
    const char *by;
} taints[] =
    {
        {"ToBeDeletedByClusterAutoscaler", "being removed by the cluster autoscaler"},
        {"karpenter.sh/disrupted", "being removed by Karpenter"},
        {"node.kubernetes.io/out-of-service", "fenced as out of service"},
        {"medik8s.io/remediation", "being remediated by medik8s"},
        {"medik8s.io/fence-agents-remediation", "being remediated by medik8s"},
        {"remediation.medik8s.io/fence-agents-remediation", "being remediated by medik8s"},
        {"remediation.medik8s.io/self-node-remediation", "being remediated by medik8s"},
},
  upgrade_labels[] = {
      {"nvidia.com/gpu-driver-upgrade-state", "in a driver upgrade by NVIDIA's GPU operator"},
      {"nvidia.com/ofed-driver-upgrade-state", "in a driver upgrade by NVIDIA's network operator"},
};

static const char *find_sign(const Node *node, bool *ret_may_only_ask)
{
    if (node->deleting)
        return "being deleted";
    g_autoptr(Json) present = node->taints ? json_parse(node->taints, NULL) : NULL;
    for (size_t i = 0; i < G_N_ELEMENTS(taints); i++)
        if (json_find(present, "key", taints[i].key))
            return taints[i].by;
    /* A node that is only queued for such an upgrade is free. One where it has failed is not. */
    const char *asker = NULL;
    for (size_t i = 0; i < G_N_ELEMENTS(upgrade_labels); i++) {
        const char *state = labels_get(node->labels, upgrade_labels[i].key) ?: "";
        if (str_equal(state, "node-maintenance-required"))
            asker = upgrade_labels[i].by;
        else if (!g_strv_contains(STRV("", "upgrade-done", "upgrade-required"), state))
            return upgrade_labels[i].by;
    }
    if (g_strv_contains(STRV("Drain_Required", "Reboot_Required"), node->annotations[ANNOTATION_SRIOV_STATE] ?: ""))
        asker = asker ?: "being reconfigured by the SR-IOV operator";
    *ret_may_only_ask = asker != NULL;
    if (asker)
        return asker;
    /* kured sets this before it has its lock, and leaves it if another reboots the host. It starts with a cordon. */
    bool cordoned_by_other = node->unschedulable && !node->annotations[ANNOTATION_CORDONED];
    return cordoned_by_other && node->annotations[ANNOTATION_KURED_REBOOT] ? "being rebooted by kured" : NULL;
}

ForeignHold neighbours_find_hold(const Node *node)
{
    for (size_t i = 0; i < G_N_ELEMENTS(upgrade_labels) && !node->deleting; i++) {
        if (!str_equal(labels_get(node->labels, upgrade_labels[i].key), "upgrade-failed"))
            continue;
        g_autofree char *by =
            g_strdup_printf("%s that has failed (%s=upgrade-failed)", upgrade_labels[i].by, upgrade_labels[i].key);
        return (ForeignHold){g_ref_string_new_intern(by),
                             .advice = "fix the driver, and set that label to upgrade-required"};
    }
    bool may_only_ask = false;
    const char *sign = find_sign(node, &may_only_ask);
    if (sign || !node->unschedulable || node->annotations[ANNOTATION_CORDONED])
        return (ForeignHold){sign ? g_ref_string_new_intern(sign) : NULL, .may_only_ask = may_only_ask};
    /* That is the API server's name for a client that gave none. */
    bool is_named = node->cordoned_by && !str_equal(node->cordoned_by, "unknown");
    g_autofree char *by = g_strconcat("cordoned by ", is_named ? node->cordoned_by : "someone else", NULL);
    return (ForeignHold){g_ref_string_new_intern(by), .only_cordon = true,
                         .advice = "uncordon the node, or set updateCordoned in the RolloutPolicy"};
}

ForeignHold neighbours_read_lease(const Object *lease)
{
    g_autoptr(Json) json = object_json(lease);
    Json *spec = json_at(json, "spec");
    int64_t renewed = text_parse_time(json_string_at(spec, "renewTime") ?: json_string_at(spec, "acquireTime"));
    if (str_empty(json_string_at(spec, "holderIdentity")) || !renewed)
        return (ForeignHold){0};
    g_autofree char *by = g_strdup_printf("leased by %.200s (medik8s)", json_string_at(spec, "holderIdentity"));
    return (ForeignHold){g_ref_string_new_intern(by),
                         .until = renewed + CLAMP(json_int_at(spec, "leaseDurationSeconds"), 0, INT32_MAX) * SECOND};
}

void foreign_hold_done(ForeignHold *hold)
{
    g_clear_pointer(&hold->by, g_ref_string_release);
}
