/* SPDX-License-Identifier: Apache-2.0 */
#include "common/util/text.h"

#include <openssl/evp.h>
#include <systemd/sd-id128.h>

size_t text_mark_length(const char *text, size_t size)
{
    return size >= 3 && memcmp(text, "\357\273\277", 3) == 0 ? 3 : 0;
}

char *text_printable(const char *text, size_t limit)
{
    g_autofree char *valid = g_utf8_make_valid(text, -1);
    GString *out = g_string_new(NULL);
    for (const char *at = valid; *at; at = g_utf8_next_char(at)) {
        gunichar character = g_utf8_get_char(at);
        if (g_unichar_iscntrl(character))
            g_string_append_printf(out, "\\x%02x", character);
        else
            g_string_append_unichar(out, character);
    }
    if ((size_t)g_utf8_strlen(out->str, -1) > limit) {
        g_string_truncate(out, (size_t)(g_utf8_offset_to_pointer(out->str, (long)limit - 3) - out->str));
        g_string_append(out, "...");
    }
    return g_string_free(out, false);
}

const char *text_full_stop(const char *text)
{
    return *text && strchr(".?!", text[strlen(text) - 1]) ? "" : ".";
}

void text_replace(GString *text, const char *old, const char *new)
{
    g_autofree char *before = strstr(text->str, old) ? g_strdup(text->str) : NULL;
    if (!before)
        return;
    const char *rest = before;
    g_string_truncate(text, 0);
    for (const char *found; (found = strstr(rest, old)); rest = found + strlen(old))
        g_string_append(g_string_append_len(text, rest, found - rest), new);
    g_string_append(text, rest);
}

char *text_unescape(const char *text)
{
    /* GLib warns of such a backslash, and drops it. */
    size_t length = strlen(text), backslashes = 0;
    while (backslashes < length && text[length - 1 - backslashes] == '\\')
        backslashes++;
    g_autofree char *whole = g_strconcat(text, backslashes % 2 ? "\\" : "", NULL);
    return g_strcompress(whole);
}

char *text_join(const GPtrArray *items, const char *separator)
{
    GString *out = g_string_new(NULL);
    ARRAY_FOREACH (const char, item, items) {
        g_string_append(out, item_index ? separator : "");
        g_string_append(out, item);
    }
    return g_string_free(out, false);
}

GPtrArray *text_lines(GBytes *bytes)
{
    GPtrArray *lines = array_new(g_free);
    size_t left = 0;
    const char *at = bytes ? g_bytes_get_data(bytes, &left) : NULL;
    while (left) {
        const char *end = memchr(at, '\n', left);
        size_t length = end ? (size_t)(end - at) : left;
        g_ptr_array_add(lines, g_strndup(at, length));
        length += end != NULL;
        at += length;
        left -= length;
    }
    return lines;
}

GBytes *text_from_lines(const GPtrArray *lines)
{
    GString *out = g_string_new(NULL);
    ARRAY_FOREACH (const char, line, lines)
        g_string_append_c(g_string_append(out, line), '\n');
    return g_string_free_to_bytes(out);
}

GBytes *text_to_bytes(const char *text)
{
    return g_bytes_new(text, strlen(text));
}

char *text_from_bytes(GBytes *bytes)
{
    size_t size = 0;
    const char *data = g_bytes_get_data(bytes, &size);
    return g_strndup(size ? data : "", size);
}

GBytes *text_decode_base64(const char *text)
{
    /* Unlike GLib, libcrypto refuses bad input, except for white space at the ends and padding in the middle. */
    size_t length = strlen(text);
    const char *padding = strchr(text, '=') ?: text + length;
    if (length > INT32_MAX || length % 4 || !g_strv_contains(STRV("", "=", "=="), padding))
        return NULL;
    g_autofree unsigned char *data = g_malloc(length / 4 * 3 + 1);
    if (EVP_DecodeBlock(data, (const unsigned char *)text, (int)length) != (int)(length / 4 * 3))
        return NULL;
    return g_bytes_new_take(g_steal_pointer(&data), length / 4 * 3 - strlen(padding));
}

bool text_parse_duration(const char *text, int64_t *ret_duration)
{
    static const struct {
        const char *suffix;
        int64_t span;
    } units[] = {{"ms", MSEC}, {"s", SECOND}, {"m", MINUTE}, {"h", HOUR}};

    double total = 0;
    for (const char *at = str_equal(text, "0") ? "0s" : text; at == text || *at;) {
        if (!g_ascii_isdigit(*at))
            return false;
        char *end = NULL;
        double count = g_ascii_strtod(at, &end);
        size_t unit = 0;
        while (unit < G_N_ELEMENTS(units) && !g_str_has_prefix(end, units[unit].suffix))
            unit++;
        if (unit == G_N_ELEMENTS(units))
            return false;
        total += count * (double)units[unit].span;
        at = end + strlen(units[unit].suffix);
    }
    if (total > (double)(3650 * G_TIME_SPAN_DAY))
        return false;
    *ret_duration = (int64_t)total;
    return true;
}

char *text_format_time(int64_t time, bool microseconds)
{
    g_autoptr(GDateTime) epoch = g_date_time_new_from_unix_utc(0);
    g_autoptr(GDateTime) moment = g_date_time_add(epoch, time);
    return g_date_time_format(moment ?: epoch, microseconds ? "%FT%T.%fZ" : "%FT%TZ");
}

int64_t text_parse_time(const char *text)
{
    g_autoptr(GDateTime) moment = text ? g_date_time_new_from_iso8601(text, NULL) : NULL;
    return moment ? g_date_time_to_unix(moment) * SECOND + g_date_time_get_microsecond(moment) : 0;
}

char *text_random_token(void)
{
    sd_id128_t id;
    if (sd_id128_randomize(&id) < 0)
        g_error("the kernel gives no random numbers");
    char digits[SD_ID128_STRING_MAX];
    return g_strndup(sd_id128_to_string(id, digits), 16);
}

bool text_is_object_name(const char *text)
{
    size_t length = text ? strlen(text) : 0;
    return length && length <= 253 && strspn(text, G_CSET_a_2_z G_CSET_DIGITS "-.") == length &&
           g_ascii_isalnum(text[0]) && g_ascii_isalnum(text[length - 1]);
}

bool text_is_word(const char *text, const char *extra, size_t limit)
{
    if (str_empty(text) || strlen(text) > limit)
        return false;
    for (const char *at = text; *at; at++)
        if (!g_ascii_isalnum(*at) && !strchr(extra, *at))
            return false;
    return true;
}
