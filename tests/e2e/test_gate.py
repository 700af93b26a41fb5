# SPDX-License-Identifier: Apache-2.0
"""Every way in which a host can be changed passes the same gate, and passes it again before the disruption."""
import contextlib
import json
import signal

import pytest

from lab import objects
from lab.cards import await_cards, image
from lab.instant_agents import InstantAgents
from lab.objects import UPSTREAM, closed_window, dpu_set, flavor, machine_config, motd, policy, pool, quiet_policy
from lab.relay import Relay, Throttle
from lab.support import BUILD, Process, wait_for

POOL = "MachineConfigPool", "worker"
CHECK = '--tool=check=cd "$REFIT_ROOT"; ! grep -qs bad etc/motd || test -e mended'


@contextlib.contextmanager
def closed_gate(fleet, reason, **spec):
    """Keeps host-1 from going, for REASON."""
    if reason == "Paused":
        fleet.ctl("pause", "worker")
    elif reason == "OutsideWindow":
        fleet.api.apply(quiet_policy(**spec, windows=closed_window()))
    else:
        fleet.set_ready("host-2", False)
    fleet.await_quiet()
    yield
    fleet.ctl("resume", "worker")
    fleet.api.apply(quiet_policy(**spec))
    fleet.set_ready("host-2", True)


def await_refusal(fleet, host, reason, text):
    """The gate holds HOST for REASON while its file still has TEXT."""
    wait_for(lambda: host.read("/etc/motd") != text or reason in fleet.ctl("why", host.name), reason)
    assert host.read("/etc/motd") == text


@pytest.mark.sampled
@pytest.mark.parametrize("reason", ["Paused", "OutsideWindow", "BudgetFull"])
def test_a_repair_that_needs_no_drain_waits_at_the_gate(fleet, reason):
    host, _ = fleet.add_hosts(2)
    target = fleet.roll(pool(), quiet_policy(drift="Repair"), motd("wanted"))
    with closed_gate(fleet, reason, drift="Repair"):
        host.write("/etc/motd", "drifted")
        await_refusal(fleet, host, reason, "drifted")
    wait_for(lambda: host.read("/etc/motd") == "wanted", "the repair")
    fleet.await_target(target)
    assert fleet.drains("host-1") == 0


def test_a_repair_that_needs_a_reboot_waits_in_a_paused_pool(fleet):
    host = fleet.add_host("host-1")
    fleet.roll(pool(), policy(drift="Repair"), motd("wanted"))
    fleet.ctl("pause", "worker")
    fleet.await_quiet()
    host.write("/etc/motd", "drifted")
    await_refusal(fleet, host, "Paused", "drifted")
    assert "/etc/motd" in fleet.await_why("host-1", "reboot") and "/etc/motd" in fleet.ctl("status")


def test_a_retry_waits_at_the_gate(fleet):
    host, _ = fleet.add_hosts(2, CHECK)
    health = {"timeout": "0", "commands": [["check"]]}
    target = fleet.render(pool(), quiet_policy(health=health), motd("bad"))
    fleet.await_node("host-1", lambda node: node.state == "Degraded" and not node.slot)
    for each in fleet.hosts.values():
        each.write("/mended", "")
    with closed_gate(fleet, "Paused", health=health):
        fleet.ctl("retry", "host-1")
        await_refusal(fleet, host, "Paused", "stock\n")
    fleet.await_target(target)


def test_a_failure_counts_until_its_retry_has_succeeded(fleet):
    host, _ = fleet.add_hosts(2, CHECK)
    fleet.annotate("host-2", hold="true")
    target = fleet.render(pool(maxUnavailable=2), quiet_policy(health={"timeout": "0", "commands": [["check"]]}),
                          motd("bad"))
    fleet.await_node("host-1", lambda node: node.state == "Degraded" and not node.slot)
    fleet.annotate("host-2", hold=None)
    fleet.cordon("host-1")
    fleet.ctl("retry", "host-1")
    fleet.await_node("host-1", lambda node: node.desiredDrain != node.lastAppliedDrain)
    fleet.await_quiet()
    assert fleet.order() == ["host-1"] and "TooManyFailures" in fleet.ctl("why", "host-2")
    for each in fleet.hosts.values():
        each.write("/mended", "")
    fleet.cordon("host-1", False)
    fleet.await_target(target)


@pytest.mark.sampled
@pytest.mark.parametrize("way", ["undone by hand", "no longer wanted"])
def test_a_repair_that_waits_can_be_called_off(fleet, way):
    host = fleet.add_host("host-1")
    fleet.roll(pool(), policy(drift="Repair"), motd("wanted"))
    fleet.ctl("pause", "worker")
    fleet.await_quiet()
    host.write("/etc/motd", "drifted")
    fleet.await_node("host-1", lambda node: node.desiredDrain.startswith("drain-"))
    if way == "undone by hand":
        host.write("/etc/motd", "wanted")
    else:
        fleet.api.apply(policy(drift="Report"))
    fleet.await_node("host-1", lambda node: node.desiredDrain.startswith("uncordon-"), timeout=30)
    fleet.ctl("resume", "worker")
    fleet.await_quiet()
    assert (fleet.drains("host-1"), host.reboots()) == (1, 1)


def test_an_answer_for_files_does_not_stand_for_a_card_that_has_drifted_since(fleet):
    host = fleet.add_host("host-1", cards=[{}], tools=True)
    settings = flavor(nvconfig=[{"device": "*", "parameters": ["NUM_OF_VFS=8"]}])
    target = fleet.render(pool(), quiet_policy(drift="Repair"), motd("wanted"), image(fleet), settings, dpu_set())
    await_cards(fleet)
    fleet.await_target(target)
    fleet.ctl("pause", "worker")
    fleet.await_quiet()
    host.write("/etc/motd", "drifted")
    fleet.await_node("host-1", lambda node: node.desiredDrain.startswith("drain-"))
    host.agent.stop()
    fleet.ctl("pause", "cards")
    fleet.ctl("resume", "worker")
    fleet.await_node("host-1", lambda node: node.lastAppliedDrain == node.desiredDrain)
    card = host.cards[0]
    card.set(next={**card["next"], "NUM_OF_VFS": "2"})
    card.reset("firmware")
    host.agent.start()
    wait_for(lambda: card["next"]["NUM_OF_VFS"] != "2" or "is paused" in fleet.ctl("why", "host-1"), "a new request")
    assert card["next"]["NUM_OF_VFS"] == "2"


def test_a_paused_pool_holds_files_that_drift_while_the_repair_of_a_card_waits(fleet):
    host = fleet.add_host("host-1", cards=[{}], tools=True)
    settings = flavor(nvconfig=[{"device": "*", "parameters": ["NUM_OF_VFS=8"]}])
    target = fleet.render(pool(), quiet_policy(drift="Repair"), motd("wanted"), image(fleet), settings, dpu_set())
    await_cards(fleet)
    fleet.await_target(target)
    fleet.ctl("pause", "worker")
    fleet.ctl("pause", "cards")
    card = host.cards[0]
    card.set(next={**card["next"], "NUM_OF_VFS": "2"})
    card.reset("firmware")
    host.agent.restart()
    fleet.await_why("host-1", "cards is paused")
    host.agent.stop()
    fleet.ctl("resume", "cards")
    fleet.await_node("host-1", lambda node: node.lastAppliedDrain == node.desiredDrain)
    host.write("/etc/motd", "drifted")
    host.agent.start()
    await_refusal(fleet, host, "pool worker is paused", "drifted")
    fleet.ctl("resume", "worker")
    wait_for(lambda: host.read("/etc/motd") == "wanted" and card["next"]["NUM_OF_VFS"] == "8", "the repair")


def test_a_host_that_has_served_is_not_new_when_it_registers_again_with_the_taint(fleet):
    host = fleet.add_host("host-1")
    fleet.roll(pool(), quiet_policy(), motd("one"))
    target = fleet.render(quiet_policy(windows=closed_window()), motd("two"))
    fleet.api.delete("Node", "host-1")
    wait_for(lambda: "host-1" not in fleet.nodes, "the deletion")
    fleet.api.create(objects.node("host-1", taints=[{"key": "refit.dev/unconfigured", "effect": "NoSchedule"}]))
    await_refusal(fleet, host, "OutsideWindow", "one")
    fleet.api.apply(quiet_policy())
    assert fleet.await_node("host-1", lambda node: not node.taints).currentConfig == target


def test_a_host_follows_a_restored_node_only_through_the_gate(fleet):
    host, _ = fleet.add_hosts(2)
    fleet.roll(pool(), quiet_policy(), motd("one"))
    earlier = fleet.nodes["host-1"].annotations
    target = fleet.roll(pool(), quiet_policy(), motd("two"))
    with closed_gate(fleet, "Paused"):
        gone = dict.fromkeys(fleet.nodes["host-1"].annotations)
        fleet.api.patch("Node", "host-1", {"metadata": {"annotations": {**gone, **earlier}}})
        fleet.await_node("host-1", lambda node: node.desiredDrain or host.read("/etc/motd") != "two")
        await_refusal(fleet, host, "Paused", "two")
    fleet.await_target(target)
    assert host.read("/etc/motd") == "two"


def test_a_node_that_registers_again_is_still_behind_the_gate(fleet):
    host = fleet.add_host("host-1")
    target = fleet.roll(pool(), quiet_policy(drift="Repair"), motd("wanted"))
    fleet.ctl("pause", "worker")
    fleet.api.delete("Node", "host-1")
    wait_for(lambda: "host-1" not in fleet.nodes, "the deletion")
    fleet.api.create(objects.node("host-1"))
    host.agent.restart()
    fleet.await_target(target)
    host.write("/etc/motd", "drifted")
    await_refusal(fleet, host, "Paused", "drifted")


def test_a_dpu_set_that_meets_slot_holders_keeps_its_budget_and_shares_their_drains(fleet):
    hosts = fleet.add_hosts(3, cards=[{"install_time": 1}])
    for host in hosts:
        fleet.add_pod(host.name, host.name, owner=None)
    target = fleet.render(pool(maxUnavailable=3), motd("new"))
    for host in hosts:
        fleet.await_node(host.name, lambda node: "DrainBlocked" in node.blockedBy)
    fleet.api.apply(image(fleet), flavor(), dpu_set(budget=1))
    wait_for(lambda: any(node.desiredDPUs for node in list(fleet.nodes.values())), "the cards' target")
    fleet.api.apply(policy(drain={"force": True}))
    await_cards(fleet)
    fleet.await_target(target)
    assert fleet.most_out(lambda node: node.desiredDPUs) == 1 and [host.reboots() for host in hosts] == [1] * 3


def test_an_agent_that_was_away_does_not_use_its_slot_after_a_pause(fleet):
    host, _ = fleet.add_hosts(2)
    host.agent.stop()
    target = fleet.render(pool(), quiet_policy(), motd("new"))
    fleet.await_node("host-1", lambda node: node.slot)
    with closed_gate(fleet, "Paused"):
        # A pause holds from when the coordinator has seen it.
        fleet.await_node("host-1", lambda node: not node.slot)
        host.agent.start()
        await_refusal(fleet, host, "Paused", "stock\n")
    fleet.await_target(target)


@pytest.mark.sampled
@pytest.mark.parametrize("event", ["Paused", "BudgetFull", "revert"])
def test_an_answer_that_the_agent_has_not_used_is_taken_back(fleet, event):
    host = fleet.add_host("host-1")
    first = fleet.roll(pool(), motd("one"))
    fleet.api.create(objects.node("host-2"))
    fleet.add_pod("slow", "host-1", grace=300)
    target = fleet.render(motd("two"))
    fleet.await_node("host-1", lambda node: node.unschedulable)
    host.agent.child.send_signal(signal.SIGSTOP)
    fleet.api.delete("Pod", "slow")
    fleet.await_node("host-1", lambda node: node.lastAppliedDrain == node.desiredDrain)
    if event == "revert":
        fleet.render(motd("one"))
        fleet.await_quiet()
        host.agent.child.send_signal(signal.SIGCONT)
        fleet.await_target(first, ["host-1"])
        assert host.reboots() == 1
        return
    with closed_gate(fleet, event):
        host.agent.child.send_signal(signal.SIGCONT)
        fleet.await_node("host-1", lambda node: not node.unschedulable)
        await_refusal(fleet, host, event, "one")
    fleet.await_target(target, ["host-1"])
    assert host.reboots() == 2


def test_a_config_that_came_from_another_controller_is_repaired_only_through_the_gate(foreign_fleet):
    fleet = foreign_fleet
    host = fleet.add_host("host-1")
    fleet.api.apply(quiet_policy(drift="Repair"), motd("wanted"))
    fleet.annotate("host-1", desiredConfig="50-test")
    fleet.await_target("50-test")
    fleet.api.apply(pool(paused=True))
    fleet.start_coordinator()
    fleet.await_quiet()
    host.write("/etc/motd", "drifted")
    wait_for(lambda: fleet.nodes["host-1"].desiredDrain or host.read("/etc/motd") != "drifted", "a request")
    await_refusal(fleet, host, "Paused", "drifted")


@pytest.mark.sampled
@pytest.mark.parametrize("reason", ["Paused", "OutsideWindow"])
def test_a_target_that_failed_under_another_controller_is_retried_only_through_the_gate(foreign_fleet, reason):
    fleet = foreign_fleet
    host = fleet.add_host("host-1", CHECK)
    health = {"timeout": "0", "commands": [["check"]]}
    fleet.api.apply(quiet_policy(health=health, windows=closed_window()), motd("bad"))
    fleet.annotate("host-1", desiredConfig="50-test")
    fleet.await_node("host-1", lambda node: node.state == "Degraded")
    fleet.api.apply(pool(paused=reason == "Paused"))
    fleet.start_coordinator()
    fleet.await_quiet()
    host.write("/mended", "")
    fleet.ctl("retry", "host-1")
    wait_for(lambda: fleet.nodes["host-1"].desiredDrain or host.read("/etc/motd") != "stock\n", "a request")
    await_refusal(fleet, host, reason, "stock\n")


def test_a_new_target_for_slot_holders_has_its_own_canary(fleet):
    names = ["n0", "n1", "n2"]
    InstantAgents(fleet, names)
    for name in names:
        fleet.add_pod(name, name, owner=None)
    fleet.render(pool(maxUnavailable=3), motd("one"))
    for name in names:
        fleet.await_node(name, lambda node: "DrainBlocked" in node.blockedBy)
    target = fleet.render(policy(canary={"nodes": 1}), motd("two"))
    wait_for(lambda: any(node.desiredConfig == target for node in list(fleet.nodes.values())), "the canary")
    fleet.await_quiet()
    assert sum(node.desiredConfig == target for node in fleet.nodes.values()) == 1
    fleet.api.apply(policy(canary={"nodes": 1}, drain={"force": True}))
    fleet.await_target(target)


def test_a_canary_that_goes_down_in_its_soak_is_named(fleet):
    InstantAgents(fleet, ["n0", "n1"])
    fleet.await_target(fleet.render(pool(maxUnavailable=2), policy(canary={"soak": "1h"}), motd("new")), ["n0"])
    fleet.set_ready("n0", False)
    fleet.await_condition(*POOL, "Blocked", containing="n0, a canary of")


def test_a_slot_holder_is_not_drained_once_others_have_gone_down(fleet):
    host, _ = fleet.add_hosts(2)
    host.agent.stop()
    fleet.add_pod("web", "host-2")
    target = fleet.render(pool(), motd("new"))
    fleet.await_node("host-1", lambda node: node.slot)
    fleet.hosts["host-2"].agent.stop()
    fleet.set_ready("host-2", False)
    host.agent.start()
    node = fleet.await_node("host-1", lambda node: node.blockedBy or node.unschedulable)
    assert node.blockedBy.startswith("BudgetFull") and not node.slot and fleet.drains("host-1") == 0
    fleet.set_ready("host-2", True)
    fleet.hosts["host-2"].agent.start()
    fleet.await_target(target)


def test_nothing_is_decided_until_every_watch_is_back(bare_fleet):
    fleet, plane = bare_fleet, bare_fleet.plane
    relay = Relay(plane.address, plane.port)
    fleet.closers.append(relay.stop)
    kubeconfig = plane.write_kubeconfig("relayed", {"token": plane.coordinator_token}, server=relay.url)
    coordinator = Process([BUILD / "refit-coordinator", "--settle=100ms", f"--kubeconfig={kubeconfig}"],
                          fleet.directory / "coordinator.log")
    fleet.coordinators.append(coordinator)
    fleet.api.apply(pool(), motd("new"))
    fleet.await_condition(*POOL, "Updated")

    role = "/apis/rbac.authorization.k8s.io/v1/clusterroles/refit-coordinator"
    rules = fleet.api.request("GET", role)["rules"]
    try:
        fewer = [rule for rule in rules if rule["resources"] != ["machineconfigpools"]]
        fleet.api.request("PATCH", role, {"rules": fewer})
        relay.cut()
        fleet.ctl("pause", "worker")
        InstantAgents(fleet, ["n0"])
        mark = plane.audit_mark()
        relay.refusing = False

        def count(resource):
            return sum(each["objectRef"]["resource"] == resource for each in plane.requests_since(mark, "coordinator"))
        wait_for(lambda: count("nodes"), "the list of nodes")
        refused = count("machineconfigpools")
        wait_for(lambda: count("machineconfigpools") > refused + 1, "more tries for the pools")
    finally:
        fleet.api.request("PATCH", role, {"rules": rules})
    fleet.await_condition(*POOL, "Blocked", containing="Paused")
    assert fleet.order() == []


def test_nothing_is_decided_while_a_watch_is_being_refused(bare_fleet):
    fleet, plane = bare_fleet, bare_fleet.plane
    throttle = Throttle(plane)
    fleet.closers.append(throttle.stop)
    kubeconfig = plane.write_kubeconfig("throttled", {"token": plane.coordinator_token}, server=throttle.origin)
    fleet.coordinators.append(Process([BUILD / "refit-coordinator", "--settle=100ms", f"--kubeconfig={kubeconfig}"],
                                      fleet.directory / "coordinator.log"))
    fleet.api.apply(pool(), motd("new"))
    fleet.await_condition(*POOL, "Updated")

    throttle.refuse("machineconfigpools")
    wait_for(lambda: throttle.refusals, "a refusal")
    fleet.ctl("pause", "worker")
    InstantAgents(fleet, ["n0"])
    refusals = throttle.refusals
    wait_for(lambda: throttle.refusals > refusals + 1, "more refusals")
    throttle.refused.clear()
    fleet.await_condition(*POOL, "Blocked", containing="Paused")
    assert fleet.order() == []


def report_boot(fleet, name, boot):
    fleet.api.patch("Node", name, {"status": {"nodeInfo": {"bootID": boot}}}, subresource="status")


def test_a_ready_from_before_the_reboot_frees_no_slot(fleet):
    first, _ = fleet.add_hosts(2)
    report_boot(fleet, "host-1", "an earlier boot")
    target = fleet.render(pool(), motd("new"))
    fleet.await_node("host-1", lambda node: node.currentConfig == target)
    fleet.await_quiet()
    assert fleet.order() == ["host-1"] and "NotReady" in fleet.ctl("why", "host-1")
    report_boot(fleet, "host-1", first.read("/proc/sys/kernel/random/boot_id").strip())
    fleet.await_target(target)


def test_an_agent_that_publishes_no_boot_id_is_believed_that_it_reboots(fleet):
    agents = InstantAgents(fleet, ["n0", "n1"])
    agents.stalled.add("n0")
    report_boot(fleet, "n0", "first")
    target = fleet.render(pool(), motd("new"))
    fleet.await_node("n0", lambda node: node.lastAppliedDrain)
    for action in "Rebooting", "":
        fleet.api.patch("Node", "n0", {"metadata": {"annotations": {UPSTREAM + "post-config-action": action}}})
        fleet.await_quiet()
    agents.release()
    fleet.await_node("n0", lambda node: node.currentConfig == target)
    fleet.await_quiet()
    assert fleet.order() == ["n0"]
    report_boot(fleet, "n0", "second")
    fleet.await_target(target)


def test_a_node_that_stays_not_ready_after_its_update_counts_as_failed_and_takes_the_revert(fleet):
    agents = InstantAgents(fleet, ["n0", "n1", "n2"])
    good = fleet.roll(pool(maxUnavailable=2), policy(health={"timeout": "0"}), motd("good"))
    for name in "n1", "n2":
        fleet.annotate(name, hold="true")
    agents.stalled.add("n0")
    bad = fleet.render(motd("bad"))
    fleet.await_node("n0", lambda node: node.lastAppliedDrain == f"drain-{bad}")
    fleet.set_ready("n0", False)
    agents.release()
    fleet.await_node("n0", lambda node: node.state == "Done")
    fleet.await_quiet()
    fleet.annotate("n1", hold=None)
    assert "TooManyFailures" in fleet.ctl("why", "n1")
    fleet.await_condition(*POOL, "Degraded", containing="n0: Unhealthy")

    fleet.render(motd("good"))
    fleet.await_target(good)
    assert bad not in fleet.changes("n1", "desiredConfig")


def test_workers_that_are_down_need_no_room_and_go_one_at_a_time(fleet):
    names = ["n0", "n1", "n2", "n3"]
    InstantAgents(fleet, names, lambda name: {"node-role.kubernetes.io/etcd": ""} if name == "n3" else {})
    for name in names[1:]:
        fleet.set_ready(name, False)
    target = fleet.render(pool(), motd("mends the kubelet"))
    fleet.await_target(target, ["n1", "n2"], timeout=20)
    fleet.await_quiet()
    assert fleet.order() == ["n1", "n2"] and fleet.most_out() == 1


@pytest.mark.parametrize("role", ["etcd", "arbiter"])
def test_nodes_with_only_a_quorum_role_go_one_at_a_time(fleet, role):
    InstantAgents(fleet, ["n0", "n1", "n2"], lambda name: {f"node-role.kubernetes.io/{role}": "true"})
    fleet.roll(pool(maxUnavailable=3), motd("new"))
    assert fleet.most_out() == 1


def test_a_limit_that_is_none_holds_the_nodes_unless_its_policy_does_something_else(fleet):
    InstantAgents(fleet, ["n0"])
    zero = {"start": "01:00", "end": "01:00"}
    target = fleet.render(pool(), policy(waitForPods={}), motd("new"))
    for spec, cause in (({"waitForPods": {}}, "protects no pod"), ({"windows": []}, "at any time"),
                        ({"waitForPods": {"matchLabels": {}}}, "protects no pod"),
                        ({"windows": [zero]}, "at any time")):
        fleet.api.apply(policy(**spec))
        assert "InvalidPolicy" in fleet.await_why("n0", cause)
    assert fleet.order() == []
    fleet.api.apply(policy(waitForPods={}, windows=[], maxFailed=2))
    fleet.await_target(target)
    fleet.await_condition("RolloutPolicy", "default", "FieldsIgnored", containing="protects no pod")
    for window in {**zero, "days": ["sat"]}, {"start": "21:00", "end": "05:00", "days": []}:
        fleet.api.apply(policy(windows=[window]))
        assert ("every day" in (text := fleet.ctl("why", "n0"))) != bool(window["days"])
        fleet.await_condition("RolloutPolicy", "default", "Valid")
        assert "any time" not in text


def test_an_agent_passes_over_what_is_the_coordinators_alone(foreign_fleet):
    """The time zone stands for any value that only a newer coordinator understands."""
    host = foreign_fleet.add_host("host-1")
    foreign_fleet.api.apply(quiet_policy(windows=[{"start": "0:00", "end": "24:00", "timeZone": "Mars/Olympus"}]),
                            motd("new"))
    foreign_fleet.annotate("host-1", desiredConfig="50-test")
    foreign_fleet.await_node("host-1", lambda node: node.reason or node.currentConfig == "50-test")
    assert host.read("/etc/motd") == "new"


def test_an_agent_of_the_first_release_waits_for_a_policy_that_it_can_read(fleet):
    agents = InstantAgents(fleet, ["n0"])
    del agents.apis["n0"]
    fleet.annotate("n0", progress=json.dumps({"target": "old", "phase": "Done"}))
    target = fleet.render(pool(), policy(updateCordoned=False), machine_config())
    fleet.await_condition(*POOL, "Blocked", containing="AgentTooOld: its agent does not know the field updateCordoned")
    assert fleet.order() == []
    fleet.api.apply(policy(maxFailed=2))
    fleet.await_node("n0", lambda node: node.slot and node.annotations[UPSTREAM + "desiredConfig"] == target)
