# SPDX-License-Identifier: Apache-2.0
"""A host with systemd as PID 1, under systemd-nspawn. It really reboots."""
import contextlib
import json
import os
import signal
import subprocess
import threading
from pathlib import Path

from . import objects, system
from .bluefield.simulator import Simulator
from .network import Namespace
from .support import Process, run, wait_for

REBOOT_STATUS = 133
BOOT_SCRIPT = """mount -t tmpfs tmpfs /run/systemd && mount -t cgroup2 cgroup2 /sys/fs/cgroup &&
mkdir -p /sys/fs/cgroup/$0 && echo $$ >/sys/fs/cgroup/$0/cgroup.procs && exec "$@\""""
CLEAN_SCRIPT = "mount -t cgroup2 cgroup2 /sys/fs/cgroup && find /sys/fs/cgroup/$0 -depth -type d -delete"


class Container:
    agent = None
    base = "container"

    def __init__(self, fleet, name, cards=(), with_agent=True, installed=True, sysctls=False):
        """With SYSCTLS, /proc/sys/net is writable. It belongs to this host's own network namespace."""
        self.name, self.directory = name, fleet.directory / name
        self.root = system.mount_root(self.base, self.directory)
        self.network = Namespace()
        self.port, self.address = self.network.port, self.network.address
        system.set_up(self.root, name, with_agent and fleet.plane.node_kubeconfig(name), {})
        if installed:
            system.install_refit(self.root, with_agent)
        hardware = self.directory / "hardware"
        hardware.mkdir()
        self.simulator = cards and Simulator(self.directory / "cards", hardware, name, cards)
        self.cards = self.simulator.cards if cards else []
        binds = [f"--bind={hardware}/dev/rshim{index}:/dev/rshim{index}" for index in range(len(cards))]
        binds += [f"--bind={hardware}/sys/bus/pci:/sys/bus/pci"] if cards else ["--tmpfs=/sys/bus/pci"]

        binds += self.prepare(fleet)
        self.group = f"refit-lab-{os.getpid()}-{self.port}"
        Path("/run/systemd").mkdir(exist_ok=True)
        self.boots, self.stopping, self.lock = 1, False, threading.Lock()
        self.process = Process(
            ["unshare", "--mount", "sh", "-c", BOOT_SCRIPT, self.group, "systemd-nspawn", "--boot", "-D", self.root,
             "-M", self.group, "--register=no", "--keep-unit", f"--network-namespace-path=/run/netns/{self.port}",
             "--capability=CAP_NET_ADMIN", "--resolv-conf=off", "--link-journal=no", "--timezone=off",
             "--console=passive", f"--hostname={name}", *binds],
            self.directory / "nspawn.log",
            {"SYSTEMD_NSPAWN_UNIFIED_HIERARCHY": "1", "SYSTEMD_NSPAWN_API_VFS_WRITABLE": "network" if sysctls else "0"})
        self.supervisor = threading.Thread(target=self._supervise)
        self.supervisor.start()
        fleet.hosts[name] = self

    def prepare(self, fleet):
        """The last step before the first boot. Returns more options for systemd-nspawn."""
        if self.read("/etc/kubernetes/kubelet.conf"):
            fleet.api.create(objects.node(self.name))
        return []

    def _supervise(self):
        while True:
            status = self.process.child.wait()
            with self.lock:
                run("unshare", "--mount", "sh", "-c", CLEAN_SCRIPT + " || true", self.group)
                if self.stopping or status not in (REBOOT_STATUS, 1):
                    return
                self.boots += 1
                run("ip", "-n", self.port, "link", "set", "eth0", "up")
                self.process.start()

    def _init(self):
        try:
            return next((pid for pid in self.process.children()
                         if Path(f"/proc/{pid}/comm").read_text() == "systemd\n"),
                        None)
        except OSError:
            return None

    def shell(self, script, check=True):
        result = subprocess.run(["nsenter", "-a", "-t", str(wait_for(self._init, "PID 1")), "env", "-i",
                                 "PATH=/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin", "sh", "-c", script],
                                capture_output=True, text=True, timeout=120)
        assert not check or result.returncode == 0, result.stdout + result.stderr
        return result.stdout.strip()

    def await_boot(self, number=1):
        wait_for(lambda: self.boots >= number and self.shell("systemctl is-system-running", False) in
                 ("running", "degraded"), f"boot {number}", interval=0.1)

    def cut_power(self):
        os.kill(self._init(), signal.SIGKILL)

    def read(self, path):
        place = self.root / path.lstrip("/")
        return place.read_text() if place.exists() else None

    def write(self, path, content, mode=0o644):
        place = self.root / path.lstrip("/")
        place.parent.mkdir(parents=True, exist_ok=True)
        place.write_text(content)
        place.chmod(mode)

    def add_service(self, name, text, enable=True):
        """A vendor's service. TEXT is its [Service] section."""
        self.write(f"/usr/lib/systemd/system/{name}.service",
                   f"[Service]\n{text}\n[Install]\nWantedBy=multi-user.target\n")
        self.shell("systemctl daemon-reload" + f" && systemctl enable --now {name}" * enable)

    def states(self, *units):
        return self.shell("systemctl is-active " + " ".join(units), check=False).split()

    def apply(self, *manifests, options=""):
        """Runs refitctl apply, and returns all that it prints."""
        self.write("/root/manifests.json", "\n".join(map(json.dumps, manifests)))
        return self.shell(f"refitctl apply {options} /root/manifests.json 2>&1", check=False)

    def journal(self):
        return json.loads(self.read("/var/lib/refit/journal.json") or "{}")

    def log_entries(self):
        return [json.loads(line) for line in self.shell("journalctl -t refit-agent -o json").splitlines()]

    def stop(self):
        with self.lock:
            self.stopping = True
        while self.supervisor.is_alive():
            if pid := self._init():
                with contextlib.suppress(ProcessLookupError):
                    os.kill(pid, signal.SIGKILL)
            self.supervisor.join(0.1)
        log = run("chroot", self.root, "sh", "-c", "journalctl -q -D /var/log/journal 2>&1 || true")
        (self.directory / "journal.log").write_text(log)
        if self.simulator:
            self.simulator.stop()
        self.network.remove()
        run("umount", "--lazy", self.root)
        assert "Sanitizer" not in log and "runtime error" not in log, log


def start_alone(fleet, **traits):
    """A booted host with no agent, for refitctl."""
    host = Container(fleet, "alone", with_agent=False, **traits)
    host.await_boot()
    return host


def start_node(fleet, name="host-1", **traits):
    host = Container(fleet, name, **traits)
    fleet.await_node(name, lambda node: node.state == "Done")
    host.await_boot()
    return host


def await_rollback(fleet, name="host-1"):
    return fleet.await_node(name, lambda node: node.json("progress").get("phase") == "Failed" and not node.slot, 120)
