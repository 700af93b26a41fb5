/* SPDX-License-Identifier: Apache-2.0 */
#include "ctl/host/local_values.h"

#include <fcntl.h>

#include "common/config/host_config.h"
#include "common/config/template.h"
#include "common/kube/manifest.h"
#include "common/util/io.h"
#include "common/util/text.h"

const Option OPTION_NODE_NAME = {"node-name", "The value of ${node.name}", "NAME"};
const Option OPTION_NODE_IP = {"node-ip", "The value of ${node.ip}", "ADDRESS"};
const Option OPTION_NODE_LABEL = {"node-label", "A label of the node", "KEY=VALUE"};
const Option OPTION_SECRET = {"secret", "The file with a Secret's value", "NAME/KEY=FILE"};

/* The most that a Secret holds in a cluster. */
#define SECRET_LIMIT MIB

void local_values_free(LocalValues *values)
{
    if (!values)
        return;
    g_free(values->name);
    g_free(values->ip);
    labels_free(values->labels);
    json_free(values->secrets);
    g_free(values);
}

/* Of several Nodes, the one that --node-name names. *RET_NODE is NULL if the files have none. */
static bool choose_node(const Ctl *ctl, const GPtrArray *manifests, Json **ret_node, GError **error)
{
    size_t count = 0;
    Json *only = NULL;
    ARRAY_FOREACH (const Manifest, manifest, manifests) {
        if (!manifest_is(manifest, &RESOURCE_NODE))
            continue;
        count++;
        only = manifest->object;
        if (ctl_text(ctl, &OPTION_NODE_NAME) && str_equal(resource_name(only), ctl_text(ctl, &OPTION_NODE_NAME)))
            *ret_node = only;
    }
    *ret_node = count == 1 ? only : *ret_node;
    return !count || *ret_node ||
           fail(error, ERROR_INVALID_MANIFEST, "the files hold %zu Nodes; name one of them with --node-name", count);
}

static bool read_node(LocalValues *values, const Ctl *ctl, Json *node, GError **error)
{
    g_autofree char *own = g_ascii_strdown(g_get_host_name(), -1);
    const char *fallback = !ctl->host->root->offline && text_is_object_name(own) ? own : NULL;
    values->name = g_strdup(ctl_text(ctl, &OPTION_NODE_NAME) ?: resource_name(node) ?: ctl->agent.node_name ?: fallback);
    values->ip = g_strdup(ctl_text(ctl, &OPTION_NODE_IP) ?: template_node_ip(node));
    if (values->name && !text_is_object_name(values->name))
        return fail(error, ERROR_INVALID_CONFIG, "\"%s\" is not the name of a Node", values->name);
    if (values->ip && !g_hostname_is_ip_address(values->ip))
        return fail(error, ERROR_INVALID_CONFIG, "--node-ip: \"%s\" is not an IP address", values->ip);

    g_autoptr(Json) labels = json_map();
    JSON_FOREACH_MEMBER (key, value, json_at(node, "metadata", "labels")) {
        if (value && !json_as_string(value))
            return fail(error, ERROR_INVALID_MANIFEST, "Node %s: the label %s must be a string", values->name, key);
        json_set(labels, key, json_text(json_as_string(value) ?: ""));
    }
    STRV_FOREACH (option, ctl_list(ctl, &OPTION_NODE_LABEL)) {
        g_auto(GStrv) pair = g_strsplit(option, "=", 2);
        if (!label_key_is_valid(pair[0]) || !label_value_is_valid(pair[1]))
            return fail(error, ERROR_INVALID_CONFIG, "--node-label: \"%s\" is not a label as KEY=VALUE", option);
        json_set(labels, pair[0], json_text(pair[1]));
    }
    values->labels = labels_new(labels);
    return true;
}

static bool add_secret_manifest(LocalValues *values, const Manifest *manifest, GError **error)
{
    const char *name = resource_name(manifest->object) ?: "";
    Json *twin = json_at(values->secrets, name);
    if (twin && !json_object_equal(twin, manifest->object))
        return fail(error, ERROR_INVALID_MANIFEST, "%s: Secret %s is defined twice", manifest->file, name);
    json_set(values->secrets, name, json_copy(manifest->object));
    return true;
}

/* The error quotes no part of OPTION, in case someone has put the value there. */
static bool add_secret_option(LocalValues *values, const char *option, GError **error)
{
    g_auto(GStrv) pair = g_strsplit(option, "=", 2);
    g_auto(GStrv) place = g_strsplit(pair[0] ?: "", "/", 2);
    if (g_strv_length(pair) != 2 || g_strv_length(place) != 2 || !text_is_object_name(place[0]))
        return fail(error, ERROR_INVALID_CONFIG, "--secret takes NAME/KEY=FILE");
    auto_fd fd = open(pair[1], O_RDONLY | O_CLOEXEC);
    g_autoptr(GBytes) value =
        fd < 0 ? fail_errno_null(error, "cannot open the file") : io_read(fd, SECRET_LIMIT, "the file", error);
    if (!value)
        return fail_prefix(error, "--secret %s: ", pair[0]);

    if (!json_at(values->secrets, place[0])) {
        Json *secret = resource_new_object(&RESOURCE_SECRET, NULL, place[0]);
        json_set(json_at(secret, "metadata"), "labels", json_of(LABEL_HOST_SECRET, json_text("true")));
        json_set(values->secrets, place[0], secret);
    }
    Json *secret = json_at(values->secrets, place[0]);
    if (!json_is_object(json_at(secret, "stringData")))
        json_set(secret, "stringData", json_map());
    json_set(json_at(secret, "stringData"), place[1],
             json_object_new_string_len(g_bytes_get_data(value, NULL) ?: "", (int)g_bytes_get_size(value)));
    return true;
}

LocalValues *local_values_new(const Ctl *ctl, const GPtrArray *manifests, GError **error)
{
    g_autoptr(LocalValues) values = g_new0(LocalValues, 1);
    values->secrets = json_map();
    Json *node = NULL;
    if (!choose_node(ctl, manifests, &node, error) || !read_node(values, ctl, node, error))
        return NULL;
    ARRAY_FOREACH (const Manifest, manifest, manifests)
        if (manifest_is(manifest, &RESOURCE_SECRET) && !add_secret_manifest(values, manifest, error))
            return NULL;
    STRV_FOREACH (option, ctl_list(ctl, &OPTION_SECRET))
        if (!add_secret_option(values, option, error))
            return NULL;
    return g_steal_pointer(&values);
}

static bool fill_template(const LocalValues *values, const Blank *blank, GError **error)
{
    g_autoptr(Json) variables = json_list();
    g_autoptr(Json) known = json_map();
    if (!template_list_variables(blank->template, variables, error))
        return false;
    JSON_FOREACH (item, variables) {
        const char *variable = json_as_string(item);
        const char *value = template_value(variable, (NodeFacts){values->name, values->ip, values->labels});
        g_autofree char *key = template_label_key(variable);
        if (!value)
            return fail(error, ERROR_NOT_FOUND, "%s needs ${%s}; give %s%s%s, or the Node among the files", blank->path,
                        variable,
                        key                                  ? "--node-label "
                        : str_equal(variable, VARIABLE_NAME) ? "--node-name"
                                                             : "--node-ip",
                        key ?: "", key ? "=VALUE" : "");
        json_set(known, variable, json_text(value));
    }
    return blank_fill_template(blank, known, error);
}

bool local_values_fill(const LocalValues *values, const Blank *blank, GError **error)
{
    if (blank->template)
        return fill_template(values, blank, error);
    Json *secret = json_at(values->secrets, blank->secret);
    if (!secret)
        return fail(error, ERROR_NOT_FOUND,
                    "%s needs Secret %s; give --secret %s/%s=FILE, or the Secret among the files", blank->path,
                    blank->secret, blank->secret, blank->key);
    g_autoptr(GBytes) value = secret_value(secret, blank->key, error);
    if (!value) {
        error_recode(error, ERROR_INVALID_CONFIG);
        return fail_prefix(error, "%s: ", blank->path);
    }
    return blank_fill_secret(blank, value, error);
}

char *local_values_warning(const LocalValues *values, const Blank *blank)
{
    Json *secret = blank->secret ? json_at(values->secrets, blank->secret) : NULL;
    if (!secret || str_equal(json_string_at(secret, "metadata", "labels", LABEL_HOST_SECRET), "true"))
        return NULL;
    return g_strdup_printf("in a cluster, Secret %s needs the label " LABEL_HOST_SECRET ": \"true\"", blank->secret);
}
