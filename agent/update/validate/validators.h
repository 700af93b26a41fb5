/* SPDX-License-Identifier: Apache-2.0 */
/* The programs that can tell whether a config file is valid. A new one is a row in validators.c. */
#pragma once

#include "agent/update/plan/plan.h"

/* In a command, these stand for the copy of the file, and for the directory that holds the copies as a root would. */
#define VALIDATOR_FILE "{file}"
#define VALIDATOR_ROOT "{root}"

typedef struct {
    const char *paths; /* a regular expression for the files that it checks */
    const char *argv[6];
    /* Instead of a program: gives the complaints about CONTENT, one a line, or NULL. */
    char *(*check)(Plan *plan, GBytes *content);

    /* For a config of several files: the one that includes the others, and a directory of those. */
    const char *main;
    const char *directory;
    const char *include_base; /* what a relative include starts from; NULL if such are not followed */
    bool follows_references;  /* the validator reads other files that a file names */
    bool only_together;       /* one file means nothing by itself */
    bool checks_units;        /* a unit is checked with its drop-ins */
    bool needs_root_owner;    /* the program refuses a file that another user could write; its validator does not */

    /* It lists findings, indented under what they are about, and can do so and still succeed. */
    bool lists_findings;
    const char *harmless; /* a regular expression for lines of its output that are no reason to refuse a file */
    /* Whether the line COMPLAINT is harmless, given the TEXT of the file. */
    bool (*excuses)(const Plan *plan, const char *text, const char *complaint);
} Validator;

/* It ends with one that has no paths. */
extern const Validator VALIDATORS[];
