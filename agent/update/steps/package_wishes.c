/* SPDX-License-Identifier: Apache-2.0 */
#include "agent/update/steps/package_wishes.h"

#include "agent/update/boot/kernels.h"
#include "agent/update/kernel/early.h"
#include "agent/update/packages/needs.h"
#include "agent/update/packages/resolve.h"
#include "agent/update/store/notices.h"

static void list_entries(Wishes *wishes, const Software *software)
{
    const Packager *packager = wishes->packager;
    ARRAY_FOREACH (const SoftwarePackage, entry, software->packages) {
        g_autofree char *cause = g_strconcat(CAUSE_PACKAGE, entry->name, NULL);
        PackageWish *wish = package_wishes_add(wishes->wanted, entry->name, entry->version, cause);
        wish->absent = entry->absent;
        wish->ignores_hold = entry->ignores_hold;
        const KeptCopy *copy = table_get(wishes->previous->copies, entry->name);
        if (copy && entry->version && packager_version_matches(packager, entry->version, copy->version) &&
            root_exists(packager->host->root, copy->file))
            wish->file = g_strdup(copy->file);
    }
    g_autofree char *kernel = g_strdup(software->kernel);
    g_autofree char *version =
        kernel && packager->manager->split_version ? packager->manager->split_version(kernel) : NULL;
    if (kernel && !software_find(software, kernel))
        package_wishes_add(wishes->wanted, kernel, version, CAUSE_KERNEL);
}

bool wishes_list(Wishes *wishes, GError **error)
{
    const Config *config = wishes->plan->config;
    if (config->software)
        list_entries(wishes, config->software);
    g_autoptr(GPtrArray) words = json_to_strings(config->extensions);
    size_t extensions = words->len;
    if (config->kernel_type)
        g_ptr_array_add(words, g_strdup(config->kernel_type));

    /* A host that has a kernel of the type gets no other. */
    const Root *root = wishes->plan->host->root;
    g_autoptr(GPtrArray) kernels = config->kernel_type ? kernels_list(root, config->kernel_type) : NULL;
    early_leave_out(root, kernels);
    bool has_kernel = kernels && (kernels->len || kernels_type_runs(root, config->kernel_type));
    g_autoptr(GHashTable) named = package_wishes_index(wishes->wanted);
    ARRAY_FOREACH (const char, word, words) {
        g_autoptr(GPtrArray) packages = wishes->packager->manager->translate(wishes->packager, word, error);
        if (!packages)
            return false;
        g_autofree char *cause =
            word_index < extensions ? g_strconcat(CAUSE_EXTENSION, word, NULL) : g_strdup(CAUSE_KERNEL_TYPE);
        ARRAY_FOREACH (const char, package, packages)
            if (!table_get(named, package) &&
                (word_index < extensions || !has_kernel || table_get(wishes->previous->installed, package)))
                g_hash_table_add(named, package_wishes_add(wishes->wanted, package, NULL, cause)->name);
    }
    return true;
}

/* What Refit installed for an entry that is gone, or that now makes it absent. */
static GPtrArray *list_released(const Wishes *wishes, GHashTable *installed)
{
    g_autoptr(GHashTable) wanted = package_wishes_index(wishes->wanted);
    GPtrArray *released = array_new(g_free);
    MAP_FOREACH (const InstalledByRefit, name, earlier, wishes->previous->installed) {
        const PackageWish *wish = table_get(wanted, name);
        if (installed_get(installed, name) && (!wish || wish->absent))
            g_ptr_array_add(released, g_strdup(name));
    }
    return released;
}

bool wishes_may_differ(const Wishes *wishes, GHashTable *installed)
{
    ARRAY_FOREACH (const PackageWish, wish, wishes->wanted)
        if (!package_wish_is_met(wishes->packager, wish, installed))
            return true;
    g_autoptr(GPtrArray) released = list_released(wishes, installed);
    return released->len || package_state_is_upgrade_due(wishes->previous, wishes->plan->config->software);
}

static char *describe_drift(const PackageWish *wish, const InstalledPackage *package)
{
    if (!package)
        return g_strdup("missing");
    if (wish->absent || !package->usable)
        return g_strdup(wish->absent ? "installed" : "half installed");
    return g_strdup_printf("version %s, not %s", (const char *)package->versions->pdata[0], wish->version);
}

static void request_differences(const Wishes *wishes, GHashTable *installed, PackageRequest *request)
{
    g_autoptr(GHashTable) wanted = package_wishes_index(wishes->wanted);
    g_autoptr(GHashTable) asked = g_hash_table_new(g_str_hash, g_str_equal);
    ARRAY_FOREACH (const PackageWish, wish, wishes->wanted) {
        if (package_wish_is_met(wishes->packager, wish, installed))
            continue;
        g_autofree char *subject = g_strconcat("package ", wish->name, NULL);
        g_autofree char *how = describe_drift(wish, installed_get(installed, wish->name));
        if (!scope_may_change(wishes->plan->scope, DIFFERENCE_DRIFT, wish->cause, subject, how))
            continue;
        PackageWish *copy = package_wishes_add(request->wishes, wish->name, wish->version, wish->cause);
        copy->file = g_strdup(wish->file);
        copy->absent = wish->absent;
        copy->ignores_hold = wish->ignores_hold;
        g_hash_table_add(asked, wish->name);
    }

    MAP_FOREACH (const KeptCopy, name, copy, wishes->previous->copies)
        if (root_exists(wishes->packager->host->root, copy->file))
            package_wishes_add(request->copies, name, copy->version, NULL)->file = g_strdup(copy->file);

    request->upgrades = package_state_is_upgrade_due(wishes->previous, wishes->plan->config->software);
    MAP_FOREACH (InstalledPackage, name, package, installed) {
        const PackageWish *wish = table_get(wanted, name);
        if (package->versions->len && !table_get(asked, name) &&
            (package->held || (wish && wish->version && !str_equal(wish->cause, CAUSE_KERNEL)) ||
             (request->upgrades && package_is_excluded(wishes->plan->config->software, name))))
            g_ptr_array_add(request->frozen, package);
    }
}

/* Those of RELEASED that came for the kernel type that leaves, and the later kernels that its upgrades have brought. */
static bool find_old_kernel(const Wishes *wishes, GHashTable *automatic, const GPtrArray *released, GPtrArray *found,
                            GError **error)
{
    const char *type = wishes->previous->kernel_type;
    if (!type || str_equal(type, wishes->plan->config->kernel_type))
        return true;
    g_autoptr(GPtrArray) named = wishes->packager->manager->translate(wishes->packager, type, error);
    ARRAY_FOREACH (const char, name, named ? released : NULL)
        if (array_has_string(named, name))
            g_ptr_array_add(found, g_strdup(name));
    g_autoptr(GPtrArray) releases = found->len ? kernels_list(wishes->plan->host->root, type) : NULL;
    ARRAY_FOREACH (const char, release, releases)
        TABLE_FOREACH (const char, name, automatic)
            if (g_str_has_suffix(name, release))
                g_ptr_array_add(found, g_strdup(name));
    return named != NULL;
}

/* What came as a dependency and still counts as one, since nobody has asked for it by name meanwhile. */
static GHashTable *list_optional(const Wishes *wishes, GHashTable *installed, GHashTable *automatic, GHashTable *wanted)
{
    g_autoptr(GPtrArray) came_along = array_new(g_free);
    array_add_copies(came_along, wishes->previous->dependencies);
    TABLE_FOREACH (const InstalledByRefit, earlier, wishes->previous->installed)
        array_add_copies(came_along, earlier->packages);
    GHashTable *optional = table_new(NULL);
    ARRAY_FOREACH (const char, name, came_along)
        if (installed_get(installed, name) && table_get(automatic, name) && !table_get(wanted, name))
            g_hash_table_add(optional, g_strdup(name));
    return optional;
}

static bool find_leaving(const Wishes *wishes, GHashTable *installed, GPtrArray *released, GPtrArray *leaving,
                         GPtrArray *old_kernel, GError **error)
{
    const Packager *packager = wishes->packager;
    g_autoptr(GHashTable) wanted = package_wishes_index(wishes->wanted);
    g_autoptr(GHashTable) automatic = packager->manager->list_automatic(packager, error);
    g_autoptr(GPtrArray) kernel = array_new(g_free);
    if (!automatic || !find_old_kernel(wishes, automatic, released, kernel, error))
        return false;
    ARRAY_FOREACH (const char, name, kernel)
        if (installed_get(installed, name) && !array_has_string(released, name))
            g_ptr_array_add(released, g_strdup(name));

    g_autoptr(GHashTable) optional = list_optional(wishes, installed, automatic, wanted);
    g_autoptr(GPtrArray) of_interest = table_sorted_keys(optional);
    g_ptr_array_extend(of_interest, released, NULL, NULL);
    g_autoptr(GHashTable) relations = packager->manager->list_relations(packager, of_interest, error);
    if (!relations)
        return false;
    g_autoptr(GPtrArray) candidates = needs_follow(relations, released, optional);
    g_ptr_array_extend_and_steal(old_kernel, needs_follow(relations, kernel, optional));
    for (guint i = candidates->len; i-- > 0;) {
        if (installed_get(installed, candidates->pdata[i])->held) {
            notices_add(wishes->plan->notices, "The package %s stays, since this host holds it.",
                        (const char *)candidates->pdata[i]);
            g_ptr_array_remove_index(candidates, i);
        }
    }

    g_autoptr(GHashTable) staying = needs_find_staying(relations, candidates, NULL);
    ARRAY_FOREACH (const char, name, candidates) {
        const char *user = table_get(staying, name);
        if (user && !table_get(wanted, name))
            notices_add(wishes->plan->notices, "The package %s stays, since %s needs it.", name, user);
        else if (!table_get(wanted, name))
            g_ptr_array_add(leaving, g_strdup(name));
    }
    return true;
}

bool wishes_make_goal(const Wishes *wishes, GHashTable *installed, PackageGoal *goal, GPtrArray *old_kernel,
                      GError **error)
{
    request_differences(wishes, installed, &goal->request);
    g_autoptr(GPtrArray) released = list_released(wishes, installed);
    return !released->len || find_leaving(wishes, installed, released, goal->leaving, old_kernel, error);
}
