/* SPDX-License-Identifier: Apache-2.0 */
#include "ctl/host/local_plan.h"
#include "agent/update/hooks.h"
#include "agent/update/plan/summary.h"
#include "common/util/text.h"
#include "ctl/output/output.h"
#include "ctl/output/text_diff.h"

/* Whether FILE is hidden from other users, before or after the change. */
static bool is_private(const Plan *plan, const Wanted *file)
{
    if ((file->entry.kind == ENTRY_FILE && !(file->entry.mode & 04)) ||
        (file->live.kind == ENTRY_FILE && !(file->live.mode & 04)))
        return true;
    for (g_autofree char *above = g_path_get_dirname(file->path); above[1];
         str_take(&above, g_path_get_dirname(above))) {
        const Wanted *wanted = g_hash_table_lookup(plan->tree->wanted, above);
        g_auto(Entry) live = {0};
        auto_fd handle = root_open(plan->host->root, above, O_PATH, 0);
        if ((wanted && wanted->entry.kind == ENTRY_DIRECTORY && !(wanted->entry.mode & 01)) ||
            (entry_read(handle, &live, above, NULL) && live.kind == ENTRY_DIRECTORY && !(live.mode & 01)))
            return true;
    }
    return false;
}

static Json *content_diff(const Plan *plan, const Wanted *file)
{
    Json *diff = json_list();
    if (!file || file->hard_link || wanted_changes_in_place(file) ||
        (!file->entry.content && file->live.kind != ENTRY_FILE && !file->live.content))
        return diff;
    if (config_is_secret(plan->config, file->cause) || config_is_secret(scope_previous(plan->scope), file->cause)) {
        json_append(diff, json_text("(content hidden: from a Secret)"));
        return diff;
    }
    if (is_private(plan, file)) {
        json_append(diff, json_text("(content hidden: not world-readable)"));
        return diff;
    }

    g_autoptr(GBytes) before = file->live.content ? g_bytes_ref(file->live.content) : NULL;
    bool readable = file->live.kind != ENTRY_FILE ||
                    (file->live.size <= TEXT_DIFF_LIMIT && root_read(plan->host->root, file->path, &before, NULL));
    g_autoptr(GPtrArray) lines = array_new(g_free);
    if (readable)
        text_diff(lines, before, file->entry.content, 0);
    else
        json_append(diff, json_text("(content not shown: binary or large)"));
    ARRAY_FOREACH (const char, line, lines)
        json_append(diff, json_text(line));
    return diff;
}

static GPtrArray *list_notices(const Plan *plan)
{
    GPtrArray *notices = array_new(g_free);
    ARRAY_FOREACH (const Difference, difference, plan->scope->left_alone)
        g_ptr_array_add(notices, difference_describe(difference));
    array_add_copies(notices, plan->notices);
    return notices;
}

Json *local_plan_to_json(const Plan *plan)
{
    Json *changes = json_list();
    ARRAY_FOREACH (const Change, change, plan->changes)
        json_append(changes, json_of(change->file ? "path" : "subject", json_text(change->subject), "change",
                                     json_text(change->verb), "detail", json_text(change->detail), "action",
                                     json_text_take(actions_describe(change->actions)), "rule", json_text(change->rule),
                                     "irreversible", json_flag(change->irreversible), "diff",
                                     plan->purpose == PLAN_LOOK ? content_diff(plan, change->file) : NULL));
    g_autoptr(GPtrArray) notices = list_notices(plan);
    return json_of("config", json_text(plan->target->config), "changes", changes, "notices", json_from_strings(notices),
                   "action", json_text_take(actions_describe(&plan->actions)), "drain", json_flag(plan->actions.drain),
                   "reboot", json_flag(plan->actions.reboot));
}

void local_print_plan(const Plan *plan, bool with_content)
{
    ARRAY_FOREACH (const Change, change, plan->changes) {
        g_autofree char *action = actions_describe(change->actions);
        g_autofree char *consequence = change->rule ? g_strdup_printf("  => %s (%s)", action, change->rule) : NULL;
        print_line("%-7s %s%s%s%s%s", change->verb, change->subject, change->detail ? ": " : "", change->detail ?: "",
                   change->irreversible ? "  (cannot be undone)" : "", change->irreversible ? "" : consequence ?: "");
        g_autoptr(Json) diff = with_content ? content_diff(plan, change->file) : NULL;
        JSON_FOREACH (item, diff) {
            g_autoptr(GString) line = g_string_new(json_as_string(item));
            text_replace(line, "\t", "    ");
            print_line("        %s", line->str);
        }
    }
    g_autoptr(HostHooks) hooks = hooks_of(plan);
    for (HookPoint point = 0; hooks && point < HOOK_POINT_COUNT; point++)
        ARRAY_FOREACH (const HostHook, hook, hooks->at[point])
            print_line("%-7s %s: %s", "hook", hook_point_name(point), hook->name);
    g_autoptr(GPtrArray) notices = list_notices(plan);
    ARRAY_FOREACH (const char, notice, notices)
        print_line("%-7s %s", "note", notice);
    g_autofree char *host_action = actions_describe(&plan->actions);
    g_autofree char *action = summary_describe_action(plan, host_action, NULL);
    if (plan->changes->len)
        print_line("%u change%s; action: %s", plan->changes->len, plan->changes->len == 1 ? "" : "s", action);
    else
        print_line("No changes.");
}
