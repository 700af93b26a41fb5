/* SPDX-License-Identifier: Apache-2.0 */
#include "hw/bluefield/flavor.h"

#include "common/config/config.h"
#include "common/util/schema.h"
#include "common/util/text.h"
#include "hw/bluefield/bfb.h"
#include "hw/bluefield/settings.h"

/* 12 GiB of huge pages has left a 16 GiB card unable to boot. */
enum {
    MEMORY_FOR_BOOT_GIB = 6,
    DEFAULT_HUGE_PAGE = 2 << 20
};

/* DPF's fields that Refit does not honour. The first are for what DPF runs on a card; the others change the card. */
#define IGNORABLE                                                                                                      \
    STRV("spec.containerdConfig", "spec.dpuResources", "spec.systemReservedResources", "spec.serviceReadiness")
#define UNSUPPORTED                                                                                                    \
    STRV("hostNetworkInterfaceConfigs", "packages", "systemdServices", "scalableFunctions", "virtualFunctions", "dma", \
         "ewNicConfigurations")

static const Field nvconfig[] = {STRING_FIELD("device"),
                                 STRINGS_FIELD("parameters"),
                                 BOOLEAN_FIELD("hostPowerCycleRequired"),
                                 BOOLEAN_FIELD("force"),
                                 {0}};
static const Field grub[] = {STRINGS_FIELD("kernelParameters"), {0}};
static const Field sysctl[] = {STRINGS_FIELD("parameters"), {0}};
static const Field file[] = {STRING_FIELD("path"),
                             STRING_FIELD("operation"),
                             STRING_FIELD("raw"),
                             STRING_FIELD("permissions"),
                             STRING_FIELD("type"),
                             OPAQUE_FIELD("contentFrom"),
                             {0}};
static const Field ovs[] = {STRING_FIELD("rawConfigScript"), {0}};
static const Field fields[] = {
    STRINGS_FIELD("bfcfgParameters"), LIST_FIELD("nvconfig", nvconfig, NULL), OBJECT_FIELD("grub", grub),
    OBJECT_FIELD("sysctl", sysctl),   LIST_FIELD("configFiles", file, NULL),  OBJECT_FIELD("ovs", ovs),
    STRING_FIELD("dpuMode"),          BOOLEAN_FIELD(FLAVOR_SECURE_BOOT),      {0}};

static bool matches(const char *pattern, const char *text)
{
    return g_regex_match_simple(pattern, text, G_REGEX_DOLLAR_ENDONLY | G_REGEX_RAW, 0);
}

static bool check_files(Json *flavor, GError **error)
{
    JSON_FOREACH (entry, json_at(flavor, "configFiles")) {
        const char *path = json_string_at(entry, "path") ?: "";
        if (!g_path_is_absolute(path) || matches("/\\.\\.(/|$)|/$", path))
            return fail(error, ERROR_INVALID_CONFIG, "configFiles: \"%s\" is not the absolute path of a file", path);
        if (!g_strv_contains(STRV("override", "append"), json_string_at(entry, "operation") ?: "override"))
            return fail(error, ERROR_INVALID_CONFIG, "configFiles: %s: the operation must be override or append", path);
        if (!matches("^[0-7]{3,4}$", json_string_at(entry, "permissions") ?: "644"))
            return fail(error, ERROR_INVALID_CONFIG, "configFiles: %s: the permissions must be octal, such as \"0644\"",
                        path);
        if (!str_equal(json_string_at(entry, "type") ?: "cloud-init", "cloud-init") || json_at(entry, "contentFrom"))
            return fail(error, ERROR_UNSUPPORTED, "configFiles: %s: only the type cloud-init, with raw, is honoured",
                        path);
        /* The API server may fill it in, and that must not change the target. */
        json_set(entry, "type", NULL);
    }
    return true;
}

static bool check_settings(Json *flavor, GError **error)
{
    JSON_FOREACH (entry, json_at(flavor, "nvconfig")) {
        /* Each setting is checked and read back whatever `force` says. */
        json_set(entry, "force", NULL);
        if (json_at(entry, "device"))
            json_set(entry, "device", json_text_take(g_ascii_strdown(json_string_at(entry, "device"), -1)));
        if (!g_strv_contains(STRV("*", "p0", "p1"), json_string_at(entry, "device") ?: "*"))
            return fail(error, ERROR_INVALID_CONFIG, "nvconfig: the device must be *, p0 or p1");
        JSON_FOREACH (parameter, json_at(entry, "parameters"))
            if (!setting_check(json_as_string(parameter), error))
                return false;
    }
    JSON_FOREACH (parameter, json_at(flavor, "sysctl", "parameters"))
        if (!matches("^[^=\\n]+=[^\\n]*$", json_as_string(parameter)))
            return fail(error, ERROR_INVALID_CONFIG, "sysctl: \"%s\" is not NAME=VALUE", json_as_string(parameter));
    /* grub-mkconfig copies them into a script unquoted. */
    JSON_FOREACH (parameter, json_at(flavor, "grub", "kernelParameters"))
        if (!text_is_word(json_as_string(parameter), " -_.,:/=+@%^![]", 1024))
            return fail(error, ERROR_INVALID_CONFIG,
                        "grub: the kernel parameter \"%s\" has a character that GRUB would interpret",
                        json_as_string(parameter));
    if (!g_strv_contains(STRV("dpu", "nic", FLAVOR_ZERO_TRUST), json_string_at(flavor, "dpuMode") ?: "dpu"))
        return fail(error, ERROR_INVALID_CONFIG, "dpuMode must be dpu, nic or zero-trust");
    return true;
}

static bool check_setting_against(const Setting *setting, const GPtrArray *settings, CardMode mode, GError **error)
{
    bool turns_to_nic = str_equal(setting->value, "1") || g_ascii_strcasecmp(setting->value, "DISABLED") == 0;
    if (mode && str_equal(setting->name, "INTERNAL_CPU_OFFLOAD_ENGINE") && turns_to_nic != (mode == CARD_MODE_NIC))
        return fail(error, ERROR_INVALID_CONFIG, "nvconfig: %s=%s sets another mode than dpuMode does", setting->name,
                    setting->value);
    ARRAY_FOREACH (const Setting, other, setting->port == 1 && !setting_is_per_side(setting->name) ? settings : NULL)
        if (other->port != 1 && str_equal(other->name, setting->name) &&
            g_ascii_strcasecmp(other->value, setting->value) != 0)
            return fail(error, ERROR_INVALID_CONFIG, "nvconfig: both ports share %s, so it cannot be both %s and %s",
                        setting->name, other->value, setting->value);
    return true;
}

bool flavor_check_consistent(Json *flavor, GError **error)
{
    g_autoptr(GPtrArray) settings = settings_of_flavor(flavor);
    ARRAY_FOREACH (const Setting, setting, settings)
        if (!check_setting_against(setting, settings, flavor_mode(flavor), error))
            return false;
    return true;
}

static bool check_unknown(Json *spec, const GPtrArray *paths, GError **error)
{
    ARRAY_FOREACH (const char, path, paths) {
        const char *key = path + strlen("spec.");
        if (g_strv_contains(UNSUPPORTED, key) && !json_is_unset(json_at(spec, key)))
            return fail(error, ERROR_UNSUPPORTED, "%s is not honoured, and the card would not be as the flavor says",
                        path);
        /* A misspelt bfcfgParameters would leave the card with its default password. */
        if (!g_strv_contains(UNSUPPORTED, key) && !g_strv_contains(IGNORABLE, path))
            return fail(error, ERROR_INVALID_CONFIG, "%s is not a known key; check its spelling and its indent", path);
    }
    return true;
}

Json *flavor_check(Json *spec, GPtrArray *ignored, GError **error)
{
    g_autoptr(Json) flavor = spec ? schema_check(fields, spec, "spec", ignored, error) : json_map();
    if (!flavor || !check_files(flavor, error) || !check_settings(flavor, error))
        return NULL;
    /* A stored target must still open, so only what a user gives is refused for this. */
    if (!check_unknown(spec, ignored, error) || (ignored && !flavor_check_consistent(flavor, error)))
        return NULL;
    if (ignored && json_at(flavor, FLAVOR_SECURE_BOOT))
        return fail_null(error, ERROR_INVALID_CONFIG, "spec.secureBoot is a field of the DPUSet's dpuTemplate.spec");

    g_autoptr(GBytes) bfcfg = bfcfg_render(flavor, NULL, NULL);
    if (g_bytes_get_size(bfcfg) > BFCFG_LIMIT)
        return fail_null(error, ERROR_LIMIT_EXCEEDED, "the flavor makes a bf.cfg of more than %zu KiB",
                         BFCFG_LIMIT / KIB);
    return g_steal_pointer(&flavor);
}

bool flavor_is_zero_trust(Json *flavor)
{
    return str_equal(json_string_at(flavor, "dpuMode"), FLAVOR_ZERO_TRUST);
}

bool flavor_installs_settings(Json *flavor)
{
    return flavor_is_zero_trust(flavor) && json_at(flavor, "nvconfig");
}

const char *flavor_newest_field(Json *flavor)
{
    if (flavor_is_zero_trust(flavor))
        return "dpuMode: " FLAVOR_ZERO_TRUST;
    JSON_FOREACH (entry, json_at(flavor, "nvconfig"))
        JSON_FOREACH (parameter, json_at(entry, "parameters"))
            if (!matches("^\\w+(\\[[0-9]+\\])?=[\\w.:-]+$", json_as_string(parameter)))
                return "nvconfig, with such a range or value,";
    return json_at(flavor, FLAVOR_SECURE_BOOT) ? FLAVOR_SECURE_BOOT : NULL;
}

Json *flavor_install_part(Json *flavor)
{
    Json *part = json_map();
    JSON_FOREACH_MEMBER (key, value, flavor)
        if (flavor_is_zero_trust(flavor) || (!str_equal(key, "nvconfig") && !str_equal(key, "dpuMode")))
            json_set(part, key, json_ref(value));
    return part;
}

CardMode flavor_mode(Json *flavor)
{
    const char *name = json_string_at(flavor, "dpuMode");
    return !name ? CARD_MODE_UNKNOWN : str_equal(name, "nic") ? CARD_MODE_NIC : CARD_MODE_DPU;
}

bool flavor_may_power_cycle(Json *flavor)
{
    JSON_FOREACH (entry, json_at(flavor, "nvconfig"))
        if (json_bool_at(entry, "hostPowerCycleRequired"))
            return true;
    g_autoptr(GPtrArray) settings = settings_of_flavor(flavor);
    ARRAY_FOREACH (const Setting, setting, settings)
        if (setting_needs_power_cycle(setting->name))
            return true;
    return false;
}

char *flavor_variable(Json *flavor, const char *variable)
{
    g_autofree char *pattern = g_strconcat("(?:^|;)\\s*(?:export\\s+)?", variable, "=[\"']?([^\"'\\s;]*)", NULL);
    g_autoptr(GRegex) assignment = g_regex_new(pattern, G_REGEX_RAW | G_REGEX_MULTILINE, 0, NULL);
    char *value = NULL;
    JSON_FOREACH (line, json_at(flavor, "bfcfgParameters")) {
        g_autoptr(GMatchInfo) match = NULL;
        for (g_regex_match(assignment, json_as_string(line), 0, &match); g_match_info_matches(match);
             g_match_info_next(match, NULL))
            str_take(&value, g_match_info_fetch(match, 1));
    }
    return value;
}

bool flavor_says_yes(Json *flavor, const char *variable, bool by_default)
{
    g_autofree char *value = flavor_variable(flavor, variable);
    return str_empty(value) ? by_default : str_equal(value, "yes");
}

bool flavor_changes_system(Json *flavor)
{
    return json_at(flavor, "configFiles") || json_at(flavor, "sysctl") || json_at(flavor, "grub") ||
           !str_empty(json_string_at(flavor, "ovs", "rawConfigScript"));
}

bool flavor_installs_system(const DpuTarget *target)
{
    return target->image->has_installer && !target->image->firmware_only &&
           flavor_says_yes(target->flavor, "UPDATE_DPU_OS", true);
}

const char *flavor_bundled_firmware(const DpuTarget *target, int generation)
{
    return flavor_says_yes(target->flavor, "WITH_NIC_FW_UPDATE", true)
               ? bfb_version(target->image, generation, COMPONENT_NIC_FIRMWARE)
               : NULL;
}

static bool mentions(Json *flavor, const char *word)
{
    JSON_FOREACH (line, json_at(flavor, "bfcfgParameters"))
        if (strstr(json_as_string(line), word))
            return true;
    return false;
}

bool flavor_check_harmless(const DpuTarget *target, const char *psid, GError **error)
{
    if (g_strv_contains(STRV("BD_0000000004", "BD_0000000005"), psid ?: "") && flavor_installs_system(target) &&
        !flavor_says_yes(target->flavor, "FORCE_UPDATE_DPU_OS", false))
        return fail(error, ERROR_WRONG_IMAGE,
                    "on PSID %s the installer would erase the card's system and write none; give the flavor "
                    "FORCE_UPDATE_DPU_OS=yes, or UPDATE_DPU_OS=no",
                    psid);
    g_autofree char *password = flavor_variable(target->flavor, "BMC_PASSWORD");
    g_autofree char *next = flavor_variable(target->flavor, "NEW_BMC_PASSWORD");
    return !str_equal(password, "0penBmc") || !str_empty(next) ||
           fail(error, ERROR_INVALID_TARGET,
                "with the factory's BMC_PASSWORD the installer resets the BMC to its factory state; give the flavor a "
                "NEW_BMC_PASSWORD too");
}

bool flavor_check_applies(const DpuTarget *target, GError **error)
{
    if (flavor_changes_system(target->flavor) && mentions(target->flavor, "custom_install_os_image") &&
        !mentions(target->flavor, "bfb_modify_os"))
        return fail(error, ERROR_INVALID_TARGET,
                    "the flavor's custom_install_os_image must call bfb_modify_os, or its configFiles, grub, sysctl "
                    "and ovs are not applied");
    if (!target->image->has_installer)
        return fail(error, ERROR_WRONG_IMAGE, "the image holds no operating system, which a card in DPU mode needs");
    if (flavor_installs_system(target) ||
        !(flavor_changes_system(target->flavor) || flavor_installs_settings(target->flavor)))
        return true;
    return fail(error, ERROR_WRONG_IMAGE, "the flavor's %s applied only with an operating system, and %s",
                flavor_changes_system(target->flavor) ? "configFiles, grub, sysctl and ovs are"
                                                      : "nvconfig, under zero trust, is",
                flavor_says_yes(target->flavor, "UPDATE_DPU_OS", true) ? "the image holds only firmware"
                                                                       : "its UPDATE_DPU_OS is not yes");
}

static double parse_size(const char *text)
{
    char *suffix = NULL;
    double size = g_ascii_strtod(text, &suffix);
    const char *units = "kmg";
    const char *unit = *suffix ? strchr(units, g_ascii_tolower(*suffix)) : NULL;
    return unit ? size * (double)(KIB << 10 * (unit - units)) : size;
}

/* A count applies to the size named before it, or else to the default size. */
static double huge_page_bytes(Json *flavor)
{
    g_autoptr(GPtrArray) parameters = json_to_strings(json_at(flavor, "grub", "kernelParameters"));
    g_autofree char *line = text_join(parameters, " ");
    g_autoptr(GPtrArray) words = kernel_arguments_split(line);
    double total = 0, size = 0, default_size = DEFAULT_HUGE_PAGE, default_count = 0;
    ARRAY_FOREACH (const char, word, words) {
        const char *value = strchr(word, '=');
        if (g_str_has_prefix(word, "default_hugepagesz="))
            default_size = parse_size(value + 1);
        else if (g_str_has_prefix(word, "hugepagesz="))
            size = parse_size(value + 1);
        else if (g_str_has_prefix(word, "hugepages=") && size > 0)
            total += size * g_ascii_strtod(value + 1, NULL);
        else if (g_str_has_prefix(word, "hugepages="))
            default_count = g_ascii_strtod(value + 1, NULL);
    }
    total += default_count * default_size;

    JSON_FOREACH (parameter, json_at(flavor, "sysctl", "parameters"))
        if (matches("^\\s*vm[./]nr_hugepages\\s*=", json_as_string(parameter)))
            total = MAX(total, default_size * g_ascii_strtod(strchr(json_as_string(parameter), '=') + 1, NULL));
    return total;
}

bool flavor_check_memory(Json *flavor, int memory_gib, GError **error)
{
    double reserved = huge_page_bytes(flavor) / (double)GIB;
    if (!memory_gib || reserved <= MAX(0, memory_gib - MEMORY_FOR_BOOT_GIB))
        return true;
    return fail(error, ERROR_WRONG_IMAGE,
                "the flavor reserves %.1f GiB of hugepages on a card with %d GiB, which needs %d GiB to boot", reserved,
                memory_gib, MEMORY_FOR_BOOT_GIB);
}

int flavor_memory_from_description(const char *description)
{
    g_autoptr(GRegex) pattern = g_regex_new("\\b([0-9]{1,3}) ?GB (on-board )?DDR", G_REGEX_RAW, 0, NULL);
    g_autoptr(GMatchInfo) match = NULL;
    if (!description || !g_regex_match(pattern, description, 0, &match))
        return 0;
    g_autofree char *digits = g_match_info_fetch(match, 1);
    return (int)g_ascii_strtoll(digits, NULL, 10);
}
