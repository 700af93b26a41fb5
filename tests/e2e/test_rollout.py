# SPDX-License-Identifier: Apache-2.0
"""Pools, budgets and policies."""
import datetime
import json
import subprocess
import zoneinfo

import pytest

from lab import objects
from lab.api import ApiError
from lab.instant_agents import InstantAgents
from lab.objects import machine_config, motd, policy, pool, quiet_policy
from lab.support import BUILD, wait_for

POOL = "MachineConfigPool", "worker"


def names(count):
    return [f"n{number:02}" for number in range(count)]


def holders(fleet):
    return {name for name, node in list(fleet.nodes.items()) if node.slot}


def rendered(fleet):
    return {item["metadata"]["name"] for item in fleet.api.list("MachineConfig")} - {"50-test"}


def test_hosts_go_one_at_a_time_and_the_same_manifests_again_do_nothing(fleet):
    hosts = fleet.add_hosts(3)
    target = fleet.roll(pool(), motd("new"))
    assert fleet.most_out() == 1 and [(fleet.drains(host.name), host.reboots()) for host in hosts] == [(1, 1)] * 3
    fleet.await_condition(*POOL, "Updated")
    status = fleet.api.get(*POOL)["status"]
    assert [status[key + "MachineCount"] for key in ("updated", "ready", "unavailable", "degraded")] == [3, 3, 0, 0]
    assert status["configuration"]["name"] == target and status["configuration"]["source"][0]["name"] == "50-test"

    events = len(fleet.history)
    fleet.api.apply(pool(), machine_config(files=[{"path": "/etc/motd", "contents": {"source": "data:,new"}}]))
    fleet.await_quiet()
    assert len(fleet.history) == events and fleet.target() == target


@pytest.mark.sampled
@pytest.mark.parametrize("budget, expected", [(3, 3), ("25%", 2), ("1%", 1), (0, 1)])
def test_nodes_that_join_a_pool_at_once_never_exceed_its_budget(fleet, budget, expected):
    agents = InstantAgents(fleet, names(10), lambda name: {"kind": "later"})
    agents.stalled.update(names(10))
    target = fleet.render(pool(maxUnavailable=budget, nodeSelector={"matchLabels": {"kind": "now"}}), motd("new"))
    fleet.plane.kubectl("label", "nodes", "--all", "--overwrite", "kind=now")
    wait_for(lambda: len(holders(fleet)) == expected, "the first wave")
    agents.release()
    fleet.await_target(target)
    assert fleet.most_out() == expected


def test_a_custom_pool_wins_over_worker_and_two_of_them_conflict(fleet):
    roles = {"n00": [], "n01": ["gpu"], "n02": ["gpu", "infra"]}
    InstantAgents(fleet, roles, lambda name: {f"node-role.kubernetes.io/{role}": "" for role in roles[name]})
    fleet.api.apply(pool(), pool("gpu"), pool("infra"), motd("worker"), motd("gpu", name="00-gpu", role="gpu"))
    fleet.await_target(wait_for(fleet.target), ["n00"])
    fleet.await_target(wait_for(lambda: fleet.target("gpu")), ["n01"])
    assert "Z3B1" in json.dumps(fleet.api.get("MachineConfig", fleet.target("gpu"))["spec"])
    fleet.await_condition("MachineConfigPool", "gpu", "Blocked", containing="PoolConflict")
    assert fleet.nodes["n02"].desiredConfig == "old"


def test_an_invalid_input_or_none_leaves_the_old_target_in_force(fleet):
    InstantAgents(fleet, names(1))
    target = fleet.roll(pool(), motd("good"))
    fleet.api.apply(machine_config("60-bad", {"relative": ""}))
    fleet.await_condition(*POOL, "RenderDegraded", containing="MachineConfig 60-bad: relative")
    assert "60-bad" in fleet.ctl("why", "worker")
    for name in ("60-bad", "50-test"):
        fleet.api.delete("MachineConfig", name)
    fleet.await_condition(*POOL, "RenderDegraded", containing="no MachineConfig matches")
    assert fleet.target() == fleet.nodes["n00"].desiredConfig == target


def test_targets_are_collected_only_when_nothing_names_them(fleet):
    InstantAgents(fleet, names(1))
    first = fleet.roll(pool(), motd("0"))
    fleet.api.delete("MachineConfig", first)
    wait_for(lambda: first in rendered(fleet), "the target to be made again")
    fleet.ctl("pause", "worker")
    later = [fleet.render(motd(str(number))) for number in range(1, 9)]
    wait_for(lambda: rendered(fleet) == {first, *later[-6:]}, "the collection")


def test_pause_hold_and_resume(fleet):
    InstantAgents(fleet, names(2))
    target = fleet.render(pool(paused=True), motd("new"))
    fleet.await_condition(*POOL, "Blocked", containing="Paused")
    fleet.ctl("pause", "node/n00")
    fleet.ctl("resume", "worker")
    fleet.await_target(target, ["n01"])
    fleet.await_condition(*POOL, "Blocked", containing="Held")
    assert fleet.nodes["n00"].desiredConfig == "old"
    fleet.ctl("resume", "n00")
    fleet.await_target(target)


def test_an_administrators_cordon_counts_and_survives_the_rollout(fleet):
    InstantAgents(fleet, names(2))
    fleet.cordon("n01")
    target = fleet.render(pool(), policy(updateCordoned=True), motd("new"))
    fleet.await_target(target, ["n01"])
    fleet.await_condition(*POOL, "Blocked", containing="n01 is cordoned")
    assert fleet.nodes["n01"].unschedulable and fleet.nodes["n00"].desiredConfig == "old"
    assert fleet.condition(*POOL, "Degraded")["status"] == "False"
    fleet.cordon("n01", False)
    fleet.await_target(target)


def test_a_node_that_is_not_ready_counts_against_the_budget(fleet):
    InstantAgents(fleet, names(1))
    target = fleet.roll(pool(), motd("one"))
    fleet.api.create(objects.node("down"))
    fleet.annotate("down", currentConfig=target, desiredConfig=target, state="Done")
    fleet.set_ready("down", False)
    fleet.api.patch("Node", "down", {"metadata": {"annotations": {"refit.dev/hold": "true"}}})
    fleet.await_why("down", "not Ready")
    target = fleet.render(motd("two"))
    fleet.await_why("n00", "BudgetFull")
    assert fleet.nodes["n00"].desiredConfig != target
    fleet.set_ready("down", True)
    fleet.await_target(target, ["n00"])


def test_a_full_budget_says_how_many_are_out_and_how_many_may_be(fleet):
    InstantAgents(fleet, names(3))
    fleet.cordon("n01")
    fleet.cordon("n02")
    fleet.render(pool(), motd("new"))
    assert "pool worker has 2 out and allows 1" in fleet.await_why("n00", "BudgetFull")


def test_a_cordon_that_someone_lifts_and_sets_again_is_theirs(fleet):
    agents = InstantAgents(fleet, names(1))
    agents.stalled.add("n00")
    target = fleet.render(pool(), motd("new"))
    fleet.await_node("n00", lambda node: node.lastAppliedDrain and node.cordoned)
    fleet.cordon("n00", False)
    fleet.await_node("n00", lambda node: not node.cordoned)
    fleet.cordon("n00")
    agents.release()
    fleet.await_target(target)
    assert fleet.nodes["n00"].unschedulable


def test_a_node_without_an_agent_does_not_halt_the_pool(fleet):
    fleet.api.create(objects.node("a-bare"))
    InstantAgents(fleet, names(1))
    fleet.await_target(fleet.render(pool(), motd("new")), ["n00"])
    fleet.await_condition(*POOL, "Blocked", containing="NoAgent")


def test_a_silent_node_keeps_its_slot_and_a_deleted_one_loses_it(bare_fleet):
    fleet = bare_fleet
    fleet.start_coordinator("--slot-grace=1s")
    agents = InstantAgents(fleet, names(2))
    del agents.apis["n00"]
    target = fleet.render(pool(), motd("new"))
    fleet.await_node("n00", lambda node: node.slot)
    fleet.set_ready("n00", False)
    fleet.await_condition(*POOL, "Blocked", containing="n00: AgentSilent")
    assert holders(fleet) == {"n00"}
    fleet.api.delete("Node", "n00")
    fleet.await_target(target, ["n01"])
    assert fleet.await_node("n01", bool).seen - [view for view in fleet.history if view.name == "n00"][-1].seen >= 0.9


def test_the_slot_is_free_only_once_the_node_is_ready_and_the_autoscaler_is_kept_off(fleet):
    agents = InstantAgents(fleet, names(2))
    agents.stalled.add("n00")
    shield = "cluster-autoscaler.kubernetes.io/scale-down-disabled"
    fleet.api.patch("Node", "n01", {"metadata": {"annotations": {shield: "true"}}})
    target = fleet.render(pool(), motd("new"))
    assert fleet.await_node("n00", lambda node: node.lastAppliedDrain).annotations[shield] == "true"
    fleet.set_ready("n00", False)
    agents.release()
    fleet.await_condition(*POOL, "Blocked", containing="n00: NotReady")
    fleet.set_ready("n00", True)
    fleet.await_target(target)
    assert [shield in fleet.nodes[name].annotations for name in names(2)] == [False, True]


def test_deleting_the_pool_calls_off_waiting_work_and_lifts_the_cordon(fleet):
    host, _ = fleet.add_hosts(2)
    for each in fleet.hosts:
        fleet.add_pod(f"bare-{each}", each, owner=None)
    fleet.render(pool(), motd("new"))
    fleet.await_node("host-1", lambda node: node.blockedBy)
    fleet.api.delete(*POOL)
    fleet.await_target("adopted")
    assert not fleet.nodes["host-1"].unschedulable and host.read("/etc/motd") == "stock\n"


def test_one_policy_budget_spans_pools(fleet):
    InstantAgents(fleet, names(8), lambda name: {"node-role.kubernetes.io/gpu": ""} if name < "n04" else {})
    fleet.api.apply(pool(maxUnavailable=4), pool("gpu", maxUnavailable=4), policy(maxUnavailable=2), motd("new"))
    wait_for(lambda: all(node.currentConfig != "old" for node in list(fleet.nodes.values())), "both pools")
    assert fleet.most_out() == 2


def test_a_rack_at_a_time_with_a_cap_in_each(fleet):
    InstantAgents(fleet, names(12), lambda name: {"rack": str(int(name[1:]) % 3)})
    fleet.roll(pool(maxUnavailable=12), motd("new"),
               policy(topology={"key": "rack", "maxDomains": 1, "maxUnavailablePerDomain": "60%"}))
    assert all(len({node.labels["rack"] for node in state.values() if node.slot}) <= 1 for state in fleet.states())
    assert fleet.most_out() == 2
    assert [fleet.nodes[name].labels["rack"] for name in fleet.order()] == list("000011112222")


def test_control_plane_nodes_go_one_at_a_time(fleet):
    InstantAgents(fleet, names(6), lambda name: {"node-role.kubernetes.io/control-plane": ""} if name < "n03" else {})
    fleet.roll(pool(maxUnavailable=6), motd("new"))
    assert fleet.most_out(lambda node: node.name < "n03") == 1 < fleet.most_out()


def test_the_others_wait_for_the_canary_to_soak(fleet):
    InstantAgents(fleet, names(4))
    fleet.roll(pool(maxUnavailable=4), policy(canary={"nodes": 1, "soak": "1s"}), motd("new"))
    canary, *others = fleet.order()

    def time_of(name, key):
        return datetime.datetime.fromisoformat(fleet.nodes[name].json("lastSlot")[key].replace("Z", "+00:00"))
    assert all((time_of(name, "since") - time_of(canary, "time")).total_seconds() >= 1 for name in others)


def test_a_rollback_has_a_canary_but_no_soak(fleet):
    InstantAgents(fleet, names(3))
    good = fleet.roll(pool(maxUnavailable=3), motd("good"))
    fleet.roll(motd("bad"))
    fleet.api.apply(policy(canary={"nodes": 1, "soak": "1h"}))
    fleet.await_quiet()
    fleet.history.clear()
    fleet.ctl("rollback", "worker")
    fleet.await_target(good, timeout=20)
    canary, second, _ = fleet.order()
    steps = [(view.name, bool(view.slot)) for view in fleet.history]
    assert steps.index((canary, False), steps.index((canary, True))) < steps.index((second, True))


def window(hours_from_now):
    start = datetime.datetime.now(zoneinfo.ZoneInfo("Asia/Kathmandu")) + datetime.timedelta(hours=hours_from_now)
    return [{"days": [start.strftime("%a").lower()], "start": start.strftime("%H:%M"), "timeZone": "Asia/Kathmandu",
             "end": (start + datetime.timedelta(hours=2)).strftime("%H:%M")}]


def test_a_window_holds_admission_and_is_checked_again_at_the_drain(fleet):
    InstantAgents(fleet, names(2))
    fleet.add_pod("bare", "n00", owner=None)
    fleet.add_pod("bare-too", "n01", owner=None)
    target = fleet.render(pool(), policy(windows=window(3)), motd("new"))
    fleet.await_condition(*POOL, "Blocked", containing="OutsideWindow")
    assert fleet.order() == []

    fleet.api.apply(policy(windows=window(-1)))
    fleet.await_node("n00", lambda node: node.blockedBy.startswith("DrainBlocked"))
    fleet.api.apply(policy(windows=window(3), drain={"force": True}))
    node = fleet.await_node("n00", lambda node: node.blockedBy.startswith("OutsideWindow"))
    assert not (node.slot or node.unschedulable or node.lastAppliedDrain)
    fleet.api.apply(policy(windows=window(-1), drain={"force": True}))
    fleet.await_target(target)


def test_idle_hosts_go_first_and_a_job_is_waited_for(fleet):
    InstantAgents(fleet, names(4))
    fleet.add_pod("training", "n00", {"job": "training"})
    for number, name in enumerate(["n01", "n01", "n02"]):
        fleet.add_pod(f"web-{number}", name)
    fleet.add_pod("daemon", "n03", owner="DaemonSet")
    target = fleet.render(pool(), policy(waitForPods={"matchLabels": {"job": "training"}}), motd("new"))
    fleet.await_target(target, names(4)[1:])
    fleet.await_quiet()
    assert fleet.order() == ["n03", "n02", "n01"] and "training" in fleet.pods()
    assert not any(fleet.changes("n00", "slot"))
    assert "pod default/training runs here" in fleet.ctl("why", "n00")
    fleet.api.patch("Pod", "training", {"status": {"phase": "Succeeded"}}, subresource="status")
    fleet.await_target(target)


def test_a_new_node_is_configured_outside_the_budget_and_then_loses_its_taint(fleet):
    agents = InstantAgents(fleet, names(1))
    agents.stalled.add("n00")
    target = fleet.render(pool(), motd("new"))
    fleet.await_node("n00", lambda node: node.slot)
    host = fleet.add_host("joined", taints=[{"key": "refit.dev/unconfigured", "effect": "NoSchedule"},
                                            {"key": "other", "effect": "NoSchedule"}])
    node = fleet.await_node("joined", lambda node: node.taints == ["other"])
    assert node.currentConfig == target and host.read("/etc/motd") == "new"


def test_an_invalid_policy_is_refused_or_reported_and_holds_its_nodes(fleet):
    InstantAgents(fleet, names(2), lambda name: {"name": name})
    for spec in [{"maxUnavailable": "ten"}, {"drain": {"timeout": "soon"}},
                 {"nodeSelector": {"matchExpressions": [{"key": "a", "operator": "Is"}]}}]:
        with pytest.raises(ApiError, match="HTTP 422"):
            fleet.api.create(policy(**spec))

    fleet.api.apply(policy("selector", nodeSelector={"matchExpressions": [{"key": "a", "operator": "In"}]}),
                    policy("zone", nodeSelector={"matchLabels": {"name": "n00"}},
                           windows=[{"start": "0:00", "end": "24:00", "timeZone": "Mars/Olympus"}]))
    target = fleet.render(pool(), motd("new"))
    fleet.await_condition("RolloutPolicy", "zone", "Valid", "False", "Mars/Olympus")
    fleet.await_condition("RolloutPolicy", "selector", "Valid", "False", "In needs values")
    assert fleet.order() == []
    fleet.api.delete("RolloutPolicy", "selector")
    fleet.await_target(target, ["n01"])
    fleet.await_condition(*POOL, "Blocked", containing="InvalidPolicy")
    assert fleet.order() == ["n01"]


@pytest.mark.slow
def test_a_bad_config_touches_one_of_twenty_hosts_and_reverting_heals_it(fleet):
    hosts = fleet.add_hosts(20, '--tool=check=! grep -qs bad "$REFIT_ROOT/etc/motd"')
    checked = quiet_policy("/etc/good", health={"timeout": "0", "commands": [["check"]]})
    good = fleet.roll(pool(maxUnavailable=20), checked, machine_config(files={"/etc/good": ""}))
    fleet.render(pool(), machine_config("60-bad", {"/etc/motd": "bad"}))
    fleet.await_condition(*POOL, "NodeDegraded", containing="Unhealthy: the health command check")
    fleet.await_condition(*POOL, "Blocked", containing="TooManyFailures")
    assert sorted(host.reboots() for host in hosts) == [0] * 19 + [2]
    assert all(host.read("/etc/motd") == "stock\n" for host in hosts)
    explanation = fleet.ctl("why", "worker")
    assert "Unhealthy" in explanation and "18 more nodes wait" in explanation

    fleet.api.delete("MachineConfig", "60-bad")
    fleet.await_condition(*POOL, "Updated")
    fleet.await_target(good)
    assert sum(host.reboots() for host in hosts) == 2


def test_max_failed_lets_that_many_fail(fleet):
    fleet.add_hosts(4)
    fleet.render(pool(), policy(maxFailed=2), machine_config(files={"/etc/motd/b": ""}))
    fleet.await_condition(*POOL, "Blocked", containing="TooManyFailures")
    assert len(fleet.order()) == 2


def test_rolling_a_pool_back_lasts_until_its_inputs_change(fleet):
    host = fleet.add_host("host-1")
    first = fleet.roll(pool(), motd("one"))
    assert "no other target" in fleet.ctl("rollback", "worker", status=1)
    fleet.roll(motd("two"))
    fleet.ctl("rollback", "worker")
    fleet.await_target(first)
    fleet.coordinators[0].restart()
    fleet.await_quiet()
    assert (fleet.target(), host.read("/etc/motd")) == (first, "one")
    fleet.roll(motd("three"))
    assert "refit.dev/rollback" not in fleet.api.get(*POOL)["metadata"]["annotations"]


def test_malformed_annotations_from_one_node_do_not_stop_the_others(fleet):
    InstantAgents(fleet, names(2))
    fleet.api.create(objects.node("odd"))
    fleet.annotate("odd", inventory="[" * 100000, progress='{"target": 5, "needs": []}', currentDPUs='{"../x": null}',
                   lastSlot='{"serial": 1e99, "time": "never"}', effect='{"taints": 1}', reason="\x1b[2J" * 10000)
    fleet.await_target(fleet.render(pool(), motd("new")), names(2))
    assert "\x1b" not in fleet.ctl("status")


def test_plan_for_the_cluster_changes_nothing_and_foretells_the_rollout(fleet, tmp_path):
    fleet.add_hosts(5)
    fleet.roll(pool(maxUnavailable=2), quiet_policy("/etc/motd"), motd("one"))
    fleet.add_pod("bare", "host-1", owner=None)
    fleet.add_pod("web", "host-2", {"app": "web"})
    fleet.api.apply(objects.disruption_budget("web", {"app": "web"}, 1))
    save, before = fleet.hosts["host-1"].save, rendered(fleet)

    assert "No node would change" in fleet.ctl("plan", "--cluster", save(motd("one")))
    quiet = json.loads(fleet.ctl("plan", "--cluster", "--json", save(motd("two"))))
    assert quiet["waves"] == 3 and [(node["action"], node["blockers"]) for node in quiet["nodes"]] == [("none", [])] * 5

    output = fleet.ctl("plan", "--cluster",
                       save(machine_config("60-more", {"/etc/x": ""}), policy("p", priority=1, canary={"nodes": 1})))
    assert "pod default/bare (no controller)" in output
    assert "pod default/web (PodDisruptionBudget default/web)" in output
    assert output.count("drain, reboot") == 1 + 5 and "5 nodes would change, in 3 waves" in output
    assert "InvalidConfig" in fleet.ctl("plan", "--cluster", save(machine_config(files={"bad": ""})), status=1)
    assert rendered(fleet) == before


def test_status_watch_shows_progress_and_an_estimate(fleet, tmp_path):
    agents = InstantAgents(fleet, names(3))
    agents.stalled.add("n01")
    with (tmp_path / "screen").open("w") as screen:
        watcher = subprocess.Popen([BUILD / "refitctl", f"--kubeconfig={fleet.plane.kubeconfig}", "status", "--watch"],
                                   stdout=screen)
    try:
        fleet.render(pool(), motd("new"))
        wait_for(lambda: "[########................] 1/3 nodes  about" in (tmp_path / "screen").read_text(), "a bar")
        standings = [node["standing"] for node in json.loads(fleet.ctl("status", "--json"))["nodes"]]
        assert standings == ["Updated", "Updating", "Queued"]
        agents.release()
        wait_for(lambda: "3/3 nodes" in (tmp_path / "screen").read_text(), "the end")
    finally:
        watcher.terminate()
        watcher.wait()


def test_a_pool_lists_the_os_images_that_its_nodes_run(fleet):
    InstantAgents(fleet, names(3))
    fleet.roll(pool(), motd("new", osImageURL="images.example.com/os:1"))
    fleet.annotate("n02", hold="true")
    fleet.await_target(fleet.render(motd("new", osImageURL="images.example.com/os:2")), names(2))
    fleet.await_condition(*POOL, "ImagesInUse", containing="os:1 on 1 node, images.example.com/os:2 on 2 nodes")
