/* SPDX-License-Identifier: Apache-2.0 */
#include "coordinator/render/server.h"

#include <microhttpd.h>
#include <netdb.h>
#include <sys/stat.h>

#include "common/util/text.h"

/* One peer must not take every connection from the probes. A BMC stops reading while its card writes. */
enum {
    MAX_CONNECTIONS = 512,
    MAX_PER_ADDRESS = 128,
    IDLE_TIMEOUT_S = 15,
    TRANSFER_TIMEOUT_S = 600
};

struct Server {
    struct MHD_Daemon *daemon;
    GMutex lock;
    GHashTable *offers;
    GHashTable *expected; /* a path to a bool: whether it was asked for */
    char *metrics;
    int ready;
};

/* Reference-counted, since a transfer can outlast the offer. */
typedef struct {
    int image;
    size_t image_size;
    GBytes *trailer;
} Offer;

static void offer_done(void *userdata)
{
    Offer *offer = userdata;
    fd_close(&offer->image);
    g_bytes_unref(offer->trailer);
}

static void offer_release(void *offer)
{
    g_atomic_rc_box_release_full(offer, offer_done);
}

static ssize_t read_offer(void *userdata, uint64_t position, char *buffer, size_t capacity)
{
    const Offer *offer = userdata;
    if (position < offer->image_size) {
        ssize_t count = pread(offer->image, buffer, capacity, (off_t)position);
        return count > 0 ? count : (ssize_t)MHD_CONTENT_READER_END_WITH_ERROR;
    }
    size_t size = 0;
    const char *trailer = g_bytes_get_data(offer->trailer, &size);
    size_t count = MIN(capacity, offer->image_size + size - position);
    memcpy(buffer, trailer + (position - offer->image_size), count);
    return (ssize_t)count;
}

static enum MHD_Result answer(void *userdata, struct MHD_Connection *connection, const char *path, const char *method,
                              const char *version, const char *upload, size_t *upload_size, void **state)
{
    Server *server = userdata;
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&server->lock);
    Offer *offer = g_hash_table_lookup(server->offers, path);
    bool *asked = table_get(server->expected, path);
    if (asked)
        *asked = true;
    char *metrics = str_equal(path, "/metrics") ? server->metrics : NULL;
    unsigned status = !g_strv_contains(STRV("GET", "HEAD"), method)              ? MHD_HTTP_METHOD_NOT_ALLOWED
                      : offer || asked || metrics || str_equal(path, "/healthz") ? MHD_HTTP_OK
                      : !str_equal(path, "/readyz")                              ? MHD_HTTP_NOT_FOUND
                      : g_atomic_int_get(&server->ready)                         ? MHD_HTTP_OK
                                                                                 : MHD_HTTP_SERVICE_UNAVAILABLE;
    struct MHD_Response *response =
        offer && status == MHD_HTTP_OK
            ? MHD_create_response_from_callback(offer->image_size + g_bytes_get_size(offer->trailer), 64 * KIB,
                                                read_offer, g_atomic_rc_box_acquire(offer), offer_release)
            : MHD_create_response_from_buffer(metrics ? strlen(metrics) : 0, metrics, MHD_RESPMEM_MUST_COPY);
    if (offer)
        MHD_set_connection_option(connection, MHD_CONNECTION_OPTION_TIMEOUT, (unsigned)TRANSFER_TIMEOUT_S);
    if (metrics)
        MHD_add_response_header(response, MHD_HTTP_HEADER_CONTENT_TYPE, "text/plain; version=0.0.4");
    enum MHD_Result result = MHD_queue_response(connection, status, response);
    MHD_destroy_response(response);
    return result;
}

Server *server_new(const char *address, GError **error)
{
    g_autofree char *url = g_strconcat("http://", address, NULL);
    g_autofree char *host = NULL;
    int port = -1;
    g_uri_split(url, G_URI_FLAGS_NONE, NULL, NULL, &host, &port, NULL, NULL, NULL, NULL);
    g_autofree char *service = g_strdup_printf("%d", port);
    struct addrinfo *found = NULL;
    const struct addrinfo hints = {.ai_flags = AI_PASSIVE | AI_NUMERICHOST, .ai_socktype = SOCK_STREAM};
    if (port < 0 || getaddrinfo(str_empty(host) ? "0.0.0.0" : host, service, &hints, &found) != 0)
        return fail_null(error, ERROR_INVALID_CONFIG, "--listen takes ADDRESS:PORT or :PORT, not \"%s\"", address);

    g_autoptr(Server) server = g_atomic_rc_box_new0(Server);
    g_mutex_init(&server->lock);
    server->offers = table_new(offer_release);
    server->expected = table_new(g_free);
    unsigned flags = MHD_USE_AUTO_INTERNAL_THREAD | (found->ai_family == AF_INET6 ? MHD_USE_DUAL_STACK : 0);
    server->daemon =
        MHD_start_daemon(flags, (uint16_t)port, NULL, NULL, answer, server, MHD_OPTION_SOCK_ADDR, found->ai_addr,
                         MHD_OPTION_CONNECTION_LIMIT, MAX_CONNECTIONS, MHD_OPTION_PER_IP_CONNECTION_LIMIT,
                         MAX_PER_ADDRESS, MHD_OPTION_CONNECTION_TIMEOUT, IDLE_TIMEOUT_S, MHD_OPTION_END);
    freeaddrinfo(found);
    return server->daemon ? g_steal_pointer(&server) : fail_errno_null(error, "cannot listen on %s", address);
}

static void server_done(void *userdata)
{
    Server *server = userdata;
    g_clear_pointer(&server->daemon, MHD_stop_daemon);
    g_hash_table_unref(server->offers);
    g_hash_table_unref(server->expected);
    g_free(server->metrics);
    g_mutex_clear(&server->lock);
}

Server *server_ref(Server *server)
{
    return g_atomic_rc_box_acquire(server);
}

void server_unref(Server *server)
{
    if (server)
        g_atomic_rc_box_release_full(server, server_done);
}

void server_set_ready(Server *server, bool ready)
{
    g_atomic_int_set(&server->ready, ready);
}

void server_set_metrics(Server *server, char *text)
{
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&server->lock);
    str_take(&server->metrics, text);
}

char *server_offer(Server *server, int image, GBytes *trailer)
{
    struct stat status = {0};
    fstat(image, &status);
    Offer *offer = g_atomic_rc_box_new(Offer);
    *offer = (Offer){image, (size_t)status.st_size, g_bytes_ref(trailer)};

    g_autofree char *first = text_random_token();
    g_autofree char *second = text_random_token();
    char *path = g_strconcat("/images/", first, second, ".bfb", NULL);
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&server->lock);
    g_hash_table_insert(server->offers, g_strdup(path), offer);
    return path;
}

void server_withdraw(Server *server, const char *path)
{
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&server->lock);
    g_hash_table_remove(server->offers, path);
    g_hash_table_remove(server->expected, path);
}

void server_expect(Server *server, const char *path)
{
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&server->lock);
    g_hash_table_insert(server->expected, g_strdup(path), g_new0(bool, 1));
}

bool server_was_asked(Server *server, const char *path)
{
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&server->lock);
    const bool *asked = table_get(server->expected, path);
    return asked && *asked;
}
