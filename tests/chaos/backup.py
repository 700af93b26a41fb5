# SPDX-License-Identifier: Apache-2.0
"""Takes etcd back to an earlier moment, revision and all, as a restore from a snapshot does."""
import collections
import shutil
import signal
import time

from lab.api import EVERYWHERE, UNREACHABLE, path_of
from lab.support import run, wait_for

# What the cluster held when it came back.
Restore = collections.namedtuple("Restore", "time nodes pods")


def take(plane):
    plane.etcd.child.send_signal(signal.SIGSTOP)
    wait_for(lambda: not plane.etcd.is_running(), "etcd to stand still")
    run("cp", "--archive", "--sparse=always", plane.directory / "etcd", plane.directory / "backup")
    plane.etcd.child.send_signal(signal.SIGCONT)


def eventually(api, *request):
    def answer():
        try:
            return api.request(*request)
        except UNREACHABLE:
            return None
    return wait_for(answer, request, timeout=300, interval=0.2)


def restore(fleet):
    """Kubernetes' own programs start again, as its manual advises. Nobody tells Refit's."""
    plane = fleet.plane
    for process in reversed(plane.processes):
        process.stop(signal.SIGKILL)
    shutil.rmtree(plane.directory / "etcd")
    (plane.directory / "backup").rename(plane.directory / "etcd")
    moment = time.time()
    plane.etcd.start()
    revision = eventually(plane.etcd_api, "POST", "/v3/kv/range", {"key": "AA=="})["header"]["revision"]
    plane.server.start()
    eventually(plane.api, "GET", "/readyz")
    for process in plane.processes:
        if process not in (plane.etcd, plane.server):
            process.start()
    exactly = f"?resourceVersion={revision}&resourceVersionMatch=Exact"
    nodes, pods = (eventually(plane.api, "GET", path_of(kind, None, EVERYWHERE) + exactly)["items"]
                   for kind in ("Node", "Pod"))
    return Restore(moment, nodes, pods)
