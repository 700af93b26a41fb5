/* SPDX-License-Identifier: Apache-2.0 */
#include "agent/update/files/ssh_keys.h"

#include "agent/update/files/key_line.h"
#include "agent/update/files/lines.h"
#include "agent/update/store/notices.h"

#define MAIN_FILE "authorized_keys"
#define MAIN_SIZE_LIMIT (4 * MIB)
#define OTHER_SIZE_LIMIT (256 * KIB)
enum {
    MAX_OTHER_FILES = 32
};

SshKeys ssh_keys_new(Tree *tree, GHashTable *earlier, GHashTable *files)
{
    SshKeys keys = {tree, earlier, files, table_new(g_free), table_new(NULL)};
    MAP_FOREACH (const KeyFile, path, record, earlier)
        if (record->user && record->lines->len)
            g_hash_table_insert(keys.by_user, g_strdup(record->user), g_strdup(path));
    return keys;
}

void ssh_keys_done(SshKeys *keys)
{
    g_hash_table_unref(keys->by_user);
    g_hash_table_unref(keys->done);
}

GPtrArray *ssh_keys_listed(Json *user)
{
    GPtrArray *keys = array_new(g_free);
    JSON_FOREACH (item, json_at(user, "sshAuthorizedKeys")) {
        g_auto(GStrv) lines = g_strsplit(json_as_string(item), "\n", -1);
        for (char **line = lines; *line; line++)
            if (*g_strstrip(*line))
                g_ptr_array_add(keys, g_strdup(*line));
    }
    return keys;
}

static bool edit(const SshKeys *keys, const char *path, const KeyFile *earlier, const KeyRequest *request,
                 GError **error)
{
    g_autoptr(KeyFile) next = key_file_edit(keys->tree, path, earlier, request, error);
    if (!next)
        return false;
    g_hash_table_add(keys->done, g_strdup(path));
    if (array_element(request->listed, 0) && (request->adds || next->revoked->len || next->shadowed->len))
        g_hash_table_insert(keys->files, g_strdup(path), g_steal_pointer(&next));
    return true;
}

/* Taking keys out is never refused for what a user has made of the file. */
static bool edit_if_possible(const SshKeys *keys, const char *path, const char *final, const KeyFile *earlier,
                             const KeyRequest *request, GError **error)
{
    g_autoptr(GError) problem = NULL;
    if (final && edit(keys, final, earlier, request, &problem))
        return true;
    if (problem && error_code_class(error_code(problem)) == ERROR_CLASS_TRANSIENT)
        return fail_with(error, &problem);
    notices_add(keys->tree->notices, "No key is taken out of %s: it is too large, or not a file of its user's own.",
                path);
    return true;
}

/* On CoreOS sshd also reads authorized_keys.d, and by default everywhere it reads authorized_keys2. */
static bool edit_others(const SshKeys *keys, const char *directory, const char *main_file, KeyRequest request,
                        GError **error)
{
    g_autofree char *drop_ins = g_build_filename(directory, MAIN_FILE ".d", NULL);
    bool changes = array_element(request.dropped, 0) || !array_strings_equal(request.listed, request.listed_before);
    /* A file that cannot be read holds up only an update that may have to take a key out of it. */
    g_autoptr(GPtrArray) paths = changes ? tree_list_live(keys->tree, drop_ins) : root_list(keys->tree->root, drop_ins);
    if (paths->len > MAX_OTHER_FILES && changes)
        notices_add(keys->tree->notices, "Keys are taken out of only the first %d files in %s.", MAX_OTHER_FILES,
                    drop_ins);
    g_ptr_array_set_size(paths, (int)MIN(paths->len, MAX_OTHER_FILES));
    for (size_t i = 0; i < paths->len; i++)
        str_take((char **)&paths->pdata[i], g_build_filename(drop_ins, paths->pdata[i], NULL));
    g_ptr_array_add(paths, g_build_filename(directory, MAIN_FILE "2", NULL));

    request.adds = false;
    request.size_limit = OTHER_SIZE_LIMIT;
    ARRAY_FOREACH (const char, path, paths) {
        bool exists = changes ? tree_exists_live(keys->tree, path) : root_exists(keys->tree->root, path);
        g_autofree char *final = exists ? tree_resolve_for_user(keys->tree, path, request.owner.uid, NULL) : NULL;
        const KeyFile *earlier = table_get(keys->earlier, final);
        /* A file that an entry writes whole has the keys that its entry says. */
        const Claim *claim = table_get(keys->tree->claims, final);
        if (exists && !str_equal(final, main_file) && !(claim && claim->owns == OWNS_WHOLE) && (earlier || changes) &&
            !edit_if_possible(keys, path, final, earlier, &request, error))
            return false;
    }
    return true;
}

static bool want_private_directory(Tree *tree, const char *path, Entry owner, GError **error)
{
    g_auto(Entry) present = {0};
    return tree_read_planned_entry(tree, path, false, &present, error) &&
           (present.kind != ENTRY_ABSENT ||
            tree_want_parent(tree, path, (Entry){ENTRY_DIRECTORY, 0700, owner.uid, .gid = owner.gid}, error));
}

/* With nothing LISTED, the keys to look for elsewhere are those of Refit's that are no longer where it put them. */
static GPtrArray *find_dropped(const SshKeys *keys, const char *path, const KeyFile *earlier, const GPtrArray *listed,
                               const GPtrArray *before)
{
    g_autofree char *text = listed->len ? NULL : root_read_text(keys->tree->root, path);
    g_autoptr(GPtrArray) present = lines_split(text ?: "", "\n");
    g_autoptr(GHashTable) kept = key_lines_to_set(listed->len ? listed : present, KEY_ALONE);
    GPtrArray *dropped = g_ptr_array_new();
    ARRAY_FOREACH (char, line, listed->len ? before : earlier ? earlier->lines : NULL)
        if (!key_line_is_in(kept, line, KEY_ALONE))
            g_ptr_array_add(dropped, line);
    return dropped;
}

bool ssh_keys_plan(const SshKeys *keys, const char *name, const GPtrArray *listed, const char *home, Entry owner,
                   GError **error)
{
    Tree *tree = keys->tree;
    g_autofree char *directory = g_build_filename(home, ".ssh", NULL);
    g_autofree char *path = g_build_filename(directory, MAIN_FILE, NULL);
    g_autofree char *final = tree_resolve_for_user(tree, path, owner.uid, listed->len ? error : NULL);
    if (!final)
        return !listed->len;

    /* The record follows a file that has moved, behind a link or with its home. The first release's has no user. */
    const char *recorded_at = table_get(keys->earlier, final) ? final : table_get(keys->by_user, name) ?: path;
    const KeyFile *earlier = table_get(keys->earlier, recorded_at);
    g_autofree char *leads_to = earlier ? tree_resolve_for_user(tree, recorded_at, owner.uid, NULL) : NULL;
    bool same_file = str_equal(leads_to, final);
    if (same_file || !root_exists(tree->root, recorded_at))
        g_hash_table_add(keys->done, g_strdup(recorded_at));

    /* In the new home that an entry gives its user, every key is new. */
    g_autofree char *account = g_strconcat(CAUSE_USER, name, NULL);
    bool all_new = !same_file && (!tree->scope->generation || scope_entry_changed(tree->scope, account));
    g_autoptr(GPtrArray) before = ssh_keys_listed(scope_previous_user(tree->scope, name));
    g_autoptr(GPtrArray) dropped = find_dropped(keys, final, earlier, listed, before);
    KeyRequest request = {name, owner, listed, all_new ? NULL : before, dropped, true, MAIN_SIZE_LIMIT};
    if (!listed->len)
        return edit_if_possible(keys, path, final, earlier, &request, error) &&
               edit_others(keys, directory, final, request, error);
    return want_private_directory(tree, home, owner, error) && want_private_directory(tree, directory, owner, error) &&
           edit(keys, final, earlier, &request, error) && edit_others(keys, directory, final, request, error);
}

void ssh_keys_keep(const SshKeys *keys, const char *home)
{
    g_autofree char *prefix = g_strconcat(home, "/", NULL);
    TableCursor cursor = table_cursor(keys->earlier);
    for (void *path = NULL, *record = NULL; g_hash_table_iter_next(&cursor.iter, &path, &record);)
        if (g_str_has_prefix(path, prefix) && !table_get(keys->files, path))
            g_hash_table_insert(keys->files, g_strdup(path), record_ref(record));
}

bool ssh_keys_release(const SshKeys *keys, GError **error)
{
    MAP_FOREACH (KeyFile, path, record, keys->earlier) {
        if (table_get(keys->files, path) || table_get(keys->done, path) ||
            (!record->lines->len && !record->shadowed->len))
            continue;
        if (!scope_entry_changed(keys->tree->scope, CAUSE_ACCOUNTS)) {
            g_hash_table_insert(keys->files, g_strdup(path), record_ref(record));
            continue;
        }
        /* Its account may be gone, so the owner of the directory that holds it, or held it, stands for the user. */
        g_auto(Entry) owner = {0};
        g_autofree char *directory = g_path_get_dirname(path);
        if (!tree_read_live(keys->tree, directory, &owner, error))
            return false;
        g_autofree char *final = tree_resolve_for_user(keys->tree, path, owner.uid, NULL);
        KeyRequest request = {
            record->user, {.mode = 0600, .uid = owner.uid, .gid = owner.gid}, .size_limit = MAIN_SIZE_LIMIT};
        if (tree_exists_live(keys->tree, path) && !edit_if_possible(keys, path, final, record, &request, error))
            return false;
    }
    return true;
}
