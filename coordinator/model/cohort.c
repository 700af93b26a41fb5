/* SPDX-License-Identifier: Apache-2.0 */
#include "coordinator/model/cohort.h"

FleetNode *cohort_first(const Cohort *cohort)
{
    return g_sequence_get(g_sequence_get_begin_iter(cohort->nodes));
}

size_t cohort_size(const Cohort *cohort)
{
    return (size_t)g_sequence_get_length(cohort->nodes);
}

FleetNode *cohort_next(const FleetNode *node)
{
    GSequenceIter *next = g_sequence_iter_next(node->place);
    return g_sequence_iter_is_end(next) ? NULL : g_sequence_get(next);
}

static bool is_idle(const FleetNode *node)
{
    static const Annotation signs[] = {ANNOTATION_SLOT,       ANNOTATION_NEXT,         ANNOTATION_BLOCKED_BY,
                                       ANNOTATION_CORDONED,   ANNOTATION_EFFECT,       ANNOTATION_HOOKS,
                                       ANNOTATION_RETIRING,   ANNOTATION_MACHINE_MARK, ANNOTATION_DESIRED_REBOOT,
                                       ANNOTATION_MAINTENANCE};
    const Node *object = node->object;
    for (size_t i = 0; i < G_N_ELEMENTS(signs); i++)
        if (object->annotations[signs[i]])
            return false;
    return !node->in_ledger && !node->lease.by && !node->request_hold.by && !node->slot.was_down &&
           !node_wants_drain(object) && !node_drain_is_pending(object) && !node_is_failing(object) &&
           !node->unconfigured && !node->borrowed && !node->retiring && !node->slot.not_before &&
           (node->state == UPDATE_DONE || node->state == UPDATE_NO_AGENT);
}

static void add_traits(GByteArray *key, const void *const *pointers, size_t pointers_size, const bool *flags,
                       size_t flags_size)
{
    g_byte_array_append(key, (const uint8_t *)pointers, (unsigned)pointers_size);
    g_byte_array_append(key, (const uint8_t *)flags, (unsigned)flags_size);
}

/* All that admit(), the gate and the reports read of an idle node. Its strings are interned, so addresses will do. */
static GBytes *key_of(const FleetNode *node)
{
    const Node *object = node->object;
    const Policy *policy = node->policy;

    const void *pointers[] = {is_idle(node) ? NULL : node,
                              node->pool,
                              node->conflicting_pool,
                              policy,
                              policy->topology_key ? labels_get(object->labels, policy->topology_key) : NULL,
                              node->hold.by,
                              object->annotations[ANNOTATION_WAITING_SINCE],
                              GINT_TO_POINTER((int)MIN(node->protocol, PROTOCOL_LEVEL)),
                              node->wanted_config,
                              node->missing_value,
                              object->annotations[ANNOTATION_CURRENT_CONFIG],
                              object->annotations[ANNOTATION_DESIRED_CONFIG],
                              object->annotations[ANNOTATION_STATE],
                              object->annotations[ANNOTATION_RELEASE]};
    const bool flags[] = {node->ready,
                          object->kubelet == KUBELET_READY,
                          object->unschedulable,
                          object->deleting,
                          node_is_held(object),
                          node->control_plane,
                          node->reports,
                          fleet_node_is_ungated(node),
                          node->knows_target,
                          node->state == UPDATE_DONE,
                          node->state == UPDATE_NO_AGENT,
                          node->waits_for_render,
                          node->lacks_grant,
                          node->cut_off,
                          node->lacks_protocol,
                          node->secrets_withheld,
                          node->wanted_values != NULL,
                          node->wanted_values == object->annotations[ANNOTATION_DESIRED_VALUES],
                          node->wanted_values == object->annotations[ANNOTATION_CURRENT_VALUES],
                          node->wanted_dpus != NULL,
                          node->wanted_dpus == object->annotations[ANNOTATION_DESIRED_DPUS],
                          node->hold.may_only_ask,
                          reboot_asked(object) != NULL,
                          node->reboot.due,
                          node->reboot.wanted,
                          node->reboot.file_stays,
                          node->request != NULL,
                          node->request && node->request->now,
                          node->request && pod_rules_empty_node(node->request->drain),
                          node->has_protected_pods,
                          policy->canary_selector && selector_matches(policy->canary_selector, object->labels),
                          node->has_permanent_pod};
    GByteArray *key = g_byte_array_new();
    add_traits(key, pointers, sizeof pointers, flags, sizeof flags);
    CARD_FOREACH (card, node) {
        const void *card_pointers[] = {card->set,
                                       card->conflicting_set,
                                       card->wanted,
                                       card->current,
                                       card->desired,
                                       card->phase,
                                       card->missing_from,
                                       GINT_TO_POINTER(card->proof),
                                       GINT_TO_POINTER(card->reading),
                                       GINT_TO_POINTER(card->mode)};
        const bool card_flags[] = {card->present, card->contested, card->broken, card->resets_host, card->drifted};
        add_traits(key, card_pointers, sizeof card_pointers, card_flags, sizeof card_flags);
    }
    return g_byte_array_free_to_bytes(key);
}

static int cost_of(const FleetNode *node)
{
    /* A node that is out already costs nothing. One whose pods are uncounted ranks between idle and busy nodes. */
    if (node->unconfigured || node->object->unschedulable || !node->ready)
        return -1;
    return node->load_counted ? 2 * node->load : 1;
}

int cohort_compare_nodes(const FleetNode *a, const FleetNode *b)
{
    /* Someone waits for each NodeMaintenance, so those go first, in the order in which they were made. */
    if (a->request || b->request)
        return !b->request || (a->request && request_goes_before(a->request, b->request)) ? -1 : 1;
    int failed_first = (b->state == UPDATE_FAILED) - (a->state == UPDATE_FAILED);
    return failed_first ?: (cost_of(a) - cost_of(b)) ?: strcmp(a->name, b->name);
}

static int compare(const void *a, const void *b, void *unused)
{
    return cohort_compare_nodes(a, b);
}

void cohort_join(Cohorts *cohorts, FleetNode *node)
{
    g_autoptr(GBytes) key = key_of(node);
    Cohort *cohort = g_hash_table_lookup(cohorts->by_key, key);
    if (!cohort) {
        cohort = g_new(Cohort, 1);
        *cohort = (Cohort){g_steal_pointer(&key), g_sequence_new(NULL), {.data = cohort}};
        g_hash_table_insert(cohorts->by_key, cohort->key, cohort);
        g_queue_push_tail_link(&cohorts->list, &cohort->link);
    }
    node->cohort = cohort;
    node->place = g_sequence_insert_sorted(cohort->nodes, node, compare, NULL);
}

void cohort_leave(Cohorts *cohorts, FleetNode *node)
{
    Cohort *cohort = g_steal_pointer(&node->cohort);
    if (!cohort)
        return;
    g_sequence_remove(g_steal_pointer(&node->place));
    if (!g_sequence_is_empty(cohort->nodes))
        return;
    g_hash_table_remove(cohorts->by_key, cohort->key);
    g_queue_unlink(&cohorts->list, &cohort->link);
    g_sequence_free(cohort->nodes);
    g_bytes_unref(cohort->key);
    g_free(cohort);
}
