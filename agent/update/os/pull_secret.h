/* SPDX-License-Identifier: Apache-2.0 */
/* The registry credentials for OS images. rpm-ostree and bootc take no option for them, and read one file only. */
#pragma once

#include "common/util/json.h"
#include "common/util/root.h"

#define PULL_SECRET_FILE "/run/ostree/auth.json"
#define PULL_SECRET_OF_KUBELET "/var/lib/kubelet/config.json"
#define PULL_SECRET_OF_HOST "/etc/ostree/auth.json"
#define PULL_SECRET_OF_IMAGE "/usr/lib/ostree/auth.json"

/* The texts of the files. Either may be NULL. */
typedef struct {
    char *kubelets;
    char *hosts;
} PullSecrets;

void pull_secrets_done(PullSecrets *secrets);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(PullSecrets, pull_secrets_done)

/*
 * Merges SECRETS into PULL_SECRET_FILE. For a registry that both have, the host's credentials win. A file that the
 * host's administrator has put there stays.
 */
G_GNUC_WARN_UNUSED_RESULT bool pull_secret_lend(const Root *root, PullSecrets secrets, GError **error);
void pull_secret_take_back(const Root *root);
