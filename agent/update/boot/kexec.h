/* SPDX-License-Identifier: Apache-2.0 */
/* A reboot that skips the firmware and the boot loader. */
#pragma once

#include "agent/update/boot/loader.h"

/* Loads what the boot loader would start next. If that kernel fails, the host reboots through the firmware. */
G_GNUC_WARN_UNUSED_RESULT bool kexec_load_next(const Host *host, GError **error);
void kexec_unload(const Host *host);

/* Shuts down as for a reboot, and then starts the kernel that is loaded. */
G_GNUC_WARN_UNUSED_RESULT bool kexec_start(const Host *host, GError **error);

/* Debian's kexec-tools can turn an ordinary reboot into a kexec of the newest kernel, which would skip a trial and
 * defeat a rollback. This prevents that for the next reboot. */
void kexec_prevent(const Root *root);
