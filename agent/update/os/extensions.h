/* SPDX-License-Identifier: Apache-2.0 */
/* Which packages one of OpenShift's extensions or kernel types stands for. */
#pragma once

#include "common/util/base.h"

/* OpenShift's extensions that are not a package's name, for extensions_look_up(). */
#define RPM_EXTENSION_ROWS                                                                                             \
    "kerberos krb5-workstation libkadm5", "ipsec NetworkManager-libreswan libreswan",                                  \
        "two-node-ha pacemaker pcs fence-agents-all", "sandboxed-containers kata-containers",                          \
        "kernel-devel kernel-devel kernel-headers"

/* The packages for NAME in a TABLE of "name package..." rows. A name with no row stands for itself. */
GPtrArray *extensions_look_up(const char *const *table, const char *name);
