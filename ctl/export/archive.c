/* SPDX-License-Identifier: Apache-2.0 */
#include "ctl/export/archive.h"

#include <fcntl.h>
#include <sys/stat.h>

#include "common/util/io.h"
#include "common/util/text.h"

#define HEADER_KIND "Export"

const Resource *const ARCHIVE_KINDS[] = {&RESOURCE_SECRET, &RESOURCE_CONFIG_MAP,      &RESOURCE_NODE_MAINTENANCE,
                                         &RESOURCE_NODE,   &RESOURCE_MACHINE_CONFIG,  &RESOURCE_HOST_CONFIG,
                                         &RESOURCE_BFB,    &RESOURCE_DPU_FLAVOR,      &RESOURCE_DPU_DEVICE,
                                         &RESOURCE_DPU,    &RESOURCE_DPU_MAINTENANCE, &RESOURCE_POLICY,
                                         &RESOURCE_POOL,   &RESOURCE_DPU_SET,         NULL};

Archive *archive_new(const char *namespace)
{
    Archive *archive = g_new(Archive, 1);
    *archive = (Archive){g_strdup(namespace), text_random_token(), array_new(g_free), g_ptr_array_new()};
    return archive;
}

void archive_free(Archive *archive)
{
    if (!archive)
        return;
    g_free(archive->namespace);
    g_free(archive->id);
    g_ptr_array_unref(archive->objects);
    g_ptr_array_unref(archive->kinds);
    g_free(archive);
}

void archive_add(Archive *archive, const Resource *kind, Json *object)
{
    g_ptr_array_add(archive->objects, g_strdup(json_format(object)));
    g_ptr_array_add(archive->kinds, (Resource *)kind);
}

bool archive_save(const Archive *archive, const char *path, GError **error)
{
    g_autoptr(Json) header =
        json_of("apiVersion", json_text(RESOURCE_POLICY.api_version), "kind", json_text(HEADER_KIND), "format",
                json_number(ARCHIVE_FORMAT), "id", json_text(archive->id), "namespace", json_text(archive->namespace),
                "time", json_text_take(text_format_time(g_get_real_time(), false)));
    g_autoptr(GString) text = g_string_new(json_format(header));
    ARRAY_FOREACH (const char, object, archive->objects)
        g_string_append(g_string_append_c(text, '\n'), object);
    g_string_append_printf(text, "\n{\"objects\":%u}\n", archive->objects->len);
    if (str_equal(path, "-"))
        return io_write(STDOUT_FILENO, text->str, text->len, "the output", error);

    /* GLib would keep the mode of a file that is there, and would replace a device. */
    struct stat status;
    if (lstat(path, &status) == 0 && !S_ISREG(status.st_mode))
        return fail(error, ERROR_PATH_CONFLICT, "%s is not a regular file; for standard output, say -", path);
    if (chmod(path, 0600) < 0 && errno != ENOENT)
        return fail_errno(error, "cannot make %s private", path);
    return g_file_set_contents_full(path, text->str, (gssize)text->len,
                                    G_FILE_SET_CONTENTS_CONSISTENT | G_FILE_SET_CONTENTS_DURABLE, 0600, error);
}

static bool read_header(Archive *archive, Json *header, GError **error)
{
    if (!str_equal(json_string_at(header, "kind"), HEADER_KIND) ||
        !text_is_object_name(json_string_at(header, "namespace")) || !json_string_at(header, "id"))
        return fail(error, ERROR_INVALID_MANIFEST, "refitctl export has not written this");
    if (json_int_at(header, "format") != ARCHIVE_FORMAT)
        return fail(error, ERROR_INVALID_MANIFEST, "its format is %s, and this release reads format %d",
                    json_format(json_at(header, "format")), ARCHIVE_FORMAT);
    str_take(&archive->namespace, json_strdup_at(header, "namespace"));
    str_take(&archive->id, json_strdup_at(header, "id"));
    return true;
}

static bool read_object(Archive *archive, Json *object, GError **error)
{
    const Resource *const *kind = ARCHIVE_KINDS;
    while (*kind && !str_equal((*kind)->kind, json_string_at(object, "kind")))
        kind++;
    if (!*kind || !resource_name(object))
        return fail(error, ERROR_INVALID_MANIFEST, "it is not one of Refit's objects");
    STRV_FOREACH (part, STRV("labels", "annotations", "spec", "status", "data")) {
        Json *value =
            json_at(g_strv_contains(STRV("labels", "annotations"), part) ? json_at(object, "metadata") : object, part);
        if (value && !json_is_object(value))
            return fail(error, ERROR_INVALID_MANIFEST, "%s %s: %s must be a mapping", (*kind)->kind,
                        resource_name(object), part);
    }
    archive_add(archive, *kind, object);
    return true;
}

static Archive *parse(GBytes *content, GError **error)
{
    g_autoptr(Archive) archive = archive_new(NULL);
    g_autoptr(GPtrArray) lines = text_lines(content);
    int64_t count = -1;
    ARRAY_FOREACH (char, line, lines) {
        const char *text = g_strstrip(text_skip_mark(line));
        g_autoptr(Json) json = json_parse(text, NULL);
        if (!*text || *text == '#')
            continue;
        if (archive->namespace && json_at(json, "objects"))
            count = json_int_at(json, "objects");
        else if (!(archive->namespace ? read_object : read_header)(archive, json, error))
            return fail_prefix_null(error, "line %zu: ", line_index + 1);
    }
    return count == archive->objects->len
               ? g_steal_pointer(&archive)
               : fail_null(error, ERROR_INVALID_MANIFEST,
                           "it is not whole: its last line does not count its %u objects", archive->objects->len);
}

Archive *archive_load(const char *path, GError **error)
{
    auto_fd fd = str_equal(path, "-") ? dup(STDIN_FILENO) : open(path, O_RDONLY | O_CLOEXEC);
    g_autoptr(GBytes) content = fd < 0 ? fail_errno_null(error, "cannot open %s", path) : io_read(fd, GIB, path, error);
    return !content ? NULL : parse(content, error) ?: fail_prefix_null(error, "%s: ", path);
}
