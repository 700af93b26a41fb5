/* SPDX-License-Identifier: Apache-2.0 */
#include "agent/update/steps/package_state.h"

#include "agent/update/packages/resolve.h"
#include "common/protocol/versions.h"

enum {
    KEPT_REVISIONS = 1000
};

static const RecordField installed_fields[] = {
    RECORD_FIELD(InstalledByRefit, packages, RECORD_BARE, STRINGS),
    {0},
};
static const RecordType INSTALLED_RECORD = {sizeof(InstalledByRefit), installed_fields};

static const RecordField copy_fields[] = {
    RECORD_FIELD(KeptCopy, version, "version", STRING, .required = true),
    RECORD_FIELD(KeptCopy, file, "file", STRING, .required = true),
    {0},
};
static const RecordType COPY_RECORD = {sizeof(KeptCopy), copy_fields};

static const RecordField state_fields[] = {
    RECORD_FIELD(PackagesState, installed, "packages", MAP, &INSTALLED_RECORD),
    RECORD_FIELD(PackagesState, dependencies, "packageDependencies", STRINGS),
    RECORD_FIELD(PackagesState, copies, "packageCopies", MAP, &COPY_RECORD),
    RECORD_FIELD(PackagesState, revisions, "upgradeRevisions", STRINGS),
    RECORD_FIELD(PackagesState, outcome, "upgradeOutcome", STRING),
    RECORD_FIELD(PackagesState, kernel_type, "kernelType", STRING),
    {0},
};
const RecordType PACKAGES_STATE_RECORD = {sizeof(PackagesState), state_fields};

bool package_state_is_upgrade_due(const PackagesState *state, const Software *software)
{
    return software && software->revision && !array_has_string(state->revisions, software->revision);
}

static char *describe_outcome(const Software *software, GHashTable *installed, GHashTable *changes)
{
    g_autoptr(GHashTable) versions = g_hash_table_new(g_str_hash, g_str_equal);
    TABLE_FOREACH (const InstalledPackage, package, installed)
        if (package->versions->len == 1 && !table_get(changes, package->name) &&
            !package_is_excluded(software, package->name))
            g_hash_table_insert(versions, package->name, package->versions->pdata[0]);
    TABLE_FOREACH (const PackageChange, change, changes)
        if (change->to && !package_is_excluded(software, change->name))
            g_hash_table_insert(versions, change->name, change->to);
    return versions_describe(software->revision, versions);
}

static void remember_upgrade(const PackageUpdate *update, GHashTable *changes, PackagesState *state)
{
    array_add_copies(state->revisions, update->previous->revisions);
    if (!package_state_is_upgrade_due(update->previous, update->software)) {
        state->outcome = g_strdup(update->previous->outcome);
        return;
    }
    g_ptr_array_add(state->revisions, g_strdup(update->software->revision));
    if (state->revisions->len > KEPT_REVISIONS)
        g_ptr_array_remove_index(state->revisions, 0);
    state->outcome = describe_outcome(update->software, update->installed, changes);
}

static void remember_entry(const PackageUpdate *update, const PackageWish *wish, const PackageChange *change,
                           PackagesState *state)
{
    InstalledByRefit *earlier = table_get(update->previous->installed, wish->name);
    bool is_new = change && !change->from && !str_equal(wish->cause, CAUSE_KERNEL);
    if (earlier && !wish->absent && !str_equal(wish->cause, CAUSE_KERNEL)) {
        g_hash_table_insert(state->installed, g_strdup(wish->name), record_ref(earlier));
    } else if (is_new) {
        InstalledByRefit *entry = record_map_ensure(state->installed, &INSTALLED_RECORD, wish->name);
        g_ptr_array_add(entry->packages, g_strdup(wish->name));
    }

    KeptCopy *kept = table_get(update->previous->copies, wish->name);
    if (change && change->old_file && g_str_has_prefix(wish->cause, CAUSE_PACKAGE)) {
        kept = record_map_ensure(state->copies, &COPY_RECORD, wish->name);
        *kept = (KeptCopy){g_strdup(change->from), g_strdup(change->old_file)};
    } else if (kept) {
        g_hash_table_insert(state->copies, g_strdup(wish->name), record_ref(kept));
    }
}

/* An entry's old version may need exactly the old version of a package from the same source. */
static void remember_lockstep(const PackageUpdate *update, GHashTable *changes, PackagesState *state)
{
    g_autoptr(GHashTable) versions = g_hash_table_new(g_str_hash, g_str_equal);
    TABLE_FOREACH (const KeptCopy, copy, state->copies)
        g_hash_table_add(versions, copy->version);
    TABLE_FOREACH (const PackageChange, change, changes) {
        if (!change->to || !change->old_file || !table_get(versions, change->from) ||
            table_get(state->copies, change->name))
            continue;
        KeptCopy *copy = record_map_ensure(state->copies, &COPY_RECORD, change->name);
        *copy = (KeptCopy){g_strdup(change->from), g_strdup(change->old_file)};
    }
    MAP_FOREACH (KeptCopy, name, copy, update->previous->copies)
        if (table_get(versions, copy->version) && !table_get(state->copies, name))
            g_hash_table_insert(state->copies, g_strdup(name), record_ref(copy));
}

void package_state_fill(PackagesState *state, const PackageUpdate *update)
{
    GHashTable *installed = update->installed;
    g_autoptr(GHashTable) changes = g_hash_table_new(g_str_hash, g_str_equal);
    g_autoptr(GHashTable) dependencies = array_to_set(update->previous->dependencies);
    ARRAY_FOREACH (PackageChange, change, update->set ? update->set->changes : NULL) {
        g_hash_table_insert(changes, change->name, change);
        if (!change->cause && !change->from && !installed_get(installed, change->name))
            g_hash_table_add(dependencies, change->name);
    }
    ARRAY_FOREACH (const PackageWish, wish, update->wanted) {
        const PackageChange *change = table_get(changes, wish->name);
        /* Another version of a kernel that the host had does not make the package Refit's. */
        remember_entry(update, wish, change && !change->from && installed_get(installed, wish->name) ? NULL : change,
                       state);
    }
    MAP_FOREACH (const InstalledByRefit, name, earlier, update->previous->installed)
        ARRAY_FOREACH (char, package, table_get(state->installed, name) ? NULL : earlier->packages)
            g_hash_table_add(dependencies, package);

    g_autoptr(GPtrArray) names = table_sorted_keys(dependencies);
    ARRAY_FOREACH (const char, name, names) {
        const PackageChange *change = table_get(changes, name);
        if (!change || change->to)
            g_ptr_array_add(state->dependencies, g_strdup(name));
    }
    remember_lockstep(update, changes, state);
    remember_upgrade(update, changes, state);
}
