/* SPDX-License-Identifier: Apache-2.0 */
#include "common/config/template.h"

#define OPENING "${"
#define NODE_OPENING OPENING "node."
#define LABEL_OPENING "node.labels["

char *template_label_key(const char *variable)
{
    if (!g_str_has_prefix(variable, LABEL_OPENING) || !g_str_has_suffix(variable, "]"))
        return NULL;
    return g_strndup(variable + strlen(LABEL_OPENING), strlen(variable) - strlen(LABEL_OPENING "]"));
}

const char *template_value(const char *variable, NodeFacts facts)
{
    g_autofree char *key = template_label_key(variable);
    if (key)
        return labels_get(facts.labels, key);
    return str_equal(variable, VARIABLE_NAME) ? facts.name : str_equal(variable, VARIABLE_IP) ? facts.ip : NULL;
}

static size_t line_number(const char *text, const char *place)
{
    size_t number = 1;
    for (; text < place; text++)
        number += *text == '\n';
    return number;
}

/* Reads the variable whose "${" is at *CURSOR in TEXT, and moves the cursor past its "}". */
static char *read_variable(const char *text, const char **cursor, GError **error)
{
    const char *start = *cursor + strlen(OPENING);
    size_t length = strcspn(start, "}\n");
    g_autofree char *variable = g_strndup(start, length);
    g_autofree char *key = template_label_key(variable);
    if (start[length] != '}')
        return fail_null(error, ERROR_INVALID_CONFIG, "line %zu: ${%.80s has no closing }", line_number(text, start),
                         variable);
    if (key && !label_key_is_valid(key))
        return fail_null(error, ERROR_INVALID_CONFIG, "line %zu: in ${%.400s}, \"%.400s\" is not a label key",
                         line_number(text, start), variable, key);
    if (!key && !g_strv_contains(STRV(VARIABLE_NAME, VARIABLE_IP), variable))
        return fail_null(error, ERROR_INVALID_CONFIG,
                         "line %zu: ${%.80s} is not ${node.name}, ${node.ip} or ${node.labels[KEY]}",
                         line_number(text, start), variable);
    *cursor = start + length + 1;
    return g_steal_pointer(&variable);
}

bool template_list_variables(const char *text, Json *variables, GError **error)
{
    for (const char *at = text; (at = strstr(at, NODE_OPENING));) {
        g_autofree char *variable = read_variable(text, &at, error);
        if (!variable)
            return false;
        json_add_once(variables, variable);
        if (json_length(variables) > TEMPLATE_MAX_VARIABLES)
            return fail(error, ERROR_LIMIT_EXCEEDED, "the templates use more than %d of a node's values",
                        TEMPLATE_MAX_VARIABLES);
    }
    return true;
}

GBytes *template_expand(const char *text, Json *values, GError **error)
{
    g_autoptr(GString) expanded = g_string_new(NULL);
    const char *rest = text;
    for (const char *at; (at = strstr(rest, NODE_OPENING)); rest = at) {
        g_string_append_len(expanded, rest, at - rest);
        g_autofree char *variable = read_variable(text, &at, error);
        if (!variable)
            return NULL;
        if (!json_string_at(values, variable))
            return fail_null(error, ERROR_INVALID_TARGET, "there is no value for ${%s}", variable);
        g_string_append(expanded, json_string_at(values, variable));
        if (expanded->len > FILLED_LIMIT)
            return fail_null(error, ERROR_LIMIT_EXCEEDED, "the template comes to more than %zu MiB",
                             FILLED_LIMIT / MIB);
    }
    g_string_append(expanded, rest);
    return g_string_free_to_bytes(g_steal_pointer(&expanded));
}

const char *template_node_ip(Json *node)
{
    STRV_FOREACH (type, STRV("InternalIP", "ExternalIP")) {
        const char *address = json_string_at(json_find(json_at(node, "status", "addresses"), "type", type), "address");
        if (address && g_hostname_is_ip_address(address))
            return address;
    }
    return NULL;
}
