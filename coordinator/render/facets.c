/* SPDX-License-Identifier: Apache-2.0 */
#include "coordinator/render/facets.h"

#include "common/config/software.h"
#include "common/util/digest.h"
#include "common/util/text.h"
#include "coordinator/render/masking.h"

static void facet_free(Facet *facet)
{
    g_free(facet->cause);
    g_free(facet->digest);
    g_free(facet->text);
    g_free(facet);
}

void facets_free(Facets *facets)
{
    if (!facets)
        return;
    g_hash_table_unref(facets->by_name);
    g_clear_pointer(&facets->blanks, g_ptr_array_unref);
    json_free(facets->parts);
    config_free(facets->config);
    g_free(facets);
}

/* Its name is KIND and WHICH. Its digest is that of TEXT and of HIDDEN. */
static Facet *add(Facets *facets, const char *kind, const char *which, const char *cause, const char *text,
                  const char *hidden)
{
    g_autofree char *whole = g_strconcat(text ?: "", "\n", hidden, NULL);
    Facet *facet = g_new(Facet, 1);
    *facet = (Facet){g_strdup(cause), digest_of_text(whole, SHA256_DIGITS), g_strdup(text)};
    g_hash_table_insert(facets->by_name, g_strjoin(" ", kind, which, NULL), facet);
    return facet;
}

/* A line for each member of OBJECT but its name and those that are LEFT_OUT. */
static char *list_settings(Json *object, const char *const *left_out)
{
    g_autoptr(GPtrArray) lines = array_new(g_free);
    JSON_FOREACH_MEMBER (key, value, object)
        if (!str_equal(key, "name") && !g_strv_contains(left_out, key))
            g_ptr_array_add(lines, g_strconcat(key, ": ", json_format(value), "\n", NULL));
    g_ptr_array_sort(lines, compare_strings);
    return text_join(lines, "");
}

static void add_units(Facets *facets)
{
    JSON_FOREACH (unit, facets->config->units) {
        const char *name = json_string_at(unit, "name");
        g_autofree char *cause = g_strconcat(CAUSE_UNIT, name, NULL);
        g_autofree char *settings = list_settings(unit, STRV("contents", "dropins"));
        g_autofree char *text = g_strconcat(settings, json_string_at(unit, "contents"), NULL);
        if (*text)
            add(facets, "unit", name, cause, text, NULL);
        JSON_FOREACH (dropin, json_at(unit, "dropins")) {
            g_autofree char *path = g_strconcat(name, ".d/", json_string_at(dropin, "name"), NULL);
            add(facets, "drop-in", path, cause, json_string_at(dropin, "contents"), NULL);
        }
    }
}

static void add_accounts(Facets *facets, const char *kind, Json *accounts)
{
    JSON_FOREACH (account, accounts) {
        const char *name = json_string_at(account, "name");
        g_autofree char *text = list_settings(account, STRV("passwordHash", "sshAuthorizedKeys"));
        add(facets, kind, name, CAUSE_ACCOUNTS, text, NULL);
        if (json_at(account, "passwordHash")) {
            g_autofree char *whose = g_strjoin(" ", kind, name, NULL);
            add(facets, "password of", whose, CAUSE_ACCOUNTS, NULL, json_string_at(account, "passwordHash"));
        }
        JSON_FOREACH (key, json_at(account, "sshAuthorizedKeys")) {
            g_autofree char *digest = digest_of_text(json_as_string(key) ?: "", 12);
            g_autofree char *which = g_strconcat(digest, " of ", name, NULL);
            add(facets, "SSH key", which, CAUSE_ACCOUNTS, json_as_string(key), NULL);
        }
    }
}

static void add_system(Facets *facets)
{
    const Config *config = facets->config;
    ARRAY_FOREACH (const char, argument, config->kernel_arguments) {
        /* Names go into pull requests and a pool's annotation. Two arguments can then share one. */
        g_autofree char *shown = masking_hide_values(argument);
        g_autofree char *name = g_strconcat("kernel argument ", shown, NULL);
        const Facet *namesake = str_equal(shown, argument) ? NULL : table_get(facets->by_name, name);
        g_autofree char *hidden = g_strconcat(argument, namesake ? namesake->digest : NULL, NULL);
        add(facets, name, NULL, CAUSE_BOOT, NULL, hidden);
    }
    JSON_FOREACH (extension, config->extensions)
        add(facets, "extension", json_as_string(extension), CAUSE_BOOT, NULL, NULL);
    if (config->kernel_type)
        add(facets, "kernelType", NULL, CAUSE_BOOT, config->kernel_type, NULL);
    if (config->os_image)
        add(facets, "osImageURL", NULL, CAUSE_BOOT, config->os_image, NULL);
    if (config->extensions_image && (json_length(config->extensions) || config->kernel_type))
        add(facets, "baseOSExtensionsContainerImage", NULL, CAUSE_BOOT, config->extensions_image, NULL);
    if (config->fips)
        add(facets, "fips", NULL, CAUSE_BOOT, NULL, NULL);
}

static void add_software(Facets *facets, const Software *software)
{
    ARRAY_FOREACH (const SoftwarePackage, package, software->packages) {
        g_autofree char *cause = g_strconcat(CAUSE_PACKAGE, package->name, NULL);
        const char *state = package->absent ? "absent" : package->version ?: "any version";
        add(facets, "package", package->name, cause, state, NULL)->is_absent = package->absent;
    }
    if (software->kernel)
        add(facets, "kernel", NULL, CAUSE_KERNEL, software->kernel, NULL);
    g_autofree char *excluded = text_join(software->excluded, " ");
    g_autofree char *upgrade =
        g_strdup_printf("revision: %s\n%s%s", software->revision ?: "", *excluded ? "exclude: " : "", excluded);
    if (software->revision)
        add(facets, "upgrade", NULL, CAUSE_UPGRADE, upgrade, NULL);
}

Facets *facets_new(Json *spec, GError **error)
{
    g_autoptr(Facets) facets = g_new(Facets, 1);
    g_autoptr(Json) own = json_copy(spec);
    *facets = (Facets){.by_name = table_new(facet_free), .blanks = blanks_find(own, error)};
    ARRAY_FOREACH (Blank, blank, facets->blanks) {
        if (!blank->secret)
            continue;
        add(facets, "Secret's value for", blank->path, blank->path, NULL, blank->version)->is_secret_value = true;
        blank_set_version(blank, NULL);
    }
    facets->config = facets->blanks ? config_new(own, error) : NULL;
    if (!facets->config)
        return NULL;

    facets->parts = config_parts(facets->config);
    ARRAY_FOREACH (const ConfigEntry, entry, facets->config->entries)
        add(facets, entry->path, NULL, entry->path, NULL, json_string_at(facets->parts, entry->path))->entry = entry;
    ARRAY_FOREACH (const Blank, blank, facets->blanks) {
        Facet *facet = table_get(facets->by_name, blank->path);
        if (facet)
            facet->blank = blank;
    }
    add_units(facets);
    add_accounts(facets, "user", facets->config->users);
    add_accounts(facets, "group", facets->config->groups);
    add_system(facets);
    if (facets->config->software)
        add_software(facets, facets->config->software);
    return g_steal_pointer(&facets);
}

GPtrArray *facets_compare(const Facets *a, const Facets *b)
{
    GPtrArray *names = g_ptr_array_new();
    MAP_FOREACH (const Facet, name, facet, a->by_name) {
        const Facet *other = table_get(b->by_name, name);
        if (!other || !str_equal(other->digest, facet->digest))
            g_ptr_array_add(names, (char *)name);
    }
    MAP_FOREACH (const Facet, name, facet, b->by_name)
        if (!table_get(a->by_name, name))
            g_ptr_array_add(names, (char *)name);
    g_ptr_array_sort(names, compare_strings);
    return names;
}
