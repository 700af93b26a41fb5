/* SPDX-License-Identifier: Apache-2.0 */
#include "agent/fetch.h"

#include "common/protocol/node.h"
#include "common/util/text.h"
#include "hw/vpd.h"

/* The right to read a target is given just before the target, and an API server can be a moment behind. */
#define FIRST_PAUSE (100 * MSEC)
enum {
    MAX_DENIALS = 5
};

typedef struct {
    Fetch *fetch;
    const Resource *resource;
    char *namespace;
    char *name;
    Timer pause;
    unsigned denials;
    KubeCall *call;
    Json *into;
    char *key;
    char *subject;
    bool optional;
} Part;

struct Fetch {
    Kube *kube;
    Json *answers;
    GPtrArray *parts;
    GError *error;
    Timer finish;
    FetchCallback callback;
    void *userdata;
};

static void part_free(Part *part)
{
    kube_cancel(&part->call);
    timer_done(&part->pause);
    g_free(part->namespace);
    g_free(part->name);
    g_free(part->key);
    g_free(part->subject);
    g_free(part);
}

void fetch_free(Fetch *fetch)
{
    if (!fetch)
        return;
    g_ptr_array_unref(fetch->parts);
    json_free(fetch->answers);
    g_clear_error(&fetch->error);
    timer_done(&fetch->finish);
    g_free(fetch);
}

static void finish(void *userdata)
{
    Fetch *fetch = userdata;
    g_autoptr(GError) error = g_steal_pointer(&fetch->error);
    g_autoptr(Json) answers = error ? NULL : json_ref(fetch->answers);
    fetch->callback(answers, error, fetch->userdata);
}

static void ask(Fetch *fetch, KubeRequest request, Json *into, const char *key, bool optional);

static void on_answer(const KubeReply *reply, void *userdata)
{
    Part *part = userdata;
    Fetch *fetch = part->fetch;
    bool denied = reply->status == HTTP_FORBIDDEN && part->name && part->resource != &RESOURCE_MACHINE_CONFIGURATION;
    if (denied && !part->optional && part->denials < MAX_DENIALS) {
        timer_start(&part->pause, FIRST_PAUSE << part->denials++);
        return;
    }
    if (!reply->error)
        json_set(part->into, part->key, json_object_new_string_len(reply->text->str, (int)reply->text->len));
    else if (!fetch->error && denied && !part->optional)
        error_set(&fetch->error, error_code(reply->error),
                  "cannot read %s: %s. A node may read only what refit-coordinator has assigned to it; under another "
                  "controller, set agent.readAllConfigs in the chart",
                  part->subject, reply->error->message);
    else if (!fetch->error && !denied && reply->status != HTTP_NOT_FOUND)
        error_set(&fetch->error, error_code(reply->error), "cannot read %s: %s", part->subject, reply->error->message);
    else if (!fetch->error && !part->optional)
        error_set(&fetch->error, ERROR_TARGET_MISSING, "%s does not exist", part->subject);

    /* Without Refit's CRDs, this may be OpenShift, with a disruption policy of its own. */
    if (reply->status == HTTP_NOT_FOUND && str_equal(part->key, "policies"))
        ask(fetch, (KubeRequest){.resource = &RESOURCE_MACHINE_CONFIGURATION, .name = "cluster"}, fetch->answers,
            "machineConfiguration", true);

    ARRAY_FOREACH (const Part, other, fetch->parts)
        if (other->call || timer_is_running(&other->pause))
            return;
    finish(fetch);
}

static void send_request(void *userdata)
{
    Part *part = userdata;
    KubeRequest request = {
        .resource = part->resource, .namespace = part->namespace, .name = part->name, .unparsed = true};
    kube_send(part->fetch->kube, request, &part->call, on_answer, part);
}

static void ask(Fetch *fetch, KubeRequest request, Json *into, const char *key, bool optional)
{
    Part *part = g_new(Part, 1);
    g_autofree char *name = request.name ? resource_key(request.namespace, request.name) : g_strdup("objects");
    *part = (Part){fetch,
                   request.resource,
                   g_strdup(request.namespace),
                   g_strdup(request.name),
                   .into = into,
                   .key = g_strdup(key),
                   .subject = g_strconcat(request.resource->kind, " ", name, NULL),
                   .optional = optional};
    timer_init(&part->pause, kube_loop(fetch->kube), send_request, part);
    g_ptr_array_add(fetch->parts, part);
    send_request(part);
}

/* NAMESPACE and SECRET, or NULL if TEXT is not those with a slash between. */
static GStrv split_secret(const char *text)
{
    g_auto(GStrv) place = g_strsplit(text, "/", 2);
    bool valid = g_strv_length(place) == 2 && text_is_object_name(place[0]) && text_is_object_name(place[1]);
    return valid ? g_steal_pointer(&place) : NULL;
}

static bool ask_for_config(Fetch *fetch, const char *config, const char *values, const Journal *journal, GError **error)
{
    g_autoptr(Json) map = values ? json_parse(values, NULL) : json_map();
    const char *secret = json_string_at(map, VALUES_SECRET);
    g_auto(GStrv) place = secret ? split_secret(secret) : NULL;
    if (!text_is_object_name(config))
        return fail(error, ERROR_INVALID_TARGET, "\"%.300s\" is not the name of a MachineConfig", config);
    if (!json_is_object(map) || (secret && !place))
        return fail(error, ERROR_INVALID_TARGET, "%s is not a map of values",
                    annotation_key(ANNOTATION_DESIRED_VALUES));

    bool runs = journal && str_equal(config, journal->current.config) && str_equal(values, journal->current.values);
    if (!str_equal(config, CONFIG_ADOPTED))
        ask(fetch, (KubeRequest){.resource = &RESOURCE_MACHINE_CONFIG, .name = config}, fetch->answers, "machineConfig",
            runs);
    if (place)
        ask(fetch, (KubeRequest){.resource = &RESOURCE_SECRET, .namespace = place[0], .name = place[1]}, fetch->answers,
            "configSecret", runs);
    return true;
}

/* A Secret that has been collected is no loss if each of its cards runs it already. */
static bool is_needed(const char *secret, Json *assignments, const Journal *journal)
{
    JSON_FOREACH_MEMBER (serial, name, assignments) {
        g_autofree char *its_secret = card_target_secret(json_as_string(name) ?: "");
        const CardRecord *record = journal ? table_get(journal->cards, serial) : NULL;
        if (str_equal(its_secret, secret) && !(record && str_equal(record->target, json_as_string(name))))
            return true;
    }
    return false;
}

static bool ask_for_cards(Fetch *fetch, const char *dpus, const Journal *journal, GError **error)
{
    g_autoptr(Json) map = json_parse(dpus, NULL);
    if (!json_is_object(map) || json_length(map) > NODE_MAX_CARDS)
        return fail(error, ERROR_INVALID_TARGET, "%s is not a map of at most %d serials",
                    annotation_key(ANNOTATION_DESIRED_DPUS), NODE_MAX_CARDS);

    Json *secrets = json_ensure(fetch->answers, "secrets", json_map);
    JSON_FOREACH_MEMBER (serial, value, map) {
        g_autofree char *secret = card_target_secret(json_as_string(value) ?: "");
        g_auto(GStrv) place = split_secret(secret);
        if (!serial_is_valid(serial) || !place)
            return fail(error, ERROR_INVALID_TARGET, "%s must map serials to NAMESPACE/SECRET",
                        annotation_key(ANNOTATION_DESIRED_DPUS));
        if (json_at(secrets, secret))
            continue;
        json_set(secrets, secret, json_text(""));
        ask(fetch, (KubeRequest){.resource = &RESOURCE_SECRET, .namespace = place[0], .name = place[1]}, secrets,
            secret, !is_needed(secret, map, journal));
    }
    return true;
}

Fetch *fetch_start(Kube *kube, const char *config, const char *values, const char *dpus, const Journal *journal,
                   FetchCallback callback, void *userdata)
{
    Fetch *fetch = g_new(Fetch, 1);
    *fetch = (Fetch){kube, json_of("config", json_text(config), "values", json_text(values), "dpus", json_text(dpus)),
                     array_new(part_free), .callback = callback, .userdata = userdata};
    timer_init(&fetch->finish, kube_loop(kube), finish, fetch);

    if (!ask_for_config(fetch, config, values, journal, &fetch->error) ||
        (dpus && !ask_for_cards(fetch, dpus, journal, &fetch->error))) {
        g_ptr_array_set_size(fetch->parts, 0);
        timer_start(&fetch->finish, 0);
        return fetch;
    }
    ask(fetch, (KubeRequest){.resource = &RESOURCE_POLICY}, fetch->answers, "policies", true);
    return fetch;
}
