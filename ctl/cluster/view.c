/* SPDX-License-Identifier: Apache-2.0 */
#include "ctl/cluster/view.h"

#include "common/util/log.h"
#include "common/util/text.h"
#include "coordinator/status/inputs.h"
#include "ctl/cluster/listing.h"
#include "ctl/output/output.h"

#define SELECTION_LIFE MINUTE
#define LIVE_REDRAW_DELAY (250 * MSEC)
#define LIVE_REDRAW_PERIOD (15 * SECOND)

const Option OPTION_LIVE = {"live", "Read every Node, and not what the coordinator has published"};
const Option OPTION_WATCH = {"watch", "Keep showing progress", NULL, 'w'};
const Option OPTION_SELECTOR = {"selector", "Only the nodes with these labels, as in kubectl", "SELECTOR", 'l'};

static bool is_usable(const Published *published)
{
    return published->overview && !published->overview->lacks_rows;
}

static void disconnect(View *view)
{
    g_clear_pointer(&view->selected, g_hash_table_unref);
    g_clear_pointer(&view->published, published_free);
    g_clear_pointer(&view->cluster, cluster_free);
}

static bool reconnect(View *view, const Ctl *ctl, ClusterDepth depth, GError **error)
{
    disconnect(view);
    view->is_live = depth != READ_NOTHING;
    view->cluster = cluster_open(ctl, depth, error);
    view->published = view->cluster ? published_open(view->cluster->kube, ctl->namespace, error) : NULL;
    return view->published != NULL;
}

bool view_read_nodes(View *view, const Ctl *ctl, GError **error)
{
    return reconnect(view, ctl, ctl_flag(ctl, &OPTION_WATCH) ? FOLLOW_STATE : READ_STATE, error);
}

View *view_open(const Ctl *ctl, GError **error)
{
    g_autoptr(View) view = g_new0(View, 1);
    if (ctl_flag(ctl, &OPTION_LIVE))
        return view_read_nodes(view, ctl, error) ? g_steal_pointer(&view) : NULL;
    if (!reconnect(view, ctl, READ_NOTHING, error))
        return NULL;
    g_autoptr(GError) refusal = view->published->refusal ? g_error_copy(view->published->refusal) : NULL;
    if (!is_usable(view->published) && !view_read_nodes(view, ctl, error))
        return NULL;
    if (refusal)
        log_warning("%s. The Role refit-viewer has that right.", refusal->message);
    return g_steal_pointer(&view);
}

void view_free(View *view)
{
    if (view)
        disconnect(view);
    g_free(view);
}

static void add_name(const Resource *resource, Json *node, void *names)
{
    g_hash_table_add(names, g_strdup(resource_name(node)));
}

static bool select_nodes(View *view, const char *selector, GError **error)
{
    if (!selector || (view->selected && g_get_monotonic_time() - view->selected_at < SELECTION_LIFE))
        return true;
    /* From the server's cache. etcd knows no labels, so a list in pages would have the server decode every Node. */
    g_autoptr(GHashTable) names = table_new(NULL);
    g_autoptr(Listings) listings = listings_new(view->cluster->kube, add_name, names);
    listings_add_as(listings, (WatchScope){&RESOURCE_NODE, .labels = selector, .metadata_only = true},
                    LISTING_FROM_CACHE);
    view->selected_at = g_get_monotonic_time();
    /* During an outage, --watch goes on with the last selection. */
    if (!listings_await(listings, view->selected ? NULL : error))
        return view->selected != NULL;
    g_clear_pointer(&view->selected, g_hash_table_unref);
    view->selected = g_steal_pointer(&names);
    return true;
}

Overview *view_overview(View *view, const Ctl *ctl, GError **error)
{
    const char *selector = ctl_text(ctl, &OPTION_SELECTOR);
    if (!select_nodes(view, selector, error))
        return NULL;
    if (!view->is_live && is_usable(view->published))
        return record_ref(view->published->overview);
    if (!view->is_live && !(view_read_nodes(view, ctl, error) && select_nodes(view, selector, error)))
        return NULL;
    g_autoptr(Usage) usage = cluster_usage(view->cluster, g_get_real_time(), error);
    return usage ? overview_new(usage, NULL) : NULL;
}

void view_await_change(View *view)
{
    if (!view->is_live) {
        published_await_change(view->published, SECOND);
        return;
    }
    int64_t deadline = g_get_monotonic_time() + LIVE_REDRAW_PERIOD;
    do
        published_await_change(view->published, LIVE_REDRAW_DELAY);
    while (!view->cluster->changed && g_get_monotonic_time() < deadline);
    view->cluster->changed = false;
}

char *view_describe_age(const View *view, bool with_time)
{
    const Published *published = view->published;
    CoordinatorState state = published_coordinator(published);
    bool is_cut_off = state == COORDINATOR_UNKNOWN && published->lease_watch;
    const char *coordinator = is_cut_off ? "The API server does not answer. "
                              : state == COORDINATOR_ABSENT && !published->lease
                                  ? "No coordinator runs, nor has run in this namespace; see -n. "
                              : state == COORDINATOR_ABSENT  ? "No coordinator runs. "
                              : state == COORDINATOR_UNKNOWN ? "Whether a coordinator runs cannot be told. "
                              : !view->is_live && published_is_stale(published)
                                  ? "The coordinator runs, but publishes nothing; see its log. "
                                  : "";
    if (view->is_live)
        return g_strconcat(coordinator,
                           is_cut_off ? "This is how the Nodes stood before." : "Read from the Nodes just now.", NULL);
    if (!with_time)
        return g_strdup(coordinator);
    g_autofree char *age = format_duration(published_age(published));
    return g_strconcat(coordinator, "As of ", age, " ago",
                       *coordinator && !is_cut_off ? "; --live reads the Nodes." : ".", NULL);
}

Json *view_age_to_json(const View *view, bool with_time)
{
    CoordinatorState state = published_coordinator(view->published);
    return json_of("running", state == COORDINATOR_UNKNOWN ? NULL : json_flag(state == COORDINATOR_RUNS), "live",
                   json_flag(view->is_live), "ageSeconds",
                   with_time ? json_number(view->is_live ? 0 : published_age(view->published) / SECOND) : NULL);
}

GPtrArray *view_list_nodes(const Overview *overview, const char *group, GHashTable *names)
{
    GPtrArray *nodes = array_new(g_free);
    ARRAY_FOREACH (const OverviewRow, row, overview->rows) {
        MAP_FOREACH (const char, name, since, !group || array_has_string(row->groups, group) ? row->nodes : NULL) {
            if (names && !g_hash_table_contains(names, name))
                continue;
            ViewNode node = {name, row, *since ? text_parse_time(since) : 0};
            g_ptr_array_add(nodes, g_memdup(&node, sizeof node));
        }
    }
    g_ptr_array_sort(nodes, compare_by_first_string);
    return nodes;
}

Json *view_node_to_json(const ViewNode *node)
{
    const OverviewRow *row = node->row;
    return json_of("name", json_text(node->name), "pool", json_text(row->pool), "policy", json_text(row->policy),
                   "state", json_text(row->state), "currentConfig", json_text(row->current_config), "desiredConfig",
                   json_text(row->desired_config), "standing", json_text(standing_name(row->standing)), "code",
                   json_text(row->code), "message", json_text(row->message), "since",
                   node->since ? json_text_take(text_format_time(node->since, false)) : NULL, "retryable",
                   row->standing == STANDING_FAILED ? json_flag(row->retryable) : NULL, "fix", json_text(row->fix));
}

char *view_subject_id(Subject subject)
{
    return subject.node
               ? NULL
               : input_name(subject.kind, subject.group ? subject.group->object.key : subject.policy->object.key);
}

char *view_label(const OverviewGroup *group)
{
    const char *kind = g_str_has_prefix(group->id, RESOURCE_POOL.kind)     ? "pool"
                       : g_str_has_prefix(group->id, RESOURCE_POLICY.kind) ? "policy"
                                                                           : "dpuset";
    return g_strconcat(kind, strchr(group->id, '/'), NULL);
}
