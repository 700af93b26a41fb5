/* SPDX-License-Identifier: Apache-2.0 */
/* A DPUSet. */
#pragma once

#include "coordinator/model/group.h"
#include "hw/dpu.h"

#define ANNOTATION_TARGET "refit.dev/target" /* as spec.configuration is a pool's */
#define ANNOTATION_PAUSED "refit.dev/paused"
#define ANNOTATION_ADOPT "refit.dev/adopt"
#define ANNOTATION_TAKE_RSHIM "refit.dev/takeRshim"
#define ANNOTATION_SHA256 "refit.dev/sha256"            /* of a BFB, or of a flavor's NIC firmware */
#define ANNOTATION_NIC_FIRMWARE "refit.dev/nicFirmware" /* a URL */
#define ANNOTATION_PINNED "refit.dev/pinned"            /* the facts of either, once it has been read */
#define ANNOTATION_INSTALLED "refit.dev/installed"      /* the target that a DPU object has seen its card reach */
#define ANNOTATION_REINSTALL "refit.dev/reinstall"      /* on a DPUDevice: when a reinstall was last asked for */
#define ANNOTATION_HOST "refit.dev/node"                /* on a DPUDevice: an operator's word on where the card is */
#define ANNOTATION_BMC_KEY "refit.dev/bmcPublicKey"
#define ANNOTATION_BMC_SECRET "refit.dev/bmcSecret"
#define LABEL_NODE DPF_PREFIX "dpunode-name"
#define LABEL_PCI_ADDRESS DPF_PREFIX "dpudevice-pciAddress"
#define ANNOTATION_POWER_CYCLE DPF_PREFIX "host-power-cycle-required"
/* On a DPU. Refit takes it off before it deletes one, so a DPU that is deleted with it is someone else's doing. */
#define FINALIZER_REINSTALL "refit.dev/reinstall"
#define ADOPT_SUFFIX "-adopt"

typedef struct {
    Group group;
    Selector *device_selector; /* owned; NULL if it is invalid */
    Json *template;
    Json *effect;
    bool rolling;
    bool power_cycles;
    const char *new_field; /* of its target, that the first release's agent refuses; set when it is rendered */
    bool resets_cards;     /* its target has settings or NIC firmware; set when it is rendered */
    bool may_power_cycle;  /* for one of those settings; likewise */
    CardMode mode;         /* that its flavor asks for; likewise */
} DpuSet;

/* Reads the set from its object. */
void dpu_set_read(DpuSet *set);
void dpu_set_free(DpuSet *set);

/* Whether its node effect has KIND, in any of its spellings. */
bool dpu_set_has_effect(const DpuSet *set, const char *kind);

/* The value of LABEL_SET_NAME on its DPUs, and whether DPU has it. */
#define LABEL_SET_NAME DPF_PREFIX "dpuset-name"
char *dpu_set_label(const DpuSet *set);
bool dpu_set_owns(const DpuSet *set, const Object *dpu);
