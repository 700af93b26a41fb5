/* SPDX-License-Identifier: Apache-2.0 */
/* Which pool, policy and DPUSets a node belongs to, and so what it should run. */
#include "common/config/template.h"
#include "common/util/digest.h"
#include "common/util/text.h"
#include "coordinator/model/bmc_inputs.h"
#include "coordinator/model/fleet_cards.h"
#include "coordinator/model/read_back.h"

static int pool_rank(const Pool *pool)
{
    return str_equal(pool->group.object.name, "master") ? 3 : str_equal(pool->group.object.name, "worker") ? 1 : 2;
}

static void choose_pool(const GPtrArray *pools, FleetNode *node)
{
    node->pool = NULL;
    node->conflicting_pool = NULL;
    if (str_equal(labels_get(node->object->labels, "kubernetes.io/os"), "windows"))
        return;
    ARRAY_FOREACH (Pool, pool, pools) {
        /* As upstream, a pool without a selector has no nodes. */
        if (pool->gone || selector_is_empty(pool->group.node_selector) ||
            !selector_matches(pool->group.node_selector, node->object->labels))
            continue;
        if (node->pool && pool_rank(pool) == pool_rank(node->pool)) {
            node->conflicting_pool = pool;
        } else if (!node->pool || pool_rank(pool) > pool_rank(node->pool)) {
            node->pool = pool;
            node->conflicting_pool = NULL;
        }
    }
}

/* The pool's copy serves refitctl, which may not have read the MachineConfigs. */
static void read_demands(const Fleet *fleet, Pool *pool)
{
    g_autoptr(Json) rendered = object_json(fleet_get(fleet, KIND_MACHINE_CONFIG, NULL, pool->group.target));
    record_free(pool->demands);
    pool->demands = demands_read(rendered, pool->group.target) ?: demands_read(pool->group.json, pool->group.target);
}

/* Returns the node's desiredValues for its pool's target, and notes what keeps the node from that. */
static char *meet_demands(const Fleet *fleet, FleetNode *node, const Demands *demands)
{
    g_autoptr(Json) values = json_map();
    ARRAY_FOREACH (const char, variable, demands->variables) {
        const char *value = template_value(variable, (NodeFacts){node->name, node->object->ip, node->object->labels});
        json_set(values, variable, json_text(value));
        if (!value && !node->missing_value)
            intern_into(&node->missing_value, variable);
    }
    if (demands->secrets)
        json_set(values, VALUES_SECRET, json_text_take(resource_key(fleet->target_namespace, demands->target)));
    node->secrets_withheld = demands->secrets && node->pool->withholds_secrets &&
                             !str_equal(demands->target, node->object->annotations[ANNOTATION_DESIRED_CONFIG]) &&
                             !str_equal(demands->target, node->object->annotations[ANNOTATION_CURRENT_CONFIG]);
    /* An observing agent publishes no level, and one that cannot read a target only says so. */
    node->lacks_protocol = node->protocol < demands->protocol && node->state != UPDATE_OBSERVING &&
                           !str_equal(demands->target, node->object->annotations[ANNOTATION_DESIRED_CONFIG]);
    return demands->secrets || demands->variables->len ? g_strdup(json_format(values)) : NULL;
}

static bool target_exists(const Fleet *fleet, const Pool *pool)
{
    return fleet_get(fleet, KIND_MACHINE_CONFIG, NULL, pool->group.target) &&
           (!pool->demands || !pool->demands->secrets ||
            fleet_get(fleet, KIND_TARGET, fleet->target_namespace, pool->group.target));
}

static void choose_config(const Fleet *fleet, FleetNode *node)
{
    char *const *annotations = node->object->annotations;
    const Pool *pool = node->pool;
    const char *wanted = annotations[ANNOTATION_DESIRED_CONFIG];
    const char *values = annotations[ANNOTATION_DESIRED_VALUES];
    g_autofree char *own_values = NULL;
    intern_into(&node->missing_value, NULL);
    node->lacks_protocol = node->secrets_withheld = false;
    if (pool && pool->group.target && !pool->group.paused && !pool->group.problem && !node->conflicting_pool) {
        wanted = pool->group.target;
        values = own_values = pool->demands ? meet_demands(fleet, node, pool->demands) : NULL;
        node->waits_for_render |=
            !str_equal(wanted, annotations[ANNOTATION_DESIRED_CONFIG]) && !target_exists(fleet, pool);
    } else if (!pool && node->state != UPDATE_STARTED && g_str_has_prefix(wanted ?: "", "rendered-") &&
               (node->slot.held || node->state == UPDATE_FAILED || node_wants_drain(node->object))) {
        /* Its pool is gone: work that has not begun is called off. */
        wanted = annotations[ANNOTATION_CURRENT_CONFIG];
        values = annotations[ANNOTATION_CURRENT_VALUES];
    }
    node->waits_for_render |= pool && !pool->group.paused && group_is_rendering(&pool->group);
    intern_into(&node->wanted_config, wanted);
    intern_into(&node->wanted_values, values);
}

static bool set_selects(const Fleet *fleet, const DpuSet *set, const FleetNode *node, const Card *card)
{
    if ((set->group.object.deleting && !zero_trust_is_under_way(node, card, set)) || !set->device_selector ||
        !selector_matches(set->group.node_selector, node->object->labels))
        return false;
    if (selector_is_empty(set->device_selector))
        return true;
    const Object *device = fleet_device(fleet, card->serial, set->group.object.namespace);
    g_autoptr(Json) json = object_json(device);
    g_autoptr(Json) map = json_ref(json_at(json, "metadata", "labels")) ?: json_map();
    g_autoptr(Json) own = card_device_labels(node, card->serial);
    JSON_FOREACH_MEMBER (key, value, own)
        json_set(map, key, json_ref(value));
    g_autoptr(Labels) labels = labels_new(map);
    return selector_matches(set->device_selector, labels);
}

/* The Node that had the card last stands in for its host. With none, no node selector can rule the card out. */
static bool set_may_select(const Fleet *fleet, const DpuSet *set, const Object *device)
{
    const FleetNode *last_host = fleet_node(fleet, labels_get(device->labels, LABEL_NODE));
    g_autoptr(Labels) labels = object_labels(device);
    return (str_equal(device->namespace, set->group.object.namespace) ||
            str_equal(device->namespace, fleet->namespace)) &&
           set->device_selector && selector_matches(set->device_selector, labels) &&
           (!last_host || selector_matches(set->group.node_selector, last_host->object->labels));
}

GPtrArray *fleet_stray_devices(const Fleet *fleet, const DpuSet *set)
{
    GPtrArray *strays = g_ptr_array_new();
    TABLE_FOREACH (const char, host, fleet->unknown_hosts)
        INDEX_FOREACH (Object, device, fleet->devices_by_host, host)
            if (set_may_select(fleet, set, device))
                g_ptr_array_add(strays, device);
    g_ptr_array_sort(strays, compare_by_first_string);
    return strays;
}

static bool is_older(const Object *a, const Object *b)
{
    return a->created != b->created ? a->created < b->created : strcmp(a->key, b->key) < 0;
}

static void choose_set(const Fleet *fleet, const GPtrArray *sets, const FleetNode *node, Card *card)
{
    card->set = card->conflicting_set = NULL;
    ARRAY_FOREACH (DpuSet, set, sets) {
        if (!card->present || !set_selects(fleet, set, node, card))
            continue;
        DpuSet *loser = !card->set || is_older(&set->group.object, &card->set->group.object) ? card->set : set;
        card->set = loser == set ? card->set : set;
        card->conflicting_set = loser ?: card->conflicting_set;
    }
}

/* The Secret that a card of SET should have; NULL to leave the card as it is. */
static char *choose_secret(const Fleet *fleet, const FleetNode *node, const Card *card)
{
    const DpuSet *set = card->set;
    g_autofree char *dpu_name = card_dpu_name(node, card->serial);
    const Object *dpu_object = fleet_get(fleet, KIND_DPU, set->group.object.namespace, dpu_name);
    g_autoptr(Json) dpu = dpu_object && !dpu_object->deleting ? object_json(dpu_object) : NULL;
    g_autofree char *current = card_target_secret(card->current);
    g_autofree char *desired = card_target_secret(card->desired);
    g_autofree char *plain = resource_key(fleet->target_namespace, set->group.target);
    g_autofree char *adopting = g_strconcat(plain, ADOPT_SUFFIX, NULL);

    /* Such a card is never adopted, and what it runs is not the node's to say. */
    const char *installed = set->rolling ? NULL : resource_annotation(dpu, ANNOTATION_INSTALLED);
    if (zero_trust_is_target(plain) || zero_trust_is_target(installed))
        return g_strdup(installed ?: plain);
    if (current && str_equal(installed, current))
        return g_steal_pointer(&current);
    /* OnDelete promises no flash while the DPU stands, also once the host has lost its record of the install. */
    bool adopts = str_equal(resource_annotation(set->group.json, ANNOTATION_ADOPT), "true");
    if (installed && !card->recorded && !adopts)
        return NULL;
    if (card->recorded)
        return g_strdup(str_equal(current, adopting) || (!current && str_equal(desired, adopting)) ? adopting : plain);

    /* A DPU that is Ready before the agent has any record of its card was installed by DPF. */
    bool ready =
        str_equal(json_string_at(dpu, "status", "phase"), "Ready") && !resource_annotation(dpu, ANNOTATION_INSTALLED);
    bool same = str_equal(json_string_at(dpu, "spec", "bfb"), json_string_at(set->template, "bfb", "name")) &&
                str_equal(json_string_at(dpu, "spec", "dpuFlavor"), json_string_at(set->template, "dpuFlavor"));
    if (adopts || (ready && same) || str_equal(desired, adopting))
        return g_steal_pointer(&adopting);
    return ready && !set->rolling ? NULL : g_steal_pointer(&plain);
}

static DpuSet *set_with_dpu(const Fleet *fleet, const GPtrArray *sets, const FleetNode *node, const Card *card)
{
    g_autofree char *name = card_dpu_name(node, card->serial);
    ARRAY_FOREACH (DpuSet, set, sets) {
        const Object *dpu = fleet_get(fleet, KIND_DPU, set->group.object.namespace, name);
        if (!set->group.object.deleting && dpu && dpu_set_owns(set, dpu))
            return set;
    }
    return NULL;
}

int64_t fleet_reinstall_time(const Fleet *fleet, const FleetNode *node, const Card *card)
{
    const char *namespace = card->set->group.object.namespace;
    const Object *device = fleet_device(fleet, card->serial, namespace);
    g_autofree char *name = card_dpu_name(node, card->serial);
    const Object *dpu = fleet_get(fleet, KIND_DPU, namespace, name);
    /* Few devices have it, and parsing each would slow a large fleet. */
    g_autoptr(Json) json = device && object_mentions(device, "reinstall") ? object_json(device) : NULL;
    int64_t recorded = text_parse_time(resource_annotation(json, ANNOTATION_REINSTALL));
    bool asks = dpu && dpu->deleting && object_has_finalizer(dpu, FINALIZER_REINSTALL);
    return MAX(recorded, asks ? dpu->deleted : 0);
}

/* A broken host takes a config in the slot that it has kept. New work for its sound cards needs an admission of its
 * own, unless it is all that is offered. */
static bool is_mended_first(const FleetNode *node, const Card *card)
{
    bool has_mend =
        node->state != UPDATE_FAILED || node->wanted_config != node->object->annotations[ANNOTATION_DESIRED_CONFIG];
    return node->slot.held && node->progress->broken && has_mend && !card->broken && card->desired == card->current;
}

static void choose_card_target(const Fleet *fleet, const GPtrArray *sets, FleetNode *node, Card *card)
{
    g_autofree char *name = card_device_name(card->serial);
    unsigned claimants = index_count(fleet->claims, name);
    card->contested = card->present && claimants > 1;

    /* A card that another node reports has moved, and is not missing. */
    card->missing_from = card->present || claimants ? NULL : set_with_dpu(fleet, sets, node, card);

    const DpuSet *set = card->set;
    if (!set || card->contested) {
        /* Work that has not begun is called off. A card that an install broke and that has vanished still holds its
         * host. */
        bool stays =
            node->state == UPDATE_STARTED || card->desired == card->current || (card->broken && card->missing_from);
        intern_into(&card->wanted, stays ? card->desired : NULL);
        return;
    }
    node->waits_for_render |= !set->group.paused && group_is_rendering(&set->group);
    if (set->group.paused || set->group.problem || !set->group.target || set->group.object.deleting ||
        is_mended_first(node, card)) {
        g_autofree char *kept = zero_trust_is_target(set->group.target) ? zero_trust_kept_target(node, card) : NULL;
        intern_into(&card->wanted, zero_trust_is_target(set->group.target) ? kept : card->desired);
        return;
    }

    g_autofree char *secret = choose_secret(fleet, node, card);
    g_autofree char *mark = json_bool_at(set->effect, "applyOnLabelChange")
                                ? digest_of_json(json_at(set->template, "cluster", "nodeLabels"), 8)
                                : NULL;
    g_autofree char *wanted =
        secret ? card_target_name(secret, mark, fleet_reinstall_time(fleet, node, card) / SECOND) : NULL;
    intern_into(&card->wanted, wanted);
    node->waits_for_render |=
        secret && card->wanted != card->desired && card_changes(card) && !fleet_get(fleet, KIND_TARGET, NULL, secret);
}

/* For a TARGET of GROUP that NODE is about to be given. A role is the same for all of its nodes. Their bindings arrive
 * in any order, which must not decide who is admitted first. */
static void await_grant(const Fleet *fleet, FleetNode *node, const Group *group, const char *target)
{
    g_autofree char *role = grant_group_role(strchr(target, '/') ? fleet->target_namespace : NULL, group);
    bool covered = grants_role_covers(&fleet->grants, role, target);
    node->waits_for_render |= !covered;
    node->lacks_grant |= !covered || !grants_allow(&fleet->grants, node->name, target);
}

/* The first release's agent reads all of a target, also the parts that its host runs already. */
static bool is_cut_off(const Fleet *fleet, const FleetNode *node, const char *target)
{
    g_autofree char *key = node->reports && node->protocol == PROTOCOL_FIRST ? card_target_secret(target) : NULL;
    return key && fleet->grants.kept && !str_equal(key, CONFIG_ADOPTED) &&
           !grants_allow(&fleet->grants, node->name, key);
}

static void check_grants(Fleet *fleet, FleetNode *node)
{
    const Pool *pool = node->pool;
    const char *config = node->wanted_config;
    bool is_pools = pool && config && str_equal(config, pool->group.target);
    if (is_pools && config != node->object->annotations[ANNOTATION_DESIRED_CONFIG]) {
        g_autofree char *secret = resource_key(fleet->target_namespace, config);
        await_grant(fleet, node, &pool->group, config);
        if (pool->demands && pool->demands->secrets)
            await_grant(fleet, node, &pool->group, secret);
    }
    node->cut_off = !is_pools && is_cut_off(fleet, node, config);
    CARD_FOREACH (card, node) {
        bool is_sets =
            card->wanted && card->set && card->set->group.target && strstr(card->wanted, card->set->group.target);
        g_autofree char *secret =
            is_sets && card->wanted != card->desired && card_changes(card) ? card_target_secret(card->wanted) : NULL;
        if (secret)
            await_grant(fleet, node, &card->set->group, secret);
        node->cut_off |= !is_sets && is_cut_off(fleet, node, card->wanted);
    }
    node->cut_off &= fleet_node_needs_retarget(node);
    if (node->lacks_grant || node->cut_off)
        g_hash_table_add(fleet->grants.waiting, g_strdup(node->name));
}

static void choose_policy(const Fleet *fleet, FleetNode *node)
{
    node->policy = fleet->default_policy;
    node->fleet_policy = NULL;
    node->borrowed = node->retiring = false;
    FLEET_FOREACH (const FleetPolicy, policy, fleet, KIND_POLICY) {
        const SurgeState *surge = policy->rollout->surge;
        node->borrowed |= surge && array_has_string(surge->new_nodes, node->name);
        node->retiring |= surge && array_has_string(surge->leaving_nodes, node->name);
        if (!policy_outranks(policy->spec, node->policy, node->object->labels))
            continue;
        node->policy = policy->spec;
        node->fleet_policy = policy;
    }
}

static void assign(Fleet *fleet, const GPtrArray *pools, const GPtrArray *sets, FleetNode *node)
{
    node->assignment = ++fleet->assignments;
    choose_policy(fleet, node);
    const Protected *protected = node->policy->wait_for_pods ? table_get(fleet->protected, node->policy->name) : NULL;
    const char *pod = protected ? protected_first_pod(protected, node->object) : NULL;
    node->has_protected_pods = pod != NULL;
    node->has_permanent_pod = pod && g_hash_table_contains(protected->permanent, pod);
    g_autofree char *lease = g_strconcat(REMEDIATION_LEASE_PREFIX, node->name, NULL);
    foreign_hold_done(&node->lease);
    node->lease = neighbours_read_lease(fleet_get(fleet, KIND_REMEDIATION, REMEDIATION_NAMESPACE, lease));
    node->in_ledger = json_at(fleet->slots, node->name) != NULL;

    node->waits_for_render = false;
    choose_pool(pools, node);
    choose_config(fleet, node);

    g_autoptr(Json) dpus = node->cards->len ? json_map() : NULL;
    CARD_FOREACH (card, node) {
        if (card->proof)
            fleet_node_reread_card(node, card);
        choose_set(fleet, sets, node, card);
        choose_card_target(fleet, sets, node, card);
        if (card->set && !card->contested && zero_trust_is_target(card->wanted ?: card->set->group.target) &&
            zero_trust_judge(node, card))
            g_hash_table_add(fleet->read_back_queue, g_strdup(node->name));
        /* A card that no set manages is left out of a new target rather than hold it up. */
        if (!card->set && !card_changes(card) && !card->broken && node->state != UPDATE_STARTED &&
            node->wanted_config != node->object->annotations[ANNOTATION_DESIRED_CONFIG] &&
            is_cut_off(fleet, node, card->wanted))
            intern_into(&card->wanted, NULL);
        if (read_back_judge(node, card))
            g_hash_table_add(fleet->read_back_queue, g_strdup(node->name));
        json_set(dpus, card->serial, json_text(card->wanted));
        fleet->may_have_orphans |= !card->set && (card->desired || card->recorded);
    }
    intern_into(&node->wanted_dpus, json_length(dpus) ? json_format(dpus) : NULL);
    node->lacks_grant = node->cut_off = false;
    if (fleet->grants.kept)
        check_grants(fleet, node);
    node->bmc_refuses = node->slot.bmc_inputs && node->slot.bmc_inputs == bmc_inputs_hash(node);
    requests_assign(fleet, node);
    cohort_join(&fleet->cohorts, node);
    if (node->cards->len)
        g_hash_table_add(fleet->dpu_sync_queue, g_strdup(node->name));
    if (node->policy->node_metadata || node->borrowed || node->object->annotations[ANNOTATION_METADATA])
        g_hash_table_add(fleet->metadata_sync_queue, g_strdup(node->name));
}

void fleet_assign(Fleet *fleet)
{
    fleet_cards_relist(fleet);
    if (fleet->reassign) {
        FLEET_FOREACH (FleetNode, node, fleet, KIND_NODE)
            fleet_unassign(fleet, node);
        FLEET_FOREACH (Pool, pool, fleet, KIND_POOL) {
            read_demands(fleet, pool);
            str_take(&pool->withholds_secrets,
                     pool->trusts_labels ? NULL : pool_find_weakness(pool, fleet->objects[KIND_POLICY]));
        }
    }
    fleet->may_have_orphans |= fleet->reassign;
    fleet->grants.roles_due |= fleet->reassign;
    fleet->grants.sweep_due |= fleet->reassign;
    fleet->reassign = false;

    g_autoptr(GPtrArray) pools = fleet_list(fleet, KIND_POOL);
    g_autoptr(GPtrArray) sets = fleet_list(fleet, KIND_SET);
    TABLE_FOREACH (const char, name, fleet->unassigned) {
        if (fleet_node(fleet, name))
            assign(fleet, pools, sets, fleet_node(fleet, name));
        if (fleet->grants.kept)
            g_hash_table_add(fleet->grants.unchecked, g_strdup(name));
    }
    g_hash_table_remove_all(fleet->unassigned);
}

bool fleet_may_retarget(const Fleet *fleet, const FleetNode *node)
{
    return !fleet->unsettled && !node->waits_for_render && !node_is_held(node->object) && !node->policy->problem &&
           !node->missing_value && !node->lacks_protocol && !node->secrets_withheld && !node->lacks_grant &&
           !node->cut_off;
}
