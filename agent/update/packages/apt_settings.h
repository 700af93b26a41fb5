/* SPDX-License-Identifier: Apache-2.0 */
/* The settings under which apt resolves and downloads for a request. It gets lists and a cache of its own. */
#pragma once

#include "agent/update/packages/manager.h"

/* Writes them into REQUEST's workspace, and returns the argument for apt's -c. */
G_GNUC_WARN_UNUSED_RESULT char *apt_settings_write(const Packager *packager, const PackageRequest *request,
                                                   GError **error);
/* The argument that apt_settings_write() returns, without writing anything. */
char *apt_settings_path(const Packager *packager, const PackageRequest *request);
