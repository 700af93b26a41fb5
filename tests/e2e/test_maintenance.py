# SPDX-License-Identifier: Apache-2.0
"""NodeMaintenances: who gets a node when, and what they share with updates."""
import contextlib
import random
import subprocess
import urllib.request

import pytest

from lab import objects
from lab.api import ApiError, path_of
from lab.cards import await_cards, image, pushes
from lab.jobs import JobRunner, hook
from lab.objects import closed_window, dpu_set, flavor, motd, policy, pool, quiet_policy
from lab.requests import KIND, await_rest, await_stage, end, events, maintenance, ready_of
from lab.support import BUILD, FIRST_AGENT, free_port, wait_for

DRIVER_STATE = "nvidia.com/ofed-driver-upgrade-state"


def add_nodes(fleet, *names, labels=None):
    """Nodes with no agent."""
    for name in names:
        fleet.api.create(objects.node(name, labels))
        fleet.await_node(name, bool)


def add_pod(fleet, name, node, requests=None, volumes=(), **fields):
    pod = objects.pod(name, node, **fields)
    pod["spec"]["containers"][0]["resources"] = {"limits": requests or {}}
    pod["spec"]["volumes"] = list(volumes)
    fleet.api.create(pod)


@contextlib.contextmanager
def starting(fleet, node):
    """The lines of a refitctl maintenance start that goes on meanwhile."""
    command = [BUILD / "refitctl", f"--kubeconfig={fleet.plane.kubeconfig}", "maintenance", "start", node]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        try:
            yield process.stdout
        finally:
            process.terminate()


def stages_seen(fleet):
    seen = []
    watch = fleet.api.watch(KIND, lambda kind, item: seen.append(ready_of(item).get("reason")))
    fleet.closers.append(watch.stop)
    return lambda: [stage for stage in dict.fromkeys(seen) if stage]


def test_a_request_goes_through_every_stage_and_its_deletion_gives_the_node_back(fleet):
    add_nodes(fleet, "a", "b")
    add_pod(fleet, "job", "a", labels={"kind": "job"})
    add_pod(fleet, "scratch", "a", volumes=[{"name": "tmp", "emptyDir": {}}])
    add_pod(fleet, "bare", "a", owner=None)
    add_pod(fleet, "daemon", "a", owner="DaemonSet")
    stages = stages_seen(fleet)
    fleet.api.create(maintenance("a", additionalRequestors=["sriov.example.com"], drainSpec={},
                                 waitForPodCompletion={"podSelector": "kind in (job, batch),!spare"}))
    item = await_stage(fleet, "a", "WaitForPodCompletion", "default/job")
    assert item["status"]["waitForCompletion"] == ["default/job"] and fleet.nodes["a"].unschedulable
    assert item["metadata"]["finalizers"] == ["maintenance.nvidia.com/finalizer"]
    assert [(owner["kind"], owner["name"]) for owner in item["metadata"]["ownerReferences"]] == [("Node", "a")]

    fleet.api.patch("Pod", "job", {"status": {"phase": "Succeeded"}}, subresource="status")
    item = await_stage(fleet, "a", "Draining", "drainSpec.force")
    assert item["status"]["drain"] == {"totalPods": 4, "evictionPods": 2, "drainProgress": 0,
                                       "waitForEviction": ["default/bare", "default/scratch"]}
    fleet.api.patch(KIND, "a", {"spec": {"drainSpec": {"force": True}}})
    await_stage(fleet, "a", "Draining", "drainSpec.deleteEmptyDir")
    fleet.fail_over()
    fleet.api.patch(KIND, "a", {"spec": {"drainSpec": {"deleteEmptyDir": True}}})
    item = await_stage(fleet, "a", "Ready")
    assert ready_of(item)["status"] == "True" and fleet.pods() == {"job", "daemon"}
    assert item["status"]["drain"] == {"totalPods": 4, "evictionPods": 2, "drainProgress": 100}
    wait_for(lambda: "Ready" in stages(), "the watch")
    assert stages() == ["Pending", "Scheduled", "Cordon", "WaitForPodCompletion", "Draining", "Ready"]
    assert "requested by nic.example.com and sriov.example.com" in fleet.await_why("a", "InMaintenance")

    failed = {"type": "RequestorFailed", "status": "True", "reason": "FailedMaintenance"}
    fleet.api.patch(KIND, "a", {"status": {"conditions": [ready_of(item), failed]}}, subresource="status")
    item = await_stage(fleet, "a", "RequestorFailed")
    assert ready_of(item)["status"] == "False" and failed in item["status"]["conditions"]

    fleet.cordon("a", False)
    wait_for(lambda: fleet.drains("a") == 2, "a second cordon")
    fleet.api.delete(KIND, "a")
    await_stage(fleet, "a", "RequestorFailed", "sriov.example.com")
    assert fleet.nodes["a"].unschedulable
    fleet.api.patch(KIND, "a", {"spec": {"additionalRequestors": None}})
    wait_for(lambda: not fleet.api.get(KIND, "a"), "its end")
    assert not fleet.api.get("Node", "a")["spec"].get("unschedulable")
    assert [each["by"] for each in fleet.await_node("a", lambda node: node.maintenances).json("maintenances")] == \
        ["nic.example.com"]
    wait_for(lambda: events(fleet, "MaintenanceEnded"), "the Event")


def test_a_request_takes_only_what_it_names(fleet):
    add_nodes(fleet, "a", "b")
    add_pod(fleet, "gpu", "a", {"nvidia.com/gpu": "1"}, labels={"tier": "web"})
    add_pod(fleet, "other-gpu", "a", {"nvidia.com/gpu": "1"}, labels={"tier": "db"})
    add_pod(fleet, "plain", "a", labels={"tier": "web"}, owner=None)
    everything = fleet.pods()
    fleet.api.create(maintenance("a", cordon=False, waitForPodCompletion={"timeoutSeconds": 1}))
    await_stage(fleet, "a", "Ready")
    end(fleet, "a")
    assert fleet.pods() == everything and fleet.drains("a") == 0

    fleet.cordon("a")
    fleet.api.create(maintenance("a", drainSpec={"podSelector": "tier!=db", "podEvictionFilters": [
        {"byResourceNameRegex": "^rdma/"}, {"byResourceNameRegex": "nvidia.com/.*"}]}))
    await_stage(fleet, "a", "Ready")
    end(fleet, "a")
    assert fleet.pods() == everything - {"gpu"} and fleet.api.get("Node", "a")["spec"]["unschedulable"]


def test_a_pod_that_the_scheduler_binds_after_ready_is_evicted_and_the_requestors_own_stays(fleet):
    add_nodes(fleet, "a", "b")
    fleet.api.create(maintenance("a", drainSpec={}))
    await_stage(fleet, "a", "Ready")
    fleet.add_pod("flasher", "a", owner="Job")
    fleet.api.patch("Pod", "flasher", {"status": {"conditions": [{"type": "PodScheduled", "status": "True"}]}},
                    subresource="status")
    late = objects.pod("late", "a")
    del late["spec"]["nodeName"]
    fleet.api.create(late)
    fleet.api.request("POST", path_of("Pod", "late", None, "binding"), {
        "apiVersion": "v1", "kind": "Binding", "metadata": {"name": "late"}, "target": {"kind": "Node", "name": "a"}})
    wait_for(lambda: "late" not in fleet.pods(), "the eviction", timeout=20)
    fleet.fail_over()
    fleet.await_quiet()
    assert fleet.pods() == {"flasher"} and ready_of(fleet.api.get(KIND, "a"))["status"] == "True"


def test_a_request_that_cannot_be_served_says_why_and_takes_nothing(fleet):
    add_nodes(fleet, "a")
    for name, spec, said in [("nowhere", {"nodeName": "nowhere"}, "there is no Node nowhere"),
                             ("selector", {"drainSpec": {"podSelector": "a b"}}, "drainSpec.podSelector"),
                             ("filter", {"drainSpec": {"podEvictionFilters": [{"byResourceNameRegex": "("}]}},
                              "not a regular expression")]:
        fleet.api.create(maintenance("a", name, **spec))
        await_stage(fleet, name, "Pending", said)
    assert "no such Node" in fleet.await_output("nowhere", "status", "--all")
    assert "no such Node" in fleet.ctl("status", "--all")
    with pytest.raises(ApiError, match="nodeName cannot be changed"):
        fleet.api.patch(KIND, "nowhere", {"spec": {"nodeName": "a"}})
    with pytest.raises(ApiError, match="requestorID"):
        fleet.api.create(maintenance("a", requestor="no spaces"))
    assert fleet.order() == []


def test_a_driver_upgrade_that_marks_every_node_gets_them_one_at_a_time(bare_fleet):
    fleet, port = bare_fleet, free_port()
    fleet.start_coordinator(f"--listen=127.0.0.1:{port}")
    add_nodes(fleet, "a", "b", "c", labels={DRIVER_STATE: "node-maintenance-required"})
    fleet.api.apply(pool())
    for name in "abc":
        fleet.api.create(maintenance(name, drainSpec={}))
    fleet.api.create(maintenance("a", "second", "fans.example.com"))

    await_stage(fleet, "a", "Ready")
    await_stage(fleet, "second", "Pending", "default/a comes first")
    assert "a is in maintenance for nic.example.com" in fleet.await_why("b", "BudgetFull")
    assert "nvidia.com/ofed-driver-upgrade.skip" not in fleet.nodes["a"].labels

    def metrics():
        with urllib.request.urlopen(f"http://127.0.0.1:{port}/metrics") as answer:
            return answer.read().decode()
    wait_for(lambda: 'refit_requests{kind="maintenance",requestor="nic.example.com",stage="Pending"} 2' in metrics())
    end(fleet, "a")
    for name, node in [("second", "a"), ("b", "b"), ("c", "c")]:
        await_stage(fleet, name, "Ready")
        fleet.api.patch("Node", node, {"metadata": {"labels": {DRIVER_STATE: "upgrade-done"}}})
        end(fleet, name)
    await_rest(fleet)
    assert fleet.most_out() == 1 and [fleet.drains(name) for name in "abc"] == [1, 1, 1]


def test_a_request_whose_finalizer_is_taken_off_by_force_still_frees_its_node(fleet):
    add_nodes(fleet, "a", "b")
    fleet.api.create(maintenance("a"))
    await_stage(fleet, "a", "Ready")
    fleet.coordinators[-1].stop()
    fleet.api.patch(KIND, "a", {"metadata": {"finalizers": None}})
    end(fleet, "a")
    fleet.start_coordinator()
    await_rest(fleet)


@pytest.mark.slow
def test_refitctl_takes_a_node_out_and_what_is_due_at_the_end_uses_its_drain(fleet):
    first, second = fleet.add_hosts(2)
    jobs = JobRunner(fleet)
    hooks = {"beforeDrain": [hook("close")], "beforeRelease": [hook("open")]}
    fleet.roll(pool(), quiet_policy(), motd("old"))
    fleet.api.apply(policy(windows=closed_window(), hooks=hooks))
    fleet.add_pod("web", "host-1")
    fleet.await_quiet()
    assert "there is no node host-9" in fleet.ctl("maintenance", "start", "host-9", status=1)
    assert "in no maintenance" in fleet.ctl("maintenance", "end", "host-1")

    command = [BUILD / "refitctl", f"--kubeconfig={fleet.plane.kubeconfig}", "maintenance", "start", "host-1"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as waiting:
        assert any("OutsideWindow" in line for line in waiting.stdout)
        assert fleet.ctl("maintenance", "start", "--now", "host-1").endswith("the node is cordoned and empty\n")
        assert "Ready" in waiting.stdout.read()
    assert waiting.returncode == 0 and "web" not in fleet.pods()
    assert "nothing was changed" in fleet.ctl("maintenance", "start", "host-1")
    fleet.ctl("maintenance", "start", "--now", "--no-wait", "host-2")
    assert "host-1 is in maintenance for admin" in fleet.await_why("host-2", "BudgetFull")
    fleet.ctl("maintenance", "end", "host-2")

    fleet.api.apply(policy(hooks=hooks, canary={"nodes": 1}))
    target = fleet.render(motd("new"))
    fleet.ctl("reboot", "host-1")
    fleet.await_why("host-2", "BudgetFull")
    assert (first.read("/etc/motd"), first.reboots()) == ("old", 0)
    assert "admin" in fleet.ctl("status")
    fleet.ctl("maintenance", "end", "host-1")
    fleet.await_target(target)
    await_rest(fleet)
    assert [(fleet.drains(host.name), host.reboots()) for host in (first, second)] == [(1, 1)] * 2
    history = fleet.ctl("history", "host-1")
    assert "requested by admin (refitctl.refit.dev)" in history and "reboot, requested by admin" in history
    assert fleet.most_out() == 1 and jobs.order() == ["close host-1", "open host-1", "close host-2", "open host-2"]


def test_refitctl_waits_for_a_second_drain_and_retries_a_hook_that_keeps_the_node(fleet):
    add_nodes(fleet, "a", "b")
    jobs = JobRunner(fleet, open="Failed")
    fleet.api.apply(policy(hooks={"beforeRelease": [hook("open")]}))
    fleet.await_quiet()
    fleet.ctl("maintenance", "start", "a")
    add_pod(fleet, "bare", "a", owner=None)
    fleet.cordon("a", False)
    await_stage(fleet, "refitctl-a", "Ready", "default/bare", "refit-system")
    with starting(fleet, "a") as lines:
        assert any("default/bare" in line for line in lines)
        fleet.api.delete("Pod", "bare")
        assert lines.read().endswith("the node is cordoned and empty\n")

    fleet.ctl("maintenance", "end", "--no-wait", "a")
    fleet.await_why("a", "HookFailed")
    jobs.outcomes["open"] = "Succeeded"
    assert "runs the hook of its maintenance again" in fleet.ctl("retry", "a")
    await_rest(fleet)


def test_a_request_for_a_node_in_its_update_shares_the_slot_and_the_cordon(fleet):
    hold = '--tool=check=! grep -qs new "$REFIT_ROOT/etc/motd" || test -e "$REFIT_ROOT/go-on"'
    host, other = fleet.add_hosts(2, hold)
    other.write("/go-on", "")
    fleet.ctl("pause", "host-2")
    target = fleet.render(pool(), motd("new"), policy(health={"commands": [["check"]]}))
    fleet.await_node("host-1", lambda node: node.json("progress").get("phase") == "Verifying")
    fleet.ctl("resume", "host-2")
    fleet.api.create(maintenance("host-1", drainSpec={}))
    await_stage(fleet, "host-1", "Pending")
    host.write("/go-on", "")
    await_stage(fleet, "host-1", "Ready")
    fleet.await_node("host-1", lambda node: node.state == "Done" and node.currentConfig == target)
    assert "who has to end it" in fleet.ctl("maintenance", "end", "host-1", status=1) and fleet.order() == ["host-1"]
    end(fleet, "host-1")
    fleet.await_target(target)
    assert fleet.drains("host-1") == 1 and fleet.most_out() == 1


def test_under_nvidias_operator_a_request_is_left_alone_and_its_node_is_held(fleet):
    fleet.add_hosts(2)
    definition = objects.open_definition("maintenance.nvidia.com/v1alpha1", "MaintenanceOperatorConfig", "Namespaced")
    path = "/apis/apiextensions.k8s.io/v1/customresourcedefinitions"
    served = "/apis/maintenance.nvidia.com/v1alpha1/maintenanceoperatorconfigs"

    def is_served():
        try:
            return fleet.api.request("GET", served)
        except ApiError:
            return False
    fleet.api.request("POST", path, definition)
    try:
        wait_for(is_served, "its kind")
        fleet.api.create(maintenance("host-1"))
        fleet.await_quiet()
        assert "status" not in fleet.api.get(KIND, "host-1")
        draining = {"type": "Ready", "status": "False", "reason": "Draining"}
        fleet.api.patch(KIND, "host-1", {"status": {"conditions": [draining]}}, subresource="status")
        fleet.await_quiet()
        target = fleet.render(pool(), motd("new"))
        assert "nic.example.com, under NVIDIA's maintenance-operator" in fleet.await_why("host-1", "HeldByOther")
        fleet.await_why("host-2", "BudgetFull")
        assert fleet.order() == [] and "finalizers" not in fleet.api.get(KIND, "host-1")["metadata"]
        end(fleet, "host-1")
        fleet.await_target(target)
        with starting(fleet, "host-1") as lines:
            assert any("if that has been uninstalled, delete the CRD" in line for line in lines)
        fleet.ctl("maintenance", "end", "host-1")
    finally:
        fleet.api.request("DELETE", f"{path}/{definition['metadata']['name']}")
        wait_for(lambda: not is_served(), "the end of its kind")


@pytest.mark.slow
def test_a_request_needs_no_new_agent(fleet):
    old = fleet.add_host("old", prepare=lambda host: setattr(host, "agent_program", FIRST_AGENT))
    add_nodes(fleet, "other", labels={objects.WORKER: None})
    fleet.ctl("maintenance", "start", "old")
    target = fleet.render(pool(), motd("new"))
    fleet.await_quiet()
    assert old.read("/etc/motd") == "stock\n"
    fleet.ctl("maintenance", "end", "old")
    fleet.await_target(target, ["old"])
    assert fleet.drains("old") == 1


@pytest.mark.parametrize("seed", [0, *(pytest.param(seed, marks=pytest.mark.slow) for seed in range(1, 5))])
def test_everything_at_once_across_restarts_takes_one_host_at_a_time_and_each_once(fleet, seed):
    chance = random.Random(seed)
    hosts = [fleet.add_host(f"host-{number}", cards=[{}] * (number == 1)) for number in range(1, 5)]
    fleet.api.apply(policy(maxUnavailable=1, reboot={"whenFileExists": "/run/reboot-required"}))
    for host in hosts:
        fleet.await_node(host.name, lambda node: node.rebootFile)
        fleet.add_pod(f"web-{host.name}", host.name)
    fleet.ctl("maintenance", "start", "host-1")

    target = fleet.render(pool(maxUnavailable=1), motd("new"), image(fleet), flavor(), dpu_set())
    fleet.ctl("reboot", "host-1", "host-2", "host-3")
    for host in hosts[2:]:
        host.write("/run/reboot-required", "")
        fleet.await_node(host.name, lambda node: "rebootFile" in node.json("progress"))
    for name in ("host-2", "host-4"):
        fleet.api.create(maintenance(name, drainSpec={}))
    fleet.ctl("maintenance", "end", "--no-wait", "host-1")

    restart_at, ended = len(fleet.history), set()

    def step():
        nonlocal restart_at
        if len(fleet.history) >= restart_at:
            fleet.fail_over()
            restart_at = len(fleet.history) + chance.randint(8, 25)
        for item in fleet.api.list(KIND):
            if ready_of(item).get("status") == "True" and item["metadata"]["name"] in {"host-2", "host-4"} - ended:
                ended.add(name := item["metadata"]["name"])
                assert f"web-{name}" not in fleet.pods() and fleet.hosts[name].reboots() == 0
                fleet.api.delete(KIND, name)
        return len(ended) == 2 and all(node.currentConfig == target for node in fleet.nodes.values())
    wait_for(step, "every host", timeout=180, interval=0.1)
    await_cards(fleet, hosts=hosts[:1])
    await_rest(fleet)
    fleet.await_quiet()
    assert fleet.most_out() == 1 and pushes(hosts[0]) == [1] and len(fleet.coordinators) > 3
    assert [(fleet.drains(host.name), host.reboots()) for host in hosts] == [(1, 1)] * 4


@pytest.mark.slow
def test_a_maintenance_outlasts_an_export_and_a_restore(fleet):
    fleet.add_hosts(2)
    fleet.ctl("maintenance", "start", "host-1")
    fleet.ctl("export", fleet.directory / "export")
    fleet.coordinators[-1].stop()
    fleet.api.patch(KIND, "refitctl-host-1", {"metadata": {"finalizers": None}}, "refit-system")
    fleet.api.delete(KIND, "refitctl-host-1", "refit-system")
    fleet.api.delete("ConfigMap", "refit-ledger")
    fleet.ctl("restore", fleet.directory / "export")
    fleet.start_coordinator()
    uid = await_stage(fleet, "refitctl-host-1", "Ready", namespace="refit-system")["metadata"]["uid"]
    fleet.await_node("host-1", lambda node: node.json("maintenance").get("uid") == uid)
    assert fleet.changes("host-1", "unschedulable") == [False, True]
    fleet.ctl("maintenance", "end", "host-1")
    await_rest(fleet)
