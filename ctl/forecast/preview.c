/* SPDX-License-Identifier: Apache-2.0 */
#include "ctl/forecast/preview.h"

#include "common/util/log.h"

static const RecordField object_change_fields[] = {
    RECORD_FIELD(ObjectChange, verb, "change", STRING),
    RECORD_FIELD(ObjectChange, kind, "kind", STRING),
    RECORD_FIELD(ObjectChange, name, "name", STRING),
    RECORD_FIELD(ObjectChange, undoes_edit, "undoesEdit", BOOL),
    {0},
};
const RecordType OBJECT_CHANGE_RECORD = {sizeof(ObjectChange), object_change_fields};

static const RecordField facet_change_fields[] = {
    RECORD_FIELD(FacetChange, verb, "change", STRING),
    RECORD_FIELD(FacetChange, subject, "subject", STRING),
    RECORD_FIELD(FacetChange, action, "action", STRING),
    RECORD_FIELD(FacetChange, diff, "diff", STRINGS),
    {0},
};
const RecordType FACET_CHANGE_RECORD = {sizeof(FacetChange), facet_change_fields};

static const RecordField transition_fields[] = {
    RECORD_FIELD(Transition, from, "from", STRING),
    RECORD_FIELD(Transition, to, "to", STRING),
    RECORD_FIELD(Transition, policy, "policy", STRING),
    RECORD_FIELD(Transition, nodes, "nodes", INT),
    RECORD_FIELD(Transition, action, "action", STRING),
    RECORD_FIELD(Transition, at_most, "atMost", BOOL),
    RECORD_FIELD(Transition, changes, "changes", LIST, &FACET_CHANGE_RECORD, .always = true),
    {0},
};
const RecordType TRANSITION_RECORD = {sizeof(Transition), transition_fields};

static const RecordField node_change_fields[] = {
    RECORD_FIELD(NodeChange, name, "name", STRING),
    RECORD_FIELD(NodeChange, config, "config", STRING),
    RECORD_FIELD(NodeChange, action, "action", STRING),
    RECORD_FIELD(NodeChange, cards, "cards", STRINGS, .always = true),
    RECORD_FIELD(NodeChange, flashes, "flashes", STRINGS, .always = true),
    RECORD_FIELD(NodeChange, drain, "drain", BOOL, .always = true),
    RECORD_FIELD(NodeChange, reboot, "reboot", BOOL, .always = true),
    RECORD_FIELD(NodeChange, at_most, "atMost", BOOL),
    RECORD_FIELD(NodeChange, remark, "remark", STRING),
    RECORD_FIELD(NodeChange, wave, "wave", INT),
    RECORD_FIELD(NodeChange, blockers, "blockers", STRINGS, .always = true),
    {0},
};
const RecordType NODE_CHANGE_RECORD = {sizeof(NodeChange), node_change_fields};

static const RecordField totals_fields[] = {
    RECORD_FIELD(Totals, nodes, "nodes", INT, .always = true),
    RECORD_FIELD(Totals, drains, "drains", INT, .always = true),
    RECORD_FIELD(Totals, reboots, "reboots", INT, .always = true),
    RECORD_FIELD(Totals, flashes, "flashes", INT, .always = true),
    {0},
};
static const RecordType TOTALS_RECORD = {sizeof(Totals), totals_fields};

static const RecordField estimate_fields[] = {
    RECORD_FIELD(Estimate, seconds, "seconds", INT, .always = true),
    RECORD_FIELD(Estimate, soak_seconds, "soakSeconds", INT),
    RECORD_FIELD(Estimate, samples, "samples", INT),
    {0},
};
const RecordType ESTIMATE_RECORD = {sizeof(Estimate), estimate_fields};

static const RecordField preview_fields[] = {
    RECORD_FIELD(Preview, totals, "totals", STRUCT, &TOTALS_RECORD, .always = true),
    RECORD_FIELD(Preview, waves, "waves", INT, .always = true),
    RECORD_FIELD(Preview, estimate, "estimate", OPTIONAL, &ESTIMATE_RECORD),
    RECORD_FIELD(Preview, objects, "objects", LIST, &OBJECT_CHANGE_RECORD, .always = true),
    RECORD_FIELD(Preview, transitions, "configs", LIST, &TRANSITION_RECORD, .always = true),
    RECORD_FIELD(Preview, nodes, "nodes", LIST, &NODE_CHANGE_RECORD, .always = true),
    RECORD_FIELD(Preview, drift, "drift", STRING_MAP, .always = true),
    RECORD_FIELD(Preview, warnings, "warnings", STRINGS, .always = true),
    {0},
};
const RecordType PREVIEW_RECORD = {sizeof(Preview), preview_fields};

void preview_warn(Preview *preview, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    g_autofree char *warning = g_strdup_vprintf(format, arguments);
    va_end(arguments);
    if (array_has_string(preview->warnings, warning))
        return;
    log_warning("%s", warning);
    g_ptr_array_add(preview->warnings, g_steal_pointer(&warning));
}

Disruption node_change_disruption(const NodeChange *change)
{
    return change->flashes->len ? DISRUPTION_FLASH
           : change->reboot     ? DISRUPTION_REBOOT
           : change->drain      ? DISRUPTION_DRAIN
                                : DISRUPTION_NONE;
}
