/* SPDX-License-Identifier: Apache-2.0 */
/* A RolloutPolicy's hooks: commands on the host, and Jobs in the cluster. Each point has a list, run in order. */
#pragma once

#include "common/util/schema.h"

#define HOOK_BEFORE_APPLY "beforeApply"
#define HOOK_AFTER_APPLY "afterApply"
#define HOOK_AFTER_ROLLBACK "afterRollback"

#define HOOK_BEFORE_ROLLOUT "beforeRollout"
#define HOOK_AFTER_ROLLOUT "afterRollout"
#define HOOK_BEFORE_DRAIN "beforeDrain"
#define HOOK_BEFORE_RELEASE "beforeRelease"
#define HOOK_BEFORE_DELETE "beforePoolDeletion"
#define HOOK_AFTER_DELETE "afterPoolDeletion"

#define HOOK_DEFAULT_TIMEOUT (10 * MINUTE)

#define HOOK_HOST_POINTS STRV(HOOK_BEFORE_APPLY, HOOK_AFTER_APPLY, HOOK_AFTER_ROLLBACK)

/* Strings and trees are borrowed. */
typedef struct {
    const char *name;
    Json *command;
    Json *job; /* a JobSpec */
    bool on_node;
    int64_t timeout;
    bool may_fail;
} Hook;

extern const Field HOOK_POINTS[];

/* HOOKS must have passed the schema HOOK_POINTS. */
G_GNUC_WARN_UNUSED_RESULT bool hooks_check(Json *hooks, GError **error);
Hook hook_from_json(Json *json);

/* Whether COMMAND is a program and its arguments, as a list of strings. */
bool command_is_valid(Json *command);
