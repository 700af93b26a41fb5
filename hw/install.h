/* SPDX-License-Identifier: Apache-2.0 */
/* One try at an install, as a driver and its caller see it, and the rule for trying again. */
#pragma once

#include "hw/dpu.h"
#include "hw/target.h"

/* How far a card has come in an update. A driver reports those from Resetting to Settling. */
typedef enum {
    CARD_JOB_PENDING,
    CARD_JOB_STARTING,
    CARD_JOB_RESETTING,
    CARD_JOB_PUSHING,
    CARD_JOB_INSTALLING,
    CARD_JOB_MISSING,
    CARD_JOB_BOOTING,
    CARD_JOB_SETTLING,
    CARD_JOB_FAILED,
    CARD_JOB_INSTALLED,
    CARD_JOB_RESTORED,
    CARD_JOB_ACTIVATING,
    CARD_JOB_CONNECTING, /* the host's links have yet to come up */
    CARD_JOB_READY
} CardJobPhase;

extern const char *const CARD_JOB_PHASE_NAMES[];

/* An install from the host. */
typedef struct {
    const char *serial;
    const char *address; /* where the card was last seen */
    const DpuTarget *target;
    int image;                            /* read with pread(), so that several installs can share it */
    GPtrArray *(*scan)(const Root *root); /* finds the host's cards, as they may move at a reset */
    CardMode mode;
    GPtrArray *earlier_log; /* the lines that earlier tries have read since they last reset the card */
    bool resume;            /* the last try has pushed the image, and this one only follows it to its end */
    bool push_was_cut;      /* after the image, but perhaps before all that follows it */
    int64_t age;            /* of the try that is resumed */
} Install;

/* What a good install leaves to be done. */
typedef struct {
    char *nic_firmware;         /* the version that the installer burned; "" if it does not say which */
    bool nic_needs_power_cycle; /* the installer found no lesser reset to load it */
    bool needs_power_cycle;     /* for other firmware, which the host cannot read back */
    GPtrArray *notices;
} InstallResult;

/* A message from the process that installs. Each has a phase, a log line or the result. */
typedef struct {
    CardJobPhase phase;
    int64_t percent; /* of the phase Pushing */
    char *log_line;
    InstallResult *result;
} InstallEvent;

extern const RecordType INSTALL_EVENT_RECORD;
G_DEFINE_AUTOPTR_CLEANUP_FUNC(InstallEvent, record_free)

void install_send_event(int channel, InstallEvent event);

typedef struct {
    const char *host;
    int port;
    const char *user;
    const char *password;
    /* One of these two is required: the BMC's TLS is verified or pinned. */
    GBytes *authority;
    const char *pinned_key; /* "sha256//BASE64" */
} Bmc;

/* What a BMC shows that its card is, and runs. Each text is empty if it does not say. */
typedef struct {
    char *firmware;
    char *system;
    int64_t generation;
} BmcVersions;

extern const RecordType BMC_VERSIONS_RECORD;
G_DEFINE_AUTOPTR_CLEANUP_FUNC(BmcVersions, record_free)

/* An install through the card's BMC, which pulls the image. */
typedef struct {
    Bmc bmc;
    const char *serial;
    const CardModel *model; /* for a check or a read-back it may be NULL, which takes the BMC's word */
    const DpuTarget *target;
    const BmcVersions *before; /* the try; for a read-back, what the install has left */
    bool resume;               /* another coordinator began this try, and it is only followed */
    bool cannot_report;        /* that was the first release's, whose bf.cfg asks for no report */
    bool may_reset;            /* an operator has said that the card's silent installer is not to be waited for */
    int64_t timeout;           /* without progress */
    const int *cancelled;      /* read atomically */
    /* Serves the image, with TRAILER after it, until the try ends. Gives host:port/path, for plain HTTP. */
    G_GNUC_WARN_UNUSED_RESULT char *(*serve_image)(GBytes *trailer, void *userdata, GError **error);
    /* A URL that the card may fetch to show that the install has worked, and whether something has fetched it. */
    const char *report_url;
    bool (*has_reported)(void *userdata);
    void *userdata;
} BmcInstall;

/* What a try has left behind. */
typedef struct {
    bool submitted;
    bool may_be_at_work;
    bool needs_power_cycle; /* for firmware that the host cannot read back */
    BmcVersions *installed; /* if it worked; the caller frees it */
} BmcOutcome;

/* The tries so far at one install, none of which has worked. */
typedef struct {
    int64_t count;
    const GError *failure; /* the last one's; NULL if it was cut short */
    bool may_be_at_work;   /* an installer has not been seen to end */
    bool touched;          /* the card may have lost its system */
    bool has_last_good;
} InstallTries;

/* The whole rule for trying again, from the host and through a BMC. */
bool install_may_try_again(InstallTries tries);
/* Whether the try with this NUMBER, counted from 1, is the one with the last good image. */
bool install_try_is_fallback(int64_t number);

/* Whether the host has the card's device, or may ask for it. */
static inline bool dpu_can_install(const Dpu *dpu, const DpuTarget *target)
{
    return !dpu->device_problem || (dpu->device_is_held && target->takes_device);
}
