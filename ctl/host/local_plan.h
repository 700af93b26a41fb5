/* SPDX-License-Identifier: Apache-2.0 */
/* Shows a plan for this host. */
#pragma once

#include "agent/update/plan/plan.h"

void local_print_plan(const Plan *plan, bool with_content);
Json *local_plan_to_json(const Plan *plan);
