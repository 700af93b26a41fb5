/* SPDX-License-Identifier: Apache-2.0 */
/* Records what the steps want at each path, and what their entries are to own there. */
#include "agent/update/files/tree.h"

#include "agent/update/store/store.h"
#include "common/util/path.h"

void wanted_free(Wanted *wanted)
{
    g_free(wanted->path);
    entry_done(&wanted->entry);
    entry_done(&wanted->live);
    g_free(wanted->cause);
    record_free(wanted->claim);
    g_free(wanted->hard_link);
    g_free(wanted->live_digest);
    g_free(wanted->foreign_original);
    g_free(wanted);
}

Entry tree_default_entry(EntryKind kind, GBytes *content)
{
    return (Entry){.kind = kind,
                   .mode = kind == ENTRY_DIRECTORY ? 0755 : 0644,
                   .uid = geteuid(),
                   .gid = getegid(),
                   .content = content};
}

bool tree_check_place(Tree *tree, const char *path, GError **error)
{
    STRV_FOREACH (directory, STRV("/proc", "/sys", "/dev", "/run"))
        if (path_is_within(path, directory))
            return fail(error, ERROR_UNSUPPORTED,
                        "%s is in %s, which does not outlast a reboot; use a unit or tmpfiles.d", path, directory);
    g_autofree char *store = tree_resolve(tree, STORE "/" STORE_JOURNAL, false, error);
    if (!store)
        return false;
    *strrchr(store, '/') = '\0';
    return !path_is_within(path, store) ||
           fail(error, ERROR_PATH_CONFLICT, "%s is in Refit's own state directory", path);
}

Wanted *tree_add(Tree *tree, const char *path, Entry entry, const char *cause)
{
    Wanted *wanted = g_new(Wanted, 1);
    *wanted = (Wanted){.path = g_strdup(path), .entry = entry_ref(&entry), .cause = g_strdup(cause), .overwrite = true};
    g_hash_table_replace(tree->wanted, wanted->path, wanted);

    g_autofree char *directory = g_path_get_dirname(path);
    if (!g_hash_table_contains(tree->children, directory))
        g_hash_table_insert(tree->children, g_strdup(directory), array_new(g_free));
    g_ptr_array_add(g_hash_table_lookup(tree->children, directory), g_path_get_basename(path));
    return wanted;
}

static Wanted *add_claimed(Tree *tree, const char *path, Entry entry, const char *cause)
{
    Wanted *wanted = tree_add(tree, path, entry, cause);
    wanted->claim = record_new(&CLAIM_RECORD);
    wanted->claim->cause = g_strdup(cause);
    wanted->claim->owns = cause ? OWNS_WHOLE : OWNS_NOTHING;
    return wanted;
}

static bool want_parents(Tree *tree, const char *path, const char *asked_for, GError **error)
{
    g_autofree char *parent = g_path_get_dirname(path);
    g_auto(Entry) planned = {0};
    const Wanted *wanted = g_hash_table_lookup(tree->wanted, parent);
    if (!wanted && !tree_read_baseline(tree, parent, false, &planned, error))
        return false;
    planned.kind = wanted ? wanted->entry.kind : planned.kind;
    if (planned.kind == ENTRY_DIRECTORY)
        return true;
    if (planned.kind != ENTRY_ABSENT)
        return fail(error, ERROR_PATH_CONFLICT,
                    "the config wants %s, but %s is a %s; to replace that, list it as a directory with overwrite: true",
                    asked_for, parent, entry_kind_name(planned.kind));
    if (!want_parents(tree, parent, asked_for, error))
        return false;
    add_claimed(tree, parent, tree_default_entry(ENTRY_DIRECTORY, NULL), NULL);
    return true;
}

static bool is_same(const Entry *a, const Entry *b)
{
    return a->kind == b->kind && a->mode == b->mode && a->uid == b->uid && a->gid == b->gid &&
           (a->content && b->content ? g_bytes_equal(a->content, b->content) : a->content == b->content);
}

static Wanted *want_final(Tree *tree, const char *final, const char *asked_for, Entry entry, const char *cause,
                          GError **error)
{
    if (!tree_check_place(tree, final, error))
        return NULL;

    /* Two spellings can end at one path, as /lib/x and /usr/lib/x do. */
    Wanted *earlier = g_hash_table_lookup(tree->wanted, final);
    if (earlier && is_same(&earlier->entry, &entry) && earlier->cause && earlier->claim)
        return earlier;
    if (earlier && (earlier->cause || (earlier->entry.kind == ENTRY_DIRECTORY && entry.kind != ENTRY_DIRECTORY)))
        return fail_null(error, ERROR_PATH_CONFLICT, "the config wants two different things at %s, for %s and for %s",
                         final, earlier->cause ?: "the paths below it", cause ?: asked_for);
    if (entry.kind != ENTRY_ABSENT && !want_parents(tree, final, asked_for, error))
        return NULL;

    /* What was resolved through a link here no longer holds. */
    g_auto(Entry) baseline = {0};
    if (entry.kind == ENTRY_DIRECTORY && tree_read_baseline(tree, final, false, &baseline, NULL) &&
        baseline.kind == ENTRY_SYMLINK)
        g_hash_table_remove_all(tree->resolved);
    return add_claimed(tree, final, entry, cause);
}

Wanted *tree_want(Tree *tree, const char *path, Entry entry, const char *cause, GError **error)
{
    g_autofree char *final = tree_resolve(tree, path, false, error);
    return final ? want_final(tree, final, path, entry, cause, error) : NULL;
}

static Wanted *want_unclaimed(Tree *tree, const char *path, Entry entry, const char *cause, GError **error)
{
    Wanted *wanted = want_final(tree, path, path, entry, cause, error);
    if (wanted)
        g_clear_pointer(&wanted->claim, record_free);
    return wanted;
}

bool tree_want_parent(Tree *tree, const char *path, Entry entry, GError **error)
{
    return want_final(tree, path, path, entry, NULL, error) != NULL;
}

void tree_disown_parents(Tree *tree, const char *path)
{
    for (g_autofree char *above = g_path_get_dirname(path); above[1]; str_take(&above, g_path_get_dirname(above))) {
        Wanted *parent = g_hash_table_lookup(tree->wanted, above);
        if (parent && !parent->cause)
            g_clear_pointer(&parent->claim, record_free);
    }
}

bool tree_give(Tree *tree, const char *path, Entry entry, GError **error)
{
    if (!want_unclaimed(tree, path, entry, NULL, error))
        return false;
    tree_disown_parents(tree, path);
    return true;
}

Wanted *tree_want_shared(Tree *tree, const char *path, Entry entry, GError **error)
{
    /* Two users can have one home. The later edit began from the earlier one. */
    const Wanted *earlier = g_hash_table_lookup(tree->wanted, path);
    bool displaces = earlier && earlier->displaces;
    if (earlier && earlier->shared)
        g_hash_table_remove(tree->wanted, path);
    Wanted *wanted = want_unclaimed(tree, path, entry, CAUSE_ACCOUNTS, error);
    if (wanted) {
        wanted->shared = true;
        wanted->displaces = displaces;
    }
    return wanted;
}

bool tree_make_seed(Tree *tree, Wanted *wanted, GError **error)
{
    const Claim *earlier = table_get(tree->claims, wanted->path);
    g_auto(Baseline) baseline = BASELINE_NONE;
    wanted->claim->owns = OWNS_SEED;
    if (!earlier || earlier->owns != OWNS_WHOLE || !earlier->original)
        return true;
    if (!tree_open_baseline(tree, wanted->path, &baseline, error) || !baseline_load(&baseline, wanted->path, error))
        return false;
    /* The entry has stopped overwriting, so what it had replaced comes back. */
    if (baseline.source == BASELINE_ORIGINAL && baseline.entry.kind == wanted->entry.kind) {
        entry_done(&wanted->entry);
        wanted->entry = entry_ref(&baseline.entry);
        wanted->restores = wanted->uses_original = wanted->claim->given_up = true;
    }
    return true;
}

/* A directory that is to take the place of something else is owned whole, so that the other thing can come back. */
static bool want_over_other_kind(Tree *tree, const char *final, const char *path, Parts parts, Entry entry,
                                 const Baseline *start, GError **error)
{
    const char *other = entry_kind_name(start->entry.kind);
    if (parts.kind == ENTRY_FILE)
        return fail(error, ERROR_PATH_CONFLICT, "there is no file to keep or append to, but a %s", other);
    if (!parts.overwrite)
        return fail(error, ERROR_PATH_CONFLICT, "the host has another %s at %s; set overwrite: true to replace it",
                    other, final);

    /* Decided here, since the paths below it have to go through a link that stays. */
    const Claim *claim = table_get(tree->claims, final);
    if (claim && !start->intact && !scope_may_change(tree->scope, DIFFERENCE_DRIFT, path, final, other)) {
        Wanted *wanted = tree_add(tree, final, start->entry, path);
        wanted->held = true;
        return true;
    }
    return want_final(tree, final, path, entry, path, error) != NULL;
}

/* A user could otherwise link a file that only root may read into a home, and have its mode changed there. */
static bool check_not_planted(Tree *tree, const char *path, const Baseline *start, GError **error)
{
    bool trusted = start->entry.kind != ENTRY_FILE || start->entry.links < 2;
    return trusted ||
           (tree_is_trusted(tree, path, &trusted, error) &&
            (trusted || fail(error, ERROR_UNSAFE_PATH,
                             "%s is a hard link in a directory that a user other than root controls", path)));
}

static bool add_fragments(Tree *tree, const char *path, Parts parts, Baseline *start, const Claim *earlier,
                          Wanted *wanted, GError **error)
{
    /* From the live file, so that fragments which stay keep their places among the lines of others. */
    g_auto(Baseline) live = {.entry.kind = ENTRY_FILE, .handle = -1};
    if (earlier && !tree_open_live(tree, path, &live.handle, error))
        return false;
    Baseline *from = earlier ? &live : start;
    const GPtrArray *old = earlier ? earlier->fragments : NULL;
    if (wanted->edits_parts && from->entry.kind == ENTRY_FILE && !array_element(old, 0) && !parts.fragments->len)
        return true;

    if (!baseline_load(from, path, error))
        return false;
    g_autoptr(GBytes) content = from->entry.content ? g_bytes_ref(from->entry.content) : g_bytes_new(NULL, 0);
    wanted->entry.content = fragments_replace(content, old, parts.fragments, wanted->claim->fragments);
    return true;
}

static void claim_attributes(Claim *claim, Parts parts, const Entry *start, const Claim *earlier)
{
    claim->owns = OWNS_PARTS;
    claim->owns_mode = parts.mode >= 0;
    claim->owns_uid = parts.uid >= 0;
    claim->owns_gid = parts.gid >= 0;
    if (start->kind == ENTRY_ABSENT)
        return;

    EntrySummary *before = claim->before = record_new(&SUMMARY_RECORD);
    *before = summary_of(start, NULL);
    /* Drift that is about to be repaired is not what the host had. */
    if (earlier && earlier->before) {
        before->mode = earlier->owns_mode ? earlier->before->mode : before->mode;
        before->uid = earlier->owns_uid ? earlier->before->uid : before->uid;
        before->gid = earlier->owns_gid ? earlier->before->gid : before->gid;
    }
}

bool tree_want_parts(Tree *tree, const char *path, Parts parts, GError **error)
{
    g_autofree char *final = tree_resolve(tree, path, false, error);
    g_auto(Baseline) start = BASELINE_NONE;
    g_auto(Entry) live = {0};
    if (!final || (parts.fragments->len && !tree_begin_edit(tree, final, error)) ||
        !tree_open_baseline(tree, final, &start, error) || !tree_read_live(tree, final, &live, error))
        return false;

    /* It builds on a new home and what is in it, and on the lines that accounts and keys have changed. */
    const Wanted *below = g_hash_table_lookup(tree->wanted, final);
    bool builds_on = below && !below->held && (!below->claim || !below->cause);
    bool shared = builds_on && below->shared;
    bool displaces = builds_on && below->displaces;
    bool made = builds_on && below->claim;
    if (builds_on) {
        entry_done(&start.entry);
        start.entry = entry_ref(&below->entry);
        g_hash_table_remove(tree->wanted, final);
    }

    Entry entry = tree_default_entry(parts.kind, NULL);
    if (start.entry.kind == parts.kind)
        entry = (Entry){parts.kind, start.entry.mode, start.entry.uid, .gid = start.entry.gid};
    entry.uid = parts.uid < 0 ? entry.uid : (uid_t)parts.uid;
    entry.gid = parts.gid < 0 ? entry.gid : (gid_t)parts.gid;
    const Claim *earlier = table_get(tree->claims, final);
    earlier = earlier && earlier->owns == OWNS_PARTS && live.kind == parts.kind ? earlier : NULL;
    if (earlier && !earlier->owns_mode)
        entry.mode = live.mode;
    entry.mode = parts.mode < 0 ? entry_safe_mode(&live, &entry) : (mode_t)parts.mode;
    if (start.entry.kind != parts.kind && start.entry.kind != ENTRY_ABSENT)
        return want_over_other_kind(tree, final, path, parts, entry, &start, error);

    Wanted *wanted =
        check_not_planted(tree, final, &start, error) ? want_final(tree, final, path, entry, path, error) : NULL;
    if (!wanted || !str_equal(wanted->cause, path))
        return wanted != NULL;
    wanted->uses_original = start.source == BASELINE_ORIGINAL;
    wanted->shared = shared;
    wanted->displaces = displaces;
    wanted->edits_parts = !builds_on && (earlier || start.source == BASELINE_LIVE);
    claim_attributes(wanted->claim, parts, made ? &(Entry){0} : &start.entry, earlier);
    return parts.kind != ENTRY_FILE ||
           add_fragments(tree, final, parts, &start, builds_on ? NULL : earlier, wanted, error);
}
