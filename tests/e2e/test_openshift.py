# SPDX-License-Identifier: Apache-2.0
"""The agent in place of OpenShift's daemon."""
import json
import shutil

import pytest

from lab import objects, upstream
from lab.objects import UPSTREAM, file, machine_config, open_definition
from lab.support import wait_for
from lab.upstream import create

UNIT = {"name": "a.service", "enabled": True, "contents": "[Install]\nWantedBy=multi-user.target\n"}
THEIRS = machine_config("rendered-old", {"/etc/motd": "theirs", "/etc/made": "x"}, units=[UNIT])


def as_their_daemon_left_it(host):
    host.apply(THEIRS)
    shutil.rmtree(host.path("/var/lib/refit"))
    host.write("/etc/machine-config-daemon/currentconfig", json.dumps(THEIRS))
    host.write("/etc/machine-config-daemon/orig/etc/motd.mcdorig", "stock\n", 0o640)
    host.write("/etc/machine-config-daemon/noorig/etc/made.mcdnoorig", "")


def test_taking_over_costs_no_reboot_and_keeps_the_originals(foreign_fleet):
    fleet = foreign_fleet

    def prepare(host):
        as_their_daemon_left_it(host)
        host.write("/proc/77/cmdline", "/usr/bin/machine-config-daemon\0start\0")
    fleet.api.apply(THEIRS, machine_config("rendered-new"))
    host = fleet.add_host("host-1", prepare=prepare, adopt=False)
    fleet.annotate("host-1", currentConfig="rendered-old", desiredConfig="rendered-old", state="Done")
    fleet.await_node("host-1", lambda node: "machine-config-daemon runs" in node.json("progress").get("waiting", ""))
    assert not host.journal() and set(fleet.changes("host-1", "state")) <= {"", "Done"}

    host.path("/proc/77/cmdline").unlink()
    fleet.await_node("host-1", lambda node: node.json("progress").get("phase") == "Done")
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


@pytest.mark.parametrize("stub", [json.dumps(machine_config()), ""], ids=["no-entries", "no-bytes"])
@pytest.mark.parametrize("record", ["/etc/mcd-currentconfig.json", "/etc/mcs-machine-config-content.json"])
def test_under_hypershift_the_first_boots_empty_record_is_passed_over(host, record, stub):
    as_their_daemon_left_it(host)
    host.write(record, json.dumps(THEIRS))
    host.write("/etc/machine-config-daemon/currentconfig", stub)
    host.apply(machine_config())
    assert (host.read("/etc/motd"), host.read("/etc/made")) == ("stock\n", None)


def test_disks_from_the_install_are_accepted_until_they_change(host):
    def with_disk(size):
        config = machine_config(files={"/etc/motd": "new"})
        config["spec"]["config"]["storage"].update(
            disks=[{"device": "/dev/sdb", "partitions": [{"label": "var", "sizeMiB": size}]}],
            filesystems=[{"device": "/dev/disk/by-partlabel/var", "format": "xfs"}])
        return config
    assert "not installed with" in host.ctl("validate", with_disk(9)).stdout
    assert "Unsupported" in host.apply(with_disk(9), status=1).stderr
    host.write("/etc/mcs-machine-config-content.json", json.dumps(with_disk(9)))
    host.apply(with_disk(9))
    host.path("/etc/mcs-machine-config-content.json").unlink()
    assert host.plan(with_disk(9))["changes"] == []
    refusal = host.apply(with_disk(10), status=1).stderr
    assert "storage.disks" in refusal and "storage.filesystems" not in refusal


def test_what_their_daemon_accepted_stops_neither_the_takeover_nor_a_later_update(foreign_fleet):
    def rendered(name, text):
        config = machine_config(name, [file("/etc/motd", text), file("/etc/odd", "x", mode=644)],
                                units=[{"name": "absent.service", "enabled": True},
                                       {"name": "odd.service", "contents": "a remark\n[Unit]\n"}],
                                links=[{"path": "/etc/link", "target": "motd"}])
        config["spec"]["config"]["ignition"]["proxy"] = {"httpProxy": "http://proxy.example.com"}
        config["spec"]["config"]["kernelArguments"] = {"shouldExist": ["quiet"]}
        return config

    def prepare(host):
        host.write("/etc/machine-config-daemon/currentconfig", json.dumps(rendered("rendered-old", "stock\n")))
        host.write("/etc/odd", "x")
        host.path("/etc/link").symlink_to("motd")
    fleet = foreign_fleet
    fleet.api.apply(rendered("rendered-old", "stock\n"), rendered("rendered-new", "new"), objects.quiet_policy())
    host = fleet.add_host("host-1", prepare=prepare, adopt=False)
    fleet.annotate("host-1", currentConfig="rendered-old", desiredConfig="rendered-old", state="Done")
    wait_for(lambda: host.journal().get("current", {}).get("id"), "the takeover")
    fleet.annotate("host-1", desiredConfig="rendered-new")
    fleet.await_target("rendered-new")
    assert (host.read("/etc/motd"), host.read("/etc/odd"), host.reboots()) == ("new", "x", 0)
    assert set(fleet.changes("host-1", "state")) <= {"", "Working", "Done"}
    assert all(name in host.ctl("history").stdout for name in ("/etc/odd", "odd.service", "absent.service"))


def test_a_single_replica_is_not_drained_and_the_force_file_reboots_once(foreign_fleet):
    fleet = foreign_fleet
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


@pytest.fixture
def openshift(tmp_path):
    with upstream.cluster(tmp_path) as fleet:
        yield fleet


@pytest.mark.slow
def test_without_refits_crds_the_disruption_policy_is_openshifts(openshift):
    fleet = openshift
    create(fleet, open_definition("operator.openshift.io/v1", "MachineConfiguration"),
           open_definition(UPSTREAM + "v1", "MachineConfig"))
    upstream.set_disruption_policy(fleet, "/etc/motd")
    create(fleet, machine_config(files={"/etc/motd": "new"}))
    host = fleet.add_host("host-1")
    fleet.annotate("host-1", desiredConfig="50-test")
    fleet.await_target("50-test")
    assert (host.read("/etc/motd"), host.reboots(), fleet.changes("host-1", "desiredDrain")) == ("new", 0, [""])


@pytest.mark.upstream
def test_upstreams_controllers_roll_three_agents(openshift):
    fleet = openshift
    upstream.install(fleet, "/etc/motd")
    configs = {"quiet": {"/etc/motd": "new"}, "reboot": {"/etc/motd": "new", "/etc/x": ""},
               "bad": {"/etc/passwd/x": ""}}
    create(fleet, *(machine_config(f"rendered-{name}", files) for name, files in configs.items()))
    hosts = fleet.add_hosts(3)
    fleet.add_pod("web", "host-1")
    upstream.start_controller(fleet)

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
