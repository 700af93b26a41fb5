/* SPDX-License-Identifier: Apache-2.0 */
#include "coordinator/status/overview.h"

#include "common/util/text.h"
#include "coordinator/model/restored.h"
#include "coordinator/status/inputs.h"

enum {
    NODE_NAME_LIMIT = 253
};

static const RecordField row_fields[] = {
    RECORD_FIELD(OverviewRow, first_node, "first", STRING, .required = true),
    RECORD_FIELD(OverviewRow, nodes, "nodes", STRING_MAP),
    RECORD_FIELD(OverviewRow, standing, "standing", ENUM, STANDING_NAMES),
    RECORD_FIELD(OverviewRow, code, "code", STRING),
    RECORD_FIELD(OverviewRow, message, "message", STRING),
    RECORD_FIELD(OverviewRow, fix, "fix", STRING),
    RECORD_FIELD(OverviewRow, retryable, "retryable", BOOL),
    RECORD_FIELD(OverviewRow, has_slot, "hasSlot", BOOL),
    RECORD_FIELD(OverviewRow, pool, "pool", STRING),
    RECORD_FIELD(OverviewRow, policy, "policy", STRING),
    RECORD_FIELD(OverviewRow, groups, "groups", STRINGS),
    RECORD_FIELD(OverviewRow, state, "state", STRING),
    RECORD_FIELD(OverviewRow, current_config, "currentConfig", STRING),
    RECORD_FIELD(OverviewRow, desired_config, "desiredConfig", STRING),
    RECORD_FIELD(OverviewRow, cards, "cards", STRING),
    RECORD_FIELD(OverviewRow, card_phases, "cardPhases", STRING_MAP),
    {0},
};
static const RecordType ROW_RECORD = {sizeof(OverviewRow), row_fields};

static const RecordField group_fields[] = {
    RECORD_FIELD(OverviewGroup, id, "id", STRING, .required = true),
    RECORD_FIELD(OverviewGroup, name, "name", STRING, .required = true),
    RECORD_FIELD(OverviewGroup, namespace, "namespace", STRING),
    RECORD_FIELD(OverviewGroup, target, "target", STRING),
    RECORD_FIELD(OverviewGroup, state, "state", STRING),
    RECORD_FIELD(OverviewGroup, note, "note", STRING),
    RECORD_FIELD(OverviewGroup, images, "images", STRING),
    RECORD_FIELD(OverviewGroup, total, "total", INT),
    RECORD_FIELD(OverviewGroup, updated, "updated", INT),
    RECORD_FIELD(OverviewGroup, degraded, "degraded", INT),
    RECORD_FIELD(OverviewGroup, time_left, "timeLeft", INT),
    RECORD_FIELD(OverviewGroup, outlook, "outlook", OPTIONAL, &OUTLOOK_RECORD),
    RECORD_FIELD(OverviewGroup, inputs, "inputs", STRINGS),
    RECORD_FIELD(OverviewGroup, earlier_inputs, "earlierInputs", STRINGS),
    {0},
};
static const RecordType GROUP_RECORD = {sizeof(OverviewGroup), group_fields};

static const RecordField overview_fields[] = {
    RECORD_FIELD(Overview, format, "format", INT),
    RECORD_FIELD(Overview, pools, "pools", LIST, &GROUP_RECORD),
    RECORD_FIELD(Overview, sets, "dpuSets", LIST, &GROUP_RECORD),
    RECORD_FIELD(Overview, policies, "policies", LIST, &GROUP_RECORD),
    RECORD_FIELD(Overview, rows, "rows", LIST, &ROW_RECORD),
    RECORD_FIELD(Overview, through_bmc, "throughBmc", BOOL),
    RECORD_FIELD(Overview, zero_trust, "zeroTrust", BOOL),
    RECORD_FIELD(Overview, lacks_rows, "lacksRows", BOOL),
    RECORD_FIELD(Overview, settled, "settled", BOOL),
    RECORD_FIELD(Overview, versions, "versions", STRING_MAP),
    {0},
};
const RecordType OVERVIEW_RECORD = {sizeof(Overview), overview_fields};

/* What helps, where the message does not say so itself. */
static const char *remedy_for(const Verdict *verdict)
{
    if (verdict->standing != STANDING_QUEUED && reason_advice(verdict->reason))
        return verdict->advice ?: reason_advice(verdict->reason);
    /* Only a read-back through a BMC blocks a node for this, and neither a retry nor `drift: Repair` fixes the card. */
    if (verdict->standing == STANDING_BLOCKED && verdict->reason == REASON_NOT_IN_EFFECT)
        return "power-cycle the host or undo the change, and have the card read again with refitctl retry; or delete "
               "the card's DPU, which installs it anew";
    if (verdict->standing != STANDING_FAILED)
        return NULL;
    return verdict->retryable ? "another try can help; it is made by itself for a while, and by refitctl retry"
                              : "fix or revert the target; or fix the host, and run refitctl retry";
}

static char *describe_cards(const FleetNode *node)
{
    size_t total = 0, current = 0;
    CARD_FOREACH (card, node) {
        total += card->present || card->missing_from;
        current += card->present && card->current && !card_changes(card) && !card_is_in_doubt(card);
    }
    return total ? g_strdup_printf("%zu/%zu", current, total) : NULL;
}

static void add_id(GPtrArray *ids, Kind kind, const Object *object)
{
    g_autofree char *id = object ? input_name(kind, object->key) : NULL;
    if (id && !array_has_string(ids, id))
        g_ptr_array_add(ids, g_steal_pointer(&id));
}

static OverviewRow *row_new(const FleetNode *node, const Verdict *verdict)
{
    char *const *annotations = node->object->annotations;
    OverviewRow *row = record_new(&ROW_RECORD);
    row->first_node = g_strdup(node->name);
    row->standing = verdict->standing;
    row->code = g_strdup(verdict->code);
    row->message = g_strdup(verdict->message);
    row->fix = g_strdup(remedy_for(verdict));
    row->retryable = verdict->retryable;
    row->has_slot = node->slot.held;
    row->pool = node->pool ? g_strdup(node->pool->group.object.name) : NULL;
    row->policy = g_strdup(node->policy->name);
    row->state = g_strdup(annotations[ANNOTATION_STATE]);
    row->current_config = g_strdup(annotations[ANNOTATION_CURRENT_CONFIG]);
    row->desired_config = g_strdup(annotations[ANNOTATION_DESIRED_CONFIG]);
    row->cards = describe_cards(node);
    add_id(row->groups, KIND_POOL, (const Object *)node->pool);
    add_id(row->groups, KIND_POOL, (const Object *)node->conflicting_pool);
    add_id(row->groups, KIND_POLICY, (const Object *)node->fleet_policy);
    CARD_FOREACH (card, node)
        add_id(row->groups, KIND_SET, (const Object *)card->set);
    MAP_FOREACH (const char, serial, phase, verdict->standing == STANDING_UPDATING ? node->progress->cards : NULL)
        g_hash_table_insert(row->card_phases, g_strdup(serial), g_strdup(phase));
    return row;
}

/* A cohort's nodes differ in little but their times, and in the names that a message may have in it. */
static void add_rows(GPtrArray *rows, const Usage *usage, const Cohort *cohort)
{
    g_autoptr(GHashTable) by_verdict = table_new(NULL);
    for (const FleetNode *node = cohort_first(cohort); node; node = cohort_next(node)) {
        g_auto(Verdict) verdict = report_node(usage, node, true);
        g_autofree char *key = g_strconcat(standing_name(verdict.standing), verdict.code ?: "", verdict.message, NULL);
        OverviewRow *row = table_get(by_verdict, key);
        if (!row) {
            g_ptr_array_add(rows, row = row_new(node, &verdict));
            g_hash_table_insert(by_verdict, g_steal_pointer(&key), row);
        }
        if (strcmp(node->name, row->first_node) < 0)
            record_set_text(&row->first_node, node->name);
        g_hash_table_insert(row->nodes, g_strdup(node->name),
                            verdict.since ? text_format_time(verdict.since, false) : g_strdup(""));
    }
}

/* A NodeMaintenance for a misspelt name would otherwise wait unseen. */
static void add_unknown_nodes(GPtrArray *rows, const Fleet *fleet)
{
    TABLE_FOREACH (const GPtrArray, requests, fleet->requests.by_node) {
        const Request *request = requests->pdata[0];
        if (fleet_node(fleet, request->node))
            continue;
        ARRAY_FOREACH (const Request, other, requests)
            request = request_goes_before(other, request) ? other : request;
        OverviewRow *row = record_new(&ROW_RECORD);
        row->first_node = text_printable(request->node, NODE_NAME_LIMIT);
        row->standing = STANDING_BLOCKED;
        row->code = g_strdup(reason_name(REASON_INVALID_REQUEST));
        row->message = g_strdup_printf("there is no such Node; maintenance requested by %s, in %s", request->by,
                                       request->object.key);
        row->fix = g_strdup("delete the NodeMaintenance, unless that Node is yet to join");
        g_hash_table_insert(row->nodes, g_strdup(row->first_node), text_format_time(request->object.created, false));
        g_ptr_array_add(rows, row);
    }
}

static bool belongs_to(const FleetNode *node, const Group *group)
{
    CARD_FOREACH (card, node)
        if ((const Group *)card->set == group)
            return true;
    return (const Group *)node->pool == group;
}

/* From the time that the updated nodes held their slots. */
static int64_t estimate(const Fleet *fleet, const Group *group)
{
    int64_t total = 0, timed = 0, left = 0, running = 0;
    COHORT_FOREACH (cohort, fleet) {
        const FleetNode *first = cohort_first(cohort);
        for (const FleetNode *node = belongs_to(first, group) ? first : NULL; node; node = cohort_next(node)) {
            bool updated = fleet_node_is_updated(node) && !node->slot.held;
            int64_t duration = updated && node->slot.since ? MAX(0, node->slot.time - node->slot.since) : 0;
            total += duration;
            timed += duration > 0;
            left += !updated && fleet_node_is_adopted(node);
            running += node->slot.held;
        }
    }
    return timed && running ? total / timed * ((left + running - 1) / running) : 0;
}

static const char *state_of(const Group *group, const Summary *summary, bool unrendered)
{
    return unrendered                                               ? "RenderDegraded"
           : summary->failed                                        ? "Degraded"
           : group->paused                                          ? "Paused"
           : group->rollback                                        ? "RolledBack"
           : !group->target                                         ? "Rendering"
           : summary->strays                                        ? "UnknownNode"
           : summary->missing                                       ? "CardMissing"
           : !summary->total                                        ? "Empty"
           : summary->updated == summary->total                     ? "Updated"
           : summary->updated + summary->outdated == summary->total ? "Outdated"
           : summary->blocked && !summary->updating                 ? "Blocked"
                                                                    : "Updating";
}

static char *describe_rollback(const Group *pool)
{
    return g_strdup_printf("rolled back, so later edits wait; refitctl rollback --lift %s ends that",
                           pool->object.name);
}

static OverviewGroup *entry_new(Kind kind, const Object *object)
{
    OverviewGroup *entry = record_new(&GROUP_RECORD);
    entry->id = input_name(kind, object->key);
    entry->name = g_strdup(object->name);
    entry->namespace = g_strdup(object->namespace);
    return entry;
}

static void add_inputs(OverviewGroup *entry, const Fleet *fleet, Kind kind, const Group *group)
{
    g_autoptr(GHashTable) inputs = inputs_of(fleet, kind, group);
    MAP_FOREACH (const Object, name, object, inputs)
        g_ptr_array_add(entry->inputs, g_strdup(name));
    JSON_FOREACH (source, json_at(group->json, "status", "configuration", "source")) {
        bool is_host_config = str_equal(json_string_at(source, "kind"), RESOURCE_HOST_CONFIG.kind);
        g_autofree char *name =
            input_name(is_host_config ? KIND_HOST_CONFIG : KIND_MACHINE_CONFIG, json_string_at(source, "name"));
        if (!table_get(inputs, name))
            g_ptr_array_add(entry->earlier_inputs, g_steal_pointer(&name));
    }
}

static OverviewGroup *describe_group(const Usage *usage, const Writer *writer, Kind kind, const Group *group)
{
    const Fleet *fleet = usage->fleet;
    Summary summary = kind == KIND_POOL ? report_pool(fleet, usage, (const Pool *)group)
                                        : report_set(fleet, usage, (const DpuSet *)group);
    Json *degraded = object_condition(group->json, "RenderDegraded");
    bool unrendered = str_equal(json_string_at(degraded, "status"), "True");
    g_autoptr(Outlook) cards = kind == KIND_SET ? outlook_of_cards(&summary) : NULL;
    OverviewGroup *entry = entry_new(kind, &group->object);
    entry->target = g_strdup(group->target);
    entry->state =
        g_strdup(inputs_have_changed(fleet, kind, group) ? "Rendering" : state_of(group, &summary, unrendered));
    g_autofree char *doubt = restored_find_doubt(fleet, group);
    entry->note = unrendered        ? json_strdup_at(degraded, "message")
                  : doubt           ? g_steal_pointer(&doubt)
                  : group->rollback ? describe_rollback(group)
                  : cards           ? g_strdup(cards->message)
                                    : NULL;
    entry->images = json_strdup_at(object_condition(group->json, "ImagesInUse"), "message");
    entry->total = (int64_t)report_expected(&summary);
    entry->updated = (int64_t)summary.updated;
    entry->degraded = (int64_t)summary.degraded;
    entry->time_left = estimate(fleet, group);
    if (writer) {
        g_autoptr(Wait) problem = outlook_render_problem(fleet, writer, group);
        entry->outlook = outlook_of_group(usage, kind, group, &summary, problem);
        add_inputs(entry, fleet, kind, group);
    }
    return entry;
}

static OverviewGroup *describe_policy(const Usage *usage, const FleetPolicy *policy)
{
    OverviewGroup *entry = entry_new(KIND_POLICY, &policy->object);
    entry->outlook = outlook_of_policy(usage, policy, policy->rollout, policy->deletions, NULL);
    g_ptr_array_add(entry->inputs, g_strdup(entry->id));
    return entry;
}

static void add_versions(GHashTable *versions, const Fleet *fleet)
{
    for (Kind kind = 0; kind < KIND_COUNT; kind++)
        if (input_is_kind(kind))
            FLEET_FOREACH (const Object, object, fleet, kind)
                if (object->inputs)
                    g_hash_table_insert(versions, input_name(kind, object->key), input_version(kind, object));
}

Overview *overview_new(const Usage *usage, const Writer *writer)
{
    const Fleet *fleet = usage->fleet;
    Overview *overview = record_new(&OVERVIEW_RECORD);
    overview->format = OVERVIEW_FORMAT;
    overview->through_bmc = fleet->through_bmc;
    overview->zero_trust = fleet->zero_trust;
    GROUP_KIND_FOREACH (kind)
        MAP_FOREACH (const Group, key, group, fleet->objects[kind])
            g_ptr_array_add(kind == KIND_POOL ? overview->pools : overview->sets,
                            describe_group(usage, writer, kind, group));
    MAP_FOREACH (const FleetPolicy, name, policy, fleet->objects[KIND_POLICY])
        g_ptr_array_add(overview->policies, describe_policy(usage, policy));
    COHORT_FOREACH (cohort, fleet)
        add_rows(overview->rows, usage, cohort);
    add_unknown_nodes(overview->rows, fleet);
    g_ptr_array_sort(overview->rows, compare_by_first_string);
    overview->settled = writer && !fleet->unsettled;
    if (overview->settled)
        add_versions(overview->versions, fleet);
    return overview;
}

const OverviewGroup *overview_find(const Overview *overview, const char *id)
{
    const GPtrArray *const lists[] = {overview->pools, overview->sets, overview->policies};
    for (size_t i = 0; i < G_N_ELEMENTS(lists); i++)
        ARRAY_FOREACH (const OverviewGroup, group, lists[i])
            if (str_equal(group->id, id))
                return group;
    return NULL;
}
