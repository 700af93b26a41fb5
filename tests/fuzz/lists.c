/* SPDX-License-Identifier: Apache-2.0 */
/* The API server's answers to a list request, in JSON and in protobuf. */
#include "common/kube/protobuf.h"
#include "common/kube/resource.h"
#include "common/protocol/node.h"
#include "tests/fuzz/fuzz.h"

static void collect(Json *object, void *objects)
{
    g_assert(resource_name(object));
    node_free(node_new(object));
    json_append(objects, json_ref(object));
}

/* Reading a page one object at a time finds what parsing all of it does. */
static bool read_json(const GString *text)
{
    g_autoptr(Json) objects = json_list();
    g_autoptr(Json) metadata = list_page_read_metadata(text);
    int64_t count = list_page_read_objects(text, collect, objects);

    /* Only for a text as a server writes it: json-c also takes single quotes, comments and a key that comes twice. */
    g_autoptr(Json) whole = json_parse(text->str, NULL);
    if (count < 0 || !metadata || !json_is_array(json_at(whole, "items")) || !str_equal(json_format(whole), text->str))
        return false;
    g_autoptr(Json) named = json_list();
    JSON_FOREACH (item, json_at(whole, "items"))
        if (resource_name(item))
            json_append(named, json_ref(item));
    g_assert((size_t)count == json_length(json_at(whole, "items")));
    g_assert(str_equal(json_format(named), json_format(objects)));
    return count > 0;
}

static bool read_protobuf(const GString *text)
{
    g_autoptr(Json) objects = json_list();
    g_autoptr(Json) metadata = protobuf_read_metadata(text);
    json_free(protobuf_read_status(text));
    int64_t count = protobuf_read_objects(text, collect, objects);
    g_assert(count == -1 || (size_t)count == json_length(objects));
    return metadata && count > 0;
}

static bool fuzz_lists(GBytes *input)
{
    g_autoptr(GString) text = g_string_new_len(g_bytes_get_data(input, NULL), (gssize)g_bytes_get_size(input));
    return protobuf_is_answer(text) ? read_protobuf(text) : read_json(text);
}

const FuzzTarget LIST_TARGETS[] = {{"lists", fuzz_lists}, {0}};
