/* SPDX-License-Identifier: Apache-2.0 */
#include "common/config/host_config.h"

#include "common/config/blank.h"
#include "common/config/config.h"
#include "common/config/template.h"
#include "common/util/text.h"

#define SECRET_MODE "0600"

static const Field secret_fields[] = {STRING_FIELD("name"), STRING_FIELD("key"), {0}};
static const Field file_fields[] = {STRING_FIELD("path"),
                                    STRING_FIELD("text"),
                                    STRING_FIELD("template"),
                                    OBJECT_FIELD("secret", secret_fields),
                                    STRING_FIELD("state"),
                                    OPAQUE_FIELD("mode"),
                                    OPAQUE_FIELD("owner"),
                                    OPAQUE_FIELD("group"),
                                    {0}};
static const Field unit_fields[] = {STRING_FIELD("name"), BOOLEAN_FIELD("enabled"), STRING_FIELD("text"), {0}};
static const Field user_fields[] = {STRING_FIELD("name"), STRINGS_FIELD("groups"), STRINGS_FIELD("sshKeys"), {0}};
const Field HOST_CONFIG_FIELDS[] = {LIST_FIELD("files", file_fields, "path"),
                                    LIST_FIELD("units", unit_fields, "name"),
                                    LIST_FIELD("users", user_fields, "name"),
                                    STRINGS_FIELD("kernelArguments"),
                                    LIST_FIELD("packages", SOFTWARE_PACKAGE_FIELDS, "name"),
                                    OBJECT_FIELD("kernel", SOFTWARE_KERNEL_FIELDS),
                                    OBJECT_FIELD("upgrade", SOFTWARE_UPGRADE_FIELDS),
                                    {0}};

static bool is_absent(Json *file)
{
    return str_equal(json_string_at(file, "state"), "absent");
}

static bool check_choice(Json *file, GError **error)
{
    const char *state = json_string_at(file, "state");
    if (state && !g_strv_contains(STRV("present", "absent"), state))
        return fail(error, ERROR_INVALID_CONFIG, ".state is \"%.80s\", not present or absent", state);

    const char *chosen = is_absent(file) ? "state: absent" : NULL;
    STRV_FOREACH (field, STRV("text", "template", "secret")) {
        if (chosen && json_at(file, field))
            return fail(error, ERROR_INVALID_CONFIG, " has both %s and %s; give one", chosen, field);
        chosen = json_at(file, field) ? field : chosen;
    }
    STRV_FOREACH (field, STRV("mode", "owner", "group")) {
        if (is_absent(file) && json_at(file, field))
            return fail(error, ERROR_INVALID_CONFIG, ".%s does not go with state: absent", field);
        chosen = json_at(file, field) ? field : chosen;
    }
    return chosen ||
           fail(error, ERROR_INVALID_CONFIG,
                " says nothing of its path; give text, template, secret, state: absent, mode, owner or group");
}

static char *secret_source(Json *secret, GError **error)
{
    const char *name = json_string_at(secret, "name");
    const char *key = json_string_at(secret, "key");
    if (!name || !key)
        return fail_null(error, ERROR_INVALID_CONFIG, ".secret has no %s", name ? "key" : "name");
    if (!text_is_object_name(name))
        return fail_null(error, ERROR_INVALID_CONFIG, ".secret.name \"%.300s\" is not the name of a Secret", name);
    if (!text_is_word(key, "-_.", 253))
        return fail_null(error, ERROR_INVALID_CONFIG,
                         ".secret.key \"%.300s\" must be of letters, digits, \"-\", \"_\" and \".\"", key);
    return blank_secret_source(name, key, NULL);
}

static char *template_source(const char *text, GError **error)
{
    g_autoptr(Json) variables = json_list();
    if (!template_list_variables(text, variables, error))
        return fail_prefix_null(error, ".template: ");
    g_autoptr(GBytes) plain = json_length(variables) ? NULL : text_to_bytes(text);
    return plain ? source_encode(SOURCE_DATA, plain) : blank_template_source(text);
}

static bool translate_contents(Json *file, Json *translated, GError **error)
{
    g_autoptr(GBytes) text = json_at(file, "text") ? text_to_bytes(json_string_at(file, "text")) : NULL;
    char *source = NULL;
    if (text)
        source = source_encode(SOURCE_DATA, text);
    else if (json_at(file, "template"))
        source = template_source(json_string_at(file, "template"), error);
    else if (json_at(file, "secret"))
        source = secret_source(json_at(file, "secret"), error);
    else if (is_absent(file))
        source = g_strdup(SOURCE_ABSENT);
    else
        return true;
    if (source)
        json_set(translated, "contents", json_of("source", json_text_take(source)));
    return source != NULL;
}

/* Only a string, since YAML reads 0644, 644 and 0o644 as three different things. */
static bool translate_mode(Json *file, Json *translated, GError **error)
{
    Json *given = json_at(file, "mode");
    const char *digits = given ? json_as_string(given) ?: "" : json_at(file, "secret") ? SECRET_MODE : NULL;
    if (digits && !g_regex_match_simple("^0?[0-7]{3,4}$", digits, G_REGEX_RAW | G_REGEX_DOLLAR_ENDONLY, 0))
        return fail(error, ERROR_INVALID_CONFIG, ".mode must be octal digits in quotes, such as \"0644\"");
    json_set(translated, "mode", digits ? json_number(g_ascii_strtoull(digits, NULL, 8)) : NULL);
    return true;
}

static bool translate_owner(Json *file, const char *field, Json *translated, const char *into, GError **error)
{
    Json *given = json_at(file, field);
    const char *name = json_as_string(given);
    int64_t id = json_as_int(given, -1);
    if (!given)
        return true;
    if (name && g_ascii_string_to_signed(name, 10, 0, INT64_MAX, &id, NULL))
        name = NULL;
    if (name ? !*name : id < 0 || id >= UINT32_MAX)
        return fail(error, ERROR_INVALID_CONFIG, ".%s must be a name, or an id from 0 to %u", field, UINT32_MAX - 1);
    json_set(translated, into, name ? json_of("name", json_text(name)) : json_of("id", json_number(id)));
    return true;
}

static Json *translate_file(Json *file, GError **error)
{
    g_autoptr(Json) translated = json_of("path", json_ref(json_at(file, "path")));
    bool valid = check_choice(file, error) && translate_contents(file, translated, error) &&
                 translate_mode(file, translated, error) && translate_owner(file, "owner", translated, "user", error) &&
                 translate_owner(file, "group", translated, "group", error);
    return valid ? g_steal_pointer(&translated) : NULL;
}

static Json *translate_unit(Json *unit, GError **error)
{
    /* Ignition would read that as no text at all. */
    if (str_equal(json_string_at(unit, "text"), ""))
        return fail_null(error, ERROR_INVALID_CONFIG, ".text is empty; leave it out to use the host's own unit");
    return json_of("name", json_ref(json_at(unit, "name")), "enabled", json_ref(json_at(unit, "enabled")), "contents",
                   json_ref(json_at(unit, "text")));
}

static Json *translate_user(Json *user, GError **error)
{
    return json_of("name", json_ref(json_at(user, "name")), "groups", json_ref(json_at(user, "groups")),
                   "sshAuthorizedKeys", json_ref(json_at(user, "sshKeys")));
}

static const struct {
    const char *name; /* in both spellings */
    const char *section;
    Json *(*translate)(Json *item, GError **error); /* its errors follow the item's place with no gap */
} lists[] = {
    {"files", "storage", translate_file},
    {"units", "systemd", translate_unit},
    {"users", "passwd", translate_user},
};

static Json *new_spec(void)
{
    return json_of("config", json_of("ignition", json_of("version", json_text("3.5.0"))));
}

/* Takes ITEM. */
static void add_item(Json *spec, size_t list, Json *item)
{
    Json *section = json_ensure(json_at(spec, "config"), lists[list].section, json_map);
    json_append(json_ensure(section, lists[list].name, json_list), item);
}

/* An unset variable in a chart leaves `version:` with no value, and that must not pass for any version. */
static bool check_versions_have_values(Json *spec, GError **error)
{
    JSON_FOREACH (package, json_at(spec, "packages"))
        JSON_FOREACH_MEMBER (key, value, package)
            if (!value && str_equal(key, "version"))
                return fail(error, ERROR_INVALID_CONFIG,
                            "spec.packages[%zu].version is empty; name one, or leave it out for any version",
                            package_cursor.visited - 1);
    return true;
}

static Json *check_fields(Json *spec, GError **error)
{
    /* Before the copies that a translation makes. */
    if (json_length(json_at(spec, "files")) + json_length(json_at(spec, "units")) > CONFIG_MAX_ENTRIES)
        return fail_null(error, ERROR_LIMIT_EXCEEDED, "spec has more than %d files and units", CONFIG_MAX_ENTRIES);

    g_autoptr(GPtrArray) unknown = array_new(g_free);
    g_autoptr(Json) checked = spec ? schema_check(HOST_CONFIG_FIELDS, spec, "spec", unknown, error) : json_map();
    if (checked && unknown->len)
        return fail_null(error, ERROR_INVALID_CONFIG, "%s is not a known key; check its spelling and its indent",
                         (const char *)unknown->pdata[0]);
    g_autoptr(Software) software =
        checked && check_versions_have_values(spec, error) ? software_new(checked, error) : NULL;
    return software ? g_steal_pointer(&checked) : NULL;
}

Json *host_config_translate(Json *spec, GError **error)
{
    g_autoptr(Json) checked = check_fields(spec, error);
    if (!checked)
        return NULL;
    g_autoptr(Json) translated = new_spec();
    json_set(translated, "kernelArguments", json_ref(json_at(checked, "kernelArguments")));
    for (size_t list = 0; list < G_N_ELEMENTS(lists); list++) {
        JSON_FOREACH (item, json_at(checked, lists[list].name)) {
            Json *entry = lists[list].translate(item, error);
            if (!entry)
                return fail_prefix_null(error, "spec.%s[%zu]", lists[list].name, item_cursor.visited - 1);
            add_item(translated, list, entry);
        }
    }
    if (software_first_field(checked))
        add_item(translated, 0, software_to_file(checked));
    return g_steal_pointer(&translated);
}

/* Takes SPEC. */
static bool is_refused(Json *spec)
{
    g_autoptr(Json) owned = spec;
    g_autoptr(Config) config = config_new(owned, NULL);
    return !config;
}

char *host_config_find_fault(Json *spec)
{
    for (size_t list = 0; list < G_N_ELEMENTS(lists); list++) {
        JSON_FOREACH (item, json_at(spec, "config", lists[list].section, lists[list].name)) {
            Json *alone = new_spec();
            add_item(alone, list, json_ref(item));
            if (is_refused(alone))
                return g_strdup_printf("spec.%s[%zu]", lists[list].name, item_cursor.visited - 1);
        }
    }
    bool in_arguments = is_refused(json_of("kernelArguments", json_ref(json_at(spec, "kernelArguments"))));
    return g_strdup(in_arguments ? "spec.kernelArguments" : "spec");
}

static void suspect(GPtrArray *warnings, const char *place, const char *text, const char *pattern, const char *advice)
{
    if (text && g_regex_match_simple(pattern, text, G_REGEX_RAW, 0))
        g_ptr_array_add(warnings, g_strdup_printf("%s: %s", place, advice));
}

#define VARIABLE_PATTERN "\\$\\{node\\."
#define NOT_REPLACED "${node...} stays as it is here; only a file's template has it replaced"

void host_config_list_warnings(Json *spec, GPtrArray *warnings)
{
    JSON_FOREACH (file, json_at(spec, "files")) {
        const char *path = json_string_at(file, "path");
        suspect(warnings, path, path, VARIABLE_PATTERN, NOT_REPLACED);
        suspect(warnings, path, path, "[*?]", "a path is no pattern, and names one file");
        suspect(warnings, path, json_string_at(file, "text"), VARIABLE_PATTERN, NOT_REPLACED);
        suspect(warnings, path, json_string_at(file, "template"), "\\{\\{ *[a-z]|\\$\\{ +node\\.",
                "a template replaces only ${node.name}, ${node.ip} and ${node.labels[KEY]}, with no spaces");
    }
    JSON_FOREACH (unit, json_at(spec, "units"))
        suspect(warnings, json_string_at(unit, "name"), json_string_at(unit, "text"), VARIABLE_PATTERN, NOT_REPLACED);
    JSON_FOREACH (argument, json_at(spec, "kernelArguments"))
        suspect(warnings, "kernelArguments", json_as_string(argument), VARIABLE_PATTERN, NOT_REPLACED);
}
