/* SPDX-License-Identifier: Apache-2.0 */
#include "agent/update/host/unit_state.h"

#define UNIT_INTERFACE SYSTEMD_SERVICE ".Unit"
#define SERVICE_INTERFACE SYSTEMD_SERVICE ".Service"

/* Reads one unit's properties. After the first failure it reads nothing more, and gives zeros. */
typedef struct {
    Systemd *systemd;
    char *path;
    int result;
    sd_bus_error cause;
} Reader;

static void reader_done(Reader *reader)
{
    g_free(reader->path);
    sd_bus_error_free(&reader->cause);
}
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Reader, reader_done)

static Reader reader_for(Systemd *systemd, const char *unit)
{
    Reader reader = {.systemd = systemd};
    reader.result = sd_bus_path_encode("/org/freedesktop/systemd1/unit", unit, &reader.path);
    return reader;
}

static char *read_text(Reader *reader, const char *interface, const char *name)
{
    char *text = NULL;
    if (reader->result >= 0)
        reader->result = sd_bus_get_property_string(reader->systemd, SYSTEMD_SERVICE, reader->path, interface, name,
                                                    &reader->cause, &text);
    return text;
}

static bool text_is(Reader *reader, const char *interface, const char *name, const char *expected)
{
    g_autofree char *text = read_text(reader, interface, name);
    return str_equal(text, expected);
}

/* TYPE is 't', or one of D-Bus's types of 32 bits. */
static uint64_t read_number(Reader *reader, const char *interface, const char *name, char type)
{
    uint64_t wide = 0;
    uint32_t narrow = 0;
    if (reader->result >= 0)
        reader->result = sd_bus_get_property_trivial(reader->systemd, SYSTEMD_SERVICE, reader->path, interface, name,
                                                     &reader->cause, type, type == 't' ? (void *)&wide : &narrow);
    return wide + narrow;
}

static GPtrArray *read_units(Reader *reader, const char *const *relations)
{
    GPtrArray *units = array_new(g_free);
    STRV_FOREACH (relation, relations) {
        g_auto(GStrv) names = NULL;
        if (reader->result >= 0)
            reader->result = sd_bus_get_property_strv(reader->systemd, SYSTEMD_SERVICE, reader->path, UNIT_INTERFACE,
                                                      relation, &reader->cause, &names);
        STRV_FOREACH (name, names)
            g_ptr_array_add(units, g_strdup(name));
    }
    return units;
}

static bool has_any(Reader *reader, const char *const *relations)
{
    g_autoptr(GPtrArray) units = read_units(reader, relations);
    return units->len;
}

static bool has_job(Reader *reader)
{
    g_autoptr(BusMessage) job = NULL;
    uint32_t id = 0;
    if (reader->result >= 0)
        reader->result = sd_bus_get_property(reader->systemd, SYSTEMD_SERVICE, reader->path, UNIT_INTERFACE, "Job",
                                             &reader->cause, &job, "(uo)");
    if (reader->result >= 0)
        reader->result = sd_bus_message_read(job, "(uo)", &id, NULL);
    return id != 0;
}

static void read_service(Reader *reader, UnitState *state)
{
    state->is_service = true;
    state->oneshot = text_is(reader, SERVICE_INTERFACE, "Type", "oneshot");
    state->remains_after_exit = read_number(reader, SERVICE_INTERFACE, "RemainAfterExit", 'b');
    state->exited_with_success = state->has_started && text_is(reader, SERVICE_INTERFACE, "Result", "success") &&
                                 read_number(reader, SERVICE_INTERFACE, "ExecMainCode", 'i') == CLD_EXITED;
    state->restarts = (uint32_t)read_number(reader, SERVICE_INTERFACE, "NRestarts", 'u');
    state->main_pid = (uint32_t)read_number(reader, SERVICE_INTERFACE, "MainPID", 'u');
}

bool unit_state_read(Systemd *systemd, const char *unit, UnitState *ret_state, GError **error)
{
    g_auto(Reader) reader = reader_for(systemd, unit);
    /* The job comes first: one that ends meanwhile must not leave a unit that seems stopped for good. */
    ret_state->has_job = has_job(&reader);
    g_autofree char *active = read_text(&reader, UNIT_INTERFACE, "ActiveState");
    g_autofree char *sub = read_text(&reader, UNIT_INTERFACE, "SubState");
    g_autofree char *load = read_text(&reader, UNIT_INTERFACE, "LoadState");
    ret_state->activity = str_equal(active, "active")     ? UNIT_ACTIVE
                          : str_equal(active, "inactive") ? UNIT_INACTIVE
                          : str_equal(active, "failed")   ? UNIT_FAILED
                                                          : UNIT_CHANGING;
    ret_state->description = g_strdup_printf("%s (%s)", active ?: "", sub ?: "");
    ret_state->awaits_restart = g_str_has_prefix(sub ?: "", "auto-restart");
    ret_state->exists = !str_equal(load, "not-found") && !str_equal(load, "masked");
    ret_state->active_for =
        g_get_monotonic_time() - (int64_t)read_number(&reader, UNIT_INTERFACE, "ActiveEnterTimestampMonotonic", 't');
    ret_state->enabled = text_is(&reader, UNIT_INTERFACE, "UnitFileState", "enabled");
    ret_state->wanted = has_any(&reader, STRV("WantedBy", "RequiredBy"));
    ret_state->on_demand = has_any(&reader, STRV("TriggeredBy"));
    ret_state->has_started = read_number(&reader, UNIT_INTERFACE, "InactiveExitTimestampMonotonic", 't');
    ret_state->condition_unmet = read_number(&reader, UNIT_INTERFACE, "ConditionTimestampMonotonic", 't') &&
                                 !read_number(&reader, UNIT_INTERFACE, "ConditionResult", 'b');
    if (g_str_has_suffix(unit, ".service")) {
        read_service(&reader, ret_state);
        ret_state->condition_unmet |= text_is(&reader, SERVICE_INTERFACE, "Result", "exec-condition");
    }
    return bus_check(reader.result, &reader.cause, unit, error);
}

void unit_state_done(UnitState *state)
{
    g_free(state->description);
}

GPtrArray *unit_state_list(Systemd *systemd, const char *const *states, const char *const *patterns, GError **error)
{
    g_auto(sd_bus_error) cause = SD_BUS_ERROR_NULL;
    g_autoptr(BusMessage) call = NULL;
    g_autoptr(BusMessage) reply = NULL;
    int result = sd_bus_message_new_method_call(systemd, &call, SYSTEMD_MANAGER, "ListUnitsByPatterns");
    result = result < 0 ? result : sd_bus_message_append_strv(call, (char **)states);
    result = result < 0 ? result : sd_bus_message_append_strv(call, (char **)patterns);
    result = result < 0 ? result : sd_bus_call(systemd, call, 0, &cause, &reply);
    result = result < 0 ? result : sd_bus_message_enter_container(reply, 'a', "(ssssssouso)");

    g_autoptr(GPtrArray) names = array_new(g_free);
    const char *name = NULL;
    while (result >= 0 && (result = sd_bus_message_read(reply, "(ssssssouso)", &name, NULL, NULL, NULL, NULL, NULL,
                                                        NULL, NULL, NULL, NULL)) > 0)
        g_ptr_array_add(names, g_strdup(name));
    g_ptr_array_sort(names, compare_strings);
    return bus_check(result, &cause, "cannot list the units", error) ? g_steal_pointer(&names) : NULL;
}

GPtrArray *unit_state_related(Systemd *systemd, const char *unit, const char *const *relations, GError **error)
{
    g_auto(Reader) reader = reader_for(systemd, unit);
    g_autoptr(GPtrArray) units = read_units(&reader, relations);
    return bus_check(reader.result, &reader.cause, unit, error) ? g_steal_pointer(&units) : NULL;
}

static bool add_boot_unit(Systemd *systemd, const char *unit, BootUnits *units, GError **error)
{
    if (g_str_has_suffix(unit, ".device") || !g_hash_table_add(units->started, g_strdup(unit)))
        return true;
    g_auto(Reader) reader = reader_for(systemd, unit);
    g_autoptr(GPtrArray) pulled_in = read_units(&reader, STRV("Wants", "Requires", "BindsTo"));
    g_autoptr(GPtrArray) served = g_str_has_suffix(unit, ".socket") ? read_units(&reader, STRV("Triggers")) : NULL;
    if (!bus_check(reader.result, &reader.cause, unit, error))
        return false;
    /* An instance serves one connection. */
    ARRAY_FOREACH (const char, service, served)
        if (!strchr(service, '@'))
            g_hash_table_add(units->listened, g_strdup(service));
    ARRAY_FOREACH (const char, other, pulled_in)
        if (!add_boot_unit(systemd, other, units, error))
            return false;
    return true;
}

bool boot_units_read(Systemd *systemd, BootUnits *ret_units, GError **error)
{
    *ret_units = (BootUnits){table_new(NULL), table_new(NULL)};
    return add_boot_unit(systemd, "default.target", ret_units, error);
}

void boot_units_done(BootUnits *units)
{
    g_clear_pointer(&units->started, g_hash_table_unref);
    g_clear_pointer(&units->listened, g_hash_table_unref);
}
