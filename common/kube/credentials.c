#include "common/kube/credentials.h"

#include "common/digest.h"
#include "common/text.h"
#include "common/yaml.h"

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
    g_string_replace(joined, "\n", "", 0);
    credential->data = text_decode_base64(joined->str);
    return credential->data || fail(error, ERROR_BAD_CREDENTIALS, "%s is not base64", data_key);
}

static Json *find_section(Json *config, const char *list, const char *kind, const char *name, GError **error)
{
    Json *section = name ? json_at(json_find(json_at(config, list), "name", name), kind) : NULL;
    return section ?: fail_null(error, ERROR_BAD_CREDENTIALS, "there is no %s named \"%s\"", kind, name ?: "");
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

static bool read_kubeconfig(Json *config, const char *directory, Credentials *credentials, GError **error)
{
    const char *current = json_string_at(config, "current-context");
    if (str_empty(current))
        return fail(error, ERROR_BAD_CREDENTIALS, "current-context is not set");
    Json *context = find_section(config, "contexts", "context", current, error);
    Json *cluster =
        context ? find_section(config, "clusters", "cluster", json_string_at(context, "cluster"), error) : NULL;
    Json *user = cluster ? find_section(config, "users", "user", json_string_at(context, "user"), error) : NULL;
    if (!user || !refuse_keys(cluster, STRV("insecure-skip-tls-verify", "tls-server-name", "proxy-url"), error) ||
        !refuse_keys(user, STRV("exec", "auth-provider", "username", "as", "as-groups"), error))
        return false;

    credentials->server = json_strdup_at(cluster, "server");
    if (!credentials->server || !g_str_has_prefix(credentials->server, "https://"))
        return fail(error, ERROR_BAD_CREDENTIALS, "the server must be an https:// URL");
    if (g_str_has_suffix(credentials->server, "/"))
        *strrchr(credentials->server, '/') = '\0';

    if (!str_empty(json_string_at(user, "token")))
        credentials->token.data = text_to_bytes(json_string_at(user, "token"));
    return read_pem(cluster, "certificate-authority", directory, &credentials->authority, error) &&
           read_pem(user, "client-certificate", directory, &credentials->certificate, error) &&
           read_pem(user, "client-key", directory, &credentials->key, error) &&
           read_path(user, "tokenFile", directory, &credentials->token, error);
}

static Credentials *load_kubeconfig(const char *path, GError **error)
{
    g_autofree char *absolute = g_canonicalize_filename(path, NULL);
    g_autofree char *directory = g_path_get_dirname(absolute);
    g_autoptr(Credentials) credentials = g_new0(Credentials, 1);
    g_autoptr(Json) documents = yaml_load(path, error);
    if (documents && read_kubeconfig(json_object_array_get_idx(documents, 0), directory, credentials, error))
        return g_steal_pointer(&credentials);

    error_recode(error, ERROR_BAD_CREDENTIALS);
    return documents ? fail_prefix_null(error, "%s: ", path) : NULL;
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

Credentials *credentials_load(const char *kubeconfig, GError **error)
{
    const char *path = kubeconfig ?: g_getenv("KUBECONFIG");
    if (!str_empty(path))
        return load_kubeconfig(path, error);
    if (!str_empty(g_getenv("KUBERNETES_SERVICE_HOST")))
        return load_in_cluster(g_getenv("KUBERNETES_SERVICE_HOST"), error);

    g_autofree char *personal = g_build_filename(g_get_home_dir(), ".kube", "config", NULL);
    return load_kubeconfig(personal, error);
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

void credentials_apply(const Credentials *credentials, HttpCall *call)
{
    /* The cluster's authority replaces the system's; libcurl would trust both. */
    if (credentials->authority.data || credentials->authority.path) {
        curl_easy_setopt(call->easy, CURLOPT_CAINFO, NULL);
        curl_easy_setopt(call->easy, CURLOPT_CAPATH, NULL);
    }
    apply_pem(call->easy, &credentials->authority, CURLOPT_CAINFO, CURLOPT_CAINFO_BLOB);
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
