/* SPDX-License-Identifier: Apache-2.0 */
/* The keys that the API server takes in a manifest. A misspelt one would otherwise just have no effect. */
#pragma once

#include "common/kube/resource.h"

/* Checks the metadata of any OBJECT, and the spec of the kinds whose readers pass over what they do not know. */
G_GNUC_WARN_UNUSED_RESULT bool manifest_keys_check(const Resource *resource, Json *object, GError **error);
