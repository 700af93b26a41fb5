/* SPDX-License-Identifier: Apache-2.0 */
/* What the commands that work on this host share. */
#pragma once

#include "agent/update/update.h"
#include "ctl/cli/ctl.h"

extern const Option OPTION_REBOOT;

/* The target that the manifests in the arguments amount to. */
G_GNUC_WARN_UNUSED_RESULT Target *local_target(const Ctl *ctl, GError **error);

/* Takes the host's lock, and first finishes or undoes whatever an earlier run left open, unless it is TARGET waiting
 * for its reboot. */
G_GNUC_WARN_UNUSED_RESULT Update *local_open(const Ctl *ctl, const Target *target, GError **error);

/* Plans TARGET, shows the plan and applies it. */
G_GNUC_WARN_UNUSED_RESULT bool local_apply(const Ctl *ctl, Update *update, Target *target, GError **error);

/* Says what the journal says: the state of this host. */
G_GNUC_WARN_UNUSED_RESULT bool local_explain(const Ctl *ctl, GError **error);
