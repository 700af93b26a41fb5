/* SPDX-License-Identifier: Apache-2.0 */
/* How requested reboots and NodeMaintenances get their slots, and what is said of them. */
#include "common/kube/selector_text.h"
#include "coordinator/admission/report_requests.h"
#include "coordinator/admission/slot.h"
#include "coordinator/model/effect.h"
#include "coordinator/model/reboot.h"
#include "coordinator/status/request_metrics.h"
#include "tests/unit/admission_bench.h"

/* A node with today's agent. PROGRESS and ANNOTATIONS are the insides of mappings. */
static void put_agent(Bench *bench, const char *name, const char *boot, const char *progress, const char *annotations)
{
    g_autoptr(Json) said = yaml("{target: old, protocol: %d, bootID: %s, %s}", PROTOCOL_LEVEL, boot, progress);
    g_autofree char *all = g_strdup_printf("progress: '%s', lastSlot: '{}', %s", json_format(said), annotations);
    put_node(bench, name, all, NULL);
}

static char *asked_annotations(const Bench *bench, const char *name)
{
    char *const *annotations = fleet_node(bench->fleet, name)->object->annotations;
    return g_strdup_printf("reboot: %s, rebootRequest: '%s'", annotations[ANNOTATION_REBOOT],
                           annotations[ANNOTATION_REBOOT_REQUEST]);
}

/* The node's boot id is its name. */
static void ask_for_reboot(Bench *bench, const char *name, const char *progress)
{
    put_agent(bench, name, name, progress, "");
    g_autoptr(Json) patch = resource_new_patch(NULL);
    reboot_patch_request(fleet_node(bench->fleet, name), name, NOW, patch);
    g_autofree char *asked = g_strdup_printf("reboot: %s, rebootRequest: '%s'", name,
                                             resource_annotation(patch, annotation_key(ANNOTATION_REBOOT_REQUEST)));
    put_agent(bench, name, name, progress, asked);
}

static void put_request(Bench *bench, const char *node)
{
    g_autofree char *key = resource_key("ops", node);
    put(bench, KIND_REQUEST, key,
        yaml("{metadata: {namespace: ops, name: %s, uid: r}, spec: {nodeName: %s, requestorID: %s}}", node, node,
             node));
}

TEST(a_thousand_waiting_requests_are_two_cohorts)
{
    g_auto(Bench) bench = bench_new();
    put_pool(&bench, "old", "");
    for (int number = 0; number < 1000; number++) {
        g_autofree char *name = g_strdup_printf("n%d", number);
        put_agent(&bench, name, name, "phase: Done", "");
        if (number % 2)
            ask_for_reboot(&bench, name, "phase: Done");
        else
            put_request(&bench, name);
    }
    decide(&bench, NOW);
    assert_int_equal(bench.fleet->cohorts.list.length, 3);
    assert_json(bench.decisions.ledger, "{n0: {serial: 1, uid: u, cards: 0, lent: true}}");
    assert_int_equal(bench.decisions.writes->len, 0);
    assert_in_range(bench.decisions.waiting->len, 1, 3);
    assert_in_range(request_metrics_delay(bench.fleet), 2 * SECOND, 5 * SECOND);
}

TEST(a_request_that_comes_during_a_reboot_is_for_the_boot_after_it)
{
    g_auto(Bench) bench = bench_new();
    ask_for_reboot(&bench, "a", "phase: Rebooting");
    g_autoptr(RebootRequest) request = reboot_read_request(fleet_node(bench.fleet, "a")->object);
    assert_null(request->boot);
    g_autofree char *asked = asked_annotations(&bench, "a");
    put_agent(&bench, "a", "second", "phase: Verifying", asked);
    decide(&bench, NOW);
    g_autoptr(Json) patch = resource_new_patch(NULL);
    reboot_patch_records(fleet_node(bench.fleet, "a"), NOW, patch);
    assert_false(clears(patch, ANNOTATION_REBOOT));
    assert_contains(resource_annotation(patch, annotation_key(ANNOTATION_REBOOT_REQUEST)), "second");
}

TEST(a_host_in_its_update_is_lent_only_to_what_the_update_waits_for)
{
    g_auto(Bench) bench = bench_new();
    put_ledger(&bench, A_IN_LEDGER);
    put_request(&bench, "a");
    STRV_FOREACH (phase, STRV("phase: Flashing", "phase: Rebooting", "phase: Verifying")) {
        put_agent(&bench, "a", "first", phase, HELD);
        decide(&bench, NOW);
        assert_null(patch_of(&bench, "a"));
    }
    put_agent(&bench, "a", "first", "phase: Verifying", HELD ", ofed-driver-upgrade.driver-wait-for-safe-load: 'true'");
    decide(&bench, NOW);
    assert_contains(resource_annotation(patch_of(&bench, "a"), annotation_key(ANNOTATION_MAINTENANCE)), "ops/a");
}

TEST(a_node_in_maintenance_is_no_canary)
{
    g_auto(Bench) bench = bench_new();
    put_pool(&bench, "new", "maxUnavailable: 2");
    put(&bench, KIND_POLICY, "p", yaml("{metadata: {name: p}, spec: {canary: {nodes: 1}}}"));
    put_ledger(&bench, "{a: {serial: 1, uid: u, lent: true}}");
    put_node(&bench, "a", HELD ", maintenance: '{\"request\": \"ops/a\", \"uid\": \"r\"}'", NULL);
    put_request(&bench, "a");
    decide(&bench, NOW);
    assert_non_null(json_at(bench.decisions.ledger, "b"));
}

TEST(a_loan_outlasts_a_cache_that_lacks_its_request_until_a_new_list_does)
{
    g_auto(Bench) bench = bench_new();
    put_ledger(&bench, "{a: {serial: 1, uid: u, lent: true}}");
    put_pool(&bench, "old", "");
    put_node(&bench, "a", HELD ", maintenance: '{\"request\": \"ops/a\", \"uid\": \"r\"}'", NULL);
    decide(&bench, NOW);
    requests_end_list(bench.fleet);
    decide(&bench, NOW);
    assert_null(patch_of(&bench, "a"));
    assert_true(requests_begin_list(bench.fleet));
    requests_end_list(bench.fleet);
    decide(&bench, NOW);
    assert_contains(resource_annotation(patch_of(&bench, "a"), annotation_key(ANNOTATION_MAINTENANCE)), "ending");
}

#define CORDONED "spec: {unschedulable: true}, status: {conditions: [{type: Ready, status: 'True'}]}"

static void put_operators_request(Bench *bench)
{
    requests_leave_to_operator(bench->fleet, true);
    put(bench, KIND_REQUEST, "ops/a",
        yaml("{metadata: {namespace: ops, name: a, uid: r}, spec: {nodeName: a, requestorID: nic}, "
             "status: {conditions: [{type: Ready, status: 'True', reason: Ready}]}}"));
}

static bool uncordons(Json *patch)
{
    Json *value = NULL;
    return json_object_object_get_ex(json_at(patch, "spec"), "unschedulable", &value) && !value;
}

TEST(a_cordon_that_nvidias_operator_has_found_stays_until_its_request_has_gone)
{
    g_auto(Bench) bench = bench_new();
    put_operators_request(&bench);
    put_ledger(&bench, A_IN_LEDGER);
    put_node(&bench, "a", HELD ", " ASKING ", cordoned: x", CORDONED);
    decide(&bench, NOW);
    assert_true(clears(patch_of(&bench, "a"), ANNOTATION_SLOT));
    assert_false(uncordons(patch_of(&bench, "a")));

    put_ledger(&bench, "{}");
    put_node(&bench, "a", "cordoned: x", CORDONED);
    decide(&bench, NOW);
    assert_null(patch_of(&bench, "a"));
    put(&bench, KIND_REQUEST, "ops/a", NULL);
    decide(&bench, NOW);
    assert_true(uncordons(patch_of(&bench, "a")));
}

static Bench bench_without_pool(void)
{
    Bench bench = {.fleet = fleet_new(DEFAULT_NAMESPACE, DEFAULT_TARGET_NAMESPACE)};
    put_node(&bench, "a", "", NULL);
    put_ledger(&bench, "{}");
    return bench;
}

TEST(in_no_pool_a_reboot_waits_for_a_maintenance_under_nvidias_operator)
{
    g_auto(Bench) bench = bench_without_pool();
    put_operators_request(&bench);
    ask_for_reboot(&bench, "b", "phase: Done");
    decide(&bench, NOW);
    assert_null(bench.decisions.ledger);
    put(&bench, KIND_REQUEST, "ops/a", NULL);
    decide(&bench, NOW);
    assert_non_null(json_at(bench.decisions.ledger, "b"));
}

TEST(in_no_pool_maintenances_go_one_at_a_time_though_a_card_is_due)
{
    g_auto(Bench) bench = bench_without_pool();
    put(&bench, KIND_TARGET, DEFAULT_TARGET_NAMESPACE "/t", yaml("metadata: {name: t}"));
    put(&bench, KIND_SET, "n/s",
        yaml("{metadata: {name: s, namespace: n_, annotations: {refit.dev/target: t}}, "
             "spec: {dpuTemplate: {spec: {bfb: {name: b}, dpuFlavor: f}}}}"));
    put_node(&bench, "b", "inventory: '{\"dpus\": [{\"serial\": \"MT1\", \"updatable\": true}]}'", NULL);
    put_request(&bench, "a");
    put_request(&bench, "b");
    decide(&bench, NOW);
    assert_non_null(fleet_node(bench.fleet, "b")->wanted_dpus);
    assert_json(bench.decisions.ledger, "{a: {serial: 1, uid: u, cards: 0, lent: true}}");
}

TEST(an_update_gets_the_maintenance_that_it_waits_for_after_its_window_too)
{
    g_auto(Bench) bench = bench_new();
    put(&bench, KIND_POLICY, "p", yaml("{metadata: {name: p}, spec: {windows: [{start: '01:00', end: '02:00'}]}}"));
    put_ledger(&bench, A_IN_LEDGER);
    put_request(&bench, "a");
    put_node(&bench, "a",
             HELD ", progress: '{\"target\": \"old\", \"phase\": \"Verifying\"}', cordoned: x, "
                  "ofed-driver-upgrade.driver-wait-for-safe-load: 'true'",
             CORDONED);
    decide(&bench, NOW);
    assert_contains(resource_annotation(patch_of(&bench, "a"), annotation_key(ANNOTATION_MAINTENANCE)) ?: "", "ops/a");
}

TEST(a_maintenance_that_ended_while_no_coordinator_ran_still_hands_its_drain_over)
{
    g_auto(Bench) bench = bench_new();
    put_ledger(&bench, "{a: {serial: 1, uid: u, lent: true}}");
    put_node(&bench, "a", HELD ", cordoned: x, maintenance: '{\"request\": \"ops/a\", \"uid\": \"r\"}'", CORDONED);
    put(&bench, KIND_REQUEST, "ops/a",
        yaml("{metadata: {namespace: ops, name: a, uid: r, deletionTimestamp: '2027-01-15T07:00:00Z'}, "
             "spec: {nodeName: a, requestorID: nic}}"));
    bench.fleet->unsettled = true;
    fleet_assign(bench.fleet);
    bench.decisions = admit(bench.fleet, NOW);
    const char *loan = resource_annotation(patch_of(&bench, "a"), annotation_key(ANNOTATION_MAINTENANCE));
    assert_null(strstr(loan, "ending"));

    g_autofree char *waiting = g_strdup_printf(HELD ", cordoned: x, maintenance: '%s'", loan);
    put_node(&bench, "a", waiting, CORDONED);
    g_auto(Decisions) late = (fleet_assign(bench.fleet), admit(bench.fleet, NOW + 2 * MINUTE));
    const NodeWrite *write = array_element(late.writes, 0);
    assert_contains(resource_annotation(write->patch, annotation_key(ANNOTATION_MAINTENANCE)), "ending");
    decide(&bench, NOW + SECOND);
    assert_json(bench.decisions.ledger, "{a: {serial: 2, uid: u, cards: 0}}");
}

TEST(an_annotation_that_says_no_asks_for_no_reboot)
{
    g_auto(Bench) bench = bench_new();
    STRV_FOREACH (value, STRV("", "false", "False", "no", "OFF", "0", "noah")) {
        g_autofree char *annotation = g_strdup_printf("reboot: '%s'", value);
        put_node(&bench, "a", annotation, NULL);
        assert_int_equal(reboot_asked(fleet_node(bench.fleet, "a")->object) != NULL, str_equal(value, "noah"));
    }
    decide(&bench, NOW);
}

TEST(a_request_that_is_removed_too_late_is_not_announced_as_withdrawn)
{
    g_auto(Bench) bench = bench_new();
    STRV_FOREACH (phase, STRV("phase: Applying", "phase: Preparing")) {
        requests_announce(&bench.fleet->requests, false);
        ask_for_reboot(&bench, "a", phase);
        g_autofree char *asked = asked_annotations(&bench, "a");
        const char *order = HELD ", desiredReboot: '{\"by\": \"a\", \"boot\": \"a\"}'";
        g_autofree char *both = g_strjoin(", ", asked, order, NULL);
        put_agent(&bench, "a", "a", phase, both);
        requests_announce(&bench.fleet->requests, true);
        put_agent(&bench, "a", "a", phase, order);
        assert_int_equal(bench.fleet->requests.notices->len, str_equal(phase, "phase: Preparing"));
    }
    decide(&bench, NOW);
}

TEST(in_no_pool_a_reboot_waits_for_a_node_that_is_out_unless_that_has_no_agent)
{
    g_auto(Bench) bench = bench_without_pool();
    ask_for_reboot(&bench, "b", "phase: Done");
    STRV_FOREACH (out, STRV(CORDONED, NOT_READY)) {
        put_node(&bench, "a", "", out);
        decide(&bench, NOW);
        assert_null(bench.decisions.ledger);
    }
    put(&bench, KIND_NODE, "a", yaml("{metadata: {name: a, uid: u}, " NOT_READY "}"));
    decide(&bench, NOW);
    assert_non_null(json_at(bench.decisions.ledger, "b"));
}

TEST(a_dpusets_budget_holds_a_maintenance_back)
{
    g_auto(Bench) bench = bench_new();
    put_pool(&bench, "old", "maxUnavailable: 2");
    put(&bench, KIND_SET, "n/s",
        yaml("{metadata: {name: s, namespace: n_}, spec: {dpuTemplate: {spec: {bfb: {name: b}, dpuFlavor: f}}}}"));
    put_node(&bench, "a", "inventory: '{\"dpus\": [{\"serial\": \"MT1\", \"updatable\": true}]}'", NULL);
    put_node(&bench, "b", "inventory: '{\"dpus\": [{\"serial\": \"MT2\", \"updatable\": true}]}'", NULL);
    put_request(&bench, "a");
    put_request(&bench, "b");
    decide(&bench, NOW);
    assert_null(fleet_node(bench.fleet, "b")->wanted_dpus);
    assert_json(bench.decisions.ledger, "{a: {serial: 1, uid: u, cards: 1, lent: true}}");
}

TEST(a_node_in_maintenance_tells_of_a_reboot_that_it_owes_and_of_an_invalid_request)
{
    g_auto(Bench) bench = bench_new();
    put_pool(&bench, "old", "");
    put_ledger(&bench, "{a: {serial: 1, uid: u, lent: true}}");
    ask_for_reboot(&bench, "a", "phase: Done");
    g_autofree char *asked = asked_annotations(&bench, "a");
    g_autofree char *lent =
        g_strconcat(asked, ", " HELD ", maintenance: '{\"request\": \"ops/a\", \"uid\": \"r\"}'", NULL);
    put_agent(&bench, "a", "a", "phase: Done", lent);
    put_request(&bench, "a");
    put(&bench, KIND_REQUEST, "ops/b",
        yaml("{metadata: {namespace: ops, name: b, uid: s}, "
             "spec: {nodeName: a, requestorID: nic, drainSpec: {podSelector: a b}}}"));
    assert_verdict(&bench, NOW, STANDING_BLOCKED, "InMaintenance");
    g_autofree char *asks = report_describe_asks(fleet_node(bench.fleet, "a"), &(int64_t){0});
    assert_contains(asks, "ops/b is invalid: drainSpec.podSelector");
}

TEST(a_selector_is_read_as_kubectl_reads_it)
{
    g_autoptr(Json) map = yaml("{tier: gpu, example.com/rack: b, empty: ''}");
    g_autoptr(Labels) labels = labels_new(map);
    static const struct {
        const char *text;
        bool matches;
    } cases[] = {{"", true},
                 {"tier", true},
                 {" tier == gpu , !spare ", true},
                 {"tier=cpu", false},
                 {"empty=", true},
                 {"spare!=x", true},
                 {"example.com/rack in (a, b),tier notin(cpu)", true},
                 {"!tier", false},
                 {"spare in (a)", false}};
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        g_autoptr(Json) selector = selector_parse(cases[i].text, "it", NULL);
        assert_non_null(selector);
        assert_int_equal(selector_matches(selector, labels), cases[i].matches);
    }
    STRV_FOREACH (text, STRV("a b", "a,", ",", "a in b", "a=b=c", "!a=b", "a>1", "=b", "a in (b"))
        assert_null(selector_parse(text, "it", NULL));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_thousand_waiting_requests_are_two_cohorts),
        cmocka_unit_test(a_request_that_comes_during_a_reboot_is_for_the_boot_after_it),
        cmocka_unit_test(a_host_in_its_update_is_lent_only_to_what_the_update_waits_for),
        cmocka_unit_test(a_node_in_maintenance_is_no_canary),
        cmocka_unit_test(a_loan_outlasts_a_cache_that_lacks_its_request_until_a_new_list_does),
        cmocka_unit_test(a_cordon_that_nvidias_operator_has_found_stays_until_its_request_has_gone),
        cmocka_unit_test(in_no_pool_a_reboot_waits_for_a_maintenance_under_nvidias_operator),
        cmocka_unit_test(in_no_pool_maintenances_go_one_at_a_time_though_a_card_is_due),
        cmocka_unit_test(an_update_gets_the_maintenance_that_it_waits_for_after_its_window_too),
        cmocka_unit_test(a_maintenance_that_ended_while_no_coordinator_ran_still_hands_its_drain_over),
        cmocka_unit_test(an_annotation_that_says_no_asks_for_no_reboot),
        cmocka_unit_test(a_request_that_is_removed_too_late_is_not_announced_as_withdrawn),
        cmocka_unit_test(in_no_pool_a_reboot_waits_for_a_node_that_is_out_unless_that_has_no_agent),
        cmocka_unit_test(a_dpusets_budget_holds_a_maintenance_back),
        cmocka_unit_test(a_node_in_maintenance_tells_of_a_reboot_that_it_owes_and_of_an_invalid_request),
        cmocka_unit_test(a_selector_is_read_as_kubectl_reads_it),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
