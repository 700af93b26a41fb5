/* SPDX-License-Identifier: Apache-2.0 */
/* What becomes of each card. */
#include "ctl/cluster/card_objects.h"
#include "ctl/cluster/published.h"
#include "ctl/forecast/forecast.h"
#include "hw/target_reader.h"

bool forecast_read_install_mode(Forecast *forecast, GError **error)
{
    g_autoptr(Json) some =
        kube_call(forecast->cluster->kube, (KubeRequest){.resource = &RESOURCE_DPU, .query = "limit=16"}, error);
    JSON_FOREACH (dpu, json_at(some, "items")) {
        forecast->fleet->through_bmc |= str_equal(json_string_at(dpu, "status", "dpuInstallInterface"), "redfish");
        forecast->fleet->zero_trust |= str_equal(json_string_at(dpu, "status", "deploymentMode"), "zero-trust");
    }
    if (!some || json_length(json_at(some, "items")))
        return some || fail_prefix(error, "cannot read %s: ", RESOURCE_DPU.plural);

    /* Before the first DPUSet there is no DPU to learn it from. */
    g_autoptr(Published) published = published_open(forecast->cluster->kube, forecast->fleet->namespace, error);
    if (published && published->overview) {
        forecast->fleet->through_bmc = published->overview->through_bmc;
        forecast->fleet->zero_trust = published->overview->zero_trust;
    }
    return published != NULL;
}

void forecast_note_installs(Forecast *forecast)
{
    FLEET_FOREACH (const DpuSet, set, forecast->fleet, KIND_SET) {
        JSON_FOREACH_MEMBER (name, text, set->group.content) {
            g_autoptr(Json) secret = json_parse(json_as_string(text), NULL);
            g_autoptr(Json) json = json_parse(json_string_at(secret, "stringData", DPU_TARGET_KEY), NULL);
            g_autoptr(DpuTarget) target = dpu_target_from_json(json, NULL);
            if (target)
                g_hash_table_insert(forecast->installs, resource_key_of(secret), dpu_target_install_digest(target));
        }
    }
}

/* Whether SET gives its target to every card of its nodes, and no card's objects have asked for anything else. */
static bool updates_every_card(const Forecast *forecast, const DpuSet *set)
{
    Json *live = json_at(forecast->live, RESOURCE_DPU_SET.kind, set->group.object.key);
    return set->rolling && selector_is_empty(set->device_selector) &&
           str_equal(json_string_at(object_condition(live, "Ready"), "status"), "True");
}

static bool needs_its_objects(const Card *card)
{
    return card->present && (!card->recorded || (card->desired && card_target_reinstall(card->desired)));
}

/* If every set simply updates all its cards, the Nodes say what most cards need. */
bool forecast_read_cards(Forecast *forecast, GError **error)
{
    Fleet *fleet = forecast->fleet;
    if (!table_size(fleet->objects[KIND_SET]))
        return true;
    bool needs_all = fleet->through_bmc;
    FLEET_FOREACH (const DpuSet, set, fleet, KIND_SET)
        needs_all |= !updates_every_card(forecast, set);
    return needs_all ? card_objects_read_all(forecast->cluster->kube, fleet, error)
                     : card_objects_read_some(forecast->cluster->kube, fleet, needs_its_objects, error);
}

static bool needs_install(const Forecast *forecast, const Card *card, const char *current, const char *wanted)
{
    if (!current || card->broken || card_target_reinstall(card->wanted) > card_target_reinstall(card->current))
        return true;
    const char *installed = table_get(forecast->installs, current);
    return !str_equal(current, wanted) && !(installed && str_equal(installed, table_get(forecast->installs, wanted)));
}

void forecast_cards(const Forecast *forecast, const FleetNode *node, bool repairs, NodeChange *change)
{
    CARD_FOREACH (card, node) {
        bool is_repaired = repairs && card->drifted && card->wanted;
        g_autofree char *wanted = card_changes(card) || is_repaired ? card_target_secret(card->wanted) : NULL;
        g_autofree char *current = wanted ? card_target_secret(card->current) : NULL;
        if (!wanted || (g_str_has_suffix(wanted, ADOPT_SUFFIX) && !is_repaired))
            continue;
        bool flashes = needs_install(forecast, card, current, wanted);
        g_ptr_array_add(change->cards, g_strdup(card->serial));
        if (flashes)
            g_ptr_array_add(change->flashes, g_strdup(card->serial));
        /* A new mark alone asks only for the node effect. */
        change->reboot |= (flashes || is_repaired || !str_equal(current, wanted)) && card_may_reboot_host(card);
        change->drain |= !card->set || dpu_set_has_effect(card->set, "drain") || change->reboot;
    }
}
