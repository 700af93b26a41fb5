# SPDX-License-Identifier: Apache-2.0
"""Refit's programs under a cap on memory and CPU time: the release build, since ASan reserves far more than that."""
import subprocess

from .support import RELEASE, Process

# Not --as: malloc reserves 64 MiB of addresses for each thread, and uses few of them.
MEMORY = f"--data={200 << 20}"


def _refitctl(*words):
    result = subprocess.run(["prlimit", MEMORY, "--cpu=10", RELEASE / "refitctl", *words], capture_output=True,
                            text=True, timeout=240)
    return result.returncode, result.stdout + result.stderr


def capped(host, *arguments):
    """Runs refitctl on HOST, and gives its status and all that it printed. A mapping is a manifest."""
    manifests = [each for each in arguments if isinstance(each, dict)]
    words = [each for each in arguments if not isinstance(each, dict)]
    return _refitctl(f"--root={host.root}", *words, *[host.save(*manifests)] if manifests else [])


def capped_in_cluster(fleet, *arguments):
    return _refitctl(f"--kubeconfig={fleet.plane.kubeconfig}", *arguments)


def start_capped_coordinator(fleet):
    fleet.coordinators.append(Process(["prlimit", MEMORY, "--cpu=20", RELEASE / "refit-coordinator", "--settle=100ms",
                                       f"--kubeconfig={fleet.plane.coordinator_kubeconfig}"],
                                      fleet.directory / "capped-coordinator.log"))
