/* SPDX-License-Identifier: Apache-2.0 */
#include "ctl/host/local.h"
#include "ctl/host/local_values.h"

static bool command_apply(const Ctl *ctl, GError **error)
{
    g_autoptr(Target) target = local_target(ctl, error);
    g_autoptr(Update) update = target ? local_open(ctl, target, error) : NULL;
    return update && local_apply(ctl, update, target, error);
}

const CtlCommand COMMAND_APPLY = {
    .name = "apply",
    .arguments = "FILE...",
    .least = 1,
    .most = ANY_NUMBER,
    .summary = "Make the configs given this host's whole config",
    .details = "What an earlier apply set, and these files lack, is taken away. For a cluster, use kubectl apply.",
    .examples = STRV("refitctl apply motd.yaml chrony.yaml", "refitctl apply --reboot host/"),
    .options = OPTIONS(&OPTION_REBOOT, VALUE_OPTIONS),
    .run = command_apply,
};
