/* SPDX-License-Identifier: Apache-2.0 */
#include "agent/update/kexec_reboot.h"

#include "agent/update/boot/kexec.h"
#include "agent/update/os/ostree.h"
#include "agent/update/steps/kernel.h"
#include "agent/update/steps/kernel_arguments.h"
#include "agent/update/steps/steps.h"
#include "agent/update/store/notices.h"

static bool check_suitable(const Update *update, GError **error)
{
    const Host *host = update->host;
    if (transaction_of(update)->reboot_requested) {
        kexec_unload(host);
        return fail(error, ERROR_UNSUPPORTED, "the host did not go down when it was asked to");
    }
    if (ostree_is_booted(host->root))
        return fail(error, ERROR_UNSUPPORTED, "an image-based host writes its boot entries only at shutdown");
    return !runner_is_named(&host->runner, TOOL_REBOOT) || runner_is_named(&host->runner, "kexec") ||
           fail(error, ERROR_UNSUPPORTED, "--reboot-command says how this host reboots");
}

static bool arm_trial(const Update *update, GError **error)
{
    return phase_run_step(update, &STEP_KERNEL, STEP_KERNEL.arm, error) &&
           phase_run_step(update, &STEP_KERNEL_ARGUMENTS, STEP_KERNEL_ARGUMENTS.arm, error);
}

/*
 * The kexec takes the place of the trial boot, so that is called off: after a panic the boot loader must start the old
 * kernel. This also gives a trial to a host whose boot loader can have none.
 */
static bool start(const Update *update, GError **error)
{
    if (!check_suitable(update, error) || !kexec_load_next(update->host, error))
        return false;
    if (phase_run_step(update, &STEP_KERNEL_ARGUMENTS, kernel_arguments_undo, error) &&
        phase_run_step(update, &STEP_KERNEL, kernel_hold_default, error) && kexec_start(update->host, error))
        return true;
    kexec_unload(update->host);
    return false;
}

static bool try_kexec(const Update *update, bool *ret_started, GError **error)
{
    Transaction *transaction = transaction_of(update);
    /* A rollback always uses an ordinary reboot, which is the safest. */
    if (!update->record->kexec || transaction->error)
        return true;
    /* An earlier attempt may have ended the trial. */
    if (!arm_trial(update, error))
        return false;
    g_autoptr(GError) cause = NULL;
    *ret_started = start(update, &cause);
    if (*ret_started)
        return true;
    log_write(LOG_WARNING, phase_log_fields(update), "No kexec: %s", cause->message);
    notices_add(transaction->notices, "The host was rebooted without kexec: %s", cause->message);
    return arm_trial(update, error);
}

bool kexec_reboot(const Update *update, bool *ret_started, GError **error)
{
    if (!try_kexec(update, ret_started, error))
        return false;
    if (!*ret_started)
        kexec_prevent(update->host->root);
    return true;
}
