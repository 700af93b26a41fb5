/* SPDX-License-Identifier: Apache-2.0 */
/* Blocking requests to a card's BMC, with a limit on the time that passes without progress. */
#pragma once

#include "common/util/http.h"
#include "hw/install.h"

typedef struct {
    const BmcInstall *install;
    sd_event *loop;
    Http *http;
    int64_t started;
    int64_t progressed; /* when something last changed */
} Redfish;

Redfish redfish_new(const BmcInstall *install);
void redfish_done(Redfish *redfish);

/*
 * PATH is below /redfish/v1/, and BODY is taken. Only ERROR_BMC_UNREACHABLE and ERROR_BUSY are worth repeating: a wrong
 * password, repeated, locks the account.
 */
G_GNUC_WARN_UNUSED_RESULT Json *redfish_request(Redfish *redfish, const char *method, const char *path, Json *body,
                                                GError **error);

/* These two wait for a BMC that is away: an install can restart it. So a change must be safe to repeat. */
G_GNUC_WARN_UNUSED_RESULT Json *redfish_get(Redfish *redfish, const char *path, GError **error);
G_GNUC_WARN_UNUSED_RESULT bool redfish_change(Redfish *redfish, const char *method, const char *path, Json *body,
                                              GError **error);

void redfish_note_progress(Redfish *redfish);
/* Sleeps before the next poll. Fails with ERROR_INSTALL_TIMEOUT once nothing has changed for LIMIT, or the timeout. */
G_GNUC_WARN_UNUSED_RESULT bool redfish_pause(const Redfish *redfish, int64_t limit, const char *waiting_for,
                                             GError **error);
