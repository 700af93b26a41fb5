/* SPDX-License-Identifier: Apache-2.0 */
#include "ctl/cluster/published.h"

#include "common/protocol/packed.h"
#include "common/util/text.h"

#define STALE_AFTER (45 * SECOND)

static void take_renewal(Published *published)
{
    if (published->digest &&
        str_equal(resource_annotation(published->lease, ANNOTATION_OVERVIEW_DIGEST), published->digest))
        published->true_at =
            MAX(published->true_at, text_parse_time(json_string_at(published->lease, "spec", "renewTime")));
}

static void on_overview(const char *key, Json *object, void *userdata)
{
    Published *published = userdata;
    const char *digest = resource_annotation(object, ANNOTATION_OVERVIEW_DIGEST);
    g_autoptr(Json) json = packed_to_json(json_string_at(object, "binaryData", OVERVIEW_KEY));
    record_free(published->overview);
    published->overview = json_int_at(json, "format") == OVERVIEW_FORMAT
                              ? record_from_json(&OVERVIEW_RECORD, json, ERROR_UNKNOWN_ANSWER, NULL)
                              : NULL;
    published->confirmed |= published->opened && digest && !str_equal(digest, published->digest);
    record_set_text(&published->digest, digest);
    published->true_at = text_parse_time(resource_annotation(object, ANNOTATION_OVERVIEW_TIME));
    take_renewal(published);
    published->changed = true;
}

static void on_lease(const char *key, Json *object, void *userdata)
{
    Published *published = userdata;
    bool renewed =
        published->opened && object &&
        !str_equal(json_string_at(object, "spec", "renewTime"), json_string_at(published->lease, "spec", "renewTime"));
    json_take(&published->lease, json_ref(object));
    take_renewal(published);
    published->renewal_seen = renewed ? g_get_monotonic_time() : published->renewal_seen;
    published->confirmed |= renewed && published->digest &&
                            str_equal(resource_annotation(object, ANNOTATION_OVERVIEW_DIGEST), published->digest);
    published->changed = true;
}

static void on_lease_removed(const char *key, void *userdata)
{
    on_lease(key, NULL, userdata);
}

/* A missing right is no failure here. The command then reads the Nodes, or says what it could not read. */
static bool await(Published *published, Watch **watch, GError **error)
{
    g_autoptr(GError) problem = NULL;
    if (watch_await(*watch, &problem))
        return true;
    if (error_code(problem) != ERROR_API_REFUSED)
        return fail_with(error, &problem);
    g_clear_pointer(watch, watch_free);
    published->refusal = published->refusal ?: g_steal_pointer(&problem);
    return true;
}

Published *published_open(Kube *kube, const char *namespace, GError **error)
{
    g_autoptr(Published) published = g_new0(Published, 1);
    published->kube = kube;
    /* If the overview is deleted, the last one stays in use until the coordinator has written it again. */
    published->overview_watch =
        watch_new(kube, (WatchScope){&RESOURCE_CONFIG_MAP, namespace, "metadata.name", OVERVIEW_NAME},
                  (WatchHandlers){on_overview}, published);
    published->lease_watch =
        watch_new(kube, (WatchScope){&RESOURCE_LEASE, namespace, "metadata.name", COORDINATOR_LEASE},
                  (WatchHandlers){on_lease, on_lease_removed}, published);
    published->opened =
        await(published, &published->overview_watch, error) && await(published, &published->lease_watch, error);
    return published->opened ? g_steal_pointer(&published) : NULL;
}

void published_free(Published *published)
{
    if (!published)
        return;
    watch_free(published->overview_watch);
    watch_free(published->lease_watch);
    record_free(published->overview);
    g_clear_error(&published->refusal);
    g_free(published->digest);
    json_free(published->lease);
    g_free(published);
}

CoordinatorState published_coordinator(const Published *published)
{
    if (!published->lease_watch || !watch_is_current(published->lease_watch))
        return COORDINATOR_UNKNOWN;
    /* A workstation's clock can be far off, so times are compared with the API server's. */
    int64_t silence = published->renewal_seen
                          ? g_get_monotonic_time() - published->renewal_seen
                          : kube_server_time(published->kube) -
                                text_parse_time(json_string_at(published->lease, "spec", "renewTime"));
    return !str_empty(json_string_at(published->lease, "spec", "holderIdentity")) &&
                   silence / SECOND < json_int_at(published->lease, "spec", "leaseDurationSeconds")
               ? COORDINATOR_RUNS
               : COORDINATOR_ABSENT;
}

static void on_timeout(void *userdata)
{
    ((Published *)userdata)->changed = true;
}

void published_await_change(Published *published, int64_t timeout)
{
    Timer timer;
    timer_init(&timer, kube_loop(published->kube), on_timeout, published);
    timer_start(&timer, timeout);
    while (!published->changed)
        loop_run_once(kube_loop(published->kube));
    timer_done(&timer);
    published->changed = false;
}

bool published_is_followed(const Published *published)
{
    return published->overview_watch && watch_is_current(published->overview_watch);
}

int64_t published_age(const Published *published)
{
    return MAX(0, kube_server_time(published->kube) - published->true_at);
}

bool published_is_stale(const Published *published)
{
    return published_age(published) > STALE_AFTER;
}
