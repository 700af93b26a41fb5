/* SPDX-License-Identifier: Apache-2.0 */
/*
 * A trial boot happens once because GRUB clears a flag before it. GRUB cannot write to RAID, LVM, LUKS, Btrfs or ZFS,
 * so where /boot is on one of these, the flag is on the EFI system partition.
 */
#pragma once

#include "agent/update/boot/loader.h"

#define TRIAL_BOOT_FLAG "refit-trial.env"

/* A kernel that panics and an initramfs that fails must reboot. By default, dracut waits for ever or opens a shell. */
#define TRIAL_BOOT_ARGUMENTS "panic=10", "rd.shell=0", "rd.emergency=reboot", "rd.timeout=300"
/* Nothing else shows afterwards which initramfs a kernel had. */
#define TRIAL_INITRAMFS_ARGUMENT "refit.initramfs=trial"

typedef struct {
    char *efi_partition; /* as in Trial */
    bool impossible;
} TrialPlace;

G_GNUC_WARN_UNUSED_RESULT bool trial_boot_find_place(const Host *host, const BootLoader *loader, TrialPlace *ret_place,
                                                     GError **error);

G_GNUC_WARN_UNUSED_RESULT bool trial_boot_start(const Root *root, const BootLoader *loader, Trial trial,
                                                GError **error);
/* Can be repeated, and needs no trial to have started. */
G_GNUC_WARN_UNUSED_RESULT bool trial_boot_end(const Root *root, const BootLoader *loader, const char *efi_partition,
                                              GError **error);

/* For loaders: the text of a flag that is set. */
Json *trial_boot_flag(void);
/* A part of GRUB's script that runs COMMAND if it finds TRIAL's flag set, and can clear it. */
char *trial_boot_script(Trial trial, const char *command);
/* CONFIG without that part. */
char *trial_boot_strip(const char *config);
