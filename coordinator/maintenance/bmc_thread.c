/* SPDX-License-Identifier: Apache-2.0 */
#include "coordinator/maintenance/bmc_thread.h"

#include <fcntl.h>
#include <openssl/crypto.h>
#include <sys/eventfd.h>

#include "common/util/cache.h"
#include "common/util/text.h"
#include "coordinator/model/dpu_set.h"
#include "hw/models.h"
#include "hw/target_reader.h"

enum {
    HTTPS_PORT = 443
};

/* What the server has open for one try. */
typedef struct {
    const BmcWork *work;
    char *image_path;
    char *report_path;
} Served;

BmcWork *bmc_work_new(const BmcSettings *settings, const char *serial, const CardModel *model, Json *device)
{
    BmcWork *work = g_atomic_rc_box_new(BmcWork);
    *work = (BmcWork){*settings, g_strdup(serial), model, device, .ended = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK)};
    server_ref(settings->server);
    return work;
}

static void work_done(void *userdata)
{
    BmcWork *work = userdata;
    server_unref(work->settings.server);
    g_free(work->serial);
    g_free(work->try_name);
    json_free(work->device);
    json_free(work->credentials);
    record_free(work->target);
    record_free(work->before);
    record_free(work->outcome.installed);
    fd_close(&work->ended);
    g_clear_error(&work->error);
}

void bmc_work_unref(BmcWork *work)
{
    g_atomic_rc_box_release_full(work, work_done);
}

static char *serve_image(GBytes *trailer, void *userdata, GError **error)
{
    Served *served = userdata;
    const BmcSettings *settings = &served->work->settings;
    int image = openat(settings->cache, served->work->target->image->sha256, O_RDONLY | O_CLOEXEC);
    if (image < 0)
        return fail_errno_null(error, "cannot open the cached image");
    served->image_path = server_offer(settings->server, image, trailer);
    return g_strconcat(settings->image_address, served->image_path, NULL);
}

static bool has_reported(void *userdata)
{
    const Served *served = userdata;
    return server_was_asked(served->work->settings.server, served->report_path);
}

static bool fetch_image(const BmcWork *work, GError **error)
{
    const DpuTarget *target = work->target;
    CacheRequest image = {target->url, target->image->sha256, (size_t)target->image->size, work->settings.authorities};
    return cache_fetch(work->settings.cache, image, error);
}

static bool prepare(BmcWork *work, const BmcInstall *request, GError **error)
{
    BmcVersions *versions = dpu_target_driver(work->target)->bmc_check(request, error);
    if (!versions)
        return false;
    work->model = model_of_generation(dpu_target_driver(work->target), versions->generation);
    /* A try that is resumed is judged against what the card ran before it began. */
    if (work->resume && work->before) {
        record_free(versions);
    } else {
        record_free(work->before);
        work->before = versions;
    }
    return fetch_image(work, error);
}

static bool read_back(const BmcWork *work, const BmcInstall *request, GError **error)
{
    return dpu_target_driver(work->target)->bmc_read_back(request, error);
}

static bool install(BmcWork *work, BmcInstall *request, GError **error)
{
    /* A successor must arrive at the same path, and nobody else. */
    const char *password = request->bmc.password;
    g_autofree char *token =
        g_compute_hmac_for_string(G_CHECKSUM_SHA256, (const guchar *)password, strlen(password), work->try_name, -1);
    g_autofree char *report_path = g_strconcat("/installed/", token, NULL);
    g_autofree char *report_url = g_strconcat("http://", work->settings.image_address, report_path, NULL);
    Served served = {work, NULL, report_path};
    request->report_url = report_url;
    request->userdata = &served;

    server_expect(work->settings.server, report_path);
    bool installed = work->model->driver->bmc_install(request, &work->outcome, error);
    server_withdraw(work->settings.server, report_path);
    if (served.image_path)
        server_withdraw(work->settings.server, served.image_path);
    g_free(served.image_path);
    return installed;
}

static void *run(void *userdata)
{
    BmcWork *work = userdata;
    g_autoptr(GBytes) authority = text_to_bytes(json_string_at(work->credentials, "ca.crt") ?: "");
    BmcInstall request = {
        .bmc = {json_string_at(work->device, "spec", "bmcIp"),
                (int)json_int_at(work->device, "spec", "bmcPort") ?: HTTPS_PORT,
                json_string_at(work->credentials, "username") ?: "root", json_string_at(work->credentials, "password"),
                authority, resource_annotation(work->device, ANNOTATION_BMC_KEY)},
        .serial = work->serial,
        .model = work->model,
        .target = work->target,
        .before = work->before,
        .resume = work->resume,
        .cannot_report = work->cannot_report,
        .may_reset = work->may_reset,
        .timeout = work->settings.timeout,
        .cancelled = &work->cancelled,
        .serve_image = serve_image,
        .has_reported = has_reported,
    };
    if (work->reads_back)
        read_back(work, &request, &work->error);
    else if (work->try_name)
        install(work, &request, &work->error);
    else
        prepare(work, &request, &work->error);
    eventfd_write(work->ended, 1);
    int *threads = work->settings.threads;
    bmc_work_unref(work);
    OPENSSL_thread_stop();
    g_atomic_int_add(threads, -1);
    return NULL;
}

void bmc_work_start(BmcWork *work)
{
    record_free(work->outcome.installed);
    work->outcome = (BmcOutcome){0};
    g_atomic_int_inc(work->settings.threads);
    g_thread_unref(g_thread_new("bmc", run, g_atomic_rc_box_acquire(work)));
}

bool bmc_threads_await(const BmcSettings *settings)
{
    int64_t deadline = g_get_monotonic_time() + 2 * SECOND;
    while (g_atomic_int_get(settings->threads) && g_get_monotonic_time() < deadline)
        g_usleep(10 * MSEC);
    return !g_atomic_int_get(settings->threads);
}
