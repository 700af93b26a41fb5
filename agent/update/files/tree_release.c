/* SPDX-License-Identifier: Apache-2.0 */
/* Gives back the paths that the config no longer wants. It takes only Refit's own work away, never another's. */
#include "agent/update/files/tree.h"

#include "agent/update/files/image_etc.h"
#include "agent/update/os/packages.h"
#include "agent/update/store/notices.h"

/* A seed that has changed belongs to the host. The claim stays, so that the entry is not refused if it returns. */
static void release_seed(Tree *tree, const char *path, const Claim *claim, Entry live)
{
    Wanted *wanted = tree_add(tree, path, live, NULL);
    wanted->held = true;
    wanted->claim = record_copy(&CLAIM_RECORD, claim);
    wanted->claim->given_up = true;
    g_clear_pointer(&wanted->claim->original, g_free);
}

static bool is_packaged(Tree *tree, const char *file, const char *path)
{
    auto_fd handle = -1;
    return tree_open_live(tree, file, &handle, NULL) && packages_ship(tree->host, &tree->packaged, handle, path);
}

/* A package manager that finds a config file changed puts its own beside it. An image has its own in /usr/etc. */
static char *find_packages_version(Tree *tree, const char *path, const Claim *claim)
{
    g_autofree char *images = claim->of_image ? image_etc_path(tree->root, path) : NULL;
    g_auto(Entry) entry = {0};
    if (images && tree_read_live(tree, images, &entry, NULL) && entry.kind == ENTRY_FILE)
        return g_steal_pointer(&images);
    STRV_FOREACH (suffix, STRV(".dpkg-dist", ".rpmnew")) {
        g_autofree char *beside = g_strconcat(path, suffix, NULL);
        if (is_packaged(tree, beside, path))
            return g_steal_pointer(&beside);
    }
    return NULL;
}

static bool has_original_bytes(const Baseline *baseline, const Claim *claim, const char *path)
{
    bool same = false;
    return summary_has_content(&claim->written, baseline->handle, &baseline->entry, &same, path, NULL) && same;
}

static bool release(Tree *tree, const char *path, const Claim *claim, GError **error)
{
    g_auto(Baseline) baseline = BASELINE_NONE;
    g_auto(Entry) live = {0};
    if (!tree_read_live(tree, path, &live, error))
        return false;
    if (scope_is_blocked(tree->scope, claim->cause)) {
        tree_add(tree, path, live, claim->cause)->held = true;
        return true;
    }
    if (!tree_open_baseline(tree, path, &baseline, error))
        return false;

    /* If its entry is still there, another change to the config has moved it to another final path. */
    if (baseline.intact && (cause_is_path(claim->cause) || str_equal(claim->cause, CAUSE_ACCOUNTS)))
        scope_mark_changed(tree->scope, claim->cause);
    if (!baseline.intact && claim->cause && !claim->given_up && (live.kind != ENTRY_ABSENT || claim->original) &&
        scope_entry_changed(tree->scope, claim->cause))
        notices_add_foreign(tree->notices, tree->foreign_changes,
                            "%s has left the config. Someone else has %s it, and that stays.", path,
                            live.kind == ENTRY_ABSENT ? "removed" : "changed");
    if (!baseline.intact && claim->owns == OWNS_SEED && live.kind != ENTRY_ABSENT)
        release_seed(tree, path, claim, live);
    if (baseline.source == BASELINE_LIVE)
        return true;

    /* A package may have come to own the path since, and then what it brought is the original. */
    bool whole_file = claim->owns != OWNS_PARTS && live.kind == ENTRY_FILE;
    if (whole_file && !claim->hard_link && !claim->of_image && !has_original_bytes(&baseline, claim, path) &&
        is_packaged(tree, path, path)) {
        notices_add_foreign(tree->notices, tree->foreign_changes,
                            "%s has left the config. A package has the same file now, so it stays.", path);
        return true;
    }
    g_autofree char *packages_version = whole_file ? find_packages_version(tree, path, claim) : NULL;
    if (packages_version) {
        baseline_done(&baseline);
        if (!tree_open_live(tree, packages_version, &baseline.handle, error) ||
            !entry_read(baseline.handle, &baseline.entry, packages_version, error))
            return false;
    }

    bool restores = baseline.source == BASELINE_ORIGINAL && baseline.entry.kind != ENTRY_ABSENT;
    if (restores && !baseline_load(&baseline, path, error))
        return false;
    Wanted *wanted = NULL;
    if (restores && live.kind == ENTRY_ABSENT) {
        /* The directories above it may have to be made again, but someone's link or file is not replaced for that. */
        g_autofree char *final = tree_resolve(tree, path, false, NULL);
        wanted = str_equal(final, path) ? tree_want(tree, path, baseline.entry, claim->cause, NULL) : NULL;
        if (!wanted)
            return true;
        g_clear_pointer(&wanted->claim, record_free);
        tree_disown_parents(tree, path);
    }
    wanted = wanted ?: tree_add(tree, path, baseline.entry, claim->cause);
    wanted->leaving = true;
    /* OpenShift's daemon does not record which of the keys in its file are its own. */
    wanted->displaces = str_equal(claim->cause, CAUSE_ACCOUNTS);
    wanted->restores = restores;
    wanted->uses_original = restores && (!packages_version || claim->of_image);
    wanted->foreign_original = g_steal_pointer(&packages_version);
    wanted->edits_parts = claim->owns == OWNS_PARTS;
    return true;
}

bool tree_release(Tree *tree, GError **error)
{
    g_autoptr(GPtrArray) paths = g_ptr_array_new();
    TableCursor cursor = table_cursor(tree->claims);
    for (void *path = NULL; g_hash_table_iter_next(&cursor.iter, &path, NULL);)
        if (!g_hash_table_contains(tree->wanted, path))
            g_ptr_array_add(paths, path);
    g_ptr_array_sort(paths, compare_strings);

    /* From the leaves up, since an original that comes back may want the directories above it. */
    for (size_t i = paths->len; i > 0; i--) {
        const char *path = paths->pdata[i - 1];
        if (!g_hash_table_contains(tree->wanted, path) && !release(tree, path, table_get(tree->claims, path), error))
            return false;
    }
    return true;
}
