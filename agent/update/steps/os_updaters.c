/* SPDX-License-Identifier: Apache-2.0 */
/*
 * An image-based host's own updaters change its image and reboot it with no drain. While the config names the image,
 * a drop-in keeps them from starting.
 */
#include "agent/update/steps/os_updaters.h"

#include "agent/update/files/units.h"
#include "agent/update/os/ostree.h"
#include "agent/update/plan/plan.h"
#include "agent/update/steps/steps.h"
#include "agent/update/store/notices.h"
#include "common/util/text.h"

typedef struct {
    const char *service;
    const char *trigger; /* the unit that is enabled */
} Updater;

static const Updater updaters[] = {
    {"zincati.service", "zincati.service"},
    {"bootc-fetch-apply-updates.service", "bootc-fetch-apply-updates.timer"},
    {"rpm-ostreed-automatic.service", "rpm-ostreed-automatic.timer"},
};

static bool is_wanted(const Config *config, const Updater *updater)
{
    return json_bool_at(config->units_by_name, updater->trigger, "enabled");
}

bool os_updaters_are_wanted(const Config *config)
{
    for (size_t i = 0; i < G_N_ELEMENTS(updaters); i++)
        if (is_wanted(config, &updaters[i]))
            return true;
    return false;
}

static bool has_unit(Tree *tree, const char *unit)
{
    g_autofree char *text = units_read(tree, unit, NULL);
    return !str_empty(text);
}

/* An image may enable it in /usr, where no `systemctl disable` reaches. */
static bool is_enabled(Tree *tree, const char *unit)
{
    STRV_FOREACH (directory, STRV(UNIT_DIRECTORY, "/usr/lib/systemd/system")) {
        STRV_FOREACH (target, STRV("default", "multi-user", "timers")) {
            g_autofree char *path = g_strdup_printf("%s/%s.target.wants/%s", directory, target, unit);
            g_auto(Entry) link = {0};
            if (tree_read_planned_entry(tree, path, false, &link, NULL) && link.kind != ENTRY_ABSENT)
                return has_unit(tree, unit);
        }
    }
    return false;
}

static bool plan_updater(Plan *plan, const Updater *updater, GError **error)
{
    Tree *tree = plan->tree;
    if (!has_unit(tree, updater->service))
        return true;
    bool enabled = is_enabled(tree, updater->trigger);
    if (!plan->config->os_image || is_wanted(plan->config, updater)) {
        if (enabled)
            notices_add(plan->notices, "%s can update and reboot this host with no drain. To stop that, mask it.",
                        updater->trigger);
        return true;
    }

    /* One that is off now may be enabled in the next image. */
    g_autofree char *path = g_strconcat(UNIT_DIRECTORY "/", updater->service, ".d/50-refit.conf", NULL);
    if (!enabled && !table_get(tree->claims, path) && !scope_entry_changed(plan->scope, CAUSE_OS_IMAGE))
        return true;
    g_autofree char *text = g_strconcat(
        "# Refit manages this host's image, by osImageURL.\n[Unit]\nConditionPathExists=!", path, "\n", NULL);
    g_auto(Entry) entry = tree_default_entry(ENTRY_FILE, text_to_bytes(text));
    Wanted *wanted = tree_want(tree, path, entry, CAUSE_OS_IMAGE, error);
    if (wanted)
        wanted->new_reading = true;
    return wanted != NULL;
}

static bool plan_updaters(Plan *plan, GError **error)
{
    for (size_t i = 0; i < G_N_ELEMENTS(updaters) && ostree_is_booted(plan->host->root); i++) {
        g_autoptr(GError) problem = NULL;
        if (!plan_updater(plan, &updaters[i], &problem) &&
            !scope_tolerate(plan->scope, CAUSE_OS_IMAGE, &problem, error))
            return false;
    }
    return true;
}

const Step STEP_OS_UPDATERS = {.name = "osUpdaters", .plan = plan_updaters};
