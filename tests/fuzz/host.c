/* SPDX-License-Identifier: Apache-2.0 */
/* What is on a host: Refit's journal, and the system's own files. */
#include "agent/situation.h"
#include "agent/update/boot/loader.h"
#include "agent/update/planner.h"
#include "agent/update/store/store.h"
#include "common/kube/resource.h"
#include "tests/fuzz/fuzz.h"
#include "tests/fuzz/scripted_host.h"

static bool fuzz_journal(GBytes *input)
{
    GError *error = NULL;
    g_autoptr(Json) stored = store_decode(input, &error);
    bool has_checksum = fuzz_check(stored, &error);

    /* Past the checksum too, which no mutation gets right. */
    g_autoptr(Json) json = fuzz_document(fuzz_take());
    g_autoptr(Journal) journal = journal_from_json(json, &error);
    if (!fuzz_check(journal, &error))
        return has_checksum;

    g_autoptr(Json) object = fuzz_document(fuzz_take());
    g_autoptr(Node) node = node_new(object);
    g_autoptr(Json) patch = resource_new_patch(NULL);
    Situation situation = {node, journal, .refusal = &(Refusal){0}, .boot_id = "boot", .now = HOUR, .wall_clock = HOUR};
    next_action(&situation);
    status_patch(&situation, patch);
    g_assert(!strchr(resource_annotation(patch, annotation_key(ANNOTATION_REASON)) ?: "", '\033'));
    journal_previous(journal);
    if (journal->transaction.error && journal->transaction.phase)
        journal_fail(journal);
    else if (journal->transaction.phase)
        journal_commit(journal, false);
    return true;
}

static void edit_boot_files(const Root *root, const BootLoader *loader, const Config *config)
{
    GError *error = NULL;
    const GPtrArray *words = config->kernel_arguments;
    g_autoptr(Json) files = json_map();
    fuzz_check(loader->start_trial(root, (Trial){.arguments = {NULL, words}}, files, &error), &error);
    fuzz_check(loader->make_default(root, (ArgumentChange){words, NULL}, files, &error), &error);
    fuzz_check(loader->end_trial(root, files, &error), &error);

    g_auto(KernelChoice) choice = {0};
    if (fuzz_check(loader->read_choice(root, &choice, &error), &error) && choice.release)
        fuzz_check(loader->choose_kernel(root, choice, files, &error), &error);
    g_auto(BootEntry) entry = {0};
    fuzz_check(loader->read_next_entry(root, &entry, &error), &error);
}

/* The target's part is a config. The parts after it are what servers say. */
static bool fuzz_plan(GBytes *input)
{
    g_autoptr(ScriptedHost) host = scripted_host_new();
    g_autoptr(Target) target = target_new("name", "name");
    target->spec = fuzz_document(scripted_host_advance());

    GError *error = NULL;
    g_autoptr(Journal) journal = journal_from_json(NULL, NULL);
    g_autoptr(Plan) plan = planner_plan(host, journal, target, PLAN_LOOK, &error);
    if (fuzz_check(plan, &error)) {
        edit_boot_files(host->root, &BOOT_LOADER_GRUB, plan->config);
        edit_boot_files(host->root, &BOOT_LOADER_BLS, plan->config);
    }
    return plan != NULL;
}

const FuzzTarget HOST_TARGETS[] = {{"journal", fuzz_journal}, {"plan", fuzz_plan}, {0}};
