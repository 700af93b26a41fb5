/* SPDX-License-Identifier: Apache-2.0 */
#include <stdio.h>

#include "common/config/render.h"
#include "common/kube/manifest.h"
#include "common/util/digest.h"
#include "common/util/log.h"
#include "common/util/text.h"
#include "ctl/host/local.h"
#include "ctl/host/local_plan.h"
#include "ctl/host/local_values.h"
#include "ctl/output/output.h"

const Option OPTION_REBOOT = {"reboot", "Reboot this host if the change needs it"};

static bool collect(const GPtrArray *manifests, const Resource *resource, GPtrArray *objects, GError **error)
{
    g_autoptr(GPtrArray) selected = manifest_select(manifests, resource, error);
    ARRAY_FOREACH (const Manifest, manifest, selected)
        g_ptr_array_add(objects, manifest->object);
    return selected != NULL;
}

/* A single policy is taken to be meant, whatever it selects. */
static Json *choose_policy(const GPtrArray *policies, const Labels *labels)
{
    g_autoptr(Json) list = json_list();
    ARRAY_FOREACH (Json, policy, policies)
        json_append(list, json_ref(policy));
    return json_ref(policies->len == 1 ? policies->pdata[0] : policy_choose(list, labels));
}

/* MERGED with its blanks filled in. */
static Config *fill(const Config *merged, const LocalValues *values, GError **error)
{
    g_autoptr(Json) spec = json_copy(merged->spec);
    g_autoptr(GPtrArray) blanks = blanks_find(spec, error);
    ARRAY_FOREACH (const Blank, blank, blanks)
        if (!local_values_fill(values, blank, error))
            return NULL;
    return blanks ? config_new(spec, error) : NULL;
}

/* A config's name is public, so it must not be derived from DIGEST, which covers secret values. This gives the name
 * that the config has had on this host, or a new one. */
static char *name_with_secrets(const Ctl *ctl, const Config *merged, const char *digest, GError **error)
{
    g_autoptr(Journal) journal = journal_load(ctl->host->root, error);
    if (!journal)
        return NULL;
    g_autoptr(GPtrArray) generations = g_ptr_array_new();
    g_ptr_array_add(generations, &journal->transaction.generation);
    g_ptr_array_add(generations, &journal->current);
    ARRAY_FOREACH (HistoryEntry, entry, journal->history)
        g_ptr_array_add(generations, &entry->generation);

    g_autoptr(Digest) fresh = digest_new(EVP_sha256());
    g_autofree char *without_values = config_digest(merged);
    digest_add_text(fresh, without_values);
    ARRAY_FOREACH (const Generation, generation, generations) {
        if (str_equal(generation->digest, digest) && g_str_has_prefix(generation->config ?: "", "rendered-local-"))
            return g_strdup(generation->config);
        digest_add_text(fresh, generation->id);
    }
    g_autofree char *hex = digest_finish(fresh);
    return g_strdup_printf("rendered-local-%.32s", hex);
}

Target *local_target(const Ctl *ctl, GError **error)
{
    g_autoptr(GPtrArray) manifests = manifest_load_all(ctl->arguments, error);
    g_autoptr(GPtrArray) configs = g_ptr_array_new();
    g_autoptr(GPtrArray) policies = g_ptr_array_new();
    if (!manifests || !collect(manifests, &RESOURCE_MACHINE_CONFIG, configs, error) ||
        !collect(manifests, &RESOURCE_HOST_CONFIG, configs, error) ||
        !collect(manifests, &RESOURCE_POLICY, policies, error))
        return NULL;
    if (!configs->len)
        return fail_null(
            error, ERROR_INVALID_MANIFEST,
            "the files hold no MachineConfig or HostConfig; to take every config away, give one with an empty spec");
    ARRAY_FOREACH (const Manifest, manifest, manifests) {
        if (manifest_is(manifest, &RESOURCE_DPU_SET))
            log_warning("DPUSet %s needs a cluster; on one host, use refitctl dpu install",
                        resource_name(manifest->object));
        if (manifest_is(manifest, &RESOURCE_POOL))
            log_warning("MachineConfigPool %s selects nothing here; on one host, every config in the files counts",
                        resource_name(manifest->object));
    }

    g_autoptr(Config) merged = render_config(configs, error);
    if (!merged || !config_check_supported(merged, error))
        return NULL;
    ARRAY_FOREACH (const char, warning, merged->warnings)
        log_warning("%s", warning);
    g_autoptr(LocalValues) values = local_values_new(ctl, merged->blank ? manifests : NULL, error);
    g_autoptr(Config) config = !values ? NULL : merged->blank ? fill(merged, values, error) : g_steal_pointer(&merged);
    if (!config)
        return NULL;
    g_autofree char *digest = config_digest(config);
    g_autofree char *name =
        config->secret ? name_with_secrets(ctl, merged, digest, error) : render_name("local", digest);
    if (!name)
        return NULL;
    Target *target = target_new(name, name);
    target->spec = json_ref(config->spec);
    target->digest = g_steal_pointer(&digest);
    target->policy = choose_policy(policies, values->labels);
    target->repairs = true;
    return target;
}

static bool waits_for_reboot(const Update *update, const Target *target)
{
    const Transaction *transaction = &update->journal->transaction;
    return transaction->phase == PHASE_REBOOTING && !transaction->error && target &&
           str_equal(transaction->generation.target, target->name);
}

Update *local_open(const Ctl *ctl, const Target *target, GError **error)
{
    g_autoptr(Update) update = update_open(ctl->host, false, error);
    if (!update || !update_resume(update, error))
        return NULL;
    if (!waits_for_reboot(update, target) && !update_withdraw(update, error))
        return NULL;
    update_tidy(update);
    return g_steal_pointer(&update);
}

/* The notices of PLAN, and those that the update has added since. */
static const GPtrArray *notices_of_run(const Journal *journal, const Plan *plan)
{
    const HistoryEntry *last = array_element(journal->history, journal->history->len - 1);
    bool ended = str_equal(journal->current.retry, plan->target->retry) ||
                 str_equal(journal->failure.retry, plan->target->retry);
    return journal->transaction.phase ? journal->transaction.notices : ended && last ? last->notices : NULL;
}

/* If the only thing left to do is an entry that cannot be put in effect, the apply fails as it did the first time. */
static bool check_nothing_is_blocked(const Plan *plan, GError **error)
{
    ARRAY_FOREACH (const Difference, difference,
                   plan->scope->same_config && !plan->changes->len ? plan->scope->left_alone : NULL)
        if (difference->kind == DIFFERENCE_OBSTACLE)
            return fail(error, difference->code, "%s", difference->how);
    return true;
}

static bool print_outcome(const Ctl *ctl, const Update *update, const Plan *plan, GError **error)
{
    const Journal *journal = update->journal;
    const Transaction *transaction = &journal->transaction;
    bool failed_before = !str_equal(journal->failure.target, update->target ? update->target->name : NULL);
    const GError *failure = transaction->phase ? transaction->error : failed_before ? NULL : journal->failure.error;
    bool due = transaction->phase == PHASE_REBOOTING ||
               (!failure && plan && plan->actions.reboot && !ctl_flag(ctl, &OPTION_REBOOT));
    const GPtrArray *notices = plan ? notices_of_run(journal, plan) : NULL;
    ARRAY_FOREACH (const char, notice, ctl->json ? NULL : notices)
        if (!array_has_string(plan->notices, notice))
            print_line("%-7s %s", "note", notice);
    if (ctl->json) {
        Json *result = plan ? local_plan_to_json(plan) : json_map();
        ARRAY_FOREACH (const char, notice, notices)
            json_add_once(json_at(result, "notices"), notice);
        json_set(result, "applied", json_flag(!failure));
        json_set(result, "rebootDue", json_flag(due));
        print_json(result);
    } else if (!failure && due) {
        /* A run with a plan has just logged its wait. */
        g_autofree char *waiting = plan ? NULL : wait_to_text(transaction->waiting);
        bool requested = transaction->phase && !transaction->waiting;
        print_line("Applied. A reboot is due%s%s.",
                   waiting     ? "; "
                   : requested ? ", and has been requested"
                               : "",
                   waiting ?: "");
    } else if (!failure && plan && plan->changes->len) {
        print_line("Applied.");
    }
    if (!failure)
        return true;
    bool has_cards = plan && table_size(plan->cards);
    return fail(error, error_code(failure), "%s%s %s", failure->message, text_full_stop(failure->message),
                transaction->phase        ? "The rollback needs a reboot."
                : journal->failure.broken ? "The host is not back to health."
                : has_cards               ? "The update was rolled back. What was already written to a card stays."
                                          : "The update was rolled back.");
}

bool local_apply(const Ctl *ctl, Update *update, Target *target, GError **error)
{
    if (waits_for_reboot(update, target)) {
        update->journal->transaction.may_reboot |= ctl_flag(ctl, &OPTION_REBOOT);
        if (!update_resume(update, error))
            return false;
        if (update->journal->transaction.phase)
            return print_outcome(ctl, update, NULL, error);
    }

    /* Each run is an operator's own decision, and starts the count of reboots anew. */
    str_take(&target->retry, text_random_token());
    g_autoptr(Plan) plan = update_plan(update, target, PLAN_PREPARE, error);
    if (plan && !check_nothing_is_blocked(plan, error))
        return false;
    if (plan && !ctl->json) {
        local_print_plan(plan, false);
        (void)fflush(stdout);
    }
    bool ran = plan && update_start(update, plan, GRANT_DRAINED, ctl_flag(ctl, &OPTION_REBOOT), error);
    update_tidy(update);
    return ran && print_outcome(ctl, update, plan, error);
}
