/* SPDX-License-Identifier: Apache-2.0 */
/* kernelArguments, through a boot loader or rpm-ostree; and the trial boot, which a new kernel or initramfs shares. */
#include <sys/statvfs.h>

#include "agent/update/boot/command_line.h"
#include "agent/update/boot/initramfs.h"
#include "agent/update/boot/loaders.h"
#include "agent/update/boot/trial_boot.h"
#include "agent/update/files/displaced.h"
#include "agent/update/os/ostree.h"
#include "agent/update/steps/initramfs.h"
#include "agent/update/steps/kernel.h"
#include "agent/update/steps/kernel_arguments.h"
#include "agent/update/steps/steps.h"
#include "agent/update/store/notices.h"

#define COMMITTED_FILES "boot.json"

typedef struct {
    GPtrArray *words; /* those that Refit added */
} State;

typedef struct {
    char *loader;
    char *deployment; /* on an image-based host, which has no loader here */
    GPtrArray *old;
    GPtrArray *new;
    GPtrArray *gone;   /* the old words that the host must boot without */
    GPtrArray *spared; /* the loader's templates that are files of the config, and so are not edited */
    bool in_place;     /* the default entry is right, and only the reboot is missing */
    char *kernel;      /* the release to try, if that changes */
    char *initramfs;   /* the release whose initramfs is tried, if that has been rebuilt */
    TrialPlace trial;
} Work;
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Work, record_free)

static const RecordField state_fields[] = {
    RECORD_FIELD(State, words, "kernelArguments", STRINGS),
    {0},
};
static const RecordType STATE_RECORD = {sizeof(State), state_fields};

static const RecordField work_fields[] = {
    RECORD_FIELD(Work, loader, "loader", STRING),
    RECORD_FIELD(Work, deployment, "deployment", STRING),
    RECORD_FIELD(Work, old, "old", STRINGS),
    RECORD_FIELD(Work, new, "new", STRINGS),
    RECORD_FIELD(Work, gone, "gone", STRINGS),
    RECORD_FIELD(Work, spared, "spared", STRINGS),
    RECORD_FIELD(Work, in_place, "inPlace", BOOL),
    RECORD_FIELD(Work, kernel, "kernel", STRING),
    RECORD_FIELD(Work, initramfs, "initramfs", STRING),
    RECORD_FIELD(Work, trial.efi_partition, "efiPartition", STRING),
    RECORD_FIELD(Work, trial.impossible, "noTrial", BOOL),
    {0},
};
static const RecordType WORK_RECORD = {sizeof(Work), work_fields};

static char *read_default(const Host *host, Work *work, GError **error)
{
    if (ostree_is_booted(host->root)) {
        char *line = NULL;
        if (!ostree_has_rpm_ostree(host))
            return fail_null(error, ERROR_UNSUPPORTED, "kernelArguments on an image-based host need rpm-ostree");
        g_autoptr(OstreeStatus) status = ostree_status(host, error);
        work->deployment = status ? g_strdup(status->booted) : NULL;
        /* Without an index it shows those of a pending deployment, which may be someone else's. */
        g_autofree char *index =
            status && status->booted_index ? g_strdup_printf("--deploy-index=%zu", status->booted_index) : NULL;
        return status && host_run(host, STRV("rpm-ostree", "kargs", index), 5 * MINUTE, &line, error) ? line : NULL;
    }
    const BootLoader *loader = loaders_find(host->root);
    if (loader) {
        work->loader = g_strdup(loader->name);
        return loader->read_arguments(host->root, error);
    }
    return fail_null(error, ERROR_UNSUPPORTED,
                     "kernelArguments: this host has no GRUB, no BLS entries and no rpm-ostree");
}

static void spare_templates(Plan *plan, Work *work)
{
    const BootLoader *loader = loaders_by_name(work->loader);
    if (!loader || !loader->templates)
        return;
    ARRAY_FOREACH (const ConfigEntry, entry, plan->config->entries) {
        if (entry->keeps_content || entry->seed || !g_strv_contains(loader->templates, entry->path))
            continue;
        g_ptr_array_add(work->spared, g_strdup(entry->path));
        notices_add(plan->notices,
                    "%s is a file of the config, so kernelArguments are not added to it; later kernels may take theirs "
                    "from there",
                    entry->path);
    }
}

static bool plan_arguments(Plan *plan, GError **error)
{
    const State *previous = plan_previous(plan, &STEP_KERNEL_ARGUMENTS);
    State *state = plan_state(plan, &STEP_KERNEL_ARGUMENTS);
    const GPtrArray *old = previous->words;
    const GPtrArray *new = plan->config->kernel_arguments;
    if (!old->len && !new->len)
        return true;

    g_autoptr(Work) work = record_new(&WORK_RECORD);
    array_add_copies(work->old, old);
    array_add_copies(work->new, new);
    g_autoptr(GError) problem = NULL;
    g_autofree char *line = read_default(plan->host, work, &problem);
    if (!line) {
        array_add_copies(state->words, old);
        return scope_tolerate(plan->scope, CAUSE_KERNEL_ARGUMENTS, &problem, error);
    }
    ARRAY_FOREACH (const char, word, plan->config->kernel_arguments)
        if (work->loader && strpbrk(word, str_equal(work->loader, "bls") ? "'\\$" : "'\\"))
            return fail(error, ERROR_UNSUPPORTED, "kernelArguments: GRUB would alter %s", word);

    /* Arguments that the host has by itself stay its own. */
    bool in_place = command_line_has_all(line, new) && (!old->len || array_strings_equal(old, new));
    g_autofree char *booted = root_read_text(plan->host->root, "/proc/cmdline");
    bool stays = (in_place && (!booted || command_line_has_all(booted, new))) ||
                 !scope_may_change(plan->scope, DIFFERENCE_DRIFT, CAUSE_KERNEL_ARGUMENTS, "kernel arguments",
                                   in_place ? "the host has not booted with them" : "the boot loader lacks them");
    array_add_copies(state->words, in_place || stays ? old : new);
    if (stays)
        return true;

    g_autofree char *from = command_line_join(old);
    g_autofree char *to = command_line_join(new);
    plan_add_reboot(plan, "kernel arguments", "change")->detail =
        in_place ? g_strdup_printf("the host has not booted with %s", to)
                 : g_strdup_printf("%s -> %s", *from ? from : "none", *to ? to : "none");
    command_line_find_lost(line, (ArgumentChange){old, new}, work->gone);
    work->in_place = in_place;
    spare_templates(plan, work);
    g_hash_table_insert(plan->work, g_strdup(STEP_KERNEL_ARGUMENTS.name), g_steal_pointer(&work));
    return true;
}

/* NULL if there is nothing for a boot loader to do. */
static const BootLoader *loader_of(const Work *work)
{
    return work && (!work->in_place || work->kernel || work->initramfs) ? loaders_by_name(work->loader) : NULL;
}

static Work *join_trial(Plan *plan)
{
    bool has_arguments = plan_find_work(plan, &STEP_KERNEL_ARGUMENTS);
    Work *work = plan_work(plan, &STEP_KERNEL_ARGUMENTS);
    work->in_place |= !has_arguments;
    record_set_text(&work->loader, loaders_find(plan->host->root)->name);
    return work;
}

/* Most updates turn out to need no new initramfs, so a host that cannot try one is not refused. */
static void plan_initramfs_trial(Plan *plan)
{
    const char *release = initramfs_planned_trial(plan);
    if (!release)
        return;
    const Work *other = plan_find_work(plan, &STEP_KERNEL_ARGUMENTS);
    TrialPlace place = loader_of(other) ? other->trial : (TrialPlace){0};
    bool is_known = loader_of(other) || trial_boot_find_place(plan->host, loaders_find(plan->host->root), &place, NULL);
    if (!is_known || place.impossible) {
        initramfs_forgo_trial(plan);
        return;
    }
    Work *work = join_trial(plan);
    work->initramfs = g_strdup(release);
    work->trial = place;
}

static bool plan_boot(Plan *plan, GError **error)
{
    if (!plan_arguments(plan, error))
        return false;
    KernelChange *kernel = kernel_planned(plan);
    if (kernel && kernel->loader && kernel->tried)
        join_trial(plan)->kernel = g_strdup(kernel->tried);
    Work *work = plan_find_work(plan, &STEP_KERNEL_ARGUMENTS);
    if (work && work->deployment)
        plan_lacks_trial(plan, OSTREE_HAS_NO_TRIAL);
    if (loader_of(work) && !trial_boot_find_place(plan->host, loader_of(work), &work->trial, error))
        return false;
    if (kernel && loader_of(work))
        kernel->no_trial = work->trial.impossible;
    if (loader_of(work) && work->trial.impossible)
        plan_lacks_trial(plan, "GRUB cannot write to /boot, which is on RAID, LVM, LUKS, Btrfs or ZFS, and no EFI "
                               "system partition is mounted");
    plan_initramfs_trial(plan);
    return true;
}

static ArgumentChange change_of(const Work *work)
{
    return (ArgumentChange){work->old, work->new};
}

static bool stage(Plan *plan, const char *generation, Barrier *barrier, GError **error)
{
    const Work *work = plan_find_work(plan, &STEP_KERNEL_ARGUMENTS);
    if (!loader_of(work) || (work->in_place && !work->kernel))
        return true;
    struct statvfs boot;
    auto_fd fd = root_open(plan->host->root, "/boot", O_PATH, 0);
    if (fd < 0 || fstatvfs(fd, &boot) < 0 ||
        (!(boot.f_flag & ST_RDONLY) && (size_t)boot.f_bfree * boot.f_frsize >= MIB))
        return true;
    return fail(error, ERROR_DISK_FULL,
                "/boot is full or read-only, so the kernel and its arguments cannot be changed");
}

static bool verify(StepContext context, GError **error)
{
    const Work *work = context.work;
    g_autofree char *booted = root_read_text(context.host->root, "/proc/cmdline");
    if (!booted)
        return fail(error, ERROR_IO, "cannot read /proc/cmdline");
    g_autofree char *missing = command_line_find_missing(booted, work->new);
    if (missing)
        return fail(
            error, ERROR_NOT_IN_EFFECT,
            "the host came up without the kernel argument %s: the trial boot failed, or the boot loader passed it over",
            missing);
    g_autoptr(GPtrArray) words = command_line_split(booted);
    ARRAY_FOREACH (const char, word, work->gone)
        if (array_has_string(words, word))
            return fail(error, ERROR_NOT_IN_EFFECT, "the host came up with the kernel argument %s still set", word);
    return true;
}

/* Writes one SIDE of SAVED. A file that has neither text has been changed by someone else, and is displaced first. */
static bool write_saved(StepContext context, Json *saved, const char *side, GError **error)
{
    const Root *root = context.host->root;
    g_autoptr(Barrier) barrier = barrier_new(root);
    JSON_FOREACH_MEMBER (path, new_text, json_at(saved, "new")) {
        g_autofree char *present = boot_read(root, path, NULL);
        if (!present || str_equal(present, json_as_string(new_text)) ||
            str_equal(present, json_string_at(saved, "old", path)))
            continue;
        auto_fd handle = root_open(root, path, O_PATH, 0);
        g_autofree char *copy = displaced_save(root, handle, path, barrier, error);
        if (!copy)
            return false;
        notices_add_foreign(context.notices, context.foreign_changes,
                            "%s: someone else's change during the update is kept in %s", path, copy);
    }
    return barrier_pass(barrier, error) && boot_write(root, json_at(saved, side), error);
}

/* An edit cannot be repeated or reversed exactly, so both texts of each file are saved before the first is written. */
static bool make_default(StepContext context, GError **error)
{
    const Root *root = context.host->root;
    const Work *work = context.work;
    const BootLoader *loader = loader_of(work);
    g_autofree char *directory = store_generation_path(context.generation);
    g_autoptr(Json) saved = NULL;
    if (work->in_place)
        return true;
    if (!store_read(root, directory, COMMITTED_FILES, &saved, error))
        return false;

    if (!saved) {
        saved = json_of("old", json_map(), "new", json_map());
        if (!loader->make_default(root, change_of(work), json_at(saved, "new"), error))
            return false;
        ARRAY_FOREACH (const char, path, work->spared)
            json_set(json_at(saved, "new"), path, NULL);
        JSON_FOREACH_MEMBER (path, text, json_at(saved, "new"))
            json_set(json_at(saved, "old"), path, json_text_take(boot_read(root, path, NULL)) ?: json_flag(false));
        if (!store_write(root, directory, COMMITTED_FILES, saved, NULL, error))
            return false;
    }
    return write_saved(context, saved, "new", error);
}

static bool apply(StepContext context, GError **error)
{
    const Work *work = context.work;
    if (work->trial.impossible)
        return make_default(context, error);
    if (!work->deployment || work->in_place)
        return true;
    g_autoptr(GPtrArray) argv = array_new(g_free);
    g_ptr_array_add(argv, g_strdup("rpm-ostree"));
    g_ptr_array_add(argv, g_strdup("kargs"));
    ARRAY_FOREACH (const char, word, work->old)
        g_ptr_array_add(argv, g_strconcat("--delete-if-present=", word, NULL));
    ARRAY_FOREACH (const char, word, work->new)
        g_ptr_array_add(argv, g_strconcat("--append=", word, NULL));
    g_ptr_array_add(argv, NULL);
    return host_run(context.host, (const char *const *)argv->pdata, 30 * MINUTE, NULL, error);
}

static bool arm(StepContext context, GError **error)
{
    const Work *work = context.work;
    const Root *root = context.host->root;
    if (!loader_of(work))
        return true;
    if (work->trial.impossible)
        return make_default(context, error);
    bool new_initramfs = work->initramfs && initramfs_has_trial(root);
    Trial trial = {work->in_place ? (ArgumentChange){0} : change_of(work),
                   new_initramfs ? work->initramfs : work->kernel, new_initramfs, work->trial.efi_partition};
    return (work->in_place && !trial.kernel) || trial_boot_start(root, loader_of(work), trial, error);
}

static bool commit(StepContext context, GError **error)
{
    const Work *work = context.work;
    const BootLoader *loader = loader_of(work);
    if (!loader)
        return true;
    return (work->trial.impossible || trial_boot_end(context.host->root, loader, work->trial.efi_partition, error)) &&
           make_default(context, error);
}

bool kernel_arguments_undo(StepContext context, GError **error)
{
    const Work *work = context.work;
    if (work->deployment)
        return ostree_return_to(context.host, work->deployment, error);

    const Root *root = context.host->root;
    const BootLoader *loader = loader_of(context.work);
    g_autofree char *directory = store_generation_path(context.generation);
    g_autoptr(Json) saved = NULL;
    return !loader ||
           (store_read(root, directory, COMMITTED_FILES, &saved, error) && write_saved(context, saved, "old", error) &&
            trial_boot_end(root, loader, work->trial.efi_partition, error));
}

void kernel_arguments_take_over(Plan *plan, const GPtrArray *words)
{
    State *previous = plan_previous(plan, &STEP_KERNEL_ARGUMENTS);
    array_add_copies(previous->words, words);
}

bool kernel_arguments_are_on_trial(const void *work)
{
    return work && ((const Work *)work)->loader && !((const Work *)work)->trial.impossible;
}

const Step STEP_KERNEL_ARGUMENTS = {.name = "kernelArguments",
                                    .state_type = &STATE_RECORD,
                                    .work_type = &WORK_RECORD,
                                    .plan = plan_boot,
                                    .stage = stage,
                                    .apply = apply,
                                    .arm = arm,
                                    .verify = verify,
                                    .commit = commit,
                                    .undo = kernel_arguments_undo};
