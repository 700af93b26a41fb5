/* SPDX-License-Identifier: Apache-2.0 */
#include "agent/update/files/stage.h"

#include <linux/magic.h>
#include <selinux/label.h>
#include <selinux/selinux.h>
#include <sys/stat.h>
#include <sys/vfs.h>
#include <sys/xattr.h>

#include "agent/update/files/stage_files.h"
#include "agent/update/store/store.h"
#include "common/util/digest.h"
#include "common/util/io.h"
#include "common/util/path.h"

#define FOREIGN_STAGES "stages.json"
#define SELINUX_CONFIG "/etc/selinux/config"

typedef struct {
    char *path;
    int fd;
    uint64_t mount;
    bool in_memory;
    bool of_deployment;
} Stage;

/* What the changes in one directory share. They come in a row. */
typedef struct {
    char *directory;
    int ancestor; /* the directory, or the nearest above it that exists now */
    bool has_default_acl;
    const Stage *stage;
} Place;

typedef struct {
    Tree *tree;
    const char *generation;
    Barrier *barrier;
    GPtrArray *stages;
    Json *foreign; /* the paths of the stages outside the store */
    GPtrArray *changes;
    GHashTable *staged;          /* a final path to the host path of its staged file */
    GHashTable *new_directories; /* a final path to its name in the stage, for those that may be filled there */
    GPtrArray *files;            /* see stage_files.h */
    struct selabel_handle *labels;
    bool labels_opened;
    int originals;
    Place place;
} Staging;

static void stage_free(Stage *stage)
{
    fd_close(&stage->fd);
    g_free(stage->path);
    g_free(stage);
}

static void staging_done(Staging *staging)
{
    g_ptr_array_unref(staging->stages);
    g_hash_table_unref(staging->staged);
    g_hash_table_unref(staging->new_directories);
    g_ptr_array_unref(staging->files);
    json_free(staging->foreign);
    g_clear_pointer(&staging->labels, selabel_close);
    fd_close(&staging->originals);
    g_free(staging->place.directory);
    fd_close(&staging->place.ancestor);
}
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Staging, staging_done)

static bool open_labels(Staging *staging, GError **error)
{
    Tree *tree = staging->tree;
    g_autofree char *mode = tree_read_setting(tree, SELINUX_CONFIG, "SELINUX");
    g_autofree char *type = tree_read_setting(tree, SELINUX_CONFIG, "SELINUXTYPE");
    g_autofree char *inside = g_strdup_printf("/etc/selinux/%s/contexts/files/file_contexts", type ?: "targeted");
    staging->labels_opened = true;
    if (!mode || str_equal(mode, "disabled") || !tree_exists_live(tree, inside))
        return true;
    g_autofree char *contexts = root_outer_path(tree->root, inside);
    staging->labels =
        contexts ? selabel_open(SELABEL_CTX_FILE, &(struct selinux_opt){SELABEL_OPT_PATH, contexts}, 1) : NULL;
    return staging->labels || fail_errno(error, "cannot read the SELinux labels in %s", inside);
}

/* Without one, a new file would keep the label of the stage. *RET_LABEL stays NULL if the host has none for it. */
static bool find_label(Staging *staging, const Wanted *wanted, char **ret_label, GError **error)
{
    if (!staging->labels_opened && !open_labels(staging, error))
        return false;
    int type = wanted->entry.kind == ENTRY_DIRECTORY ? S_IFDIR
               : wanted->entry.kind == ENTRY_SYMLINK ? S_IFLNK
                                                     : S_IFREG;
    return !staging->labels || selabel_lookup_raw(staging->labels, ret_label, wanted->path, type) == 0 ||
           errno == ENOENT || fail_errno(error, "cannot look up the SELinux label for %s", wanted->path);
}

/* Opens the nearest directory above PATH that exists now, and leaves PATH naming it. */
static int open_ancestor(const Root *root, char **path, Entry *ret_entry, GError **error)
{
    int fd = -1;
    do {
        str_take(path, g_path_get_dirname(*path));
        fd = root_open_directory_exactly(root, *path, O_PATH);
    } while (fd < 0 && (*path)[1]);
    if (fd < 0)
        error_set_errno(error, "cannot open the root");
    else if (!entry_read(fd, ret_entry, *path, error))
        fd_close(&fd);
    return fd;
}

static Stage *add_stage(Staging *staging, const char *parent_path, const char *name, GError **error)
{
    Stage *stage = g_new(Stage, 1);
    *stage = (Stage){.path = g_build_filename(parent_path, name, NULL), .fd = -1};
    g_ptr_array_add(staging->stages, stage);

    auto_fd parent = root_open(staging->tree->root, parent_path, O_PATH | O_DIRECTORY, 0);
    if (parent >= 0 && mkdirat(parent, name, 0700) == 0)
        stage->fd = openat(parent, name, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    if (stage->fd < 0)
        return fail_errno_null(error, "cannot stage files in %s", parent_path);

    g_auto(Entry) made = {0};
    if (!entry_read(stage->fd, &made, stage->path, error))
        return NULL;
    if (made.uid != geteuid())
        return fail_null(error, ERROR_UNSAFE_PATH, "%s was replaced by another user", stage->path);
    fremovexattr(stage->fd, "system.posix_acl_default");
    struct statfs filesystem;
    stage->in_memory = fstatfs(stage->fd, &filesystem) == 0 && filesystem.f_type == TMPFS_MAGIC;
    stage->mount = made.mount;
    barrier_add(staging->barrier, parent_path, NULL);
    barrier_add(staging->barrier, stage->path, NULL);
    return stage;
}

/* A rename cannot cross mounts. Another mount's stage goes at its top, where no program scans for files. */
static Stage *stage_for(Staging *staging, const char *directory, uint64_t mount, GError **error)
{
    /* Each deployment of an image-based host has its own /etc, and needs its own copy of the stage for an undo. */
    const Root *root = staging->tree->root;
    bool of_deployment = staging->tree->image_based && path_is_within(directory, "/etc");
    ARRAY_FOREACH (Stage, stage, staging->stages)
        if (stage->mount == mount && stage->of_deployment == of_deployment)
            return stage;

    g_autofree char *top = g_strdup(directory);
    while (top[1] && !(of_deployment && str_equal(top, "/etc"))) {
        g_autofree char *above = g_strdup(top);
        g_auto(Entry) entry = {0};
        auto_fd fd = open_ancestor(root, &above, &entry, NULL);
        if (fd < 0 || entry.mount != mount)
            break;
        str_take(&top, g_steal_pointer(&above));
    }

    g_autofree char *name = g_strconcat(".refit-", staging->generation, NULL);
    g_autofree char *generation = store_generation_path(staging->generation);
    json_append(staging->foreign, json_text(top));
    g_autoptr(Json) list = json_of("directories", json_ref(staging->foreign));
    Stage *stage =
        store_write(root, generation, FOREIGN_STAGES, list, NULL, error) ? add_stage(staging, top, name, error) : NULL;
    if (stage)
        stage->of_deployment = of_deployment;
    return stage;
}

static bool stage_hard_link(Staging *staging, const Wanted *wanted, const Stage *stage, const char *name,
                            GError **error)
{
    const char *source = g_hash_table_lookup(staging->staged, wanted->hard_link) ?: wanted->hard_link;
    auto_fd handle = root_open(staging->tree->root, source, O_PATH | O_NOFOLLOW, 0);
    return (handle >= 0 && entry_link(handle, stage->fd, name)) ||
           fail_errno(error, "cannot link %s to %s", wanted->path, wanted->hard_link);
}

static bool stage_new_side(Staging *staging, const Wanted *wanted, const Stage *stage, const char *name,
                           Heritage heritage, GError **error)
{
    if (wanted->hard_link)
        return stage_hard_link(staging, wanted, stage, name, error);
    if (wanted->entry.kind != ENTRY_SYMLINK)
        barrier_add(staging->barrier, stage->path, name);
    g_hash_table_insert(staging->staged, g_strdup(wanted->path), g_build_filename(stage->path, name, NULL));

    if (wanted->restores) {
        const Claim *claim = table_get(staging->tree->claims, wanted->path);
        auto_fd original = -1;
        return tree_open_original(staging->tree->root, wanted->foreign_original ?: claim->original, wanted->path,
                                  &original, error) &&
               entry_copy(original, stage->fd, name, wanted->path, error);
    }
    g_autofree char *label = NULL;
    if (heritage.replaced < 0 && !find_label(staging, wanted, &label, error))
        return false;
    if (wanted->entry.kind == ENTRY_FILE && heritage.replaced < 0 && heritage.parent < 0) {
        stage_files_add(staging->files, stage->fd, name, wanted, label);
        return true;
    }
    heritage.label = label;
    return entry_create(stage->fd, name, &wanted->entry, heritage, wanted->path, error);
}

static bool stage_old_side(Staging *staging, const Wanted *wanted, const Stage *stage, const char *name, int live,
                           GError **error)
{
    if (wanted->live.kind != ENTRY_DIRECTORY && entry_link(live, stage->fd, name))
        return true;
    /* Directories have no hard links, and neither has FAT. */
    barrier_add(staging->barrier, stage->path, name);
    return entry_copy(live, stage->fd, name, wanted->path, error);
}

static void copy_fragments(GPtrArray *copies, const Claim *claim)
{
    ARRAY_FOREACH (Fragment, fragment, claim ? claim->fragments : NULL)
        g_ptr_array_add(copies, record_ref(fragment));
}

/* Others may edit a shared file before the update is undone, and then only Refit's own parts are taken back. */
static bool describe_edit(const Wanted *wanted, const Claim *earlier, int live, StagedChange *change, GError **error)
{
    if (wanted->shared) {
        g_autoptr(GBytes) before =
            wanted->live.kind == ENTRY_FILE ? entry_read_content(live, GIB, wanted->path, error) : g_bytes_new(NULL, 0);
        if (!before)
            return false;
        change->lines = lines_describe_edit(before, wanted->entry.content);
    } else if (wanted->edits_parts && wanted->entry.kind == ENTRY_FILE) {
        change->fragments = record_new(&FRAGMENT_EDIT_RECORD);
        copy_fragments(change->fragments->old, earlier);
        copy_fragments(change->fragments->new, wanted->claim);
    }
    return true;
}

static StagedChange *add_change(Staging *staging, const char *path, const Stage *stage)
{
    StagedChange *change = record_new(&STAGED_CHANGE_RECORD);
    change->path = g_strdup(path);
    change->stage = g_strdup(stage->path);
    change->in_memory = stage->in_memory;
    g_ptr_array_add(staging->changes, change);
    return change;
}

static void describe_change(const Wanted *wanted, const Claim *earlier, StagedChange *change)
{
    const Claim *claim = wanted->claim;
    const char *known = claim ? claim->written.digest : NULL;
    GBytes *content = wanted->entry.content;
    change->old = summary_of(&wanted->live, g_strdup(wanted->live_digest));
    change->new =
        summary_of(&wanted->entry, known || !content ? g_strdup(known) : digest_of_bytes(EVP_sha256(), content));
    change->hard_link = g_strdup(wanted->hard_link);
    change->in_place = wanted_changes_in_place(wanted);
    change->links = change->in_place ? wanted->live.links : 0;
    change->unowned = !wanted->cause || (claim && claim->owns == OWNS_SEED);
    change->leaving = wanted->leaving;
    change->first = !earlier;
    change->displaces = wanted->displaces;
}

static bool find_place(Staging *staging, const char *path, bool in_place, GError **error)
{
    Place *place = &staging->place;
    g_autofree char *directory = g_path_get_dirname(path);
    if (place->stage && str_equal(directory, place->directory))
        return true;

    g_autofree char *existing = g_strdup(path);
    g_auto(Entry) above = {0};
    str_take(&place->directory, g_steal_pointer(&directory));
    fd_close(&place->ancestor);
    place->ancestor = open_ancestor(staging->tree->root, &existing, &above, error);
    place->stage = place->ancestor < 0 ? NULL : stage_for(staging, existing, above.mount, error);
    place->has_default_acl = place->stage && entry_may_have_default_acl(place->ancestor);
    return place->stage && (!above.immutable || in_place ||
                            fail(error, ERROR_PATH_CONFLICT, "%s is immutable; see chattr(1)", existing));
}

/* An ACL grants up to the group's bits. One that a user has set must give nobody more than all others get. */
static bool inherits_from_live(const Wanted *wanted)
{
    bool acl_could_grant = (wanted->entry.mode >> 3) & ~wanted->entry.mode & 07;
    return wanted->entry.kind == wanted->live.kind &&
           (wanted->edits_parts || !acl_could_grant || !entry_leaves_a_user(&wanted->live, &wanted->entry));
}

/* Whether WANTED is a new directory that gives nothing to what is made in it, and that nobody else can write. */
static bool may_be_filled_in_stage(const Staging *staging, const Wanted *wanted)
{
    const Entry *entry = &wanted->entry;
    return entry->kind == ENTRY_DIRECTORY && wanted->live.kind == ENTRY_ABSENT && !wanted->restores &&
           !staging->place.has_default_acl && entry->uid == geteuid() && (entry->mode & ~(mode_t)055) == 0700;
}

/* NULL if its directory is not such a one. */
static char *name_in_new_directory(const Staging *staging, const Wanted *wanted)
{
    const char *directory = table_get(staging->new_directories, staging->place.directory);
    /* The stage's own path comes before the name, and the whole has to stay within PATH_MAX. */
    return directory && wanted->entry.kind != ENTRY_ABSENT && strlen(wanted->path) < PATH_MAX / 2
               ? g_strconcat(directory, strrchr(wanted->path, '/'), NULL)
               : NULL;
}

static bool stage_change(Staging *staging, const Wanted *wanted, int live, GError **error)
{
    if (!find_place(staging, wanted->path, wanted_changes_in_place(wanted), error))
        return false;
    const Stage *stage = staging->place.stage;
    size_t index = staging->changes->len;
    const Claim *earlier = table_get(staging->tree->claims, wanted->path);
    StagedChange *change = add_change(staging, wanted->path, stage);
    describe_change(wanted, earlier, change);
    if (change->in_place)
        return true;

    change->staged_as = name_in_new_directory(staging, wanted);
    g_autofree char *new_name = side_name(change, index, SIDE_NEW);
    g_autofree char *old_name = side_name(change, index, SIDE_OLD);
    if (may_be_filled_in_stage(staging, wanted))
        g_hash_table_insert(staging->new_directories, g_strdup(wanted->path), g_strdup(new_name));

    Heritage heritage = {.replaced = inherits_from_live(wanted) ? live : -1,
                         .parent = staging->place.has_default_acl ? staging->place.ancestor : -1};
    return (wanted->entry.kind == ENTRY_ABSENT || stage_new_side(staging, wanted, stage, new_name, heritage, error)) &&
           (live < 0 || stage_old_side(staging, wanted, stage, old_name, live, error)) &&
           describe_edit(wanted, earlier, live, change, error);
}

static bool save_original(Staging *staging, const Wanted *wanted, GError **error)
{
    const char *name = wanted->claim->original;
    if (staging->originals < 0 && (staging->originals = store_open(staging->tree->root, STORE_ORIGINALS, error)) < 0)
        return false;
    barrier_add(staging->barrier, STORE_ORIGINALS, name);
    barrier_add(staging->barrier, STORE_ORIGINALS, NULL);

    g_auto(Baseline) baseline = BASELINE_NONE;
    if (wanted->foreign_original)
        return tree_open_original(staging->tree->root, wanted->foreign_original, wanted->path, &baseline.handle,
                                  error) &&
               entry_copy(baseline.handle, staging->originals, name, wanted->path, error);
    if (!tree_open_baseline(staging->tree, wanted->path, &baseline, error))
        return false;
    if (baseline.entry.kind == ENTRY_ABSENT)
        return fail(error, ERROR_BUSY, "another program changed %s during the update", wanted->path);
    if (baseline.source != BASELINE_EDITED)
        return entry_copy(baseline.handle, staging->originals, name, wanted->path, error);
    return baseline_load(&baseline, wanted->path, error) &&
           entry_create(staging->originals, name, &baseline.entry, (Heritage){baseline.handle, -1, NULL}, wanted->path,
                        error);
}

static bool stage_wanted(Staging *staging, const Wanted *wanted, GError **error)
{
    if (!wanted->differs && !wanted->save_original)
        return true;
    auto_fd live = -1;
    return tree_open_live(staging->tree, wanted->path, &live, error) &&
           (!wanted->save_original || save_original(staging, wanted, error)) &&
           (!wanted->differs || stage_change(staging, wanted, live, error));
}

/* Either the HARD_LINKS or all the rest. */
static bool stage_each(Staging *staging, bool hard_links, GError **error)
{
    ARRAY_FOREACH (const Wanted, wanted, staging->tree->sorted)
        if ((wanted->hard_link != NULL) == hard_links && !stage_wanted(staging, wanted, error))
            return false;
    return true;
}

bool stage_tree(Tree *tree, const char *generation, Barrier *barrier, GPtrArray *changes, GError **error)
{
    g_auto(Staging) staging = {tree,
                               generation,
                               barrier,
                               array_new(stage_free),
                               json_list(),
                               changes,
                               table_new(g_free),
                               table_new(g_free),
                               stage_files_new(),
                               .originals = -1,
                               .place.ancestor = -1};
    g_autofree char *directory = store_generation_path(generation);
    const Stage *own = add_stage(&staging, directory, "stage", error);
    if (!own)
        return false;

    /* Hard links go last, when their files are there. They are leaves, so no other change waits for them. */
    if (!stage_each(&staging, false, error) || !stage_files_write(staging.files, error) ||
        !stage_each(&staging, true, error))
        return false;
    MAP_FOREACH (const char, path, original, tree->abandoned)
        add_change(&staging, path, own)->abandoned = g_strdup(original);
    return true;
}

void stage_discard(const Root *root, const char *generation)
{
    g_autofree char *path = store_generation_path(generation);
    g_autofree char *name = g_strconcat(".refit-", generation, NULL);
    g_autoptr(Json) foreign = NULL;
    IGNORE_RESULT(store_read(root, path, FOREIGN_STAGES, &foreign, NULL));
    JSON_FOREACH (top, json_at(foreign, "directories")) {
        auto_fd fd = root_open_directory_exactly(root, json_as_string(top) ?: "", O_RDONLY);
        if (fd >= 0 && io_remove_tree(fd, name, NULL))
            fsync(fd);
    }

    auto_fd directory = root_open(root, path, O_PATH | O_DIRECTORY, 0);
    if (directory >= 0 && io_remove_tree(directory, "stage", NULL) && foreign)
        unlinkat(directory, FOREIGN_STAGES, 0);
}
