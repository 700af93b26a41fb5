# SPDX-License-Identifier: Apache-2.0
"""A new kubelet: which ones the API server allows, and the example with two real ones."""
import hashlib
import json
import re
import shutil
from pathlib import Path

import pytest
import yaml

from lab import objects, system
from lab.container import start_node
from lab.control_plane import ControlPlane
from lab.debs import build_deb, use_repository
from lab.fleet import Fleet
from lab.kubelet import KUBELET, KubeletHost
from lab.network import ADDRESS
from lab.objects import WORKER, host_config, machine_config, pool
from lab.support import TOOLS, TOP, run

EXAMPLE = TOP / "examples/kubelet-upgrade"
PROGRAMS = "kubeadm", "kubelet"


def write_index(directory):
    (directory / "Packages").write_text(run("dpkg-scanpackages", "--multiversion", ".", cwd=directory))


def await_refusal(fleet, config):
    target = fleet.render(pool(), config)
    node = fleet.await_node("host-1", lambda node: node.json("progress").get("target") == target
                            and node.state == "Unreconcilable" and not node.slot)
    assert fleet.drains("host-1") == 0
    return node.reason


@pytest.mark.slow
def test_a_kubelet_that_the_api_server_does_not_support_is_refused_before_the_drain(fleet):
    host = start_node(fleet)
    for version in ("1.99.0-1.1", "1.20.0-1.1"):
        build_deb(fleet.files.directory, "kubelet", version)
    write_index(fleet.files.directory)
    use_repository(host, fleet.files)

    said = await_refusal(fleet, host_config(packages=[{"name": "kubelet"}]))
    assert said.startswith("KubeletSkew: kubelet 1.99.0 is newer than the API server")
    said = await_refusal(fleet, host_config(packages=[{"name": "kubelet", "version": "1.20.0-1.1"}]))
    assert said.startswith("KubeletSkew: kubelet 1.20.0 is too far behind")

    # Any program that prints a version above 1 stands for a kubelet that comes as a file.
    fleet.api.delete("HostConfig", "60-test")
    program = Path("/bin/bash").read_bytes()
    fleet.files.publish("program", program)
    source = {"source": fleet.files.url("program"),
              "verification": {"hash": "sha256-" + hashlib.sha256(program).hexdigest()}}
    said = await_refusal(fleet, machine_config(
        files=[{"path": "/opt/kubelet-next", "mode": 0o755, "contents": source}],
        links=[{"path": "/usr/local/bin/kubelet", "target": "/opt/kubelet-next"}]))
    assert said.startswith("KubeletSkew: kubelet 5.") and host.shell("ls /opt; ls /usr/share/kubelet", False) == ""


def publish_release(directory, programs):
    """Packages of the real PROGRAMS, as Kubernetes makes them. Returns the version."""
    version = run(programs / "kubelet", "--version").split("v")[1].strip()
    for name in PROGRAMS:
        (directory / f"{name}-{version}-1.1/usr/bin").mkdir(parents=True)
        shutil.copy(programs / name, directory / f"{name}-{version}-1.1/usr/bin")
        build_deb(directory, name, f"{version}-1.1")
    write_index(directory)
    return version


class KubeadmWorker(KubeletHost):
    """Its kubelet is from a package that is held, and reads the configuration that kubeadm writes."""
    base = "worker"

    def prepare(self, fleet):
        options = super().prepare(fleet)
        system.install_refit(self.root)
        (self.root / "usr/local/bin/kubelet").unlink()
        unit = "/usr/lib/systemd/system/kubelet.service"
        self.write(unit, self.read(unit).replace("/usr/local/bin", "/usr/bin")
                   .replace("[Unit]", "[Unit]\nStartLimitIntervalSec=0")
                   .replace("/etc/kubernetes/config.json", "/var/lib/kubelet/config.yaml"))
        self.write("/etc/kubernetes/before-kubelet", self.read("/etc/kubernetes/before-kubelet").split("[ !")[0])
        (self.directory / "kubelet/config.yaml").write_text(json.dumps(KUBELET))
        (self.directory / "kubelet/kubeadm-flags.env").write_text(
            'KUBELET_KUBEADM_ARGS="--container-runtime-endpoint=unix:///run/containerd/containerd.sock"\n')
        self.write("/etc/apt/sources.list", "")
        run("dpkg", f"--root={self.root}", "--install", *(fleet.directory / "older").glob("*.deb"))
        run("chroot", self.root, "apt-mark", "hold", *PROGRAMS)
        return options


def example(fleet, version):
    text = (EXAMPLE / "host-config.yaml").read_text().replace("1.34.3", version)
    text = re.sub(r"\[signed-by=\S+ \S+ /", f"[trusted=yes] {fleet.files.url('')} ./", text)
    # A container has no cgroup controllers.
    policy = (EXAMPLE / "policy.yaml").read_text().replace("node]", "node, --ignore-preflight-errors=all]")
    return yaml.safe_load(text), yaml.safe_load(policy)


def reported_version(fleet):
    return fleet.api.get("Node", "host-1")["status"]["nodeInfo"]["kubeletVersion"]


@pytest.mark.slow
def test_the_example_takes_a_kubeadm_worker_one_minor_version_up_or_back_to_where_it_was(tmp_path):
    (tmp_path / "plane").mkdir()
    with ControlPlane(tmp_path / "plane", ADDRESS, durable=False) as plane, Fleet(plane, tmp_path) as fleet:
        old = publish_release(tmp_path / "older", TOOLS / "kubernetes-older/bin")
        new = publish_release(fleet.files.directory, TOOLS / "bin")
        (tmp_path / "kubeadm.yaml").write_text(yaml.safe_dump_all([
            {"apiVersion": "kubeadm.k8s.io/v1beta4", "kind": "InitConfiguration",
             "localAPIEndpoint": {"advertiseAddress": ADDRESS}, "nodeRegistration": {"name": "other"}},
            {"apiVersion": "kubeadm.k8s.io/v1beta4", "kind": "ClusterConfiguration", "kubernetesVersion": new},
            {**KUBELET, "maxPods": 77, "enforceNodeAllocatable": ["none"],
             "authentication": {"x509": {"clientCAFile": "/etc/kubernetes/ca.crt"}}}]))
        fleet.api.create(objects.node("other", {WORKER: None}))
        run(TOOLS / "bin/kubeadm", "init", "phase", "upload-config", "all", f"--kubeconfig={plane.kubeconfig}",
            f"--config={tmp_path}/kubeadm.yaml")
        fleet.start_coordinator()
        host = KubeadmWorker(fleet, "host-1", [])
        shutil.copy(plane.authority.certificate, host.root / "etc/kubernetes/ca.crt")
        fleet.await_node("host-1", lambda node: node.state == "Done" and any(
            (each["type"], each["status"]) == ("Ready", "True") for each in node.item["status"]["conditions"]), 240)
        fleet.api.patch("Node", "host-1", {"metadata": {"labels": {WORKER: ""}, "annotations": {
            "kubeadm.alpha.kubernetes.io/cri-socket": "unix:///run/containerd/containerd.sock"}}})
        assert reported_version(fleet) == f"v{old}"

        config, policy = example(fleet, new)
        failing = {"timeout": "30s", "commands": [["sh", "-c", f"kubelet --version | grep -F {old}"]]}
        fleet.render(pool(), config, {**policy, "spec": {**policy["spec"], "health": failing}})
        node = fleet.await_node("host-1", lambda node: node.json("progress").get("phase") == "Failed", 400)
        assert node.reason.startswith("Unhealthy"), node.reason
        fleet.await_node("host-1", lambda node: not node.slot and not node.unschedulable)
        fleet.await_node("host-1", lambda node: reported_version(fleet) == f"v{old}")

        fleet.api.apply(policy)
        fleet.await_quiet()
        fleet.ctl("retry", "host-1")
        fleet.await_target(fleet.target(), ["host-1"], 400)
        assert reported_version(fleet) == f"v{new}" and (host.boots, fleet.drains("host-1")) == (1, 2)
        assert fleet.api.get("Node", "host-1")["status"]["capacity"]["pods"] == "77"
        assert tuple(host.shell("apt-mark showhold").split()) == PROGRAMS
