/* SPDX-License-Identifier: Apache-2.0 */
/* A MachineConfig's spec, decoded and validated: what a host should look like. Strings are borrowed from `spec`. */
#pragma once

#include "common/config/software.h"
#include "common/config/source.h"

enum {
    CONFIG_MAX_ENTRIES = 50000,
    CONFIG_MAX_ACCOUNTS = 2000,
    CONFIG_MAX_PATH_DEPTH = 64,
    CONFIG_MAX_KERNEL_ARGUMENTS_LENGTH = 2048
};

typedef enum {
    CONFIG_FILE,
    CONFIG_DIRECTORY,
    CONFIG_SYMLINK,
    CONFIG_HARD_LINK,
    CONFIG_ABSENT
} ConfigEntryKind;

typedef struct {
    const char *name;
    int64_t id; /* -1 if not given */
} ConfigOwner;

typedef struct {
    const char *path;
    ConfigEntryKind kind;
    int mode; /* -1 if not given */
    ConfigOwner user;
    ConfigOwner group;
    bool overwrite;
    bool seed;          /* `overwrite: false` in so many words: once written, it is the host's */
    bool keeps_content; /* a file without `contents`: SOURCES go after what the host has */
    bool secret;        /* its bytes are a Secret's, and are never shown */
    GPtrArray *sources;
    const char *target;
} ConfigEntry;

typedef struct {
    Json *spec;
    GPtrArray *entries; /* ConfigEntry, sorted by path */
    Json *units;        /* these three are arrays of Ignition's objects, or NULL */
    Json *users;
    Json *groups;
    Json *units_by_name;
    GBytes *authorities;         /* PEM for remote sources, or NULL */
    GPtrArray *kernel_arguments; /* single words, in order */
    Json *extensions;
    Software *software;           /* NULL without packages, kernel and upgrade */
    const char *kernel_type;      /* NULL for the default */
    const char *os_image;         /* NULL to keep the host's */
    const char *extensions_image; /* or NULL; not checked */
    bool fips;
    Json *install_only;  /* see install_only.h */
    const char *blank;   /* the path of a file that is still to be filled in (blank.h), or NULL */
    const char *absence; /* a path that must not exist, or NULL */
    const char *secret;  /* the path of an entry that is `secret`, or NULL */
    GPtrArray *refusals; /* what it asks for that Refit does on no host */
    GPtrArray *warnings;
} Config;

/* SPEC may be NULL, for the empty config. */
G_GNUC_WARN_UNUSED_RESULT Config *config_new(Json *spec, GError **error);
void config_free(Config *config);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Config, config_free)

/* Fails with ERROR_UNSUPPORTED if there are refusals. */
G_GNUC_WARN_UNUSED_RESULT bool config_check_supported(const Config *config, GError **error);

/* "v1-" and a SHA-256 that depends on what the config means, not on how it was encoded. */
char *config_digest(const Config *config);
/* Whether DIGEST, which may be NULL, covers a Secret's value. It is then hidden: it could reveal a short value. */
bool config_digest_is_private(const char *digest);

/* Whether the entry with that path has a Secret's bytes. PATH may be NULL. */
bool config_is_secret(const Config *config, const char *path);

/* What a part of a config is called: a file's path as the config spells it, or one of these. */
#define CAUSE_UNIT "unit:"
#define CAUSE_ACCOUNTS "accounts"
#define CAUSE_BOOT "kernel and OS"
#define CAUSE_PACKAGE "package:"
#define CAUSE_KERNEL "kernel"
#define CAUSE_UPGRADE "upgrade"

/* A map from each part to a digest of it, for comparing two configs without a host. */
Json *config_parts(const Config *config);

/* For config.c. */
G_GNUC_WARN_UNUSED_RESULT bool config_decode_storage(Config *config, size_t *budget, GError **error);
G_GNUC_WARN_UNUSED_RESULT bool config_check_units(Config *config, GError **error);
G_GNUC_WARN_UNUSED_RESULT bool config_check_accounts(const Config *config, GError **error);

bool config_is_image_reference(const char *text);

/* Splits a kernel command line at white space outside double quotes, which stay. */
GPtrArray *kernel_arguments_split(const char *line);
