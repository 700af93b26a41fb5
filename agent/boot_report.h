/* SPDX-License-Identifier: Apache-2.0 */
/* What the agent reports of the present boot, and of the file that asks for another. */
#pragma once

#include "agent/situation.h"
#include "common/protocol/progress.h"

/* Sets those members of PROGRESS. The Node's last report is the agent's only memory of them. */
void boot_report_fill(const Situation *situation, Progress *progress);
