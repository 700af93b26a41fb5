/* SPDX-License-Identifier: Apache-2.0 */
/*
 * An update's work on DKMS modules. A new kernel gets them before the drain. A module whose own package changes is
 * built in a scratch place then, since jobs still use the old one; its package takes that build when it is installed.
 */
#pragma once

#include "agent/update/kernel/dkms.h"
#include "agent/update/kernel/scan.h"

typedef struct {
    GPtrArray *kernels; /* the releases that need the modules: the new ones, and the one that is to boot */
    GPtrArray *headers; /* the releases whose headers the update brings */
    char *running;
    char *manager;
    GPtrArray *files;       /* of the packages that bring sources */
    GPtrArray *directories; /* those that they have files in, below /usr/src */
    GPtrArray *outgoing;    /* the directories that the old packages have files in */
    char *scratch;

    /* Modules, from modules_unpack(): */
    GPtrArray *arriving;
    GPtrArray *leaving; /* as they are on the host now */
    GPtrArray *staying;
} ModuleWork;

extern const RecordType MODULE_WORK_RECORD;

/* NULL if there is nothing to do. WANTED is the kernel that is to boot, if that is not the running one. */
ModuleWork *modules_plan(const KernelScan *scan, const char *wanted);

/* These are called in this order. All take NULL for WORK, and can be repeated. */

G_GNUC_WARN_UNUSED_RESULT bool modules_unpack(const Host *host, ModuleWork *work, GError **error);
/* Keeps a new kernel's hooks from building a source that is about to go, which may not compile for that kernel. */
G_GNUC_WARN_UNUSED_RESULT bool modules_hide_leaving(const Host *host, const ModuleWork *work, GError **error);
/* Ends the hiding, and builds the unchanged modules for each kernel that is installed by now, with its headers. */
G_GNUC_WARN_UNUSED_RESULT bool modules_install_staying(const Host *host, const ModuleWork *work, GPtrArray *notices,
                                                       GError **error);
G_GNUC_WARN_UNUSED_RESULT bool modules_build_arriving(const Host *host, const ModuleWork *work, GPtrArray *notices,
                                                      GError **error);
/* Before the packages change, and after. */
G_GNUC_WARN_UNUSED_RESULT bool modules_offer_builds(const Host *host, const ModuleWork *work, GError **error);
G_GNUC_WARN_UNUSED_RESULT bool modules_finish(const Host *host, const ModuleWork *work, GPtrArray *notices,
                                              GError **error);
/* Before the packages are undone, and after. */
G_GNUC_WARN_UNUSED_RESULT bool modules_start_undo(const Host *host, const ModuleWork *work, GError **error);
G_GNUC_WARN_UNUSED_RESULT bool modules_finish_undo(const Host *host, const ModuleWork *work, GPtrArray *notices,
                                                   GError **error);
