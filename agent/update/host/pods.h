/* SPDX-License-Identifier: Apache-2.0 */
/* Checks once more for pods before a reboot. A flash is long, and someone may have let pods back since the drain. */
#pragma once

#include "agent/update/host/host.h"
#include "common/protocol/reason.h"

/* What a drained host has to wait for, or NULL. Only pods that are seen count: the way to the API server may run
 * through the card that needs the reboot. */
Wait *pods_check_gone(const Host *host, const char *kubeconfig, const char *node_name);
