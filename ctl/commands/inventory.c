/* SPDX-License-Identifier: Apache-2.0 */
#include "hw/inventory.h"
#include "ctl/cli/ctl.h"
#include "ctl/output/output.h"

static void print_functions(Json *host, const char *list, const char *label)
{
    JSON_FOREACH (function, json_at(host, list))
        print_line("%-7s %s  %s  %s", label, json_string_at(function, "pciAddress"),
                   json_string_at(function, "model") ?: json_string_at(function, "id"),
                   json_string_at(function, "driver") ?: "no driver");
}

static bool command_inventory(const Ctl *ctl, GError **error)
{
    g_autoptr(Json) inventory = inventory_collect(&ctl->host->runner);
    if (ctl->json)
        return print_json(json_ref(inventory));

    Json *host = json_at(inventory, "host");
    STRV_FOREACH (fact, STRV("vendor", "model", "bios", "os", "kernel"))
        if (json_at(host, fact))
            print_line("%-7s %s", fact, json_string_at(host, fact));
    print_functions(host, "gpus", "gpu");
    print_functions(host, "nics", "nic");
    if (!json_length(json_at(inventory, "dpus"))) {
        print_line("No DPUs.");
        return true;
    }

    g_autoptr(GPtrArray) table = table_start();
    table_row(table, "SERIAL", "MODEL", "PART NUMBER", "ADDRESS", "FIRMWARE", "MODE", "RSHIM", "PROBLEM");
    JSON_FOREACH (dpu, json_at(inventory, "dpus"))
        table_row(table, json_string_at(dpu, "serial"), json_string_at(dpu, "model"), json_string_at(dpu, "partNumber"),
                  json_string_at(dpu, "pciAddress"), json_string_at(dpu, "firmware"), json_string_at(dpu, "mode"),
                  json_string_at(dpu, "rshim"), json_string_at(dpu, "problem"));
    table_print(table);
    return true;
}

const CtlCommand COMMAND_INVENTORY = {
    .name = "inventory",
    .summary = "Show this host and its cards",
    .examples = STRV("refitctl inventory", "refitctl inventory -o json"),
    .run = command_inventory,
};
