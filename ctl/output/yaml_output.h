/* SPDX-License-Identifier: Apache-2.0 */
/* JSON trees as YAML that people can review. */
#pragma once

#include "common/util/json.h"

/* JSON holds only mappings, lists, integers and UTF-8 strings. */
G_GNUC_WARN_UNUSED_RESULT bool print_yaml(Json *json, GError **error);
