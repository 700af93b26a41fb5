/* SPDX-License-Identifier: Apache-2.0 */
#include "common/protocol/packed.h"

#include <zlib.h>

#include "common/config/source.h"
#include "common/util/text.h"

enum {
    GZIP_WINDOW = MAX_WBITS + 16,
    MEMORY_LEVEL = 6,
    /* In memory an object takes most of 1 KiB, and 32 KiB of gzip can hold millions. */
    MAX_CONTAINERS = 100000,
    MAX_VALUES = 1000000
};

GBytes *packed_compress(Json *json)
{
    const char *text = json_format(json);
    z_stream stream = {.next_in = (unsigned char *)text, .avail_in = (unsigned)strlen(text)};
    if (deflateInit2(&stream, Z_DEFAULT_COMPRESSION, Z_DEFLATED, GZIP_WINDOW, MEMORY_LEVEL, Z_DEFAULT_STRATEGY) != Z_OK)
        g_error("out of memory");
    stream.avail_out = (unsigned)deflateBound(&stream, stream.avail_in);
    unsigned char *output = stream.next_out = g_malloc(stream.avail_out);
    deflate(&stream, Z_FINISH);
    GBytes *bytes = g_bytes_new_take(output, stream.total_out);
    deflateEnd(&stream);
    return bytes;
}

/* It counts the characters that open or part values, in strings too. */
static bool is_within_limits(GBytes *text)
{
    size_t size = 0, containers = 0, commas = 0;
    const char *data = g_bytes_get_data(text, &size);
    for (size_t i = 0; i < size; i++) {
        containers += data[i] == '{' || data[i] == '[';
        commas += data[i] == ',';
    }
    return containers <= MAX_CONTAINERS && containers + commas <= MAX_VALUES;
}

Json *packed_expand(GBytes *bytes)
{
    g_autoptr(GBytes) text = bytes ? source_unpack(&(Source){.gzip = true}, bytes, NULL) : NULL;
    return text && is_within_limits(text) ? json_parse_bytes(text, NULL) : NULL;
}

char *packed_from_json(Json *json)
{
    g_autoptr(GBytes) bytes = packed_compress(json);
    return g_base64_encode(g_bytes_get_data(bytes, NULL), g_bytes_get_size(bytes));
}

Json *packed_to_json(const char *text)
{
    g_autoptr(GBytes) bytes = text ? text_decode_base64(text) : NULL;
    return packed_expand(bytes);
}
