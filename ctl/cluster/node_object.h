/* SPDX-License-Identifier: Apache-2.0 */
/* For the commands that ask about one node, and read nothing else of the fleet. */
#pragma once

#include "common/kube/client.h"
#include "ctl/cli/ctl.h"

/* ARGUMENT is NAME or node/NAME. */
const char *node_object_name(const char *argument);

/* The Node that the command's argument names. */
G_GNUC_WARN_UNUSED_RESULT Json *node_object_read(const Ctl *ctl, Kube *kube, GError **error);
