/* SPDX-License-Identifier: Apache-2.0 */
#include "common/kube/selector.h"

#include "common/util/text.h"

Labels *labels_new(Json *map)
{
    Labels *labels = g_new0(char *, 2 * json_length(map) + 1);
    size_t count = 0;
    JSON_FOREACH_MEMBER (key, value, map) {
        labels[count++] = g_ref_string_new_intern(key);
        labels[count++] = g_ref_string_new_intern(json_as_string(value) ?: "");
    }
    return labels;
}

void labels_free(Labels *labels)
{
    for (size_t i = 0; labels && labels[i]; i++)
        g_ref_string_release(labels[i]);
    g_free(labels);
}

const char *labels_get(const Labels *labels, const char *key)
{
    for (; labels && labels[0]; labels += 2)
        if (str_equal(labels[0], key))
            return labels[1];
    return NULL;
}

bool labels_equal(const Labels *a, const Labels *b)
{
    while (*a && *a == *b) {
        a++;
        b++;
    }
    return *a == *b;
}

Json *labels_to_json(const Labels *labels)
{
    Json *map = json_map();
    for (; labels && labels[0]; labels += 2)
        json_set(map, labels[0], json_text(labels[1]));
    return map;
}

bool label_value_is_valid(const char *value)
{
    return value && (!*value || (text_is_word(value, "-_.", 63) && g_ascii_isalnum(value[0]) &&
                                 g_ascii_isalnum(value[strlen(value) - 1])));
}

bool label_key_is_valid(const char *key)
{
    const char *slash = key ? strchr(key, '/') : NULL;
    g_autofree char *prefix = slash ? g_strndup(key, (size_t)(slash - key)) : NULL;
    const char *name = slash ? slash + 1 : key;
    return !str_empty(name) && label_value_is_valid(name) && (!prefix || text_is_object_name(prefix));
}

static bool check_expression(Json *expression, const char *path, GError **error)
{
    const char *key = json_string_at(expression, "key");
    const char *verb = json_string_at(expression, "operator") ?: "";
    Json *values = json_at(expression, "values");
    bool takes_values = g_strv_contains(STRV("In", "NotIn"), verb);

    JSON_FOREACH_MEMBER (member, value, expression)
        if (!g_strv_contains(STRV("key", "operator", "values"), member))
            return fail(error, ERROR_INVALID_CONFIG, "%s: an expression takes key, operator and values, not %.64s",
                        path, member);
    if (!label_key_is_valid(key))
        return fail(error, ERROR_INVALID_CONFIG, "%s: \"%s\" is not a label key", path, key ?: "");
    if (!takes_values && !g_strv_contains(STRV("Exists", "DoesNotExist"), verb))
        return fail(error, ERROR_INVALID_CONFIG, "%s: the operator \"%s\" is not In, NotIn, Exists or DoesNotExist",
                    path, verb);
    if (takes_values != (json_is_array(values) && json_length(values)))
        return fail(error, ERROR_INVALID_CONFIG, "%s: %s %s", path, verb,
                    takes_values ? "needs values" : "takes no values");
    JSON_FOREACH (value, values)
        if (!label_value_is_valid(json_as_string(value)))
            return fail(error, ERROR_INVALID_CONFIG, "%s: %s is not a label value", path, json_format(value));
    return true;
}

bool selector_check(Json *selector, const char *path, GError **error)
{
    if (selector && !json_is_object(selector))
        return fail(error, ERROR_INVALID_CONFIG, "%s must be a mapping", path);
    /* A misspelt key would leave a selector that matches everything. */
    JSON_FOREACH_MEMBER (key, value, selector)
        if (value && !(str_equal(key, "matchLabels") && json_is_object(value)) &&
            !(str_equal(key, "matchExpressions") && json_is_array(value)))
            return fail(error, ERROR_INVALID_CONFIG,
                        "%s takes a matchLabels mapping and a matchExpressions list, not this %s", path, key);

    JSON_FOREACH_MEMBER (key, value, json_at(selector, "matchLabels"))
        if (!label_key_is_valid(key) || !label_value_is_valid(json_as_string(value)))
            return fail(error, ERROR_INVALID_CONFIG, "%s: %s=%s is not a label (values are strings)", path, key,
                        json_format(value));
    JSON_FOREACH (expression, json_at(selector, "matchExpressions"))
        if (!check_expression(expression, path, error))
            return false;
    return true;
}

static bool expression_matches(Json *expression, const Labels *labels)
{
    const char *verb = json_string_at(expression, "operator");
    const char *value = labels_get(labels, json_string_at(expression, "key"));
    Json *values = json_at(expression, "values");
    bool found = value && (!json_length(values) || json_has_string(values, value));
    return found == (str_equal(verb, "In") || str_equal(verb, "Exists"));
}

bool selector_matches(Selector *selector, const Labels *labels)
{
    JSON_FOREACH_MEMBER (key, value, json_at(selector, "matchLabels"))
        if (!str_equal(labels_get(labels, key), json_as_string(value)))
            return false;
    JSON_FOREACH (expression, json_at(selector, "matchExpressions"))
        if (!expression_matches(expression, labels))
            return false;
    return true;
}

bool selector_is_empty(Selector *selector)
{
    return !json_length(json_at(selector, "matchLabels")) && !json_length(json_at(selector, "matchExpressions"));
}

char *selector_to_text(Selector *selector)
{
    g_autoptr(GPtrArray) terms = array_new(g_free);
    JSON_FOREACH_MEMBER (key, value, json_at(selector, "matchLabels"))
        g_ptr_array_add(terms, g_strconcat(key, "=", json_as_string(value), NULL));
    JSON_FOREACH (expression, json_at(selector, "matchExpressions")) {
        const char *key = json_string_at(expression, "key");
        const char *verb = json_string_at(expression, "operator");
        g_autoptr(GPtrArray) values = json_to_strings(json_at(expression, "values"));
        g_autofree char *set = text_join(values, ",");
        g_ptr_array_add(terms, values->len
                                   ? g_strdup_printf("%s %s (%s)", key, str_equal(verb, "In") ? "in" : "notin", set)
                                   : g_strconcat(str_equal(verb, "Exists") ? "" : "!", key, NULL));
    }
    return text_join(terms, ",");
}
