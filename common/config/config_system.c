/* SPDX-License-Identifier: Apache-2.0 */
/* Validates a config's units and accounts, which end up in file names and in colon-separated tables. */
#include "common/config/config.h"
#include "common/config/unit_file.h"
#include "common/util/text.h"

static bool check_unit_text(const Config *config, const char *path, const char *contents, GError **error)
{
    if (str_empty(contents))
        return true;
    const void *key = &path;
    if (config->entries->len &&
        bsearch(&key, config->entries->pdata, config->entries->len, sizeof(void *), compare_by_first_string))
        return fail(error, ERROR_INVALID_CONFIG, "%s is written both as a unit and under storage", path);
    g_auto(UnitInstall) install = unit_install_new();
    return unit_file_parse(contents, &install, error) || fail_prefix(error, "%s: ", path);
}

bool config_check_units(Config *config, GError **error)
{
    config->units_by_name = json_map();
    JSON_FOREACH (unit, config->units) {
        const char *name = json_string_at(unit, "name");
        g_autofree char *path = g_strconcat(UNIT_DIRECTORY "/", name, NULL);
        if (!unit_name_is_valid(name))
            return fail(error, ERROR_INVALID_CONFIG, "\"%s\" is not a unit name, such as example.service", name);
        json_set(config->units_by_name, name, json_ref(unit));
        if (json_bool_at(unit, "mask") && json_bool_at(unit, "enabled"))
            return fail(error, ERROR_INVALID_CONFIG, "%s cannot be both masked and enabled", name);
        if (!check_unit_text(config, path, json_string_at(unit, "contents"), error))
            return false;

        JSON_FOREACH (dropin, json_at(unit, "dropins")) {
            const char *file = json_string_at(dropin, "name");
            g_autofree char *dropin_path = g_strconcat(path, ".d/", file, NULL);
            if (!g_str_has_suffix(file, ".conf") || strchr(file, '/') || strlen(file) > 255)
                return fail(error, ERROR_INVALID_CONFIG,
                            "%s: the drop-in \"%s\" must be a file name that ends in .conf", name, file);
            if (!check_unit_text(config, dropin_path, json_string_at(dropin, "contents"), error))
                return false;
        }
    }
    return true;
}

static bool check_account_name(const char *name, GError **error)
{
    return (text_is_word(name, "-_.", 32) && name[0] != '-' && name[0] != '.') ||
           fail(error, ERROR_INVALID_CONFIG, "\"%s\" is not a user or group name", name);
}

static bool check_account(Json *account, GError **error)
{
    if (!check_account_name(json_string_at(account, "name"), error))
        return false;
    JSON_FOREACH (group, json_at(account, "groups"))
        if (!check_account_name(json_as_string(group), error))
            return false;

    STRV_FOREACH (field, STRV("passwordHash", "gecos", "homeDir", "shell", "primaryGroup"))
        if (strpbrk(json_string_at(account, field) ?: "", ":\r\n"))
            return fail(error, ERROR_INVALID_CONFIG, "%s must hold no colon and no line break", field);
    STRV_FOREACH (field, STRV("homeDir", "shell"))
        if (!str_empty(json_string_at(account, field)) && !g_path_is_absolute(json_string_at(account, field)))
            return fail(error, ERROR_INVALID_CONFIG, "%s must be an absolute path", field);
    STRV_FOREACH (field, STRV("uid", "gid"))
        if (json_int_at(account, field) < 0 || json_int_at(account, field) >= UINT32_MAX)
            return fail(error, ERROR_INVALID_CONFIG, "%s is out of range", field);
    return true;
}

bool config_check_accounts(const Config *config, GError **error)
{
    if (json_length(config->users) + json_length(config->groups) > CONFIG_MAX_ACCOUNTS)
        return fail(error, ERROR_LIMIT_EXCEEDED, "the config has more than %d users and groups", CONFIG_MAX_ACCOUNTS);
    JSON_FOREACH (user, config->users)
        if (!check_account(user, error))
            return fail_prefix(error, "user %s: ", json_string_at(user, "name"));
    JSON_FOREACH (group, config->groups)
        if (!check_account(group, error))
            return fail_prefix(error, "group %s: ", json_string_at(group, "name"));
    return true;
}
