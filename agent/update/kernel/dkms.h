/* SPDX-License-Identifier: Apache-2.0 */
/* Kernel modules that DKMS builds on the host. */
#pragma once

#include "agent/update/host/host.h"
#include "common/util/record.h"

typedef struct {
    char *name;
    char *version;
    char *release; /* the kernel that it is installed for; NULL for the source alone */
} Module;

extern const RecordType MODULE_RECORD;
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Module, record_free)

/* A Module for each source that DKMS knows, and one more for each kernel that it is installed for. */
GPtrArray *dkms_list(const Root *root);
bool dkms_has_source(const Root *root, const Module *module);
bool dkms_installs_by_itself(const Root *root, const Module *module);
bool dkms_has_headers(const Root *root, const char *release);

/* The module in the directory SOURCE, which is called NAME-VERSION; or NULL. */
Module *dkms_read_source(const Root *root, const char *source);

/* Builds and installs MODULE for RELEASE, unless that has happened. One that rules that kernel out gets a notice, or
 * fails if it is in use. */
G_GNUC_WARN_UNUSED_RESULT bool dkms_install(const Host *host, const Module *module, const char *release,
                                            GPtrArray *notices, GError **error);

/* Builds MODULE from SCRATCH/usr/src, and keeps the result below SCRATCH. It installs nothing, and can be repeated. */
G_GNUC_WARN_UNUSED_RESULT bool dkms_build_aside(const Host *host, const Module *module, const char *release,
                                                const char *scratch, GError **error);

/* Each of these three holds until dkms_end_overrides(). */

/* A new kernel's hooks do not see MODULE. */
G_GNUC_WARN_UNUSED_RESULT bool dkms_hide(const Root *root, const Module *module, GError **error);
/* Nothing builds MODULE for RELEASE. */
G_GNUC_WARN_UNUSED_RESULT bool dkms_rule_out(const Root *root, const Module *module, const char *release,
                                             GError **error);
/* Whoever builds MODULE for RELEASE gets what dkms_build_aside() has kept, if it has, in place of a compiler run. */
G_GNUC_WARN_UNUSED_RESULT bool dkms_offer_build(const Root *root, const Module *module, const char *release,
                                                const char *scratch, GError **error);
G_GNUC_WARN_UNUSED_RESULT bool dkms_end_overrides(const Root *root, GError **error);
