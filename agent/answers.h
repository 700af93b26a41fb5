/* SPDX-License-Identifier: Apache-2.0 */
/* In the worker: turns the answers of a fetch, which the daemon has kept as text, into a target. */
#pragma once

#include "agent/update/store/target.h"

/* With only its names, which is all that there is to say of one that cannot be read. */
Target *answers_name_target(Json *answers);
/* For a node with LABELS. */
G_GNUC_WARN_UNUSED_RESULT Target *answers_read_target(Json *answers, Json *labels, GError **error);
