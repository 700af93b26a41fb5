/* SPDX-License-Identifier: Apache-2.0 */
/* Lists for kubectl. It reads a directory and prunes by other rules than a plan, so a pipeline gives it these. */
#pragma once

#include "ctl/forecast/preview.h"

/* The objects of MANIFESTS, each once, and each after those that bear on how it is rolled out. */
G_GNUC_WARN_UNUSED_RESULT bool object_lists_print_applied(const GPtrArray *manifests, GError **error);

/* The objects that PREVIEW deletes. With none, nothing is printed. */
void object_lists_print_deleted(const Preview *preview);
