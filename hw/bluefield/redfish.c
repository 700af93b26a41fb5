/* SPDX-License-Identifier: Apache-2.0 */
#include "hw/bluefield/redfish.h"

#include "common/util/text.h"
#include "hw/bluefield/bfb.h"
#include "hw/bluefield/flavor.h"
#include "hw/bluefield/redfish_privilege.h"
#include "hw/bluefield/settings.h"

/* Each change of state counts as progress, so without a limit a card that keeps restarting would never time out. */
enum {
    MAX_STATE_CHANGES = 40
};

typedef struct {
    BmcCard card;
    const BmcInstall *install;
    BmcOutcome *outcome;
    const char *wanted_firmware; /* the BSP version that the install should leave; NULL if that is not known */
    bool seen_down;
    bool seen_installer;
    unsigned state_changes;
} Try;

static void try_done(Try *try)
{
    bmc_card_done(&try->card);
}
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Try, try_done)

static BmcVersions *read_versions(BmcCard *card, GError **error)
{
    g_autoptr(BmcVersions) versions = record_new(&BMC_VERSIONS_RECORD);
    versions->generation = card->generation;
    versions->firmware = bmc_card_read_version(card, "DPU_BSP", error);
    versions->system = versions->firmware ? bmc_card_read_version(card, "DPU_OS", error) : NULL;
    return versions->system ? g_steal_pointer(&versions) : NULL;
}

/* A host checks the image too, but under zero trust that counts for nothing. */
static bool check_for_zero_trust(BmcCard *card, const DpuTarget *target, GError **error)
{
    if (!flavor_is_zero_trust(target->flavor))
        return true;
    g_autofree char *psid = bmc_card_read_version(card, "DPU_BOARD", error);
    return psid && bfb_check_chip(target->image, card->generation, error) && flavor_check_applies(target, error) &&
           flavor_check_harmless(target, psid, error) && privilege_check_restrictable(card, error);
}

BmcVersions *redfish_check(const BmcInstall *install, GError **error)
{
    g_auto(BmcCard) card = bmc_card_new(install);
    return bmc_card_identify(&card, error) && bmc_card_read_mode(&card, error) &&
                   check_for_zero_trust(&card, install->target, error)
               ? read_versions(&card, error)
               : NULL;
}

static bool check_version(BmcCard *card, const char *entry, const char *what, const char *wanted, GError **error)
{
    if (str_empty(wanted))
        return true;
    g_autofree char *shown = bmc_card_read_version(card, entry, error);
    return shown && (str_equal(shown, wanted) || fail(error, ERROR_NOT_IN_EFFECT, "its %s is %s, not %s", what,
                                                      *shown ? shown : "unknown", wanted));
}

/* Firmware of the BMC's own board, which the installer writes if it can log in there. */
typedef struct {
    Component component;
    const char *name;
    const char *entry;
    const char *update_variable;
    const char *restart_variable;
} BoardFirmware;

static const BoardFirmware BMC_FIRMWARE = {COMPONENT_BMC, "BMC firmware", "BMC_Firmware", "UPDATE_BMC_FW",
                                           "BMC_REBOOT"};
static const BoardFirmware CEC_FIRMWARE = {COMPONENT_ROOT_OF_TRUST, "CEC firmware", "Bluefield_FW_ERoT",
                                           "UPDATE_CEC_FW", "CEC_REBOOT"};

/* The BMC says "BF-24.10-10" and "00.02.0182.0000_n02" where a bundle says "24.10-10" and "00.02.0182.0000". */
static char *plain_version(const char *version)
{
    const char *start = version + strcspn(version, G_CSET_DIGITS);
    return g_strdelimit(g_strndup(start, strcspn(start, "_n")), "-", '.');
}

static bool check_board_firmware(BmcCard *card, const BoardFirmware *firmware, GError **error)
{
    const DpuTarget *target = card->redfish.install->target;
    const char *wanted = bfb_version(target->image, card->generation, firmware->component);
    g_autofree char *password = flavor_variable(target->flavor, "BMC_PASSWORD");
    if (!wanted || str_empty(password) || !flavor_says_yes(target->flavor, firmware->update_variable, true) ||
        !flavor_says_yes(target->flavor, firmware->restart_variable, true))
        return true;
    g_autofree char *shown = bmc_card_read_version(card, firmware->entry, error);
    g_autofree char *plain_shown = plain_version(shown ?: "");
    g_autofree char *plain_wanted = plain_version(wanted);
    return shown && (str_equal(plain_shown, plain_wanted) || fail(error, ERROR_NOT_IN_EFFECT, "its %s is %s, not %s",
                                                                  firmware->name, *shown ? shown : "unknown", wanted));
}

static bool check_secure_boot(BmcCard *card, Json *wanted, GError **error)
{
    bool enabled = false;
    return !wanted || (bmc_card_read_secure_boot(card, &enabled, error) &&
                       (enabled == json_as_bool(wanted) ||
                        fail(error, ERROR_NOT_IN_EFFECT, "its Secure Boot is %s", enabled ? "on" : "off")));
}

bool redfish_read_back(const BmcInstall *install, GError **error)
{
    g_auto(BmcCard) card = bmc_card_new(install);
    const DpuTarget *target = install->target;
    /* A trusted host reads its NIC firmware back itself, and may burn another than the bundle's. */
    bool zero_trust = flavor_is_zero_trust(target->flavor);
    return bmc_card_identify(&card, error) && bmc_card_read_mode(&card, error) &&
           (!zero_trust || privilege_check_restricted(&card, error)) && bmc_card_read_state(&card, error) &&
           (card.state == BOOT_RESTING ||
            fail(error, ERROR_NOT_IN_EFFECT, "its system is not up: its boot state is %s", card.last_state)) &&
           check_version(&card, "DPU_BSP", "BSP", install->before->firmware, error) &&
           check_version(&card, "DPU_OS", "system", card.runs_no_system ? NULL : install->before->system, error) &&
           (!zero_trust ||
            check_version(&card, "DPU_NIC", "NIC firmware", flavor_bundled_firmware(target, card.generation), error)) &&
           check_board_firmware(&card, &BMC_FIRMWARE, error) && check_board_firmware(&card, &CEC_FIRMWARE, error) &&
           check_secure_boot(&card, json_at(target->flavor, FLAVOR_SECURE_BOOT), error);
}

static bool watch_state(Try *try, GError **error)
{
    BootState before = try->card.state;
    if (!bmc_card_read_state(&try->card, error))
        return false;
    try->seen_down |= try->card.state != BOOT_RESTING;
    try->seen_installer |=
        try->card.state == BOOT_BUSY && !g_strv_contains(STRV("unknown", "Invalid"), try->card.last_state);
    try->state_changes += try->card.state != before;
    return try->state_changes <= MAX_STATE_CHANGES || try->card.state == BOOT_BUSY ||
           fail(error, ERROR_INSTALL_FAILED, "the card keeps restarting");
}

/* The installer may be an earlier try's, or someone else's. After their transfer, the card is still in its firmware. */
static bool await_idle(Try *try, bool after_transfer, GError **error)
{
    g_autoptr(GError) end = NULL;
    redfish_note_progress(&try->card.redfish);
    do {
        if (!bmc_card_read_state(&try->card, error))
            return false;
        if (after_transfer ? try->card.state == BOOT_RESTING && try->seen_down
                           : try->card.state != BOOT_BUSY || try->install->may_reset)
            return true;
        try->seen_down |= try->card.state == BOOT_BUSY;
    } while (redfish_pause(&try->card.redfish, INT64_MAX, "the card is starting a system, or an installer", &end));
    return (error_code(end) == ERROR_INSTALL_TIMEOUT && try->card.state != BOOT_BUSY) || fail_with(error, &end);
}

/* A BMC that restarts forgets its task, so a task that is gone says nothing about the install. */
static bool follow_task(Try *try, const char *id, GError **error)
{
    g_autofree char *path = g_strconcat("TaskService/Tasks/", id, NULL);
    int64_t percent = 0;
    do {
        g_autoptr(GError) problem = NULL;
        g_autoptr(Json) task = watch_state(try, &problem) ? redfish_get(&try->card.redfish, path, &problem) : NULL;
        const char *state = json_string_at(task, "TaskState") ?: "";
        if (!task)
            return error_code(problem) == ERROR_NOT_FOUND || fail_with(error, &problem);
        if (str_equal(state, "Completed") && !str_equal(json_string_at(task, "TaskStatus"), "Critical"))
            return true;
        if (!g_strv_contains(STRV("New", "Starting", "Pending", "Running"), state)) {
            const char *last = "";
            JSON_FOREACH (message, json_at(task, "Messages"))
                last = json_string_at(message, "Message") ?: last;
            return fail(error, ERROR_INSTALL_FAILED, "the BMC's task ended as \"%.32s\": %.300s", state, last);
        }
        if (json_int_at(task, "PercentComplete") > percent)
            redfish_note_progress(&try->card.redfish);
        percent = MAX(percent, json_int_at(task, "PercentComplete"));
    } while (redfish_pause(&try->card.redfish, INT64_MAX, "the BMC is still fetching the image", error));
    return false;
}

static bool transfer(Try *try, const char *uri, GError **error)
{
    for (;;) {
        g_autoptr(GError) problem = NULL;
        Json *body = json_of("TransferProtocol", json_text("HTTP"), "ImageURI", json_text(uri), "Targets",
                             json_list_of(json_text("redfish/v1/UpdateService/FirmwareInventory/DPU_OS")));
        g_autoptr(Json) task = redfish_request(&try->card.redfish, "POST",
                                               "UpdateService/Actions/UpdateService.SimpleUpdate", body, &problem);
        try->seen_down = false;
        if (problem && error_code(problem) == ERROR_BUSY) {
            if (!await_idle(try, true, error))
                return false;
            continue;
        }
        /* Without an answer, the BMC may have taken the request all the same. So it is not sent again. */
        if (problem && error_code(problem) != ERROR_BMC_UNREACHABLE)
            return fail_with(error, &problem);
        try->outcome->submitted = true;
        redfish_note_progress(&try->card.redfish);
        return !text_is_word(json_string_at(task, "Id"), "-_", 64) ||
               follow_task(try, json_string_at(task, "Id"), error);
    }
}

static bool writes_system(const Try *try)
{
    return flavor_installs_system(try->install->target) && !try->card.runs_no_system;
}

/* A BMC passes on no log, so only the card's own word shows that what no host can read back was applied. */
static bool must_report(const Try *try)
{
    Json *flavor = try->install->target->flavor;
    g_autofree char *arm_settings = settings_describe_arm_side(flavor);
    return flavor_installs_settings(flavor) || (writes_system(try) && flavor_changes_system(flavor)) ||
           (*arm_settings && !try->card.runs_no_system);
}

/* A failed install boots what the card had. Where that has the same versions, only the card's own word tells them
 * apart. */
static bool needs_report(const Try *try)
{
    const BmcInstall *install = try->install;
    return install->target->image->has_installer &&
           (must_report(try) || !try->wanted_firmware || str_empty(install->before->firmware) ||
            str_equal(try->wanted_firmware, install->before->firmware));
}

/* NULL if the card, which is at rest, is proved to run the target. */
static char *find_doubt(const Try *try, const BmcVersions *now)
{
    const BmcInstall *install = try->install;
    const BmcVersions *before = install->before;
    if (try->wanted_firmware && !str_equal(now->firmware, try->wanted_firmware))
        return g_strdup_printf("the card runs BSP %s, not %s", *now->firmware ? now->firmware : "unknown",
                               try->wanted_firmware);

    bool new_firmware = !str_empty(before->firmware) && *now->firmware && !str_equal(now->firmware, before->firmware);
    bool reported = install->cannot_report ? try->seen_down : install->has_reported(install->userdata);
    if (must_report(try) && install->target->image->has_installer && !reported)
        return g_strdup("the card has not reported to the coordinator's --image-address; it cannot reach that, or "
                        "the flavor's nvconfig or files could not be applied");
    if (!install->target->image->has_installer)
        return new_firmware || try->seen_down ? NULL : g_strdup("the card has not been seen to restart");
    if (!writes_system(try) && !new_firmware && !reported)
        return g_strdup("the card shows the same BSP as before, and its installer has not reported to the "
                        "coordinator's --image-address; it failed, or cannot reach that");
    /* The installer reports before it ends, so a boot state that is stale must not pass for its end. */
    if (!writes_system(try))
        return new_firmware || try->seen_installer ? NULL : g_strdup("the card has not been seen to run its installer");
    bool named = !str_empty(before->system) && *now->system;
    if ((named ? !str_equal(now->system, before->system) : new_firmware) || reported)
        return NULL;
    return g_strdup_printf("the card shows the same system as before, %s%s", now->system,
                           needs_report(try) ? ", and no new one has reported to the coordinator's --image-address"
                                             : "");
}

static bool await_new_system(Try *try, GError **error)
{
    g_autofree char *doubt = NULL;
    g_autoptr(GError) end = NULL;
    redfish_note_progress(&try->card.redfish);
    do {
        if (!watch_state(try, error))
            return false;
        str_take(&doubt, g_strdup_printf("the card's boot state is %s", try->card.last_state));
        if (try->card.state != BOOT_RESTING)
            continue;
        g_autoptr(BmcVersions) now = read_versions(&try->card, error);
        if (!now)
            return false;
        str_take(&doubt, find_doubt(try, now));
        if (!doubt) {
            try->outcome->installed = g_steal_pointer(&now);
            return true;
        }
    } while (redfish_pause(&try->card.redfish, INT64_MAX, doubt, &end));

    /* It has been quiet for so long, outside any kernel's start, that no installer runs. */
    if (error_code(end) == ERROR_INSTALL_TIMEOUT && try->card.state != BOOT_BUSY)
        return fail(error, ERROR_INSTALL_FAILED, "%s", doubt);
    return fail_with(error, &end);
}

/* An older CEC takes its firmware only at a power cycle, and nothing shows whether it holds any. */
static bool check_board(Try *try, GError **error)
{
    g_autoptr(GError) problem = NULL;
    bool bmc_is_right = check_board_firmware(&try->card, &BMC_FIRMWARE, &problem);
    if (bmc_is_right && check_board_firmware(&try->card, &CEC_FIRMWARE, &problem))
        return true;
    if (error_code(problem) != ERROR_NOT_IN_EFFECT)
        return fail_with(error, &problem);
    try->outcome->needs_power_cycle = bmc_is_right;
    return bmc_is_right ||
           fail(error, ERROR_NOT_IN_EFFECT, "%s; check the flavor's BMC_USER and BMC_PASSWORD", problem->message);
}

static bool start(Try *try, GError **error)
{
    const BmcInstall *install = try->install;
    Json *secure_boot = json_at(install->target->flavor, FLAVOR_SECURE_BOOT);
    if (!await_idle(try, false, error) || !bmc_card_power_on(&try->card, error) ||
        !bmc_card_take_rshim(&try->card, install->target->takes_device || flavor_is_zero_trust(install->target->flavor),
                             error) ||
        (flavor_is_zero_trust(install->target->flavor) && !privilege_restrict(&try->card, error)) ||
        (secure_boot && !bmc_card_set_secure_boot(&try->card, json_as_bool(secure_boot), error)))
        return false;

    BfcfgReport report = {install->report_url, .by_installer = !writes_system(try)};
    g_autoptr(GBytes) bfcfg =
        bfcfg_render(install->target->flavor, install->target->image, needs_report(try) ? &report : NULL);
    g_autofree char *uri = install->serve_image(bfcfg, install->userdata, error);
    return uri && transfer(try, uri, error);
}

bool redfish_install(const BmcInstall *install, BmcOutcome *ret_outcome, GError **error)
{
    const DpuTarget *target = install->target;
    g_auto(Try) try = {.card = bmc_card_new(install), .install = install, .outcome = ret_outcome};
    if (flavor_says_yes(target->flavor, "UPDATE_ATF_UEFI", true))
        try.wanted_firmware = bfb_version(target->image, install->model->generation, COMPONENT_SYSTEM);
    ret_outcome->submitted = install->resume;

    /* An install may have restarted the BMC, so one that is resumed waits for it. */
    g_autoptr(GError) failure = NULL;
    if ((install->resume || bmc_card_identify(&try.card, &failure)) && bmc_card_read_mode(&try.card, &failure) &&
        (install->resume || start(&try, &failure)) && await_new_system(&try, &failure))
        return check_board(&try, error);
    ret_outcome->may_be_at_work =
        try.card.state == BOOT_BUSY || (ret_outcome->submitted && error_code(failure) != ERROR_INSTALL_FAILED);
    return fail_with(error, &failure);
}
