/* SPDX-License-Identifier: Apache-2.0 */
/* bf.cfg is a bash file that the card's installer sources as root, with the new system mounted at /mnt. */
#include "common/util/text.h"
#include "hw/bluefield/bfb.h"
#include "hw/bluefield/flavor.h"
#include "hw/bluefield/settings.h"

#define OVS_UNIT                                                                                                       \
    "[Unit]\nDescription=Open vSwitch configuration from the DPUFlavor\n"                                              \
    "After=openvswitch-switch.service openvswitch.service\nConditionPathExists=!/opt/refit/ovs.done\n\n"               \
    "[Service]\nType=oneshot\nExecStart=/bin/bash /opt/refit/ovs.sh\nExecStartPost=/bin/touch /opt/refit/ovs.done\n"

/* It tries for about an hour, and only at the first boot that gets through. */
#define REPORT_UNIT                                                                                                    \
    "[Unit]\nDescription=Tell Refit that the new system is up\nConditionPathExists=/opt/refit/report-url\n"            \
    "After=network.target\nStartLimitIntervalSec=infinity\nStartLimitBurst=360\n\n[Service]\nRestart=on-"              \
    "failure\nRestartSec=10\n"                                                                                         \
    "ExecStart=/bin/sh -c 'xargs -a /opt/refit/report-url curl -gfsS -m 10 && rm /opt/refit/report-url'\n"

/* Paths are quoted and contents are base64, so neither can be taken for shell. */
static void add_file(GString *hook, const char *path, const char *content, const char *permissions, bool append)
{
    g_autofree char *full_path = g_strconcat("/mnt", path, NULL);
    g_autofree char *directory = g_path_get_dirname(full_path);
    g_autofree char *quoted_path = g_shell_quote(full_path);
    g_autofree char *quoted_directory = g_shell_quote(directory);
    g_autofree char *encoded = g_base64_encode((const unsigned char *)content, strlen(content));

    g_string_append_printf(hook, "    mkdir -p %s &&\n", quoted_directory);
    g_string_append_printf(hook, "    printf %%s '%s' | base64 -d %s %s &&\n", encoded, append ? ">>" : ">",
                           quoted_path);
    if (permissions)
        g_string_append_printf(hook, "    chmod %s %s &&\n", permissions, quoted_path);
}

static void add_unit(GString *hook, const char *name, const char *content)
{
    g_autofree char *path = g_strconcat("/etc/systemd/system/", name, NULL);
    add_file(hook, path, content, "0644", false);
    g_string_append_printf(hook,
                           "    mkdir -p /mnt/etc/systemd/system/multi-user.target.wants &&\n"
                           "    ln -sf ../%s /mnt/etc/systemd/system/multi-user.target.wants/ &&\n",
                           name);
}

static void add_report(GString *hook, const char *url)
{
    add_file(hook, "/opt/refit/report-url", url, "0600", false);
    add_unit(hook, "refit-report.service", REPORT_UNIT);
}

static void add_kernel_parameters(GString *hook, Json *list)
{
    g_autoptr(GPtrArray) parameters = json_to_strings(list);
    g_autofree char *line = text_join(parameters, " ");
    g_autofree char *setting = g_strdup_printf("\nGRUB_CMDLINE_LINUX=\"$GRUB_CMDLINE_LINUX %s\"\n", line);
    add_file(hook, "/etc/default/grub", setting, NULL, true);
    g_string_append_printf(
        hook,
        "    if [ -e /mnt/usr/sbin/grubby ]; then chroot /mnt /usr/sbin/grubby --update-kernel=ALL --args='%s'\n"
        "    else chroot /mnt env PATH=/usr/sbin:/usr/bin:/sbin:/bin grub-mkconfig -o /boot/grub/grub.cfg; fi &&\n",
        line);
}

static void add_customisations(GString *hook, Json *flavor)
{
    JSON_FOREACH (file, json_at(flavor, "configFiles"))
        add_file(hook, json_string_at(file, "path"), json_string_at(file, "raw") ?: "",
                 json_string_at(file, "permissions"), str_equal(json_string_at(file, "operation"), "append"));

    if (json_at(flavor, "sysctl")) {
        g_autoptr(GPtrArray) parameters = json_to_strings(json_at(flavor, "sysctl", "parameters"));
        g_ptr_array_add(parameters, g_strdup(""));
        g_autofree char *content = text_join(parameters, "\n");
        add_file(hook, "/etc/sysctl.d/99-refit.conf", content, "0644", false);
    }
    if (!str_empty(json_string_at(flavor, "ovs", "rawConfigScript"))) {
        add_file(hook, "/opt/refit/ovs.sh", json_string_at(flavor, "ovs", "rawConfigScript"), "0700", false);
        add_unit(hook, "refit-ovs.service", OVS_UNIT);
    }
    if (json_at(flavor, "grub"))
        add_kernel_parameters(hook, json_at(flavor, "grub", "kernelParameters"));
}

static void add_setting(GString *hook, const Setting *setting, const char *on_failure)
{
    g_autofree char *assignment = g_strconcat(setting->name, "=", setting->value, NULL);
    g_autofree char *quoted = g_shell_quote(assignment);
    g_string_append_printf(hook, "    for port in %s; do mlxconfig -d \"$port\" -y set %s || %s; done\n",
                           setting->port == 0   ? "\"$1\""
                           : setting->port == 1 ? "\"$2\""
                                                : "\"$@\"",
                           quoted, on_failure);
}

#define FIND_PORTS "    set -- /dev/mst/mt*_pciconf0*; [ -e \"$1\" ] || set -- ${pciids:-none}\n"

/* A BMC passes on no log, so a setting that the card refuses must keep the new system from reporting. */
static void add_all_settings(GString *hook, Json *flavor)
{
    g_autoptr(GPtrArray) settings = settings_of_flavor(flavor);
    g_string_append(hook, FIND_PORTS "    refit_refused=\n");
    ARRAY_FOREACH (const Setting, setting, settings)
        if (setting_may_unlock(setting->name))
            add_setting(hook, setting, "true");
    ARRAY_FOREACH (const Setting, setting, settings)
        add_setting(hook, setting, "refit_refused=yes");
    g_string_append(hook, "    [ -z \"$refit_refused\" ] &&\n");
}

/* The host cannot reach the Arm side's settings. Those that may unlock them go first; the host checks those later. */
static void add_arm_settings(GString *hook, Json *flavor, bool notes_refusal)
{
    g_autofree char *any = settings_describe_arm_side(flavor);
    g_autoptr(GPtrArray) settings = *any ? settings_of_flavor(flavor) : NULL;
    if (settings)
        g_string_append(hook, FIND_PORTS);
    ARRAY_FOREACH (const Setting, setting, settings)
        if (setting_may_unlock(setting->name))
            add_setting(hook, setting, "true");
    ARRAY_FOREACH (const Setting, setting, settings) {
        g_autofree char *complaint = g_strdup_printf("log 'ERR Refit: cannot set %s'", setting->name);
        if (setting_is_per_side(setting->name))
            add_setting(hook, setting, notes_refusal ? "refit_refused=yes" : complaint);
    }
}

/* Ends in `&&`, so that a setting that the card refuses holds the report back. */
static void require_arm_settings(GString *hook, Json *flavor)
{
    g_string_append(hook, "    refit_refused=\n");
    add_arm_settings(hook, flavor, true);
    g_string_append(hook, "    [ -z \"$refit_refused\" ] &&\n");
}

/* The installer has dhclient and curl for its BMC steps, but gives the management port no address of its own. */
static void add_installer_report(GString *hook, const char *url)
{
    g_autofree char *quoted = g_shell_quote(url);
    g_string_append_printf(hook,
                           "    for refit_try in 1 2 3 4 5; do\n"
                           "        curl -gfsS -m 10 -o /dev/null %s && break\n"
                           "        for refit_port in /sys/bus/platform/drivers/mlxbf_gige/*/net/*; do\n"
                           "            ip link set dev \"${refit_port##*/}\" up && dhclient -1 \"${refit_port##*/}\"\n"
                           "        done\n"
                           "    done\n",
                           quoted);
}

/* The flavor's own function of that name, if it has one, runs after BODY. */
static void add_hook(GString *bfcfg, const char *name, const GString *body)
{
    if (body->len)
        g_string_append_printf(bfcfg,
                               "if declare -F %1$s >/dev/null; then eval \"own_$(declare -f %1$s)\"; fi\n"
                               "%1$s() {\n%2$s    if declare -F own_%1$s >/dev/null; then own_%1$s; fi\n}\n",
                               name, body->str);
}

GBytes *bfcfg_render(Json *flavor, const ImageFacts *image, const BfcfgReport *report)
{
    /* By default the installer writes this firmware and leaves the old one running. The flavor's own lines win. */
    GString *bfcfg = g_string_new(NULL);
    if (bfb_version(image, 0, COMPONENT_BMC))
        g_string_append(bfcfg, "BMC_REBOOT=yes\n");
    if (bfb_version(image, 0, COMPONENT_ROOT_OF_TRUST))
        g_string_append(bfcfg, "CEC_REBOOT=yes\n");
    JSON_FOREACH (line, json_at(flavor, "bfcfgParameters"))
        g_string_append_printf(bfcfg, "%s\n", json_as_string(line));

    bool system_reports = report && !report->by_installer;
    g_autoptr(GString) hook = g_string_new(NULL);
    if (flavor_installs_settings(flavor))
        add_all_settings(hook, flavor);
    else if (system_reports)
        require_arm_settings(hook, flavor);
    add_customisations(hook, flavor);
    if (system_reports)
        add_report(hook, report->url);
    if (hook->len)
        g_string_append(hook, "    true || log 'ERR Refit: the flavor was not applied'\n");
    add_hook(bfcfg, "bfb_modify_os", hook);

    g_string_truncate(hook, 0);
    if (report && report->by_installer) {
        require_arm_settings(hook, flavor);
        add_installer_report(hook, report->url);
    } else if (!flavor_is_zero_trust(flavor)) {
        add_arm_settings(hook, flavor, false);
    }
    add_hook(bfcfg, "bfb_post_install", hook);
    return g_string_free_to_bytes(bfcfg);
}

bool bfcfg_check(const Runner *runner, GBytes *bfcfg, GError **error)
{
    /* bash quotes the line, which may hold a password, so nothing but its number leaves this script. */
    static const char script[] =
        "said=$(bash -n 2>&1) && exit; [[ $said =~ line\\ ([0-9]+) ]]; echo \"${BASH_REMATCH[1]:-0}\"";
    Command command = {.argv = STRV("bash", "-c", script), .timeout = 10 * SECOND, .input = bfcfg, .harmless = true};
    g_autofree char *line = NULL;
    if (g_bytes_get_size(bfcfg) && !runner_run(runner, command, &line, error))
        return false;
    return str_empty(line) ||
           fail(error, ERROR_INVALID_TARGET, "bf.cfg is not valid bash at line %d; check the flavor's bfcfgParameters",
                (int)g_ascii_strtoll(line, NULL, 10));
}
