/* SPDX-License-Identifier: Apache-2.0 */
/* dpkg's database. Most of these are members of PackageManager, which says what they do. */
#pragma once

#include "agent/update/packages/manager.h"

#define DPKG_DIRECTORY "/var/lib/dpkg"
#define DPKG_STATUS DPKG_DIRECTORY "/status"
#define DPKG_FRONTEND_LOCK DPKG_DIRECTORY "/lock-frontend"

/* Beside a rebuilt copy: lines of " PATH DIGEST-IN-THE-COPY DIGEST-AS-SHIPPED", for config files that were edited. */
#define DEB_DIGESTS_SUFFIX ".digests"

/* The value of NAME in a control file's STANZA, with its further lines; or NULL. */
char *deb_field(const char *stanza, const char *name);
/* What apt calls the package. */
char *deb_name(const char *package, const char *architecture, const char *native);

G_GNUC_WARN_UNUSED_RESULT char *dpkg_architecture(const Packager *packager, GError **error);
/* dpkg has one while it runs, and leaves it behind if it is killed. */
bool dpkg_has_journal(const Packager *packager);
/* Each package that dpkg knows, to its stanza. */
G_GNUC_WARN_UNUSED_RESULT GHashTable *dpkg_list_stanzas(const Packager *packager, GError **error);
/* The path of the control file MEMBER, such as "list", of the package with that STANZA. */
char *dpkg_info_path(const char *stanza, const char *member);

bool dpkg_enters_root(const Packager *packager);
char *dpkg_find_user(const Packager *packager);
G_GNUC_WARN_UNUSED_RESULT GHashTable *dpkg_list_installed(const Packager *packager, GError **error);
G_GNUC_WARN_UNUSED_RESULT GHashTable *dpkg_list_relations(const Packager *packager, const GPtrArray *of_interest,
                                                          GError **error);
G_GNUC_WARN_UNUSED_RESULT GPtrArray *dpkg_list_files(const Packager *packager, const char *copy, const GPtrArray *names,
                                                     GError **error);
G_GNUC_WARN_UNUSED_RESULT bool dpkg_hold(const Packager *packager, const GPtrArray *names, GError **error);

/* dpkg_revert.c */

G_GNUC_WARN_UNUSED_RESULT bool dpkg_revert(const Packager *packager, const GPtrArray *changes, GError **error);
/* apt refuses to run after anyone's dpkg was cut short. */
void dpkg_finish_interrupted(const Packager *packager);
/*
 * Call this after installing the new files of CHANGES, or with OLD the old ones. A rebuilt package contains the config
 * files as they were edited, so dpkg takes those for unedited, and its next upgrade would overwrite them. This puts
 * the digests that the package was shipped with back into the database.
 */
G_GNUC_WARN_UNUSED_RESULT bool dpkg_restore_digests(const Packager *packager, const GPtrArray *changes, bool old,
                                                    GError **error);
