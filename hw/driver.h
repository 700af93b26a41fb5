/* SPDX-License-Identifier: Apache-2.0 */
/* All that Refit asks of a family of cards. A new family is one CardDriver, and its rows in models.c. */
#pragma once

#include "common/util/runner.h"
#include "hw/dpu.h"
#include "hw/install.h"

/* What loads new firmware or settings, from the least disruptive to the most. */
typedef enum {
    RESET_NONE,
    RESET_LIVE_PATCH,
    RESET_FIRMWARE,
    RESET_WARM_REBOOT,
    RESET_POWER_CYCLE
} Reset;

extern const char *const RESET_NAMES[];

/* How a card's settings differ from a flavor's. Writing one changes its next value; a reset makes that current. */
typedef struct {
    GPtrArray *to_set;       /* NAME=VALUE, for those whose next value is wrong */
    GPtrArray *inactive;     /* NAME=VALUE, for those whose current value is wrong */
    GPtrArray *shared_wrong; /* those of either list that hold for a whole card or port, but for the mode */
    bool wants_power_cycle;
} SettingsDiff;

void settings_diff_done(SettingsDiff *diff);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(SettingsDiff, settings_diff_done)

typedef enum {
    FIRMWARE_UNKNOWN,
    FIRMWARE_RUNNING,
    FIRMWARE_AWAITS_RESET
} FirmwareState;

/* Takes one result for refitctl doctor. ADVICE says what to do if it is not OK. */
typedef void (*DiagnosisSink)(bool ok, const char *subject, const char *detail, const char *advice, void *userdata);

/* Every member is required, except the three for BMCs. All of them block. */
struct CardDriver {
    const char *name;

    /* Probe. DPUS holds this driver's cards only; probe() sets their `device`, `device_problem` and `mode`. */
    void (*probe)(const Root *root, const GPtrArray *dpus);
    void (*diagnose)(const Runner *runner, const GPtrArray *dpus, DiagnosisSink sink, void *userdata);
    /* What the card and the vendor's tools say, each under the name of its source. It only reads. */
    Json *(*collect_report)(const Runner *runner, const Dpu *dpu);

    /* Images and flavors. GENERATION 0 takes any. The paths of fields that are not honoured go to IGNORED. */
    G_GNUC_WARN_UNUSED_RESULT ImageFacts *(*inspect_image)(int fd, const char *name, GError **error);
    const char *(*image_version)(const ImageFacts *image, int generation, Component component);
    G_GNUC_WARN_UNUSED_RESULT Json *(*check_flavor)(Json *spec, GPtrArray *ignored, GError **error);
    /* The part of a flavor that only an install can change. */
    Json *(*install_part)(Json *flavor);
    /* The firmware settings that, in DPU mode, only an install can write: as text, and "" if there are none. */
    char *(*installed_settings)(Json *flavor);
    /* CARD_MODE_UNKNOWN leaves the mode alone. */
    CardMode (*wanted_mode)(Json *flavor);
    /* The NIC firmware version that an install of TARGET burns, or NULL. */
    const char *(*bundled_firmware)(const Dpu *dpu, const DpuTarget *target);
    /* False if an install of TARGET writes only firmware. */
    bool (*writes_system)(const DpuTarget *target);

    /* Check, before the drain. None changes anything. */
    G_GNUC_WARN_UNUSED_RESULT bool (*check_install)(const Runner *runner, const Dpu *dpu, const DpuTarget *target,
                                                    GError **error);
    /* Whether the card would take each value of the flavor's that differs. */
    G_GNUC_WARN_UNUSED_RESULT bool (*check_settings)(const Runner *runner, const Dpu *dpu, Json *flavor,
                                                     GError **error);
    G_GNUC_WARN_UNUSED_RESULT bool (*check_reset)(const Runner *runner, GError **error);

    /* Install. Whether the host's driver must let go of the card's ports meanwhile. */
    bool (*needs_ports_unbound)(const Dpu *dpu);
    /* This is one try, in a child process, which sends InstallEvents on CHANNEL. It resets no card whose
     * installer is at work. */
    G_GNUC_WARN_UNUSED_RESULT bool (*install)(const Root *root, const Install *install, int channel, GError **error);
    /* The same through the card's BMC, on a thread. The check changes nothing. */
    G_GNUC_WARN_UNUSED_RESULT BmcVersions *(*bmc_check)(const BmcInstall *install, GError **error);
    G_GNUC_WARN_UNUSED_RESULT bool (*bmc_install)(const BmcInstall *install, BmcOutcome *ret_outcome, GError **error);
    /* Whether the card still runs what was installed, and under zero trust keeps its host out. It changes nothing. */
    G_GNUC_WARN_UNUSED_RESULT bool (*bmc_read_back)(const BmcInstall *install, GError **error);

    /* Configure. Each writes only what differs, and says what then waits for a reset. */
    G_GNUC_WARN_UNUSED_RESULT bool (*write_settings)(const Runner *runner, const Dpu *dpu, Json *flavor,
                                                     SettingsDiff *ret_diff, GError **error);
    G_GNUC_WARN_UNUSED_RESULT bool (*write_firmware)(const Runner *runner, const Dpu *dpu, const char *file,
                                                     bool *ret_inactive, GError **error);

    /* Activate. choose_reset() gives the least one, of AT_LEAST or more, that the card says it can do. */
    Reset (*choose_reset)(const Runner *runner, const Dpu *dpu, Reset at_least);
    /* A live patch or a firmware reset. For a warm reboot, this reboots the host. */
    G_GNUC_WARN_UNUSED_RESULT bool (*reset)(const Runner *runner, const Dpu *dpu, Reset reset, GError **error);
    /* Stops the card's own system, if it runs one, before the host is reset. */
    G_GNUC_WARN_UNUSED_RESULT bool (*shut_down)(const Runner *runner, const Dpu *dpu, int64_t patience, GError **error);
    /* Starts it again if that reset has not, and waits until it is up. */
    G_GNUC_WARN_UNUSED_RESULT bool (*start)(const Runner *runner, const Dpu *dpu, int64_t patience, GError **error);

    /* Read back. These change nothing. */
    G_GNUC_WARN_UNUSED_RESULT bool (*read_settings)(const Runner *runner, const Dpu *dpu, Json *flavor,
                                                    SettingsDiff *ret_diff, GError **error);
    G_GNUC_WARN_UNUSED_RESULT bool (*compare_firmware)(const Runner *runner, const Dpu *dpu, const char *file,
                                                       bool *ret_differs, GError **error);
    /* Whether the card runs the NIC firmware that it holds. If it cannot say what it holds, that is taken to be
     * EXPECTED. */
    FirmwareState (*read_firmware_state)(const Runner *runner, const Dpu *dpu, const char *expected);
    CardMode (*read_mode)(const Runner *runner, const Dpu *dpu);
};

/* NULL for a card that Refit only lists. */
static inline const CardDriver *dpu_driver(const Dpu *dpu)
{
    return dpu->model->driver;
}
