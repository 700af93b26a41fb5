/* SPDX-License-Identifier: Apache-2.0 */
#include "ctl/forecast/object_lists.h"

#include "common/kube/manifest.h"
#include "ctl/output/output.h"

static const Resource *const IN_ORDER[] = {&RESOURCE_POLICY,         &RESOURCE_BFB,         &RESOURCE_DPU_FLAVOR,
                                           &RESOURCE_MACHINE_CONFIG, &RESOURCE_HOST_CONFIG, &RESOURCE_POOL,
                                           &RESOURCE_DPU_SET};

static bool print_list(Json *items)
{
    return print_json(json_of("apiVersion", json_text("v1"), "kind", json_text("List"), "items", json_ref(items)));
}

bool object_lists_print_applied(const GPtrArray *manifests, GError **error)
{
    g_autoptr(Json) items = json_list();
    /* An encrypted Secret is for another tool to apply. */
    ARRAY_FOREACH (const Manifest, manifest, manifests)
        if (manifest_is(manifest, &RESOURCE_NODE) ||
            (manifest_is(manifest, &RESOURCE_SECRET) && !json_at(manifest->object, "sops")))
            json_append(items, json_ref(manifest->object));
    for (size_t i = 0; i < G_N_ELEMENTS(IN_ORDER); i++) {
        g_autoptr(GPtrArray) selected = manifest_select(manifests, IN_ORDER[i], error);
        if (!selected)
            return false;
        ARRAY_FOREACH (const Manifest, manifest, selected)
            json_append(items, json_ref(manifest->object));
    }
    return print_list(items);
}

void object_lists_print_deleted(const Preview *preview)
{
    g_autoptr(Json) items = json_list();
    for (size_t i = G_N_ELEMENTS(IN_ORDER); i-- > 0;) {
        ARRAY_FOREACH (const ObjectChange, change, preview->objects) {
            const char *slash = strchr(change->name, '/');
            g_autofree char *namespace = slash ? g_strndup(change->name, (size_t)(slash - change->name)) : NULL;
            if (change->deletes && str_equal(change->kind, IN_ORDER[i]->kind))
                json_append(items, resource_new_object(IN_ORDER[i], namespace, slash ? slash + 1 : change->name));
        }
    }
    if (json_length(items))
        print_list(items);
}
