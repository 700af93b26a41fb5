/* SPDX-License-Identifier: Apache-2.0 */
/* A host that OpenShift's daemon has configured. Its records stand in for a generation until Refit has one. */
#pragma once

#include "agent/update/plan/plan.h"

#define TAKEOVER_FORCE_FILE "/run/machine-config-daemon-force"

bool takeover_applies(const Root *root);
/* Whether OpenShift's daemon runs on this host. Two writers would undo each other's work. */
bool takeover_daemon_runs(const Root *root);

/*
 * The config of *SPEC, if Refit supports it. What that daemon has accepted is no reason to fail: such an entry that
 * Refit cannot read is left out of the config and of *SPEC, and NOTICES says so.
 */
G_GNUC_WARN_UNUSED_RESULT Config *takeover_read_config(const Root *root, Json **spec, GPtrArray *notices,
                                                       GError **error);

/*
 * Sets the plan's `previous` from that daemon's records, and its target's spec if it has none. *RET_PREVIOUS gets the
 * config that the daemon applied, and stays NULL on any other host.
 */
G_GNUC_WARN_UNUSED_RESULT bool takeover_load(Plan *plan, Config **ret_previous, GError **error);
