/* SPDX-License-Identifier: Apache-2.0 */
/* Which kernel boots, from the plan to the commit or the rollback. `kernel`, `upgrade` and `kernelType` share this. */
#pragma once

#include "agent/update/boot/loader.h"
#include "common/util/record.h"

typedef struct {
    char *loader;        /* NULL if Refit knows none here, so that the host picks a kernel by itself */
    KernelChoice before; /* its release is NULL if the default is an entry that Refit does not know */
    KernelChoice after;  /* with no release, BEFORE stays */
    char *fallback;      /* the running kernel, which is the default until the commit */
    char *tried;         /* the kernel that has to come up; or NULL */
    bool of_type;        /* kernelType asks for it */
    bool no_trial;
    bool spares_settings; /* the loader's kernel_settings are a file of the config */
    GPtrArray *arriving;  /* the releases that the update installs */
} KernelChange;

extern const RecordType KERNEL_CHANGE_RECORD;

/* Keeps the running kernel as the default. Installing another would otherwise make that the default, untried. */
G_GNUC_WARN_UNUSED_RESULT bool kernel_change_hold(const Host *host, const KernelChange *change, GError **error);

/* Whether the kernel that is to be tried can boot. dnf succeeds even if dracut has failed. */
G_GNUC_WARN_UNUSED_RESULT bool kernel_change_check_files(const Host *host, const KernelChange *change, GError **error);

G_GNUC_WARN_UNUSED_RESULT bool kernel_change_verify(const Host *host, const KernelChange *change, GError **error);
G_GNUC_WARN_UNUSED_RESULT bool kernel_change_commit(const Host *host, const KernelChange *change, GError **error);

/* Ends the hold, and makes the earlier choice the default again. */
G_GNUC_WARN_UNUSED_RESULT bool kernel_change_withdraw(const Host *host, const KernelChange *change, GError **error);
/* The same for a rollback, whose reboot must bring back the kernel that ran before the update. */
G_GNUC_WARN_UNUSED_RESULT bool kernel_change_undo(const Host *host, const KernelChange *change, GPtrArray *notices,
                                                  GError **error);
