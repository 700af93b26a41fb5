/* SPDX-License-Identifier: Apache-2.0 */
/*
 * Judges an install by the card's log. The card reports no result: the installer goes on after most errors, logs
 * "Installation finished" whatever failed, and a failed install ends with "Linux up" too.
 */
#pragma once

#include "common/util/json.h"

typedef struct {
    /* What is expected. */
    bool nic_mode; /* of a BlueField-3, which boots no system */
    bool either_mode;
    bool has_installer;
    bool writes_system;
    bool brings_nic_firmware;
    Json *flavor;
    bool before_push; /* so any installer that the log shows is an earlier try's, or someone else's */

    /* What the log has shown. */
    bool from_stream;       /* the card began to boot from a pushed image */
    bool stream_is_certain; /* and its firmware has said so */
    bool at_work;           /* an installer has spoken, and has not been seen to end; the card must not be reset */
    bool ended;             /* no installer runs, and later lines are not an installer's */
    bool wrote_system;
    bool finished;     /* the installer reached its end */
    bool booted;       /* and then the new system came up */
    bool ready;        /* and said that it is ready */
    unsigned restarts; /* since it finished */
    bool nic_needs_power_cycle;
    bool cec_needs_power_cycle;
    char *nic_firmware; /* the version that the installer burned; "" if it does not say which */
    GPtrArray *notices; /* lines that are worth telling and fail nothing; NULL if there are none */
    char *failure;
    bool login_refused;    /* the failure is that the BMC has refused the flavor's password */
    bool failure_is_final; /* else the installer is still at work */
} InstallLog;

void install_log_feed(InstallLog *log, const char *whole);
/* Forgets what the log has shown, and keeps what is expected. */
void install_log_done(InstallLog *log);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(InstallLog, install_log_done)

/* The state of the card's own system, by the last log line that shows it. */
typedef enum {
    ARM_UNKNOWN,
    ARM_OFF,
    ARM_BOOTING,
    ARM_UP
} ArmState;

ArmState install_log_arm_state(const GPtrArray *lines);
