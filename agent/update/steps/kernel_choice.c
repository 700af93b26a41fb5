/* SPDX-License-Identifier: Apache-2.0 */
#include "agent/update/steps/kernel_choice.h"

#include <sys/utsname.h>

#include "agent/update/boot/kernels.h"
#include "agent/update/steps/steps.h"
#include "agent/update/store/notices.h"

/* An offline root runs nothing, so its default stands in. */
static const char *present_kernel(const KernelScan *scan, const KernelChange *change)
{
    return scan->running ?: change->fallback;
}

static void choose(const KernelScan *scan, KernelChange *change, const char *release, bool pinned)
{
    change->after = (KernelChoice){.release = g_strdup(release), .pinned = pinned};
    change->tried = str_equal(release, present_kernel(scan, change)) ? NULL : g_strdup(release);
}

static bool choose_by_type(const Plan *plan, const KernelScan *scan, const char *type, KernelChange *change,
                           GError **error)
{
    const char *newest = NULL;
    ARRAY_FOREACH (const char, release, scan->after)
        if (str_equal(kernels_type_of(release), type) && (!newest || kernels_is_newer(release, newest)))
            newest = release;
    change->of_type = true;
    choose(scan, change, newest, false);
    /* A plan that is only shown has fetched nothing, and so cannot know. */
    return newest || (plan->purpose == PLAN_LOOK && scan->set) ||
           fail(error, ERROR_UNSUPPORTED,
                "kernelType: /boot has no kernel of the type %s; add the package of one to the extensions", type);
}

/* The kernel of RELEASE's flavour among CANDIDATES, if it is newer; or else RELEASE. */
static const char *or_newer(const char *release, const GPtrArray *candidates)
{
    const char *newest = release ? kernels_newest_like(candidates, release) : NULL;
    return newest && kernels_is_newer(newest, release) ? newest : release;
}

static bool choose_by_package(Plan *plan, const KernelScan *scan, const char *package, KernelChange *change,
                              GError **error)
{
    const KernelState *previous = plan_previous(plan, &STEP_KERNEL);
    KernelState *state = plan_state(plan, &STEP_KERNEL);
    bool is_new = !str_equal(previous->package, package) || !previous->release;
    g_autofree char *named = is_new ? NULL : g_strdup(previous->release);
    if (is_new && !kernel_scan_find_release(scan, package, &named, error))
        return false;
    if (!named)
        return (plan->purpose == PLAN_LOOK && scan->set) ||
               fail(error, ERROR_UNSUPPORTED, "kernel.package: %s is no kernel, and depends on none", package);

    /* A package such as linux-image-amd64 also stands for the later kernels that upgrades of it bring. */
    bool pinned = kernel_scan_names_release(package, named);
    g_autoptr(GPtrArray) later = array_new(g_free);
    array_add_copies(later, pinned ? NULL : scan->arriving);
    array_add_strv(later, STRV(pinned ? NULL : change->fallback));
    const char *wanted = or_newer(named, later);
    state->package = g_strdup(package);
    state->release = g_strdup(pinned || array_has_string(scan->arriving, wanted) ? wanted : named);

    const char *next = change->before.release ?: change->fallback;
    bool runs = str_equal(present_kernel(scan, change), wanted);
    bool stays = str_equal(next, wanted) ||
                 (!pinned && next && !kernels_is_newer(wanted, next) && kernels_are_alike(next, wanted));
    /* A package that someone has removed is the packages step's drift. */
    if ((runs && stays && !scan->arriving->len) || !array_has_string(scan->after, wanted))
        return true;
    g_autofree char *how = runs ? g_strdup_printf("the default is %s, not %s", next, wanted)
                                : g_strdup_printf("%s runs, not %s", present_kernel(scan, change) ?: "another", wanted);
    if ((runs && stays) || array_has_string(scan->arriving, wanted) ||
        scope_may_change(plan->scope, DIFFERENCE_DRIFT, CAUSE_KERNEL, "the kernel", how))
        choose(scan, change, wanted, pinned);
    return true;
}

static void choose_unnamed(Plan *plan, const KernelScan *scan, KernelChange *change)
{
    const KernelState *previous = plan_previous(plan, &STEP_KERNEL);
    const char *brought = or_newer(change->fallback, scan->arriving);
    if (!str_equal(brought, change->fallback)) {
        choose(scan, change, brought, false);
    } else if (previous->package) {
        notices_add(plan->notices, "`kernel` has left the config. No kernel is removed, and %s stays the default " "until a newer one is installed.",
                    change->before.release ?: change->fallback ?: "the present one");
        change->after.release = change->before.pinned ? g_strdup(change->before.release) : NULL;
    }
}

static void describe(Plan *plan, const KernelScan *scan, const char *new_type, KernelChange *change)
{
    const char *next = change->after.release ?: change->before.release;
    /* A kernel that someone else has made the default gets a trial too, if it is this update that boots it. */
    if (!change->tried && !str_equal(next, change->fallback) && scan->set && plan->actions.reboot)
        change->tried = g_strdup(next);

    if (new_type)
        plan_add_reboot(plan, "kernel type", "change")->detail = g_strdup(new_type);
    if (change->tried)
        plan_add_reboot(plan, "kernel", "change")->detail =
            g_strdup_printf("%s -> %s", change->fallback ?: "none", change->tried);
    else if (change->after.release && change->before.release && !str_equal(next, change->before.release))
        plan_add(plan, "default kernel", "change", "that kernel already runs", actions_of(ACTION_NONE))->detail =
            g_strdup_printf("%s -> %s", change->before.release, next);

    if (change->tried && !change->loader)
        plan_lacks_trial(plan, "this host has no GRUB and no BLS entries, so it picks a kernel by itself");
    if (change->fallback && array_has_string(scan->replaced, change->fallback)) {
        plan_add_reboot(plan, "kernel", "change")->detail = g_strdup_printf("another build of %s", change->fallback);
        if (!change->tried)
            plan_lacks_trial(plan, "the new package replaces the files of the running kernel");
    }
}

static bool check_kept(const KernelScan *scan, const char *release, const char *role, GError **error)
{
    const PackageChange *removal = kernel_scan_find_removal(scan, release);
    return !removal ||
           fail(error, ERROR_UNSUPPORTED,
                "removing %s would take the kernel %s, which %s. Remove it once a later kernel has been committed",
                removal->name, release, role);
}

bool kernel_choice_plan(Plan *plan, const KernelScan *scan, const char *new_type, KernelChange *change, GError **error)
{
    const Software *software = plan->config->software;
    const KernelState *previous = plan_previous(plan, &STEP_KERNEL);
    KernelState *state = plan_state(plan, &STEP_KERNEL);
    if (software && software->kernel) {
        if (!choose_by_package(plan, scan, software->kernel, change, error))
            return false;
    } else if (new_type) {
        if (!choose_by_type(plan, scan, new_type, change, error))
            return false;
    } else {
        choose_unnamed(plan, scan, change);
    }
    describe(plan, scan, new_type, change);
    /* The kernel of a type that leaves goes at the commit. */
    if (change->tried)
        record_set_text(&state->last_good, new_type && !plan->config->kernel_type ? NULL : change->fallback);
    return check_kept(scan, change->fallback, "is running", error) &&
           check_kept(scan, change->after.release ?: change->before.release, "is the default", error) &&
           check_kept(scan, change->tried ? NULL : previous->last_good, "is the last good one before the running one",
                      error);
}

void kernel_choice_spare(Plan *plan, const Packager *packager, GPtrArray *leaving, GPtrArray *late)
{
    const KernelState *previous = plan_previous(plan, &STEP_KERNEL);
    g_autofree char *running = leaving->len ? kernels_running(plan->host->root) : NULL;
    for (guint i = leaving->len; i-- > 0;) {
        const char *name = leaving->pdata[i];
        if (array_has_string(late, name) || (!kernel_scan_holds_kernel(packager, name, running) &&
                                             !kernel_scan_holds_kernel(packager, name, previous->last_good)))
            continue;
        notices_add(plan->notices, "The package %s stays, since it has the running kernel or the last good one.", name);
        g_ptr_array_remove_index(leaving, i);
    }
}

bool kernel_choice_check_type(const Plan *plan, GError **error)
{
    /* An offline root can be for another machine. */
    struct utsname machine;
    return !str_equal(plan->config->kernel_type, "64k-pages") || plan->host->root->offline || uname(&machine) < 0 ||
           str_equal(machine.machine, "aarch64") ||
           fail(error, ERROR_UNSUPPORTED, "kernelType: 64k-pages is for arm64, and this host is %s", machine.machine);
}
