/* SPDX-License-Identifier: Apache-2.0 */
#include "coordinator/model/compact_text.h"

#include <zlib.h>

/* zlib clears its tables for each text, so they are small. */
enum {
    WINDOW_BITS = 13,
    MEMORY_LEVEL = 3,
    LONGEST_TEXT = (1 << WINDOW_BITS) / 2
};

struct CompactText {
    char *sample; /* NULL if DATA is the text itself */
    uint32_t length;
    uint32_t size; /* of DATA */
    unsigned char data[];
};

static CompactText *store(const void *data, size_t size, size_t length, char *sample)
{
    CompactText *compact = g_malloc(sizeof *compact + size);
    *compact = (CompactText){sample ? g_ref_string_acquire(sample) : NULL, (uint32_t)length, (uint32_t)size};
    memcpy(compact->data, data, size);
    return compact;
}

/* The longest text has the most fields. A sample lives as long as any text that uses it, so it changes seldom. */
static void improve_sample(char **sample, const char *text, size_t length)
{
    if (*sample && length <= g_ref_string_length(*sample) * 33 / 32)
        return;
    g_clear_pointer(sample, g_ref_string_release);
    *sample = g_ref_string_new(text);
}

CompactText *compact_text_new(const char *text, char **sample)
{
    size_t length = strlen(text);
    if (!sample || length > LONGEST_TEXT)
        return store(text, length, length, NULL);
    improve_sample(sample, text, length);

    unsigned char output[2 * LONGEST_TEXT];
    z_stream stream = {
        .next_in = (unsigned char *)text, .avail_in = (unsigned)length, .next_out = output, .avail_out = sizeof output};
    if (deflateInit2(&stream, Z_DEFAULT_COMPRESSION, Z_DEFLATED, -WINDOW_BITS, MEMORY_LEVEL, Z_FIXED) != Z_OK ||
        deflateSetDictionary(&stream, (unsigned char *)*sample, (unsigned)g_ref_string_length(*sample)) != Z_OK ||
        deflate(&stream, Z_FINISH) != Z_STREAM_END)
        g_error("out of memory");
    deflateEnd(&stream);
    return store(output, stream.total_out, length, *sample);
}

void compact_text_free(CompactText *compact)
{
    if (compact && compact->sample)
        g_ref_string_release(compact->sample);
    g_free(compact);
}

char *compact_text_expand(const CompactText *compact)
{
    if (!compact || !compact->sample)
        return compact ? g_strndup((const char *)compact->data, compact->length) : NULL;
    char *text = g_malloc0(compact->length + 1);
    z_stream stream = {.next_in = (unsigned char *)compact->data,
                       .avail_in = compact->size,
                       .next_out = (unsigned char *)text,
                       .avail_out = compact->length + 1};
    if (inflateInit2(&stream, -WINDOW_BITS) != Z_OK ||
        inflateSetDictionary(&stream, (unsigned char *)compact->sample,
                             (unsigned)g_ref_string_length(compact->sample)) != Z_OK ||
        inflate(&stream, Z_FINISH) != Z_STREAM_END)
        g_error("out of memory");
    inflateEnd(&stream);
    return text;
}
