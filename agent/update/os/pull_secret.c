/* SPDX-License-Identifier: Apache-2.0 */
#include "agent/update/os/pull_secret.h"

#include <limits.h>
#include <stdio.h>

#include "agent/update/store/store.h"
#include "common/util/text.h"

#define DIRECTORY "/run/ostree"
#define LINK "auth.json"
#define OWN_FILE "refit-auth.json"
#define LINK_SET_ASIDE "auth.json.before-refit"

void pull_secrets_done(PullSecrets *secrets)
{
    g_free(secrets->kubelets);
    g_free(secrets->hosts);
}

static bool links_to(int directory, const char *target)
{
    char found[PATH_MAX] = "";
    return readlinkat(directory, LINK, found, sizeof found - 1) > 0 && str_equal(found, target);
}

/* The parser's message is dropped, since it can quote a password. */
static bool add_credentials(Json *merged, const char *text, const char *whose, GError **error)
{
    g_autoptr(Json) file = str_empty(text) ? json_map() : json_parse(text_skip_mark(text), NULL);
    if (!json_is_object(file))
        return fail(error, ERROR_BAD_CREDENTIALS, "%s pull secret is not a JSON object", whose);
    JSON_FOREACH_MEMBER (section, registries, file)
        JSON_FOREACH_MEMBER (registry, credentials, registries)
            json_set(json_ensure(merged, section, json_map), registry, json_ref(credentials));
    return true;
}

bool pull_secret_lend(const Root *root, PullSecrets secrets, GError **error)
{
    pull_secret_take_back(root);
    g_autoptr(Json) merged = json_map();
    if (!add_credentials(merged, secrets.kubelets, "the kubelet's", error) ||
        !add_credentials(merged, secrets.hosts, "ostree's", error))
        return false;
    if (!json_length(merged))
        return true;
    auto_fd directory = root_make_directory(root, DIRECTORY, 0755, error);
    if (directory < 0)
        return false;

    /* OpenShift's daemon leaves a link to the kubelet's file, which this update may be about to replace. */
    if (links_to(directory, PULL_SECRET_OF_KUBELET) && renameat(directory, LINK, directory, LINK_SET_ASIDE) < 0)
        return fail_errno(error, "cannot move " PULL_SECRET_FILE);
    g_autoptr(GBytes) content = text_to_bytes(json_format(merged));
    return store_replace_file(directory, OWN_FILE, content, 0600, error) &&
           (symlinkat(OWN_FILE, directory, LINK) == 0 || errno == EEXIST ||
            fail_errno(error, "cannot make " PULL_SECRET_FILE));
}

void pull_secret_take_back(const Root *root)
{
    auto_fd directory = root_open(root, DIRECTORY, O_PATH | O_DIRECTORY, 0);
    if (directory < 0)
        return;
    if (links_to(directory, OWN_FILE))
        unlinkat(directory, LINK, 0);
    unlinkat(directory, OWN_FILE, 0);
    IGNORE_RESULT(renameat2(directory, LINK_SET_ASIDE, directory, LINK, RENAME_NOREPLACE));
}
