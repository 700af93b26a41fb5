/* SPDX-License-Identifier: Apache-2.0 */
/* Runs apt-get, and reads what it prints. */
#pragma once

#include "agent/update/packages/manager.h"

/* apt never takes a name for a pattern, and refuses little: resolve.c decides what may change or be removed. */
#define APT_GET                                                                                                        \
    "apt-get", "-q", "-y", "-o", "APT::Cmd::Pattern-Only=true", "-o", "APT::Get::AutomaticRemove=false", "-o",         \
        "APT::Get::Purge=false", "--no-install-recommends", "--no-install-suggests", "--allow-downgrades",             \
        "--allow-change-held-packages", "--reinstall"

/* Without any list to read, apt starts in a fraction of the time. */
#define APT_NO_SOURCES                                                                                                 \
    "-o", "Dir::Etc::SourceList=/dev/null", "-o", "Dir::Etc::SourceParts=/dev/null", "-o",                             \
        "Dir::Cache::pkgcache=", "-o", "Dir::Cache::srcpkgcache="

/* Runs ARGV followed by MORE, and returns the output. If apt fails, the error has CODE and names the cause. */
G_GNUC_WARN_UNUSED_RESULT char *apt_get_run(const Packager *packager, const char *const *argv, const GPtrArray *more,
                                            ErrorCode code, GError **error);

/* The lines of OUTPUT that name a cause of failure, for an error's message; NULL if there is none. */
char *apt_get_find_causes(const Packager *packager, const char *output);

/* The PackageChanges in the OUTPUT of --simulate. INSTALLED gives their old versions, and may be NULL. */
GPtrArray *apt_get_read_simulation(const char *output, GHashTable *installed);
