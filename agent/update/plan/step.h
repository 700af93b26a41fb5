/* SPDX-License-Identifier: Apache-2.0 */
/* The kinds of work that an update is made of. A new kind is one Step, listed in steps/steps.h and steps/steps.c. */
#pragma once

#include "agent/update/host/host.h"
#include "agent/update/store/barrier.h"
#include "common/util/record.h"

typedef struct Plan Plan;

/* What a step has to go by once the host is being changed. It may be in another process, or another boot, than the
 * plan. */
typedef struct {
    const Host *host;
    const char *generation;
    const void *work;   /* of its `work_type` */
    GPtrArray *notices; /* it may add sentences for the history, see notices.h */
    GPtrArray *foreign_changes;
} StepContext;

/* Any member but `name` and `plan` may be NULL. Those after `stage` run only for a step that has work. */
typedef struct {
    const char *name;
    /* What it remembers from one commit to the next. All steps share one JSON object, so its keys must be its own. */
    const RecordType *state_type;
    /* What it is to do. This is stored under its name. */
    const RecordType *work_type;
    /* Reads only. Adds its changes to the plan, and sets its state and its work there. */
    G_GNUC_WARN_UNUSED_RESULT bool (*plan)(Plan *plan, GError **error);
    /* Completes its previous state in PLAN, if an earlier release stored that; see replay.h. */
    void (*migrate)(Plan *plan, Plan *replay);
    /* Fetches and prepares all that can fail, with no effect on the running host. It runs before the drain and again
     * after it (PLAN_APPLY), even with no work; fetch only the first time. */
    G_GNUC_WARN_UNUSED_RESULT bool (*stage)(Plan *plan, const char *generation, Barrier *barrier, GError **error);
    G_GNUC_WARN_UNUSED_RESULT bool (*apply)(StepContext context, GError **error);
    /* Just before each reboot into the new config. */
    G_GNUC_WARN_UNUSED_RESULT bool (*arm)(StepContext context, GError **error);
    /* As early as it can in a boot with the new config, and again before it is verified. */
    G_GNUC_WARN_UNUSED_RESULT bool (*booted)(StepContext context, GError **error);
    /* Puts it in effect on the running host, before any service restarts. Not called if a reboot does that. */
    G_GNUC_WARN_UNUSED_RESULT bool (*activate)(StepContext context, GError **error);
    /* Takes that back, before anything is undone. It can be repeated. */
    G_GNUC_WARN_UNUSED_RESULT bool (*deactivate)(StepContext context, GError **error);
    /* Reads the effect back. Under --root, with a reboot due that Refit will not see, only if `on_disk_only`. */
    G_GNUC_WARN_UNUSED_RESULT bool (*verify)(StepContext context, GError **error);
    /* Makes permanent what was only on trial. It can be repeated, and undone. */
    G_GNUC_WARN_UNUSED_RESULT bool (*commit)(StepContext context, GError **error);
    /* Takes back whatever part has happened. It can be interrupted and repeated. */
    G_GNUC_WARN_UNUSED_RESULT bool (*undo)(StepContext context, GError **error);
    /* Its undo may run early in a boot, before the network and services, and needs no reboot. */
    bool on_disk_only;
} Step;
