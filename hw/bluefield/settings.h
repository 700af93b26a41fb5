/* SPDX-License-Identifier: Apache-2.0 */
/* A flavor's nvconfig as a list of single settings, and whether each belongs to the host or to the card's Arm side. */
#pragma once

#include "common/util/json.h"

typedef struct {
    char *name;
    char *value;
    int port; /* 0, 1 or SETTING_ANY_PORT */
} Setting;

enum {
    SETTING_ANY_PORT = -1
};

/* Whether PARAMETER is NAME=VALUE, NAME[i]=VALUE or NAME[i..j]=VALUE, as mlxconfig takes it. */
G_GNUC_WARN_UNUSED_RESULT bool setting_check(const char *parameter, GError **error);

/* The Settings of a checked flavor, with one for each index of a range. */
GPtrArray *settings_of_flavor(Json *flavor);

/* Whether the host and the Arm side each have their own value of NAME. Each side can write only its own. */
bool setting_is_per_side(const char *name);

/* Whether NAME may be one that makes others appear. */
bool setting_may_unlock(const char *name);

/* Whether only a power cycle may load NAME, whatever reset the card offers. */
bool setting_needs_power_cycle(const char *name);

/* The settings that must be written from the Arm side, as text; "" if there are none. */
char *settings_describe_arm_side(Json *flavor);
