/* SPDX-License-Identifier: Apache-2.0 */
/* Which pods a NodeMaintenance waits for, or evicts. */
#pragma once

#include "common/protocol/pod.h"

typedef struct PodMatcher PodMatcher;

typedef struct {
    char *selector;
    GPtrArray *patterns; /* with any, only pods that request a matching resource are meant */
    /* SELECTOR and PATTERNS, compiled at first use: that can take megabytes, and most requests only wait. */
    PodMatcher *matcher;
    bool selects_all; /* the selector is empty */
    bool evicts;      /* otherwise the pods are left to end */
    bool force;
    bool deletes_empty_dirs;
    bool only_stragglers; /* only pods that the scheduler has bound in spite of the cordon */
    int64_t timeout;      /* 0 for none */
} PodRules;

/* SPEC is a `drainSpec` if EVICTS, and otherwise a `waitForPodCompletion`. */
G_GNUC_WARN_UNUSED_RESULT PodRules *pod_rules_new(Json *spec, bool evicts, GError **error);
/* RULES, for the time after their drain. */
PodRules *pod_rules_for_stragglers(PodRules *rules);
PodRules *pod_rules_ref(PodRules *rules);
void pod_rules_unref(PodRules *rules);

/* Whether they mean every pod that a drain for an update would evict. */
bool pod_rules_empty_node(const PodRules *rules);

/* A pod that is waited for is POD_PROTECTED. */
PodFate pod_rules_fate(const PodRules *rules, Json *pod, const Policy *policy);
