#include "coordinator/gate.h"

#include "common/text.h"
#include "common/window.h"
#include "coordinator/rollout.h"

/* Anything that has a budget: a pool, a set, a policy, a policy's domain, the control plane. */
typedef struct {
    size_t size;
    size_t out;
    const Member *witnesses[2]; /* two of those that are out, so that one is not the node that asks */
    bool begun;                 /* of a domain: a node already has what it should */
    size_t domains_out;         /* of a policy */
    GHashTable *domains;        /* of a policy: interned label value to Group */
    GHashTable *canaries;       /* of a policy: interned target to Canary */
} Group;

typedef struct {
    size_t started;
    size_t healthy;
    size_t soaked;
    int64_t next_soaked; /* when one more will be */
} Canary;

struct Gate {
    const Fleet *fleet;
    Json *slots;
    int64_t now;
    GHashTable *groups;   /* by the address of their Owner or Policy */
    GHashTable *failures; /* interned target to the array of members that failed at it */
    GHashTable *admitted;
    GHashTable *openings; /* Policy to when its next window opens */
    size_t strangers;     /* slots of nodes that we do not see, which count in every budget */
    size_t strangers_cards;
    Group control_plane;
    Group unowned;
};

static void group_free(Group *group)
{
    g_clear_pointer(&group->domains, g_hash_table_unref);
    g_clear_pointer(&group->canaries, g_hash_table_unref);
    g_free(group);
}

static void *entry_of(GHashTable *table, const void *key, size_t size)
{
    void *entry = g_hash_table_lookup(table, key);
    if (!entry)
        g_hash_table_insert(table, (void *)key, entry = g_malloc0(size));
    return entry;
}

static Group *group_of(const Gate *gate, const void *owner)
{
    return entry_of(gate->groups, owner, sizeof(Group));
}

/* Nodes without the label make up one domain. NULL without a topology. */
static Group *domain_of(const Gate *gate, const Member *member)
{
    if (!member->policy->topology_key)
        return NULL;
    Group *policy = group_of(gate, member->policy);
    policy->domains = policy->domains ?: g_hash_table_new_full(NULL, NULL, NULL, (GDestroyNotify)group_free);
    return entry_of(policy->domains, labels_get(member->node->labels, member->policy->topology_key), sizeof(Group));
}

static Canary *canary_of(const Gate *gate, const Member *member, const char *target)
{
    Group *policy = group_of(gate, member->policy);
    policy->canaries = policy->canaries ?: g_hash_table_new_full(NULL, NULL, NULL, g_free);
    return entry_of(policy->canaries, target, sizeof(Canary));
}

static bool is_out(const Gate *gate, const Member *member)
{
    const Node *node = member->node;
    bool answered = node_wants_drain(node) && !node_drain_is_pending(node);
    bool updating =
        member->slot.held || answered || node->notes[NOTE_HOOKS] || (member->started && node_wants_drain(node));
    /* Looking ahead, an update under way has ended. */
    bool away = updating ? gate->now != 0 : node->unschedulable || !node->ready;
    return !member->unconfigured &&
           (away || json_at(gate->slots, member->name) || g_hash_table_contains(gate->admitted, member));
}

static void count(Group *group, const Member *member, size_t size, int out)
{
    group->size += size;
    group->out += (size_t)out;
    if (out > 0 && group->witnesses[0] != member)
        group->witnesses[group->witnesses[0] != NULL] = member;
}

/* In the first count of a member, SIZE is how many it stands for, and later 0. OUT is the change in whether it is out.
 */
static void count_member(Gate *gate, const Member *member, size_t size, int out)
{
    Group *domain = domain_of(gate, member);
    Group *policy = group_of(gate, member->policy);
    count(member->pool ? group_of(gate, member->pool) : &gate->unowned, member, size,
          member->pool || member->slot.held || json_at(gate->slots, member->name) || !size ? out : 0);
    count(policy, member, size, out);
    if (member->control_plane)
        count(&gate->control_plane, member, size, out);
    if (domain) {
        policy->domains_out -= domain->out > 0;
        count(domain, member, size, out);
        policy->domains_out += domain->out > 0;
        domain->begun |= !size || member_is_updated(member) || member->slot.held;
    }
    CARD_FOREACH (card, member)
        if (card->set)
            count(group_of(gate, card->set), member, size, out);
}

typedef struct {
    const char *name;
    bool pending; /* the host does not have it yet */
    bool given;   /* its annotations name it */
} Part;

/* The distinct targets that a member should have: its config's, then its cards'. Returns their number. */
static size_t parts_of(const Member *member, Part parts[NODE_MAX_CARDS + 1])
{
    size_t total = 0;
    parts[total++] = (Part){member->wanted_config, member_changes_config(member),
                            member->wanted_config == member->node->notes[NOTE_DESIRED_CONFIG]};
    CARD_FOREACH (card, member) {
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

static void count_canary(const Gate *gate, const Member *member, size_t size, Part part)
{
    Canary *canary = canary_of(gate, member, part.name);
    /* One that has given up its slot is no canary any more: two of those could wait for each other. */
    bool ended = part.given && (!part.pending || member_failed_target(member));
    canary->started += ended || member->slot.held || json_at(gate->slots, member->name) ? size : 0;
    if (part.pending || member->slot.held || !member->node->ready || node_is_failing(member->node))
        return;
    int64_t soaked_at = member->slot.time + member->policy->canary_soak;
    canary->healthy += size;
    if (!gate->now || soaked_at <= gate->now)
        canary->soaked++;
    else
        canary->next_soaked = MIN(canary->next_soaked ?: INT64_MAX, soaked_at);
}

static void count_parts(Gate *gate, const Member *member, size_t size)
{
    /* A failure at a combination that is no longer wanted says nothing about its other half. */
    bool failed = member_failed_target(member);
    if (!failed && !member->policy->canary_nodes)
        return;
    Part parts[NODE_MAX_CARDS + 1];
    for (size_t i = 0, total = parts_of(member, parts); i < total; i++) {
        if (member->policy->canary_nodes)
            count_canary(gate, member, size, parts[i]);
        /* After a hook, the cards already have the target that has failed it. */
        if (!failed || !(parts[i].pending || (member->hook_failed && i)))
            continue;
        if (!g_hash_table_contains(gate->failures, parts[i].name))
            g_hash_table_insert(gate->failures, (char *)parts[i].name, g_ptr_array_new());
        g_ptr_array_add(g_hash_table_lookup(gate->failures, parts[i].name), (Member *)member);
    }
}

static void count_cohort(Gate *gate, const Cohort *cohort)
{
    /* One by one only where it matters which: those that are out are named, and each canary has its own soak. */
    const Member *first = cohort_first(cohort);
    bool out = is_out(gate, first);
    bool singly = out || cohort_size(cohort) <= (size_t)first->policy->canary_nodes;
    for (const Member *member = first; member; member = singly ? cohort_next(member) : NULL) {
        count_member(gate, member, singly ? 1 : cohort_size(cohort), out);
        count_parts(gate, member, singly ? 1 : cohort_size(cohort));
    }
}

Gate *gate_new(const Fleet *fleet, Json *slots, int64_t now)
{
    Gate *gate = g_new(Gate, 1);
    *gate = (Gate){fleet,
                   json_copy(slots),
                   now,
                   g_hash_table_new_full(NULL, NULL, NULL, (GDestroyNotify)group_free),
                   g_hash_table_new_full(NULL, NULL, NULL, (GDestroyNotify)g_ptr_array_unref),
                   g_hash_table_new(NULL, NULL),
                   .openings = g_hash_table_new_full(NULL, NULL, NULL, g_free)};
    /* A Node that has just registered again does not show its cards yet. */
    JSON_FOREACH_MEMBER (name, slot, slots) {
        if (fleet_member(fleet, name) && member_is_adopted(fleet_member(fleet, name)))
            continue;
        gate->strangers++;
        gate->strangers_cards += (size_t)CLAMP(json_int_at(slot, "cards"), 0, NODE_MAX_CARDS);
    }
    COHORT_FOREACH(cohort, fleet)
    count_cohort(gate, cohort);
    return gate;
}

void gate_free(Gate *gate)
{
    if (!gate)
        return;
    json_free(gate->slots);
    g_hash_table_unref(gate->groups);
    g_hash_table_unref(gate->failures);
    g_hash_table_unref(gate->admitted);
    g_hash_table_unref(gate->openings);
    g_free(gate);
}

int64_t gate_now(const Gate *gate)
{
    return gate->now;
}

size_t gate_count_out(const Gate *gate, const Policy *policy)
{
    return group_of(gate, policy)->out;
}

void gate_note_admission(Gate *gate, const Member *member)
{
    bool was_out = is_out(gate, member);
    g_hash_table_add(gate->admitted, (Member *)member);
    count_member(gate, member, 0, !was_out && is_out(gate, member));
    Part parts[NODE_MAX_CARDS + 1];
    for (size_t i = 0, total = parts_of(member, parts); member->policy->canary_nodes && i < total; i++)
        canary_of(gate, member, parts[i].name)->started += parts[i].pending;
}

void gate_note_completion(Gate *gate, const Member *member)
{
    bool was_out = is_out(gate, member);
    g_hash_table_remove(gate->admitted, member);
    count_member(gate, member, 0, is_out(gate, member) - was_out);
    Part parts[NODE_MAX_CARDS + 1];
    for (size_t i = 0, total = parts_of(member, parts); member->policy->canary_nodes && i < total; i++)
        canary_of(gate, member, parts[i].name)->soaked += parts[i].pending;
}

bool gate_domain_is_begun(const Gate *gate, const Member *member)
{
    return member->policy->max_domains && domain_of(gate, member)->begun;
}

void obstacle_done(Obstacle *obstacle)
{
    g_clear_pointer(&obstacle->message, g_free);
}

/* Thousands of nodes are checked in a pass, so the message is only made when someone will read it. */
#define OBSTACLE(name, ...) ((Obstacle){.code = (name), .message = explain ? g_strdup_printf(__VA_ARGS__) : NULL})

static Obstacle lasting_until(Obstacle obstacle, int64_t until)
{
    g_autofree char *time = obstacle.message && until < INT64_MAX ? text_format_time(until, false) : NULL;
    if (time)
        str_take(&obstacle.message, g_strconcat(obstacle.message, " until ", time, NULL));
    obstacle.until = until < INT64_MAX ? until : 0;
    return obstacle;
}

static Obstacle check_owners(const Member *member, bool explain)
{
    const Owner *pool = member->pool;
    if (node_is_held(member->node))
        return OBSTACLE("Held", "the node has the annotation %s; remove it to go on", note_key(NOTE_HOLD));
    if (member->policy->problem)
        return OBSTACLE("InvalidPolicy", "RolloutPolicy %s: %s", member->policy->name, member->policy->problem);
    if (pool && pool->problem)
        return OBSTACLE("InvalidPool", "pool %s: %s", pool->object.name, pool->problem);
    if (pool && member->rival_pool)
        return OBSTACLE("PoolConflict", "the pools %s and %s both select it", pool->object.name,
                        member->rival_pool->object.name);
    if (pool && pool->paused && member_changes_config(member))
        return OBSTACLE("Paused", "pool %s is paused; refitctl resume %s goes on", pool->object.name,
                        pool->object.name);
    CARD_FOREACH (card, member) {
        if (card->set && card->set->paused && card_changes(card))
            return OBSTACLE("Paused", "DPUSet %s is paused; refitctl resume %s goes on", card->set->object.key,
                            card->set->object.name);
        if (card->set && card->set->problem && card_changes(card))
            return OBSTACLE("InvalidDPUSet", "DPUSet %s: %s", card->set->object.key, card->set->problem);
    }
    return (Obstacle){0};
}

static Obstacle check_failures(const Gate *gate, const Member *member, bool explain)
{
    Part parts[NODE_MAX_CARDS + 1];
    for (size_t i = 0, total = g_hash_table_size(gate->failures) ? parts_of(member, parts) : 0; i < total; i++) {
        const GPtrArray *failed = parts[i].pending ? g_hash_table_lookup(gate->failures, parts[i].name) : NULL;
        bool itself = member_failed_target(member);
        if (!failed || failed->len - itself < member->policy->max_failed)
            continue;
        const Member *witness = failed->pdata[failed->pdata[0] == member];
        return OBSTACLE("TooManyFailures", "%s failed on %s (%s); fix or revert it, or run refitctl retry %s",
                        parts[i].name, witness->name,
                        witness->node->notes[witness->failed ? NOTE_REASON : NOTE_BLOCKED_BY] ?: "no reason given",
                        witness->name);
    }
    return (Obstacle){0};
}

static Obstacle check_pods(const Gate *gate, const Member *member, bool explain)
{
    const Protected *protected = g_hash_table_lookup(gate->fleet->protected, member->policy->name);
    if (!protected || !protected->known)
        return OBSTACLE("WaitingForPods", "the pods that RolloutPolicy %s waits for have not been listed yet",
                        member->policy->name);
    GHashTable *pods = g_hash_table_lookup(protected->pods_by_node, member->name);
    const char *first = "";
    if (pods && explain)
        TABLE_FOREACH (const char, pod, pods)
            first = *first && strcmp(first, pod) < 0 ? first : pod;
    return pods ? OBSTACLE("WaitingForPods", "pod %s runs here, and RolloutPolicy %s waits for it to end", first,
                           member->policy->name)
                : (Obstacle){0};
}

Obstacle gate_check_disruption(const Gate *gate, const Member *member, bool explain)
{
    const Policy *policy = member->policy;
    Obstacle obstacle = check_owners(member, explain);
    obstacle = obstacle.code ? obstacle : check_failures(gate, member, explain);
    if (obstacle.code || !gate->now)
        return obstacle;

    int64_t *opening = entry_of(gate->openings, policy, sizeof *opening);
    *opening = *opening ?: windows_next_opening(policy->windows, gate->now);
    if (*opening > gate->now && !member->unconfigured)
        return lasting_until(OBSTACLE("OutsideWindow", "no window of RolloutPolicy %s is open", policy->name),
                             *opening);
    return policy->wait_for_pods ? check_pods(gate, member, explain) : obstacle;
}

static Obstacle check_stage(const Member *member, bool explain)
{
    if (rollout_turn(member) == TURN_NOW)
        return (Obstacle){0};
    Json *rollout = member->governor ? member->governor->rollout : NULL;
    const char *waiting = json_string_at(rollout, "waiting") ?: "";
    STRV_FOREACH (code, STRV("HookFailed", "SurgeFailed", "SurgeBlocked"))
        if (g_str_has_prefix(waiting, code))
            return OBSTACLE(code, "RolloutPolicy %s%s", member->policy->name, waiting + strlen(code));
    Obstacle obstacle = OBSTACLE("RolloutStage", "RolloutPolicy %s is in the stage %s%s%s", member->policy->name ?: "",
                                 json_string_at(rollout, "stage") ?: "Complete", *waiting ? "; " : "", waiting);
    obstacle.queued = true;
    return obstacle;
}

Obstacle gate_check_drain(const Gate *gate, const Member *member, bool explain)
{
    Obstacle obstacle = gate_check_disruption(gate, member, explain);
    return obstacle.code || !gate->now ? obstacle : check_stage(member, explain);
}

static Obstacle check_canary(const Gate *gate, const Member *member, bool explain)
{
    size_t needed = (size_t)member->policy->canary_nodes;
    Part parts[NODE_MAX_CARDS + 1];
    for (size_t i = 0, total = needed ? parts_of(member, parts) : 0; i < total; i++) {
        const Canary *canary = canary_of(gate, member, parts[i].name);
        /* More healthy nodes than canaries show that the target passed earlier, as when it is a revert. */
        if (!parts[i].pending || canary->started < needed || canary->soaked >= needed || canary->healthy > needed)
            continue;
        if (canary->healthy == needed)
            return lasting_until(OBSTACLE("CanarySoaking", "the canaries of %s soak", parts[i].name),
                                 canary->next_soaked);
        Obstacle obstacle = OBSTACLE("CanaryRunning", "%zu of the %zu canaries of %s are done and healthy",
                                     canary->healthy, needed, parts[i].name);
        obstacle.queued = true;
        return obstacle;
    }
    return (Obstacle){0};
}

Obstacle gate_check_retirement(const Gate *gate, const Member *member, bool explain)
{
    Obstacle obstacle = gate_check_disruption(gate, member, explain);
    return obstacle.code || member->borrowed ? obstacle : check_canary(gate, member, explain);
}

/* OUT is whether the group counts the member already: a node never counts against itself. CARDS is 0 if the budget
 * counts nodes. */
static Obstacle check_room(const Gate *gate, const Member *member, const Group *group, bool out, size_t cards,
                           size_t limit, const char *kind, const char *name, bool explain)
{
    size_t adds = cards ?: 1;
    size_t others = group->out - MIN(out ? adds : 0, group->out) + (cards ? gate->strangers_cards : gate->strangers);
    if (!others || others + adds <= limit)
        return (Obstacle){0};

    const Member *witness = group->witnesses[group->witnesses[0] == member];
    bool updating = witness && (witness->slot.held || json_at(gate->slots, witness->name) ||
                                g_hash_table_contains(gate->admitted, witness));
    Obstacle obstacle = OBSTACLE("BudgetFull", "%s%s allows %zu out and has %zu: %s is %s", kind, name, limit, others,
                                 witness ? witness->name : "a deleted node",
                                 !witness || updating   ? "being updated"
                                 : witness->node->ready ? "cordoned"
                                                        : "not Ready");
    obstacle.queued = updating;
    return obstacle;
}

static Obstacle check_sets(const Gate *gate, const Member *member, bool out, bool *ret_has_work, bool explain)
{
    CARD_FOREACH (card, member) {
        if (!card->set || !card_changes(card))
            continue;
        size_t cards = 0;
        CARD_FOREACH (other, member)
            cards += other->set == card->set;
        const Group *set = group_of(gate, card->set);
        Obstacle obstacle = check_room(gate, member, set, out, cards, budget_of(card->set->budget, set->size, true, 1),
                                       "DPUSet ", card->set->object.key, explain);
        *ret_has_work = true;
        if (obstacle.code)
            return obstacle;
    }
    return (Obstacle){0};
}

static Obstacle check_topology(const Gate *gate, const Member *member, bool out, bool explain)
{
    const Policy *policy = member->policy;
    const Group *domain = domain_of(gate, member);
    if (!domain)
        return (Obstacle){0};
    size_t other_domains = group_of(gate, policy)->domains_out - (domain->out > 0) + gate->strangers;
    if (policy->max_domains && other_domains >= (size_t)policy->max_domains) {
        Obstacle obstacle =
            OBSTACLE("DomainBusy", "RolloutPolicy %s allows nodes to be out in %d of %s, and others have that",
                     policy->name, (int)policy->max_domains, policy->topology_key);
        obstacle.queued = json_length(gate->slots) || g_hash_table_size(gate->admitted);
        return obstacle;
    }
    return check_room(gate, member, domain, out, 0,
                      budget_of(policy->max_unavailable_per_domain, domain->size, false, SIZE_MAX), "its domain of ",
                      policy->topology_key, explain);
}

static Obstacle check_budgets(const Gate *gate, const Member *member, bool explain)
{
    bool out = is_out(gate, member);
    bool has_set = false;
    const Group *policy = group_of(gate, member->policy);
    Obstacle obstacle = check_sets(gate, member, out, &has_set, explain);
    if (!obstacle.code && member->pool) {
        const Group *pool = group_of(gate, member->pool);
        obstacle = check_room(gate, member, pool, out, 0, budget_of(member->pool->budget, pool->size, false, 1),
                              "pool ", member->pool->object.name, explain);
    } else if (!obstacle.code && !has_set) {
        obstacle = check_room(gate, member, &gate->unowned, member->slot.held, 0, 1, "having no pool", "", explain);
    }
    if (!obstacle.code)
        obstacle = check_room(gate, member, policy, out, 0,
                              budget_of(member->policy->max_unavailable, policy->size, false, SIZE_MAX),
                              "RolloutPolicy ", member->policy->name, explain);
    Json *allowance =
        member->governor && !member->borrowed ? json_at(member->governor->rollout, "surge", "mayBeOut") : NULL;
    if (!obstacle.code && allowance)
        obstacle = check_room(gate, member, policy, out, 0, (size_t)json_as_int(allowance, 1),
                              "the surge of RolloutPolicy ", member->policy->name, explain);
    if (!obstacle.code && member->control_plane)
        obstacle = check_room(gate, member, &gate->control_plane, out, 0, 1, "the control plane", "", explain);
    return obstacle.code ? obstacle : check_topology(gate, member, out, explain);
}

Obstacle gate_check_admission(const Gate *gate, const Member *member, bool explain)
{
    if (member->waits_for_render || gate->fleet->unsettled) {
        Obstacle obstacle = OBSTACLE("Rendering", "a new target is being rendered, or its image checked");
        obstacle.queued = true;
        return obstacle;
    }
    if (gate->now && member_owes_release(member))
        return OBSTACLE("HookRunning", "the hooks that end its last drain have to finish first");
    Obstacle obstacle = gate_check_drain(gate, member, explain);
    if (obstacle.code || member->unconfigured)
        return obstacle;
    /* A node writes this itself, so it is believed only up to the longest backoff. */
    if (gate->now && member->slot.not_before > gate->now && member->slot.not_before <= gate->now + MAX_DRAIN_BACKOFF)
        return lasting_until(OBSTACLE("DrainTimeout", "its drain ran out of time, and waits"), member->slot.not_before);
    obstacle = check_canary(gate, member, explain);
    return obstacle.code ? obstacle : check_budgets(gate, member, explain);
}
