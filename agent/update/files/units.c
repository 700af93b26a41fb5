/* SPDX-License-Identifier: Apache-2.0 */
#include "agent/update/files/units.h"
#include "common/util/text.h"

#include <fnmatch.h>

#define SYSTEMD_DIRECTORIES STRV("/etc/systemd", "/usr/local/lib/systemd", "/usr/lib/systemd", "/lib/systemd")

enum {
    MAX_ALIASES = 16
};

/* What is planned at PATH. One that cannot be reached, as through a loop of links, counts as absent. */
static Entry read_planned(Tree *tree, const char *path)
{
    g_autoptr(GError) problem = NULL;
    g_autofree char *final = tree_resolve(tree, path, false, &problem);
    Entry entry = {0};
    bool found = final && tree_read_planned_entry(tree, final, false, &entry, &problem);
    tree_note_unreadable(tree, &problem);
    return found ? entry : (Entry){0};
}

static char *read_link(Tree *tree, const char *path)
{
    g_auto(Entry) entry = read_planned(tree, path);
    return entry.kind == ENTRY_SYMLINK ? text_from_bytes(entry.content) : NULL;
}

bool units_is_mask(Tree *tree, const char *path)
{
    g_autofree char *target = read_link(tree, path);
    return str_equal(target, "/dev/null");
}

bool units_is_empty_file(Tree *tree, const char *path)
{
    g_auto(Entry) entry = read_planned(tree, path);
    return entry.kind == ENTRY_FILE && !(entry.content ? g_bytes_get_size(entry.content) : entry.size);
}

/* A mask that the config brings hides no alias, since systemctl would disable first. */
static Entry read_before_masks(Tree *tree, const char *path)
{
    g_autofree char *final = tree_resolve(tree, path, false, NULL);
    Entry entry = {0};
    if (!table_get(tree->wanted, final) || !units_is_mask(tree, path))
        return read_planned(tree, path);
    return tree_read_baseline(tree, final, false, &entry, NULL) ? entry : (Entry){0};
}

/* The first path in systemd's search order that has something for NAME, or else for its template. */
static char *find_file(Tree *tree, const char *name)
{
    g_autofree char *template = unit_name_template(name);
    STRV_FOREACH (file, STRV(name, template)) {
        STRV_FOREACH (directory, SYSTEMD_DIRECTORIES) {
            g_autofree char *path = g_build_filename(directory, "system", file, NULL);
            g_auto(Entry) entry = read_before_masks(tree, path);
            if (entry.kind != ENTRY_ABSENT)
                return g_steal_pointer(&path);
        }
    }
    return NULL;
}

static bool is_in_search_path(const char *path)
{
    g_autofree char *directory = g_path_get_dirname(path);
    STRV_FOREACH (base, SYSTEMD_DIRECTORIES)
        if (g_str_has_prefix(directory, base) && str_equal(directory + strlen(base), "/system"))
            return true;
    return false;
}

/* Where the link PATH leads; NULL if it is no link. */
static char *follow(Tree *tree, const char *path)
{
    g_auto(Entry) entry = path ? read_before_masks(tree, path) : (Entry){0};
    g_autofree char *target = entry.kind == ENTRY_SYMLINK ? text_from_bytes(entry.content) : NULL;
    g_autofree char *directory = target ? g_path_get_dirname(path) : NULL;
    return target ? g_canonicalize_filename(target, directory) : NULL;
}

char *units_real_name(Tree *tree, const char *name)
{
    g_autofree char *current = g_strdup(name);
    g_autofree char *instance = unit_name_instance(name);
    for (int i = 0; i < MAX_ALIASES; i++) {
        g_autofree char *path = find_file(tree, current);
        g_autofree char *target = follow(tree, path);
        /* A link that leaves the search path only says where the unit's file is. */
        if (!target || !is_in_search_path(target) || !unit_name_is_valid(strrchr(target, '/') + 1))
            break;
        const char *other = strrchr(target, '/') + 1;
        str_take(&current,
                 instance && unit_name_is_template(other) ? unit_name_instantiate(other, instance) : g_strdup(other));
    }
    return g_steal_pointer(&current);
}

bool units_host_has(Tree *tree, const char *name)
{
    g_autofree char *template = unit_name_template(name);
    STRV_FOREACH (file, STRV(name, template)) {
        STRV_FOREACH (directory, SYSTEMD_DIRECTORIES) {
            g_autofree char *path = g_build_filename(directory, "system", file, NULL);
            g_autofree char *final = tree_resolve(tree, path, false, NULL);
            const Claim *claim = table_get(tree->claims, final);
            /* A file that Refit made is not the host's, whoever has edited it since. */
            if (claim && !claim->original && !cause_is_path(claim->cause))
                continue;
            g_autofree char *text = tree_read_planned(tree, path);
            if (text || units_is_mask(tree, path))
                return text != NULL;
        }
    }
    return false;
}

char *units_read(Tree *tree, const char *name, char **ret_path)
{
    g_autofree char *template = unit_name_template(name);
    STRV_FOREACH (file, STRV(name, template)) {
        STRV_FOREACH (directory, SYSTEMD_DIRECTORIES) {
            g_autofree char *path = g_build_filename(directory, "system", file, NULL);
            if (units_is_mask(tree, path))
                return NULL;
            char *text = tree_read_planned(tree, path);
            if (text && ret_path)
                *ret_path = follow(tree, path) ?: g_steal_pointer(&path);
            if (text)
                return text;
        }
    }
    return NULL;
}

/* The texts of the *SUFFIX files in SUBDIRECTORY of each of systemd's directories, by name; an earlier directory's
 * hides a later one's. */
static GPtrArray *read_layered(Tree *tree, const char *subdirectory, const char *suffix)
{
    g_autoptr(GHashTable) by_name = table_new(g_free);
    g_autoptr(GPtrArray) names = array_new(g_free);
    STRV_FOREACH (base, SYSTEMD_DIRECTORIES) {
        g_autofree char *directory = g_build_filename(base, subdirectory, NULL);
        g_autoptr(GPtrArray) files = tree_list_planned(tree, directory);
        ARRAY_FOREACH (const char, file, files) {
            if (!g_str_has_suffix(file, suffix) || g_hash_table_contains(by_name, file))
                continue;
            g_autofree char *path = g_build_filename(directory, file, NULL);
            char *text = units_is_mask(tree, path) ? g_strdup("") : tree_read_planned(tree, path);
            if (!text)
                continue;
            g_hash_table_insert(by_name, g_strdup(file), text);
            g_ptr_array_add(names, g_strdup(file));
        }
    }
    g_ptr_array_sort(names, compare_strings);
    GPtrArray *texts = array_new(g_free);
    ARRAY_FOREACH (const char, name, names)
        g_ptr_array_add(texts, g_strdup(g_hash_table_lookup(by_name, name)));
    return texts;
}

/* Adds the planned drop-ins of NAME and of its template to TEXTS. */
static void add_dropins(Tree *tree, const char *name, GPtrArray *texts)
{
    g_autofree char *template = unit_name_template(name);
    STRV_FOREACH (owner, STRV(template ?: name, template ? name : NULL)) {
        g_autofree char *directory = g_strconcat("system/", owner, ".d", NULL);
        g_ptr_array_extend_and_steal(texts, read_layered(tree, directory, ".conf"));
    }
}

GPtrArray *units_read_with_dropins(Tree *tree, const char *name)
{
    GPtrArray *texts = array_new(g_free);
    g_ptr_array_add(texts, units_read(tree, name, NULL) ?: g_strdup(""));
    add_dropins(tree, name, texts);
    return texts;
}

bool units_read_install(Tree *tree, const char *name, UnitInstall *install, char **ret_path, GError **error)
{
    g_autofree char *text = units_read(tree, name, ret_path);
    if (str_empty(text))
        return fail(error, ERROR_UNKNOWN_UNIT, "%s is to be enabled, but the host has no such unit or has masked it",
                    name);

    /* systemd passes over lines that it cannot read, so a vendor's odd file is no error. */
    IGNORE_RESULT(unit_file_parse(text, install, NULL));
    g_autoptr(GPtrArray) dropins = array_new(g_free);
    add_dropins(tree, name, dropins);
    ARRAY_FOREACH (const char, dropin, dropins)
        IGNORE_RESULT(unit_file_parse(dropin, install, NULL));
    return true;
}

bool units_preset_enables(Tree *tree, const char *name)
{
    g_autoptr(GPtrArray) presets = read_layered(tree, "system-preset", ".preset");
    ARRAY_FOREACH (const char, preset, presets) {
        g_auto(GStrv) lines = g_strsplit(preset, "\n", -1);
        for (char **line = lines; *line; line++) {
            char *pattern = strpbrk(g_strstrip(*line), " \t");
            bool enables = g_str_has_prefix(*line, "enable");
            if (!pattern || (!enables && !g_str_has_prefix(*line, "disable") && !g_str_has_prefix(*line, "ignore")))
                continue;
            pattern += strspn(pattern, " \t");
            pattern[strcspn(pattern, " \t")] = '\0';
            if (fnmatch(pattern, name, FNM_NOESCAPE) == 0)
                return enables;
        }
    }
    return false;
}
