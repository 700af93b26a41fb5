/* SPDX-License-Identifier: Apache-2.0 */
/*
 * A short account of the versions that a host had when it applied an `upgrade.revision`. Packages are spread over 64
 * buckets by name, and each bucket has a digest of its names and one of its versions. So two hosts can be compared
 * although each has some packages that the other lacks: those only leave their own buckets out.
 */
#pragma once

#include "common/util/base.h"

/* An image-based host gives its image's digest in the same form. Its `revision` is this, and then osImageURL. */
#define VERSIONS_IMAGE_LABEL "osImageURL="

/* VERSIONS maps each package's name to its version. */
char *versions_describe(const char *revision, GHashTable *versions);

/* Whether ACCOUNT, which may be NULL or malformed, is one for REVISION. */
bool versions_are_of(const char *account, const char *revision);

/* For two accounts of one revision: whether a package that both hosts have differs in its version. */
bool versions_differ(const char *first, const char *second);
