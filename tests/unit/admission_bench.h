/* SPDX-License-Identifier: Apache-2.0 */
/* A small fleet, and the decisions of one pass over it. */
#pragma once

#include "coordinator/admission/admit.h"
#include "coordinator/admission/report.h"
#include "tests/unit/testing.h"

#define NOW (1800000000 * SECOND)
#define HELD "slot: '{\"serial\": 1, \"time\": \"2027-01-15T08:00:00Z\"}'"
#define NOT_READY "status: {conditions: [{type: Ready, status: Unknown}]}"
#define ASKING "desiredConfig: new, state: Working, desiredDrain: drain-1"

typedef struct {
    Fleet *fleet;
    Decisions decisions;
} Bench;

static inline void put(Bench *bench, Kind kind, const char *key, Json *json)
{
    fleet_update(bench->fleet, kind, key, json);
    json_free(json);
}

/* ANNOTATIONS are annotations by their short names, over those of a node that is Done with "old". */
static inline void put_node(Bench *bench, const char *name, const char *annotations, const char *rest)
{
    Json *node = yaml("{metadata: {name: %s, uid: u, resourceVersion: '7', labels: {worker: ''}}, %s}", name,
                      rest ?: "status: {conditions: [{type: Ready, status: 'True'}]}");
    g_autoptr(Json) given = yaml("{<<: {currentConfig: old, desiredConfig: old, state: Done}, %s}", annotations);
    for (Annotation annotation = 0; annotation < ANNOTATION_COUNT; annotation++)
        if (json_at(given, strchr(annotation_key(annotation), '/') + 1))
            resource_annotate(node, annotation_key(annotation),
                              json_string_at(given, strchr(annotation_key(annotation), '/') + 1));
    put(bench, KIND_NODE, name, node);
}

static inline void put_ledger(Bench *bench, const char *slots_text)
{
    g_autoptr(Json) slots = yaml("%s", slots_text);
    Json *ledger = admit_ledger_object(bench->fleet, slots);
    json_set(json_at(ledger, "metadata"), "resourceVersion", json_text("5"));
    put(bench, KIND_LEDGER, DEFAULT_NAMESPACE "/" LEDGER_NAME, ledger);
}

static inline void put_pool(Bench *bench, const char *target, const char *more)
{
    put(bench, KIND_MACHINE_CONFIG, target, yaml("metadata: {name: %s}", target));
    put(bench, KIND_POOL, "worker",
        yaml("{metadata: {name: worker}, spec: {nodeSelector: {matchLabels: {worker: ''}}, configuration: {name: %s}, "
             "%s}}",
             target, more));
}

static inline void decide(Bench *bench, int64_t now)
{
    if (bench->decisions.writes)
        decisions_done(&bench->decisions);
    bench->fleet->unsettled = false;
    fleet_assign(bench->fleet);
    bench->decisions = admit(bench->fleet, now);
}

static inline Json *patch_of(const Bench *bench, const char *name)
{
    ARRAY_FOREACH (const NodeWrite, write, bench->decisions.writes)
        if (str_equal(write->node->name, name))
            return write->patch;
    return NULL;
}

static inline bool clears(Json *patch, Annotation annotation)
{
    Json *value = NULL;
    return json_object_object_get_ex(json_at(patch, "metadata", "annotations"), annotation_key(annotation), &value) &&
           !value;
}

static inline void bench_done(Bench *bench)
{
    decisions_done(&bench->decisions);
    fleet_free(bench->fleet);
}
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Bench, bench_done)

/* A pool with the target "new" and a budget of 1, and nodes a and b that run "old". */
static inline Bench bench_new(void)
{
    Bench bench = {.fleet = fleet_new(DEFAULT_NAMESPACE, DEFAULT_TARGET_NAMESPACE)};
    bench.fleet->slot_grace = MINUTE;
    put_pool(&bench, "new", "");
    put_node(&bench, "a", "", NULL);
    put_node(&bench, "b", "", NULL);
    put_ledger(&bench, "{}");
    return bench;
}

#define A_IN_LEDGER "{a: {serial: 1, uid: u}}"

static inline Reason wait_of(const Bench *bench, const char *name, int64_t now)
{
    g_autoptr(Usage) usage = usage_new(bench->fleet, bench->fleet->slots, now);
    g_autoptr(Wait) wait = gate_check_admission(usage, fleet_node(bench->fleet, name), true);
    assert_non_null(wait);
    return wait_reason(wait);
}

static inline void assert_verdict(Bench *bench, int64_t now, Standing standing, const char *code)
{
    decide(bench, now);
    g_autoptr(Json) slots = json_ref(bench->fleet->slots);
    g_autoptr(Usage) usage = usage_new(bench->fleet, slots, now);
    g_auto(Verdict) verdict = report_node(usage, fleet_node(bench->fleet, "a"), true);
    assert_string_equal(standing_name(verdict.standing), standing_name(standing));
    assert_string_equal(verdict.code, code);
}
