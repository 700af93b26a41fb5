/* SPDX-License-Identifier: Apache-2.0 */
#include "common/config/blank.h"

#include "common/config/source.h"
#include "common/config/template.h"
#include "common/kube/resource.h"
#include "common/util/text.h"

char *blank_template_source(const char *text)
{
    g_autoptr(GBytes) bytes = text_to_bytes(text);
    return source_encode(SOURCE_TEMPLATE, bytes);
}

char *blank_secret_source(const char *secret, const char *key, const char *version)
{
    return g_strconcat(SOURCE_SECRET_KEY, secret, "/", key, version ? "/" : NULL, version, NULL);
}

static void blank_free(Blank *blank)
{
    g_free(blank->template);
    g_free(blank->secret);
    g_free(blank->key);
    g_free(blank->version);
    g_rc_box_release(blank->filled);
    g_free(blank);
}

static bool read_source(Blank *blank, const char *source, GError **error)
{
    if (g_str_has_prefix(source, SOURCE_TEMPLATE)) {
        g_autoptr(GBytes) text = source_decode_data_url(source, error);
        blank->template = text ? text_from_bytes(text) : NULL;
        return text != NULL;
    }
    g_auto(GStrv) parts = g_strsplit(source + strlen(SOURCE_SECRET_KEY), "/", 3);
    if (g_strv_length(parts) < 2)
        return fail(error, ERROR_INVALID_CONFIG, "the source names no Secret and key");
    blank->secret = g_strdup(parts[0]);
    blank->key = g_strdup(parts[1]);
    blank->version = g_strdup(parts[2]);
    return true;
}

GPtrArray *blanks_find(Json *spec, GError **error)
{
    g_autoptr(GPtrArray) blanks = array_new(blank_free);
    JSON_FOREACH (file, json_at(spec, "config", "storage", "files")) {
        const char *source = json_string_at(file, "contents", "source");
        if (!source_is_blank(source))
            continue;
        const Blank *first = array_element(blanks, 0);
        Blank *blank = g_new(Blank, 1);
        *blank = (Blank){json_string_at(file, "path") ?: "", json_at(file, "contents"),
                         .filled = first ? g_rc_box_acquire(first->filled) : g_rc_box_new0(size_t)};
        g_ptr_array_add(blanks, blank);
        if (!read_source(blank, source, error))
            return fail_prefix_null(error, "%s: ", blank->path);
    }
    return g_steal_pointer(&blanks);
}

Json *blanks_list_variables(const GPtrArray *blanks, GError **error)
{
    g_autoptr(Json) variables = json_list();
    ARRAY_FOREACH (const Blank, blank, blanks)
        if (blank->template && !template_list_variables(blank->template, variables, error))
            return fail_prefix_null(error, "%s: ", blank->path);
    return g_steal_pointer(&variables);
}

static void set_source(const Blank *blank, char *source)
{
    json_set(blank->contents, "source", json_text_take(source));
}

void blank_set_version(Blank *blank, const char *version)
{
    str_take(&blank->version, g_strdup(version));
    set_source(blank, blank_secret_source(blank->secret, blank->key, version));
}

bool blank_count(const Blank *blank, size_t size, GError **error)
{
    *blank->filled += size;
    return *blank->filled <= FILLED_LIMIT ||
           fail(error, ERROR_LIMIT_EXCEEDED, "the config's templates and Secrets come to more than %zu MiB",
                FILLED_LIMIT / MIB);
}

static bool fill(const Blank *blank, const char *scheme, GBytes *content, GError **error)
{
    if (!content || !blank_count(blank, g_bytes_get_size(content), error))
        return fail_prefix(error, "%s: ", blank->path);
    set_source(blank, source_encode(scheme, content));
    return true;
}

bool blank_fill_secret(const Blank *blank, GBytes *value, GError **error)
{
    return fill(blank, SOURCE_SECRET_VALUE, value, error);
}

bool blank_fill_template(const Blank *blank, Json *values, GError **error)
{
    g_autoptr(GBytes) content = template_expand(blank->template, values, error);
    return fill(blank, SOURCE_DATA, content, error);
}

GBytes *secret_value(Json *secret, const char *key, GError **error)
{
    Json *text = json_at(secret, "stringData", key);
    Json *encoded = json_at(secret, "data", key);
    if (json_at(secret, "sops"))
        return fail_null(error, ERROR_INVALID_CONFIG, "Secret %s is encrypted with SOPS; decrypt it first",
                         resource_name(secret));
    if (!text && !encoded)
        return fail_null(error, ERROR_NOT_FOUND, "Secret %s has no key %s", resource_name(secret), key);
    if (!json_as_string(text ?: encoded))
        return fail_null(error, ERROR_INVALID_CONFIG, "Secret %s: %s.%s must be a string", resource_name(secret),
                         text ? "stringData" : "data", key);
    if (text)
        return g_bytes_new(json_as_string(text), (size_t)json_object_get_string_len(text));

    /* The API server takes base64 that is broken into lines. */
    g_autoptr(GString) joined = g_string_new(json_as_string(encoded));
    text_replace(joined, "\n", "");
    return text_decode_base64(joined->str)
               ?: fail_null(error, ERROR_INVALID_CONFIG, "Secret %s: data.%s is not base64", resource_name(secret),
                            key);
}
