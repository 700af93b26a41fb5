/* SPDX-License-Identifier: Apache-2.0 */
#include "coordinator/model/pool.h"

#include "common/kube/resource.h"
#include "coordinator/model/fleet_policy.h"

void pool_read(Pool *pool)
{
    Group *group = &pool->group;
    Json *spec = group_reread(group);
    g_autoptr(GError) error = NULL;
    json_take(&group->rollback, json_parse(resource_annotation(group->json, ANNOTATION_ROLLBACK), NULL));
    group->paused = json_bool_at(spec, "paused") || resource_annotation(group->json, ANNOTATION_AFTER_RESTORE);
    pool->trusts_labels = str_equal(resource_annotation(group->json, ANNOTATION_TRUST_LABELS), "true");
    pool->gone = group->object.deleting && !object_has_finalizer(&group->object, FINALIZER_HOOKS);
    group->target = json_string_at(spec, "configuration", "name");
    group->target = str_empty(group->target) ? NULL : group->target;
    if (selector_check(json_at(spec, "nodeSelector"), "nodeSelector", &error))
        group->node_selector = json_at(spec, "nodeSelector");
    if (error || !selector_check(json_at(spec, "machineConfigSelector"), "machineConfigSelector", &error) ||
        !budget_parse(json_at(spec, "maxUnavailable"), "maxUnavailable", &group->budget, &error))
        group->problem = g_strdup(error->message);
}

void pool_free(Pool *pool)
{
    group_done(&pool->group);
    record_free(pool->demands);
    g_free(pool->withholds_secrets);
    json_free(pool->sources);
    g_free(pool->release);
    g_free(pool);
}

/* NodeRestriction keeps a kubelet from the labels under these domains, but for a few. */
static bool kubelet_can_set(const char *key)
{
    return !g_regex_match_simple("^([^/]+\\.)?(kubernetes|k8s)\\.io/", key, G_REGEX_RAW, 0) ||
           g_regex_match_simple("^(([^/]+\\.)?(kubelet|node)\\.kubernetes\\.io/.*|kubernetes\\.io/(hostname|os|arch)|"
                                "beta\\.kubernetes\\.io/(instance-type|os|arch)|"
                                "(topology|failure-domain\\.beta)\\.kubernetes\\.io/(zone|region))$",
                                key, G_REGEX_RAW, 0);
}

static const char *find_weak_label(Selector *selector)
{
    JSON_FOREACH_MEMBER (key, value, json_at(selector, "matchLabels"))
        if (kubelet_can_set(key))
            return key;
    JSON_FOREACH (expression, json_at(selector, "matchExpressions"))
        if (kubelet_can_set(json_string_at(expression, "key")))
            return json_string_at(expression, "key");
    return NULL;
}

static char *describe_weakness(const Pool *pool, const char *cause)
{
    return g_strdup_printf(
        "the pool has Secrets and selects by the label %s; select by one under node-restriction.kubernetes.io/ or "
        "node-role.kubernetes.io/%s",
        cause,
        pool->trusts_labels
            ? ""
            : ". Until then no node is given them, unless the pool has the annotation " ANNOTATION_TRUST_LABELS
              "=true");
}

char *pool_describe_weak_selector(const Pool *pool)
{
    const char *label = find_weak_label(pool->group.node_selector);
    g_autofree char *cause = label ? g_strconcat(label, ", which a kubelet can set on its own Node", NULL) : NULL;
    return cause ? describe_weakness(pool, cause) : NULL;
}

static char *describe_weak_policy(const Pool *pool, const Policy *policy)
{
    Selector *selector = pool->group.node_selector;
    JSON_FOREACH_MEMBER (label, value, json_at(policy->node_metadata, "labels")) {
        bool selects =
            json_at(selector, "matchLabels", label) || json_find(json_at(selector, "matchExpressions"), "key", label);
        const char *weak = selects ? find_weak_label(policy->node_selector) : NULL;
        g_autofree char *cause = weak ? g_strdup_printf("%s, which RolloutPolicy %s gives to nodes by the label %s, "
                                                        "which a kubelet can set on its own Node",
                                                        label, policy->name, weak)
                                      : NULL;
        if (cause)
            return describe_weakness(pool, cause);
    }
    return NULL;
}

char *pool_find_weakness(const Pool *pool, GHashTable *policies)
{
    char *weakness = pool_describe_weak_selector(pool);
    MAP_FOREACH (const FleetPolicy, name, policy, policies)
        weakness = weakness ?: describe_weak_policy(pool, policy->spec);
    return weakness;
}
