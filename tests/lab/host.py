# SPDX-License-Identifier: Apache-2.0
"""A host that is a directory, for --root."""
import json
import os
import shlex
import signal
import subprocess
import sys
import uuid

from .bluefield.simulator import Simulator
from .support import BUILD, TOP, Process

STOCK_FILES = {
    "etc/passwd": "root:x:0:0:root:/root:/bin/bash\ndaemon:x:1:1::/usr/sbin:/usr/sbin/nologin\n",
    "etc/shadow": "root:*:19000:0:99999:7:::\ndaemon:*:19000:0:99999:7:::\n",
    "etc/group": "root:x:0:\ndaemon:x:1:\nadm:x:4:daemon\nsudo:x:27:\n",
    "etc/gshadow": "root:*::\ndaemon:*::\nadm:*::daemon\nsudo:*::\n",
    "etc/motd": "stock\n",
    "etc/os-release": 'PRETTY_NAME="Lab Linux"\nID=debian\n',
    "proc/cmdline": "root=/dev/vda ro quiet\n",
}
BOOT_ID = "proc/sys/kernel/random/boot_id"
BOOT_LOADER = shlex.join(["env", f"PYTHONPATH={TOP / 'tests'}", sys.executable, "-Sm", "lab.boot_loader"])


class Host:
    def __init__(self, directory, name="host", cards=(), root=None):
        """CARDS has one mapping of traits for each card."""
        self.name, self.directory = name, directory
        self.root = root or directory / "root"
        self.agent = self.simulator = None
        self.agent_program = BUILD / "refit-agent"
        self.reboot_log = directory / "reboots"
        self.directory.mkdir(parents=True, exist_ok=True)
        self.reboot_log.touch()
        for path, content in {**STOCK_FILES, BOOT_ID: str(uuid.uuid4())}.items():
            self.write(path, content, 0o640 if "shadow" in path else 0o644)
        (self.root / "var/lib").mkdir(parents=True, exist_ok=True)
        self.reboot_command = (f"cat /proc/sys/kernel/random/uuid | tee -a {shlex.quote(str(self.reboot_log))} "
                               f'>"$REFIT_ROOT/{BOOT_ID}.new" && mv "$REFIT_ROOT/{BOOT_ID}"{{.new,}}')
        self.reboot_command = shlex.join(["bash", "-c", self.reboot_command])
        if cards:
            self.simulator = Simulator(directory / "cards", self.root, name, cards, self.reboot_command)

    @property
    def cards(self):
        return self.simulator.cards

    def path(self, path):
        return self.root / path.lstrip("/")

    def write(self, path, content, mode=0o644):
        self.path(path).parent.mkdir(parents=True, exist_ok=True)
        self.path(path).write_text(content)
        self.path(path).chmod(mode)

    def read(self, path):
        return self.path(path).read_text() if self.path(path).exists() else None

    def reboots(self):
        return len(self.reboot_log.read_text().split())

    def reboot(self):
        subprocess.run(self.reboot_command, shell=True, check=True, env={**os.environ, "REFIT_ROOT": str(self.root)})

    def journal(self):
        return json.loads(self.read("var/lib/refit/journal.json") or "{}")

    def vendor_tools(self, power_cycle=True):
        """The options that let Refit run the simulator's tools."""
        program = shlex.join(["env", f"PYTHONPATH={TOP / 'tests'}", sys.executable, "-S", "-m", "lab.bluefield.tools",
                              str(self.simulator.directory)])
        return [f"--tool={name}={program} {name}" for name in ("mstconfig", "mstflint", "mstfwreset", "devlink")] + \
            [f"--power-cycle-command={program} power-cycle"] * power_cycle

    def start_agent(self, kubeconfig, *options, environment=None):
        self.start_bare_agent(f"--node-name={self.name}", f"--kubeconfig={kubeconfig}",
                              f"--reboot-command={self.reboot_command}", *options, environment=environment)

    def start_bare_agent(self, *options, environment=None):
        self.agent = Process([self.agent_program, f"--root={self.root}", *options], self.directory / "agent.log",
                             environment)

    def save(self, *manifests):
        path = self.directory / "manifests.json"
        path.write_text("\n".join(json.dumps(item) for item in manifests))
        return path

    def ctl(self, *arguments, status=0, prefix=(), **options):
        """Runs refitctl on this host. A mapping among the arguments is a manifest."""
        manifests = [item for item in arguments if isinstance(item, dict)]
        words = [str(word) for word in arguments if not isinstance(word, dict)]
        words += [str(self.save(*manifests))] if manifests else []
        result = subprocess.run([*prefix, BUILD / "refitctl", f"--root={self.root}", *words], capture_output=True,
                                text=True, **options)
        assert status is None or result.returncode == status, result.stdout + result.stderr
        return result

    def apply(self, *arguments, **options):
        return self.ctl("apply", *arguments, **options)

    def plan(self, *arguments):
        return json.loads(self.ctl("plan", "--json", *arguments).stdout)

    def kill_worker(self):
        """Ends whichever process holds the host's lock, as a crash would."""
        lock = self.path("var/lib/refit/lock")
        inode = lock.stat().st_ino if lock.exists() else None
        with open("/proc/locks") as locks:
            holders = [int(words[4]) for words in map(str.split, locks)
                       if words[1] == "POSIX" and words[5].endswith(f":{inode}")]
        for pid in holders:
            try:
                if any(os.path.realpath(f"/proc/{pid}/fd/{fd}") == str(lock) for fd in os.listdir(f"/proc/{pid}/fd")):
                    os.kill(pid, signal.SIGKILL)
            except OSError:
                pass

    def stop(self):
        if self.agent:
            self.agent.stop()
            self.kill_worker()
        if self.simulator:
            self.simulator.stop()


def rebooting(host):
    """The options that make a reboot read the boot loader's files."""
    return "--reboot", f"--reboot-command={BOOT_LOADER} && {host.reboot_command}"


def snapshot(root, skip=("var/lib/refit", "proc", "dev", "sys", "lost+found")):
    """All that can differ between two trees, times aside."""
    entries = {}
    for parent, directories, files in os.walk(root):
        directories[:] = [name for name in directories if os.path.relpath(f"{parent}/{name}", root) not in skip]
        for path in (f"{parent}/{name}" for name in directories + files):
            status = os.lstat(path)
            if os.path.islink(path):
                content = os.readlink(path)
            elif os.path.isfile(path):
                with open(path, "rb") as opened:
                    content = opened.read()
            else:
                content = None
            attributes = {name: os.getxattr(path, name, follow_symlinks=False)
                          for name in os.listxattr(path, follow_symlinks=False)}
            entries["/" + os.path.relpath(path, root)] = (oct(status.st_mode), status.st_uid, status.st_gid, content,
                                                          attributes)
    return entries
