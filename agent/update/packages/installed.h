/* SPDX-License-Identifier: Apache-2.0 */
/* The packages that a host has: a table from each name to its InstalledPackage. */
#pragma once

#include "agent/update/packages/set.h"

typedef struct {
    char *name;
    GPtrArray *versions; /* empty if only its config files are left; only a kernel has several */
    bool usable;         /* false if it is half installed, and so has to be installed again or removed */
    bool held;
} InstalledPackage;

GHashTable *installed_new(void);
/* NAME's entry, which is added if there is none. */
InstalledPackage *installed_ensure(GHashTable *installed, const char *name);
/* NULL if it is not installed. */
InstalledPackage *installed_get(GHashTable *installed, const char *name);
bool installed_has(GHashTable *installed, const char *name, const char *version);
/* Whether the host is as CHANGE leaves it, or as CHANGE found it. */
bool installed_is_after(GHashTable *installed, const PackageChange *change);
bool installed_is_before(GHashTable *installed, const PackageChange *change);
