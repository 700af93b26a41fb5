/* SPDX-License-Identifier: Apache-2.0 */
/* The difference between a host and a target, and the least that puts it in effect. Making a plan changes nothing. */
#pragma once

#include "agent/update/files/tree.h"
#include "agent/update/host/actions.h"
#include "agent/update/plan/step.h"
#include "agent/update/store/journal.h"
#include "agent/update/store/target.h"
#include "common/config/config.h"
#include "common/protocol/policy.h"

typedef struct {
    char *subject;    /* a path, a card, "kernel arguments" */
    const char *verb; /* add, change, remove, restore, install, ... */
    char *detail;     /* or NULL; never a file's content */
    char *rule;       /* what decided its action; NULL if it needs none of its own */
    Actions *actions; /* or NULL */
    bool irreversible;
    bool of_card;
    const Wanted *file; /* or NULL */
} Change;

typedef enum {
    PLAN_LOOK, /* only to show: nothing may be written, not even a cache */
    PLAN_PREPARE,
    PLAN_APPLY, /* after a Prepare of the same target: what that fetched is not fetched or checked again */
} PlanPurpose;

struct Plan {
    const Host *host;
    Journal *journal;
    PlanPurpose purpose;
    Target *target;
    Config *config;
    Policy *policy;

    GHashTable *previous; /* these three map a step's name to its record */
    GHashTable *states;
    GHashTable *work;
    GHashTable *downloads; /* the names of the cached sources that it uses */
    GPtrArray *notices;    /* see notices.h; what it leaves alone for now is in SCOPE */
    Scope *scope;
    Tree *tree;
    GPtrArray *changes;
    Actions actions;
    GPtrArray *units;               /* names of the units that it touches */
    GPtrArray *retired_units;       /* those of them that need not run afterwards */
    GHashTable *cards;              /* what it needs for each card, as in Needs */
    bool fetched;                   /* it used the network, so time has passed */
    bool brings_packages;           /* whose files and units are not known */
    bool disturbs_packages;         /* so their scripts may restart services, whatever the actions are */
    bool no_trial;                  /* a host that does not come up with it stays down */
    char *kubelet_version;          /* of the kubelet that it brings, once it is staged; or NULL */
    GHashTable *vital_dependencies; /* own_units.c works these out once, when it needs them */
    GHashTable *owners;             /* the ids that plan_resolve_owner() has read */
};

/* An empty plan, with a copy of TARGET. planner_plan() gives a whole one. */
Plan *plan_new(const Host *host, Journal *journal, const Target *target, PlanPurpose purpose);
void plan_free(Plan *plan);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Plan, plan_free)

/* STEP's state at the last commit, and after this update. Each is an empty record at first, so a plan has to set all
 * that is to be kept. */
void *plan_previous(Plan *plan, const Step *step);
void *plan_state(Plan *plan, const Step *step);

/* plan_work() creates STEP's work record; plan_find_work() does not. Apply, verify and undo need one to run. */
void *plan_work(Plan *plan, const Step *step);
void *plan_find_work(const Plan *plan, const Step *step);

/* Adds a change and merges its ACTIONS, which it takes. RULE is copied. */
Change *plan_add(Plan *plan, const char *subject, const char *verb, const char *rule, Actions *actions);

/* For a change that only a reboot puts in effect, whatever the policy says. */
Change *plan_add_reboot(Plan *plan, const char *subject, const char *verb);

/* Says that the next boot is no trial, and WHY. */
void plan_lacks_trial(Plan *plan, const char *why);

/* Whether the host may have the file NAME, a path or a program's name, once PLAN is applied. */
bool plan_may_bring(const Plan *plan, const char *name);

/* Fills in NEEDS, which is empty. */
void plan_needs(const Plan *plan, Needs *needs);

/* A source's bytes; a remote one's from the cache if they are there. */
G_GNUC_WARN_UNUSED_RESULT GBytes *plan_fetch(Plan *plan, const Source *source, GError **error);

/* The id of a user or group once the plan's accounts are in place. TABLE is "passwd" or "group". */
G_GNUC_WARN_UNUSED_RESULT bool plan_resolve_owner(Plan *plan, const char *table, ConfigOwner owner, uint32_t *id,
                                                  GError **error);
