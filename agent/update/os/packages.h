/* SPDX-License-Identifier: Apache-2.0 */
/* Which files belong to an installed package. The code that changes packages is in ../packages/. */
#pragma once

#include "agent/update/host/host.h"

/*
 * Whether a package has the bytes of HANDLE at the final PATH, by the digests that its manager keeps. *INDEX starts as
 * NULL, serves later calls, and is the caller's to free.
 */
bool packages_ship(const Host *host, GHashTable **index, int handle, const char *path);

/* The digest of the file HANDLE, in hex; NULL if it cannot be read. */
char *packages_digest(int handle, GChecksumType type);
