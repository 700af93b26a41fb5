/* SPDX-License-Identifier: Apache-2.0 */
/* The built-in rules for well-known paths. */
#pragma once

#include "agent/update/plan/plan.h"

/* Whether a rule for the path RULE is about WANTED: by the path that the config gives, or by the final one. */
bool path_rule_covers(const char *rule, const Wanted *wanted);
/* The actions for WANTED and in *RET_RULE their reason, or NULL if no rule holds. Without a PLAN there is no host to
 * look at, and every rule is taken to hold. */
Actions *path_rules_choose(Plan *plan, const Wanted *wanted, char **ret_rule);
