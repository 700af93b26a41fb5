/* SPDX-License-Identifier: Apache-2.0 */
/* Which kernel a config asks for, through `kernel`, `kernelType` or the packages that it brings. */
#pragma once

#include "agent/update/kernel/change.h"
#include "agent/update/kernel/scan.h"
#include "agent/update/plan/plan.h"

typedef struct {
    char *package;   /* kernel.package */
    char *release;   /* the kernel that it stood for */
    char *last_good; /* the one that ran before the last new one */
} KernelState;

/*
 * Adds the change of kernel to PLAN, and completes CHANGE, which has its loader and what was before. NEW_TYPE is set if
 * kernelType changes. Fails if a kernel would be removed that the host must keep.
 */
G_GNUC_WARN_UNUSED_RESULT bool kernel_choice_plan(Plan *plan, const KernelScan *scan, const char *new_type,
                                                  KernelChange *change, GError **error);

/* Takes the packages of the running and the last good kernel out of LEAVING, unless they are in LATE. */
void kernel_choice_spare(Plan *plan, const Packager *packager, GPtrArray *leaving, GPtrArray *late);

/* Fails if the host's processor has no kernel of the config's kernelType. */
G_GNUC_WARN_UNUSED_RESULT bool kernel_choice_check_type(const Plan *plan, GError **error);
