/* SPDX-License-Identifier: Apache-2.0 */
/* A Preview for people. Whatever a node or a file says has its control characters escaped. */
#pragma once

#include "ctl/forecast/preview.h"

char *preview_to_text(const Preview *preview);

/* For a comment on a pull request. It fits GitHub's limit, and no name or content can break out of its block. */
char *preview_to_markdown(const Preview *preview);
