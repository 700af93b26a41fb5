# SPDX-License-Identifier: Apache-2.0
"""What refitctl's commands take on fleets with cards, while a tenth of the nodes are in an update."""
import base64
import json
import os

from lab.objects import motd, pool
from lab.support import wait_for

from .figures import against, spread, timed
from .growth import await_idle
from .preview import add_nodes_with_cards

RUNS = 5
# These read what the coordinator publishes, or one node's objects.
QUICK = ["status", "why n0049", "why worker", "why dpuset/cards", "status --all", "status --json", "status -l rack=3",
         "cards n0049", "history n0049", "logs n0049"]


def time_commands(fleet, size):
    peer, times = [], {command: [] for command in QUICK}
    for _ in range(RUNS):
        peer.append(timed(fleet.plane.kubectl, "get", "nodes"))
        for command, samples in times.items():
            samples.append(timed(fleet.ctl, *command.split(), published=True))
    for command, samples in times.items():
        yield f"{size} Nodes: refitctl {command}", spread(samples), against(samples, "kubectl get nodes", peer)

    # No agent answers, so only a pool without nodes can be waited for to the end.
    fleet.api.apply(idle := pool("idle"))
    (applied := fleet.directory / "applied.json").write_text(json.dumps(idle))
    for words in (["status", "--live"], ["cards"], ["wait", applied], ["export", fleet.directory / "export"],
                  ["reboot", "-l", "rack=3"], ["reboot", "-l", "kubernetes.io/hostname"],
                  ["reboot", "--cancel", "-l", "kubernetes.io/hostname"]):
        samples = [timed(fleet.ctl, *words, published=True)]
        yield f"{size} Nodes: refitctl {' '.join(word for word in words if isinstance(word, str))}", \
            spread(samples), against(samples, "kubectl get nodes", peer)


def time_overview(fleet, size):
    coordinator = fleet.coordinators[-1]
    await_idle(coordinator)
    packed, = fleet.api.get("ConfigMap", "refit-status")["binaryData"].values()
    yield "  the overview, as a watcher is sent it", f"{len(base64.b64decode(packed)) / 1024:.0f} KiB"

    before = coordinator.cpu_seconds()
    fleet.annotate(f"n{size - 1:04}", hold="true")
    fleet.await_output("Held", "status")
    yield "  coordinator CPU for one change and the overview after it", spread([coordinator.cpu_seconds() - before])
    fleet.annotate(f"n{size - 1:04}", hold=None)
    yield "  coordinator RSS, now / peak", \
        f"{coordinator.resident_mib():.0f} / {coordinator.resident_mib('VmHWM'):.0f} MiB"


def start_rollout(fleet, size):
    fleet.api.apply(pool(maxUnavailable="10%"), motd("new"))
    wait_for(lambda: fleet.api.get("ConfigMap", "refit-status"), "the overview", timeout=600)
    wait_for(lambda: sum(node["desiredConfig"] != "old" for node in json.loads(
        fleet.ctl("status", "--json", published=True))["nodes"]) >= size // 10, "the first wave", 600, 1)
    await_idle(fleet.coordinators[-1])


def status(fleet):
    fleet.watch.stop()
    fleet.start_coordinator()
    present = 0
    for size in map(int, os.environ.get("SIZES", "500 5000").split()):
        add_nodes_with_cards(fleet, range(present, size))
        present = size
        start_rollout(fleet, size)
        yield from time_commands(fleet, size)
        yield from time_overview(fleet, size)
