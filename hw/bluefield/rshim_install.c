/* SPDX-License-Identifier: Apache-2.0 */
#include "hw/bluefield/rshim_install.h"

#include <sys/stat.h>

#include "common/util/digest.h"
#include "common/util/io.h"
#include "hw/bluefield/bfb.h"
#include "hw/bluefield/flavor.h"
#include "hw/bluefield/install_log.h"
#include "hw/bluefield/rshim.h"

#define PIECE (256 * KIB)

/*
 * A first boot may crash or restart after it has said that it is up, so the card is watched for a little longer. A slow
 * card gets more time than a fast one: after a usual install of 15 minutes, these limits.
 */
#define SETTLE_LIMIT (45 * SECOND)
#define READY_LIMIT (3 * MINUTE)
enum {
    SETTLE_SHARE = 20,
    READY_SHARE = 5,
    POLL_SHARE = 100
};

typedef struct {
    const Root *root;
    const Install *install;
    int channel;
    Rshim *rshim;
    InstallLog log;
    int64_t started;
} Session;

static void session_done(Session *session)
{
    rshim_free(session->rshim);
    install_log_done(&session->log);
}
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Session, session_done)

static void report_phase(const Session *session, CardJobPhase phase, int percent)
{
    install_send_event(session->channel, (InstallEvent){.phase = phase, .percent = percent});
}

static void pause_briefly(const Session *session)
{
    g_usleep((gulong)CLAMP((g_get_monotonic_time() - session->started) / POLL_SHARE, 20 * MSEC, 500 * MSEC));
}

/* A reset can move the card to another address and rshim number, so it is looked up each time. */
static Dpu *claim_card(Session *session, GPtrArray **ret_dpus, GError **error)
{
    g_clear_pointer(&session->rshim, rshim_free);
    *ret_dpus = session->install->scan(session->root);
    Dpu *dpu = dpu_find(*ret_dpus, session->install->serial, session->install->address);
    if (!dpu)
        return fail_null(error, ERROR_CARD_MISSING, "the card is not on the PCI bus");
    if (!dpu_can_install(dpu, session->install->target))
        return fail_null(error, ERROR_RSHIM_UNAVAILABLE, "%s", dpu->device_problem);
    session->rshim = rshim_claim(session->root, dpu->device, error);
    return session->rshim && (!dpu->device_is_held || rshim_take_over(session->rshim, error)) ? dpu : NULL;
}

static bool read_log(Session *session)
{
    g_autoptr(GPtrArray) lines = session->rshim ? rshim_take_log(session->rshim, NULL) : NULL;
    ARRAY_FOREACH (char, line, lines) {
        install_send_event(session->channel, (InstallEvent){.log_line = line});
        install_log_feed(&session->log, line);
    }
    return lines != NULL;
}

/* Returns whether the card is there. */
static bool watch_card(Session *session)
{
    g_autoptr(GPtrArray) dpus = NULL;
    if (read_log(session))
        return true;
    g_clear_pointer(&session->rshim, rshim_free);
    rshim_stop_clearing(session->root);
    return claim_card(session, &dpus, NULL);
}

static bool push_image(Session *session, int boot, GError **error)
{
    const Install *install = session->install;
    struct stat status;
    if (fstat(install->image, &status) < 0)
        return fail_errno(error, "cannot read the image");

    g_autoptr(Digest) digest = digest_new(EVP_sha256());
    g_autofree char *piece = g_malloc(PIECE);
    int reported = 0;
    report_phase(session, CARD_JOB_PUSHING, 0);
    for (off_t offset = 0; offset < status.st_size && !session->log.failure_is_final;) {
        ssize_t count = TEMP_FAILURE_RETRY(pread(install->image, piece, PIECE, offset));
        if (count <= 0)
            return fail_errno(error, "cannot read the image");
        digest_add(digest, piece, (size_t)count);
        offset += count;

        /* Without its last piece the stream starts no installer. */
        g_autofree char *actual = offset >= status.st_size ? digest_finish(digest) : NULL;
        if (actual && !str_equal(actual, install->target->image->sha256))
            return fail(error, ERROR_DIGEST_MISMATCH, "the image changed on disk after it was verified");
        if (actual)
            report_phase(session, CARD_JOB_PUSHING, reported = 100);
        if (!io_write(boot, piece, (size_t)count, "the boot stream", error))
            return false;

        int percent = (int)(100 * offset / status.st_size);
        if (percent != reported) {
            report_phase(session, CARD_JOB_PUSHING, reported = percent);
            read_log(session);
        }
    }
    g_autoptr(GBytes) bfcfg = bfcfg_render(install->target->flavor, install->target->image, NULL);
    return session->log.failure_is_final || io_write_bytes(boot, bfcfg, "the boot stream", error);
}

static bool push(Session *session, const Dpu *dpu, GError **error)
{
    if (!rshim_prepare_boot(session->rshim, dpu->model->generation, session->log.nic_mode, error))
        return false;
    report_phase(session, CARD_JOB_RESETTING, 0);
    auto_fd boot = rshim_reset_and_open_boot(session->rshim, error);
    if (boot < 0)
        return false;
    /* Lines from just before the reset belong to the old system. */
    read_log(session);
    install_log_done(&session->log);
    session->log.before_push = false;
    session->log.from_stream = true;

    g_autoptr(GError) broken = NULL;
    if (push_image(session, boot, &broken))
        return true;
    read_log(session);
    if (error_code(broken) == ERROR_DIGEST_MISMATCH)
        return fail_with(error, &broken);
    return fail(error, ERROR_INSTALL_FAILED, "the card stopped taking the image: %s",
                session->log.failure ?: broken->message);
}

static bool follow(Session *session, GError **error)
{
    const InstallLog *log = &session->log;
    CardJobPhase phase = CARD_JOB_PUSHING;
    for (int64_t booted_at = 0, ready_at = 0;; pause_briefly(session)) {
        bool present = watch_card(session);
        if (log->failure_is_final && log->login_refused) {
            report_phase(session, CARD_JOB_BOOTING, 0);
            return fail(error, ERROR_BMC_REFUSED, "%s; give the flavor the BMC's present password as BMC_PASSWORD",
                        log->failure);
        }
        if (log->failure_is_final)
            return fail(error, ERROR_INSTALL_FAILED, "%s", log->failure);

        int64_t now = g_get_monotonic_time();
        booted_at = log->booted ? booted_at ?: now : 0;
        /* Some systems never say more than "Linux up". */
        bool ready = log->ready ||
                     (booted_at && now - booted_at >= MIN((booted_at - session->started) / READY_SHARE, READY_LIMIT));
        ready_at = ready && present ? ready_at ?: now : 0;
        if (ready_at && now - ready_at >= MIN((ready_at - session->started) / SETTLE_SHARE, SETTLE_LIMIT))
            return true;

        CardJobPhase current = !present     ? CARD_JOB_MISSING
                               : ready      ? CARD_JOB_SETTLING
                               : log->ended ? CARD_JOB_BOOTING
                                            : CARD_JOB_INSTALLING;
        if (current != phase)
            report_phase(session, phase = current, 0);
    }
}

/* The installer may be an earlier try's, or someone else's. */
static bool await_idle_and_push(Session *session, GError **error)
{
    while (session->log.at_work) {
        pause_briefly(session);
        watch_card(session);
    }
    g_autoptr(GPtrArray) dpus = NULL;
    const Dpu *dpu = claim_card(session, &dpus, error);
    return dpu && push(session, dpu, error);
}

static InstallLog expect(const Install *install, const Dpu *dpu)
{
    const DpuTarget *target = install->target;
    bool nic_mode = dpu->model->generation == 3 && install->mode == CARD_MODE_NIC;
    return (InstallLog){
        .nic_mode = nic_mode,
        .either_mode = dpu->model->generation == 2,
        .has_installer = target->image->has_installer,
        .writes_system = flavor_installs_system(target) && !nic_mode,
        .brings_nic_firmware = bfb_version(target->image, dpu->model->generation, COMPONENT_NIC_FIRMWARE) != NULL,
        .flavor = target->flavor,
        .before_push = !install->resume,
    };
}

/* NVIDIA's bfb-install takes no lock and empties the log as it reads, so only its process shows that it runs. */
static bool vendors_installer_runs(const Root *root)
{
    g_autoptr(GPtrArray) names = root_list(root, "/proc");
    ARRAY_FOREACH (const char, name, names) {
        g_autofree char *path = g_strconcat("/proc/", name, "/comm", NULL);
        g_autofree char *command = g_ascii_isdigit(*name) ? root_read_text(root, path) : NULL;
        if (command && str_equal(g_strchomp(command), "bfb-install"))
            return true;
    }
    return false;
}

static void await_vendors_installer(const Session *session)
{
    if (vendors_installer_runs(session->root))
        install_send_event(session->channel, (InstallEvent){.log_line = (char *)"== bfb-install runs on this host"});
    while (vendors_installer_runs(session->root))
        pause_briefly(session);
}

static bool check_bfcfg_was_sent(const Install *install, GError **error)
{
    g_autoptr(GBytes) bfcfg = bfcfg_render(install->target->flavor, install->target->image, NULL);
    return !install->push_was_cut || !g_bytes_get_size(bfcfg) ||
           fail(error, ERROR_INSTALL_FAILED,
                "the push was cut short at its end, so the card may have installed without its bf.cfg");
}

bool rshim_install(const Root *root, const Install *install, int channel, GError **error)
{
    g_auto(Session) session = {root, install, channel, .started = g_get_monotonic_time()};
    /* A try that is resumed near its end must still watch the first boot for as long. */
    session.started -= install->resume ? install->age : 0;
    if (!install->resume)
        await_vendors_installer(&session);
    g_autoptr(GPtrArray) dpus = NULL;
    const Dpu *dpu = claim_card(&session, &dpus, error);
    if (!dpu)
        return false;
    session.log = expect(install, dpu);
    ARRAY_FOREACH (const char, line, install->earlier_log)
        install_log_feed(&session.log, line);
    /* Without the log there is no telling whether an installer is at work. */
    g_autoptr(GPtrArray) readable = rshim_peek_log(session.rshim, error);
    if (!readable)
        return false;
    read_log(&session);

    if (install->resume && !session.log.from_stream && !session.log.ended)
        return fail(error, ERROR_INSTALL_FAILED, "the install was cut short before the card had begun it");
    if ((!install->resume && !await_idle_and_push(&session, error)) || !follow(&session, error) ||
        !check_bfcfg_was_sent(install, error))
        return false;
    const InstallLog *log = &session.log;
    InstallResult result = {log->nic_firmware, log->nic_needs_power_cycle, log->cec_needs_power_cycle, log->notices};
    install_send_event(channel, (InstallEvent){.result = &result});
    return true;
}
