/* SPDX-License-Identifier: Apache-2.0 */
/* apt resolves and downloads. It has lists of its own, so the host's daily job is never in its way. */
#include "agent/update/packages/apt.h"

#include "agent/update/os/extensions.h"
#include "agent/update/packages/apt_get.h"
#include "agent/update/packages/apt_install.h"
#include "agent/update/packages/apt_settings.h"
#include "agent/update/packages/deb_rebuild.h"
#include "agent/update/packages/dpkg.h"
#include "common/util/text.h"

static GPtrArray *translate(const Packager *packager, const char *wish, GError **error)
{
    g_autofree char *architecture = dpkg_architecture(packager, error);
    if (!architecture)
        return NULL;
    g_autofree char *distribution = root_read_setting(packager->host->root, "/etc/os-release", "ID");
    bool ubuntu = str_equal(distribution, "ubuntu");
    g_autofree char *headers = g_strconcat("kernel-devel linux-headers-", ubuntu ? "generic" : architecture, NULL);
    g_autofree char *realtime =
        ubuntu ? g_strdup("realtime linux-realtime") : g_strconcat("realtime linux-image-rt-", architecture, NULL);
    return extensions_look_up(STRV("kerberos krb5-user", "ipsec libreswan", "two-node-ha pacemaker pcs fence-agents",
                                   "64k-pages linux-generic-64k", headers, realtime),
                              wish);
}

static GHashTable *list_automatic(const Packager *packager, GError **error)
{
    g_autofree char *native = dpkg_architecture(packager, error);
    g_autoptr(GBytes) states = NULL;
    if (!native || !root_read(packager->host->root, "/var/lib/apt/extended_states", &states, error))
        return NULL;
    GHashTable *automatic = table_new(NULL);
    g_autofree char *text = states ? text_from_bytes(states) : NULL;
    g_auto(GStrv) stanzas = g_strsplit(text ?: "", "\n\n", -1);
    STRV_FOREACH (stanza, stanzas) {
        g_autofree char *name = deb_field(stanza, "Package");
        g_autofree char *architecture = deb_field(stanza, "Architecture");
        g_autofree char *flag = deb_field(stanza, "Auto-Installed");
        if (name && str_equal(flag, "1"))
            g_hash_table_add(automatic, deb_name(name, architecture ?: native, native));
    }
    return automatic;
}

static bool mark(const Packager *packager, const GPtrArray *names, bool automatic, GError **error)
{
    /* Under --root, apt-get may be all that has been named. */
    if (!runner_can_run(&packager->host->runner, "apt-mark"))
        return packager_run(packager, STRV("apt-get", APT_NO_SOURCES, automatic ? "markauto" : "unmarkauto"), names,
                            NULL, error);
    return packager_run(packager, STRV("apt-mark", APT_NO_SOURCES, automatic ? "auto" : "manual"), names, NULL, error);
}

static GPtrArray *arguments_for(const Packager *packager, const PackageRequest *request)
{
    GPtrArray *arguments = array_new(g_free);
    g_ptr_array_add(arguments, g_strdup(request->upgrades ? "dist-upgrade" : "install"));
    ARRAY_FOREACH (const PackageWish, wish, request->wishes) {
        if (wish->file)
            g_ptr_array_add(arguments, g_strconcat("--with-source=", packager->prefix, wish->file, NULL));
        if (wish->absent)
            g_ptr_array_add(arguments, g_strconcat(wish->name, "-", NULL));
        else
            g_ptr_array_add(arguments, g_strconcat(wish->name, wish->version ? "=" : NULL, wish->version, NULL));
    }
    return arguments;
}

/* With no repository, an upgrade would change nothing and still count as done. */
static bool check_repositories(const Packager *packager, const PackageRequest *request, GError **error)
{
    g_autofree char *lists = g_build_filename(request->workspace, "lists", NULL);
    g_autoptr(GPtrArray) names = root_list(packager->host->root, lists);
    ARRAY_FOREACH (const char, name, names)
        if (strstr(name, "_Packages"))
            return true;
    return fail(error, ERROR_PACKAGE_UNAVAILABLE, "upgrade: this host has no apt repository to upgrade from");
}

static GPtrArray *resolve(const Packager *packager, const PackageRequest *request, GHashTable *installed,
                          char **ret_said, GError **error)
{
    g_autofree char *settings = apt_settings_write(packager, request, error);
    if (!settings)
        return NULL;
    g_autofree char *refreshed = NULL;
    if (request->refreshes && !request->offline) {
        refreshed =
            apt_get_run(packager, STRV("apt-get", "-qq", "-c", settings, "update"), NULL, ERROR_DOWNLOAD_FAILED, error);
        if (!refreshed)
            return NULL;
    }
    if (request->upgrades && !check_repositories(packager, request, error))
        return NULL;

    g_autoptr(GPtrArray) arguments = arguments_for(packager, request);
    g_autofree char *output =
        apt_get_run(packager, STRV(APT_GET, "-c", settings, "--simulate"), arguments, ERROR_PACKAGE_UNAVAILABLE, error);
    if (output)
        return apt_get_read_simulation(output, installed);
    /* apt only warns of a repository that does not answer, which is then the likely cause. */
    g_autofree char *warning = refreshed && error ? apt_get_find_causes(packager, refreshed) : NULL;
    if (warning)
        str_take(&(*error)->message, g_strconcat((*error)->message, "; before that: ", warning, NULL));
    return NULL;
}

/* "NAME_VERSION_ARCH.deb", with escapes. */
static void add_download(GHashTable *found, const char *file, char *path, const char *native)
{
    g_autofree char *owned = path;
    g_auto(GStrv) parts = g_strsplit(file, "_", 3);
    if (!path || g_strv_length(parts) < 3 || !strchr(parts[2], '.'))
        return;
    *strchr(parts[2], '.') = '\0';
    g_autofree char *name = deb_name(parts[0], parts[2], native);
    g_autofree char *version = g_uri_unescape_string(parts[1], NULL);
    g_hash_table_insert(found, g_strconcat(name, " ", version, NULL), g_steal_pointer(&owned));
}

/* apt leaves the files of a local repository where they are. It names them as "'file:PATH' NAME SIZE DIGEST". */
static void add_local_files(const Packager *packager, GHashTable *found, const char *addresses, const char *native)
{
    g_auto(GStrv) lines = g_strsplit(addresses ?: "", "\n", -1);
    STRV_FOREACH (line, lines) {
        g_auto(GStrv) words = g_str_has_prefix(line, "'file:") ? g_strsplit(line + strlen("'file:"), " ", 3) : NULL;
        g_autofree char *quoted = words && words[0] && words[1] ? g_uri_unescape_string(words[0], NULL) : NULL;
        g_autofree char *path =
            quoted ? g_canonicalize_filename(g_strchomp(g_strdelimit(quoted, "'", ' ')), "/") : NULL;
        if (path && g_str_has_prefix(path, packager->prefix))
            add_download(found, words[1], g_strdup(path + strlen(packager->prefix)), native);
    }
}

static GPtrArray *arguments_for_old(const GPtrArray *changes)
{
    GPtrArray *arguments = array_new(g_free);
    g_ptr_array_add(arguments, g_strdup("install"));
    ARRAY_FOREACH (const PackageChange, change, changes)
        g_ptr_array_add(arguments, g_strconcat(change->name, "=", change->from, NULL));
    return arguments;
}

static bool download(const Packager *packager, const PackageRequest *request, const GPtrArray *changes, bool old,
                     GError **error)
{
    g_autofree char *native = dpkg_architecture(packager, error);
    if (!native)
        return false;
    g_autofree char *settings = apt_settings_path(packager, request);
    g_autoptr(GPtrArray) arguments = old ? arguments_for_old(changes) : arguments_for(packager, request);
    g_autofree char *output = apt_get_run(packager, STRV(APT_GET, "-c", settings, "--download-only"), arguments,
                                          ERROR_DOWNLOAD_FAILED, old ? NULL : error);
    if (!output && !old)
        return false;

    g_autoptr(GHashTable) found = table_new(g_free);
    g_autofree char *downloads = g_build_filename(request->workspace, "downloads", NULL);
    g_autoptr(GPtrArray) files = root_list(packager->host->root, downloads);
    ARRAY_FOREACH (const char, file, files)
        add_download(found, file, g_build_filename(downloads, file, NULL), native);
    if (packager_assign_files(changes, found, old) && output) {
        g_autofree char *addresses = apt_get_run(packager, STRV(APT_GET, "-c", settings, "--print-uris"), arguments,
                                                 ERROR_DOWNLOAD_FAILED, NULL);
        add_local_files(packager, found, addresses, native);
        packager_assign_files(changes, found, old);
    }
    return true;
}

const PackageManager PACKAGES_APT = {.name = "apt-get",
                                     .suffix = ".deb",
                                     .config_suffixes = STRV(".dpkg-dist", ".dpkg-old", ".dpkg-new", ".dpkg-bak"),
                                     .databases = STRV(DPKG_STATUS),
                                     .settings = STRV("/etc/apt"),
                                     .translate = translate,
                                     .enters_root = dpkg_enters_root,
                                     .find_user = dpkg_find_user,
                                     .list_installed = dpkg_list_installed,
                                     .list_automatic = list_automatic,
                                     .list_relations = dpkg_list_relations,
                                     .list_files = dpkg_list_files,
                                     .resolve = resolve,
                                     .download = download,
                                     .rebuild = deb_rebuild,
                                     .index = apt_index,
                                     .rehearse = apt_rehearse,
                                     .apply = apt_apply,
                                     .revert = dpkg_revert,
                                     .mark = mark,
                                     .hold = dpkg_hold};
