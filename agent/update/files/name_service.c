/* SPDX-License-Identifier: Apache-2.0 */
#include "agent/update/files/name_service.h"

enum {
    GETENT_NOT_FOUND = 2
};

bool name_service_has(const Host *host, const char *table, const char *key, bool *ret_found, GError **error)
{
    *ret_found = false;
    if (host->root->offline && !runner_is_named(&host->runner, "getent"))
        return true;
    g_autofree char *row = NULL;
    Command command = {STRV("getent", table, key), .timeout = MINUTE, .secret_output = true,
                       .other_success = GETENT_NOT_FOUND};
    if (!runner_run(&host->runner, command, &row, error))
        return fail_prefix(error, "cannot tell whether a directory service has %s in %s: ", key, table);
    *ret_found = *row != '\0';
    return true;
}
