/* SPDX-License-Identifier: Apache-2.0 */
#include "common/kube/manifest_files.h"

#include <fcntl.h>
#include <sys/stat.h>

#include "common/util/io.h"
#include "common/util/log.h"
#include "common/util/yaml.h"

enum {
    DEPTH_LIMIT = 32,
    ENTRY_LIMIT = 200000,
    FILE_LIMIT = 20000
};
#define SIZE_LIMIT (256 * MIB)

typedef struct {
    ManifestFiles *found;
    GHashTable *seen; /* these five are sets of identities */
    GHashTable *patches;
    GHashTable *data;
    GHashTable *resources;
    GHashTable *listed; /* the resources of the kustomizations that are themselves in use */
    bool is_unlisted;   /* of what is being read now */
    size_t entries;
    size_t bytes;
} Walk;

static void file_free(ManifestFile *file)
{
    g_free(file->path);
    g_free(file);
}

static void kustomization_free(Kustomization *kustomization)
{
    g_free(kustomization->path);
    json_free(kustomization->document);
    g_free(kustomization);
}

void manifest_files_free(ManifestFiles *found)
{
    if (!found)
        return;
    g_ptr_array_unref(found->files);
    g_ptr_array_unref(found->kustomizations);
    g_ptr_array_unref(found->hidden);
    g_free(found);
}

/* The same for all names of one file. */
static char *identity_of(const char *path)
{
    g_autofree char *real = realpath(path, NULL);
    return g_strdup(real ?: path);
}

static char *path_beside(const char *file, const char *name)
{
    g_autofree char *directory = g_path_get_dirname(file);
    return g_path_is_absolute(name) ? g_strdup(name) : g_build_filename(directory, name, NULL);
}

static bool is_kustomization(const char *path)
{
    g_autofree char *name = g_path_get_basename(path);
    return g_strv_contains(STRV("kustomization.yaml", "kustomization.yml", "Kustomization"), name);
}

static bool is_manifest(const char *path)
{
    return g_regex_match_simple("\\.(ya?ml|json)$", path, G_REGEX_CASELESS | G_REGEX_RAW, 0) || is_kustomization(path);
}

/* Each of ENTRIES is a path, KEY=PATH, or a mapping with a path. */
static void mark(GHashTable *set, const char *kustomization, Json *entries)
{
    JSON_FOREACH (entry, entries) {
        const char *name = json_as_string(entry) ?: json_string_at(entry, "path");
        g_autofree char *path =
            name ? path_beside(kustomization, strchr(name, '=') ? strchr(name, '=') + 1 : name) : NULL;
        if (path)
            g_hash_table_add(set, identity_of(path));
    }
}

static bool add_path(Walk *walk, const char *path, bool is_named, unsigned depth, GError **error);

static bool is_remote(const char *resource)
{
    return g_regex_match_simple("://|^git@|^git::|^[a-z0-9-]+(\\.[a-z0-9-]+)+/", resource, G_REGEX_RAW, 0);
}

static bool add_kustomization(Walk *walk, const char *path, unsigned depth, GError **error)
{
    g_autoptr(Json) documents = yaml_load(path, error);
    JSON_FOREACH (document, documents) {
        Kustomization kustomization = {g_strdup(path), json_ref(document)};
        g_ptr_array_add(walk->found->kustomizations, g_memdup(&kustomization, sizeof kustomization));
        STRV_FOREACH (key, STRV("patches", "patchesStrategicMerge", "patchesJson6902"))
            mark(walk->patches, path, json_at(document, key));
        STRV_FOREACH (key, STRV("replacements", "configurations", "transformers", "generators", "crds"))
            mark(walk->data, path, json_at(document, key));
        STRV_FOREACH (key, STRV("configMapGenerator", "secretGenerator"))
            JSON_FOREACH (generator, json_at(document, key))
                mark(walk->data, path, json_at(generator, "files"));
        STRV_FOREACH (key, STRV("resources", "bases", "components")) {
            mark(walk->resources, path, json_at(document, key));
            mark(walk->listed, path, walk->is_unlisted ? NULL : json_at(document, key));
            g_autoptr(GPtrArray) resources = json_to_strings(json_at(document, key));
            ARRAY_FOREACH (const char, resource, resources) {
                g_autofree char *local = path_beside(path, resource);
                if (access(local, F_OK) < 0 && is_remote(resource))
                    log_warning("%s names a remote resource, which is not read.", path);
                else if (!add_path(walk, local, false, depth + 1, error))
                    return fail_prefix(error, "%s: ", path);
            }
        }
    }
    return documents != NULL;
}

/* Through such a link, a directory would hold itself and all that lies around it. */
static bool leads_above(const char *path, const char *directory)
{
    g_autofree char *target = identity_of(path);
    g_autofree char *here = identity_of(directory);
    return str_equal(target, "/") || (g_str_has_prefix(here, target) && here[strlen(target)] == '/');
}

static bool add_entry(Walk *walk, const char *directory, const char *name, unsigned depth, GError **error)
{
    g_autofree char *path = g_build_filename(directory, name, NULL);
    struct stat status;
    if (++walk->entries > ENTRY_LIMIT)
        return fail(error, ERROR_LIMIT_EXCEEDED, "%s: the directories have more than %d entries", path, ENTRY_LIMIT);
    if (stat(path, &status) < 0) {
        if (is_manifest(name) || (errno != ENOENT && errno != ELOOP))
            return fail_errno(error, "cannot open %s", path);
        log_warning("%s is a link that leads nowhere, and is passed over.", path);
        return true;
    }
    if (S_ISDIR(status.st_mode) ? leads_above(path, directory) : !is_manifest(name))
        return true;
    /* A pipe would never end. */
    if (!S_ISDIR(status.st_mode) && !S_ISREG(status.st_mode))
        return fail(error, ERROR_INVALID_MANIFEST, "%s is not a regular file", path);
    return add_path(walk, path, false, depth + 1, error);
}

/* A ConfigMap's volume has its files a second time, below a name with two dots. */
static void note_hidden(Walk *walk, const char *directory, const char *name)
{
    g_autofree char *path = g_build_filename(directory, name, NULL);
    struct stat status;
    if (name[1] != '.' && !str_equal(name, ".git") && lstat(path, &status) == 0 &&
        (S_ISDIR(status.st_mode) || (S_ISREG(status.st_mode) && is_manifest(name))))
        g_ptr_array_add(walk->found->hidden, g_steal_pointer(&path));
}

static bool add_directory(Walk *walk, const char *path, unsigned depth, GError **error)
{
    auto_fd directory = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (directory < 0)
        return fail_errno(error, "cannot open %s", path);
    g_autoptr(GPtrArray) names = io_list(directory, path, error);
    /* A kustomization goes first, so that whatever is found after it is what it leaves out. */
    bool was_unlisted = walk->is_unlisted;
    ARRAY_FOREACH (const char, name, names) {
        if (is_kustomization(name) && !add_entry(walk, path, name, depth, error))
            return false;
        walk->is_unlisted |= is_kustomization(name);
    }
    ARRAY_FOREACH (const char, name, names)
        if (name[0] == '.')
            note_hidden(walk, path, name);
        else if (!add_entry(walk, path, name, depth, error))
            return false;
    walk->is_unlisted = was_unlisted;
    return names != NULL;
}

static bool add_path(Walk *walk, const char *path, bool is_named, unsigned depth, GError **error)
{
    struct stat status = {0};
    if (!str_equal(path, "-") && stat(path, &status) < 0)
        return fail_errno(error, "cannot open %s", path);
    if (!g_hash_table_add(walk->seen, identity_of(path)))
        return true;
    if (depth > DEPTH_LIMIT)
        return fail(error, ERROR_LIMIT_EXCEEDED, "%s is more than %d directories deep", path, DEPTH_LIMIT);
    if (S_ISDIR(status.st_mode))
        return add_directory(walk, path, depth, error);

    walk->bytes += is_named ? 0 : (size_t)status.st_size;
    if (walk->found->files->len >= FILE_LIMIT || walk->bytes > SIZE_LIMIT)
        return fail(error, ERROR_LIMIT_EXCEEDED, "%s: there are more than %d files, or %zu MiB in all", path,
                    FILE_LIMIT, SIZE_LIMIT / MIB);
    if (is_kustomization(path))
        return add_kustomization(walk, path, depth, error);
    ManifestFile file = {g_strdup(path), is_named, walk->is_unlisted};
    g_ptr_array_add(walk->found->files, g_memdup(&file, sizeof file));
    return true;
}

ManifestFiles *manifest_files_find(const char *const *paths, GError **error)
{
    g_autoptr(ManifestFiles) found = g_new(ManifestFiles, 1);
    *found = (ManifestFiles){array_new(file_free), array_new(kustomization_free), array_new(g_free)};
    g_autoptr(GHashTable) seen = table_new(NULL), patches = table_new(NULL), data = table_new(NULL),
                          resources = table_new(NULL), listed = table_new(NULL);
    Walk walk = {found, seen, patches, data, resources, listed};
    STRV_FOREACH (path, paths)
        if (!add_path(&walk, path, true, 0, error))
            return NULL;
    ARRAY_FOREACH (ManifestFile, file, found->files) {
        g_autofree char *identity = identity_of(file->path);
        file->is_unlisted &= !g_hash_table_contains(listed, identity);
        file->is_patch = g_hash_table_contains(patches, identity);
        file->is_data = g_hash_table_contains(data, identity) && !g_hash_table_contains(resources, identity);
    }
    return g_steal_pointer(&found);
}
