/* SPDX-License-Identifier: Apache-2.0 */
/* How a facet (a file, a unit, a package or the like) differs between two configs, as text that may be posted where
 * many can read it. */
#pragma once

#include "coordinator/render/facets.h"

/* Adds lines as text_diff() does, for the facet NAME. */
void facet_diff(GPtrArray *lines, const char *name, const Facets *from, const Facets *to);

/* The facet's content, as far as the config holds it: remote files are left out. FACET may be NULL. */
GBytes *facet_content(const Facet *facet);
