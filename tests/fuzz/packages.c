/* SPDX-License-Identifier: Apache-2.0 */
/* What package managers, DKMS and validators say, and the state that an update stores. */
#include "agent/update/kernel/contents.h"
#include "agent/update/kernel/dkms.h"
#include "agent/update/packages/managers.h"
#include "agent/update/packages/needs.h"
#include "agent/update/steps/steps.h"
#include "agent/update/store/generation.h"
#include "agent/update/update.h"
#include "common/config/host_config.h"
#include "tests/fuzz/fuzz.h"
#include "tests/fuzz/scripted_host.h"

/* No package that stays loses the last provider of something that it needs. */
static void check_staying(GHashTable *relations, const GPtrArray *leaving)
{
    g_autoptr(GHashTable) staying = needs_find_staying(relations, leaving, NULL);
    g_autoptr(GPtrArray) going = g_ptr_array_new();
    ARRAY_FOREACH (char, name, leaving)
        if (!table_get(staying, name))
            g_ptr_array_add(going, name);
    g_autoptr(GHashTable) more = needs_find_staying(relations, going, NULL);
    g_assert(!table_size(more));
}

static bool read_database(const Packager *packager, GPtrArray *names)
{
    GError *error = NULL;
    g_autoptr(GHashTable) automatic = packager->manager->list_automatic(packager, &error);
    fuzz_check(automatic, &error);
    g_autoptr(GHashTable) relations = packager->manager->list_relations(packager, names, &error);
    if (!fuzz_check(relations, &error))
        return false;

    check_staying(relations, names);
    g_autoptr(GPtrArray) reached = needs_follow(relations, names, automatic);
    g_autoptr(GHashTable) distinct = array_to_set(reached);
    g_assert(table_size(distinct) == reached->len);
    return table_size(relations) && table_size(automatic);
}

static bool read_package(const Packager *packager, const InstalledPackage *package)
{
    GError *error = NULL;
    g_autoptr(GPtrArray) changes = array_new(record_free);
    const char *version = package->versions->pdata[0];
    PackageChange *change = package_change_add(changes, package->name, version, version);
    g_assert(packager_version_matches(packager, version, version));
    g_autofree char *copy = packager_copy_name(packager, package->name, version, false);
    g_assert(!strpbrk(copy, "/ %*"));
    g_free(contents_guess_release(packager, change));

    g_autoptr(Contents) contents = contents_of_installed(packager, package->name, version, &error);
    fuzz_check(contents, &error);
    g_autoptr(GPtrArray) needs = contents_list_needs(packager, package->name, NULL, &error);
    fuzz_check(needs, &error);
    g_autoptr(GPtrArray) files = packager->manager->list_files(packager, "/copy", NULL, &error);
    fuzz_check(files, &error);
    ARRAY_FOREACH (const PackageFile, file, files)
        g_assert(file->path[0] == '/');

    return fuzz_check(packager->manager->rebuild(packager, changes, &error), &error) && array_element(files, 0) &&
           array_element(needs, 0);
}

/* The target's part is the manager's name and then a package's, on a line each. */
static bool fuzz_packages(GBytes *input)
{
    g_autoptr(ScriptedHost) host = scripted_host_new();
    g_autofree char *part = scripted_host_advance();
    g_auto(GStrv) lines = g_strsplit(part ?: "", "\n", 3);
    Packager packager;
    if (g_strv_length(lines) < 2 || !packager_open(&packager, host, lines[0]))
        return false;

    g_autoptr(GPtrArray) modules = dkms_list(host->root);
    ARRAY_FOREACH (const Module, module, modules) {
        g_autofree char *source = g_strdup_printf("/usr/src/%s-%s", module->name, module->version);
        record_free(dkms_read_source(host->root, source));
        dkms_installs_by_itself(host->root, module);
    }

    GError *error = NULL;
    g_autoptr(GHashTable) installed = packager.manager->list_installed(&packager, &error);
    fuzz_check(installed, &error);
    const InstalledPackage *package = installed_get(installed, lines[1]);
    g_autoptr(GPtrArray) names = g_ptr_array_new();
    g_ptr_array_add(names, lines[1]);
    return read_database(&packager, names) && package && read_package(&packager, package);
}

/* Whatever the tools have said, what an update has stored can be read again. */
static void check_store(const Host *host)
{
    g_autoptr(Journal) journal = journal_load(host->root, NULL);
    g_assert(journal);
    g_autoptr(GenerationRecord) record = generation_record_load(host->root, journal->current.id, NULL);
    g_assert(record);
    for (const Step *const *step = STEPS; *step; step++) {
        g_assert(!(*step)->state_type || fuzz_record((*step)->state_type, record->state));
        g_assert(!(*step)->work_type || !json_at(record->work, (*step)->name) ||
                 fuzz_record((*step)->work_type, json_at(record->work, (*step)->name)));
    }
}

static bool update_to(const Host *host, Json *spec)
{
    GError *error = NULL;
    g_autoptr(Target) target = target_new("name", "name");
    target->spec = host_config_translate(spec, NULL);
    g_autoptr(Update) update = target->spec ? update_open(host, false, NULL) : NULL;
    if (!update || update->journal->transaction.phase > PHASE_PREPARED)
        return false;

    g_autofree char *before = g_strdup(update->journal->current.id);
    g_autoptr(Plan) plan = update_plan(update, target, PLAN_PREPARE, &error);
    bool ran = fuzz_check(plan, &error) && fuzz_check(update_start(update, plan, GRANT_DRAINED, true, &error), &error);
    bool committed = ran && !str_equal(before, update->journal->current.id);
    if (committed)
        check_store(host);
    update_tidy(update);
    return committed;
}

/* Each of the target's parts is the spec of a HostConfig, to which the host is updated. */
static bool fuzz_update(GBytes *input)
{
    enum {
        MOST_UPDATES = 3
    };
    g_autoptr(ScriptedHost) host = scripted_host_new();
    bool committed = false;
    char *part = NULL;
    for (int count = 0; count < MOST_UPDATES && (part = scripted_host_advance()); count++) {
        g_autoptr(Json) spec = fuzz_document(part);
        committed = update_to(host, spec);
    }
    return committed;
}

const FuzzTarget PACKAGE_TARGETS[] = {{"packages", fuzz_packages}, {"update", fuzz_update}, {0}};
