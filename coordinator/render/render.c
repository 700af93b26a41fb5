/* SPDX-License-Identifier: Apache-2.0 */
#include "coordinator/render/render.h"

#include "common/config/blank.h"
#include "common/config/payload.h"
#include "common/config/render.h"
#include "common/util/digest.h"
#include "common/util/download.h"
#include "common/util/text.h"
#include "coordinator/model/zero_trust.h"
#include "coordinator/render/secrets.h"
#include "coordinator/render/taken_back.h"
#include "hw/bluefield/flavor.h"
#include "hw/target_reader.h"

/* What etcd takes by default. */
#define RENDERED_LIMIT (1536 * KIB)

static void reset(Group *group)
{
    g_clear_pointer(&group->rendered, g_free);
    g_clear_pointer(&group->render_problem, wait_free);
    g_clear_pointer(&group->remarks, g_free);

    json_take(&group->content, json_map());

    json_take(&group->ended_rollback, NULL);
    group->awaits_image = false;
}

static void set_remarks(Group *group, const GPtrArray *remarks)
{
    group->remarks = remarks->len ? text_join(remarks, "; ") : NULL;
}

static bool select_inputs(const Fleet *fleet, const Pool *pool, GPtrArray *inputs, GError **error)
{
    Json *selector = json_at(pool->group.json, "spec", "machineConfigSelector");
    if (selector_is_empty(selector))
        return fail(error, ERROR_INVALID_CONFIG,
                    "machineConfigSelector is empty, and would select every MachineConfig");
    /* Without this, a server that is still starting could have their files taken off every host. */
    if (fleet->lacks_host_config_crd &&
        json_find(json_at(pool->group.json, "spec", "configuration", "source"), "kind", RESOURCE_HOST_CONFIG.kind))
        return fail(error, ERROR_NOT_FOUND,
                    "its target has HostConfigs, but their CRD is missing; run deploy/apply-crds");
    for (Kind kind = KIND_MACHINE_CONFIG; kind <= KIND_HOST_CONFIG; kind++) {
        FLEET_FOREACH (const Object, object, fleet, kind) {
            if (!object->inputs || object->deleting || !selector_matches(selector, object->labels))
                continue;
            Json *input = object_json(object);
            json_set(input, "kind", json_text(kind_resource(kind)->kind));
            g_ptr_array_add(inputs, input);
        }
    }
    return inputs->len ||
           fail(error, ERROR_INVALID_CONFIG, "no MachineConfig matches machineConfigSelector, nor any HostConfig");
}

static bool unpack_payload(const Fleet *fleet, Pool *pool, const char *name, GPtrArray *inputs, GError **error)
{
    g_autoptr(Json) secret = object_json(fleet_get(fleet, KIND_PAYLOAD, fleet->namespace, name));
    g_autoptr(GBytes) payload = text_decode_base64(json_string_at(secret, "data", "payload") ?: "");
    if (!payload || !g_bytes_get_size(payload))
        return fail(error, ERROR_NOT_FOUND, "waiting for a payload in Secret %s/%s", fleet->namespace, name);
    Json *machine_config = payload_machine_config(payload, error);
    if (!machine_config)
        return fail_prefix(error, "Secret %s: ", name);
    json_set(machine_config, "kind", NULL);
    json_set(machine_config, "metadata", json_of("name", json_text(name)));
    g_ptr_array_add(inputs, machine_config);

    g_autoptr(GBytes) release = text_decode_base64(json_string_at(secret, "data", "release") ?: "");
    g_autofree char *text = release ? g_strstrip(text_from_bytes(release)) : NULL;
    pool->release = str_empty(text) ? NULL : text_printable(text, MAX_REASON_LENGTH);
    return true;
}

/* Names the last HostConfig of the merge that asks for a Secret at the path that the ERROR is about. */
static bool blame_secret(const GPtrArray *inputs, const GPtrArray *blanks, GError **error)
{
    const Blank *unpinned = NULL;
    ARRAY_FOREACH (const Blank, blank, blanks)
        unpinned = unpinned ?: blank->secret && !blank->version ? blank : NULL;
    const char *name = NULL;
    ARRAY_FOREACH (Json, input, unpinned ? inputs : NULL)
        if (json_at(json_find(json_at(input, "spec", "files"), "path", unpinned->path), "secret"))
            name = resource_name(input);
    return name ? fail_prefix(error, "HostConfig %s: ", name) : false;
}

static bool has_secrets(const GPtrArray *blanks)
{
    ARRAY_FOREACH (const Blank, blank, blanks)
        if (blank->secret)
            return true;
    return false;
}

static Json *new_target_secret(const Fleet *fleet, const Group *group, const char *name)
{
    Json *secret = resource_new_object(&RESOURCE_SECRET, fleet->target_namespace, name);
    resource_annotate(secret, ANNOTATION_RENDERED_FOR, group->object.key);
    json_set(secret, "immutable", json_flag(true));
    return secret;
}

static void add_values(const Fleet *fleet, Pool *pool, Json *data)
{
    g_autoptr(Json) secret = new_target_secret(fleet, &pool->group, pool->group.rendered);
    g_autofree char *key = resource_key_of(secret);
    json_set(secret, "data", json_ref(data));
    json_set(pool->group.content, key, json_text(json_format(secret)));
}

/*
 * The first release left the extensions image out of the name. A pool keeps such a name while its inputs stay the same,
 * since a new one would end a rollback and try a failed config again.
 */
static char *find_earlier_name(const Fleet *fleet, const Pool *pool, const Config *config)
{
    if (!config->extensions_image)
        return NULL;
    Config without_image = *config;
    without_image.extensions_image = NULL;
    g_autofree char *digest = config_digest(&without_image);
    g_autofree char *name = render_name(pool->group.object.name, digest);
    if (!str_equal(name, pool->group.target) && !str_equal(name, json_string_at(pool->group.rollback, "from")))
        return NULL;
    g_autoptr(Json) stored = object_json(fleet_get(fleet, KIND_MACHINE_CONFIG, NULL, name));
    const char *image = json_string_at(stored, "spec", "baseOSExtensionsContainerImage");
    return str_equal(image, config->extensions_image) ? g_steal_pointer(&name) : NULL;
}

static bool render_pool(const Fleet *fleet, Pool *pool, GError **error)
{
    g_clear_pointer(&pool->release, g_free);
    json_take(&pool->sources, NULL);
    const char *secret = resource_annotation(pool->group.json, ANNOTATION_PAYLOAD_SECRET);
    g_autoptr(GPtrArray) inputs = array_new(json_free);
    if (pool->group.problem)
        return fail(error, ERROR_INVALID_CONFIG, "%s", pool->group.problem);
    if (!(secret ? unpack_payload(fleet, pool, secret, inputs, error) : select_inputs(fleet, pool, inputs, error)))
        return false;
    g_autoptr(Config) config = render_config(inputs, error);
    if (!config)
        return false;

    /* The versions are part of what the target is named for, so a new value makes a new target. */
    g_autoptr(Json) spec = config->blank ? json_copy(config->spec) : json_ref(config->spec);
    g_autoptr(GPtrArray) blanks = blanks_find(spec, error);
    g_autoptr(Json) values = blanks ? secrets_pin(fleet, blanks, error) : NULL;
    if (!values)
        return blame_secret(inputs, blanks, error);
    g_autofree char *weakness =
        has_secrets(blanks) && !pool->trusts_labels ? pool_find_weakness(pool, fleet->objects[KIND_POLICY]) : NULL;
    if (weakness)
        return fail(error, ERROR_INVALID_CONFIG, "%s", weakness);
    g_autoptr(Config) pinned = config->blank ? config_new(spec, error) : NULL;
    if (config->blank && !pinned)
        return false;

    g_autofree char *digest = config_digest(pinned ?: config);
    g_autofree char *name =
        find_earlier_name(fleet, pool, pinned ?: config) ?: render_name(pool->group.object.name, digest);
    g_autoptr(Json) rendered = resource_new_object(&RESOURCE_MACHINE_CONFIG, NULL, name);
    resource_annotate(rendered, ANNOTATION_RENDERED_FOR, pool->group.object.name);
    g_autoptr(Json) image = json_of("kind", json_text("OSImage"), "image", json_text(config->os_image));
    if (config->os_image)
        resource_annotate(rendered, ANNOTATION_IMAGE, json_format(image));
    if (!demands_annotate(rendered, config, blanks, error))
        return false;
    json_set(rendered, "spec", json_ref(spec));
    const char *text = json_format(rendered);
    if (strlen(text) > RENDERED_LIMIT)
        return fail(error, ERROR_LIMIT_EXCEEDED,
                    "the merged config has %zu KiB, and the API server stores %zu; move large files to https sources",
                    strlen(text) / KIB, RENDERED_LIMIT / KIB);

    json_set(pool->group.content, name, json_text(text));
    pool->group.rendered = g_steal_pointer(&name);
    if (pool->group.rollback && !taken_back_is_in(json_at(pool->group.rollback, "changes"), spec))
        pool->group.ended_rollback = json_ref(pool->group.rollback);
    if (json_length(values))
        add_values(fleet, pool, values);
    pool->sources = json_list();
    ARRAY_FOREACH (Json, input, secret ? NULL : inputs)
        json_append(pool->sources,
                    json_of("apiVersion", json_text(render_resource_of(input)->api_version), "kind",
                            json_text(render_resource_of(input)->kind), "name", json_text(resource_name(input))));
    STRV_FOREACH (field, STRV("pinnedImageSets", "osImageStream"))
        if (json_length(json_at(pool->group.json, "spec", field)))
            g_ptr_array_add(config->warnings, g_strconcat("spec.", field, " is not honoured", NULL));
    set_remarks(&pool->group, config->warnings);
    return true;
}

const char *render_image_url(Kind kind, Json *object)
{
    return kind == KIND_BFB ? json_string_at(object, "spec", "url") ?: ""
                            : resource_annotation(object, ANNOTATION_NIC_FIRMWARE);
}

char *render_image_key(Kind kind, Json *object)
{
    g_autofree char *request = g_strjoin("\n", kind_resource(kind)->kind, render_image_url(kind, object),
                                         resource_annotation(object, ANNOTATION_SHA256), NULL);
    return digest_of_text(request, 16);
}

Json *render_pinned_facts(Kind kind, Json *object)
{
    /* A manifest that was copied from another object carries that one's annotation. */
    g_autoptr(Json) pinned = json_parse(resource_annotation(object, ANNOTATION_PINNED), NULL);
    g_autofree char *key = render_image_key(kind, object);
    return str_equal(json_string_at(pinned, "for"), key) ? json_ref(json_at(pinned, "facts")) : NULL;
}

/* ImageFacts for a BFB, and a FirmwareFile for a flavor. */
static void *image_facts(const Fleet *fleet, DpuSet *set, Kind kind, Json *object, GError **error)
{
    g_autoptr(Json) facts = render_pinned_facts(kind, object);
    g_autofree char *key = render_image_key(kind, object);
    const char *problem = g_hash_table_lookup(fleet->image_problems, key);
    if (facts)
        return record_from_json(kind == KIND_BFB ? &IMAGE_FACTS_RECORD : &FIRMWARE_FILE_RECORD, facts,
                                ERROR_INVALID_CONFIG, error);
    /* Hosts wait for the first try, but a broken image must not hold up their other work. */
    set->group.awaits_image = !problem;
    return fail_null(error, ERROR_DOWNLOAD_FAILED, "%s %s: %s", kind_resource(kind)->kind, resource_name(object),
                     problem ?: "its image is being checked");
}

static Json *find_input(const Fleet *fleet, const DpuSet *set, Kind kind, const char *name, GError **error)
{
    return object_json(fleet_get(fleet, kind, set->group.object.namespace, name))
               ?: fail_null(error, ERROR_NOT_FOUND, "%s %s/%s does not exist", kind_resource(kind)->kind,
                            set->group.object.namespace, name);
}

static void add_secret(const Fleet *fleet, DpuSet *set, const char *name, const DpuTarget *target)
{
    g_autoptr(Json) content = dpu_target_to_json(target);
    g_autoptr(Json) secret = new_target_secret(fleet, &set->group, name);
    g_autoptr(Json) image =
        json_of("kind", json_text("BFB"), "image", json_text_take(download_public_url(target->url)), "sha256",
                json_text(target->image->sha256), "version", json_text(dpu_target_version(target)));
    resource_annotate(secret, ANNOTATION_IMAGE, json_format(image));
    json_set(secret, "stringData", json_of(DPU_TARGET_KEY, json_text(json_format(content))));
    json_set(set->group.content, name, json_text(json_format(secret)));
}

static void list_ignored_fields(const Fleet *fleet, DpuSet *set, const GPtrArray *flavor_fields)
{
    g_autoptr(GPtrArray) remarks = array_new(g_free);
    ARRAY_FOREACH (const char, path, flavor_fields)
        g_ptr_array_add(remarks, g_strconcat("the DPUFlavor's ", path, " is not honoured", NULL));
    if (json_at(set->template, "automaticNodeReboot"))
        g_ptr_array_add(remarks, g_strdup("dpuTemplate.spec.automaticNodeReboot is not honoured"));
    if (json_at(set->template, "secureBoot") && !fleet->through_bmc)
        g_ptr_array_add(remarks, g_strdup("dpuTemplate.spec.secureBoot is read back only through Redfish"));
    if (json_at(set->template, "cluster", "selector"))
        g_ptr_array_add(remarks, g_strdup("dpuTemplate.spec.cluster.selector is not honoured"));
    set_remarks(&set->group, remarks);
}

static bool settle_trust(const Fleet *fleet, Json *flavor, const char *firmware_url, GError **error)
{
    if (fleet->zero_trust && flavor_mode(flavor) == CARD_MODE_NIC)
        return fail(error, ERROR_UNSUPPORTED,
                    "a card in NIC mode cannot restrict its host, so zero trust takes no dpuMode nic");
    if (fleet->zero_trust)
        json_set(flavor, "dpuMode", json_text(FLAVOR_ZERO_TRUST));
    if (!flavor_is_zero_trust(flavor))
        return true;
    if (!fleet->through_bmc)
        return fail(error, ERROR_UNSUPPORTED, ZERO_TRUST_NEEDS_BMC);
    if (!flavor_check_consistent(flavor, error))
        return false;
    return !firmware_url ||
           fail(error, ERROR_UNSUPPORTED,
                "a restricted host cannot burn " ANNOTATION_NIC_FIRMWARE "; use a BFB that holds that firmware");
}

static bool render_set(const Fleet *fleet, DpuSet *set, GError **error)
{
    if (set->group.problem)
        return fail(error, ERROR_INVALID_CONFIG, "%s", set->group.problem);
    const char *flavor_name = json_string_at(set->template, "dpuFlavor");
    g_autoptr(Json) bfb = find_input(fleet, set, KIND_BFB, json_string_at(set->template, "bfb", "name"), error);
    g_autoptr(Json) flavor = !bfb                     ? NULL
                             : str_empty(flavor_name) ? json_map()
                                                      : find_input(fleet, set, KIND_FLAVOR, flavor_name, error);
    if (!flavor)
        return false;

    g_autoptr(GPtrArray) ignored = array_new(g_free);
    g_autoptr(Json) checked = flavor_check(json_at(flavor, "spec"), ignored, error);
    if (!checked)
        return fail_prefix(error, "DPUFlavor %s: ", flavor_name);
    list_ignored_fields(fleet, set, ignored);

    Json *secure_boot = json_at(set->template, "secureBoot");
    if (json_as_bool(secure_boot) && !fleet->through_bmc)
        return fail(error, ERROR_UNSUPPORTED, "dpuTemplate.spec.secureBoot can be turned on only through Redfish");
    json_set(checked, FLAVOR_SECURE_BOOT, fleet->through_bmc ? json_ref(secure_boot) : NULL);

    const char *firmware_url = render_image_url(KIND_FLAVOR, flavor);
    if (!settle_trust(fleet, checked, firmware_url, error))
        return false;
    g_autoptr(ImageFacts) image = image_facts(fleet, set, KIND_BFB, bfb, error);
    g_autoptr(FirmwareFile) firmware =
        image && firmware_url ? image_facts(fleet, set, KIND_FLAVOR, flavor, error) : NULL;
    if (!image || (firmware_url && !firmware))
        return false;
    if (firmware)
        record_set_text(&firmware->url, firmware_url);

    DpuTarget target = {(char *)render_image_url(KIND_BFB, bfb),
                        image,
                        checked,
                        firmware,
                        .interface = fleet->through_bmc ? INSTALL_THROUGH_BMC : INSTALL_FROM_HOST,
                        .takes_device = str_equal(resource_annotation(set->group.json, ANNOTATION_TAKE_RSHIM), "true"),
                        .power_cycle = set->power_cycles || flavor_is_zero_trust(checked)};
    set->new_field = flavor_newest_field(checked);
    set->may_power_cycle = flavor_may_power_cycle(checked);
    set->mode = flavor_mode(checked);
    set->resets_cards = firmware || json_at(checked, "nvconfig") || flavor_mode(checked) ||
                        dpu_target_driver(&target)->image_version(image, 0, COMPONENT_NIC_FIRMWARE);
    g_autoptr(Json) content = dpu_target_to_json(&target);
    g_autofree char *digest = digest_of_json(content, 32);
    if (flavor_is_zero_trust(checked)) {
        g_autofree char *install = dpu_target_install_digest(&target);
        set->group.rendered = g_strconcat("dpu-", digest, ZERO_TRUST_MARK, install, NULL);
        add_secret(fleet, set, set->group.rendered, &target);
        return true;
    }
    g_autofree char *adopting = g_strconcat("dpu-", digest, ADOPT_SUFFIX, NULL);
    set->group.rendered = g_strconcat("dpu-", digest, NULL);
    add_secret(fleet, set, set->group.rendered, &target);
    target.adopt = true;
    add_secret(fleet, set, adopting, &target);
    return true;
}

void render_sets(Fleet *fleet)
{
    FLEET_FOREACH (DpuSet, set, fleet, KIND_SET) {
        g_autoptr(GError) error = NULL;
        reset(&set->group);
        if (!render_set(fleet, set, &error))
            set->group.render_problem = wait_from_error(error);
    }
    fleet->reassign = true;
}

void render_all(Fleet *fleet)
{
    FLEET_FOREACH (Pool, pool, fleet, KIND_POOL) {
        g_autoptr(GError) error = NULL;
        reset(&pool->group);
        if (!render_pool(fleet, pool, &error))
            pool->group.render_problem = wait_from_error(error);
    }
    render_sets(fleet);
    fleet->unsettled = false;
}
