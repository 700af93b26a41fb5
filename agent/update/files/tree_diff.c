/* SPDX-License-Identifier: Apache-2.0 */
/* Compares what is wanted with the live tree, and decides for each difference whether this plan removes it. */
#include "agent/update/files/tree.h"

#include "agent/update/files/image_etc.h"
#include "agent/update/os/packages.h"
#include "agent/update/store/notices.h"
#include "common/util/digest.h"
#include "common/util/io.h"
#include "common/util/parallel.h"
#include "common/util/text.h"

/* One path, while it is being decided. */
typedef struct {
    Tree *tree;
    Wanted *wanted;
    const Claim *earlier; /* or NULL */
    int handle;
    bool our_bytes; /* the live ones are those that EARLIER says Refit wrote */
} Comparison;

static void comparison_done(Comparison *comparison)
{
    fd_close(&comparison->handle);
}
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Comparison, comparison_done)

char *wanted_describe_attributes(const Wanted *wanted)
{
    const Entry *from = &wanted->live;
    const Entry *to = &wanted->entry;
    if (from->kind == ENTRY_ABSENT || to->kind == ENTRY_ABSENT || wanted->hard_link)
        return NULL;
    if (from->kind != to->kind)
        return g_strdup_printf("%s -> %s", entry_kind_name(from->kind), entry_kind_name(to->kind));

    GString *detail = g_string_new(NULL);
    if (from->mode != to->mode && to->kind != ENTRY_SYMLINK)
        g_string_append_printf(detail, "mode %04o -> %04o", from->mode, to->mode);
    if (from->uid != to->uid || from->gid != to->gid)
        g_string_append_printf(detail, "%sowner %u:%u -> %u:%u", detail->len ? ", " : "", from->uid, from->gid, to->uid,
                               to->gid);
    return g_string_free(detail, !detail->len);
}

static bool owns(const Claim *claim, Ownership ownership)
{
    return claim && claim->owns == ownership;
}

static bool replaced_whole(const Claim *claim)
{
    return claim && claim->owns != OWNS_PARTS && claim->owns != OWNS_NOTHING;
}

static bool hold(Wanted *wanted)
{
    wanted->differs = false;
    wanted->held = true;
    wanted->displaces = false;
    return true;
}

static bool compare_content(const Comparison *comparison, GError **error)
{
    Wanted *wanted = comparison->wanted;
    const Entry *entry = &wanted->entry;
    bool same = entry->kind == wanted->live.kind;
    if (same && entry->content &&
        !entry_has_content(comparison->handle, &wanted->live, entry->content, &same, wanted->path, error))
        return false;
    EntrySummary summary = summary_of(entry, NULL);
    wanted->differs = !same || (wanted->cause && !summary_has_attributes(&summary, &wanted->live));
    return true;
}

static bool compare_hard_link(const Comparison *comparison, GError **error)
{
    Wanted *wanted = comparison->wanted;
    const Wanted *other = g_hash_table_lookup(comparison->tree->wanted, wanted->hard_link);
    g_auto(Entry) live = {0};
    auto_fd handle = -1;
    if (!tree_open_live(comparison->tree, wanted->hard_link, &handle, error) ||
        !entry_read(handle, &live, wanted->hard_link, error))
        return false;
    bool replaced = other && other->differs && (other->entry.content || other->entry.kind != ENTRY_FILE);
    if ((replaced ? other->entry.kind : live.kind) != ENTRY_FILE || (other && other->hard_link))
        return fail(error, ERROR_PATH_CONFLICT, "%s is to be a hard link to %s, which is not a regular file",
                    wanted->path, wanted->hard_link);

    bool linked =
        wanted->live.kind == ENTRY_FILE && wanted->live.inode == live.inode && wanted->live.mount == live.mount;
    wanted->differs = !linked || replaced;
    if (linked && replaced)
        scope_mark_changed(comparison->tree->scope, wanted->cause);
    wanted->claim->hard_link = g_strdup(wanted->hard_link);
    wanted->claim->written.digest = replaced ? digest_of_bytes(EVP_sha256(), other->entry.content)
                                             : entry_digest(handle, &live, wanted->hard_link, error);
    return wanted->claim->written.digest != NULL;
}

static bool is_intact(const Comparison *comparison)
{
    return comparison->our_bytes && summary_has_attributes(&comparison->earlier->written, &comparison->wanted->live);
}

/* A seed (an entry with `overwrite: false`) belongs to the host once it is written, and may change. */
static bool seed_has_grown(const Comparison *comparison)
{
    const Wanted *wanted = comparison->wanted;
    Tree *tree = comparison->tree;
    if (!owns(wanted->claim, OWNS_SEED) || !replaced_whole(comparison->earlier) || is_intact(comparison))
        return false;
    if (!scope_entry_changed(tree->scope, wanted->cause))
        return true;
    if (wanted->live.kind != ENTRY_ABSENT)
        notices_add_foreign(tree->notices, tree->foreign_changes,
                            "%s has changed since Refit wrote it, and overwrite is false, so it stays as it is.",
                            wanted->path);
    return wanted->live.kind != ENTRY_ABSENT;
}

static bool is_in_scope(const Comparison *comparison)
{
    const Wanted *wanted = comparison->wanted;
    /* Paths with no entry and shared files are decided elsewhere. If a path is still as Refit wrote it, any
     * difference comes from a change to its entry. */
    if (!wanted->cause || wanted->shared ||
        (cause_is_path(wanted->cause) && !wanted->hard_link && comparison->earlier && is_intact(comparison)))
        return true;

    g_autofree char *attributes = wanted_describe_attributes(wanted);
    const char *how = attributes
                          ?: wanted->live.kind == ENTRY_ABSENT ? "missing"
                         : wanted->entry.kind == ENTRY_ABSENT  ? "present"
                                                               : "content";
    return scope_may_change(comparison->tree->scope,
                            wanted->new_reading || wanted->leaving ? DIFFERENCE_NEW_READING : DIFFERENCE_DRIFT,
                            wanted->cause, wanted->path, how);
}

static bool check_overwrite(const Comparison *comparison, GError **error)
{
    const Wanted *wanted = comparison->wanted;
    /* What the entry has once been allowed to write, it may write again. */
    if (wanted->leaving || wanted->restores || wanted->live.kind == ENTRY_ABSENT ||
        (wanted->live.kind != ENTRY_DIRECTORY && (wanted->overwrite || owns(comparison->earlier, OWNS_WHOLE))))
        return true;

    g_auto(Baseline) baseline = BASELINE_NONE;
    if (!tree_open_baseline(comparison->tree, wanted->path, &baseline, error))
        return false;
    EntryKind kind = baseline.entry.kind;
    if (kind == ENTRY_DIRECTORY && wanted->entry.kind != ENTRY_DIRECTORY &&
        !(wanted->entry.kind == ENTRY_ABSENT && cause_is_path(wanted->cause)))
        return fail(error, ERROR_PATH_CONFLICT, "the config wants a %s at %s, which is a directory",
                    entry_kind_name(wanted->entry.kind), wanted->path);
    if (wanted->overwrite || kind == ENTRY_ABSENT)
        return true;

    bool same = kind == wanted->entry.kind && !wanted->hard_link;
    if (same && wanted->entry.content &&
        !entry_has_content(baseline.handle, &baseline.entry, wanted->entry.content, &same, wanted->path, error))
        return false;
    return same || fail(error, ERROR_PATH_CONFLICT, "the host has another %s at %s; set overwrite: true to replace it",
                        entry_kind_name(kind), wanted->path);
}

/* Children are compared before their directory. */
static bool check_will_be_empty(const Comparison *comparison, GError **error)
{
    const Wanted *wanted = comparison->wanted;
    g_autoptr(GPtrArray) names = io_list(comparison->handle, wanted->path, error);
    ARRAY_FOREACH (const char, name, names) {
        g_autofree char *child_path = g_build_filename(wanted->path, name, NULL);
        const Wanted *child = g_hash_table_lookup(comparison->tree->wanted, child_path);
        if (!child || !child->differs || child->entry.kind != ENTRY_ABSENT)
            return fail(error, ERROR_PATH_CONFLICT, "%s is a directory with other programs' files in it", wanted->path);
    }
    return names != NULL;
}

static bool check_replaceable(const Comparison *comparison, GError **error)
{
    const Wanted *wanted = comparison->wanted;
    const Entry *live = &wanted->live;
    if (g_str_has_prefix(wanted->path, "/usr/") && wanted->cause && comparison->tree->image_based)
        return fail(error, wanted->leaving ? ERROR_PATH_CONFLICT : ERROR_UNSUPPORTED,
                    "%s belongs to this host's image; use a path in /etc or /var, or build it into the image",
                    wanted->path);
    if (live->kind == ENTRY_SPECIAL)
        return fail(error, ERROR_PATH_CONFLICT, "%s is a special file", wanted->path);
    if (live->immutable)
        return fail(error, ERROR_PATH_CONFLICT, "%s is immutable; see chattr(1)", wanted->path);
    if (wanted_changes_in_place(wanted))
        return true;
    if (live->mount_point)
        return fail(error, ERROR_PATH_CONFLICT, "%s is a mount point, and cannot be replaced", wanted->path);
    if (live->kind == ENTRY_DIRECTORY && !check_will_be_empty(comparison, error))
        return false;

    g_auto(Entry) above = {0};
    return tree_read_parent(comparison->tree, wanted->path, &above, error) &&
           (!above.immutable ||
            fail(error, ERROR_PATH_CONFLICT, "the directory of %s is immutable; see chattr(1)", wanted->path));
}

bool wanted_changes_in_place(const Wanted *wanted)
{
    return wanted->entry.kind == wanted->live.kind && !wanted->entry.content && !wanted->hard_link;
}

static void keep_baseline_as_original(Wanted *wanted)
{
    wanted->save_original = true;
    str_take(&wanted->claim->original, text_random_token());
}

/* Nobody's bytes are lost: what a change overwrites is Refit's own, or becomes the original, or is displaced. */
static bool find_original(const Comparison *comparison, GError **error)
{
    Wanted *wanted = comparison->wanted;
    const Claim *earlier = comparison->earlier;
    Tree *tree = comparison->tree;
    bool has_bytes = wanted->live.kind == ENTRY_FILE || wanted->live.kind == ENTRY_SYMLINK;
    if (!replaced_whole(wanted->claim) || wanted->restores)
        return true;

    if (replaced_whole(earlier)) {
        wanted->displaces = wanted->differs && has_bytes && !comparison->our_bytes;
        wanted->claim->original = g_strdup(earlier->original);
        if (wanted->displaces && (earlier->owns == OWNS_SEED ||
                                  packages_ship(tree->host, &tree->packaged, comparison->handle, wanted->path)))
            keep_baseline_as_original(wanted);
        else if (g_path_is_absolute(earlier->original ?: ""))
            wanted->foreign_original = g_strdup(earlier->original);
        wanted->claim->of_image =
            !wanted->save_original && (earlier->of_image || g_str_has_prefix(earlier->original ?: "", "/usr/etc/"));
        if (wanted->foreign_original)
            keep_baseline_as_original(wanted);
        return true;
    }

    /* What someone has put where an entry had found nothing to remove is drift, and not what the host had before. */
    if (wanted->differs && wanted->entry.kind == ENTRY_ABSENT &&
        !(wanted->new_reading && scope_was_read_earlier(tree->scope, wanted->cause)) &&
        !scope_entry_changed(tree->scope, wanted->cause)) {
        wanted->displaces = has_bytes;
        return true;
    }
    wanted->claim->of_image = !earlier && tree->image_based && image_etc_is_unmodified(tree->root, wanted->path);
    g_auto(Entry) baseline = {0};
    if (earlier && !tree_read_baseline(tree, wanted->path, false, &baseline, error))
        return false;
    if ((earlier ? baseline.kind : wanted->live.kind) != ENTRY_ABSENT)
        keep_baseline_as_original(wanted);
    return true;
}

static bool look_at_live_bytes(Comparison *comparison, GError **error)
{
    Wanted *wanted = comparison->wanted;
    const Claim *earlier = comparison->earlier;
    bool has_bytes = wanted->live.kind == ENTRY_FILE || wanted->live.kind == ENTRY_SYMLINK;
    /* A seed that has grown can be a large database, and will not be touched. */
    bool grown = owns(wanted->claim, OWNS_SEED) && replaced_whole(earlier) &&
                 !scope_entry_changed(comparison->tree->scope, wanted->cause);
    if (grown || (has_bytes && wanted_changes_in_place(wanted) && !replaced_whole(earlier)))
        return true;
    if (has_bytes && !(wanted->live_digest = entry_digest(comparison->handle, &wanted->live, wanted->path, error)))
        return false;
    const char *began_with = table_get(comparison->tree->edited, wanted->path);
    if (began_with && wanted->live.kind == ENTRY_FILE && !str_equal(began_with, wanted->live_digest))
        return fail(error, ERROR_BUSY, "another program changed %s during the update", wanted->path);
    return !replaced_whole(earlier) ||
           tree_has_written_content(comparison->tree, earlier, comparison->handle, &wanted->live,
                                    &comparison->our_bytes, wanted->path, error);
}

static bool decide(Comparison *comparison, GError **error)
{
    Wanted *wanted = comparison->wanted;
    if (!(wanted->hard_link ? compare_hard_link : compare_content)(comparison, error))
        return false;
    if (wanted->differs && !look_at_live_bytes(comparison, error))
        return false;
    if (!wanted->differs && comparison->earlier && comparison->earlier->given_up && owns(wanted->claim, OWNS_SEED))
        return hold(wanted);
    if (wanted->differs && (seed_has_grown(comparison) || !is_in_scope(comparison)))
        return hold(wanted);
    return (!wanted->differs || (check_overwrite(comparison, error) && check_replaceable(comparison, error))) &&
           find_original(comparison, error);
}

static bool compare(Tree *tree, Wanted *wanted, GError **error)
{
    g_auto(Comparison) comparison = {tree, wanted, table_get(tree->claims, wanted->path), .handle = -1};
    if (!tree_open_live(tree, wanted->path, &comparison.handle, error) ||
        !entry_read(comparison.handle, &wanted->live, wanted->path, error))
        return false;
    if (wanted->held || (scope_is_blocked(tree->scope, wanted->cause) && !wanted->shared))
        return hold(wanted);

    g_autoptr(GError) problem = NULL;
    if (decide(&comparison, &problem))
        return true;
    if (!wanted->leaving || error_code(problem) != ERROR_PATH_CONFLICT)
        return scope_tolerate(tree->scope, wanted->shared ? NULL : wanted->cause, &problem, error) && hold(wanted);

    /* Dropping an entry is the way out of every refusal, so that is never refused. */
    if (wanted->cause)
        notices_add_foreign(tree->notices, tree->foreign_changes, "%s has left the config, but stays: %s.",
                            wanted->path, problem->message);
    wanted->differs = false;
    wanted->restores = wanted->uses_original = false;
    return true;
}

/* A missing directory is made only for a path that this plan writes. From the leaves up. */
static void settle_directories(Tree *tree)
{
    g_autoptr(GHashTable) needed = table_new(NULL);
    for (size_t i = tree->sorted->len; i > 0; i--) {
        Wanted *wanted = tree->sorted->pdata[i - 1];
        if (wanted->entry.kind == ENTRY_DIRECTORY && wanted->live.kind == ENTRY_ABSENT) {
            bool is_needed = g_hash_table_contains(needed, wanted->path);
            wanted->differs = is_needed || (wanted->differs && !owns(wanted->claim, OWNS_NOTHING));
            wanted->held = !wanted->differs;
        }
        if (wanted->differs && wanted->live.kind == ENTRY_ABSENT)
            g_hash_table_add(needed, g_path_get_dirname(wanted->path));
    }
}

Claim *wanted_complete_claim(Wanted *wanted)
{
    Claim *claim = wanted->claim;
    if (claim->owns != OWNS_PARTS && wanted->entry.content)
        str_take(&claim->written.digest, digest_of_bytes(EVP_sha256(), wanted->entry.content));
    bool found = claim->owns == OWNS_NOTHING && wanted->live.kind == ENTRY_DIRECTORY;
    claim->written = summary_of(found ? &wanted->live : &wanted->entry, claim->written.digest);
    return claim;
}

static bool has_own_claim(const Wanted *wanted)
{
    return !wanted->held && wanted->claim && (wanted->entry.kind != ENTRY_ABSENT || wanted->claim->original);
}

static bool complete_claim_at(size_t index, void *sorted, GError **error)
{
    Wanted *wanted = array_element(sorted, index);
    if (has_own_claim(wanted))
        wanted_complete_claim(wanted);
    return true;
}

/* NULL if Refit will have nothing to undo at the path. */
static Claim *next_claim(const Wanted *wanted, Claim *earlier)
{
    if (has_own_claim(wanted) || (wanted->held && !wanted->cause && wanted->claim && wanted->claim->given_up))
        return record_ref(wanted->claim);
    return wanted->held && earlier ? record_ref(earlier) : NULL;
}

static void find_abandoned_originals(Tree *tree, GHashTable *claims)
{
    TableCursor cursor = table_cursor(tree->claims);
    for (void *path = NULL, *value = NULL; g_hash_table_iter_next(&cursor.iter, &path, &value);) {
        const Claim *earlier = value;
        if (!earlier->original || g_path_is_absolute(earlier->original))
            continue;
        const Claim *next = table_get(claims, path);
        const Wanted *wanted = g_hash_table_lookup(tree->wanted, path);
        if (!(next && str_equal(next->original, earlier->original)) && !(wanted && wanted->uses_original))
            g_hash_table_insert(tree->abandoned, g_strdup(path), g_strdup(earlier->original));
    }
}

bool tree_diff(Tree *tree, GHashTable *claims, GError **error)
{
    if (!tree_release(tree, error))
        return false;
    TABLE_FOREACH (Wanted, wanted, tree->wanted)
        g_ptr_array_add(tree->sorted, wanted);
    g_ptr_array_sort(tree->sorted, compare_by_first_string);

    /* From the leaves up, and hard links after the files that they name. */
    for (int links = 0; links < 2; links++) {
        for (size_t i = tree->sorted->len; i > 0; i--) {
            Wanted *wanted = tree->sorted->pdata[i - 1];
            if ((wanted->hard_link != NULL) == links && !compare(tree, wanted, error))
                return false;
        }
    }
    settle_directories(tree);
    if (!parallel_run(tree->sorted->len, parallel_threads_for(tree->sorted->len), complete_claim_at, tree->sorted,
                      error))
        return false;

    ARRAY_FOREACH (Wanted, wanted, tree->sorted) {
        Claim *claim = next_claim(wanted, table_get(tree->claims, wanted->path));
        if (claim)
            g_hash_table_insert(claims, g_strdup(wanted->path), claim);
    }
    find_abandoned_originals(tree, claims);
    return true;
}
