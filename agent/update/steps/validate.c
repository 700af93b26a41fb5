/* SPDX-License-Identifier: Apache-2.0 */
/* Before the drain, each changed file goes through its program's validator. Only new faults stop an update. */
#include "agent/update/files/units.h"
#include "agent/update/steps/steps.h"
#include "agent/update/validate/includes.h"
#include "agent/update/validate/trial.h"
#include "common/util/log.h"
#include "common/util/text.h"

/* Line numbers, times and process ids differ from one run to the next. */
static char *without_digits(const char *line)
{
    GString *kept = g_string_new(NULL);
    for (const char *at = line; *at; at++)
        if (!g_ascii_isdigit(*at))
            g_string_append_c(kept, *at);
    return g_string_free(kept, false);
}

static bool names_a_change(const Plan *plan, const char *line)
{
    ARRAY_FOREACH (const Change, change, plan->changes) {
        const char *found =
            change->file && change->file->entry.kind != ENTRY_DIRECTORY ? strstr(line, change->file->path) : NULL;
        if (found && strchr(" :\"'", found[strlen(change->file->path)]))
            return true;
    }
    return false;
}

static bool has_news(const Trial *trial, const GPtrArray *complaints, const GPtrArray *earlier)
{
    /* A validator stops at the first bad file, so fixing that can bring another to light that the update does not
     * touch. */
    bool must_name_a_change = trial->together && earlier->len;
    g_autoptr(GPtrArray) unmatched = array_new(g_free);
    ARRAY_FOREACH (const char, line, earlier)
        g_ptr_array_add(unmatched, without_digits(line));
    ARRAY_FOREACH (const char, line, complaints) {
        g_autofree char *bare = without_digits(line);
        unsigned index = 0;
        if (g_ptr_array_find_with_equal_func(unmatched, bare, g_str_equal, &index))
            g_ptr_array_remove_index_fast(unmatched, index);
        else if (!must_name_a_change ||
                 (names_a_change(trial->plan, line) && !g_str_has_prefix(line, "In file included")))
            return true;
    }
    return false;
}

/* The second run, on the host's files, also shows a validator that is too old for its options. */
static bool judge(const Trial *trial, const char *changed, GError **error)
{
    const char *program = trial->validator->argv[0];
    g_autoptr(GPtrArray) complaints = trial_run(trial, true, error);
    if (!complaints || !complaints->len)
        return complaints != NULL;
    g_autoptr(GPtrArray) earlier = trial_run(trial, false, error);
    if (!earlier)
        return false;

    /* These lines can quote the file, and an error goes on to the Node. */
    const Runner *runner = &trial->plan->host->runner;
    ARRAY_FOREACH (const char, line, complaints)
        if (!runner_log_privately(runner, program, line))
            log_warning("%s: %s", program, line);
    g_autofree char *said = has_news(trial, complaints, earlier) ? text_join(complaints, "\n") : NULL;
    if (said) {
        runner_keep_failure(runner, program, said);
        return fail(error, ERROR_VALIDATION_FAILED,
                    "%s rejects the new %s; the host's %s has its output. Nothing was changed", program, changed,
                    runner_is_private(runner) ? runner->private_log : "journal");
    }
    log_warning("The change to %s is not the cause of what %s says, so it goes ahead.", changed, program);
    return true;
}

static bool check_owner(const Validator *validator, const Wanted *file, GError **error)
{
    const Entry *entry = &file->entry;
    bool trusted = (entry->uid == 0 || entry->uid == geteuid()) && !(entry->mode & 02) &&
                   (entry->gid == getegid() || !(entry->mode & 020));
    return !validator->needs_root_owner || entry->kind != ENTRY_FILE || trusted ||
           fail(error, ERROR_VALIDATION_FAILED,
                "%s would be ignored unless it belongs to root, and only root can write it. Nothing was changed",
                file->path);
}

/* The unit's file, if PATH is that or one of its drop-ins. NULL if the host will not have the unit. */
static char *unit_path(Plan *plan, const char *path)
{
    g_autofree char *unit = g_str_has_suffix(path, ".conf")
                                ? g_strndup(path, (size_t)(strrchr(path, '/') - path) - strlen(".d"))
                                : g_strdup(path);
    g_autofree char *text = units_read(plan->tree, strrchr(unit, '/') + 1, NULL);
    return text || trial_is_unit_family(strrchr(unit, '/') + 1) ? g_steal_pointer(&unit) : NULL;
}

/* A changed file that has its meaning only from an include, and so can be checked only together with the rest. */
static const char *find_included_change(Plan *plan, const Validator *validator)
{
    if (!validator->main || policy_ignores_health(plan->policy, validator->main) ||
        !runner_can_run(&plan->host->runner, validator->argv[0]))
        return NULL;
    g_autoptr(GHashTable) included = includes_of_main(plan->tree, validator);
    ARRAY_FOREACH (const Change, change, plan->changes) {
        const Wanted *file = change->file;
        if (file && !file->leaving && (file->entry.kind == ENTRY_FILE || file->entry.kind == ENTRY_SYMLINK) &&
            g_hash_table_contains(included, file->path) && !policy_ignores_health(plan->policy, file->path))
            return file->path;
    }
    return NULL;
}

static bool run_validator(Trial trial, GError **error)
{
    Plan *plan = trial.plan;
    const Validator *validator = trial.validator;
    g_autoptr(GRegex) paths = g_regex_new(validator->paths, G_REGEX_RAW, 0, NULL);
    g_autoptr(GHashTable) seen = table_new(NULL);
    const char *changed = NULL;
    ARRAY_FOREACH (const Change, change, plan->changes) {
        const Wanted *file = change->file;
        /* What the host had before Refit may always come back. */
        if (!file || file->leaving || !g_regex_match(paths, file->path, 0, NULL) ||
            policy_ignores_health(plan->policy, file->path) ||
            (file->entry.kind != ENTRY_FILE && (file->entry.kind != ENTRY_SYMLINK || validator->checks_units)))
            continue;
        if (!validator->check && !runner_can_run(&plan->host->runner, validator->argv[0]))
            return true;

        g_autofree char *path = validator->checks_units ? unit_path(plan, file->path) : g_strdup(file->path);
        if (!path || policy_ignores_health(plan->policy, strrchr(path, '/') + 1) ||
            !g_hash_table_add(seen, g_strdup(path)))
            continue;
        changed = changed ?: file->path;
        trial.path = path;
        /* Alone first: a validator stops at the first bad file, and that must not hide a fault in this one. */
        if (!check_owner(validator, file, error) ||
            (!validator->only_together &&
             !judge(&trial, validator->checks_units ? strrchr(path, '/') + 1 : path, error)))
            return false;
    }
    changed = changed ?: find_included_change(plan, validator);
    trial.path = validator->main ?: changed;
    trial.together = true;
    return !changed || !validator->directory || judge(&trial, changed, error);
}

static bool stage(Plan *plan, const char *generation, Barrier *barrier, GError **error)
{
    /* An earlier config has run here before, and going back to it is what an operator does when in trouble. */
    if (plan->purpose == PLAN_APPLY || plan->target->rolls_back)
        return true;
    g_autofree char *directory = store_generation_path(generation);
    g_autofree char *scratch = g_build_filename(directory, "validate", NULL);
    for (const Validator *validator = VALIDATORS; validator->paths; validator++)
        if (!run_validator((Trial){plan, validator, scratch}, error))
            return false;
    return true;
}

static bool plan_nothing(Plan *plan, GError **error)
{
    return true;
}

const Step STEP_VALIDATE = {.name = "validate", .plan = plan_nothing, .stage = stage};
