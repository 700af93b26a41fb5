/* SPDX-License-Identifier: Apache-2.0 */
/* The services and mounts of the boot, the agent, the kubelet and its runtime, and the units that an update touches. */
#include "agent/update/health/health.h"

#include "agent/update/host/proxy.h"
#include "agent/update/host/unit_state.h"
#include "agent/update/plan/node_units.h"
#include "common/config/unit_file.h"

/* A service that crashes and restarts is active for moments at a time. */
#define STEADY_FOR (2 * SECOND)

/* The longer wait for a service that systemd has had to restart. */
#define STEADY_AFTER_CRASH (30 * SECOND)

/* Whether UNIT has to keep running: for these, exiting or being skipped is a failure too. */
static bool is_essential(const Plan *plan, const char *unit, const UnitState *state)
{
    bool only_if_enabled = str_equal(unit, AGENT_UNIT) || unit_embeds_kubelet(unit);
    return json_has_string(plan->policy->health_units, unit) ||
           (only_if_enabled ? state->enabled : unit_serves_node(unit));
}

static bool is_settling(const UnitState *state)
{
    return state->is_service && !state->oneshot && state->active_for < STEADY_FOR;
}

static bool has_just_crashed(const UnitState *state, int64_t window)
{
    return state->restarts && !state->oneshot && state->active_for < window;
}

static bool has_done_its_job(const UnitState *state)
{
    return state->oneshot && state->activity == UNIT_INACTIVE && state->exited_with_success;
}

typedef struct {
    Systemd *systemd;
    const Plan *plan;
    HealthBaseline *baseline;
    BootUnits boot;
} Noting;

static void add_once(GPtrArray *units, const char *unit)
{
    if (!array_has_string(units, unit))
        g_ptr_array_add(units, g_strdup(unit));
}

static void require(const Noting *noting, const char *unit, bool must_run)
{
    UnitBaseline *noted = record_map_ensure(noting->baseline->units, &UNIT_BASELINE_RECORD, unit);
    noted->must_run |= must_run && !array_has_string(noting->plan->retired_units, unit);
}

/* Whether a boot brings the unit up to stay, or an administrator has enabled it. The system's own one-shot units come
 * and go with the circumstances of a boot. */
static bool is_due_at_boot(const Noting *noting, const char *unit, const UnitState *state)
{
    if (state->is_service && state->enabled && state->wanted)
        return true;
    return table_get(noting->boot.started, unit) && !array_has_string(noting->plan->retired_units, unit) &&
           (g_str_has_suffix(unit, ".mount") || (state->is_service && !state->oneshot && !state->remains_after_exit));
}

/* WAS_WELL: it ran before an earlier try, whatever it does now. */
static bool note_unit(const Noting *noting, const char *unit, bool touched, bool was_well, GError **error)
{
    const Plan *plan = noting->plan;
    HealthBaseline *baseline = noting->baseline;
    /* The units that finish an update at boot are what makes this check. */
    if (!unit || unit_name_is_template(unit) || policy_ignores_health(plan->policy, unit) ||
        g_strv_contains(STRV("refit-resume.service", "refit-recover.service"), unit))
        return true;
    g_auto(UnitState) state = {0};
    if (!unit_state_read(noting->systemd, unit, &state, error))
        return false;
    if (!was_well && (state.activity == UNIT_FAILED || state.awaits_restart || has_just_crashed(&state, STEADY_FOR)))
        return true;
    if (!was_well && has_just_crashed(&state, STEADY_AFTER_CRASH))
        add_once(baseline->unsteady, unit);

    bool of_boot = table_get(noting->boot.started, unit);
    if (touched && plan->actions.reboot && (!of_boot || state.has_started || state.condition_unmet || !state.exists))
        add_once(baseline->to_start, unit);

    bool reboots = plan->actions.reboot || table_size(plan->cards);
    bool runs = was_well || state.activity == UNIT_ACTIVE;
    bool stays = runs && !state.oneshot && !state.on_demand;
    if (is_essential(plan, unit, &state)) {
        require(noting, unit, stays);
    } else if ((runs || (reboots && of_boot && has_done_its_job(&state))) && is_due_at_boot(noting, unit, &state)) {
        add_once(baseline->services, unit);
    } else if (touched || (runs && (state.enabled || of_boot || table_get(noting->boot.listened, unit)))) {
        /* A unit that was started by hand does not come back after a reboot, and that is not the update's doing. */
        bool returns = (state.enabled && state.wanted) || !reboots;
        require(noting, unit, touched && stays && returns);
    }
    return true;
}

static bool note_earlier(const Noting *noting, const HealthBaseline *earlier, GError **error)
{
    MAP_FOREACH (const UnitBaseline, unit, was, earlier->units)
        if (was->must_run && !note_unit(noting, unit, false, true, error))
            return false;
    ARRAY_FOREACH (const char, unit, earlier->services)
        if (!note_unit(noting, unit, false, true, error))
            return false;
    return true;
}

/* A node has thousands of its pods' mounts, so only those of the boot are read. */
static bool note_untouched(const Noting *noting, GError **error)
{
    g_autoptr(GPtrArray) units = unit_state_list(noting->systemd, STRV("active"), STRV("*.service"), error);
    if (!units)
        return false;
    g_autoptr(GPtrArray) of_boot = table_sorted_keys(noting->boot.started);
    ARRAY_FOREACH (const char, unit, of_boot)
        if (g_strv_contains(STRV(".service", ".socket", ".mount", ".automount", ".swap"), strrchr(unit, '.') ?: ""))
            add_once(units, unit);
    ARRAY_FOREACH (const char, unit, units)
        if (!note_unit(noting, unit, false, false, error))
            return false;
    return true;
}

static bool note(const Plan *plan, const HealthBaseline *earlier, HealthBaseline *baseline, GError **error)
{
    g_autoptr(GPtrArray) named = json_to_strings(plan->policy->health_units);
    bool at_stake = health_is_at_stake(plan);
    if (plan->host->root->offline || !(named->len || (at_stake && systemd_manages(plan->host->root))))
        return true;
    g_autoptr(Systemd) systemd = systemd_connect(error);
    g_auto(BootUnits) boot = {0};
    if (!systemd || (at_stake && !boot_units_read(systemd, &boot, error)))
        return false;
    Noting noting = {systemd, plan, baseline, boot};

    g_autoptr(GPtrArray) touched = array_new(g_free);
    array_add_copies(touched, named);
    array_add_copies(touched, at_stake ? plan->units : NULL);
    ARRAY_FOREACH (const Action, action, plan->actions.list)
        if (action->unit)
            g_ptr_array_add(touched, g_strdup(action->unit));
    ARRAY_FOREACH (const char, unit, touched)
        if (!note_unit(&noting, unit, true, false, error))
            return false;
    return !at_stake || (note_untouched(&noting, error) && (!earlier || note_earlier(&noting, earlier, error)));
}

/* Whether an inactive UNIT is a fault, provided that the host still wants it. */
static bool is_missed(const HealthRound *round, const char *unit, const UnitState *state)
{
    if (state->condition_unmet || !state->exists)
        return false;
    if (array_has_string(round->baseline->services, unit))
        return !state->exited_with_success;
    return round->occasion != HEALTH_AFTER_ROLLBACK && array_has_string(round->baseline->to_start, unit) &&
           !state->has_started;
}

static bool is_steady(const HealthBaseline *baseline, const char *unit, const UnitState *state)
{
    /* The timeout has to leave room for a service that recovers. */
    return !is_settling(state) && (array_has_string(baseline->unsteady, unit) ||
                                   !has_just_crashed(state, MIN(STEADY_AFTER_CRASH, baseline->timeout / 2)));
}

/* BOOT is read when it is first needed. */
static bool check_unit(Systemd *systemd, BootUnits *boot, const char *unit, HealthRound *round, GError **error)
{
    const HealthBaseline *baseline = round->baseline;
    const UnitBaseline *was = table_get(baseline->units, unit);
    g_auto(UnitState) state = {0};
    if (!unit_state_read(systemd, unit, &state, error))
        return false;
    if (state.activity == UNIT_ACTIVE && is_steady(baseline, unit, &state))
        return true;
    if (state.activity == UNIT_INACTIVE && !state.has_job && !(was && was->must_run)) {
        if (!is_missed(round, unit, &state))
            return true;
        if (!boot->started && !boot_units_read(systemd, boot, error))
            return false;
        /* Otherwise it was taken away by the config, or by a package that it removes. */
        if (!table_get(boot->started, unit) && !(state.enabled && array_has_string(baseline->services, unit)))
            return true;
    }
    round->hopeless = state.activity == UNIT_FAILED && !state.has_job;
    return fail(error, ERROR_UNHEALTHY, "%s is %s; see journalctl -u %s", unit,
                state.activity == UNIT_ACTIVE ? "restarting" : state.description, unit);
}

static bool check(HealthRound *round, GError **error)
{
    const HealthBaseline *baseline = round->baseline;
    if (!table_size(baseline->units) && !baseline->services->len)
        return true;
    g_autoptr(Systemd) systemd = systemd_connect(error);
    g_autoptr(GError) first = NULL;
    g_auto(BootUnits) boot = {0};
    if (!systemd)
        return false;

    g_string_truncate(round->host->failing_unit, 0);
    g_autoptr(GPtrArray) units = table_sorted_keys(baseline->units);
    g_ptr_array_extend(units, baseline->services, NULL, NULL);
    ARRAY_FOREACH (const char, unit, units) {
        g_autoptr(GError) problem = NULL;
        if (check_unit(systemd, &boot, unit, round, &problem))
            continue;
        if (round->hopeless || !first)
            g_string_assign(round->host->failing_unit, unit);
        /* A unit that has failed says more than one that still waits for it. */
        if (round->hopeless)
            return fail_with(error, &problem);
        first = first ?: g_steal_pointer(&problem);
    }
    return !first || fail_with(error, &first);
}

bool health_find_kubelet_start(const HealthBaseline *baseline, int64_t *ret_time, GError **error)
{
    g_autoptr(Systemd) systemd = NULL;
    *ret_time = 0;
    MAP_FOREACH (const UnitBaseline, unit, was, baseline->units) {
        if (!unit_serves_node(unit))
            continue;
        g_auto(UnitState) state = {0};
        systemd = systemd ?: systemd_connect(error);
        if (!systemd || !unit_state_read(systemd, unit, &state, error))
            return false;
        if (state.activity == UNIT_ACTIVE)
            *ret_time = MAX(*ret_time, g_get_real_time() - state.active_for);
    }
    return true;
}

bool health_plan_restarts(const HealthBaseline *baseline, Actions *actions, GError **error)
{
    if (!baseline)
        return true;
    g_autoptr(GPtrArray) units = array_new(g_free);
    array_add_copies(units, baseline->services);
    MAP_FOREACH (const UnitBaseline, unit, was, baseline->units)
        if (was->must_run)
            g_ptr_array_add(units, g_strdup(unit));

    g_autoptr(Systemd) systemd = NULL;
    ARRAY_FOREACH (const char, unit, units) {
        g_auto(UnitState) state = {0};
        systemd = systemd ?: systemd_connect(error);
        if (!systemd || !unit_state_read(systemd, unit, &state, error))
            return false;
        bool down = state.activity == UNIT_FAILED || (state.activity == UNIT_INACTIVE && !state.has_job);
        bool wanted = state.enabled || state.wanted || table_get(baseline->units, unit);
        if (down && state.exists && wanted && !has_done_its_job(&state))
            actions_add(actions, ACTION_RESTART, unit, false);
    }
    return true;
}

const HealthCheck HEALTH_UNITS = {note, check};
