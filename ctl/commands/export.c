/* SPDX-License-Identifier: Apache-2.0 */
#include "common/config/host_config.h"
#include "common/util/log.h"
#include "coordinator/model/fleet.h"
#include "ctl/cli/ctl.h"
#include "ctl/export/archive.h"

typedef struct {
    Kube *kube;
    Archive *archive;
    const Resource *kind;
    Json *config_maps; /* to read by name: key to {"namespace", "name"} */
} Export;

static bool is_refits(const Export *export, Json *object)
{
    if (export->kind != &RESOURCE_SECRET || json_at(object, "metadata", "labels", LABEL_HOST_SECRET))
        return true;
    /* Helm's and the service accounts' are the old cluster's own. */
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

static void add(const char *key, Json *object, void *userdata)
{
    const Export *export = userdata;
    if (!is_refits(export, object))
        return;
    /* A list's items do not say what they are. */
    g_autoptr(Json) copy = resource_new_object(export->kind, NULL, NULL);
    json_set(copy, "metadata", portable_metadata(object));
    STRV_FOREACH (
        part, STRV("spec", "data", "binaryData", "type", "immutable", export->kind == &RESOURCE_NODE ? NULL : "status"))
        json_set(copy, part, json_ref(json_at(object, part)));
    archive_add(export->archive, export->kind, copy);
    want_config_map(export, resource_namespace(object),
                    json_string_at(object, "spec", "dpuTemplate", "spec", "nodeEffect", "customAction"));
}

static bool add_all(Export *export, const Resource *kind, const char *namespace, const char *name, GError **error)
{
    export->kind = kind;
    WatchScope scope = {kind, namespace, .field = name ? "metadata.name" : NULL, .value = name,
                        .may_be_undefined = kind == &RESOURCE_HOST_CONFIG || kind == &RESOURCE_NODE_MAINTENANCE};
    g_autoptr(Watch) watch = watch_new(export->kube, scope, (WatchHandlers){.changed = add}, export);
    g_autoptr(GError) cause = NULL;
    if (watch_await(watch, &cause))
        return true;
    /* An account that was made for the first release's export lacks this right, and its backups must go on. */
    if (kind != &RESOURCE_NODE_MAINTENANCE || error_code(cause) != ERROR_API_REFUSED)
        return fail_with(error, &cause);
    log_warning("%s. So a restore of this export ends every maintenance.", cause->message);
    return true;
}

static bool command_export(const Ctl *ctl, GError **error)
{
    const char *namespace = ctl->namespace ?: DEFAULT_NAMESPACE;
    g_autoptr(sd_event) loop = loop_new();
    g_autoptr(Kube) kube = kube_new_in_context(loop, ctl->kubeconfig, ctl->context, error);
    g_autoptr(Archive) archive = archive_new(namespace);
    g_autoptr(Json) config_maps = json_map();
    Export export = {kube, archive, .config_maps = config_maps};
    if (!kube)
        return false;

    /* Against the order of restoring: what is read later is then no older than what names it. */
    const Resource *const *kind = ARCHIVE_KINDS;
    while (*kind)
        kind++;
    while (--kind > ARCHIVE_KINDS + 1)
        if (!add_all(&export, *kind, NULL, NULL, error))
            return false;
    want_config_map(&export, namespace, LEDGER_NAME);
    JSON_FOREACH_MEMBER (key, place, config_maps)
        if (!add_all(&export, &RESOURCE_CONFIG_MAP, json_string_at(place, "namespace"), json_string_at(place, "name"),
                     error))
            return false;
    STRV_FOREACH (place, STRV(namespace, ctl->target_namespace ?: DEFAULT_TARGET_NAMESPACE))
        if (!add_all(&export, &RESOURCE_SECRET, place, NULL, error))
            return false;

    if (!archive_save(archive, ctl->arguments[0], error))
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
