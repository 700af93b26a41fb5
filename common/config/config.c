/* SPDX-License-Identifier: Apache-2.0 */
#include "common/config/config.h"

#include "common/config/ignition.h"
#include "common/config/install_only.h"
#include "common/util/schema.h"
#include "common/util/text.h"

static const Field spec_fields[] = {
    OPAQUE_FIELD("config"),      STRINGS_FIELD("kernelArguments"),
    STRINGS_FIELD("extensions"), STRING_FIELD("kernelType"),
    STRING_FIELD("osImageURL"),  STRING_FIELD("baseOSExtensionsContainerImage"),
    BOOLEAN_FIELD("fips"),       {0},
};

void config_free(Config *config)
{
    if (!config)
        return;
    g_clear_pointer(&config->entries, g_ptr_array_unref);
    g_clear_pointer(&config->authorities, g_bytes_unref);
    g_ptr_array_unref(config->kernel_arguments);
    g_ptr_array_unref(config->refusals);
    g_ptr_array_unref(config->warnings);
    software_free(config->software);
    json_free(config->units_by_name);
    json_free(config->install_only);
    json_free(config->spec);
    g_free(config);
}

GPtrArray *kernel_arguments_split(const char *line)
{
    GPtrArray *words = array_new(g_free);
    for (const char *at = line; *at;) {
        const char *start = at;
        for (bool quoted = false; *at && (quoted || !g_ascii_isspace(*at)); at++)
            quoted ^= *at == '"';
        if (at == start)
            at++;
        else
            g_ptr_array_add(words, g_strndup(start, (size_t)(at - start)));
    }
    return words;
}

static bool decode_kernel_arguments(Config *config, GError **error)
{
    size_t length = 0;
    JSON_FOREACH (item, json_at(config->spec, "kernelArguments"))
        g_ptr_array_extend_and_steal(config->kernel_arguments, kernel_arguments_split(json_as_string(item)));
    ARRAY_FOREACH (const char, word, config->kernel_arguments) {
        bool quoted = false;
        for (const char *at = word; *at; at++) {
            quoted ^= *at == '"';
            if (!g_ascii_isprint(*at))
                return fail(error, ERROR_INVALID_CONFIG, "the kernel argument %s is not printable ASCII", word);
        }
        if (quoted)
            return fail(error, ERROR_INVALID_CONFIG, "the kernel argument %s has an unclosed quote", word);
        length += strlen(word) + 1;
    }
    if (length > CONFIG_MAX_KERNEL_ARGUMENTS_LENGTH)
        return fail(error, ERROR_LIMIT_EXCEEDED, "the kernel arguments are longer than the %d bytes that Linux takes",
                    CONFIG_MAX_KERNEL_ARGUMENTS_LENGTH);
    return true;
}

bool config_is_image_reference(const char *text)
{
    return text_is_word(text, "-_./:@", 1024) && g_ascii_isalnum(text[0]);
}

static bool decode_os(Config *config, GError **error)
{
    const char *kernel_type = json_string_at(config->spec, "kernelType") ?: "";
    const char *image = json_string_at(config->spec, "osImageURL");
    if (!g_strv_contains(STRV("", "default", "realtime", "64k-pages"), kernel_type))
        return fail(error, ERROR_INVALID_CONFIG, "kernelType is \"%s\", not default, realtime or 64k-pages",
                    kernel_type);
    if (!str_empty(image) && !config_is_image_reference(image))
        return fail(error, ERROR_INVALID_CONFIG, "osImageURL \"%s\" is not an image reference",
                    strchr(image, '@') ? strrchr(image, '@') : image);

    config->kernel_type = *kernel_type && !str_equal(kernel_type, "default") ? kernel_type : NULL;
    config->os_image = str_empty(image) ? NULL : image;
    const char *extensions_image = json_string_at(config->spec, "baseOSExtensionsContainerImage");
    config->extensions_image = str_empty(extensions_image) ? NULL : extensions_image;
    config->fips = json_bool_at(config->spec, "fips");
    config->extensions = json_at(config->spec, "extensions");
    JSON_FOREACH (item, config->extensions) {
        const char *name = json_as_string(item);
        if (!software_is_package_name(name))
            return fail(error, ERROR_INVALID_CONFIG, "the extension \"%s\" is not a package name", name);
        const SoftwarePackage *entry = software_find(config->software, name);
        if (entry && entry->absent)
            return fail(error, ERROR_INVALID_CONFIG, "%s is an extension, and spec.packages makes it absent", name);
    }
    if (config->kernel_type && config->software && config->software->kernel)
        return fail(error, ERROR_INVALID_CONFIG, "kernelType and kernel.package both choose the kernel; give one");
    if (config->kernel_type && json_has_string(config->extensions, "kernel-devel"))
        return fail(error, ERROR_INVALID_CONFIG, "the extension kernel-devel needs the default kernelType");
    return true;
}

static bool decode_authorities(Config *config, size_t *budget, GError **error)
{
    g_autoptr(GPtrArray) certificates = array_new(g_free);
    JSON_FOREACH (resource, json_at(config->spec, "config", "ignition", "security", "tls", "certificateAuthorities")) {
        g_autoptr(Source) source = source_new(resource, budget, error);
        if (!source)
            return fail_prefix(error, "certificateAuthorities: ");
        if (source->content)
            g_ptr_array_add(certificates, text_from_bytes(source->content));
        else
            g_ptr_array_add(config->refusals, g_strdup("a remote certificateAuthorities source (use a data URL)"));
    }
    config->authorities = certificates->len ? text_from_lines(certificates) : NULL;
    return true;
}

static bool check_spec(Config *config, Json *spec, GError **error)
{
    g_autoptr(GPtrArray) unknown = array_new(g_free);
    config->spec = spec ? schema_check(spec_fields, spec, "spec", unknown, error) : json_map();
    if (!config->spec)
        return false;
    if (json_at(config->spec, "config")) {
        Json *ignition = ignition_check(json_at(config->spec, "config"), unknown, error);
        if (!ignition)
            return false;
        json_set(config->spec, "config", ignition);
    }
    /* A misspelt "mode" would show a secret to everyone, and a misspelt "files" take them all off the host. */
    ARRAY_FOREACH (const char, path, unknown) {
        if (!g_str_has_suffix(path, "].filesystem"))
            return fail(error, ERROR_INVALID_CONFIG, "%s is not a known key; check its spelling and its indent", path);
        g_ptr_array_add(config->warnings, g_strdup_printf("%s belongs to Ignition 2, and has no effect", path));
    }
    return true;
}

Config *config_new(Json *spec, GError **error)
{
    g_autoptr(Config) config = g_new0(Config, 1);
    config->kernel_arguments = array_new(g_free);
    config->refusals = array_new(g_free);
    config->warnings = array_new(g_free);
    if (!check_spec(config, spec, error))
        return NULL;

    Json *ignition = json_at(config->spec, "config");
    config->units = json_at(ignition, "systemd", "units");
    config->users = json_at(ignition, "passwd", "users");
    config->groups = json_at(ignition, "passwd", "groups");
    config->install_only = install_only_parts(ignition);

    size_t budget = SOURCE_INLINE_TOTAL_LIMIT;
    if (!config_decode_storage(config, &budget, error) || !config_check_units(config, error) ||
        !config_check_accounts(config, error) || !decode_authorities(config, &budget, error) ||
        !decode_kernel_arguments(config, error) || !decode_os(config, error))
        return NULL;
    return g_steal_pointer(&config);
}

bool config_check_supported(const Config *config, GError **error)
{
    g_autofree char *refusals = text_join(config->refusals, "; ");
    return !config->refusals->len || fail(error, ERROR_UNSUPPORTED, "the config asks for %s", refusals);
}
