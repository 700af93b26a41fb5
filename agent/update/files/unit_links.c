/* SPDX-License-Identifier: Apache-2.0 */
#include "agent/update/files/unit_links.h"

#include "agent/update/files/units.h"
#include "common/util/text.h"

/* A link that is in the baseline. */
typedef struct {
    char *path;
    char *name;
    char *target;      /* the last part of its target */
    char *destination; /* the same, once every link on the way is followed */
    bool at_top;       /* it is an alias, a mask or the unit's own file, and not a dependency */
} Link;

static void link_free(Link *link)
{
    g_free(link->path);
    g_free(link->name);
    g_free(link->target);
    g_free(link->destination);
    g_free(link);
}

UnitLinks unit_links_new(Tree *tree)
{
    return (UnitLinks){.tree = tree, .decided = table_new(NULL), .seen = table_new(NULL)};
}

void unit_links_done(UnitLinks *links)
{
    g_hash_table_unref(links->decided);
    g_hash_table_unref(links->seen);
    g_clear_pointer(&links->links, g_ptr_array_unref);
}

static bool is_new_to(UnitLinks *links, const char *verb, const char *unit)
{
    return g_hash_table_add(links->seen, g_strconcat(verb, " ", unit, NULL));
}

static bool want(UnitLinks *links, const char *path, const char *target, bool new_reading, GError **error)
{
    g_auto(Entry) entry =
        tree_default_entry(target ? ENTRY_SYMLINK : ENTRY_ABSENT, target ? text_to_bytes(target) : NULL);
    Wanted *wanted = tree_want(links->tree, path, entry, links->cause, error);
    if (wanted)
        wanted->new_reading = new_reading;
    return wanted != NULL;
}

/* systemd goes by a link's name, so one that is there already, to the same unit, is as good as a new one. */
static bool want_link(UnitLinks *links, const char *relative, const char *target, GError **error)
{
    g_autofree char *path = g_build_filename(UNIT_DIRECTORY, relative, NULL);
    g_autofree char *final = tree_resolve(links->tree, path, false, error);
    g_auto(Entry) live = {0};
    if (!final || !tree_read_live(links->tree, final, &live, error))
        return false;
    g_autofree char *present = live.kind == ENTRY_SYMLINK ? text_from_bytes(live.content) : NULL;
    const Claim *claim = table_get(links->tree->claims, final);
    if (!claim && !strchr(relative, '/') && (live.kind == ENTRY_FILE || str_equal(present, "/dev/null")) &&
        !table_get(links->tree->wanted, final))
        return fail(error, ERROR_PATH_CONFLICT, "%s is to be an alias of %s, but the host has a %s there", path, target,
                    present ? "mask" : "unit file");
    bool as_good = present && g_str_has_suffix(present, strrchr(target, '/')) &&
                   (!claim || claim->original || !scope_entry_changed(links->tree->scope, links->cause));
    return want(links, path, as_good ? present : target, links->new_reading, error);
}

static char *expand(const char *word, const char *name, GError **error)
{
    g_autofree char *instance = unit_name_instance(name);
    g_autofree char *stem = g_strndup(name, (size_t)(strrchr(name, '.') - name));
    g_autofree char *prefix = g_strndup(stem, strcspn(stem, "@"));
    g_autoptr(GString) text = g_string_new(word);
    text_replace(text, "%i", instance ?: "");
    text_replace(text, "%p", prefix);
    text_replace(text, "%j", strrchr(prefix, '-') ? strrchr(prefix, '-') + 1 : prefix);
    text_replace(text, "%N", stem);
    text_replace(text, "%n", name);
    if (!unit_name_is_valid(text->str))
        return fail_null(error, ERROR_UNSUPPORTED, "%s: \"%s\" in [Install] is not a unit name", name, word);
    return g_strdup(text->str);
}

static bool want_dependencies(UnitLinks *links, const GPtrArray *words, const char *suffix, const char *name,
                              const char *path, GError **error)
{
    ARRAY_FOREACH (const char, word, words) {
        g_autofree char *wanting = expand(word, name, error);
        g_autofree char *relative = wanting ? g_strconcat(wanting, suffix, name, NULL) : NULL;
        if (wanting && unit_name_is_template(name) && !unit_name_is_template(wanting))
            return fail(error, ERROR_UNKNOWN_UNIT, "%s is a template without DefaultInstance; enable an instance of it",
                        name);
        if (!relative || !want_link(links, relative, path, error))
            return false;
    }
    return true;
}

/* Whether Also= reaches OTHER. An entry of its own decides instead, so a change to that one is a change here too. */
static bool follows_also(UnitLinks *links, const char *other)
{
    g_autofree char *real = units_real_name(links->tree, other);
    if (links->tree->consulted)
        g_hash_table_add(links->tree->consulted, g_strconcat(CAUSE_UNIT, other, NULL));
    return !g_hash_table_contains(links->decided, real);
}

static bool want_aliases(UnitLinks *links, const char *unit, const UnitInstall *install, const char *path,
                         GError **error)
{
    g_autofree char *instance = unit_name_instance(unit);
    ARRAY_FOREACH (const char, word, install->aliases) {
        g_autofree char *alias = expand(word, unit, error);
        if (alias && instance && unit_name_is_template(alias))
            str_take(&alias, unit_name_instantiate(alias, instance));
        if (!alias || (!str_equal(alias, unit) && !want_link(links, alias, path, error)))
            return false;
    }
    return true;
}

bool unit_links_enable(UnitLinks *links, const char *given, GError **error)
{
    g_autofree char *unit = units_real_name(links->tree, given);
    g_auto(UnitInstall) install = unit_install_new();
    g_autofree char *path = NULL;
    links->new_reading |= !str_equal(unit, given);
    if (!is_new_to(links, "enable", unit))
        return true;
    if (!units_read_install(links->tree, unit, &install, &path, error))
        return false;

    const char *default_instance = unit_name_is_template(unit) ? array_element(install.default_instance, 0) : NULL;
    g_autofree char *name = default_instance ? unit_name_instantiate(unit, default_instance) : g_strdup(unit);
    if (!unit_name_is_valid(name))
        return fail(error, ERROR_UNSUPPORTED, "%s: its DefaultInstance is not a valid name", unit);
    if (!want_dependencies(links, install.wanted_by, ".wants/", name, path, error) ||
        !want_dependencies(links, install.required_by, ".requires/", name, path, error) ||
        !want_dependencies(links, install.upheld_by, ".upholds/", name, path, error) ||
        !want_aliases(links, unit, &install, path, error))
        return false;

    ARRAY_FOREACH (const char, word, install.also) {
        g_autofree char *other = expand(word, name, error);
        g_autofree char *exists = other ? units_read(links->tree, other, NULL) : NULL;
        if (!other || (exists && follows_also(links, other) && !unit_links_enable(links, other, error)))
            return false;
    }
    return true;
}

static void add_link(UnitLinks *links, const char *path)
{
    Tree *tree = links->tree;
    g_autoptr(GError) problem = NULL;
    g_autofree char *final = tree_resolve(tree, path, false, &problem);
    g_auto(Entry) entry = {0};
    if (!final || !tree_read_baseline(tree, final, false, &entry, &problem) || entry.kind != ENTRY_SYMLINK) {
        tree_note_unreadable(tree, &problem);
        return;
    }
    g_autofree char *target = text_from_bytes(entry.content);
    g_autofree char *destination = tree_resolve(tree, path, true, NULL);
    Link *link = g_new(Link, 1);
    *link = (Link){g_steal_pointer(&final), g_path_get_basename(path), g_path_get_basename(target),
                   g_path_get_basename(destination ?: target), !strchr(path + strlen(UNIT_DIRECTORY "/"), '/')};
    g_ptr_array_add(links->links, link);
}

/* Every link that may enable a unit: those there now, and those that an earlier config has taken away. */
static void find_links(UnitLinks *links)
{

    g_autoptr(GHashTable) paths = table_new(NULL);
    g_autoptr(GPtrArray) names = tree_list_live(links->tree, UNIT_DIRECTORY);
    ARRAY_FOREACH (const char, name, names) {
        char *path = g_build_filename(UNIT_DIRECTORY, name, NULL);
        g_autoptr(GPtrArray) children = g_regex_match_simple("\\.(wants|requires|upholds)$", name, G_REGEX_RAW, 0)
                                            ? tree_list_live(links->tree, path)
                                            : NULL;
        ARRAY_FOREACH (const char, child, children)
            g_hash_table_add(paths, g_build_filename(path, child, NULL));
        g_hash_table_add(paths, path);
    }
    MAP_FOREACH (const Claim, path, claim, links->tree->claims)
        if (g_str_has_prefix(path, UNIT_DIRECTORY "/"))
            g_hash_table_add(paths, g_strdup(path));

    links->links = array_new(link_free);
    TABLE_FOREACH (const char, path, paths)
        add_link(links, path);
}

static bool leads_to(const Link *link, const char *unit)
{
    g_autofree char *template = unit_name_template(link->name);
    return str_equal(link->name, unit) || str_equal(link->target, unit) || str_equal(link->destination, unit) ||
           str_equal(template, unit);
}

static bool remove_links(UnitLinks *links, const char *given, bool pruning, GError **error)
{
    Tree *tree = links->tree;
    g_autofree char *unit = units_real_name(tree, given);
    if (!is_new_to(links, pruning ? "prune" : "disable", unit))
        return true;
    if (!links->links)
        find_links(links);

    /* Before its links go, since one of them may be the way to its file. */
    g_auto(UnitInstall) install = unit_install_new();
    g_autoptr(GError) unreadable = NULL;
    if (!units_read_install(tree, unit, &install, NULL, &unreadable) && pruning)
        return true;

    ARRAY_FOREACH (const Link, link, links->links) {
        bool is_file = link->at_top && str_equal(link->name, unit);
        if (!leads_to(link, unit) || g_hash_table_contains(tree->wanted, link->path) || (is_file && pruning) ||
            (link->at_top && units_is_mask(tree, link->path)))
            continue;
        bool read_so_before = !pruning && !is_file && !(link->at_top && str_equal(link->name, given)) &&
                              (str_equal(link->name, given) || str_equal(link->target, given));
        if (!want(links, link->path, NULL, !read_so_before, error))
            return false;
    }
    ARRAY_FOREACH (const char, word, install.also) {
        g_autofree char *other = expand(word, unit, NULL);
        if (other && follows_also(links, other) && !remove_links(links, other, pruning, error))
            return false;
    }
    return true;
}

bool unit_links_disable(UnitLinks *links, const char *unit, GError **error)
{
    return remove_links(links, unit, false, error);
}

bool unit_links_prune(UnitLinks *links, const char *unit, GError **error)
{
    return remove_links(links, unit, true, error);
}
