/* SPDX-License-Identifier: Apache-2.0 */
/* Makes the next deployment of an image-based host: another image, other layered packages, another kernel. */
#pragma once

#include "agent/update/host/host.h"
#include "agent/update/os/pull_secret.h"
#include "common/util/record.h"

/* What differs from the booted deployment. Anything but another image needs rpm-ostree. */
typedef struct {
    char *from;  /* the id of that deployment */
    char *image; /* or NULL */
    bool image_signed;
    GPtrArray *install;
    GPtrArray *uninstall;
    GPtrArray *renew;       /* layered packages that are taken from a new image of extensions */
    char *extensions_image; /* where packages come from; NULL for the host's own repositories */
    bool by_bootc;          /* only bootc takes an image's own kernel arguments and bound images */
    bool sources_change;    /* the update also changes where or how the host fetches */

    /* A swapped kernel is put back first, since its packages belong to one image. */
    GPtrArray *old_kernel; /* layered packages */
    GPtrArray *restore;    /* the image's own, which they replaced */
    GPtrArray *new_kernel;
} Deployment;

extern const RecordType DEPLOYMENT_RECORD;
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Deployment, record_free)

bool deployment_changes_packages(const Deployment *deployment);
bool deployment_is_new(const Deployment *deployment);

/* Fetches all that it needs. What boots next stays as it is. */
G_GNUC_WARN_UNUSED_RESULT bool deployment_download(const Host *host, const Deployment *deployment, PullSecrets secrets,
                                                   GError **error);
/* Makes it the next to boot. */
G_GNUC_WARN_UNUSED_RESULT bool deployment_stage(const Host *host, const Deployment *deployment, PullSecrets secrets,
                                                GError **error);
/* Makes the one before it the next to boot. It can be repeated. */
G_GNUC_WARN_UNUSED_RESULT bool deployment_withdraw(const Host *host, const Deployment *deployment, GError **error);
