/* SPDX-License-Identifier: Apache-2.0 */
#include "common/kube/manifest.h"

#include <fcntl.h>

#include "common/kube/manifest_files.h"
#include "common/kube/manifest_keys.h"
#include "common/util/io.h"
#include "common/util/log.h"
#include "common/util/text.h"
#include "common/util/yaml.h"

const Resource *const MANIFEST_INPUTS[] = {
    &RESOURCE_MACHINE_CONFIG, &RESOURCE_HOST_CONFIG, &RESOURCE_POOL,       &RESOURCE_POLICY,
    &RESOURCE_DPU_SET,        &RESOURCE_BFB,         &RESOURCE_DPU_FLAVOR, NULL};

#define INPUT_KINDS "MachineConfig|HostConfig|RolloutPolicy|DPUSet|BFB|DPUFlavor"
/* Only the start of each API group is matched, so that a typo in the rest is refused, and not skipped as a foreign
 * kind. */
#define INPUT_GROUPS "refit|machine-?config|provisioning\\.dpu"

static void manifest_free(Manifest *manifest)
{
    g_free(manifest->file);
    json_free(manifest->object);
    g_free(manifest);
}

static bool matches(const char *pattern, const char *text)
{
    return text && g_regex_match_simple(pattern, text, G_REGEX_CASELESS | G_REGEX_RAW | G_REGEX_MULTILINE, 0);
}

static const Resource *input_named(const char *kind)
{
    const Resource *const *resource = MANIFEST_INPUTS;
    while (*resource && !str_equal((*resource)->kind, kind))
        resource++;
    return *resource;
}

static bool has_host_config_fields(Json *document)
{
    STRV_FOREACH (field, STRV("files", "units", "users", "kernelArguments"))
        if (json_at(document, "spec", field))
            return true;
    return false;
}

/* Whether DOCUMENT may be meant for Refit, whatever is wrong with it. */
static bool may_be_input(Json *document)
{
    const char *version = json_string_at(document, "apiVersion");
    const char *kind = json_string_at(document, "kind");
    bool has_other_group = matches("\\..*/", version) && !matches("^(" INPUT_GROUPS ")", version);
    if (has_other_group)
        return input_named(kind) &&
               (json_at(document, "spec", "config", "ignition") || has_host_config_fields(document) ||
                json_at(document, "metadata", "labels", "machineconfiguration.openshift.io/role"));
    return input_named(kind) || matches("^(" INPUT_GROUPS ").*/", version) ||
           json_at(document, "spec", "config", "ignition") ||
           (!kind && json_at(document, "metadata") && json_at(document, "spec"));
}

/* Refit shares two API groups with other kinds, so there a misspelt kind shows only by a field that no other has. */
static const struct {
    const Resource *resource;
    const char *fields[8];
} OWN_FIELDS[] = {
    {&RESOURCE_MACHINE_CONFIG, {"kernelArguments", "kernelType", "extensions", "fips"}},
    {&RESOURCE_POOL, {"machineConfigSelector"}},
    {&RESOURCE_DPU_SET, {"dpuTemplate"}},
    {&RESOURCE_BFB, {"url"}},
    {&RESOURCE_DPU_FLAVOR, {"bfcfgParameters", "nvconfig", "grub", "sysctl", "configFiles", "ovs", "dpuMode"}},
};

/* The kind that DOCUMENT has the fields of, or NULL. */
static const char *guess_kind(Json *document)
{
    for (size_t i = 0; i < G_N_ELEMENTS(OWN_FIELDS); i++)
        STRV_FOREACH (field, OWN_FIELDS[i].fields)
            if (json_at(document, "spec", field) &&
                str_equal(json_string_at(document, "apiVersion"), OWN_FIELDS[i].resource->api_version))
                return OWN_FIELDS[i].resource->kind;
    JSON_FOREACH (item, json_at(document, "items"))
        if (may_be_input(item) && !g_str_has_suffix(json_string_at(document, "kind") ?: "", "List"))
            return "List";
    return NULL;
}

/* Foreign kinds are skipped, and a skipped config is taken off the host. So a typo must not pass for one. */
static bool check_document(const ManifestFile *file, Json *document, size_t number, GError **error)
{
    const char *kind = json_string_at(document, "kind");
    const char *version = json_string_at(document, "apiVersion");
    if (!kind && json_at(document, "variant") && json_at(document, "version"))
        return fail(error, ERROR_INVALID_MANIFEST, "%s is a Butane source; compile it with butane first", file->path);
    if ((!kind || !version) && (file->is_named || may_be_input(document)))
        return fail(error, ERROR_INVALID_MANIFEST, "%s: document %zu has no %s, so it is no Kubernetes object",
                    file->path, number, kind ? "apiVersion" : "kind");
    if (!input_named(kind) && guess_kind(document) && !json_at(document, "spec", "config", "ignition"))
        return fail(error, ERROR_INVALID_MANIFEST, "%s: the kind of document %zu is \"%s\", not %s", file->path, number,
                    kind ?: "", guess_kind(document));
    if (!may_be_input(document) || str_equal(kind, RESOURCE_MACHINE_CONFIG.kind))
        return true;
    if (json_at(document, "spec", "config", "ignition"))
        return fail(error, ERROR_INVALID_MANIFEST,
                    "%s: document %zu holds an Ignition config, but its kind is \"%s\", not MachineConfig", file->path,
                    number, kind);
    bool is_refits = str_equal(version, RESOURCE_HOST_CONFIG.api_version);
    if (is_refits && has_host_config_fields(document) && !str_equal(kind, RESOURCE_HOST_CONFIG.kind))
        return fail(error, ERROR_INVALID_MANIFEST, "%s: the kind of document %zu is \"%s\", not HostConfig", file->path,
                    number, kind);
    return !is_refits || input_named(kind) || g_str_has_suffix(kind, "List") ||
           fail(error, ERROR_INVALID_MANIFEST,
                "%s: the kind of document %zu is \"%s\", not HostConfig or RolloutPolicy", file->path, number, kind);
}

/* Besides Refit's own kinds, commands read Nodes and Secrets. */
static bool is_wanted(Json *document)
{
    const char *kind = json_string_at(document, "kind");
    if (str_equal(kind, RESOURCE_NODE.kind) || str_equal(kind, RESOURCE_SECRET.kind))
        return str_equal(json_string_at(document, "apiVersion"), "v1");
    return input_named(kind) && may_be_input(document);
}

static bool add_documents(GPtrArray *manifests, const ManifestFile *file, Json *documents, GError **error)
{
    JSON_FOREACH (document, documents) {
        const char *kind = json_string_at(document, "kind") ?: "";
        if (!check_document(file, document, document_cursor.visited, error))
            return false;
        if (is_wanted(document)) {
            Manifest manifest = {g_strdup(file->path), json_ref(document)};
            g_ptr_array_add(manifests, g_memdup(&manifest, sizeof manifest));
        } else if (input_named(kind)) {
            log_warning("%s: the %s of %s is not Refit's, and is passed over.", file->path, kind,
                        json_string_at(document, "apiVersion"));
        } else if ((str_equal(kind, "List") || (g_str_has_suffix(kind, "List") && may_be_input(document))) &&
                   !add_documents(manifests, file, json_at(document, "items"), error)) {
            return false;
        }
    }
    return true;
}

/* Whether the file is clearly not for Refit, such as a chart's template or YAML with another program's tags. */
static bool is_plainly_for_others(const char *path)
{
    auto_fd fd = open(path, O_RDONLY | O_CLOEXEC);
    g_autoptr(GBytes) content = fd < 0 ? NULL : io_read(fd, 8 * MIB, path, NULL);
    g_autofree char *text = content ? text_from_bytes(content) : NULL;
    return matches("^kind: *\\w+\\s*$|\\{\\{|\\s![a-z]+\\s", text) && strlen(text) == g_bytes_get_size(content) &&
           !matches(
               "\\b(" INPUT_KINDS
               ")|refit\\.dev/v|machineconfiguration\\.openshift\\.io/v|provisioning\\.dpu|^kind: *(Secret|Node)\\s*$",
               text);
}

static bool add_file(GPtrArray *manifests, const ManifestFile *file, GError **error)
{
    g_autoptr(GError) problem = NULL;
    g_autoptr(Json) documents = yaml_load(file->path, &problem);
    if (!documents)
        return (!file->is_named && is_plainly_for_others(file->path)) || fail_with(error, &problem);
    return add_documents(manifests, file, documents, error);
}

/* The kind of the first of Refit's objects in the file, or NULL. */
static const char *find_input_in(const char *path)
{
    g_autoptr(Json) documents = yaml_load(path, NULL);
    JSON_FOREACH (document, documents)
        if (input_named(json_string_at(document, "kind")) && may_be_input(document))
            return input_named(json_string_at(document, "kind"))->kind;
    return NULL;
}

static void warn_of_hidden(const char *path, const GPtrArray *manifests)
{
    g_autoptr(ManifestFiles) found = manifest_files_find(STRV(path), NULL);
    ARRAY_FOREACH (const ManifestFile, file, found ? found->files : NULL) {
        bool is_read = false;
        ARRAY_FOREACH (const Manifest, manifest, manifests)
            is_read |= str_equal(manifest->file, file->path);
        const char *kind = is_read ? NULL : find_input_in(file->path);
        if (kind)
            log_warning("%s is hidden, so its %s is passed over, though kubectl applies it.", file->path, kind);
    }
}

static bool has_namespace(Json *object)
{
    return str_equal(json_string_at(object, "apiVersion"), RESOURCE_DPU_SET.api_version);
}

static bool changes_object(Json *kustomization, Json *object)
{
    STRV_FOREACH (key, STRV("namePrefix", "nameSuffix", "commonLabels", "labels", "commonAnnotations"))
        if (!json_is_unset(json_at(kustomization, key)))
            return true;
    STRV_FOREACH (key, STRV("patches", "patchesStrategicMerge", "patchesJson6902", "replacements"))
        if (json_at(kustomization, key) &&
            matches("kind\\W+(" INPUT_KINDS ")", json_format(json_at(kustomization, key))))
            return true;
    const char *namespace = json_string_at(kustomization, "namespace");
    return namespace && has_namespace(object) && !str_equal(namespace, resource_namespace(object));
}

static bool changes_an_input(const Kustomization *kustomization, const GPtrArray *manifests)
{
    const char *slash = strrchr(kustomization->path, '/');
    g_autofree char *directory = g_strndup(kustomization->path, slash ? (size_t)(slash - kustomization->path) + 1 : 0);
    ARRAY_FOREACH (const Manifest, manifest, manifests)
        if (g_str_has_prefix(manifest->file, directory) && input_named(json_string_at(manifest->object, "kind")) &&
            changes_object(kustomization->document, manifest->object))
            return true;
    return false;
}

/* Why kustomize would give other objects than MANIFESTS, or NULL. */
static char *describe_kustomize_change(const ManifestFiles *found, const GPtrArray *manifests)
{
    ARRAY_FOREACH (const ManifestFile, file, found->files) {
        const char *kind = file->is_patch || (file->is_unlisted && !file->is_data) ? find_input_in(file->path) : NULL;
        if (kind)
            return file->is_patch
                       ? g_strdup_printf("%s is kustomize's patch for a %s", file->path, kind)
                       : g_strdup_printf("%s has a %s, but a kustomization above it leaves it out", file->path, kind);
    }
    ARRAY_FOREACH (const Kustomization, kustomization, found->kustomizations)
        if (changes_an_input(kustomization, manifests))
            return g_strconcat(kustomization->path, " changes the objects that it lists", NULL);
    return NULL;
}

GPtrArray *manifest_load_as_written(const char *const *paths, char **ret_caveat, GError **error)
{
    g_autoptr(ManifestFiles) found = manifest_files_find(paths, error);
    if (!found)
        return NULL;
    g_autoptr(GPtrArray) manifests = array_new(manifest_free);
    ARRAY_FOREACH (const ManifestFile, file, found->files)
        if (!file->is_patch && !file->is_data && !add_file(manifests, file, error))
            return NULL;
    ARRAY_FOREACH (const char, path, found->hidden)
        warn_of_hidden(path, manifests);

    g_autofree char *change = describe_kustomize_change(found, manifests);
    *ret_caveat = change ? g_strconcat(change,
                                       ", and Refit does not run kustomize. Give it the result: kubectl "
                                       "kustomize DIRECTORY | refitctl COMMAND -",
                                       NULL)
                         : NULL;
    return g_steal_pointer(&manifests);
}

GPtrArray *manifest_load_all(const char *const *paths, GError **error)
{
    g_autofree char *caveat = NULL;
    g_autoptr(GPtrArray) manifests = manifest_load_as_written(paths, &caveat, error);
    return caveat ? fail_null(error, ERROR_INVALID_MANIFEST, "%s", caveat) : g_steal_pointer(&manifests);
}

bool manifest_is(const Manifest *manifest, const Resource *resource)
{
    return str_equal(json_string_at(manifest->object, "kind"), resource->kind);
}

bool manifest_check(const Manifest *manifest, const Resource *resource, GError **error)
{
    const char *name = resource_name(manifest->object);
    if (!str_equal(json_string_at(manifest->object, "apiVersion"), resource->api_version))
        return fail(error, ERROR_INVALID_MANIFEST, "the apiVersion of a %s must be %s", resource->kind,
                    resource->api_version);
    if (str_empty(name))
        return fail(error, ERROR_INVALID_MANIFEST, "a %s needs a metadata.name", resource->kind);
    /* One wrong indent would otherwise make an empty config, which removes everything. */
    JSON_FOREACH_MEMBER (key, value, manifest->object)
        if (!g_strv_contains(STRV("apiVersion", "kind", "metadata", "spec", "status"), key))
            return fail(error, ERROR_INVALID_MANIFEST, "it has the key \"%s\" beside spec", key);
    return manifest_keys_check(resource, manifest->object, error);
}

char *manifest_key(const Manifest *manifest)
{
    return resource_key(has_namespace(manifest->object) ? resource_namespace(manifest->object) ?: "default" : NULL,
                        resource_name(manifest->object));
}

GPtrArray *manifest_select(const GPtrArray *manifests, const Resource *resource, GError **error)
{
    g_autoptr(GPtrArray) selected = g_ptr_array_new();
    g_autoptr(GHashTable) by_key = table_new(NULL);
    ARRAY_FOREACH (Manifest, manifest, manifests) {
        if (!manifest_is(manifest, resource))
            continue;
        if (!manifest_check(manifest, resource, error))
            return fail_prefix_null(error, "%s: %s %s: ", manifest->file, resource->kind,
                                    resource_name(manifest->object) ?: "without a name");
        g_autofree char *key = manifest_key(manifest);
        const Manifest *twin = table_get(by_key, key);
        if (twin && !json_object_equal(twin->object, manifest->object))
            return fail_null(error, ERROR_INVALID_MANIFEST, "%s %s is defined twice, in %s and in %s", resource->kind,
                             key, twin->file, manifest->file);
        if (!twin)
            g_ptr_array_add(selected, manifest);
        g_hash_table_insert(by_key, g_steal_pointer(&key), manifest);
    }
    return g_steal_pointer(&selected);
}
