"""The agent in place of OpenShift's daemon."""
import json
import os
import shutil

import pytest
import yaml

from lab import objects
from lab.control_plane import ControlPlane
from lab.fleet import Fleet
from lab.objects import UPSTREAM, machine_config, rule
from lab.support import TOP, Process, wait_for

UNIT = {"name": "a.service", "enabled": True, "contents": "[Install]\nWantedBy=multi-user.target\n"}
THEIRS = machine_config("rendered-old", {"/etc/motd": "theirs", "/etc/made": "x"}, units=[UNIT])


def as_their_daemon_left_it(host):
    host.apply(THEIRS)
    shutil.rmtree(host.path("/var/lib/refit"))
    host.write("/etc/machine-config-daemon/currentconfig", json.dumps(THEIRS))
    host.write("/etc/machine-config-daemon/orig/etc/motd.mcdorig", "stock\n", 0o640)
    host.write("/etc/machine-config-daemon/noorig/etc/made.mcdnoorig", "")


def test_taking_over_costs_no_reboot_and_keeps_the_originals(bare_fleet):
    fleet = bare_fleet

    def prepare(host):
        as_their_daemon_left_it(host)
        host.write("/proc/77/cmdline", "/usr/bin/machine-config-daemon\0start\0")
    fleet.api.apply(THEIRS, machine_config("rendered-new"))
    host = fleet.add_host("host-1", prepare=prepare, adopt=False)
    fleet.annotate("host-1", currentConfig="rendered-old", desiredConfig="rendered-old", state="Done")
    fleet.await_node("host-1", lambda node: "machine-config-daemon runs" in node.json("progress").get("waiting", ""))
    assert not host.journal() and set(fleet.changes("host-1", "state")) <= {"", "Done"}

    host.path("/proc/77/cmdline").unlink()
    fleet.await_node("host-1", lambda node: node.json("progress")["phase"] == "Done")
    assert (host.reboots(), fleet.changes("host-1", "desiredDrain")) == (0, [""])
    assert "no earlier config" in host.ctl("rollback", status=1).stderr

    host.agent.stop()
    shutil.rmtree(host.path("/etc/machine-config-daemon"))
    host.apply(machine_config())
    assert (host.read("/etc/motd"), host.path("/etc/motd").stat().st_mode & 0o777) == ("stock\n", 0o640)
    assert host.read("/etc/made") is None and not list(host.path("/etc/systemd").rglob("a.service"))


def test_a_first_update_takes_away_what_their_daemon_wrote_keys_included(host):
    as_their_daemon_left_it(host)
    host.write("/home/core/.ssh/authorized_keys.d/ignition", "ssh-ed25519 revoked")
    host.apply(machine_config())
    assert [host.read(path) for path in ("/etc/motd", "/etc/made", "/home/core/.ssh/authorized_keys.d/ignition")] == \
        ["stock\n", None, None]


def test_a_single_replica_is_not_drained_and_the_force_file_reboots_once(bare_fleet):
    fleet = bare_fleet
    host = fleet.add_host("host-1", "--reboot-command=true")
    fleet.api.apply(machine_config(files={"/etc/motd": "new"}))
    fleet.api.patch("Node", "host-1", {"metadata": {"annotations": {
        UPSTREAM + "controlPlaneTopology": "SingleReplica", UPSTREAM + "desiredConfig": "50-test"}}})
    for forced in (False, True):
        if forced:
            host.write("/run/machine-config-daemon-force", "")
            host.agent.restart()
        fleet.await_node("host-1", lambda node: getattr(node, "post-config-action") == "Rebooting")
        host.reboot()
        fleet.await_target("50-test")
    assert fleet.changes("host-1", "post-config-action") == ["", "Rebooting", "", "Rebooting", ""]
    assert fleet.changes("host-1", "desiredDrain") == [""] and host.read("/run/machine-config-daemon-force") is None


def open_crd(group, plural, kind):
    schema = {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": True}}
    return {"apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinition",
            "metadata": {"name": f"{plural}.{group}"},
            "spec": {"group": group, "scope": "Cluster", "names": {"plural": plural, "kind": kind},
                     "versions": [{"name": "v1", "served": True, "storage": True, "schema": schema}]}}


@pytest.fixture
def openshift(tmp_path):
    """A control plane with the agent's RBAC and none of Refit's CRDs."""
    (tmp_path / "plane").mkdir()
    with ControlPlane(tmp_path / "plane", durable=False, with_refit=False) as plane, Fleet(plane, tmp_path) as fleet:
        plane.kubectl("apply", *(f"--filename={TOP}/deploy/chart/templates/{name}.yaml"
                                 for name in ("namespaces", "rbac-agent")))
        yield fleet


def create(fleet, *items):
    fleet.plane.kubectl("apply", "--server-side", "-f", "-", input=yaml.safe_dump_all(items))


def set_disruption_policy(fleet):
    fleet.plane.kubectl("wait", "--for=condition=Established", "crd", "--all")
    create(fleet, {"apiVersion": "operator.openshift.io/v1", "kind": "MachineConfiguration",
                   "metadata": {"name": "cluster"},
                   "spec": {"managementState": "Managed",
                            "nodeDisruptionPolicy": {"files": [rule("/etc/motd", "None")]}}})


def test_without_refits_crds_the_disruption_policy_is_openshifts(openshift):
    fleet = openshift
    create(fleet, open_crd("operator.openshift.io", "machineconfigurations", "MachineConfiguration"),
           open_crd(UPSTREAM[:-1], "machineconfigs", "MachineConfig"))
    set_disruption_policy(fleet)
    create(fleet, machine_config(files={"/etc/motd": "new"}))
    host = fleet.add_host("host-1")
    fleet.annotate("host-1", desiredConfig="50-test")
    fleet.await_target("50-test")
    assert (host.read("/etc/motd"), host.reboots(), fleet.changes("host-1", "desiredDrain")) == ("new", 0, [""])


@pytest.mark.upstream
def test_upstreams_controllers_roll_three_agents(openshift, tmp_path):
    fleet = openshift
    fleet.plane.kubectl("apply", "--server-side", "-f", os.environ["UPSTREAM_CRDS"])
    # A valid one would need a whole cluster's facts.
    create(fleet, open_crd(UPSTREAM[:-1], "controllerconfigs", "ControllerConfig"))
    set_disruption_policy(fleet)
    configs = {"quiet": {"/etc/motd": "new"}, "reboot": {"/etc/motd": "new", "/etc/x": ""},
               "bad": {"/etc/passwd/x": ""}}
    create(fleet, *(machine_config(f"rendered-{name}", files) for name, files in configs.items()),
           {"apiVersion": UPSTREAM + "v1", "kind": "ControllerConfig",
            "metadata": {"name": "machine-config-controller"},
            "spec": {"infra": {"status": {"controlPlaneTopology": "HighlyAvailable"}}}})
    hosts = fleet.add_hosts(3)
    fleet.add_pod("web", "host-1")
    controller = Process([os.environ["UPSTREAM_CONTROLLER"], fleet.plane.kubeconfig], tmp_path / "controller.log")
    fleet.closers.append(controller.stop)

    def roll(name):
        create(fleet, objects.pool(configuration={"name": name}))
        fleet.await_target(name, timeout=240)
    roll("rendered-quiet")
    assert [(fleet.drains(host.name), host.reboots()) for host in hosts] == [(0, 0)] * 3
    roll("rendered-reboot")
    assert [(fleet.drains(host.name), host.reboots()) for host in hosts] == [(1, 1)] * 3
    assert fleet.most_out() == 1 and not fleet.pods()

    create(fleet, objects.pool(configuration={"name": "rendered-bad"}))
    wait_for(lambda: fleet.api.get("MachineConfigPool", "worker")["status"].get("degradedMachineCount"), "the count")
    assert any(node.reason.startswith("PathConflict") for node in fleet.nodes.values())
    assert sorted(node.state for node in fleet.nodes.values()) == ["Done", "Done", "Unreconcilable"]
    assert not any(node.unschedulable for node in fleet.nodes.values())
