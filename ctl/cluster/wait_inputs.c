/* SPDX-License-Identifier: Apache-2.0 */
#include "ctl/cluster/wait_inputs.h"

#include "common/config/host_config.h"
#include "common/kube/manifest.h"
#include "common/util/log.h"
#include "coordinator/status/inputs.h"
#include "ctl/cluster/applied.h"

static void input_free(WaitInput *input)
{
    g_free(input->name);
    g_free(input->key);
    json_free(input->written);
    g_free(input->version);
    g_free(input->tool);
    g_free(input);
}

/* Takes KEY. */
static void add(GPtrArray *inputs, Kind kind, char *key, const Manifest *manifest)
{
    WaitInput input = {input_name(kind, key), kind, key, json_ref(manifest->object)};
    g_ptr_array_add(inputs, g_memdup(&input, sizeof input));
}

static void add_secret(GPtrArray *inputs, const Manifest *manifest, const char *namespace)
{
    Json *secret = manifest->object;
    bool is_input = json_at(secret, "metadata", "labels", LABEL_HOST_SECRET) || json_at(secret, "data", "payload") ||
                    json_at(secret, "stringData", "payload");
    if (!is_input || !resource_name(secret) || !str_equal(resource_namespace(secret) ?: namespace, namespace))
        return;
    if (json_at(secret, "sops"))
        log_warning("%s: the Secret %s is encrypted, so it is not waited for.", manifest->file, resource_name(secret));
    else
        add(inputs, KIND_PAYLOAD, resource_key(namespace, resource_name(secret)), manifest);
}

WaitInputs *wait_inputs_new(const ApplyScope *scope, bool follows_tools, const char *namespace, GError **error)
{
    const GPtrArray *manifests = scope->manifests;
    g_autoptr(GPtrArray) inputs = array_new(input_free);
    for (Kind kind = KIND_MACHINE_CONFIG; kind <= KIND_FLAVOR; kind++) {
        g_autoptr(GPtrArray) selected = manifest_select(manifests, kind_resource(kind), error);
        if (!selected)
            return NULL;
        ARRAY_FOREACH (const Manifest, manifest, selected)
            if (!object_is_rendered(resource_name(manifest->object), manifest->object))
                add(inputs, kind, manifest_key(manifest), manifest);
    }
    ARRAY_FOREACH (const Manifest, manifest, manifests)
        if (manifest_is(manifest, &RESOURCE_SECRET))
            add_secret(inputs, manifest, namespace);
    ARRAY_FOREACH (WaitInput, input, inputs)
        input->is_passed_over = !applied_selects(scope->selector, input->written);
    if (!inputs->len && !scope->prunes)
        return fail_null(error, ERROR_INVALID_MANIFEST,
                         "the files hold none of Refit's kinds, so there is nothing to wait for");
    return g_memdup(&(WaitInputs){scope, follows_tools, g_steal_pointer(&inputs)}, sizeof(WaitInputs));
}

void wait_inputs_free(WaitInputs *inputs)
{
    if (inputs)
        g_ptr_array_unref(inputs->all);
    g_free(inputs);
}

bool wait_inputs_are_pruned(const WaitInputs *inputs)
{
    ARRAY_FOREACH (const WaitInput, input, inputs->all)
        if (input->tool && inputs->follows_tools)
            return true;
    return inputs->scope->prunes;
}

static char *version_of(Kind kind, const char *key, Json *json)
{
    Object object = {0};
    object_set(&object, key, json, false);
    char *version = input_version(kind, &object);
    object_done(&object);
    return version;
}

static bool check_applied(WaitInput *input, Kube *kube, char **ret_pending, GError **error)
{
    const Resource *resource = kind_resource(input->kind);
    const char *slash = strchr(input->key, '/');
    g_autofree char *namespace = slash ? g_strndup(input->key, (size_t)(slash - input->key)) : NULL;
    g_autoptr(GError) problem = NULL;
    g_autoptr(Json) live = kube_call(
        kube, (KubeRequest){.resource = resource, .namespace = namespace, .name = slash ? slash + 1 : input->key},
        &problem);
    if (!live && error_code(problem) != ERROR_NOT_FOUND)
        return fail_with(error, &problem);

    g_autofree char *field = live ? applied_find_difference(resource, input->written, live) : NULL;
    g_autofree char *difference = !live                                            ? g_strdup("is not in the cluster")
                                  : json_at(live, "metadata", "deletionTimestamp") ? g_strdup("is being deleted")
                                  : field ? g_strconcat("differs from its file in ", field, NULL)
                                          : NULL;
    if (difference && input->version)
        return fail(error, ERROR_NOT_IN_EFFECT, "%s was applied, but has been changed since: it now %s", input->name,
                    difference);
    if (difference && input->is_passed_over)
        return fail(error, ERROR_NOT_IN_EFFECT, "%s %s, and --selector does not select its file; check its labels",
                    input->name, difference);
    if (difference && !*ret_pending)
        *ret_pending = g_strdup_printf("%s %s; waiting for it to be applied", input->name, difference);
    str_take(&input->version, difference ? NULL : version_of(input->kind, input->key, live));
    str_take(&input->tool, applied_find_tool(input->written, live));
    return true;
}

bool wait_inputs_check_applied(WaitInputs *inputs, Kube *kube, GHashTable *versions, char **ret_pending, GError **error)
{
    ARRAY_FOREACH (WaitInput, input, inputs->all)
        if ((!input->version || !str_equal(input->version, table_get(versions, input->name))) &&
            !check_applied(input, kube, ret_pending, error))
            return false;
    return true;
}

/* Whether an object of the kind OTHER can change the target of a node that one of KIND bears on. */
static bool is_related(Kind kind, Kind other)
{
    bool for_cards = kind >= KIND_SET && kind <= KIND_FLAVOR;
    return kind == KIND_POLICY ? other == kind : for_cards ? other >= KIND_SET : other <= KIND_POOL;
}

/* Why the apply has yet to delete the object NAME, or NULL if it stays. */
static char *describe_deletion(const WaitInputs *inputs, const char *name, Json *live)
{
    g_autofree char *tool = inputs->follows_tools ? applied_find_tool(NULL, live) : NULL;
    bool has_same_tool = false;
    ARRAY_FOREACH (const WaitInput, input, inputs->all) {
        if (str_equal(input->name, name))
            return NULL;
        has_same_tool |= tool && str_equal(input->tool, tool);
    }
    if (!applied_may_prune(inputs->scope->selector, live))
        return NULL;
    if (inputs->scope->prunes)
        return g_strconcat(name, " is not in the files; waiting for it to be deleted", NULL);
    return has_same_tool ? g_strdup_printf(
                               "%s is not in the files; waiting for %s to delete it (if it is to stay, use --no-prune)",
                               name, tool)
                         : NULL;
}

static bool check_kind(const WaitInputs *inputs, Kind kind, Kube *kube, GHashTable *versions, char **ret_pending,
                       GError **error)
{
    g_autoptr(GError) problem = NULL;
    g_autoptr(Json) list =
        kube_call(kube, (KubeRequest){.resource = kind_resource(kind), .metadata_only = true}, &problem);
    if (!list && !(kind == KIND_HOST_CONFIG && error_code(problem) == ERROR_NOT_FOUND))
        return fail_with(error, &problem);

    g_autoptr(GHashTable) present = table_new(g_free);
    JSON_FOREACH (item, json_at(list, "items")) {
        g_autofree char *key = resource_key_of(item);
        g_autofree char *name = input_name(kind, key);
        *ret_pending = *ret_pending ?: describe_deletion(inputs, name, item);
        if (kind == KIND_HOST_CONFIG || !object_is_rendered(resource_name(item), item))
            g_hash_table_insert(present, g_steal_pointer(&name), version_of(kind, key, item));
    }
    g_autofree char *prefix = input_name(kind, "");
    MAP_FOREACH (const char, name, version, present)
        if (!*ret_pending && !str_equal(version, table_get(versions, name)))
            *ret_pending = g_strconcat("the coordinator has yet to see ", name, NULL);
    MAP_FOREACH (const char, name, version, versions)
        if (!*ret_pending && g_str_has_prefix(name, prefix) && !table_get(present, name))
            *ret_pending = g_strconcat("the coordinator has yet to see that ", name, " is gone", NULL);
    return true;
}

bool wait_inputs_check_seen(const WaitInputs *inputs, Kube *kube, GHashTable *versions, char **ret_pending,
                            GError **error)
{
    ARRAY_FOREACH (const WaitInput, input, inputs->all)
        if (!*ret_pending && !str_equal(input->version, table_get(versions, input->name)))
            *ret_pending = g_strconcat("the coordinator has yet to see ", input->name, NULL);
    for (Kind kind = KIND_MACHINE_CONFIG; kind <= KIND_FLAVOR && !*ret_pending; kind++) {
        bool matters = wait_inputs_are_pruned(inputs);
        ARRAY_FOREACH (const WaitInput, input, inputs->all)
            matters |= is_related(input->kind, kind);
        if (matters && !check_kind(inputs, kind, kube, versions, ret_pending, error))
            return false;
    }
    return true;
}
