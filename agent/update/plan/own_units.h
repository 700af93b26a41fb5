/* SPDX-License-Identifier: Apache-2.0 */
/* The built-in rule for units that only the config has: they are started, restarted or stopped, with no drain. */
#pragma once

#include "agent/update/plan/plan.h"

/* The actions for WANTED, a unit's file or link, and in *RET_RULE their reason. NULL for any other unit. */
Actions *own_units_choose(Plan *plan, const Wanted *wanted, char **ret_rule);

/* The likely actions for the config's entry UNIT, on a host that cannot be looked at; NULL likewise. */
Actions *own_units_estimate(Json *unit, bool leaving);
