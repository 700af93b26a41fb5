# SPDX-License-Identifier: Apache-2.0
"""refitctl export and restore, onto an empty etcd."""
import datetime
import json
import time

import pytest

from lab import objects
from lab.cards import await_cards, image, pushes
from lab.cluster_api import Provider, install
from lab.jobs import JobRunner, hook
from lab.objects import dpu_set, flavor, motd, policy, pool
from lab.requests import await_stage, maintenance
from lab.support import BUILD, run, wait_for


def lose_the_control_plane(fleet):
    fleet.plane.start_afresh()
    fleet.nodes.clear()
    fleet.rewatch()


def export(fleet):
    fleet.ctl("export", path := fleet.directory / "export.jsonl")
    return path


@pytest.mark.slow
@pytest.mark.parametrize("moment", ["flashing", *(pytest.param(moment, marks=pytest.mark.slow)
                                                  for moment in ("draining", "stale", "registered first"))])
def test_a_rollout_goes_on_in_a_new_control_plane_and_no_host_is_disrupted_twice(fleet, moment):
    hosts = fleet.add_hosts(4, cards=[{"install_time": 1}])
    fleet.add_pod("bare", "host-2", owner=None)
    fleet.cordon("host-4")
    for name in "host-3", "host-4":
        fleet.annotate(name, hold="true")
    target = fleet.render(pool(maxUnavailable=2), motd("new"), image(fleet), flavor(), dpu_set(budget=2),
                          policy(updateCordoned=True, nodeMetadata={"labels": {"kept": "1"}}))
    await_cards(fleet, hosts=hosts[:1])
    fleet.await_node("host-2", lambda node: node.blockedBy.startswith("DrainBlocked"))
    if moment != "draining":
        fleet.api.delete("Pod", "bare")
        fleet.await_node("host-2", lambda node: node.json("progress").get("phase") == "Flashing")
    path = export(fleet)
    assert path.stat().st_mode & 0o777 == 0o600
    if moment == "stale":
        fleet.annotate("host-3", hold=None)
        await_cards(fleet, hosts=hosts[:3])

    lose_the_control_plane(fleet)
    if moment == "registered first":
        for host in hosts:
            fleet.api.create(objects.manifest("Node", host.name, {}))
        for host in hosts:
            fleet.await_node(host.name, lambda node: node.state)
        wait_for(lambda: fleet.api.get("Secret", "refit-seal"), "the coordinator")
    assert fleet.ctl("restore", path).startswith("Restored ")
    for host in hosts:
        fleet.set_ready(host.name, True)
    for name in "host-3", "host-4":
        assert fleet.api.get("Node", name)["metadata"]["annotations"]["refit.dev/hold"]
        fleet.annotate(name, hold=None)
    fleet.await_target(target, [host.name for host in hosts])
    await_cards(fleet)
    assert "Restored 0 objects" in fleet.ctl("restore", path)
    fleet.await_quiet()

    assert pushes(*hosts) == [host.reboots() for host in hosts] == [1] * 4 and fleet.target() == target
    assert [fleet.drains(host.name) for host in hosts[::2]] == [1, 1]
    assert [name for name, node in fleet.nodes.items() if node.unschedulable or node.slot] == ["host-4"]
    fleet.api.delete("RolloutPolicy", "default")
    fleet.await_node("host-1", lambda node: "kept" not in node.labels)


@pytest.mark.parametrize("moment", ["idle", pytest.param("in a slot", marks=pytest.mark.slow)])
def test_hosts_that_have_moved_on_since_the_export_are_not_taken_back(fleet, moment):
    host = fleet.add_host("host-1", cards=[{}])
    first = pool(), motd("exported"), image(fleet), flavor(), dpu_set()
    if moment == "in a slot":
        # The only node of a cluster is not drained.
        fleet.api.create(objects.manifest("Node", "other", {}))
        fleet.add_pod("bare", "host-1", owner=None)
        fleet.render(*first)
        fleet.await_node("host-1", lambda node: node.blockedBy.startswith("DrainBlocked"))
        path = export(fleet)
        fleet.api.delete("Pod", "bare")
    else:
        fleet.roll(*first)
    await_cards(fleet)
    path = export(fleet) if moment == "idle" else path
    later_image = image(fleet, "4.9.1")
    fleet.await_target(later := fleet.render(motd("later"), later_image), ["host-1"])
    await_cards(fleet, "4.9.1")
    before = host.reboots(), pushes(host)

    fleet.coordinators[0].stop()
    fleet.plane.clear()
    fleet.ctl("restore", path)
    fleet.set_ready("host-1", True)
    fleet.add_pod("served", "host-1")
    fleet.start_coordinator()
    screen = fleet.await_output(f"host-1 has moved on to {later}", "status")
    assert "of host-1 has moved on to refit-targets/" in screen
    assert "apply the later edits" in fleet.ctl("why", "worker")
    for name in "worker", "cards":
        assert "--force" in fleet.ctl("resume", name, status=1)

    fleet.api.apply(motd("later"), later_image)
    wait_for(lambda: "Paused" not in fleet.ctl("status"), "the coordinator to resume both")
    fleet.await_target(later, ["host-1"])
    fleet.await_condition("DPUSet", "cards", "Ready")
    assert (host.reboots(), pushes(host)) == before and host.read("/etc/motd") == "later"
    assert fleet.pods() == {"served"} and not fleet.nodes["host-1"].unschedulable


@pytest.mark.slow
def test_a_pool_waits_for_a_host_that_has_not_reported_and_force_takes_a_host_back(fleet):
    ahead, silent = fleet.add_hosts(2)
    exported = fleet.roll(pool(), motd("exported"))
    path = export(fleet)
    fleet.roll(motd("later"))
    silent.agent.stop()
    lose_the_control_plane(fleet)
    fleet.ctl("restore", path)
    fleet.set_ready(ahead.name, True)
    fleet.await_output("until host-2 has reported", "status")
    fleet.api.delete("Node", silent.name)
    fleet.await_output("host-1 has moved on", "status")
    fleet.plane.kubectl("patch", "machineconfigpool", "worker", "--type=merge", '--patch={"spec": {"paused": false}}')
    fleet.await_quiet()
    assert ahead.read("/etc/motd") == "later" and "host-1 has moved on" in fleet.ctl("resume", "worker", status=1)
    fleet.ctl("resume", "--force", "worker")
    fleet.await_target(exported, [ahead.name])
    assert ahead.read("/etc/motd") == "exported"


@pytest.mark.slow
def test_a_broken_host_stays_cordoned_and_is_not_tried_again(fleet):
    host = fleet.add_host("host-1", "--tool=false=false")
    failing = [{"name": "no", "command": ["false"]}]
    fleet.render(pool(), motd("new"), policy(hooks={"afterApply": failing, "afterRollback": failing}))
    fleet.await_node("host-1", lambda node: node.json("progress").get("phase") == "Failed")
    path = export(fleet)
    lose_the_control_plane(fleet)
    fleet.ctl("restore", path)
    fleet.await_node("host-1", lambda node: node.state == "Degraded" and node.lastAppliedDrain.startswith("drain-"))
    fleet.await_quiet()
    assert fleet.changes("host-1", "unschedulable") == [False, True] and host.reboots() == 2


@pytest.mark.slow
def test_what_a_surge_has_borrowed_goes_back_and_hooks_that_have_run_do_not_run_again(fleet):
    jobs, provider = JobRunner(fleet), Provider(fleet, 2)
    fleet.apply_example("surge.yaml")
    fleet.api.patch("RolloutPolicy", "workers", {"spec": {"hooks": {"beforeRollout": [hook("first")]}}})
    fleet.annotate("m2", hold="true")
    target = fleet.render(pool(), motd("new"))
    fleet.await_target(target, ["m1", "m3"])
    path = export(fleet)
    provider.stop()
    moved = fleet.api.list("MachineDeployment") + fleet.api.list("Machine") + [fleet.api.get("RoleBinding",
                                                                                             "refit-surge")]

    lose_the_control_plane(fleet)
    install(fleet.plane)
    for item in moved:
        name = fleet.api.create({**item, "metadata": {**item["metadata"], "resourceVersion": None}})["metadata"]["name"]
        if "status" in item:
            fleet.api.patch(item["kind"], name, {"status": item["status"]}, subresource="status")
    provider.start()
    fleet.ctl("restore", path)
    fleet.annotate("m2", hold=None)
    fleet.await_stage("Complete", "workers")
    assert provider.counts == [2, 3, 2] and provider.names() == ["m1", "m2"]
    assert jobs.order() == ["first"] and not fleet.api.list("Job")


@pytest.mark.slow
def test_nothing_is_restored_while_a_leader_that_cannot_see_its_lease_may_still_act(bare_fleet):
    fleet, leases, created = bare_fleet, [], []
    fleet.api.apply(motd("a"))
    path = export(fleet)
    fleet.plane.clear()
    fleet.closers += [fleet.api.watch("Lease", lambda _, item: leases.append(item["spec"])).stop,
                      fleet.api.watch("MachineConfig", lambda *_: created.append(time.time())).stop]
    fleet.ctl("restore", path)
    taken, = wait_for(lambda: [each for each in leases if each.get("holderIdentity") == "refitctl-restore"])
    assert wait_for(lambda: created)[0] - datetime.datetime.fromisoformat(taken["renewTime"]).timestamp() >= 10


@pytest.mark.slow
def test_what_the_new_coordinator_has_set_before_the_restore_can_still_be_taken_back(fleet):
    wait_for(lambda: fleet.api.get("Secret", "refit-seal"), "the key")
    path = export(fleet)
    fleet.api.delete("Secret", "refit-seal")
    wait_for(lambda: fleet.api.get("Secret", "refit-seal"), "another key")
    fleet.add_host("host-1")
    fleet.api.apply(policy(nodeMetadata={"labels": {"early": "1"}}))
    fleet.await_node("host-1", lambda node: "early" in node.labels)
    fleet.ctl("restore", path)
    fleet.api.delete("RolloutPolicy", "default")
    assert "early" not in fleet.await_node("host-1", lambda node: not node.metadata).labels


@pytest.mark.slow
def test_a_file_that_is_cut_short_restores_nothing_and_one_saved_on_windows_all(bare_fleet):
    fleet = bare_fleet
    fleet.api.apply(pool(), motd("a"), motd("b", name="60-more"))
    path = export(fleet)
    lines = path.read_text().splitlines()
    fleet.plane.clear()
    for damaged, said in [(lines[:-1], "is not whole"), (lines[:1] + lines[2:], "is not whole"),
                          ([json.dumps(pool())], "export has not written this"), ([], "is not whole"),
                          ([lines[0].replace('"format":1', '"format":2')], "its format is 2")]:
        path.write_text("\n".join(damaged))
        assert said in fleet.ctl("restore", path, status=1)
    assert not fleet.api.list("MachineConfig")
    path.write_text("\ufeff" + "\r\n\r\n".join(lines))
    assert json.loads(fleet.ctl("restore", "--json", path)) == {"created": 3, "present": 0}


def test_an_export_of_a_new_control_plane_does_not_replace_the_backup(bare_fleet):
    bare_fleet.api.apply(pool())
    backup = (path := export(bare_fleet)).read_text()
    bare_fleet.api.delete("MachineConfigPool", "worker")
    assert "restore that export, or move it away" in bare_fleet.ctl("export", path, status=1)
    assert path.read_text() == backup


def test_the_examples_account_may_export(fleet, tmp_path):
    fleet.apply_example("export.yaml")
    fleet.add_host("host-1")
    fleet.roll(pool(), motd("new"))
    kubeconfig = fleet.plane.write_kubeconfig("export", {"token": fleet.plane.token("refit-export")})
    kinds = {json.loads(line).get("kind") for line in run(
        BUILD / "refitctl", f"--kubeconfig={kubeconfig}", "export", "-").splitlines()}
    fleet.plane.kubectl("delete", "cronjob", "--namespace=refit-system", "refit-export")
    assert kinds == {"Export", "Secret", "ConfigMap", "Node", "MachineConfig", "MachineConfigPool", None}


@pytest.mark.slow
def test_an_account_that_cannot_list_maintenances_exports_only_while_there_is_none(fleet):
    fleet.apply_example("export.yaml")
    fleet.plane.kubectl("delete", "cronjob", "--namespace=refit-system", "refit-export")
    fleet.plane.kubectl("patch", "clusterrole", "refit-export", "--type=json",
                        '--patch=[{"op": "remove", "path": "/rules/0"}]')
    kubeconfig = fleet.plane.write_kubeconfig("export", {"token": fleet.plane.token("refit-export")})
    account = f"--kubeconfig={kubeconfig}"
    fleet.add_host("host-1")
    fleet.ctl("export", account, path := fleet.directory / "export.jsonl")
    backup = path.read_text()

    fleet.api.apply(maintenance("host-1"))
    await_stage(fleet, "host-1", "Ready")
    assert "let this account list nodemaintenances" in fleet.ctl("export", account, path, status=1)
    assert path.read_text() == backup
