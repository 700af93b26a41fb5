/* SPDX-License-Identifier: Apache-2.0 */
/* Small formats of text, each with what must hold for it. */
#include "agent/update/files/lines.h"

#include "agent/update/boot/kernels.h"
#include "agent/update/files/fragments.h"
#include "agent/update/files/key_line.h"
#include "agent/update/host/sysctl.h"
#include "agent/update/plan/sysctl_config.h"
#include "common/config/unit_file.h"
#include "common/kube/selector_text.h"
#include "common/kube/version.h"
#include "common/protocol/versions.h"
#include "common/util/text.h"
#include "tests/fuzz/fuzz.h"

/* A selector that is written out reads back the same. */
static bool check_selector(const char *a, const char *b, const char *c)
{
    GError *error = NULL;
    g_autoptr(Json) selector = selector_parse(a, "selector", &error);
    if (!fuzz_check(selector, &error))
        return false;
    g_autofree char *text = selector_to_text(selector);
    g_autoptr(Json) again = selector_parse(text, "selector", NULL);
    g_assert(json_object_equal(selector, again) || strlen(text) > 4 * KIB);
    return true;
}

/* "Newer" is a strict weak order, so that the newest kernel does not depend on the order of a directory. */
static bool check_kernels(const char *a, const char *b, const char *c)
{
    g_assert(!kernels_is_newer(a, b) || !kernels_is_newer(b, a));
    g_assert(!kernels_is_newer(a, c) || kernels_is_newer(a, b) || kernels_is_newer(b, c));
    g_assert(kernels_are_alike(a, a) && kernels_are_alike(a, b) == kernels_are_alike(b, a));
    return kernels_is_newer(a, b);
}

static bool check_versions(const char *a, const char *b, const char *c)
{
    GError *error = NULL;
    g_autofree char *kubelet = kubernetes_version_find(a);
    g_autoptr(Json) server = json_of("gitVersion", json_text(b), "emulationMinor", json_text(c));
    bool supported = kubelet && fuzz_check(kubernetes_version_check_kubelet(kubelet, server, &error), &error);

    g_autoptr(GHashTable) versions = g_hash_table_new(g_str_hash, g_str_equal);
    g_hash_table_insert(versions, (char *)a, (char *)b);
    g_autofree char *account = versions_describe("r", versions);
    g_assert(versions_are_of(account, "r") && !versions_differ(account, account));
    g_assert(!versions_are_of(c, "r") || versions_differ(account, c) == versions_differ(c, account));
    return supported;
}

/* Taking an edit of keys back brings back each line that it removed, and leaves none that it added. */
static bool check_keys(const char *a, const char *b, const char *c)
{
    g_autoptr(GBytes) before = text_to_bytes(a), after = text_to_bytes(b), live = text_to_bytes(c);
    LineEdit *edit = lines_describe_edit(before, after);
    g_assert(lines_are_in(after, edit, false));

    bool lost = false;
    g_autoptr(GBytes) undone = lines_take_back_keys(after, edit, before, &lost);
    LineEdit *left = lines_describe_edit(before, undone);
    g_assert(!lost && !left->added->len && !left->removed->len);
    g_bytes_unref(lines_take_back_keys(live, edit, before, &lost));

    g_autoptr(GPtrArray) lines = text_lines(live);
    g_autoptr(GHashTable) with_options = key_lines_to_set(lines, KEY_AND_OPTIONS);
    ARRAY_FOREACH (const char, line, lines)
        g_assert(key_line_is_in(with_options, line, KEY_AND_OPTIONS));
    record_free(left);
    record_free(edit);
    return lost;
}

/* With nothing to take back, every row of an account file stays as it is. */
static bool check_rows(const char *a, const char *b, const char *c)
{
    g_autoptr(GBytes) before = text_to_bytes(a), after = text_to_bytes(b), live = text_to_bytes(c);
    LineEdit *edit = lines_describe_edit(before, after), *none = lines_describe_edit(live, live);
    bool lost = false;
    g_autoptr(GBytes) kept = lines_take_back_rows(live, none, NULL, &lost);
    g_autoptr(GPtrArray) rows = text_lines(live), kept_rows = text_lines(kept);
    g_assert(!lost && array_strings_equal(rows, kept_rows));

    g_autoptr(GHashTable) gone = lines_new_rows(edit);
    g_bytes_unref(lines_take_back_rows(live, edit, gone, &lost));
    record_free(none);
    record_free(edit);
    return lost;
}

/* Cutting out what was appended leaves the file as it was. */
static bool check_fragments(const char *a, const char *b, const char *c)
{
    g_autoptr(GBytes) before = text_to_bytes(a);
    g_autoptr(GPtrArray) pieces = array_new(g_bytes_unref);
    STRV_FOREACH (piece, STRV(b, c))
        if (*piece)
            g_ptr_array_add(pieces, text_to_bytes(piece));

    g_autoptr(GPtrArray) fragments = array_new(record_free), none = array_new(record_free);
    g_autoptr(GBytes) after = fragments_replace(before, NULL, pieces, fragments);
    g_assert(fragments_are_in(after, fragments));
    g_autoptr(GBytes) undone = fragments_replace(after, fragments, NULL, none);
    g_assert(g_bytes_equal(undone, before));
    return pieces->len;
}

static bool check_sysctls(const char *a, const char *b, const char *c)
{
    g_autofree char *key = sysctl_key_from_name(c);
    g_autofree char *path = g_strconcat("/", key, NULL);
    g_autofree char *resolved = g_canonicalize_filename(path, NULL);
    g_assert(str_equal(path, resolved));

    g_assert(sysctl_shows(a, a) && !sysctl_config_drops(a, a));
    sysctl_shows(a, b);
    g_free(sysctl_config_find_faults(a));
    return sysctl_config_drops(a, b);
}

static bool check_unit(const char *a, const char *b, const char *c)
{
    g_autofree char *template = unit_name_is_valid(b) ? unit_name_template(b) : NULL;
    g_autofree char *instance = template ? unit_name_instance(b) : NULL;
    g_autofree char *again = template ? unit_name_instantiate(template, instance) : NULL;
    g_assert(!template || (unit_name_is_template(template) && str_equal(again, b)));
    g_autofree char *of_path = unit_name_from_path(c);
    g_assert(!of_path || unit_name_is_valid(of_path));

    GError *error = NULL;
    g_autoptr(GPtrArray) texts = g_ptr_array_new();
    g_ptr_array_add(texts, (char *)a);
    g_hash_table_unref(unit_file_settings(texts));
    g_auto(UnitInstall) install = unit_install_new();
    return fuzz_check(unit_file_parse(a, &install, &error), &error) && install.wanted_by->len;
}

/* The input is the name of a format, and then up to three texts. */
static bool fuzz_lines(GBytes *input)
{
    static const struct {
        const char *name;
        bool (*check)(const char *a, const char *b, const char *c);
    } formats[] = {{"selector", check_selector}, {"kernels", check_kernels}, {"versions", check_versions},
                   {"keys", check_keys},         {"rows", check_rows},       {"fragments", check_fragments},
                   {"sysctls", check_sysctls},   {"unit", check_unit}};

    g_autoptr(GPtrArray) parts = array_new(g_free);
    while (parts->len < 4)
        g_ptr_array_add(parts, fuzz_take() ?: g_strdup(""));
    for (size_t i = 0; i < G_N_ELEMENTS(formats); i++)
        if (str_equal(parts->pdata[0], formats[i].name))
            return formats[i].check(parts->pdata[1], parts->pdata[2], parts->pdata[3]);
    return false;
}

const FuzzTarget LINE_TARGETS[] = {{"lines", fuzz_lines}, {0}};
