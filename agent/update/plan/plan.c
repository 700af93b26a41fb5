/* SPDX-License-Identifier: Apache-2.0 */
#include "agent/update/plan/plan.h"

#include <stdio.h>

#include "agent/update/store/notices.h"
#include "common/util/download.h"
#include "common/util/io.h"
#include "common/util/text.h"

static void change_free(Change *change)
{
    g_free(change->subject);
    g_free(change->detail);
    g_free(change->rule);
    record_free(change->actions);
    g_free(change);
}

void plan_free(Plan *plan)
{
    if (!plan)
        return;
    tree_free(plan->tree);
    scope_free(plan->scope);
    config_free(plan->config);
    policy_free(plan->policy);
    record_free(plan->target);
    g_hash_table_unref(plan->previous);
    g_hash_table_unref(plan->states);
    g_hash_table_unref(plan->work);
    g_hash_table_unref(plan->downloads);
    g_hash_table_unref(plan->cards);
    g_ptr_array_unref(plan->notices);
    record_clear(&ACTIONS_RECORD, &plan->actions);
    g_ptr_array_unref(plan->changes);
    g_ptr_array_unref(plan->units);
    g_ptr_array_unref(plan->retired_units);
    g_hash_table_unref(plan->owners);
    g_clear_pointer(&plan->vital_dependencies, g_hash_table_unref);
    g_free(plan->kubelet_version);
    g_free(plan);
}

Plan *plan_new(const Host *host, Journal *journal, const Target *target, PlanPurpose purpose)
{
    Plan plan = {
        .host = host,
        .journal = journal,
        .purpose = purpose,
        .target = record_copy(&TARGET_RECORD, target),
        .policy = policy_new(target->policy),
        .previous = table_new(record_free),
        .states = table_new(record_free),
        .work = table_new(record_free),
        .downloads = table_new(NULL),
        .notices = array_new(g_free),
        .changes = array_new(change_free),
        .actions.list = array_new(record_free),
        .units = array_new(g_free),
        .retired_units = array_new(g_free),
        .cards = table_new(NULL),
        .owners = table_new(NULL),
    };
    return g_memdup(&plan, sizeof plan);
}

void *plan_previous(Plan *plan, const Step *step)
{
    return record_map_ensure(plan->previous, step->state_type, step->name);
}

void *plan_state(Plan *plan, const Step *step)
{
    return record_map_ensure(plan->states, step->state_type, step->name);
}

void *plan_work(Plan *plan, const Step *step)
{
    return record_map_ensure(plan->work, step->work_type, step->name);
}

void *plan_find_work(const Plan *plan, const Step *step)
{
    return table_get(plan->work, step->name);
}

Change *plan_add(Plan *plan, const char *subject, const char *verb, const char *rule, Actions *actions)
{
    Change *change = g_new(Change, 1);
    *change = (Change){.subject = g_strdup(subject), .verb = verb, .rule = g_strdup(rule), .actions = actions};
    g_ptr_array_add(plan->changes, change);
    actions_merge(&plan->actions, actions);
    return change;
}

Change *plan_add_reboot(Plan *plan, const char *subject, const char *verb)
{
    return plan_add(plan, subject, verb, "it takes effect only at boot", actions_of(ACTION_REBOOT));
}

void plan_lacks_trial(Plan *plan, const char *why)
{
    plan->no_trial = true;
    notices_add(plan->notices, "There is no trial boot: %s. If the host does not come up, it needs its console.", why);
}

bool plan_may_bring(const Plan *plan, const char *name)
{
    /* By its last part, since /bin/x and /usr/bin/x can be one file. What a package or an image holds is not known. */
    const char *last = strrchr(name, '/') ? strrchr(name, '/') + 1 : name;
    ARRAY_FOREACH (const Change, change, plan->changes)
        if (change->file
                ? change->file->entry.kind != ENTRY_ABSENT && str_equal(strrchr(change->file->path, '/') + 1, last)
                : plan->brings_packages || (change->actions && change->actions->reboot))
            return true;
    return false;
}

void plan_needs(const Plan *plan, Needs *needs)
{
    /* It goes into an annotation. */
    g_autofree char *whole = actions_describe(&plan->actions);
    g_autofree char *action = text_printable(whole, KIB);
    needs->action = g_strconcat(action, plan->no_trial ? " (no trial boot)" : "", NULL);
    needs->drain = plan->actions.drain;
    needs->reboot = plan->actions.reboot;
    needs->changes = plan->changes->len;
    needs->only_cards = plan->changes->len > 0;
    ARRAY_FOREACH (const Change, change, plan->changes)
        needs->only_cards &= change->of_card;
    MAP_FOREACH (const char, serial, need, plan->cards)
        g_hash_table_insert(needs->cards, g_strdup(serial), g_strdup(need));
}

static bool write_piece(const void *data, size_t size, void *fd, GError **error)
{
    return io_write(*(int *)fd, data, size, "the download", error);
}

static GBytes *map_and_unpack(int fd, const Source *source, GError **error)
{
    g_autoptr(GBytes) raw = io_map(fd, "the download", error);
    return raw ? source_unpack(source, raw, error) : NULL;
}

static GBytes *download(Plan *plan, const Source *source, const char *name, GError **error)
{
    auto_fd cache = plan->purpose == PLAN_LOOK ? open(g_get_tmp_dir(), O_PATH | O_CLOEXEC)
                                               : store_open(plan->host->root, STORE_DOWNLOADS, NULL);
    g_autofree char *temporary = g_strdup_printf(".refit-%d-%s", getpid(), name);
    auto_fd fd = cache < 0 ? -1 : openat(cache, temporary, O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    if (fd < 0)
        return fail_errno_null(error, "cannot create a file to download into");

    plan->fetched = true;
    DownloadRequest request = {.url = source->url,
                               .limit = SOURCE_REMOTE_LIMIT,
                               .headers = source->headers,
                               .authorities = plan->config->authorities ?: plan->host->authorities,
                               .sink = write_piece,
                               .userdata = &fd};
    GBytes *content = download_run(request, error) ? map_and_unpack(fd, source, error) : NULL;
    if (!content || plan->purpose == PLAN_LOOK || fsync(fd) < 0 || renameat(cache, temporary, cache, name) < 0)
        unlinkat(cache, temporary, 0);
    return content;
}

GBytes *plan_fetch(Plan *plan, const Source *source, GError **error)
{
    if (source->content)
        return g_bytes_ref(source->content);

    g_autofree char *name = g_strconcat(source->hash, source->gzip ? ".gz" : "", NULL);
    g_autofree char *path = g_build_filename(STORE_DOWNLOADS, name, NULL);
    g_hash_table_add(plan->downloads, g_strdup(name));
    auto_fd cached = root_open(plan->host->root, path, O_RDONLY, 0);
    return (cached < 0 ? NULL : map_and_unpack(cached, source, NULL)) ?: download(plan, source, name, error);
}

bool plan_resolve_owner(Plan *plan, const char *table, ConfigOwner owner, uint32_t *id, GError **error)
{
    if (!owner.name) {
        *id = owner.id < 0 ? *id : (uint32_t)owner.id;
        return true;
    }

    if (g_hash_table_add(plan->owners, g_strdup(table))) {
        /* Image-based systems keep their own accounts in /usr/lib. */
        STRV_FOREACH (directory, STRV("/usr/lib/", "/etc/")) {
            g_autofree char *path = g_strconcat(directory, table, NULL);
            g_autofree char *text = tree_read_planned(plan->tree, path);
            g_auto(GStrv) lines = g_strsplit(text ?: "root:x:0", "\n", -1);
            STRV_FOREACH (line, lines) {
                g_auto(GStrv) fields = g_strsplit(line, ":", 4);
                guint64 number = 0;
                if (g_strv_length(fields) >= 3 &&
                    g_ascii_string_to_unsigned(fields[2], 10, 0, UINT32_MAX, &number, NULL))
                    g_hash_table_insert(plan->owners, g_strconcat(table, ":", fields[0], NULL),
                                        GUINT_TO_POINTER(number));
            }
        }
    }

    g_autofree char *key = g_strconcat(table, ":", owner.name, NULL);
    void *found = NULL;
    if (!g_hash_table_lookup_extended(plan->owners, key, NULL, &found))
        return fail(error, ERROR_UNKNOWN_OWNER,
                    "the host's /etc/%s has no \"%s\"; give an id, or add it under passwd in a MachineConfig, or a "
                    "user under users in a HostConfig",
                    table, owner.name);
    *id = GPOINTER_TO_UINT(found);
    return true;
}
