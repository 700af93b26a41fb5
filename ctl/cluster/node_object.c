/* SPDX-License-Identifier: Apache-2.0 */
#include "ctl/cluster/node_object.h"

#include "common/util/text.h"

const char *node_object_name(const char *argument)
{
    return g_str_has_prefix(argument, "node/") ? argument + strlen("node/") : argument;
}

Json *node_object_read(const Ctl *ctl, Kube *kube, GError **error)
{
    const char *name = node_object_name(ctl->arguments[0]);
    if (!text_is_object_name(name))
        return fail_null(error, ERROR_INVALID_TARGET, "\"%s\" is not the name of a node", name);
    return kube_call(kube, (KubeRequest){.resource = &RESOURCE_NODE, .name = name}, error);
}
