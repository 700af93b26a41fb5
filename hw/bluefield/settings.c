/* SPDX-License-Identifier: Apache-2.0 */
#include "hw/bluefield/settings.h"

#include "common/util/text.h"

enum {
    MAX_RANGE = 256
};

/* Classes 3 and 7 of mstflint's database. ADVANCED_PCI_SETTINGS is too, but it only shows others to whoever sets it. */
static const char *const per_side[] = {"ALLOW_RD_COUNTERS",
                                       "ATS_ENABLED",
                                       "BAR_PAGE_ALIGNMENT",
                                       "BOOT_DBG_LOG*",
                                       "BOOT_INTERRUPT_DIS",
                                       "BOOT_LACP_DIS",
                                       "BOOT_PKEY",
                                       "BOOT_RETRY_CNT1",
                                       "BOOT_UNDI_NETWORK_WAIT",
                                       "BOOT_VLAN",
                                       "BOOT_VLAN_EN",
                                       "DYNAMIC_VF_MSIX_TABLE",
                                       "ECPF_ESWITCH_MANAGER",
                                       "ECPF_PAGE_SUPPLIER",
                                       "EXP_ROM_*_ENABLE",
                                       "FORCE_ETH_PCI_SUBCLASS",
                                       "HOST_DISABLE_*",
                                       "HOST_MKC_WRITE_SO",
                                       "HOST_PRIV_LEVEL",
                                       "IBM_*_EN",
                                       "IP_VER",
                                       "LEGACY_BOOT_PROTOCOL",
                                       "MANAGEMENT_PF_MODE",
                                       "MKEY_BY_NAME_RANGE",
                                       "MULTI_PORT_VHCA_EN",
                                       "P2P_ORDERING_MODE",
                                       "PCI_WR_ORDERING",
                                       "PF_DEVICE_ID",
                                       "PF_DEVICE_ID_ENABLE",
                                       "PF_NUM_OF_VF",
                                       "PF_NUM_PF_MSIX",
                                       "PF_NUM_SAT_PF",
                                       "PF_NUM_VF_MSIX",
                                       "PF_SD_GROUP",
                                       "PF_SF_BAR_SIZE",
                                       "PF_TOTAL_SF",
                                       "PF_VF_BAR2_MODE",
                                       "PORT_OWNER",
                                       "RENEG_ON_CHANGE",
                                       "ROCE_CONTROL",
                                       "SAFE_MODE_ENABLE",
                                       "SAFE_MODE_THRESHOLD",
                                       "SILENT_MODE",
                                       "TRACER_ENABLE",
                                       "UEFI_DEBUG_LOG_*",
                                       "UEFI_HII_EN",
                                       "UEFI_LOG*",
                                       "WOL_MAGIC_EN",
                                       "*_EMU_MNG_*",
                                       NULL};

static bool matches_any(const char *const *patterns, const char *name)
{
    STRV_FOREACH (pattern, patterns)
        if (g_pattern_match_simple(pattern, name))
            return true;
    return false;
}

bool setting_is_per_side(const char *name)
{
    return matches_any(per_side, name);
}

bool setting_may_unlock(const char *name)
{
    return matches_any(STRV("ADVANCED_*", "PER_PF_*", "*_VALID", "*_EN", "*_ENABLE", "*_ENABLED", "INTERNAL_CPU_MODEL"),
                       name);
}

/* As under DPF. The firmware does not refuse a lesser reset for these. */
bool setting_needs_power_cycle(const char *name)
{
    return g_strv_contains(STRV("INTERNAL_CPU_MODEL", "INTERNAL_CPU_OFFLOAD_ENGINE", "INTERNAL_CPU_PAGE_SUPPLIER",
                                "INTERNAL_CPU_ESWITCH_MANAGER", "INTERNAL_CPU_IB_VPORT0", "DELAY_HOST_OS_INIT",
                                "INT_CPU_AUTO_SHUTDOWN"),
                           name);
}

/* NAME, the first and last index, and VALUE. Without a range the indexes are empty. NULL if it is malformed. */
static GStrv split_parameter(const char *parameter)
{
    static const char pattern[] =
        "^([A-Za-z][A-Za-z0-9_]*(?:\\[[0-9]+\\])?)(?:\\[([0-9]{1,5})\\.\\.([0-9]{1,5})\\])?=([!-<>-~]{1,200})$";
    g_autoptr(GRegex) regex = g_regex_new(pattern, G_REGEX_DOLLAR_ENDONLY | G_REGEX_RAW, 0, NULL);
    g_autoptr(GMatchInfo) match = NULL;
    return g_regex_match(regex, parameter, 0, &match) ? g_match_info_fetch_all(match) : NULL;
}

enum {
    PART_NAME = 1,
    PART_FIRST,
    PART_LAST,
    PART_VALUE
};

static int number(const char *digits)
{
    return (int)g_ascii_strtoll(digits, NULL, 10);
}

bool setting_check(const char *parameter, GError **error)
{
    g_auto(GStrv) parts = split_parameter(parameter);
    if (!parts)
        return fail(error, ERROR_INVALID_CONFIG,
                    "nvconfig: \"%s\" is not NAME=VALUE, with a value that mlxconfig takes", parameter);
    int count = number(parts[PART_LAST]) - number(parts[PART_FIRST]) + 1;
    return (count > 0 && count <= MAX_RANGE) ||
           fail(error, ERROR_INVALID_CONFIG, "nvconfig: the range of \"%s\" must have 1 to %d indexes", parameter,
                MAX_RANGE);
}

static void setting_free(Setting *setting)
{
    g_free(setting->name);
    g_free(setting->value);
    g_free(setting);
}

GPtrArray *settings_of_flavor(Json *flavor)
{
    GPtrArray *settings = array_new(setting_free);
    JSON_FOREACH (entry, json_at(flavor, "nvconfig")) {
        const char *device = json_string_at(entry, "device");
        int port = str_equal(device, "p0") ? 0 : str_equal(device, "p1") ? 1 : SETTING_ANY_PORT;
        JSON_FOREACH (parameter, json_at(entry, "parameters")) {
            g_auto(GStrv) parts = split_parameter(json_as_string(parameter));
            for (int index = number(parts[PART_FIRST]); index <= number(parts[PART_LAST]); index++) {
                char *name = *parts[PART_FIRST] ? g_strdup_printf("%s[%d]", parts[PART_NAME], index)
                                                : g_strdup(parts[PART_NAME]);
                g_ptr_array_add(settings,
                                g_memdup(&(Setting){name, g_strdup(parts[PART_VALUE]), port}, sizeof(Setting)));
            }
        }
    }
    return settings;
}

char *settings_describe_arm_side(Json *flavor)
{
    g_autoptr(GPtrArray) settings = settings_of_flavor(flavor);
    g_autoptr(GPtrArray) words = array_new(g_free);
    ARRAY_FOREACH (const Setting, setting, settings)
        if (setting_is_per_side(setting->name))
            g_ptr_array_add(words, g_strdup_printf("%s%s=%s",
                                                   setting->port == 0   ? "p0:"
                                                   : setting->port == 1 ? "p1:"
                                                                        : "",
                                                   setting->name, setting->value));
    g_ptr_array_sort(words, compare_strings);
    return text_join(words, " ");
}
