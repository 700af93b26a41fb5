/* SPDX-License-Identifier: Apache-2.0 */
/* Finds units as systemd would, in the tree as it is planned. */
#pragma once

#include "agent/update/files/tree.h"
#include "common/config/unit_file.h"

/* Whether PATH is a link to /dev/null. */
bool units_is_mask(Tree *tree, const char *path);

/* To systemd that is a mask too. */
bool units_is_empty_file(Tree *tree, const char *path);

/* The unit that NAME is an alias of, or else NAME. */
char *units_real_name(Tree *tree, const char *name);

/* Whether the unit is there without the config's own `units`. Ask before those are wanted. */
bool units_host_has(Tree *tree, const char *name);

/* The text of a unit, or of its template; NULL if there is none or it is masked. RET_PATH may be NULL. */
char *units_read(Tree *tree, const char *name, char **ret_path);

/* The text of a unit, which is empty if there is none, and then those of its drop-ins. */
GPtrArray *units_read_with_dropins(Tree *tree, const char *name);

/* The [Install] section of a unit with its drop-ins, and in *RET_PATH the file that links to it must name. */
G_GNUC_WARN_UNUSED_RESULT bool units_read_install(Tree *tree, const char *name, UnitInstall *install, char **ret_path,
                                                  GError **error);

/* Whether a rule in the host's presets enables the unit. systemd's own default, to enable all, does not count. */
bool units_preset_enables(Tree *tree, const char *name);
