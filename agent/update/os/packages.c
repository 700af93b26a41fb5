/* SPDX-License-Identifier: Apache-2.0 */
#include "agent/update/os/packages.h"

#include <sys/stat.h>

#include "common/util/cache.h"

#define DPKG "/var/lib/dpkg"

static bool add_to_checksum(const void *data, size_t size, void *checksum, GError **error)
{
    g_checksum_update(checksum, data, (gssize)size);
    return true;
}

/* Not through libcrypto, which refuses dpkg's MD5 in FIPS mode. */
char *packages_digest(int handle, GChecksumType type)
{
    g_autofree char *link = g_strdup_printf("/proc/self/fd/%d", handle);
    g_autoptr(GChecksum) checksum = g_checksum_new(type);
    auto_fd fd = open(link, O_RDONLY | O_CLOEXEC);
    return fd >= 0 && cache_stream(fd, link, add_to_checksum, checksum, NULL)
               ? g_strdup(g_checksum_get_string(checksum))
               : NULL;
}

/* By the last part of the name too, since thousands of files are empty. */
static char *index_key(const char *digest, const char *name)
{
    return g_strconcat(digest, strrchr(name, '/') ?: name, NULL);
}

static void add_file(GHashTable *index, const char *digest, const char *name)
{
    char *key = index_key(digest, name);
    const char *others = table_get(index, key);
    g_hash_table_insert(index, key, others ? g_strconcat(others, "\n", name, NULL) : g_strdup(name));
}

/* From dpkg's files, so that it works under --root and early in a boot too. All are read at the first call. */
static void index_debs(const Host *host, GHashTable *index)
{
    if (table_size(index))
        return;
    g_autoptr(GPtrArray) names = root_list(host->root, DPKG "/info");
    ARRAY_FOREACH (const char, name, names) {
        g_autofree char *list = g_build_filename(DPKG "/info", name, NULL);
        g_autofree char *text = g_str_has_suffix(name, ".md5sums") ? root_read_text(host->root, list) : NULL;
        g_auto(GStrv) lines = g_strsplit(text ?: "", "\n", -1);
        /* "DIGEST  usr/bin/x" */
        for (char **line = lines; *line; line++) {
            char *gap = strstr(*line, "  ");
            if (gap) {
                gap[0] = '\0';
                gap[1] = '/';
                add_file(index, *line, gap + 1);
            }
        }
    }

    /* Config files are in the status file, as " /etc/x DIGEST". */
    g_autofree char *status = root_read_text(host->root, DPKG "/status");
    g_auto(GStrv) lines = g_strsplit(status ?: "", "\n", -1);
    for (char **line = lines; *line; line++) {
        char *gap = g_str_has_prefix(*line, " /") ? strrchr(*line, ' ') : *line;
        if (gap != *line) {
            *gap = '\0';
            add_file(index, gap + 1, *line + 1);
        }
    }
}

/* One path at a time, since the list of all can pass the limit on a command's output. */
static void index_rpms(const Host *host, const char *path, GHashTable *index)
{
    g_autofree char *output = NULL;
    if (!runner_can_run(&host->runner, "rpm") ||
        !host_run(host, STRV("rpm", "--query", "--queryformat", "[%{FILEDIGESTS} %{FILENAMES}\\n]", "--file", path),
                  10 * MINUTE, &output, NULL))
        return;
    g_auto(GStrv) lines = g_strsplit(output, "\n", -1);
    for (char **line = lines; *line; line++) {
        char *gap = strchr(*line, ' ');
        if (gap && gap != *line) {
            *gap = '\0';
            add_file(index, *line, gap + 1);
        }
    }
}

bool packages_ship(const Host *host, GHashTable **index, int handle, const char *path)
{
    struct stat status;
    if (handle < 0 || fstat(handle, &status) < 0 || !S_ISREG(status.st_mode))
        return false;
    *index = *index ?: table_new(g_free);
    index_debs(host, *index);
    index_rpms(host, path, *index);

    static const GChecksumType types[] = {G_CHECKSUM_MD5, G_CHECKSUM_SHA256};
    g_autofree char *final = table_size(*index) ? root_outer_path(host->root, path) : NULL;
    for (size_t i = 0; final && i < G_N_ELEMENTS(types); i++) {
        g_autofree char *digest = packages_digest(handle, types[i]);
        g_autofree char *key = index_key(digest ?: "", path);
        g_auto(GStrv) names = g_strsplit(table_get(*index, key) ?: "", "\n", -1);
        /* A package may say /bin/x of what is /usr/bin/x. */
        STRV_FOREACH (name, names) {
            g_autofree char *named = root_outer_path(host->root, name);
            if (str_equal(named, final))
                return true;
        }
    }
    return false;
}
