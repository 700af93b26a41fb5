/* SPDX-License-Identifier: Apache-2.0 */
#include "agent/update/kernel/change.h"

#include "agent/update/boot/kernels.h"
#include "agent/update/boot/loaders.h"
#include "agent/update/store/notices.h"

static const RecordField choice_fields[] = {
    RECORD_FIELD(KernelChoice, release, "release", STRING),
    RECORD_FIELD(KernelChoice, type, "type", STRING),
    RECORD_FIELD(KernelChoice, pinned, "pinned", BOOL),
    {0},
};
static const RecordType CHOICE_RECORD = {sizeof(KernelChoice), choice_fields};

static const RecordField change_fields[] = {
    RECORD_FIELD(KernelChange, loader, "loader", STRING),
    RECORD_FIELD(KernelChange, before, "before", STRUCT, &CHOICE_RECORD),
    RECORD_FIELD(KernelChange, after, "after", STRUCT, &CHOICE_RECORD),
    RECORD_FIELD(KernelChange, fallback, "fallback", STRING),
    RECORD_FIELD(KernelChange, tried, "tried", STRING),
    RECORD_FIELD(KernelChange, of_type, "ofType", BOOL),
    RECORD_FIELD(KernelChange, no_trial, "noTrial", BOOL),
    RECORD_FIELD(KernelChange, spares_settings, "sparesSettings", BOOL),
    RECORD_FIELD(KernelChange, arriving, "arriving", STRINGS),
    {0},
};
const RecordType KERNEL_CHANGE_RECORD = {sizeof(KernelChange), change_fields};

static bool choose(const Host *host, const KernelChange *change, KernelChoice choice, bool at_once, GError **error)
{
    const BootLoader *loader = loaders_by_name(change->loader);
    g_autoptr(Json) files = json_map();
    if (!loader || !loader->choose_kernel(host->root, choice, files, error))
        return !loader;
    if (change->spares_settings)
        json_set(files, loader->kernel_settings, NULL);
    return boot_write(host->root, files, error) &&
           (!at_once || !loader->update_tool || json_at(files, loader->config) ||
            host_run(host, STRV(loader->update_tool), 30 * MINUTE, NULL, error));
}

bool kernel_change_hold(const Host *host, const KernelChange *change, GError **error)
{
    return !change->fallback || (!change->tried && !change->arriving->len) ||
           choose(host, change, (KernelChoice){.release = change->fallback, .pinned = true}, false, error);
}

bool kernel_change_check_files(const Host *host, const KernelChange *change, GError **error)
{
    const Root *root = host->root;
    if (!change->loader || !change->tried)
        return true;
    if (!kernels_image_size(root, change->tried))
        return fail(error, ERROR_NOT_IN_EFFECT, "the kernel %s is not in /boot, so it was not booted", change->tried);
    return kernels_initramfs_size(root, change->tried) || !kernels_initramfs_size(root, change->fallback) ||
           fail(error, ERROR_NOT_IN_EFFECT, "the kernel %s has no initramfs in /boot, so it was not booted",
                change->tried);
}

bool kernel_change_verify(const Host *host, const KernelChange *change, GError **error)
{
    g_autofree char *running = kernels_running(host->root);
    bool picks_by_itself = !change->loader && change->of_type;
    if (!change->tried || str_equal(running, change->tried) ||
        (picks_by_itself && kernels_type_runs(host->root, kernels_type_of(change->tried))))
        return true;
    return fail(
        error, ERROR_NOT_IN_EFFECT,
        "the host came up with the kernel %s, not with %s: the trial boot failed, or the boot loader passed it over",
        running ?: "", change->tried);
}

/* Makes RELEASE the default until a newer kernel of its type is installed, or with PINNED for good. */
static bool choose_from_now(const Host *host, const KernelChange *change, char *release, bool pinned, GError **error)
{
    g_autofree char *type = g_strdup(kernels_type_of(release));
    return choose(host, change, (KernelChoice){release, type, pinned}, true, error);
}

bool kernel_change_withdraw(const Host *host, const KernelChange *change, GError **error)
{
    /* Someone may have removed that kernel meanwhile, or its package may have come back in another version. */
    KernelChoice choice = change->before;
    g_autoptr(GPtrArray) present = kernels_list(host->root, NULL);
    g_autofree char *release = !choice.release || array_has_string(present, choice.release)
                                   ? g_strdup(choice.release)
                                   : g_strdup(kernels_newest_like(present, choice.release));
    /* The host's own settings may prefer a kernel that the update has brought, and that nothing has tried. */
    ARRAY_FOREACH (const char, arrival, release && !choice.type ? change->arriving : NULL)
        if (array_has_string(present, arrival))
            return choose_from_now(host, change, release, choice.pinned, error);
    return choose(host, change, (KernelChoice){release, choice.type, choice.pinned && release}, true, error);
}

bool kernel_change_commit(const Host *host, const KernelChange *change, GError **error)
{
    KernelChoice choice = change->after;
    if (!choice.release)
        return kernel_change_withdraw(host, change, error);
    /* With only default kernels left, the host's own settings cannot pick another type. */
    if (change->of_type && kernels_are_all_default(host->root))
        return choose(host, change, (KernelChoice){.release = choice.release}, true, error);
    return choose_from_now(host, change, choice.release, choice.pinned, error);
}

bool kernel_change_undo(const Host *host, const KernelChange *change, GPtrArray *notices, GError **error)
{
    const char *earlier = change->before.release;
    if (!change->tried || !earlier || str_equal(earlier, change->fallback) ||
        !kernels_image_size(host->root, change->fallback))
        return kernel_change_withdraw(host, change, error);
    notices_add(notices, "The kernel %s, which the host ran, is now its default in place of %s.", change->fallback,
                earlier);
    return choose_from_now(host, change, change->fallback, change->before.pinned, error);
}
