/* SPDX-License-Identifier: Apache-2.0 */
/* The agent's half of the protocol's race rules. */
#include "agent/situation.h"
#include "common/kube/resource.h"
#include "common/protocol/progress.h"
#include "tests/unit/testing.h"

#define ON_OLD "current: {id: g0, target: old, config: old}"
#define PREPARED                                                                                                       \
    ON_OLD ", transaction: {phase: Prepared, generation: {id: g1, target: new, config: new}, needs: {drain: true}}"

typedef struct {
    NextAction action;
    Json *patch;
    bool admitted;
} Answer;

static void answer_done(Answer *answer)
{
    json_free(answer->patch);
}
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Answer, answer_done)

/* VALUES are annotations by their short names; NULL is a Node that the agent cannot see. */
static Answer ask(const char *journal_text, const char *values, bool cordoned)
{
    g_autoptr(Json) stored = yaml("{<<: {format: 1, current: {}}, %s}", journal_text);
    g_autoptr(GError) error = NULL;
    g_autoptr(Journal) journal = journal_from_json(stored, &error);
    assert_string_equal(error ? error->message : "", "");
    g_autoptr(Json) object =
        yaml("{metadata: {name: a, resourceVersion: '7'}, spec: {unschedulable: %s}}", cordoned ? "true" : "false");
    g_autoptr(Json) given = yaml("{<<: {currentConfig: old, desiredConfig: new}, %s}", values ?: "");
    if (!json_at(given, "progress"))
        json_set(given, "progress",
                 json_text_take(g_strdup_printf("{\"target\": \"%s\"}", json_string_at(given, "desiredConfig"))));
    for (Annotation annotation = 0; annotation < ANNOTATION_COUNT; annotation++)
        if (json_at(given, strchr(annotation_key(annotation), '/') + 1))
            resource_annotate(object, annotation_key(annotation),
                              json_string_at(given, strchr(annotation_key(annotation), '/') + 1));

    g_autoptr(Node) node = values ? node_new(object) : NULL;
    Situation situation = {
        .node = node, .journal = journal, .refusal = &(Refusal){0}, .boot_id = "b", .now = HOUR, .wall_clock = HOUR};
    Answer answer = {next_action(&situation), resource_new_patch(NULL), node && situation_is_admitted(&situation)};
    if (node)
        status_patch(&situation, answer.patch);
    return answer;
}

static void check(const char *journal, const char *values, bool cordoned, NextKind kind, Annotation annotation,
                  const char *value)
{
    g_auto(Answer) answer = ask(journal, values, cordoned);
    assert_int_equal(answer.action.kind, kind);
    assert_string_equal(resource_annotation(answer.patch, annotation_key(annotation)) ?: "", value);
}

TEST(apply_waits_for_the_answer_to_this_very_request)
{
    check(PREPARED, "", false, NEXT_WAIT, ANNOTATION_DESIRED_DRAIN, "drain-g1");
    check(PREPARED, "desiredDrain: drain-g0, lastAppliedDrain: drain-g0", true, NEXT_WAIT, ANNOTATION_DESIRED_DRAIN,
          "drain-g1");
    check(PREPARED, "desiredDrain: drain-g1, lastAppliedDrain: drain-g0", true, NEXT_WAIT, ANNOTATION_DESIRED_DRAIN,
          "");
    check(PREPARED, "desiredDrain: drain-g1, lastAppliedDrain: drain-g1", true, NEXT_APPLY, ANNOTATION_DESIRED_DRAIN,
          "");
}

TEST(an_answer_is_void_once_the_node_is_uncordoned_or_held)
{
    check(PREPARED, "desiredDrain: drain-g1, lastAppliedDrain: drain-g1", false, NEXT_PREPARE, ANNOTATION_STATE,
          "Working");
    check(PREPARED, "desiredDrain: drain-g1, lastAppliedDrain: drain-g1, hold: x", true, NEXT_WAIT,
          ANNOTATION_DESIRED_DRAIN, "");
}

TEST(under_refits_coordinator_an_answer_is_used_only_once_the_node_shows_that)
{
#define ANSWERED "slot: '{}', desiredDrain: drain-g1, lastAppliedDrain: drain-g1"
    g_auto(Answer) claim = ask(PREPARED, ANSWERED, true);
    assert_int_equal(claim.action.kind, NEXT_WAIT);
    assert_contains(resource_annotation(claim.patch, annotation_key(ANNOTATION_PROGRESS)), "Applying");
    assert_string_equal(resource_version(claim.patch), "7");
    g_auto(Answer) start = ask(PREPARED, ANSWERED ", progress: '{\"target\": \"new\", \"phase\": \"Applying\"}'", true);
    assert_int_equal(start.action.kind, NEXT_APPLY);
}

TEST(only_a_fresh_and_unused_slot_lets_the_agent_apply_without_asking)
{
#define FRESH "slot: '{\"serial\": 1, \"time\": \"1970-01-01T00:59:59Z\"}'"
    g_auto(Answer) fresh = ask(ON_OLD, FRESH, false);
    g_auto(Answer) stale = ask(ON_OLD, "slot: '{\"serial\": 1, \"time\": \"1970-01-01T00:59:20Z\"}'", false);
    g_auto(Answer) used = ask(ON_OLD, FRESH ", desiredConfig: old", false);
    g_auto(Answer) lent = ask(ON_OLD, FRESH ", maintenance: '{}'", false);
    assert_true(fresh.admitted);
    assert_false(stale.admitted || used.admitted || lent.admitted);
}

TEST(a_change_of_target_withdraws_the_drain_and_spends_its_token)
{
    check(PREPARED, "desiredConfig: other, desiredDrain: drain-g1, lastAppliedDrain: drain-g1", true, NEXT_WAIT,
          ANNOTATION_DESIRED_DRAIN, "uncordon-g1");
    check(PREPARED, "desiredDrain: uncordon-g1, lastAppliedDrain: drain-g1", true, NEXT_WAIT, ANNOTATION_DESIRED_DRAIN,
          "");
    check(PREPARED, "desiredDrain: uncordon-g1, lastAppliedDrain: uncordon-g1", false, NEXT_PREPARE,
          ANNOTATION_DESIRED_DRAIN, "");
}

TEST(nothing_is_prepared_until_the_node_says_so)
{
    check(ON_OLD, "progress: '{\"target\": \"old\", \"phase\": \"Done\"}'", false, NEXT_WAIT, ANNOTATION_STATE,
          "Working");
    check(ON_OLD, "", false, NEXT_PREPARE, ANNOTATION_STATE, "Working");
}

TEST(done_comes_only_after_the_uncordon)
{
    const char *committed = "current: {id: g1, target: new, config: new}";
    check(committed, "desiredDrain: uncordon-g1, lastAppliedDrain: drain-g1", true, NEXT_WAIT, ANNOTATION_STATE,
          "Working");
    check(committed, "desiredDrain: uncordon-g1, lastAppliedDrain: uncordon-g1", false, NEXT_WAIT, ANNOTATION_STATE,
          "Done");
}

TEST(a_transaction_goes_on_without_the_api_server)
{
    g_auto(Answer) answer =
        ask("transaction: {phase: Rebooting, bootId: a, generation: {id: g1, target: new, config: new}}", NULL, false);
    assert_int_equal(answer.action.kind, NEXT_RESUME);
}

TEST(a_failed_target_is_tried_again_only_on_request_or_while_its_cause_is_transient)
{
#define FAILED(code, more) ON_OLD ", failure: {target: new, error: {code: " code ", message: m}, " more "}"
    check(FAILED("Unhealthy", "attempts: 1"), "", false, NEXT_WAIT, ANNOTATION_REASON, "Unhealthy: m");
    check(FAILED("Unhealthy", "attempts: 1"), "retry: x", false, NEXT_PREPARE, ANNOTATION_STATE, "Working");
    check(FAILED("Unhealthy", "attempts: 1"), "desiredConfig: old", false, NEXT_PREPARE, ANNOTATION_STATE, "Working");
    check(FAILED("ApiLost", "attempts: 2"), "", false, NEXT_PREPARE, ANNOTATION_STATE, "Degraded");
    check(FAILED("ApiLost", "attempts: 3"), "", false, NEXT_WAIT, ANNOTATION_STATE, "Degraded");
}

TEST(a_clock_that_was_set_back_delays_no_retry)
{
    check(FAILED("ApiLost", "attempts: 1, time: 3599000000"), "", false, NEXT_WAIT, ANNOTATION_STATE, "Degraded");
    check(FAILED("ApiLost", "attempts: 1, time: 86400000000"), "", false, NEXT_PREPARE, ANNOTATION_STATE, "Degraded");
}

TEST(a_healthy_host_gives_its_drain_back_and_a_broken_one_keeps_it)
{
    const char *drained = "desiredDrain: drain-g1, lastAppliedDrain: drain-g1";
    check(FAILED("Unhealthy", "broken: false"), drained, true, NEXT_WAIT, ANNOTATION_DESIRED_DRAIN, "uncordon-g1");
    check(FAILED("InstallFailed", "broken: true"), drained, true, NEXT_WAIT, ANNOTATION_DESIRED_DRAIN, "");
}

TEST(adoption_restores_what_the_journal_knows)
{
    const char *bare = "currentConfig: '', desiredConfig: ''";
    check("", bare, false, NEXT_WAIT, ANNOTATION_DESIRED_CONFIG, "adopted");
    check(PREPARED, bare, false, NEXT_WAIT, ANNOTATION_DESIRED_CONFIG, "old");
    g_auto(Answer) answer = ask(ON_OLD, bare, false);
    assert_string_equal(resource_version(answer.patch), "7");
}

TEST(a_node_shows_its_agents_protocol_as_soon_as_it_can_be_admitted)
{
    g_auto(Answer) answer = ask(ON_OLD, "currentConfig: '', desiredConfig: ''", false);
    g_autoptr(Node) node = node_new(answer.patch);
    g_autoptr(Progress) progress = progress_read(node);
    assert_int_equal(progress->protocol, PROTOCOL_LEVEL);
    assert_int_equal(progress->phase, PROGRESS_DONE);
    assert_string_equal(progress->target, "old");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(apply_waits_for_the_answer_to_this_very_request),
        cmocka_unit_test(an_answer_is_void_once_the_node_is_uncordoned_or_held),
        cmocka_unit_test(under_refits_coordinator_an_answer_is_used_only_once_the_node_shows_that),
        cmocka_unit_test(only_a_fresh_and_unused_slot_lets_the_agent_apply_without_asking),
        cmocka_unit_test(a_change_of_target_withdraws_the_drain_and_spends_its_token),
        cmocka_unit_test(nothing_is_prepared_until_the_node_says_so),
        cmocka_unit_test(done_comes_only_after_the_uncordon),
        cmocka_unit_test(a_transaction_goes_on_without_the_api_server),
        cmocka_unit_test(a_failed_target_is_tried_again_only_on_request_or_while_its_cause_is_transient),
        cmocka_unit_test(a_clock_that_was_set_back_delays_no_retry),
        cmocka_unit_test(a_healthy_host_gives_its_drain_back_and_a_broken_one_keeps_it),
        cmocka_unit_test(adoption_restores_what_the_journal_knows),
        cmocka_unit_test(a_node_shows_its_agents_protocol_as_soon_as_it_can_be_admitted),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
