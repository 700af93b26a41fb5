/* SPDX-License-Identifier: Apache-2.0 */
/* Which actions put a changed path in effect: the policy's rules, then the built-in ones, then a reboot. */
#pragma once

#include "agent/update/plan/plan.h"

/* Returns the actions, and in *RET_RULE what decided them. */
Actions *disruption_for(Plan *plan, const Wanted *wanted, char **ret_rule);

/* Of a whole PLAN: leaves out the commands whose program it removes, and refuses one that the host will not have. */
G_GNUC_WARN_UNUSED_RESULT bool disruption_check_commands(Plan *plan, GError **error);

/* The likely actions for a changed part of CONFIG, on a host that cannot be looked at. */
Actions *disruption_estimate(const Policy *policy, const char *cause, const Config *config, bool leaving);

/* By the policy's rule for that package: the one with its name, or else the first whose glob matches. NULL if none. */
Actions *disruption_for_package(const Policy *policy, const char *name, char **ret_rule);
