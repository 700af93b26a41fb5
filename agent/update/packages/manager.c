/* SPDX-License-Identifier: Apache-2.0 */
#include "agent/update/packages/manager.h"

#include "agent/update/store/busy.h"
#include "common/util/log.h"
#include "common/util/text.h"

#define LOCK_PATIENCE (10 * MINUTE)
#define REBUILT_MARK "_rebuilt"

enum {
    QUOTED_LENGTH = 600,
    LOGGED_LENGTH = 8000
};

bool packager_run_command(const Packager *packager, Command command, const GPtrArray *more, char **ret_output,
                          GError **error)
{
    g_autoptr(GPtrArray) settings = array_new(g_free);
    array_add_strv(settings, command.environment);
    /* systemctl then passes over start, stop and restart, as it does while an image is built. */
    if (packager->before_reboot)
        g_ptr_array_add(settings, g_strdup("SYSTEMD_OFFLINE=1"));
    g_auto(GStrv) environment = strv_concat(
        STRV("DEBIAN_FRONTEND=noninteractive", "NEEDRESTART_SUSPEND=1", "APT_LISTCHANGES_FRONTEND=none"), settings);
    g_auto(GStrv) words = strv_concat(command.argv, more);
    command.argv = (const char *const *)words;
    command.environment = (const char *const *)environment;
    command.timeout = 2 * HOUR;
    command.quotes_files = true;
    return runner_run(&packager->host->runner, command, ret_output, error);
}

bool packager_run(const Packager *packager, const char *const *argv, const GPtrArray *more, char **ret_output,
                  GError **error)
{
    return packager_run_command(packager, (Command){.argv = argv}, more, ret_output, error);
}

static const char *end_of(const char *text, size_t length)
{
    return text + strlen(text) - MIN(strlen(text), length);
}

char *packager_try(const Packager *packager, const char *const *argv, const GPtrArray *more, bool *ret_failed,
                   GError **error)
{
    char *output = NULL;
    if (!packager_run_command(packager, (Command){.argv = argv, .ret_failed = ret_failed}, more, &output, error))
        return NULL;
    if (*ret_failed)
        runner_keep_failure(&packager->host->runner, argv[0], end_of(output, LOGGED_LENGTH));
    return output;
}

char *packager_quote(const Packager *packager, const char *said)
{
    const Runner *runner = &packager->host->runner;
    if (runner_log_privately(runner, packager->manager->name, said))
        return g_strconcat("its output is in ", runner->private_log, NULL);
    g_autoptr(GRegex) gaps = g_regex_new("\\s+", G_REGEX_RAW, 0, NULL);
    g_autofree char *line = g_regex_replace_literal(gaps, said, -1, 0, " ", 0, NULL);
    return text_printable(end_of(g_strstrip(line), QUOTED_LENGTH), QUOTED_LENGTH);
}

char *packager_path(const Packager *packager, const char *path)
{
    return g_strconcat(packager->prefix, path, NULL);
}

char *packager_find_lock(const Packager *packager, const char *path)
{
    auto_fd fd = root_open(packager->host->root, path, O_RDONLY, 0);
    struct flock lock = {.l_type = F_WRLCK};
    if (fd < 0 || fcntl(fd, F_OFD_GETLK, &lock) < 0 || lock.l_type == F_UNLCK)
        return NULL;
    return lock.l_pid > 0 ? g_strdup_printf("process %d has %s", lock.l_pid, path)
                          : g_strdup_printf("another process has %s", path);
}

bool packager_await(const Packager *packager, GError **error)
{
    int64_t started = g_get_monotonic_time();
    auto_fd announcement = -1;
    for (bool first = true;; first = false) {
        g_autofree char *user = packager->manager->find_user(packager);
        int64_t elapsed = g_get_monotonic_time() - started;
        if (!user)
            return true;
        if (elapsed >= LOCK_PATIENCE)
            return fail(error, ERROR_BUSY, "the package manager has been busy for ten minutes: %s", user);
        if (first) {
            g_autofree char *text = g_strconcat("the package manager is in use: ", user, NULL);
            announcement = busy_announce(packager->host->root, text);
            log_warning("Waiting for the package manager: %s.", user);
        }
        g_usleep((gulong)CLAMP(elapsed / 10, 50 * MSEC, SECOND));
    }
}

bool packager_version_matches(const Packager *packager, const char *wished, const char *version)
{
    return !wished || str_equal(wished, version) ||
           (packager->manager->abbreviates && packager->manager->abbreviates(wished, version));
}

char *packager_copy_name(const Packager *packager, const char *name, const char *version, bool rebuilt)
{
    /* apt would read an escape, and rpm a pattern or a macro, into anything but these. */
    char *file = g_strconcat(name, "_", version, rebuilt ? REBUILT_MARK : "", packager->manager->suffix, NULL);
    return g_strcanon(file, G_CSET_a_2_z G_CSET_A_2_Z G_CSET_DIGITS "-_.+~", '@');
}

bool packager_copy_is_rebuilt(const char *path)
{
    return strstr(path, REBUILT_MARK ".") != NULL;
}

size_t packager_assign_files(const GPtrArray *changes, GHashTable *found, bool old)
{
    size_t missing = 0;
    ARRAY_FOREACH (PackageChange, change, changes) {
        char **file = old ? &change->old_file : &change->new_file;
        g_autofree char *key = g_strconcat(change->name, " ", old ? change->from : change->to, NULL);
        *file = *file ?: g_strdup(table_get(found, key));
        missing += !*file;
    }
    return missing;
}

static void relations_free(PackageRelations *relations)
{
    g_ptr_array_unref(relations->needs);
    g_ptr_array_unref(relations->provides);
    g_free(relations);
}

GHashTable *relations_new(void)
{
    return table_new(relations_free);
}

PackageRelations *relations_ensure(GHashTable *relations, const char *name)
{
    PackageRelations *package = table_get(relations, name);
    if (!package) {
        package = g_new(PackageRelations, 1);
        *package = (PackageRelations){array_new(g_free), array_new(g_free)};
        g_hash_table_insert(relations, g_strdup(name), package);
    }
    return package;
}

static void file_free(PackageFile *file)
{
    g_free(file->path);
    g_free(file);
}

GPtrArray *package_files_new(void)
{
    return array_new(file_free);
}

void package_files_add(GPtrArray *files, const char *path, int64_t size, bool is_config)
{
    PackageFile *file = g_new(PackageFile, 1);
    *file = (PackageFile){g_strdup(path), size, is_config};
    g_ptr_array_add(files, file);
}

static void wish_free(PackageWish *wish)
{
    g_free(wish->name);
    g_free(wish->version);
    g_free(wish->cause);
    g_free(wish->file);
    g_free(wish);
}

GPtrArray *package_wishes_new(void)
{
    return array_new(wish_free);
}

PackageWish *package_wishes_add(GPtrArray *wishes, const char *name, const char *version, const char *cause)
{
    PackageWish *wish = g_new(PackageWish, 1);
    *wish = (PackageWish){g_strdup(name), g_strdup(version), g_strdup(cause)};
    g_ptr_array_add(wishes, wish);
    return wish;
}

GHashTable *package_wishes_index(const GPtrArray *wishes)
{
    GHashTable *index = g_hash_table_new(g_str_hash, g_str_equal);
    ARRAY_FOREACH (PackageWish, wish, wishes)
        g_hash_table_insert(index, wish->name, wish);
    return index;
}
