/* SPDX-License-Identifier: Apache-2.0 */
/* A report of what a host's cards say about themselves, to send to a developer who has no such card. */
#pragma once

#include "common/util/runner.h"

/* It only reads. It leaves out the cards' logs, and masks serials, UUIDs, hardware addresses and keys. */
Json *card_report_collect(const Runner *runner);
