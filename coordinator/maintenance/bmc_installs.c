/* SPDX-License-Identifier: Apache-2.0 */
#include "coordinator/maintenance/bmc_installs.h"

#include "coordinator/model/bmc_inputs.h"

BmcInstalls bmc_installs_new(const BmcSettings *settings, LoopCallback changed, void *userdata)
{
    return (BmcInstalls){settings, changed, userdata, table_new(bmc_job_free), NULL};
}

void bmc_installs_done(BmcInstalls *installs)
{
    g_hash_table_unref(installs->jobs);
    g_free(installs->inputs);
}

bool bmc_installs_have(const BmcInstalls *installs, BmcPhase phase)
{
    TABLE_FOREACH (const BmcJob, job, installs->jobs)
        if (bmc_job_phase(job) == phase)
            return true;
    return false;
}

static bool has_result(const BmcReport *report, const char *request)
{
    return report && str_equal(report->request, request) && (report->install || report->error);
}

static BmcReport *read_report(const FleetNode *node, const Card *card, Json *on_node)
{
    if (!card->proof)
        return record_from_json(&BMC_REPORT_RECORD, json_at(on_node, card->serial), ERROR_INVALID_TARGET, NULL);
    g_auto(DeviceRecord) record = device_record_read(node, card);
    return g_steal_pointer(&record.report);
}

static bool is_due(const Card *card, const BmcReport *report, GHashTable *needs)
{
    if (card->proof)
        return card_is_due_without_asking(card) || (card->host_is_named && bmc_report_is_open(report));
    return str_equal(table_get(needs, card->serial), CARD_NEEDS_INSTALL);
}

Wait *bmc_installs_prepare(BmcInstalls *installs, const FleetNode *node, const char *request, GHashTable *needs)
{
    if (!installs->settings)
        return NULL;

    g_autofree char *inputs = bmc_inputs_of_node(node);
    if (!str_equal(inputs, installs->inputs) && !bmc_installs_have(installs, BMC_INSTALLING) &&
        !bmc_installs_have(installs, BMC_ENDED))
        g_hash_table_remove_all(installs->jobs);
    str_take(&installs->inputs, g_steal_pointer(&inputs));

    g_autoptr(Json) reports = node_json(node->object, ANNOTATION_INSTALLED_DPUS);
    Wait *blocker = NULL;
    CARD_FOREACH (card, node) {
        const char *serial = card->serial;
        g_autoptr(BmcReport) report = read_report(node, card, reports);
        if (!is_due(card, report, needs) || has_result(report, request))
            continue;
        if (!g_hash_table_contains(installs->jobs, serial))
            g_hash_table_insert(
                installs->jobs, g_strdup(serial),
                bmc_job_new(installs->settings, node, card, request, report, installs->changed, installs->userdata));

        const BmcJob *job = g_hash_table_lookup(installs->jobs, serial);
        if (bmc_job_phase(job) == BMC_UNPREPARED)
            wait_replace(&blocker, wait_from_card_error(serial, bmc_job_error(job)));
        else if (bmc_job_phase(job) == BMC_PREPARING && !blocker)
            blocker = wait_new(REASON_BMC_PREPARING, "the coordinator fetches the image and checks the BMC");
    }
    return blocker;
}

/* Returns whether CARD's DPUDevice has REPORT, which may be NULL, and writes it if not. */
static bool keep_on_device(Writer *writer, const FleetNode *node, const Card *card, Json *report)
{
    const Object *device =
        fleet_device(node->fleet, card->serial, card->set ? card->set->group.object.namespace : NULL);
    g_autoptr(Json) json = object_json(device);
    const char *text = report ? json_format(report) : NULL;
    if (str_equal(resource_annotation(json, ANNOTATION_INSTALL_REPORT), text))
        return true;
    if (device) {
        Json *patch = resource_new_patch(device->version);
        resource_annotate(patch, ANNOTATION_INSTALL_REPORT, text);
        writer_patch(writer, KIND_DEVICE, device->namespace, device->name, patch);
    }
    return false;
}

/*
 * The Node, or under zero trust the DPUDevice, says that a card is being touched before it is. So the record is never
 * wrong, whoever fails when.
 */
Wait *bmc_installs_run(BmcInstalls *installs, Writer *writer, const FleetNode *node, bool may_start, Json *patch)
{
    g_autoptr(Json) present = node_json(node->object, ANNOTATION_INSTALLED_DPUS);
    g_autoptr(Json) reports = json_is_object(present) ? json_copy(present) : json_map();
    bool all_kept = true;
    CARD_FOREACH (card, node) {
        BmcJob *job = g_hash_table_lookup(installs->jobs, card->serial);
        if (!job || bmc_job_phase(job) < (may_start ? BMC_PREPARED : BMC_INSTALLING)) {
            /* An agent that has lost its journal learns from this copy that the card needs no install. */
            g_autoptr(BmcReport) known = card->proof && card->host_is_named ? read_report(node, card, NULL) : NULL;
            if (known)
                json_set(reports, card->serial, record_to_json(&BMC_REPORT_RECORD, known));
            continue;
        }
        Json *report = bmc_job_report(job);
        json_set(reports, card->serial, report);
        /* An install that trusts the host makes an earlier zero-trust record untrue. */
        bool kept = keep_on_device(writer, node, card, bmc_job_is_zero_trust(job) ? report : NULL);
        all_kept = all_kept && kept;
        if (kept && (bmc_job_is_zero_trust(job) || json_object_equal(report, json_at(present, card->serial))))
            bmc_job_go_on(job);
    }
    node_patch_json(node->object, patch, ANNOTATION_INSTALLED_DPUS, reports);

    if (!all_kept || bmc_installs_have(installs, BMC_INSTALLING) ||
        (may_start && bmc_installs_have(installs, BMC_PREPARED)))
        return wait_new(REASON_BMC_INSTALLING, "the cards are being installed through their BMCs");
    return NULL;
}
