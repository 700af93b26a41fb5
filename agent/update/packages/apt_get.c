/* SPDX-License-Identifier: Apache-2.0 */
#include "agent/update/packages/apt_get.h"

#include "common/util/text.h"

enum {
    CAUSES_SHOWN = 3
};

/* Each has one group, which is the text to show. */
#define OWN_ERROR "^E: (.*)"
#define REPOSITORY_WARNING "^W: ((?:GPG error|OpenPGP|An error occurred during the signature|Failed to fetch).*)"
#define UNMET_DEPENDENCY "^ (\\S+ : .*(?:\n {2,}\\S.*)*)"
/* What a package's script has printed last comes just before dpkg's error, unless that is dpkg's own progress. */
#define DPKG_ERROR                                                                                                     \
    "^((?:(?!Setting up |Preparing |Unpacking |Removing |Selecting |\\(Reading | ).+\n)?dpkg: error.*(?:\n .*)*)"
#define CAUSE "(?|" OWN_ERROR "|" REPOSITORY_WARNING "|" UNMET_DEPENDENCY "|" DPKG_ERROR ")"

/* apt ends with one of these, which add nothing to the causes before them. */
#define CLOSING_REMARK                                                                                                 \
    "^(Some index files failed|Some files failed|Unable to fetch some|Unable to correct problems|Broken "              \
    "packages|Sub-process \\S+ returned an error)"

char *apt_get_find_causes(const Packager *packager, const char *output)
{
    g_autoptr(GRegex) pattern = g_regex_new(CAUSE, G_REGEX_RAW | G_REGEX_MULTILINE | G_REGEX_NEWLINE_LF, 0, NULL);
    g_autoptr(GMatchInfo) match = NULL;
    g_autoptr(GPtrArray) causes = array_new(g_free);
    for (g_regex_match(pattern, output, 0, &match); g_match_info_matches(match) && causes->len < CAUSES_SHOWN;
         g_match_info_next(match, NULL)) {
        g_autofree char *cause = g_strchomp(g_match_info_fetch(match, 1));
        if (g_str_has_suffix(cause, "."))
            cause[strlen(cause) - 1] = '\0';
        if (!array_has_string(causes, cause) &&
            !(causes->len && g_regex_match_simple(CLOSING_REMARK, cause, G_REGEX_RAW, 0)))
            g_ptr_array_add(causes, g_steal_pointer(&cause));
    }
    g_autofree char *joined = text_join(causes, "; ");
    return causes->len ? packager_quote(packager, joined) : NULL;
}

char *apt_get_run(const Packager *packager, const char *const *argv, const GPtrArray *more, ErrorCode code,
                  GError **error)
{
    bool failed = false;
    g_autofree char *output = packager_try(packager, argv, more, &failed, error);
    if (!output || !failed)
        return g_steal_pointer(&output);
    g_autofree char *said = apt_get_find_causes(packager, output) ?: packager_quote(packager, output);
    return fail_null(error, code, "apt-get: %s", said);
}

/* "Inst NAME [OLD] (NEW ...)", without the old version for a new package, and "Remv NAME [OLD]". */
GPtrArray *apt_get_read_simulation(const char *output, GHashTable *installed)
{
    GPtrArray *changes = array_new(record_free);
    g_autoptr(GHashTable) by_name = g_hash_table_new(g_str_hash, g_str_equal);
    g_auto(GStrv) lines = g_strsplit(output, "\n", -1);
    STRV_FOREACH (line, lines) {
        g_auto(GStrv) words = g_strsplit(line, " ", 3);
        if (g_strv_length(words) < 3 || !g_strv_contains(STRV("Inst", "Remv", "Purg"), words[0]))
            continue;
        const InstalledPackage *package = installed_get(installed, words[1]);
        const char *new = str_equal(words[0], "Inst") ? strchr(words[2], '(') : NULL;
        /* apt may take a package away for a moment, to get round a conflict. */
        PackageChange *change =
            table_get(by_name, words[1])
                ?: package_change_add(changes, words[1], package ? package->versions->pdata[0] : NULL, NULL);
        g_hash_table_insert(by_name, change->name, change);
        str_take(&change->to, new ? g_strndup(new + 1, strcspn(new + 1, " )")) : NULL);
    }
    return changes;
}
