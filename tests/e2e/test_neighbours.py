# SPDX-License-Identifier: Apache-2.0
"""Other parties that work on the same nodes: people, autoscalers, remediation, driver upgrades."""
import json

import pytest

from lab import cluster_api, objects
from lab.instant_agents import InstantAgents
from lab.objects import manifest, motd, policy, pool
from lab.support import wait_for

POOL = "MachineConfigPool", "worker"


def taint(key):
    return {"spec": {"taints": [{"key": key, "effect": "NoSchedule"}]}}, {"spec": {"taints": None}}


def mark(section, key, value, idle=None):
    return {"metadata": {section: {key: value}}}, {"metadata": {section: {key: idle}}}


@pytest.mark.sampled
@pytest.mark.parametrize("holder, take, give_back", [
    ("the cluster autoscaler", *taint("ToBeDeletedByClusterAutoscaler")),
    ("Karpenter", *taint("karpenter.sh/disrupted")),
    ("out of service", *taint("node.kubernetes.io/out-of-service")),
    ("GPU operator", *mark("labels", "nvidia.com/gpu-driver-upgrade-state", "drain-required", "upgrade-required")),
    ("SR-IOV", *mark("annotations", "sriovnetwork.openshift.io/state", "Drain_Required", "Idle")),
    ("medik8s", *taint("remediation.medik8s.io/self-node-remediation")),
    ("kured", {"metadata": {"annotations": {"weave.works/kured-reboot-in-progress": "now"}},
               "spec": {"unschedulable": True}}, {"spec": {"unschedulable": None}}),
])
def test_a_node_that_another_party_holds_is_out_and_is_left_alone(fleet, holder, take, give_back):
    InstantAgents(fleet, ["n0", "n1"])
    fleet.api.patch("Node", "n1", take)
    target = fleet.render(pool(), policy(updateCordoned=True), motd("new"))
    fleet.await_quiet()
    assert fleet.order() == []
    assert holder in fleet.ctl("why", "n0") and holder in fleet.await_why("n1", "HeldByOther")
    fleet.api.patch("Node", "n1", give_back)
    fleet.await_target(target)


def test_a_node_that_someone_has_cordoned_is_left_alone_and_they_are_named(fleet):
    InstantAgents(fleet, ["n0", "n1"])
    fleet.plane.kubectl("patch", "node", "n1", "--field-manager=alice", "-p", '{"spec": {"unschedulable": true}}')
    target = fleet.render(pool(maxUnavailable=2), motd("new"))
    fleet.await_target(target, ["n0"])
    assert fleet.order() == ["n0"]
    fleet.await_condition(*POOL, "Blocked", containing="n1: HeldByOther: the node is cordoned by alice")
    fleet.cordon("n1", False)
    fleet.await_target(target)


def test_a_cordon_in_the_middle_of_preparing_takes_the_slot_back(fleet):
    agents = InstantAgents(fleet, ["n0", "n1"])
    silent = agents.apis.pop("n0")
    fleet.render(pool(maxUnavailable=2), motd("new"))
    fleet.await_node("n0", lambda node: node.slot)
    fleet.cordon("n0")
    agents.apis["n0"] = silent
    agents.release("n0")
    node = fleet.await_node("n0", lambda node: node.blockedBy or node.lastAppliedDrain)
    assert node.blockedBy.startswith("HeldByOther") and node.unschedulable and not node.slot


def test_a_cordon_that_another_party_has_come_to_rely_on_stays_until_they_are_done(fleet):
    agents = InstantAgents(fleet, ["n0"])
    agents.stalled.add("n0")
    target = fleet.render(pool(), motd("new"))
    fleet.await_node("n0", lambda node: node.lastAppliedDrain)
    take, give_back = mark("annotations", "sriovnetwork.openshift.io/state", "Reboot_Required", "Idle")
    fleet.api.patch("Node", "n0", take)
    agents.release()
    fleet.await_target(target)
    assert fleet.nodes["n0"].unschedulable
    fleet.api.patch("Node", "n0", give_back)
    fleet.await_node("n0", lambda node: not node.unschedulable and not node.cordoned)


def test_a_cordon_that_someone_has_set_in_place_of_refits_stays(fleet):
    agents = InstantAgents(fleet, ["n0"])
    agents.stalled.add("n0")
    target = fleet.render(pool(), motd("new"))
    fleet.await_node("n0", lambda node: node.lastAppliedDrain)
    fleet.coordinators[0].stop()
    for verb in "uncordon", "cordon":
        fleet.plane.kubectl(verb, "n0")
    fleet.start_coordinator()
    agents.release()
    fleet.await_target(target)
    assert fleet.nodes["n0"].unschedulable


def test_a_network_driver_that_waits_for_its_operator_after_the_reboot_is_let_through(fleet):
    skip = "nvidia.com/ofed-driver-upgrade.skip"
    agents = InstantAgents(fleet, ["n0"], lambda name: {"nvidia.com/ofed-driver-upgrade-state": "upgrade-done"})
    agents.stalled.add("n0")
    fleet.render(pool(), motd("new"))
    assert fleet.await_node("n0", lambda node: node.lastAppliedDrain).labels[skip] == "true"
    waits, _ = mark("annotations", "nvidia.com/ofed-driver-upgrade.driver-wait-for-safe-load", "true")
    fleet.api.patch("Node", "n0", waits)
    assert fleet.await_node("n0", lambda node: skip not in node.labels, timeout=20).unschedulable


def test_a_node_that_is_being_deleted_counts_as_out(fleet):
    InstantAgents(fleet, ["n0", "n1"])
    fleet.api.patch("Node", "n1", {"metadata": {"finalizers": ["example.com/slow"]}})
    fleet.api.delete("Node", "n1")
    try:
        target = fleet.render(pool(), motd("new"))
        fleet.await_quiet()
        assert fleet.order() == [] and "n1 is being deleted" in fleet.ctl("why", "n0")
    finally:
        fleet.api.patch("Node", "n1", {"metadata": {"finalizers": None}})
    fleet.await_target(target, ["n0"])


def test_a_remediation_holds_a_node_until_its_lease_runs_out(fleet):
    InstantAgents(fleet, ["n0"])
    fleet.api.apply(manifest("Namespace", "medik8s-leases"),
                    objects.lease("node-n0", "medik8s-leases", "NodeHealthCheck-workers", 3600))
    try:
        target = fleet.render(pool(), motd("new"))
        fleet.await_quiet()
        assert fleet.order() == [] and "leased by NodeHealthCheck-workers" in fleet.ctl("why", "n0")
        fleet.api.apply(objects.lease("node-n0", "medik8s-leases", "NodeHealthCheck-workers", 1))
        fleet.await_target(target, timeout=20)
    finally:
        fleet.api.delete("Lease", "node-n0", "medik8s-leases")


BALANCERS = "node.kubernetes.io/exclude-from-external-load-balancers"
MEDIK8S = "remediation.medik8s.io/exclude-from-remediation"
KARPENTER = "karpenter.sh/do-not-disrupt"
NVIDIA = "nvidia.com/gpu-driver-upgrade.skip"


def marks(node):
    return [{**node.labels, **node.annotations}.get(key) for key in (BALANCERS, MEDIK8S, KARPENTER, NVIDIA)]


def test_others_are_kept_off_from_before_the_drain_and_only_refits_marks_are_taken_back(fleet):
    theirs = {"n0": {"nvidia.com/gpu-driver-upgrade-state": "upgrade-done"}, "n1": {MEDIK8S: "true", BALANCERS: ""},
              "n2": {MEDIK8S: "false"}}
    agents = InstantAgents(fleet, theirs, theirs.get)
    agents.stalled.update(theirs)
    target = fleet.render(pool(maxUnavailable=3), motd("new"))
    for name in theirs:
        fleet.await_node(name, lambda node: node.lastAppliedDrain)
    cordoned = {name: next(view for view in fleet.history if view.name == name and view.unschedulable)
                for name in theirs}
    assert [marks(cordoned[name]) for name in theirs] == [
        ["refit", "true", "true", "true"], ["", "true", "true", None], ["refit", "true", "true", None]]

    fleet.api.patch("Node", "n2", {"metadata": {"labels": {BALANCERS: "karpenter"}}})
    agents.release()
    fleet.await_target(target)
    assert [marks(fleet.nodes[name]) for name in theirs] == [
        [None] * 4, ["", "true", None, None], ["karpenter", "false", None, None]]


def test_marks_that_others_have_switched_off_are_on_for_the_drain_and_off_again_afterwards(fleet):
    autoscaler = "cluster-autoscaler.kubernetes.io/scale-down-disabled"
    agents = InstantAgents(fleet, ["n0", "n1"], lambda name: {BALANCERS: "False"})
    agents.stalled.update(agents.apis)
    fleet.api.patch("Node", "n0", {"metadata": {"annotations": {autoscaler: "false"}}})
    target = fleet.render(pool(maxUnavailable=2), motd("new"))
    for name in agents.apis:
        node = fleet.await_node(name, lambda node: node.lastAppliedDrain)
        assert (node.annotations[autoscaler], node.labels[BALANCERS]) == ("true", "refit")
    fleet.api.patch("Node", "n1", {"metadata": {"annotations": {autoscaler: "false"}}})
    agents.release()
    fleet.await_target(target)
    assert {(node.annotations.get(autoscaler), node.labels[BALANCERS]) for node in fleet.nodes.values()} == \
        {("false", "False")}


def test_a_machine_health_check_is_kept_off_the_nodes_own_machine(fleet):
    skip = "cluster.x-k8s.io/skip-remediation"
    cluster_api.install(fleet.plane)
    machines = {"n0": ("n0", {}), "n1": ("n1", {skip: "theirs"}), "n2": ("another", {})}
    agents = InstantAgents(fleet, machines)
    agents.stalled.update(machines)
    for name, (node, annotations) in machines.items():
        fleet.api.create(manifest("Machine", name, {}, annotations=annotations))
        fleet.api.patch("Machine", name, {"status": {"nodeRef": {"name": node}}}, subresource="status")
        fleet.api.patch("Node", name, {"metadata": {"annotations": {
            "cluster.x-k8s.io/machine": name, "cluster.x-k8s.io/cluster-namespace": "default"}}})

    def values():
        return [fleet.api.get("Machine", name)["metadata"].get("annotations", {}).get(skip) for name in machines]
    target = fleet.render(pool(maxUnavailable=3), motd("new"))
    for name in machines:
        fleet.await_node(name, lambda node: node.lastAppliedDrain)
    assert values() == ["refit", "theirs", None]
    fleet.fail_over()
    agents.release()
    fleet.await_target(target)
    wait_for(lambda: not any(node.machineMark for node in list(fleet.nodes.values())), "the marks to go")
    assert values() == [None, "theirs", None]


def test_a_surge_that_a_cluster_class_would_undo_is_not_begun(fleet):
    provider = cluster_api.Provider(fleet, 1)
    owned = manifest("MachineDeployment", "workers", {"replicas": 1}, namespace="default")
    (path := fleet.directory / "owned.json").write_text(json.dumps(owned))
    fleet.plane.kubectl("apply", "--server-side", "--field-manager=capi-topology", "-f", path)
    fleet.apply_example("surge.yaml")
    fleet.render(pool(), motd("new"))
    wait_for(lambda: "topology" in fleet.rollout("workers").get("waiting", "") or provider.replicas() > 1, "a surge")
    assert provider.counts == [1] and "SurgeBlocked" in fleet.ctl("why", "m1")


@pytest.mark.parametrize("key", ["startup-taint.cluster-autoscaler.kubernetes.io/refit-unconfigured",
                                 "readiness.k8s.io/refit-unconfigured"])
def test_a_new_node_may_carry_its_taint_under_an_autoscalers_start_up_prefix(fleet, key):
    target = fleet.render(pool(), motd("new"))
    fleet.add_host("joined", taints=[{"key": key, "effect": "NoSchedule"}])
    assert fleet.await_node("joined", lambda node: not node.taints, timeout=20).currentConfig == target
