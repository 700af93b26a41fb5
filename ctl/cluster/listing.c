/* SPDX-License-Identifier: Apache-2.0 */
#include "ctl/cluster/listing.h"

/* A page has to fit in one answer, and a config can have 1.5 MiB. */
enum {
    CONFIGS_PER_PAGE = 40,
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
    bool may_be_undefined;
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

/* AT is the quote that opens a string. Returns what follows the one that closes it. */
static const char *pass_string(const char *at)
{
    for (at++; *(at += strcspn(at, "\"\\")) == '\\' && at[1];)
        at += 2;
    return at + (*at != '\0');
}

/* AT is inside an array. Returns the bracket that closes it. */
static const char *find_array_end(const char *at)
{
    for (size_t depth = 1; *(at += strcspn(at, "\"[]"));) {
        depth += (size_t)(*at == '[') - (size_t)(*at == ']');
        if (!depth)
            break;
        at = *at == '"' ? pass_string(at) : at + 1;
    }
    return at;
}

/* Building trees of these would take most of the time of a plan for a large fleet. Text that is spaced otherwise than
 * the API server's just stays whole. */
static void empty_bulky_arrays(GString *text)
{
    char *end = text->str;
    const char *kept = text->str;
    for (const char *at = text->str; (at = strchr(at, '"'));) {
        bool is_bulky = g_str_has_prefix(at, "\"images\":[") || g_str_has_prefix(at, "\"managedFields\":[");
        at = pass_string(at);
        if (!is_bulky)
            continue;
        size_t size = (size_t)(at + 2 - kept);
        at = find_array_end(at + 2);
        end = (char *)memmove(end, kept, size) + size;
        kept = at;
    }
    g_string_erase(text, end - text->str, kept - end);
}

static void request_page(Listing *listing, const char *token);

static void on_page(const KubeReply *reply, void *userdata)
{
    Listing *listing = userdata;
    Listings *listings = listing->listings;
    listings->running--;
    if (listings->error || (listing->may_be_undefined && reply->status == HTTP_NOT_FOUND))
        return;
    if (!reply->error && listing->resource == &RESOURCE_NODE)
        empty_bulky_arrays(reply->text);
    g_autoptr(Json) page = reply->error ? NULL : json_parse_any_depth(reply->text->str, reply->text->len);
    if (!resource_version(page)) {
        error_set(&listings->error, reply->error ? error_code(reply->error) : ERROR_API_REFUSED, "cannot read %s: %s",
                  listing->resource->plural, reply->error ? reply->error->message : "the answer is not a list");
        return;
    }
    if (!str_empty(json_string_at(page, "metadata", "continue")))
        request_page(listing, json_string_at(page, "metadata", "continue"));
    JSON_FOREACH (object, json_at(page, "items"))
        if (resource_name(object))
            listings->callback(listing->resource, object, listings->userdata);
}

static void request_page(Listing *listing, const char *token)
{
    const Resource *resource = listing->resource;
    bool is_large = resource == &RESOURCE_MACHINE_CONFIG || resource == &RESOURCE_HOST_CONFIG;
    g_autoptr(GString) query = g_string_new(NULL);
    g_string_printf(query, "limit=%d%s", is_large ? CONFIGS_PER_PAGE : OTHERS_PER_PAGE, listing->selectors);
    if (token)
        g_string_append_uri_escaped(g_string_append(query, "&continue="), token, NULL, false);
    /* Pods need not be the very latest, and the server's cache has an index of them by node. */
    else if (resource == &RESOURCE_POD)
        g_string_append(query, "&resourceVersion=0");
    listing->listings->running++;
    kube_send(
        listing->listings->kube,
        (KubeRequest){.resource = resource, .namespace = listing->namespace, .query = query->str, .unparsed = true},
        &listing->call, on_page, listing);
}

void listings_add(Listings *listings, WatchScope scope)
{
    Listing *listing = g_new(Listing, 1);
    *listing = (Listing){listings, scope.resource, g_strdup(scope.namespace), watch_scope_query(scope),
                         scope.may_be_undefined};
    g_ptr_array_add(listings->all, listing);
    request_page(listing, NULL);
}

bool listings_await(Listings *listings, GError **error)
{
    while (listings->running && !listings->error)
        loop_run_once(kube_loop(listings->kube));
    return !listings->error || fail_with(error, &listings->error);
}
