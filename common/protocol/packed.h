/* SPDX-License-Identifier: Apache-2.0 */
/* JSON in little room: gzip, then base64. */
#pragma once

#include "common/util/json.h"

GBytes *packed_compress(Json *json);
/* NULL if BYTES are not such, or hold too many values. */
Json *packed_expand(GBytes *bytes);

char *packed_from_json(Json *json);
/* NULL if TEXT is NULL or malformed. */
Json *packed_to_json(const char *text);
