/* SPDX-License-Identifier: Apache-2.0 */
#include "coordinator/maintenance/bmc_job.h"

#include <sys/eventfd.h>

#include "common/util/log.h"
#include "common/util/text.h"
#include "coordinator/model/bmc_inputs.h"
#include "hw/models.h"
#include "hw/target_reader.h"

#define DEFAULT_BMC_SECRET "refit-bmc"
#define DPF_BMC_SECRET "bmc-shared-password"
enum {
    MAX_FAILURES_BETWEEN_TRIES = 10
};

struct BmcJob {
    BmcWork *work;
    BmcPhase phase;
    BmcReport *report;
    int64_t tries;   /* the present one included; the report gets it once that is prepared */
    bool try_is_due; /* it is prepared, and starts once the Node carries the report */
    bool submitted;  /* some try has given the card an image */
    bool zero_trust;
    bool only_follows; /* the target is no longer wanted, so the try that is under way is the last */
    char *secret_namespace;
    char *secret_name; /* NULL for the shared one */
    char *target_key;
    char *last_good_key;
    char *installed; /* for a read-back, the digest of the install */
    GError *refusal; /* why it must not even be prepared */
    GError *failure; /* of the last try at the target */
    GError *error;   /* of the preparation */
    LoopCallback changed;
    void *userdata;
    KubeCall *call;
    sd_event_source *source;
    Timer retry;
    unsigned failures;
};

static bool is_falling_back(const BmcJob *job)
{
    return install_try_is_fallback(job->tries);
}

static void end(BmcJob *job, bool installed)
{
    BmcReport *report = job->report;
    const DpuTarget *target = job->work->target;
    job->phase = BMC_ENDED;
    str_take(&report->id, g_strconcat(report->id, "-ended", NULL));
    g_clear_pointer(&report->before, record_free);
    if (installed) {
        report->install = dpu_target_install_digest(target);
        report->version = g_strdup(dpu_target_version(target));
        report->firmware_only = !dpu_target_driver(target)->writes_system(target);
        report->needs_power_cycle = job->work->outcome.needs_power_cycle;
        report->after = g_steal_pointer(&job->work->outcome.installed);
    }
    if (installed && !is_falling_back(job))
        return;
    report->error = g_error_new(REFIT_ERROR, job->failure ? job->failure->code : ERROR_INSTALL_FAILED, "%s%s",
                                job->failure ? job->failure->message : "every try at the install failed",
                                installed ? ". The last good image is back on it"
                                : report->installer_unaccounted
                                    ? ". An installer may still be at work, so only refitctl retry resets the card"
                                    : "");
}

static void on_try_ended(BmcJob *job, const GError *error)
{
    BmcWork *work = job->work;
    job->submitted |= work->outcome.submitted;
    job->report->installer_unaccounted = error && work->outcome.may_be_at_work;
    if (error && !is_falling_back(job))
        record_set_error(&job->failure, error);

    InstallTries tries = {job->tries, error, work->outcome.may_be_at_work, job->submitted, job->last_good_key != NULL};
    if (!error || job->only_follows || !install_may_try_again(tries)) {
        end(job, !error);
        return;
    }
    job->tries++;
    work->resume = work->cannot_report = work->may_reset = false;
    timer_start(&job->retry, 0);
}

static void on_prepared(BmcJob *job, const GError *error)
{
    record_set_error(&job->error, error);
    bool transient = error && error_code_class(error_code(error)) == ERROR_CLASS_TRANSIENT;
    if (!error) {
        record_free(job->report->before);
        job->report->before = record_copy(&BMC_VERSIONS_RECORD, job->work->before);
        job->report->tries = job->tries;
        job->try_is_due = true;
    }
    /* Between two tries the node is out of service, so a preparation that keeps failing ends the job. */
    if (job->phase != BMC_INSTALLING)
        job->phase = error ? BMC_UNPREPARED : BMC_PREPARED;
    else if (error && (!transient || job->failures >= MAX_FAILURES_BETWEEN_TRIES))
        end(job, false);
    if (transient && job->phase != BMC_ENDED)
        timer_start(&job->retry, backoff_delay(++job->failures, SECOND, 5 * MINUTE));
}

/* What is not in effect may be after the next power cycle. A refused password, repeated, locks the account. */
static void on_read_back(BmcJob *job, const GError *error)
{
    record_set_error(&job->error, error);
    job->phase = error ? BMC_UNPREPARED : BMC_ENDED;
    if (error && error_code(error) != ERROR_BMC_REFUSED)
        timer_start(&job->retry, backoff_delay(++job->failures, SECOND, 5 * MINUTE));
}

/* Takes ERROR. */
static void conclude(BmcJob *job, GError *error)
{
    g_autoptr(GError) owned = error;
    g_autofree char *try_name = g_steal_pointer(&job->work->try_name);
    if (error)
        log_failure((LogFields){.dpu = job->work->serial}, error);
    if (job->work->reads_back)
        on_read_back(job, error);
    else if (try_name)
        on_try_ended(job, error);
    else
        on_prepared(job, error);
    job->changed(job->userdata);
}

static int on_thread_ended(sd_event_source *source, int fd, uint32_t events, void *userdata)
{
    BmcJob *job = userdata;
    eventfd_t count = 0;
    eventfd_read(fd, &count);
    conclude(job, g_steal_pointer(&job->work->error));
    return 0;
}

static Json *decode_secret(const KubeReply *reply, GError **error)
{
    if (reply->error)
        return fail_null(error, error_code(reply->error), "%s", reply->error->message);
    Json *data = json_map();
    JSON_FOREACH_MEMBER (key, value, json_at(reply->body, "data")) {
        g_autoptr(GBytes) bytes = text_decode_base64(json_as_string(value) ?: "");
        char *text = bytes ? text_from_bytes(bytes) : g_strdup("");
        /* A password made with `echo` or saved by an editor ends in a line break. */
        while (g_str_has_suffix(text, "\n") || g_str_has_suffix(text, "\r"))
            text[strlen(text) - 1] = '\0';
        json_set(data, key, json_text_take(text));
    }
    return data;
}

static bool take_target(const BmcJob *job, const KubeReply *reply, GError **error)
{
    BmcWork *work = job->work;
    g_autoptr(Json) data = decode_secret(reply, error);
    g_autoptr(Json) json = data ? json_parse(json_string_at(data, DPU_TARGET_KEY), error) : NULL;
    record_free(work->target);
    work->target = json ? dpu_target_from_json(json, error) : NULL;
    if (!work->target)
        return false;
    /* The host has installed another image since, so the versions that the BMC's install left say nothing. */
    g_autofree char *digest = job->installed && !job->zero_trust ? dpu_target_install_digest(work->target) : NULL;
    if (digest && !str_equal(digest, job->installed)) {
        record_free(work->before);
        work->before = record_new(&BMC_VERSIONS_RECORD);
    }
    const CardDriver *driver = dpu_target_driver(work->target);
    return ((work->model ? work->model->driver == driver : job->zero_trust) && driver->bmc_install) ||
           fail(error, ERROR_UNSUPPORTED, "Refit cannot install this model of card through its BMC");
}

static void on_target(const KubeReply *reply, void *userdata)
{
    BmcJob *job = userdata;
    GError *error = NULL;
    if (take_target(job, reply, &error))
        bmc_work_start(job->work);
    else
        conclude(job, error);
}

static void on_credentials(const KubeReply *reply, void *userdata)
{
    BmcJob *job = userdata;
    BmcWork *work = job->work;
    GError *error = NULL;
    json_take(&work->credentials, decode_secret(reply, &error));
    g_prefix_error(&error, "the BMC's Secret, in the namespace %s: ", job->secret_namespace);
    if (!error && !json_at(work->credentials, "password"))
        error_set(&error, ERROR_BAD_CREDENTIALS, "the BMC's Secret has no password");
    else if (!error && !json_at(work->credentials, "ca.crt") && !resource_annotation(work->device, ANNOTATION_BMC_KEY))
        error_set(&error, ERROR_BAD_CREDENTIALS,
                  "the BMC cannot be verified; put ca.crt in its Secret, or " ANNOTATION_BMC_KEY " on its DPUDevice");
    if (error) {
        conclude(job, error);
        return;
    }
    g_auto(GStrv) place =
        g_strsplit(is_falling_back(job) && job->last_good_key ? job->last_good_key : job->target_key, "/", 2);
    kube_send(work->settings.kube, (KubeRequest){.resource = &RESOURCE_SECRET, .namespace = place[0], .name = place[1]},
              &job->call, on_target, job);
}

static void ask_for_secret(BmcJob *job, const char *name, void (*answered)(const KubeReply *, void *))
{
    KubeRequest request = {.resource = &RESOURCE_SECRET, .namespace = job->secret_namespace, .name = name};
    kube_send(job->work->settings.kube, request, &job->call, answered, job);
}

static void on_dpf_credentials(const KubeReply *reply, void *userdata)
{
    BmcJob *job = userdata;
    if (reply->status == HTTP_NOT_FOUND)
        conclude(job, g_error_new(REFIT_ERROR, ERROR_NOT_FOUND,
                                  "neither the Secret " DEFAULT_BMC_SECRET " nor " DPF_BMC_SECRET
                                  " exists in the namespace %s",
                                  job->secret_namespace));
    else
        on_credentials(reply, userdata);
}

static void on_default_credentials(const KubeReply *reply, void *userdata)
{
    if (reply->status == HTTP_NOT_FOUND)
        ask_for_secret(userdata, DPF_BMC_SECRET, on_dpf_credentials);
    else
        on_credentials(reply, userdata);
}

static void prepare(void *userdata)
{
    BmcJob *job = userdata;
    if (job->refusal)
        conclude(job, g_error_copy(job->refusal));
    else if (job->secret_name)
        ask_for_secret(job, job->secret_name, on_credentials);
    else
        ask_for_secret(job, DEFAULT_BMC_SECRET, on_default_credentials);
}

static bool check_device(const Fleet *fleet, Json *device, GError **error)
{
    const char *host = json_string_at(device, "spec", "bmcIp");
    if (!host || !g_hostname_is_ip_address(host))
        return fail(error, ERROR_INVALID_TARGET, "its DPUDevice has no IP address in spec.bmcIp");
    if (!device_own_secret(device))
        return true;
    if (!text_is_object_name(device_own_secret(device)))
        return fail(error, ERROR_INVALID_TARGET, "its DPUDevice's bmcCredentialSecretName is not the name of a Secret");
    INDEX_FOREACH (const Object, object, fleet->devices_by_secret, device_own_secret(device)) {
        if (!str_equal(object->name, resource_name(device)))
            return fail(error, ERROR_INVALID_TARGET,
                        "the Secret %s serves one device, and the DPUDevice %s names it too", device_own_secret(device),
                        object->name);
    }
    return true;
}

/* A node can write its own annotations, so it gets only targets that the coordinator has rendered. */
static char *rendered_secret(const Fleet *fleet, const char *target)
{
    g_autofree char *key = card_target_secret(target);
    return key && fleet_get(fleet, KIND_TARGET, NULL, key) ? g_steal_pointer(&key) : NULL;
}

static void take_over(BmcJob *job, const BmcReport *earlier)
{
    BmcWork *work = job->work;
    bool retried = !str_equal(earlier->retry, job->report->retry);
    if (bmc_report_is_open(earlier) && (job->zero_trust || str_equal(earlier->request, job->report->request))) {
        work->resume = job->submitted = true;
        work->before = record_copy(&BMC_VERSIONS_RECORD, earlier->before);
        /* The first release counted no tries. */
        work->cannot_report = !earlier->tries;
        job->tries = MAX(1, earlier->tries);
        record_set_text(&job->report->request, earlier->request);
    }
    work->may_reset = earlier->installer_unaccounted && retried;
    if (earlier->installer_unaccounted && !retried && !job->refusal)
        error_set(&job->refusal, ERROR_INSTALL_TIMEOUT,
                  "an earlier install fell silent, and its installer may still be at work; check the card's console, "
                  "and refitctl retry then resets it");
}

/* It begins once the caller is back in the loop. */
static BmcJob *job_new(const BmcSettings *settings, const FleetNode *node, const Card *card, LoopCallback changed,
                       void *userdata)
{
    g_autoptr(Json) facts = card_facts(node, card->serial);
    Json *device = bmc_inputs_device(node, card);
    BmcJob *job = g_new(BmcJob, 1);
    *job = (BmcJob){
        .work = bmc_work_new(settings, card->serial, model_named(json_string_at(facts, "model")), device),
        .report = record_new(&BMC_REPORT_RECORD),
        .zero_trust = card->proof != PROOF_NOT_NEEDED,
        .secret_namespace = g_strdup(node->fleet->namespace),
        .secret_name = g_strdup(device_own_secret(device) ?: resource_annotation(device, ANNOTATION_BMC_SECRET)),
        .tries = 1,
        .changed = changed,
        .userdata = userdata,
    };
    sd_event_add_io(kube_loop(settings->kube), &job->source, job->work->ended, EPOLLIN, on_thread_ended, job);
    timer_init(&job->retry, kube_loop(settings->kube), prepare, job);
    timer_start(&job->retry, 0);
    return job;
}

/* A node can write its own desiredDPUs, so only what a DPUSet wants is installed. */
static const char *choose_target(BmcJob *job, const Card *card, const BmcReport *earlier)
{
    const char *begun = job->zero_trust && earlier ? earlier->asked : card->desired;
    bool wanted = card->set && !card->contested && card->wanted && card->wanted == card->desired;
    job->only_follows = job->work->resume && !(wanted && str_equal(begun, card->wanted));
    return job->only_follows ? begun : wanted ? card->wanted : NULL;
}

BmcJob *bmc_job_new(const BmcSettings *settings, const FleetNode *node, const Card *card, const char *request,
                    const BmcReport *earlier, LoopCallback changed, void *userdata)
{
    const Fleet *fleet = node->fleet;
    BmcJob *job = job_new(settings, node, card, changed, userdata);
    const char *retry = job->zero_trust ? resource_annotation(job->work->device, annotation_key(ANNOTATION_RETRY))
                                        : node->object->annotations[ANNOTATION_RETRY];
    *job->report = (BmcReport){text_random_token(), g_strdup(request), g_strdup(retry), .touched = true};
    if (earlier)
        take_over(job, earlier);

    const char *target = choose_target(job, card, earlier);
    job->target_key = g_str_has_prefix(target ?: "", fleet->target_namespace) ? rendered_secret(fleet, target) : NULL;
    job->last_good_key = rendered_secret(fleet, card->current
                                                    ?: job->zero_trust && earlier ? earlier->last_good
                                                                                  : NULL);
    if (job->zero_trust) {
        job->report->asked = g_strdup(target);
        job->report->last_good = g_strdup(job->last_good_key);
    }
    if (!job->refusal && !job->target_key)
        error_set(&job->refusal, ERROR_INVALID_TARGET, "no DPUSet wants the install that the node asks for");
    else if (!job->refusal)
        check_device(fleet, job->work->device, &job->refusal);
    return job;
}

BmcJob *bmc_job_new_read_back(const BmcSettings *settings, const FleetNode *node, const Card *card,
                              const BmcReport *installed, LoopCallback changed, void *userdata)
{
    BmcJob *job = job_new(settings, node, card, changed, userdata);
    job->work->reads_back = true;
    job->work->before =
        installed->after ? record_copy(&BMC_VERSIONS_RECORD, installed->after) : record_new(&BMC_VERSIONS_RECORD);
    job->installed = g_strdup(installed->install);
    job->target_key = card->proof ? card_target_secret(card->wanted) : rendered_secret(node->fleet, card->wanted);
    if (job->target_key)
        check_device(node->fleet, job->work->device, &job->refusal);
    else
        error_set(&job->refusal, ERROR_TARGET_MISSING, "the target that it runs does not exist");
    return job;
}

void bmc_job_free(BmcJob *job)
{
    g_atomic_int_set(&job->work->cancelled, true);
    kube_cancel(&job->call);
    sd_event_source_disable_unref(job->source);
    timer_done(&job->retry);
    bmc_work_unref(job->work);
    record_free(job->report);
    g_clear_error(&job->refusal);
    g_clear_error(&job->failure);
    g_clear_error(&job->error);
    g_free(job->secret_namespace);
    g_free(job->secret_name);
    g_free(job->target_key);
    g_free(job->last_good_key);
    g_free(job->installed);
    g_free(job);
}

BmcPhase bmc_job_phase(const BmcJob *job)
{
    return job->phase;
}

bool bmc_job_is_zero_trust(const BmcJob *job)
{
    return job->zero_trust;
}

Json *bmc_job_report(const BmcJob *job)
{
    return record_to_json(&BMC_REPORT_RECORD, job->report);
}

void bmc_job_go_on(BmcJob *job)
{
    BmcWork *work = job->work;
    if (!job->try_is_due)
        return;
    log_write(LOG_INFO, (LogFields){.dpu = work->serial}, "Card %s: %s through its BMC, try %d.", work->serial,
              work->resume ? "following the install" : "installing", (int)job->report->tries);
    job->try_is_due = false;
    job->phase = BMC_INSTALLING;
    work->try_name = g_strdup_printf("%s %s %d", job->report->request, work->serial, (int)job->report->tries);
    bmc_work_start(work);
}

const GError *bmc_job_error(const BmcJob *job)
{
    return job->error;
}

const char *bmc_job_image(const BmcJob *job)
{
    return job->work->target ? job->work->target->image->sha256 : NULL;
}
