/* SPDX-License-Identifier: Apache-2.0 */
/* A Node as the protocol sees it. Its own agent writes much of this, so all of it is bounded and none is trusted. */
#pragma once

#include "common/kube/selector.h"
#include "common/protocol/reason.h"

#define UPSTREAM_PREFIX "machineconfiguration.openshift.io/"
#define REFIT_PREFIX "refit.dev/"

#define NODE_ANNOTATIONS(X)                                                                                            \
    X(CURRENT_CONFIG, UPSTREAM_PREFIX "currentConfig")                                                                 \
    X(DESIRED_CONFIG, UPSTREAM_PREFIX "desiredConfig")                                                                 \
    X(STATE, UPSTREAM_PREFIX "state")                                                                                  \
    X(REASON, UPSTREAM_PREFIX "reason")                                                                                \
    X(DESIRED_DRAIN, UPSTREAM_PREFIX "desiredDrain")                                                                   \
    X(LAST_APPLIED_DRAIN, UPSTREAM_PREFIX "lastAppliedDrain")                                                          \
    X(POST_CONFIG_ACTION, UPSTREAM_PREFIX "post-config-action")                                                        \
    X(TOPOLOGY, UPSTREAM_PREFIX "controlPlaneTopology")                                                                \
    X(RELEASE, REFIT_PREFIX "release")                                                                                 \
    X(INVENTORY, REFIT_PREFIX "inventory")                                                                             \
    X(PACKAGE_VERSIONS, REFIT_PREFIX "packageVersions")                                                                \
    X(DESIRED_DPUS, REFIT_PREFIX "desiredDPUs")                                                                        \
    X(DESIRED_VALUES, REFIT_PREFIX "desiredValues")                                                                    \
    X(CURRENT_VALUES, REFIT_PREFIX "currentValues")                                                                    \
    X(CURRENT_DPUS, REFIT_PREFIX "currentDPUs")                                                                        \
    X(INSTALLED_DPUS, REFIT_PREFIX "installedDPUs")                                                                    \
    X(PROGRESS, REFIT_PREFIX "progress")                                                                               \
    X(SLOT, REFIT_PREFIX "slot")                                                                                       \
    X(LAST_SLOT, REFIT_PREFIX "lastSlot")                                                                              \
    X(CORDONED, REFIT_PREFIX "cordoned")                                                                               \
    X(EFFECT, REFIT_PREFIX "effect")                                                                                   \
    X(BLOCKED_BY, REFIT_PREFIX "blockedBy")                                                                            \
    X(NEXT, REFIT_PREFIX "next")                                                                                       \
    X(DPU_LABELS, REFIT_PREFIX "dpuLabels")                                                                            \
    X(HOOKS, REFIT_PREFIX "hooks")                                                                                     \
    X(METADATA, REFIT_PREFIX "metadata")                                                                               \
    X(RETIRING, REFIT_PREFIX "retiring")                                                                               \
    X(RETRY, REFIT_PREFIX "retry")                                                                                     \
    X(REBOOT, REFIT_PREFIX "reboot")                                                                                   \
    X(REBOOT_REQUEST, REFIT_PREFIX "rebootRequest")                                                                    \
    X(DESIRED_REBOOT, REFIT_PREFIX "desiredReboot")                                                                    \
    X(REBOOT_FILE, REFIT_PREFIX "rebootFile")                                                                          \
    X(MAINTENANCE, REFIT_PREFIX "maintenance")                                                                         \
    X(MAINTENANCES, REFIT_PREFIX "maintenances")                                                                       \
    X(HOLD, REFIT_PREFIX "hold")                                                                                       \
    X(WAITING_SINCE, REFIT_PREFIX "waitingSince")                                                                      \
    X(LOG_KEY, REFIT_PREFIX "logKey")                                                                                  \
    X(MACHINE_MARK, REFIT_PREFIX "machineMark")                                                                        \
    X(MACHINE, "cluster.x-k8s.io/machine")                                                                             \
    X(MACHINE_NAMESPACE, "cluster.x-k8s.io/cluster-namespace")                                                         \
    X(DO_NOT_DISRUPT, "karpenter.sh/do-not-disrupt")                                                                   \
    X(KURED_REBOOT, "weave.works/kured-reboot-in-progress")                                                            \
    X(SAFE_LOAD, "nvidia.com/ofed-driver-upgrade.driver-wait-for-safe-load")                                           \
    X(SRIOV_STATE, "sriovnetwork.openshift.io/state")                                                                  \
    X(NO_SCALE_DOWN, "cluster-autoscaler.kubernetes.io/scale-down-disabled")

typedef enum {
#define X(id, key) ANNOTATION_##id,
    NODE_ANNOTATIONS(X)
#undef X
    ANNOTATION_COUNT
} Annotation;

#define CONFIG_ADOPTED "adopted"
#define STATE_DONE "Done"
#define STATE_WORKING "Working"
#define STATE_DEGRADED "Degraded"
#define STATE_UNRECONCILABLE "Unreconcilable"
#define DRAIN_PREFIX "drain-"
#define UNCORDON_PREFIX "uncordon-"
#define TAINT_UNCONFIGURED REFIT_PREFIX "unconfigured"
/* The same taint under the prefixes by which the cluster autoscaler and Karpenter know a starting node. */
#define UNCONFIGURED_TAINTS                                                                                            \
    STRV(TAINT_UNCONFIGURED, "startup-taint.cluster-autoscaler.kubernetes.io/refit-unconfigured",                      \
         "readiness.k8s.io/refit-unconfigured")

enum {
    ANNOTATION_LIMIT = 32768,

    NODE_MAX_CARDS = 32
};

typedef enum {
    KUBELET_READY,
    KUBELET_NOT_READY,
    KUBELET_SILENT,
} KubeletState;

/* All strings but the first three are interned, so equal ones are the same pointer. */
typedef struct {
    char *name;
    char *uid;
    char *version;
    Labels *labels;
    char *annotations[ANNOTATION_COUNT]; /* NULL if absent, empty or over ANNOTATION_LIMIT */
    char *taints;                        /* spec.taints as JSON, or NULL */
    char *volumes;                       /* status.volumesAttached as JSON while it has a node effect, else NULL */
    char *boot_id;                       /* of the boot that the kubelet last reported from, or NULL */
    char *ip;                            /* for templates, or NULL */
    char *cordoned_by;                   /* the field manager that has set spec.unschedulable, or NULL */
    char *reboot_asked_by;               /* the one that has set the annotation `reboot`, or NULL */
    int64_t reboot_asked_at;             /* when it last wrote, so not before the request; or 0 */
    int64_t created;
    KubeletState kubelet;
    bool ready; /* the kubelet is, and has disk space and a network */
    bool unschedulable;
    bool deleting;
} Node;

Node *node_new(Json *object);
void node_free(Node *node);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Node, node_free)

/* Whether they differ in nothing but their version, as after a heartbeat. */
bool node_equal(const Node *a, const Node *b);

const char *annotation_key(Annotation annotation);

/* An annotation that holds JSON, parsed; NULL if it is absent or malformed. */
Json *node_json(const Node *node, Annotation annotation);

/* The same as a record of TYPE. */
G_GNUC_WARN_UNUSED_RESULT void *node_record(const Node *node, Annotation annotation, const RecordType *type);

/* Makes PATCH set ANNOTATION to VALUE (NULL or "" clears it), unless the node already has that. */
void node_patch_annotation(const Node *node, Json *patch, Annotation annotation, const char *value);
void node_patch_json(const Node *node, Json *patch, Annotation annotation, Json *value);
void node_patch_record(const Node *node, Json *patch, Annotation annotation, const RecordType *type,
                       const void *record);
void node_patch_blocker(const Node *node, Json *patch, const Wait *wait);
bool node_patch_is_empty(Json *patch);

bool node_drain_is_pending(const Node *node);
/* Whether the latest request, answered or not, is for a drain. */
bool node_wants_drain(const Node *node);
bool node_has_had_slot(const Node *node);
bool node_is_failing(const Node *node);
bool node_is_held(const Node *node);

/* desiredValues maps each variable of a config's templates to its text, and this to the NAMESPACE/SECRET that holds its
 * Secrets' values. A config without blanks has no such annotation. */
#define VALUES_SECRET "secret"

/* One name for a config, its values and the cards' targets (a map of serials) together. The last two are JSON text. */
char *target_name(const char *config, const char *values, const char *dpus);
char *node_target_name(const Node *node);

/* A card's target is "NAMESPACE/SECRET", and perhaps "#MARK". A change of mark alone asks for the node effect. */
char *card_target_secret(const char *target);
/* NAMESPACE/SECRET#LABELS/REINSTALL. LABELS is a digest, or NULL. REINSTALL is the last request's time in seconds. */
char *card_target_name(const char *secret, const char *labels, int64_t reinstall);
char *card_target_labels(const char *target);
int64_t card_target_reinstall(const char *target);
