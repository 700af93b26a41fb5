# SPDX-License-Identifier: Apache-2.0
"""Drains with the real scheduler, and the controller manager's controllers for workloads and volumes."""
import signal

import pytest

from lab.cards import await_cards, image
from lab.control_plane import ControlPlane
from lab.fleet import Fleet
from lab.network import ADDRESS
from lab.objects import dpu_set, flavor, manifest, motd, policy, pool
from lab.support import wait_for

CONFIG = motd("new")


@pytest.fixture
def fleet(tmp_path):
    """It has a node that takes no pods, since a cluster of one node is not drained."""
    (tmp_path / "plane").mkdir()
    with ControlPlane(tmp_path / "plane", ADDRESS, durable=False, runs_pods=True) as plane, \
            Fleet(plane, tmp_path) as fleet:
        fleet.start_coordinator()
        fleet.api.create(manifest("Node", "spare"))
        yield fleet


def add_worker(fleet, **traits):
    host = fleet.add_host("n0", **traits)
    fleet.api.patch("Node", "n0", {"status": {"allocatable": {"pods": "110"}}}, subresource="status")
    return host


def workload(name, kind="Deployment", grace=0, **spec):
    template = {"metadata": {"labels": {"app": name}}, "spec": {
        "terminationGracePeriodSeconds": grace, "containers": [{"name": "main", "image": "none"}], **spec}}
    return manifest(kind, name, {"selector": {"matchLabels": {"app": name}}, "template": template})


def pods_on_worker(fleet):
    return [pod["metadata"] for pod in fleet.api.list("Pod") if pod["spec"].get("nodeName") == "n0"]


@pytest.mark.slow
def test_workloads_that_the_cordon_does_not_keep_away_are_not_evicted_without_end(fleet):
    """A slow pod keeps the drain open while the others come back."""
    host = add_worker(fleet)
    tolerations = [{"key": "node.kubernetes.io/unschedulable", "operator": "Exists"}]
    fleet.api.apply(workload("tolerant", tolerations=tolerations), workload("pinned", nodeName="n0"))
    fleet.add_pod("slow", "n0", owner=None, grace=300)
    wait_for(lambda: len(pods_on_worker(fleet)) == 3, "the pods")

    target = fleet.render(pool(), policy(drain={"force": True}), CONFIG)
    fleet.await_node("n0", lambda node: "PodsStopping" in node.blockedBy)
    evicted = [each["objectRef"]["name"].split("-")[0] for each in fleet.evictions()]
    assert (evicted.count("tolerant"), evicted.count("pinned")) == (1, 2)
    fleet.api.delete("Pod", "slow")
    fleet.await_target(target, ["n0"])
    assert host.reboots() == 1


@pytest.mark.slow
def test_a_pod_that_is_scheduled_during_a_flash_is_drained_before_the_reboot(fleet):
    host = add_worker(fleet, cards=[{"install_time": 5}])
    fleet.api.apply(pool(), CONFIG, image(fleet), flavor(), dpu_set())
    fleet.await_node("n0", lambda node: node.json("progress").get("phase") == "Flashing")
    fleet.api.apply(workload("web", grace=300))
    fleet.coordinators[0].child.send_signal(signal.SIGSTOP)
    try:
        fleet.cordon("n0", False)
        name = wait_for(lambda: pods_on_worker(fleet), "the scheduler")[0]["name"]
        fleet.await_node("n0", lambda node: "PodsArrived" in node.progress or host.reboots())
    finally:
        fleet.coordinators[0].child.send_signal(signal.SIGCONT)
    wait_for(lambda: fleet.api.get("Pod", name)["metadata"].get("deletionTimestamp"), "its eviction")
    assert host.reboots() == 0
    fleet.api.delete("Pod", name)
    await_cards(fleet)
    assert host.reboots() == 1 and len(fleet.evictions()) == 1
    wait_for(lambda: pods_on_worker(fleet), "the pod to come back")


@pytest.mark.slow
def test_a_host_that_gets_one_job_after_another_is_closed_and_gets_its_turn(fleet):
    host = add_worker(fleet)
    fleet.api.apply(workload("training"))
    first = wait_for(lambda: pods_on_worker(fleet), "the first job")[0]["name"]
    jobs = {"waitForPods": {"matchLabels": {"app": "training"}}}
    target = fleet.render(pool(), policy(**jobs, drain={"closeAfter": "1s"}), CONFIG)
    fleet.await_node("n0", lambda node: node.unschedulable)
    assert host.reboots() == 0

    def is_refused(pod):
        return any(each.get("reason") == "Unschedulable" for each in pod["status"].get("conditions", []))
    fleet.api.patch("Deployment", "training", {"spec": {"replicas": 2}})
    wait_for(lambda: any(map(is_refused, fleet.api.list("Pod"))), "the scheduler to refuse the next job")
    fleet.api.delete("Pod", first)
    fleet.await_target(target, ["n0"])
    assert host.reboots() == 1 and not fleet.evictions()
    wait_for(lambda: len(pods_on_worker(fleet)) == 2, "the next jobs")


def claim_volume(fleet, name):
    size = {"accessModes": ["ReadWriteOnce"]}
    fleet.api.apply(manifest("PersistentVolume", name, {**size, "capacity": {"storage": "1Gi"},
                                                        "csi": {"driver": "disks", "volumeHandle": name}}),
                    manifest("PersistentVolumeClaim", name, {**size, "resources": {"requests": {"storage": "1Gi"}},
                                                             "volumeName": name}))
    return [{"name": "data", "persistentVolumeClaim": {"claimName": name}}]


@pytest.mark.slow
def test_the_reboot_waits_until_the_driver_has_detached_the_volumes_of_evicted_pods(fleet):
    """The test is the CSI driver."""
    host = add_worker(fleet)
    fleet.api.patch("Node", "n0", {"metadata": {"annotations": {
        "volumes.kubernetes.io/controller-managed-attach-detach": "true"}}})
    fleet.api.apply(workload("database", volumes=claim_volume(fleet, "database")),
                    workload("collector", "DaemonSet", volumes=claim_volume(fleet, "collector")))
    attachments = wait_for(lambda: len(found := fleet.api.list("VolumeAttachment")) == 2 and found, "attachments", 120)
    names = {each["spec"]["source"]["persistentVolumeName"]: each["metadata"]["name"] for each in attachments}
    for name in names.values():
        fleet.api.patch("VolumeAttachment", name, {"metadata": {"finalizers": ["example.com/disks"]}})
        fleet.api.patch("VolumeAttachment", name, {"status": {"attached": True}}, subresource="status")
    fleet.await_node("n0", lambda node: len(node.item["status"].get("volumesAttached", [])) == 2)

    target = fleet.render(pool(), CONFIG)
    wait_for(lambda: fleet.api.get("VolumeAttachment", names["database"])["metadata"].get("deletionTimestamp"),
             "the request to detach")
    fleet.await_quiet()
    assert "VolumesDetaching: volume database" in fleet.nodes["n0"].blockedBy and host.reboots() == 0
    fleet.api.patch("VolumeAttachment", names["database"], {"metadata": {"finalizers": None}})
    fleet.await_target(target, ["n0"])
    assert host.reboots() == 1
