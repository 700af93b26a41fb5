/* SPDX-License-Identifier: Apache-2.0 */
#include "common/config/host_config.h"
#include "common/util/log.h"
#include "coordinator/model/fleet.h"
#include "ctl/cli/ctl.h"
#include "ctl/cluster/listing.h"
#include "ctl/export/archive.h"

typedef struct {
    Kube *kube;
    Archive *archive;
    Json *config_maps; /* to read by name: key to {"namespace", "name"} */
    bool has_node_in_maintenance;
} Export;

static bool is_refits(const Resource *kind, Json *object)
{
    if (kind != &RESOURCE_SECRET || json_at(object, "metadata", "labels", LABEL_HOST_SECRET))
        return true;
    /* Secrets of other types, such as Helm's and the service accounts', belong to the old cluster. */
    return g_strv_contains(STRV("Opaque", "cluster.x-k8s.io/secret", "kubernetes.io/basic-auth"),
                           json_string_at(object, "type") ?: "") &&
           !str_equal(resource_name(object), "refit-agent");
}

static Json *portable_metadata(Json *object)
{
    Json *metadata = json_map();
    STRV_FOREACH (
        key, STRV("name", "namespace", "labels", "annotations", "finalizers", "creationTimestamp", "deletionTimestamp"))
        json_set(metadata, key, json_ref(json_at(object, "metadata", key)));
    return metadata;
}

static void want_config_map(const Export *export, const char *namespace, const char *name)
{
    g_autofree char *key = str_empty(name) ? NULL : resource_key(namespace, name);
    if (key)
        json_set(export->config_maps, key, json_of("namespace", json_text(namespace), "name", json_text(name)));
}

static void add(const Resource *kind, Json *object, void *userdata)
{
    Export *export = userdata;
    if (!is_refits(kind, object))
        return;
    if (kind == &RESOURCE_NODE && resource_annotation(object, annotation_key(ANNOTATION_MAINTENANCE)))
        export->has_node_in_maintenance = true;
    /* The items of a list have no kind and no apiVersion. */
    g_autoptr(Json) copy = resource_new_object(kind, NULL, NULL);
    json_set(copy, "metadata", portable_metadata(object));
    STRV_FOREACH (part,
                  STRV("spec", "data", "binaryData", "type", "immutable", kind == &RESOURCE_NODE ? NULL : "status"))
        json_set(copy, part, json_ref(json_at(object, part)));
    archive_add(export->archive, kind, copy);
    want_config_map(export, resource_namespace(object),
                    json_string_at(object, "spec", "dpuTemplate", "spec", "nodeEffect", "customAction"));
}

static bool add_all(Export *export, const Resource *kind, const char *namespace, const char *name, GError **error)
{
    WatchScope scope = {kind, namespace, .field = name ? "metadata.name" : NULL, .value = name,
                        .may_be_undefined = kind == &RESOURCE_HOST_CONFIG || kind == &RESOURCE_NODE_MAINTENANCE};
    g_autoptr(Listings) listings = listings_new(export->kube, add, export);
    listings_add_as(listings, scope, LISTING_WHOLE);
    g_autoptr(GError) cause = NULL;
    if (listings_await(listings, &cause))
        return true;
    if (kind != &RESOURCE_NODE_MAINTENANCE || error_code(cause) != ERROR_API_REFUSED)
        return fail_with(error, &cause);
    /* An account that was made for the first release lacks this right. Its backups go on while they lose nothing. */
    if (export->has_node_in_maintenance)
        return fail(error, ERROR_API_REFUSED,
                    "%s. A node is in maintenance, and a restore of this export would put it back to work; let this "
                    "account list nodemaintenances",
                    cause->message);
    log_warning("%s. The export will fail once a node is in maintenance.", cause->message);
    return true;
}

static bool has_pool_or_set(const Archive *archive)
{
    return g_ptr_array_find(archive->kinds, &RESOURCE_POOL, NULL) ||
           g_ptr_array_find(archive->kinds, &RESOURCE_DPU_SET, NULL);
}

/* A job that exports every hour may first run in a new control plane before the restore. */
static bool check_keeps_backup(const Archive *archive, const char *path, GError **error)
{
    if (has_pool_or_set(archive) || str_equal(path, "-") || !g_file_test(path, G_FILE_TEST_IS_REGULAR))
        return true;
    g_autoptr(Archive) earlier = archive_load(path, NULL);
    return !earlier || !has_pool_or_set(earlier) ||
           fail(
               error, ERROR_PATH_CONFLICT,
               "%s is an export with pools or DPUSets, and this cluster has none; restore that export, or move it away",
               path);
}

static bool command_export(const Ctl *ctl, GError **error)
{
    const char *namespace = ctl->namespace;
    g_autoptr(sd_event) loop = loop_new();
    g_autoptr(Kube) kube = kube_new_in_context(loop, ctl->kubeconfig, ctl->context, error);
    g_autoptr(Archive) archive = archive_new(namespace);
    g_autoptr(Json) config_maps = json_map();
    Export export = {kube, archive, .config_maps = config_maps};
    if (!kube)
        return false;

    /* Kinds are read in the reverse of the restore's order, so that an object is never older than one that refers to
     * it. */
    const Resource *const *kind = ARCHIVE_KINDS;
    while (*kind)
        kind++;
    while (*--kind != &RESOURCE_CONFIG_MAP)
        if (!add_all(&export, *kind, NULL, NULL, error))
            return false;
    want_config_map(&export, namespace, LEDGER_NAME);
    JSON_FOREACH_MEMBER (key, place, config_maps)
        if (!add_all(&export, &RESOURCE_CONFIG_MAP, json_string_at(place, "namespace"), json_string_at(place, "name"),
                     error))
            return false;
    STRV_FOREACH (place, STRV(namespace, ctl->target_namespace))
        if (!add_all(&export, &RESOURCE_SECRET, place, NULL, error))
            return false;

    if (!check_keeps_backup(archive, ctl->arguments[0], error) || !archive_save(archive, ctl->arguments[0], error))
        return false;
    log_info("Exported %u objects. They include Secrets, so keep them as safe as those.", archive->objects->len);
    return true;
}

const CtlCommand COMMAND_EXPORT = {
    .name = "export",
    .arguments = "FILE",
    .least = 1,
    .most = 1,
    .summary = "Save all of Refit's objects and rollout state, Secrets included",
    .examples = STRV("refitctl export refit.export"),
    .run = command_export,
};
