/* SPDX-License-Identifier: Apache-2.0 */
/* A NodeMaintenance: a request to take a node out. Its kind and stages are those of NVIDIA's maintenance-operator. */
#pragma once

#include "coordinator/model/object.h"
#include "coordinator/model/pod_rules.h"

#define REQUEST_PREFIX "maintenance.nvidia.com/"
#define REQUEST_FINALIZER REQUEST_PREFIX "finalizer"
#define REQUEST_WAIT_START REQUEST_PREFIX "wait-pod-completion-start-time"
/* With "true", it goes outside the policy's windows too. */
#define REQUEST_NOW "refit.dev/now"
/* The person behind the requestorID. */
#define REQUEST_BY "refit.dev/requestedBy"
/* The slot that it was last given. Writing this proves that the request still stands, whatever a cache says. */
#define REQUEST_SLOT "refit.dev/slot"

/* The reasons of the condition Ready. */
typedef enum {
    REQUEST_NEW,
    REQUEST_PENDING,
    REQUEST_SCHEDULED,
    REQUEST_CORDON,
    REQUEST_WAITING_FOR_PODS,
    REQUEST_DRAINING,
    REQUEST_READY,
    REQUEST_FAILED,
} RequestStage;

typedef struct {
    Object object;
    char *node;
    char *requestor;
    char *by;      /* the requestor, with the person if it names one; printable */
    char *sharers; /* additionalRequestors, joined; NULL for none */
    char *problem; /* why it cannot be served, or NULL */
    char *slot;    /* REQUEST_SLOT */
    char *owners;  /* its ownerReferences as JSON, or NULL */
    int64_t generation;
    int64_t wait_start;
    PodRules *waits; /* each NULL if it has none */
    PodRules *drain;
    PodRules *stragglers; /* what is left of DRAIN once it is Ready */
    RequestStage stage;
    bool cordons;
    bool now;
    bool has_finalizer;
    bool requestor_failed;
} Request;

Request *request_new(const char *key, Json *json);
void request_free(Request *request);

const char *request_stage_name(RequestStage stage);

static inline bool request_has_begun(const Request *request)
{
    return request && request->stage > REQUEST_PENDING;
}

/* Whether it has been deleted, and nobody who shares it still works on the node. */
bool request_has_ended(const Request *request);

/* Whether A is served before B, on one node or on two. */
bool request_goes_before(const Request *a, const Request *b);
