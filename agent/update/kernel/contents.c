/* SPDX-License-Identifier: Apache-2.0 */
#include "agent/update/kernel/contents.h"

#include "agent/update/packages/apt.h"
#include "agent/update/store/store.h"

static const RecordField contents_fields[] = {
    RECORD_FIELD(Contents, images, "images", STRINGS, .always = true),
    RECORD_FIELD(Contents, modules, "modules", STRINGS),
    RECORD_FIELD(Contents, headers, "headers", STRINGS),
    RECORD_FIELD(Contents, sources, "sources", STRINGS),
    RECORD_FIELD(Contents, dkms, "dkms", STRINGS),
    {0},
};
static const RecordType CONTENTS_RECORD = {sizeof(Contents), contents_fields};

/* These names reach shell scripts, so nothing else counts as one. */
#define WORD "([[:alnum:]][[:alnum:]._+~-]*)"

static bool is_deb(const Packager *packager)
{
    return packager->manager == &PACKAGES_APT;
}

static void collect(GPtrArray *found, const char *pattern, const char *text)
{
    g_autoptr(GRegex) regex = g_regex_new(pattern, G_REGEX_RAW | G_REGEX_MULTILINE | G_REGEX_OPTIMIZE, 0, NULL);
    g_autoptr(GMatchInfo) match = NULL;
    for (g_regex_match(regex, text, 0, &match); g_match_info_matches(match); g_match_info_next(match, NULL)) {
        g_autofree char *word = g_match_info_fetch(match, 1);
        if (!array_has_string(found, word))
            g_ptr_array_add(found, g_steal_pointer(&word));
    }
}

static Contents *parse_listing(const GPtrArray *files)
{
    g_autoptr(GString) paths = g_string_new(NULL);
    ARRAY_FOREACH (const PackageFile, file, files)
        g_string_append_printf(paths, "%s\n", file->path);
    const char *listing = paths->str;
    Contents *contents = record_new(&CONTENTS_RECORD);
    collect(contents->images, "^/boot/vmlinuz-" WORD "$", listing);
    collect(contents->images, "^(?:/usr)?/lib/modules/" WORD "/vmlinuz$", listing);
    collect(contents->modules, "^(?:/usr)?/lib/modules/" WORD "/kernel/.", listing);
    collect(contents->headers, "^/usr/src/(?:linux-headers-|kernels/)" WORD "/", listing);
    collect(contents->sources, "^/usr/src/(?!linux-headers-|kernels/)" WORD "/.", listing);
    collect(contents->dkms, "^/usr/src/" WORD "/dkms[.]conf$", listing);
    return contents;
}

static const char *without_epoch(const char *version)
{
    return strchr(version, ':') ? strchr(version, ':') + 1 : version;
}

char *contents_guess_release(const Packager *packager, const PackageChange *change)
{
    g_autoptr(GPtrArray) found = array_new(g_free);
    if (is_deb(packager)) {
        collect(found, "^linux-image-(?:unsigned-)?(?!.*-dbg(?:sym)?$)(\\d+[.]\\d+[.]\\d.*?)(?:-unsigned)?$",
                change->name);
        return g_strdup(array_element(found, 0));
    }
    collect(found, "^kernel(|-rt|-64k|-rt-64k|-uek)-core$", change->name);
    const char *variant = array_element(found, 0);
    return variant ? g_strconcat(without_epoch(change->to), *variant ? "+" : NULL, variant + (*variant != 0), NULL)
                   : NULL;
}

void contents_wish_headers(const Packager *packager, const PackageSet *set, const PackageChange *change,
                           GPtrArray *wishes)
{
    g_autofree char *release = contents_guess_release(packager, change);
    g_autofree char *name =
        is_deb(packager) ? g_strconcat("linux-headers-", release, NULL)
                         : g_strdup_printf("%.*sdevel", (int)(strlen(change->name) - strlen("core")), change->name);
    if (!package_set_find(set, name))
        package_wishes_add(wishes, name, is_deb(packager) ? NULL : change->to, NULL);
}

Contents *contents_of_change(const Packager *packager, const PackageChange *change, bool may_store, GError **error)
{
    if (!change->new_file) {
        Contents *guess = record_new(&CONTENTS_RECORD);
        g_autofree char *release = contents_guess_release(packager, change);
        array_add_strv(guess->images, STRV(release));
        return guess;
    }

    /* Listing a deb means unpacking all of it, which must not happen again during the drain. */
    g_autofree char *key = g_strconcat(change->name, " ", change->to, " ", change->new_file, NULL);
    g_autofree char *name = g_compute_checksum_for_string(G_CHECKSUM_SHA256, key, -1);
    g_autoptr(Json) json = NULL;
    if (store_read(packager->host->root, STORE_KERNEL, name, &json, NULL) && json)
        return record_from_json(&CONTENTS_RECORD, json, ERROR_JOURNAL_DAMAGED, error);

    g_autoptr(GPtrArray) files = packager->manager->list_files(packager, change->new_file, NULL, error);
    if (!files)
        return NULL;
    g_autoptr(Contents) contents = parse_listing(files);
    json = record_to_json(&CONTENTS_RECORD, contents);
    return !may_store || store_write(packager->host->root, STORE_KERNEL, name, json, NULL, error)
               ? g_steal_pointer(&contents)
               : NULL;
}

Contents *contents_of_installed(const Packager *packager, const char *name, const char *version, GError **error)
{
    g_autoptr(GPtrArray) names = array_new(g_free);
    g_ptr_array_add(names, g_strconcat(name, version && !is_deb(packager) ? "-" : NULL, version, NULL));
    g_autoptr(GPtrArray) files = packager->manager->list_files(packager, NULL, names, error);
    return files ? parse_listing(files) : NULL;
}

/* For tools that only unpack. They take no root, so they get the paths that this process sees. */
static bool run_on_file(const Packager *packager, const char *const *argv, const char *file, const char *directory,
                        char **ret_output, GError **error)
{
    g_autoptr(GPtrArray) paths = array_new(g_free);
    STRV_FOREACH (path, STRV(file, directory)) {
        char *outer = root_outer_path(packager->host->root, path);
        if (!outer)
            return fail(error, ERROR_IO, "%s is missing", path);
        g_ptr_array_add(paths, outer);
    }
    return packager_run_command(packager, (Command){.argv = argv, .harmless = true}, paths, ret_output, error);
}

static bool ask_for_needs(const Packager *packager, const char *name, const char *file, char **ret_output,
                          GError **error)
{
    const char *format = "--showformat=${Pre-Depends},${Depends}";
    if (is_deb(packager))
        return file ? run_on_file(packager, STRV("dpkg-deb", "--show", format), file, NULL, ret_output, error)
                    : packager_run(packager, STRV("dpkg-query", "--show", format, name), NULL, ret_output, error);
    g_autofree char *path = file ? packager_path(packager, file) : NULL;
    return packager_run(packager, STRV("rpm", "--query", "--requires", file ? "--package" : name, path), NULL,
                        ret_output, error);
}

GPtrArray *contents_list_needs(const Packager *packager, const char *name, const char *file, GError **error)
{
    g_autofree char *output = NULL;
    if (!ask_for_needs(packager, name, file, &output, error))
        return NULL;
    GPtrArray *names = array_new(g_free);
    /* An rpm asks for kernel-core as kernel-core-uname-r. */
    collect(names, "(?:^|[,|]) *([[:alnum:]][[:alnum:]._+~-]*?)(?:-uname-r)?(?![[:alnum:]._+~-])", output);
    return names;
}

bool contents_extract(const Packager *packager, const char *file, const char *directory, GError **error)
{
    return run_on_file(packager,
                       is_deb(packager) ? STRV("dpkg-deb", "--extract")
                                        : STRV("sh", "-c", "rpm2archive - <\"$0\" | tar -x -z -C \"$1\""),
                       file, directory, NULL, error);
}
