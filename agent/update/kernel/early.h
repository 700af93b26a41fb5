/* SPDX-License-Identifier: Apache-2.0 */
/*
 * The one thing that changes a host before its drain: a kernel is installed beside the running one. That has a journal
 * of its own, since a Prepared transaction is dropped and made anew freely. The transaction takes it over when it
 * begins.
 */
#pragma once

#include "agent/update/kernel/change.h"
#include "agent/update/kernel/modules.h"

typedef struct {
    PackageSet *packages;
    KernelChange kernel;
    bool complete;
} Early;
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Early, record_free)

/* NULL if there is no early work on the host, or no record of it can be read. A damaged journal reads as incomplete. */
Early *early_load(const Root *root);
bool early_exists(const Root *root);
/* Takes the kernels that it has installed out of RELEASES, which may be NULL. */
void early_leave_out(const Root *root, GPtrArray *releases);

/*
 * Whether an update to SET can go on from EARLY: that is complete, nobody has removed its kernels, and SET still has
 * all of its packages. If so, this marks them in SET as `early`.
 */
bool early_adopt(const Root *root, const Early *early, PackageSet *set);

/*
 * Marks as `early` the new kernels and what their modules need to be built. Sets *RET_POSSIBLE unless they need an
 * upgrade of something that running programs may use, so that they have to wait for the drain all the same.
 */
G_GNUC_WARN_UNUSED_RESULT bool early_choose(const KernelScan *scan, bool *ret_possible, GError **error);

/* The marked ones of SET, or NULL. */
PackageSet *early_select(const PackageSet *set);

/* Installs PACKAGES, unless that has happened, with the modules that stay. After a failure, call early_withdraw(). */
G_GNUC_WARN_UNUSED_RESULT bool early_install(const Host *host, PackageSet *packages, const KernelChange *kernel,
                                             const ModuleWork *modules, GPtrArray *notices, GError **error);

/* Whether the host runs one of KERNEL's arrivals, so that their packages have to stay. */
bool early_is_running(const Root *root, const KernelChange *kernel);

/* Undoes the early work on the host, if there is any. It can be interrupted and repeated. */
G_GNUC_WARN_UNUSED_RESULT bool early_withdraw(const Host *host, GError **error);
/* The same, only if a kill or a power cut has interrupted that work, or its journal is damaged. */
G_GNUC_WARN_UNUSED_RESULT bool early_withdraw_unfinished(const Host *host, GError **error);

/* Removes the journal of early work, once a transaction has taken that work over. */
G_GNUC_WARN_UNUSED_RESULT bool early_forget(const Root *root, GError **error);

/* For when no update is open: removes the scratch space, unless early work is still to be undone. */
void early_tidy(const Root *root);
