/* SPDX-License-Identifier: Apache-2.0 */
#include "agent/update/packages/prepare.h"

#include <sys/stat.h>

#include "agent/update/packages/dpkg.h"
#include "agent/update/packages/fetch.h"
#include "agent/update/packages/repositories.h"
#include "agent/update/packages/resolve.h"
#include "agent/update/store/store.h"
#include "common/util/digest.h"
#include "common/util/io.h"
#include "common/util/text.h"

#define PREPARED_FILE "prepared.json"

/* Outside the store, since apt downloads as a user of its own. */
#define WORKSPACE "/var/cache/refit/packages"

static const RecordField prepared_fields[] = {
    RECORD_FIELD(Prepared, input_digest, "key", STRING),
    RECORD_FIELD(Prepared, goal_digest, "order", STRING),
    RECORD_FIELD(Prepared, set, "set", OPTIONAL, &PACKAGE_SET_RECORD),
    RECORD_FIELD(Prepared, notices, "notices", STRINGS),
    {0},
};
static const RecordType PREPARED_RECORD = {sizeof(Prepared), prepared_fields};

static void take_back(GHashTable *installed, const PackageChange *change)
{
    InstalledPackage *package = installed_ensure(installed, change->name);
    guint index = 0;
    if (change->to && g_ptr_array_find_with_equal_func(package->versions, change->to, g_str_equal, &index))
        g_ptr_array_remove_index(package->versions, index);
    if (change->from)
        g_ptr_array_add(package->versions, g_strdup(change->from));
}

/* A damaged file counts as none, since all of it can be resolved again. */
static Prepared *load(const Root *root)
{
    g_autoptr(Json) json = NULL;
    IGNORE_RESULT(store_read(root, STORE_PACKAGES, PREPARED_FILE, &json, NULL));
    return record_from_json(&PREPARED_RECORD, json, ERROR_JOURNAL_DAMAGED, NULL) ?: record_new(&PREPARED_RECORD);
}

Prepared *prepared_load(const Root *root, GHashTable *installed)
{
    Prepared *prepared = load(root);
    ARRAY_FOREACH (const PackageChange, change, prepared->set ? prepared->set->changes : NULL)
        if (change->early && installed_is_after(installed, change))
            take_back(installed, change);
    return prepared;
}

static bool save(const Root *root, const Prepared *prepared, GError **error)
{
    g_autoptr(Json) json = record_to_json(&PREPARED_RECORD, prepared);
    return store_write(root, STORE_PACKAGES, PREPARED_FILE, json, NULL, error);
}

bool prepared_replace_set(const Root *root, PackageSet *set, GError **error)
{
    g_autoptr(Prepared) prepared = load(root);
    record_free(prepared->set);
    prepared->set = record_ref(set);
    return save(root, prepared, error);
}

static void add_settings(Digest *digest, const Packager *packager, const Tree *tree)
{
    ARRAY_FOREACH (const Wanted, wanted, tree->sorted) {
        STRV_FOREACH (directory, wanted->differs ? packager->manager->settings : NULL) {
            if (!g_str_has_prefix(wanted->path, directory))
                continue;
            g_autofree char *content =
                wanted->entry.content ? digest_of_bytes(EVP_sha256(), wanted->entry.content) : NULL;
            digest_add_text(digest, wanted->path);
            digest_add_text(digest, content);
        }
    }
}

static char *digest_inputs(const Packager *packager, const PackageGoal *goal, GHashTable *installed)
{
    g_autoptr(Digest) digest = digest_new(EVP_sha256());
    digest_add_text(digest, goal->request.upgrades ? goal->software->revision : NULL);
    ARRAY_FOREACH (const PackageWish, wish, goal->request.wishes)
        STRV_FOREACH (part, STRV(wish->name, wish->absent ? "absent" : wish->version ?: "any", wish->cause,
                                 wish->ignores_hold ? "ignores" : "respects"))
            digest_add_text(digest, part);
    ARRAY_FOREACH (const InstalledPackage, package, goal->request.frozen)
        digest_add_text(digest, package->name);
    ARRAY_FOREACH (const char, name, goal->leaving)
        digest_add_text(digest, name);
    MAP_FOREACH (const InstalledPackage, name, package, installed) {
        ARRAY_FOREACH (const char, version, package->versions)
            STRV_FOREACH (part, STRV(name, version, package->held ? "held" : package->usable ? "usable" : "unusable"))
                digest_add_text(digest, part);
    }
    add_settings(digest, packager, goal->request.tree);
    return digest_finish(digest);
}

static bool has_files(const Root *root, const PackageSet *set)
{
    ARRAY_FOREACH (const PackageChange, change, set->changes)
        if ((change->to && !root_exists(root, change->new_file)) ||
            (change->from && !root_exists(root, change->old_file)))
            return false;
    return true;
}

static PackageSet *resolve(const Packager *packager, PackageGoal *goal, GHashTable *installed, GPtrArray *notices,
                           GError **error)
{
    GPtrArray *wishes = goal->request.wishes;
    guint asked = wishes->len;
    g_autoptr(PackageSet) set =
        packages_resolve(packager, &goal->request, installed, goal->leaving, goal->software, notices, error);
    guint resolved = wishes->len;
    if (set)
        goal->add_wishes(packager, set, wishes);
    if (wishes->len == resolved)
        return g_steal_pointer(&set);
    /* Resolving adds wishes of its own, for what leaves. */
    g_ptr_array_remove_range(wishes, asked, resolved - asked);
    return packages_resolve(packager, &goal->request, installed, goal->leaving, goal->software, notices, error);
}

/* What was installed early stays a part of the update when someone else's change makes the rest be resolved again. */
static void carry_early_over(const PackageSet *earlier, PackageSet *set, GHashTable *present)
{
    int count = 0;
    ARRAY_FOREACH (PackageChange, change, earlier ? earlier->changes : NULL)
        if (change->early && installed_is_after(present, change) && !package_set_find(set, change->name))
            g_ptr_array_insert(set->changes, count++, record_ref(change));
}

static void reuse_copy(const Root *root, const char *copy, char **file)
{
    if (copy && !*file && root_exists(root, copy))
        *file = g_strdup(copy);
}

/* Someone else's change during the drain must not make the update need its repositories again. */
static void reuse_copies(const Root *root, const PackageSet *earlier, PackageSet *set)
{
    ARRAY_FOREACH (PackageChange, change, set->changes) {
        const PackageChange *fetched = package_set_find(earlier, change->name);
        if (fetched && str_equal(fetched->to, change->to))
            reuse_copy(root, fetched->new_file, &change->new_file);
        if (fetched && change->new_file && str_equal(fetched->new_file, change->new_file) &&
            str_equal(fetched->from, change->from))
            change->index_entry = g_strdup(fetched->index_entry);
        if (fetched && str_equal(fetched->from, change->from))
            reuse_copy(root, fetched->old_file, &change->old_file);
    }
}

bool prepared_renew(Prepared *prepared, const Packager *packager, PackageGoal *goal, GHashTable *installed,
                    bool *ret_fetched, GError **error)
{
    const Root *root = packager->host->root;
    g_autofree char *inputs = digest_inputs(packager, goal, installed);
    *ret_fetched = !str_equal(inputs, prepared->input_digest) || !prepared->set || !has_files(root, prepared->set);
    if (!*ret_fetched)
        return true;

    /* The manager sees the host with what was installed early. */
    g_autoptr(GHashTable) present = packager->manager->list_installed(packager, error);
    if (!present)
        return false;
    g_autofree char *asked = digest_inputs(packager, goal, NULL);
    g_autoptr(PackageSet) earlier = g_steal_pointer(&prepared->set);
    bool same_goal = earlier && str_equal(asked, prepared->goal_digest);
    record_set_text(&prepared->goal_digest, asked);
    GPtrArray *wishes = goal->request.wishes;
    for (guint i = wishes->len; i-- > 0;)
        if (package_wish_is_met(packager, wishes->pdata[i], present))
            g_ptr_array_remove_index(wishes, i);
    str_take(&prepared->input_digest, same_goal ? g_strdup(inputs) : digest_inputs(packager, goal, present));
    g_ptr_array_set_size(prepared->notices, 0);
    goal->request.workspace = WORKSPACE;
    goal->request.refreshes |= !root_exists(root, WORKSPACE);
    prepared->set = resolve(packager, goal, present, prepared->notices, error);
    if (prepared->set && same_goal)
        reuse_copies(root, earlier, prepared->set);
    bool done = prepared->set && packages_fetch(packager, &goal->request, prepared->set, error);
    if (done && same_goal)
        carry_early_over(earlier, prepared->set, present);
    done = done && save(root, prepared, error);
    repositories_end(packager, &goal->request);
    return done;
}

PackageSet *packages_preview(const Packager *packager, PackageGoal *goal, GHashTable *installed,
                             bool (*must_peek)(const PackageSet *set, const void *userdata), const void *userdata,
                             GPtrArray *notices, GError **error)
{
    const Root *root = packager->host->root;
    const char *place = root_exists(root, "/var/tmp") ? "/var/tmp" : root_exists(root, "/tmp") ? "/tmp" : "/var/lib";
    g_autofree char *token = text_random_token();
    g_autofree char *workspace = g_strconcat(place, "/refit-plan-", token, NULL);
    const char *name = strrchr(workspace, '/') + 1;
    auto_fd parent = root_open(root, place, O_RDONLY | O_DIRECTORY, 0);
    if (parent < 0 || mkdirat(parent, name, 0755) < 0)
        return fail_errno_null(error, "cannot make a directory in %s to resolve the packages in", place);

    goal->request.workspace = workspace;
    goal->request.refreshes = goal->request.only_looks = true;
    g_autoptr(PackageSet) set = resolve(packager, goal, installed, notices, error);
    bool done = set && (!must_peek(set, userdata) || packages_peek(packager, &goal->request, set, error));
    goal->request.workspace = NULL;
    IGNORE_RESULT(io_remove_tree(parent, name, NULL));
    return done ? g_steal_pointer(&set) : NULL;
}

void packages_prune(const Root *root, const GPtrArray *kept)
{
    g_autoptr(GHashTable) keep = table_new(NULL);
    g_hash_table_add(keep, g_path_get_basename(STORE_PACKAGE_COPIES));
    store_prune(root, STORE_PACKAGES, keep);
    ARRAY_FOREACH (const char, path, kept) {
        g_hash_table_add(keep, g_path_get_basename(path));
        g_hash_table_add(keep, g_strconcat(strrchr(path, '/') + 1, DEB_DIGESTS_SUFFIX, NULL));
    }
    store_prune(root, STORE_PACKAGE_COPIES, keep);
}
