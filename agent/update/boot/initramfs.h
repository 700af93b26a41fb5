/* SPDX-License-Identifier: Apache-2.0 */
/* A kernel's initramfs, as initramfs-tools or dracut makes it. */
#pragma once

#include "agent/update/boot/loader.h"

/* Whether RELEASE has one, and Refit may run a tool that makes another. */
bool initramfs_can_rebuild(const Host *host, const char *release);

/* Whether PATH is among the settings from which every initramfs is made. */
bool initramfs_is_setting(const char *path);

/* Lists what that of RELEASE holds. That is slow, so the answer is stored for initramfs_find_change(). */
void initramfs_remember_contents(const Host *host, const char *release);

/*
 * Something that goes into RELEASE's initramfs and has changed after SINCE, and after that was made; or NULL. The
 * modules that go into the one of the kernel LIKE, which may be NULL, count too. One that cannot be listed has changed.
 */
char *initramfs_find_change(const Host *host, const char *release, const char *like, int64_t since);

/* Makes TRIAL_INITRAMFS for RELEASE. No boot entry names that by itself. */
G_GNUC_WARN_UNUSED_RESULT bool initramfs_build_trial(const Host *host, const char *release, GError **error);
bool initramfs_has_trial(const Root *root);
void initramfs_drop_trial(const Root *root);

/* Puts TRIAL_INITRAMFS, if there is one, in the place of RELEASE's own. */
G_GNUC_WARN_UNUSED_RESULT bool initramfs_promote_trial(const Root *root, const char *release, GError **error);

/* Copies RELEASE's initramfs to the directory BACKUP. */
G_GNUC_WARN_UNUSED_RESULT bool initramfs_back_up(const Root *root, const char *release, const char *backup,
                                                 GError **error);
void initramfs_drop_backup(const Root *root, const char *backup);
/* If another program has rebuilt it since, that image becomes TRIAL_INITRAMFS, and the copy comes back. */
G_GNUC_WARN_UNUSED_RESULT bool initramfs_put_rebuilt_on_trial(const Root *root, const char *release, const char *backup,
                                                              GError **error);
/* Puts that copy back, if there is one. */
G_GNUC_WARN_UNUSED_RESULT bool initramfs_restore(const Root *root, const char *release, const char *backup,
                                                 GError **error);
