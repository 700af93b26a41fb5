/* SPDX-License-Identifier: Apache-2.0 */
#include "ctl/host/doctor_cards.h"

#include "agent/update/host/settings.h"
#include "common/util/io.h"
#include "ctl/host/finding.h"
#include "ctl/output/output.h"
#include "hw/report.h"
#include "hw/scan.h"

static void add_diagnosis(bool ok, const char *subject, const char *detail, const char *advice, void *findings)
{
    finding_add(findings, ok ? RESULT_OK : RESULT_NOTE, subject, detail, advice);
}

void doctor_check_cards(Json *findings, const Host *host)
{
    g_autoptr(GPtrArray) dpus = dpu_scan(host->root);
    g_autoptr(GPtrArray) only_listed = dpu_list_by_driver(dpus, NULL);
    ARRAY_FOREACH (const Dpu, dpu, only_listed) {
        g_autofree char *name = dpu_name(dpu);
        g_autofree char *check = g_strconcat("card ", name, NULL);
        finding_add(findings, RESULT_NOTE, check, dpu->model->name, "Refit lists this model, and cannot update it");
    }
    g_autoptr(GPtrArray) drivers = dpu_list_drivers(dpus);
    ARRAY_FOREACH (const CardDriver, driver, drivers) {
        g_autoptr(GPtrArray) own = dpu_list_by_driver(dpus, driver);
        driver->diagnose(&host->runner, own, add_diagnosis, findings);
    }
    bool cycles = runner_is_named(&host->runner, TOOL_POWER_CYCLE);
    if (drivers->len)
        finding_add(findings, cycles ? RESULT_OK : RESULT_NOTE, "power cycle", cycles ? "set" : "no command",
                    "some firmware settings need one; set power-cycle-command in " SETTINGS_FILE);
}

bool doctor_write_report(const Host *host, const char *path, GError **error)
{
    g_autoptr(Json) report = card_report_collect(&host->runner);
    g_autofree char *text = g_strconcat(json_format_pretty(report), "\n", NULL);
    auto_fd fd = open(path, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0600);
    if (fd < 0)
        return fail_errno(error, "cannot write %s", path);
    if (!io_write(fd, text, strlen(text), path, error))
        return false;
    size_t count = json_length(json_at(report, "cards"));
    print_line("Wrote %s, with %zu card%s. Serials, addresses and iSCSI names are masked; read it before you send it.",
               path, count, count == 1 ? "" : "s");
    return true;
}
