/* SPDX-License-Identifier: Apache-2.0 */
#include "agent/update/packages/set.h"

static const RecordField change_fields[] = {
    RECORD_FIELD(PackageChange, name, "name", STRING, .required = true),
    RECORD_FIELD(PackageChange, architecture, "architecture", STRING),
    RECORD_FIELD(PackageChange, from, "from", STRING),
    RECORD_FIELD(PackageChange, to, "to", STRING),
    RECORD_FIELD(PackageChange, cause, "cause", STRING),
    RECORD_FIELD(PackageChange, was_automatic, "wasAutomatic", BOOL),
    RECORD_FIELD(PackageChange, automatic, "automatic", BOOL),
    RECORD_FIELD(PackageChange, had_remains, "hadRemains", BOOL),
    RECORD_FIELD(PackageChange, was_broken, "wasBroken", BOOL),
    RECORD_FIELD(PackageChange, early, "early", BOOL),
    RECORD_FIELD(PackageChange, late, "late", BOOL),
    RECORD_FIELD(PackageChange, held, "held", BOOL),
    RECORD_FIELD(PackageChange, is_tool, "isTool", BOOL),
    RECORD_FIELD(PackageChange, new_file, "newFile", STRING),
    RECORD_FIELD(PackageChange, old_file, "oldFile", STRING),
    RECORD_FIELD(PackageChange, index_entry, "indexEntry", STRING),
    RECORD_FIELD(PackageChange, not_of_kernel, "notOfKernel", BOOL),
    {0},
};
const RecordType PACKAGE_CHANGE_RECORD = {sizeof(PackageChange), change_fields};

static const RecordField set_fields[] = {
    RECORD_FIELD(PackageSet, id, "id", STRING, .required = true),
    RECORD_FIELD(PackageSet, manager, "manager", STRING, .required = true),
    RECORD_FIELD(PackageSet, changes, "changes", LIST, &PACKAGE_CHANGE_RECORD),
    RECORD_FIELD(PackageSet, others, "others", STRINGS),
    RECORD_FIELD(PackageSet, configs, "configs", STRINGS),
    RECORD_FIELD(PackageSet, managed, "managed", STRINGS),
    RECORD_FIELD(PackageSet, switched, "switched", STRINGS),
    RECORD_FIELD(PackageSet, retired_units, "retiredUnits", STRINGS),
    RECORD_FIELD(PackageSet, before_reboot, "beforeReboot", BOOL),
    {0},
};
const RecordType PACKAGE_SET_RECORD = {sizeof(PackageSet), set_fields};

const char *package_change_verb(const PackageChange *change)
{
    return !change->to ? "remove" : change->from ? "change" : "install";
}

char *package_change_describe(const PackageChange *change)
{
    return g_strconcat(change->name, " ", change->from ?: change->to, change->from && change->to ? " -> " : NULL,
                       change->to, NULL);
}

PackageChange *package_change_add(GPtrArray *changes, const char *name, const char *from, const char *to)
{
    PackageChange *change = record_new(&PACKAGE_CHANGE_RECORD);
    change->name = g_strdup(name);
    change->from = g_strdup(from);
    change->to = g_strdup(to);
    g_ptr_array_add(changes, change);
    return change;
}

PackageChange *package_set_find(const PackageSet *set, const char *name)
{
    ARRAY_FOREACH (PackageChange, change, set ? set->changes : NULL)
        if (str_equal(change->name, name))
            return change;
    return NULL;
}

PackageSet *package_set_select(const PackageSet *set, const char *part, bool (*choose)(const PackageChange *change))
{
    PackageSet *chosen = record_new(&PACKAGE_SET_RECORD);
    chosen->id = g_strconcat(set->id, "-", part, NULL);
    chosen->manager = g_strdup(set->manager);
    array_add_copies(chosen->others, set->others);
    array_add_copies(chosen->managed, set->managed);
    array_add_copies(chosen->switched, set->switched);
    chosen->before_reboot = set->before_reboot;
    ARRAY_FOREACH (PackageChange, change, set->changes) {
        if (choose(change))
            g_ptr_array_add(chosen->changes, record_ref(change));
        else
            g_ptr_array_add(chosen->others, g_strdup(change->name));
    }
    return chosen;
}
