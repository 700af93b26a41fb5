/* SPDX-License-Identifier: Apache-2.0 */
#include "common/config/ignition.h"

#include "common/config/source.h"
#include "common/util/schema.h"

#define NODE_FIELDS                                                                                                    \
    STRING_FIELD("path"), BOOLEAN_FIELD("overwrite"), OBJECT_FIELD("user", owner), OBJECT_FIELD("group", owner)

static const Field owner[] = {INTEGER_FIELD("id"), STRING_FIELD("name"), {0}};
static const Field header[] = {STRING_FIELD("name"), STRING_FIELD("value"), {0}};
static const Field verification[] = {STRING_FIELD("hash"), {0}};
static const Field resource[] = {STRING_FIELD("source"),
                                 STRING_FIELD("compression"),
                                 OBJECT_FIELD("verification", verification),
                                 LIST_FIELD("httpHeaders", header, "name"),
                                 {0}};
static const Field file[] = {
    NODE_FIELDS, INTEGER_FIELD("mode"), OBJECT_FIELD("contents", resource), LIST_FIELD("append", resource, NULL), {0}};
static const Field directory[] = {NODE_FIELDS, INTEGER_FIELD("mode"), {0}};
static const Field link_[] = {NODE_FIELDS, STRING_FIELD("target"), BOOLEAN_FIELD("hard"), {0}};
static const Field storage[] = {LIST_FIELD("files", file, "path"),
                                LIST_FIELD("directories", directory, "path"),
                                LIST_FIELD("links", link_, "path"),
                                OPAQUE_FIELD("disks"),
                                OPAQUE_FIELD("raid"),
                                OPAQUE_FIELD("filesystems"),
                                OPAQUE_FIELD("luks"),
                                {0}};
static const Field dropin[] = {STRING_FIELD("name"), STRING_FIELD("contents"), {0}};
static const Field unit[] = {STRING_FIELD("name"),
                             STRING_FIELD("contents"),
                             BOOLEAN_FIELD("enabled"),
                             BOOLEAN_FIELD("mask"),
                             LIST_FIELD("dropins", dropin, "name"),
                             {0}};
static const Field systemd[] = {LIST_FIELD("units", unit, "name"), {0}};
static const Field user[] = {
    STRING_FIELD("name"),          STRING_FIELD("passwordHash"), STRING_SET_FIELD("sshAuthorizedKeys"),
    INTEGER_FIELD("uid"),          STRING_FIELD("gecos"),        STRING_FIELD("homeDir"),
    BOOLEAN_FIELD("noCreateHome"), STRING_FIELD("primaryGroup"), STRING_SET_FIELD("groups"),
    BOOLEAN_FIELD("noUserGroup"),  BOOLEAN_FIELD("noLogInit"),   STRING_FIELD("shell"),
    BOOLEAN_FIELD("shouldExist"),  BOOLEAN_FIELD("system"),      {0}};
static const Field group[] = {STRING_FIELD("name"),         INTEGER_FIELD("gid"),    STRING_FIELD("passwordHash"),
                              BOOLEAN_FIELD("shouldExist"), BOOLEAN_FIELD("system"), {0}};
static const Field passwd[] = {LIST_FIELD("users", user, "name"), LIST_FIELD("groups", group, "name"), {0}};
static const Field includes[] = {LIST_FIELD("merge", resource, NULL), OBJECT_FIELD("replace", resource), {0}};
static const Field tls[] = {LIST_FIELD("certificateAuthorities", resource, "source"), {0}};
static const Field security[] = {OBJECT_FIELD("tls", tls), {0}};
static const Field timeouts[] = {INTEGER_FIELD("httpResponseHeaders"), INTEGER_FIELD("httpTotal"), {0}};
static const Field proxy[] = {STRING_FIELD("httpProxy"), STRING_FIELD("httpsProxy"), STRING_SET_FIELD("noProxy"), {0}};
static const Field ignition[] = {STRING_FIELD("version"),
                                 OBJECT_FIELD("config", includes),
                                 OBJECT_FIELD("security", security),
                                 OBJECT_FIELD("timeouts", timeouts),
                                 OBJECT_FIELD("proxy", proxy),
                                 {0}};
static const Field arguments[] = {STRING_SET_FIELD("shouldExist"), STRING_SET_FIELD("shouldNotExist"), {0}};
static const Field root[] = {OBJECT_FIELD("ignition", ignition),         OBJECT_FIELD("storage", storage),
                             OBJECT_FIELD("systemd", systemd),           OBJECT_FIELD("passwd", passwd),
                             OBJECT_FIELD("kernelArguments", arguments), {0}};

#define PATH_LISTS STRV("files", "directories", "links")
#define VERSION_2_KEYS STRV("networkd", "filesystem", "enable", "create")

static void add_names(GHashTable *names, const Field *fields)
{
    for (; fields && fields->name; fields++) {
        g_hash_table_add(names, (char *)fields->name);
        add_names(names, fields->fields);
    }
}

static bool is_empty(Json *value)
{
    return !value || ((json_is_object(value) || json_is_array(value)) && !json_length(value));
}

/* A copy of JSON, whose leaves it shares, with each key as SPELLINGS has it. A clash of two keys goes to *CLASH. */
static Json *respell(Json *json, GHashTable *spellings, const char **clash)
{
    Json *copy = json_is_object(json) ? json_map() : json_is_array(json) ? json_list() : json_ref(json);
    JSON_FOREACH (item, json)
        json_append(copy, respell(item, spellings, clash));
    JSON_FOREACH_MEMBER (key, value, json) {
        g_autofree char *lower = g_ascii_strdown(key, -1);
        const char *name = table_get(spellings, lower) ?: key;
        if (is_empty(json_at(copy, name)))
            json_set(copy, name, respell(value, spellings, clash));
        else if (!is_empty(value))
            *clash = name;
    }
    return copy;
}

/* Whether respell() would find nothing to do, since JSON has only known keys in their usual case, and no null. */
static bool is_spelt_as_usual(Json *json, GHashTable *usual)
{
    JSON_FOREACH (item, json)
        if (!is_spelt_as_usual(item, usual))
            return false;
    JSON_FOREACH_MEMBER (key, value, json)
        if (!value || !g_hash_table_contains(usual, key) || !is_spelt_as_usual(value, usual))
            return false;
    return true;
}

/* Ignition takes a key in any letter case. */
static Json *respell_keys(Json *config, GError **error)
{
    g_autoptr(GHashTable) usual = g_hash_table_new(g_str_hash, g_str_equal);
    add_names(usual, root);
    STRV_FOREACH (name, VERSION_2_KEYS)
        g_hash_table_add(usual, (char *)name);
    if (config && is_spelt_as_usual(config, usual))
        return json_ref(config);

    g_autoptr(GHashTable) spellings = table_new(NULL);
    TABLE_FOREACH (char, name, usual)
        g_hash_table_insert(spellings, g_ascii_strdown(name, -1), name);
    const char *clash = NULL;
    g_autoptr(Json) copy = respell(config, spellings, &clash);
    if (clash)
        return fail_null(error, ERROR_INVALID_CONFIG, "spec.config repeats the key %s in another letter case", clash);
    return g_steal_pointer(&copy);
}

Json *ignition_check(Json *written, GPtrArray *unknown, GError **error)
{
    g_autoptr(Json) config = respell_keys(written, error);
    if (!config)
        return NULL;
    Json *version_field = json_at(config, "ignition", "version");
    const char *version = json_as_string(version_field) ?: "";
    if (!version_field)
        return fail_null(error, ERROR_INVALID_CONFIG, "spec.config.ignition.version is missing");
    if (g_strv_contains(STRV("3.0.0", "3.1.0", "3.2.0", "3.3.0", "3.4.0", "3.5.0", "3.6.0"), version))
        return schema_check(root, config, "spec.config", unknown, error);
    if (!g_strv_contains(STRV("2.0.0", "2.1.0", "2.2.0"), version))
        return fail_null(error, ERROR_INVALID_CONFIG,
                         "spec.config.ignition.version is %s; Refit reads 2.0.0 to 2.2.0 and 3.0.0 to 3.6.0",
                         json_format(version_field));

    g_autoptr(Json) translated = ignition_translate_v2(config, error);
    return translated ? schema_check(root, translated, "spec.config", unknown, error) : NULL;
}

static bool is_absent(Json *entry)
{
    return str_equal(json_string_at(entry, "contents", "source"), SOURCE_ABSENT);
}

/* Files, directories and links share their paths, and the later kind wins. Absence is a kind of its own. */
static void make_way_for(Json *merged_storage, Json *added_storage)
{
    STRV_FOREACH (list, PATH_LISTS) {
        JSON_FOREACH (entry, json_at(added_storage, list)) {
            const char *path = json_string_at(entry, "path");
            STRV_FOREACH (other, PATH_LISTS)
                if (json_at(merged_storage, other, path) &&
                    (!str_equal(other, list) || is_absent(entry) || is_absent(json_at(merged_storage, other, path))))
                    json_set(json_at(merged_storage, other), path, NULL);

            Json *earlier_contents = json_at(merged_storage, list, path, "contents");
            if (earlier_contents && json_at(entry, "contents", "source"))
                json_set(earlier_contents, "compression", NULL);
        }
    }
}

Json *ignition_merge(const GPtrArray *configs)
{
    Json *merged = json_of("ignition", json_map());
    const char *version = "3.5.0";
    ARRAY_FOREACH (Json, config, configs) {
        make_way_for(json_at(merged, "storage"), json_at(config, "storage"));
        schema_merge(root, merged, config);
        if (str_equal(json_string_at(config, "ignition", "version"), "3.6.0"))
            version = "3.6.0";
    }
    schema_finish_merge(root, merged);

    json_set(json_at(merged, "ignition"), "version", json_text(version));
    JSON_FOREACH (entry, json_at(merged, "storage", "files"))
        if (!json_at(entry, "overwrite") && json_at(entry, "contents", "source"))
            json_set(entry, "overwrite", json_flag(true));
    return merged;
}
