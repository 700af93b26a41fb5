/* SPDX-License-Identifier: Apache-2.0 */
#include "common/util/schema.h"

/* Where a value is in the document. Its text is made only for a message. */
typedef struct Place {
    const struct Place *parent;
    const char *key; /* NULL for an item of a list */
    size_t index;
} Place;

static char *place_text(const Place *place)
{
    if (!place->parent)
        return g_strdup(place->key);
    g_autofree char *parent = place_text(place->parent);
    return place->key ? g_strconcat(parent, ".", place->key, NULL) : g_strdup_printf("%s[%zu]", parent, place->index);
}

/* Puts the PLACE of a value before the message of ERROR, and gives NULL. */
static Json *fail_at(const Place *place, GError **error)
{
    g_autofree char *text = place_text(place);
    return fail_prefix_null(error, "%s ", text);
}

static const Field *find_field(const Field *fields, const char *name)
{
    for (; fields->name; fields++)
        if (str_equal(fields->name, name))
            return fields;
    return NULL;
}

static bool is_empty_container(Json *value)
{
    return (json_is_object(value) || json_is_array(value)) && !json_length(value);
}

static bool check_type(Json *value, json_type type, GError **error)
{
    static const char *const names[] = {
        [json_type_null] = "null",       [json_type_boolean] = "true or false", [json_type_double] = "a fraction",
        [json_type_int] = "an integer",  [json_type_object] = "a mapping",      [json_type_array] = "a list",
        [json_type_string] = "a string",
    };
    if (!json_object_is_type(value, type))
        return fail(error, ERROR_INVALID_CONFIG, "must be %s, not %s", names[type], names[json_object_get_type(value)]);
    if (type == json_type_string && !json_decoded(value) &&
        strlen(json_as_string(value)) != (size_t)json_object_get_string_len(value))
        return fail(error, ERROR_INVALID_CONFIG, "holds a NUL character");
    return true;
}

static Json *check_leaf(Json *value, json_type type, const Place *place, GError **error)
{
    return check_type(value, type, error) ? json_ref(value) : fail_at(place, error);
}

static Json *check_object(const Field *fields, Json *object, const Place *place, GPtrArray *unknown, GError **error);

static Json *check_list(const Field *field, Json *list, const Place *place, GPtrArray *unknown, GError **error)
{
    if (!check_type(list, json_type_array, error))
        return fail_at(place, error);

    g_autoptr(Json) checked = json_list();
    g_autoptr(GHashTable) keys = g_hash_table_new(g_str_hash, g_str_equal);
    JSON_FOREACH (item, list) {
        Place item_place = {place, .index = json_length(checked)};
        Json *clean = field->type == FIELD_LIST ? check_object(field->fields, item, &item_place, unknown, error)
                                                : check_leaf(item, json_type_string, &item_place, error);
        if (!clean)
            return NULL;
        json_append(checked, clean);

        const char *key = field->key ? json_string_at(clean, field->key) : NULL;
        if (field->key && str_empty(key)) {
            error_set(error, ERROR_INVALID_CONFIG, "has no %s", field->key);
            return fail_at(&item_place, error);
        }
        if (key && !g_hash_table_add(keys, (char *)key)) {
            error_set(error, ERROR_INVALID_CONFIG, "lists %s twice", key);
            return fail_at(place, error);
        }
    }
    return g_steal_pointer(&checked);
}

static Json *check_value(const Field *field, Json *value, const Place *place, GPtrArray *unknown, GError **error)
{
    switch (field->type) {
    case FIELD_STRING:
        return check_leaf(value, json_type_string, place, error);
    case FIELD_INTEGER:
        return check_leaf(value, json_type_int, place, error);
    case FIELD_BOOLEAN:
        return check_leaf(value, json_type_boolean, place, error);
    case FIELD_OBJECT:
        return check_object(field->fields, value, place, unknown, error);
    case FIELD_OPAQUE:
        return json_ref(value);
    default:
        return check_list(field, value, place, unknown, error);
    }
}

static Json *copy_members(Json *object)
{
    Json *copy = json_map();
    JSON_FOREACH_MEMBER (name, value, object)
        json_object_object_add(copy, name, json_ref(value));
    return copy;
}

/* OBJECT itself if nothing has to be left out of it, which spares a config a copy of each of its entries. */
static Json *check_object(const Field *fields, Json *object, const Place *place, GPtrArray *unknown, GError **error)
{
    if (!check_type(object, json_type_object, error))
        return fail_at(place, error);

    g_autoptr(Json) copy = NULL;
    JSON_FOREACH_MEMBER (name, value, object) {
        const Field *field = find_field(fields, name);
        Place member = {place, name};
        g_autoptr(Json) clean = NULL;
        if (value && field && !(clean = check_value(field, value, &member, unknown, error)))
            return NULL;
        if (value && !field && unknown && !is_empty_container(value))
            g_ptr_array_add(unknown, place_text(&member));
        if (is_empty_container(clean))
            json_take(&clean, NULL);
        if (clean && clean == value)
            continue;
        copy = copy ?: copy_members(object);
        json_set(copy, name, g_steal_pointer(&clean));
    }
    return json_ref(copy ?: object);
}

Json *schema_check(const Field *fields, Json *object, const char *path, GPtrArray *unknown, GError **error)
{
    g_autoptr(Json) checked = check_object(fields, object, &(Place){.key = path}, unknown, error);
    return checked ? copy_members(checked) : NULL;
}

void schema_merge(const Field *fields, Json *merged, Json *addition)
{
    JSON_FOREACH_MEMBER (name, value, addition) {
        const Field *field = find_field(fields, name);
        if (field->type == FIELD_OBJECT) {
            schema_merge(field->fields, json_ensure(merged, name, json_map), value);
        } else if (field->key) {
            Json *by_key = json_ensure(merged, name, json_map);
            JSON_FOREACH (item, value)
                schema_merge(field->fields, json_ensure(by_key, json_string_at(item, field->key), json_map), item);
        } else if (json_is_array(value) && (!json_at(merged, name) || json_is_array(json_at(merged, name)))) {
            Json *list = json_ensure(merged, name, json_list);
            g_autoptr(GHashTable) known = field->type == FIELD_STRING_SET ? json_to_set(list) : NULL;
            JSON_FOREACH (item, value)
                if (!known || g_hash_table_add(known, (char *)json_as_string(item)))
                    json_append(list, json_ref(item));
        } else {
            json_set(merged, name, json_ref(value));
        }
    }
}

void schema_finish_merge(const Field *fields, Json *merged)
{
    for (const Field *field = fields; field->name; field++) {
        Json *value = json_at(merged, field->name);
        if (value && field->type == FIELD_OBJECT) {
            schema_finish_merge(field->fields, value);
        } else if (value && field->key) {
            Json *list = json_list();
            JSON_FOREACH_MEMBER (key, item, value) {
                schema_finish_merge(field->fields, item);
                json_append(list, json_ref(item));
            }
            json_set(merged, field->name, list);
        }
    }
}
