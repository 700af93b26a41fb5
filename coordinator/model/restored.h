/* SPDX-License-Identifier: Apache-2.0 */
/*
 * Hosts may have been updated since an export was made, and its manifests would take them back. So refitctl restore
 * pauses each pool and DPUSet, and the coordinator resumes it once its hosts have shown that this will not happen.
 */
#pragma once

#include "coordinator/model/writer.h"

/* The values of ANNOTATION_AFTER_RESTORE, which say what happens once the hosts have been checked. */
#define AFTER_RESTORE_RESUME "resume"
#define AFTER_RESTORE_STAY_PAUSED "stay-paused"

/* The value of ANNOTATION_EXPORTED_TARGETS for a Node of an export: what it ran, and what it had been given. */
Json *restored_list_targets(const Node *exported);

/* Names a host that GROUP would take back, or that has not reported yet. NULL if there is none, or GROUP is not waiting
 * for that check. FLEET must be assigned. */
char *restored_find_doubt(const Fleet *fleet, const Group *group);

/* Ends the check of each pool and DPUSet that has no such host. */
void restored_resume_groups(const Fleet *fleet, Writer *writer);

/* Makes PATCH pause or resume a pool, or else a DPUSet. */
void restored_patch_pause(Json *patch, bool is_pool, bool paused);
