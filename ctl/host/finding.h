/* SPDX-License-Identifier: Apache-2.0 */
/* The result of one of refitctl doctor's checks. */
#pragma once

#include "common/util/json.h"

#define RESULT_OK "ok"
#define RESULT_NOTE "note" /* only some targets need it */
#define RESULT_FAULT "FAULT"

/* FIX is left out if the result is RESULT_OK. */
void finding_add(Json *findings, const char *result, const char *check, const char *detail, const char *fix);
