/* SPDX-License-Identifier: Apache-2.0 */
#include "ctl/output/yaml_output.h"

#include <stdio.h>
#include <yaml.h>

#include "common/util/text.h"
#include "common/util/yaml.h"

static yaml_scalar_style_t style_for(const char *text)
{
    /* YAML takes these three for line breaks, and a block would not give them back. */
    if (strchr(text, '\n') && !strstr(text, "\xc2\x85") && !strstr(text, "\u2028") && !strstr(text, "\u2029"))
        return YAML_LITERAL_SCALAR_STYLE;
    g_autoptr(GBytes) bytes = text_to_bytes(text);
    g_autoptr(Json) read_back = text_is_word(text, "-./_@", PATH_MAX) ? yaml_parse(bytes, NULL) : NULL;
    return json_has_string(read_back, text) && !g_ascii_isdigit(*text) ? YAML_PLAIN_SCALAR_STYLE
                                                                       : YAML_DOUBLE_QUOTED_SCALAR_STYLE;
}

static int add_scalar(yaml_document_t *document, const char *text, yaml_scalar_style_t style)
{
    return yaml_document_add_scalar(document, NULL, (yaml_char_t *)text, -1, style);
}

static int add_node(yaml_document_t *document, Json *json)
{
    if (json_as_string(json))
        return add_scalar(document, json_as_string(json), style_for(json_as_string(json)));
    if (json_is_array(json)) {
        int list = yaml_document_add_sequence(document, NULL, YAML_BLOCK_SEQUENCE_STYLE);
        JSON_FOREACH (item, json)
            yaml_document_append_sequence_item(document, list, add_node(document, item));
        return list;
    }
    if (!json_is_object(json))
        return add_scalar(document, json_format(json), YAML_PLAIN_SCALAR_STYLE);
    int map = yaml_document_add_mapping(document, NULL, YAML_BLOCK_MAPPING_STYLE);
    JSON_FOREACH_MEMBER (key, value, json) {
        int name = add_scalar(document, key, style_for(key));
        yaml_document_append_mapping_pair(document, map, name, add_node(document, value));
    }
    return map;
}

bool print_yaml(Json *json, GError **error)
{
    yaml_document_t document;
    yaml_emitter_t emitter;
    yaml_document_initialize(&document, NULL, NULL, NULL, true, true);
    add_node(&document, json);
    yaml_emitter_initialize(&emitter);
    yaml_emitter_set_output_file(&emitter, stdout);
    yaml_emitter_set_unicode(&emitter, true);
    yaml_emitter_set_width(&emitter, -1);
    bool printed = (yaml_emitter_dump(&emitter, &document) && yaml_emitter_flush(&emitter)) ||
                   fail_errno(error, "cannot write the output");
    yaml_emitter_delete(&emitter);
    return printed;
}
