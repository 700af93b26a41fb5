/* SPDX-License-Identifier: Apache-2.0 */
#include "agent/update/validate/fstab.h"

#include <sys/utsname.h>

#include "common/util/text.h"

enum {
    SOURCE,
    TARGET,
    TYPE,
    OPTIONS
};

/* No boot fails for such a line, or it names a unit that can make its device. */
static bool is_optional(const char *options)
{
    return g_regex_match_simple("(^|,)(nofail|noauto|_netdev|x-systemd\\.(automount|requires=[^,]+))(,|$)",
                                options ?: "", G_REGEX_RAW, 0);
}

/* findmnt knows neither mount helpers nor modules from outside the kernel's tree. */
static bool can_mount(const Plan *plan, const char *type)
{
    g_autofree char *family = g_strndup(type, strcspn(type, "."));
    g_autofree char *helper = g_strconcat("mount.", family, NULL);
    if (g_str_has_prefix(family, "fuse") || strchr(type, ',') || plan_may_bring(plan, helper))
        return true;
    STRV_FOREACH (directory, STRV("/sbin", "/usr/sbin")) {
        g_autofree char *path = g_build_filename(directory, helper, NULL);
        auto_fd program = root_open(plan->host->root, path, O_PATH, 0);
        if (program >= 0)
            return true;
    }
    struct utsname kernel = {0};
    uname(&kernel);
    g_autofree char *path = g_build_filename("/lib/modules", kernel.release, "modules.alias", NULL);
    g_autofree char *aliases = root_read_text(plan->host->root, path);
    g_autofree char *alias = g_strdup_printf("alias fs-%s ", family);
    return aliases && strstr(aliases, alias);
}

static bool is_fault(const Plan *plan, char **fields, const char *message)
{
    bool optional = is_optional(fields[OPTIONS]);
    /* Swap areas share one mount point, so the source has to tell their lines apart. */
    if (g_str_has_prefix(message, "[E] unreachable on boot required source: ") ||
        g_str_has_prefix(message, "[W] unreachable source: /dev/"))
        return !optional && (!str_equal(fields[TYPE], "swap") || strstr(message, fields[SOURCE]));
    if (g_str_has_suffix(message, " seems unsupported by the current kernel") && !strstr(message, "on-disk"))
        return !optional && !can_mount(plan, fields[TYPE]);
    /* systemd makes a mount point that is missing, and a source that is missing has a finding of its own. */
    return g_str_has_prefix(message, "[E]") && !strstr(message, "required target: No such file") &&
           !strstr(message, "on-disk filesystem type (No such file");
}

bool fstab_excuses(const Plan *plan, const char *text, const char *finding)
{
    const char *message = strstr(finding, " [E] ") ?: strstr(finding, " [W] ");
    if (!message)
        return !strstr(finding, "parse error at");
    g_autofree char *target = g_strndup(finding, (size_t)(message - finding));
    g_auto(GStrv) lines = g_strsplit(text, "\n", -1);
    bool found = false;
    for (char **line = lines; *line; line++) {
        g_auto(GStrv) fields = g_regex_split_simple("[ \\t]+", g_strstrip(*line), G_REGEX_RAW, 0);
        if (**line == '#' || g_strv_length(fields) <= TYPE)
            continue;
        str_take(&fields[TARGET], text_unescape(fields[TARGET]));
        str_take(&fields[SOURCE], text_unescape(fields[SOURCE]));
        if (!str_equal(fields[TARGET], target))
            continue;
        /* findmnt prints UUID="1" without the quotes. */
        g_auto(GStrv) pieces = g_strsplit(fields[SOURCE], "\"", -1);
        str_take(&fields[SOURCE], g_strjoinv("", pieces));
        if (is_fault(plan, fields, message + 1))
            return false;
        found = true;
    }
    return found || !g_str_has_prefix(message, " [E]");
}
