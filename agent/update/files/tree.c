/* SPDX-License-Identifier: Apache-2.0 */
/* The live tree and the baseline, a final path at a time. */
#include "agent/update/files/tree.h"

#include "agent/update/os/ostree.h"
#include "agent/update/store/store.h"
#include "common/config/source.h"
#include "common/util/io.h"

bool tree_check_reads(const Tree *tree, GError **error)
{
    return !tree->read_error || fail(error, ERROR_IO, "%s", tree->read_error->message);
}

void tree_note_unreadable(Tree *tree, GError **problem)
{
    if (*problem && error_code(*problem) == ERROR_IO && !tree->read_error)
        tree->read_error = g_steal_pointer(problem);
    g_clear_error(problem);
}

/* -1 if PATH leads to nothing, or cannot be opened. */
static int open_following(Tree *tree, const char *path, int flags)
{
    int fd = root_open(tree->root, path, flags, 0);
    if (fd < 0 && errno != ENOENT && errno != ENOTDIR && errno != ELOOP && errno != ENAMETOOLONG && !tree->read_error)
        error_set_errno(&tree->read_error, "cannot open %s", path);
    return fd;
}

GPtrArray *tree_list_live(Tree *tree, const char *path)
{
    g_autoptr(GError) problem = NULL;
    auto_fd fd = open_following(tree, path, O_RDONLY | O_DIRECTORY);
    GPtrArray *names = fd < 0 ? NULL : io_list(fd, path, &problem);
    tree_note_unreadable(tree, &problem);
    return names ?: array_new(g_free);
}

bool tree_exists_live(Tree *tree, const char *path)
{
    auto_fd fd = open_following(tree, path, O_PATH);
    return fd >= 0;
}

char *tree_read_setting(Tree *tree, const char *path, const char *key)
{
    auto_fd fd = open_following(tree, path, O_RDONLY | O_NONBLOCK);
    return fd < 0 ? NULL : root_read_setting(tree->root, path, key);
}

static bool fail_to_open(const char *path, GError **error)
{
    return errno == ENAMETOOLONG ? fail(error, ERROR_LIMIT_EXCEEDED, "%s is too long a name for this host", path)
                                 : fail_errno(error, "cannot open %s", path);
}

/* Leaves the directory that holds PATH in tree->parent; -1 if there is none. */
static bool open_parent(Tree *tree, const char *path, GError **error)
{
    g_autofree char *parent_path = g_path_get_dirname(path);
    if (str_equal(parent_path, tree->parent_path))
        return true;
    int parent = root_open_directory_exactly(tree->root, parent_path, O_PATH);
    if (parent < 0 && errno != ENOENT && errno != ENOTDIR && errno != ELOOP)
        return fail_to_open(parent_path, error);
    fd_close(&tree->parent);
    tree->parent = parent;
    str_take(&tree->parent_path, g_steal_pointer(&parent_path));
    return true;
}

bool tree_open_live(Tree *tree, const char *path, int *ret_handle, GError **error)
{
    if (!open_parent(tree, path, error))
        return false;
    *ret_handle = tree->parent < 0 ? -1 : entry_open(tree->parent, path[1] ? strrchr(path, '/') + 1 : ".");
    return *ret_handle >= 0 || tree->parent < 0 || errno == ENOENT || fail_to_open(path, error);
}

bool tree_read_parent(Tree *tree, const char *path, Entry *ret_entry, GError **error)
{
    return open_parent(tree, path, error) && entry_read(tree->parent, ret_entry, tree->parent_path, error);
}

static bool is_same_file(Tree *tree, const Entry *live, const char *other_path)
{
    g_auto(Entry) other = {0};
    return live->kind == ENTRY_FILE && tree_read_live(tree, other_path, &other, NULL) && other.kind == ENTRY_FILE &&
           other.inode == live->inode && other.mount == live->mount;
}

bool tree_has_written_content(Tree *tree, const Claim *claim, int handle, const Entry *live, bool *ret_same,
                              const char *path, GError **error)
{
    *ret_same = false;
    if (claim->given_up)
        return true;
    *ret_same = claim->owns == OWNS_UNKNOWN ? tree->trusts_claims
                                            : claim->hard_link && is_same_file(tree, live, claim->hard_link);
    return *ret_same || claim->owns == OWNS_UNKNOWN ||
           summary_has_content(&claim->written, handle, live, ret_same, path, error);
}

/* Where CLAIM's file is now, if someone has moved a directory above it and left a link. Else NULL. */
static char *find_moved(Tree *tree, const char *path, const Claim *claim)
{
    if (!open_parent(tree, path, NULL) || tree->parent >= 0)
        return NULL;
    g_autofree char *final = tree_resolve(tree, path, false, NULL);
    auto_fd handle = -1;
    g_auto(Entry) live = {0};
    if (!final || g_hash_table_contains(tree->claims, final) || !tree_open_live(tree, final, &handle, NULL) ||
        !entry_read(handle, &live, final, NULL))
        return NULL;
    bool same = live.kind == claim->written.kind;
    if (claim->owns == OWNS_WHOLE && !tree_has_written_content(tree, claim, handle, &live, &same, final, NULL))
        return NULL;
    return same && claim->owns != OWNS_UNKNOWN ? g_steal_pointer(&final) : NULL;
}

Tree *tree_new(const Host *host, Scope *scope, GHashTable *claims, GPtrArray *notices)
{
    Tree *tree = g_new(Tree, 1);
    *tree = (Tree){
        .host = host,
        .root = host->root,
        .scope = scope,
        .notices = notices,
        .foreign_changes = array_new(g_free),
        .image_based = ostree_is_booted(host->root),
        .claims = table_new(NULL),
        .wanted = g_hash_table_new_full(g_str_hash, g_str_equal, NULL, (GDestroyNotify)wanted_free),
        .resolved = table_new(g_free),
        .children = table_new(g_ptr_array_unref),
        .edited = table_new(g_free),
        .sorted = g_ptr_array_new(),
        .abandoned = table_new(g_free),
        .parent = -1,
    };
    MAP_FOREACH (Claim, path, claim, claims) {
        char *moved = find_moved(tree, path, claim);
        g_hash_table_insert(tree->claims, moved ?: g_strdup(path), claim);
    }
    /* They were resolved with only some of the claims. */
    g_hash_table_remove_all(tree->resolved);
    return tree;
}

void tree_free(Tree *tree)
{
    if (!tree)
        return;
    g_ptr_array_unref(tree->foreign_changes);
    g_clear_error(&tree->read_error);
    g_hash_table_unref(tree->claims);
    g_hash_table_unref(tree->wanted);
    g_hash_table_unref(tree->resolved);
    g_hash_table_unref(tree->children);
    g_hash_table_unref(tree->edited);
    g_ptr_array_unref(tree->sorted);
    g_hash_table_unref(tree->abandoned);
    g_clear_pointer(&tree->packaged, g_hash_table_unref);
    g_free(tree->parent_path);
    fd_close(&tree->parent);
    g_free(tree);
}

bool tree_read_live(Tree *tree, const char *path, Entry *ret_entry, GError **error)
{
    auto_fd handle = -1;
    return tree_open_live(tree, path, &handle, error) && entry_read(handle, ret_entry, path, error);
}

bool tree_begin_edit(Tree *tree, const char *path, GError **error)
{
    g_auto(Entry) live = {0};
    auto_fd handle = -1;
    if (g_hash_table_contains(tree->edited, path))
        return true;
    if (!tree_open_live(tree, path, &handle, error) || !entry_read(handle, &live, path, error))
        return false;
    char *digest = live.kind == ENTRY_FILE ? entry_digest(handle, &live, path, error) : g_strdup("");
    if (digest)
        g_hash_table_insert(tree->edited, g_strdup(path), digest);
    return digest != NULL;
}

bool tree_open_original(const Root *root, const char *name, const char *path, int *ret_handle, GError **error)
{
    /* One with a path of its own is another daemon's, and is copied into the store with the next update. */
    g_autofree char *stored = name ? g_canonicalize_filename(name, STORE_ORIGINALS) : NULL;
    *ret_handle = stored ? root_open(root, stored, O_PATH | O_NOFOLLOW, 0) : -1;
    return !stored || *ret_handle >= 0 ||
           fail(error, ERROR_JOURNAL_DAMAGED, "%s, the original of %s, is missing", stored, path);
}

void baseline_done(Baseline *baseline)
{
    entry_done(&baseline->entry);
    fd_close(&baseline->handle);
}

bool baseline_load(Baseline *baseline, const char *path, GError **error)
{
    if (baseline->entry.kind == ENTRY_FILE && !baseline->entry.content)
        baseline->entry.content = entry_read_content(baseline->handle, SOURCE_REMOTE_LIMIT, path, error);
    return baseline->entry.kind != ENTRY_FILE || baseline->entry.content;
}

static bool go_back_to_original(Tree *tree, const Claim *claim, const char *path, Baseline *baseline, GError **error)
{
    baseline_done(baseline);
    baseline->source = BASELINE_ORIGINAL;
    return tree_open_original(tree->root, claim->original, path, &baseline->handle, error) &&
           entry_read(baseline->handle, &baseline->entry, path, error);
}

/* Returns whether the attribute is still as Refit set it, or was never Refit's. */
static bool put_back(bool owned, int64_t written, int64_t before, uint32_t *attribute)
{
    bool intact = !owned || *attribute == written;
    *attribute = owned && intact ? (uint32_t)before : *attribute;
    return intact;
}

static bool take_parts_out(Tree *tree, const Claim *claim, const char *path, Baseline *baseline, GError **error)
{
    Entry *entry = &baseline->entry;
    if (entry->kind != claim->written.kind)
        return true;
    baseline->source = BASELINE_EDITED;
    baseline->intact = true;
    if (claim->fragments->len) {
        if (!tree_begin_edit(tree, path, error) || !baseline_load(baseline, path, error))
            return false;
        g_autoptr(GBytes) content = entry->content;
        baseline->intact = fragments_are_in(content, claim->fragments);
        entry->content = fragments_replace(content, claim->fragments, NULL, NULL);
        entry->size = g_bytes_get_size(entry->content);
    }
    if (!claim->before && summary_has_attributes(&claim->written, entry) &&
        (entry->kind == ENTRY_DIRECTORY || !entry->size))
        return go_back_to_original(tree, claim, path, baseline, error);

    const EntrySummary *before = claim->before ?: &claim->written;
    const Entry live = *entry;
    baseline->intact &= put_back(claim->owns_mode, claim->written.mode, before->mode, &entry->mode);
    baseline->intact &= put_back(claim->owns_uid, claim->written.uid, before->uid, &entry->uid);
    baseline->intact &= put_back(claim->owns_gid, claim->written.gid, before->gid, &entry->gid);
    entry->mode = entry_safe_mode(&live, entry);
    return true;
}

bool tree_open_baseline(Tree *tree, const char *path, Baseline *baseline, GError **error)
{
    const Claim *claim = table_get(tree->claims, path);
    if (!tree_open_live(tree, path, &baseline->handle, error) ||
        !entry_read(baseline->handle, &baseline->entry, path, error))
        return false;
    if (!claim)
        return true;
    if (claim->owns == OWNS_PARTS)
        return take_parts_out(tree, claim, path, baseline, error);

    if (!tree_has_written_content(tree, claim, baseline->handle, &baseline->entry, &baseline->intact, path, error))
        return false;
    /* A hard link's attributes are those of its other name. */
    if (claim->owns != OWNS_UNKNOWN && !claim->hard_link)
        baseline->intact &= summary_has_attributes(&claim->written, &baseline->entry);
    return !baseline->intact || go_back_to_original(tree, claim, path, baseline, error);
}

bool tree_read_baseline(Tree *tree, const char *path, bool with_content, Entry *ret_entry, GError **error)
{
    g_auto(Baseline) baseline = BASELINE_NONE;
    if (!tree_open_baseline(tree, path, &baseline, error) || (with_content && !baseline_load(&baseline, path, error)))
        return false;
    *ret_entry = entry_ref(&baseline.entry);
    return true;
}
