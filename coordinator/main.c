/* SPDX-License-Identifier: Apache-2.0 */
#include <fcntl.h>

#include "common/util/program.h"
#include "common/util/text.h"
#include "coordinator/coordinator.h"
#include "coordinator/maintenance/bmc_thread.h"

static bool read_duration(const char *option, const char *text, int64_t *duration)
{
    return !text || text_parse_duration(text, duration) ||
           !program_usage_error("--%s takes a duration such as 500ms or 10m, not \"%s\"", option, text);
}

static int open_cache(const char *path, GError **error)
{
    int fd = g_mkdir_with_parents(path, 0700) < 0 ? -1 : open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (fd < 0)
        error_set_errno(error, "cannot use %s for images", path);
    return fd;
}

int main(int argc, char **argv)
{
    g_autofree char *kubeconfig = NULL, *namespace = NULL, *target_namespace = NULL, *settle = NULL, *listen = NULL,
                    *interface = NULL, *image_address = NULL, *image_cache = NULL, *ca_file = NULL, *slot_grace = NULL,
                    *dpu_timeout = NULL, *mode = NULL;
    const GOptionEntry entries[] = {
        OPTION_TEXT("kubeconfig", &kubeconfig, "Credentials for the API server (the pod's)", "FILE"),
        OPTION_TEXT("namespace", &namespace,
                    "Where the lease, the ledger and the BMCs' Secrets are (" DEFAULT_NAMESPACE ")", "NAME"),
        OPTION_TEXT("target-namespace", &target_namespace,
                    "Where the Secrets that nodes read go (" DEFAULT_TARGET_NAMESPACE ")", "NAME"),
        OPTION_TEXT("settle", &settle, "Render once the inputs have been quiet this long (1s)", "DURATION"),
        OPTION_TEXT("slot-grace", &slot_grace, "How long a deleted Node keeps its slot (5m)", "DURATION"),
        OPTION_TEXT("listen", &listen, "Serve /healthz, /readyz, /metrics and the BMCs' images here", "ADDRESS:PORT"),
        OPTION_TEXT("ca-file", &ca_file, "Also trust these certificate authorities for downloads", "FILE"),
        OPTION_TEXT("dpu-install-interface", &interface,
                    "rshim, on each host, or redfish, through each card's BMC (rshim)", "NAME"),
        OPTION_TEXT("deployment-mode", &mode,
                    "With redfish: zero-trust restricts the host of every card (host-trusted)", "NAME"),
        OPTION_TEXT("image-address", &image_address, "With redfish: how BMCs reach --listen (that address)",
                    "HOST:PORT"),
        OPTION_TEXT("image-cache", &image_cache, "With redfish: where images are kept (/var/cache/refit/images)",
                    "DIR"),
        OPTION_TEXT("dpu-timeout", &dpu_timeout,
                    "With redfish: give up on a card that shows no progress for this long (45m)", "DURATION"),
        {0},
    };
    program_start("refit-coordinator", NULL, "Rolls MachineConfigPools and DPUSets out across a cluster.",
                  (const GOptionEntry *const[]){entries, NULL}, &argc, &argv);
    if (argc > 1)
        return program_usage_error("Unexpected argument %s", argv[1]);

    g_autoptr(Fleet) fleet = fleet_new(namespace ?: DEFAULT_NAMESPACE, target_namespace ?: DEFAULT_TARGET_NAMESPACE);
    CoordinatorOptions options = {
        kubeconfig, listen, SECOND, {.image_address = image_address ?: listen, .timeout = 45 * MINUTE}};
    fleet->through_bmc = str_equal(interface, "redfish");
    if (!read_duration("settle", settle, &options.settle) ||
        !read_duration("slot-grace", slot_grace, &fleet->slot_grace) ||
        !read_duration("dpu-timeout", dpu_timeout, &options.bmc.timeout))
        return EXIT_USAGE;
    if (!g_strv_contains(STRV("rshim", "hostAgent", "redfish"), interface ?: "rshim"))
        return program_usage_error("--dpu-install-interface takes rshim or redfish, not \"%s\"", interface);
    fleet->zero_trust = str_equal(mode, "zero-trust");
    if (!fleet->zero_trust && !str_equal(mode ?: "host-trusted", "host-trusted"))
        return program_usage_error("--deployment-mode takes host-trusted or zero-trust, not \"%s\"", mode);
    if (fleet->zero_trust && !fleet->through_bmc)
        return program_usage_error("--deployment-mode=zero-trust needs --dpu-install-interface=redfish");
    if (!text_is_object_name(fleet->namespace) || !text_is_object_name(fleet->target_namespace) ||
        str_equal(fleet->namespace, fleet->target_namespace))
        return program_usage_error(
            "--namespace and --target-namespace must name two namespaces, since nodes read Secrets in the second");
    if (fleet->through_bmc &&
        (!listen || g_regex_match_simple("^(|0\\.0\\.0\\.0|\\[::\\]):", options.bmc.image_address, G_REGEX_RAW, 0)))
        return program_usage_error("Redfish needs --listen, and if that names no address, --image-address");

    g_autoptr(GError) error = NULL;
    g_autofree char *pem = NULL;
    if (ca_file && !g_file_get_contents(ca_file, &pem, NULL, &error))
        return program_failure(error);
    g_autoptr(GBytes) authorities = options.bmc.authorities = pem ? text_to_bytes(pem) : NULL;
    auto_fd cache = options.bmc.cache =
        fleet->through_bmc ? open_cache(image_cache ?: "/var/cache/refit/images", &error) : -1;
    if (fleet->through_bmc && cache < 0)
        return program_failure(error);
    options.bmc.threads = &(int){0};
    int status = coordinator_run(fleet, options, &error) ? EXIT_SUCCESS : program_failure(error);
    if (!bmc_threads_await(&options.bmc))
        _exit(status);
    return status;
}
