/* SPDX-License-Identifier: Apache-2.0 */
#include "ctl/forecast/facet_diff.h"

#include "common/util/download.h"
#include "common/util/text.h"
#include "coordinator/render/masking.h"
#include "ctl/output/text_diff.h"

enum {
    CONTEXT_LINES = 2
};

/* Paths that usually hold secrets, even where a config gives them a mode that every user may read. */
#define PRIVATE_PATHS                                                                                                  \
    "^/root/|/\\.(ssh|docker|kube|aws)/|/private/|^/etc/g?shadow|\\.(key|keytab|keyring|token|netrc|pgpass)$|/"        \
    "(config|auth)\\.json$|kubeconfig|"                                                                                \
    "secret|credential|^/etc/refit/agent\\.conf$"

GBytes *facet_content(const Facet *facet)
{
    if (!facet || !facet->entry || facet->blank)
        return text_to_bytes(!facet ? "" : (facet->blank ? facet->blank->template : facet->text) ?: "");
    GByteArray *content = g_byte_array_new();
    ARRAY_FOREACH (const Source, source, facet->entry->sources)
        if (source->content)
            g_byte_array_append(content, g_bytes_get_data(source->content, NULL),
                                (unsigned)g_bytes_get_size(source->content));
    return g_byte_array_free_to_bytes(content);
}

static void describe_owner(GString *text, const char *kind, ConfigOwner owner)
{
    if (owner.name)
        g_string_append_printf(text, "(%s %s)\n", kind, owner.name);
    else if (owner.id >= 0)
        g_string_append_printf(text, "(%s %jd)\n", kind, (intmax_t)owner.id);
}

/* All that an entry says except its content. */
static GBytes *describe_entry(const Facet *facet)
{
    GString *text = g_string_new(NULL);
    const ConfigEntry *entry = facet ? facet->entry : NULL;
    if (!entry)
        return g_string_free_to_bytes(text);
    if (entry->kind == CONFIG_SYMLINK || entry->kind == CONFIG_HARD_LINK)
        g_string_append_printf(text, "(%s link to %s)\n", entry->kind == CONFIG_SYMLINK ? "symbolic" : "hard",
                               entry->target);
    else if (entry->kind != CONFIG_FILE)
        g_string_append(text, entry->kind == CONFIG_ABSENT ? "(absent)\n" : "(directory)\n");
    if (entry->mode >= 0)
        g_string_append_printf(text, "(mode %04o)\n", (unsigned)entry->mode);
    describe_owner(text, "owner", entry->user);
    describe_owner(text, "group", entry->group);
    if (entry->seed)
        g_string_append(text, "(not overwritten)\n");
    if (entry->kind == CONFIG_FILE && entry->keeps_content)
        g_string_append(text, "(keeps what the host has in it)\n");
    if (facet->blank && facet->blank->secret)
        g_string_append_printf(text, "(key %s of Secret %s)\n", facet->blank->key, facet->blank->secret);
    ARRAY_FOREACH (const Source, source, facet->blank ? NULL : entry->sources) {
        g_autofree char *url = source->content ? NULL : download_public_url(source->url);
        if (url)
            g_string_append_printf(text, "(from %s, %s)\n", url, source->hash ?: "with no digest");
    }
    return g_string_free_to_bytes(text);
}

static bool is_below_private_directory(const Facets *facets, const char *path)
{
    for (g_autofree char *above = g_path_get_dirname(path); above[1]; str_take(&above, g_path_get_dirname(above))) {
        const Facet *directory = table_get(facets->by_name, above);
        if (directory && directory->entry->kind == CONFIG_DIRECTORY && directory->entry->mode >= 0 &&
            !(directory->entry->mode & 01))
            return true;
    }
    return false;
}

static const char *reason_to_hide(const Facets *facets, const char *name, GBytes *content)
{
    const Facet *facet = table_get(facets->by_name, name);
    const ConfigEntry *entry = facet ? facet->entry : NULL;
    if (facet && (facet->is_secret_value || (facet->blank && facet->blank->secret)))
        return "from a Secret";
    if (name[0] == '/' && is_below_private_directory(facets, name))
        return "not world-readable";
    if (entry && entry->kind == CONFIG_FILE && (entry->mode >= 0 ? !(entry->mode & 04) : entry->keeps_content))
        return entry->mode >= 0 ? "not world-readable" : "the file may not be world-readable";
    return masking_needs_whole(content) ||
                   (entry && g_regex_match_simple(PRIVATE_PATHS, name, G_REGEX_CASELESS | G_REGEX_RAW, 0))
               ? "it may be a secret"
               : NULL;
}

void facet_diff(GPtrArray *lines, const char *name, const Facets *from, const Facets *to)
{
    const Facet *before = table_get(from->by_name, name);
    const Facet *after = table_get(to->by_name, name);
    g_autoptr(GBytes) old_entry = describe_entry(before), new_entry = describe_entry(after);
    g_autoptr(GBytes) old_content = facet_content(before), new_content = facet_content(after);
    text_diff(lines, old_entry, new_entry, 0);

    const char *reason = reason_to_hide(from, name, old_content) ?: reason_to_hide(to, name, new_content);
    unsigned first = lines->len;
    if (!reason)
        text_diff(lines, old_content, new_content, CONTEXT_LINES);
    else if (!lines->len || !g_bytes_equal(old_content, new_content))
        g_ptr_array_add(lines, g_strdup_printf("(content hidden: %s)", reason));
    for (unsigned i = first; !reason && i < lines->len; i++)
        str_take((char **)&lines->pdata[i], masking_hide_values(lines->pdata[i]));
}
