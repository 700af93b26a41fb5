# SPDX-License-Identifier: Apache-2.0
"""Stand-ins for thousands of agents, and what their updates cost the coordinator."""
import collections
import time

from lab.api import ApiError
from lab.fleet import NodeView
from lab.instant_agents import next_notes
from lab.objects import UPSTREAM

from .figures import duration


def write_notes(fleet, node, notes):
    """Returns False if the Node has changed since it was seen, in which case another event is on its way."""
    annotations = {key if "/" in key else UPSTREAM + key: value for key, value in notes.items()}
    try:
        fleet.api.patch("Node", node.name, {"metadata": {
            "resourceVersion": node.item["metadata"]["resourceVersion"], "annotations": annotations}})
    except ApiError as error:
        if error.status != 409:
            raise
        return False
    return True


class Agents:
    """Answers each change of a Node with the annotations that DECIDE gives, and keeps the Nodes as last seen."""

    def __init__(self, fleet, decide=next_notes):
        self.fleet, self.decide, self.nodes = fleet, decide, {}
        self.watch = fleet.api.watch("Node", self._on_node)

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        self.watch.stop()

    def _on_node(self, kind, item):
        node = self.nodes[item["metadata"]["name"]] = NodeView(item)
        self.step(node)

    def step(self, node):
        if notes := self.decide(node):
            write_notes(self.fleet, node, notes)

    def having(self, condition):
        return [node for node in list(self.nodes.values()) if condition(node)]


def await_idle(process):
    while True:
        before = process.cpu_seconds()
        time.sleep(3)
        if process.cpu_seconds() - before < 0.02:
            return


def cost_of(fleet, coordinator, work):
    """The coordinator's CPU seconds, and its requests by their kind."""
    mark, before = fleet.plane.audit_mark(), coordinator.cpu_seconds()
    work()
    time.sleep(1.5)
    requests = [each for each in fleet.plane.requests_since(mark, "refit-coordinator")
                if each["objectRef"]["resource"] != "leases"]
    return coordinator.cpu_seconds() - before, collections.Counter(
        "eviction" if each["objectRef"].get("subresource") == "eviction" else "read" if each["verb"] == "list"
        else "write"
        for each in requests)


def cost_of_each(fleet, coordinator, count, work):
    cpu, requests = cost_of(fleet, coordinator, work)
    return f"{duration(cpu / count)} of CPU, " + ", ".join(f"{n / count:.1f} {what}s"
                                                           for what, n in sorted(requests.items()))


def memory_of(process):
    return f"{process.resident_mib():.0f} / {process.resident_mib('VmHWM'):.0f} MiB"
