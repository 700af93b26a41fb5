/* SPDX-License-Identifier: Apache-2.0 */
/* Packages from one source often need exactly each other's version. No manager downgrades them together unasked. */
#pragma once

#include "agent/update/packages/manager.h"

/*
 * For each wish of REQUEST that moves a package to a version, adds the same wish for the packages that have its present
 * version too, and that it needs or that need it. Returns whether there were any.
 */
bool lockstep_add_wishes(const Packager *packager, PackageRequest *request, GHashTable *installed);
