/* SPDX-License-Identifier: Apache-2.0 */
/* The fuzz targets. Each takes any bytes, and aborts if the product breaks a promise. */
#pragma once

#include "common/util/record.h"

typedef struct {
    const char *name; /* of its directory in corpus/ too */
    /* Returns whether the input was sound enough to get all the way, as a seed has to be. */
    bool (*run)(GBytes *input);
} FuzzTarget;

/* Each list ends with an entry that has no name. */
extern const FuzzTarget FORMAT_TARGETS[], HOST_TARGETS[], CARD_TARGETS[], CLUSTER_TARGETS[], HOST_CONFIG_TARGETS[],
    LINE_TARGETS[], LIST_TARGETS[], PACKAGE_TARGETS[], PUBLISHED_TARGETS[];
/* Those lists, then NULL. */
extern const FuzzTarget *const ALL_TARGETS[];

#define TARGET_FOREACH(target)                                                                                         \
    for (const FuzzTarget *const *target##_list = ALL_TARGETS; *target##_list; target##_list++)                        \
        for (const FuzzTarget *target = *target##_list; target->name; target++)

bool fuzz_run(const FuzzTarget *target, GBytes *input);

/* The next part of the input, up to a form feed; NULL after the last. Commands and servers answer with these. */
char *fuzz_take(void);
/* All that has not been taken yet. */
const char *fuzz_peek(void);
/* The first document in TEXT, which is taken; NULL if there is none. */
Json *fuzz_document(char *text);
/* Gives the oldest request its answer: a status, a space and a body. Returns whether one was waiting. */
bool fuzz_answer(void);

/* A call gives a result or an error, never both or neither. Clears the error, and returns SUCCEEDED. */
bool fuzz_check(bool succeeded, GError **error);
/* Whether JSON is a record of TYPE. What is written of it must read back the same. */
bool fuzz_record(const RecordType *type, Json *json);
/* Draws an overview as refitctl status does. Returns whether it has a node. */
bool fuzz_show_overview(Json *json);
