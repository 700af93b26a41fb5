# SPDX-License-Identifier: Apache-2.0
"""Borrowed and replaced machines, with a stand-in for Cluster API's controllers."""
import base64
import json
import signal

import pytest

from lab import objects
from lab.cluster_api import PREFIX, Provider, install
from lab.control_plane import ControlPlane
from lab.instant_agents import InstantAgents
from lab.jobs import JobRunner, hook
from lab.network import ADDRESS
from lab.objects import motd, policy, pool, quiet_policy
from lab.support import wait_for

SHIELD = "cluster-autoscaler.kubernetes.io/scale-down-disabled"


def surge(mode="InPlace", **fields):
    return {"mode": mode, "machineDeployment": {"namespace": "default", "name": "workers"}, **fields}


def allow(fleet):
    fleet.plane.kubectl("create", "rolebinding", "surge", "--clusterrole=refit-surge",
                        "--serviceaccount=refit-system:refit-coordinator")


@pytest.fixture
def provider(fleet):
    allow(fleet)
    return Provider(fleet, 3)


def least_capacity(fleet, start):
    counts = [sum(not node.deleted and not node.unschedulable and not node.taints for node in state.values())
              for state in fleet.states()]
    return min(counts[start:])


def await_end(fleet, target, name="default"):
    wait_for(lambda: (now := fleet.rollout(name)).get("stage") == "Complete" and now["targets"] == [target],
             "the end of the rollout", timeout=120)
    fleet.await_target(target)
    assert not fleet.api.get("RolloutPolicy", name)["metadata"].get("finalizers")
    assert not any(node.unschedulable for node in fleet.nodes.values())
    wait_for(lambda: not any(SHIELD in node.annotations for node in list(fleet.nodes.values())), "no shield")


class Assassin:
    """Kills the coordinator at every change of the rollout's stored state, and after every scaling."""

    def __init__(self, fleet):
        self.fleet, self.stages, self.seen = fleet, [], None
        self.watches = [fleet.api.watch(kind, self._strike) for kind in ("RolloutPolicy", "MachineDeployment")]
        fleet.closers += [each.stop for each in self.watches]

    def _strike(self, kind, item):
        rollout = {**item.get("status", {}).get("rollout", {}), "waiting": None}
        if kind != "MODIFIED" or (item["kind"] == "RolloutPolicy" and rollout == self.seen):
            return
        if "stage" in rollout:
            self.seen = rollout
            self.stages += [rollout["stage"]] * (self.stages[-1:] != [rollout["stage"]])
        self.fleet.coordinators[-1].child.send_signal(signal.SIGKILL)

    def revive_until(self, condition):
        def step():
            if self.fleet.coordinators[-1].child.poll() is not None:
                self.fleet.fail_over()
            return condition()
        wait_for(step, "the rollout", timeout=240)
        for each in self.watches:
            each.stop()
        self.fleet.fail_over()
        self.fleet.await_quiet()


@pytest.mark.parametrize("mode, stages, counts, machines", [
    ("InPlace", "ScalingUp Rolling Draining ScalingDown", [3, 5, 3], ["m1", "m2", "m3"]),
    ("Replace", "ScalingUp Draining ScalingDown " * 2, [3, 5, 3, 4, 3], ["m4", "m5", "m6"]),
])
@pytest.mark.slow
def test_a_surge_keeps_the_capacity_though_the_coordinator_is_killed_at_every_step(fleet, provider, mode, stages,
                                                                                   counts, machines):
    JobRunner(fleet)
    provider.new_node = {"taints": [{"key": "refit.dev/unconfigured", "effect": "NoSchedule"}]}
    for name in provider.names():
        fleet.add_pod(f"on-{name}", name)
    start = len(fleet.history)
    target = fleet.render(pool(maxUnavailable=3, paused=True), motd("new"), policy(
        surge=surge(mode, maxSurge=2), hooks={"beforeRollout": [hook("first")], "afterRollout": [hook("last")]}))
    assassin = Assassin(fleet)
    fleet.api.apply(pool(maxUnavailable=3))
    assassin.revive_until(lambda: assassin.stages[-2:] == ["AfterRollout", "Complete"])
    await_end(fleet, target)

    assert " ".join(assassin.stages).endswith(f"BeforeRollout Rolling {stages.strip()} Rolling AfterRollout Complete")
    assert least_capacity(fleet, start) == 3 and provider.counts == counts and provider.names() == machines
    assert all(marked and cordoned and not pods for _, marked, cordoned, pods in provider.deleted)
    assert [fleet.hosts[name].reboots() for name in ("m1", "m2", "m3")] == [mode == "InPlace"] * 3
    assert all(fleet.hosts[name].read("/etc/motd") == "new" for name in machines)


def test_the_example_borrows_a_machine_and_shields_it_from_the_autoscaler(fleet):
    provider = Provider(fleet, 2)
    start = len(fleet.history)
    fleet.apply_example("surge.yaml")
    await_end(fleet, fleet.render(pool(), motd("new")), "workers")
    assert provider.counts == [2, 3, 2] and least_capacity(fleet, start) == 2
    assert any(view.name == "m3" and SHIELD in view.annotations and not view.slot for view in fleet.history)


def test_a_change_that_needs_no_drain_borrows_nothing(fleet, provider):
    await_end(fleet, fleet.render(quiet_policy(surge=surge("Replace")), pool(), motd("new")))
    assert provider.counts == [3]


@pytest.mark.slow
def test_a_machine_that_never_joins_is_given_back_with_a_reason(fleet, provider):
    provider.joins = False
    target = fleet.render(policy(surge=surge(timeout="1s")), pool(), motd("new"))
    fleet.await_condition("RolloutPolicy", "default", "Degraded", containing="Machine m4 has no Node")
    assert provider.counts == [3, 4, 3] and provider.names() == ["m1", "m2", "m3"]
    assert "SurgeFailed" in fleet.ctl("why", "m1") and not any(map(fleet.drains, provider.names()))

    provider.joins = True
    fleet.api.apply(policy(surge=surge()))
    await_end(fleet, target)
    assert provider.counts == [3, 4, 3, 4, 3]


@pytest.mark.parametrize("mode", ["InPlace", "Replace"])
@pytest.mark.slow
def test_an_edit_in_mid_surge_is_served_by_the_same_machines_and_a_revert_gives_them_back(fleet, provider, mode):
    jobs = JobRunner(fleet)
    fleet.roll(pool(maxUnavailable=3), motd("0"))
    provider.joins = False
    fleet.render(policy(surge=surge(mode, maxSurge=3), hooks={"beforeRollout": [hook("first")]}), motd("1"))
    before = fleet.await_stage("ScalingUp", waiting="has no Node")
    second = fleet.render(motd("2"))
    assert jobs.await_run("first", 2)["REFIT_TARGET"] == second and fleet.rollout()["digest"] != before["digest"]
    provider.joins = True
    await_end(fleet, second)
    assert provider.counts == [3, 6, 3]

    provider.joins = False
    fleet.render(motd("3"))
    fleet.await_stage("ScalingUp", waiting="has no Node")
    fleet.render(motd("2"))
    await_end(fleet, second)
    assert provider.counts == [3, 6, 3, 6, 3]


def test_a_deleted_policy_gives_its_machines_back_and_the_old_ones_stay(fleet, provider):
    for name in provider.names():
        fleet.add_pod(f"on-{name}", name, owner=None)
    fleet.render(policy(surge=surge("Replace")), pool(), motd("new"))
    fleet.await_stage("Draining", waiting="has no controller")
    fleet.api.apply(pool(paused=True))
    fleet.api.delete("RolloutPolicy", "default")
    wait_for(lambda: not fleet.api.get("RolloutPolicy", "default"), "the policy to go")
    assert provider.names() == ["m1", "m2", "m3"] and provider.counts == [3, 4, 3]
    wait_for(lambda: not any(node.unschedulable or node.retiring for node in list(fleet.nodes.values())), "no cordon")


@pytest.mark.slow
@pytest.mark.parametrize("scaled_to, at_the_end", [(6, 5), (3, 3)])
def test_what_the_autoscaler_does_in_the_meantime_stands(fleet, provider, scaled_to, at_the_end):
    fleet.annotate("m3", hold="true")
    target = fleet.render(policy(surge=surge()), pool(), motd("new"))
    fleet.await_target(target, ["m1", "m2", "m4"])
    provider.scale(scaled_to)
    wait_for(lambda: len(provider.names()) == len(fleet.nodes) == scaled_to, "the scaling")
    fleet.annotate("m3", hold=None)
    await_end(fleet, target)
    assert provider.counts == [3, 4, *dict.fromkeys([scaled_to, at_the_end])]


def test_the_autoscalers_maximum_and_a_missing_right_are_reported(fleet):
    provider = Provider(fleet, 2, annotations={PREFIX + "cluster-api-autoscaler-node-group-max-size": "2"})
    fleet.render(policy(surge=surge()), pool(), motd("new"))
    fleet.await_stage("ScalingUp", waiting="forbidden")
    allow(fleet)
    fleet.await_stage("SurgeFailed", waiting="max-size of 2")
    assert provider.counts == [2]


@pytest.mark.slow
def test_cluster_api_may_be_in_another_cluster_whose_kubeconfig_names_nothing_of_ours(fleet, tmp_path):
    def store(kubeconfig):
        fleet.api.apply({**objects.manifest("Secret", "management"),
                         "data": {"value": base64.b64encode(kubeconfig.encode()).decode()}})
    (tmp_path / "management").mkdir()
    with ControlPlane(tmp_path / "management", ADDRESS, durable=False, with_refit=False) as management:
        provider = Provider(fleet, 1, management)
        config = json.loads(management.kubeconfig.read_text())
        config["users"][0]["user"] = {"exec": {"command": "touch", "args": [str(tmp_path / "ran")]}}
        store(json.dumps(config))
        target = fleet.render(policy(surge=surge("Replace", kubeconfigSecret="management")), pool(), motd("new"))
        fleet.await_stage("ScalingUp", waiting="exec is not supported")
        store(management.kubeconfig.read_text())
        await_end(fleet, target)
        assert provider.names() == ["m2"] and not (tmp_path / "ran").exists()
        provider.stop()


@pytest.mark.slow
def test_a_machine_health_check_is_kept_off_in_the_management_cluster_that_a_policy_names(fleet, tmp_path):
    (tmp_path / "management").mkdir()
    with ControlPlane(tmp_path / "management", ADDRESS, durable=False, with_refit=False) as management:
        def mark():
            metadata = management.api.get("Machine", "n0")["metadata"]
            return metadata.get("annotations", {}).get(PREFIX + "skip-remediation")
        install(management)
        management.api.create(objects.manifest("Machine", "n0", {}))
        management.api.patch("Machine", "n0", {"status": {"nodeRef": {"name": "n0"}}}, subresource="status")
        agents = InstantAgents(fleet, ["n0"])
        agents.stalled.add("n0")
        fleet.api.patch("Node", "n0", {"metadata": {"annotations": {
            PREFIX + "machine": "n0", PREFIX + "cluster-namespace": "default"}}})
        others = policy(nodeSelector={"matchLabels": {"other": "nodes"}}, surge=surge(kubeconfigSecret="management"))
        target = fleet.render(others, pool(), motd("new"))
        assert not fleet.await_node("n0", lambda node: "Secret" in node.blockedBy).lastAppliedDrain
        fleet.api.apply({**objects.manifest("Secret", "management"),
                         "data": {"value": base64.b64encode(management.kubeconfig.read_bytes()).decode()}})
        fleet.await_node("n0", lambda node: node.lastAppliedDrain)
        assert mark() == "refit"
        fleet.api.delete("RolloutPolicy", "default")
        agents.release()
        fleet.await_target(target)
        fleet.await_node("n0", lambda node: not node.machineMark)
        assert mark() is None
