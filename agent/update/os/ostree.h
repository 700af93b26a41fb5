/* SPDX-License-Identifier: Apache-2.0 */
/* Image-based systems. Each change makes a new deployment, and undoing is going back to the one that ran before. */
#pragma once

#include "agent/update/host/host.h"

#define OSTREE_HAS_NO_TRIAL "a new deployment is the default at once"

bool ostree_is_booted(const Root *root);

bool ostree_has_rpm_ostree(const Host *host);

typedef struct {
    char *booted;        /* the id of a deployment */
    char *next;          /* that of the one that boots next */
    char *image;         /* the booted one's reference; empty if it is not from a container image */
    bool image_signed;   /* the host insists on a containers-policy.json that demands signatures */
    bool staged;         /* NEXT is only staged: a clean shutdown completes it, and a power cut loses it */
    bool has_rollback;   /* there is a complete deployment besides the booted one */
    size_t booted_index; /* in rpm-ostree's list */
    GPtrArray *layered;  /* the packages that were asked for on top of the booted image */
    GPtrArray *removals; /* and those that were taken out of it */
} OstreeStatus;

G_GNUC_WARN_UNUSED_RESULT OstreeStatus *ostree_status(const Host *host, GError **error);
void ostree_status_free(OstreeStatus *status);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(OstreeStatus, ostree_status_free)

/* Whether bootc runs here, and finds nothing in the booted deployment that only rpm-ostree understands. */
bool ostree_suits_bootc(const Host *host);
G_GNUC_WARN_UNUSED_RESULT bool ostree_switch_with_bootc(const Host *host, const char *image, bool image_signed,
                                                        GError **error);

/* Makes DEPLOYMENT the next to boot. It can be repeated. */
G_GNUC_WARN_UNUSED_RESULT bool ostree_return_to(const Host *host, const char *deployment, GError **error);
