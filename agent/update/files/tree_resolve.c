/* SPDX-License-Identifier: Apache-2.0 */
/* Follows symbolic links through the tree as it is planned, and refuses those that a user could turn against root. */
#include "agent/update/files/tree.h"

#include "common/util/text.h"

enum {
    MAX_LINKS = 40
};

typedef struct {
    Tree *tree;
    int links_left;
    bool follows_any_link;
    bool followed_untrusted;
} Walk;

static bool is_trusted(const Entry *entry)
{
    bool others_can_swap = entry->kind == ENTRY_DIRECTORY && entry->mode & 02 && !(entry->mode & 01000);
    return (entry->uid == 0 || entry->uid == geteuid()) && !others_can_swap;
}

/* Whoever controls a directory on the way decides what is at its end. */
static bool is_trusted_from(Tree *tree, const char *path, bool *ret_trusted, GError **error)
{
    g_autofree char *above = g_strdup(path);
    *ret_trusted = true;
    for (char *end = above + strlen(above); end != above && *ret_trusted; end = strrchr(above, '/')) {
        *end = '\0';
        /* The live owner counts too: a directory that Refit made is absent from the baseline. */
        g_auto(Entry) baseline = {0};
        g_auto(Entry) live = {0};
        if (!tree_read_baseline(tree, above, false, &baseline, error) || !tree_read_live(tree, above, &live, error))
            return false;
        *ret_trusted = is_trusted(&baseline) && is_trusted(&live);
    }
    return true;
}

bool tree_is_trusted(Tree *tree, const char *path, bool *ret_trusted, GError **error)
{
    g_autofree char *directory = g_path_get_dirname(path);
    return is_trusted_from(tree, directory, ret_trusted, error);
}

static bool check_link(Walk *walk, const char *path, GError **error)
{
    bool trusted = false;
    if (--walk->links_left < 0)
        return fail(error, ERROR_PATH_CONFLICT, "%s is part of a loop of symbolic links", path);
    if (!is_trusted_from(walk->tree, path, &trusted, error))
        return false;
    walk->followed_untrusted |= !trusted;
    return trusted || walk->follows_any_link ||
           fail(error, ERROR_UNSAFE_PATH,
                "%s is a symbolic link that a user other than root can redirect; name its target instead", path);
}

static char *follow_path(Walk *walk, const char *path, GError **error)
{
    g_autofree char *current = g_strdup("/");
    g_auto(GStrv) parts = g_strsplit(path, "/", -1);
    STRV_FOREACH (part, parts) {
        if (!*part || str_equal(part, "."))
            continue;
        if (str_equal(part, "..")) {
            str_take(&current, g_path_get_dirname(current));
            continue;
        }

        g_autofree char *next = g_build_filename(current, part, NULL);
        g_auto(Entry) entry = {0};
        const Wanted *wanted = g_hash_table_lookup(walk->tree->wanted, next);
        if (!(wanted && wanted->entry.kind == ENTRY_DIRECTORY) &&
            !tree_read_baseline(walk->tree, next, false, &entry, error))
            return NULL;
        if (entry.kind != ENTRY_SYMLINK) {
            str_take(&current, g_steal_pointer(&next));
            continue;
        }

        g_autofree char *target = text_from_bytes(entry.content);
        g_autofree char *followed = g_build_filename(g_path_is_absolute(target) ? "/" : current, target, NULL);
        str_take(&current, check_link(walk, next, error) ? follow_path(walk, followed, error) : NULL);
        if (!current)
            return NULL;
    }
    return g_steal_pointer(&current);
}

char *tree_resolve(Tree *tree, const char *path, bool follow, GError **error)
{
    Walk walk = {.tree = tree, .links_left = MAX_LINKS};
    if (follow)
        return follow_path(&walk, path, error);

    g_autofree char *directory = g_path_get_dirname(path);
    char *resolved = g_hash_table_lookup(tree->resolved, directory);
    if (!resolved) {
        resolved = follow_path(&walk, directory, error);
        if (!resolved)
            return NULL;
        g_hash_table_insert(tree->resolved, g_steal_pointer(&directory), resolved);
    }
    return g_build_filename(resolved, strrchr(path, '/') + 1, NULL);
}

char *tree_resolve_for_user(Tree *tree, const char *path, uid_t user, GError **error)
{
    Walk walk = {.tree = tree, .links_left = MAX_LINKS, .follows_any_link = true};
    g_autofree char *final = follow_path(&walk, path, error);
    if (!final || !walk.followed_untrusted)
        return g_steal_pointer(&final);

    g_autofree char *directory = g_path_get_dirname(final);
    g_auto(Entry) live = {0};
    if (!tree_read_live(tree, directory, &live, error))
        return NULL;
    if (!user || live.kind != ENTRY_DIRECTORY || live.uid != user)
        return fail_null(error, ERROR_UNSAFE_PATH,
                         "%s leads, by a link that its user can redirect, to %s, which is not the user's directory",
                         path, directory);
    return g_steal_pointer(&final);
}

static void consult(Tree *tree, const char *cause)
{
    if (tree->consulted && cause)
        g_hash_table_add(tree->consulted, g_strdup(cause));
}

bool tree_read_planned_entry(Tree *tree, const char *path, bool with_content, Entry *ret_entry, GError **error)
{
    const Wanted *wanted = g_hash_table_lookup(tree->wanted, path);
    const Claim *claim = table_get(tree->claims, path);
    consult(tree, wanted ? wanted->cause : NULL);
    consult(tree, claim ? claim->cause : NULL);
    if (!wanted)
        return tree_read_baseline(tree, path, with_content, ret_entry, error);

    g_auto(Baseline) planned = {.entry = entry_ref(wanted->held ? &wanted->live : &wanted->entry), .handle = -1};
    if (with_content && planned.entry.kind == ENTRY_FILE && !planned.entry.content) {
        if (wanted->hard_link && !wanted->held) {
            const Wanted *other = g_hash_table_lookup(tree->wanted, wanted->hard_link);
            return (other && other->hard_link) ||
                   tree_read_planned_entry(tree, wanted->hard_link, true, ret_entry, error);
        }
        if (!tree_open_live(tree, path, &planned.handle, error) || !baseline_load(&planned, path, error))
            return false;
    }
    *ret_entry = entry_ref(&planned.entry);
    return true;
}

GBytes *tree_read_planned_bytes(Tree *tree, const char *path)
{
    g_autofree char *current = g_strdup(path);
    for (int i = 0; i < MAX_LINKS; i++) {
        g_autoptr(GError) problem = NULL;
        g_autofree char *final = tree_resolve(tree, current, false, &problem);
        g_auto(Entry) entry = {0};
        if (!final || !tree_read_planned_entry(tree, final, true, &entry, &problem)) {
            tree_note_unreadable(tree, &problem);
            return NULL;
        }

        if (entry.kind != ENTRY_SYMLINK)
            return g_steal_pointer(&entry.content);
        g_autofree char *text = text_from_bytes(entry.content);
        g_autofree char *directory = g_path_get_dirname(final);
        str_take(&current, g_canonicalize_filename(text, directory));
    }
    return NULL;
}

char *tree_read_planned(Tree *tree, const char *path)
{
    g_autoptr(GBytes) content = tree_read_planned_bytes(tree, path);
    return content ? text_from_bytes(content) : NULL;
}

GPtrArray *tree_list_planned(Tree *tree, const char *path)
{
    GPtrArray *names = tree_list_live(tree, path);
    g_autofree char *child = g_build_filename(path, "x", NULL);
    g_autofree char *final = tree_resolve(tree, child, false, NULL);
    g_autofree char *directory = final ? g_path_get_dirname(final) : NULL;
    const GPtrArray *wanted = directory ? g_hash_table_lookup(tree->children, directory) : NULL;
    ARRAY_FOREACH (const char, name, wanted)
        g_ptr_array_add(names, g_strdup(name));
    return names;
}
