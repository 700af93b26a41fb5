/* SPDX-License-Identifier: Apache-2.0 */
/*
 * Switches the live tree back to the old side of its staged changes. Others may have worked on it since the switch:
 * their lines stay in a shared file, and a file that Refit has to take back whole is displaced first.
 */
#include "agent/update/files/stage.h"

#include "agent/update/files/account_lock.h"
#include "agent/update/os/packages.h"
#include "agent/update/store/notices.h"

#define MERGED "merged"
#define SET_ID_BITS 06000

static bool displace_live(const Site *site, GError **error)
{
    return site_displace(site, site->handle, "someone else's change during the update", error) &&
           barrier_pass(site->barrier, error);
}

static bool remove_live(const Site *site, GError **error)
{
    barrier_add(site->barrier, site->parent_path, NULL);
    return unlinkat(site->parent, site->name, site->live.kind == ENTRY_DIRECTORY ? AT_REMOVEDIR : 0) == 0 ||
           errno == ENOTEMPTY || fail_errno(error, "cannot remove %s", site->change->path);
}

static bool has_new_side(const Site *site)
{
    const StagedChange *change = site->change;
    return site_has(site, &change->new) && (change->new.digest || !change->hard_link || site->live.links > 1);
}

static bool can_merge(const Site *site)
{
    return (site->change->lines || site->change->fragments) && site->live.kind == ENTRY_FILE && !has_new_side(site);
}

/* Whether what someone has put at the path stays there. */
static bool yields(const Site *site)
{
    const StagedChange *change = site->change;
    g_autoptr(GHashTable) packaged = NULL;
    return change->unowned || change->new.kind == ENTRY_ABSENT || change->lines || change->fragments ||
           site->live.kind == ENTRY_DIRECTORY || site->live.kind == ENTRY_SPECIAL ||
           (change->first && packages_ship(site->host, &packaged, site->handle, change->path));
}

/* The live attributes, with each that the change set, and that is still so, as it was. */
static Entry old_attributes(const Site *site)
{
    const EntrySummary *old = &site->change->old;
    const EntrySummary *new = &site->change->new;
    Entry entry = {site->live.kind, site->live.mode, site->live.uid, .gid = site->live.gid};
    if (old->kind != new->kind)
        return entry;
    /* A new owner clears the set-id bits, and the update may have been cut short just then. */
    mode_t plain = entry.mode | SET_ID_BITS;
    bool ours = plain == (new->mode | SET_ID_BITS) || plain == (old->mode | SET_ID_BITS);
    entry.mode = ours ? (mode_t)old->mode : entry.mode;
    entry.uid = entry.uid == new->uid ? (uid_t)old->uid : entry.uid;
    entry.gid = entry.gid == new->gid ? (gid_t)old->gid : entry.gid;
    entry.mode = entry_safe_mode(&site->live, &entry);
    return entry;
}

static GBytes *take_back_parts(const Site *site, int staged, GBytes *content, bool *ret_lost, GError **error)
{
    const StagedChange *change = site->change;
    if (change->fragments) {
        g_autoptr(GPtrArray) pieces = fragments_pieces(change->fragments->old);
        g_autoptr(GPtrArray) appended = array_new(record_free);
        return fragments_replace(content, change->fragments->new, pieces, appended);
    }
    if (!account_lock_covers(change->path)) {
        g_autoptr(GBytes) before =
            staged < 0 ? g_bytes_new(NULL, 0) : entry_read_content(staged, GIB, change->path, error);
        return before ? lines_take_back_keys(content, change->lines, before, ret_lost) : NULL;
    }
    g_autoptr(GHashTable) gone = NULL;
    ARRAY_FOREACH (const StagedChange, other, site->changes)
        if (!gone && other->lines && str_equal(other->path, "/etc/passwd"))
            gone = lines_new_rows(other->lines);
    return lines_take_back_rows(content, change->lines, gone, ret_lost);
}

static bool merge(const Site *site, int staged, GError **error)
{
    const StagedChange *change = site->change;
    g_autoptr(GBytes) content = entry_read_content(site->handle, GIB, change->path, error);
    bool lost = false;
    g_auto(Entry) entry = old_attributes(site);
    entry.content = content ? take_back_parts(site, staged, content, &lost, error) : NULL;
    if (!entry.content)
        return false;
    if (g_bytes_equal(content, entry.content))
        return site_set_attributes(site, &entry, error);

    unlinkat(site->stage, MERGED, 0);
    barrier_add(site->barrier, change->stage, MERGED);
    return (!lost || displace_live(site, error)) &&
           entry_create(site->stage, MERGED, &entry, (Heritage){site->handle, -1, NULL}, change->path, error) &&
           barrier_pass(site->barrier, error) && site_move_in(site, MERGED, error);
}

/* A reboot takes a tmpfs's stage away, and the change along with it. */
static bool is_void(const Site *site)
{
    return site->change->abandoned || (site->change->in_memory && site->stage < 0);
}

/* What a rename cannot replace has to be removed first. */
static bool is_clearing(const StagedChange *change)
{
    return change->new.kind != ENTRY_ABSENT &&
           (change->old.kind == ENTRY_ABSENT ||
            (change->old.kind == ENTRY_DIRECTORY) != (change->new.kind == ENTRY_DIRECTORY));
}

static bool clear(Site *site, GError **error)
{
    if (is_void(site))
        return true;
    if (!site_require_stage(site, error))
        return false;
    bool restored = site->change->old.kind != ENTRY_ABSENT && !site_is_staged(site, SIDE_OLD);
    if (site->live.kind == ENTRY_ABSENT || restored || site_is_staged(site, SIDE_NEW) || can_merge(site))
        return true;
    if (has_new_side(site))
        return remove_live(site, error);
    if (!yields(site))
        return displace_live(site, error) && remove_live(site, error);
    if (site->change->old.kind == ENTRY_ABSENT)
        notices_add_foreign(site->notices, site->foreign_changes,
                            "%s stays after the rollback, since someone else has changed it.", site->change->path);
    return true;
}

static bool is_old_file(const Site *site, int staged)
{
    g_auto(Entry) old = {0};
    return entry_read(staged, &old, site->change->path, NULL) && old.kind == site->live.kind &&
           (old.kind == ENTRY_DIRECTORY || old.inode == site->live.inode ||
            (site->change->old.digest && site_has(site, &site->change->old)));
}

static bool restore(const Site *site, int staged, GError **error)
{
    g_autofree char *name = side_name(site->change, site->index, SIDE_OLD);
    bool clear_way = site->live.kind == ENTRY_ABSENT || (site->live.kind != ENTRY_DIRECTORY && has_new_side(site));
    if (site->parent >= 0 && clear_way)
        return site_move_in(site, name, error);
    if (is_old_file(site, staged))
        return true;
    if (site->parent < 0 || yields(site))
        return site_displace(site, staged, "it could not go back in place, so what it held before the update", error);
    return displace_live(site, error) && site_move_in(site, name, error);
}

static bool fill(Site *site, GError **error)
{
    const StagedChange *change = site->change;
    if (is_void(site))
        return true;
    if (!site_require_stage(site, error))
        return false;
    if (staged_change_is_in_place(change)) {
        Entry entry = old_attributes(site);
        bool planted = site->live.kind == ENTRY_FILE && site->live.links > change->links;
        return site->live.kind != change->old.kind || planted || site_set_attributes(site, &entry, error);
    }

    auto_fd staged = site_open_staged(site, SIDE_OLD);
    bool was_cleared = site->live.kind == ENTRY_ABSENT && is_clearing(change);
    if ((site_is_staged(site, SIDE_NEW) && !was_cleared) || (change->old.kind != ENTRY_ABSENT && staged < 0))
        return true;
    if (can_merge(site))
        return is_old_file(site, staged) || merge(site, staged, error);
    return staged < 0 || restore(site, staged, error);
}

static bool is_account_file(const StagedChange *change)
{
    return !change->abandoned && account_lock_covers(change->path);
}

static bool has_not_switched(Site *site, GError **error)
{
    if (staged_change_is_in_place(site->change))
        return summary_has_attributes(&site->change->old, &site->live);
    return site->change->new.kind == ENTRY_ABSENT ? site->live.kind != ENTRY_ABSENT : site_is_staged(site, SIDE_NEW);
}

bool stage_undo(Switch work, GError **error)
{
    /* An update that failed for want of the lock is undone without it. */
    bool untouched = sites_visit(work, (Pass){.visit = has_not_switched, .applies = is_account_file}, NULL, NULL);
    auto_fd lock = -1;
    g_autoptr(Barrier) barrier = barrier_new(work.host->root);
    return (untouched || account_lock_take(work.host->root, &lock, error)) &&
           sites_visit(work, (Pass){.visit = clear, .applies = is_clearing, .leaves_first = true}, barrier, error) &&
           sites_visit(work, (Pass){.visit = fill}, barrier, error) && barrier_pass(barrier, error);
}
