/* SPDX-License-Identifier: Apache-2.0 */
#include "agent/answers.h"

#include "common/config/blank.h"
#include "common/config/payload.h"
#include "common/protocol/node.h"
#include "common/protocol/policy.h"
#include "common/util/text.h"
#include "hw/target.h"

static Json *card_target(const char *name, const char *secret_text, GError **error)
{
    g_autoptr(Json) secret = json_parse(secret_text, NULL);
    g_autoptr(GBytes) content = text_decode_base64(json_string_at(secret, "data", DPU_TARGET_KEY) ?: "");
    return (content ? json_parse_bytes(content, NULL) : NULL)
               ?: fail_null(error, ERROR_INVALID_TARGET, "Secret %s holds no readable " DPU_TARGET_KEY, name);
}

static bool fill_blanks(Target *target, const char *secret_text, GError **error)
{
    g_autoptr(Json) values = json_parse(target->values, NULL);
    /* It was optional, so the host runs this very config, and has it in its store. */
    if (json_at(values, VALUES_SECRET) && !secret_text)
        json_take(&target->spec, NULL);

    g_autoptr(Json) secret = json_parse(secret_text, NULL);
    g_autoptr(GPtrArray) blanks = blanks_find(target->spec, error);
    ARRAY_FOREACH (const Blank, blank, blanks) {
        g_autoptr(GBytes) value = blank->version ? secret_value(secret, blank->version, NULL) : NULL;
        if (!value && !blank->template)
            return fail(error, ERROR_INVALID_TARGET, "%s: the target has no value of Secret %s", blank->path,
                        blank->secret);
        if (!(value ? blank_fill_secret(blank, value, error) : blank_fill_template(blank, values, error)))
            return false;
    }
    return blanks != NULL;
}

Target *answers_name_target(Json *answers)
{
    Target *target = target_new(NULL, json_string_at(answers, "config"));
    target->values = json_strdup_at(answers, "values");
    target->dpus = json_strdup_at(answers, "dpus");
    target->name = target_name(target->config, target->values, target->dpus);
    return target;
}

static bool read_config(Json *answers, Target *target, GError **error)
{
    if (!json_at(answers, "machineConfig") && !json_at(answers, "payload"))
        return true;
    g_autoptr(GBytes) payload =
        json_at(answers, "payload") ? text_decode_base64(json_string_at(answers, "payload")) : NULL;
    g_autoptr(Json) machine_config = payload ? payload_machine_config(payload, error)
                                             : json_parse(json_string_at(answers, "machineConfig") ?: "", error);
    if (machine_config)
        json_take(&target->spec, json_ref(json_at(machine_config, "spec")) ?: json_map());
    return (machine_config && fill_blanks(target, json_string_at(answers, "configSecret"), error)) ||
           fail_prefix(error, "MachineConfig %s: ", target->config);
}

static bool read_policy(Json *answers, Json *labels, Target *target, GError **error)
{
    if (json_at(answers, "policies")) {
        g_autoptr(Json) policies = json_parse(json_string_at(answers, "policies"), error);
        if (!policies)
            return fail_prefix(error, "RolloutPolicies: ");
        g_autoptr(Labels) node_labels = labels_new(labels);
        json_take(&target->policy, policy_host_part(policy_choose(json_at(policies, "items"), node_labels)));
    }
    g_autoptr(Json) openshift = json_parse(json_string_at(answers, "machineConfiguration"), NULL);
    Json *rules = json_at(openshift, "spec", "nodeDisruptionPolicy");
    if (rules)
        json_take(&target->policy, json_of("metadata", json_of("name", json_text("MachineConfiguration/cluster")),
                                           "spec", json_of("disruption", json_ref(rules))));
    return true;
}

static bool read_cards(Json *answers, Target *target, GError **error)
{
    g_autoptr(Json) assignments = json_parse(target->dpus, NULL);
    JSON_FOREACH_MEMBER (serial, name, assignments) {
        g_autofree char *secret = card_target_secret(json_as_string(name));
        const char *text = json_string_at(answers, "secrets", secret);
        /* The Secret was optional, since the card runs that target already. */
        if (str_equal(text, ""))
            continue;
        g_autoptr(Json) card = card_target(json_as_string(name), text, error);
        if (!card)
            return false;
        target_add_card(target, serial, json_as_string(name), card);
    }
    return true;
}

Target *answers_read_target(Json *answers, Json *labels, GError **error)
{
    g_autoptr(Target) target = answers_name_target(answers);
    bool read = read_config(answers, target, error) && read_policy(answers, labels, target, error) &&
                read_cards(answers, target, error);
    return read ? g_steal_pointer(&target) : NULL;
}
