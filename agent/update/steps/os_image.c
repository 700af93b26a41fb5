/* SPDX-License-Identifier: Apache-2.0 */
/* The deployment of an image-based host: osImageURL, extensions and kernelType. Also the check of fips. */
#include "agent/update/steps/os_image.h"

#include "agent/update/os/image_tag.h"
#include "agent/update/steps/os_layers.h"
#include "agent/update/steps/os_updaters.h"
#include "agent/update/steps/package_state.h"
#include "agent/update/steps/steps.h"
#include "agent/update/store/notices.h"
#include "agent/update/store/upstream_records.h"
#include "common/protocol/versions.h"
#include "common/util/log.h"

typedef struct {
    GPtrArray *layers; /* the packages that Refit layered */
    ImageTag tag;      /* what the tag in osImageURL named when the host took it; empty if Refit has not pinned one */
} State;

static const RecordField state_fields[] = {
    RECORD_FIELD(State, layers, "layers", STRINGS),
    RECORD_FIELD(State, tag.image, "osImageTag", STRING),
    RECORD_FIELD(State, tag.pinned, "osImagePinned", STRING),
    {0},
};
static const RecordType STATE_RECORD = {sizeof(State), state_fields};

static bool check_fips(const Plan *plan, GError **error)
{
    g_autofree char *enabled =
        plan->config->fips ? root_read_text(plan->host->root, "/proc/sys/crypto/fips_enabled") : NULL;
    return !plan->config->fips || str_equal(enabled, "1") ||
           fail(error, ERROR_UNSUPPORTED,
                "fips is true, and this host does not run in FIPS mode, which only an installer can turn on");
}

/* Fails with PROBLEM if one of the entries that it obstructs has changed. Otherwise they are left as they are. */
static bool tolerate(Plan *plan, GHashTable *layers, bool of_image, const GError *problem, GError **error)
{
    g_autoptr(GError) copy = of_image ? g_error_copy(problem) : NULL;
    if (copy && !scope_tolerate(plan->scope, CAUSE_OS_IMAGE, &copy, error))
        return fail_prefix(error, "osImageURL: ");
    MAP_FOREACH (const char, package, cause, layers) {
        copy = g_error_copy(problem);
        if (!scope_tolerate(plan->scope, cause, &copy, error))
            return fail_prefix(error, str_equal(cause, CAUSE_KERNEL_TYPE) ? "kernelType: " : "extensions: ");
    }
    return true;
}

static bool check_can_layer(const Plan *plan, GError **error)
{
    const char *image = plan->config->extensions_image;
    if (!ostree_has_rpm_ostree(plan->host))
        return fail(error, ERROR_UNSUPPORTED, "this host has no rpm-ostree; build the packages into its image");
    if (image && !config_is_image_reference(image))
        return fail(error, ERROR_INVALID_CONFIG, "baseOSExtensionsContainerImage is not an image reference");
    return !image || runner_can_run(&plan->host->runner, "podman") ||
           fail(error, ERROR_UNSUPPORTED, "baseOSExtensionsContainerImage needs podman, which this host lacks");
}

static bool changes_sources(const Plan *plan)
{
    ARRAY_FOREACH (const Change, change, plan->changes)
        STRV_FOREACH (directory, STRV("/etc/containers/", "/etc/docker/certs.d/", "/etc/yum.repos.d/", "/etc/pki/"))
            if (change->file && g_str_has_prefix(change->file->path, directory))
                return true;
    return false;
}

/* The secrets may come with this update, whose files are not in place yet. */
static PullSecrets read_planned_secrets(Plan *plan)
{
    return (PullSecrets){tree_read_planned(plan->tree, PULL_SECRET_OF_KUBELET),
                         tree_read_planned(plan->tree, PULL_SECRET_OF_HOST)
                             ?: root_read_text(plan->host->root, PULL_SECRET_OF_IMAGE)};
}

/* A registry may answer only once the update's own settings are in place. FAILURE is taken. */
static bool postpone_download(const Plan *plan, GError **failure, GError **error)
{
    if (!changes_sources(plan))
        return fail_with(error, failure);
    log_warning("The download is left until this update's registry and repository settings are in place: %s",
                (*failure)->message);
    g_clear_error(failure);
    return true;
}

/* Sets TAG's `pinned` if it can. The registry is asked only before the drain. */
static bool pin_tag(Plan *plan, ImageTag *tag, GError **error)
{
    const Host *host = plan->host;
    if (plan->purpose == PLAN_LOOK || (host->root->offline && !runner_can_run(&host->runner, "skopeo")))
        return true;
    if (plan->purpose == PLAN_APPLY)
        return image_tag_load(host->root, tag->image, &tag->pinned, error);

    g_auto(PullSecrets) secrets = read_planned_secrets(plan);
    g_autoptr(GError) failure = NULL;
    plan->fetched = true;
    tag->pinned = image_tag_resolve(host, tag->image, secrets, &failure);
    return (tag->pinned || postpone_download(plan, &failure, error)) && image_tag_save(host->root, tag, error);
}

/* The coordinator compares this among the hosts of a pool. */
static void publish_pin(Plan *plan, const ImageTag *tag)
{
    g_autoptr(GHashTable) versions = table_new(NULL);
    g_hash_table_insert(versions, g_strdup("image"), tag->pinned);
    PackagesState *packages = plan_state(plan, &STEP_PACKAGES);
    g_autofree char *label = g_strconcat(VERSIONS_IMAGE_LABEL, tag->image, NULL);
    str_take(&packages->outcome, tag->pinned ? versions_describe(label, versions) : NULL);
}

/* STATUS is NULL if the host's image is not known. A pin lasts for as long as osImageURL stays the same. */
static bool plan_image(Plan *plan, const OstreeStatus *status, Deployment *deployment, GError **error)
{
    const char *image = plan->config->os_image;
    const ImageTag *earlier = &((State *)plan_previous(plan, &STEP_OS_IMAGE))->tag;
    const char *pinned = str_equal(earlier->image, image) ? earlier->pinned : NULL;
    bool pins = image_is_named_by_tag(image) && !os_updaters_are_wanted(plan->config);
    g_autoptr(ImageTag) tag = record_new(&IMAGE_TAG_RECORD);
    *tag = (ImageTag){g_strdup(image), pins ? g_strdup(pinned) : NULL};

    bool unpins = pinned && !pins;
    bool changes = status && !str_equal(status->image, tag->pinned ?: image) &&
                   (unpins || scope_may_change(plan->scope, DIFFERENCE_DRIFT, CAUSE_OS_IMAGE, "the OS image",
                                               "another one is booted"));
    if (changes && pins && !tag->pinned && !pin_tag(plan, tag, error))
        return false;
    const char *wanted = tag->pinned ?: image;
    if (changes && !str_equal(status->image, wanted)) {
        plan_add_reboot(plan, "OS image", "change")->detail = g_strdup_printf("%s -> %s", status->image, wanted);
        deployment->image = g_strdup(wanted);
        deployment->image_signed = status->image_signed;
    }
    if (tag->pinned)
        ((State *)plan_state(plan, &STEP_OS_IMAGE))->tag = (ImageTag){g_strdup(image), g_strdup(tag->pinned)};
    return true;
}

static bool plan_deployment(Plan *plan, GError **error)
{
    const char *image = plan->config->os_image;
    OwnLayers own = {((State *)plan_previous(plan, &STEP_OS_IMAGE))->layers,
                     ((State *)plan_state(plan, &STEP_OS_IMAGE))->layers};
    bool wishes_layers = plan->config->extensions || plan->config->kernel_type;
    bool has_layers = (wishes_layers || own.before->len) && ostree_is_booted(plan->host->root);
    if (image && (strstr(image, "://") || g_str_has_prefix(image, "ostree-unverified-registry:")))
        return fail(error, ERROR_UNSUPPORTED, "osImageURL takes no transport; write it as registry.example.com/os:tag");
    if (!image && ostree_is_booted(plan->host->root) && scope_previous(plan->scope)->os_image)
        notices_add(plan->notices, "osImageURL has left the config, and the host keeps its image. To go back to an "
                                   "earlier image, name that one.");
    if (!image && !has_layers)
        return true;

    g_autoptr(GError) problem = NULL;
    g_autoptr(GHashTable) layers = has_layers ? os_layers_wished(plan->config) : NULL;
    g_autoptr(OstreeStatus) status = ostree_status(plan->host, &problem);
    bool can_layer = status && has_layers && check_can_layer(plan, &problem);
    array_add_copies(own.after, can_layer ? NULL : own.before);
    if (problem && !tolerate(plan, layers, image && !status, problem, error))
        return false;

    g_autoptr(Deployment) deployment = record_new(&DEPLOYMENT_RECORD);
    if (image && !plan_image(plan, status, deployment, error))
        return false;
    if (!status)
        return true;
    deployment->from = g_strdup(status->booted);
    if (can_layer)
        os_layers_plan(plan, status, own, deployment);
    if (!deployment_is_new(deployment))
        return true;

    /* OpenShift's daemon uses rpm-ostree, and so its images count on that. */
    deployment->by_bootc = !ostree_has_rpm_ostree(plan->host) ||
                           (!deployment_changes_packages(deployment) && !upstream_records_exist(plan->host->root) &&
                            ostree_suits_bootc(plan->host));
    deployment->sources_change = changes_sources(plan);
    plan_lacks_trial(plan, OSTREE_HAS_NO_TRIAL);
    g_hash_table_insert(plan->work, g_strdup(STEP_OS_IMAGE.name), g_steal_pointer(&deployment));
    return true;
}

static bool plan_os_image(Plan *plan, GError **error)
{
    if (!check_fips(plan, error) || !plan_deployment(plan, error))
        return false;
    if (ostree_is_booted(plan->host->root))
        publish_pin(plan, &((State *)plan_state(plan, &STEP_OS_IMAGE))->tag);
    return true;
}

/* Otherwise Refit's change would be built on someone else's deployment, or a reboot would boot that one's image. */
static bool drop_pending_deployment(Plan *plan, GError **error)
{
    g_autoptr(OstreeStatus) status = ostree_status(plan->host, error);
    if (!status || (!status->staged && str_equal(status->next, status->booted)))
        return status != NULL;
    notices_add(plan->notices,
                "The deployment %s, which the config does not ask for, was to boot next. It is withdrawn.",
                status->next);
    return ostree_return_to(plan->host, status->booted, error);
}

static bool stage(Plan *plan, const char *generation, Barrier *barrier, GError **error)
{
    const Deployment *deployment = plan_find_work(plan, &STEP_OS_IMAGE);
    bool keeps_image = plan->config->os_image && plan->actions.reboot && !scope_is_blocked(plan->scope, CAUSE_OS_IMAGE);
    bool sets_arguments = plan_find_work(plan, &STEP_KERNEL_ARGUMENTS) && ostree_is_booted(plan->host->root);
    if ((deployment || keeps_image || sets_arguments) && !drop_pending_deployment(plan, error))
        return false;
    if (!deployment || plan->purpose == PLAN_APPLY)
        return true;

    g_auto(PullSecrets) secrets = read_planned_secrets(plan);
    g_autoptr(GError) failure = NULL;
    plan->fetched = true;
    return deployment_download(plan->host, deployment, secrets, &failure) || postpone_download(plan, &failure, error);
}

static bool apply(StepContext context, GError **error)
{
    const Root *root = context.host->root;
    g_auto(PullSecrets)
        secrets = {root_read_text(root, PULL_SECRET_OF_KUBELET),
                   root_read_text(root, PULL_SECRET_OF_HOST) ?: root_read_text(root, PULL_SECRET_OF_IMAGE)};
    return deployment_stage(context.host, context.work, secrets, error);
}

static bool check_layered(const OstreeStatus *status, const GPtrArray *packages, bool expected, GError **error)
{
    ARRAY_FOREACH (const char, package, packages)
        if (array_has_string(status->layered, package) != expected)
            return fail(error, ERROR_NOT_IN_EFFECT, "the host booted %s the package %s", expected ? "without" : "with",
                        package);
    return true;
}

static bool verify(StepContext context, GError **error)
{
    const Deployment *deployment = context.work;
    g_autoptr(OstreeStatus) status = ostree_status(context.host, error);
    if (!status)
        return false;
    bool has_image = !deployment->image || str_equal(status->image, deployment->image);
    /* Had the boot loader fallen back, the new deployment would still be the default. */
    if (str_equal(status->booted, deployment->from) && str_equal(status->next, status->booted) &&
        !(deployment->image && has_image))
        return fail(error, ERROR_INTERRUPTED,
                    "the staged deployment is gone: the host lost power, or ostree-finalize-staged.service failed");
    if (!has_image)
        return fail(error, ERROR_NOT_IN_EFFECT, "the host booted %s, not %s", status->image, deployment->image);
    return check_layered(status, deployment->install, true, error) &&
           check_layered(status, deployment->renew, true, error) &&
           check_layered(status, deployment->uninstall, false, error) &&
           check_layered(status, deployment->new_kernel, true, error) &&
           check_layered(status, deployment->new_kernel->len ? NULL : deployment->old_kernel, false, error);
}

static bool undo(StepContext context, GError **error)
{
    return deployment_withdraw(context.host, context.work, error);
}

void os_image_take_over(Plan *plan, const Config *theirs)
{
    g_autoptr(GHashTable) layers = ostree_is_booted(plan->host->root) ? os_layers_wished(theirs) : NULL;
    g_autoptr(GPtrArray) packages = table_sorted_keys(layers);
    array_add_copies(((State *)plan_previous(plan, &STEP_OS_IMAGE))->layers, packages);
}

const Step STEP_OS_IMAGE = {.name = "osImage",
                            .state_type = &STATE_RECORD,
                            .work_type = &DEPLOYMENT_RECORD,
                            .plan = plan_os_image,
                            .stage = stage,
                            .apply = apply,
                            .verify = verify,
                            .undo = undo};
