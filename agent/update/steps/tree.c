/* SPDX-License-Identifier: Apache-2.0 */
/* Everything on disk that the steps before it want: one diff, one stage, one switch. */
#include "agent/update/steps/tree.h"
#include "agent/update/files/stage.h"
#include "agent/update/files/units.h"
#include "agent/update/plan/disruption.h"
#include "agent/update/steps/steps.h"
#include "common/util/digest.h"

typedef struct {
    GPtrArray *changes;
} TreeWork;

static const RecordField state_fields[] = {
    RECORD_FIELD(TreeState, claims, "tree", MAP, &CLAIM_RECORD),
    RECORD_FIELD(TreeState, reading, "reading", INT),
    RECORD_FIELD(TreeState, read_earlier, "readEarlier", STRINGS),
    RECORD_FIELD(TreeState, downloads, "downloads", JSON),
    {0},
};
static const RecordType STATE_RECORD = {sizeof(TreeState), state_fields};

static const RecordField work_fields[] = {
    RECORD_FIELD(TreeWork, changes, RECORD_BARE, LIST, &STAGED_CHANGE_RECORD),
    {0},
};
static const RecordType WORK_RECORD = {sizeof(TreeWork), work_fields};

static const char *verb_for(const Wanted *wanted)
{
    if (wanted->entry.kind == ENTRY_ABSENT)
        return "remove";
    return wanted->leaving ? "restore" : wanted->live.kind == ENTRY_ABSENT ? "add" : "change";
}

static char *detail_for(const Wanted *wanted)
{
    g_autofree char *attributes = wanted_describe_attributes(wanted);
    if (!wanted->displaces)
        return g_steal_pointer(&attributes);
    return g_strconcat(attributes ?: "", attributes ? "; " : "",
                       wanted->shared ? "a copy goes to displaced/" : "someone else's change is displaced", NULL);
}

static void note_unit(Plan *plan, const Wanted *wanted)
{
    if (!wanted->cause || !g_str_has_prefix(wanted->cause, CAUSE_UNIT))
        return;
    const char *unit = wanted->cause + strlen(CAUSE_UNIT);
    g_ptr_array_add(plan->units, g_strdup(unit));

    /* Taking its file or a link to it away, or masking it, means that it is no longer expected to run. */
    bool is_dropin = g_str_has_suffix(wanted->path, ".conf");
    if (is_dropin || json_bool_at(plan->config->units_by_name, unit, "enabled") ||
        (wanted->entry.kind != ENTRY_ABSENT && !units_is_mask(plan->tree, wanted->path)))
        return;
    /* A link has the real name of an alias, and of a unit that Also= has reached. */
    g_ptr_array_add(plan->retired_units, g_strdup(unit));
    g_ptr_array_add(plan->retired_units, g_path_get_basename(wanted->path));
}

static bool plan_tree(Plan *plan, GError **error)
{
    TreeState *state = plan_state(plan, &STEP_TREE);
    if (!tree_diff(plan->tree, state->claims, error))
        return false;
    state->reading = CONFIG_READING;
    ARRAY_FOREACH (const Difference, difference, plan->scope->left_alone)
        if (difference->kind != DIFFERENCE_DRIFT && scope_was_read_earlier(plan->scope, difference->cause) &&
            !array_has_string(state->read_earlier, difference->cause))
            g_ptr_array_add(state->read_earlier, g_strdup(difference->cause));
    TABLE_FOREACH (const char, name, plan->downloads) {
        state->downloads = state->downloads ?: json_map();
        json_set(state->downloads, name, json_flag(true));
    }

    ARRAY_FOREACH (const Wanted, wanted, plan->tree->sorted) {
        if (!wanted->differs)
            continue;
        g_autofree char *rule = NULL;
        Actions *actions = wanted->cause ? disruption_for(plan, wanted, &rule) : NULL;
        Change *change = plan_add(plan, wanted->path, verb_for(wanted), rule, actions);
        change->file = wanted;
        change->detail = detail_for(wanted);
        note_unit(plan, wanted);
        plan_work(plan, &STEP_TREE);
    }
    return true;
}

static bool stage(Plan *plan, const char *generation, Barrier *barrier, GError **error)
{
    g_autoptr(GPtrArray) changes = array_new(record_free);
    if (!stage_tree(plan->tree, generation, barrier, changes, error))
        return false;
    if (changes->len)
        g_ptr_array_extend_and_steal(((TreeWork *)plan_work(plan, &STEP_TREE))->changes, g_steal_pointer(&changes));
    return true;
}

static Switch switch_of(StepContext context)
{
    return (Switch){context.host, ((const TreeWork *)context.work)->changes, context.notices, context.foreign_changes};
}

static bool apply(StepContext context, GError **error)
{
    return stage_apply(switch_of(context), error);
}

static bool verify(StepContext context, GError **error)
{
    return stage_verify(switch_of(context), error);
}

static bool commit(StepContext context, GError **error)
{
    return stage_commit(switch_of(context), error);
}

static bool undo(StepContext context, GError **error)
{
    return stage_undo(switch_of(context), error);
}

/* The first release recorded this path, but this one does not derive it from the config. The live file has to tell. */
static Claim *guess_claim(Tree *tree, const char *path, const Claim *stored)
{
    g_auto(Entry) live = {0};
    if (!tree_read_live(tree, path, &live, NULL))
        return record_copy(&CLAIM_RECORD, stored);
    /* A directory that is not root's is a home, or in one, and stays. */
    if (!stored->cause && (live.kind != ENTRY_DIRECTORY || live.uid != geteuid()))
        return NULL;
    Claim *claim = record_copy(&CLAIM_RECORD, stored);
    if (cause_is_path(stored->cause) || scope_is_blocked(tree->scope, stored->cause))
        return claim;
    claim->owns = stored->cause ? OWNS_WHOLE : OWNS_NOTHING;
    if (!stored->cause || (live.kind == ENTRY_SYMLINK && !stored->original))
        claim->written = summary_of(&live, live.content ? digest_of_bytes(EVP_sha256(), live.content) : NULL);
    return claim;
}

static Claim *complete_claim(Tree *replay, const char *path, const Claim *stored)
{
    Wanted *wanted = g_hash_table_lookup(replay->wanted, path);
    if (!wanted || !wanted->claim || !wanted->cause || !stored->cause || wanted->new_reading)
        return guess_claim(replay, path, stored);
    Claim *claim = record_copy(&CLAIM_RECORD, wanted_complete_claim(wanted));
    if (claim->owns != OWNS_PARTS)
        claim->original = g_strdup(stored->original);
    if (wanted->hard_link) {
        claim->hard_link = g_strdup(wanted->hard_link);
        claim->written.digest = g_strdup("");
    }
    return claim;
}

static void migrate(Plan *plan, Plan *replay)
{
    TreeState *previous = plan_previous(plan, &STEP_TREE);
    g_autoptr(GHashTable) stored = g_steal_pointer(&previous->claims);
    previous->claims = table_new(record_free);
    MAP_FOREACH (Claim, path, claim, stored) {
        Claim *complete = claim->owns == OWNS_UNKNOWN ? complete_claim(replay->tree, path, claim) : record_ref(claim);
        if (complete)
            g_hash_table_insert(previous->claims, g_strdup(path), complete);
    }
    g_hash_table_remove_all(replay->tree->claims);
}

const Step STEP_TREE = {.name = "tree",
                        .state_type = &STATE_RECORD,
                        .work_type = &WORK_RECORD,
                        .plan = plan_tree,
                        .stage = stage,
                        .apply = apply,
                        .verify = verify,
                        .commit = commit,
                        .undo = undo,
                        .migrate = migrate,
                        .on_disk_only = true};
