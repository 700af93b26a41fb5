/* SPDX-License-Identifier: Apache-2.0 */
#include "common/util/json_pieces.h"

/* A shorter string is cheaper to copy than to refer to. */
#define LONG_STRING KIB

typedef struct {
    GPtrArray *pieces;
    GString *open; /* the text after the last piece */
} Writer;

static void end_piece(Writer *writer)
{
    g_ptr_array_add(writer->pieces, g_bytes_new(writer->open->str, writer->open->len));
    g_string_truncate(writer->open, 0);
}

static bool needs_escapes(const char *text, size_t size)
{
    for (size_t i = 0; i < size; i++)
        if ((unsigned char)text[i] < ' ' || text[i] == '"' || text[i] == '\\')
            return true;
    return false;
}

static void write_string(Writer *writer, Json *string)
{
    const char *text = json_as_string(string);
    size_t size = (size_t)json_object_get_string_len(string);
    if (!json_decoded(string) && needs_escapes(text, size)) {
        g_string_append(writer->open, json_format(string));
        return;
    }
    g_string_append_c(writer->open, '"');
    if (size < LONG_STRING) {
        g_string_append_len(writer->open, text, (gssize)size);
    } else {
        end_piece(writer);
        g_ptr_array_add(writer->pieces,
                        g_bytes_new_with_free_func(text, size, (GDestroyNotify)json_free, json_ref(string)));
    }
    g_string_append_c(writer->open, '"');
}

static void write_key(Writer *writer, const char *key)
{
    g_autoptr(Json) escaped = needs_escapes(key, strlen(key)) ? json_text(key) : NULL;
    if (escaped)
        g_string_append(writer->open, json_format(escaped));
    else
        g_string_append_c(g_string_append(g_string_append_c(writer->open, '"'), key), '"');
    g_string_append_c(writer->open, ':');
}

static void write_value(Writer *writer, Json *json)
{
    const char *separator = "";
    char digits[sizeof "-9223372036854775808"];
    if (json_is_object(json)) {
        g_string_append_c(writer->open, '{');
        JSON_FOREACH_MEMBER (key, value, json) {
            g_string_append(writer->open, separator);
            write_key(writer, key);
            write_value(writer, value);
            separator = ",";
        }
        g_string_append_c(writer->open, '}');
    } else if (json_is_array(json)) {
        g_string_append_c(writer->open, '[');
        JSON_FOREACH (item, json) {
            g_string_append(writer->open, separator);
            write_value(writer, item);
            separator = ",";
        }
        g_string_append_c(writer->open, ']');
    } else if (json_as_string(json)) {
        write_string(writer, json);
    } else if (json_as_int(json, INT64_MAX) < INT64_MAX) {
        g_snprintf(digits, sizeof digits, "%jd", (intmax_t)json_as_int(json, 0));
        g_string_append(writer->open, digits);
    } else {
        g_string_append(writer->open, json_format(json));
    }
}

GPtrArray *json_format_in_pieces(Json *json)
{
    g_autoptr(GString) open = g_string_new(NULL);
    Writer writer = {array_new(g_bytes_unref), open};
    write_value(&writer, json);
    end_piece(&writer);
    return writer.pieces;
}
