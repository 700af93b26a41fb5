/* SPDX-License-Identifier: Apache-2.0 */
/* The keys of a RolloutPolicy, and which agents know them. */
#include "common/protocol/hook.h"
#include "common/protocol/policy.h"
#include "common/protocol/policy_parts.h"
#include "common/protocol/progress.h"

static const Field topology[] = {
    STRING_FIELD("key"), INTEGER_FIELD("maxDomains"), OPAQUE_FIELD("maxUnavailablePerDomain"), {0}};
static const Field canary[] = {INTEGER_FIELD("nodes"), STRING_FIELD("soak"), OPAQUE_FIELD("nodeSelector"), {0}};
static const Field window[] = {
    STRING_SET_FIELD("days"), STRING_FIELD("start"), STRING_FIELD("end"), STRING_FIELD("timeZone"), {0}};
static const Field drain[] = {
    STRING_FIELD("timeout"), BOOLEAN_FIELD("force"), STRING_FIELD("closeAfter"), STRING_FIELD("volumeTimeout"), {0}};
static const Field service[] = {STRING_FIELD("serviceName"), {0}};
static const Field run[] = {OPAQUE_FIELD("command"), {0}};
static const Field action[] = {STRING_FIELD("type"),
                               OBJECT_FIELD("run", run),
                               OBJECT_FIELD("reload", service),
                               OBJECT_FIELD("restart", service),
                               {0}};
static const Field file_rule[] = {STRING_FIELD("path"), LIST_FIELD("actions", action, NULL), {0}};
static const Field unit_rule[] = {STRING_FIELD("name"), LIST_FIELD("actions", action, NULL), {0}};
static const Field key_rule[] = {LIST_FIELD("actions", action, NULL), {0}};
static const Field disruption[] = {LIST_FIELD("files", file_rule, "path"),
                                   LIST_FIELD("units", unit_rule, "name"),
                                   LIST_FIELD("packages", unit_rule, "name"),
                                   OBJECT_FIELD("sshkey", key_rule),
                                   {0}};
static const Field health[] = {
    STRING_FIELD("timeout"), STRING_SET_FIELD("units"), OPAQUE_FIELD("commands"), STRING_SET_FIELD("ignore"), {0}};
static const Field reboot[] = {STRING_FIELD("whenFileExists"), STRING_FIELD("method"), {0}};
static const Field taint[] = {STRING_FIELD("key"), STRING_FIELD("value"), STRING_FIELD("effect"), {0}};
static const Field node_metadata[] = {
    OPAQUE_FIELD("labels"), OPAQUE_FIELD("annotations"), LIST_FIELD("taints", taint, NULL), {0}};
static const Field reference[] = {STRING_FIELD("namespace"), STRING_FIELD("name"), {0}};
static const Field surge[] = {STRING_FIELD("mode"),
                              OPAQUE_FIELD("maxSurge"),
                              OBJECT_FIELD("machineDeployment", reference),
                              STRING_FIELD("kubeconfigSecret"),
                              STRING_FIELD("timeout"),
                              {0}};
/* A key that agents read also belongs in policy_host_part(). */
const Field POLICY_FIELDS[] = {
    OPAQUE_FIELD("nodeSelector"),
    INTEGER_FIELD("priority"),
    OPAQUE_FIELD("maxUnavailable"),
    INTEGER_FIELD("maxFailed"),
    OBJECT_FIELD("topology", topology),
    OBJECT_FIELD("canary", canary),
    LIST_FIELD("windows", window, NULL),
    OPAQUE_FIELD("waitForPods"),
    OBJECT_FIELD("drain", drain),
    OBJECT_FIELD("disruption", disruption),
    OBJECT_FIELD("health", health),
    OBJECT_FIELD("reboot", reboot),
    STRING_FIELD("drift"),
    OBJECT_FIELD("hooks", HOOK_POINTS),
    OBJECT_FIELD("nodeMetadata", node_metadata),
    OBJECT_FIELD("surge", surge),
    BOOLEAN_FIELD("updateCordoned"),
    {0},
};

/* The keys that the first release has. Its agent refuses any other. */
static const char *const first_keys[] = {"nodeSelector", "priority",        "maxUnavailable", "maxFailed",
                                         "topology",     "windows",         "waitForPods",    "drift",
                                         "nodeMetadata", "surge",           "hooks",          "canary.nodes",
                                         "canary.soak",  "drain.timeout",   "drain.force",    "health.timeout",
                                         "health.units", "health.commands", "disruption",     NULL};

void policy_read_protocol(Policy *policy, Json *spec)
{
    JSON_FOREACH_MEMBER (key, section, spec) {
        if (g_strv_contains(first_keys, key))
            continue;
        if (!g_strv_contains(STRV("canary", "drain", "health"), key))
            str_take(&policy->newest_field, g_strdup(key));
        JSON_FOREACH_MEMBER (field, value, section) {
            g_autofree char *path = g_strconcat(key, ".", field, NULL);
            if (!g_strv_contains(first_keys, path))
                str_take(&policy->newest_field, g_steal_pointer(&path));
        }
    }
    policy->protocol = policy->newest_field ? PROTOCOL_GATED : PROTOCOL_FIRST;
    if (json_at(spec, "reboot") || json_at(spec, "disruption", "packages")) {
        str_take(&policy->newest_field, g_strdup(json_at(spec, "reboot") ? "reboot" : "disruption.packages"));
        policy->protocol = PROTOCOL_PATCH_DAY;
    }
}
