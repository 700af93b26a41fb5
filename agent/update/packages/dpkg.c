/* SPDX-License-Identifier: Apache-2.0 */
#include "agent/update/packages/dpkg.h"

#include <sys/stat.h>

#include "common/util/text.h"

char *deb_field(const char *stanza, const char *name)
{
    size_t length = strlen(name);
    for (const char *line = stanza; line; line = strchr(line, '\n') ? strchr(line, '\n') + 1 : NULL) {
        if (strncmp(line, name, length) != 0 || line[length] != ':')
            continue;
        const char *end = strchrnul(line, '\n');
        while (end[0] && end[1] == ' ')
            end = strchrnul(end + 1, '\n');
        return g_strstrip(g_strndup(line + length + 1, (size_t)(end - line) - length - 1));
    }
    return NULL;
}

char *deb_name(const char *package, const char *architecture, const char *native)
{
    bool foreign = !str_empty(architecture) && !g_strv_contains(STRV("all", native), architecture);
    return g_strconcat(package, foreign ? ":" : NULL, architecture, NULL);
}

/* It is that of the package dpkg, and reading that saves starting a program. */
static char *find_architecture(const Packager *packager, const char *status, GError **error)
{
    const char *own = status ? strstr(status, "\nPackage: dpkg\n") : NULL;
    char *native = own ? deb_field(own, "Architecture") : NULL;
    return native || packager_run(packager, STRV("dpkg", "--print-architecture"), NULL, &native, error) ? native : NULL;
}

char *dpkg_architecture(const Packager *packager, GError **error)
{
    g_autofree char *status = root_read_text(packager->host->root, DPKG_STATUS);
    return find_architecture(packager, status, error);
}

bool dpkg_has_journal(const Packager *packager)
{
    g_autoptr(GPtrArray) journal = root_list(packager->host->root, DPKG_DIRECTORY "/updates");
    return journal->len > 0;
}

/* The status file is the whole database unless there is a journal, which only dpkg-query can merge into it. */
static char *read_status(const Packager *packager, GError **error)
{
    char *status = dpkg_has_journal(packager) ? NULL : root_read_text(packager->host->root, DPKG_STATUS);
    return status || packager_run(packager, STRV("dpkg-query", "--status"), NULL, &status, error) ? status : NULL;
}

GHashTable *dpkg_list_stanzas(const Packager *packager, GError **error)
{
    g_autofree char *status = read_status(packager, error);
    g_autofree char *native = status ? find_architecture(packager, status, error) : NULL;
    if (!native)
        return NULL;
    GHashTable *stanzas = table_new(g_free);
    const char *last = status + strlen(status);
    for (char *stanza = status, *end; stanza; stanza = end ? end + 2 : NULL) {
        end = memmem(stanza, (size_t)(last - stanza), "\n\n", 2);
        if (end)
            *end = '\0';
        g_autofree char *package = deb_field(stanza, "Package");
        g_autofree char *architecture = deb_field(stanza, "Architecture");
        if (package)
            g_hash_table_insert(stanzas, deb_name(package, architecture, native), g_strdup(stanza));
    }
    return stanzas;
}

char *dpkg_info_path(const char *stanza, const char *member)
{
    g_autofree char *package = deb_field(stanza, "Package");
    g_autofree char *architecture = deb_field(stanza, "Architecture");
    g_autofree char *multi_arch = deb_field(stanza, "Multi-Arch");
    bool qualified = str_equal(multi_arch, "same");
    return g_strconcat(DPKG_DIRECTORY "/info/", package, qualified ? ":" : "", qualified ? architecture : "", ".",
                       member, NULL);
}

bool dpkg_enters_root(const Packager *packager)
{
    g_autofree char *option = g_strconcat("--admindir=", packager->host->root->path, DPKG_DIRECTORY, NULL);
    g_autofree char *inside = NULL;
    g_autofree char *outside = NULL;
    IGNORE_RESULT(packager_run(packager, STRV("dpkg-query", option, "--show", "dpkg"), NULL, &outside, NULL));
    return !outside && packager_run(packager, STRV("dpkg-query", "--show", "dpkg"), NULL, &inside, NULL);
}

char *dpkg_find_user(const Packager *packager)
{
    char *user = NULL;
    STRV_FOREACH (lock, STRV(DPKG_FRONTEND_LOCK, DPKG_DIRECTORY "/lock", "/var/cache/apt/archives/lock"))
        user = user ?: packager_find_lock(packager, lock);
    return user;
}

/* A Status is the selection, a flag and the state, such as "hold ok installed". */
static bool has_state(const char *stanza, const char *const *states)
{
    g_autofree char *status = deb_field(stanza, "Status");
    return status && strrchr(status, ' ') && g_strv_contains(states, strrchr(status, ' ') + 1);
}

GHashTable *dpkg_list_installed(const Packager *packager, GError **error)
{
    g_autoptr(GHashTable) stanzas = dpkg_list_stanzas(packager, error);
    GHashTable *installed = stanzas ? installed_new() : NULL;
    MAP_FOREACH (const char, name, stanza, stanzas) {
        g_autofree char *status = deb_field(stanza, "Status") ?: g_strdup("");
        bool held = g_str_has_prefix(status, "hold");
        if (has_state(stanza, STRV("not-installed")) && !held)
            continue;
        InstalledPackage *package = installed_ensure(installed, name);
        package->held = held;
        package->usable =
            has_state(stanza, STRV("installed", "triggers-pending", "triggers-awaited")) && strstr(status, " ok ");
        if (!has_state(stanza, STRV("not-installed", "config-files")))
            g_ptr_array_add(package->versions, deb_field(stanza, "Version") ?: g_strdup(""));
    }
    return installed;
}

/* "a (>= 1) | b:any, c" gives "a b" and "c". */
static void add_relations(GPtrArray *list, const char *stanza, const char *field)
{
    g_autofree char *value = deb_field(stanza, field);
    g_auto(GStrv) items = g_strsplit(value ?: "", ",", -1);
    STRV_FOREACH (item, items) {
        g_auto(GStrv) names = g_strsplit(item, "|", -1);
        for (char **name = names; *name; name++)
            (*name)[strcspn(g_strstrip(*name), " :(")] = '\0';
        g_ptr_array_add(list, g_strjoinv(" ", names));
    }
}

GHashTable *dpkg_list_relations(const Packager *packager, const GPtrArray *of_interest, GError **error)
{
    g_autoptr(GHashTable) stanzas = dpkg_list_stanzas(packager, error);
    GHashTable *relations = stanzas ? relations_new() : NULL;
    MAP_FOREACH (const char, name, stanza, stanzas) {
        if (has_state(stanza, STRV("not-installed", "config-files")))
            continue;
        PackageRelations *package = relations_ensure(relations, name);
        add_relations(package->provides, stanza, "Package");
        add_relations(package->provides, stanza, "Provides");
        add_relations(package->needs, stanza, "Depends");
        add_relations(package->needs, stanza, "Pre-Depends");
    }
    return relations;
}

/* Lines as `tar -tv` prints them. Reading them unpacks the whole file, so a damaged one is found here. */
static GPtrArray *list_copy(const Packager *packager, const char *copy, GError **error)
{
    g_autofree char *path = root_outer_path(packager->host->root, copy);
    g_autofree char *output = NULL;
    Command command = {.argv = STRV("dpkg-deb", "--contents", path ?: copy), .harmless = true};
    if (!packager_run_command(packager, command, NULL, &output, error))
        return NULL;
    GPtrArray *files = package_files_new();
    g_auto(GStrv) lines = g_strsplit(output, "\n", -1);
    for (char **line = lines; *line; line++) {
        char *at = *line;
        int64_t size = 0;
        for (int column = 0; column < 5; column++) {
            size = column == 2 ? g_ascii_strtoll(at, NULL, 10) : size;
            at += strcspn(at, " ");
            at += strspn(at, " ");
        }
        char *target = **line == 'l' ? strstr(at, " -> ") : **line == 'h' ? strstr(at, " link to ") : NULL;
        if (target)
            *target = '\0';
        g_autofree char *name = text_unescape(at);
        g_autofree char *absolute = g_canonicalize_filename(name, "/");
        if (**line != 'd' && *at)
            package_files_add(files, absolute, size, g_str_has_prefix(absolute, "/etc/"));
    }
    return files;
}

GPtrArray *dpkg_list_files(const Packager *packager, const char *copy, const GPtrArray *names, GError **error)
{
    if (copy)
        return list_copy(packager, copy, error);
    g_autoptr(GHashTable) stanzas = dpkg_list_stanzas(packager, error);
    GPtrArray *files = stanzas ? package_files_new() : NULL;
    ARRAY_FOREACH (const char, name, stanzas ? names : NULL) {
        const char *stanza = table_get(stanzas, name) ?: "Package: none";
        g_autofree char *list = dpkg_info_path(stanza, "list");
        g_autofree char *text = root_read_text(packager->host->root, list);
        g_autofree char *configs = deb_field(stanza, "Conffiles");
        g_auto(GStrv) paths = g_strsplit(text ?: "", "\n", -1);
        for (char **path = paths; *path; path++) {
            g_autofree char *entry = g_strconcat(*path, " ", NULL);
            bool is_directory = path[1] && g_str_has_prefix(path[1], *path) && path[1][strlen(*path)] == '/';
            if (!is_directory && !str_equal(*path, "/."))
                package_files_add(files, *path, 0, configs && strstr(configs, entry));
        }
    }
    return files;
}

bool dpkg_hold(const Packager *packager, const GPtrArray *names, GError **error)
{
    g_autofree char *joined = text_join(names, " hold\n");
    g_autofree char *selections = g_strconcat(joined, " hold\n", NULL);
    g_autoptr(GBytes) input = text_to_bytes(selections);
    return packager_await(packager, error) &&
           packager_run_command(packager, (Command){.argv = STRV("dpkg", "--set-selections"), .input = input}, NULL,
                                NULL, error);
}
