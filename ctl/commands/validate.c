/* SPDX-License-Identifier: Apache-2.0 */
#include <stdio.h>

#include "common/config/host_config.h"
#include "common/config/install_only.h"
#include "common/config/render.h"
#include "common/kube/manifest.h"
#include "common/util/download.h"
#include "common/util/log.h"
#include "common/util/text.h"
#include "coordinator/model/fleet.h"
#include "ctl/cli/ctl.h"
#include "ctl/forecast/object_lists.h"
#include "ctl/host/local_values.h"
#include "ctl/output/output.h"
#include "hw/bluefield/flavor.h"
#include "hw/models.h"

typedef struct {
    const Ctl *ctl;
    Json *results;
    GPtrArray *warnings; /* of the object at hand */
    const LocalValues *values;
    const GPtrArray *manifests;
} Validation;

static Json *add_result(Validation *validation, const char *file, const char *kind, const char *name,
                        const GError *error)
{
    Json *result = json_of("file", json_text(file), "kind", json_text(kind), "name", json_text(name), "valid",
                           json_flag(!error), "error", error ? json_text_take(error_text(error)) : NULL, "warnings",
                           json_from_strings(validation->warnings));
    json_append(validation->results, result);
    g_ptr_array_set_size(validation->warnings, 0);
    return result;
}

/* Files are often checked where there is no node and no Secret, so only what is given can be wrong. */
static bool check_blanks(Validation *validation, const Config *config, GError **error)
{
    g_autoptr(Json) spec = config->blank ? json_copy(config->spec) : NULL;
    g_autoptr(GPtrArray) blanks = blanks_find(spec, error);
    g_autoptr(Json) variables = blanks ? blanks_list_variables(blanks, error) : NULL;
    const LocalValues *values = validation->values;
    ARRAY_FOREACH (const Blank, blank, variables ? blanks : NULL) {
        g_autoptr(GError) problem = NULL;
        char *warning = local_values_warning(values, blank);
        if (warning)
            g_ptr_array_add(validation->warnings, warning);
        if (local_values_fill(values, blank, &problem))
            continue;
        if (error_code(problem) != ERROR_NOT_FOUND)
            return fail_with(error, &problem);
        g_ptr_array_add(validation->warnings, g_strconcat("not checked: ", problem->message, NULL));
    }
    return variables != NULL;
}

static bool check_config(Validation *validation, Json *object, GError **error)
{
    g_autoptr(Config) config = render_read_object(object, error);
    if (!config || !check_blanks(validation, config, error))
        return false;
    ARRAY_FOREACH (const char, warning, config->warnings)
        g_ptr_array_add(validation->warnings, g_strdup(warning));
    if (render_resource_of(object) == &RESOURCE_HOST_CONFIG)
        host_config_list_warnings(json_at(object, "spec"), validation->warnings);
    if (config->extensions || config->kernel_type)
        g_ptr_array_add(validation->warnings,
                        g_strdup("a host without apt, dnf or rpm-ostree refuses extensions and kernelType"));
    if (config->os_image)
        g_ptr_array_add(validation->warnings, g_strdup("a host without rpm-ostree or bootc refuses osImageURL"));
    if (config->kernel_arguments->len)
        g_ptr_array_add(validation->warnings, g_strdup("a host without GRUB or rpm-ostree refuses kernelArguments"));

    /* Only a host can tell which disks it was installed with. */
    g_autoptr(Json) own_disks = json_list_of(json_of("storage", json_ref(json_at(config->spec, "config", "storage"))));
    if (!config_check_supported(config, error) || !install_only_check(config->install_only, own_disks, error))
        return false;
    JSON_FOREACH_MEMBER (path, part, config->install_only)
        g_ptr_array_add(validation->warnings,
                        g_strdup_printf("a host that was not installed with this config.%s refuses it", path));
    return true;
}

static bool check_flavor(Validation *validation, Json *object, GError **error)
{
    g_autoptr(GPtrArray) ignored = array_new(g_free);
    g_autoptr(Json) flavor = flavor_check(json_at(object, "spec"), ignored, error);
    ARRAY_FOREACH (const char, path, ignored)
        g_ptr_array_add(validation->warnings, g_strconcat(path, " is not honoured", NULL));
    g_autoptr(GBytes) bfcfg = flavor ? bfcfg_render(flavor, NULL, NULL) : NULL;
    return flavor && bfcfg_check(&validation->ctl->host->runner, bfcfg, error);
}

static bool selects_secrets(const Validation *validation, const Pool *pool)
{
    ARRAY_FOREACH (const Manifest, manifest, validation->manifests) {
        g_autoptr(Labels) labels = labels_new(json_at(manifest->object, "metadata", "labels"));
        JSON_FOREACH (file, json_at(manifest->object, "spec", "files"))
            if (json_at(file, "secret") &&
                selector_matches(json_at(pool->group.json, "spec", "machineConfigSelector"), labels))
                return true;
    }
    return false;
}

static bool check_policy(Validation *validation, const Policy *policy, GError **error)
{
    if (policy->caveat)
        g_ptr_array_add(validation->warnings, g_strdup(policy->caveat));
    return !policy->problem || fail(error, ERROR_INVALID_POLICY, "%s", policy->problem);
}

static bool check_who_gets_secrets(Validation *validation, const Pool *pool, GError **error)
{
    g_autofree char *weakness = selects_secrets(validation, pool) ? pool_describe_weak_selector(pool) : NULL;
    if (weakness && !pool->trusts_labels)
        return fail(error, ERROR_INVALID_CONFIG, "%s", weakness);
    if (weakness)
        g_ptr_array_add(validation->warnings, g_steal_pointer(&weakness));
    return true;
}

/* Has the coordinator's own code read a policy, a pool or a DPUSet. */
static bool check_spec(Validation *validation, Kind kind, Json *object, GError **error)
{
    g_autoptr(Fleet) fleet = fleet_new(DEFAULT_NAMESPACE, DEFAULT_TARGET_NAMESPACE);
    fleet_update(fleet, kind, "key", object);
    const void *parsed = fleet_get(fleet, kind, NULL, "key");
    if (kind == KIND_POLICY)
        return check_policy(validation, ((const FleetPolicy *)parsed)->spec, error);
    const Group *group = parsed;
    if (group->problem)
        return fail(error, ERROR_INVALID_CONFIG, "%s", group->problem);
    return kind != KIND_POOL || check_who_gets_secrets(validation, parsed, error);
}

/* Returns whether the kind is one of Refit's. */
static bool check_object(Validation *validation, const Manifest *manifest, GError **error)
{
    Kind kind = KIND_MACHINE_CONFIG;
    while (kind <= KIND_FLAVOR && !manifest_is(manifest, kind_resource(kind)))
        kind++;
    if (kind > KIND_FLAVOR)
        return false;

    if (!manifest_check(manifest, kind_resource(kind), error))
        return true;
    if (!text_is_object_name(resource_name(manifest->object)))
        g_ptr_array_add(validation->warnings,
                        g_strdup("a cluster refuses this name: it takes lower-case letters, digits, - and ."));
    if (kind == KIND_MACHINE_CONFIG || kind == KIND_HOST_CONFIG)
        check_config(validation, manifest->object, error);
    else if (kind == KIND_FLAVOR)
        check_flavor(validation, manifest->object, error);
    else if (kind != KIND_BFB)
        check_spec(validation, kind, manifest->object, error);
    else if (!download_url_is_valid(json_string_at(manifest->object, "spec", "url")))
        error_set(error, ERROR_INVALID_CONFIG, "spec.url must be an http or https URL");
    return true;
}

/* They are read together, since one may be a kustomization that says what another is. After a failure, each path is
 * read by itself, so that all that is wrong is said at once. */
static GPtrArray *load_manifests(Validation *validation, const char *const *paths)
{
    g_autofree char *caveat = NULL;
    GPtrArray *manifests = manifest_load_as_written(paths, &caveat, NULL);
    /* The files can be checked as they are, but must not be applied so. */
    g_autoptr(GError) unbuilt = caveat && str_equal(validation->ctl->format, "objects")
                                    ? g_error_new_literal(REFIT_ERROR, ERROR_INVALID_MANIFEST, caveat)
                                    : NULL;
    if (unbuilt)
        add_result(validation, "", NULL, NULL, unbuilt);
    else if (caveat)
        log_warning("%s", caveat);

    STRV_FOREACH (path, manifests ? NULL : paths) {
        g_autoptr(GError) unreadable = NULL;
        GPtrArray *loaded = manifest_load_all(STRV(path), &unreadable);
        if (!loaded)
            add_result(validation, path, NULL, NULL, unreadable);
        else if (manifests)
            g_ptr_array_extend_and_steal(manifests, loaded);
        else
            manifests = loaded;
    }
    return manifests;
}

/* The pools among the files that select CONFIG. */
static GPtrArray *pools_of(const GPtrArray *pools, const Manifest *config)
{
    g_autoptr(Labels) labels = labels_new(json_at(config->object, "metadata", "labels"));
    GPtrArray *selecting = g_ptr_array_new();
    ARRAY_FOREACH (const Manifest, pool, pools) {
        Json *selector = json_at(pool->object, "spec", "machineConfigSelector");
        if (selector_check(selector, "", NULL) && !selector_is_empty(selector) && selector_matches(selector, labels))
            g_ptr_array_add(selecting, (char *)resource_name(pool->object));
    }
    return selecting;
}

/* Configs are merged for each pool. For those whose pool is not among the files, their role stands for it. */
static void add_to_merges(Validation *validation, const GPtrArray *pools, const Manifest *config, GHashTable *merges)
{
    g_autoptr(GPtrArray) names = pools_of(pools, config);
    const char *role = json_string_at(config->object, "metadata", "labels", "machineconfiguration.openshift.io/role");
    if (!names->len && pools && pools->len)
        g_ptr_array_add(validation->warnings,
                        g_strdup_printf("no pool in these files selects it (its role is %s), so it may reach no node",
                                        role ?: "not set"));
    if (!names->len)
        g_ptr_array_add(names, (char *)(role ?: ""));
    ARRAY_FOREACH (const char, name, names) {
        if (!table_get(merges, name))
            g_hash_table_insert(merges, g_strdup(name), g_ptr_array_new());
        g_ptr_array_add(table_get(merges, name), config->object);
    }
}

static void check_manifests(Validation *validation)
{
    g_autoptr(GPtrArray) pools = manifest_select(validation->manifests, &RESOURCE_POOL, NULL);
    g_autoptr(GHashTable) merges = table_new(g_ptr_array_unref);
    bool all_valid = true;
    ARRAY_FOREACH (const Manifest, manifest, validation->manifests) {
        g_autoptr(GError) error = NULL;
        if (!check_object(validation, manifest, &error))
            continue;
        if (!error && manifest_is(manifest, render_resource_of(manifest->object)))
            add_to_merges(validation, pools, manifest, merges);
        add_result(validation, manifest->file, json_string_at(manifest->object, "kind"),
                   resource_name(manifest->object), error);
        all_valid &= !error;
    }
    for (const Resource *const *resource = MANIFEST_INPUTS; all_valid && *resource; resource++) {
        g_autoptr(GError) twice = NULL;
        g_autoptr(GPtrArray) selected = manifest_select(validation->manifests, *resource, &twice);
        if (!selected)
            add_result(validation, "", NULL, NULL, twice);
    }
    MAP_FOREACH (GPtrArray, name, configs, merges) {
        g_autoptr(GError) conflict = NULL;
        g_autoptr(Config) merged = configs->len > 1 ? render_config(configs, &conflict) : NULL;
        if (conflict && *name)
            g_prefix_error(&conflict, "pool %s: ", name);
        if (conflict)
            add_result(validation, "", NULL, NULL, conflict);
    }
}

static void check_image(Validation *validation, const char *path)
{
    g_autoptr(GError) error = NULL;
    auto_fd fd = open(path, O_RDONLY | O_CLOEXEC);
    g_autoptr(ImageFacts) facts = fd < 0 ? fail_errno_null(&error, "cannot open %s", path)
                                         : model_driver_named(NULL)->inspect_image(fd, path, &error);
    json_set(add_result(validation, path, "BFB image", NULL, error), "image",
             facts ? record_to_json(&IMAGE_FACTS_RECORD, facts) : NULL);
}

static void print_result(Json *result)
{
    g_autofree char *subject =
        g_strjoin(" ", json_string_at(result, "kind") ?: "file", json_string_at(result, "name"), NULL);
    Json *image = json_at(result, "image");
    g_autoptr(GString) verdict = g_string_new(json_string_at(result, "error") ?: "ok");
    JSON_FOREACH (chip, json_at(image, "chips")) {
        const CardModel *model = model_of_generation(model_driver_named(NULL), json_as_int(chip, 0));
        g_string_append_printf(verdict, ", for %s", model ? model->name : "a model that Refit cannot update");
    }
    if (json_bool_at(image, "firmwareOnly"))
        g_string_append(verdict, ", firmware only");
    JSON_FOREACH_MEMBER (component, version, json_at(image, "versions"))
        g_string_append_printf(verdict, ", %s %s", component, json_as_string(version));
    if (image)
        g_string_append_printf(verdict, ", SHA-256 %s", json_string_at(image, "sha256"));

    g_autofree char *line = json_at(result, "kind")
                                ? g_strdup_printf("%s: %s: %s", json_string_at(result, "file"), subject, verdict->str)
                                : g_strdup(verdict->str);
    (void)fflush(stdout);
    if (json_at(result, "error"))
        log_write(LOG_ERR, (LogFields){0}, "%s", line);
    else
        print_line("%s", line);
    JSON_FOREACH (warning, json_at(result, "warnings"))
        print_line("  warning: %s", json_as_string(warning));
}

static bool command_validate(const Ctl *ctl, GError **error)
{
    g_autoptr(Json) results = json_list();
    g_autoptr(GPtrArray) warnings = array_new(g_free);
    g_autoptr(GPtrArray) paths = g_ptr_array_new();
    Validation validation = {ctl, results, warnings};
    STRV_FOREACH (path, ctl->arguments) {
        if (g_str_has_suffix(path, ".bfb"))
            check_image(&validation, path);
        else
            g_ptr_array_add(paths, (char *)path);
    }
    g_ptr_array_add(paths, NULL);
    g_autoptr(GPtrArray) manifests = load_manifests(&validation, (const char *const *)paths->pdata);
    bool has_host_config = false;
    ARRAY_FOREACH (const Manifest, manifest, manifests)
        has_host_config |= manifest_is(manifest, &RESOURCE_HOST_CONFIG);
    g_autoptr(LocalValues) values = local_values_new(ctl, has_host_config ? manifests : NULL, error);
    validation.values = values;
    if (!values)
        return false;
    validation.manifests = manifests;
    check_manifests(&validation);
    if (!json_length(results))
        return fail(error, ERROR_INVALID_MANIFEST, "the files hold none of Refit's kinds");

    bool valid = true;
    JSON_FOREACH (result, results)
        valid = valid && json_bool_at(result, "valid");
    if (valid && str_equal(ctl->format, "objects"))
        return object_lists_print_applied(manifests, error);
    if (ctl->json)
        print_json(json_ref(results));
    else
        JSON_FOREACH (result, results)
            if (!ctl->format || !json_bool_at(result, "valid"))
                print_result(result);
    return valid;
}

const CtlCommand COMMAND_VALIDATE = {
    .name = "validate",
    .arguments = "FILE...",
    .least = 1,
    .most = ANY_NUMBER,
    .summary = "Check manifests and BFB files",
    .details =
        "It needs no cluster, and changes nothing. -o objects prints what it read, Secrets too, for kubectl apply.",
    .examples = STRV("refitctl validate fleet/", "refitctl validate chrony.yaml --node-label zone=a",
                     "refitctl validate bundle.bfb"),
    .options = OPTIONS(VALUE_OPTIONS),
    .formats = STRV("objects"),
    .run = command_validate,
};
