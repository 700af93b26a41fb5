/* SPDX-License-Identifier: Apache-2.0 */
/* How long the waves take, going by how long such updates took on these nodes before. */
#include "ctl/forecast/forecast.h"

typedef struct {
    GArray *of[DISRUPTION_COUNT];
    int64_t median[DISRUPTION_COUNT];
} Samples;

static void samples_free(Samples *samples)
{
    for (Disruption kind = 0; kind < DISRUPTION_COUNT; kind++)
        g_clear_pointer(&samples->of[kind], g_array_unref);
    g_free(samples);
}

static void add_sample(GHashTable *by_pool, const Pool *pool, Disruption kind, int64_t duration)
{
    Samples *samples = g_hash_table_lookup(by_pool, pool);
    if (!samples)
        g_hash_table_insert(by_pool, (Pool *)pool, samples = g_new0(Samples, 1));
    samples->of[kind] = samples->of[kind] ?: g_array_new(false, false, sizeof duration);
    g_array_append_val(samples->of[kind], duration);
}

/* Maps each pool to its Samples, and NULL to those of the whole fleet. */
static GHashTable *collect(const Fleet *fleet)
{
    GHashTable *by_pool = g_hash_table_new_full(NULL, NULL, NULL, (GDestroyNotify)samples_free);
    FLEET_FOREACH (const FleetNode, node, fleet, KIND_NODE) {
        g_autoptr(Progress) progress = progress_read(node->object);
        const Slot *slot = &node->slot;
        for (Disruption kind = 0; kind < DISRUPTION_COUNT; kind++) {
            /* The slot of its latest update also covers the downloads, and the wait for the kubelet. */
            bool has_slot = kind == progress->took.latest && !slot->held && slot->since && node->state == UPDATE_DONE;
            int64_t duration = MAX(MIN(progress->took.milliseconds[kind], 1000 * HOUR / MSEC) * MSEC,
                                   has_slot ? slot->time - slot->since : 0);
            if (!progress->took.milliseconds[kind])
                continue;
            add_sample(by_pool, NULL, kind, duration);
            if (node->pool)
                add_sample(by_pool, node->pool, kind, duration);
        }
    }
    return by_pool;
}

static int compare_durations(const void *a, const void *b)
{
    return (*(const int64_t *)a > *(const int64_t *)b) - (*(const int64_t *)a < *(const int64_t *)b);
}

/* 0 if no such update is on record. *COUNTED grows by each sample that is used for the first time. */
static int64_t expect(GHashTable *by_pool, const Pool *pool, Disruption kind, int64_t *counted)
{
    Samples *samples = g_hash_table_lookup(by_pool, pool);
    samples = samples && samples->of[kind] ? samples : g_hash_table_lookup(by_pool, NULL);
    GArray *durations = samples ? samples->of[kind] : NULL;
    if (durations && !samples->median[kind]) {
        g_array_sort(durations, compare_durations);
        samples->median[kind] = g_array_index(durations, int64_t, durations->len / 2);
        *counted += durations->len;
    }
    return durations ? samples->median[kind] : 0;
}

/* A target that nodes run already, as after a revert, needs no canary. */
static int64_t soak_before(const Usage *usage, const FleetNode *node, const NodeChange *change)
{
    Part parts[NODE_MAX_CARDS + 1];
    size_t canaries = (size_t)node->policy->canary_nodes;
    for (size_t i = 0, total = canaries && change->wave > 1 ? usage_parts(node, parts) : 0; i < total; i++) {
        const Canary *canary = usage_canary(usage, node, parts[i].name);
        if (parts[i].pending && canary->soaked < canaries && MAX(canary->healthy, canary->healthy_others) <= canaries)
            return node->policy->canary_soak;
    }
    return 0;
}

void forecast_time(Forecast *forecast)
{
    Preview *preview = forecast->preview;
    if (!preview->waves)
        return;
    g_autoptr(GHashTable) by_pool = collect(forecast->fleet);
    g_autoptr(Usage) usage = usage_new(forecast->fleet, forecast->fleet->slots, g_get_real_time());
    g_autofree int64_t *longest = g_new0(int64_t, (size_t)preview->waves + 1);
    int64_t samples = 0, soak = 0, total = 0;
    ARRAY_FOREACH (const NodeChange, change, preview->nodes) {
        const FleetNode *node = fleet_node(forecast->fleet, change->name);
        int64_t expected = change->wave ? expect(by_pool, node->pool, node_change_disruption(change), &samples) : 0;
        if (change->wave && !expected)
            return;
        total += MAX(0, expected - longest[change->wave]);
        longest[change->wave] = MAX(longest[change->wave], expected);
        soak = MAX(soak, soak_before(usage, node, change));
    }
    preview->estimate = record_new(&ESTIMATE_RECORD);
    *preview->estimate = (Estimate){(total + soak + SECOND - 1) / SECOND, soak / SECOND, samples};
}
