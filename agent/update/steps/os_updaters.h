/* SPDX-License-Identifier: Apache-2.0 */
#pragma once

#include "common/config/config.h"

/* Whether CONFIG enables one of the host's own updaters, which then follows the image's tag. */
bool os_updaters_are_wanted(const Config *config);
