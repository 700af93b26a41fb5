/* SPDX-License-Identifier: Apache-2.0 */
#include "agent/update/packages/repositories.h"

#include <sys/stat.h>

#include "common/util/io.h"
#include "common/util/text.h"

#define SETTINGS "settings"

bool repositories_begin(const Packager *packager, const PackageRequest *request, GError **error)
{
    auto_fd workspace = root_make_directory(packager->host->root, request->workspace, 0755, error);
    return workspace >= 0 && io_remove_tree(workspace, SETTINGS, error);
}

void repositories_end(const Packager *packager, const PackageRequest *request)
{
    auto_fd workspace = root_open(packager->host->root, request->workspace, O_RDONLY | O_DIRECTORY, 0);
    IGNORE_RESULT(workspace < 0 || io_remove_tree(workspace, SETTINGS, NULL));
}

bool repositories_change(const PackageRequest *request, const char *path)
{
    ARRAY_FOREACH (const Wanted, wanted, request->tree->sorted)
        if (wanted->differs && g_str_has_prefix(wanted->path, path) && strchr("/", wanted->path[strlen(path)]))
            return true;
    return false;
}

static char *copy_path(const PackageRequest *request, const char *path)
{
    return g_build_filename(request->workspace, SETTINGS, path, NULL);
}

char *repositories_path(const Packager *packager, const PackageRequest *request, const char *name)
{
    g_autofree char *copy = copy_path(request, name);
    return packager_path(packager, copy);
}

/* The copy gets ENTRY's owner and mode, since apt reads keys as a user of its own. */
static bool write_copy(const Packager *packager, const char *copy, const Entry *entry, GBytes *content, GError **error)
{
    g_autofree char *parent = g_path_get_dirname(copy);
    auto_fd directory = root_make_directory(packager->host->root, parent, 0755, error);
    if (directory < 0)
        return false;
    auto_fd fd = openat(directory, strrchr(copy, '/') + 1, O_WRONLY | O_CREAT | O_TRUNC | O_NOFOLLOW | O_CLOEXEC, 0600);
    if (fd < 0 || (geteuid() == 0 && fchown(fd, entry->uid, entry->gid) < 0) || fchmod(fd, entry->mode & 0644) < 0)
        return fail_errno(error, "cannot write %s", copy);
    return io_write_bytes(fd, content, copy, error);
}

static bool is_in_private_directory(Tree *tree, const char *path)
{
    for (g_autofree char *above = g_path_get_dirname(path); above[1]; str_take(&above, g_path_get_dirname(above))) {
        g_auto(Entry) directory = {0};
        if (!tree_read_planned_entry(tree, above, false, &directory, NULL) ||
            (directory.kind == ENTRY_DIRECTORY && !(directory.mode & S_IXOTH)))
            return true;
    }
    return false;
}

/* ENTRY stays absent if PATH will be no file. Returns whether the update changes it. */
static bool read_planned(Tree *tree, const char *path, bool with_content, Entry *entry)
{
    g_autofree char *final = tree_resolve(tree, path, true, NULL);
    if (!final || !tree_read_planned_entry(tree, final, with_content, entry, NULL) || entry->kind != ENTRY_FILE) {
        entry_done(entry);
        *entry = (Entry){0};
    } else if (is_in_private_directory(tree, final)) {
        /* Anyone can enter the directories of the copies. */
        entry->mode &= S_IRWXU;
    }
    const Wanted *wanted = table_get(tree->wanted, final);
    return wanted && wanted->differs;
}

typedef struct {
    const Packager *packager;
    const PackageRequest *request;
    GError *error;
} Rewriting;

static gboolean rewrite_path(const GMatchInfo *match, GString *result, void *userdata)
{
    Rewriting *rewriting = userdata;
    g_autofree char *written = g_match_info_fetch(match, 0);
    g_autofree char *path = g_canonicalize_filename(written, "/");
    g_auto(Entry) facts = {0};
    g_auto(Entry) entry = {0};
    bool changes = read_planned(rewriting->request->tree, path, false, &facts);
    /* Tools that run outside of --root would look for any file in the wrong place. */
    if (facts.kind == ENTRY_FILE && (changes || (*rewriting->packager->prefix && facts.size < MIB)))
        read_planned(rewriting->request->tree, path, true, &entry);
    g_autofree char *copy = entry.content ? copy_path(rewriting->request, path) : NULL;
    if (copy && !write_copy(rewriting->packager, copy, &entry, entry.content, &rewriting->error))
        return true;
    g_string_append(result, copy ? rewriting->packager->prefix : "");
    g_string_append(result, copy ?: written);
    return false;
}

char *repositories_read(const Packager *packager, const PackageRequest *request, const char *path, GError **error)
{
    g_autofree char *text = tree_read_planned(request->tree, path);
    g_autoptr(GRegex) paths = g_regex_new("(?<=[=:,\" \\t]|file://)/[^/\\s][^]\\s,\";]*", G_REGEX_RAW, 0, NULL);
    Rewriting rewriting = {packager, request};
    g_autofree char *rewritten = g_regex_replace_eval(paths, text ?: "", -1, 0, 0, rewrite_path, &rewriting, NULL);
    if (!rewriting.error)
        return g_steal_pointer(&rewritten);
    g_propagate_error(error, rewriting.error);
    return NULL;
}

static bool copy_file(const Packager *packager, const PackageRequest *request, const char *path, GError **error)
{
    g_auto(Entry) entry = {0};
    read_planned(request->tree, path, true, &entry);
    if (!entry.content)
        return true;
    g_autofree char *copy = copy_path(request, path);
    bool is_key = g_str_has_suffix(path, ".gpg") || g_str_has_suffix(path, ".asc");
    g_autofree char *text = is_key ? NULL : repositories_read(packager, request, path, error);
    g_autoptr(GBytes) content = is_key ? g_bytes_ref(entry.content) : text ? text_to_bytes(text) : NULL;
    return content && write_copy(packager, copy, &entry, content, error);
}

char *repositories_copy(const Packager *packager, const PackageRequest *request, const char *path, GError **error)
{
    g_autofree char *copy = copy_path(request, path);
    g_autoptr(GPtrArray) names = tree_list_planned(request->tree, path);
    if (!names->len && !g_str_has_suffix(path, ".d"))
        return copy_file(packager, request, path, error) ? packager_path(packager, copy) : NULL;

    auto_fd directory = root_make_directory(packager->host->root, copy, 0755, error);
    if (directory < 0)
        return NULL;
    ARRAY_FOREACH (const char, name, names) {
        g_autofree char *file = g_build_filename(path, name, NULL);
        if (!copy_file(packager, request, file, error))
            return NULL;
    }
    return packager_path(packager, copy);
}

char *repositories_write(const Packager *packager, const PackageRequest *request, const char *name, const char *text,
                         GError **error)
{
    g_autofree char *copy = copy_path(request, name);
    g_autoptr(GBytes) content = text_to_bytes(text);
    return write_copy(packager, copy, &(Entry){.mode = 0600}, content, error) ? packager_path(packager, copy) : NULL;
}
