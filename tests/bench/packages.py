# SPDX-License-Identifier: Apache-2.0
"""An upgrade of many packages with the real apt and dnf, on offline roots."""
import gzip
import hashlib
import io
import os
import tarfile
from pathlib import Path

from lab.debs import AptHost
from lab.host import Host
from lab.objects import WORKER, host_config, machine_config, node, pool
from lab.rpms import DnfHost
from lab.support import run, wait_for

from .figures import against, duration, timed

COUNTS = (200, 2000)
PATIENCE = 1800


def tar_of(files):
    archive = io.BytesIO()
    with tarfile.open(fileobj=archive, mode="w:gz", format=tarfile.GNU_FORMAT) as tar:
        for path, text in files.items():
            member = tarfile.TarInfo(path)
            member.type, member.mode = (tarfile.DIRTYPE, 0o755) if text is None else (tarfile.REGTYPE, 0o644)
            member.size = len(text or "")
            tar.addfile(member, io.BytesIO((text or "").encode()))
    return archive.getvalue()


def build_debs(directory, count, version):
    """Without dpkg-deb, which would take longer than what is measured."""
    index = ""
    for name in (f"tool-{number}" for number in range(count)):
        control = f"Package: {name}\nVersion: {version}\nArchitecture: all\nMaintainer: none\nDescription: test\n"
        data = tar_of({"./usr": None, "./usr/share": None, f"./usr/share/{name}": version})
        members = {"debian-binary": b"2.0\n", "control.tar.gz": tar_of({"./control": control}), "data.tar.gz": data}
        deb = b"!<arch>\n" + b"".join(
            f"{member:<16}{0:<12}{0:<6}{0:<6}{100644:<8}{len(content):<10}`\n".encode() + content
            + b"\n" * (len(content) % 2) for member, content in members.items())
        (directory / f"{name}-{version}.deb").write_bytes(deb)
        index += f"{control}Filename: {name}-{version}.deb\nSize: {len(deb)}\n"
        index += f"SHA256: {hashlib.sha256(deb).hexdigest()}\n\n"
    (directory / "Packages.gz").write_bytes(gzip.compress(index.encode()))


def build_rpms(directory, count, version):
    """As the parts of one source package, for the same reason."""
    spec = directory / "tool.spec"
    spec.write_text(
        f"Name: tool\nVersion: {version}\nRelease: 1\nSummary: test\nLicense: none\nBuildArch: noarch\n%description\n"
        f"%install\nmkdir -p %buildroot/usr/share\n"
        f"for number in $(seq 0 {count - 1}); do echo {version} >%buildroot/usr/share/tool-$number; done\n" + "".join(
            f"%package {number}\nSummary: test\nAutoReqProv: no\n%description {number}\n"
            f"%files {number}\n/usr/share/tool-{number}\n" for number in range(count)))
    run("rpmbuild", "-bb", "-D", f"_topdir {directory}.work", "-D", f"_rpmdir {directory}", "-D", "__os_install_post :",
        "-D", "_build_name_fmt %%{NAME}-%%{VERSION}.rpm", spec, timeout=PATIENCE)


class Apt(AptHost):
    name, peer = "apt", "apt-get install"
    build = staticmethod(build_debs)

    def offer(self, count):
        self.withdraw()
        build_debs(self.server.directory, count, "2")

    def install_all(self):
        self.run("dpkg", f"--install --recursive {self.built}")

    def download(self):
        self.run("apt-get", "update")
        self.run("apt-get", "-y --download-only dist-upgrade")

    def upgrade(self):
        self.run("apt-get", "-y -o Dpkg::Use-Pty=false install 'tool-*'")


class Dnf(DnfHost):
    name, peer = "dnf", "dnf upgrade"
    build = staticmethod(build_rpms)

    def offer(self, count):
        self.withdraw()
        build_rpms(self.server.directory, count, "2")
        self.publish()

    def install_all(self):
        self.run("rpm", f"--install {self.built}/*.rpm")

    def download(self):
        self.run("dnf", "-y --downloadonly upgrade")

    def upgrade(self):
        self.run("dnf", "-y upgrade")


def measure(work, agent=None):
    """The seconds that WORK takes, and the CPU seconds of AGENT's workers, or else of this process's children."""
    def children_cpu():
        wait_for(lambda: not (agent and agent.children()), "the worker to end", PATIENCE)
        fields = Path(f"/proc/{agent.child.pid if agent else 'self'}/stat").read_text().rpartition(")")[2].split()
        return (int(fields[13]) + int(fields[14])) / os.sysconf("SC_CLK_TCK")
    before = children_cpu()
    return timed(work), children_cpu() - before


def row(work, ours, peer, theirs):
    return work, f"{duration(ours[0])}; {duration(ours[1])} of CPU", against([ours[0]], peer, [theirs[0]]), \
        against([ours[1]], "  its CPU", [theirs[1]])


def compare(fleet, kind, count):
    """No repository has the old versions any more, so Refit rebuilds them all for its rollback."""
    name = f"{kind.name}-{count}"
    built = fleet.directory / f"{name}-first"
    built.mkdir()
    kind.build(built, count, "1")
    host = fleet.add_host(name, *kind.options)
    ours, theirs = (kind(each, fleet.files, built) for each in (host, Host(fleet.directory / f"{name}-peer")))
    ours.install_all()
    theirs.install_all()
    ours.offer(count)
    fleet.await_target(fleet.target(), [name])
    fleet.add_pod(name, name, owner=None)

    def prepare():
        fleet.render(host_config(upgrade={"revision": name}))
        view = fleet.await_node(name, lambda view: view.blockedBy or view.reason, PATIENCE)
        assert not view.reason, view.reason

    def apply():
        fleet.api.delete("Pod", name)
        fleet.await_target(fleet.target(), [name], PATIENCE)

    yield row(f"{count:,} packages on {kind.name}, before the drain", measure(prepare, host.agent),
              "only downloading them", measure(theirs.download))
    yield row("  after the drain", measure(apply, host.agent),
              f"{kind.peer}, once they are downloaded", measure(theirs.upgrade))
    assert ours.installed() == theirs.installed() == sorted(f"tool-{number}-2" for number in range(count))
    fleet.hosts.pop(name).stop()
    fleet.api.delete("Node", name)
    target = fleet.target()
    fleet.api.delete("HostConfig", host_config()["metadata"]["name"])
    wait_for(lambda: fleet.target() != target, "the first target")


def packages(fleet, kinds=(Apt, Dnf), counts=COUNTS):
    fleet.start_coordinator()
    # The only node of a cluster is not drained.
    fleet.api.create(node("other", {WORKER: None}))
    fleet.render(pool(), machine_config())
    for kind in kinds:
        for count in counts:
            yield from compare(fleet, kind, count)
