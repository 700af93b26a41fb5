/* SPDX-License-Identifier: Apache-2.0 */
/* refitctl capture: a HostConfig for files as they are on this host. */
#include <sys/stat.h>
#include <sys/xattr.h>

#include "agent/update/files/tree.h"
#include "agent/update/store/journal.h"
#include "agent/update/store/target.h"
#include "common/config/config.h"
#include "common/config/host_config.h"
#include "common/protocol/node.h"
#include "common/util/log.h"
#include "common/util/text.h"
#include "ctl/cli/ctl.h"
#include "ctl/output/output.h"
#include "ctl/output/yaml_output.h"

/* The most that a Secret holds. It is also the limit for all text, which with its encoding must fit into a rendered
 * config. */
#define CONTENT_LIMIT MIB

enum {
    MAX_FILES = 10000,
    NAME_LENGTH = 52
};

typedef struct {
    const Root *root;
    Tree *tree;
    Json *files;
    GHashTable *seen;         /* final paths */
    GHashTable *secrets;      /* the names that are taken */
    GHashTable *from_secrets; /* the final paths that the host's config fills from Secrets */
    GHashTable *users;        /* an id to its name */
    GHashTable *groups;
    size_t text_size;
} Capture;

static void capture_done(Capture *capture)
{
    tree_free(capture->tree);
    json_free(capture->files);
    g_hash_table_unref(capture->seen);
    g_hash_table_unref(capture->secrets);
    g_hash_table_unref(capture->from_secrets);
    g_hash_table_unref(capture->users);
    g_hash_table_unref(capture->groups);
}
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Capture, capture_done)

/* Maps ids to names. It leaves out a name that an earlier line has, since that name resolves to another id. */
static GHashTable *read_names(const Root *root, const char *path)
{
    GHashTable *names = table_new(g_free);
    g_autoptr(GHashTable) earlier = table_new(NULL);
    g_autofree char *text = root_read_text(root, path);
    g_auto(GStrv) lines = g_strsplit(text ?: "", "\n", -1);
    STRV_FOREACH (line, lines) {
        g_auto(GStrv) fields = g_strsplit(line, ":", 4);
        if (g_strv_length(fields) == 4 && g_hash_table_add(earlier, g_strdup(fields[0])) &&
            text_is_word(fields[0], "-_.$", 255) && !g_ascii_isdigit(*fields[0]) && !table_get(names, fields[2]))
            g_hash_table_insert(names, g_strdup(fields[2]), g_strdup(fields[0]));
    }
    return names;
}

static Json *owner_of(GHashTable *names, unsigned id)
{
    g_autofree char *number = g_strdup_printf("%u", id);
    return json_text(table_get(names, number) ?: number);
}

/* An ACL can shut a user out, whatever the mode says. */
static bool is_open_to_all(const Root *root, const char *path, mode_t bits)
{
    g_autofree char *outer = root_outer_path(root, path);
    struct stat status;
    return outer && stat(outer, &status) == 0 && (status.st_mode & bits) == bits &&
           getxattr(outer, "system.posix_acl_access", NULL, 0) < 0 && (errno == ENODATA || errno == ENOTSUP);
}

static bool is_in_open_directories(const Root *root, const char *path)
{
    g_autofree char *directory = g_path_get_dirname(path);
    return str_equal(directory, "/") ||
           (is_open_to_all(root, directory, 0111) && is_in_open_directories(root, directory));
}

/* Such as etc-app-token. A digest of the path tells apart those that would be alike. */
static char *name_secret(Capture *capture, const char *path)
{
    g_autofree char *words = g_strcanon(g_ascii_strdown(path, -1), G_CSET_a_2_z G_CSET_DIGITS, '-');
    char *name = g_strndup(words + strspn(words, "-"), NAME_LENGTH);
    if (!text_is_object_name(name) || strlen(words) > NAME_LENGTH || table_get(capture->secrets, name)) {
        g_autofree char *digest = g_compute_checksum_for_string(G_CHECKSUM_SHA256, path, -1);
        str_take(&name, g_strdup_printf("%s%s%.10s", name, *name ? "-" : "", digest));
    }
    g_hash_table_add(capture->secrets, g_strdup(name));
    return name;
}

static Json *refer_to_secret(Capture *capture, const Ctl *ctl, const char *path, const char *why)
{
    g_autofree char *name = name_secret(capture, path);
    g_autofree char *outer = root_outer_path(capture->root, path);
    g_autofree char *file = g_shell_quote(outer ?: path);
    const char *namespace = ctl->namespace;
    log_info("%s %s, so it comes from a Secret. Give refitctl --secret %s/content=%s, or in a cluster run:", path, why,
             name, file);
    log_info("  kubectl -n %s create secret generic %s --from-file=content=%s && kubectl -n %s label secret "
             "%s " LABEL_HOST_SECRET "=true",
             namespace, name, file, namespace, name);
    return json_of("name", json_text(name), "key", json_text("content"));
}

static bool add_file(Capture *capture, const Ctl *ctl, const char *path, int handle, const Entry *entry, GError **error)
{
    g_autoptr(GBytes) content = entry_read_content(handle, CONTENT_LIMIT, path, error);
    if (!content)
        return false;
    g_autofree char *text = text_from_bytes(content);
    bool is_readable = is_open_to_all(capture->root, path, 0444) && is_in_open_directories(capture->root, path);
    bool is_public = is_readable && !table_get(capture->from_secrets, path);
    bool is_text = g_utf8_validate(text, (gssize)g_bytes_get_size(content), NULL);
    capture->text_size += is_public && is_text ? g_bytes_get_size(content) : 0;
    if (capture->text_size > CONTENT_LIMIT || json_length(capture->files) >= MAX_FILES)
        return fail(error, ERROR_LIMIT_EXCEEDED,
                    "with %s there is more than 1 MiB of text, or more than %d files; name fewer", path, MAX_FILES);
    bool would_open = !is_readable && (entry->mode & S_IROTH);
    unsigned mode = would_open ? entry->mode & ~(S_IRWXG | S_IRWXO) : entry->mode;
    if (would_open)
        log_warning("Only a directory, a group or an ACL hides %s, and a HostConfig carries none of those. So its mode "
                    "is %04o here, and not %04o. Check that its readers can still open it.",
                    path, mode, entry->mode);

    json_append(capture->files,
                json_of("path", json_text(path), "mode", json_text_take(g_strdup_printf("%04o", mode)), "owner",
                        owner_of(capture->users, entry->uid), "group", owner_of(capture->groups, entry->gid),
                        is_public && is_text ? "text" : "secret",
                        is_public && is_text ? json_text(text)
                                             : refer_to_secret(capture, ctl, path,
                                                               is_public     ? "is not text"
                                                               : is_readable ? "holds a Secret's value"
                                                                             : "cannot be read by every user")));
    return true;
}

/* Whether a config may name PATH. */
static bool check_path(const char *path, GError **error)
{
    if (!g_utf8_validate(path, -1, NULL))
        return fail(error, ERROR_INVALID_CONFIG, "the name of %s is not UTF-8", path);
    g_autoptr(Json) spec = json_of("files", json_list_of(json_of("path", json_text(path), "text", json_text(""))));
    g_autoptr(Json) translated = host_config_translate(spec, error);
    g_autoptr(Config) config = translated ? config_new(translated, error) : NULL;
    return config &&
           (!config->refusals->len || fail(error, ERROR_UNSUPPORTED, "%s", (const char *)config->refusals->pdata[0]));
}

/* PATH has no link in its directories. */
static bool add_path(Capture *capture, const Ctl *ctl, const char *path, GError **error)
{
    if (!g_hash_table_add(capture->seen, g_strdup(path)))
        return true;
    auto_fd handle = root_open(capture->root, path, O_PATH | O_NOFOLLOW, 0);
    g_auto(Entry) entry = {0};
    if (handle < 0)
        return fail_errno(error, "cannot read %s", path);
    if (!tree_check_place(capture->tree, path, error) || !check_path(path, error) ||
        !entry_read(handle, &entry, path, error))
        return false;
    if (entry.kind == ENTRY_FILE)
        return add_file(capture, ctl, path, handle, &entry, error);
    if (entry.kind != ENTRY_DIRECTORY) {
        log_warning("Left out: %s is a %s, and a HostConfig holds only files.", path, entry_kind_name(entry.kind));
        return true;
    }

    auto_fd readable = root_open(capture->root, path, O_RDONLY | O_DIRECTORY, 0);
    if (readable < 0)
        return fail_errno(error, "cannot list %s", path);
    g_autoptr(GPtrArray) names = root_list(capture->root, path);
    ARRAY_FOREACH (const char, name, names) {
        g_autofree char *child = g_build_filename(path, name, NULL);
        if (!add_path(capture, ctl, child, error))
            return false;
    }
    return true;
}

/* An entry at a link's path would replace the link, so the link's target stands for it. */
static char *final_path(const Root *root, const char *given, GError **error)
{
    g_autofree char *here = root->offline ? g_strdup("/") : g_get_current_dir();
    g_autofree char *path = g_path_is_absolute(given) ? g_strdup(given) : g_build_filename(here, given, NULL);
    g_autofree char *outer = *given ? root_outer_path(root, path) : NULL;
    g_autofree char *top = root_outer_path(root, "/");
    if (!outer || !top)
        return *given ? fail_errno_null(error, "cannot read %s", path)
                      : fail_null(error, ERROR_INVALID_CONFIG, "a path is empty");
    return g_canonicalize_filename(str_equal(top, "/") ? outer : outer + strlen(top), "/");
}

/* The output is meant for a repository, so a Secret's value stays out of it whatever the file's mode. */
static void note_secret_paths(Capture *capture)
{
    g_autoptr(Journal) journal = journal_load(capture->root, NULL);
    STRV_FOREACH (id, journal ? STRV(journal->current.id ?: "", journal->transaction.generation.id) : NULL) {
        g_autoptr(Target) target = *id ? target_load(capture->root, id, NULL) : NULL;
        g_autoptr(Config) config = target ? config_new(target->spec, NULL) : NULL;
        ARRAY_FOREACH (const ConfigEntry, entry, config ? config->entries : NULL) {
            char *path = entry->secret ? final_path(capture->root, entry->path, NULL) : NULL;
            if (path)
                g_hash_table_add(capture->from_secrets, path);
        }
    }
}

static bool command_capture(const Ctl *ctl, GError **error)
{
    const Root *root = ctl->host->root;
    g_auto(Capture) capture = {root,
                               tree_new(ctl->host, NULL, NULL, NULL),
                               json_list(),
                               table_new(NULL),
                               table_new(NULL),
                               table_new(NULL),
                               read_names(root, "/etc/passwd"),
                               read_names(root, "/etc/group"),
                               0};
    note_secret_paths(&capture);
    STRV_FOREACH (argument, ctl->arguments) {
        g_autofree char *path = final_path(root, argument, error);
        if (!path)
            return false;
        if (!add_path(&capture, ctl, path, error))
            return str_equal(path, argument) ? false : fail_prefix(error, "%s: ", argument);
    }
    if (!json_length(capture.files))
        return fail(error, ERROR_INVALID_CONFIG, "there is no file among those paths");

    g_autoptr(Json) object = json_of(
        "apiVersion", json_text("refit.dev/v1alpha1"), "kind", json_text("HostConfig"), "metadata",
        json_of("name", json_text("50-captured"), "labels", json_of(UPSTREAM_PREFIX "role", json_text("worker"))),
        "spec", json_of("files", json_ref(capture.files)));
    return ctl->json ? print_json(g_steal_pointer(&object)) : print_yaml(object, error);
}

const CtlCommand COMMAND_CAPTURE = {
    .name = "capture",
    .arguments = "PATH...",
    .least = 1,
    .most = ANY_NUMBER,
    .summary = "Print a HostConfig for those files, as they are on this host",
    .examples = STRV("refitctl capture /etc/chrony.conf /etc/sysctl.d > captured.yaml"),
    .run = command_capture,
};
