# SPDX-License-Identifier: Apache-2.0
"""The agent under HyperShift's in-place upgrader, which the tests play, and the coordinator in that role."""
import base64

import pytest

from lab.container import Container
from lab.delivery import forbid_what_selinux_would, image_user, make_bundle, pod_command
from lab.hypershift import ENCODINGS, payload, project
from lab.objects import machine_config, motd, manifest, pool
from lab.support import wait_for


@pytest.fixture
def volume(tmp_path):
    project(tmp_path / "volume", "00000000", payload(motd("stale")))
    return tmp_path / "volume"


def request(fleet, verb):
    return fleet.await_node("host-1", lambda node: node.desiredDrain.startswith(verb) and
                            node.desiredDrain != node.lastAppliedDrain)


def answer(fleet, verb):
    node = request(fleet, verb)
    fleet.cordon("host-1", verb == "drain")
    fleet.annotate("host-1", lastAppliedDrain=node.desiredDrain)
    return node


@pytest.mark.parametrize("encoding", ENCODINGS)
def test_the_order_of_annotations_and_no_stale_volume_is_applied(bare_fleet, volume, encoding):
    fleet = bare_fleet
    host = fleet.add_host("host-1", "start", f"--desired-configmap={volume}")
    fleet.annotate("host-1", desiredConfig="0a1b2c3d")
    fleet.await_node("host-1", lambda node: node.state == "Working")
    project(volume, "0a1b2c3d", payload(motd("new"), encoding))
    answer(fleet, "drain")
    done = answer(fleet, "uncordon")
    assert (done.state, done.currentConfig, host.reboots()) == ("Done", "0a1b2c3d", 1)
    assert fleet.changes("host-1", "state") == ["", "Done", "Working", "Done"]
    assert fleet.changes("host-1", "post-config-action") in (["", "Rebooting", ""], [""])
    assert host.read("/etc/motd") == "new" and host.read("/etc/kubernetes/kubeconfig") is None
    assert len(host.journal()["history"]) == 1


def test_a_pending_request_is_never_replaced(bare_fleet, volume):
    fleet = bare_fleet
    host = fleet.add_host("host-1", f"--desired-configmap={volume}")
    fleet.annotate("host-1", desiredConfig="00000000")
    first = request(fleet, "drain").desiredDrain
    project(volume, "11111111", payload(motd("new")))
    fleet.annotate("host-1", desiredConfig="11111111")
    node = fleet.await_node("host-1", lambda node: node.json("progress").get("target") == "11111111")
    assert node.desiredDrain == first
    for verb in ("drain", "uncordon", "drain", "uncordon"):
        answer(fleet, verb)
    assert (host.read("/etc/motd"), host.reboots()) == ("new", 1)


@pytest.mark.parametrize("content, reason", [(payload(motd("x", fips=True)), "Unsupported"), (b"{}", "no inline"),
                                             (b"H4sI!", "not JSON, gzip or base64")],
                         ids=["unsupported", "empty", "undecodable"])
def test_every_failure_is_degraded_and_a_corrected_payload_heals_it(bare_fleet, volume, content, reason):
    fleet = bare_fleet
    fleet.add_host("host-1", f"--desired-configmap={volume}")
    project(volume, "11111111", content)
    fleet.annotate("host-1", desiredConfig="11111111")
    assert fleet.await_node("host-1", lambda node: reason in node.reason).state == "Degraded"
    project(volume, "22222222", payload(machine_config()))
    fleet.annotate("host-1", desiredConfig="22222222")
    fleet.await_target("22222222")


@pytest.mark.slow
def test_upstreams_command_line_in_a_pod_restarts_the_runtime_and_reboots(bare_fleet, tmp_path):
    fleet = bare_fleet
    host = Container(fleet, "host-1", installed=False)
    bundle = make_bundle(tmp_path / "bundle")
    host.await_boot()
    forbid_what_selinux_would(host, "read-only")
    (host.root / "usr/sbin/update-ca-trust").symlink_to("/bin/true")
    host.shell("cd /usr/lib/systemd/system && cp kubelet.service crio.service && systemctl enable --now crio")
    runtime = host.shell("systemctl show -p MainPID crio")

    def start_pod():
        """It names no user, so the image's counts."""
        host.shell("systemd-run " + pod_command(
            host, bundle, "true", "machine-config-daemon start --node-name=host-1 --root-mount=/rootfs "
            "--kubeconfig=/etc/kubernetes/kubelet.conf --desired-configmap=/srv/volume", image_user()))
    anchor = {"/etc/pki/ca-trust/source/anchors/a.crt": "x"}
    project(host.root / "srv/volume", "11111111", payload(machine_config(files=anchor)))
    fleet.annotate("host-1", desiredConfig="11111111")
    start_pod()
    fleet.await_target("11111111")
    assert host.shell("systemctl show -p MainPID crio") != runtime
    assert host.shell("ls /run | grep refit-worker", check=False) == ""

    project(host.root / "srv/volume", "22222222", payload(machine_config(files={**anchor, "/etc/motd": "new"})))
    fleet.annotate("host-1", desiredConfig="22222222")
    answer(fleet, "drain")
    wait_for(lambda: host.journal()["current"]["config"] == "22222222", "the commit, with no pod")
    assert (host.boots, fleet.nodes["host-1"].state) == (2, "Working")
    start_pod()
    assert answer(fleet, "uncordon").state == "Done"


def test_a_pool_waits_for_its_payload_and_each_node_gets_its_release(fleet):
    def token(text, release):
        return {**manifest("Secret", "token"), "stringData": {"release": release},
                "data": {"payload": base64.b64encode(payload(motd(text))).decode()}}
    hosts = fleet.add_hosts(2)
    worker = pool()
    worker["metadata"]["annotations"] = {"refit.dev/payloadSecret": "token"}
    fleet.api.apply(worker, motd("not this one"))
    fleet.await_condition("MachineConfigPool", "worker", "RenderDegraded", containing="waiting for a payload")
    for text, release in [("one", "4.20.1"), ("two", "4.20.2"), ("two", "4.20.3")]:
        fleet.api.apply(token(text, release))
        for host in hosts:
            fleet.await_node(host.name, lambda node: node.release == release)
            assert host.read("/etc/motd") == text
    assert fleet.most_out() == 1 and [host.reboots() for host in hosts] == [2, 2]
    assert "No node would change" in fleet.ctl("plan", "--cluster", hosts[0].save(motd("nor this")))
