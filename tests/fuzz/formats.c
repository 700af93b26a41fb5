/* SPDX-License-Identifier: Apache-2.0 */
/* What users write. */
#include "common/config/payload.h"
#include "common/config/render.h"
#include "common/kube/credentials.h"
#include "common/kube/plugin.h"
#include "common/protocol/policy.h"
#include "common/protocol/window.h"
#include "common/util/io.h"
#include "common/util/text.h"
#include "common/util/yaml.h"
#include "ctl/export/archive.h"
#include "ctl/export/restore_node.h"
#include "tests/fuzz/fuzz.h"

static bool fuzz_yaml(GBytes *input)
{
    GError *error = NULL;
    g_autoptr(Json) documents = yaml_parse(input, &error);
    if (!fuzz_check(documents, &error))
        return false;
    JSON_FOREACH (document, documents) {
        g_autoptr(Json) again = json_is_object(document) ? json_parse(json_format(document), NULL) : NULL;
        g_assert(!again || json_length(again) == json_length(document));
    }
    return true;
}

/* The checked form of a config is a config, and means the same. */
static bool fuzz_ignition(GBytes *input)
{
    GError *error = NULL;
    g_autoptr(GPtrArray) objects = array_new(json_free);
    for (char *part; (part = fuzz_take());)
        g_ptr_array_add(objects, json_of("metadata", json_of("name", json_text("name")), "spec", fuzz_document(part)));
    g_autoptr(Config) config = render_config(objects, &error);
    if (!fuzz_check(config, &error))
        return false;

    g_autoptr(Json) stored = json_parse(json_format(config->spec), NULL);
    g_autoptr(Config) again = stored ? config_new(stored, &error) : NULL;
    g_assert(again || config->refusals->len || config->install_only);
    g_autofree char *digest = config_digest(config);
    g_autofree char *digest_again = again ? config_digest(again) : NULL;
    g_assert(str_equal(digest, digest_again) || config->refusals->len || config->install_only);
    g_clear_error(&error);
    return true;
}

static bool fuzz_data_url(GBytes *input)
{
    GError *error = NULL;
    g_autofree char *text = text_from_bytes(input);
    g_autoptr(GBytes) raw = source_decode_data_url(text, &error);
    if (fuzz_check(raw, &error)) {
        g_autoptr(GBytes) inflated = source_unpack(&(Source){.gzip = true}, raw, &error);
        fuzz_check(inflated, &error);
    }

    g_autoptr(GBytes) decoded = text_decode_base64(text);
    g_assert(!decoded || !text[strspn(text, G_CSET_A_2_Z G_CSET_a_2_z G_CSET_DIGITS "+/=")]);
    g_autoptr(Json) payload = payload_machine_config(input, &error);
    fuzz_check(payload, &error);
    return raw || decoded || payload;
}

static bool fuzz_policy(GBytes *input)
{
    g_autoptr(Json) object = json_of("spec", fuzz_document(fuzz_take()));
    g_autoptr(Json) node = fuzz_document(fuzz_take());
    g_autoptr(Labels) labels = labels_new(json_at(node, "labels"));
    g_autoptr(Policy) policy = policy_new(object);
    policy_outranks(policy, NULL, labels);
    if (policy->problem)
        return false;

    g_free(selector_to_text(policy->wait_for_pods));
    int64_t now = (int64_t)((uint64_t)json_int_at(node, "time") % UINT32_MAX) * SECOND;
    int64_t opening = windows_next_opening(policy->windows, now);
    g_assert(opening >= now && (opening == INT64_MAX || windows_next_opening(policy->windows, opening) == opening));
    g_assert(budget_of(policy->max_unavailable, 7, false, 1) >= 1);
    return true;
}

static char *path_to(int fd)
{
    return g_strdup_printf("/proc/self/fd/%d", fd);
}

static bool fuzz_kubeconfig(GBytes *input)
{
    GError *error = NULL;
    g_autoptr(Credentials) foreign = credentials_parse(input, &error);
    g_assert(!fuzz_check(foreign, &error) || !(foreign->plugin || foreign->token.path || foreign->key.path ||
                                               foreign->certificate.path || foreign->authority.path));

    g_autofree char *text = fuzz_take();
    g_autoptr(GBytes) file = text_to_bytes(text);
    auto_fd fd = io_memory_file(file, NULL);
    g_autofree char *path = path_to(fd);
    g_autoptr(Credentials) own = credentials_load(path, NULL, &error);
    if (!fuzz_check(own, &error))
        return false;
    g_assert(g_str_has_prefix(own->server, "https://"));

    /* The rest of the input is what a plugin says. A path could name any file on this machine. */
    g_clear_pointer(&own->token.path, g_free);
    g_autoptr(sd_event) loop = loop_new();
    g_autoptr(Http) http = http_new(loop);
    HttpCall *call = http_call_new(http, own->server, NULL, NULL);
    g_autoptr(Json) status = own->plugin ? plugin_run(own->plugin, &error) : NULL;
    credentials_take_from_plugin(own, status, error);
    credentials_apply(own, call);
    for (const struct curl_slist *header = call->headers; header; header = header->next)
        g_assert(!strpbrk(header->data, "\r\n"));
    http_call_free(call);
    return true;
}

static bool fuzz_export(GBytes *input)
{
    GError *error = NULL;
    auto_fd fd = io_memory_file(input, NULL);
    g_autofree char *path = path_to(fd);
    g_autoptr(Archive) archive = archive_load(path, &error);
    if (!fuzz_check(archive, &error))
        return false;
    ARRAY_FOREACH (const char, text, archive->objects) {
        g_autoptr(Json) object = json_parse(text, NULL);
        g_autoptr(Json) present = resource_new_object(&RESOURCE_NODE, NULL, "node");
        json_free(restore_node_patch(object, present, archive->id));
    }
    return true;
}

const FuzzTarget FORMAT_TARGETS[] = {{"yaml", fuzz_yaml},
                                     {"ignition", fuzz_ignition},
                                     {"data-url", fuzz_data_url},
                                     {"policy", fuzz_policy},
                                     {"kubeconfig", fuzz_kubeconfig},
                                     {"export", fuzz_export},
                                     {0}};
