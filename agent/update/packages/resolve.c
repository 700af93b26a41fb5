/* SPDX-License-Identifier: Apache-2.0 */
#include "agent/update/packages/resolve.h"

#include "agent/update/packages/lockstep.h"
#include "agent/update/store/notices.h"
#include "common/util/text.h"

enum {
    NAMES_SHOWN = 20,
    MOST_SINGLE_REMOVALS = 20
};

typedef struct {
    const Packager *packager;
    PackageRequest *request;
    GHashTable *installed;
    const Software *software;
} Resolver;

bool package_wish_is_met(const Packager *packager, const PackageWish *wish, GHashTable *installed)
{
    const InstalledPackage *package = installed_get(installed, wish->name);
    if (wish->absent || !package || !package->usable)
        return wish->absent && !package;
    ARRAY_FOREACH (const char, version, package->versions)
        if (packager_version_matches(packager, wish->version, version))
            return true;
    return false;
}

bool package_is_excluded(const Software *software, const char *name)
{
    g_autofree char *plain = g_strndup(name, strcspn(name, ":"));
    ARRAY_FOREACH (const char, glob, software->excluded)
        if (g_pattern_match_simple(glob, plain))
            return true;
    return false;
}

/* ITEMS are structs whose first member is their name. */
static GHashTable *index_by_name(const GPtrArray *items)
{
    GHashTable *index = g_hash_table_new(g_str_hash, g_str_equal);
    ARRAY_FOREACH (char *, item, items)
        g_hash_table_insert(index, *item, item);
    return index;
}

static char *list_names(GPtrArray *names)
{
    guint count = names->len;
    g_ptr_array_set_size(names, (int)MIN(count, NAMES_SHOWN));
    g_autofree char *shown = text_join(names, ", ");
    return count > NAMES_SHOWN ? g_strdup_printf("%s and %u more", shown, count - NAMES_SHOWN)
                               : g_steal_pointer(&shown);
}

static bool refuse_held(const char *name, GError **error)
{
    return fail(
        error, ERROR_PACKAGE_CONFLICT,
        "%s has to change, but this host holds it or locks its version; lift that, or give the package an entry "
        "with ignoreHold: true",
        name);
}

static bool check_wish(const Resolver *resolver, const PackageWish *wish, const PackageChange *change,
                       const GPtrArray *changes, const char *said, GError **error)
{
    if (change &&
        (wish->absent ? !change->to
                      : change->to && packager_version_matches(resolver->packager, wish->version, change->to)))
        return true;
    if (said || wish->absent || wish->version)
        return fail(error, ERROR_PACKAGE_UNAVAILABLE, "%s cannot %s %s%s%s%s%s", resolver->packager->manager->name,
                    wish->absent ? "remove" : "install", wish->name, wish->version ? " " : "", wish->version ?: "",
                    said ? ": " : "", said ?: "");
    /* A manager also takes a version, an architecture or a virtual name, none of which could be read back. */
    g_autoptr(GPtrArray) added = g_ptr_array_new();
    ARRAY_FOREACH (const PackageChange, other, changes)
        if (!other->from)
            g_ptr_array_add(added, other->name);
    g_autofree char *names = list_names(added);
    return fail(error, ERROR_PACKAGE_CONFLICT, "no package has the name %s; it would install %s", wish->name,
                *names ? names : "nothing");
}

static bool check_unasked(const Resolver *resolver, const PackageChange *change, GHashTable *frozen, GError **error)
{
    const SoftwarePackage *entry = software_find(resolver->software, change->name);
    const InstalledPackage *package = table_get(resolver->installed, change->name);
    if (package && package->held)
        return refuse_held(change->name, error);
    if (entry && entry->absent)
        return fail(error, ERROR_PACKAGE_CONFLICT, "another package needs %s, which the config makes absent",
                    change->name);
    return !change->to || !package || !table_get(frozen, change->name) ||
           fail(error, ERROR_PACKAGE_CONFLICT, "another package needs %s %s, but %s keeps it at %s", change->name,
                change->to, entry && entry->version ? "its entry" : "upgrade.exclude",
                (const char *)package->versions->pdata[0]);
}

static bool check_changes(const Resolver *resolver, const GPtrArray *changes, const char *said, GError **error)
{
    g_autoptr(GHashTable) wishes = index_by_name(resolver->request->wishes);
    g_autoptr(GHashTable) frozen = index_by_name(resolver->request->frozen);
    g_autoptr(GHashTable) by_name = index_by_name(changes);
    ARRAY_FOREACH (const PackageWish, wish, resolver->request->wishes)
        if (!check_wish(resolver, wish, table_get(by_name, wish->name), changes, said, error))
            return false;

    g_autoptr(GPtrArray) removed = g_ptr_array_new();
    ARRAY_FOREACH (PackageChange, change, changes) {
        const PackageWish *wish = table_get(wishes, change->name);
        if (!wish && !check_unasked(resolver, change, frozen, error))
            return false;
        if (!wish && !change->to)
            g_ptr_array_add(removed, change->name);
        change->cause = g_strdup(wish                                          ? wish->cause
                                 : resolver->request->upgrades && change->from ? CAUSE_UPGRADE
                                                                               : NULL);
        change->new_file = wish && change->to ? g_strdup(wish->file) : NULL;
    }
    g_autofree char *names = list_names(removed);
    return !*names ||
           fail(error, ERROR_PACKAGE_CONFLICT,
                "the update would remove %s, which nobody asked for; to allow that, list each under packages "
                "with state: absent",
                names);
}

/* To the manager a frozen package just has no other version, so its own complaint shows no way forward. */
static void explain_frozen(const Resolver *resolver, GError *error)
{
    g_auto(GStrv) words = g_strsplit_set(error->message, " ,;", -1);
    ARRAY_FOREACH (const InstalledPackage, package, resolver->request->frozen) {
        if (!package->versions->len || !g_strv_contains((const char *const *)words, package->name))
            continue;
        const SoftwarePackage *entry = software_find(resolver->software, package->name);
        const char *keeper =
            package->held ? "this host holds it; lift that, or give it an entry with a version and ignoreHold: true"
            : entry && entry->version ? "its entry has that version"
                                      : "upgrade.exclude matches it";
        str_take(&error->message, g_strdup_printf("%s (%s stays at %s, since %s)", error->message, package->name,
                                                  (const char *)package->versions->pdata[0], keeper));
        return;
    }
}

static GPtrArray *resolve_once(const Resolver *resolver, GError **error)
{
    PackageRequest *request = resolver->request;
    if (!request->wishes->len && !request->upgrades)
        return array_new(record_free);
    g_autofree char *said = NULL;
    g_autoptr(GPtrArray) changes =
        resolver->packager->manager->resolve(resolver->packager, request, resolver->installed, &said, error);
    if (!request->offline)
        request->refreshes = false;
    if (changes && check_changes(resolver, changes, said, error))
        return g_steal_pointer(&changes);
    if (error && error_code(*error) == ERROR_PACKAGE_UNAVAILABLE)
        explain_frozen(resolver, *error);
    return NULL;
}

/* A removal, and a return to a version of which a copy was kept, work with the repository gone. */
static GPtrArray *try_offline_first(const Resolver *resolver, GError **error)
{
    PackageRequest *request = resolver->request;
    bool installs = false;
    request->offline = !request->upgrades;
    ARRAY_FOREACH (const PackageWish, wish, request->wishes) {
        request->offline &= wish->absent || wish->file;
        installs |= !wish->absent;
    }
    GPtrArray *changes = resolve_once(resolver, request->offline && installs ? NULL : error);
    if (changes || !request->offline || !installs)
        return changes;
    request->offline = false;
    return resolve_once(resolver, error);
}

/* A package that arrives may need one that was to leave. Only the manager can tell, so it is asked without them too. */
static GPtrArray *find_changes(const Resolver *resolver, const GPtrArray *leaving, GPtrArray *notices, GError **error)
{
    GPtrArray *wishes = resolver->request->wishes;
    guint asked = wishes->len;
    g_autoptr(GError) refusal = NULL;
    ARRAY_FOREACH (const char, name, leaving)
        package_wishes_add(wishes, name, NULL, NULL)->absent = true;
    GPtrArray *changes = try_offline_first(resolver, &refusal);
    if (changes)
        return changes;
    if (!leaving->len || error_code(refusal) == ERROR_DOWNLOAD_FAILED) {
        g_propagate_error(error, g_steal_pointer(&refusal));
        return NULL;
    }

    g_ptr_array_set_size(wishes, (int)asked);
    changes = try_offline_first(resolver, error);
    /* LEAVING has a package before those that it needs. A few tries find what can still go. */
    for (guint i = 0; changes && i < leaving->len; i++) {
        package_wishes_add(wishes, leaving->pdata[i], NULL, NULL)->absent = true;
        GPtrArray *more = i < MOST_SINGLE_REMOVALS ? try_offline_first(resolver, NULL) : NULL;
        if (more) {
            g_ptr_array_unref(changes);
            changes = more;
            continue;
        }
        g_ptr_array_set_size(wishes, (int)wishes->len - 1);
        notices_add(notices, "The package %s stays, since it cannot be removed alone.",
                    (const char *)leaving->pdata[i]);
    }
    return changes;
}

/* After a refusal, tries again with the packages that must have the same version. The first error is shown. */
static GPtrArray *find_changes_in_lockstep(const Resolver *resolver, const GPtrArray *leaving, GPtrArray *notices,
                                           GError **error)
{
    PackageRequest *request = resolver->request;
    int asked = (int)request->wishes->len;
    g_autoptr(GError) refusal = NULL;
    GPtrArray *changes = find_changes(resolver, leaving, notices, &refusal);
    if (changes)
        return changes;
    g_ptr_array_set_size(request->wishes, asked);
    request->refreshes |= error_code(refusal) == ERROR_DOWNLOAD_FAILED;
    if (lockstep_add_wishes(resolver->packager, request, resolver->installed))
        changes = find_changes(resolver, leaving, notices, NULL);
    if (!changes)
        g_propagate_error(error, g_steal_pointer(&refusal));
    return changes;
}

/* Returns whether CHANGES bring a package that is excluded, and freezes each as one of UNWANTED. */
static bool freeze_excluded(const Resolver *resolver, const GPtrArray *changes, GHashTable *unwanted)
{
    GPtrArray *frozen = resolver->request->frozen;
    guint before = frozen->len;
    ARRAY_FOREACH (const PackageChange, change, changes)
        if (!change->from && !change->cause && !table_get(unwanted, change->name) &&
            package_is_excluded(resolver->software, change->name))
            g_ptr_array_add(frozen, installed_ensure(unwanted, change->name));
    return frozen->len > before;
}

/* An upgrade installs no package that is to be absent. It installs an excluded one only if an entry needs it. */
static GPtrArray *find_upgrades(const Resolver *resolver, const GPtrArray *leaving, GPtrArray *notices, GError **error)
{
    PackageRequest *request = resolver->request;
    g_autoptr(GHashTable) unwanted = installed_new();
    int asked = (int)request->wishes->len, given = (int)request->frozen->len;
    ARRAY_FOREACH (const SoftwarePackage, entry, resolver->software->packages)
        if (entry->absent && !installed_get(resolver->installed, entry->name))
            g_ptr_array_add(request->frozen, installed_ensure(unwanted, entry->name));

    GPtrArray *changes = find_changes_in_lockstep(resolver, leaving, notices, error);
    for (int frozen = (int)request->frozen->len; freeze_excluded(resolver, changes, unwanted);
         frozen = (int)request->frozen->len) {
        g_ptr_array_unref(changes);
        g_ptr_array_set_size(request->wishes, asked);
        changes = find_changes_in_lockstep(resolver, leaving, notices, NULL);
        if (changes)
            continue;
        /* Once more, since a download goes by the last resolution. */
        g_ptr_array_set_size(request->wishes, asked);
        g_ptr_array_set_size(request->frozen, frozen);
        changes = find_changes_in_lockstep(resolver, leaving, notices, error);
        break;
    }
    g_ptr_array_set_size(request->frozen, given);
    return changes;
}

/* What an upgrade would change if the config kept nothing back; NULL if it does not, or if that cannot be told. */
static GPtrArray *list_on_offer(const Resolver *resolver)
{
    PackageRequest *request = resolver->request;
    g_autoptr(GPtrArray) none = g_ptr_array_new();
    PackageRequest all = *request;
    all.wishes = all.frozen = none;
    g_autofree char *said = NULL;
    GPtrArray *changes =
        resolver->software->packages->len || resolver->software->excluded->len
            ? resolver->packager->manager->resolve(resolver->packager, &all, resolver->installed, &said, NULL)
            : NULL;
    if (changes)
        request->refreshes = false;
    return changes;
}

static void note_kept_back(const Resolver *resolver, const GPtrArray *on_offer, const GPtrArray *changes,
                           GPtrArray *notices)
{
    g_autoptr(GHashTable) changing = index_by_name(changes);
    g_autoptr(GPtrArray) kept = g_ptr_array_new();
    g_autoptr(GPtrArray) held = g_ptr_array_new();
    ARRAY_FOREACH (const PackageChange, change, on_offer)
        if (change->from && change->to && !table_get(changing, change->name))
            g_ptr_array_add(kept, change->name);
    ARRAY_FOREACH (const InstalledPackage, package, resolver->request->frozen)
        if (package->held)
            g_ptr_array_add(held, package->name);
    g_autofree char *kept_names = list_names(kept);
    g_autofree char *held_names = list_names(held);
    if (*kept_names)
        notices_add(notices, "The config keeps these from their newer versions: %s.", kept_names);
    if (*held_names)
        notices_add(notices, "The upgrade leaves out what this host holds, and whatever needs newer ones: %s.",
                    held_names);
}

static PackageSet *make_set(const Resolver *resolver, GPtrArray *changes, GError **error)
{
    const Packager *packager = resolver->packager;
    bool had_some = false;
    ARRAY_FOREACH (const PackageChange, change, changes)
        had_some |= installed_get(resolver->installed, change->name) != NULL;
    g_autoptr(GHashTable) automatic = had_some ? packager->manager->list_automatic(packager, error) : table_new(NULL);
    if (!automatic)
        return NULL;

    PackageSet *set = record_new(&PACKAGE_SET_RECORD);
    set->id = text_random_token();
    set->manager = g_strdup(packager->manager->name);
    ARRAY_FOREACH (PackageChange, change, changes) {
        const InstalledPackage *package = table_get(resolver->installed, change->name);
        bool was_there = package && package->versions->len;
        change->was_automatic = was_there && table_get(automatic, change->name);
        change->automatic = was_there ? change->was_automatic : !change->cause;
        change->had_remains = package && !was_there;
        change->was_broken = was_there && !package->usable;
        change->held = package && package->held;
        g_ptr_array_add(set->changes, record_ref(change));
    }
    g_autoptr(GHashTable) changing = index_by_name(changes);
    MAP_FOREACH (const InstalledPackage, name, package, resolver->installed)
        if (package->versions->len && !table_get(changing, name))
            g_ptr_array_add(set->others, g_strdup(name));
    return set;
}

PackageSet *packages_resolve(const Packager *packager, PackageRequest *request, GHashTable *installed,
                             const GPtrArray *leaving, const Software *software, GPtrArray *notices, GError **error)
{
    ARRAY_FOREACH (const PackageWish, wish, request->wishes) {
        const InstalledPackage *package = table_get(installed, wish->name);
        if (package && package->held && !wish->ignores_hold && !refuse_held(wish->name, error))
            return NULL;
    }
    Resolver resolver = {packager, request, installed, software};
    g_autoptr(GPtrArray) on_offer = request->upgrades ? list_on_offer(&resolver) : NULL;
    g_autoptr(GPtrArray) changes =
        (request->upgrades ? find_upgrades : find_changes_in_lockstep)(&resolver, leaving, notices, error);
    if (changes && request->upgrades)
        note_kept_back(&resolver, on_offer, changes, notices);
    return changes ? make_set(&resolver, changes, error) : NULL;
}
