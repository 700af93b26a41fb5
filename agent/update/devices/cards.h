/* SPDX-License-Identifier: Apache-2.0 */
/* A host's cards. A flash has no undo, so they only roll forward. */
#pragma once

#include "agent/update/plan/plan.h"
#include "hw/scan.h"
#include "hw/target_reader.h"

/* Without SHOW, each new phase is logged. PERCENT counts only in the phase Pushing. */
typedef struct {
    void (*show)(const char *serial, CardJobPhase phase, int percent, void *userdata);
    void *userdata;
} CardProgress;

typedef struct {
    const Host *host;
    Journal *journal;
    const Target *target;
    CardProgress progress;
} Cards;

typedef struct {
    GHashTable *jobs; /* serial to CardJob */
} CardsWork;

/* Takes every job as far as it goes in this boot. *RET_RESET is what the host must then do before the next call. */
G_GNUC_WARN_UNUSED_RESULT bool cards_advance(const Cards *cards, Reset *ret_reset, GError **error);

/* Carries out a warm reboot or a power cycle. */
G_GNUC_WARN_UNUSED_RESULT bool cards_reset_host(const Cards *cards, Reset reset, GError **error);

/* Installs on the cards with these SERIALS, side by side, retrying and falling back to the last good image. */
G_GNUC_WARN_UNUSED_RESULT bool cards_install(const Cards *cards, const GPtrArray *serials, GError **error);

/* The host's cards, with their modes read. */
GPtrArray *cards_scan(const Host *host);
/* How long a card may take to come back after a reset. */
int64_t cards_patience(const Host *host);
/* Logs and shows a job's new phase, and saves the journal. */
void cards_enter_phase(const Cards *cards, const char *serial, CardJobPhase phase, int percent);

/* Notes in the journal which ports have a driver, and then unbinds them. */
G_GNUC_WARN_UNUSED_RESULT bool cards_unbind_ports(const Cards *cards, const char *serial, const Dpu *dpu,
                                                  GError **error);
/* Binds those ports again, and starts the card's system if it was shut down. Both are read back. */
G_GNUC_WARN_UNUSED_RESULT bool cards_bind_ports(const Cards *cards, const char *serial, GError **error);
G_GNUC_WARN_UNUSED_RESULT bool cards_start_system(const Cards *cards, const char *serial, GError **error);
/* Binds the ports and starts the system of every card of the transaction. */
G_GNUC_WARN_UNUSED_RESULT bool cards_restore(const Cards *cards, GError **error);

/* Adds the ports whose link is up now to RECORD's. cards_await_links() waits until all of those are up. */
void cards_note_links(const Root *root, const Dpu *dpu, CardRecord *record);
G_GNUC_WARN_UNUSED_RESULT bool cards_await_links(const Cards *cards, const char *serial, GError **error);

/* The path by which a tool can open a cached firmware image. */
G_GNUC_WARN_UNUSED_RESULT char *cards_firmware_path(const Host *host, const FirmwareFile *firmware, GError **error);

/* Downloads a target's images into the cache, and checks them. */
G_GNUC_WARN_UNUSED_RESULT bool cards_fetch(const Host *host, const DpuTarget *target, GError **error);

/* The digests of the images that JOURNAL's records or TARGET name. */
void cards_list_images(const Journal *journal, const Target *target, GPtrArray *digests);

/* What TARGET gives the card with this SERIAL. */
G_GNUC_WARN_UNUSED_RESULT DpuTarget *cards_target_of(const Target *target, const char *serial, GError **error);
CardRecord *cards_record(Journal *journal, const char *serial);
/* Records that a card has all of a target, and that this was read back. */
void cards_settle(CardRecord *record, const char *target_name, const DpuTarget *target, const Dpu *dpu);
/* Records what an install of TARGET has written besides the image, and the reset that this needs. */
void cards_note_install(CardRecord *record, const DpuTarget *target, const char *target_name);
/* Gives TARGET the cards that are settled at the current generation's targets. */
G_GNUC_WARN_UNUSED_RESULT bool cards_add_current(const Root *root, const Journal *journal, Target *target,
                                                 GError **error);
