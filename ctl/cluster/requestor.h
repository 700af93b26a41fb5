/* SPDX-License-Identifier: Apache-2.0 */
#pragma once

#include "common/kube/client.h"

/* Who runs this command: the user that the API server sees, or where it cannot tell, the login name. */
char *requestor_name(Kube *kube);
