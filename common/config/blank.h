/* SPDX-License-Identifier: Apache-2.0 */
/*
 * A blank is a file of a merged config whose bytes are not in it: a template, or a Secret's key. Its source has a
 * scheme of Refit's own, so that a program which does not know blanks refuses the config. They are filled in just
 * before a host plans, and from then on the config is like any other.
 */
#pragma once

#include "common/util/json.h"

typedef struct {
    const char *path;
    Json *contents; /* the file's, in the spec */
    char *template; /* NULL for a Secret's key, which has the other three */
    char *secret;
    char *key;
    char *version;  /* stands for the value and does not give it away; NULL until a coordinator has rendered it */
    size_t *filled; /* the bytes of all blanks of the spec so far */
} Blank;

/* The source of a file that is a blank. VERSION may be NULL. */
char *blank_template_source(const char *text);
char *blank_secret_source(const char *secret, const char *key, const char *version);

/* The Blanks of a MachineConfig's SPEC, which they point into. */
G_GNUC_WARN_UNUSED_RESULT GPtrArray *blanks_find(Json *spec, GError **error);

/* The variables that their templates use, as a list. */
G_GNUC_WARN_UNUSED_RESULT Json *blanks_list_variables(const GPtrArray *blanks, GError **error);

/* Counts SIZE bytes for BLANK, and fails once all come to more than FILLED_LIMIT. Filling one in does this itself. */
G_GNUC_WARN_UNUSED_RESULT bool blank_count(const Blank *blank, size_t size, GError **error);

/* These change the spec, so no Config may be in use that holds it. VALUES is as for template_expand(). */
void blank_set_version(Blank *blank, const char *version);
G_GNUC_WARN_UNUSED_RESULT bool blank_fill_secret(const Blank *blank, GBytes *value, GError **error);
G_GNUC_WARN_UNUSED_RESULT bool blank_fill_template(const Blank *blank, Json *values, GError **error);

/* The value of KEY in a Secret's object or manifest. */
G_GNUC_WARN_UNUSED_RESULT GBytes *secret_value(Json *secret, const char *key, GError **error);
