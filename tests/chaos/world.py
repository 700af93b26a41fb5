# SPDX-License-Identifier: Apache-2.0
"""Hosts and coordinators, each with a network, a clock and a disk of its own to break."""
import collections
import contextlib
import functools
import json
import os
import shlex
import signal
import struct
import time
from pathlib import Path

from lab import objects
from lab.debs import AptHost
from lab.host import BOOT_ID, Host
from lab.network import Namespace
from lab.support import FIRST_AGENT, RELEASE, Process, run

from . import packages

RACK = "example.com/rack"
TOKEN = "/etc/chaos/token"
METRICS_PORT = 8080
# Like many a validator, it quotes a file when it fails.
CHECK = f'cd "$REFIT_ROOT"; ! grep -qs unhealthy etc/motd || {{ cat .{TOKEN}; exit 1; }}'
# A reboot by Refit has the transaction that was open then. A power cut has None.
Boot = collections.namedtuple("Boot", "start end transaction")


@functools.cache
def preloaded_library(directory):
    run("gcc", "-shared", "-fPIC", "-o", directory / "preloaded.so", *Path(__file__).parent.glob("*.c"))
    return directory / "preloaded.so"


class Machine:
    def __init__(self, fleet, name):
        self.fleet, self.name, self.directory = fleet, name, fleet.directory / name
        # For all that its programs put out, which other users of a real machine could read.
        self.public = self.directory / "public"
        self.public.mkdir(parents=True)
        self.network = Namespace()
        (self.directory / "clock").write_bytes(bytes(8))

    def set_clock(self, offset):
        with (self.directory / "clock").open("r+b") as clock:
            clock.write(struct.pack("q", offset))

    def start(self, *command):
        self.daemon = Process([*self.network.enter, *command], self.public / "log", {
            "LD_PRELOAD": preloaded_library(self.fleet.directory), "CLOCK_OFFSET": self.directory / "clock",
            "ARGUMENTS_LOG": self.public / "arguments", "RUNTIME_DIRECTORY": self.public, "TMPDIR": self.public})
        self.fleet.closers += [self.stop, self.network.remove]

    def processes(self):
        """The daemon and all that it has started."""
        return [int(pid) for pid in run("ip", "netns", "pids", self.network.port).split()]

    def stop(self):
        self.daemon.stop()


class Coordinator(Machine):
    def __init__(self, fleet, name):
        super().__init__(fleet, name)
        # The release build: the sanitizers' own memory would hide a slow leak.
        self.start(RELEASE / "refit-coordinator", "--settle=300ms", f"--listen={self.network.address}:{METRICS_PORT}",
                   f"--kubeconfig={fleet.plane.coordinator_kubeconfig}")


class Worker(Machine):
    def __init__(self, fleet, name, pool, cards, repository=None, first_release=False):
        super().__init__(fleet, name)
        self.pool, self.first_release, self.root = pool, first_release, self.directory / "root"
        for place in self.root, self.root / "proc", self.root / "sys":
            place.mkdir()
            run("mount", "-t", "tmpfs", "-o", "size=80m,mode=755", "tmpfs", place)
        self.host = Host(self.directory, name, [{"install_time": 0.1}] * cards)
        for path in "original", "shared", "unwanted":
            self.host.write(f"/etc/chaos/{path}", "the host's own\n", 0o640)
        self.host.write("/root/.ssh/authorized_keys", "ssh-rsa OWN\n", 0o600)
        self.apt = repository and repository.equip(self.host)
        self.power_cuts, self.boot_records = [], self.directory / "boots"
        self.boot_records.mkdir()
        self.restored_progress = None

        node = objects.node(name, {f"node-role.kubernetes.io/{pool}": "", RACK: "r0"})
        fleet.api.create({**node, "status": {**node["status"], "allocatable": {"pods": "110"}}})
        self.kubeconfig = fleet.plane.node_kubeconfig(name)
        self.tools = (f"--tool=check={CHECK}", *(AptHost.options if self.apt else ()))
        self.start(FIRST_AGENT if first_release else RELEASE / "refit-agent", f"--root={self.root}", *self.tools,
                   f"--kubeconfig={self.kubeconfig}", f"--reboot-command={self._reboot_command()}", "--dpu-timeout=30s")
        self.host.agent = self.daemon

    def _reboot_command(self):
        """It leaves a copy of the journal, named for when the reboot began and last changed when it had ended."""
        return (f"cd {shlex.quote(str(self.boot_records))} && start=$(env -u LD_PRELOAD date +%s.%N) && "
                f'cp "$REFIT_ROOT/var/lib/refit/journal.json" .new && mv .new $start && '
                f"{self.host.reboot_command} && touch $start")

    def boots(self):
        return [Boot(float(path.name), path.stat().st_mtime, json.loads(path.read_text())["transaction"])
                for path in self.boot_records.glob("[0-9]*")] + self.power_cuts

    def boot_id(self):
        return self.host.read(BOOT_ID).strip()

    def disruptions(self):
        return [("reboot", boot.start) for boot in self.boots() if boot.transaction] + \
            [("flash", moment) for card in self.host.cards for moment in card["resets_at"]] + \
            [("package", moment) for name, moment in packages.installs(self.host) if name == "app"]

    def has_room(self):
        return os.statvfs(self.root).f_bavail > 0

    def kill_everything(self):
        self.daemon.stop(signal.SIGKILL)
        while pids := self.processes():
            for pid in pids:
                with contextlib.suppress(ProcessLookupError):
                    os.kill(pid, signal.SIGKILL)

    def cut_power(self):
        self.kill_everything()
        start = time.time()
        self.host.reboot()
        self.power_cuts.append(Boot(start, time.time(), None))

    def upgrade_agent(self):
        self.daemon.command[self.daemon.command.index(str(FIRST_AGENT))] = str(RELEASE / "refit-agent")
        self.daemon.restart()
        self.first_release = False

    def stop(self):
        self.kill_everything()
        self.host.stop()
        run("cp", "--archive", "--one-file-system", self.root, self.directory / "root-at-the-end")
        run("umount", "--recursive", "--lazy", self.root)
