/* SPDX-License-Identifier: Apache-2.0 */
/* What an update does to a host's packages, each from version to version. apply.h carries it out. */
#pragma once

#include "agent/update/host/host.h"
#include "common/util/record.h"

#define STORE_PACKAGES "/var/lib/refit/packages"
#define STORE_PACKAGE_COPIES STORE_PACKAGES "/copies"

typedef struct {
    char *name;         /* with its architecture only if that is a foreign one */
    char *architecture; /* where the manager needs it */
    char *from;         /* NULL if it is new, or is installed beside its other versions as an rpm of a kernel is */
    char *to;           /* NULL if it is removed. An rpm's version is [EPOCH:]VERSION-RELEASE. */
    char *cause;        /* the entry that asks for it; NULL for a dependency */
    bool was_automatic; /* it was marked as installed only for other packages */
    bool automatic;     /* it is marked so afterwards */
    bool had_remains;   /* it was not installed, but its config files were there */
    bool was_broken;    /* it was half installed to begin with, so a rollback need not make it work */
    bool early;         /* another step installs it before the drain */
    bool late;          /* it is removed only at the commit */
    bool held;          /* the host holds it, and its entry ignores that */
    bool is_tool; /* it is new, and has no file that the boot, the kernel or systemd reads; known once it is fetched */
    char *new_file; /* host paths of the copies of TO and of FROM */
    char *old_file;
    char *index_entry;  /* what a repository's index would say of NEW_FILE, so that apt need not open it; or NULL */
    bool not_of_kernel; /* NEW_FILE is known to hold no kernel, module, header or module source */
} PackageChange;

typedef struct {
    char *id; /* names the copies of config files that applying it makes */
    char *manager;
    GPtrArray *changes;       /* PackageChange, in an order in which they can be done */
    GPtrArray *others;        /* the names of all other packages that the host had */
    GPtrArray *configs;       /* the paths of these packages' config files, in either version */
    GPtrArray *managed;       /* the config's files, which no package may change or take along */
    GPtrArray *switched;      /* those of them that this update changes */
    GPtrArray *retired_units; /* those that the old versions have and the new ones lack */
    bool before_reboot;       /* a reboot follows, so the packages' scripts need not start or stop any service */
} PackageSet;

extern const RecordType PACKAGE_CHANGE_RECORD, PACKAGE_SET_RECORD;
G_DEFINE_AUTOPTR_CLEANUP_FUNC(PackageSet, record_free)

/* "install", "remove", or "change" for an upgrade and a downgrade. */
const char *package_change_verb(const PackageChange *change);
/* Such as "openssl 3.0.15-1 -> 3.0.17-1". */
char *package_change_describe(const PackageChange *change);

/* Adds a change to CHANGES, with copies of the strings. */
PackageChange *package_change_add(GPtrArray *changes, const char *name, const char *from, const char *to);

/* The first change of NAME, or NULL. SET may be NULL. */
PackageChange *package_set_find(const PackageSet *set, const char *name);

/* A new set, called PART, with those changes of SET for which CHOOSE is true. */
PackageSet *package_set_select(const PackageSet *set, const char *part, bool (*choose)(const PackageChange *change));
