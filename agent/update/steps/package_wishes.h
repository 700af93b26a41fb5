/* SPDX-License-Identifier: Apache-2.0 */
/* What a config asks of a host's packages. */
#pragma once

#include "agent/update/packages/prepare.h"
#include "agent/update/plan/plan.h"
#include "agent/update/steps/package_state.h"

/* One plan's view of the packages. */
typedef struct {
    Plan *plan;
    const Packager *packager;
    const PackagesState *previous;
    GPtrArray *wanted; /* a PackageWish for each package that an entry names */
} Wishes;

/* Fills in `wanted`. */
G_GNUC_WARN_UNUSED_RESULT bool wishes_list(Wishes *wishes, GError **error);

/* Whether a plan for a host with INSTALLED could change any package. It notes nothing in the plan. */
bool wishes_may_differ(const Wishes *wishes, GHashTable *installed);

/* Fills in GOAL, and lists drift in the plan. OLD_KERNEL gets the leaving packages of the earlier kernelType. */
G_GNUC_WARN_UNUSED_RESULT bool wishes_make_goal(const Wishes *wishes, GHashTable *installed, PackageGoal *goal,
                                                GPtrArray *old_kernel, GError **error);
