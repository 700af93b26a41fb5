/* SPDX-License-Identifier: Apache-2.0 */
/*
 * A cluster in which time, the network and the hosts are simulated, and every decision is the product's own. Each step
 * is chosen by a seeded generator, so a history that fails can be run again.
 */
#pragma once

#include "agent/situation.h"
#include "coordinator/maintenance/maintenance.h"
#include "tests/unit/simulation/store.h"

enum {
    MAX_HOSTS = 5,
    COORDINATORS = 2
};

/* Only a scenario publishes it, so no host has had it before. */
#define FRESH_CONFIG "rendered-4a"
#define CANARY_SOAK (20 * SECOND)

typedef struct World World;

typedef struct {
    World *world;
    char name[8];
    int rack;
    int cards;
    bool in_quorum;

    /* The truth, which no decision sees. */
    int pods;
    bool cordoned_by_operator;
    bool uncordoned_by_operator; /* since its pods were last seen to be gone */
    bool disrupted;
    bool retired;
    bool has_job; /* a pod of waitForPods */
    bool drifted;
    bool kubelet_dead;
    bool tainted; /* by an autoscaler */
    int boots;
    int reported_boot; /* the last that its kubelet has told the Node of */
    int changes;
    int cordons;
    int64_t fresh_since; /* when it committed FRESH_CONFIG, or 0 */
    bool tried_fresh;
    bool had_slot;
    bool admitted_down;
    bool was_reopened; /* to pods, at any time, by someone else */
    bool was_cordoned;
    bool was_worked_on;
    int64_t booted_at;
    int64_t began_reboot_at;
    int64_t asked_at; /* for a reboot */
    bool owes_reboot;
    bool keeps_reboot_file;
    bool may_reboot;     /* also if that request was withdrawn, which may have been too late */
    int64_t reboot_file; /* when it appeared, or 0 */
    Json *backup;        /* its Node's annotations, at a time when it was at rest */

    /* Its agent. */
    Node *node;
    guint seen;
    Json *patch; /* in flight */
    Journal *journal;
    Refusal refusal;
    NextAction running;
    Generation attempt;
    bool remembers_slot;
    bool admitted; /* when it began that attempt */
} SimulatedHost;

typedef struct {
    World *world;
    Fleet *fleet;
    Maintenances *maintenances;
    guint seen[KIND_COUNT];
} SimulatedCoordinator;

struct World {
    GRand *random;
    int64_t now;
    bool faulty;
    Store *store;
    GPtrArray *in_flight; /* Write; they arrive in any order, or never */
    uint64_t writes;      /* that the coordinators have asked their writers for */
    SimulatedHost hosts[MAX_HOSTS];
    int host_count;
    SimulatedCoordinator coordinators[COORDINATORS];

    int pool_budget; /* these are 0 if there is none */
    int card_budget;
    int rack_budget;
    int max_racks;
    Json *policy; /* its spec, without windows */
    const char *config;
    const char *image;
    bool paused;
    bool has_jobs; /* each host runs one job after another for as long as it is not cordoned */

    bool has_requestors;

    int disruptions;
    int rollbacks;
    int requested_reboots;
    int maintenances;
    char *violation;
};

#define HOST_FOREACH(host, world)                                                                                      \
    for (SimulatedHost *host = (world)->hosts; host < (world)->hosts + (world)->host_count; host++)

static inline int pick(World *world, int choices)
{
    return g_rand_int_range(world->random, 0, choices);
}

static inline bool faults_one_in(World *world, int chance)
{
    return world->faulty && !pick(world, chance);
}

#define violate(world, ...) ((world)->violation = (world)->violation ?: g_strdup_printf(__VA_ARGS__))

void host_register(SimulatedHost *host);
Json *host_node(const SimulatedHost *host);
const char *annotation_of(const SimulatedHost *host, Annotation annotation);
/* Takes PATCH. */
void host_edit_node(SimulatedHost *host, Json *patch);
bool host_is_in_ledger(const SimulatedHost *host);
/* Makes its Node show how the kubelet is. */
void host_report(SimulatedHost *host);
void host_step(SimulatedHost *host);
void host_restart_agent(SimulatedHost *host);
void host_boot(SimulatedHost *host);
void host_done(SimulatedHost *host);

void coordinator_restart(SimulatedCoordinator *coordinator);
void coordinator_step(SimulatedCoordinator *coordinator);
void coordinator_stop(SimulatedCoordinator *coordinator);

void operator_set_up(World *world);
void operator_step(World *world);
void operator_pause(World *world, bool paused);
void operator_publish(World *world);
void operator_close_window(World *world, bool closed);
void operator_annotate(SimulatedHost *host, Annotation annotation, const char *value);
void operator_cordon(SimulatedHost *host, bool wanted);
/* Gives the Node these ANNOTATIONS and no others, as a restore of etcd does. */
void operator_restore(SimulatedHost *host, Json *annotations);
/* An autoscaler starts or stops removing the node. */
void operator_taint(SimulatedHost *host, bool tainted);
/* Takes away all that rightly stops a rollout. */
void operator_make_amends(World *world);

void requestor_step(SimulatedHost *host);
void requestor_ask_for_reboot(SimulatedHost *host);
/* WHICH is 0 or 1, for two requestors. A SHARED request has an additional one. */
void requestor_start(SimulatedHost *host, int which, bool shared);
void requestor_end_all(SimulatedHost *host);
/* Whether a NodeMaintenance of the host exists, and whether one tells its requestors to go ahead. */
bool requestor_waits_for(const SimulatedHost *host);
bool requestor_works_on(const SimulatedHost *host);
void requestor_check(SimulatedHost *host);

/* The first coordinator makes a pass, and all writes arrive. */
void world_coordinate(World *world);
/* Each host takes a step before that. */
void world_fair_round(World *world);

/* Plays one of the scenarios on a fleet that has converged. */
void scenario_play(World *world);

typedef struct {
    int disruptions;
    int rollbacks;
    int requested_reboots;
    int maintenances;
    int conflicts;
} Tally;

/* Returns the first promise that the history breaks, or NULL. */
char *world_run(guint32 seed, Tally *tally);
