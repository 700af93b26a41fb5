/* SPDX-License-Identifier: Apache-2.0 */
/* The options by which plan --cluster and wait learn how the files are applied. */
#pragma once

#include "common/kube/selector.h"
#include "ctl/cli/ctl.h"

extern const Option OPTION_PRUNE, OPTION_OBJECT_SELECTOR, OPTION_ALLOW_EMPTY;
#define APPLY_OPTIONS &OPTION_PRUNE, &OPTION_OBJECT_SELECTOR, &OPTION_ALLOW_EMPTY

typedef struct {
    GPtrArray *manifests;
    bool prunes;
    Selector *selector; /* empty for every object */
} ApplyScope;

/* Reads the files in the arguments. It refuses a prune that would delete everything, unless --allow-empty is given. */
G_GNUC_WARN_UNUSED_RESULT ApplyScope *apply_scope_load(const Ctl *ctl, GError **error);
void apply_scope_free(ApplyScope *scope);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(ApplyScope, apply_scope_free)
