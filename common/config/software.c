/* SPDX-License-Identifier: Apache-2.0 */
#include "common/config/software.h"

#include "common/config/source.h"
#include "common/util/text.h"

#define CARRIER_PATH "/refit.dev/packages"

const Field SOFTWARE_PACKAGE_FIELDS[] = {
    STRING_FIELD("name"), STRING_FIELD("version"), STRING_FIELD("state"), BOOLEAN_FIELD("ignoreHold"), {0}};
const Field SOFTWARE_KERNEL_FIELDS[] = {STRING_FIELD("package"), {0}};
const Field SOFTWARE_UPGRADE_FIELDS[] = {STRING_FIELD("revision"), STRING_SET_FIELD("exclude"), {0}};
static const Field fields[] = {LIST_FIELD("packages", SOFTWARE_PACKAGE_FIELDS, "name"),
                               OBJECT_FIELD("kernel", SOFTWARE_KERNEL_FIELDS),
                               OBJECT_FIELD("upgrade", SOFTWARE_UPGRADE_FIELDS),
                               {0}};

void software_free(Software *software)
{
    if (!software)
        return;
    g_ptr_array_unref(software->packages);
    g_ptr_array_unref(software->excluded);
    json_free(software->json);
    g_free(software);
}

bool software_is_package_name(const char *name)
{
    return text_is_word(name, "-_.+", 128) && g_ascii_isalnum(name[0]) && !g_str_has_suffix(name, "-") &&
           !g_str_has_suffix(name, ".deb") && !g_str_has_suffix(name, ".rpm");
}

static bool decode_package(Software *software, Json *json, GError **error)
{
    const char *state = json_string_at(json, "state");
    SoftwarePackage *package = g_new(SoftwarePackage, 1);
    *package = (SoftwarePackage){json_string_at(json, "name"), json_string_at(json, "version"),
                                 str_equal(state, "absent"), json_bool_at(json, "ignoreHold")};
    g_ptr_array_add(software->packages, package);

    if (!software_is_package_name(package->name))
        return fail(error, ERROR_INVALID_CONFIG, ".name \"%.200s\" is not a package name; a version goes into version",
                    package->name);
    if (state && !package->absent && !str_equal(state, "present"))
        return fail(error, ERROR_INVALID_CONFIG, ".state is \"%.80s\", not present or absent", state);
    if (!package->version)
        return true;
    if (package->absent)
        return fail(error, ERROR_INVALID_CONFIG, ".version does not go with state: absent");
    if (str_equal(package->version, "latest"))
        return fail(error, ERROR_INVALID_CONFIG, ".version cannot be latest; name one, or use upgrade.revision");
    return (text_is_word(package->version, "-_.+~^:", 128) && g_ascii_isalnum(package->version[0]) &&
            !g_str_has_suffix(package->version, "-")) ||
           fail(error, ERROR_INVALID_CONFIG, ".version \"%.200s\" is not one exact version, such as 1.7.27-1",
                package->version);
}

static bool decode_packages(Software *software, GError **error)
{
    if (json_length(json_at(software->json, "packages")) > SOFTWARE_MAX_PACKAGES)
        return fail(error, ERROR_LIMIT_EXCEEDED, "spec.packages has more than %d entries", SOFTWARE_MAX_PACKAGES);
    JSON_FOREACH (json, json_at(software->json, "packages"))
        if (!decode_package(software, json, error))
            return fail_prefix(error, "spec.packages[%u]", software->packages->len - 1);
    g_ptr_array_sort(software->packages, compare_by_first_string);
    return true;
}

static bool decode_kernel(Software *software, GError **error)
{
    software->kernel = json_string_at(software->json, "kernel", "package");
    if (!software->kernel)
        return true;
    if (!software_is_package_name(software->kernel))
        return fail(error, ERROR_INVALID_CONFIG, "spec.kernel.package \"%.200s\" is not a package name",
                    software->kernel);
    const SoftwarePackage *entry = software_find(software, software->kernel);
    return !entry || !entry->absent ||
           fail(error, ERROR_INVALID_CONFIG, "spec.kernel.package is %s, which spec.packages makes absent",
                software->kernel);
}

static bool decode_upgrade(Software *software, GError **error)
{
    Json *upgrade = json_at(software->json, "upgrade");
    software->revision = json_string_at(upgrade, "revision");
    if (upgrade && !software->revision)
        return fail(error, ERROR_INVALID_CONFIG, "spec.upgrade has no revision");
    if (upgrade && !text_is_word(software->revision, "-_.:+", 63))
        return fail(error, ERROR_INVALID_CONFIG,
                    "spec.upgrade.revision \"%.80s\" must be 1 to 63 letters, digits and \"-_.:+\", such as 2027-01",
                    software->revision);
    if (json_length(json_at(upgrade, "exclude")) > SOFTWARE_MAX_PACKAGES)
        return fail(error, ERROR_LIMIT_EXCEEDED, "spec.upgrade.exclude has more than %d entries",
                    SOFTWARE_MAX_PACKAGES);
    g_autoptr(GHashTable) seen = g_hash_table_new(g_str_hash, g_str_equal);
    JSON_FOREACH (item, json_at(upgrade, "exclude")) {
        const char *glob = json_as_string(item);
        if (!text_is_word(glob, "-_.+*?", 128))
            return fail(error, ERROR_INVALID_CONFIG,
                        "spec.upgrade.exclude: \"%.200s\" is not a package name, with or without * and ?", glob);
        /* python3.* is a fine glob, but no package has a dot after a dash. */
        if (strstr(glob, "-.*"))
            return fail(error, ERROR_INVALID_CONFIG,
                        "spec.upgrade.exclude: \"%s\" is a regular expression; write a glob, such as nvidia-*", glob);
        if (g_hash_table_add(seen, (char *)glob))
            g_ptr_array_add(software->excluded, (char *)glob);
    }
    g_ptr_array_sort(software->excluded, compare_strings);
    return true;
}

Software *software_new(Json *spec, GError **error)
{
    g_autoptr(Software) software = g_new(Software, 1);
    *software = (Software){.packages = array_new(g_free), .excluded = g_ptr_array_new()};
    software->json = schema_check(fields, spec, "spec", NULL, error);
    bool valid = software->json && decode_packages(software, error) && decode_kernel(software, error) &&
                 decode_upgrade(software, error);
    return valid ? g_steal_pointer(&software) : NULL;
}

const char *software_first_field(Json *spec)
{
    for (const Field *field = fields; field->name; field++)
        if (json_at(spec, field->name))
            return field->name;
    return NULL;
}

void software_merge(Json *merged, const Software *software)
{
    g_autoptr(Json) packages = json_list();
    JSON_FOREACH (earlier, json_at(merged, "packages"))
        if (!software_find(software, json_string_at(earlier, "name")))
            json_append(packages, json_ref(earlier));
    JSON_FOREACH (package, json_at(software->json, "packages"))
        json_append(packages, json_ref(package));
    json_set(merged, "packages", json_length(packages) ? json_ref(packages) : NULL);

    if (software->kernel)
        json_set(merged, "kernel", json_of("package", json_text(software->kernel)));
    if (software->revision)
        json_set(json_ensure(merged, "upgrade", json_map), "revision", json_text(software->revision));
    g_autoptr(GHashTable) excluded = json_to_set(json_at(merged, "upgrade", "exclude"));
    ARRAY_FOREACH (const char, glob, software->excluded)
        if (!table_get(excluded, glob))
            json_append(json_ensure(json_at(merged, "upgrade"), "exclude", json_list), json_text(glob));
}

Json *software_to_file(Json *spec)
{
    g_autoptr(Json) carried = json_map();
    for (const Field *field = fields; field->name; field++)
        json_set(carried, field->name, json_ref(json_at(spec, field->name)));
    return json_of("path", json_text(CARRIER_PATH), "contents",
                   json_of("source", json_text_take(g_strconcat(SOURCE_SOFTWARE, json_format(carried), NULL))));
}

bool software_is_file(Json *file)
{
    return str_equal(json_string_at(file, "path"), CARRIER_PATH) &&
           g_str_has_prefix(json_string_at(file, "contents", "source") ?: "", SOURCE_SOFTWARE);
}

Software *software_from_file(Json *file, GError **error)
{
    g_autoptr(Json) spec = json_parse(json_string_at(file, "contents", "source") + strlen(SOURCE_SOFTWARE), error);
    return spec ? software_new(spec, error) : NULL;
}

const SoftwarePackage *software_find(const Software *software, const char *name)
{
    const void *key = &name;
    const SoftwarePackage *const *found =
        software && software->packages->len
            ? bsearch(&key, software->packages->pdata, software->packages->len, sizeof(void *), compare_by_first_string)
            : NULL;
    return found ? *found : NULL;
}
