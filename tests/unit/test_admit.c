/* SPDX-License-Identifier: Apache-2.0 */
/* The coordinator's half of the protocol's race rules, one test each. */
#include "coordinator/admission/slot.h"
#include "coordinator/model/effect.h"
#include "tests/unit/admission_bench.h"

TEST(an_admission_swaps_the_ledger_first_and_then_patches_the_node_once)
{
    g_auto(Bench) bench = bench_new();
    decide(&bench, NOW);
    assert_json(bench.decisions.ledger, "{a: {serial: 1, uid: u, cards: 0}}");
    assert_int_equal(bench.decisions.writes->len, 0);
    g_autoptr(Json) swap = admit_ledger_object(bench.fleet, bench.decisions.ledger);
    assert_string_equal(resource_version(swap), "5");

    put_ledger(&bench, A_IN_LEDGER);
    decide(&bench, NOW);
    Json *patch = patch_of(&bench, "a");
    assert_true(!bench.decisions.ledger && resource_annotation(patch, annotation_key(ANNOTATION_SLOT)));
    assert_string_equal(resource_annotation(patch, annotation_key(ANNOTATION_DESIRED_CONFIG)), "new");
    assert_string_equal(resource_version(patch), "7");
}

TEST(a_release_changes_the_node_first_and_only_with_no_request_pending)
{
    g_auto(Bench) bench = bench_new();
    put_ledger(&bench, A_IN_LEDGER);
    put_node(&bench, "a", HELD ", currentConfig: new, desiredConfig: new, desiredDrain: uncordon-1", NULL);
    decide(&bench, NOW);
    assert_null(patch_of(&bench, "a"));

    put_node(&bench, "a", HELD ", currentConfig: new, desiredConfig: new", NULL);
    decide(&bench, NOW);
    assert_true(clears(patch_of(&bench, "a"), ANNOTATION_SLOT) && !bench.decisions.ledger);

    put_node(&bench, "a", "lastSlot: '{\"serial\": 1}', currentConfig: new, desiredConfig: new", NULL);
    decide(&bench, NOW);
    assert_json(bench.decisions.ledger, "{b: {serial: 1, uid: u, cards: 0}}");
}

TEST(a_deleted_nodes_slot_expires_and_a_silent_ones_never)
{
    g_auto(Bench) bench = bench_new();
    put_ledger(&bench, A_IN_LEDGER);
    put_node(&bench, "a", HELD ", desiredConfig: new, state: Working", NOT_READY);
    decide(&bench, NOW + 1000 * HOUR);
    assert_null(bench.decisions.ledger);

    put(&bench, KIND_NODE, "a", NULL);
    put_ledger(&bench, "{a: {missingSince: '2027-01-15T08:00:00.000000Z'}}");
    decide(&bench, NOW + MINUTE - 1);
    assert_null(bench.decisions.ledger);
    decide(&bench, NOW + MINUTE);
    assert_json(bench.decisions.ledger, "{b: {serial: 1, uid: u, cards: 0}}");
}

TEST(a_node_that_registers_again_keeps_its_slot_even_when_held)
{
    g_auto(Bench) bench = bench_new();
    put_ledger(&bench, "{a: {serial: 4, uid: before, cards: 2}}");
    put_node(&bench, "a", "desiredConfig: new, state: Working, hold: x", NULL);
    decide(&bench, NOW);
    assert_json(bench.decisions.ledger, "{a: {serial: 1, uid: u, cards: 2, returned: true}}");
    put_ledger(&bench, A_IN_LEDGER);
    decide(&bench, NOW);
    assert_true(!bench.decisions.ledger && !patch_of(&bench, "a"));
}

TEST(a_drain_is_served_only_to_a_slot_holder)
{
    g_auto(Bench) bench = bench_new();
    put_ledger(&bench, A_IN_LEDGER);
    put_node(&bench, "a", HELD ", " ASKING, NULL);
    put_node(&bench, "b", ASKING, NULL);
    decide(&bench, NOW);
    assert_int_equal(bench.decisions.serving->len, 1);
    assert_ptr_equal(bench.decisions.serving->pdata[0], fleet_node(bench.fleet, "a"));
    assert_ptr_equal(bench.decisions.waiting->pdata[0], fleet_node(bench.fleet, "b"));
}

TEST(a_holder_is_retargeted_without_needing_room)
{
    g_auto(Bench) bench = bench_new();
    put_pool(&bench, "newer", "");
    put_ledger(&bench, A_IN_LEDGER);
    put_node(&bench, "a", HELD ", " ASKING, NULL);
    put_node(&bench, "b", "", "spec: {unschedulable: true}");
    decide(&bench, NOW);
    assert_string_equal(resource_annotation(patch_of(&bench, "a"), annotation_key(ANNOTATION_DESIRED_CONFIG)), "newer");
}

TEST(a_node_that_is_out_counts_against_others_and_never_against_itself)
{
    g_auto(Bench) bench = bench_new();
    put(&bench, KIND_POLICY, "p", yaml("{metadata: {name: p}, spec: {updateCordoned: true}}"));
    put_node(&bench, "b", "", "spec: {unschedulable: true}");
    decide(&bench, NOW);
    assert_json(bench.decisions.ledger, "{b: {serial: 1, uid: u, cards: 0}}");
}

TEST(the_gate_is_checked_again_at_the_drain)
{
    g_auto(Bench) bench = bench_new();
    put_pool(&bench, "new", "paused: true");
    put_ledger(&bench, A_IN_LEDGER);
    put_node(&bench, "a", HELD ", " ASKING, NULL);
    decide(&bench, NOW);
    assert_true(!bench.decisions.serving->len && clears(patch_of(&bench, "a"), ANNOTATION_SLOT));
}

TEST(only_the_patch_that_cordons_marks_the_cordon_and_an_uncordon_drops_the_mark)
{
    g_auto(Bench) bench = bench_new();
    put_node(&bench, "a", HELD ", " ASKING, "spec: {unschedulable: true}");
    put_node(&bench, "b", "cordoned: earlier", NULL);
    decide(&bench, NOW);
    assert_true(clears(patch_of(&bench, "b"), ANNOTATION_CORDONED));

    const FleetNode *node = fleet_node(bench.fleet, "a");
    g_auto(Effect) effect = effect_wanted(node);
    g_autoptr(Json) patch = resource_new_patch(NULL);
    effect_apply(node, &effect, NULL, NOW, patch);
    assert_null(resource_annotation(patch, annotation_key(ANNOTATION_CORDONED)));
    effect_undo(node, patch);
    assert_null(json_at(patch, "spec"));
}

TEST(a_drain_that_times_out_gives_up_its_cordon_and_slot_and_backs_off)
{
    g_auto(Bench) bench = bench_new();
    put(&bench, KIND_NODE, "b", NULL);
    put_node(&bench, "a", HELD ", cordoned: earlier, " ASKING, "spec: {unschedulable: true}");
    decide(&bench, NOW);
    g_autoptr(Json) patch = resource_new_patch(NULL);
    g_autoptr(Wait) blocker = wait_new(REASON_DRAIN_BLOCKED, "x");
    slot_abandon_drain(fleet_node(bench.fleet, "a"), blocker, NOW, patch);
    assert_json(json_at(patch, "spec"), "{unschedulable: null}");
    assert_true(clears(patch, ANNOTATION_SLOT));

    g_autofree char *annotations =
        g_strdup_printf(ASKING ", lastSlot: '%s'", resource_annotation(patch, annotation_key(ANNOTATION_LAST_SLOT)));
    put_node(&bench, "a", annotations, NULL);
    decide(&bench, NOW + SECOND);
    assert_null(bench.decisions.ledger);
    decide(&bench, bench.decisions.wake_at);
    assert_json(bench.decisions.ledger, "{a: {serial: 2, uid: u, cards: 0}}");
}

TEST(a_failed_host_that_keeps_its_drain_keeps_its_slot)
{
    g_auto(Bench) bench = bench_new();
    put_ledger(&bench, A_IN_LEDGER);
    put_node(&bench, "a",
             HELD ", desiredConfig: new, state: Degraded, desiredDrain: drain-1, lastAppliedDrain: drain-1, "
                  "progress: '{\"target\": \"new\", \"phase\": \"Failed\"}'",
             NULL);
    decide(&bench, NOW);
    assert_true(!patch_of(&bench, "a") && !bench.decisions.ledger);
}

TEST(a_canary_that_gave_up_its_slot_blocks_nobody)
{
    g_auto(Bench) bench = bench_new();
    put(&bench, KIND_POLICY, "p", yaml("{metadata: {name: p}, spec: {canary: {nodes: 1}}}"));
    put_node(&bench, "a", ASKING ", hold: x", NULL);
    decide(&bench, NOW);
    assert_non_null(json_at(bench.decisions.ledger, "b"));
}

static void put_canary(Bench *bench, const char *annotations, const char *ready)
{
    put_node(bench, "c", annotations, ready);
    FleetNode *node = fleet_node(bench->fleet, "c");
    g_autoptr(Json) labels = yaml("{worker: '', canary: 'yes'}");
    labels_free(node->object->labels);
    node->object->labels = labels_new(labels);
}

TEST(only_selected_nodes_are_canaries_and_the_rest_wait_for_as_many_as_there_are)
{
    g_auto(Bench) bench = bench_new();
    put_pool(&bench, "new", "maxUnavailable: 3");
    put(&bench, KIND_POLICY, "p",
        yaml("{metadata: {name: p}, spec: {canary: {nodes: 2, soak: 10m, nodeSelector: {matchLabels: {canary: "
             "'yes'}}}}}"));
    decide(&bench, NOW);
    assert_true(!bench.decisions.ledger && wait_of(&bench, "a", NOW) == REASON_NO_CANARY);

    put_canary(&bench, "hold: x", NULL);
    decide(&bench, NOW);
    assert_true(!bench.decisions.ledger && wait_of(&bench, "a", NOW) == REASON_NO_CANARY);

    put_canary(&bench, "", NULL);
    decide(&bench, NOW);
    assert_true(json_length(bench.decisions.ledger) == 1 && json_at(bench.decisions.ledger, "c"));
    assert_int_equal(wait_of(&bench, "a", NOW), REASON_CANARY_RUNNING);

    /* A node that has joined with the target is no canary. */
    put_node(&bench, "d", "currentConfig: new, desiredConfig: new", NULL);
    put_canary(
        &bench,
        "currentConfig: new, desiredConfig: new, lastSlot: '{\"serial\": 1, \"time\": \"2027-01-15T08:00:00Z\"}'",
        NULL);
    decide(&bench, NOW);
    assert_true(!bench.decisions.ledger && wait_of(&bench, "a", NOW) == REASON_CANARY_SOAKING);
    decide(&bench, NOW + 10 * MINUTE);
    assert_int_equal(json_length(bench.decisions.ledger), 2);
}

TEST(a_serial_that_two_nodes_claim_is_flashed_on_neither)
{
    g_auto(Bench) bench = bench_new();
    put(&bench, KIND_TARGET, DEFAULT_TARGET_NAMESPACE "/t", yaml("metadata: {name: t}"));
    put(&bench, KIND_SET, "n/s",
        yaml("{metadata: {name: s, namespace: n_, annotations: {refit.dev/target: t}}, "
             "spec: {dpuTemplate: {spec: {bfb: {name: b}, dpuFlavor: f}}}}"));
    const char *claim = "inventory: '{\"dpus\": [{\"serial\": \"MT1\", \"updatable\": true}]}'";
    put_node(&bench, "a", claim, NULL);
    decide(&bench, NOW);
    assert_non_null(fleet_node(bench.fleet, "a")->wanted_dpus);
    put_node(&bench, "b", claim, NULL);
    decide(&bench, NOW);
    assert_true(!fleet_node(bench.fleet, "a")->wanted_dpus && !fleet_node(bench.fleet, "b")->wanted_dpus);
}

TEST(a_node_that_registers_again_without_its_labels_still_counts_while_it_is_disrupted)
{
    g_auto(Bench) bench = bench_new();
    put_ledger(&bench, "{a: {serial: 1, uid: before}}");
    Json *bare = yaml("metadata: {name: a, uid: u}");
    resource_annotate(bare, annotation_key(ANNOTATION_CURRENT_CONFIG), "old");
    resource_annotate(bare, annotation_key(ANNOTATION_DESIRED_CONFIG), "new");
    resource_annotate(bare, annotation_key(ANNOTATION_PROGRESS), "{\"target\": \"new\", \"phase\": \"Flashing\"}");
    put(&bench, KIND_NODE, "a", bare);
    decide(&bench, NOW);
    assert_int_equal(bench.decisions.admitted->len, 0);
}

TEST(a_worker_that_is_off_gives_its_turn_to_the_next_that_is_down)
{
    g_auto(Bench) bench = bench_new();
    put_ledger(&bench, "{a: {serial: 1, uid: u, down: true}}");
    put_node(&bench, "a",
             "slot: '{\"serial\": 1, \"time\": \"2027-01-15T08:00:00Z\", \"wasDown\": true}', desiredConfig: new, "
             "progress: '{\"target\": \"old\", \"phase\": \"Done\", \"protocol\": 2}'",
             NOT_READY);
    decide(&bench, NOW);
    assert_null(patch_of(&bench, "a"));
    assert_true(bench.decisions.wake_at <= NOW + MINUTE);
    decide(&bench, bench.decisions.wake_at);
    assert_true(clears(patch_of(&bench, "a"), ANNOTATION_SLOT));
}

TEST(a_broken_host_takes_its_mend_without_new_work_for_its_cards)
{
    g_auto(Bench) bench = bench_new();
    put(&bench, KIND_TARGET, DEFAULT_TARGET_NAMESPACE "/t", yaml("metadata: {name: t}"));
    put(&bench, KIND_SET, "n/s",
        yaml("{metadata: {name: s, namespace: n_, annotations: {refit.dev/target: t}}, "
             "spec: {dpuTemplate: {spec: {bfb: {name: b}, dpuFlavor: f}}}}"));
    put_ledger(&bench, A_IN_LEDGER);
    put_node(&bench, "a",
             HELD ", desiredConfig: bad, state: Degraded, desiredDrain: drain-1, lastAppliedDrain: drain-1, "
                  "progress: '{\"target\": \"bad\", \"phase\": \"Failed\", \"broken\": true}', "
                  "inventory: '{\"dpus\": [{\"serial\": \"MT1\", \"updatable\": true}]}'",
             NULL);
    decide(&bench, NOW);
    assert_string_equal(resource_annotation(patch_of(&bench, "a"), annotation_key(ANNOTATION_DESIRED_CONFIG)), "new");
    assert_null(resource_annotation(patch_of(&bench, "a"), annotation_key(ANNOTATION_DESIRED_DPUS)));
}

TEST(silence_becomes_no_progress_and_never_a_failure)
{
    g_auto(Bench) bench = bench_new();
    put_ledger(&bench, A_IN_LEDGER);
    put_node(&bench, "a", HELD ", desiredConfig: new", NULL);
    assert_verdict(&bench, NOW + SECOND, STANDING_UPDATING, "Starting");
    assert_verdict(&bench, NOW + HOUR, STANDING_BLOCKED, "AgentSilent");

    put_node(&bench, "a",
             HELD ", " ASKING
                  ", lastAppliedDrain: drain-1, progress: '{\"target\": \"new\", \"phase\": \"Rebooting\"}'",
             NOT_READY);
    assert_verdict(&bench, NOW + 10 * MINUTE, STANDING_UPDATING, "Rebooting");
    assert_verdict(&bench, NOW + HOUR, STANDING_BLOCKED, "HostDown");
}

TEST(a_blocker_that_ends_in_a_semicolon_is_not_read_past_its_end)
{
    g_auto(Bench) bench = bench_new();
    /* Allocations are rounded up, so only some lengths put the byte after the text outside its block. */
    for (int width = 1; width <= 32; width++) {
        g_autofree char *blocker = g_strdup_printf("DrainTimeout: %0*d;", width, 0);
        g_autofree char *annotations = g_strdup_printf(
            ASKING ", lastSlot: '{\"serial\": 1, \"notBefore\": \"2027-01-15T08:10:00Z\"}', blockedBy: '%s'", blocker);
        put_node(&bench, "a", annotations, NULL);
        decide(&bench, NOW);
        g_autoptr(Usage) usage = usage_new(bench.fleet, bench.fleet->slots, NOW);
        g_auto(Verdict) verdict = report_node(usage, fleet_node(bench.fleet, "a"), true);
        assert_contains(verdict.message, blocker);
    }
}

TEST(a_reason_that_this_release_does_not_know_keeps_its_name)
{
    g_auto(Bench) bench = bench_new();
    put_ledger(&bench, A_IN_LEDGER);
    put_node(&bench, "a", HELD ", " ASKING ", blockedBy: 'HookFailedLater: x'", NULL);
    assert_verdict(&bench, NOW, STANDING_BLOCKED, "HookFailedLater");
}

TEST(a_policy_whose_status_is_malformed_holds_its_nodes)
{
    g_auto(Bench) bench = bench_new();
    put(&bench, KIND_POLICY, "p", yaml("{metadata: {name: p}, status: {rollout: {surge: {borrowed: two}}}}"));
    assert_verdict(&bench, NOW, STANDING_BLOCKED, "InvalidPolicy");
    assert_null(bench.decisions.ledger);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(an_admission_swaps_the_ledger_first_and_then_patches_the_node_once),
        cmocka_unit_test(a_release_changes_the_node_first_and_only_with_no_request_pending),
        cmocka_unit_test(a_deleted_nodes_slot_expires_and_a_silent_ones_never),
        cmocka_unit_test(a_node_that_registers_again_keeps_its_slot_even_when_held),
        cmocka_unit_test(a_drain_is_served_only_to_a_slot_holder),
        cmocka_unit_test(a_holder_is_retargeted_without_needing_room),
        cmocka_unit_test(a_node_that_is_out_counts_against_others_and_never_against_itself),
        cmocka_unit_test(the_gate_is_checked_again_at_the_drain),
        cmocka_unit_test(only_the_patch_that_cordons_marks_the_cordon_and_an_uncordon_drops_the_mark),
        cmocka_unit_test(a_drain_that_times_out_gives_up_its_cordon_and_slot_and_backs_off),
        cmocka_unit_test(a_failed_host_that_keeps_its_drain_keeps_its_slot),
        cmocka_unit_test(a_canary_that_gave_up_its_slot_blocks_nobody),
        cmocka_unit_test(only_selected_nodes_are_canaries_and_the_rest_wait_for_as_many_as_there_are),
        cmocka_unit_test(a_serial_that_two_nodes_claim_is_flashed_on_neither),
        cmocka_unit_test(a_node_that_registers_again_without_its_labels_still_counts_while_it_is_disrupted),
        cmocka_unit_test(a_worker_that_is_off_gives_its_turn_to_the_next_that_is_down),
        cmocka_unit_test(a_broken_host_takes_its_mend_without_new_work_for_its_cards),
        cmocka_unit_test(silence_becomes_no_progress_and_never_a_failure),
        cmocka_unit_test(a_blocker_that_ends_in_a_semicolon_is_not_read_past_its_end),
        cmocka_unit_test(a_reason_that_this_release_does_not_know_keeps_its_name),
        cmocka_unit_test(a_policy_whose_status_is_malformed_holds_its_nodes),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
