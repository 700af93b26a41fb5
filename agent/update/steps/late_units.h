/* SPDX-License-Identifier: Apache-2.0 */
/* Units that are to be enabled, but have no file when the update is planned: a generator or a package brings them. */
#pragma once

#include "agent/update/plan/plan.h"

/* Whether the config's entry UNIT is such a one, and so is left to this step. */
bool late_units_include(Tree *tree, Json *unit);

/* Adds the links that this step made in the current generation to the previous claims. */
G_GNUC_WARN_UNUSED_RESULT bool late_units_claim_links(Plan *plan, GError **error);
