/* SPDX-License-Identifier: Apache-2.0 */
#include "agent/update/files/site.h"

#include <stdio.h>
#include <sys/stat.h>

#include "agent/update/files/displaced.h"
#include "agent/update/store/notices.h"
#include "common/util/parallel.h"

static const RecordField fragment_edit_fields[] = {
    RECORD_FIELD(FragmentEdit, old, "old", LIST, &FRAGMENT_RECORD),
    RECORD_FIELD(FragmentEdit, new, "new", LIST, &FRAGMENT_RECORD),
    {0},
};
const RecordType FRAGMENT_EDIT_RECORD = {sizeof(FragmentEdit), fragment_edit_fields};

static const RecordField change_fields[] = {
    RECORD_FIELD(StagedChange, path, "path", STRING, .required = true),
    RECORD_FIELD(StagedChange, stage, "stage", STRING, .required = true),
    RECORD_FIELD(StagedChange, old, "old", STRUCT, &SUMMARY_RECORD),
    RECORD_FIELD(StagedChange, new, "new", STRUCT, &SUMMARY_RECORD),
    RECORD_FIELD(StagedChange, staged_as, "stagedAs", STRING),
    RECORD_FIELD(StagedChange, hard_link, "hardLink", STRING),
    RECORD_FIELD(StagedChange, in_memory, "volatile", BOOL),
    RECORD_FIELD(StagedChange, in_place, "inPlace", BOOL),
    RECORD_FIELD(StagedChange, links, "links", INT),
    RECORD_FIELD(StagedChange, lines, "edit", OPTIONAL, &LINE_EDIT_RECORD),
    RECORD_FIELD(StagedChange, fragments, "fragments", OPTIONAL, &FRAGMENT_EDIT_RECORD),
    RECORD_FIELD(StagedChange, unowned, "unowned", BOOL),
    RECORD_FIELD(StagedChange, leaving, "leaving", BOOL),
    RECORD_FIELD(StagedChange, first, "first", BOOL),
    RECORD_FIELD(StagedChange, displaces, "displaces", BOOL),
    RECORD_FIELD(StagedChange, abandoned, "abandoned", STRING),
    {0},
};
const RecordType STAGED_CHANGE_RECORD = {sizeof(StagedChange), change_fields};

bool staged_change_is_in_place(const StagedChange *change)
{
    return change->in_place || (change->old.kind == ENTRY_DIRECTORY && change->new.kind == ENTRY_DIRECTORY);
}

char *side_name(const StagedChange *change, size_t index, Side side)
{
    if (side == SIDE_NEW && change->staged_as)
        return g_strdup(change->staged_as);
    return g_strdup_printf("%zu.%s", index, side == SIDE_OLD ? "old" : "new");
}

/* A directory that stays open while the changes in it come in a row. */
typedef struct {
    char *path;
    int fd;
} OpenDirectory;

static void open_directory_done(OpenDirectory *directory)
{
    g_clear_pointer(&directory->path, g_free);
    fd_close(&directory->fd);
}
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(OpenDirectory, open_directory_done)

static void site_done(Site *site)
{
    fd_close(&site->handle);
    entry_done(&site->live);
}
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Site, site_done)

static void open_stage(const Root *root, const char *path, OpenDirectory *stage)
{
    struct stat status;
    if (str_equal(stage->path, path))
        return;
    open_directory_done(stage);
    *stage = (OpenDirectory){g_strdup(path), root_open(root, path, O_PATH | O_DIRECTORY | O_NOFOLLOW, 0)};
    if (stage->fd >= 0 && (fstat(stage->fd, &status) < 0 || status.st_uid != geteuid()))
        fd_close(&stage->fd);
}

static bool site_open(Site *site, OpenDirectory *parent, OpenDirectory *stage, GError **error)
{
    const Root *root = site->host->root;
    const char *path = site->change->path;
    if (!g_path_is_absolute(path))
        return fail(error, ERROR_JOURNAL_DAMAGED, "change %zu of the transaction's record is damaged", site->index);
    open_stage(root, site->change->stage, stage);
    site->stage = stage->fd;

    g_autofree char *parent_path = g_path_get_dirname(path);
    if (parent->fd < 0 || !str_equal(parent->path, parent_path)) {
        open_directory_done(parent);
        *parent = (OpenDirectory){g_strdup(parent_path), root_open_directory_exactly(root, parent_path, O_PATH)};
    }
    site->name = strrchr(path, '/') + 1;
    site->parent_path = parent->path;
    site->parent = parent->fd;
    site->handle = site->parent < 0 ? -1 : entry_open(site->parent, site->name);
    if (site->handle < 0 && errno != ENOENT && errno != ENOTDIR && errno != ELOOP)
        return fail_errno(error, "cannot open %s", path);
    return entry_read(site->handle, &site->live, path, error);
}

/* One pass, in slices that each have a thread. */
typedef struct {
    Switch work;
    Pass pass;
    Barrier *barrier;
    size_t slices;
} Visits;

static bool visit_slice(size_t slice, void *userdata, GError **error)
{
    const Visits *visits = userdata;
    const Pass *pass = &visits->pass;
    size_t count = visits->work.changes->len;
    g_auto(OpenDirectory) parent = {.fd = -1};
    g_auto(OpenDirectory) stage = {.fd = -1};
    for (size_t turn = count * slice / visits->slices; turn < count * (slice + 1) / visits->slices; turn++) {
        size_t index = pass->leaves_first ? count - 1 - turn : turn;
        g_auto(Site) site = {visits->work.host,
                             visits->barrier,
                             visits->work.notices,
                             visits->work.foreign_changes,
                             visits->work.changes,
                             visits->work.changes->pdata[index],
                             index,
                             .handle = -1};
        if ((!pass->applies || pass->applies(site.change)) &&
            (!site_open(&site, &parent, &stage, error) || !pass->visit(&site, error)))
            return false;
    }
    return true;
}

bool sites_visit(Switch work, Pass pass, Barrier *barrier, GError **error)
{
    Visits visits = {work, pass, barrier, pass.only_reads ? parallel_threads_for(work.changes->len) : 1};
    return visits.slices == 1 ? visit_slice(0, &visits, error)
                              : parallel_run(visits.slices, visits.slices, visit_slice, &visits, error);
}

bool site_require_stage(const Site *site, GError **error)
{
    return site->stage >= 0 || fail(error, ERROR_JOURNAL_DAMAGED, "%s, which holds the staged %s, is gone",
                                    site->change->stage, site->change->path);
}

int site_open_staged(const Site *site, Side side)
{
    g_autofree char *name = side_name(site->change, site->index, side);
    return site->stage < 0 ? -1 : entry_open(site->stage, name);
}

bool site_is_staged(const Site *site, Side side)
{
    auto_fd handle = site_open_staged(site, side);
    return handle >= 0;
}

bool site_has(const Site *site, const EntrySummary *side)
{
    bool same = false;
    return summary_has_content(side, site->handle, &site->live, &same, site->change->path, NULL) && same;
}

bool site_move_in(const Site *site, const char *name, GError **error)
{
    barrier_add(site->barrier, site->parent_path, NULL);
    g_autofree char *staged = g_build_filename(site->change->stage, name, NULL);
    g_autofree char *staged_in = g_path_get_dirname(staged);
    barrier_add(site->barrier, staged_in, NULL);
    if (site->parent < 0)
        return fail(error, ERROR_BUSY, "another program took the directory %s away during the update",
                    site->parent_path);
    return renameat(site->stage, name, site->parent, site->name) == 0 ||
           fail_errno(error, "cannot put %s in place", site->change->path);
}

bool site_set_attributes(const Site *site, const Entry *entry, GError **error)
{
    barrier_add(site->barrier, site->parent_path, site->name);
    return entry_set_attributes(site->handle, &site->live, entry, site->change->path, error);
}

bool site_displace(const Site *site, int handle, const char *what, GError **error)
{
    const char *path = site->change->path;
    g_auto(Entry) entry = {0};
    if (!entry_read(handle, &entry, path, error))
        return false;
    if (entry.kind != ENTRY_FILE && entry.kind != ENTRY_SYMLINK)
        return true;
    g_autofree char *copy = displaced_save(site->host->root, handle, path, site->barrier, error);
    if (copy)
        notices_add_foreign(site->notices, site->foreign_changes, "%s: %s is kept in %s", path, what, copy);
    return copy != NULL;
}
