/* SPDX-License-Identifier: Apache-2.0 */
#include "ctl/host/finding.h"

void finding_add(Json *findings, const char *result, const char *check, const char *detail, const char *fix)
{
    json_append(findings, json_of("check", json_text(check), "result", json_text(result), "detail", json_text(detail),
                                  "fix", str_equal(result, RESULT_OK) ? NULL : json_text(fix)));
}
