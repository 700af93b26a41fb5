/* SPDX-License-Identifier: Apache-2.0 */
/* The kernels in /boot, by release and by type: default, realtime or 64k-pages. */
#pragma once

#include "agent/update/boot/loader.h"

#define KERNELS_DEFAULT_TYPE "default"

/* Patterns of releases, for GRegex and for grep -E. */
#define KERNELS_REALTIME "[-.+](rt|realtime)([-.0-9]|$)"
#define KERNELS_64K_PAGES "64k"
#define KERNELS_IGNORED "rescue|debug|[.](dpkg-|old$|bak$|sig$)"

const char *kernels_type_of(const char *release);

/* NULL if an offline root does not say. */
char *kernels_running(const Root *root);
bool kernels_type_runs(const Root *root, const char *type);

/* The releases of TYPE, or with NULL of any type. */
GPtrArray *kernels_list(const Root *root, const char *type);
bool kernels_are_all_default(const Root *root);

bool kernels_is_newer(const char *a, const char *b);
/* Whether one would be an upgrade of the other: of the same type, and of the same flavour, such as cloud-amd64. */
bool kernels_are_alike(const char *a, const char *b);
/* The newest of RELEASES that is like LIKE, or with NULL of all; NULL if there is none. */
const char *kernels_newest_like(const GPtrArray *releases, const char *like);

char *kernels_initramfs_path(const Root *root, const char *release);
/* The bytes of RELEASE's image, or of its initramfs; 0 if there is none. RELEASE may be NULL. */
size_t kernels_image_size(const Root *root, const char *release);
size_t kernels_initramfs_size(const Root *root, const char *release);

/* Whether /boot has room for something of about SIZE, which PURPOSE names. */
G_GNUC_WARN_UNUSED_RESULT bool kernels_check_room(const Root *root, size_t size, const char *purpose, GError **error);
