/* SPDX-License-Identifier: Apache-2.0 */
/* Table-driven checking and merging of the JSON that users write. */
#pragma once

#include "common/util/json.h"

typedef enum {
    FIELD_STRING,
    FIELD_INTEGER,
    FIELD_BOOLEAN,
    FIELD_STRINGS,    /* merged by concatenation */
    FIELD_STRING_SET, /* merged by union */
    FIELD_OBJECT,
    FIELD_LIST,   /* of objects; merged by KEY if there is one, else by concatenation */
    FIELD_OPAQUE, /* not looked into */
} FieldType;

typedef struct Field {
    const char *name;
    FieldType type;
    const struct Field *fields; /* ends with an entry that has no name */
    const char *key;
} Field;

#define STRING_FIELD(field)                                                                                            \
    {                                                                                                                  \
        .name = (field), .type = FIELD_STRING                                                                          \
    }
#define INTEGER_FIELD(field)                                                                                           \
    {                                                                                                                  \
        .name = (field), .type = FIELD_INTEGER                                                                         \
    }
#define BOOLEAN_FIELD(field)                                                                                           \
    {                                                                                                                  \
        .name = (field), .type = FIELD_BOOLEAN                                                                         \
    }
#define STRING_SET_FIELD(field)                                                                                        \
    {                                                                                                                  \
        .name = (field), .type = FIELD_STRING_SET                                                                      \
    }
#define OPAQUE_FIELD(field)                                                                                            \
    {                                                                                                                  \
        .name = (field), .type = FIELD_OPAQUE                                                                          \
    }
#define OBJECT_FIELD(field, members)                                                                                   \
    {                                                                                                                  \
        .name = (field), .type = FIELD_OBJECT, .fields = (members)                                                     \
    }
#define LIST_FIELD(field, members, by)                                                                                 \
    {                                                                                                                  \
        .name = (field), .type = FIELD_LIST, .fields = (members), .key = (by)                                          \
    }
#define STRINGS_FIELD(field)                                                                                           \
    {                                                                                                                  \
        .name = (field), .type = FIELD_STRINGS                                                                         \
    }

/* A copy of OBJECT without nulls, empty containers and unknown keys. Those keys' paths go to UNKNOWN, if given. The
 * copy may share its members with OBJECT, so only its top level may be changed. */
G_GNUC_WARN_UNUSED_RESULT Json *schema_check(const Field *fields, Json *object, const char *path, GPtrArray *unknown,
                                             GError **error);

/* Merges a checked object over MERGED, field by field. Until schema_finish_merge(), keyed lists are maps. */
void schema_merge(const Field *fields, Json *merged, Json *addition);
void schema_finish_merge(const Field *fields, Json *merged);
