/* SPDX-License-Identifier: Apache-2.0 */
/* How a command of refitctl describes itself. Parsing, --help and shell completion all come from this. */
#pragma once

#include "common/util/base.h"

typedef struct Ctl Ctl;

typedef struct {
    const char *name; /* without its dashes */
    const char *help;
    const char *value;          /* such as "FILE"; NULL for a flag */
    char letter;                /* of its short form, or 0 */
    const char *const *choices; /* the values that it takes, or NULL for any */
} Option;

#define OPTIONS(...) ((const Option *const[]){__VA_ARGS__, NULL})

#define OPTION_FOREACH(option, options)                                                                                \
    for (const Option *const *option##_at = (options), *option; option##_at && (option = *option##_at); option##_at++)

enum {
    ANY_NUMBER = 1 << 20
};

typedef struct {
    const char *name;
    const char *verb;      /* a second word, or NULL */
    const char *arguments; /* such as "FILE...", or NULL */
    unsigned least;
    unsigned most;
    const char *const *choices; /* the arguments that it takes, or NULL for any */
    const char *summary;        /* one line, with no full stop */
    const char *details;        /* lines that only its own --help shows, or NULL */
    const char *const *examples;
    const Option *const *options;
    const char *const *formats;     /* what -o takes besides json */
    bool survives_invalid_settings; /* it is needed when an update has broken the agent's file */
    /* Returns false with an error, or without one if it has said what is wrong itself. */
    G_GNUC_WARN_UNUSED_RESULT bool (*run)(const Ctl *ctl, GError **error);
} CtlCommand;

/* In the order of --help, and ended by NULL. */
extern const CtlCommand *const COMMANDS[];

#define COMMAND_FOREACH(command)                                                                                       \
    for (const CtlCommand *const *command##_at = COMMANDS, *command; (command = *command##_at); command##_at++)
