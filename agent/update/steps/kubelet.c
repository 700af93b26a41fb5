/* SPDX-License-Identifier: Apache-2.0 */
/* A new kubelet, from a package or as a file, is checked against the API server's version before the drain. */
#include <unistd.h>

#include "agent/update/host/api.h"
#include "agent/update/steps/packages.h"
#include "agent/update/steps/steps.h"
#include "agent/update/store/notices.h"
#include "common/kube/version.h"
#include "common/util/io.h"

/* The names that Kubernetes' own repositories, Fedora and openSUSE give the package. */
#define PACKAGE_NAMES "^(kubelet|kubernetes-(node|kubelet)|kubernetes1\\.[0-9]+(-kubelet)?)$"
#define PROGRAMS STRV("/usr/local/bin/kubelet", "/usr/bin/kubelet", "/opt/bin/kubelet")

static const PackageChange *find_package(const Plan *plan)
{
    const PackageSet *set = packages_planned(plan);
    ARRAY_FOREACH (const PackageChange, change, set ? set->changes : NULL)
        if (change->to && g_regex_match_simple(PACKAGE_NAMES, change->name, G_REGEX_RAW, 0))
            return change;
    return NULL;
}

/* The usual place may be a link to a file such as /opt/kubelet-1.34. */
static bool may_change_program(const Plan *plan)
{
    ARRAY_FOREACH (const Change, change, plan->changes) {
        const Wanted *file = change->file;
        if (file && g_str_has_prefix(strrchr(file->path, '/'), "/kubelet") &&
            (file->entry.kind == ENTRY_SYMLINK || (file->entry.kind == ENTRY_FILE && (file->entry.mode & 0111))))
            return true;
    }
    return false;
}

/* A wrapper may need the rest of the update in order to run. */
static bool is_script(GBytes *program)
{
    return g_bytes_get_size(program) < 2 || memcmp(g_bytes_get_data(program, NULL), "#!", 2) == 0;
}

/* What the kubelet that the config brings as a file says of itself. *RET_SAID stays NULL if there is none. */
static bool ask_program(Plan *plan, char **ret_said, GError **error)
{
    STRV_FOREACH (path, PROGRAMS) {
        g_autoptr(GBytes) planned = tree_read_planned_bytes(plan->tree, path);
        auto_fd present = root_open(plan->host->root, path, O_RDONLY | O_NONBLOCK, 0);
        g_autoptr(GBytes) live = present < 0 ? NULL : io_map(present, path, NULL);
        if (!planned || (live && g_bytes_equal(live, planned)) || is_script(planned))
            continue;
        /* From memory, since /var is often mounted noexec. */
        auto_fd copy = io_memory_file(planned, error);
        g_autofree char *program = g_strdup_printf("/proc/%d/fd/%d", getpid(), copy);
        if (copy >= 0 && host_run(plan->host, STRV(program, "--version"), MINUTE, ret_said, error))
            return true;
        error_recode(error, ERROR_VALIDATION_FAILED);
        return fail_prefix(error, "the new %s does not run: ", path);
    }
    return true;
}

static const char *kubeconfig_of(const Plan *plan)
{
    return json_string_at(plan->host->settings, "api", "kubeconfig");
}

static bool plan_kubelet(Plan *plan, GError **error)
{
    if (!kubeconfig_of(plan) && plan->purpose != PLAN_LOOK && (find_package(plan) || may_change_program(plan)))
        notices_add(plan->notices,
                    "The kubelet's version is not held against the API server's: only the agent does that");
    return true;
}

static bool stage(Plan *plan, const char *generation, Barrier *barrier, GError **error)
{
    if (!kubeconfig_of(plan))
        return true;
    const PackageChange *package = find_package(plan);
    g_autofree char *said = package ? g_strdup(package->to) : NULL;
    if (!package && !plan->host->root->offline && may_change_program(plan) && !ask_program(plan, &said, error))
        return false;
    if (!said)
        return true;
    str_take(&plan->kubelet_version, kubernetes_version_find(said));
    if (!plan->kubelet_version)
        return fail(error, ERROR_KUBELET_SKEW,
                    "the new kubelet gives no version such as 1.34.3, so it cannot be held against the API server's");

    g_autoptr(Json) server = api_ask_patiently(plan->host, kubeconfig_of(plan), (KubeRequest){0}, error);
    return server && kubernetes_version_check_kubelet(plan->kubelet_version, server, error);
}

const Step STEP_KUBELET = {.name = "kubelet", .plan = plan_kubelet, .stage = stage};
