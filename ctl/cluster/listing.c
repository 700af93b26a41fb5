/* SPDX-License-Identifier: Apache-2.0 */
#include "ctl/cluster/listing.h"

#include "common/kube/protobuf.h"

/* A page has to fit in one answer, and a config or a Secret can have 1.5 MiB. */
enum {
    LARGE_PER_PAGE = 40,
    OTHERS_PER_PAGE = 500
};

struct Listings {
    Kube *kube;
    ListingCallback callback;
    void *userdata;
    GPtrArray *all;
    size_t running;
    GError *error;
};

typedef struct {
    Listings *listings;
    const Resource *resource;
    char *namespace;
    char *selectors;
    bool metadata_only;
    bool may_be_undefined;
    ListingMode mode;
    KubeCall *call;
} Listing;

static void listing_free(Listing *listing)
{
    kube_cancel(&listing->call);
    g_free(listing->namespace);
    g_free(listing->selectors);
    g_free(listing);
}

Listings *listings_new(Kube *kube, ListingCallback callback, void *userdata)
{
    Listings listings = {kube, callback, userdata, array_new(listing_free)};
    return g_memdup(&listings, sizeof listings);
}

void listings_free(Listings *listings)
{
    if (!listings)
        return;
    g_ptr_array_unref(listings->all);
    g_clear_error(&listings->error);
    g_free(listings);
}

static void request_page(Listing *listing, const char *token);

static void on_object(Json *object, void *userdata)
{
    const Listing *listing = userdata;
    listing->listings->callback(listing->resource, object, listing->listings->userdata);
}

/* The next page is asked for first, so that the server works on it meanwhile. */
static bool read_page(Listing *listing, const GString *text)
{
    bool is_protobuf = protobuf_is_answer(text);
    g_autoptr(Json) metadata = is_protobuf ? protobuf_read_metadata(text) : list_page_read_metadata(text);
    if (!str_empty(json_string_at(metadata, "continue")))
        request_page(listing, json_string_at(metadata, "continue"));
    return metadata && (is_protobuf ? protobuf_read_objects : list_page_read_objects)(text, on_object, listing) >= 0;
}

static void on_page(const KubeReply *reply, void *userdata)
{
    Listing *listing = userdata;
    Listings *listings = listing->listings;
    listings->running--;
    if (listings->error || (listing->may_be_undefined && reply->status == HTTP_NOT_FOUND))
        return;
    if (reply->error || !read_page(listing, reply->text))
        error_set(&listings->error, reply->error ? error_code(reply->error) : ERROR_API_REFUSED, "cannot read %s: %s",
                  listing->resource->plural, reply->error ? reply->error->message : "the answer is not a list");
}

static void request_page(Listing *listing, const char *token)
{
    const Resource *resource = listing->resource;
    bool is_large =
        resource == &RESOURCE_MACHINE_CONFIG || resource == &RESOURCE_HOST_CONFIG || resource == &RESOURCE_SECRET;
    g_autoptr(GString) query = g_string_new(NULL);
    if (listing->mode == LISTING_FROM_CACHE)
        g_string_assign(query, "resourceVersion=0");
    else
        g_string_printf(query, "limit=%d", is_large ? LARGE_PER_PAGE : OTHERS_PER_PAGE);
    g_string_append(query, listing->selectors);
    if (token)
        g_string_append_uri_escaped(g_string_append(query, "&continue="), token, NULL, false);

    KubeRequest request = {.resource = resource,
                           .namespace = listing->namespace,
                           .query = query->str,
                           .metadata_only = listing->metadata_only,
                           .unparsed = true,
                           .protobuf = listing->mode != LISTING_WHOLE &&
                                       (listing->metadata_only || resource == &RESOURCE_NODE)};
    listing->listings->running++;
    kube_send(listing->listings->kube, request, &listing->call, on_page, listing);
}

void listings_add_as(Listings *listings, WatchScope scope, ListingMode mode)
{
    Listing *listing = g_new(Listing, 1);
    *listing = (Listing){listings,
                         scope.resource,
                         g_strdup(scope.namespace),
                         watch_scope_query(scope),
                         scope.metadata_only,
                         scope.may_be_undefined,
                         mode};
    g_ptr_array_add(listings->all, listing);
    request_page(listing, NULL);
}

void listings_add(Listings *listings, WatchScope scope)
{
    listings_add_as(listings, scope, LISTING_CURRENT);
}

bool listings_await(Listings *listings, GError **error)
{
    while (listings->running && !listings->error)
        loop_run_once(kube_loop(listings->kube));
    return !listings->error || fail_with(error, &listings->error);
}
