/* SPDX-License-Identifier: Apache-2.0 */
/* A tag can move to another image at any time. So Refit asks once which image it names, and then uses that one's
 * digest. */
#pragma once

#include "agent/update/host/host.h"
#include "agent/update/os/pull_secret.h"
#include "common/util/record.h"

typedef struct {
    char *image;  /* as the config has it */
    char *pinned; /* the same image by its digest; NULL if the registry could not be asked */
} ImageTag;

extern const RecordType IMAGE_TAG_RECORD;
G_DEFINE_AUTOPTR_CLEANUP_FUNC(ImageTag, record_free)

/* Whether IMAGE has no digest. With no tag either, it has the tag "latest". */
bool image_is_named_by_tag(const char *image);

/* Asks the registry, and returns IMAGE by its digest. */
G_GNUC_WARN_UNUSED_RESULT char *image_tag_resolve(const Host *host, const char *image, PullSecrets secrets,
                                                  GError **error);

/* These keep an answer from before the drain until after it. *RET_PINNED stays NULL if IMAGE has none. */
G_GNUC_WARN_UNUSED_RESULT bool image_tag_save(const Root *root, const ImageTag *tag, GError **error);
G_GNUC_WARN_UNUSED_RESULT bool image_tag_load(const Root *root, const char *image, char **ret_pinned, GError **error);
