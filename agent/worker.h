/* SPDX-License-Identifier: Apache-2.0 */
/*
 * All blocking work runs in a worker: this same program, with a request on standard input and a channel on standard
 * output. So the watch stays live, and the memory that a job needs goes back when it ends.
 */
#pragma once

#include "agent/update/host/host.h"
#include "common/util/loop.h"

#define WORKER_OPTION "--worker"

/* A request is {"job", "host": the host's settings, "environment"} and what its job needs. */
#define JOB_PREPARE "prepare" /* "answers", "labels", "retry", "installed", "repair", "reboot" */
#define JOB_APPLY "apply"     /* "generation", "drained", "installed", "reboot" */
#define JOB_RESUME "resume"
#define JOB_INVENTORY "inventory" /* gives the inventory */
#define JOB_CHECK "check"         /* gives a DriftReport */
#define JOB_PREFETCH "prefetch"   /* "answers" */
#define JOB_OBSERVE "observe"     /* "answers", "labels"; gives the plan's needs */

typedef struct Worker Worker;

/* RESULT may be NULL. The callback may free the worker. */
typedef void (*WorkerCallback)(Json *result, const GError *error, void *userdata);

/* Under systemd a worker gets a unit of its own. One that CHANGES_HOST always outlives the agent. REQUEST is taken. */
Worker *worker_start(sd_event *loop, const Host *host, Json *request, bool changes_host, WorkerCallback callback,
                     void *userdata);
/*
 * Starts a worker that may change the host before its request is known, so that its start overlaps with a fetch. NULL
 * if that cannot be done. It ends by itself if it is freed with no request.
 */
Worker *worker_start_idle(sd_event *loop, const Host *host);
/* Gives such a one its REQUEST, as worker_start() would have. */
void worker_assign(Worker *worker, Json *request, WorkerCallback callback, void *userdata);
/* Stops listening. A child process that only looks is ended too. */
void worker_free(Worker *worker);

/* The path of this program, even if the file has been replaced since it started. */
G_GNUC_WARN_UNUSED_RESULT char *worker_program(GError **error);

/* The worker's side. */
int worker_main(void);

/* Finishes or undoes the journal's transaction, for the units that run at boot. */
G_GNUC_WARN_UNUSED_RESULT bool worker_resume(const Host *host, bool early, GError **error);
