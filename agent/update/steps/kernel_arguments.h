/* SPDX-License-Identifier: Apache-2.0 */
#pragma once

#include "agent/update/plan/plan.h"

/* Makes PLAN take WORDS for those that Refit added at the last commit. */
void kernel_arguments_take_over(Plan *plan, const GPtrArray *words);

/* Whether the step's work is a boot loader's trial, which ends by itself if the kernel does not come up. */
bool kernel_arguments_are_on_trial(const void *work);

/* The step's `undo`, which also ends a trial boot. */
G_GNUC_WARN_UNUSED_RESULT bool kernel_arguments_undo(StepContext context, GError **error);
