/* SPDX-License-Identifier: Apache-2.0 */
/*
 * The install goes through apt, which knows the order and runs the host's hooks. Given a .deb file, apt starts dpkg-deb
 * several times to read it. So Refit reads each file once before the drain, and gives apt an index of them.
 */
#include "agent/update/packages/apt_install.h"

#include <sys/stat.h>

#include "agent/update/os/packages.h"
#include "agent/update/packages/apt_get.h"
#include "agent/update/packages/dpkg.h"
#include "common/util/io.h"

/* apt recognises an index by this name, and finds each Filename relative to it. */
#define INDEX STORE_PACKAGES "/Packages"
#define SETTINGS STORE_PACKAGES "/apt.conf"
#define HOOKS "DPkg::Pre-Install-Pkgs"

#define INDEXED_FIELDS                                                                                                 \
    "Package", "Version", "Architecture", "Multi-Arch", "Essential", "Protected", "Important", "Priority", "Section",  \
        "Source", "Installed-Size", "Provides", "Pre-Depends", "Depends", "Recommends", "Suggests", "Conflicts",       \
        "Breaks", "Replaces"

/* A config file that someone has changed stays as it is, whatever the host's settings say. */
#define INSTALL                                                                                                        \
    APT_GET, APT_NO_SOURCES, "-o", "DPkg::Lock::Timeout=600", "-o", "Dpkg::Use-Pty=false", "-o",                       \
        "Dpkg::Options::=--force-confold", "-o", "Dpkg::Options::=--refuse-confnew", "-o", "APT::Sandbox::User=root",  \
        "install"

static bool index_change(const Packager *packager, PackageChange *change, GError **error)
{
    const Root *root = packager->host->root;
    struct stat status;
    auto_fd file = root_open(root, change->new_file, O_PATH, 0);
    g_autofree char *digest = packages_digest(file, G_CHECKSUM_SHA256);
    if (!digest || fstat(file, &status) < 0)
        return fail(error, ERROR_IO, "cannot read %s", change->new_file);

    g_autofree char *path = root_outer_path(root, change->new_file);
    g_autofree char *fields = NULL;
    Command command = {.argv = STRV("dpkg-deb", "--field", path, INDEXED_FIELDS), .harmless = true};
    if (!packager_run_command(packager, command, NULL, &fields, error))
        return false;
    change->index_entry =
        g_strdup_printf("%s\nFilename: %s\nSize: %jd\nSHA256: %s\n", fields,
                        change->new_file + strlen(STORE_PACKAGES "/"), (intmax_t)status.st_size, digest);
    return true;
}

bool apt_index(const Packager *packager, const GPtrArray *changes, GError **error)
{
    ARRAY_FOREACH (PackageChange, change, changes) {
        /* dpkg's database may have this very version too, and NAME=VERSION could then mean that one. */
        bool is_ambiguous = change->had_remains || str_equal(change->from, change->to);
        if (change->to && !change->index_entry && !is_ambiguous && !index_change(packager, change, error))
            return fail_prefix(error, "cannot read the package %s %s: ", change->name, change->to);
    }
    return true;
}

/* Writes TEXT to the host's PATH, and adds OPTION=PATH to ARGUMENTS. Each run writes it anew, so it is not synced. */
static bool pass_file(const Packager *packager, const char *option, const char *path, const GString *text,
                      GPtrArray *arguments, GError **error)
{
    auto_fd fd = root_open(packager->host->root, path, O_WRONLY | O_CREAT | O_TRUNC, 0600);
    if (fd < 0)
        return fail_errno(error, "cannot write %s", path);
    g_ptr_array_add(arguments, g_strconcat(option, "=", packager->prefix, path, NULL));
    return io_write(fd, text->str, text->len, path, error);
}

static GPtrArray *list_removed(const GPtrArray *changes)
{
    GPtrArray *names = g_ptr_array_new();
    ARRAY_FOREACH (const PackageChange, change, changes)
        if (!change->to)
            g_ptr_array_add(names, change->name);
    return names;
}

static GPtrArray *arguments_for(const Packager *packager, const GPtrArray *changes, GError **error)
{
    g_autoptr(GPtrArray) arguments = array_new(g_free);
    g_autoptr(GString) index = g_string_new(NULL);
    bool removes = false;
    ARRAY_FOREACH (const PackageChange, change, changes) {
        removes |= !change->to;
        if (!change->to) {
            g_ptr_array_add(arguments, g_strconcat(change->name, "-", NULL));
        } else if (change->index_entry) {
            g_ptr_array_add(arguments, g_strconcat(change->name, "=", change->to, NULL));
            g_string_append_printf(index, "%s\n", change->index_entry);
        } else {
            g_ptr_array_add(arguments, packager_path(packager, change->new_file));
        }
    }
    if (!removes)
        g_ptr_array_add(arguments, g_strdup("--no-remove"));
    if (index->len && !pass_file(packager, "--with-source", INDEX, index, arguments, error))
        return NULL;
    return g_steal_pointer(&arguments);
}

/*
 * debconf's hook opens every package once more, to ask a person its questions early. Nobody is asked here, and each
 * package configures itself when it is installed. The host's other hooks stay.
 */
static bool skip_preconfiguring(const Packager *packager, GPtrArray *arguments, GError **error)
{
    g_autofree char *hooks = NULL;
    if (!runner_can_run(&packager->host->runner, "apt-config"))
        return true;
    if (!packager_run(packager, STRV("apt-config", "dump", "--no-empty", HOOKS), NULL, &hooks, error))
        return false;
    g_autoptr(GString) settings = g_string_new("#clear " HOOKS ";\n");
    g_auto(GStrv) lines = g_strsplit(hooks, "\n", -1);
    STRV_FOREACH (line, lines)
        if (!g_str_has_suffix(line, " \"/usr/sbin/dpkg-preconfigure --apt || true\";"))
            g_string_append_printf(settings, "%s\n", line);
    return pass_file(packager, "--config-file", SETTINGS, settings, arguments, error);
}

/* apt would run that package's script again, and fail with it. An install that was only cut short is no obstacle. */
static bool check_others_configured(const Packager *packager, const GPtrArray *changes, GError **error)
{
    if (dpkg_has_journal(packager))
        return true;
    g_autoptr(GHashTable) stanzas = dpkg_list_stanzas(packager, error);
    if (!stanzas)
        return false;
    ARRAY_FOREACH (const PackageChange, change, changes)
        g_hash_table_remove(stanzas, change->name);
    MAP_FOREACH (const char, name, stanza, stanzas) {
        g_autofree char *status = deb_field(stanza, "Status");
        if (g_str_has_suffix(status ?: "", " half-configured"))
            return fail(error, ERROR_PACKAGE_CONFLICT,
                        "an earlier install has left %s half configured; run dpkg --configure -a, or give it an entry "
                        "that installs it again or makes it absent",
                        name);
    }
    return true;
}

/* apt can be told to remove nothing, but not to remove only what is named. So a simulation has to show that. */
static bool simulate(const Packager *packager, const GPtrArray *changes, GError **error)
{
    g_autoptr(GPtrArray) arguments = arguments_for(packager, changes, error);
    g_autofree char *output =
        arguments ? apt_get_run(packager, STRV(INSTALL, "--simulate", "-o", "Dir::Log::Planner=/dev/null"), arguments,
                                ERROR_COMMAND_FAILED, error)
                  : NULL;
    if (!output)
        return false;
    g_autoptr(GPtrArray) simulated = apt_get_read_simulation(output, NULL);
    g_autoptr(GPtrArray) going = list_removed(simulated);
    g_autoptr(GPtrArray) planned = list_removed(changes);
    ARRAY_FOREACH (const char, name, going)
        if (!array_has_string(planned, name))
            return fail(error, ERROR_BUSY, "someone else has just changed packages, and the update would now remove %s",
                        name);
    return true;
}

bool apt_rehearse(const Packager *packager, const GPtrArray *changes, GError **error)
{
    return check_others_configured(packager, changes, error) && simulate(packager, changes, error);
}

bool apt_apply(const Packager *packager, const GPtrArray *changes, GError **error)
{
    dpkg_finish_interrupted(packager);
    g_autoptr(GPtrArray) removed = list_removed(changes);
    if (removed->len && !simulate(packager, changes, error))
        return false;
    g_autoptr(GPtrArray) arguments = arguments_for(packager, changes, error);
    if (!arguments || !skip_preconfiguring(packager, arguments, error))
        return false;
    g_autofree char *output = apt_get_run(packager, STRV(INSTALL), arguments, ERROR_COMMAND_FAILED, error);
    return output && dpkg_restore_digests(packager, changes, false, error);
}
