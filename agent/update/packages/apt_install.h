/* SPDX-License-Identifier: Apache-2.0 */
/* Installs the copies in the store with apt. These are members of PackageManager, which says what they do. */
#pragma once

#include "agent/update/packages/manager.h"

G_GNUC_WARN_UNUSED_RESULT bool apt_index(const Packager *packager, const GPtrArray *changes, GError **error);
G_GNUC_WARN_UNUSED_RESULT bool apt_rehearse(const Packager *packager, const GPtrArray *changes, GError **error);
G_GNUC_WARN_UNUSED_RESULT bool apt_apply(const Packager *packager, const GPtrArray *changes, GError **error);
