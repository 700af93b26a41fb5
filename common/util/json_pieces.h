/* SPDX-License-Identifier: Apache-2.0 */
/* JSON text for a tree that holds megabytes of file contents, without a copy of those. */
#pragma once

#include "common/util/json.h"

/* The text of json_format(), as GBytes in their order. Any thread may read them, but only JSON's own may free them. */
GPtrArray *json_format_in_pieces(Json *json);
