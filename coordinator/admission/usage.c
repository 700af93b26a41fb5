/* SPDX-License-Identifier: Apache-2.0 */
#include "coordinator/admission/usage.h"

#include "common/protocol/window.h"
#include "coordinator/admission/ledger.h"
#include "coordinator/model/reboot.h"

const char REBOOT_PART[] = "a requested reboot";

static void headcount_free(Headcount *headcount)
{
    g_clear_pointer(&headcount->domains, g_hash_table_unref);
    g_clear_pointer(&headcount->canaries, g_hash_table_unref);
    g_free(headcount);
}

static void *entry_of(GHashTable *table, const void *key, size_t size)
{
    void *entry = g_hash_table_lookup(table, key);
    if (!entry)
        g_hash_table_insert(table, (void *)key, entry = g_malloc0(size));
    return entry;
}

Headcount *usage_of(const Usage *usage, const void *scope)
{
    return entry_of(usage->headcounts, scope, sizeof(Headcount));
}

Headcount *usage_domain(const Usage *usage, const FleetNode *node)
{
    if (!node->policy->topology_key)
        return NULL;
    Headcount *policy = usage_of(usage, node->policy);
    policy->domains = policy->domains ?: g_hash_table_new_full(NULL, NULL, NULL, (GDestroyNotify)headcount_free);
    return entry_of(policy->domains, labels_get(node->object->labels, node->policy->topology_key), sizeof(Headcount));
}

Canary *usage_canary(const Usage *usage, const FleetNode *node, const char *target)
{
    Headcount *policy = usage_of(usage, node->policy);
    policy->canaries = policy->canaries ?: g_hash_table_new_full(NULL, NULL, NULL, g_free);
    return entry_of(policy->canaries, target, sizeof(Canary));
}

/* A machine that a surge brings is the first to run the target, whatever its labels. */
bool usage_may_be_canary(const FleetNode *node)
{
    return node->policy->canary_nodes && (!node->policy->canary_selector || node->borrowed ||
                                          selector_matches(node->policy->canary_selector, node->object->labels));
}

bool usage_is_out(const Usage *usage, const FleetNode *node)
{
    const Node *object = node->object;
    bool answered = node_wants_drain(object) && !node_drain_is_pending(object);
    bool updating =
        node->slot.held || answered || object->annotations[ANNOTATION_HOOKS] || fleet_node_is_disrupted(node);
    /* Looking ahead, an update under way has ended. */
    bool away = updating ? usage->now != 0 || node->loan : object->unschedulable || !node->ready;
    return !fleet_node_is_new(node) &&
           (away || (fleet_node_is_taken_by_other(node, usage->now) && (usage->now || !updating)) ||
            json_at(usage->slots, node->name) || g_hash_table_contains(usage->admitted, node));
}

bool usage_is_out_without_pool(const Usage *usage, const FleetNode *node)
{
    return usage_is_out(usage, node) && (fleet_node_is_adopted(node) || node->slot.held ||
                                         json_at(usage->slots, node->name) || node->request_hold.by);
}

/* A node that is being updated shows that the others only wait their turn. */
static bool is_better_example(const FleetNode *a, const FleetNode *b)
{
    return !b || (a->in_ledger != b->in_ledger ? a->in_ledger : strcmp(a->name, b->name) < 0);
}

static void count(Headcount *headcount, const FleetNode *node, size_t size, int out)
{
    headcount->size += size;
    headcount->out += (size_t)out;
    const FleetNode **examples = headcount->examples;
    if (out <= 0 || examples[0] == node || !is_better_example(node, examples[1]))
        return;
    bool best = is_better_example(node, examples[0]);
    examples[1] = best ? examples[0] : node;
    examples[0] = best ? node : examples[0];
}

/* SIZE is how many nodes NODE stands for, or 0 if it has been counted before. OUT is +1, 0 or -1. */
static void count_node(Usage *usage, const FleetNode *node, size_t size, int out)
{
    Headcount *domain = usage_domain(usage, node);
    Headcount *policy = usage_of(usage, node->policy);
    count(node->pool ? usage_of(usage, node->pool) : &usage->without_pool, node, size,
          node->pool || !size || usage_is_out_without_pool(usage, node) ? out : 0);
    count(policy, node, size, out);
    if (node->control_plane)
        count(&usage->control_plane, node, size, out);
    if (domain) {
        policy->domains_out -= domain->out > 0;
        count(domain, node, size, out);
        policy->domains_out += domain->out > 0;
        domain->begun |= !size || fleet_node_is_updated(node) || node->slot.held;
    }
    CARD_FOREACH (card, node)
        if (card->set)
            count(usage_of(usage, card->set), node, size, out);
}

size_t usage_parts(const FleetNode *node, Part parts[NODE_MAX_CARDS + 1])
{
    size_t total = 0;
    parts[total++] = (Part){node->wanted_config, fleet_node_changes_config(node),
                            node->wanted_config == node->object->annotations[ANNOTATION_DESIRED_CONFIG] &&
                                node->wanted_values == node->object->annotations[ANNOTATION_DESIRED_VALUES]};
    CARD_FOREACH (card, node) {
        size_t index = 1;
        while (index < total && parts[index].name != card->wanted)
            index++;
        if (!card->wanted)
            continue;
        if (index == total)
            parts[total++] = (Part){card->wanted, false, false};
        parts[index].pending |= card_changes(card);
        parts[index].given |= card->wanted == card->desired;
    }
    return total;
}

/* A slot that is lent to a NodeMaintenance tries no target. */
static bool has_slot_for_update(const Usage *usage, const FleetNode *node)
{
    Json *json = json_at(usage->slots, node->name);
    g_autoptr(LedgerEntry) entry = json ? ledger_entry_read(json) : NULL;
    return entry && entry->serial > node->slot.serial ? !entry->lent : (entry || node->slot.held) && !node->loan;
}

/* The pool has run that config before, and meanwhile runs one that is bad. So its canary has only to be healthy. */
static bool is_way_back(const FleetNode *node, Part part)
{
    return node->pool && part.name && str_equal(part.name, json_string_at(node->pool->group.rollback, "to"));
}

static void count_canary(const Usage *usage, const FleetNode *node, size_t size, Part part)
{
    Canary *canary = usage_canary(usage, node, part.name);
    bool healthy = !part.pending && !node->slot.held && node->ready && !node_is_failing(node->object);
    if (!usage_may_be_canary(node)) {
        canary->healthy_others += healthy ? size : 0;
        return;
    }
    canary->selected += size;
    if (!healthy && !node->slot.held && (!node->ready || !fleet_node_is_adopted(node) || node_is_held(node->object))) {
        canary->absent += size;
        canary->example = is_better_example(node, canary->example) ? node : canary->example;
    }
    /* A node that has given up its slot stops being a canary, or two such nodes could wait for each other. */
    /* Nor is one that was down already, and so says nothing about the target. */
    bool ended = part.given && !fleet_node_stays_down(node) && (!part.pending || fleet_node_failed_target(node));
    canary->started += ended || has_slot_for_update(usage, node) ? size : 0;
    if (ended && !part.pending && !node->slot.held && !node->ready && is_better_example(node, canary->unwell))
        canary->unwell = node;
    if (!healthy)
        return;
    int64_t soaked_at = node->slot.time + (is_way_back(node, part) ? 0 : node->policy->canary_soak);
    canary->healthy += size;
    if (!usage->now || soaked_at <= usage->now)
        canary->soaked++;
    else
        canary->next_soaked = MIN(canary->next_soaked ?: INT64_MAX, soaked_at);
}

static void count_failure(Usage *usage, const FleetNode *node, const char *target)
{
    if (!g_hash_table_contains(usage->failures, target))
        g_hash_table_insert(usage->failures, (char *)target, g_ptr_array_new());
    g_ptr_array_add(g_hash_table_lookup(usage->failures, target), (FleetNode *)node);
}

static void count_parts(Usage *usage, const FleetNode *node, size_t size)
{
    /* A failure counts only while the node should still have both the config and the cards that failed together. */
    bool failed = fleet_node_failed_target(node) || fleet_node_tries_again(node);
    if (!failed && !node->policy->canary_nodes)
        return;
    if (reboot_has_failed(node))
        count_failure(usage, node, REBOOT_PART);
    Part parts[NODE_MAX_CARDS + 1];
    for (size_t i = 0, total = usage_parts(node, parts); i < total; i++) {
        if (node->policy->canary_nodes)
            count_canary(usage, node, size, parts[i]);
        /* After a hook, the cards already have the target that has failed it. */
        if (failed && (parts[i].pending || (node->hook_failed && i) || node->unhealthy))
            count_failure(usage, node, parts[i].name);
    }
}

static void count_cohort(Usage *usage, const Cohort *cohort)
{
    /* Nodes that are out get named in messages, and each canary has its own soak, so those are counted one by one. */
    const FleetNode *first = cohort_first(cohort);
    bool out = usage_is_out(usage, first);
    bool singly = out || cohort_size(cohort) <= (size_t)first->policy->canary_nodes;
    for (const FleetNode *node = first; node; node = singly ? cohort_next(node) : NULL) {
        count_node(usage, node, singly ? 1 : cohort_size(cohort), out);
        count_parts(usage, node, singly ? 1 : cohort_size(cohort));
    }
}

/* A Node that has registered again shows no cards at first, and may have lost the labels of its pool and role. Until
 * its host is disrupted, it is judged as it is now. */
static bool shows_its_budgets(const FleetNode *node, const LedgerEntry *entry)
{
    if (node && entry->lent)
        return !entry->returned;
    if (!node || !fleet_node_is_adopted(node))
        return false;
    bool disrupted = (node->state == UPDATE_STARTED && !fleet_node_has_unused_answer(node)) ||
                     (node->state == UPDATE_DONE && !node->ready);
    return !entry->returned || !disrupted;
}

Usage *usage_new(const Fleet *fleet, Json *slots, int64_t now)
{
    Usage *usage = g_new(Usage, 1);
    *usage = (Usage){fleet,
                     json_ref(slots),
                     now,
                     g_hash_table_new_full(NULL, NULL, NULL, (GDestroyNotify)headcount_free),
                     g_hash_table_new_full(NULL, NULL, NULL, (GDestroyNotify)g_ptr_array_unref),
                     g_hash_table_new(NULL, NULL),
                     .openings = g_hash_table_new_full(NULL, NULL, NULL, g_free)};
    JSON_FOREACH_MEMBER (name, slot, slots) {
        g_autoptr(LedgerEntry) entry = ledger_entry_read(slot);
        usage->down_nodes += entry->down;
        if (shows_its_budgets(fleet_node(fleet, name), entry))
            continue;
        usage->unseen_nodes++;
        usage->unseen_cards += (size_t)MIN(entry->cards, NODE_MAX_CARDS);
    }
    COHORT_FOREACH (cohort, fleet)
        count_cohort(usage, cohort);
    return usage;
}

void usage_free(Usage *usage)
{
    if (!usage)
        return;
    json_free(usage->slots);
    g_hash_table_unref(usage->headcounts);
    g_hash_table_unref(usage->failures);
    g_hash_table_unref(usage->admitted);
    g_hash_table_unref(usage->openings);
    g_free(usage);
}

void usage_record_admission(Usage *usage, const FleetNode *node)
{
    bool was_out = usage_is_out(usage, node);
    bool was_passed_over = was_out && !node->pool && !usage_is_out_without_pool(usage, node);
    bool lent = usage->now && requests_want_slot(node);
    g_hash_table_add(usage->admitted, (FleetNode *)node);
    usage->down_nodes += node->object->kubelet != KUBELET_READY;
    count_node(usage, node, 0, !was_out && usage_is_out(usage, node));
    if (was_passed_over)
        count(&usage->without_pool, node, 0, 1);
    Part parts[NODE_MAX_CARDS + 1];
    for (size_t i = 0, total = usage_parts(node, parts); usage_may_be_canary(node) && i < total; i++)
        usage_canary(usage, node, parts[i].name)->started += parts[i].pending && !lent;
}

void usage_record_completion(Usage *usage, const FleetNode *node)
{
    bool was_out = usage_is_out(usage, node);
    g_hash_table_remove(usage->admitted, node);
    usage->down_nodes -= node->object->kubelet != KUBELET_READY;
    count_node(usage, node, 0, usage_is_out(usage, node) - was_out);
    if (usage_is_out(usage, node) && !node->pool && !usage_is_out_without_pool(usage, node))
        count(&usage->without_pool, node, 0, -1);
    Part parts[NODE_MAX_CARDS + 1];
    for (size_t i = 0, total = usage_parts(node, parts); usage_may_be_canary(node) && i < total; i++)
        usage_canary(usage, node, parts[i].name)->soaked += parts[i].pending;
}

int64_t usage_next_opening(const Usage *usage, const Policy *policy)
{
    int64_t *opening = entry_of(usage->openings, policy, sizeof *opening);
    return *opening = *opening ?: windows_next_opening(policy->windows, usage->now);
}

bool usage_domain_is_begun(const Usage *usage, const FleetNode *node)
{
    return node->policy->max_domains && usage_domain(usage, node)->begun;
}
