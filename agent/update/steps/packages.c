/* SPDX-License-Identifier: Apache-2.0 */
/* packages, kernel.package, upgrade, extensions and kernelType, as one set of changes to the host's packages. */
#include "agent/update/steps/packages.h"

#include "agent/update/boot/kernels.h"
#include "agent/update/boot/loaders.h"
#include "agent/update/kernel/early.h"
#include "agent/update/os/ostree.h"
#include "agent/update/packages/apply.h"
#include "agent/update/packages/first_release.h"
#include "agent/update/packages/managers.h"
#include "agent/update/packages/snapshot.h"
#include "agent/update/steps/kernel_choice.h"
#include "agent/update/steps/package_actions.h"
#include "agent/update/steps/package_wishes.h"
#include "agent/update/steps/steps.h"
#include "agent/update/store/generation.h"
#include "agent/update/store/notices.h"

typedef struct {
    PackageSet *set;   /* NULL if only the kernel type changes */
    char *kernel_type; /* if that changes */
    FirstReleaseWork first;
} Work;

static const RecordField work_fields[] = {
    RECORD_FIELD(Work, set, "set", OPTIONAL, &PACKAGE_SET_RECORD),
    RECORD_FIELD(Work, kernel_type, "kernelType", STRING),
    RECORD_FIELD(Work, first.manager, "manager", STRING),
    RECORD_FIELD(Work, first.install, "install", STRINGS),
    RECORD_FIELD(Work, first.remove, "remove", STRINGS),
    RECORD_FIELD(Work, first.added, "added", STRINGS),
    {0},
};
static const RecordType WORK_RECORD = {sizeof(Work), work_fields};

PackageSet *packages_planned(const Plan *plan)
{
    const Work *work = plan_find_work(plan, &STEP_PACKAGES);
    return work ? work->set : NULL;
}

/* A check for drift and an observing agent must not use the network, so they name only what the entries ask for. */
static PackageSet *list_unresolved(const Packager *packager, const PackageGoal *goal, GHashTable *installed)
{
    PackageSet *set = record_new(&PACKAGE_SET_RECORD);
    set->manager = g_strdup(packager->manager->name);
    ARRAY_FOREACH (const PackageWish, wish, goal->request.wishes) {
        const InstalledPackage *package = installed_get(installed, wish->name);
        package_change_add(set->changes, wish->name, package ? package->versions->pdata[0] : NULL,
                           wish->absent ? NULL : wish->version ?: "in any version")
            ->cause = g_strdup(wish->cause);
    }
    ARRAY_FOREACH (const char, name, goal->leaving)
        package_change_add(set->changes, name, installed_get(installed, name)->versions->pdata[0], NULL);
    if (goal->request.upgrades)
        package_change_add(set->changes, "upgrades", NULL, goal->software->revision)->cause = g_strdup(CAUSE_UPGRADE);
    return set;
}

/* Sets PREPARED's set, or clears it if GOAL is empty. */
static bool find_changes(Plan *plan, const Packager *packager, PackageGoal *goal, GHashTable *installed,
                         Prepared *prepared, GError **error)
{
    bool is_empty = !goal->request.wishes->len && !goal->leaving->len && !goal->request.upgrades;
    if (is_empty || plan->purpose == PLAN_LOOK) {
        g_clear_pointer(&prepared->set, record_free);
        if (!is_empty)
            prepared->set = plan->target->repairs
                                ? packages_preview(packager, goal, installed, package_actions_need_contents, plan,
                                                   plan->notices, error)
                                : list_unresolved(packager, goal, installed);
        return is_empty || prepared->set;
    }

    bool fetched = false;
    /* If someone has changed a package during the drain, the versions on offer are still those from before it. */
    goal->request.refreshes = plan->purpose != PLAN_APPLY || !prepared->set;
    if (!prepared_renew(prepared, packager, goal, installed, &fetched, error))
        return false;
    plan->fetched |= fetched;
    ARRAY_FOREACH (const char, notice, prepared->notices)
        notices_add(plan->notices, "%s", notice);
    return true;
}

/* Only a kernel is installed beside its other versions. One that came as a mere dependency would boot untried. */
static bool check_second_kernel(const Plan *plan, const PackageSet *set, GHashTable *installed, GError **error)
{
    const Software *software = plan->config->software;
    ARRAY_FOREACH (const PackageChange, change,
                   software && (software->kernel || software->revision) ? NULL : set->changes)
        if (!change->from && installed_get(installed, change->name))
            return fail(error, ERROR_PACKAGE_CONFLICT,
                        "the update would bring another version of %s; upgrade the kernel first", change->name);
    return true;
}

static void plan_kernel_type(Plan *plan, const char *type, GPtrArray *old_kernel)
{
    const Root *root = plan->host->root;
    const PackagesState *previous = plan_previous(plan, &STEP_PACKAGES);
    PackagesState *state = plan_state(plan, &STEP_PACKAGES);
    bool changes = (previous->kernel_type && !str_equal(previous->kernel_type, type)) ||
                   (!kernels_type_runs(root, type) && scope_may_change(plan->scope, DIFFERENCE_DRIFT, CAUSE_KERNEL_TYPE,
                                                                       "the kernel type", "another one runs"));
    /* A kernel type that the host had by itself is not taken away again. */
    state->kernel_type = changes || previous->kernel_type ? g_strdup(plan->config->kernel_type) : NULL;
    if (!changes)
        return;

    Work *work = plan_work(plan, &STEP_PACKAGES);
    work->kernel_type = g_strdup(type);
    /* Another boot loader would go on booting the old kernel for as long as it is there. */
    ARRAY_FOREACH (PackageChange, change, loaders_find(root) && work->set ? work->set->changes : NULL)
        change->late = !change->to && array_has_string(old_kernel, change->name);
}

/* An entry that leaves takes along only a package that Refit has installed for it. */
static void note_entries_that_left(Plan *plan)
{
    const PackagesState *previous = plan_previous(plan, &STEP_PACKAGES);
    MAP_FOREACH (const KeptCopy, name, copy, previous->copies)
        if (!software_find(plan->config->software, name) && !table_get(previous->installed, name) &&
            !plan->scope->same_config && software_find(scope_previous(plan->scope)->software, name))
            notices_add(
                plan->notices,
                "The entry for %s has left the config, and the package stays as it is. Before that entry it was at %s.",
                name, copy->version);
}

/* `kernel` and `upgrade` own nothing that could go back. */
static void note_what_stays(Plan *plan)
{
    const PackagesState *previous = plan_previous(plan, &STEP_PACKAGES);
    const char *revision = plan->config->software ? plan->config->software->revision : NULL;
    if (!previous->revisions->len || !scope_entry_changed(plan->scope, CAUSE_UPGRADE))
        return;
    if (!revision)
        notices_add(plan->notices, "upgrade has left the config, and the packages stay as they are.");
    else if (array_has_string(previous->revisions, revision))
        notices_add(plan->notices, "This host has had upgrade.revision %s, so that changes no package.", revision);
}

/* While someone else runs the manager the list is in flux, so a plan that may act on it waits for that to end. */
static GHashTable *list_settled(const Wishes *wishes, GError **error)
{
    const Packager *packager = wishes->packager;
    g_autoptr(GHashTable) installed = packager->manager->list_installed(packager, error);
    bool may_act = installed && wishes->plan->purpose != PLAN_LOOK && wishes_may_differ(wishes, installed);
    g_autofree char *user = may_act ? packager->manager->find_user(packager) : NULL;
    if (!user)
        return g_steal_pointer(&installed);
    return packager_await(packager, error) ? packager->manager->list_installed(packager, error) : NULL;
}

static bool plan_changes(Plan *plan, const Packager *packager, GPtrArray *old_kernel, GError **error)
{
    g_autoptr(GPtrArray) wanted = package_wishes_new();
    Wishes wishes = {plan, packager, plan_previous(plan, &STEP_PACKAGES), wanted};
    g_autoptr(GHashTable) installed = wishes_list(&wishes, error) ? list_settled(&wishes, error) : NULL;
    if (!installed)
        return false;

    g_autoptr(GHashTable) untouched = installed_new();
    g_autoptr(Prepared) prepared = prepared_load(plan->host->root, plan->purpose == PLAN_LOOK ? untouched : installed);
    g_autoptr(GPtrArray) asked = package_wishes_new();
    g_autoptr(GPtrArray) frozen = g_ptr_array_new();
    g_autoptr(GPtrArray) leaving = array_new(g_free);
    g_autoptr(GPtrArray) copies = package_wishes_new();
    PackageGoal goal = {
        {.wishes = asked, .frozen = frozen, .copies = copies, .tree = plan->tree}, leaving, plan->config->software};
    goal.add_wishes = kernel_scan_wish_headers;
    if (!wishes_make_goal(&wishes, installed, &goal, old_kernel, error))
        return false;
    kernel_choice_spare(plan, packager, leaving, old_kernel);
    if (!find_changes(plan, packager, &goal, installed, prepared, error))
        return false;
    package_state_fill(plan_state(plan, &STEP_PACKAGES),
                       &(PackageUpdate){wishes.previous, plan->config->software, wanted, installed, prepared->set});
    if (!prepared->set || !prepared->set->changes->len)
        return true;

    Work *work = plan_work(plan, &STEP_PACKAGES);
    work->set = g_steal_pointer(&prepared->set);
    package_actions_add(plan, work->set);
    return check_second_kernel(plan, work->set, installed, error);
}

/* FIELD and KERNEL_TYPE say what the config asks for. With neither, extensions are leaving it. */
static bool refuse_without_manager(const char *field, const char *kernel_type, GError **error)
{
    const char *first = field ?: kernel_type ? "kernelType" : "extensions";
    return fail(error, ERROR_UNSUPPORTED, "%s%s: this host has no apt or dnf that Refit may run", first,
                field && kernel_type ? " and kernelType" : "");
}

static bool plan_packages(Plan *plan, GError **error)
{
    const Config *config = plan->config;
    const PackagesState *previous = plan_previous(plan, &STEP_PACKAGES);
    const char *type = config->kernel_type ?: (previous->kernel_type ? KERNELS_DEFAULT_TYPE : NULL);
    const char *field = config->software ? software_first_field(config->software->json) : NULL;
    bool is_image =
        (field || config->extensions || type || table_size(previous->installed)) && ostree_is_booted(plan->host->root);
    if (is_image && field)
        return fail(error, ERROR_UNSUPPORTED,
                    "spec.%s: this host's packages come from its image; use osImageURL, extensions or kernelType",
                    field);
    note_entries_that_left(plan);
    note_what_stays(plan);
    /* On an image-based host the others are part of the deployment; see os_layers.h. */
    if (is_image || (!field && !config->extensions && !type && !table_size(previous->installed))) {
        package_state_fill(plan_state(plan, &STEP_PACKAGES), &(PackageUpdate){.previous = previous});
        return true;
    }

    Packager packager;
    if (!packager_open(&packager, plan->host, NULL))
        return refuse_without_manager(field ?: config->extensions ? "extensions" : NULL, type, error);
    g_autoptr(GPtrArray) old_kernel = array_new(g_free);
    if (!kernel_choice_check_type(plan, error) || !plan_changes(plan, &packager, old_kernel, error))
        return false;
    if (type)
        plan_kernel_type(plan, type, old_kernel);
    return true;
}

/* Files that others write too, such as /etc/passwd, are left out: a package may have to change those. */
static void list_managed(Plan *plan, PackageSet *set)
{
    g_autoptr(GHashTable) configs = array_to_set(set->configs);
    g_ptr_array_set_size(set->managed, 0);
    g_ptr_array_set_size(set->switched, 0);
    ARRAY_FOREACH (const Wanted, wanted, plan->tree->sorted) {
        bool trusted = false;
        bool is_whole = wanted->claim && wanted->claim->owns == OWNS_WHOLE && !wanted->shared && !wanted->hard_link;
        if (wanted->entry.kind == ENTRY_DIRECTORY || !(is_whole || table_get(configs, wanted->path)) ||
            !tree_is_trusted(plan->tree, wanted->path, &trusted, NULL) || !trusted)
            continue;
        g_ptr_array_add(set->managed, g_strdup(wanted->path));
        if (wanted->differs)
            g_ptr_array_add(set->switched, g_strdup(wanted->path));
    }
}

static bool stage(Plan *plan, const char *generation, Barrier *barrier, GError **error)
{
    Work *work = plan_find_work(plan, &STEP_PACKAGES);
    if (!work || !work->set)
        return true;
    list_managed(plan, work->set);
    work->set->before_reboot = plan->actions.reboot;
    ARRAY_FOREACH (const PackageChange, change, work->set->changes)
        if (change->early)
            return prepared_replace_set(plan->host->root, work->set, error);
    return true;
}

/* After a reboot only that program can roll back, so a package that breaks it has to be found before. */
static bool check_agent_starts(const Runner *runner, GError **error)
{
    Command command = {.argv = STRV("refit-agent", "--version"), .timeout = MINUTE};
    g_autoptr(GError) cause = NULL;
    return !runner_can_run(runner, "refit-agent") || runner_run(runner, command, NULL, &cause) ||
           fail(error, ERROR_UNHEALTHY, "refit-agent does not start with the new packages: %s", cause->message);
}

static bool apply(StepContext context, GError **error)
{
    const Work *work = context.work;
    return !work->set ||
           (package_set_apply(context.host, work->set, error) && check_agent_starts(&context.host->runner, error));
}

static bool verify(StepContext context, GError **error)
{
    const Work *work = context.work;
    if (work->kernel_type && !kernels_type_runs(context.host->root, work->kernel_type))
        return fail(error, ERROR_NOT_IN_EFFECT, "the host came up with a kernel that is not of the type %s",
                    work->kernel_type);
    return work->set ? package_set_verify(context.host, work->set, error)
                     : first_release_verify(context.host, &work->first, error);
}

static bool commit(StepContext context, GError **error)
{
    const Work *work = context.work;
    return !work->set || package_set_apply_late(context.host, work->set, error);
}

static bool undo(StepContext context, GError **error)
{
    const Work *work = context.work;
    return work->set ? package_set_undo(context.host, work->set, context.notices, error)
                     : first_release_undo(context.host, &work->first, context.notices, error);
}

const char *packages_new_kernel_type(const Plan *plan)
{
    const Work *work = plan_find_work(plan, &STEP_PACKAGES);
    return work ? work->kernel_type : NULL;
}

bool packages_are_changed(const Root *root, const void *record)
{
    const Work *work = record;
    return work && work->set && snapshot_exists(root, work->set->id);
}

void packages_list_databases(const Plan *plan, GPtrArray *paths)
{
    Packager packager;
    if ((plan->config->software || plan->config->extensions) && packager_open(&packager, plan->host, NULL))
        STRV_FOREACH (path, packager.manager->databases)
            if (root_exists(plan->host->root, path))
                g_ptr_array_add(paths, g_strdup(path));
}

void packages_tidy(const Root *root, const Journal *journal)
{
    /* A kernel that was installed early still has to be undone from these. */
    if (journal->transaction.phase || !root_exists(root, STORE_PACKAGES) || early_exists(root))
        return;
    g_autoptr(GenerationRecord) record =
        journal->current.id ? generation_record_load(root, journal->current.id, NULL) : NULL;
    g_autoptr(PackagesState) state =
        record_from_json(&PACKAGES_STATE_RECORD, record ? record->state : NULL, ERROR_JOURNAL_DAMAGED, NULL);
    g_autoptr(GPtrArray) kept = g_ptr_array_new();
    MAP_FOREACH (const KeptCopy, name, copy, state ? state->copies : NULL)
        g_ptr_array_add(kept, copy->file);
    packages_prune(root, kept);
}

const Step STEP_PACKAGES = {.name = "packages",
                            .state_type = &PACKAGES_STATE_RECORD,
                            .work_type = &WORK_RECORD,
                            .plan = plan_packages,
                            .stage = stage,
                            .apply = apply,
                            .verify = verify,
                            .commit = commit,
                            .undo = undo};
