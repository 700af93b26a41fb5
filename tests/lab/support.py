# SPDX-License-Identifier: Apache-2.0
"""Paths, processes and waiting."""
import concurrent.futures
import ctypes
import os
import signal
import socket
import subprocess
import time
from pathlib import Path

TOP = Path(__file__).resolve().parents[2]
TOOLS = TOP / "build/tools"
PACKAGES = TOP / "build/packages"
RELEASE = TOP / "build/release"
FIRST_RELEASE = TOOLS / "first-release"
FIRST_AGENT = FIRST_RELEASE / "refit-agent"
BUILD = Path(os.environ.get("REFIT_BUILD", RELEASE)).resolve()
LIBC = ctypes.CDLL(None, use_errno=True)


def wait_for(condition, what=None, timeout=60, interval=0.02):
    """Returns the first true value of CONDITION."""
    deadline = time.monotonic() + timeout
    while not (value := condition()):
        if time.monotonic() > deadline:
            raise TimeoutError(f"waited {timeout} s for {what or condition}")
        time.sleep(interval)
    return value


def in_parallel(function, items):
    with concurrent.futures.ThreadPoolExecutor(16) as threads:
        return list(threads.map(function, items))


def free_port():
    with socket.socket() as probe:
        probe.bind(("", 0))
        return probe.getsockname()[1]


def run(*command, **options):
    """Returns the output of a command that must succeed."""
    result = subprocess.run([str(word) for word in command], capture_output=True, text=True, **options)
    if result.returncode:
        raise RuntimeError(f"{command} exited with {result.returncode}:\n{result.stdout}{result.stderr}")
    return result.stdout


def isolate():
    """Moves this process to network and mount namespaces of its own, so that nothing it sets up outlasts it."""
    if LIBC.unshare(0x40000000 | 0x00020000):
        raise OSError(ctypes.get_errno(), "cannot make namespaces; run as root")
    run("mount", "--make-rprivate", "/")
    run("ip", "link", "set", "lo", "up")


def resident_mib(pid, field):
    lines = Path(f"/proc/{pid}/status").read_text().splitlines()
    return next(int(line.split()[1]) for line in lines if line.startswith(field)) / 1024


class Process:
    """A background program that logs to a file. A Ctrl-C does not reach it; its owner stops it."""

    def __init__(self, command, log, environment=None):
        self.command = [str(word) for word in command]
        self.log = Path(log)
        self.environment = {**os.environ, "PYTHONPATH": str(TOP / "tests"), **(environment or {})}
        self.start()

    def start(self):
        with self.log.open("ab") as output:
            self.child = subprocess.Popen(self.command, stdin=subprocess.DEVNULL, stdout=output, stderr=output,
                                          env=self.environment, start_new_session=True)

    def stop(self, how=signal.SIGTERM):
        if self.child.poll() is None:
            # In this order: a later SIGCONT would cancel the stop that the leak checker waits for at the exit.
            self.child.send_signal(signal.SIGCONT)
            self.child.send_signal(how)
        try:
            return self.child.wait(30)
        except subprocess.TimeoutExpired:
            self.child.kill()
            raise

    def restart(self, how=signal.SIGTERM):
        self.stop(how)
        self.start()

    def is_running(self):
        return self.child.poll() is None and "(stopped)" not in Path(f"/proc/{self.child.pid}/status").read_text()

    def output(self):
        return self.log.read_text(errors="replace")

    def children(self):
        listing = Path(f"/proc/{self.child.pid}/task/{self.child.pid}/children")
        return [int(pid) for pid in listing.read_text().split()] if self.child.poll() is None else []

    def resident_mib(self, field="VmRSS"):
        return resident_mib(self.child.pid, field)

    def cpu_seconds(self):
        return sum(int(path.read_text().split()[0])
                   for path in Path(f"/proc/{self.child.pid}/task").glob("*/schedstat")) / 1e9

    def counter(self, file, name):
        lines = Path(f"/proc/{self.child.pid}/{file}").read_text().splitlines()
        return next(int(line.split()[1]) for line in lines if line.startswith(name + ":"))

    def descriptors(self):
        return len(os.listdir(f"/proc/{self.child.pid}/fd"))
