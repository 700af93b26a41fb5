/* SPDX-License-Identifier: Apache-2.0 */
#include "ctl/cluster/applied.h"

#include "common/protocol/annotations.h"
#include "coordinator/model/dpu_set.h"
#include "coordinator/model/pool.h"

/* The labels and annotations that Flux, Argo CD, Helm and kubectl's ApplySets add to each object that they apply. */
#define TRACKING_KEYS                                                                                                  \
    "^([a-z]+\\.toolkit\\.fluxcd\\.io|argocd\\.argoproj\\.io|meta\\.helm\\.sh|applyset\\.kubernetes\\.io)/|"           \
    "^app\\.kubernetes\\.io/(instance|managed-by)$"

bool applied_selects(Selector *selector, Json *object)
{
    g_autoptr(Labels) labels = labels_new(json_at(object, "metadata", "labels"));
    return selector_matches(selector, labels);
}

/* An object that a controller has made is in no repository, so a prune leaves it alone. */
bool applied_may_prune(Selector *selector, Json *live)
{
    return !object_is_rendered(resource_name(live), live) &&
           !json_length(json_at(live, "metadata", "ownerReferences")) &&
           !resource_annotation(live, UPSTREAM_PREFIX "generated-by-controller-version") &&
           applied_selects(selector, live);
}

Json *applied_with_tracking(Json *written, Json *live)
{
    Json *object = json_copy(written);
    STRV_FOREACH (part, STRV("labels", "annotations")) {
        Json *own = json_at(written, "metadata", part);
        JSON_FOREACH_MEMBER (key, value, !own || json_is_object(own) ? json_at(live, "metadata", part) : NULL)
            if (!json_at(own, key) && g_regex_match_simple(TRACKING_KEYS, key, G_REGEX_RAW, 0))
                json_set(json_ensure(json_at(object, "metadata"), part, json_map), key, json_ref(value));
    }
    return object;
}

char *applied_find_tool(Json *written, Json *live)
{
    Json *labels = json_at(live, "metadata", "labels");
    const char *flux = json_string_at(labels, "kustomize.toolkit.fluxcd.io/name");
    if (flux)
        return g_strconcat("Flux's Kustomization ",
                           json_string_at(labels, "kustomize.toolkit.fluxcd.io/namespace") ?: "", "/", flux, NULL);

    /* Argo CD 3 writes APPLICATION:GROUP/KIND:NAMESPACE/NAME in an annotation, and earlier versions a label. */
    const char *argo = resource_annotation(live, "argocd.argoproj.io/tracking-id");
    STRV_FOREACH (key, STRV("argocd.argoproj.io/instance", "app.kubernetes.io/instance"))
        if (!argo && !json_at(written, "metadata", "labels", key))
            argo = json_string_at(labels, key);
    return argo ? g_strdup_printf("Argo CD's Application %.*s", (int)strcspn(argo, ":"), argo) : NULL;
}

/* What has been applied at one place in an object: by kubectl's annotation, and by each server-side applier. */
typedef struct {
    Json *last_applied;
    Json *field_sets;
    bool exact;       /* whatever the cluster has here counts */
    bool exact_lists; /* likewise in a list, which is applied whole. DPF's CRDs fill in defaults there. */
} Applied;

static void applied_done(Applied *applied)
{
    json_free(applied->last_applied);
    json_free(applied->field_sets);
}
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Applied, applied_done)

static Applied descend(const Applied *applied, const char *key)
{
    g_autofree char *field = g_strconcat("f:", key, NULL);
    Json *sets = json_list();
    JSON_FOREACH (set, applied->field_sets)
        if (json_at(set, field))
            json_append(sets, json_ref(json_at(set, field)));
    return (Applied){json_ref(json_at(applied->last_applied, key)), sets, applied->exact, applied->exact_lists};
}

static char *compare(Json *written, Json *live, const Applied *applied, const char *path);

static char *compare_member(Json *written, Json *live, const Applied *applied, const char *path, const char *key)
{
    g_auto(Applied) inner = descend(applied, key);
    g_autofree char *place = *path ? g_strconcat(path, ".", key, NULL) : g_strdup(key);
    return compare(json_at(written, key), json_at(live, key), &inner, place);
}

static char *compare_lists(Json *written, Json *live, const Applied *applied, const char *path)
{
    char *difference = json_length(written) == json_length(live) ? NULL : g_strdup(path);
    for (size_t i = 0; !difference && i < json_length(written); i++) {
        g_autofree char *place = g_strdup_printf("%s[%zu]", path, i);
        difference = compare(json_object_array_get_idx(written, i), json_object_array_get_idx(live, i),
                             &(Applied){.exact = applied->exact_lists, .exact_lists = applied->exact_lists}, place);
    }
    return difference;
}

static char *compare(Json *written, Json *live, const Applied *applied, const char *path)
{
    if (!written && !applied->exact && !applied->last_applied && !json_length(applied->field_sets))
        return NULL;
    if (json_is_array(written ?: live) && json_is_array(live ?: written))
        return compare_lists(written, live, applied, path);
    if (!json_is_object(written ?: live) || !json_is_object(live ?: written))
        return json_object_equal(written, live) ? NULL : g_strdup(path);

    char *difference = NULL;
    JSON_FOREACH_MEMBER (key, value, written)
        difference = difference ?: compare_member(written, live, applied, path, key);
    JSON_FOREACH_MEMBER (key, value, live)
        difference =
            difference || json_at(written, key) ? difference : compare_member(written, live, applied, path, key);
    return difference;
}

Json *applied_secret_data(Json *secret)
{
    Json *data = json_is_object(json_at(secret, "data")) ? json_copy(json_at(secret, "data")) : json_map();
    JSON_FOREACH_MEMBER (key, value, json_at(secret, "stringData")) {
        const char *text = json_as_string(value) ?: "";
        json_set(data, key, json_text_take(g_base64_encode((const unsigned char *)text, strlen(text))));
    }
    return data;
}

/* The parts of OBJECT that bear on what the nodes run. */
static Json *relevant_parts(const Resource *resource, Json *object)
{
    Json *annotations = json_map();
    STRV_FOREACH (key, STRV(ANNOTATION_SHA256, ANNOTATION_NIC_FIRMWARE, ANNOTATION_ADOPT, ANNOTATION_TAKE_RSHIM,
                            ANNOTATION_PAYLOAD_SECRET, ANNOTATION_PAUSED, ANNOTATION_TRUST_LABELS))
        json_set(annotations, key, json_text(resource_annotation(object, key)));
    Json *spec = json_copy(json_at(object, "spec"));
    if (resource == &RESOURCE_POOL && json_is_object(spec))
        json_set(spec, "configuration", NULL);
    return json_of("metadata",
                   json_of("labels", json_ref(json_at(object, "metadata", "labels")), "annotations", annotations),
                   "spec", spec, "data", applied_secret_data(object));
}

char *applied_find_difference(const Resource *resource, Json *written, Json *live)
{
    g_auto(Applied) applied = {json_parse(resource_annotation(live, ANNOTATION_LAST_APPLIED), NULL), json_list(),
                               .exact_lists = !str_equal(resource->api_version, RESOURCE_DPU_SET.api_version)};
    JSON_FOREACH (manager, json_at(live, "metadata", "managedFields"))
        if (str_equal(json_string_at(manager, "operation"), "Apply"))
            json_append(applied.field_sets, json_ref(json_at(manager, "fieldsV1")));

    g_autoptr(Json) tracked = applied_with_tracking(written, live);
    g_autoptr(Json) ours = relevant_parts(resource, tracked), theirs = relevant_parts(resource, live);
    char *difference =
        compare_member(ours, theirs, &applied, "", "metadata") ?: compare_member(ours, theirs, &applied, "", "data");
    /* All of a config's spec reaches the hosts, whoever has written it. */
    applied.exact = resource == &RESOURCE_MACHINE_CONFIG || resource == &RESOURCE_HOST_CONFIG;
    return difference ?: compare_member(ours, theirs, &applied, "", "spec");
}
