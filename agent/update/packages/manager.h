/* SPDX-License-Identifier: Apache-2.0 */
/* What the rest of this folder needs of a package manager. A new one is one PackageManager, listed in managers.c. */
#pragma once

#include "agent/update/files/tree.h"
#include "agent/update/packages/installed.h"

typedef struct PackageManager PackageManager;

/* A manager on one host. */
typedef struct {
    const Host *host;
    const PackageManager *manager;
    const char *prefix; /* put before a host path for its tools: --root's directory, unless they run inside it */
    bool before_reboot; /* as in PackageSet */
} Packager;

typedef struct {
    GPtrArray *needs;    /* each is one name, or several that would each do, with spaces between */
    GPtrArray *provides; /* its own name too */
} PackageRelations;

typedef struct {
    char *path;
    int64_t size;
    bool is_config; /* where the manager can tell */
} PackageFile;

typedef struct {
    char *name;
    char *version; /* NULL for any */
    char *cause;
    char *file; /* the host path of a copy of that version that Refit has kept, or NULL */
    bool absent;
    bool ignores_hold;
} PackageWish;

typedef struct {
    GPtrArray *wishes;     /* PackageWish; only those that the host does not meet */
    bool upgrades;         /* all other packages are upgraded too */
    GPtrArray *frozen;     /* InstalledPackage that must stay as they are; one with no version must not be installed */
    GPtrArray *copies;     /* a PackageWish with a `file` for each copy that Refit has kept */
    Tree *tree;            /* the planned files, which say what the repositories will be */
    const char *workspace; /* the host path of a directory for indexes and downloads */
    bool offline;          /* no repository is used */
    bool refreshes;        /* the indexes are fetched again */
    bool only_looks;       /* nothing outside the workspace may change */
} PackageRequest;

/* Unless a comment says otherwise, arrays hold the names of packages, and tables are keyed by them. */
struct PackageManager {
    const char *name;                   /* of its main tool */
    const char *suffix;                 /* of a package's file */
    const char *const *config_suffixes; /* of the spare copies of a config file; the first marks the package's own */
    const char *const *databases;       /* paths that change with each install, for drift */
    const char *const *settings;        /* the directories that say where packages come from */

    /* The packages that stand for one of OpenShift's extensions or kernel types; any other name stands for itself. */
    G_GNUC_WARN_UNUSED_RESULT GPtrArray *(*translate)(const Packager *packager, const char *wish, GError **error);
    /* Cuts a version off the end of a kernel's NAME and returns it. This and the next may be NULL. */
    char *(*split_version)(char *name);
    /* Whether WISHED is a shorter way to write VERSION. */
    bool (*abbreviates)(const char *wished, const char *version);
    /* Under --root: whether the commands that were named for its tools enter that directory. */
    bool (*enters_root)(const Packager *packager);
    /* What holds its lock, such as "process 12"; NULL if nothing does. */
    char *(*find_user)(const Packager *packager);

    G_GNUC_WARN_UNUSED_RESULT GHashTable *(*list_installed)(const Packager *packager, GError **error);
    /* A set of those that came only as dependencies. */
    G_GNUC_WARN_UNUSED_RESULT GHashTable *(*list_automatic)(const Packager *packager, GError **error);
    /* PackageRelations of all installed packages. What they provide need be complete only for those OF_INTEREST. */
    G_GNUC_WARN_UNUSED_RESULT GHashTable *(*list_relations)(const Packager *packager, const GPtrArray *of_interest,
                                                            GError **error);
    /* The PackageFiles, directories left out, in the file COPY or, if that is NULL, of the installed NAMES. */
    G_GNUC_WARN_UNUSED_RESULT GPtrArray *(*list_files)(const Packager *packager, const char *copy,
                                                       const GPtrArray *names, GError **error);

    /* The PackageChanges, with names and versions only. *RET_SAID may get the tool's complaints about a wish. */
    G_GNUC_WARN_UNUSED_RESULT GPtrArray *(*resolve)(const Packager *packager, const PackageRequest *request,
                                                    GHashTable *installed, char **ret_said, GError **error);
    /* After resolve(). Sets `new_file` of each of CHANGES that lacks one, and with OLD, `old_file` where it can. */
    G_GNUC_WARN_UNUSED_RESULT bool (*download)(const Packager *packager, const PackageRequest *request,
                                               const GPtrArray *changes, bool old, GError **error);
    /* Makes the `old_file` of each of CHANGES from the installed files. */
    G_GNUC_WARN_UNUSED_RESULT bool (*rebuild)(const Packager *packager, const GPtrArray *changes, GError **error);
    /* Sets the `index_entry` of each of CHANGES that lacks one and can use one. May be NULL. */
    G_GNUC_WARN_UNUSED_RESULT bool (*index)(const Packager *packager, const GPtrArray *changes, GError **error);
    /* Finds what would fail in apply(), as far as it can. */
    G_GNUC_WARN_UNUSED_RESULT bool (*rehearse)(const Packager *packager, const GPtrArray *changes, GError **error);

    /* These use only the changes' files. */
    G_GNUC_WARN_UNUSED_RESULT bool (*apply)(const Packager *packager, const GPtrArray *changes, GError **error);
    /* From whatever state apply() or an earlier revert() was left in. */
    G_GNUC_WARN_UNUSED_RESULT bool (*revert)(const Packager *packager, const GPtrArray *changes, GError **error);
    G_GNUC_WARN_UNUSED_RESULT bool (*mark)(const Packager *packager, const GPtrArray *names, bool automatic,
                                           GError **error);
    /* May be NULL, if a hold outlasts a change. */
    G_GNUC_WARN_UNUSED_RESULT bool (*hold)(const Packager *packager, const GPtrArray *names, GError **error);
};

/* Runs ARGV followed by MORE, which may be NULL, with no questions asked. */
G_GNUC_WARN_UNUSED_RESULT bool packager_run(const Packager *packager, const char *const *argv, const GPtrArray *more,
                                            char **ret_output, GError **error);
/* The same for a COMMAND that has more than `argv`. Its environment is added to. */
G_GNUC_WARN_UNUSED_RESULT bool packager_run_command(const Packager *packager, Command command, const GPtrArray *more,
                                                    char **ret_output, GError **error);
/* Returns the output, standard error included. An exit status other than 0 is no error, and sets *RET_FAILED. */
G_GNUC_WARN_UNUSED_RESULT char *packager_try(const Packager *packager, const char *const *argv, const GPtrArray *more,
                                             bool *ret_failed, GError **error);
/* What a tool SAID, as one line for an error. On a host with Secrets it goes to the private log instead. */
char *packager_quote(const Packager *packager, const char *said);

/* The name by which the manager's tools find the host's PATH. */
char *packager_path(const Packager *packager, const char *path);

/* Waits until no other program uses the manager. ERROR_BUSY after ten minutes. */
G_GNUC_WARN_UNUSED_RESULT bool packager_await(const Packager *packager, GError **error);
/* For find_user(): who has a POSIX lock on the host's PATH. */
char *packager_find_lock(const Packager *packager, const char *path);

bool packager_version_matches(const Packager *packager, const char *wished, const char *version);

/* A file name for that version of NAME. One that Refit has REBUILT from the installed files is told by its name. */
char *packager_copy_name(const Packager *packager, const char *name, const char *version, bool rebuilt);
bool packager_copy_is_rebuilt(const char *path);

/* For download(). FOUND maps "NAME VERSION" to a path. Returns how many of CHANGES are still without their file. */
size_t packager_assign_files(const GPtrArray *changes, GHashTable *found, bool old);

/* For list_relations() and list_files(). */
GHashTable *relations_new(void);
PackageRelations *relations_ensure(GHashTable *relations, const char *name);
GPtrArray *package_files_new(void);
void package_files_add(GPtrArray *files, const char *path, int64_t size, bool is_config);

GPtrArray *package_wishes_new(void);
/* Copies the strings. */
PackageWish *package_wishes_add(GPtrArray *wishes, const char *name, const char *version, const char *cause);
/* Each name to its wish, which the table borrows. */
GHashTable *package_wishes_index(const GPtrArray *wishes);
