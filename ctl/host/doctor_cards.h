/* SPDX-License-Identifier: Apache-2.0 */
/* refitctl doctor's checks of the cards, and of the tools that they need. */
#pragma once

#include "agent/update/host/host.h"

void doctor_check_cards(Json *findings, const Host *host);

G_GNUC_WARN_UNUSED_RESULT bool doctor_write_report(const Host *host, const char *path, GError **error);
