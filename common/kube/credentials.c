/* SPDX-License-Identifier: Apache-2.0 */
#include "common/kube/credentials.h"

#include "common/util/digest.h"
#include "common/util/text.h"
#include "common/util/yaml.h"

#define PLUGIN_PAUSE SECOND
#define EXPIRY_MARGIN (30 * SECOND)
#define SERVICE_ACCOUNT "/var/run/secrets/kubernetes.io/serviceaccount/"

static void credential_done(Credential *credential)
{
    g_clear_pointer(&credential->data, g_bytes_unref);
    g_free(credential->path);
}

void credentials_free(Credentials *credentials)
{
    if (!credentials)
        return;
    g_free(credentials->server);
    g_free(credentials->proxy);
    curl_slist_free_all(credentials->routes);
    json_free(credentials->plugin);
    g_free(credentials->plugin_problem);
    credential_done(&credentials->authority);
    credential_done(&credentials->certificate);
    credential_done(&credentials->key);
    credential_done(&credentials->token);
    g_free(credentials);
}

static bool read_path(Json *section, const char *key, const char *directory, Credential *credential, GError **error)
{
    const char *path = json_string_at(section, key);
    if (str_empty(path))
        return true;
    credential->path = g_canonicalize_filename(path, directory);
    return access(credential->path, R_OK) == 0 || fail_errno(error, "cannot read %s %s", key, credential->path);
}

static bool read_pem(Json *section, const char *key, const char *directory, Credential *credential, GError **error)
{
    g_autofree char *data_key = g_strconcat(key, "-data", NULL);
    const char *data = json_string_at(section, data_key);
    if (str_empty(data))
        return read_path(section, key, directory, credential, error);

    g_autoptr(GString) joined = g_string_new(data);
    text_replace(joined, "\n", "");
    credential->data = text_decode_base64(joined->str);
    return credential->data || fail(error, ERROR_BAD_CREDENTIALS, "%s is not base64", data_key);
}

typedef struct {
    Json *json;
    const char *directory; /* of the file that has it, for its relative paths */
} Section;

/* FILES is a list of {"config", "directory"}, of which the first to have a thing wins. */
static bool find_section(Json *files, const char *kind, const char *name, Section *ret_section, GError **error)
{
    g_autofree char *list = g_strconcat(kind, "s", NULL);
    JSON_FOREACH (file, name ? files : NULL) {
        *ret_section = (Section){json_at(json_find(json_at(file, "config", list), "name", name), kind),
                                 json_string_at(file, "directory")};
        if (ret_section->json)
            return true;
    }
    return fail(error, ERROR_BAD_CREDENTIALS, "there is no %s named \"%s\"", kind, name ?: "");
}

/* Ignoring one of these would connect to another place, or as someone else, than the file says. */
static bool refuse_keys(Json *section, const char *const *keys, GError **error)
{
    STRV_FOREACH (key, keys) {
        Json *value = json_at(section, key);
        if (json_as_bool(value) || json_length(value) || !str_empty(json_as_string(value)))
            return fail(error, ERROR_BAD_CREDENTIALS, "%s is not supported", key);
    }
    return true;
}

static bool read_cluster(Section cluster, Credentials *credentials, GError **error)
{
    const char *name = json_string_at(cluster.json, "tls-server-name");
    g_autoptr(GUri) uri = g_uri_parse(json_string_at(cluster.json, "server") ?: "", G_URI_FLAGS_ENCODED, NULL);
    if (!uri || !str_equal(g_uri_get_scheme(uri), "https") || str_empty(g_uri_get_host(uri)))
        return fail(error, ERROR_BAD_CREDENTIALS, "the server must be an https:// URL");
    /* Messages name the server, and this would be the rest of a password. */
    if (strchr(g_uri_get_host(uri), '@') || strchr(g_uri_get_path(uri), '@'))
        return fail(error, ERROR_BAD_CREDENTIALS, "the URL of the server has an @ that must be written as %%40");
    const char *host = g_uri_get_host(uri);
    credentials->server = g_uri_join(G_URI_FLAGS_ENCODED, "https", NULL, str_empty(name) ? host : name,
                                     g_uri_get_port(uri), g_uri_get_path(uri), NULL, NULL);
    if (g_str_has_suffix(credentials->server, "/"))
        *strrchr(credentials->server, '/') = '\0';
    g_autofree char *route = strchr(host, ':') ? g_strdup_printf("::[%s]:", host) : g_strdup_printf("::%s:", host);
    credentials->routes = str_empty(name) ? NULL : curl_slist_append(NULL, route);
    credentials->proxy = json_strdup_at(cluster.json, "proxy-url");
    return refuse_keys(cluster.json, STRV("insecure-skip-tls-verify"), error) &&
           read_pem(cluster.json, "certificate-authority", cluster.directory, &credentials->authority, error);
}

/* A plugin is told of the cluster in other terms than the file's. */
static Json *cluster_for_plugin(Json *cluster, const Credential *authority)
{
    g_autofree char *pem = NULL;
    size_t size = 0;
    Json *told =
        json_of("config",
                json_ref(json_at(json_find(json_at(cluster, "extensions"), "name", "client.authentication.k8s.io/exec"),
                                 "extension")));
    STRV_FOREACH (key,
                  STRV("server", "tls-server-name", "certificate-authority-data", "proxy-url", "disable-compression"))
        json_set(told, key, json_ref(json_at(cluster, key)));
    if (authority->path && g_file_get_contents(authority->path, &pem, &size, NULL))
        json_set(told, "certificate-authority-data", json_text_take(g_base64_encode((unsigned char *)pem, size)));
    return told;
}

static bool read_user(Section user, Section cluster, Credentials *credentials, GError **error)
{
    if (json_at(user.json, "exec"))
        credentials->plugin =
            json_of("exec", json_ref(json_at(user.json, "exec")), "cluster",
                    cluster_for_plugin(cluster.json, &credentials->authority), "directory", json_text(user.directory));
    if (!str_empty(json_string_at(user.json, "token")))
        credentials->token.data = text_to_bytes(json_string_at(user.json, "token"));
    return refuse_keys(user.json, STRV("auth-provider", "username", "as", "as-groups"), error) &&
           read_pem(user.json, "client-certificate", user.directory, &credentials->certificate, error) &&
           read_pem(user.json, "client-key", user.directory, &credentials->key, error) &&
           read_path(user.json, "tokenFile", user.directory, &credentials->token, error);
}

static bool read_kubeconfig(Json *files, const char *current, Credentials *credentials, GError **error)
{
    JSON_FOREACH (file, files)
        current = str_empty(current) ? json_string_at(file, "config", "current-context") : current;
    if (str_empty(current))
        return fail(error, ERROR_BAD_CREDENTIALS, "current-context is not set");
    Section context = {0}, cluster = {0}, user = {0};
    return find_section(files, "context", current, &context, error) &&
           find_section(files, "cluster", json_string_at(context.json, "cluster"), &cluster, error) &&
           find_section(files, "user", json_string_at(context.json, "user"), &user, error) &&
           read_cluster(cluster, credentials, error) && read_user(user, cluster, credentials, error);
}

/* As for kubectl, a list may name files that do not exist. */
static Credentials *load_kubeconfig(const char *const *paths, const char *context, GError **error)
{
    g_autoptr(Json) files = json_list();
    STRV_FOREACH (path, paths) {
        if (paths[1] && access(path, F_OK) < 0)
            continue;
        g_autofree char *absolute = g_canonicalize_filename(path, NULL);
        g_autoptr(Json) documents = yaml_load(path, error);
        if (!documents) {
            error_recode(error, ERROR_BAD_CREDENTIALS);
            return NULL;
        }
        json_append(files, json_of("config", json_ref(json_object_array_get_idx(documents, 0)), "directory",
                                   json_text_take(g_path_get_dirname(absolute))));
    }
    g_autoptr(Credentials) credentials = g_new0(Credentials, 1);
    if (read_kubeconfig(files, context, credentials, error))
        return g_steal_pointer(&credentials);
    error_recode(error, ERROR_BAD_CREDENTIALS);
    return fail_prefix_null(error, "%s: ", paths[1] ? "$KUBECONFIG" : paths[0]);
}

Credentials *credentials_parse(GBytes *kubeconfig, GError **error)
{
    /* The parser's message could quote a key. */
    g_autoptr(Json) documents = yaml_parse(kubeconfig, NULL);
    if (!json_length(documents))
        return fail_null(error, ERROR_BAD_CREDENTIALS, "it holds no kubeconfig");
    Json *config = json_object_array_get_idx(documents, 0);
    JSON_FOREACH (user, json_at(config, "users"))
        if (!refuse_keys(json_at(user, "user"), STRV("exec", "tokenFile", "client-certificate", "client-key"), error))
            return NULL;
    JSON_FOREACH (cluster, json_at(config, "clusters"))
        if (!refuse_keys(json_at(cluster, "cluster"), STRV("certificate-authority"), error))
            return NULL;

    g_autoptr(Json) files = json_list_of(json_of("config", json_ref(config)));
    g_autoptr(Credentials) credentials = g_new0(Credentials, 1);
    return read_kubeconfig(files, NULL, credentials, error) ? g_steal_pointer(&credentials) : NULL;
}

static Credentials *load_in_cluster(const char *host, GError **error)
{
    guint64 port = 0;
    if (!g_ascii_string_to_unsigned(g_getenv("KUBERNETES_SERVICE_PORT") ?: "443", 10, 1, UINT16_MAX, &port, NULL))
        return fail_null(error, ERROR_BAD_CREDENTIALS, "KUBERNETES_SERVICE_PORT is not a port number");
    if (access(SERVICE_ACCOUNT "token", R_OK) < 0)
        return fail_null(error, ERROR_BAD_CREDENTIALS, "cannot read " SERVICE_ACCOUNT "token: %s", g_strerror(errno));

    Credentials *credentials = g_new0(Credentials, 1);
    credentials->server = g_uri_join(G_URI_FLAGS_NONE, "https", NULL, host, (int)port, "", NULL, NULL);
    credentials->authority.path = g_strdup(SERVICE_ACCOUNT "ca.crt");
    credentials->token.path = g_strdup(SERVICE_ACCOUNT "token");
    return credentials;
}

Credentials *credentials_load(const char *kubeconfig, const char *context, GError **error)
{
    g_auto(GStrv) list = g_strsplit(g_getenv("KUBECONFIG") ?: "", ":", -1);
    if (!str_empty(kubeconfig) || list[0])
        return load_kubeconfig(str_empty(kubeconfig) ? (const char *const *)list : STRV(kubeconfig), context, error);
    /* As in kubectl. A pipeline's pod may have a kubeconfig for another cluster than the one that it runs in. */
    g_autofree char *personal = g_build_filename(g_get_home_dir(), ".kube", "config", NULL);
    if (!str_empty(g_getenv("KUBERNETES_SERVICE_HOST")) && str_empty(context) && access(personal, F_OK) < 0)
        return load_in_cluster(g_getenv("KUBERNETES_SERVICE_HOST"), error);
    return load_kubeconfig(STRV(personal), context, error);
}

char *credentials_fingerprint(const Credentials *credentials)
{
    g_autoptr(Digest) digest = digest_new(EVP_sha256());
    digest_add_text(digest, credentials->server);
    const Credential *parts[] = {&credentials->authority, &credentials->certificate, &credentials->token};
    for (size_t i = 0; i < G_N_ELEMENTS(parts); i++) {
        g_autofree char *text = parts[i]->data ? text_from_bytes(parts[i]->data) : NULL;
        if (!text && parts[i]->path)
            g_file_get_contents(parts[i]->path, &text, NULL, NULL);
        digest_add_text(digest, text ?: "");
    }
    return digest_finish(digest);
}

static void apply_pem(CURL *easy, const Credential *credential, CURLoption path_option, CURLoption blob_option)
{
    if (credential->data) {
        struct curl_blob blob = {.flags = CURL_BLOB_COPY};
        blob.data = (void *)g_bytes_get_data(credential->data, &blob.len);
        curl_easy_setopt(easy, blob_option, &blob);
    } else if (credential->path) {
        curl_easy_setopt(easy, path_option, credential->path);
    }
}

static void replace_from(Credential *credential, Json *status, const char *key)
{
    if (!json_string_at(status, key))
        return;
    credential_done(credential);
    *credential = (Credential){.data = text_to_bytes(json_string_at(status, key))};
}

void credentials_take_from_plugin(Credentials *credentials, Json *status, const GError *error)
{
    str_take(&credentials->plugin_problem, error ? g_strdup(error->message) : NULL);
    replace_from(&credentials->token, status, "token");
    replace_from(&credentials->certificate, status, "clientCertificateData");
    replace_from(&credentials->key, status, "clientKeyData");
    if (status)
        credentials->plugin_expiry = text_parse_time(json_string_at(status, "expirationTimestamp")) ?: INT64_MAX;
    /* A plugin with a cache gives the same again until the end is near, so each wait is half of what is left. */
    int64_t now = g_get_real_time();
    int64_t left = status ? credentials->plugin_expiry - now : 0;
    credentials->plugin_due = now + MAX(PLUGIN_PAUSE, left - MIN(EXPIRY_MARGIN, left / 2));
}

void credentials_note_refusal(Credentials *credentials)
{
    credentials->plugin_expiry = 0;
    credentials->plugin_due = MIN(credentials->plugin_due, g_get_real_time() + PLUGIN_PAUSE);
}

void credentials_apply(Credentials *credentials, HttpCall *call)
{
    curl_easy_setopt(call->easy, CURLOPT_CONNECT_TO, credentials->routes);
    if (!str_empty(credentials->proxy))
        curl_easy_setopt(call->easy, CURLOPT_PROXY, credentials->proxy);

    /* The cluster's authority replaces the system's; libcurl would trust both. */
    if (credentials->authority.data || credentials->authority.path)
        curl_easy_setopt(call->easy, CURLOPT_CAPATH, NULL);
    if (credentials->authority.data)
        http_call_trust(call, credentials->authority.data);
    else if (credentials->authority.path)
        curl_easy_setopt(call->easy, CURLOPT_CAINFO, credentials->authority.path);
    apply_pem(call->easy, &credentials->certificate, CURLOPT_SSLCERT, CURLOPT_SSLCERT_BLOB);
    apply_pem(call->easy, &credentials->key, CURLOPT_SSLKEY, CURLOPT_SSLKEY_BLOB);

    g_autofree char *token = NULL;
    if (credentials->token.path)
        g_file_get_contents(credentials->token.path, &token, NULL, NULL);
    if (!token && credentials->token.data)
        token = text_from_bytes(credentials->token.data);
    if (token) {
        g_autofree char *value = g_strconcat("Bearer ", g_strstrip(token), NULL);
        http_call_add_header(call, "Authorization", value);
    }
}
