# SPDX-License-Identifier: Apache-2.0
"""Reboots that a person or a file asks for."""
import json
import time

import pytest

from lab.cards import await_cards, image, pushes
from lab.container import start_node
from lab.jobs import JobRunner, hook
from lab.objects import closed_window, WORKER, dpu_set, flavor, motd, policy, pool, quiet_policy
from lab.requests import await_rest, events
from lab.support import FIRST_AGENT, wait_for

FILE = "/run/reboot-required"


def last_boot(host):
    return host.reboot_log.read_text().split()[-1]


def await_reboots(fleet, host, count):
    wait_for(lambda: host.reboots() >= count, f"reboot {count} of {host.name}")
    fleet.await_node(host.name, lambda node: node.json("progress").get("bootID") == last_boot(host))
    await_rest(fleet, host.name)
    assert host.reboots() == count


def ask(fleet, *names):
    seen = len(fleet.history)
    said = fleet.ctl("reboot", *names)
    for name in names:
        wait_for(lambda: any(view.name == name and view.reboot for view in fleet.history[seen:]), "the request")
    return said


def test_nodes_in_no_pool_are_drained_and_rebooted_once_each_and_in_turn(fleet):
    hosts = fleet.add_hosts(2, "--tool=sh=exec /bin/sh")
    jobs = JobRunner(fleet)
    note = {"name": "note", "command": ["sh", "-c", 'echo $REFIT_HOOK >>"$REFIT_ROOT/../hooks"']}
    fleet.api.apply(policy(hooks={"beforeDrain": [hook("tell")], "afterApply": [note]}))
    fleet.add_pod("web", "host-1")
    fleet.await_quiet()

    assert "no node host-9; nothing was changed" in fleet.ctl("reboot", "host-1", "host-9", status=1)
    assert "no node matches a=b" in fleet.ctl("reboot", "-l", "a=b", status=1)
    assert "is empty" in fleet.ctl("reboot", "-l", "", status=1)
    assert "KEY=VALUE" in fleet.ctl("reboot", "-l", "a b", status=1)
    assert "Name nodes" in fleet.ctl("reboot", status=2)
    assert "no reboot is requested" in fleet.ctl("reboot", "--cancel", "host-1")

    assert fleet.ctl("reboot", "-l", WORKER) == "host-1: reboot requested.\nhost-2: reboot requested.\n"
    for host in hosts:
        await_reboots(fleet, host, 1)
        assert fleet.drains(host.name) == 1 and (host.directory / "hooks").read_text() == "afterApply\n"
    assert fleet.most_out() == 1 and "web" not in fleet.pods()
    assert sorted(jobs.order()) == ["tell host-1", "tell host-2"]
    assert json.loads(hosts[0].ctl("history", "--json").stdout)[-1]["requestedBy"] == "admin"
    wait_for(lambda: events(fleet, "RebootDone") == ["Rebooted, as requested by admin"] * 2, "the Events")


@pytest.mark.slow
def test_the_same_annotation_can_be_set_again_and_again(fleet):
    host = fleet.add_host("host-1")
    for count in range(1, 7):
        fleet.plane.kubectl("annotate", "node", "host-1", "refit.dev/reboot=true")
        await_reboots(fleet, host, count)
    assert host.journal()["history"][-1]["requestedBy"] == "kubectl-annotate"


def test_a_request_waits_at_the_gate_where_it_can_be_withdrawn_or_met_by_another_reboot(fleet):
    withdrawn, met, late = fleet.add_hosts(3)
    fleet.api.apply(policy(windows=closed_window()))
    fleet.await_quiet()
    late.agent.stop()
    late.reboot()
    ask(fleet, "host-1", "host-2", "host-3")
    late.agent.start()
    assert "reboot requested by admin" in fleet.await_why("host-1", "OutsideWindow")
    before = fleet.nodes["host-1"].rebootRequest
    assert "admin has asked for a reboot already; nothing was changed" in fleet.ctl("reboot", "host-1")
    assert fleet.api.get("Node", "host-1")["metadata"]["annotations"]["refit.dev/rebootRequest"] == before
    assert "withdrawn" in fleet.ctl("reboot", "--cancel", "host-1")

    met.agent.stop()
    met.reboot()
    met.agent.start()
    await_reboots(fleet, met, 1)
    fleet.await_node("host-3", lambda node: node.json("rebootRequest").get("boot") == last_boot(late))
    fleet.api.apply(policy())
    await_reboots(fleet, late, 2)
    assert fleet.order() == ["host-3"] and (withdrawn.reboots(), met.reboots()) == (0, 1)


def test_a_request_that_is_withdrawn_in_its_drain_gives_the_node_back(fleet):
    host, _ = fleet.add_hosts(2)
    fleet.add_pod("bare", "host-1", owner=None)
    ask(fleet, "host-1")
    fleet.await_node("host-1", lambda node: "DrainBlocked" in node.blockedBy)
    fleet.annotate("host-1", reboot=None)
    await_rest(fleet, "host-1")
    assert host.reboots() == 0


@pytest.mark.sampled
@pytest.mark.parametrize("first", ["reboot", "config"])
def test_a_request_and_a_config_that_meet_in_a_drain_share_it(fleet, first):
    host = fleet.add_host("host-1")
    fleet.add_host("other", labels={WORKER: None})
    before = fleet.render(pool(), quiet_policy(), motd("old"))
    fleet.await_target(before, ["host-1"])
    fleet.api.apply(policy(disruption={"files": [{"path": "/etc/motd", "actions": [{"type": "Drain"}]}]}))
    fleet.add_pod("bare", "host-1", owner=None)
    for step in (first, "config" if first == "reboot" else "reboot"):
        if step == "reboot":
            ask(fleet, "host-1")
            fleet.await_node("host-1", lambda node: node.desiredReboot and "DrainBlocked" in node.blockedBy)
        else:
            target = fleet.render(motd("new"))
            fleet.await_node("host-1", lambda node: node.json("progress").get("target") == target
                             and "DrainBlocked" in node.blockedBy)
    fleet.api.delete("Pod", "bare")
    await_reboots(fleet, host, 1)
    assert host.read("/etc/motd") == "new" and fleet.drains("host-1") == 1


def test_a_config_keeps_the_drain_that_it_shared_with_a_cancelled_request(fleet):
    host = fleet.add_host("host-1")
    fleet.add_host("other", labels={WORKER: None})
    fleet.add_pod("bare", "host-1", owner=None)
    fleet.api.apply(policy(windows=closed_window()))
    fleet.await_quiet()
    ask(fleet, "host-1")
    target = fleet.render(pool(), motd("new"))
    fleet.api.apply(policy(disruption={"files": [{"path": "/etc/motd", "actions": [{"type": "Drain"}]}]}))
    first = fleet.await_node("host-1", lambda node: node.desiredReboot and "DrainBlocked" in node.blockedBy)
    fleet.ctl("reboot", "--cancel", "host-1")
    fleet.await_node("host-1", lambda node: node.desiredDrain.startswith("drain")
                     and node.desiredDrain != first.desiredDrain and "DrainBlocked" in node.blockedBy)
    fleet.api.delete("Pod", "bare")
    fleet.await_target(target, ["host-1"])
    assert (host.read("/etc/motd"), host.reboots(), fleet.drains("host-1")) == ("new", 0, 1)


def test_a_request_a_config_and_a_card_cost_one_drain_and_one_reboot(fleet):
    host = fleet.add_host("host-1", cards=[{}])
    fleet.ctl("pause", "host-1")
    target = fleet.render(pool(), motd("new"), image(fleet), flavor(), dpu_set())
    ask(fleet, "host-1")
    fleet.ctl("resume", "host-1")
    await_cards(fleet)
    fleet.await_target(target)
    await_reboots(fleet, host, 1)
    assert fleet.drains("host-1") == 1 and pushes(host) == [1]


def test_a_host_that_is_unwell_after_its_reboot_stays_out_and_stops_the_others(fleet):
    check = '--tool=check=cd "$REFIT_ROOT"; ! test -s ../reboots || test -e mended'
    first, second = fleet.add_hosts(2, check)
    second.write("/mended", "")
    fleet.roll(pool(maxUnavailable=2), quiet_policy(health={"timeout": "1s", "commands": [["check"]]}), motd("new"))
    ask(fleet, "host-1")
    fleet.await_node("host-1", lambda node: node.json("progress").get("phase") == "Failed")
    ask(fleet, "host-2")
    assert "a requested reboot failed on host-1" in fleet.await_why("host-2", "TooManyFailures")
    assert fleet.nodes["host-1"].unschedulable and (first.reboots(), second.reboots()) == (1, 0)
    first.write("/mended", "")
    fleet.ctl("retry", "host-1")
    await_reboots(fleet, first, 2)
    await_reboots(fleet, second, 1)


def test_a_file_asks_for_a_reboot_and_one_that_stays_causes_no_loop(fleet):
    host = fleet.add_host("host-1")
    fleet.api.apply(policy(reboot={"whenFileExists": FILE}))
    fleet.await_node("host-1", lambda node: node.rebootFile == FILE)
    for count in (1, 2):
        host.path(FILE).unlink(missing_ok=True)
        host.write(FILE, "*** System restart required ***\n")
        await_reboots(fleet, host, count)
        assert FILE in fleet.await_why("host-1", "RebootFileStays")
        host.agent.restart()
        fleet.await_quiet()
    assert host.reboots() == fleet.drains("host-1") == 2 and not fleet.nodes["host-1"].slot
    assert host.journal()["history"][-1]["requestedBy"] == f"the file {FILE}"
    for reason in ("RebootRequested", "RebootDone", "RebootFileStays"):
        wait_for(lambda: any(FILE in message for message in events(fleet, reason)), f"the Event {reason}")
    host.path(FILE).unlink()
    fleet.await_node("host-1", lambda node: "rebootFile" not in node.json("progress"))


@pytest.mark.slow
def test_a_file_that_is_made_anew_in_every_boot_causes_no_loop(fleet):
    host = fleet.add_host("host-1")
    fleet.api.apply(policy(reboot={"whenFileExists": FILE}))
    fleet.await_node("host-1", lambda node: node.rebootFile == FILE)
    for count in range(1, 5):
        host.write(FILE, "")
        await_reboots(fleet, host, count)
        host.path(FILE).unlink()
        fleet.await_node("host-1", lambda node: "rebootFile" not in node.json("progress"))
    host.write(FILE, "")
    assert FILE in fleet.await_why("host-1", "RebootFileStays") and host.reboots() == 4
    ask(fleet, "host-1")
    await_reboots(fleet, host, 5)


@pytest.mark.slow
def test_a_requested_reboot_leaves_drift_alone(fleet):
    host = fleet.add_host("host-1")
    fleet.roll(pool(), quiet_policy(), motd("new"))
    host.write("/etc/motd", "by hand")
    fleet.await_node("host-1", lambda node: node.state == "Degraded")
    ask(fleet, "host-1")
    wait_for(host.reboots, "the reboot")
    fleet.await_node("host-1", lambda node: node.json("progress").get("bootID") == last_boot(host)
                     and not (node.reboot or node.desiredReboot or node.slot or node.unschedulable))
    assert (host.read("/etc/motd"), host.reboots()) == ("by hand", 1)


@pytest.mark.slow
def test_an_old_agents_request_waits_and_holds_up_no_config(fleet):
    old = fleet.add_host("old", prepare=lambda host: setattr(host, "agent_program", FIRST_AGENT))
    assert "AgentTooOld" in ask(fleet, "old")
    fleet.roll(pool(), quiet_policy(), motd("new"))
    assert "reboot requested by admin" in fleet.await_why("old", "AgentTooOld") and old.reboots() == 0


@pytest.mark.slow
def test_under_systemd_a_file_in_run_and_a_request_each_get_one_real_reboot(fleet):
    host = start_node(fleet)
    fleet.api.apply(policy(reboot={"whenFileExists": "/var/run/reboot-required"}))
    fleet.await_node("host-1", lambda node: node.rebootFile)
    for boot, start in enumerate([lambda: host.shell("touch /run/reboot-required"), lambda: ask(fleet, "host-1")], 2):
        start()
        host.await_boot(boot)
        await_rest(fleet)
        assert "rebootFile" not in fleet.nodes["host-1"].json("progress")

    fleet.api.apply(policy(windows=closed_window()))
    fleet.await_quiet()
    ask(fleet, "host-1")
    fleet.await_why("host-1", "OutsideWindow")
    host.shell("systemctl reboot", check=False)
    host.await_boot(4)
    await_rest(fleet)
    assert host.boots == 4 and fleet.drains("host-1") == 2


def test_a_reboot_while_no_coordinator_runs_meets_a_request(fleet):
    host = fleet.add_host("host-1")
    fleet.coordinators[-1].stop()
    fleet.annotate("host-1", reboot="alice")
    # The API server notes the time of that in whole seconds.
    asked = time.time()
    wait_for(lambda: time.time() > asked + 1.1)
    host.reboot()
    host.agent.restart()
    fleet.await_node("host-1", lambda node: node.json("progress").get("bootID") == last_boot(host))
    fleet.start_coordinator()
    await_reboots(fleet, host, 1)
    assert fleet.order() == []
