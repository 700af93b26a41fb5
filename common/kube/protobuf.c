/* SPDX-License-Identifier: Apache-2.0 */
#include "common/kube/protobuf.h"

#include "common/util/text.h"

/* An answer is these four bytes, and then an envelope that holds the object. */
#define MAGIC "k8s"
#define LATEST_TIME INT64_C(253402300799)

enum {
    WIRE_VARINT = 0,
    WIRE_64_BITS = 1,
    WIRE_BYTES = 2,
    WIRE_32_BITS = 5,
    ENVELOPE_OBJECT = 2,
    OBJECT_METADATA = 1,
    LIST_ITEMS = 2
};

typedef struct {
    const uint8_t *data; /* NULL once it has proved malformed */
    size_t size;
} Span;

typedef struct {
    uint64_t number;
    uint64_t integer;
    Span bytes;
} WireField;

typedef enum {
    AS_STRING,
    AS_INTEGER,
    AS_BOOLEAN,
    AS_TIME,
    AS_MAP,  /* from strings to strings */
    AS_JSON, /* a message whose only field is JSON text */
    AS_MESSAGE,
} MemberType;

typedef struct Member {
    uint64_t number;
    const char *name;
    MemberType type;
    bool repeats;
    const struct Member *members; /* ends with one that has no number */
} Member;

/* The numbers are those in generated.proto of k8s.io/apimachinery and k8s.io/api, which never change. */
// clang-format off
static const Member STATUS[] = {{3, "message"}, {0}};
static const Member LIST_METADATA[] = {{2, "resourceVersion"}, {3, "continue"}, {0}};
static const Member METADATA[] = {
    {1, "name"}, {3, "namespace"}, {5, "uid"}, {6, "resourceVersion"}, {7, "generation", AS_INTEGER},
    {8, "creationTimestamp", AS_TIME}, {9, "deletionTimestamp", AS_TIME}, {11, "labels", AS_MAP},
    {12, "annotations", AS_MAP}, {14, "finalizers", .repeats = true}, {0}};
static const Member TAINT[] = {{1, "key"}, {2, "value"}, {3, "effect"}, {4, "timeAdded", AS_TIME}, {0}};
static const Member NODE_SPEC[] = {{4, "unschedulable", AS_BOOLEAN}, {5, "taints", AS_MESSAGE, true, TAINT}, {0}};
static const Member CONDITION[] = {{1, "type"}, {2, "status"}, {0}};
static const Member ADDRESS[] = {{1, "type"}, {2, "address"}, {0}};
static const Member NODE_INFO[] = {{3, "bootID"}, {0}};
static const Member VOLUME[] = {{1, "name"}, {2, "devicePath"}, {0}};
static const Member NODE_STATUS[] = {
    {4, "conditions", AS_MESSAGE, true, CONDITION}, {5, "addresses", AS_MESSAGE, true, ADDRESS},
    {7, "nodeInfo", AS_MESSAGE, false, NODE_INFO}, {10, "volumesAttached", AS_MESSAGE, true, VOLUME}, {0}};
/* An object of which only the metadata was asked for has the first of these. */
static const Member NODE[] = {
    {OBJECT_METADATA, "metadata", AS_MESSAGE, false, METADATA}, {2, "spec", AS_MESSAGE, false, NODE_SPEC},
    {3, "status", AS_MESSAGE, false, NODE_STATUS}, {0}};
static const Member WRITER[] = {{1, "manager"}, {4, "time", AS_TIME}, {7, "fieldsV1", AS_JSON}, {0}};
static const Member WRITERS[] = {{17, "managedFields", AS_MESSAGE, true, WRITER}, {0}};
// clang-format on

static Span take_bytes(Span *span, uint64_t size)
{
    Span taken = {size <= span->size ? span->data : NULL, size <= span->size ? (size_t)size : 0};
    *span = taken.data ? (Span){span->data + size, span->size - (size_t)size} : (Span){0};
    return taken;
}

static uint64_t take_varint(Span *span)
{
    uint64_t value = 0;
    for (unsigned shift = 0; shift < 64 && span->size; shift += 7) {
        uint8_t byte = *span->data++;
        span->size--;
        value |= (uint64_t)(byte & 0x7f) << shift;
        if (!(byte & 0x80))
            return value;
    }
    *span = (Span){0};
    return 0;
}

/* Returns false at the end of MESSAGE, and where it is malformed. */
static bool take_field(Span *message, WireField *ret_field)
{
    if (!message->size)
        return false;
    uint64_t tag = take_varint(message);
    *ret_field = (WireField){.number = tag >> 3};
    if ((tag & 7) == WIRE_VARINT)
        ret_field->integer = take_varint(message);
    else if ((tag & 7) == WIRE_BYTES)
        ret_field->bytes = take_bytes(message, take_varint(message));
    else
        take_bytes(message, (tag & 7) == WIRE_64_BITS ? 8 : (tag & 7) == WIRE_32_BITS ? 4 : UINT64_MAX);
    return message->data != NULL;
}

static WireField find_field(Span message, uint64_t number)
{
    for (WireField field; take_field(&message, &field);)
        if (field.number == number)
            return field;
    return (WireField){0};
}

static Json *to_string(Span bytes)
{
    return json_object_new_string_len(bytes.data ? (const char *)bytes.data : "", (int)bytes.size);
}

static bool read_message(Span message, const Member *members, Json *object);

/* *RET_VALUE is NULL for what JSON leaves out: false, zero and the empty string. */
static bool read_value(const Member *member, WireField field, Json **ret_value)
{
    WireField inner = member->type == AS_TIME || member->type == AS_JSON ? find_field(field.bytes, 1) : (WireField){0};
    if (member->type == AS_MESSAGE)
        return read_message(field.bytes, member->members, *ret_value = json_map());
    if (member->type == AS_STRING && field.bytes.size)
        *ret_value = to_string(field.bytes);
    else if (member->type == AS_INTEGER && field.integer)
        *ret_value = json_number(field.integer);
    else if (member->type == AS_BOOLEAN && field.integer)
        *ret_value = json_flag(true);
    else if (member->type == AS_TIME && inner.integer && inner.integer <= LATEST_TIME)
        *ret_value = json_text_take(text_format_time((int64_t)inner.integer * SECOND, false));
    else if (member->type == AS_JSON && inner.bytes.size)
        *ret_value = json_parse_any_depth((const char *)inner.bytes.data, inner.bytes.size);
    return true;
}

static void add_map_entry(Json *map, Span entry)
{
    Span key = find_field(entry, 1).bytes;
    g_autofree char *name = g_strndup(key.data ? (const char *)key.data : "", key.size);
    json_set(map, name, to_string(find_field(entry, 2).bytes));
}

static bool read_message(Span message, const Member *members, Json *object)
{
    for (WireField field; take_field(&message, &field);) {
        const Member *member = members;
        while (member->number && member->number != field.number)
            member++;
        if (!member->number)
            continue;

        g_autoptr(Json) value = NULL;
        if (member->type == AS_MAP)
            add_map_entry(json_ensure(object, member->name, json_map), field.bytes);
        else if (!read_value(member, field, &value))
            return false;
        if (value && member->repeats)
            json_append(json_ensure(object, member->name, json_list), g_steal_pointer(&value));
        else if (value)
            json_set(object, member->name, g_steal_pointer(&value));
    }
    return message.data != NULL;
}

static Json *read_new(Span message, const Member *members)
{
    g_autoptr(Json) object = json_map();
    return read_message(message, members, object) ? g_steal_pointer(&object) : NULL;
}

bool protobuf_is_answer(const GString *text)
{
    return text->len >= sizeof MAGIC && memcmp(text->str, MAGIC, sizeof MAGIC) == 0;
}

static Span open_envelope(const GString *text)
{
    Span envelope = {(const uint8_t *)text->str, text->len};
    take_bytes(&envelope, sizeof MAGIC);
    return find_field(envelope, ENVELOPE_OBJECT).bytes;
}

Json *protobuf_read_status(const GString *text)
{
    return read_new(open_envelope(text), STATUS);
}

Json *protobuf_read_metadata(const GString *text)
{
    g_autoptr(Json) metadata = read_new(find_field(open_envelope(text), OBJECT_METADATA).bytes, LIST_METADATA);
    return json_at(metadata, "resourceVersion") ? g_steal_pointer(&metadata) : NULL;
}

/* managedFields is most of the metadata. It is only read to learn who has cordoned a Node or asked for its reboot. */
static bool needs_writers(Json *node)
{
    return json_bool_at(node, "spec", "unschedulable") || resource_annotation(node, "refit.dev/reboot");
}

int64_t protobuf_read_objects(const GString *text, ListPageCallback callback, void *userdata)
{
    Span list = open_envelope(text);
    int64_t count = 0;
    for (WireField item; take_field(&list, &item);) {
        if (item.number != LIST_ITEMS)
            continue;
        g_autoptr(Json) object = read_new(item.bytes, NODE);
        if (!resource_name(object) ||
            (needs_writers(object) &&
             !read_message(find_field(item.bytes, OBJECT_METADATA).bytes, WRITERS, json_at(object, "metadata"))))
            return -1;
        callback(object, userdata);
        count++;
    }
    return list.data ? count : -1;
}
