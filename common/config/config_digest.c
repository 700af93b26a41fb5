/* SPDX-License-Identifier: Apache-2.0 */
/* A change to what is digested here renames every rendered config, and needs a new version prefix. */
#include "common/config/config.h"
#include "common/util/digest.h"
#include "common/util/parallel.h"
#include "common/util/text.h"

#define PRIVATE_SUFFIX "-private"

static char *digest_entry(const ConfigEntry *entry)
{
    g_autoptr(Digest) digest = digest_new(EVP_sha256());
    g_autofree char *facts = g_strdup_printf("%d %d %jd %jd %d %d", entry->kind, entry->mode, (intmax_t)entry->user.id,
                                             (intmax_t)entry->group.id, entry->overwrite, entry->keeps_content);
    digest_add_text(digest, facts);
    digest_add_text(digest, entry->user.name);
    digest_add_text(digest, entry->group.name);
    digest_add_text(digest, entry->target);
    ARRAY_FOREACH (const Source, source, entry->sources) {
        digest_add_text(digest, source->content ? "inline" : source->gzip ? "remote gzip" : "remote");
        if (source->content) {
            digest_add_field(digest, g_bytes_get_data(source->content, NULL), g_bytes_get_size(source->content));
            continue;
        }
        digest_add_text(digest, source->url);
        digest_add_text(digest, source->hash);
        ARRAY_FOREACH (const char, text, source->headers)
            digest_add_text(digest, text);
    }
    return digest_finish(digest);
}

typedef struct {
    const GPtrArray *entries;
    char **digests;
} EntryDigests;

static bool digest_entry_at(size_t index, void *userdata, GError **error)
{
    const EntryDigests *all = userdata;
    all->digests[index] = digest_entry(all->entries->pdata[index]);
    return true;
}

static void add_entries(Json *parts, const GPtrArray *entries)
{
    g_autofree char **digests = g_new(char *, entries->len);
    IGNORE_RESULT(parallel_run(entries->len, parallel_threads_for(entries->len), digest_entry_at,
                               &(EntryDigests){entries, digests}, NULL));
    ARRAY_FOREACH (const ConfigEntry, entry, entries)
        json_set(parts, entry->path, json_text_take(digests[entry_index]));
}

static Json *by_name(Json *list)
{
    Json *map = json_map();
    JSON_FOREACH (item, list)
        json_set(map, json_string_at(item, "name"), json_ref(item));
    return map;
}

/* PART is taken. */
static void add_part(Json *parts, const char *name, Json *part)
{
    g_autoptr(Json) owned = part;
    json_set(parts, name, json_text_take(digest_of_json(owned, SHA256_DIGITS)));
}

static void add_software(Json *parts, const Software *software)
{
    ARRAY_FOREACH (const SoftwarePackage, package, software->packages) {
        g_autofree char *name = g_strconcat(CAUSE_PACKAGE, package->name, NULL);
        add_part(parts, name, json_of("version", json_text(package->version), "absent", json_flag(package->absent)));
    }
    if (software->kernel)
        add_part(parts, CAUSE_KERNEL, json_text(software->kernel));
    if (software->revision)
        add_part(parts, CAUSE_UPGRADE,
                 json_of("revision", json_text(software->revision), "exclude", json_from_strings(software->excluded)));
}

Json *config_parts(const Config *config)
{
    Json *parts = json_map();
    add_entries(parts, config->entries);
    JSON_FOREACH (unit, config->units) {
        g_autofree char *name = g_strconcat(CAUSE_UNIT, json_string_at(unit, "name"), NULL);
        add_part(parts, name, json_ref(unit));
    }
    add_part(parts, CAUSE_ACCOUNTS, json_of("users", by_name(config->users), "groups", by_name(config->groups)));
    bool has_layers = json_length(config->extensions) || config->kernel_type;
    add_part(parts, CAUSE_BOOT,
             json_of("kernelArguments", json_from_strings(config->kernel_arguments), "extensions",
                     json_ref(config->extensions), "kernelType", json_text(config->kernel_type), "osImage",
                     json_text(config->os_image), "extensionsImage",
                     json_text(has_layers ? config->extensions_image : NULL), "fips", json_flag(config->fips)));
    if (config->software)
        add_software(parts, config->software);
    return parts;
}

char *config_digest(const Config *config)
{
    bool has_other_parts = config->refusals->len || config->install_only;
    g_autoptr(Json) whole = json_of("parts", config_parts(config), "authorities",
                                    config->authorities ? json_text_take(text_from_bytes(config->authorities)) : NULL,
                                    "refused", has_other_parts ? json_ref(config->spec) : NULL);
    g_autofree char *hex = digest_of_json(whole, SHA256_DIGITS);
    return g_strconcat("v1-", hex, config->secret ? PRIVATE_SUFFIX : NULL, NULL);
}

bool config_digest_is_private(const char *digest)
{
    return digest && g_str_has_suffix(digest, PRIVATE_SUFFIX);
}
