# SPDX-License-Identifier: Apache-2.0
"""Draining, with kube-controller-manager keeping the disruption budgets, and the coordinator's leadership."""
import signal
import urllib.request

import pytest

from lab import objects
from lab.cards import await_cards, image
from lab.instant_agents import InstantAgents
from lab.objects import disruption_budget, dpu_set, flavor, machine_config, manifest, motd, policy, pool, quiet_policy
from lab.support import free_port, wait_for

CONFIG = machine_config(files={"/etc/motd": "new"})
WEB = {"app": "web"}


@pytest.fixture
def agents(fleet):
    """One node to drain, and one in no pool."""
    fleet.api.create(objects.manifest("Node", "spare"))
    return InstantAgents(fleet, ["n0"])


def await_budget(fleet, allowed):
    wait_for(lambda: (status := fleet.api.get("PodDisruptionBudget", "web")["status"]).get("observedGeneration") and
             status["disruptionsAllowed"] == allowed and status["currentHealthy"], "the budget's status")


def test_all_pods_are_evicted_but_those_that_belong_to_the_node(fleet, agents):
    for number in range(110):
        fleet.api.create(objects.pod(f"web-{number}", "n0"))
    fleet.add_pod("daemon", "n0", owner="DaemonSet")
    fleet.add_pod("mirror", "n0", owner=None, annotations={"kubernetes.io/config.mirror": "x"})
    fleet.add_pod("elsewhere", "spare")
    fleet.await_target(fleet.render(pool(), CONFIG), ["n0"])
    assert fleet.pods() == {"daemon", "mirror", "elsewhere"}


def test_a_budget_is_named_never_overridden_and_followed_when_it_opens(fleet, agents):
    fleet.add_pod("web-0", "n0", WEB)
    fleet.api.apply(disruption_budget("web", WEB, 1))
    await_budget(fleet, 0)
    target = fleet.render(pool(), policy(drain={"force": True}), CONFIG)
    fleet.await_node("n0", lambda node: "pod default/web-0: The disruption budget web needs 1" in node.blockedBy)
    fleet.await_condition("MachineConfigPool", "worker", "Blocked", containing="DrainBlocked")
    assert fleet.condition("MachineConfigPool", "worker", "Degraded")["status"] == "False"
    explanation = fleet.ctl("why", "n0")
    assert "Blocked for" in explanation and "Fix:" in explanation and "web-0" in fleet.pods()

    fleet.add_pod("web-1", "spare", WEB)
    fleet.await_target(target, ["n0"])
    assert fleet.pods() == {"web-1"} and not fleet.nodes["n0"].blockedBy


def test_a_pod_without_a_controller_blocks_by_name_unless_forced(fleet, agents):
    fleet.add_pod("bare", "n0", owner=None)
    fleet.add_pod("web", "n0")
    target = fleet.render(pool(), CONFIG)
    fleet.await_node("n0", lambda node: "pod default/bare has no controller" in node.blockedBy)
    assert fleet.pods() == {"bare", "web"}
    fleet.api.apply(policy(drain={"force": True}))
    fleet.await_target(target, ["n0"])
    assert fleet.pods() == set()


def test_the_answer_waits_for_pods_to_stop_and_for_those_that_arrive_late(fleet, agents):
    fleet.add_pod("slow", "n0", grace=300)
    target = fleet.render(pool(), CONFIG)
    fleet.await_node("n0", lambda node: "PodsStopping: pod default/slow" in node.blockedBy)
    fleet.api.create(objects.pod("late", "n0"))
    wait_for(lambda: "late" not in fleet.pods(), "its eviction")
    assert not fleet.nodes["n0"].lastAppliedDrain
    fleet.api.delete("Pod", "slow")
    fleet.await_target(target, ["n0"])


def test_an_evicted_pod_that_has_ended_is_waited_for_until_it_is_gone(fleet, agents):
    fleet.add_pod("database", "n0", owner="StatefulSet", grace=600)
    target = fleet.render(pool(), CONFIG)
    wait_for(lambda: fleet.api.get("Pod", "database")["metadata"].get("deletionTimestamp"), "the eviction")
    fleet.api.patch("Pod", "database", {"status": {"phase": "Succeeded"}}, subresource="status")
    fleet.await_quiet()
    assert not fleet.nodes["n0"].lastAppliedDrain
    fleet.api.delete("Pod", "database")
    fleet.await_target(target, ["n0"])


def test_a_replacement_of_the_same_name_is_never_evicted(fleet, agents):
    """The pod is swapped while the coordinator is frozen, so that its next eviction names one that it has not seen."""
    fleet.add_pod("web-0", "n0", WEB)
    fleet.api.apply(disruption_budget("web", WEB, 1))
    await_budget(fleet, 0)
    target = fleet.render(pool(), CONFIG)
    fleet.await_node("n0", lambda node: node.blockedBy)
    fleet.coordinators[0].child.send_signal(signal.SIGSTOP)
    fleet.api.delete("PodDisruptionBudget", "web")
    fleet.api.delete("Pod", "web-0")
    fleet.add_pod("web-0", "spare", WEB)
    fleet.coordinators[0].child.send_signal(signal.SIGCONT)
    fleet.await_target(target, ["n0"])
    assert fleet.pods() == {"web-0"}
    assert all(each["requestObject"]["deleteOptions"]["preconditions"]["uid"] for each in fleet.evictions())


def test_a_drain_that_times_out_is_undone_and_lets_others_go(fleet, agents):
    InstantAgents(fleet, ["n1"])
    fleet.add_pod("bare", "n0", owner=None)
    for number in range(2):
        fleet.add_pod(f"web-{number}", "n1")
    target = fleet.render(pool(), policy(drain={"timeout": "1s"}), CONFIG)
    fleet.await_target(target, ["n1"])
    gave_up = next(view for view in fleet.history if view.blockedBy.startswith("DrainTimeout"))
    assert "default/bare" in gave_up.blockedBy and not gave_up.slot and not gave_up.unschedulable
    assert fleet.order() == ["n0", "n1"] and fleet.most_out() == 1
    fleet.api.delete("Pod", "bare")
    fleet.await_target(target, ["n0"])


def attach(fleet, name, owner):
    """A pod on n0 with a volume, as a CSI driver and the attach-detach controller show it."""
    size = {"accessModes": ["ReadWriteOnce"]}
    pod = objects.pod(name, "n0", owner=owner)
    pod["spec"]["volumes"] = [{"name": "data", "persistentVolumeClaim": {"claimName": name}}]
    fleet.api.apply(
        manifest("PersistentVolume", name, {**size, "capacity": {"storage": "1Gi"},
                                            "csi": {"driver": "disks", "volumeHandle": f"id-{name}"}}),
        manifest("PersistentVolumeClaim", name, {**size, "resources": {"requests": {"storage": "1Gi"}},
                                                 "volumeName": name}),
        manifest("VolumeAttachment", name, {"attacher": "disks", "nodeName": "n0",
                                            "source": {"persistentVolumeName": name}}), pod)


def list_attached(fleet, *names):
    volumes = [{"name": f"kubernetes.io/csi/disks^id-{name}", "devicePath": ""} for name in names]
    fleet.api.patch("Node", "n0", {"status": {"volumesAttached": volumes}}, subresource="status")


def test_the_volumes_of_evicted_pods_are_waited_for_and_those_of_daemon_sets_are_not(fleet, agents):
    attach(fleet, "database", "StatefulSet")
    attach(fleet, "collector", "DaemonSet")
    list_attached(fleet, "collector", "database")
    target = fleet.render(pool(), CONFIG)
    node = fleet.await_node("n0", lambda node: node.blockedBy or node.lastAppliedDrain)
    assert node.blockedBy == "VolumesDetaching: volume database is still attached"
    fleet.api.delete("VolumeAttachment", "database")
    fleet.await_node("n0", lambda node: "disks^id-database" in node.blockedBy)
    list_attached(fleet, "collector")
    fleet.await_target(target, ["n0"])


def test_a_daemon_sets_volume_of_a_built_in_kind_is_not_waited_for(fleet, agents):
    pod = objects.pod("collector", "n0", owner="DaemonSet")
    pod["spec"]["volumes"] = [{"name": "data", "fc": {"targetWWNs": ["500a0981"], "lun": 1}}]
    fleet.api.create(pod)

    def list_luns(*luns):
        volumes = [{"name": f"kubernetes.io/fc/[500a0981]:{lun}", "devicePath": ""} for lun in luns]
        fleet.api.patch("Node", "n0", {"status": {"volumesAttached": volumes}}, subresource="status")
    list_luns(1, 2)
    target = fleet.render(pool(), CONFIG)
    assert "VolumesDetaching" in fleet.await_node("n0", lambda node: node.blockedBy or node.lastAppliedDrain).blockedBy
    list_luns(1)
    fleet.await_target(target, ["n0"], timeout=20)


def test_a_volume_that_stays_attached_is_waited_for_only_so_long(fleet, agents):
    list_attached(fleet, "stuck")
    fleet.await_target(fleet.render(pool(), policy(drain={"volumeTimeout": "1s"}), CONFIG), ["n0"])
    assert any("VolumesDetaching" in text for text in fleet.changes("n0", "blockedBy"))


def test_a_host_whose_kubelet_is_dead_gets_its_config_though_its_pods_never_stop(fleet):
    hosts = fleet.add_hosts(2)
    for host in hosts:
        fleet.add_pod(host.name, host.name, grace=3600)
        fleet.api.patch("Node", host.name, {"status": objects.ready("Unknown")}, subresource="status")
    fleet.await_target(fleet.render(pool(), CONFIG), timeout=30)
    assert [host.reboots() for host in hosts] == [1, 1] and fleet.most_out() == 1


def test_a_dead_kubelet_is_not_kept_from_its_config_by_a_job_that_it_cannot_end(fleet, agents):
    fleet.add_pod("training", "n0", {"job": "training"}, grace=3600)
    fleet.api.patch("Node", "n0", {"status": objects.ready("Unknown")}, subresource="status")
    target = fleet.render(pool(), policy(**JOBS), CONFIG)
    fleet.await_why("n0", "delete the pod")
    # As Kubernetes does, after five minutes.
    fleet.plane.kubectl("delete", "pod", "training", "--wait=false")
    fleet.await_target(target, ["n0"], timeout=20)


def test_openshifts_guard_pods_are_evicted(fleet, agents):
    name, namespace = "etcd-guard-n0", "openshift-etcd"
    fleet.api.apply(manifest("Namespace", namespace))
    wait_for(lambda: fleet.api.get("ServiceAccount", "default", namespace), "the namespace")
    fleet.api.create(objects.pod(name, "n0", {"app": "guard"}, owner=None, namespace=namespace))
    try:
        fleet.render(pool(), CONFIG)
        assert not fleet.await_node("n0", lambda node: node.blockedBy or node.lastAppliedDrain).blockedBy
        assert name not in fleet.pods()
    finally:
        fleet.api.delete("Pod", None, namespace)


@pytest.mark.parametrize("event", ["uncordon", "registers again", "loses its slot"])
def test_pods_that_come_during_a_flash_are_drained_before_the_reboot(fleet, event):
    fleet.api.create(manifest("Node", "spare"))
    host = fleet.add_host("n0", cards=[{"install_time": 3}])
    fleet.api.apply(pool(), CONFIG, image(fleet), flavor(), dpu_set())
    fleet.await_node("n0", lambda node: node.json("progress").get("phase") == "Flashing")
    fleet.coordinators[0].child.send_signal(signal.SIGSTOP)
    try:
        if event == "uncordon":
            fleet.cordon("n0", False)
        else:
            fleet.api.delete("Node", "n0")
            fleet.api.create(objects.node("n0"))
        if event == "loses its slot":
            fleet.api.patch("ConfigMap", "refit-ledger", {"data": {"slots": "{}"}})
        fleet.add_pod("web", "n0", grace=300)
        fleet.await_node("n0", lambda node: "PodsArrived" in node.progress or host.reboots())
    finally:
        fleet.coordinators[0].child.send_signal(signal.SIGCONT)
    assert host.reboots() == 0
    wait_for(lambda: fleet.api.get("Pod", "web")["metadata"].get("deletionTimestamp"), "its eviction")
    assert fleet.api.get("Node", "n0")["spec"]["unschedulable"] and host.reboots() == 0
    fleet.api.delete("Pod", "web")
    await_cards(fleet)
    assert host.reboots() == 1 and not fleet.nodes["n0"].unschedulable


JOBS = {"waitForPods": {"matchLabels": {"job": "training"}}, "drain": {"closeAfter": "1s", "timeout": "2s"}}


def test_busy_hosts_are_closed_within_the_budget_and_after_idle_ones(fleet):
    hosts = fleet.add_hosts(3)
    for host in hosts[:2]:
        fleet.add_pod(host.name, host.name, {"job": "training"})
    target = fleet.render(pool(), quiet_policy(**JOBS), motd("new"))
    closed = wait_for(lambda: [node for node in list(fleet.nodes.values()) if node.unschedulable], "a cordon")[0]
    assert fleet.order() == ["host-3", closed.name] and "WaitingForPods" in fleet.ctl("why", closed.name)
    assert fleet.hosts[closed.name].read("/etc/motd") == "stock\n" and len(fleet.pods()) == 2

    for name in closed.name, *({"host-1", "host-2"} - {closed.name}):
        fleet.await_node(name, lambda node: node.unschedulable)
        fleet.api.patch("Pod", name, {"status": {"phase": "Succeeded"}}, subresource="status")
    fleet.await_target(target)
    assert fleet.most_out() == 1 and not any(node.unschedulable or node.waitingSince for node in fleet.nodes.values())


def test_a_closed_host_opens_on_a_pause_and_on_a_revert_and_drains_once_its_pods_end(fleet, agents):
    first = fleet.render(pool(), policy(**JOBS), motd("one"))
    fleet.await_target(first, ["n0"])
    fleet.add_pod("training", "n0", {"job": "training"})
    fleet.add_pod("web", "n0")
    fleet.await_quiet()

    def await_closed(closed):
        fleet.await_node("n0", lambda node: node.unschedulable == bool(node.slot) == closed)
    fleet.render(motd("two"))
    await_closed(True)
    fleet.ctl("pause", "worker")
    await_closed(False)
    fleet.ctl("resume", "worker")
    await_closed(True)
    fleet.render(motd("one"))
    await_closed(False)
    target = fleet.render(motd("two"))
    await_closed(True)
    assert fleet.pods() == {"training", "web"}
    fleet.api.delete("Pod", "training")
    fleet.await_target(target, ["n0"])
    assert fleet.pods() == set() and not fleet.nodes["n0"].unschedulable


@pytest.mark.parametrize("kind", [{"owner": "DaemonSet"},
                                  {"owner": None, "annotations": {"kubernetes.io/config.mirror": "x"}}])
def test_a_host_is_not_closed_for_a_pod_that_never_ends(fleet, agents, kind):
    fleet.add_pod("job", "n0", {"job": "training"})
    target = fleet.render(pool(), policy(**JOBS), motd("new"))
    fleet.await_why("n0", "closed to new pods")
    fleet.add_pod("permanent", "n0", {"job": "training"}, **kind)
    fleet.await_node("n0", lambda node: not node.unschedulable and not node.slot)
    fleet.api.delete("Pod", "job")
    fleet.await_condition("MachineConfigPool", "worker", "Blocked", containing="permanent, a DaemonSet's or static pod")
    fleet.await_quiet()
    assert fleet.order() == ["n0"] and fleet.nodes["n0"].desiredConfig != target
    fleet.api.patch("Pod", "permanent", {"metadata": {"labels": {"job": None}}})
    fleet.await_target(target, ["n0"])


def test_a_cluster_of_one_node_does_not_deadlock(fleet):
    fleet.add_host("only")
    fleet.add_pod("refit-coordinator", "only", WEB)
    fleet.api.apply(disruption_budget("web", WEB, 1))
    fleet.roll(pool(), CONFIG)
    assert fleet.pods() == {"refit-coordinator"}


def test_a_successor_finishes_the_drain_that_evicted_the_leader(fleet, agents):
    fleet.add_pod("refit-coordinator", "n0", grace=30)
    target = fleet.render(pool(), CONFIG)
    wait_for(lambda: "deletionTimestamp" in fleet.api.get("Pod", "refit-coordinator")["metadata"], "its eviction")
    port = free_port()
    standby = fleet.start_coordinator(f"--listen=127.0.0.1:{port}")
    wait_for(lambda: "Following" in standby.output(), "the standby")
    assert urllib.request.urlopen(f"http://127.0.0.1:{port}/readyz").status == 200 and "Leading" not in standby.output()

    assert fleet.coordinators[0].stop() == 0
    fleet.api.delete("Pod", "refit-coordinator")
    fleet.await_target(target, ["n0"])
    assert fleet.drains("n0") == 1


@pytest.mark.slow
def test_a_leader_frozen_past_its_lease_admits_no_extra_node(fleet):
    nodes = [f"n{number}" for number in range(4)]
    agents = InstantAgents(fleet, nodes)
    agents.stalled.update(nodes)
    target = fleet.render(pool(), CONFIG)
    first = fleet.coordinators[0]
    fleet.await_node("n0", lambda node: node.lastAppliedDrain)
    first.child.send_signal(signal.SIGSTOP)
    fleet.start_coordinator()
    agents.release("n0")
    fleet.await_node("n1", lambda node: node.lastAppliedDrain)

    first.child.send_signal(signal.SIGCONT)
    wait_for(lambda: "No longer leading" in first.output(), "it to notice")
    fleet.await_quiet()
    assert fleet.order() == ["n0", "n1"]
    agents.release()
    fleet.await_target(target)
    assert fleet.most_out() == 1
