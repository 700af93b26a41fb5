/* SPDX-License-Identifier: Apache-2.0 */
/* dnf resolves, downloads and checks signatures, with a cache of its own. rpm does the rest. */
#include "agent/update/packages/dnf.h"

#include "agent/update/os/extensions.h"
#include "agent/update/packages/repositories.h"
#include "agent/update/packages/rpm.h"
#include "common/util/text.h"

#define WITHOUT_HOLDS STRV("--disableplugin=versionlock", "--disableexcludes=all")

static GPtrArray *translate(const Packager *packager, const char *wish, GError **error)
{
    return extensions_look_up(STRV(RPM_EXTENSION_ROWS,
                                   "realtime kernel-rt kernel-rt-core kernel-rt-modules kernel-rt-modules-extra",
                                   "64k-pages kernel-64k kernel-64k-core kernel-64k-modules kernel-64k-modules-extra"),
                              wish);
}

static GHashTable *list_automatic(const Packager *packager, GError **error)
{
    g_autofree char *output = NULL;
    if (!packager_run(packager,
                      STRV("dnf", "--quiet", "--disablerepo=*", "--disableexcludes=all", "repoquery", "--installed",
                           "--queryformat", "%{name} %{arch} %{reason}"),
                      NULL, &output, error))
        return NULL;
    GHashTable *automatic = table_new(NULL);
    g_auto(GStrv) lines = g_strsplit(output, "\n", -1);
    STRV_FOREACH (line, lines) {
        g_auto(GStrv) words = g_strsplit(line, " ", 3);
        if (g_strv_length(words) == 3 && g_str_has_suffix(words[2], "dependency"))
            g_hash_table_add(automatic, rpm_name(words[0], words[1]));
    }
    return automatic;
}

static bool mark(const Packager *packager, const GPtrArray *names, bool automatic, GError **error)
{
    return packager_run(
        packager,
        STRV("dnf", "-y", "--disablerepo=*", "--disableexcludes=all", "mark", automatic ? "remove" : "install"), names,
        NULL, error);
}

/* The options of every run for REQUEST. No old kernel is removed to make room, and no package that became unused. */
static GPtrArray *options_for(const Packager *packager, const PackageRequest *request, GError **error)
{
    static const char *const places[][2] = {{"--setopt=reposdir=", "/etc/yum.repos.d"},
                                            {"--setopt=varsdir=", "/etc/dnf/vars"},
                                            {"--config=", "/etc/dnf/dnf.conf"}};
    g_autoptr(GPtrArray) options = array_new(g_free);
    array_add_strv(options, STRV("--color=never", "--debuglevel=2", "--setopt=install_weak_deps=False",
                                 "--setopt=installonly_limit=0", "--setopt=clean_requirements_on_remove=False",
                                 "--setopt=best=False", "--allowerasing"));
    g_ptr_array_add(options, g_strconcat("--setopt=cachedir=", request->workspace, "/dnf", NULL));
    if (request->only_looks)
        g_ptr_array_add(options, g_strconcat("--setopt=logdir=", request->workspace, NULL));
    /* Outside an upgrade a name stands for that package, and not for its successor. */
    array_add_strv(options,
                   request->upgrades ? STRV("--setopt=*.skip_if_unavailable=False") : STRV("--setopt=obsoletes=False"));
    array_add_strv(options, request->offline ? STRV("--disablerepo=*") : NULL);
    if (!repositories_begin(packager, request, error))
        return NULL;
    for (size_t i = 0; i < G_N_ELEMENTS(places) && !request->offline; i++) {
        /* The repositories name their keys, so a new key needs a copy of them too. */
        bool has_new_key = str_equal(places[i][1], "/etc/yum.repos.d") && repositories_change(request, "/etc/pki");
        if (!has_new_key && !repositories_change(request, places[i][1]))
            continue;
        g_autofree char *copy = repositories_copy(packager, request, places[i][1], error);
        if (!copy)
            return NULL;
        g_ptr_array_add(options, g_strconcat(places[i][0], copy, NULL));
    }
    return g_steal_pointer(&options);
}

/*
 * dnf imports a repository's key in order to check a signature. The host would trust that key for good, even if the
 * update were refused or withdrawn. dnf imports it again whenever it needs it.
 */
static bool forget_imported_keys(const Packager *packager, const char *output, GError **error)
{
    g_autoptr(GRegex) pattern = g_regex_new("^Importing GPG key 0x([0-9A-F]{8}):\n(?: .*\n)*Key imported successfully",
                                            G_REGEX_RAW | G_REGEX_MULTILINE, 0, NULL);
    g_autoptr(GMatchInfo) match = NULL;
    for (g_regex_match(pattern, output, 0, &match); g_match_info_matches(match); g_match_info_next(match, NULL)) {
        g_autofree char *id = g_match_info_fetch(match, 1);
        g_autofree char *key = g_strconcat("gpg-pubkey-", id, NULL);
        str_take(&key, g_ascii_strdown(key, -1));
        if (!packager_await(packager, error) || !packager_run(packager, STRV("rpm", "--erase", key), NULL, NULL, error))
            return false;
    }
    return true;
}

/* Runs dnf with OPTIONS, EXTRA and MORE, and returns its output, standard error included. */
static char *run_dnf(const Packager *packager, const GPtrArray *options, const char *const *extra,
                     const GPtrArray *more, ErrorCode code, GError **error)
{
    g_autoptr(GPtrArray) words = array_new(g_free);
    array_add_copies(words, options);
    array_add_strv(words, extra);
    array_add_copies(words, more);
    bool failed = false;
    g_autofree char *output = packager_try(packager, STRV("dnf"), words, &failed, error);
    if (!output || !forget_imported_keys(packager, output, error))
        return NULL;
    g_autofree char *said = failed ? packager_quote(packager, output) : NULL;
    return failed ? fail_null(error, code, "dnf: %s", said) : g_steal_pointer(&output);
}

static void read_row(GPtrArray *changes, const char *heading, const char *row, GHashTable *installed)
{
    g_auto(GStrv) words = g_regex_split_simple("\\s+", row + strspn(row, " "), G_REGEX_RAW, 0);
    if (g_strv_length(words) < 3)
        return;
    bool replaced = str_equal(words[0], "replacing") && strrchr(words[1], '.');
    const char *architecture = replaced ? strrchr(words[1], '.') + 1 : words[1];
    g_autofree char *plain = replaced ? g_strndup(words[1], (size_t)(architecture - 1 - words[1])) : g_strdup(words[0]);
    g_autofree char *name = rpm_name(plain, architecture);
    const InstalledPackage *package = installed_get(installed, name);
    PackageChange *change = NULL;
    if (replaced || g_str_has_prefix(heading, "Removing"))
        change = package_change_add(changes, name, words[2], NULL);
    else if (g_regex_match_simple("^Installing( (weak )?dependencies)?:", heading, 0, 0))
        change = package_change_add(changes, name, NULL, words[2]);
    else if (package && g_regex_match_simple("^(Upgrading|Downgrading)", heading, 0, 0))
        change = package_change_add(changes, name, package->versions->pdata[0], words[2]);
    if (change)
        change->architecture = g_strdup(architecture);
}

/*
 * dnf has only a table for people: headings at the margin, and under each the rows, which start with one space. A row
 * that is too long goes on further in, and so does the line "replacing NAME.ARCH VERSION".
 */
static void read_table(GPtrArray *changes, const char *output, GHashTable *installed)
{
    g_autoptr(GRegex) breaks = g_regex_new("\n {2,}+(?!replacing )", G_REGEX_RAW, 0, NULL);
    g_autofree char *joined = g_regex_replace_literal(breaks, output, -1, 0, " ", 0, NULL);
    g_auto(GStrv) lines = g_strsplit(joined, "\n", -1);
    const char *heading = "";
    STRV_FOREACH (line, lines) {
        if (line[0] == ' ')
            read_row(changes, heading, line, installed);
        else
            heading = line;
    }
}

/* Commands for dnf's shell, since no single command of dnf installs, removes and upgrades. */
static char *script_for(const Packager *packager, const GPtrArray *wishes, const char *end)
{
    g_autoptr(GString) installs = g_string_new(NULL);
    g_autoptr(GString) removals = g_string_new(NULL);
    ARRAY_FOREACH (const PackageWish, wish, wishes) {
        GString *line = wish->absent ? removals : installs;
        g_autofree char *path = wish->file ? packager_path(packager, wish->file) : NULL;
        g_autofree char *word =
            path ? g_shell_quote(path) : g_strconcat(wish->name, wish->version ? "-" : NULL, wish->version, NULL);
        if (!line->len)
            g_string_append(line, wish->absent ? "remove" : "install");
        g_string_append_printf(line, " %s", word);
    }
    return g_strdup_printf("%s\n%s\n%s\n", installs->str, removals->str, end);
}

/* What the simulations for one request share. */
typedef struct {
    const Packager *packager;
    const PackageRequest *request;
    const GPtrArray *options;
    GHashTable *installed;
    GPtrArray *changes; /* each adds to these */
    char **ret_said;
} Simulation;

/* The shell exits with 0 whatever its commands do, so only its OUTPUT tells. */
static bool check_output(const Simulation *simulation, const char *output, GError **error)
{
    g_autoptr(GRegex) faults = g_regex_new("^(No match|All matches|Error(?!: Operation aborted)| *Problem|  - ).*$",
                                           G_REGEX_RAW | G_REGEX_MULTILINE, 0, NULL);
    g_autoptr(GMatchInfo) match = NULL;
    g_autoptr(GPtrArray) lines = array_new(g_free);
    bool failed = false;
    for (g_regex_match(faults, output, 0, &match); g_match_info_matches(match); g_match_info_next(match, NULL)) {
        g_ptr_array_add(lines, g_match_info_fetch(match, 0));
        failed |= g_str_has_prefix(lines->pdata[lines->len - 1], "Error");
    }
    g_autofree char *said = text_join(lines, " ");
    if (*said)
        str_take(simulation->ret_said, packager_quote(simulation->packager, said));
    return !failed || fail(error, ERROR_PACKAGE_UNAVAILABLE, "dnf: %s", *simulation->ret_said);
}

/* Asks dnf's shell for WISHES, and then gives it the commands in END. It changes nothing. */
static bool simulate(const Simulation *simulation, const GPtrArray *wishes, const char *end, bool lifts_holds,
                     GError **error)
{
    const Packager *packager = simulation->packager;
    const PackageRequest *request = simulation->request;
    g_autoptr(GPtrArray) more = array_new(g_free);
    array_add_strv(more, lifts_holds ? WITHOUT_HOLDS : NULL);
    ARRAY_FOREACH (const InstalledPackage, package, request->frozen)
        g_ptr_array_add(more, g_strconcat("--exclude=", package->name, NULL));
    ARRAY_FOREACH (const PackageWish, wish, request->wishes)
        if (wish->ignores_hold && !lifts_holds)
            g_ptr_array_add(more, g_strconcat("--exclude=", wish->name, NULL));

    g_autofree char *text = script_for(packager, wishes, end);
    g_autofree char *script = repositories_write(packager, request, "script", text, error);
    if (!script)
        return false;
    array_add_strv(more, STRV("shell", script));
    g_autofree char *output =
        run_dnf(packager, simulation->options, STRV("--assumeno", "--setopt=*.metadata_expire=-1"), more,
                ERROR_PACKAGE_UNAVAILABLE, error);
    if (!output || !check_output(simulation, output, error))
        return false;
    read_table(simulation->changes, output, simulation->installed);
    return true;
}

/* dnf can only lift all holds at once. This asks, with the holds in force, for each change that must respect them. */
static bool check_other_holds(const Simulation *simulation, GError **error)
{
    g_autoptr(GHashTable) wishes = package_wishes_index(simulation->request->wishes);
    g_autoptr(GPtrArray) others = package_wishes_new();
    ARRAY_FOREACH (const PackageChange, change, simulation->changes) {
        const PackageWish *wish = table_get(wishes, change->name);
        /* resolve.c has its own messages for a removal that nobody asked for, and for a version lock. */
        const InstalledPackage *package = installed_get(simulation->installed, change->name);
        if (wish ? wish->ignores_hold : !change->to || (package && package->held))
            continue;
        g_autofree char *label = rpm_label(change, change->to ?: change->from);
        PackageWish *other = package_wishes_add(others, label, NULL, NULL);
        other->absent = !change->to;
        other->file = wish ? g_strdup(wish->file) : NULL;
    }
    if (!others->len || simulate(simulation, others, "exit", false, error))
        return true;
    error_recode(error, ERROR_PACKAGE_CONFLICT);
    return fail_prefix(error, "ignoreHold covers only its own package, so each other one needs an entry with it too: ");
}

static void drop_repeats(GPtrArray *changes)
{
    g_autoptr(GHashTable) seen = table_new(NULL);
    for (guint i = 0; i < changes->len;) {
        const PackageChange *change = changes->pdata[i];
        if (g_hash_table_add(seen, g_strconcat(change->name, " ", change->from ?: change->to, NULL)))
            i++;
        else
            g_ptr_array_remove_index(changes, i);
    }
}

/* With no repository, an upgrade would change nothing and still count as done. dnf then prints no heading. */
static bool check_repositories(const Packager *packager, const GPtrArray *options, GError **error)
{
    g_autofree char *listed = run_dnf(packager, options, STRV("repolist"), NULL, ERROR_PACKAGE_UNAVAILABLE, error);
    return listed && (strstr(listed, "repo id") || fail(error, ERROR_PACKAGE_UNAVAILABLE,
                                                        "upgrade: this host has no dnf repository to upgrade from"));
}

static bool refresh(const Packager *packager, const PackageRequest *request, const GPtrArray *options, GError **error)
{
    g_autofree char *output =
        run_dnf(packager, options, STRV("-y", "--refresh", "makecache"), NULL, ERROR_DOWNLOAD_FAILED, error);
    return output && (!request->upgrades || check_repositories(packager, options, error));
}

static GPtrArray *resolve(const Packager *packager, const PackageRequest *request, GHashTable *installed,
                          char **ret_said, GError **error)
{
    g_autoptr(GPtrArray) options = options_for(packager, request, error);
    if (!options || (request->refreshes && !request->offline && !refresh(packager, request, options, error)))
        return NULL;

    g_autoptr(GPtrArray) respecting = g_ptr_array_new();
    ARRAY_FOREACH (PackageWish, wish, request->wishes)
        if (!wish->ignores_hold)
            g_ptr_array_add(respecting, wish);
    bool lifts_holds = respecting->len < request->wishes->len;

    g_autoptr(GPtrArray) changes = array_new(record_free);
    Simulation simulation = {packager, request, options, installed, changes, ret_said};
    if (lifts_holds &&
        (!simulate(&simulation, request->wishes, "run", true, error) || !check_other_holds(&simulation, error)))
        return NULL;
    if ((!lifts_holds || request->upgrades) &&
        !simulate(&simulation, respecting, request->upgrades ? "upgrade\nrun" : "run", false, error))
        return NULL;
    drop_repeats(changes);
    return g_steal_pointer(&changes);
}

static bool download(const Packager *packager, const PackageRequest *request, const GPtrArray *changes, bool old,
                     GError **error)
{
    g_autofree char *downloads = g_build_filename(request->workspace, "downloads", NULL);
    g_autoptr(GPtrArray) more = array_new(g_free);
    array_add_strv(more, WITHOUT_HOLDS);
    /* Checking a signature imports its key. */
    array_add_strv(more, request->only_looks ? STRV("--nogpgcheck") : NULL);
    g_ptr_array_add(more, g_strconcat("--destdir=", packager->prefix, downloads, NULL));
    g_ptr_array_add(more, g_strdup(old ? "reinstall" : "install"));
    ARRAY_FOREACH (const PackageChange, change, changes)
        g_ptr_array_add(more, !old && change->new_file ? packager_path(packager, change->new_file)
                                                       : rpm_label(change, old ? change->from : change->to));
    g_autoptr(GPtrArray) options = options_for(packager, request, error);
    g_autofree char *output =
        options ? run_dnf(packager, options, STRV("-y", "--downloadonly", "--setopt=*.metadata_expire=-1"), more,
                          ERROR_DOWNLOAD_FAILED, old ? NULL : error)
                : NULL;
    /* What a failed run has left may be cut short, or have a bad signature. */
    if (!output)
        return options && old;

    g_autoptr(GPtrArray) names = root_list(packager->host->root, downloads);
    g_autoptr(GPtrArray) paths = array_new(g_free);
    ARRAY_FOREACH (const char, name, names)
        if (g_str_has_suffix(name, ".rpm"))
            g_ptr_array_add(paths, g_build_filename(downloads, name, NULL));
    g_autoptr(GHashTable) found = rpm_identify(packager, paths, error);
    if (found)
        packager_assign_files(changes, found, old);
    return found != NULL;
}

const PackageManager PACKAGES_DNF = {.name = "dnf",
                                     .suffix = ".rpm",
                                     .config_suffixes = STRV(".rpmnew", ".rpmsave", ".rpmorig"),
                                     .databases =
                                         STRV("/var/lib/rpm/rpmdb.sqlite", "/usr/lib/sysimage/rpm/rpmdb.sqlite"),
                                     .settings = STRV("/etc/yum.repos.d", "/etc/dnf", "/etc/pki/rpm-gpg"),
                                     .translate = translate,
                                     .split_version = rpm_split_version,
                                     .abbreviates = rpm_abbreviates,
                                     .enters_root = rpm_enters_root,
                                     .find_user = rpm_find_user,
                                     .list_installed = rpm_list_installed,
                                     .list_automatic = list_automatic,
                                     .list_relations = rpm_list_relations,
                                     .list_files = rpm_list_files,
                                     .resolve = resolve,
                                     .download = download,
                                     .rebuild = rpm_rebuild,
                                     .rehearse = rpm_rehearse,
                                     .apply = rpm_apply,
                                     .revert = rpm_revert,
                                     .mark = mark};
