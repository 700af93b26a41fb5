/* SPDX-License-Identifier: Apache-2.0 */
#include "agent/update/os/deployment.h"

#include "agent/update/os/extensions_repo.h"
#include "agent/update/os/ostree.h"

#define TIMEOUT (2 * HOUR)
#define DEFAULT_KERNEL "kernel", "kernel-core", "kernel-modules", "kernel-modules-core", "kernel-modules-extra"

static const RecordField deployment_fields[] = {
    RECORD_FIELD(Deployment, from, "deployment", STRING, .required = true),
    RECORD_FIELD(Deployment, image, "image", STRING),
    RECORD_FIELD(Deployment, image_signed, "imageSigned", BOOL),
    RECORD_FIELD(Deployment, install, "install", STRINGS),
    RECORD_FIELD(Deployment, uninstall, "uninstall", STRINGS),
    RECORD_FIELD(Deployment, renew, "renew", STRINGS),
    RECORD_FIELD(Deployment, extensions_image, "extensionsImage", STRING),
    RECORD_FIELD(Deployment, old_kernel, "oldKernel", STRINGS),
    RECORD_FIELD(Deployment, restore, "restore", STRINGS),
    RECORD_FIELD(Deployment, new_kernel, "newKernel", STRINGS),
    RECORD_FIELD(Deployment, by_bootc, "byBootc", BOOL),
    RECORD_FIELD(Deployment, sources_change, "sourcesChange", BOOL),
    {0},
};
const RecordType DEPLOYMENT_RECORD = {sizeof(Deployment), deployment_fields};

bool deployment_changes_packages(const Deployment *deployment)
{
    return deployment->install->len || deployment->uninstall->len || deployment->renew->len ||
           deployment->restore->len || deployment->new_kernel->len;
}

bool deployment_is_new(const Deployment *deployment)
{
    return deployment->image || deployment_changes_packages(deployment);
}

typedef struct {
    const GPtrArray *operands;
    const GPtrArray *install;
    const GPtrArray *uninstall;
} Packages;

static bool run_rpm_ostree(const Host *host, const char *const *words, Packages packages, GError **error)
{
    g_autoptr(GPtrArray) argv = array_new(g_free);
    g_ptr_array_add(argv, g_strdup("rpm-ostree"));
    array_add_strv(argv, words);
    array_add_copies(argv, packages.operands);
    ARRAY_FOREACH (const char, package, packages.install)
        g_ptr_array_add(argv, g_strconcat("--install=", package, NULL));
    ARRAY_FOREACH (const char, package, packages.uninstall)
        g_ptr_array_add(argv, g_strconcat("--uninstall=", package, NULL));
    g_ptr_array_add(argv, NULL);
    return host_run(host, (const char *const *)argv->pdata, TIMEOUT, NULL, error);
}

/* OPTION may be NULL. Without an image it is not `upgrade`, which would also follow a tag that has moved. */
static bool layer(const Host *host, const Deployment *deployment, const char *option, Packages packages, GError **error)
{
    /* The host's containers-policy.json still decides what may be pulled. Zincati may still be running. */
    g_autofree char *reference = g_strconcat(
        deployment->image_signed ? "ostree-image-signed:docker://" : "ostree-unverified-registry:", deployment->image,
        NULL);
    if (deployment->image)
        return run_rpm_ostree(host,
                              option ? STRV("rebase", option, "--bypass-driver", reference)
                                     : STRV("rebase", "--bypass-driver", reference),
                              packages, error);
    if (packages.install->len)
        return run_rpm_ostree(host, STRV("install", "--allow-inactive", option),
                              (Packages){packages.install, .uninstall = packages.uninstall}, error);
    return !packages.uninstall->len || run_rpm_ostree(host, STRV("uninstall"), (Packages){packages.uninstall}, error);
}

/* rpm-ostree removes packages before it adds any, so naming one on both sides has it fetched anew. */
static GPtrArray *with_renewed(const GPtrArray *packages, const Deployment *deployment)
{
    GPtrArray *both = array_new(g_free);
    array_add_copies(both, packages);
    array_add_copies(both, deployment->renew);
    return both;
}

static bool download(const Host *host, const Deployment *deployment, GError **error)
{
    /* bootc cannot fetch an image without staging it. The image stays in the repository when that is dropped. */
    if (deployment->by_bootc)
        return !runner_can_run(&host->runner, "ostree") ||
               (ostree_switch_with_bootc(host, deployment->image, deployment->image_signed, error) &&
                ostree_return_to(host, deployment->from, error));

    /* `override` cannot download only. A second kernel is no conflict until the deployment is put together. */
    g_autoptr(GPtrArray) coming = with_renewed(deployment->install, deployment);
    g_autoptr(GPtrArray) going = with_renewed(deployment->uninstall, deployment);
    if (!deployment->image || !array_strings_equal(deployment->old_kernel, deployment->new_kernel)) {
        array_add_copies(coming, deployment->new_kernel);
        array_add_copies(going, deployment->old_kernel);
    }
    return (!deployment->image && !coming->len) ||
           layer(host, deployment, "--download-only", (Packages){NULL, coming, going}, error);
}

static bool stage(const Host *host, const Deployment *deployment, GError **error)
{
    if (deployment->by_bootc)
        return ostree_switch_with_bootc(host, deployment->image, deployment->image_signed, error);

    /* Each command prunes the packages that its deployment does not use, so only a lone one can rely on the cache. */
    bool resets = deployment->restore->len;
    g_autoptr(GPtrArray) coming = with_renewed(deployment->install, deployment);
    g_autoptr(GPtrArray) going = with_renewed(deployment->uninstall, deployment);
    bool cached = !deployment->sources_change && !resets && !deployment->new_kernel->len;
    /* From the cache rpm-ostree takes the highest version, also when the image of extensions has an older one. */
    cached &= !deployment->renew->len;
    return (!resets || run_rpm_ostree(host, STRV("override", "reset"),
                                      (Packages){deployment->restore, .uninstall = deployment->old_kernel}, error)) &&
           layer(host, deployment, cached ? "--cache-only" : NULL, (Packages){NULL, coming, going}, error) &&
           (!deployment->new_kernel->len || run_rpm_ostree(host, STRV("override", "remove", DEFAULT_KERNEL),
                                                           (Packages){.install = deployment->new_kernel}, error));
}

static void remove_sources(const Root *root)
{
    extensions_repo_remove(root);
    pull_secret_take_back(root);
}

static bool with_sources(const Host *host, const Deployment *deployment, PullSecrets secrets,
                         bool (*work)(const Host *host, const Deployment *deployment, GError **error), GError **error)
{
    if (!deployment_is_new(deployment))
        return true;
    bool done = pull_secret_lend(host->root, secrets, error) &&
                (!deployment->extensions_image ||
                 extensions_repo_add(host, deployment->extensions_image, work == download, error)) &&
                work(host, deployment, error);
    remove_sources(host->root);
    return done;
}

bool deployment_download(const Host *host, const Deployment *deployment, PullSecrets secrets, GError **error)
{
    return with_sources(host, deployment, secrets, download, error);
}

bool deployment_stage(const Host *host, const Deployment *deployment, PullSecrets secrets, GError **error)
{
    return with_sources(host, deployment, secrets, stage, error);
}

bool deployment_withdraw(const Host *host, const Deployment *deployment, GError **error)
{
    remove_sources(host->root);
    return ostree_return_to(host, deployment->from, error);
}
