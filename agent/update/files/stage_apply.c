/* SPDX-License-Identifier: Apache-2.0 */
/* Switches the live tree to the new side of its staged changes. */
#include "agent/update/files/stage.h"

#include "agent/update/files/account_lock.h"
#include "agent/update/files/image_etc.h"

static bool is_change(const StagedChange *change)
{
    return !change->abandoned;
}

static bool is_displacing(const StagedChange *change)
{
    return change->displaces;
}

/* What a rename cannot replace has to be removed first. */
static bool is_clearing(const StagedChange *change)
{
    return change->old.kind != ENTRY_ABSENT &&
           (change->new.kind == ENTRY_ABSENT ||
            (change->old.kind == ENTRY_DIRECTORY) != (change->new.kind == ENTRY_DIRECTORY));
}

static bool is_filling(const StagedChange *change)
{
    return change->new.kind != ENTRY_ABSENT;
}

static bool fail_changed(const Site *site, GError **error)
{
    return fail(error, ERROR_BUSY, "another program changed %s during the update", site->change->path);
}

static bool displace_old(Site *site, GError **error)
{
    return site_has(site, &site->change->old)
               ? site_displace(site, site->handle,
                               site->change->lines ? "its version from before the update" : "someone else's change",
                               error)
               : fail_changed(site, error);
}

static bool clear(Site *site, GError **error)
{
    const StagedChange *change = site->change;
    if (!site_require_stage(site, error))
        return false;
    if (site->live.kind == ENTRY_ABSENT)
        return true;
    if (!site_has(site, &change->old))
        return fail_changed(site, error);

    barrier_add(site->barrier, site->parent_path, NULL);
    if (unlinkat(site->parent, site->name, change->old.kind == ENTRY_DIRECTORY ? AT_REMOVEDIR : 0) == 0)
        return true;
    /* A directory that someone has just put a file in is theirs. */
    return errno == ENOTEMPTY ? change->new.kind == ENTRY_ABSENT || fail_changed(site, error)
                              : fail_errno(error, "cannot remove %s", change->path);
}

static bool change_in_place(const Site *site, GError **error)
{
    const StagedChange *change = site->change;
    /* With a second name that the plan did not see, it may be any file of the host. */
    if (site->live.kind != change->new.kind || (site->live.kind == ENTRY_FILE && site->live.links > change->links))
        return fail_changed(site, error);

    Entry entry = site->live;
    entry.mode = change->new.mode == change->old.mode ? entry.mode : (mode_t)change->new.mode;
    entry.uid = change->new.uid == change->old.uid ? entry.uid : (uid_t)change->new.uid;
    entry.gid = change->new.gid == change->old.gid ? entry.gid : (gid_t)change->new.gid;
    /* Set-id bits that a user has added since the plan must not pass to the new owner. */
    entry.mode = entry_safe_mode(&site->live, &entry) | (entry.mode & (mode_t)change->new.mode);
    return site_set_attributes(site, &entry, error);
}

static bool fill(Site *site, GError **error)
{
    const StagedChange *change = site->change;
    if (!site_require_stage(site, error))
        return false;
    if (staged_change_is_in_place(change))
        return change_in_place(site, error);
    /* It has come along with its directory. */
    if (change->staged_as && !site_is_staged(site, SIDE_NEW))
        return true;
    if (change->unowned && change->new.kind == ENTRY_DIRECTORY && site->live.kind == ENTRY_DIRECTORY)
        return true;
    if (is_clearing(change) ? site->live.kind != ENTRY_ABSENT
                            : !site_has(site, &change->old) || !summary_has_attributes(&change->old, &site->live))
        return fail_changed(site, error);
    g_autofree char *name = side_name(site->change, site->index, SIDE_NEW);
    return site_move_in(site, name, error);
}

bool stage_apply(Switch work, GError **error)
{
    bool edits_accounts = false;
    ARRAY_FOREACH (const StagedChange, change, work.changes)
        edits_accounts |= is_change(change) && account_lock_covers(change->path);
    auto_fd lock = -1;
    g_autoptr(Barrier) barrier = barrier_new(work.host->root);
    return (!edits_accounts || account_lock_take(work.host->root, &lock, error)) &&
           sites_visit(work, (Pass){.visit = displace_old, .applies = is_displacing}, barrier, error) &&
           barrier_pass(barrier, error) &&
           sites_visit(work, (Pass){.visit = clear, .applies = is_clearing, .leaves_first = true}, barrier, error) &&
           sites_visit(work, (Pass){.visit = fill, .applies = is_filling}, barrier, error) &&
           barrier_pass(barrier, error);
}

static bool has_new_attributes(const Site *site)
{
    const EntrySummary *old = &site->change->old;
    const EntrySummary *new = &site->change->new;
    return site->live.kind == new->kind && (old->mode == new->mode || site->live.mode == new->mode) &&
           (old->uid == new->uid || site->live.uid == new->uid) && (old->gid == new->gid || site->live.gid == new->gid);
}

static bool has_new_parts(const Site *site)
{
    const StagedChange *change = site->change;
    g_autoptr(GBytes) content =
        site->live.kind == ENTRY_FILE ? entry_read_content(site->handle, GIB, change->path, NULL) : NULL;
    return content && (change->lines ? lines_are_in(content, change->lines, account_lock_covers(change->path))
                                     : fragments_are_in(content, change->fragments->new));
}

/* Only what Refit owns afterwards has to be as it was written. Of the rest, it is enough that the old side is gone. */
static bool is_in_effect(const Site *site, bool has_new_bytes)
{
    const StagedChange *change = site->change;
    if (change->new.kind == ENTRY_ABSENT && site->live.kind == ENTRY_DIRECTORY)
        return true;
    /* A new image may bring the very file that has left the config. */
    if (change->leaving && image_etc_is_unmodified(site->host->root, change->path))
        return true;
    if (staged_change_is_in_place(change))
        return has_new_attributes(site) || (change->leaving && !summary_has_attributes(&change->old, &site->live));
    if (has_new_bytes && (change->hard_link || summary_has_attributes(&change->new, &site->live)))
        return true;
    if (change->old.kind != ENTRY_ABSENT && site_has(site, &change->old) &&
        summary_has_attributes(&change->old, &site->live))
        return false;
    if (change->leaving || change->unowned || (change->lines && change->new.kind == ENTRY_ABSENT))
        return true;
    return (change->lines || change->fragments) && has_new_parts(site);
}

static bool verify(Site *site, GError **error)
{
    bool has_new_bytes = false;
    if (!summary_has_content(&site->change->new, site->handle, &site->live, &has_new_bytes, site->change->path, error))
        return false;
    return is_in_effect(site, has_new_bytes) ||
           fail(error, ERROR_NOT_IN_EFFECT, "%s is not as it was written; does another program manage it?",
                site->change->path);
}

bool stage_verify(Switch work, GError **error)
{
    return sites_visit(work, (Pass){.visit = verify, .applies = is_change, .only_reads = true}, NULL, error);
}

static bool may_hold_bytes_of_others(const StagedChange *change)
{
    return change->abandoned || (change->old.kind == ENTRY_FILE && change->old.digest);
}

static bool keep_bytes_of_others(Site *site, GError **error)
{
    const StagedChange *change = site->change;
    auto_fd handle = -1;
    if (change->abandoned)
        return !tree_open_original(site->host->root, change->abandoned, change->path, &handle, NULL) ||
               site_displace(site, handle, "what the host had before Refit", error);

    /* A program that had the old file open goes on writing to it. One with another name is still in use there. */
    g_auto(Entry) old = {0};
    bool same = true;
    handle = site_open_staged(site, SIDE_OLD);
    if (!entry_read(handle, &old, change->path, error) ||
        (handle >= 0 && old.links < 2 && !summary_has_content(&change->old, handle, &old, &same, change->path, error)))
        return false;
    return same || site_displace(site, handle, "what a program wrote to the replaced file", error);
}

bool stage_commit(Switch work, GError **error)
{
    g_autoptr(Barrier) barrier = barrier_new(work.host->root);
    return sites_visit(work, (Pass){.visit = keep_bytes_of_others, .applies = may_hold_bytes_of_others}, barrier,
                       error) &&
           barrier_pass(barrier, error);
}
