/* SPDX-License-Identifier: Apache-2.0 */
/* What the phases of a transaction share. Only the files that run them include this. */
#pragma once

#include "agent/update/update.h"
#include "common/util/log.h"

typedef enum {
    GOING_ON,
    WAITING, /* this process can do nothing more */
    STUCK
} Outcome;

typedef bool (*StepFunction)(StepContext context, GError **error);

static inline Transaction *transaction_of(const Update *update)
{
    return &update->journal->transaction;
}

LogFields phase_log_fields(const Update *update);

/* Calls FUNCTION, which is one of STEP's and may be NULL, if the step has work. */
G_GNUC_WARN_UNUSED_RESULT bool phase_run_step(const Update *update, const Step *step, StepFunction function,
                                              GError **error);

/* Calls one member of each step, in order, up to the first that fails. */
#define RUN_STEPS(update, member, error) phase_run_steps(update, offsetof(Step, member), error)
G_GNUC_WARN_UNUSED_RESULT bool phase_run_steps(const Update *update, size_t member, GError **error);

G_GNUC_WARN_UNUSED_RESULT bool phase_run_hooks(const Update *update, HookPoint point, GError **error);

/* Writes the journal. STUCK if that fails. */
G_GNUC_WARN_UNUSED_RESULT Outcome phase_save(const Update *update, GError **error);

/* Sets the phase in memory, without writing the journal. */
void phase_set(const Update *update, Phase phase);
