/* SPDX-License-Identifier: Apache-2.0 */
#include "agent/update/files/home.h"
#include "agent/update/store/notices.h"

static bool copy_directory(Tree *tree, const char *from, const char *to, const Entry *owner, int depth, GError **error)
{
    if (depth > CONFIG_MAX_PATH_DEPTH)
        return fail(error, ERROR_LIMIT_EXCEEDED, "%s is more than %d deep", from, CONFIG_MAX_PATH_DEPTH);
    g_autoptr(GPtrArray) names = tree_list_live(tree, from);
    ARRAY_FOREACH (const char, name, names) {
        g_autofree char *source = g_build_filename(from, name, NULL);
        g_autofree char *path = g_build_filename(to, name, NULL);
        g_auto(Baseline) model = BASELINE_NONE;
        if (!tree_open_live(tree, source, &model.handle, error) ||
            !entry_read(model.handle, &model.entry, source, error) || !baseline_load(&model, source, error))
            return false;
        Entry copy = {model.entry.kind, model.entry.mode, owner->uid, owner->gid, .content = model.entry.content};
        if (copy.kind == ENTRY_ABSENT || copy.kind == ENTRY_SPECIAL)
            continue;
        if (!tree_give(tree, path, copy, error) ||
            (copy.kind == ENTRY_DIRECTORY && !copy_directory(tree, source, path, owner, depth + 1, error)))
            return false;
    }
    return true;
}

bool home_make(Tree *tree, const char *path, Entry owner, GError **error)
{
    g_auto(Entry) present = {0};
    if (!tree_read_planned_entry(tree, path, false, &present, error))
        return false;
    if (present.kind != ENTRY_ABSENT && present.uid != owner.uid && entry_leaves_a_user(&present, &owner))
        notices_add(tree->notices, "The home %s is there already and belongs to the id %u, not to its user's %u.", path,
                    present.uid, owner.uid);
    if (present.kind != ENTRY_ABSENT)
        return true;
    if (!tree_give(tree, path, (Entry){ENTRY_DIRECTORY, 0700, owner.uid, .gid = owner.gid}, error))
        return false;
    g_autofree char *setting = tree_read_setting(tree, "/etc/default/useradd", "SKEL");
    g_autofree char *skeleton = tree_resolve(tree, str_empty(setting) ? "/etc/skel" : setting, true, error);
    return skeleton && copy_directory(tree, skeleton, path, &owner, 0, error);
}
