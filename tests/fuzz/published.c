/* SPDX-License-Identifier: Apache-2.0 */
/* What refitctl reads of the coordinator and the agents: the overview, a node's history and its sealed log. */
#include "agent/update/store/failure_log.h"
#include "agent/update/store/journal.h"
#include "common/protocol/packed.h"
#include "common/protocol/sealed.h"
#include "common/util/text.h"
#include "ctl/cluster/view.h"
#include "ctl/commands/status_screen.h"
#include "tests/fuzz/fuzz.h"

#define PRIVATE_KEY "cmVmaXQncyBmdXp6IGtleSwgd2hpY2ggaXMgb3Blbi4="

enum {
    WIDTH = 60,
    HEIGHT = 16
};

bool fuzz_show_overview(Json *json)
{
    g_autoptr(Overview) overview =
        fuzz_record(&OVERVIEW_RECORD, json) ? record_from_json(&OVERVIEW_RECORD, json, ERROR_INTERNAL, NULL) : NULL;
    if (!overview)
        return false;

    g_autoptr(GPtrArray) nodes = view_list_nodes(overview, NULL, NULL);
    ARRAY_FOREACH (const ViewNode, node, nodes)
        json_free(view_node_to_json(node));
    Screen screen = {overview->pools, nodes, "Now.", HOUR, WIDTH, HEIGHT};
    g_autofree char *summary = screen_summarise(&screen);
    g_autofree char *list = screen_list_all(&screen);
    STRV_FOREACH (text, STRV(summary, list))
        g_assert(g_utf8_validate(text, -1, NULL) && !strpbrk(text, "\033\r"));

    g_auto(GStrv) lines = g_strsplit(summary, "\n", -1);
    g_assert(g_strv_length(lines) <= HEIGHT);
    STRV_FOREACH (line, lines)
        g_assert(g_utf8_strlen(line, -1) <= WIDTH);
    return nodes->len;
}

/* It opens only as it was sealed, and only for its node. */
static void check_sealed(GBytes *content, size_t place)
{
    g_autofree char *public_key = sealed_public_key(PRIVATE_KEY);
    g_autofree char *sealed = sealed_close(content, public_key, "a");
    g_autoptr(GBytes) opened = sealed_open(sealed, PRIVATE_KEY, "a");
    g_assert(opened && g_bytes_equal(opened, content) && !sealed_open(sealed, PRIVATE_KEY, "b"));

    /* The last four digits have bits that stand for nothing. */
    char *digit = sealed + place % (strlen(sealed) - 4);
    *digit = *digit == 'A' ? 'B' : 'A';
    g_assert(!sealed_open(sealed, PRIVATE_KEY, "a"));
}

/* The input is tried as gzip, as base64 of that, as a sealed text and as a key. Its YAML is packed and read back. */
static bool fuzz_published(GBytes *input)
{
    g_autofree char *text = fuzz_take();
    g_autoptr(Json) expanded = packed_expand(input) ?: packed_to_json(text);
    g_assert(!sealed_open(text, PRIVATE_KEY, "a"));
    g_free(sealed_public_key(text));

    g_autoptr(Json) written = json_ref(expanded) ?: fuzz_document(g_strdup(text));
    if (!json_is_object(written))
        return false;
    g_autoptr(GBytes) packed = packed_compress(written);
    g_autoptr(Json) json = packed_expand(packed);
    g_autoptr(Json) plain = json_parse(json_format(written), NULL);
    g_assert(!json == !plain && str_equal(json_format(json), json_format(plain)));

    if (json_at(json, "excerpts")) {
        check_sealed(packed, g_str_hash(text));
        return fuzz_record(&FAILURE_LOG_RECORD, json);
    }
    bool read = fuzz_show_overview(json);
    JSON_FOREACH (entry, json_at(json, "history"))
        read = fuzz_record(&HISTORY_ENTRY_RECORD, entry);
    return read;
}

const FuzzTarget PUBLISHED_TARGETS[] = {{"published", fuzz_published}, {0}};
