/* SPDX-License-Identifier: Apache-2.0 */
#include <stdio.h>
#include <sys/ioctl.h>

#include "ctl/commands/status_screen.h"
#include "ctl/host/local.h"

/* The screen's size when the output is not a terminal. */
enum {
    USUAL_WIDTH = 160,
    USUAL_HEIGHT = 24,
    LEAST_WIDTH = 60,
    LEAST_HEIGHT = 16
};

static const Option OPTION_ALL = {"all", "A line for every node", NULL, 'A'};

/* What the argument narrows the fleet to. */
typedef struct {
    char *group; /* its id */
    char *node;
} Focus;

static void focus_done(Focus *focus)
{
    g_free(focus->group);
    g_free(focus->node);
}
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Focus, focus_done)

static bool find_focus(const Ctl *ctl, Focus *focus, GError **error)
{
    Subject subject = {0};
    g_autoptr(Cluster) cluster = cluster_open(ctl, READ_SUBJECT, error);
    if (!cluster || !cluster_find(cluster, ctl->arguments[0], &subject, error))
        return false;
    *focus = (Focus){view_subject_id(subject), subject.node ? g_strdup(subject.node->name) : NULL};
    return true;
}

/* Adds to SHOWN the groups that have one of NODES, or that the user has asked for. */
static void add_groups(GPtrArray *shown, const GPtrArray *groups, const GPtrArray *nodes, const Focus *focus, bool all)
{
    ARRAY_FOREACH (OverviewGroup, group, groups) {
        bool bears = all || str_equal(group->id, focus->group);
        ARRAY_FOREACH (const ViewNode, node, bears ? NULL : nodes)
            bears = bears || array_has_string(node->row->groups, group->id);
        if (bears)
            g_ptr_array_add(shown, group);
    }
}

static Json *to_json(const GPtrArray *groups, const GPtrArray *nodes, Json *age)
{
    Json *json = json_of("coordinator", age, "pools", json_list(), "dpuSets", json_list(), "nodes", json_list());
    ARRAY_FOREACH (const OverviewGroup, group, groups)
        json_append(json_at(json, group->namespace ? "dpuSets" : "pools"),
                    json_of("name", json_text(group->name), "namespace", json_text(group->namespace), "target",
                            json_text(group->target), "state", json_text(group->state), "total",
                            json_number(group->total), "updated", json_number(group->updated), "degraded",
                            json_number(group->degraded), "images", json_text(group->images), "note",
                            json_text(group->note)));
    ARRAY_FOREACH (const ViewNode, node, nodes)
        json_append(json_at(json, "nodes"), view_node_to_json(node));
    return json;
}

/* Without its times, the text changes only when the fleet does. */
static char *draw(const Ctl *ctl, const View *view, const Overview *overview, const Focus *focus, bool with_times)
{
    g_autoptr(GHashTable) one = focus->node ? table_new(NULL) : NULL;
    if (one && (!view->selected || table_get(view->selected, focus->node)))
        g_hash_table_add(one, g_strdup(focus->node));
    g_autoptr(GPtrArray) nodes = view_list_nodes(overview, focus->group, one ?: view->selected);
    g_autoptr(GPtrArray) groups = g_ptr_array_new();
    bool whole = !focus->group && !one && !view->selected;
    add_groups(groups, overview->pools, nodes, focus, whole);
    add_groups(groups, overview->sets, nodes, focus, whole);
    if (ctl->json) {
        g_autoptr(Json) json = to_json(groups, nodes, view_age_to_json(view, with_times));
        return g_strconcat(ctl_flag(ctl, &OPTION_WATCH) ? json_format(json) : json_format_pretty(json), "\n", NULL);
    }

    struct winsize size = {0};
    if (ioctl(STDOUT_FILENO, TIOCGWINSZ, &size) < 0 || !size.ws_col)
        size = (struct winsize){.ws_row = USUAL_HEIGHT, .ws_col = USUAL_WIDTH};
    g_autofree char *age = view_describe_age(view, with_times);
    Screen screen = {groups,
                     nodes,
                     age,
                     with_times ? kube_server_time(view->cluster->kube) : 0,
                     MAX(size.ws_col, LEAST_WIDTH),
                     MAX(size.ws_row, LEAST_HEIGHT)};
    return ctl_flag(ctl, &OPTION_ALL) || one ? screen_list_all(&screen) : screen_summarise(&screen);
}

static bool command_status(const Ctl *ctl, GError **error)
{
    if (ctl->host->root->offline && !ctl->kubeconfig)
        return local_explain(ctl, error);
    g_auto(Focus) focus = {0};
    if (ctl->arguments[0] && !find_focus(ctl, &focus, error))
        return false;

    bool watches = ctl_flag(ctl, &OPTION_WATCH);
    bool redraws = watches && !ctl->json && isatty(STDOUT_FILENO);
    g_autoptr(View) view = view_open(ctl, error);
    g_autofree char *shown = NULL;
    for (; view; view_await_change(view)) {
        g_autoptr(Overview) overview = view_overview(view, ctl, error);
        if (!overview)
            return false;
        g_autofree char *comparable = watches ? draw(ctl, view, overview, &focus, redraws) : NULL;
        if (watches && str_equal(comparable, shown))
            continue;
        g_autofree char *text = draw(ctl, view, overview, &focus, true);
        const char *separator = redraws ? "\033[H\033[2J" : shown && !ctl->json ? "\n" : "";
        if (printf("%s%s", separator, text) < 0 || fflush(stdout) != 0 || !watches)
            return true;
        str_take(&shown, g_steal_pointer(&comparable));
    }
    return false;
}

const CtlCommand COMMAND_STATUS = {
    .name = "status",
    .arguments = "[NAME]",
    .most = 1,
    .summary = "Show the fleet's totals, and what is moving or stuck",
    .details = "NAME narrows that to a pool, a DPUSet, a policy or a node. JSON always has every node.",
    .examples = STRV("refitctl status --watch", "refitctl status worker --all",
                     "refitctl status -l topology.kubernetes.io/zone=a"),
    .options = OPTIONS(&OPTION_ALL, &OPTION_SELECTOR, &OPTION_WATCH, &OPTION_LIVE),
    .run = command_status,
};
