# SPDX-License-Identifier: Apache-2.0
"""What an updated node costs the coordinator as the fleet grows, and what refitctl takes on those fleets."""
import json
import os
import time

from lab import objects
from lab.api import EVERYWHERE, path_of
from lab.cards import image
from lab.fleet import NodeView
from lab.instant_agents import next_notes
from lab.objects import dpu_set, flavor, motd, policy, pool
from lab.support import in_parallel, wait_for

from .cluster import large_node
from .figures import duration, timed
from .stand_ins import await_idle, cost_of, cost_of_each, memory_of, write_notes

UPDATES = 20
# Longer than the coordinator's delays, so that no two of an agent's steps share a pass or a status.
AGENT_PACE = 0.15


def add_node(fleet, number, target, pods=True):
    """With two cards that are up to date, and ten pods."""
    cards = [{"serial": f"MT{number:04}X{index}", "partNumber": "900-9D3B6-00CV-AA0", "model": "BlueField-3",
              "pciAddress": f"0000:0{index + 3}:00.0", "ports": 2, "psid": "MT_0000000884", "firmware": "32.40.1000",
              "mode": "dpu", "driver": "mlx5_core", "interfaces": ["ens1f0np0", "ens1f1np1"],
              "rshim": f"/dev/rshim{index}", "updatable": True} for index in range(2)]
    node = large_node(number, inventory={"host": {"os": "Debian GNU/Linux 12", "kernel": "6.1.0"}, "dpus": cards},
                      desiredDPUs={card["serial"]: target for card in cards},
                      currentDPUs={card["serial"]: {"target": target, "version": "4.9.0"} for card in cards})
    name = fleet.api.create(node)["metadata"]["name"]
    if pods:
        fill(fleet, name)


def fill(fleet, name):
    for index in range(10):
        fleet.api.create(objects.pod(f"{name}-{index}", name))


class PacedAgents:
    def __init__(self, fleet):
        self.fleet, self.left = fleet, 0
        self.watch = fleet.api.watch("Node", self._step)

    def _step(self, kind, item):
        if not self.left or not (notes := next_notes(NodeView(item))):
            return
        time.sleep(AGENT_PACE)
        if write_notes(self.fleet, NodeView(item), notes):
            self.left -= notes.get("state") == "Done"

    def await_updates(self, count):
        self.left = count
        for name in json.loads(self.fleet.api.get("ConfigMap", "refit-ledger")["data"]["slots"]):
            self._step("MODIFIED", self.fleet.api.get("Node", name))
        wait_for(lambda: not self.left, "the updates", timeout=300)


def time_commands(fleet):
    (edit := fleet.directory / "edit.json").write_text(json.dumps(motd("planned")))
    commands = [["status"], ["why", "worker"], ["plan", "--cluster", edit], ["pause", "n0049"], ["resume", "n0049"],
                ["retry", "n0049"], ["export", fleet.directory / "export"]]
    return ", ".join(f"{words[0]} {duration(timed(fleet.ctl, *words, published=True))}" for words in commands)


def growth(fleet):
    fleet.watch.stop()
    coordinator = fleet.start_coordinator("--listen=127.0.0.1:8377")
    fleet.api.apply(image(fleet), flavor(), dpu_set(), policy(maxUnavailable="10%"))
    target = "refit-targets/" + wait_for(
        lambda: fleet.api.get("DPUSet", "cards")["metadata"].get("annotations", {}).get("refit.dev/target"))
    present = 0
    for size in map(int, os.environ.get("SIZES", "50 500 5000").split()):
        for name in {f"n{number:04}" for number in range(present)} - \
                {pod["spec"]["nodeName"] for pod in fleet.api.list("Pod")}:
            fill(fleet, name)
        in_parallel(lambda number: add_node(fleet, number, target), range(present, size))
        present = size
        fleet.render(pool(), motd(str(size)))
        await_idle(coordinator)
        agents = PacedAgents(fleet)
        agents.await_updates(2)
        cost = cost_of_each(fleet, coordinator, UPDATES, lambda: agents.await_updates(UPDATES))
        agents.watch.stop()
        yield f"{size} Nodes, {2 * size} cards, {10 * size} pods: for each updated node", cost

        cpu, requests = cost_of(fleet, coordinator, lambda: in_parallel(lambda number: fleet.api.patch(
            "Node", f"n{number % size:04}", {"status": {"conditions": [{
                "type": "Ready", "status": "True", "message": f"{size} {number}"}]}}, subresource="status"),
                                                                        range(1000)))
        yield "  for each of 1,000 heartbeats", f"{duration(cpu / 1000)} of CPU, {requests.total()} requests in all"
        yield "  coordinator RSS, now / peak", memory_of(coordinator)
        coordinator.restart()
        wait_for(lambda: f"Following {size} nodes" in coordinator.output(), "the lists", timeout=300)
        await_idle(coordinator)
        yield "  the same after a restart, which lists everything", memory_of(coordinator)
        lists = sum(timed(fleet.plane.kubectl, "get", "--raw", path_of(kind, None, EVERYWHERE))
                    for kind in ("Node", "DPU", "DPUDevice"))
        yield "  refitctl", time_commands(fleet), f"floor, listing Nodes, DPUs and DPUDevices: {duration(lists)}", \
            f"kubectl get of those: {duration(timed(fleet.plane.kubectl, 'get', '-A', 'nodes,dpus,dpudevices'))}"
