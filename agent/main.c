#include "agent/agent.h"
#include "agent/update/journal.h"
#include "agent/update/systemd.h"
#include "agent/worker.h"
#include "common/program.h"
#include "common/text.h"

static bool recover(const Host *host, GError **error)
{
    g_autoptr(Journal) journal = journal_load(host->root, error);
    if (!journal || !worker_resume(host, true, error))
        return false;
    /* systemd has read its units from the tree as the interruption left it. */
    bool undid = journal->transaction.phase > PHASE_PREPARED && journal->transaction.phase != PHASE_REBOOTING;
    g_autoptr(Systemd) systemd = undid && !host->root->offline ? systemd_connect(NULL) : NULL;
    return !systemd || systemd_reload(systemd, error);
}

int main(int argc, char **argv)
{
    g_auto(HostOptions) host_options = {0};
    g_autofree GOptionEntry *host_entries = host_options_entries(&host_options);
    g_autofree char *node_name = NULL;
    g_autofree char *kubeconfig = NULL;
    gboolean observe_only = false, worker = false, early = false, resume = false;
    const GOptionEntry entries[] = {
        OPTION_TEXT("node-name", &node_name, "This host's Node (its host name)", "NAME"),
        OPTION_TEXT("kubeconfig", &kubeconfig, "Credentials for the API server (the kubelet's)", "FILE"),
        OPTION_FLAG("observe-only", &observe_only, "Report inventory, plan and drift, and change nothing"),
        OPTION_FLAG("recover", &early, "Undo the files of an interrupted update, and exit"),
        OPTION_FLAG("resume", &resume, "Verify, finish or roll back an open update, and exit"),
        {&WORKER_OPTION[2], 0, G_OPTION_FLAG_HIDDEN, G_OPTION_ARG_NONE, &worker, NULL, NULL},
        {0},
    };
    program_start("refit-agent", NULL, "Keeps this host and its DPUs at the target that its Node names.",
                  (const GOptionEntry *const[]){entries, host_entries, NULL}, &argc, &argv);
    if (argc > 1)
        return program_usage_error("Unexpected argument %s", argv[1]);
    if (worker)
        return worker_main();

    g_autoptr(GError) error = NULL;
    g_autoptr(Json) settings = host_options_to_json(&host_options, &error);
    if (!settings)
        return program_usage_error("%s", error->message);
    g_autoptr(Host) host = host_new(settings, &error);
    if (!host)
        return program_failure(error);
    if ((early || resume) && observe_only)
        return EXIT_SUCCESS;
    if (early || resume)
        return (early ? recover(host, &error) : worker_resume(host, false, &error)) ? EXIT_SUCCESS
                                                                                    : program_failure(error);

    node_name = node_name ?: g_ascii_strdown(g_get_host_name(), -1);
    if (!text_is_object_name(node_name))
        return program_usage_error("\"%s\" is not the name of a Node; set --node-name", node_name);
    agent_run(host, (AgentOptions){node_name, kubeconfig, observe_only});
    return EXIT_SUCCESS;
}
