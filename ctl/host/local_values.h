/* SPDX-License-Identifier: Apache-2.0 */
/* With no cluster, options and manifests give the node's values and the Secrets that a HostConfig's blanks need. */
#pragma once

#include "common/config/blank.h"
#include "common/kube/selector.h"
#include "ctl/cli/ctl.h"

extern const Option OPTION_NODE_NAME, OPTION_NODE_IP, OPTION_NODE_LABEL, OPTION_SECRET;
#define VALUE_OPTIONS &OPTION_NODE_NAME, &OPTION_NODE_IP, &OPTION_NODE_LABEL, &OPTION_SECRET

typedef struct {
    char *name;
    char *ip;
    Labels *labels;
    Json *secrets; /* by name, as manifests */
} LocalValues;

/* From the Node and the Secrets among MANIFESTS, and the options, which win. */
G_GNUC_WARN_UNUSED_RESULT LocalValues *local_values_new(const Ctl *ctl, const GPtrArray *manifests, GError **error);
void local_values_free(LocalValues *values);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(LocalValues, local_values_free)

/* Fills a blank in. Fails with ERROR_NOT_FOUND, and says how to give it, if a value or a Secret is not there at all. */
G_GNUC_WARN_UNUSED_RESULT bool local_values_fill(const LocalValues *values, const Blank *blank, GError **error);

/* What would keep a cluster from using the Secret of BLANK, as it was given; or NULL. */
char *local_values_warning(const LocalValues *values, const Blank *blank);
