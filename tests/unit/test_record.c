/* SPDX-License-Identifier: Apache-2.0 */
#include "common/util/json_pieces.h"
#include "common/util/record.h"
#include "tests/unit/testing.h"

typedef struct {
    char *name;
    int64_t size;
} Part;

static const RecordField part_fields[] = {
    RECORD_FIELD(Part, name, "name", STRING, .required = true),
    RECORD_FIELD(Part, size, "size", INT),
    {0},
};
static const RecordType PART_RECORD = {sizeof(Part), part_fields};

typedef enum {
    COLOUR_NONE,
    COLOUR_RED
} Colour;
static const char *const colour_names[] = {"None", "Red", NULL};

typedef struct {
    char *text;
    int64_t count;
    bool flag;
    Colour colour;
    GPtrArray *words;
    GHashTable *labels;
    GError *error;
    Json *opaque;
    Part *spare;
    GPtrArray *parts;
    GHashTable *by_name;
} Thing;
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Thing, record_free)

static const RecordField thing_fields[] = {
    RECORD_FIELD(Thing, text, "text", STRING),
    RECORD_FIELD(Thing, count, "count", INT, .always = true),
    RECORD_FIELD(Thing, flag, "flag", BOOL),
    RECORD_FIELD(Thing, colour, "colour", ENUM, colour_names),
    RECORD_FIELD(Thing, words, "words", STRINGS),
    RECORD_FIELD(Thing, labels, "labels", STRING_MAP),
    RECORD_FIELD(Thing, error, "error", ERROR),
    RECORD_FIELD(Thing, opaque, "opaque", JSON),
    RECORD_FIELD(Thing, spare, "spare", OPTIONAL, &PART_RECORD),
    RECORD_FIELD(Thing, parts, "parts", LIST, &PART_RECORD),
    RECORD_FIELD(Thing, by_name, "byName", MAP, &PART_RECORD),
    {0},
};
static const RecordType THING_RECORD = {sizeof(Thing), thing_fields};

#define EVERY_KIND                                                                                                     \
    "{text: a, count: 2, flag: true, colour: Red, words: [b, c], labels: {d: e}, opaque: [1, {f: g}],"                 \
    " error: {code: Busy, message: later}, spare: {name: h}, parts: [{name: i, size: 3}], byName: {j: {name: k}}}"

static Thing *read_thing(const char *text, GError **error)
{
    g_autoptr(Json) json = yaml("%s", text);
    return record_from_json(&THING_RECORD, json, ERROR_JOURNAL_DAMAGED, error);
}

static void assert_written_as(const RecordType *type, const void *record, const char *expected)
{
    g_autoptr(Json) json = record_to_json(type, record);
    assert_json(json, expected);
}

TEST(every_kind_of_field_is_read_and_written_back)
{
    g_autoptr(Thing) thing = read_thing(EVERY_KIND, NULL);
    assert_true(thing->count == 2 && thing->flag && thing->colour == COLOUR_RED);
    assert_string_equal(table_get(thing->labels, "d"), "e");
    assert_int_equal(error_code(thing->error), ERROR_BUSY);
    assert_int_equal(((const Part *)thing->parts->pdata[0])->size, 3);
    assert_written_as(&THING_RECORD, thing, EVERY_KIND);
}

TEST(an_empty_record_has_its_containers_and_writes_only_what_it_always_does)
{
    g_autoptr(Thing) thing = record_from_json(&THING_RECORD, NULL, ERROR_INTERNAL, NULL);
    assert_true(thing->words && thing->labels && thing->parts && thing->by_name && !thing->spare);
    assert_written_as(&THING_RECORD, thing, "{count: 0}");
}

TEST(unknown_keys_and_nulls_are_passed_over)
{
    g_autoptr(Thing) thing = read_thing("{text: a, newer: {b: c}, words: null}", NULL);
    assert_written_as(&THING_RECORD, thing, "{text: a, count: 0}");
}

TEST(a_malformed_value_fails_with_the_callers_code_and_names_its_key)
{
    static const char *const cases[][2] = {
        {"{text: 1}", "\"text\" has the wrong type"},
        {"{count: many}", "\"count\" has the wrong type"},
        {"{flag: 1}", "\"flag\" has the wrong type"},
        {"{colour: Blue}", "\"colour\" has an unknown value"},
        {"{words: [a, null]}", "\"words\" has the wrong type"},
        {"{words: {a: b}}", "\"words\" has the wrong type"},
        {"{labels: {a: 1}}", "\"labels\" has the wrong type"},
        {"{error: broken}", "\"error\" has the wrong type"},
        {"{spare: {size: 1}}", "\"spare\" \"name\" is missing"},
        {"{parts: [{name: a}, {name: b, size: big}]}", "\"parts\" \"size\" has the wrong type"},
        {"{byName: [a]}", "\"byName\" has the wrong type"},
        {"[]", "not a JSON object"},
    };
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        g_autoptr(GError) error = NULL;
        assert_null(read_thing(cases[i][0], &error));
        assert_error(error, ERROR_JOURNAL_DAMAGED, cases[i][1]);
    }
}

TEST(a_number_is_never_negative_and_two_can_be_added)
{
    g_autoptr(Thing) low = read_thing("{count: -5}", NULL);
    g_autoptr(Thing) high = read_thing("{count: 9223372036854775807}", NULL);
    assert_int_equal(low->count, 0);
    assert_true(high->count + high->count > high->count);
}

TEST(a_copy_outlives_its_original_and_a_map_entry_is_made_once)
{
    Thing *original = read_thing(EVERY_KIND, NULL);
    g_autoptr(Thing) copy = record_copy(&THING_RECORD, original);
    record_free(original);
    assert_written_as(&THING_RECORD, copy, EVERY_KIND);

    const Part *made = record_map_ensure(copy->by_name, &PART_RECORD, "new");
    assert_ptr_equal(record_map_ensure(copy->by_name, &PART_RECORD, "new"), made);
    assert_int_equal(table_size(copy->by_name), 2);
}

TEST(a_bare_record_is_written_as_its_only_field)
{
    static const RecordField fields[] = {RECORD_FIELD(Thing, words, RECORD_BARE, STRINGS), {0}};
    static const RecordType bare = {sizeof(Thing), fields};
    g_autoptr(Json) json = yaml("[a, b]");
    g_autoptr(Thing) thing = record_from_json(&bare, json, ERROR_INTERNAL, NULL);
    assert_written_as(&bare, thing, "[a, b]");
    g_ptr_array_set_size(thing->words, 0);
    assert_written_as(&bare, thing, "[]");
}

TEST(json_in_pieces_is_the_text_that_json_c_writes)
{
    g_autoptr(Json) json = json_parse(
        "{\"a\\\"\\n\": [null, true, -5, 1.5, 9223372036854775807, \"\\u0000/\\\\\", {}, []], \"\": \"\\u00e9\"}",
        NULL);
    json_set(json, "long", json_text_take(g_strnfill(2 * KIB, 'x')));
    json_set(json, "long and escaped", json_text_take(g_strnfill(2 * KIB, '"')));
    g_autoptr(GPtrArray) pieces = json_format_in_pieces(json);
    g_autoptr(GString) text = g_string_new(NULL);
    ARRAY_FOREACH (GBytes, piece, pieces)
        g_string_append_len(text, g_bytes_get_data(piece, NULL), (gssize)g_bytes_get_size(piece));
    assert_string_equal(text->str, json_format(json));
    assert_int_equal(json_length(json), 4);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_kind_of_field_is_read_and_written_back),
        cmocka_unit_test(an_empty_record_has_its_containers_and_writes_only_what_it_always_does),
        cmocka_unit_test(unknown_keys_and_nulls_are_passed_over),
        cmocka_unit_test(a_malformed_value_fails_with_the_callers_code_and_names_its_key),
        cmocka_unit_test(a_number_is_never_negative_and_two_can_be_added),
        cmocka_unit_test(a_copy_outlives_its_original_and_a_map_entry_is_made_once),
        cmocka_unit_test(a_bare_record_is_written_as_its_only_field),
        cmocka_unit_test(json_in_pieces_is_the_text_that_json_c_writes),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
