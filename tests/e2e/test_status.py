# SPDX-License-Identifier: Apache-2.0
"""refitctl status and why, as they answer from what the coordinator publishes."""
import json
import signal

import pytest

from lab import objects
from lab.accounts import account, refitctl
from lab.objects import UPSTREAM, machine_config, motd, pool
from lab.relay import Relay
from lab.support import BUILD, Process, in_parallel, wait_for


def idle_node(name, config="old", labels=None, state="Done", reason="", **notes):
    node = objects.node(name, labels)
    node["metadata"]["annotations"] = {
        UPSTREAM + "currentConfig": "old" if reason else config, UPSTREAM + "desiredConfig": config,
        UPSTREAM + "state": state, UPSTREAM + "reason": reason, **{f"refit.dev/{k}": v for k, v in notes.items()}}
    return node


def without_age(text):
    """Any of the failed nodes can be the one that a waiting node's message names."""
    answer = json.loads(text)
    return {**answer, "coordinator": None, "nodes": [
        {**node, "message": None} if node.get("code") == "TooManyFailures" else node for node in answer["nodes"]]}


@pytest.mark.parametrize("size", [40, pytest.param(300, marks=pytest.mark.slow)])
def test_a_fleet_with_many_troubles_fits_one_screen_and_reads_the_same_from_the_nodes(fleet, size):
    target = fleet.render(pool(), motd("new"), *(each for number in range(12) for each in (
        pool(f"extra-{number}"), machine_config(f"60-{number}", role=f"extra-{number}"))))
    codes = ["Unhealthy"] * 3 + ["DiskFull", "PathConflict", "IoError", "Busy", "UnknownUnit", "UnsafePath"]
    nodes = [idle_node(f"bad-{number}", target, state="Degraded", reason=f"{code}: trouble {number} " + "x" * 500)
             for number, code in enumerate(codes)]
    nodes += [idle_node(f"held-{number}", hold="true") for number in range(2)]
    nodes += [idle_node(f"late-{number}", labels={"zone": "a"}) for number in range(5)]
    nodes += [idle_node(f"well-{number}", target) for number in range(size - len(nodes))]
    for node in nodes[:len(codes)]:
        fleet.api.create(node)
    in_parallel(fleet.api.create, nodes[len(codes):])

    screen = fleet.await_output(f"{size} nodes: {size - 16} updated, 7 blocked, 9 failed.\nAs of", "status")
    assert len(screen.splitlines()) < 24 and max(map(len, screen.splitlines())) <= 160 and "well-" not in screen
    rows = [line.split(maxsplit=3) for line in screen.splitlines()]
    assert ["Failed", "Unhealthy", "3", "bad-0, bad-1, bad-2"] in rows and "bad-0: trouble 0" in screen
    assert ["Blocked", "TooManyFailures", "5", "late-0, late-1, late-2 and 2 more"] in rows
    assert "pool/worker" in screen and "more pools and DPUSets, of which 0 are not updated" in screen

    for words in ["status"], ["why", "held-1"], ["why", "worker"]:
        wait_for(lambda: without_age(fleet.ctl(*words, "--json", published=True)) ==
                 without_age(fleet.ctl(*words, "--json")), f"{words} to agree", interval=0.2)
    assert "refitctl resume held-1" in fleet.ctl("why", "held-1", published=True)
    assert fleet.ctl("status", "--all", published=True).count("\nwell-") == size - 16
    assert fleet.ctl("status", "-l", "zone=a", published=True).startswith("5 nodes: 5 blocked.")
    only = fleet.ctl("status", "extra-3", published=True)
    assert only.startswith("0 nodes.") and "pool/extra-3" in only and "pool/worker" not in only
    assert "there is no node, pool" in fleet.ctl("status", "wroker", status=1)
    assert "HTTP 400" in fleet.ctl("status", "-l", "a in", status=1, published=True)


def test_nodes_that_are_listed_as_protobuf_read_the_same_as_those_that_the_coordinator_watches(fleet):
    target = fleet.render(pool(maxUnavailable=10), objects.host_config({"path": "/etc/ip", "template": "${node.ip}"}))
    progress = json.dumps({"protocol": 4, "target": "old", "phase": "Done", "bootID": "second"})
    traits = {"plain": {}, "cordoned": {"spec": {"unschedulable": True}},
              "tainted": {"spec": {"taints": [{"key": "ToBeDeletedByClusterAutoscaler", "effect": "NoSchedule"}]}},
              "full": {"status": {"conditions": [{"type": "DiskPressure", "status": "True"}]}},
              "rebooted": {"status": {"nodeInfo": {"bootID": "first"}}}, "no-address": {"status": {"addresses": []}}}
    for name, parts in traits.items():
        node = idle_node(name, progress=progress)
        node["spec"] = parts.get("spec", {})
        node["status"] |= {"addresses": [{"type": "InternalIP", "address": "10.0.0.1"}], **parts.get("status", {})}
        fleet.api.create(node)
    fleet.await_node("plain", lambda node: node.desiredConfig == target)

    def verdicts(**how):
        nodes = json.loads(fleet.ctl("status", "--json", **how))["nodes"]
        return {node["name"]: (node.get("code"), node.get("message")) for node in nodes}
    seen = wait_for(lambda: (live := verdicts()) == verdicts(published=True) and live, "both to agree", 20, 0.2)
    assert len(set(seen.values())) >= 4, seen


def test_status_reads_two_objects_and_says_when_no_coordinator_runs(fleet, tmp_path):
    fleet.api.create(idle_node("n0", fleet.render(pool(), motd("new"))))
    fleet.await_output("1 node: 1 updated.\nAs of", "status")
    viewer = account(fleet, "status-viewer", ("Role", "refit-viewer"))
    wait_for(lambda: refitctl(viewer, "status").returncode == 0, "the binding")
    mark = fleet.plane.audit_mark()
    watcher = Process([BUILD / "refitctl", f"--kubeconfig={viewer}", "status", "--watch"], tmp_path / "screen")
    fleet.closers.append(watcher.stop)
    wait_for(lambda: "1 updated" in watcher.output(), "the first screen")

    fleet.api.delete("ConfigMap", "refit-status")
    fleet.api.create(idle_node("n1", hold="true"))
    wait_for(lambda: "Held" in watcher.output(), "the second screen")
    fleet.coordinators[0].stop(signal.SIGTERM)
    wait_for(lambda: "No coordinator runs. As of" in watcher.output(), "the third screen")
    asked = [each["objectRef"]["resource"] for each in fleet.plane.requests_since(mark, "status-viewer")]
    assert set(asked) == {"configmaps", "leases"}
    assert "No coordinator runs. As of" in fleet.ctl("why", "n1", published=True)

    # A coordinator that is killed leaves its name in the Lease.
    fleet.api.patch("Lease", "refit-coordinator", {"spec": {"holderIdentity": "killed",
                                                            "renewTime": "2020-01-01T00:00:00.000000Z"}})
    assert json.loads(fleet.ctl("status", "--json", published=True))["coordinator"]["running"] is False
    fleet.api.create(idle_node("n2", hold="true"))
    text = fleet.ctl("why", "n2", published=True)
    assert "Held" in text and "No coordinator runs. Read from the Nodes" in text
    refusal = refitctl(account(fleet, "status-nobody"), "status").stderr
    assert "forbidden" in refusal and "refit-viewer" in refusal
    answers = [json.loads(fleet.ctl(command, "worker", "-ojson")) for command in ("pause", "resume", "retry")]
    assert [each.get("paused") for each in answers] == [True, False, None] and "No node" in answers[2]["messages"][0]


@pytest.mark.slow
def test_a_watch_says_when_it_has_lost_the_api_server(bare_fleet, tmp_path):
    plane = bare_fleet.plane
    relay = Relay(plane.address, plane.port)
    (tmp_path / "relayed").write_text(plane.kubeconfig.read_text().replace(f":{plane.port}", f":{relay.port}"))
    watcher = Process([BUILD / "refitctl", f"--kubeconfig={tmp_path}/relayed", "status", "--watch"], tmp_path / "out")
    bare_fleet.closers += [relay.stop, watcher.stop]
    wait_for(lambda: "Read from the Nodes just now" in watcher.output(), "the first screen")
    assert "nor has run in this namespace" in watcher.output()
    relay.cut()
    wait_for(lambda: "The API server does not answer. This is how" in watcher.output(), "the second screen")
