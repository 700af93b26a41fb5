/* SPDX-License-Identifier: Apache-2.0 */
/* Small conversions of text that crosses a trust boundary. */
#pragma once

#include "common/util/base.h"

/* TEXT, past its byte order mark if it has one. */
#define text_skip_mark(text) ((text) + text_mark_length(text, strlen(text)))
size_t text_mark_length(const char *text, size_t size);

/* One line of valid UTF-8, with control characters escaped, cut to LIMIT characters. */
char *text_printable(const char *text, size_t limit);

/* What is missing to end TEXT as a sentence: "." or nothing. */
const char *text_full_stop(const char *text);

/* In one pass, where g_string_replace() moves the rest of the text for each match. */
void text_replace(GString *text, const char *old, const char *new);

/* TEXT with its backslash escapes resolved. A backslash at the very end stays. */
char *text_unescape(const char *text);

/* The strings of ITEMS, joined. */
char *text_join(const GPtrArray *items, const char *separator);

/* The lines of BYTES (NULL has none), without their line feeds. */
GPtrArray *text_lines(GBytes *bytes);
GBytes *text_from_lines(const GPtrArray *lines);

GBytes *text_to_bytes(const char *text);
char *text_from_bytes(GBytes *bytes);

/* Strict base64: the standard alphabet, padded. NULL if TEXT is anything else. */
GBytes *text_decode_base64(const char *text);

/* A duration as Kubernetes writes it, such as "1h30m" or "250ms". */
bool text_parse_duration(const char *text, int64_t *ret_duration);

/* RFC 3339 in UTC, with whole seconds or with microseconds. Parsing gives 0 for anything invalid. */
char *text_format_time(int64_t time, bool microseconds);
int64_t text_parse_time(const char *text);

/* 16 hex digits that never repeat. */
char *text_random_token(void);

/* Whether TEXT is a valid name for a Kubernetes object, and so is safe in a URL or as a file name. */
bool text_is_object_name(const char *text);

/* Whether TEXT has 1 to LIMIT characters, each a letter, a digit or one of EXTRA. */
bool text_is_word(const char *text, const char *extra, size_t limit);
