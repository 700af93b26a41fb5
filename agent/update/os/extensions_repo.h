/* SPDX-License-Identifier: Apache-2.0 */
/* CoreOS has no rpm repositories. Its extensions come in a container image, which Refit offers as a repository. */
#pragma once

#include "agent/update/host/host.h"

/* Unpacks IMAGE with podman, and lists it for rpm-ostree. Unless AFRESH, a copy that podman has is good enough. */
G_GNUC_WARN_UNUSED_RESULT bool extensions_repo_add(const Host *host, const char *image, bool afresh, GError **error);
void extensions_repo_remove(const Root *root);
