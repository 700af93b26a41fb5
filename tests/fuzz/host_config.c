/* SPDX-License-Identifier: Apache-2.0 */
/* HostConfigs, from the objects that users write to the files that a host gets. */
#include "common/config/host_config.h"

#include "agent/answers.h"
#include "common/config/blank.h"
#include "common/config/render.h"
#include "common/config/template.h"
#include "common/util/text.h"
#include "tests/fuzz/fuzz.h"

#define SECRET_VERSION "v"

static const ConfigEntry *only_file(const Config *config)
{
    const ConfigEntry *entry = config && config->entries->len == 1 ? config->entries->pdata[0] : NULL;
    return entry && entry->sources->len == 1 ? entry : NULL;
}

/* Text arrives byte for byte, and so does a template in which each variable stands for itself. */
static void check_text(const char *text)
{
    g_autoptr(GBytes) bytes = text_to_bytes(text);
    g_autoptr(Json) spec = json_of("files", json_list_of(json_of("path", json_text("/a"), "text", json_text(text))));
    g_autoptr(Json) translated = host_config_translate(spec, NULL);
    g_autoptr(Config) config = config_new(translated, NULL);
    g_assert(g_bytes_equal(((const Source *)only_file(config)->sources->pdata[0])->content, bytes));

    GError *error = NULL;
    g_autoptr(Json) variables = json_list();
    if (!fuzz_check(template_list_variables(text, variables, &error), &error))
        return;
    g_autoptr(Json) values = json_map();
    JSON_FOREACH (variable, variables)
        json_set(values, json_as_string(variable), json_text_take(g_strdup_printf("${%s}", json_as_string(variable))));
    g_autoptr(GBytes) expanded = template_expand(text, values, NULL);
    g_assert(expanded && g_bytes_equal(expanded, bytes));
}

/* The order in which the objects arrive means nothing. */
static void check_order(const GPtrArray *objects, const Config *config)
{
    g_autoptr(GPtrArray) reversed = g_ptr_array_new();
    ARRAY_FOREACH (Json, object, objects)
        g_ptr_array_insert(reversed, 0, object);
    g_autoptr(Config) again = render_config(reversed, NULL);
    g_assert(again);
    g_autofree char *digest = config_digest(config);
    g_autofree char *digest_again = config_digest(again);
    g_assert(str_equal(digest, digest_again));
}

/* As the coordinator sends it, and as the agent reads it. */
static Config *deliver(const Config *config, Json *values, const char *secret)
{
    GError *error = NULL;
    g_autoptr(Json) rendered = json_of("spec", json_copy(config->spec));
    g_autoptr(GPtrArray) blanks = blanks_find(json_at(rendered, "spec"), NULL);
    g_assert(blanks);
    ARRAY_FOREACH (Blank, blank, blanks)
        if (blank->secret)
            blank_set_version(blank, SECRET_VERSION);

    g_autoptr(Json) object = json_of("stringData", json_of(SECRET_VERSION, json_text(secret)));
    g_autoptr(Json) answers =
        json_of("config", json_text("name"), "values", json_text(json_format(values)), "machineConfig",
                json_text(json_format(rendered)), "configSecret", json_text(json_format(object)));
    g_autoptr(Target) target = answers_read_target(answers, NULL, &error);
    if (!fuzz_check(target, &error))
        return NULL;
    Config *filled = config_new(target->spec, &error);
    fuzz_check(filled, &error);
    return filled;
}

/* The input is a node's values, a Secret's value, and then the specs of HostConfigs. */
static bool fuzz_host_config(GBytes *input)
{
    g_autoptr(Json) values = fuzz_document(fuzz_take());
    g_autofree char *secret = fuzz_take() ?: g_strdup("");
    check_text(secret);

    g_autoptr(GPtrArray) objects = array_new(json_free);
    g_autoptr(GPtrArray) warnings = array_new(g_free);
    for (char *part; (part = fuzz_take());)
        g_ptr_array_add(objects, json_of("kind", json_text("HostConfig"), "metadata",
                                         json_of("name", json_text_take(g_strdup_printf("%u", objects->len))), "spec",
                                         fuzz_document(part)));
    GError *error = NULL;
    g_autoptr(Config) config = render_config(objects, &error);
    if (!fuzz_check(config, &error))
        return false;
    ARRAY_FOREACH (Json, object, objects)
        host_config_list_warnings(json_at(object, "spec"), warnings);
    check_order(objects, config);

    g_autoptr(Config) filled = deliver(config, values, secret);
    if (!filled)
        return false;
    g_assert(!filled->blank && filled->entries->len == config->entries->len && !filled->software == !config->software);
    g_autoptr(GBytes) value = text_to_bytes(secret);
    ARRAY_FOREACH (const ConfigEntry, entry, filled->entries)
        g_assert(!entry->secret || g_bytes_equal(((const Source *)entry->sources->pdata[0])->content, value));
    ARRAY_FOREACH (const SoftwarePackage, package, config->software ? config->software->packages : NULL)
        g_assert(str_equal(software_find(filled->software, package->name)->version, package->version));
    return true;
}

const FuzzTarget HOST_CONFIG_TARGETS[] = {{"host-config", fuzz_host_config}, {0}};
