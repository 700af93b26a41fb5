/* SPDX-License-Identifier: Apache-2.0 */
/* The Secrets that a pool's HostConfigs use. Their values go into a Secret named like the target, never into it. */
#pragma once

#include "coordinator/model/fleet.h"

/* Gives each of BLANKS that is a Secret's key its version. Returns the values by version, as a Secret's `data`. */
G_GNUC_WARN_UNUSED_RESULT Json *secrets_pin(const Fleet *fleet, const GPtrArray *blanks, GError **error);
