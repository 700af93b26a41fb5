/* SPDX-License-Identifier: Apache-2.0 */
/* Rebuilds the initramfs that an update is about to boot, if the update has changed what goes into it. */
#include "agent/update/steps/initramfs.h"

#include "agent/update/boot/initramfs.h"
#include "agent/update/boot/kernels.h"
#include "agent/update/boot/loaders.h"
#include "agent/update/boot/trial_boot.h"
#include "agent/update/os/ostree.h"
#include "agent/update/steps/kernel.h"
#include "agent/update/steps/packages.h"
#include "agent/update/steps/steps.h"
#include "agent/update/store/notices.h"
#include "common/util/log.h"

typedef struct {
    char *release;
    char *running;
    bool is_new;   /* the update brings that kernel, so nothing relies on its present initramfs */
    bool on_trial; /* the present one stays the default until the commit */
    int64_t since; /* earlier changes are not this update's */
} Work;

static const RecordField work_fields[] = {
    RECORD_FIELD(Work, release, "kernel", STRING, .required = true),
    RECORD_FIELD(Work, running, "running", STRING),
    RECORD_FIELD(Work, is_new, "isNew", BOOL),
    RECORD_FIELD(Work, on_trial, "onTrial", BOOL),
    RECORD_FIELD(Work, since, "since", MICRO_TIME),
    {0},
};
static const RecordType WORK_RECORD = {sizeof(Work), work_fields};

static const char *find_changed_setting(const Plan *plan)
{
    ARRAY_FOREACH (const Change, change, plan->changes)
        if (change->file && initramfs_is_setting(change->file->path))
            return change->file->path;
    return NULL;
}

/* The kernel's clock for files, which lags behind the exact one. */
static int64_t file_clock(void)
{
    struct timespec now;
    clock_gettime(CLOCK_REALTIME_COARSE, &now);
    return now.tv_sec * SECOND + now.tv_nsec / 1000 - 1;
}

static bool plan_initramfs(Plan *plan, GError **error)
{
    const Root *root = plan->host->root;
    const KernelChange *kernel = kernel_planned(plan);
    const char *tried = kernel ? kernel->tried : NULL;
    const char *setting = plan->actions.reboot ? find_changed_setting(plan) : NULL;
    if (!plan->actions.reboot || (!tried && !setting && !packages_planned(plan)) || ostree_is_booted(root))
        return true;

    const BootLoader *loader = loaders_find(root);
    g_auto(KernelChoice) choice = {0};
    bool knows_default = loader && loader->read_choice(root, &choice, NULL) && choice.release;
    g_autofree char *running = kernels_running(root);
    const char *release = tried ?: kernel && kernel->after.release ? kernel->after.release : choice.release ?: running;
    bool is_new = tried && array_has_string(kernel->arriving, tried);
    if (!initramfs_can_rebuild(plan->host, is_new ? kernel->fallback : release))
        return true;

    Work *work = plan_work(plan, &STEP_INITRAMFS);
    *work = (Work){g_strdup(release), g_strdup(running), is_new, !is_new && (knows_default || (loader && tried)),
                   is_new ? 0 : file_clock()};
    if (setting)
        notices_add(plan->notices, "The initramfs of %s is rebuilt, since %s goes into it.", release, setting);
    return true;
}

const char *initramfs_planned_trial(const Plan *plan)
{
    const Work *work = plan_find_work(plan, &STEP_INITRAMFS);
    return work && work->on_trial ? work->release : NULL;
}

void initramfs_forgo_trial(Plan *plan)
{
    Work *work = plan_find_work(plan, &STEP_INITRAMFS);
    if (work)
        work->on_trial = false;
}

static bool rebuild_if_stale(const Host *host, const Work *work, GError **error)
{
    g_autofree char *changed = initramfs_find_change(host, work->release, work->running, work->since);
    if (!changed)
        return true;
    log_info("Rebuilding the initramfs of %s, since %s has changed.", work->release, changed);
    return initramfs_build_trial(host, work->release, error);
}

bool initramfs_prepare(Plan *plan, GError **error)
{
    const Host *host = plan->host;
    const Work *work = plan_find_work(plan, &STEP_INITRAMFS);
    if (!work || plan->purpose == PLAN_APPLY)
        return true;
    size_t size = kernels_initramfs_size(host->root, work->release);
    if (find_changed_setting(plan) && !kernels_check_room(host->root, size, "another initramfs", error))
        return false;
    /* A module that the new kernel's hooks did not build has come after its initramfs. */
    if (work->is_new && size &&
        !(rebuild_if_stale(host, work, error) && initramfs_promote_trial(host->root, work->release, error)))
        return false;
    STRV_FOREACH (release, STRV(work->release, work->running))
        initramfs_remember_contents(host, release);
    return true;
}

bool initramfs_keep_present(const Plan *plan, const char *generation, GError **error)
{
    const Work *work = plan_find_work(plan, &STEP_INITRAMFS);
    g_autofree char *backup = store_generation_path(generation);
    return !work || work->is_new || initramfs_back_up(plan->host->root, work->release, backup, error);
}

/* As late as this, since a package's trigger or a rule's command may have rebuilt it. */
static bool arm(StepContext context, GError **error)
{
    const Work *work = context.work;
    const Root *root = context.host->root;
    g_autofree char *backup = store_generation_path(context.generation);
    g_autoptr(GError) problem = NULL;
    if (!rebuild_if_stale(context.host, work, error))
        return false;
    if (work->on_trial && initramfs_put_rebuilt_on_trial(root, work->release, backup, &problem))
        return true;
    if (problem)
        notices_add(context.notices, "The new initramfs had no trial boot: %s", problem->message);
    return initramfs_promote_trial(root, work->release, error);
}

static bool verify(StepContext context, GError **error)
{
    const Root *root = context.host->root;
    g_autofree char *booted = root_read_text(root, "/proc/cmdline");
    return !initramfs_has_trial(root) || strstr(booted ?: "", TRIAL_INITRAMFS_ARGUMENT) ||
           fail(error, ERROR_NOT_IN_EFFECT,
                "the host came up with its old initramfs: the trial boot of the new one failed");
}

/* An offline root that Refit does not boot has had no `arm`. */
static bool commit(StepContext context, GError **error)
{
    const Work *work = context.work;
    const Root *root = context.host->root;
    g_autofree char *backup = store_generation_path(context.generation);
    if ((root->offline && !rebuild_if_stale(context.host, work, error)) ||
        !initramfs_promote_trial(root, work->release, error))
        return false;
    initramfs_drop_backup(root, backup);
    return true;
}

static bool undo(StepContext context, GError **error)
{
    const Work *work = context.work;
    g_autofree char *backup = store_generation_path(context.generation);
    initramfs_drop_trial(context.host->root);
    return initramfs_restore(context.host->root, work->release, backup, error);
}

const Step STEP_INITRAMFS = {.name = "initramfs",
                             .work_type = &WORK_RECORD,
                             .plan = plan_initramfs,
                             .arm = arm,
                             .verify = verify,
                             .commit = commit,
                             .undo = undo};
