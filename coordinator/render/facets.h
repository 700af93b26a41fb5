/* SPDX-License-Identifier: Apache-2.0 */
/* A rendered config as the smallest things that one edit can change: a file, a drop-in, a key, a kernel argument. */
#pragma once

#include "common/config/blank.h"
#include "common/config/config.h"

typedef struct {
    char *cause;              /* the part that it belongs to: see config_parts() */
    char *digest;             /* gives no Secret's value away */
    char *text;               /* what can be shown of it, or NULL; a file has ENTRY instead */
    const ConfigEntry *entry; /* or NULL */
    const Blank *blank;       /* that fills ENTRY, or NULL */
    bool is_secret_value;     /* it changes when the Secret of its file is rotated */
    bool is_absent;           /* a package that must not be installed */
} Facet;

typedef struct {
    Config *config; /* without the versions of its Secrets */
    GPtrArray *blanks;
    Json *parts;
    GHashTable *by_name; /* names are for people, such as "/etc/motd" or "kernel argument iommu=pt" */
} Facets;

/* SPEC may be NULL, for the empty config. */
G_GNUC_WARN_UNUSED_RESULT Facets *facets_new(Json *spec, GError **error);
void facets_free(Facets *facets);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Facets, facets_free)

/* The sorted names of those that differ, or that only one has. The array borrows them. */
GPtrArray *facets_compare(const Facets *a, const Facets *b);
