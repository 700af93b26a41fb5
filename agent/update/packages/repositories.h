/* SPDX-License-Identifier: Apache-2.0 */
/*
 * A private copy of a package manager's settings as the update will leave them. With it, a repository and its key that
 * come in the same config can be used before the drain, while the host is still untouched.
 */
#pragma once

#include "agent/update/packages/manager.h"

/* Empties the place for such copies in the request's workspace. */
G_GNUC_WARN_UNUSED_RESULT bool repositories_begin(const Packager *packager, const PackageRequest *request,
                                                  GError **error);

/* Removes the copies, which may hold passwords. */
void repositories_end(const Packager *packager, const PackageRequest *request);

/* Whether the update changes the file PATH, or anything below it. */
bool repositories_change(const PackageRequest *request, const char *path);

/* The text that PATH will have, in which each path of a planned file, such as a key's, is that of a copy. */
G_GNUC_WARN_UNUSED_RESULT char *repositories_read(const Packager *packager, const PackageRequest *request,
                                                  const char *path, GError **error);

/* Copies the file PATH, or the files in the directory PATH, and returns the copy's name for the manager's tools. */
G_GNUC_WARN_UNUSED_RESULT char *repositories_copy(const Packager *packager, const PackageRequest *request,
                                                  const char *path, GError **error);

/* The same for TEXT, as a file called NAME that only root may read. */
G_GNUC_WARN_UNUSED_RESULT char *repositories_write(const Packager *packager, const PackageRequest *request,
                                                   const char *name, const char *text, GError **error);
/* The path that repositories_write() returns for NAME. */
char *repositories_path(const Packager *packager, const PackageRequest *request, const char *name);
