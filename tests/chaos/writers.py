# SPDX-License-Identifier: Apache-2.0
"""Others who write on the hosts: people, useradd and dpkg. Each write has a mark that nothing else has."""
import contextlib
import fcntl
import itertools
import os
import re
import shutil

from lab.debs import build_deb
from lab.others import DISPLACED, useradd
from lab.support import Process

from . import packages
from .operator import PLACE
from .world import TOKEN

MARK = re.compile(r"theirs[0-9]+x")
FILES = [TOKEN, PLACE, "/root/.ssh/authorized_keys",
         *(f"/etc/chaos/{name}" for name in ("original", "shared", "unwanted", "a", "b/c", "b/d", "b/notes"))]


def marks_in(*directories):
    found = set()
    for parent, _, names in itertools.chain(*map(os.walk, directories)):
        for name in names:
            with contextlib.suppress(FileNotFoundError), open(f"{parent}/{name}", errors="replace") as opened:
                found.update(MARK.findall(opened.read()) if not name.endswith("-") else ())
    return found


class Writer:
    """On one host."""
    KINDS = "foreign append", "foreign rewrite", "foreign useradd", "foreign dpkg"

    def __init__(self, worker, random, note):
        self.worker, self.host, self.random, self.note = worker, worker.host, random, note
        self.numbers, self.written, self.displaced, self.dpkg = itertools.count(1), {}, set(), None

    def write(self):
        # Only the last ten versions of a path are kept.
        self.displaced |= marks_in(self.host.path(DISPLACED))
        way = self.random.choice([self.append] * 4 + [self.rewrite] * 2 + [self.useradd] + [self.install] * 2)
        path = self.random.choice(FILES + [packages.SETTINGS] * 3 * bool(self.worker.apt))
        mark = f"theirs{next(self.numbers)}x"
        if self.worker.has_room() and (kind := way(self.host.path(path), mark)):
            self.written[mark] = f"{kind} {path}"
            self.note(kind, self.worker.name, path, mark)

    def append(self, path, mark):
        with path.open("a") as opened:
            print(f"\n# {mark}", file=opened, flush=True)
            # What goes into a file that has been replaced meanwhile was never on the host.
            return os.path.samestat(os.fstat(opened.fileno()), path.stat()) and "foreign append"

    def rewrite(self, path, mark):
        """As an editor saves."""
        copy = self.host.path("/.editor")
        shutil.copy(path, copy)
        copy.write_text(f"# {mark}\n{copy.read_text()}")
        copy.replace(path)
        return "foreign rewrite"

    def useradd(self, _, mark):
        # With --prefix, useradd does not take this lock itself.
        with self.host.path("/etc/.pwd.lock").open("a") as lock:
            fcntl.lockf(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            useradd(self.host, mark, "--no-create-home", "--no-log-init")
        return "foreign useradd"

    def install(self, _, mark):
        """It holds dpkg's lock for a while, and tries again for as long as Refit does."""
        apt = self.worker.apt
        if not apt or not self.is_idle():
            return None
        build_deb(self.worker.directory / "debs", mark, files={f"/usr/share/theirs/{mark}": mark}, postinst="sleep 1")
        install = f"{apt.shell_command('dpkg')} --install {self.worker.directory}/debs/{mark}-1.deb"
        self.dpkg = Process(["sh", "-c", f"until {install}; do sleep 0.5; done"], self.worker.directory / "dpkg.log",
                            {"REFIT_ROOT": self.host.root})
        return "foreign dpkg"

    def is_idle(self):
        return not self.dpkg or self.dpkg.child.poll() is not None

    def stop(self):
        if self.dpkg:
            self.dpkg.stop()

    def losses(self):
        """Once no config is left, and so no original is waiting to come back."""
        present = marks_in(*map(self.host.path, ("/etc", "/root", "/usr", DISPLACED))) | self.displaced
        installed = packages.installed(self.host) if self.worker.apt else {}
        for mark, how in self.written.items():
            if mark not in present or (how.startswith("foreign dpkg") and mark not in installed):
                yield self.worker.name, mark, how
