# SPDX-License-Identifier: Apache-2.0
"""A cluster with the first release installed as its manual said, and upgraded by the commands in docs/install.md.

Helm, the packages and the hosts' systemd are real. There is no kubelet, so this starts the programs that the chart's
Deployment and DaemonSet name.
"""
import os
import shutil
import urllib.request

from .container import Container
from .delivery import make_bundle, pod_command
from .guide import code_blocks
from .network import Namespace
from .support import BUILD, FIRST_RELEASE, PACKAGES, TOOLS, TOP, Process, run, wait_for

OLD = "0.1.0"
DEBS = "build/packages/deb"


def documented(containing):
    """The block of upgrade commands that has that word."""
    section = (TOP / "docs/install.md").read_text().partition(f"\n## Upgrading from {OLD}\n")[2]
    block, = (each for each in code_blocks(section, "sh") if containing in each)
    return block


def is_ready(address):
    try:
        with urllib.request.urlopen(f"http://{address}:8377/readyz"):
            return True
    except OSError:
        return False


def version_of_agent(host):
    """Of the process that runs, whatever is on the disk."""
    return host.shell("/proc/$(systemctl show --value -p MainPID refit-agent)/exe --version", check=False).split()[-1:]


class Installation:
    """The chart, and the coordinator's pod. A subclass brings the agent to the hosts."""
    values = ""

    def __init__(self, fleet):
        self.fleet, self.plane = fleet, fleet.plane
        self.new = run(BUILD / "refitctl", "--version").split()[-1]
        self.shell(FIRST_RELEASE, "helm upgrade --install refit deploy/chart --set image.repository=localhost/refit "
                                  f"--set 'coordinator.extraArgs={{--settle=100ms}}' {self.values}")
        self.kubeconfig = self.plane.write_kubeconfig("coordinator", {"token": self.plane.token("refit-coordinator")})
        self.start_coordinator(OLD)

    def shell(self, directory, script):
        return run("bash", "-ec", script, cwd=directory, env={
            "PATH": f"{TOOLS}/bin:{os.environ['PATH']}", "KUBECONFIG": str(self.plane.kubeconfig),
            "HOME": str(self.fleet.directory)})

    def container_of(self, kind, name, version):
        container, = self.fleet.api.get(kind, name, "refit-system")["spec"]["template"]["spec"]["containers"]
        assert container["image"] == f"localhost/refit:{version}"
        return container

    def start_coordinator(self, version):
        container, network = self.container_of("Deployment", "refit-coordinator", version), Namespace()
        program, *options = container["command"] + container["args"]
        self.fleet.closers.append(network.remove)
        self.fleet.coordinators.append(Process(
            [*network.enter, (FIRST_RELEASE if version == OLD else BUILD) / program, *options,
             f"--kubeconfig={self.kubeconfig}"], self.fleet.directory / f"coordinator-{version}.log"))
        wait_for(lambda: is_ready(network.address), "the coordinator's readiness", interval=0.2)

    def upgrade_chart(self):
        self.shell(TOP, documented("helm"))

    def replace_coordinator(self):
        assert self.fleet.coordinators[0].stop() == 0
        self.start_coordinator(self.new)
        wait_for(lambda: not self.fleet.api.get("ClusterRoleBinding", "refit:upgrade"), "the bridge to go")

    def add_host(self, name, **traits):
        host = Container(self.fleet, name, installed=False, **traits)
        host.await_boot()
        self.install_agent(host)
        self.fleet.await_node(name, lambda node: node.state == "Done")
        return host

    def await_new_agent(self, host):
        wait_for(lambda: version_of_agent(host) == [self.new], f"the new agent on {host.name}", 120, 0.5)


class ByChart(Installation):
    def __init__(self, fleet):
        super().__init__(fleet)
        self.bundles = {OLD: (FIRST_RELEASE / "bundle/current").resolve(),
                        self.new: make_bundle(fleet.directory / "bundle")}

    def run_pod(self, host, version):
        """A unit stands for the kubelet, which starts the pod again after a reboot."""
        command, = self.container_of("DaemonSet", "refit-agent", version)["command"]
        host.write("/srv/pod", "exec " + pod_command(host, self.bundles[version], "true", command,
                                                     source=FIRST_RELEASE if version == OLD else TOP))
        host.add_service("pod", "ExecStart=/bin/sh /srv/pod\nRestart=always", enable=False)
        host.shell("systemctl enable pod && systemctl restart pod")

    def install_agent(self, host):
        self.run_pod(host, OLD)
        self.await_pod(host, OLD)

    def upgrade_agent(self, host):
        self.run_pod(host, self.new)

    def await_pod(self, host, version):
        proven = host.root / "opt/refit/proven"
        wait_for(lambda: proven.is_symlink() and proven.readlink().name == self.bundles[version].name,
                 f"the pod of {version} on {host.name}", 120, 0.1)

    def await_new_agent(self, host):
        self.await_pod(host, self.new)
        super().await_new_agent(host)


class ByPackage(Installation):
    values = "--set agent.enabled=false"

    def install_agent(self, host):
        for package in FIRST_RELEASE.glob("*.deb"):
            shutil.copy(package, host.root / "srv")
        host.shell("apt install /srv/refit-agent_*.deb /srv/refitctl_*.deb && "
                   "sed -i s/^#dpu-timeout/dpu-timeout/ /etc/refit/agent.conf")

    def upgrade_agent(self, host):
        assert not self.fleet.api.get("DaemonSet", "refit-agent", "refit-system")
        shutil.copytree(PACKAGES / "deb", host.root / "srv" / DEBS, ignore=shutil.ignore_patterns("*dbgsym*"))
        host.shell('cd /srv; exec </dev/null; sudo() { "$@"; }; ' + documented("apt"))
        assert version_of_agent(host) == [self.new] and "\ndpu-timeout" in host.read("/etc/refit/agent.conf")
