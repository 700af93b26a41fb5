# SPDX-License-Identifier: Apache-2.0
"""Those who only look: people with refitctl, Prometheus, and nodes that ask for what is not theirs."""
import base64
import contextlib
import http.client
import itertools
import json

from lab.api import Api, ApiError, path_of
from lab.objects import host_secret
from lab.support import RELEASE, Process

from . import leaks
from .world import METRICS_PORT

COMMANDS = ["status --all", "status -o json --live", "why {name}", "why {pool}", "history {name} --all", "cards",
            "plan --cluster --diff {secret}"]
HOST_COMMANDS = ["history --json", "why", "doctor"]


class Onlookers:
    KINDS = "refitctl", "metrics", "own target read", "other's target refused"

    def __init__(self, fleet, workers, coordinators, random, note):
        self.fleet, self.workers, self.coordinators, self.random, self.note = fleet, workers, coordinators, random, note
        self.public = fleet.directory / "onlookers"
        self.public.mkdir()
        self.commands, self.refitctl = itertools.cycle(COMMANDS + HOST_COMMANDS), None
        plane = fleet.plane
        self.clients = {each.name: Api(plane.address, plane.port, plane.authority.certificate,
                                       plane.node_identity(each.name)) for each in workers}

    def run_refitctl(self):
        if self.refitctl and self.refitctl.child.poll() is None:
            return
        if self.refitctl and self.refitctl.child.returncode == 0:
            self.note("refitctl")
        command, worker = next(self.commands), self.random.choice(self.workers)
        secret = self.fleet.directory / "rotation.json"
        secret.write_text(json.dumps(host_secret(worker.pool, token=leaks.secret_value(worker.pool, 0))))
        place = f"--root={worker.root}" if command in HOST_COMMANDS else f"--kubeconfig={self.fleet.plane.kubeconfig}"
        words = command.format(name=worker.name, pool=worker.pool, secret=secret).split()
        self.refitctl = Process([RELEASE / "refitctl", place, *words], self.public / "refitctl")

    def scrape(self):
        for each in self.coordinators:
            with contextlib.closing(http.client.HTTPConnection(each.network.address, METRICS_PORT, 0.3)) as connection:
                connection.request("GET", "/metrics")
                text = connection.getresponse().read()
            with (self.public / "metrics").open("ab") as metrics:
                metrics.write(text)
            self.note("metrics")

    def stop(self):
        if self.refitctl:
            self.refitctl.stop()

    def _can_read(self, worker, path):
        client = self.clients[worker.name]
        client.timeout = self.fleet.api.timeout
        try:
            return bool(client.request("GET", path))
        except ApiError as error:
            if error.status not in (403, 404):
                raise
            return False

    def _paths(self, worker):
        """Of the kinds that can hold a target or an input: all there are, and whether each is meant for that host."""
        for kind in "MachineConfig", "HostConfig", "Secret":
            yield path_of(kind, None, "refit-targets" if kind == "Secret" else None), False
            for item in self.fleet.api.list(kind):
                name, namespace = item["metadata"]["name"], item["metadata"].get("namespace")
                data = b"".join(map(base64.b64decode, item.get("data", {}).values()))
                yield path_of(kind, name, namespace), name.startswith(f"rendered-{worker.pool}-") or \
                    f"POOL={worker.pool}".encode() in data

    def foreign_reads(self, worker, most=None):
        """What the host can read with its own identity, though it is not meant for it."""
        paths = list(self._paths(worker))
        for path, is_own in self.random.sample(paths, min(most or len(paths), len(paths))):
            readable = self._can_read(worker, path)
            if readable == is_own:
                self.note("own target read" if is_own else "other's target refused")
            elif readable:
                yield worker.name, path
