/* SPDX-License-Identifier: Apache-2.0 */
#include "agent/update/takeover.h"
#include "common/protocol/node.h"
#include "common/util/text.h"
#include "coordinator/render/taken_back.h"
#include "ctl/cluster/cluster.h"
#include "ctl/host/local.h"
#include "ctl/output/output.h"

static const Option OPTION_LIFT = {"lift", "End a pool's rollback, so that it gets what its configs say"};

static Facets *read_target(Cluster *cluster, const char *name, GError **error)
{
    g_autoptr(Json) target =
        kube_call(cluster->kube, (KubeRequest){.resource = &RESOURCE_MACHINE_CONFIG, .name = name}, error);
    return (target ? facets_new(json_at(target, "spec"), error) : NULL)
               ?: fail_prefix_null(error, "cannot read MachineConfig %s: ", name);
}

/* The newest earlier target that this rollback has not stepped back from already. It is borrowed from HISTORY. */
static const char *previous_of(const Group *pool, Json *history)
{
    const char *previous = NULL;
    JSON_FOREACH (item, history) {
        const char *name = json_as_string(item);
        bool is_left = str_equal(name, pool->target) || str_equal(name, json_string_at(pool->rollback, "from")) ||
                       json_find(json_at(pool->rollback, "changes"), "target", name);
        previous = text_is_object_name(name) && !is_left ? name : previous;
    }
    return previous;
}

/* ROLLBACK may be NULL. */
static bool set_rollback(Cluster *cluster, const Group *pool, Json *rollback, GError **error)
{
    Json *patch = resource_new_patch(NULL);
    resource_annotate(patch, ANNOTATION_ROLLBACK, rollback ? json_format(rollback) : NULL);
    return cluster_patch(cluster, KIND_POOL, NULL, pool->object.name, patch, error);
}

static void print_rollback(const Group *group, const char *previous, Json *changes)
{
    const char *pool = group->object.name;
    g_autofree char *names = taken_back_list_parts(changes);
    print_line("Pool %s goes back to %s%s%s.", pool, previous, *names ? ", which takes back: " : "", names);
    if (group->paused)
        print_line("It is paused, so no node goes back until: refitctl resume %s", pool);
    print_line("Other edits wait until that change is edited, or until: refitctl rollback --lift %s", pool);
}

static bool step_back(const Ctl *ctl, Cluster *cluster, const Group *pool, GError **error)
{
    g_autoptr(Json) history = json_parse(resource_annotation(pool->json, ANNOTATION_HISTORY), NULL);
    const char *previous = pool->target ? previous_of(pool, history) : NULL;
    if (!previous)
        return fail(error, ERROR_NOT_FOUND,
                    "pool %s has had no other target than %s; correct its configs instead, or take their entries out",
                    pool->object.name, pool->target ?: "none");
    if (str_equal(previous, json_string_at(pool->rollback, "to"))) {
        if (ctl->json)
            return print_json(json_ref(pool->rollback));
        print_line("Pool %s is on its way back to %s already.", pool->object.name, previous);
        return true;
    }
    const char *from = json_string_at(pool->rollback, "from") ?: pool->target;
    g_autoptr(Facets) left = read_target(cluster, pool->target, error);
    g_autoptr(Facets) reached = left ? read_target(cluster, previous, error) : NULL;
    g_autoptr(Facets) inputs = reached ? read_target(cluster, from, error) : NULL;
    if (!inputs)
        return false;

    Json *change = taken_back_describe(pool->target, left, reached, inputs);
    Json *changes = json_list();
    JSON_FOREACH (earlier, json_at(pool->rollback, "changes"))
        json_append(changes, json_ref(earlier));
    json_append(changes, change);
    g_autoptr(Json) rollback = json_of("from", json_text(from), "to", json_text(previous), "changes", changes);
    if (!set_rollback(cluster, pool, rollback, error))
        return false;
    if (ctl->json)
        return print_json(json_ref(rollback));
    print_rollback(pool, previous, changes);
    return true;
}

static bool roll_pool_back(const Ctl *ctl, GError **error)
{
    g_autoptr(Cluster) cluster = cluster_open(ctl, READ_SUBJECT, error);
    const Group *pool =
        cluster ? fleet_get(cluster->fleet, KIND_POOL, NULL, cluster_bare_name(ctl->arguments[0])) : NULL;
    if (!pool)
        return cluster && fail(error, ERROR_NOT_FOUND, "there is no pool %s", ctl->arguments[0]);
    cluster_freeze(cluster);
    if (!ctl_flag(ctl, &OPTION_LIFT))
        return step_back(ctl, cluster, pool, error);

    bool was_held = resource_annotation(pool->json, ANNOTATION_ROLLBACK) != NULL;
    if (was_held && !set_rollback(cluster, pool, NULL, error))
        return false;
    if (ctl->json)
        return print_json(json_of("lifted", json_flag(was_held)));
    print_line("Pool %s %s.", pool->object.name, was_held ? "gets what its configs say again" : "is not rolled back");
    return true;
}

/* Before the first config there was none, and going back there restores every original. */
static Target *previous_target(const Update *update, GError **error)
{
    const Journal *journal = update->journal;
    const HistoryEntry *previous = journal_previous(journal);
    if (previous)
        return target_load(update->host->root, previous->generation.id ?: "", error);
    if (!journal->current.id || journal->history->len >= JOURNAL_HISTORY || takeover_applies(update->host->root))
        return fail_null(error, ERROR_NOT_FOUND, "this host has no earlier config on record");
    Target *target = target_new(CONFIG_ADOPTED, CONFIG_ADOPTED);
    target->spec = json_map();
    return target;
}

static bool command_rollback(const Ctl *ctl, GError **error)
{
    if (ctl->arguments[0])
        return roll_pool_back(ctl, error);
    if (ctl_flag(ctl, &OPTION_LIFT))
        ctl_usage_error("--lift needs the name of a pool");

    g_autoptr(Journal) before = journal_load(ctl->host->root, error);
    g_autoptr(Update) update = before ? local_open(ctl, NULL, error) : NULL;
    if (!update || !update_give_up(update, error))
        return false;
    if (before->transaction.phase > PHASE_PREPARED && !update->journal->transaction.phase &&
        str_equal(before->current.id, update->journal->current.id)) {
        if (ctl->json)
            return print_json(json_of("tookBack", json_text(before->transaction.generation.target)));
        print_line("Took back %s, which had not been committed.", before->transaction.generation.target);
        return true;
    }

    g_autoptr(Target) target = previous_target(update, error);
    if (!target)
        return false;
    /* Cards cannot be rolled back. */
    str_take(&target->name, target_name(target->config, target->values, NULL));
    record_set_text(&target->dpus, NULL);
    g_hash_table_remove_all(target->cards);
    g_hash_table_remove_all(target->installed);
    target->repairs = target->catches_up = false;
    target->rolls_back = !g_str_has_prefix(update->journal->current.config, "rendered-local-");
    return local_apply(ctl, update, target, error);
}

const CtlCommand COMMAND_ROLLBACK = {
    .name = "rollback",
    .arguments = "[POOL]",
    .most = 1,
    .summary = "Return this host, or a pool, to its previous config",
    .details = "A pool stays there until the change that was taken back is edited, or the rollback is lifted.",
    .examples = STRV("refitctl rollback worker", "refitctl rollback --lift worker", "refitctl rollback --reboot"),
    .options = OPTIONS(&OPTION_LIFT, &OPTION_REBOOT),
    .survives_invalid_settings = true,
    .run = command_rollback,
};
