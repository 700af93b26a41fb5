/* SPDX-License-Identifier: Apache-2.0 */
/* A cached object. It is kept as text, since a tree takes ten times the memory. */
#pragma once

#include "common/kube/selector.h"
#include "coordinator/model/compact_text.h"

#define DPF_PREFIX "provisioning.dpu.nvidia.com/"

typedef struct {
    char *key;
    char *namespace;  /* interned */
    const char *name; /* the end of KEY */
    char *uid;
    char *version;
    Labels *labels; /* of a compact object, only those that it is found by: see object_labels() */
    int64_t created;
    bool deleting;
    int64_t deleted;   /* when that began */
    CompactText *text; /* annotations, finalizers, generation, spec, status and data */
    char *inputs;      /* a digest of what rendering reads of it, or NULL */
} Object;

/* WITH_BODY keeps spec, status and data. The object's KEY stays at its address until object_done(). */
void object_set(Object *object, const char *key, Json *json, bool with_body);
/* For the kinds of which there are thousands. Of its labels, only KEY_LABELS are at hand. See compact_text_new(). */
void object_set_compact(Object *object, const char *key, Json *json, const char *const *key_labels, char **sample);
void object_done(Object *object);

/* The object again, as far as it was kept. */
Json *object_json(const Object *object);
Labels *object_labels(const Object *object);
/* Whether its text has WORD anywhere. That is far quicker to tell than what object_json() has. */
bool object_mentions(const Object *object, const char *word);
bool object_has_finalizer(const Object *object, const char *finalizer);

/* The condition of TYPE in the status of JSON, or NULL. */
#define object_condition(json, type) json_find(json_at(json, "status", "conditions"), "type", type)

/* Whether a MachineConfig is the result of a render, ours or upstream's. */
bool object_is_rendered(const char *name, Json *json);
#define ANNOTATION_RENDERED_FOR "refit.dev/renderedFor"
/* On a rendered target: {"kind", "image", "sha256", "version"} of the OS image or the BFB in it. */
#define ANNOTATION_IMAGE "refit.dev/image"
/* On a restored DPUSet, since the older of two gets a card that both select. */
#define ANNOTATION_CREATED "refit.dev/created"
/* On a restored Node: see restored.h. */
#define ANNOTATION_EXPORTED_TARGETS "refit.dev/exportedTargets"
/* On a DPUDevice that Refit made, and so may move or delete: the node. */
#define ANNOTATION_DISCOVERED "refit.dev/discoveredOn"
