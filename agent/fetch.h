/* SPDX-License-Identifier: Apache-2.0 */
/* Reads a target's objects from the API server, all at once. They stay text: only the worker parses them. */
#pragma once

#include "agent/update/store/journal.h"
#include "common/kube/client.h"

typedef struct Fetch Fetch;

/* ANSWERS is {"config", "values", "dpus", "machineConfig", "configSecret", "policies", "machineConfiguration",
 * "secrets": {NAME: text}}, or NULL with an ERROR. */
typedef void (*FetchCallback)(Json *answers, const GError *error, void *userdata);

/* What JOURNAL, which may be NULL, says that the host runs may be missing, or forbidden. The callback may free the
 * fetch. */
Fetch *fetch_start(Kube *kube, const char *config, const char *values, const char *dpus, const Journal *journal,
                   FetchCallback callback, void *userdata);
void fetch_free(Fetch *fetch);
