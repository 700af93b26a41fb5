/* SPDX-License-Identifier: Apache-2.0 */
/* The state of this host, as its journal has it. */
#include "common/util/text.h"
#include "ctl/host/local.h"
#include "ctl/output/output.h"

static char *describe_wait(const Transaction *transaction)
{
    if (transaction->phase == PHASE_PREPARED)
        return g_strdup(
            "it waits for the coordinator to drain the node; `refitctl why NODE` with a kubeconfig says what holds "
            "that");
    return wait_to_text(transaction->waiting)
               ?: g_strdup(transaction->phase == PHASE_REBOOTING ? "it waits for the reboot" : NULL);
}

bool local_explain(const Ctl *ctl, GError **error)
{
    g_autoptr(Journal) journal = journal_load(ctl->host->root, error);
    if (!journal)
        return false;
    const Transaction *transaction = &journal->transaction;
    const Failure *failure = &journal->failure;
    const GError *cause = transaction->phase ? transaction->error : failure->error;
    int64_t since = transaction->phase ? transaction->since : failure->time;
    g_autoptr(Json) state =
        json_of("current", json_text(journal->current.target), "target",
                json_text(transaction->phase ? transaction->generation.target : failure->target), "phase",
                json_text(transaction->phase ? phase_name(transaction->phase)
                          : failure->target  ? "Failed"
                                             : "Done"),
                "since", since ? json_text_take(text_format_time(since, false)) : NULL, "waiting",
                json_text_take(describe_wait(transaction)), "reason", cause ? json_text_take(error_text(cause)) : NULL);
    if (ctl->json)
        return print_json(json_ref(state));

    g_autofree char *age = format_duration(g_get_real_time() - since);
    print_line("This host runs %s.", journal->current.target ?: "no config from Refit");
    if (json_at(state, "target"))
        print_line("%s: %s, for %s.", json_string_at(state, "target"), json_string_at(state, "phase"), age);
    STRV_FOREACH (detail, STRV("waiting", "reason"))
        if (json_at(state, detail))
            print_line("  %s", json_string_at(state, detail));
    MAP_FOREACH (const CardJob, serial, job, transaction->cards)
        print_line("  card %s: %s", serial, card_job_phase_name(job));
    if (!transaction->phase && failure->target)
        print_line("  Fix or revert the target, or try it again with refitctl retry.");
    return true;
}
