/* SPDX-License-Identifier: Apache-2.0 */
#include "hw/report.h"

#include "common/util/text.h"
#include "hw/devlink.h"
#include "hw/scan.h"

#define MASK "MASKED"

enum {
    REPORT_FORMAT = 1
};

/* Each keeps its first group, and masks the rest. */
static const char *const private_patterns[] = {
    "^([ \\t*]*+(?:RO[ \\t]++)?[\\w ]*"
    "(?:GUID|UUID|MAC(?![a-z])|SERIAL|PASSW|SECRET|CHAP|TOKEN|(?<![a-z])KEY|VSD|IQN|ISCSI_\\w*NAME|HOST_?NAME|"
    "IP(?:V[46])?_?ADDR)[\\w\\[\\]]*+:?)[ \\t]++\\S.*$",
    "()\\b[0-9a-f]{2}(?::[0-9a-f]{2}){5,}\\b",
    "()\\b(?:iqn\\.[0-9]{4}-|eui\\.|naa\\.|nqn\\.[0-9]{4}-)\\S+",
    /* An IPv4 address has no leading zeros, unlike a CEC's version. */
    "()(?<![\\w.])(?:25[0-5]|2[0-4][0-9]|1?[1-9]?[0-9]|10[0-9])(?:\\.(?:25[0-5]|2[0-4][0-9]|1[0-9]{2}|[1-9]?[0-9])){3}("
    "?![\\w.])",
    "()(?<![\\w:])(?:(?:[0-9a-f]{1,4}:){7}[0-9a-f]{1,4}|(?:[0-9a-f]{1,4}:)+(?::[0-9a-f]{1,4})+|(?:[0-9a-f]{1,4}:)+:)(?!"
    "[\\w:])",
    NULL,
};

static Json *masked(const char *text, const GPtrArray *identifiers)
{
    if (!text)
        return NULL;
    g_autofree char *valid = g_utf8_make_valid(text, -1);
    g_autoptr(GString) plain = g_string_new(valid);
    ARRAY_FOREACH (const char, identifier, identifiers)
        text_replace(plain, identifier, MASK);
    char *result = g_strdup(plain->str);
    STRV_FOREACH (pattern, private_patterns) {
        g_autoptr(GRegex) regex = g_regex_new(pattern, G_REGEX_CASELESS | G_REGEX_MULTILINE, 0, NULL);
        str_take(&result, g_regex_replace(regex, result, -1, 0, "\\1 " MASK, 0, NULL));
    }
    return json_text_take(result);
}

static Json *describe_function(const Root *root, const PciFunction *function, const GPtrArray *identifiers)
{
    const Vpd *vpd = &function->vpd;
    Json *fields = json_of("product", masked(vpd->product, identifiers), "PN", masked(vpd->part_number, identifiers),
                           "SN", json_text(vpd->serial ? MASK : NULL), "V3", json_text(vpd->uuid ? MASK : NULL));
    return json_of("address", json_text(function->address), "id",
                   json_text_take(g_strdup_printf("%04x:%04x", function->vendor, function->device)), "class",
                   json_text_take(g_strdup_printf("%04x", function->class)), "driver",
                   json_text_take(pci_driver(root, function->address)), "linkUp",
                   json_flag(pci_link_is_up(root, function->address)), "vpd", fields);
}

static Json *describe_card(const Runner *runner, const Dpu *dpu, const GPtrArray *functions,
                           const GPtrArray *identifiers)
{
    Json *own = json_list();
    ARRAY_FOREACH (const PciFunction, function, functions)
        if (array_has_string(dpu->functions, function->address))
            json_append(own, describe_function(runner->root, function, identifiers));

    Json *answers = json_map();
    g_autoptr(Json) raw = dpu_driver(dpu) ? dpu_driver(dpu)->collect_report(runner, dpu) : NULL;
    JSON_FOREACH_MEMBER (source, text, raw)
        json_set(answers, source, masked(json_as_string(text), identifiers));
    g_auto(DevlinkVersions) devlink = devlink_read_versions(runner, dpu->address);
    return json_of("model", json_text(dpu->model->name), "mode", json_text(card_mode_name(dpu->mode)), "inRecovery",
                   json_flag(dpu->in_recovery), "psid", masked(dpu->psid ?: devlink.psid, identifiers), "firmware",
                   masked(dpu->firmware ?: devlink.running, identifiers), "storedFirmware",
                   masked(devlink.stored, identifiers), "problem", json_text(dpu->device_problem), "functions", own,
                   "answers", answers);
}

Json *card_report_collect(const Runner *runner)
{
    g_autoptr(GPtrArray) functions = pci_scan(runner->root, dpu_owns_function);
    g_autoptr(GPtrArray) dpus = dpu_group(runner->root, functions);
    dpu_read_modes(runner, dpus);
    g_autoptr(GPtrArray) identifiers = g_ptr_array_new();
    ARRAY_FOREACH (const PciFunction, function, functions) {
        if (function->vpd.serial)
            g_ptr_array_add(identifiers, function->vpd.serial);
        if (function->vpd.uuid)
            g_ptr_array_add(identifiers, function->vpd.uuid);
    }

    Json *cards = json_list();
    ARRAY_FOREACH (const Dpu, dpu, dpus)
        json_append(cards, describe_card(runner, dpu, functions, identifiers));
    return json_of("format", json_number(REPORT_FORMAT), "refit", json_text(PACKAGE_VERSION), "kernel",
                   json_text_take(root_read_text(runner->root, "/proc/sys/kernel/osrelease")), "cards", cards);
}
