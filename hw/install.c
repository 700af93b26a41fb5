/* SPDX-License-Identifier: Apache-2.0 */
#include "hw/install.h"

#include "common/util/channel.h"

const char *const CARD_JOB_PHASE_NAMES[] = {"Pending",  "Starting",   "Resetting",  "Pushing", "Installing",
                                            "Missing",  "Booting",    "Settling",   "Failed",  "Installed",
                                            "Restored", "Activating", "Connecting", "Ready",   NULL};

static const RecordField result_fields[] = {
    RECORD_FIELD(InstallResult, nic_firmware, "nicFirmware", STRING),
    RECORD_FIELD(InstallResult, nic_needs_power_cycle, "nicNeedsPowerCycle", BOOL),
    RECORD_FIELD(InstallResult, notices, "notices", STRINGS),
    RECORD_FIELD(InstallResult, needs_power_cycle, "needsPowerCycle", BOOL),
    {0},
};
static const RecordType INSTALL_RESULT_RECORD = {sizeof(InstallResult), result_fields};

static const RecordField event_fields[] = {
    RECORD_FIELD(InstallEvent, phase, "phase", ENUM, CARD_JOB_PHASE_NAMES),
    RECORD_FIELD(InstallEvent, percent, "percent", INT),
    RECORD_FIELD(InstallEvent, log_line, "log", STRING),
    RECORD_FIELD(InstallEvent, result, "result", OPTIONAL, &INSTALL_RESULT_RECORD),
    {0},
};
const RecordType INSTALL_EVENT_RECORD = {sizeof(InstallEvent), event_fields};

static const RecordField versions_fields[] = {
    RECORD_FIELD(BmcVersions, firmware, "firmware", STRING),
    RECORD_FIELD(BmcVersions, system, "system", STRING),
    RECORD_FIELD(BmcVersions, generation, "generation", INT),
    {0},
};
const RecordType BMC_VERSIONS_RECORD = {sizeof(BmcVersions), versions_fields};

void install_send_event(int channel, InstallEvent event)
{
    channel_send(channel, record_to_json(&INSTALL_EVENT_RECORD, &event));
}

enum {
    TRIES_AT_TARGET = 3
};

bool install_try_is_fallback(int64_t number)
{
    return number > TRIES_AT_TARGET;
}

/* Whether another try can help. Never after a refusal, and repeating a wrong password locks the BMC's account. */
static bool is_retryable(const GError *failure)
{
    ErrorCode code = failure ? error_code(failure) : ERROR_INTERRUPTED;
    return error_code_class(code) == ERROR_CLASS_TRANSIENT || code == ERROR_INSTALL_FAILED ||
           code == ERROR_INSTALL_TIMEOUT || code == ERROR_DIGEST_MISMATCH;
}

bool install_may_try_again(InstallTries tries)
{
    /* A try begins with a reset. */
    if (tries.may_be_at_work || !is_retryable(tries.failure) || install_try_is_fallback(tries.count))
        return false;
    return !install_try_is_fallback(tries.count + 1) || (tries.touched && tries.has_last_good);
}
