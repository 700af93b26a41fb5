/* SPDX-License-Identifier: Apache-2.0 */
#include "agent/update/packages/apt_settings.h"

#include "agent/update/packages/repositories.h"

#define SETTINGS_FILE "refit.conf"

/* The first pin that names a package decides, so these go before the host's. */
static char *write_preferences(const Packager *packager, const PackageRequest *request, GError **error)
{
    g_autoptr(GString) pins = g_string_new(NULL);
    ARRAY_FOREACH (const InstalledPackage, package, request->frozen)
        g_string_append_printf(pins, "Package: %s\nPin: version %s\nPin-Priority: %d\n\n", package->name,
                               package->versions->len ? (const char *)package->versions->pdata[0] : "*",
                               package->versions->len ? 1001 : -1);
    g_autofree char *theirs = tree_read_planned(request->tree, "/etc/apt/preferences");
    g_string_append(pins, theirs ?: "");
    return repositories_write(packager, request, "preferences", pins->str, error);
}

/* apt reads the host's present settings by itself. This adds those that the update brings. */
static bool add_new_settings(const Packager *packager, const PackageRequest *request, GString *settings, GError **error)
{
    ARRAY_FOREACH (const Wanted, wanted, request->tree->sorted) {
        if (!wanted->differs || !g_regex_match_simple("^/etc/apt/apt[.]conf([.]d/([-\\w]+|[-.\\w]+[.]conf))?$",
                                                      wanted->path, G_REGEX_RAW, 0))
            continue;
        g_autofree char *text = repositories_read(packager, request, wanted->path, error);
        if (!text)
            return false;
        g_string_append_printf(settings, "%s\n", text);
    }
    return true;
}

static bool add_places(const Packager *packager, const PackageRequest *request, GString *settings, GError **error)
{
    static const char *const places[][2] = {
        {"SourceList", "sources.list"},
        {"SourceParts", "sources.list.d"},
        {"Trusted", "trusted.gpg"},
        {"TrustedParts", "trusted.gpg.d"},
        {"netrc", "auth.conf"},
        {"netrcparts", "auth.conf.d"},
        {"PreferencesParts", "preferences.d"},
    };
    for (size_t i = 0; i < G_N_ELEMENTS(places); i++) {
        g_autofree char *path = g_strconcat("/etc/apt/", places[i][1], NULL);
        g_autofree char *copy =
            request->offline ? g_strdup("/dev/null") : repositories_copy(packager, request, path, error);
        if (!copy)
            return false;
        g_string_append_printf(settings, "Dir::Etc::%s \"%s\";\n", places[i][0], copy);
    }
    STRV_FOREACH (name, STRV("lists/partial", "downloads/partial")) {
        g_autofree char *path = g_build_filename(request->workspace, name, NULL);
        auto_fd directory = root_make_directory(packager->host->root, path, 0755, error);
        if (directory < 0)
            return false;
    }
    return true;
}

char *apt_settings_write(const Packager *packager, const PackageRequest *request, GError **error)
{
    g_autoptr(GString) settings = g_string_new(NULL);
    g_autofree char *workspace = packager_path(packager, request->workspace);
    g_autofree char *preferences =
        repositories_begin(packager, request, error) ? write_preferences(packager, request, error) : NULL;
    if (!preferences || !add_new_settings(packager, request, settings, error) ||
        !add_places(packager, request, settings, error))
        return NULL;
    g_string_append_printf(settings,
                           "Dir::Etc::Preferences \"%s\";\nDir::State::lists \"%s/lists\";\nDir::Cache \"%s\";\n"
                           "Dir::Cache::archives \"%s/downloads\";\nDir::Log::Planner \"/dev/null\";\n",
                           preferences, workspace, workspace, workspace);
    /* The update hooks are meant for the host's own lists. Phased updates would give hosts different versions. */
    g_string_append(settings, "#clear APT::Update::Pre-Invoke;\n#clear APT::Update::Post-Invoke;\n"
                              "#clear APT::Update::Post-Invoke-Success;\n#clear APT::Update::Post-Invoke-Stats;\n"
                              "Dir::Cache::pkgcache \"pkgcache.bin\";\nDir::Cache::srcpkgcache \"srcpkgcache.bin\";\n"
                              "Debug::NoLocking true;\nAPT::Get::Always-Include-Phased-Updates true;\n");
    /* Otherwise an upgrade would skip a repository that does not answer, and still count as done. */
    if (request->upgrades)
        g_string_append(settings, "APT::Update::Error-Mode any;\n");
    return repositories_write(packager, request, SETTINGS_FILE, settings->str, error);
}

char *apt_settings_path(const Packager *packager, const PackageRequest *request)
{
    return repositories_path(packager, request, SETTINGS_FILE);
}
