/* SPDX-License-Identifier: Apache-2.0 */
#include "ctl/cluster/apply_scope.h"

#include "common/kube/manifest.h"
#include "common/kube/selector_text.h"
#include "ctl/cluster/applied.h"

const Option OPTION_PRUNE = {"prune", "The apply deletes the objects that the files lack"};
const Option OPTION_OBJECT_SELECTOR = {"selector", "The apply counts only objects with these labels", "KEY=VALUE,...",
                                       'l'};
const Option OPTION_ALLOW_EMPTY = {"allow-empty", "With --prune, accept files that hold none of Refit's objects"};

void apply_scope_free(ApplyScope *scope)
{
    if (!scope)
        return;
    g_clear_pointer(&scope->manifests, g_ptr_array_unref);
    json_free(scope->selector);
    g_free(scope);
}

static bool keeps_an_object(const ApplyScope *scope)
{
    ARRAY_FOREACH (const Manifest, manifest, scope->manifests)
        for (const Resource *const *resource = MANIFEST_INPUTS; *resource; resource++)
            if (manifest_is(manifest, *resource) && applied_selects(scope->selector, manifest->object))
                return true;
    return false;
}

ApplyScope *apply_scope_load(const Ctl *ctl, GError **error)
{
    g_autoptr(ApplyScope) scope = g_new0(ApplyScope, 1);
    const char *labels = ctl_text(ctl, &OPTION_OBJECT_SELECTOR);
    scope->prunes = ctl_flag(ctl, &OPTION_PRUNE);
    scope->selector = selector_parse(labels, "--selector", error);
    scope->manifests = scope->selector ? manifest_load_all(ctl->arguments, error) : NULL;
    if (!scope->manifests)
        return NULL;

    /* As from a shell variable that was not set. The prune would then reach the objects of other repositories. */
    if (labels && selector_is_empty(scope->selector))
        return fail_null(error, ERROR_INVALID_CONFIG, "--selector is empty; to count every object, leave it out");
    /* As after a failed checkout, or a kustomize that printed nothing. */
    if (scope->prunes && !keeps_an_object(scope) && !ctl_flag(ctl, &OPTION_ALLOW_EMPTY))
        return fail_null(error, ERROR_INVALID_MANIFEST,
                         "the files hold none of Refit's objects%s, so --prune would delete all%s; if that is meant, "
                         "add --allow-empty",
                         labels ? " with the labels of --selector" : "", labels ? " that have them" : " of them");
    return g_steal_pointer(&scope);
}
