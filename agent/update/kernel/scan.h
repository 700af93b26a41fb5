/* SPDX-License-Identifier: Apache-2.0 */
/* What an update's packages do to the host's kernels. */
#pragma once

#include "agent/update/kernel/contents.h"

typedef struct {
    Packager packager;
    PackageSet *set;      /* borrowed; NULL if no package changes */
    GHashTable *incoming; /* a PackageChange to the Contents of its new version, for those that can matter */
    GHashTable *outgoing; /* likewise of its old one, for removals and for sources of modules */
    bool uses_dkms;

    /* Releases: */
    char *running;       /* NULL if an offline root does not say */
    GPtrArray *arriving; /* the new ones */
    GPtrArray *replaced; /* those whose own package changes */
    GPtrArray *after;    /* all that the host will have */
} KernelScan;

/* With MAY_STORE, the next scan of the same files is quick. */
G_GNUC_WARN_UNUSED_RESULT KernelScan *kernel_scan_new(const Packager *packager, PackageSet *set, bool may_store,
                                                      GError **error);
void kernel_scan_free(KernelScan *scan);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(KernelScan, kernel_scan_free)

/* Adds to WISHES the headers of the kernels that SET brings, if DKMS will need them. */
void kernel_scan_wish_headers(const Packager *packager, const PackageSet *set, GPtrArray *wishes);

/* Whether removing the installed package NAME would take the kernel RELEASE, or its modules, away. */
bool kernel_scan_holds_kernel(const Packager *packager, const char *name, const char *release);

/* Whether PACKAGE's name says which kernel it is, so that no upgrade makes it another than RELEASE. */
bool kernel_scan_names_release(const char *package, const char *release);

/* Sets *RET_RELEASE to the kernel that PACKAGE is or depends on, once the update is done; or leaves it NULL. */
G_GNUC_WARN_UNUSED_RESULT bool kernel_scan_find_release(const KernelScan *scan, const char *package, char **ret_release,
                                                        GError **error);

/* The package whose removal takes RELEASE or its modules away before the commit, or NULL. */
const PackageChange *kernel_scan_find_removal(const KernelScan *scan, const char *release);
