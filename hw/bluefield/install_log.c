/* SPDX-License-Identifier: Apache-2.0 */
#include "hw/bluefield/install_log.h"

#include "common/util/text.h"
#include "hw/bluefield/flavor.h"

enum {
    MAX_RESTARTS = 5,
    MAX_NOTICES = 8
};

/* A line is "LEVEL[MODULE]: text". The installer, its hooks and the card's system log as MISC. */
typedef struct {
    const char *whole;
    const char *text;
    bool from_firmware;
    bool is_error;
} Line;

typedef enum {
    MEANS_NOTHING,
    MEANS_NOTICE,
    MEANS_FAILURE,
    MEANS_LOGIN_REFUSED,
    MEANS_NO_NIC_FIRMWARE,
    MEANS_NIC_POWER_CYCLE,
    MEANS_CEC_POWER_CYCLE
} Meaning;

#define BMC_STEPS                                                                                                      \
    {                                                                                                                  \
        "BMC_PASSWORD", "UPDATE_BMC_FW", "UPDATE_CEC_FW"                                                               \
    }

/* The installer goes on after each of these. The first row that matches counts, and any other ERR is a failure. */
static const struct {
    const char *pattern;
    Meaning meaning;
    const char *asked_by[4]; /* a notice is a failure if the flavor sets one of these, to anything but "no" */
} meanings[] = {
    {"Failed to add * boot entry. Retrying...", MEANS_NOTHING},
    {"NIC firmware update failed", MEANS_FAILURE},
    {"Failed to update ??C firmware", MEANS_FAILURE},
    {"Invalid bf.cfg", MEANS_FAILURE},
    {"Failed to change BMC * password*", MEANS_LOGIN_REFUSED},
    {"NIC Firmware files were not found", MEANS_NO_NIC_FIRMWARE},
    {"NIC Firmware reset *Host power cycle is required", MEANS_NIC_POWER_CYCLE},
    {"Live Patch NIC Firmware reset failed*", MEANS_NOTHING},
    {"CEC firmware was updated *Host power cycle is required", MEANS_CEC_POWER_CYCLE},
    {"Failed to reset CEC", MEANS_NOTHING},
    {"BMC firmware was updated *BMC restart is required", MEANS_NOTICE},
    {"DPU Golden Image installation failed", MEANS_NOTICE, {"UPDATE_DPU_GOLDEN_IMAGE"}},
    {"Failed to update DPU Golden Image", MEANS_NOTICE, {"UPDATE_DPU_GOLDEN_IMAGE"}},
    {"NIC firmware Golden Image installed failed", MEANS_NOTICE, {"UPDATE_NIC_FW_GOLDEN_IMAGE"}},
    {"Failed to update NIC firmware Golden Image", MEANS_NOTICE, {"UPDATE_NIC_FW_GOLDEN_IMAGE"}},
    {"Failed to upload certificates", MEANS_NOTICE, {"UPDATE_CERTIFICATES"}},
    {"Failed to install BMC config image", MEANS_NOTICE},
    {"Failed to create bf.cfg.bin", MEANS_NOTICE},
    {"Failed to create capsule*", MEANS_NOTICE},
    {"Failed to create BFB*", MEANS_NOTICE},
    {"Failed to access BMC", MEANS_NOTICE, BMC_STEPS},
    {"Failed to get BMC token*", MEANS_NOTICE, BMC_STEPS},
    {"Failed to create VLAN*", MEANS_NOTICE, BMC_STEPS},
    {"Failed to bring UP *", MEANS_NOTICE, BMC_STEPS},
    {"BMC HTTPS/Redfish not ready *", MEANS_NOTICE, BMC_STEPS},
};

static Line parse_line(const char *whole)
{
    const char *module = whole + strspn(whole, G_CSET_A_2_Z);
    const char *end = *module == '[' ? strstr(module, "]: ") : NULL;
    const char *text = end ? end + strlen("]: ") : whole;
    return (Line){whole, text + strspn(text, " "), end && !g_str_has_prefix(module, "[MISC]"),
                  g_str_has_prefix(whole, "ERR[")};
}

/* A hook may log any text, so only a line from the firmware counts as a crash. */
static bool is_crash(Line line)
{
    STRV_FOREACH (start, STRV("PANIC(", "Exception(", "ASSERT["))
        if (g_str_has_prefix(line.whole, start))
            return true;
    return line.from_firmware && (strcasestr(line.text, "CRITICAL ERROR") || strstr(line.text, "ATX missing"));
}

static bool is_boot_start(Line line)
{
    return g_str_has_suffix(line.whole, "[BL2]: start");
}

static bool is_system_up(Line line)
{
    return g_ascii_strcasecmp(line.text, "Linux up") == 0 || g_ascii_strcasecmp(line.text, "DPU is ready") == 0;
}

static bool is_nic_mode_up(Line line)
{
    return g_ascii_strcasecmp(line.text, "In Enhanced NIC mode") == 0;
}

/* Another reader, or the installer itself, may have emptied the log of all that came before. */
static bool is_installer_step(Line line)
{
    STRV_FOREACH (pattern,
                  STRV("Found bf.cfg", "Erasing * drive*", "* installation started", "Installing *OS image",
                       "Running * from bf.cfg", "* installation completed", "Re*ing BMC*", "Rshim log cleared",
                       "Updating *firmware*", "Updating * Golden Image", "Updating certificates", "Rebooting CEC*",
                       "*firmware was updated to*", "NIC firmware update done*", "Running NIC Firmware reset"))
        if (!line.from_firmware && g_pattern_match_simple(pattern, line.text))
            return true;
    return false;
}

static void note_failure(InstallLog *log, const char *what, Line line)
{
    log->failure = log->failure ?: g_strdup_printf("%s \"%s\"", what, line.whole);
}

static void note_notice(InstallLog *log, Line line)
{
    log->notices = log->notices ?: array_new(g_free);
    if (log->notices->len < MAX_NOTICES)
        g_ptr_array_add(log->notices, g_strdup(line.whole));
}

static bool is_asked_for(const InstallLog *log, const char *const *variables)
{
    STRV_FOREACH (variable, variables) {
        g_autofree char *value = flavor_variable(log->flavor, variable);
        if (!str_empty(value) && !str_equal(value, "no"))
            return true;
    }
    return false;
}

static Meaning meaning_of(const InstallLog *log, Line line)
{
    for (size_t i = 0; i < G_N_ELEMENTS(meanings); i++)
        if (g_pattern_match_simple(meanings[i].pattern, line.text))
            return is_asked_for(log, meanings[i].asked_by) ? MEANS_FAILURE : meanings[i].meaning;
    return line.is_error ? MEANS_FAILURE : MEANS_NOTHING;
}

static void read_installer_line(InstallLog *log, Line line)
{
    static const char burned[] = "NIC firmware update done";
    const char *version = g_str_has_prefix(line.text, burned) ? line.text + strlen(burned) : NULL;
    if (version) {
        version += strspn(version, ": ");
        str_take(&log->nic_firmware, g_strdup(text_is_word(version, ".", 32) ? version : ""));
    }
    log->at_work |= log->from_stream;
    /* Before DOCA 2.6 no line says that the system is complete. An installer that skips it logs neither. */
    log->wrote_system |=
        g_str_has_suffix(line.text, " installation started") || g_str_has_suffix(line.text, " installation completed");
    log->finished |= str_equal(line.text, "Installation finished");

    Meaning meaning = meaning_of(log, line);
    if (meaning == MEANS_NO_NIC_FIRMWARE)
        meaning = flavor_says_yes(log->flavor, "WITH_NIC_FW_UPDATE", log->brings_nic_firmware) ? MEANS_FAILURE
                                                                                               : MEANS_NOTHING;
    if (meaning == MEANS_CEC_POWER_CYCLE && !flavor_says_yes(log->flavor, "CEC_REBOOT", true))
        meaning = MEANS_NOTICE;
    log->nic_needs_power_cycle |= meaning == MEANS_NIC_POWER_CYCLE;
    log->cec_needs_power_cycle |= meaning == MEANS_CEC_POWER_CYCLE;
    if (meaning == MEANS_NOTICE)
        note_notice(log, line);
    log->login_refused |= meaning == MEANS_LOGIN_REFUSED ||
                          (meaning == MEANS_FAILURE && g_str_has_prefix(line.text, "Failed to get BMC token"));
    if (meaning == MEANS_FAILURE || meaning == MEANS_LOGIN_REFUSED)
        note_failure(log, "the card logged", line);
}

/* LINE shows that no installer runs any more. */
static void note_end(InstallLog *log, Line line)
{
    bool flat = log->nic_mode && !log->has_installer;
    if (!log->finished && !flat)
        note_failure(log, "the install did not finish, or the log overflowed; the card went on with", line);
    else if (log->writes_system && !log->wrote_system)
        log->failure = log->failure ?: g_strdup("the installer finished, and did not write the operating system");
    log->finished |= flat;
    log->at_work = false;
    log->ended = true;
}

void install_log_feed(InstallLog *log, const char *whole)
{
    Line line = parse_line(whole);
    /* What came before belongs to an earlier boot. */
    bool from_stream = str_equal(line.text, "boot mode (rshim)");
    bool installer = log->before_push ? is_installer_step(line) : g_str_has_suffix(line.text, " installation started");
    if (from_stream || (installer && !log->at_work)) {
        install_log_done(log);
        log->from_stream = true;
        log->stream_is_certain = from_stream;
    }
    /* A kernel that came with the stream is an installer's, which may write the boot firmware before it says a word. */
    log->at_work |=
        log->stream_is_certain && !log->ended && line.from_firmware && str_equal(line.text, "exit Boot Service");

    if (is_crash(line) || str_equal(whole, "ERR[MISC]: Installation failed")) {
        /* The line before "Installation failed" gives its reason. */
        if (log->failure && !log->ended)
            str_take(&log->failure, g_strdup_printf("%s, and then \"%s\"", log->failure, whole));
        note_failure(log, "the card logged", line);
        note_end(log, line);
    } else if (is_nic_mode_up(line)) {
        if (!log->nic_mode && !log->either_mode && !log->finished)
            note_failure(log, "the card, taken to be in DPU mode, logged", line);
        note_end(log, line);
        log->booted = log->ready = true;
    } else if (is_system_up(line)) {
        if (log->nic_mode)
            return;
        note_end(log, line);
        log->booted = true;
        log->ready |= g_ascii_strcasecmp(line.text, "DPU is ready") == 0;
    } else if (str_equal(line.text, "boot mode (emmc)") || (is_boot_start(line) && (log->at_work || log->finished))) {
        /* A first boot may restart. The new one has to prove itself again. */
        note_end(log, line);
        log->booted = log->ready = false;
        if (is_boot_start(line) && ++log->restarts > MAX_RESTARTS)
            note_failure(log, "the new system keeps restarting, with", line);
    } else if (is_boot_start(line)) {
        log->from_stream = !log->ended;
    } else if (!line.from_firmware && !log->ended) {
        read_installer_line(log, line);
    }
    log->failure_is_final = log->failure && log->ended;
}

void install_log_done(InstallLog *log)
{
    g_free(log->nic_firmware);
    g_free(log->failure);
    g_clear_pointer(&log->notices, g_ptr_array_unref);
    *log =
        (InstallLog){log->nic_mode, log->either_mode, log->has_installer, log->writes_system, log->brings_nic_firmware,
                     log->flavor,   log->before_push};
}

ArmState install_log_arm_state(const GPtrArray *lines)
{
    ArmState state = ARM_UNKNOWN;
    ARRAY_FOREACH (const char, whole, lines) {
        Line line = parse_line(whole);
        state = str_equal(line.text, "System Off")           ? ARM_OFF
                : is_boot_start(line)                        ? ARM_BOOTING
                : is_system_up(line) || is_nic_mode_up(line) ? ARM_UP
                                                             : state;
    }
    return state;
}
