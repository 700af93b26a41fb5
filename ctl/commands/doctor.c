/* SPDX-License-Identifier: Apache-2.0 */
/* Checks what the agent needs of this host and of the cluster, and says how to fix what is missing. */
#include "agent/identity.h"
#include "agent/update/host/unit_state.h"
#include "agent/update/planner.h"
#include "agent/update/store/journal.h"
#include "agent/update/takeover.h"
#include "common/protocol/node.h"
#include "ctl/cli/ctl.h"
#include "ctl/host/doctor_cards.h"
#include "ctl/host/finding.h"
#include "ctl/output/output.h"

static const Option OPTION_REPORT = {"report", "Only write what this host's cards say, with serials masked", "FILE"};

#define AWAIT_GRANT                                                                                                    \
    "apply the chart's RBAC and run refit-coordinator, or under another controller, set agent.readAllConfigs"
#define APPLY_CHART "install Refit's CRDs and RBAC: kubectl apply -k deploy"

/* Clears the error, and returns whether there was none. */
static bool record_outcome(Json *findings, const char *check, GError **error, const char *detail, const char *fix)
{
    g_autoptr(GError) problem = g_steal_pointer(error);
    finding_add(findings, problem ? RESULT_FAULT : RESULT_OK, check, problem ? problem->message : detail, fix);
    return !problem;
}

/* None of this keeps the agent from working, so each is a note. */
static void check_config(Json *findings, const Host *host, Journal *journal)
{
    g_autoptr(GError) error = NULL;
    g_autoptr(Plan) plan = planner_plan_current(host, journal, &error);
    if (!plan)
        record_outcome(findings, "config", &error, NULL, "fix the cause, or give the host a config without that entry");
    ARRAY_FOREACH (const Difference, difference, plan ? plan->scope->left_alone : NULL) {
        g_autofree char *text = difference_describe(difference);
        finding_add(findings, RESULT_NOTE, "config", text, NULL);
    }
    ARRAY_FOREACH (const HistoryEntry, entry, journal->history)
        ARRAY_FOREACH (const char, notice, entry->notices)
            finding_add(findings, RESULT_NOTE, "history", notice, NULL);
}

static void check_host(Json *findings, const Host *host)
{
    g_autoptr(GError) error = NULL;
    g_autoptr(Journal) journal = journal_load(host->root, &error);
    record_outcome(findings, "state", &error, journal ? journal->current.target ?: CONFIG_ADOPTED : NULL,
                   "run this as root; if the journal is damaged, restore " STORE " from a backup");
    if (journal && journal->current.id && journal->transaction.phase <= PHASE_PREPARED)
        check_config(findings, host, journal);
    if (takeover_daemon_runs(host->root))
        finding_add(findings, RESULT_FAULT, "other daemons", "the machine-config-daemon runs here",
                    "stop it on this node");

    g_autoptr(Systemd) systemd = host->root->offline ? NULL : systemd_connect(&error);
    if (error)
        record_outcome(findings, "systemd", &error, NULL, "run this as root, on a host that systemd has booted");
    STRV_FOREACH (unit, systemd ? STRV("refit-agent.service", "refit-recover.service", "refit-resume.service") : NULL) {
        g_auto(UnitState) state = {0};
        bool well = unit_state_read(systemd, unit, &state, NULL) && state.enabled &&
                    (state.activity == UNIT_ACTIVE || !str_equal(unit, "refit-agent.service"));
        finding_add(findings, well ? RESULT_OK : RESULT_FAULT, unit, state.enabled ? state.description : "not enabled",
                    "systemctl enable --now refit-agent");
    }
}

static void check_permission(Json *findings, Kube *kube, const char *verb, const Resource *resource,
                             const char *namespace, const char *name)
{
    const char *slash = strchr(resource->api_version, '/');
    g_autofree char *group = g_strndup(resource->api_version, slash ? (size_t)(slash - resource->api_version) : 0);
    g_autoptr(Json) review = resource_new_object(&RESOURCE_ACCESS_REVIEW, NULL, NULL);
    json_set(review, "spec",
             json_of("resourceAttributes",
                     json_of("verb", json_text(verb), "group", json_text(group), "resource",
                             json_text(resource->plural), "namespace", json_text(namespace), "name", json_text(name))));
    g_autoptr(GError) error = NULL;
    g_autoptr(Json) answer =
        kube_call(kube, (KubeRequest){.method = "POST", .resource = &RESOURCE_ACCESS_REVIEW, .body = review}, &error);
    if (answer && !json_bool_at(answer, "status", "allowed"))
        error_set(&error, ERROR_API_REFUSED, "not allowed");
    g_autofree char *check = g_strconcat(verb, " ", resource->plural, NULL);
    record_outcome(findings, check, &error, "allowed",
                   resource == &RESOURCE_NODE ? "use the kubelet's credentials" : AWAIT_GRANT);
}

/* A node may read only the targets that it has been given. Without its Node, any would have to do. */
static void check_targets(Json *findings, Kube *kube, Json *object)
{
    g_autoptr(Node) node = node_new(object);
    const char *config = node->annotations[ANNOTATION_DESIRED_CONFIG];
    g_autoptr(GError) none = NULL;
    if (!object || (config && !str_equal(config, CONFIG_ADOPTED) && !g_str_has_prefix(config, "rendered-local-")))
        check_permission(findings, kube, "get", &RESOURCE_MACHINE_CONFIG, NULL, config);
    else
        record_outcome(findings, "get machineconfigs", &none, "none is assigned", NULL);

    g_autoptr(Json) values = node_json(node, ANNOTATION_DESIRED_VALUES);
    g_autoptr(Json) dpus = node_json(node, ANNOTATION_DESIRED_DPUS);
    g_autoptr(Json) secrets = json_list();
    json_add_once(secrets, json_string_at(values, VALUES_SECRET));
    JSON_FOREACH_MEMBER (serial, target, dpus) {
        g_autofree char *secret = card_target_secret(json_as_string(target));
        json_add_once(secrets, secret);
    }
    JSON_FOREACH (secret, secrets) {
        g_auto(GStrv) place = g_strsplit(json_as_string(secret), "/", 2);
        check_permission(findings, kube, "get", &RESOURCE_SECRET, place[0], place[0] ? place[1] : NULL);
    }
    if (!json_length(secrets))
        record_outcome(findings, "get secrets", &none, "none is assigned", NULL);
}

static void check_cluster(Json *findings, const Ctl *ctl)
{
    g_autoptr(GError) error = NULL;
    g_autofree char *path =
        g_strdup(ctl->kubeconfig ?: ctl->agent.kubeconfig) ?: identity_find_kubeconfig(ctl->host->root, &error);
    g_autoptr(sd_event) loop = loop_new();
    g_autoptr(Kube) kube = path ? kube_new_in_context(loop, path, ctl->context, &error) : NULL;
    if (!record_outcome(findings, "kubeconfig", &error, path, "join the cluster, or set kubeconfig in " SETTINGS_FILE))
        return;

    KubeRequest question = identity_question();
    g_autoptr(Json) answer = kube_call(kube, question, &error);
    json_free(question.body);
    if (!record_outcome(findings, "API server", &error, json_string_at(answer, "status", "userInfo", "username"),
                        "check the network, the host's clock, and that the kubelet's certificate has not expired"))
        return;

    g_autofree char *name = g_strdup(ctl->agent.node_name) ?: identity_node_name(answer);
    g_autoptr(Json) node = kube_call(kube, (KubeRequest){.resource = &RESOURCE_NODE, .name = name}, &error);
    record_outcome(findings, "Node", &error, name, "start the kubelet, or set node-name in " SETTINGS_FILE);
    check_permission(findings, kube, "patch", &RESOURCE_NODE, NULL, name);
    check_targets(findings, kube, node);
    json_free(kube_call(kube, (KubeRequest){.resource = &RESOURCE_POLICY, .query = "limit=1"}, &error));
    record_outcome(findings, "list rolloutpolicies", &error, "allowed", APPLY_CHART);
}

static bool command_doctor(const Ctl *ctl, GError **error)
{
    if (ctl_text(ctl, &OPTION_REPORT))
        return doctor_write_report(ctl->host, ctl_text(ctl, &OPTION_REPORT), error);
    g_autoptr(Json) findings = json_list();
    check_host(findings, ctl->host);
    check_cluster(findings, ctl);
    doctor_check_cards(findings, ctl->host);
    if (ctl->json)
        print_json(json_ref(findings));
    JSON_FOREACH (finding, ctl->json ? NULL : findings) {
        print_line("%-6s %s: %s", json_string_at(finding, "result"), json_string_at(finding, "check"),
                   json_string_at(finding, "detail") ?: "");
        if (json_at(finding, "fix"))
            print_line("       To fix it: %s.", json_string_at(finding, "fix"));
    }
    return !json_find(findings, "result", RESULT_FAULT);
}

const CtlCommand COMMAND_DOCTOR = {
    .name = "doctor",
    .summary = "Check what the agent needs on this host, and say how to fix it",
    .examples = STRV("refitctl doctor", "refitctl doctor --report cards.json"),
    .options = OPTIONS(&OPTION_REPORT),
    .run = command_doctor,
};
