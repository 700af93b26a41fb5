/* SPDX-License-Identifier: Apache-2.0 */
#include "agent/update/steps/os_layers.h"

#include "agent/update/os/extensions.h"

/* Not the meta package kernel-rt, which pulls in much that a node does not need. */
#define KERNELS                                                                                                        \
    STRV("realtime kernel-rt-core kernel-rt-modules kernel-rt-modules-extra",                                          \
         "64k-pages kernel-64k-core kernel-64k-modules kernel-64k-modules-core kernel-64k-modules-extra")

#define IPSEC_FOR_OVS "openvswitch3.5-ipsec"

static void add_wish(GHashTable *wished, GPtrArray *packages, const char *cause)
{
    ARRAY_FOREACH (const char, package, packages)
        g_hash_table_insert(wished, g_strdup(package), g_strdup(cause));
    g_ptr_array_unref(packages);
}

GHashTable *os_layers_wished(const Config *config)
{
    GHashTable *wished = table_new(g_free);
    JSON_FOREACH (item, config->extensions) {
        const char *extension = json_as_string(item);
        g_autofree char *cause = g_strconcat(CAUSE_EXTENSION, extension, NULL);
        add_wish(wished, extensions_look_up(STRV(RPM_EXTENSION_ROWS), extension), cause);
        /* Only OpenShift's image of extensions has it. */
        if (str_equal(extension, "ipsec") && config->extensions_image)
            g_hash_table_insert(wished, g_strdup(IPSEC_FOR_OVS), g_strdup(cause));
    }
    if (config->kernel_type)
        add_wish(wished, extensions_look_up(KERNELS, config->kernel_type), CAUSE_KERNEL_TYPE);
    return wished;
}

static bool is_kernel(const char *package)
{
    return g_str_has_prefix(package, "kernel-rt-") || g_str_has_prefix(package, "kernel-64k-");
}

static void plan_extensions(Plan *plan, const OstreeStatus *status, GHashTable *wished, OwnLayers own,
                            Deployment *deployment)
{
    MAP_FOREACH (const char, package, cause, wished) {
        g_autofree char *subject = g_strconcat("package ", package, NULL);
        if (str_equal(cause, CAUSE_KERNEL_TYPE))
            continue;
        /* An older OpenShift set ipsec up without it. */
        bool optional = str_equal(package, IPSEC_FOR_OVS) && array_has_string(status->layered, "libreswan");
        bool installs = !optional && !array_has_string(status->layered, package) &&
                        scope_may_change(plan->scope, DIFFERENCE_DRIFT, cause, subject, "missing");
        if (installs) {
            g_ptr_array_add(deployment->install, g_strdup(package));
            plan_add_reboot(plan, "package", "install")->detail = g_strdup(package);
        }
        if (installs || array_has_string(own.before, package))
            g_ptr_array_add(own.after, g_strdup(package));
    }
    ARRAY_FOREACH (const char, package, own.before) {
        bool is_swapped_in = is_kernel(package) && status->removals->len;
        if (is_swapped_in || table_get(wished, package) || !array_has_string(status->layered, package))
            continue;
        g_ptr_array_add(deployment->uninstall, g_strdup(package));
        plan_add_reboot(plan, "package", "remove")->detail = g_strdup(package);
    }
}

/* Whether the booted deployment has another kernel than the config asks for, of those that Refit may change. */
static bool kernel_differs(const Config *config, const OstreeStatus *status, const GPtrArray *kernel, bool ours)
{
    bool differs = false;
    ARRAY_FOREACH (const char, package, kernel)
        differs |= !array_has_string(status->layered, package);
    ARRAY_FOREACH (const char, package, config->kernel_type || !ours ? NULL : status->layered)
        differs |= is_kernel(package) && status->removals->len;
    return differs;
}

static GPtrArray *list_kernel(const Config *config)
{
    return config->kernel_type ? extensions_look_up(KERNELS, config->kernel_type) : array_new(g_free);
}

/* Puts the image's own kernel back, and then replaces it with CONFIG's, if that has a kernelType. */
static void swap_kernel(const Config *config, const OstreeStatus *status, Deployment *deployment)
{
    ARRAY_FOREACH (const char, package, status->removals)
        if (str_equal(package, "kernel") || g_str_has_prefix(package, "kernel-"))
            g_ptr_array_add(deployment->restore, g_strdup(package));
    ARRAY_FOREACH (const char, package, deployment->restore->len ? status->layered : NULL)
        if (is_kernel(package))
            g_ptr_array_add(deployment->old_kernel, g_strdup(package));
    g_ptr_array_sort(deployment->old_kernel, compare_strings);
    g_ptr_array_extend_and_steal(deployment->new_kernel, list_kernel(config));
}

static void plan_kernel(Plan *plan, const OstreeStatus *status, OwnLayers own, Deployment *deployment)
{
    const char *type = plan->config->kernel_type;
    g_autoptr(GPtrArray) kernel = list_kernel(plan->config);
    bool ours = false;
    ARRAY_FOREACH (const char, package, own.before)
        ours |= is_kernel(package);

    bool differs = kernel_differs(plan->config, status, kernel, ours);
    bool changes = differs && scope_may_change(plan->scope, DIFFERENCE_DRIFT, CAUSE_KERNEL_TYPE, "the kernel type",
                                               "another one runs");
    if (changes)
        plan_add_reboot(plan, "kernel type", "change")->detail = g_strdup(type ?: "default");
    if (changes || (deployment->image && type && !differs))
        swap_kernel(plan->config, status, deployment);
    array_add_copies(own.after, ours || changes ? kernel : NULL);
}

/* A new image of extensions has other builds of the packages that the host keeps. A new OS image takes those anyway. */
static void plan_renewal(Plan *plan, const OstreeStatus *status, GHashTable *wished, Deployment *deployment)
{
    const char *image = plan->config->extensions_image;
    const Config *previous = image && !deployment->image ? scope_previous(plan->scope) : NULL;
    if (!previous || str_equal(previous->extensions_image, image))
        return;

    g_autoptr(GHashTable) wished_before = os_layers_wished(previous);
    bool renews_kernel = false;
    MAP_FOREACH (const char, package, cause, wished) {
        if (!table_get(wished_before, package) || !array_has_string(status->layered, package))
            continue;
        if (str_equal(cause, CAUSE_KERNEL_TYPE))
            renews_kernel = true;
        else
            g_ptr_array_add(deployment->renew, g_strdup(package));
    }
    if (renews_kernel && !deployment->new_kernel->len)
        swap_kernel(plan->config, status, deployment);
    if (renews_kernel || deployment->renew->len)
        plan_add_reboot(plan, "extensions image", "change")->detail =
            g_strdup_printf("%s -> %s", previous->extensions_image ?: "none", image);
}

void os_layers_plan(Plan *plan, const OstreeStatus *status, OwnLayers own, Deployment *deployment)
{
    g_autoptr(GHashTable) wished = os_layers_wished(plan->config);
    plan_extensions(plan, status, wished, own, deployment);
    plan_kernel(plan, status, own, deployment);
    plan_renewal(plan, status, wished, deployment);
    /* rpm-ostree resolves every layered package again, whatever changes. */
    if (table_size(wished) || status->layered->len)
        deployment->extensions_image = g_strdup(plan->config->extensions_image);
}
