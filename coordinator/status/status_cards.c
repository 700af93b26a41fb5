/* SPDX-License-Identifier: Apache-2.0 */
/* DPU and DPUDevice objects. Each sync function returns whether its object is already as it should be. */
#include "common/util/text.h"
#include "coordinator/admission/report.h"
#include "coordinator/model/signature.h"
#include "coordinator/model/zero_trust.h"
#include "coordinator/status/status.h"
#include "hw/models.h"

#define DPU_FINALIZER DPF_PREFIX "dpu-protection"
/* A device outlasts its card, so a node that keeps making up serials would fill etcd. */
enum {
    MAX_DEVICES_PER_NODE = 4 * NODE_MAX_CARDS
};

static Json *word(Json *facts, const char *key)
{
    return text_is_word(json_string_at(facts, key), "-_.: ", 64) ? json_ref(json_at(facts, key)) : NULL;
}

/* DPF's CRD refuses a whole status for a value that is not of NVIDIA's own form. The device's labels have any. */
static Json *matching(Json *facts, const char *key, const char *pattern)
{
    return g_regex_match_simple(pattern, json_string_at(facts, key) ?: "", G_REGEX_RAW, 0) ? word(facts, key) : NULL;
}

static Json *dpu_type(Json *facts)
{
    const char *model = json_string_at(facts, "model");
    return json_text(str_equal(model, "BlueField-2")   ? "BlueField2"
                     : str_equal(model, "BlueField-3") ? "BlueField3"
                                                       : "Unknown");
}

Json *status_card_facts(const FleetNode *node, const Card *card)
{
    if (!card->proof || !card->host_is_named) {
        g_autoptr(Json) current = card->proof ? NULL : node_json(node->object, ANNOTATION_CURRENT_DPUS);
        Json *facts = card_facts(node, card->serial) ?: json_map();
        json_set(facts, "version", json_ref(json_at(current, card->serial, "version")));
        return facts;
    }
    g_auto(DeviceRecord) record = device_record_read(node, card);
    const BmcReport *report = record.report;
    if (!report || !report->after)
        return json_map();
    const CardModel *model = model_of_generation(model_driver_named(NULL), report->after->generation);
    return json_of("version", json_text(report->version), "mode", json_text("dpu"), "model",
                   model ? json_text(model->name) : NULL);
}

static void patch_labels(Json *present, Json *wanted, Json *patch)
{
    JSON_FOREACH_MEMBER (key, value, wanted)
        if (!str_equal(json_string_at(present, key), json_as_string(value)))
            json_set(json_ensure(json_at(patch, "metadata"), "labels", json_map), key, json_ref(value));
}

static bool submit(Writer *writer, Kind kind, const char *namespace, const char *name, Json *patch)
{
    bool empty = node_patch_is_empty(patch);
    if (!empty)
        writer_patch(writer, kind, namespace, name, json_ref(patch));
    return empty;
}

/* A device waits in Refit's namespace until a set selects it. It then moves to the set's, with users' edits. */
static void create_device(Writer *writer, const FleetNode *node, const Card *card, const char *namespace,
                          const Object *parked)
{
    g_autofree char *name = card_device_name(card->serial);
    g_autoptr(Json) earlier = object_json(parked);
    Json *device = resource_new_object(&RESOURCE_DPU_DEVICE, namespace, name);
    json_set(json_at(device, "metadata"), "labels",
             parked ? json_ref(json_at(earlier, "metadata", "labels")) : card_device_labels(node, card->serial));
    json_set(json_at(device, "metadata"), "annotations", json_ref(json_at(earlier, "metadata", "annotations")));
    json_set(device, "spec", json_ref(json_at(earlier, "spec")) ?: json_of("serialNumber", json_text(card->serial)));
    resource_annotate(device, ANNOTATION_DISCOVERED, node->name);
    writer_create(writer, KIND_DEVICE, device);
}

static bool sync_device(const Fleet *fleet, Writer *writer, const FleetNode *node, const Card *card)
{
    const char *namespace = card->set ? card->set->group.object.namespace : fleet->namespace;
    g_autofree char *name = card_device_name(card->serial);
    const Object *device = fleet_device(fleet, card->serial, card->set ? namespace : NULL);
    const Object *parked = fleet_get(fleet, KIND_DEVICE, fleet->namespace, name);
    g_autoptr(Json) parked_json = object_json(parked);
    bool moves = resource_annotation(parked_json, ANNOTATION_DISCOVERED) && !str_equal(namespace, fleet->namespace);
    if (!device && index_count(fleet->devices_by_discoverer, node->name) >= MAX_DEVICES_PER_NODE)
        return true;
    if (!device || (moves && device == parked)) {
        create_device(writer, node, card, namespace, parked);
        return false;
    }
    if (moves)
        writer_delete(writer, KIND_DEVICE, parked);

    g_autoptr(Json) json = object_json(device);
    g_autoptr(Json) labels = card_device_labels(node, card->serial);
    g_autoptr(Json) patch = resource_new_patch(device->version);
    patch_labels(json_at(json, "metadata", "labels"), labels, patch);
    /* Without BMCs the card is never read back again, so an old reading would stay for ever. */
    if (!fleet->through_bmc && card->reading)
        resource_annotate(patch, ANNOTATION_READ_BACK, NULL);
    /* The card is back from a host that has changed it, so this host's record of it is out of date. */
    const FleetNode *last_host = fleet_node(fleet, labels_get(device->labels, LABEL_NODE));
    g_autoptr(Json) theirs =
        last_host && last_host != node && !card->proof ? node_json(last_host->object, ANNOTATION_CURRENT_DPUS) : NULL;
    g_autofree char *now = text_format_time(g_get_real_time(), false);
    if (card->recorded && json_at(theirs, card->serial, "version"))
        resource_annotate(patch, ANNOTATION_REINSTALL, now);
    if (!submit(writer, KIND_DEVICE, device->namespace, device->name, patch))
        return false;

    g_autoptr(Json) facts = status_card_facts(node, card);
    const char *problem = fleet->through_bmc ? NULL : json_string_at(facts, "problem");
    Json *conditions = json_list();
    condition_add(conditions, json_at(json, "status"), "Discovered", true, NULL, NULL);
    condition_add(conditions, json_at(json, "status"), "Ready", !problem, problem ? "RshimUnavailable" : NULL, problem);
    Json *status = json_of(
        "serialNumber", json_text(card->serial), "opn",
        matching(facts, "partNumber", "^[0-9]{3}-[A-Z0-9]{5}-[A-Z0-9]{4}-[A-Z0-9]{3}$"), "psid",
        matching(facts, "psid", "^MT_?[A-Z0-9]+$"), "pciAddress", json_ref(json_at(labels, LABEL_PCI_ADDRESS)),
        "pf0Name", json_ref(json_at(labels, DPF_PREFIX "dpudevice-pf0-name")), "dpuType", dpu_type(facts), "dpuMode",
        word(facts, "mode"), "bmcIp", json_ref(json_at(json, "spec", "bmcIp")), "conditions", conditions);
    return writer_set_status(writer, KIND_DEVICE, device, json_at(json, "status"), status) && !moves;
}

static void delete_dpu(Writer *writer, const Object *dpu)
{
    if (!writer_keep_finalizer(writer, KIND_DPU, dpu, FINALIZER_REINSTALL, false))
        return;
    /* This finalizer is DPF's, which is no longer there to remove it. */
    if (dpu->deleting)
        writer_keep_finalizer(writer, KIND_DPU, dpu, DPU_FINALIZER, false);
    else
        writer_delete(writer, KIND_DPU, dpu);
}

/* The request to reinstall outlasts the deleted DPU on the card's DPUDevice. Returns whether it is there. */
static bool keep_reinstall(const Fleet *fleet, Writer *writer, const FleetNode *node, const Card *card)
{
    const Object *device = fleet_device(fleet, card->serial, card->set->group.object.namespace);
    int64_t time = fleet_reinstall_time(fleet, node, card);
    if (!time || !device)
        return !time || card->contested;
    g_autoptr(Json) json = object_json(device);
    g_autoptr(Json) patch = resource_new_patch(device->version);
    g_autofree char *text = text_format_time(time, false);
    if (text_parse_time(resource_annotation(json, ANNOTATION_REINSTALL)) < time)
        resource_annotate(patch, ANNOTATION_REINSTALL, text);
    return submit(writer, KIND_DEVICE, device->namespace, device->name, patch);
}

static Json *dpu_labels(const FleetNode *node, const Card *card)
{
    Json *labels = card_device_labels(node, card->serial);
    json_set(labels, LABEL_SET_NAME, json_text_take(dpu_set_label(card->set)));
    json_set(labels, DPF_PREFIX "dpuset-namespace", json_text(card->set->group.object.namespace));
    return labels;
}

/* With applyOnLabelChange, new labels wait for the node effect. */
static bool labels_are_due(const FleetNode *node, const Card *card)
{
    return !json_bool_at(card->set->effect, "applyOnLabelChange") || !card_changes(card) ||
           (node->state == UPDATE_STARTED && card->desired == card->wanted);
}

/* The fields that change in place. */
static Json *mutable_spec(const FleetNode *node, const Card *card, Json *labels, Json *present)
{
    Json *node_labels = !present || labels_are_due(node, card) ? json_at(card->set->template, "cluster", "nodeLabels")
                                                               : json_at(present, "cluster", "nodeLabels");
    return json_of("pciAddress", json_ref(json_at(labels, LABEL_PCI_ADDRESS)), "nodeEffect",
                   json_copy(card->set->effect) ?: json_of("drain", json_flag(true)), "cluster",
                   json_of("nodeLabels", json_copy(node_labels)));
}

static void create_dpu(Writer *writer, const FleetNode *node, const Card *card, const char *name)
{
    const DpuSet *set = card->set;
    Json *dpu = resource_new_object(&RESOURCE_DPU, set->group.object.namespace, name);
    Json *labels = dpu_labels(node, card);
    Json *spec = mutable_spec(node, card, labels, NULL);
    json_set(json_at(dpu, "metadata"), "labels", labels);
    json_set(json_at(dpu, "metadata"), "annotations",
             json_ref(json_at(set->group.json, "spec", "dpuTemplate", "annotations")));
    json_set(json_at(dpu, "metadata"), "finalizers", json_list_of(json_text(FINALIZER_REINSTALL)));
    json_set(spec, "dpuNodeName", json_text(node->name));
    json_set(spec, "dpuDeviceName", json_text_take(card_device_name(card->serial)));
    json_set(spec, "serialNumber", json_text(card->serial));
    json_set(spec, "bfb", json_ref(json_at(set->template, "bfb", "name")));
    json_set(spec, "dpuFlavor", json_ref(json_at(set->template, "dpuFlavor")));
    json_set(dpu, "spec", spec);
    writer_create(writer, KIND_DPU, dpu);
}

static Json *dpu_status(const Fleet *fleet, const FleetNode *node, const Card *card, Json *json, const Wait *problem)
{
    Json *present = json_at(json, "status");
    g_autoptr(Json) facts = status_card_facts(node, card);
    g_autofree char *message = wait_to_text(problem);
    g_autofree char *render_problem = card->set->group.target ? NULL : wait_to_text(card->set->group.render_problem);
    bool ready = str_equal(card->phase, "Ready");
    bool installed = card->recorded && !card->broken;
    Json *conditions = json_list();
    condition_add(conditions, present, "BFBReady", card->set->group.target, card->set->group.target ? NULL : "Pending",
                  render_problem);
    condition_add(conditions, present, "NodeEffectReady", ready || node->state == UPDATE_STARTED,
                  ready || node->state == UPDATE_STARTED ? NULL : "Pending", NULL);
    condition_add(conditions, present, "OSInstalled", installed, installed ? NULL : "Pending", NULL);
    condition_add(conditions, present, "Error", problem, wait_name(problem), message);
    condition_add(conditions, present, "Ready", ready, ready ? NULL : "Pending", NULL);
    return json_of("phase", json_text(card->phase), "observedGeneration",
                   json_ref(json_at(json, "metadata", "generation")), "bfbVersion", word(facts, "version"), "firmware",
                   json_of("nic", word(facts, "firmware")), "dpuMode", word(facts, "mode"), "dpuInstallInterface",
                   json_text(fleet->through_bmc ? "redfish" : "hostAgent"), "deploymentMode",
                   fleet->zero_trust ? json_text("zero-trust") : NULL, "conditions", conditions);
}

/* In DPF a card joins a cluster as a Node named like its DPU. Only the labels that Refit set are ever removed. */
static bool sync_own_node(const Fleet *fleet, Writer *writer, const char *name, Json *wanted)
{
    const FleetNode *own = fleet_node(fleet, name);
    if (!own || own->cards->len)
        return true;
    g_autoptr(Json) earlier = signature_read(own, ANNOTATION_DPU_LABELS);
    g_autoptr(Json) record = json_map();
    g_autoptr(Json) patch = resource_new_patch(own->object->version);
    g_autoptr(Json) present = labels_to_json(own->object->labels);
    patch_labels(present, wanted, patch);
    JSON_FOREACH (key, json_at(earlier, "keys"))
        if (json_as_string(key) && !json_at(wanted, json_as_string(key)))
            json_object_object_add(json_ensure(json_at(patch, "metadata"), "labels", json_map), json_as_string(key),
                                   NULL);
    JSON_FOREACH_MEMBER (key, value, wanted)
        json_append(json_ensure(record, "keys", json_list), json_text(key));
    signature_write(own, ANNOTATION_DPU_LABELS, record, patch);
    return submit(writer, KIND_NODE, NULL, name, patch);
}

static bool sync_spec(Writer *writer, const FleetNode *node, const Card *card, const Object *dpu, Json *json)
{
    g_autoptr(Json) labels = dpu_labels(node, card);
    g_autoptr(Json) spec = mutable_spec(node, card, labels, json_at(json, "spec"));
    g_autoptr(Json) patch = resource_new_patch(dpu->version);
    patch_labels(json_at(json, "metadata", "labels"), labels, patch);
    JSON_FOREACH_MEMBER (field, value, spec)
        if (!json_object_equal(value, json_at(json, "spec", field)))
            json_set(json_ensure(patch, "spec", json_map), field,
                     writer_merge_patch(json_at(json, "spec", field), value));

    g_autofree char *installed = card->current && !card_changes(card) ? card_target_secret(card->current) : NULL;
    if (installed && !str_equal(installed, resource_annotation(json, ANNOTATION_INSTALLED)))
        resource_annotate(patch, ANNOTATION_INSTALLED, installed);
    return submit(writer, KIND_DPU, dpu->namespace, dpu->name, patch);
}

static bool sync_dpu(const Fleet *fleet, Writer *writer, const FleetNode *node, Card *card)
{
    const DpuSet *set = card->set;
    g_autoptr(Wait) problem = NULL;
    g_autofree char *name = card_dpu_name(node, card->serial);
    const Object *dpu = fleet_get(fleet, KIND_DPU, set->group.object.namespace, name);
    g_autoptr(Json) json = object_json(dpu);
    card->phase = report_card_phase(node, card, &problem);
    if (dpu && dpu->deleting && !keep_reinstall(fleet, writer, node, card))
        return false;
    if (set->group.problem && !(dpu && dpu->deleting))
        return true;
    if (!dpu) {
        create_dpu(writer, node, card, name);
        return false;
    }
    /* DPF's word that the card is Ready is all that adoption has to go by. */
    bool installed_by_dpf = !card->proof && !card->recorded &&
                            str_equal(json_string_at(json, "status", "phase"), "Ready") &&
                            !resource_annotation(json, ANNOTATION_INSTALLED);
    if (installed_by_dpf && !dpu->deleting && !card->desired) {
        card->phase = "Ready";
        return true;
    }

    /* As upstream, a DPU's image and flavor never change: the object is replaced. */
    bool follows_set = set->group.rendered && !group_is_rendering(&set->group) && !set->group.paused && card->wanted &&
                       strstr(card->wanted, set->group.rendered);
    bool renamed = !str_equal(json_string_at(json, "spec", "bfb"), json_string_at(set->template, "bfb", "name")) ||
                   !str_equal(json_string_at(json, "spec", "dpuFlavor"), json_string_at(set->template, "dpuFlavor"));
    if (dpu->deleting || (follows_set && renamed)) {
        delete_dpu(writer, dpu);
        return false;
    }
    return writer_keep_finalizer(writer, KIND_DPU, dpu, FINALIZER_REINSTALL, true) &&
           sync_spec(writer, node, card, dpu, json) &&
           sync_own_node(fleet, writer, name, json_at(json, "spec", "cluster", "nodeLabels")) &&
           writer_set_status(writer, KIND_DPU, dpu, json_at(json, "status"),
                             dpu_status(fleet, node, card, json, problem));
}

/* A card leaves the bus for a while at some resets, so one is missing only outside its node's update. */
static bool sync_missing_dpu(const Fleet *fleet, Writer *writer, const FleetNode *node, Card *card)
{
    g_autofree char *name = card_dpu_name(node, card->serial);
    const Object *dpu = fleet_get(fleet, KIND_DPU, card->missing_from->group.object.namespace, name);
    if (!dpu || dpu->deleting || node->state == UPDATE_STARTED || !node->inventory)
        return true;
    g_autoptr(Json) json = object_json(dpu);
    Json *present = json_at(json, "status");
    Json *conditions = json_list();
    condition_add(conditions, present, "Error", true, "CardMissing", "the card is not on its host's PCI bus");
    condition_add(conditions, present, "Ready", false, "CardMissing", NULL);
    Json *status = json_copy(present) ?: json_map();
    json_set(status, "phase", json_text(card->phase = "Error"));
    json_set(status, "conditions", conditions);
    return writer_set_status(writer, KIND_DPU, dpu, present, status);
}

static bool sync_cards(Fleet *fleet, Writer *writer, FleetNode *node)
{
    bool synced = true;
    cohort_leave(&fleet->cohorts, node);
    CARD_FOREACH (card, node) {
        bool device_synced = !card->present || card->contested || sync_device(fleet, writer, node, card);
        bool dpu_synced = card->set ? sync_dpu(fleet, writer, node, card)
                                    : !card->missing_from || sync_missing_dpu(fleet, writer, node, card);
        synced = dpu_synced && device_synced && synced;
    }
    cohort_join(&fleet->cohorts, node);
    return synced;
}

void status_write_cards(Fleet *fleet, Writer *writer)
{
    writer_sync_queue(writer, fleet, fleet->dpu_sync_queue, sync_cards);
}

static bool has_card_at(const FleetNode *node, const char *slot)
{
    CARD_FOREACH (card, node) {
        g_autofree char *address =
            card->present && card->address ? g_strdelimit(g_strdup(card->address), ":", '-') : NULL;
        if (address && slot && g_str_has_prefix(address, slot))
            return true;
    }
    return false;
}

static const Card *card_named(const FleetNode *node, const char *device_name)
{
    CARD_FOREACH (card, node)
        if (g_ascii_strcasecmp(card->serial, device_name) == 0)
            return card;
    return NULL;
}

static bool is_dpu_needed(const Fleet *fleet, const Object *dpu)
{
    const DpuSet *set = fleet_get(fleet, KIND_SET, dpu->namespace, labels_get(dpu->labels, LABEL_SET_NAME));
    const FleetNode *node = fleet_node(fleet, labels_get(dpu->labels, LABEL_NODE));
    const Card *card =
        node && strlen(dpu->name) > strlen(node->name) ? card_named(node, dpu->name + strlen(node->name) + 1) : NULL;
    bool set_lives = set && !set->group.object.deleting;
    /* Nothing is known while a set is invalid or a node is away or silent, and under OnDelete a deleted DPU costs a
     * flash. */
    if (!labels_get(dpu->labels, LABEL_SET_NAME) || (set_lives && (set->group.problem || (node && !node->inventory))))
        return true;
    if (!node)
        return set_lives;
    if (!card)
        return false;
    if (card->set || (node->slot.held && node->state != UPDATE_FAILED && card->desired))
        return !card->set || str_equal(card->set->group.object.namespace, dpu->namespace);
    g_autofree char *device_name = card_device_name(card->serial);
    return set_lives && !card->present && !g_hash_table_contains(fleet->claims, device_name) &&
           !has_card_at(node, labels_get(dpu->labels, LABEL_PCI_ADDRESS));
}

/* Whether sync_dpu() looks after it. Any other that someone deletes just goes. */
static bool has_set(const Fleet *fleet, const Object *dpu)
{
    const FleetNode *node = fleet_node(fleet, labels_get(dpu->labels, LABEL_NODE));
    const Card *card =
        node && strlen(dpu->name) > strlen(node->name) ? card_named(node, dpu->name + strlen(node->name) + 1) : NULL;
    return !object_has_finalizer(dpu, FINALIZER_REINSTALL) || (card && card->set);
}

void status_collect_cards(Fleet *fleet, Writer *writer)
{
    if (!fleet->may_have_orphans)
        return;
    fleet->may_have_orphans = false;
    FLEET_FOREACH (const Object, dpu, fleet, KIND_DPU) {
        bool needed = is_dpu_needed(fleet, dpu) && !(dpu->deleting && !has_set(fleet, dpu));
        fleet->may_have_orphans |= !needed;
        if (!needed && !writer_is_saturated(writer))
            delete_dpu(writer, dpu);
    }

    FLEET_FOREACH (const Object, device, fleet, KIND_DEVICE) {
        const FleetNode *node = fleet_node(fleet, labels_get(device->labels, LABEL_NODE));
        /* Users put a BMC's address there, so a device goes only once another card has taken its place. */
        if (g_hash_table_contains(fleet->claims, device->name) || !node ||
            !has_card_at(node, labels_get(device->labels, LABEL_PCI_ADDRESS)))
            continue;
        g_autoptr(Json) json = object_json(device);
        if (!resource_annotation(json, ANNOTATION_DISCOVERED))
            continue;
        fleet->may_have_orphans = true;
        writer_delete(writer, KIND_DEVICE, device);
    }
}
