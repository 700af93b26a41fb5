/* SPDX-License-Identifier: Apache-2.0 */
/* How long this host's updates have taken, from which refitctl plan estimates a rollout. */
#pragma once

#include "agent/update/store/journal.h"
#include "common/protocol/progress.h"

Timings timings_of(const Journal *journal);
