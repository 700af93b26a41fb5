/* SPDX-License-Identifier: Apache-2.0 */
/*
 * Kernels and their modules. The work has a part before the packages step and a part after it, so it is two steps with
 * one record. The second makes the plan, since it needs that of the packages.
 */
#include "agent/update/steps/kernel.h"

#include "agent/update/boot/kernels.h"
#include "agent/update/boot/loaders.h"
#include "agent/update/kernel/early.h"
#include "agent/update/os/ostree.h"
#include "agent/update/packages/apply.h"
#include "agent/update/packages/managers.h"
#include "agent/update/steps/kernel_choice.h"
#include "agent/update/steps/packages.h"
#include "agent/update/steps/steps.h"
#include "agent/update/store/notices.h"

typedef struct {
    KernelChange kernel;
    ModuleWork *modules;  /* or NULL */
    PackageSet *packages; /* those marked `early`, which the packages step does not undo; or NULL */
    bool before_drain;    /* they are installed before the drain; if not, the packages step installs them */
    bool adopted;         /* an earlier plan has installed them */
} Work;
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Work, record_free)

static const RecordField state_fields[] = {
    RECORD_FIELD(KernelState, package, "kernelPackage", STRING),
    RECORD_FIELD(KernelState, release, "kernelRelease", STRING),
    RECORD_FIELD(KernelState, last_good, "lastGoodKernel", STRING),
    {0},
};
static const RecordType STATE_RECORD = {sizeof(KernelState), state_fields};

static const RecordField work_fields[] = {
    RECORD_FIELD(Work, kernel, "kernel", STRUCT, &KERNEL_CHANGE_RECORD),
    RECORD_FIELD(Work, modules, "modules", OPTIONAL, &MODULE_WORK_RECORD),
    RECORD_FIELD(Work, packages, "packages", OPTIONAL, &PACKAGE_SET_RECORD),
    RECORD_FIELD(Work, before_drain, "beforeDrain", BOOL),
    {0},
};
static const RecordType WORK_RECORD = {sizeof(Work), work_fields};

static bool has_file(const Config *config, const char *path)
{
    ARRAY_FOREACH (const ConfigEntry, entry, config->entries)
        if (str_equal(entry->path, path) && !entry->keeps_content && !entry->seed)
            return true;
    return false;
}

/* EARLY work, which may be NULL, has changed the default kernel, so only its journal says what that was. */
static bool read_boot_loader(const Plan *plan, const KernelScan *scan, const Early *early, KernelChange *change,
                             GError **error)
{
    const Root *root = plan->host->root;
    const BootLoader *loader = loaders_find(root);
    array_add_copies(change->arriving, scan->arriving);
    change->fallback = g_strdup(scan->running);
    if (!loader)
        return true;
    change->loader = g_strdup(loader->name);
    change->spares_settings = has_file(plan->config, loader->kernel_settings);
    const KernelChoice *earlier = early ? &early->kernel.before : NULL;
    if (earlier)
        change->before = (KernelChoice){g_strdup(earlier->release), g_strdup(earlier->type), earlier->pinned};
    else if (!loader->read_choice(root, &change->before, error))
        return false;
    /* An offline root runs nothing, and someone may have removed the kernel that runs. */
    if (!kernels_image_size(root, change->fallback) && change->before.release)
        record_set_text(&change->fallback, change->before.release);
    return true;
}

static bool changes_boot(const KernelChange *change)
{
    return change->tried || change->after.release || change->arriving->len;
}

static bool plan_early_part(Plan *plan, const KernelScan *scan, const Early *early, Work *work, GError **error)
{
    /* Without a boot loader that it knows, Refit can neither hold the default nor go back to it. */
    if (!scan->set || plan->purpose == PLAN_LOOK || (scan->arriving->len && !work->kernel.loader))
        return true;
    work->before_drain = work->adopted;
    if (!work->adopted && !early_choose(scan, &work->before_drain, error))
        return false;
    work->packages = work->adopted ? record_ref(early->packages) : early_select(scan->set);
    if (work->packages && !work->before_drain)
        notices_add(plan->notices,
                    "The kernel's packages are installed after the drain, since they need others to change first.");
    return true;
}

static bool check_boot_loader(Plan *plan, const KernelChange *change, GError **error)
{
    const BootLoader *loader = changes_boot(change) ? loaders_by_name(change->loader) : NULL;
    if (loader && change->spares_settings)
        notices_add(plan->notices,
                    "%s is a file of the config, so it alone decides which later kernels become the default",
                    loader->kernel_settings);
    return !loader || !loader->update_tool || runner_can_run(&plan->host->runner, loader->update_tool) ||
           fail(error, ERROR_UNSUPPORTED, "the kernel cannot be changed: this host has no %s that Refit may run",
                loader->update_tool);
}

static bool plan_kernel(Plan *plan, GError **error)
{
    const Host *host = plan->host;
    const Software *software = plan->config->software;
    const KernelState *previous = plan_previous(plan, &STEP_KERNEL);
    KernelState *state = plan_state(plan, &STEP_KERNEL);
    state->last_good = g_strdup(previous->last_good);
    PackageSet *set = packages_planned(plan);
    const char *new_type = packages_new_kernel_type(plan);
    bool is_named = new_type || previous->package || (software && software->kernel);
    Packager packager;
    if ((!set && !is_named) || ostree_is_booted(host->root) || !packager_open(&packager, host, NULL))
        return true;

    g_autoptr(Early) early = early_load(host->root);
    g_autoptr(KernelScan) scan = kernel_scan_new(&packager, set, plan->purpose != PLAN_LOOK, error);
    if (!scan)
        return false;
    g_autoptr(Work) work = record_new(&WORK_RECORD);
    work->adopted = early_adopt(host->root, early, set);
    g_autoptr(GError) problem = NULL;
    if (!read_boot_loader(plan, scan, early, &work->kernel, &problem)) {
        /* Packages that leave the kernel alone need no boot loader. */
        if (new_type || scan->arriving->len)
            return fail_with(error, &problem);
        *state = (KernelState){g_strdup(previous->package), g_strdup(previous->release), state->last_good};
        if (software && software->kernel)
            return scope_tolerate(plan->scope, CAUSE_KERNEL, &problem, error);
        g_clear_pointer(&state->package, g_free);
        g_clear_pointer(&work->kernel.loader, g_free);
    }
    if (!kernel_choice_plan(plan, scan, new_type, &work->kernel, error) ||
        !check_boot_loader(plan, &work->kernel, error) || !plan_early_part(plan, scan, early, work, error))
        return false;
    work->modules = modules_plan(scan, work->kernel.tried);
    if (!changes_boot(&work->kernel))
        g_clear_pointer(&work->kernel.loader, g_free);
    if (!changes_boot(&work->kernel) && !work->modules && !work->packages)
        return true;
    g_hash_table_insert(plan->work, g_strdup(STEP_BEFORE_KERNEL.name), record_ref(work));
    g_hash_table_insert(plan->work, g_strdup(STEP_KERNEL.name), g_steal_pointer(&work));
    return true;
}

KernelChange *kernel_planned(const Plan *plan)
{
    Work *work = plan_find_work(plan, &STEP_KERNEL);
    return work ? &work->kernel : NULL;
}

bool kernel_keeps_early_work(const Plan *plan)
{
    const Work *work = plan_find_work(plan, &STEP_KERNEL);
    return work && work->adopted;
}

bool kernel_prepare(Plan *plan, GError **error)
{
    const Host *host = plan->host;
    Work *work = plan_find_work(plan, &STEP_KERNEL);
    if (!work)
        return true;
    /* Again, since staging has completed the set. */
    if (work->packages && !work->adopted) {
        record_free(work->packages);
        work->packages = early_select(packages_planned(plan));
    }
    bool installs = work->packages && work->before_drain;
    plan->fetched |= plan->purpose != PLAN_APPLY && (installs || work->modules);
    bool is_there =
        work->before_drain || !work->kernel.tried || !array_has_string(work->kernel.arriving, work->kernel.tried);
    return modules_unpack(host, work->modules, error) &&
           (!installs || early_install(host, work->packages, &work->kernel, work->modules, plan->notices, error)) &&
           (!is_there || kernel_change_check_files(host, &work->kernel, error)) &&
           modules_install_staying(host, work->modules, plan->notices, error) &&
           modules_build_arriving(host, work->modules, plan->notices, error);
}

static bool plan_nothing(Plan *plan, GError **error)
{
    return true;
}

static bool apply_before(StepContext context, GError **error)
{
    const Work *work = context.work;
    return early_forget(context.host->root, error) && kernel_change_hold(context.host, &work->kernel, error) &&
           modules_offer_builds(context.host, work->modules, error);
}

/* Without a trial, the new kernel is the default before it has run. */
static bool arm(StepContext context, GError **error)
{
    const Work *work = context.work;
    return !work->kernel.no_trial || kernel_change_commit(context.host, &work->kernel, error);
}

bool kernel_hold_default(StepContext context, GError **error)
{
    return kernel_change_hold(context.host, &((const Work *)context.work)->kernel, error);
}

/* A kernel's scripts can undo the hold. */
static bool apply_after(StepContext context, GError **error)
{
    const Work *work = context.work;
    const Host *host = context.host;
    return kernel_change_hold(host, &work->kernel, error) &&
           modules_finish(host, work->modules, context.notices, error) &&
           kernel_change_check_files(host, &work->kernel, error) && arm(context, error);
}

static bool verify(StepContext context, GError **error)
{
    return kernel_change_verify(context.host, &((const Work *)context.work)->kernel, error);
}

static bool commit_before(StepContext context, GError **error)
{
    return kernel_change_commit(context.host, &((const Work *)context.work)->kernel, error);
}

/* Once more, since the kernel of the earlier type has gone now, and the host's own settings may be enough. */
static bool commit_after(StepContext context, GError **error)
{
    return !((const Work *)context.work)->kernel.of_type || commit_before(context, error);
}

static bool undo_after(StepContext context, GError **error)
{
    const Work *work = context.work;
    /* The earlier kernel may be among what has to come back first. */
    IGNORE_RESULT(kernel_change_hold(context.host, &work->kernel, NULL));
    return modules_start_undo(context.host, work->modules, error);
}

/* Under the new kernel this leaves that installed. Undoing runs again after the rollback's reboot. */
static bool undo_before(StepContext context, GError **error)
{
    const Work *work = context.work;
    const Host *host = context.host;
    bool stay = !work->packages || early_is_running(host->root, &work->kernel);
    return modules_finish_undo(host, work->modules, context.notices, error) &&
           (stay || (work->before_drain ? package_set_undo : package_set_revert)(host, work->packages, context.notices,
                                                                                 error)) &&
           kernel_change_undo(host, &work->kernel, context.notices, error) && early_forget(host->root, error);
}

const Step STEP_BEFORE_KERNEL = {.name = "beforeKernel",
                                 .work_type = &WORK_RECORD,
                                 .plan = plan_nothing,
                                 .apply = apply_before,
                                 .commit = commit_before,
                                 .undo = undo_before};

/* It verifies as soon as the host is up. Under the old kernel, the health check might fail only at its timeout. */
const Step STEP_KERNEL = {.name = "kernel",
                          .state_type = &STATE_RECORD,
                          .work_type = &WORK_RECORD,
                          .plan = plan_kernel,
                          .apply = apply_after,
                          .arm = arm,
                          .booted = verify,
                          .verify = verify,
                          .commit = commit_after,
                          .undo = undo_after};
