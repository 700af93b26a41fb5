/* SPDX-License-Identifier: Apache-2.0 */
#include "agent/update/store/journal.h"

#include "common/util/text.h"

static const char *const phase_names[] = {"None",      "Prepared",  "Applying",    "Flashing", "Activating",
                                          "Rebooting", "Verifying", "RollingBack", NULL};

static const RecordField identity_fields[] = {
    RECORD_FIELD(Generation, id, "id", STRING),
    RECORD_FIELD(Generation, target, "target", STRING),
    RECORD_FIELD(Generation, config, "config", STRING),
    RECORD_FIELD(Generation, values, "values", STRING),
    RECORD_FIELD(Generation, dpus, "dpus", STRING),
    RECORD_FIELD(Generation, digest, "digest", STRING),
    RECORD_FIELD(Generation, retry, "retry", STRING),
    RECORD_FIELD(Generation, versions, "versions", STRING),
    RECORD_FIELD(Generation, requested_by, "requestedBy", STRING),
    {0},
};
static const RecordType IDENTITY_RECORD = {sizeof(Generation), identity_fields};

static const RecordField durations_fields[] = {
    RECORD_FIELD(Durations, of[PHASE_PREPARED], "Prepared", INT),
    RECORD_FIELD(Durations, of[PHASE_APPLYING], "Applying", INT),
    RECORD_FIELD(Durations, of[PHASE_FLASHING], "Flashing", INT),
    RECORD_FIELD(Durations, of[PHASE_ACTIVATING], "Activating", INT),
    RECORD_FIELD(Durations, of[PHASE_REBOOTING], "Rebooting", INT),
    RECORD_FIELD(Durations, of[PHASE_VERIFYING], "Verifying", INT),
    RECORD_FIELD(Durations, of[PHASE_ROLLING_BACK], "RollingBack", INT),
    {0},
};
static const RecordType DURATIONS_RECORD = {sizeof(Durations), durations_fields};

static const RecordField transaction_fields[] = {
    RECORD_FIELD(Transaction, generation, "generation", STRUCT, &IDENTITY_RECORD),
    RECORD_FIELD(Transaction, phase, "phase", ENUM, phase_names, .always = true),
    RECORD_FIELD(Transaction, since, "since", INT),
    RECORD_FIELD(Transaction, durations, "durations", STRUCT, &DURATIONS_RECORD),
    RECORD_FIELD(Transaction, needs, "needs", STRUCT, &NEEDS_RECORD),
    RECORD_FIELD(Transaction, drained, "drained", BOOL),
    RECORD_FIELD(Transaction, may_reboot, "mayReboot", BOOL),
    RECORD_FIELD(Transaction, boot_id, "bootId", STRING),
    RECORD_FIELD(Transaction, unplanned_boots, "unplannedBoots", INT),
    RECORD_FIELD(Transaction, activated, "activated", BOOL),
    RECORD_FIELD(Transaction, rebooted, "rebooted", BOOL),
    RECORD_FIELD(Transaction, commands_ran, "commandsRan", BOOL),
    RECORD_FIELD(Transaction, boot_followed_up, "bootFollowedUp", BOOL),
    RECORD_FIELD(Transaction, reset, "reset", ENUM, RESET_NAMES),
    RECORD_FIELD(Transaction, reboot_requested, "rebootRequested", INT),
    RECORD_FIELD(Transaction, waiting, "waiting", CUSTOM, &WAIT_CODEC),
    RECORD_FIELD(Transaction, cards, "cards", MAP, &CARD_JOB_RECORD),
    RECORD_FIELD(Transaction, hooks, "hooks", STRINGS),
    RECORD_FIELD(Transaction, error, "error", ERROR),
    RECORD_FIELD(Transaction, broken, "broken", BOOL),
    RECORD_FIELD(Transaction, notices, "notices", STRINGS),
    RECORD_FIELD(Transaction, foreign_changes, "foreignChanges", STRINGS),
    RECORD_FIELD(Transaction, changed, "changed", STRINGS),
    RECORD_FIELD(Transaction, bmc_flashed, "bmcFlashed", STRINGS),
    {0},
};
static const RecordType TRANSACTION_RECORD = {sizeof(Transaction), transaction_fields};

static const RecordField failure_fields[] = {
    RECORD_FIELD(Failure, target, "target", STRING),
    RECORD_FIELD(Failure, retry, "retry", STRING),
    RECORD_FIELD(Failure, error, "error", ERROR),
    RECORD_FIELD(Failure, attempts, "attempts", INT),
    RECORD_FIELD(Failure, time, "time", INT),
    RECORD_FIELD(Failure, broken, "broken", BOOL),
    RECORD_FIELD(Failure, baseline, "baseline", OPTIONAL, &HEALTH_BASELINE_RECORD),
    {0},
};
static const RecordType FAILURE_RECORD = {sizeof(Failure), failure_fields};

static const RecordField history_entry_fields[] = {
    RECORD_FIELD(HistoryEntry, generation.id, "id", STRING),
    RECORD_FIELD(HistoryEntry, generation.target, "target", STRING),
    RECORD_FIELD(HistoryEntry, generation.config, "config", STRING),
    RECORD_FIELD(HistoryEntry, generation.dpus, "dpus", STRING),
    RECORD_FIELD(HistoryEntry, generation.digest, "digest", STRING),
    RECORD_FIELD(HistoryEntry, generation.requested_by, "requestedBy", STRING),
    RECORD_FIELD(HistoryEntry, time, "time", STRING),
    RECORD_FIELD(HistoryEntry, changes, "changes", INT, .always = true),
    RECORD_FIELD(HistoryEntry, action, "action", STRING),
    RECORD_FIELD(HistoryEntry, disruption, "disruption", ENUM, DISRUPTION_NAMES),
    RECORD_FIELD(HistoryEntry, durations, "durations", STRUCT, &DURATIONS_RECORD),
    RECORD_FIELD(HistoryEntry, error, "error", ERROR),
    RECORD_FIELD(HistoryEntry, notices, "notices", STRINGS),
    RECORD_FIELD(HistoryEntry, foreign_changes, "foreignChanges", STRINGS),
    RECORD_FIELD(HistoryEntry, changed, "changed", STRINGS),
    RECORD_FIELD(HistoryEntry, refused, "refused", BOOL),
    RECORD_FIELD(HistoryEntry, follows, "follows", STRING),
    {0},
};
const RecordType HISTORY_ENTRY_RECORD = {sizeof(HistoryEntry), history_entry_fields};

static const RecordField journal_fields[] = {
    RECORD_FIELD(Journal, current, "current", STRUCT, &IDENTITY_RECORD, .required = true),
    RECORD_FIELD(Journal, transaction, "transaction", STRUCT, &TRANSACTION_RECORD),
    RECORD_FIELD(Journal, failure, "failure", STRUCT, &FAILURE_RECORD),
    RECORD_FIELD(Journal, reboots_for, "rebootsFor", STRING),
    RECORD_FIELD(Journal, reboots, "reboots", INT),
    RECORD_FIELD(Journal, cards, "cards", MAP, &CARD_RECORD, .always = true),
    RECORD_FIELD(Journal, history, "history", LIST, &HISTORY_ENTRY_RECORD, .always = true),
    RECORD_FIELD(Journal, refusals, "refusals", LIST, &HISTORY_ENTRY_RECORD),
    {0},
};
static const RecordType JOURNAL_RECORD = {sizeof(Journal), journal_fields};

const char *phase_name(Phase phase)
{
    return phase_names[phase];
}

void generation_done(Generation *generation)
{
    record_clear(&IDENTITY_RECORD, generation);
}

Journal *journal_new(void)
{
    return record_new(&JOURNAL_RECORD);
}

void journal_free(Journal *journal)
{
    record_free(journal);
}

static bool generation_is_sound(const Generation *generation)
{
    return !generation->id || (text_is_word(generation->id, "", 32) && generation->target && generation->config);
}

Journal *journal_from_json(Json *json, GError **error)
{
    if (!json)
        return journal_new();
    int64_t format = json_int_at(json, "format");
    if (format < 1 || format > JOURNAL_FORMAT)
        return fail_null(error, ERROR_JOURNAL_DAMAGED, "its format is %s, and this release reads 1 to %d",
                         json_format(json_at(json, "format")), JOURNAL_FORMAT);
    g_autoptr(Journal) journal = record_from_json(&JOURNAL_RECORD, json, ERROR_JOURNAL_DAMAGED, error);
    if (!journal)
        return NULL;

    const Transaction *transaction = &journal->transaction;
    bool sound = !transaction->phase == !transaction->generation.id && generation_is_sound(&transaction->generation) &&
                 generation_is_sound(&journal->current) &&
                 (transaction->phase != PHASE_ROLLING_BACK || transaction->error) &&
                 (!journal->failure.target || journal->failure.error);
    return sound ? g_steal_pointer(&journal) : fail_null(error, ERROR_JOURNAL_DAMAGED, "it contradicts itself");
}

Journal *journal_load(const Root *root, GError **error)
{
    g_autoptr(Json) json = NULL;
    if (!store_read(root, STORE, STORE_JOURNAL, &json, error))
        return NULL;
    /* The journal is written before anything else. Starting afresh would discard the originals. */
    if (!json && root_exists(root, STORE_GENERATIONS) && !root_exists(root, STORE "/" STORE_JOURNAL))
        return fail_null(error, ERROR_JOURNAL_DAMAGED,
                         STORE "/" STORE_JOURNAL " is missing, though earlier updates are on record");
    return journal_from_json(json, error) ?: fail_prefix_null(error, STORE "/" STORE_JOURNAL " cannot be used: ");
}

bool journal_save(const Root *root, const Journal *journal, GError **error)
{
    g_autoptr(Json) json = record_to_json(&JOURNAL_RECORD, journal);
    json_set(json, "format", json_number(JOURNAL_FORMAT));

    return store_write(root, STORE, STORE_JOURNAL, json, NULL, error);
}

void transaction_clock_phase(Transaction *transaction)
{
    int64_t now = g_get_real_time();
    transaction->durations.of[transaction->phase] += MAX(0, now - transaction->since);
    transaction->since = now;
}

int64_t transaction_poll_delay(const Transaction *transaction)
{
    Reason reason = wait_reason(transaction->waiting);
    if (reason != REASON_PODS_ARRIVED && reason != REASON_REBOOT_INHIBITED && reason != REASON_WAITING_FOR_API)
        return 0;
    return CLAMP((g_get_real_time() - transaction->since) / 10, SECOND, MINUTE);
}

static void add_history(Journal *journal)
{
    Transaction *transaction = &journal->transaction;
    const Generation *generation = &transaction->generation;
    transaction_clock_phase(transaction);
    HistoryEntry *entry = record_new(&HISTORY_ENTRY_RECORD);
    entry->generation =
        (Generation){g_strdup(generation->id), g_strdup(generation->target), g_strdup(generation->config),
                     g_strdup(generation->dpus), g_strdup(generation->digest)};
    entry->generation.requested_by = g_strdup(generation->requested_by);
    entry->time = text_format_time(g_get_real_time(), false);
    entry->changes = transaction->needs.changes + transaction->bmc_flashed->len;
    entry->action = g_strdup(transaction->needs.action);
    Disruption seen = transaction->rebooted                  ? DISRUPTION_REBOOT
                      : table_size(transaction->needs.cards) ? DISRUPTION_DRAIN
                                                             : DISRUPTION_NONE;
    entry->disruption = MAX(needs_disruption(&transaction->needs), seen);
    entry->durations = transaction->durations;
    record_set_error(&entry->error, transaction->error);
    array_add_copies(entry->notices, transaction->notices);
    array_add_copies(entry->foreign_changes, transaction->foreign_changes);
    array_add_copies(entry->changed, transaction->changed);
    g_ptr_array_add(journal->history, entry);
    if (journal->history->len > JOURNAL_HISTORY)
        g_ptr_array_remove_index(journal->history, 0);
}

void journal_drop_transaction(Journal *journal)
{
    record_clear(&TRANSACTION_RECORD, &journal->transaction);
    record_init(&TRANSACTION_RECORD, &journal->transaction);
}

static void set_failure(Journal *journal, const Generation *generation, const GError *error, bool broken)
{
    bool repeated =
        str_equal(journal->failure.target, generation->target) && str_equal(journal->failure.retry, generation->retry);
    int64_t attempts = repeated ? journal->failure.attempts + 1 : 1;
    record_clear(&FAILURE_RECORD, &journal->failure);
    journal->failure = (Failure){g_strdup(generation->target),
                                 g_strdup(generation->retry),
                                 g_error_copy(error),
                                 attempts,
                                 g_get_real_time(),
                                 broken};
}

void journal_commit(Journal *journal, bool rolls_back)
{
    add_history(journal);
    Generation replaced = journal->current;
    journal->current = journal->transaction.generation;
    journal->transaction.generation = replaced;
    record_clear(&FAILURE_RECORD, &journal->failure);
    if (rolls_back) {
        g_autoptr(GError) cause =
            g_error_new_literal(REFIT_ERROR, ERROR_ROLLED_BACK, "rolled back on the host with refitctl");
        set_failure(journal, &replaced, cause, false);
    }
    journal_drop_transaction(journal);
}

void journal_fail(Journal *journal)
{
    const Transaction *transaction = &journal->transaction;
    bool broken = transaction->broken;
    MAP_FOREACH (const CardRecord, serial, record, journal->cards)
        broken |= record->dirty && table_get(transaction->cards, serial);
    add_history(journal);
    set_failure(journal, &transaction->generation, transaction->error, broken);
    journal_drop_transaction(journal);
}

const HistoryEntry *journal_last_update(const Journal *journal)
{
    return array_element(journal->history, journal->history->len - 1);
}

bool journal_add_refusal(Journal *journal, const Target *target, const GError *error)
{
    const HistoryEntry *last = journal_last_update(journal);
    const char *follows = last ? last->generation.id : NULL;
    GPtrArray *refusals = journal->refusals;

    /* A target that is tried again and again keeps one entry. */
    const HistoryEntry *newest = array_element(refusals, refusals->len - 1);
    if (newest && newest->error && str_equal(newest->follows, follows) &&
        str_equal(newest->generation.target, target->name) && error_code(newest->error) == error_code(error))
        return false;

    HistoryEntry *entry = record_new(&HISTORY_ENTRY_RECORD);
    entry->generation = (Generation){.target = g_strdup(target->name), .config = g_strdup(target->config)};
    entry->time = text_format_time(g_get_real_time(), false);
    entry->error = g_error_copy(error);
    entry->refused = true;
    entry->follows = g_strdup(follows);
    g_ptr_array_add(refusals, entry);
    if (refusals->len > JOURNAL_REFUSALS)
        g_ptr_array_remove_index(refusals, 0);
    return true;
}

GPtrArray *journal_list_history(const Journal *journal)
{
    GPtrArray *entries = g_ptr_array_new();
    g_ptr_array_extend(entries, journal->history, NULL, NULL);
    for (size_t i = journal->refusals->len; i > 0; i--) {
        HistoryEntry *refusal = journal->refusals->pdata[i - 1];
        size_t place = 0;
        ARRAY_FOREACH (const HistoryEntry, entry, entries)
            if (refusal->follows && str_equal(entry->generation.id, refusal->follows))
                place = entry_index + 1;
        g_ptr_array_insert(entries, (int)place, refusal);
    }
    return entries;
}

const HistoryEntry *journal_previous(const Journal *journal)
{
    const HistoryEntry *previous = NULL;
    ARRAY_FOREACH (const HistoryEntry, entry, journal->history)
        if (!entry->error && !str_equal(entry->generation.digest, journal->current.digest))
            previous = entry;
    return previous;
}

bool journal_knows_installs(const Journal *journal, Json *installed)
{
    g_autoptr(GHashTable) reports = install_reports_from_json(installed);
    MAP_FOREACH (const InstallReport, serial, report, reports) {
        const CardRecord *record = table_get(journal->cards, serial);
        if (!str_equal(report->id, record ? record->report : NULL))
            return false;
    }
    return true;
}
