/* SPDX-License-Identifier: Apache-2.0 */
/* Brings the cards to their targets in rounds: install, set, reset, and read back, until nothing differs. */
#include "agent/update/devices/cards.h"

#include "common/util/log.h"
#include "common/util/text.h"

enum {
    MAX_REWRITES = 3
};

/* One card in one round. */
typedef struct {
    char *serial;
    CardJob *job;
    CardRecord *record;
    DpuTarget *target;
    const Dpu *dpu;
    Reset reset; /* the one chosen in this round */
} RoundCard;

typedef struct {
    const Cards *cards;
    GPtrArray *members; /* RoundCard */
    GPtrArray *dpus;
} Round;

static void round_card_free(RoundCard *card)
{
    g_free(card->serial);
    record_free(card->target);
    g_free(card);
}

static void round_done(Round *round)
{
    g_clear_pointer(&round->members, g_ptr_array_unref);
    g_clear_pointer(&round->dpus, g_ptr_array_unref);
}
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Round, round_done)

/* A card that is not on the bus gets no `dpu`. */
static void scan(Round *round)
{
    g_clear_pointer(&round->dpus, g_ptr_array_unref);
    round->dpus = cards_scan(round->cards->host);
    ARRAY_FOREACH (RoundCard, card, round->members) {
        const Dpu *dpu = dpu_find(round->dpus, card->serial, card->record->address);
        card->dpu = dpu && dpu_driver(dpu) == dpu_target_driver(card->target) ? dpu : NULL;
    }
}

static bool round_start(Round *round, const Cards *cards, GError **error)
{
    *round = (Round){cards, array_new(round_card_free)};
    MAP_FOREACH (CardJob, serial, job, cards->journal->transaction.cards) {
        DpuTarget *target = cards_target_of(cards->target, serial, error);
        if (!target)
            return fail_prefix(error, "card %s: ", serial);
        RoundCard card = {g_strdup(serial), job, cards_record(cards->journal, serial), target};
        g_ptr_array_add(round->members, g_memdup(&card, sizeof card));
    }
    scan(round);
    return true;
}

static bool await_cards(Round *round, GError **error)
{
    int64_t deadline = g_get_monotonic_time() + cards_patience(round->cards->host);
    for (;; g_usleep(200 * MSEC), scan(round)) {
        const char *missing = NULL;
        bool without_device = false;
        ARRAY_FOREACH (const RoundCard, card, round->members) {
            missing = card->dpu ? missing : card->serial;
            without_device |= card->dpu && !dpu_can_install(card->dpu, card->target) && card->job->install &&
                              card->target->interface == INSTALL_FROM_HOST;
        }
        bool late = g_get_monotonic_time() >= deadline;
        if (!missing && (!without_device || late))
            return true;
        if (late)
            return fail(error, ERROR_CARD_MISSING, "card %s is not on the PCI bus", missing);
    }
}

/* Reads back the NIC firmware that an install may have burned. */
static bool check_installed_firmware(const Host *host, const RoundCard *card, bool *ret_inactive, GError **error)
{
    const CardDriver *driver = dpu_driver(card->dpu);
    const char *burned = card->job->nic_firmware;
    const char *expected = str_empty(burned) ? driver->bundled_firmware(card->dpu, card->target) : burned;
    FirmwareState state = driver->read_firmware_state(&host->runner, card->dpu, expected);
    *ret_inactive = state == FIRMWARE_AWAITS_RESET;
    if (state == FIRMWARE_UNKNOWN && (burned || expected))
        return fail(error, ERROR_UNSUPPORTED,
                    "its NIC firmware cannot be read back; install the vendor's firmware tools, or devlink");

    /* A BMC does not pass on the installer's report that the burn failed. */
    if (*ret_inactive || str_empty(burned) || !card->dpu->firmware || str_equal(burned, card->dpu->firmware))
        return true;
    card->record->dirty = true;
    return fail(error, ERROR_INSTALL_FAILED, "the install left it with NIC firmware %s, not %s", card->dpu->firmware,
                burned);
}

/* Burns the target's NIC firmware if it has one. Says whether that, or the installer's, still waits for a reset. */
static bool configure_firmware(const Host *host, const RoundCard *card, bool *ret_inactive, GError **error)
{
    const CardDriver *driver = dpu_driver(card->dpu);
    if (card->job->install)
        return true;
    if (!card->target->nic_firmware)
        return !(card->job->attempts || card->job->nic_firmware) ||
               check_installed_firmware(host, card, ret_inactive, error);
    g_autofree char *file = cards_firmware_path(host, card->target->nic_firmware, error);
    return file && driver->write_firmware(&host->runner, card->dpu, file, ret_inactive, error);
}

/* A new boot of the host proves no power cycle. Half the card's earlier uptime leaves room for the clock to be set. */
static bool has_stayed_up(const RoundCard *card)
{
    const CardJob *job = card->job;
    return job->reset == RESET_POWER_CYCLE && job->uptime_before &&
           card->dpu->uptime > g_get_real_time() - job->power_cycle_asked + job->uptime_before / 2 + SECOND;
}

/* Writes what differs, and gives the least reset that could load it; RESET_NONE if all is in effect. */
static bool configure(const Host *host, const RoundCard *card, Reset *ret_least, GError **error)
{
    g_auto(SettingsDiff) diff = {0};
    bool firmware_inactive = false;
    if (!configure_firmware(host, card, &firmware_inactive, error) ||
        !dpu_driver(card->dpu)->write_settings(&host->runner, card->dpu, card->target->flavor, &diff, error))
        return false;

    /* A setting that appeared only after the last reset has not had its chance yet. */
    if (card->job->reset && diff.to_set->len && card->job->rewrites++ < MAX_REWRITES)
        card->job->reset = RESET_NONE;
    if (has_stayed_up(card)) {
        if (card->job->rewrites++ >= MAX_REWRITES)
            return fail(error, ERROR_NOT_IN_EFFECT,
                        "it needs a power cycle, and has stayed up through each restart of the host");
        card->job->reset = RESET_WARM_REBOOT;
    }
    diff.wants_power_cycle |= card->target->power_cycle;
    Reset tried = card->job->reset;
    bool wants_power_cycle = card->job->needs_power_cycle || (diff.wants_power_cycle && diff.inactive->len) ||
                             ((card->job->nic_needs_power_cycle || card->target->power_cycle) && firmware_inactive);
    Reset due = wants_power_cycle                           ? RESET_POWER_CYCLE
                : card->job->install && !diff.inactive->len ? RESET_NONE
                                                            : card->record->reset_due;
    *ret_least = MAX(due > tried ? due : RESET_NONE, diff.inactive->len  ? RESET_FIRMWARE
                                                     : firmware_inactive ? RESET_LIVE_PATCH
                                                                         : RESET_NONE);
    if (*ret_least == RESET_NONE)
        return true;
    if (tried == RESET_POWER_CYCLE) {
        g_autofree char *settings = text_join(diff.inactive, " ");
        return fail(error, ERROR_NOT_IN_EFFECT, "%s is still not in effect after a power cycle",
                    diff.inactive->len ? settings : "the NIC firmware");
    }
    /* A reset that did not load it is never tried again. */
    *ret_least = MAX(*ret_least, tried + 1);
    return true;
}

static bool must_switch_mode_first(const RoundCard *card)
{
    CardMode wanted = dpu_driver(card->dpu)->wanted_mode(card->target->flavor);
    return wanted && card->dpu->mode && wanted != card->dpu->mode;
}

/* The coordinator has answered the drain request, so an install through the BMC has either worked or failed. */
static bool fail_as_reported(const Cards *cards, const char *serial, GError **error)
{
    const InstallReport *report = table_get(cards->target->installed, serial);
    const GError *cause = report ? report->error : NULL;
    return fail(error, cause ? error_code(cause) : ERROR_INTERRUPTED, "card %s: %s", serial,
                cause ? cause->message : "the coordinator did not install it");
}

static bool install_due(const Round *round, bool *ret_installed, GError **error)
{
    g_autoptr(GPtrArray) serials = g_ptr_array_new();
    ARRAY_FOREACH (const RoundCard, card, round->members) {
        bool due = card->job->install || card->job->error;
        if (card->job->switches_mode_first && must_switch_mode_first(card))
            continue;
        if (card->job->switches_mode_first) {
            card->record->stopped = false; /* only a power cycle changes the mode, and that has started it */
            return fail(error, ERROR_INTERRUPTED, "card %s is now in DPU mode, and is installed next", card->serial);
        }
        if (due && card->target->interface == INSTALL_THROUGH_BMC)
            return fail_as_reported(round->cards, card->serial, error);
        if (!due || must_switch_mode_first(card))
            continue;
        card->job->reset = RESET_NONE;
        g_ptr_array_add(serials, card->serial);
    }
    *ret_installed = serials->len;
    return !serials->len || cards_install(round->cards, serials, error);
}

/* All is in effect on the card, so any reset that stopped its system has also started it. */
static bool finish(const Cards *cards, const RoundCard *card, GError **error)
{
    card->record->reset_due = RESET_NONE;
    card->record->stopped &= card->job->reset < RESET_WARM_REBOOT;
    if (!cards_start_system(cards, card->serial, error) || !cards_await_links(cards, card->serial, error)) {
        cards->journal->transaction.broken = true;
        return false;
    }
    const AssignedCard *assigned = table_get(cards->target->cards, card->serial);
    card->job->phase = CARD_JOB_READY;
    cards_settle(card->record, assigned->name, card->target, card->dpu);
    return true;
}

/* Chooses each card's reset, and gives the strongest. */
static bool choose_resets(const Round *round, Reset *ret_strongest, GError **error)
{
    const Cards *cards = round->cards;
    *ret_strongest = RESET_NONE;
    ARRAY_FOREACH (RoundCard, card, round->members) {
        Reset least = RESET_NONE;
        if (card->job->phase == CARD_JOB_READY)
            continue;
        if (!cards_bind_ports(cards, card->serial, error))
            return false;
        /* Until it is settled again, the card has no target in full. */
        g_clear_pointer(&card->record->target, g_free);
        if (!configure(cards->host, card, &least, error))
            return fail_prefix(error, "card %s: ", card->serial);
        if (least == RESET_NONE && card->job->install)
            return fail(error, ERROR_NOT_IN_EFFECT, "card %s is still in %s mode, though its settings say otherwise",
                        card->serial, card_mode_name(card->dpu->mode));
        if (least == RESET_NONE)
            continue;
        /* The next reset may be a power cycle that waits for a person, and the card must work meanwhile. */
        g_autoptr(GError) problem = NULL;
        if (!cards_start_system(cards, card->serial, &problem))
            log_failure((LogFields){.dpu = card->serial}, problem);
        card->reset = dpu_driver(card->dpu)->choose_reset(&cards->host->runner, card->dpu, least);
        *ret_strongest = MAX(*ret_strongest, card->reset);
    }
    return true;
}

/* Links are read only after the last reset of any card, since one of the host takes them all down. */
static bool finish_all(const Round *round, GError **error)
{
    ARRAY_FOREACH (const RoundCard, card, round->members)
        if (card->job->phase != CARD_JOB_READY && !finish(round->cards, card, error))
            return false;
    return true;
}

static bool reset_cards(const Round *round, GError **error)
{
    const Cards *cards = round->cards;
    ARRAY_FOREACH (const RoundCard, card, round->members) {
        if (!card->reset)
            continue;
        /* If it fails, the next round takes a stronger one. For what cannot be read back, only the record says so. */
        Reset due = card->record->reset_due;
        card->record->reset_due = due ? MAX(due, card->reset + 1) : RESET_NONE;
        if (!journal_save(cards->host->root, cards->journal, error))
            return false;
        log_write(LOG_INFO, (LogFields){.dpu = card->serial}, "Card %s: %s.", card->serial, RESET_NAMES[card->reset]);
        g_autoptr(GError) refusal = NULL;
        if (dpu_driver(card->dpu)->reset(&cards->host->runner, card->dpu, card->reset, &refusal))
            card->record->reset_due = due;
        else
            log_write(LOG_WARNING, (LogFields){.dpu = card->serial}, "Card %s: %s", card->serial, refusal->message);
    }
    return true;
}

/* The plan relied on a reset that the card offered, but a stronger one is needed. The next plan asks for a drain. */
static bool ask_for_drain(const Round *round, GError **error)
{
    const char *serial = NULL;
    ARRAY_FOREACH (const RoundCard, card, round->members) {
        if (card->reset < RESET_WARM_REBOOT)
            continue;
        card->record->reset_due = card->reset;
        serial = card->serial;
    }
    return fail(error, ERROR_INTERRUPTED, "card %s turns out to need a reset of the host, so the host is drained first",
                serial);
}

bool cards_advance(const Cards *cards, Reset *ret_reset, GError **error)
{
    for (;;) {
        g_auto(Round) round = {0};
        bool installed = false;
        if (!round_start(&round, cards, error) || !await_cards(&round, error) ||
            !install_due(&round, &installed, error))
            return false;
        if (installed)
            continue;
        if (!choose_resets(&round, ret_reset, error))
            return false;

        /* One reset of the host serves every card. */
        bool of_host = *ret_reset >= RESET_WARM_REBOOT;
        if (of_host && !cards->journal->transaction.drained)
            return ask_for_drain(&round, error);
        ARRAY_FOREACH (const RoundCard, card, round.members) {
            if (!card->reset)
                continue;
            card->job->reset = of_host ? *ret_reset : card->reset;
            card->job->phase = CARD_JOB_ACTIVATING;
            card->job->power_cycle_asked = g_get_real_time();
            card->job->uptime_before = card->dpu->uptime;
        }
        if (of_host || *ret_reset == RESET_NONE)
            return of_host || finish_all(&round, error);
        if (!reset_cards(&round, error))
            return false;
    }
}

bool cards_reset_host(const Cards *cards, Reset reset, GError **error)
{
    const Runner *runner = &cards->host->runner;
    g_auto(Round) round = {0};
    if (!round_start(&round, cards, error))
        return false;
    const Dpu *any = NULL;
    ARRAY_FOREACH (const RoundCard, card, round.members) {
        if (!card->dpu || card->job->reset != reset || card->job->phase == CARD_JOB_READY)
            continue;
        any = card->dpu;
        card->record->stopped = true;
        if (!journal_save(cards->host->root, cards->journal, error))
            return false;
        /* A power cycle goes ahead regardless; the shutdown only spares the card's file systems. */
        g_autoptr(GError) problem = NULL;
        if (!dpu_driver(card->dpu)->shut_down(runner, card->dpu, cards_patience(cards->host), &problem) &&
            reset == RESET_WARM_REBOOT)
            return fail(error, error_code(problem), "card %s did not shut down: %s", card->serial, problem->message);
    }

    /* Neither is an orderly shutdown of the host. */
    if (!cards->host->root->offline)
        sync();
    if (reset == RESET_POWER_CYCLE)
        return host_run(cards->host, STRV(TOOL_POWER_CYCLE), 10 * MINUTE, NULL, error);
    return any ? dpu_driver(any)->reset(runner, any, reset, error)
               : fail(error, ERROR_CARD_MISSING, "the cards are gone from the PCI bus");
}
