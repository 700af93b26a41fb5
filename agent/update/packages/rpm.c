/* SPDX-License-Identifier: Apache-2.0 */
#include "agent/update/packages/rpm.h"

#include "common/util/text.h"

#define IDENTITY "%{NAME} %{ARCH} %{EVR}"

enum {
    /* The files of thousands of packages would pass the limit on a command's output. */
    PACKAGES_PER_QUERY = 100
};

char *rpm_name(const char *name, const char *architecture)
{
    return g_strconcat(name, g_strv_contains(STRV("i386", "i586", "i686"), architecture) ? "." : NULL, architecture,
                       NULL);
}

char *rpm_label(const PackageChange *change, const char *version)
{
    g_autofree char *suffix = rpm_name("", change->architecture ?: "");
    return g_strdup_printf("%.*s-%s%s%s", (int)(strlen(change->name) - strlen(suffix)), change->name, version,
                           change->architecture ? "." : "", change->architecture ?: "");
}

/* Splits a LINE that starts with IDENTITY into the package's name, its version and the rest. NULL for any other. */
static GStrv read_identity(const char *line)
{
    g_auto(GStrv) words = g_strsplit(line, " ", 4);
    if (g_strv_length(words) < 3 || str_equal(words[0], "gpg-pubkey"))
        return NULL;
    g_autofree char *name = rpm_name(words[0], words[1]);
    return strv_concat(STRV(name, words[2] + (g_str_has_prefix(words[2], "0:") ? 2 : 0), words[3] ?: ""), NULL);
}

/* The lines that FORMAT gives for the packages that WHICH and MORE select. MORE may be NULL. */
static GStrv query(const Packager *packager, const char *which, const char *format, const GPtrArray *more,
                   GError **error)
{
    g_autoptr(GPtrArray) outputs = array_new(g_free);
    size_t next = 0;
    do {
        g_autoptr(GPtrArray) batch = g_ptr_array_new();
        while (batch->len < PACKAGES_PER_QUERY && array_element(more, next))
            g_ptr_array_add(batch, more->pdata[next++]);
        char *output = NULL;
        if (!packager_run(packager,
                          STRV("rpm", "--query", "--nosignature", "--nodigest", "--queryformat", format, which), batch,
                          &output, error))
            return NULL;
        g_ptr_array_add(outputs, output);
    } while (array_element(more, next));
    g_autofree char *whole = text_join(outputs, "\n");
    return g_strsplit(whole, "\n", -1);
}

GHashTable *rpm_identify(const Packager *packager, const GPtrArray *paths, GError **error)
{
    g_autoptr(GPtrArray) files = array_new(g_free);
    ARRAY_FOREACH (const char, path, paths)
        g_ptr_array_add(files, packager_path(packager, path));
    g_auto(GStrv) lines = files->len ? query(packager, "--package", IDENTITY "\\n", files, error) : g_new0(char *, 1);
    GHashTable *found = lines ? table_new(g_free) : NULL;
    for (size_t i = 0; lines && lines[i] && i < paths->len; i++) {
        g_auto(GStrv) identity = read_identity(lines[i]);
        if (identity)
            g_hash_table_insert(found, g_strconcat(identity[0], " ", identity[1], NULL), g_strdup(paths->pdata[i]));
    }
    return found;
}

char *rpm_split_version(char *name)
{
    g_autoptr(GRegex) pattern =
        g_regex_new("-([0-9][^-]*-[0-9][^-]*?)([.](x86_64|aarch64|ppc64le|s390x|noarch))?$", 0, 0, NULL);
    g_autoptr(GMatchInfo) match = NULL;
    int start = 0;
    if (!g_regex_match(pattern, name, 0, &match) || !g_match_info_fetch_pos(match, 0, &start, NULL))
        return NULL;
    char *version = g_match_info_fetch(match, 1);
    name[start] = '\0';
    return version;
}

/* The epoch and the release may be left out. */
bool rpm_abbreviates(const char *wished, const char *version)
{
    wished += g_str_has_prefix(wished, "0:") ? 2 : 0;
    if (!strchr(wished, ':') && strchr(version, ':'))
        version = strchr(version, ':') + 1;
    return g_str_has_prefix(version, wished) && (!version[strlen(wished)] || version[strlen(wished)] == '-');
}

bool rpm_enters_root(const Packager *packager)
{
    g_autofree char *seen = NULL;
    return packager_run(packager,
                        STRV("rpm", "--eval",
                             "%{lua:print(posix.stat(os.getenv('REFIT_ROOT') .. '/etc') and 'outside' or 'inside')}"),
                        NULL, &seen, NULL) &&
           str_equal(seen, "inside");
}

char *rpm_find_user(const Packager *packager)
{
    /* dnf's own lock is a file with its process id, which stays if it is killed. */
    g_autofree char *pid = root_read_text(packager->host->root, "/var/lib/dnf/rpmdb_lock.pid");
    g_autofree char *process = g_strdup_printf("/proc/%.10s", pid ?: "");
    g_autofree char *name_path = g_strconcat(process, "/comm", NULL);
    g_autofree char *name = NULL;
    if (!str_empty(pid) && g_file_get_contents(name_path, &name, NULL, NULL) &&
        g_regex_match_simple("dnf|yum|python", name, G_REGEX_RAW, 0))
        return g_strdup_printf("process %.10s is running dnf", pid);

    g_autofree char *lock = NULL;
    return packager_run(packager, STRV("rpm", "--eval", "%{_rpmlock_path}"), NULL, &lock, NULL)
               ? packager_find_lock(packager, lock)
               : NULL;
}

/* A line of versionlock.list is NAME-EPOCH:VERSION-RELEASE.ARCH, as a pattern. */
static void read_locks(const Packager *packager, GHashTable *installed)
{
    g_autofree char *text = root_read_text(packager->host->root, "/etc/dnf/plugins/versionlock.list");
    g_auto(GStrv) lines = g_strsplit(text ?: "", "\n", -1);
    for (char **line = lines; *line; line++) {
        if (strchr("#!", *g_strstrip(*line)))
            continue;
        TABLE_FOREACH (InstalledPackage, package, installed) {
            const char *version = package->versions->pdata[0];
            g_autofree char *label =
                g_str_has_prefix(*line, package->name)
                    ? g_strconcat(package->name, strchr(version, ':') ? "-" : "-0:", version, ".any", NULL)
                    : NULL;
            /* One that is locked to another version may still move to that. */
            package->held |= label && g_pattern_match_simple(*line, label);
        }
    }
}

GHashTable *rpm_list_installed(const Packager *packager, GError **error)
{
    g_auto(GStrv) lines = query(packager, "--all", IDENTITY "\\n", NULL, error);
    GHashTable *installed = lines ? installed_new() : NULL;
    STRV_FOREACH (line, lines) {
        g_auto(GStrv) identity = read_identity(line);
        if (identity)
            g_ptr_array_add(installed_ensure(installed, identity[0])->versions, g_strdup(identity[1]));
    }
    if (installed)
        read_locks(packager, installed);
    return installed;
}

/* The rest of each line is a tab before each name. A rich dependency, "(a or b)", counts as needing each. */
static bool add_relations(const Packager *packager, GHashTable *relations, const GPtrArray *names, const char *format,
                          bool needs, GError **error)
{
    g_auto(GStrv) lines = query(packager, names ? "--" : "--all", format, names, error);
    STRV_FOREACH (line, lines) {
        g_auto(GStrv) identity = read_identity(line);
        PackageRelations *package = identity ? relations_ensure(relations, identity[0]) : NULL;
        g_auto(GStrv) words = g_strsplit_set(identity ? identity[2] : "", needs ? "\t " : "\t", -1);
        for (char **word = words; *word; word++) {
            char *name = *word + strspn(*word, "(");
            if (g_str_has_suffix(name, ")") && !strchr(name, '('))
                name[strcspn(name, ")")] = '\0';
            if (package && *name)
                g_ptr_array_add(needs ? package->needs : package->provides, g_strdup(name));
        }
    }
    return lines != NULL;
}

GHashTable *rpm_list_relations(const Packager *packager, const GPtrArray *of_interest, GError **error)
{
    g_autoptr(GHashTable) relations = relations_new();
    bool listed =
        add_relations(packager, relations, NULL, IDENTITY " [\\t%{REQUIRENAME}]\\n", true, error) &&
        (!of_interest->len || add_relations(packager, relations, of_interest,
                                            IDENTITY " [\\t%{PROVIDENAME}][\\t%{FILENAMES}]\\n", false, error));
    return listed ? g_steal_pointer(&relations) : NULL;
}

GPtrArray *rpm_list_files(const Packager *packager, const char *copy, const GPtrArray *names, GError **error)
{
    g_autoptr(GPtrArray) file = array_new(g_free);
    if (copy)
        g_ptr_array_add(file, packager_path(packager, copy));
    g_auto(GStrv) lines =
        query(packager, copy ? "--package" : "--",
              "[%{FILEMODES:perms} %{LONGFILESIZES} -%{FILEFLAGS:fflags} %{FILENAMES}\\n]", copy ? file : names, error);
    GPtrArray *files = lines ? package_files_new() : NULL;
    STRV_FOREACH (line, lines) {
        g_auto(GStrv) words = g_strsplit(line, " ", 4);
        if (g_strv_length(words) == 4 && words[0][0] != 'd' && words[3][0] == '/')
            package_files_add(files, words[3], strchr(words[2], 'g') ? 0 : g_ascii_strtoll(words[1], NULL, 10),
                              strchr(words[2], 'c') && !strchr(words[2], 'g'));
    }
    return files;
}
