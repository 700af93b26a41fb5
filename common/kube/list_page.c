/* SPDX-License-Identifier: Apache-2.0 */
#include "common/kube/list_page.h"

#define SPACE " \t\r\n"

/* AT is the quote that opens a string. Returns what follows the one that closes it. */
static const char *skip_string(const char *at)
{
    for (at++; *(at += strcspn(at, "\"\\")) == '\\' && at[1];)
        at += 2;
    return at + (*at != '\0');
}

/* AT opens an object or an array. Returns what follows its end, or the end of the text. */
static const char *skip_container(const char *at)
{
    for (size_t depth = 0; *(at += strcspn(at, "\"[]{}"));) {
        if (*at == '"') {
            at = skip_string(at);
            continue;
        }
        depth = *at == '[' || *at == '{' ? depth + 1 : depth - 1;
        at++;
        if (!depth)
            break;
    }
    return at;
}

/* The bracket that opens the list's items, or NULL. */
static const char *find_items(const char *text)
{
    const char *at = text + strspn(text, SPACE);
    if (*at++ != '{')
        return NULL;
    while (*(at += strcspn(at, "\"[{"))) {
        bool is_items = g_str_has_prefix(at, "\"items\"");
        at = *at == '"' ? skip_string(at) : skip_container(at);
        at += strspn(at, SPACE ":");
        if (is_items && *at == '[')
            return at;
    }
    return NULL;
}

Json *list_page_read_metadata(const GString *text)
{
    const char *items = find_items(text->str);
    g_autoptr(GString) rest = g_string_new_len(text->str, items ? items - text->str : (gssize)text->len);
    if (items)
        g_string_append(g_string_append(rest, "[]"), skip_container(items));
    g_autoptr(Json) list = json_parse_any_depth(rest->str, rest->len);
    return resource_version(list) ? json_ref(json_at(list, "metadata")) : NULL;
}

int64_t list_page_read_objects(const GString *text, ListPageCallback callback, void *userdata)
{
    const char *at = find_items(text->str);
    int64_t count = 0;
    if (!at)
        return 0;
    for (at++; *(at += strspn(at, SPACE ",")) == '{'; count++) {
        const char *end = skip_container(at);
        g_autoptr(Json) object = json_parse_any_depth(at, (size_t)(end - at));
        if (!object)
            return -1;
        if (resource_name(object))
            callback(object, userdata);
        at = end;
    }
    return *at == ']' ? count : -1;
}
