/* SPDX-License-Identifier: Apache-2.0 */
/* Installs a BFB on one card over rshim. It blocks as long as the card takes, so the caller watches its progress. */
#pragma once

#include "hw/driver.h"

G_GNUC_WARN_UNUSED_RESULT bool rshim_install(const Root *root, const Install *install, int channel, GError **error);
