/* SPDX-License-Identifier: Apache-2.0 */
#include "agent/update/os/ostree.h"

#define TIMEOUT (30 * MINUTE)

bool ostree_is_booted(const Root *root)
{
    return root_exists(root, "/run/ostree-booted");
}

/* "rpm-ostree" or "bootc"; NULL if neither can run. */
static const char *ostree_tool(const Host *host)
{
    /* rpm-ostree first: it can also layer packages, and set kernel arguments. */
    STRV_FOREACH (tool, STRV("rpm-ostree", "bootc"))
        if (ostree_is_booted(host->root) && runner_can_run(&host->runner, tool))
            return tool;
    return NULL;
}

bool ostree_has_rpm_ostree(const Host *host)
{
    return str_equal(ostree_tool(host), "rpm-ostree");
}

void ostree_status_free(OstreeStatus *status)
{
    g_free(status->booted);
    g_free(status->next);
    g_free(status->image);
    g_ptr_array_unref(status->layered);
    g_ptr_array_unref(status->removals);
    g_free(status);
}

static OstreeStatus from_rpm_ostree(Json *answer)
{
    Json *first = NULL;
    Json *booted = NULL;
    bool has_rollback = false;
    size_t booted_index = 0;
    JSON_FOREACH (deployment, json_at(answer, "deployments")) {
        first = first ?: deployment;
        booted = json_bool_at(deployment, "booted") ? deployment : booted;
        booted_index += !booted;
        has_rollback |= deployment != booted && !json_bool_at(deployment, "staged");
    }
    /* A reference looks like ostree-unverified-registry:IMAGE or ostree-image-signed:docker://IMAGE. IMAGE itself can
     * start with a host called "registry" and a port. */
    const char *image = json_string_at(booted, "container-image-reference") ?: "";
    bool image_signed = g_str_has_prefix(image, "ostree-image-signed:");
    const char *transport = strstr(image, "docker://") ? "docker://" : "registry:";
    image = strstr(image, transport) ? strstr(image, transport) + strlen(transport) : image;
    return (OstreeStatus){
        .booted = json_strdup_at(booted, "id"),
        .next = json_strdup_at(first, "id"),
        .image = g_strdup(image),
        .image_signed = image_signed,
        .staged = json_bool_at(first, "staged"),
        .has_rollback = has_rollback,
        .booted_index = booted_index,
        .layered = json_to_strings(json_at(booted, "requested-packages")),
        .removals = json_to_strings(json_at(booted, "requested-base-removals")),
    };
}

static OstreeStatus from_bootc(Json *answer)
{
    Json *status = json_at(answer, "status");
    Json *next =
        json_at(status, "staged") ?: json_at(status, json_bool_at(status, "rollbackQueued") ? "rollback" : "booted");
    return (OstreeStatus){
        .booted = json_strdup_at(status, "booted", "image", "imageDigest"),
        .next = json_strdup_at(next, "image", "imageDigest"),
        .image = g_strdup(json_string_at(status, "booted", "image", "image", "image") ?: ""),
        .image_signed = str_equal(json_string_at(status, "booted", "image", "image", "signature"), "containerPolicy"),
        .staged = json_at(status, "staged") != NULL,
        .has_rollback = json_at(status, "rollback") != NULL,
        .layered = array_new(g_free),
        .removals = array_new(g_free),
    };
}

OstreeStatus *ostree_status(const Host *host, GError **error)
{
    const char *tool = ostree_tool(host);
    g_autofree char *output = NULL;
    if (!tool)
        return fail_null(error, ERROR_UNSUPPORTED, "this host has neither rpm-ostree nor bootc");
    if (!host_run(host, STRV(tool, "status", "--json"), 5 * MINUTE, &output, error))
        return NULL;

    g_autoptr(Json) answer = json_parse(output, NULL);
    g_autoptr(OstreeStatus) status = g_new(OstreeStatus, 1);
    *status = ostree_has_rpm_ostree(host) ? from_rpm_ostree(answer) : from_bootc(answer);
    if (!status->booted || !status->next)
        return fail_null(error, ERROR_UNKNOWN_ANSWER, "%s status names no booted deployment", tool);
    return g_steal_pointer(&status);
}

bool ostree_suits_bootc(const Host *host)
{
    g_autofree char *output = NULL;
    if (!runner_can_run(&host->runner, "bootc") ||
        !host_run(host, STRV("bootc", "status", "--json"), 5 * MINUTE, &output, NULL))
        return false;
    g_autoptr(Json) answer = json_parse(output, NULL);
    return json_at(answer, "status", "booted", "image") && !json_bool_at(answer, "status", "booted", "incompatible");
}

bool ostree_switch_with_bootc(const Host *host, const char *image, bool image_signed, GError **error)
{
    return host_run(host, STRV("bootc", "switch", image, image_signed ? "--enforce-container-sigpolicy" : NULL),
                    2 * HOUR, NULL, error);
}

static bool skip_next_deployment(const Host *host, const OstreeStatus *status, GError **error)
{
    /* ostree first: rpm-ostree would also prune the image, and bootc's rollback needs an earlier deployment. */
    if (status->staged && runner_can_run(&host->runner, "ostree"))
        return host_run(host, STRV("ostree", "admin", "undeploy", "0"), TIMEOUT, NULL, error);
    if (status->staged && ostree_has_rpm_ostree(host))
        return host_run(host, STRV("rpm-ostree", "cleanup", "--pending"), TIMEOUT, NULL, error);
    if (status->staged && !status->has_rollback)
        return ostree_switch_with_bootc(host, status->image, status->image_signed, error);
    return host_run(host, STRV(ostree_tool(host), "rollback"), TIMEOUT, NULL, error);
}

bool ostree_return_to(const Host *host, const char *deployment, GError **error)
{
    /* Dropping a staged deployment can uncover another that is not the wanted one, hence more than one round. */
    for (int round = 0; round < 4; round++) {
        g_autoptr(OstreeStatus) status = ostree_status(host, error);
        if (!status || (str_equal(status->next, deployment) && (!status->staged || round)))
            return status != NULL;
        if (!skip_next_deployment(host, status, error))
            return false;
    }
    return fail(error, ERROR_NOT_IN_EFFECT, "cannot make %s the next deployment to boot", deployment);
}
