/* SPDX-License-Identifier: Apache-2.0 */
/* Prunes the store. It goes by what is on disk, so it also clears up after a crash, and may itself be cut short. */
#include "agent/update/devices/cards.h"
#include "agent/update/files/stage.h"
#include "agent/update/kernel/early.h"
#include "agent/update/steps/packages.h"
#include "agent/update/steps/steps.h"
#include "agent/update/steps/tree.h"
#include "agent/update/update.h"
#include "common/util/cache.h"
#include "common/util/log.h"

static GHashTable *generations_to_keep(const Journal *journal)
{
    GHashTable *keep = table_new(NULL);
    STRV_FOREACH (id, STRV(journal->current.id ?: "", journal->transaction.generation.id))
        g_hash_table_add(keep, g_strdup(id));

    g_autoptr(GHashTable) digests = table_new(NULL);
    for (size_t i = journal->history->len; i > 0 && g_hash_table_size(digests) < JOURNAL_KEPT_TARGETS; i--) {
        const HistoryEntry *entry = journal->history->pdata[i - 1];
        if (!entry->error && g_hash_table_add(digests, g_strdup(entry->generation.digest ?: "")))
            g_hash_table_add(keep, g_strdup(entry->generation.id ?: ""));
    }
    return keep;
}

static void tidy_generations(const Root *root, const Journal *journal)
{
    g_autoptr(GHashTable) keep = generations_to_keep(journal);
    g_autoptr(GPtrArray) ids = root_list(root, STORE_GENERATIONS);
    ARRAY_FOREACH (const char, id, ids)
        stage_discard(root, id);
    store_prune(root, STORE_GENERATIONS, keep);
}

static void tidy_originals_and_downloads(const Root *root, const Journal *journal)
{
    if (!root_exists(root, STORE_ORIGINALS) && !root_exists(root, STORE_DOWNLOADS))
        return;
    g_autoptr(GenerationRecord) record =
        journal->current.id ? generation_record_load(root, journal->current.id, NULL) : NULL;
    g_autoptr(TreeState) state =
        record_from_json(STEP_TREE.state_type, record ? record->state : NULL, ERROR_JOURNAL_DAMAGED, NULL);
    if (!state || (journal->current.id && !record))
        return;

    g_autoptr(GHashTable) keep = table_new(NULL);
    TABLE_FOREACH (const Claim, claim, state->claims)
        if (claim->original)
            g_hash_table_add(keep, g_strdup(claim->original));
    JSON_FOREACH_MEMBER (name, flag, state->downloads)
        g_hash_table_add(keep, g_strdup(name));
    store_prune(root, STORE_ORIGINALS, keep);
    if (!journal->transaction.phase)
        store_prune(root, STORE_DOWNLOADS, keep);
}

/* Undoes an early kernel install that no update needs any more, or that was interrupted. */
static void tidy_early_work(const Update *update, const Journal *journal)
{
    g_autoptr(GError) error = NULL;
    if (update->early)
        return;
    if (!(journal->transaction.phase ? early_withdraw_unfinished : early_withdraw)(update->host, &error))
        log_error(error);
    if (!journal->transaction.phase)
        early_tidy(update->host->root);
}

void update_tidy(Update *update)
{
    /* Not the journal in memory: that is ahead of the disk if its last save failed. */
    const Root *root = update->host->root;
    g_autoptr(Journal) journal = journal_load(root, NULL);
    if (!journal || journal->transaction.phase > PHASE_PREPARED)
        return;
    tidy_early_work(update, journal);
    tidy_generations(root, journal);
    tidy_originals_and_downloads(root, journal);
    packages_tidy(root, journal);

    auto_fd images = root_open(root, STORE_IMAGES, O_RDONLY | O_DIRECTORY, 0);
    if (images < 0 || !update->target || !table_size(update->target->cards))
        return;
    g_autoptr(GPtrArray) digests = array_new(g_free);
    cards_list_images(journal, update->target, digests);
    cache_prune(images, digests);
}
