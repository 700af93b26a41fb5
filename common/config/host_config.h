/* SPDX-License-Identifier: Apache-2.0 */
/* A HostConfig is another spelling of a MachineConfig. It is turned into that here, before the merge. */
#pragma once

#include "common/util/schema.h"

/* A Secret's consent to being written to hosts. */
#define LABEL_HOST_SECRET "refit.dev/host-secret"

extern const Field HOST_CONFIG_FIELDS[];

/* The MachineConfig's spec that says the same as SPEC, which may be NULL. Errors name the field. */
G_GNUC_WARN_UNUSED_RESULT Json *host_config_translate(Json *spec, GError **error);

/* The part of SPEC, a translated one, that config_new() refuses by itself, such as "spec.files[2]"; or "spec". */
char *host_config_find_fault(Json *spec);

/* Adds to WARNINGS what is valid in the HostConfig's SPEC, but most likely not meant. */
void host_config_list_warnings(Json *spec, GPtrArray *warnings);
