/* SPDX-License-Identifier: Apache-2.0 */
/* Users and groups as the running host sees them, which includes those of LDAP and other directory services. */
#pragma once

#include "agent/update/host/host.h"

/* Whether TABLE, "passwd" or "group", has KEY, a name or an id. Under --root nothing is found, unless --tool names
 * getent. */
G_GNUC_WARN_UNUSED_RESULT bool name_service_has(const Host *host, const char *table, const char *key, bool *ret_found,
                                                GError **error);
