/* SPDX-License-Identifier: Apache-2.0 */
#include "ctl/forecast/forecast.h"

#include "coordinator/render/facets.h"
#include "coordinator/render/render.h"

static void forecast_done(Forecast *forecast)
{
    g_hash_table_unref(forecast->changes);
    g_hash_table_unref(forecast->transitions);
    g_hash_table_unref(forecast->facets);
    g_hash_table_unref(forecast->installs);
    g_hash_table_unref(forecast->paused);
    json_free(forecast->rendered);
    json_free(forecast->live);
    record_free(forecast->preview);
    cluster_free(forecast->cluster);
}
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Forecast, forecast_done)

static void take_object(const Resource *resource, Json *object, void *userdata)
{
    Forecast *forecast = userdata;
    Kind kind = 0;
    while (kind_resource(kind) != resource)
        kind++;
    g_autofree char *key = resource_key_of(object);
    fleet_update(forecast->fleet, kind, key, object);
    if (kind >= KIND_MACHINE_CONFIG && kind <= KIND_FLAVOR)
        json_set(json_ensure(forecast->live, resource->kind, json_map), key, json_ref(object));
}

static bool read_cluster(Forecast *forecast, GError **error)
{
    Kube *kube = forecast->cluster->kube;
    g_autoptr(Listings) listings = listings_new(kube, take_object, forecast);
    for (Kind kind = 0; kind <= KIND_FLAVOR; kind++)
        listings_add(listings, fleet_scope(forecast->fleet, kind));
    if (!listings_await(listings, error) || !forecast_read_install_mode(forecast, error))
        return false;

    g_autoptr(GError) problem = NULL;
    listings_add(listings, fleet_scope(forecast->fleet, KIND_REMEDIATION));
    if (!listings_await(listings, &problem))
        preview_warn(forecast->preview, "A node that medik8s holds is not shown as blocked, since the plan %s.",
                     problem->message);
    return true;
}

Preview *forecast_run(const Ctl *ctl, const ApplyScope *scope, bool with_diffs, GError **error)
{
    const GPtrArray *manifests = scope->manifests;
    if (!manifests->len && !scope->prunes)
        return fail_null(error, ERROR_INVALID_MANIFEST, "the files hold none of Refit's kinds");
    Cluster *cluster = cluster_open(ctl, READ_NOTHING, error);
    if (!cluster)
        return NULL;
    g_auto(Forecast) forecast = {scope,
                                 with_diffs,
                                 cluster,
                                 cluster->fleet,
                                 record_new(&PREVIEW_RECORD),
                                 .live = json_map(),
                                 .rendered = json_map(),
                                 .paused = g_hash_table_new(NULL, NULL),
                                 .installs = table_new(g_free),
                                 .facets = table_new(facets_free),
                                 .transitions = table_new(NULL),
                                 .changes = table_new(NULL)};
    if (!read_cluster(&forecast, error))
        return NULL;
    render_sets(forecast.fleet);
    forecast_note_installs(&forecast);

    bool rendered = forecast_apply(&forecast, manifests, error) && forecast_read_secrets(&forecast, manifests, error) &&
                    forecast_render(&forecast, error) && forecast_read_cards(&forecast, error);
    g_autoptr(Usage) usage = rendered ? cluster_usage(cluster, 0, error) : NULL;
    if (!usage)
        return NULL;
    forecast_note_installs(&forecast);
    forecast_nodes(&forecast, usage);
    forecast_time(&forecast);
    return forecast_find_blocking_pods(&forecast, error) ? g_steal_pointer(&forecast.preview) : NULL;
}
