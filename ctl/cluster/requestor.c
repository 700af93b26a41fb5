/* SPDX-License-Identifier: Apache-2.0 */
#include "ctl/cluster/requestor.h"

#include "common/protocol/reboot.h"
#include "common/util/text.h"

char *requestor_name(Kube *kube)
{
    g_autoptr(Json) question = resource_new_object(&RESOURCE_SELF_REVIEW, NULL, NULL);
    g_autoptr(Json) answer =
        kube_call(kube, (KubeRequest){.method = "POST", .resource = &RESOURCE_SELF_REVIEW, .body = question}, NULL);
    return text_printable(json_string_at(answer, "status", "userInfo", "username") ?: g_get_user_name(),
                          REQUESTOR_LIMIT);
}
