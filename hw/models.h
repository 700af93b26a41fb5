/* SPDX-License-Identifier: Apache-2.0 */
/* The cards that Refit knows, as data. */
#pragma once

#include "hw/model.h"
#include "hw/pci.h"

/* Each gives NULL for a card that is not in the table. */
const CardModel *model_of_function(const PciFunction *function);
const CardModel *model_named(const char *name);
const CardModel *model_of_generation(const CardDriver *driver, int64_t generation);

bool model_lists_id(const uint16_t *ids, uint16_t id);

/* The driver with this name, or NULL. A NULL name gives the driver for DPF's objects, whose targets name none. */
const CardDriver *model_driver_named(const char *name);
